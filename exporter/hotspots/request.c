#include "exporter/hotspots/request.h"

#include <math.h>

#include "pmu/base/parse.h"

enum { DEFAULT_SECONDS = 60, MAX_LIMIT = 100000, MAX_SERIES = 100, MAX_STEP_SECONDS = 86400 };

const char *const hotspots_views[] = {
    [PMU_BY_FUNCTION] = "function", [PMU_BY_LINE] = "line",     [PMU_BY_ADDRESS] = "address",
    [PMU_BY_PROCESS] = "process",   [PMU_BY_CGROUP] = "cgroup", [PMU_BY_THREAD] = "thread",
    [PMU_BY_SOURCE] = "source",     [PMU_BY_DATA] = "data",     [PMU_BY_PLACEMENT] = "placement"};
const char *const hotspots_measures[] = {
    [PMU_RATE] = "rate", [PMU_TOTAL] = "total", [PMU_SHARE] = "share"};
static const char *const marks[] = {"kernel", "all"}, *const charges[] = {"innermost", "program"};
static const char *const inlinings[] = {"caller", "own"};
static const char *const formats[] = {[HOTSPOTS_JSON] = "json",
                                      [HOTSPOTS_TEXT] = "text",
                                      [HOTSPOTS_FOLDED] = "folded",
                                      [HOTSPOTS_PPROF] = "pprof"};

struct hotspots_request hotspots_default_request(enum hotspots_route route)
{
    struct hotspots_request request = {{PMU_TIME, PMU_BY_FUNCTION, {DEFAULT_SECONDS}},
                                       route == HOTSPOTS_PROFILE ? HOTSPOTS_PPROF : HOTSPOTS_JSON,
                                       .route = route};
    if (route == HOTSPOTS_TIMELINE)
        request.query.view = PMU_BY_PROCESS;
    if (route == HOTSPOTS_CONTENTION) {
        request.query.event = PMU_CONTENTION;
        request.query.view = PMU_BY_CACHE_LINE;
    }
    return request;
}

/* Returns the index of `value`, or -EINVAL. */
static int take_choice(const char *name, const char *value, const char *const *choices,
                       size_t count, struct error *err)
{
    int index = parse_choice(value, choices, count);
    if (index >= 0)
        return index;
    AUTO(buffer_free) struct buffer list = {0};
    list_choices(&list, choices, count);
    return error_set(err, EINVAL, NULL, "%s must be %s, not \"%.64s\"", name, buffer_text(&list),
                     value);
}

/* Returns the number, or -EINVAL. */
static int take_count(const char *name, const char *value, int most, struct error *err)
{
    uint64_t number;
    if (parse_unsigned(value, most, &number) && number > 0)
        return (int)number;
    return error_set(err, EINVAL, NULL, "%s must be a whole number from 1 to %d, not \"%.64s\"",
                     name, most, value);
}

static int add_to_filter(struct pmu_filter *filter, const char *name, const char *value,
                         const char *wanted, struct error *err)
{
    if (!*value)
        return error_set(err, EINVAL, NULL, "%s must be %s, not empty", name, wanted);
    if (filter->count == COUNT_OF(filter->values))
        return error_set(err, EINVAL, NULL, "%s may be given at most %zu times", name,
                         filter->count);
    filter->values[filter->count++] = value;
    return 0;
}

static int take_event(const char *value, struct error *err)
{
    const char *events[PMU_SAMPLERS];
    for (int event = 0; event < PMU_SAMPLERS; event++)
        events[event] = pmu_sampler_name(event);
    return take_choice("event", value, events, COUNT_OF(events), err);
}

/* A range takes in the whole of each second that it touches. */
static int take_date(const char *name, const char *value, struct pmu_range *range,
                     struct error *err)
{
    double date;
    if (!parse_date(value, &date))
        return error_set(err, EINVAL, NULL,
                         "%s must be Unix seconds, Unix milliseconds, or a time such as "
                         "2027-01-04T03:10:00Z or 2027-01-04T04:10:00+01:00, not \"%.64s\"",
                         name, value);
    if (strstr(name, "from"))
        range->from = MAX((int64_t)date, 1);
    else
        range->until = MAX((int64_t)ceil(date), 1);
    return 0;
}

enum { UNKNOWN = -ENOENT };

static int set_shared(struct hotspots_request *request, const char *name, const char *value,
                      struct error *err)
{
    struct pmu_query *query = &request->query;
    struct pmu_filters *filters = &query->filters;
    if (strcmp(name, "event") == 0 && request->route != HOTSPOTS_CONTENTION)
        return query->event = take_event(value, err);
    if (strcmp(name, "source") == 0) {
        int source = take_choice(name, value, pmu_source_names, PMU_SOURCES, err);
        filters->sources |= source < 0 ? 0 : 1U << source;
        return source;
    }
    if (strcmp(name, "seconds") == 0) {
        query->period.seconds = take_count(name, value, PMU_STORE_SECONDS, err);
        if (query->period.seconds < 0)
            error_remedy(err, "from and until choose longer ranges");
        return query->period.seconds;
    }
    if (strcmp(name, "from") == 0 || strcmp(name, "until") == 0)
        return take_date(name, value, &query->period.range, err);
    if (strcmp(name, "limit") == 0)
        return request->limit = take_count(
                   name, value, request->route == HOTSPOTS_TIMELINE ? MAX_SERIES : MAX_LIMIT, err);
    if (strcmp(name, "process") == 0)
        return add_to_filter(&filters->processes, name, value, "a name or a process id", err);
    if (strcmp(name, "thread") == 0)
        return add_to_filter(&filters->threads, name, value, "a thread's name", err);
    if (strcmp(name, "container") == 0)
        return add_to_filter(&filters->containers, name, value, "a name, or the beginning of an id",
                             err);
    if (strcmp(name, "pod") == 0)
        return add_to_filter(&filters->pods, name, value, "a name, or the beginning of a uid", err);
    if (strcmp(name, "cgroup") != 0)
        return UNKNOWN;
    if (*value == '/')
        return add_to_filter(&filters->cgroups, name, value, "a path", err);
    return error_set(err, EINVAL, "by=cgroup lists them",
                     "cgroup must be a path that begins with /, not \"%.64s\"", value);
}

static int set_for_report(struct hotspots_request *request, const char *name, const char *value,
                          struct error *err)
{
    struct pmu_query *query = &request->query;
    int rc;
    if (strcmp(name, "by") == 0)
        query->view = rc = take_choice(name, value, hotspots_views, COUNT_OF(hotspots_views), err);
    else if (strcmp(name, "format") == 0)
        request->format = rc = take_choice(name, value, formats, COUNT_OF(formats), err);
    else if (strcmp(name, "function") == 0)
        rc = add_to_filter(&query->functions, name, value, "a function's name", err);
    else if (strcmp(name, "data") == 0)
        rc = add_to_filter(&query->data, name, value, "a name as by=data shows it", err);
    else if (strcmp(name, "base_from") == 0 || strcmp(name, "base_until") == 0)
        rc = take_date(name, value, &query->base, err);
    else if (strcmp(name, "measure") == 0)
        query->measure = rc =
            take_choice(name, value, hotspots_measures, COUNT_OF(hotspots_measures), err);
    else if (strcmp(name, "charge") == 0)
        query->charges_program =
            (rc = take_choice(name, value, charges, COUNT_OF(charges), err)) > 0;
    else if (strcmp(name, "inlined") == 0)
        query->splits_inlined =
            (rc = take_choice(name, value, inlinings, COUNT_OF(inlinings), err)) > 0;
    else if (strcmp(name, "marks") == 0)
        query->with_origins = (rc = take_choice(name, value, marks, COUNT_OF(marks), err)) > 0;
    else
        rc = error_set(err, EINVAL, NULL,
                       "unknown parameter \"%.64s\": there are event, by, seconds, from, until, "
                       "base_from, base_until, measure, process, thread, cgroup, container, pod, "
                       "function, source, data, charge, inlined, limit, format and marks",
                       name);
    return rc;
}

static int set_for_timeline(struct hotspots_request *request, const char *name, const char *value,
                            struct error *err)
{
    if (strcmp(name, "step") == 0)
        return request->step_seconds = take_count(name, value, MAX_STEP_SECONDS, err);
    if (strcmp(name, "by") != 0)
        return error_set(err, EINVAL, NULL,
                         "unknown parameter \"%.64s\": there are event, by, seconds, from, until, "
                         "step, process, thread, cgroup, container, pod, source and limit",
                         name);
    int rc = take_choice(name, value, hotspots_views + PMU_BY_PROCESS, 2, err);
    request->query.view = PMU_BY_PROCESS + rc;
    return rc;
}

static int set_for_contention(struct hotspots_request *request, const char *name, const char *value,
                              struct error *err)
{
    if (strcmp(name, "format") == 0)
        return request->format = take_choice(name, value, formats, HOTSPOTS_TEXT + 1, err);
    if (strcmp(name, "function") == 0 || strcmp(name, "data") == 0)
        return set_for_report(request, name, value, err);
    return error_set(
        err, EINVAL, NULL,
        "unknown parameter \"%.64s\": there are seconds, from, until, process, thread, "
        "cgroup, container, pod, function, source, data, limit and format",
        name);
}

int hotspots_request_set(struct hotspots_request *request, const char *name, const char *value,
                         struct error *err)
{
    int rc = set_shared(request, name, value, err);
    if (rc == UNKNOWN && request->route == HOTSPOTS_TIMELINE)
        rc = set_for_timeline(request, name, value, err);
    else if (rc == UNKNOWN && request->route == HOTSPOTS_CONTENTION)
        rc = set_for_contention(request, name, value, err);
    else if (rc == UNKNOWN)
        rc = set_for_report(request, name, value, err);
    request->has_view |= strcmp(name, "by") == 0;
    request->has_seconds |= strcmp(name, "seconds") == 0;
    request->has_measure |= strcmp(name, "measure") == 0;
    return MIN(rc, 0);
}

static bool is_backwards(struct pmu_range range)
{
    return range.until && range.from >= range.until;
}

static int check_times(const struct hotspots_request *request, struct error *err)
{
    const struct pmu_query *query = &request->query;
    if (request->has_seconds && query->period.range.from)
        return error_set(err, EINVAL, "give until instead", "seconds can't go with from");
    if (is_backwards(query->period.range))
        return error_set(err, EINVAL, NULL, "from must be before until");
    if (is_backwards(query->base))
        return error_set(err, EINVAL, NULL, "base_from must be before base_until");
    if (request->has_measure && !pmu_query_compares(query))
        return error_set(err, EINVAL, "give base_from and base_until too",
                         "measure is for a comparison");
    return 0;
}

static int check_event(const struct pmu_query *query, struct error *err)
{
    const struct pmu_sample_source *event = &pmu_sample_sources[query->event];
    if (!event->has_latency && (query->view == PMU_BY_SOURCE || query->filters.sources))
        return error_set(err, EINVAL, "give event=load_latency",
                         "samples of %s don't say where a load was served", event->name);
    if (!event->has_data &&
        (query->view == PMU_BY_DATA || query->view == PMU_BY_PLACEMENT || query->data.count))
        return error_set(err, EINVAL,
                         "give event=load_latency, l3_misses, contention or page_faults",
                         "samples of %s don't say which data was touched", event->name);
    return 0;
}

int hotspots_request_finish(struct hotspots_request *request, struct error *err)
{
    struct pmu_query *query = &request->query;
    int rc = check_times(request, err) ?: check_event(query, err);
    query->pool_unnamed =
        (pmu_query_compares(query) && query->view != PMU_BY_ADDRESS) || query->view == PMU_BY_DATA;
    query->with_callers = request->format == HOTSPOTS_FOLDED || request->format == HOTSPOTS_PPROF;
    if (rc < 0 || request->format != HOTSPOTS_PPROF)
        return rc;
    if (request->has_view || request->limit)
        return error_set(err, EINVAL, "leave them out",
                         "by and limit don't apply to pprof, which has every stack with its lines");
    if (pmu_query_compares(query))
        return error_set(err, EINVAL, "fetch both ranges, and give one to pprof's -diff_base",
                         "a pprof profile has one range");
    query->view = PMU_BY_ADDRESS;
    query->keep_builds = true;
    return 0;
}

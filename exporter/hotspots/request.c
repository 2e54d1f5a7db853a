#include "exporter/hotspots/request.h"

#include "pmu/base/parse.h"

enum { DEFAULT_SECONDS = 60, MAX_LIMIT = 100000 };

const char *const hotspots_views[] = {
    [PMU_BY_FUNCTION] = "function", [PMU_BY_LINE] = "line",     [PMU_BY_ADDRESS] = "address",
    [PMU_BY_PROCESS] = "process",   [PMU_BY_CGROUP] = "cgroup", [PMU_BY_THREAD] = "thread"};
static const char *const formats[] = {[HOTSPOTS_JSON] = "json",
                                      [HOTSPOTS_TEXT] = "text",
                                      [HOTSPOTS_FOLDED] = "folded",
                                      [HOTSPOTS_PPROF] = "pprof"};

struct hotspots_request hotspots_default_request(void)
{
    return (struct hotspots_request){{PMU_TIME, PMU_BY_FUNCTION, DEFAULT_SECONDS}};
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

int hotspots_request_set(struct hotspots_request *request, const char *name, const char *value,
                         struct error *err)
{
    int rc = 0;
    if (strcmp(name, "event") == 0)
        request->query.event = rc = take_event(value, err);
    else if (strcmp(name, "by") == 0)
        request->query.view = rc =
            take_choice(name, value, hotspots_views, COUNT_OF(hotspots_views), err);
    else if (strcmp(name, "format") == 0)
        request->format = rc = take_choice(name, value, formats, COUNT_OF(formats), err);
    else if (strcmp(name, "seconds") == 0)
        request->query.seconds = rc = take_count(name, value, PMU_STORE_SECONDS, err);
    else if (strcmp(name, "limit") == 0)
        request->limit = rc = take_count(name, value, MAX_LIMIT, err);
    else if (strcmp(name, "process") == 0)
        rc = add_to_filter(&request->query.processes, name, value, "a name or a process id", err);
    else if (strcmp(name, "thread") == 0)
        rc = add_to_filter(&request->query.threads, name, value, "a thread's name", err);
    else if (strcmp(name, "function") == 0)
        rc = add_to_filter(&request->query.functions, name, value, "a function's name", err);
    else if (strcmp(name, "cgroup") == 0 && *value == '/')
        rc = add_to_filter(&request->query.cgroups, name, value, "a path", err);
    else if (strcmp(name, "cgroup") == 0)
        rc = error_set(err, EINVAL, "by=cgroup lists them",
                       "cgroup must be a path that begins with /, not \"%.64s\"", value);
    else
        rc = error_set(err, EINVAL, NULL,
                       "unknown parameter \"%.64s\": there are event, by, seconds, process, "
                       "thread, cgroup, function, limit and format",
                       name);
    request->has_view |= strcmp(name, "by") == 0;
    return MIN(rc, 0);
}

int hotspots_request_finish(struct hotspots_request *request, struct error *err)
{
    request->query.with_callers =
        request->format == HOTSPOTS_FOLDED || request->format == HOTSPOTS_PPROF;
    if (request->format != HOTSPOTS_PPROF)
        return 0;
    if (request->has_view || request->limit)
        return error_set(err, EINVAL, "leave them out",
                         "by and limit don't apply to pprof, which has every stack with its lines");
    request->query.view = PMU_BY_ADDRESS;
    request->query.keep_builds = true;
    return 0;
}

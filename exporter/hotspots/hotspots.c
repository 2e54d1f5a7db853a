#include "exporter/hotspots/hotspots.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <time.h>

#include "exporter/hotspots/format.h"
#include "exporter/hotspots/top.h"

enum {
    HELPER_TIMEOUT_MS = 30000,
    TOP_WINDOW_SECONDS = 30,
    TOP_FIRST_PAUSE_SECONDS = 2,
    TOP_PAUSE_SECONDS = 10,
    PASSING_DESCRIPTORS = 24, /* For waiting, for the helper, and for the files of the moment. */
};

struct hotspots {
    struct pmu_paths paths;
    bool hide_cpus;
    struct pmu_profiler *profiler;
    pthread_t top_thread;
    bool has_top_thread;

    pthread_mutex_t report_lock; /* One report at a time, which also bounds their memory. */
    struct pmu_symbolizer *symbolizer;

    pthread_mutex_t lock; /* For what follows; held only to copy. */
    pthread_cond_t stop;
    bool is_stopping;
    struct error obstacles[PMU_SAMPLERS]; /* Without text for an event that is sampled. */
    size_t n_top;
    struct hotspot_row top[HOTSPOTS_TOP_ROWS];
};

static void set_obstacle(struct hotspots *hotspots, int event, const struct error *why)
{
    pthread_mutex_lock(&hotspots->lock);
    if (why)
        hotspots->obstacles[event] = *why;
    else
        hotspots->obstacles[event].text[0] = '\0';
    pthread_mutex_unlock(&hotspots->lock);
}

static bool has_obstacle(struct hotspots *hotspots, int event, struct error *why)
{
    pthread_mutex_lock(&hotspots->lock);
    *why = hotspots->obstacles[event];
    pthread_mutex_unlock(&hotspots->lock);
    return why->text[0];
}

static size_t find_top(struct hotspots *hotspots, int event, struct hotspot_row *rows)
{
    struct error why;
    if (has_obstacle(hotspots, event, &why))
        return 0;
    /* A series for each offset in a program without symbols would come and go by the second. */
    struct pmu_query query = {event, PMU_BY_FUNCTION, TOP_WINDOW_SECONDS, .pool_unnamed = true,
                              .hide_cpus = hotspots->hide_cpus};
    struct pmu_report report = {0};
    pthread_mutex_lock(&hotspots->report_lock);
    int rc = pmu_report_make(&report, &query, hotspots->profiler, hotspots->symbolizer);
    size_t count = rc < 0 ? 0 : hotspots_pick_top(&report, event, rows);
    pmu_report_free(&report);
    pthread_mutex_unlock(&hotspots->report_lock);
    return count;
}

/* False when it is time to stop. */
static bool pause_top(struct hotspots *hotspots, int seconds)
{
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_sec += seconds;
    pthread_mutex_lock(&hotspots->lock);
    while (!hotspots->is_stopping &&
           pthread_cond_timedwait(&hotspots->stop, &hotspots->lock, &until) != ETIMEDOUT)
        continue;
    bool goes_on = !hotspots->is_stopping;
    pthread_mutex_unlock(&hotspots->lock);
    return goes_on;
}

static void *keep_top_fresh(void *context)
{
    struct hotspots *hotspots = context;
    for (int pause = TOP_FIRST_PAUSE_SECONDS; pause_top(hotspots, pause);
         pause = TOP_PAUSE_SECONDS) {
        struct hotspot_row rows[HOTSPOTS_TOP_ROWS];
        size_t count = 0;
        for (int event = 0; event < PMU_SAMPLERS; event++)
            count += find_top(hotspots, event, rows + count);
        pthread_mutex_lock(&hotspots->lock);
        memcpy(hotspots->top, rows, count * sizeof(*rows));
        hotspots->n_top = count;
        pthread_mutex_unlock(&hotspots->lock);
    }
    return NULL;
}

size_t hotspots_top(struct hotspots *hotspots, struct hotspot_row rows[HOTSPOTS_TOP_ROWS])
{
    pthread_mutex_lock(&hotspots->lock);
    size_t count = hotspots->n_top;
    memcpy(rows, hotspots->top, count * sizeof(*rows));
    pthread_mutex_unlock(&hotspots->lock);
    return count;
}

static int start_parts(struct hotspots *hotspots, struct error *err)
{
    hotspots->symbolizer =
        pmu_symbolizer_new(&hotspots->paths, HOTSPOTS_HELPER_COMMAND, HELPER_TIMEOUT_MS);
    if (!hotspots->symbolizer)
        return error_no_memory(err);
    int rc = pmu_profiler_start(&hotspots->paths, &hotspots->profiler, err);
    if (rc < 0)
        return rc;
    int code = pthread_create(&hotspots->top_thread, NULL, keep_top_fresh, hotspots);
    hotspots->has_top_thread = !code;
    return code ? error_system(err, code, NULL, "cannot start the thread that names hotspots") : 0;
}

int hotspots_start(const struct pmu_paths *paths, bool hide_cpus, struct hotspots **out,
                   struct error *err)
{
    struct hotspots *hotspots = calloc(1, sizeof(*hotspots));
    if (!hotspots)
        return error_no_memory(err);
    hotspots->paths = *paths;
    hotspots->hide_cpus = hide_cpus;
    pthread_mutex_init(&hotspots->report_lock, NULL);
    pthread_mutex_init(&hotspots->lock, NULL);
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&hotspots->stop, &monotonic);

    int rc = start_parts(hotspots, err);
    if (rc < 0)
        hotspots_stop(hotspots);
    else
        *out = hotspots;
    return rc;
}

void hotspots_stop(struct hotspots *hotspots)
{
    if (!hotspots)
        return;
    if (hotspots->has_top_thread) {
        pthread_mutex_lock(&hotspots->lock);
        hotspots->is_stopping = true;
        pthread_cond_signal(&hotspots->stop);
        pthread_mutex_unlock(&hotspots->lock);
        pmu_symbolizer_cancel(hotspots->symbolizer);
        pthread_join(hotspots->top_thread, NULL);
    }
    pmu_profiler_stop(hotspots->profiler);
    pmu_symbolizer_free(hotspots->symbolizer);
    free(hotspots);
}

size_t hotspots_descriptors(int n_cpus)
{
    return n_cpus + 2 * PMU_HELD_MODULES + PASSING_DESCRIPTORS;
}

int hotspots_watch(struct hotspots *hotspots, const struct cpuset *cpus,
                   const struct cpuset *reopen, int *n_watched, struct error *err)
{
    int rc = pmu_profiler_watch(hotspots->profiler, cpus, reopen, n_watched, err);
    struct error why = rc < 0 ? *err : (struct error){"no CPU is being measured"};
    if (!why.remedy[0])
        error_remedy(&why, "/api/v1/status says more");
    set_obstacle(hotspots, PMU_TIME, *n_watched ? NULL : &why);
    return rc;
}

void hotspots_add_sample(struct hotspots *hotspots, enum pmu_sampler_id event, int cpu,
                         const struct pmu_sample *sample)
{
    pmu_profiler_add_sample(hotspots->profiler, event, cpu, sample);
}

void hotspots_set_obstacle(struct hotspots *hotspots, enum pmu_sampler_id event,
                           const struct error *why)
{
    set_obstacle(hotspots, event, why);
}

void hotspots_sample_counts(struct hotspots *hotspots, int cpu, uint64_t *taken, uint64_t *lost)
{
    const struct pmu_sample_counts *tally = pmu_profiler_tally(hotspots->profiler, cpu);
    *taken = tally->taken;
    *lost = tally->lost;
}

static int parse_request(struct hotspots *hotspots, const struct http_request *http,
                         struct hotspots_request *request, struct error *err)
{
    const char *name, *value;
    for (size_t i = 0; http_request_parameter(http, i, &name, &value); i++)
        if (hotspots_request_set(request, name, value, err) < 0)
            return -EINVAL;
    if (has_obstacle(hotspots, request->query.event, err))
        return error_prefix(err, -EINVAL, "%s is not sampled here",
                            pmu_sampler_name(request->query.event));
    return 0;
}

/* NULL if memory is short. */
static struct http_content *answer(struct hotspots *hotspots,
                                   const struct hotspots_request *request)
{
    struct http_content *content = NULL;
    struct pmu_report report = {0};
    pthread_mutex_lock(&hotspots->report_lock);
    if (pmu_report_make(&report, &request->query, hotspots->profiler, hotspots->symbolizer) == 0) {
        struct buffer body = {0};
        const char *type = hotspots_format(&report, request, &body);
        size_t size = body.size;
        content = http_content_new(type, buffer_take(&body), size);
    }
    pmu_report_free(&report);
    pthread_mutex_unlock(&hotspots->report_lock);
    return content;
}

void hotspots_serve(struct hotspots *hotspots, struct http_request *request)
{
    struct hotspots_request wanted = hotspots_default_request();
    wanted.query.hide_cpus = hotspots->hide_cpus;
    struct error err;
    if (parse_request(hotspots, request, &wanted, &err) < 0) {
        http_reply_error(request, 400, err.remedy[0] ? "%s (%s)" : "%s", err.text, err.remedy);
        return;
    }
    struct http_content *content = answer(hotspots, &wanted);
    http_reply(request, 200, content);
    http_content_release(content);
    malloc_trim(0); /* A big report would stay resident. */
}

int hotspots_helper_main(void)
{
    return pmu_symbol_helper_main();
}

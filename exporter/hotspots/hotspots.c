#include "exporter/hotspots/hotspots.h"

#include <stdlib.h>

#include "exporter/hotspots/top.h"
#include "pmu/base/clock.h"
#include "pmu/profile/background.h"
#include "pmu/profile/switch_sampler.h"

#define SYMBOLIZE_COMMAND "symbolize"
#define UNWIND_COMMAND "unwind"

/* Half of what the server gives a request. It leaves time to replace a helper that is stuck. */
#define REPORT_LIMIT_NS (15 * NS_PER_SECOND)

enum {
    HELPER_TIMEOUT_MS = 10000,
    DEFAULT_SERIES = 10,
    OTHER_DESCRIPTORS = 40, /* For waiting, for the helpers, and for files that are open briefly. */
};

struct hotspots {
    struct pmu_paths paths;
    bool hide_cpus, off_cpu;
    struct pmu_profiler *profiler;
    struct top_list top;
    struct pmu_symbolizer *unwinder;
    struct pmu_background *background;
    struct pmu_symbolizer *symbolizer;
    struct pmu_history *history;
    _Atomic size_t memory_outside;

    pthread_mutex_t obstacle_lock;
    struct error obstacles[PMU_SAMPLERS]; /* Without text for an event that is sampled. */
    _Atomic bool spares_nmi_cpu[PMU_SAMPLERS], is_ibs;
};

int hotspots_start(const struct pmu_paths *paths, bool hide_cpus,
                   struct pmu_profiler_options options, struct pmu_archive_options store,
                   struct hotspots **out, struct error *err)
{
    struct hotspots *hotspots = malloc(sizeof(*hotspots));
    if (!hotspots)
        return error_no_memory(err);
    *hotspots = (struct hotspots){*paths, hide_cpus, options.off_cpu,
                                  .obstacle_lock = PTHREAD_MUTEX_INITIALIZER};
    if (!options.off_cpu)
        error_set(&hotspots->obstacles[PMU_OFF_CPU], 0, "give --hotspots.off-cpu",
                  "waits are recorded only on request");
    hotspots->symbolizer =
        pmu_symbolizer_new(&hotspots->paths, SYMBOLIZE_COMMAND, HELPER_TIMEOUT_MS);
    hotspots->unwinder = pmu_symbolizer_new(&hotspots->paths, UNWIND_COMMAND, HELPER_TIMEOUT_MS);
    int rc = hotspots->symbolizer && hotspots->unwinder ? 0 : error_no_memory(err);
    if (!rc) {
        pmu_symbolizer_set_log(hotspots->symbolizer, options.log);
        pmu_symbolizer_set_log(hotspots->unwinder, options.log);
    }
    rc = rc ?: pmu_profiler_start(&hotspots->paths, options, &hotspots->profiler, err);
    rc = rc
             ?: pmu_background_start(hotspots->profiler, hotspots->unwinder, &hotspots->background,
                                     err);
    rc = rc
             ?: pmu_history_start(hotspots->profiler, hotspots->symbolizer, store,
                                  &hotspots->history, err);
    rc = rc ?: top_list_start(&hotspots->top, hotspots, err);
    if (rc < 0)
        hotspots_stop(hotspots);
    else
        *out = hotspots;
    return rc;
}

void hotspots_cancel(struct hotspots *hotspots)
{
    if (hotspots)
        pmu_symbolizer_cancel(hotspots->symbolizer);
}

void hotspots_stop(struct hotspots *hotspots)
{
    if (!hotspots)
        return;
    if (hotspots->history)
        hotspots_cancel(hotspots); /* Its threads may be waiting for the helper. */
    if (hotspots->top.has_thread)
        top_list_stop(&hotspots->top);
    pmu_history_stop(hotspots->history);
    pmu_background_stop(hotspots->background);
    pmu_profiler_stop(hotspots->profiler);
    pmu_symbolizer_free(hotspots->unwinder);
    pmu_symbolizer_free(hotspots->symbolizer);
    free(hotspots);
}

size_t hotspots_descriptors(int n_cpus, bool off_cpu)
{
    return (3 + off_cpu) * n_cpus + PMU_HELD_DESCRIPTORS + OTHER_DESCRIPTORS;
}

size_t hotspots_off_cpu_locked_size(int n_cpus)
{
    return pmu_ring_locked_size(pmu_switch_ring_bytes(n_cpus));
}

static struct error get_obstacle(struct hotspots *hotspots, enum pmu_sampler_id event)
{
    pthread_mutex_lock(&hotspots->obstacle_lock);
    struct error why = hotspots->obstacles[event];
    pthread_mutex_unlock(&hotspots->obstacle_lock);
    return why;
}

/* `why` is the reason if there are no CPUs. A failure here doesn't harm the other events. */
static void watch_event(struct hotspots *hotspots, enum pmu_sampler_id event,
                        const struct cpuset *cpus, const struct cpuset *reopen,
                        const struct error *why)
{
    struct error err;
    int n_watched;
    if ((event == PMU_OFF_CPU ? pmu_profiler_watch_switches : pmu_profiler_watch_faults)(
            hotspots->profiler, cpus, reopen, &n_watched, &err) < 0)
        why = &err;
    hotspots_set_obstacle(hotspots, event, n_watched ? NULL : why);
}

int hotspots_watch(struct hotspots *hotspots, const struct cpuset *cpus,
                   const struct cpuset *reopen, int *n_watched, struct error *err)
{
    int rc = pmu_profiler_watch(hotspots->profiler, cpus, reopen, n_watched, err);
    /* What takes all CPUs away, such as a pause, is the obstacle of each hardware source too. */
    struct error why = rc < 0 ? *err : get_obstacle(hotspots, PMU_LOAD_LATENCY);
    if (!why.text[0])
        error_set(&why, 0, NULL, "no CPU is being measured");
    if (!why.remedy[0])
        error_remedy(&why, "/api/v1/status says more");
    hotspots_set_obstacle(hotspots, PMU_TIME, *n_watched ? NULL : &why);
    if (hotspots->off_cpu)
        watch_event(hotspots, PMU_OFF_CPU, cpus, reopen, &why);
    /* Last, so that its rings take no locked memory that the others need. */
    watch_event(hotspots, PMU_PAGE_FAULTS, rc < 0 ? &(struct cpuset){0} : cpus, reopen, &why);
    return rc;
}

int hotspots_watch_children(struct hotspots *hotspots, bool on, struct error *err)
{
    struct cpuset cpus = {0};
    if (on)
        cpuset_read(&cpus, "%s/devices/system/cpu/online", hotspots->paths.sysfs);
    else
        pmu_profiler_flush(hotspots->profiler);
    return pmu_profiler_watch(hotspots->profiler, &cpus, &(struct cpuset){0}, &(int){0}, err);
}

void hotspots_add_sample(struct hotspots *hotspots, enum pmu_sampler_id event, int cpu,
                         const struct pmu_sample *sample)
{
    pmu_profiler_add_sample(hotspots->profiler, event, cpu, sample);
}

void hotspots_add_losses(struct hotspots *hotspots, const uint64_t lost[PMU_SAMPLERS])
{
    for (int event = 0; hotspots && event < PMU_SAMPLERS; event++)
        pmu_profiler_add_loss(hotspots->profiler, event, lost[event]);
}

void hotspots_spare_nmi_cpu(struct hotspots *hotspots, enum pmu_sampler_id event, bool spared)
{
    hotspots->spares_nmi_cpu[event] = spared;
}

void hotspots_set_ibs(struct hotspots *hotspots, bool is_ibs)
{
    hotspots->is_ibs = is_ibs;
}

void hotspots_set_obstacle(struct hotspots *hotspots, enum pmu_sampler_id event,
                           const struct error *why)
{
    pthread_mutex_lock(&hotspots->obstacle_lock);
    hotspots->obstacles[event] = why ? *why : (struct error){0};
    pthread_mutex_unlock(&hotspots->obstacle_lock);
}

void hotspots_sample_counts(struct hotspots *hotspots, int cpu, uint64_t *taken, uint64_t *lost)
{
    *taken = pmu_profiler_counts(hotspots->profiler, cpu)->taken;
    *lost = pmu_profiler_counts(hotspots->profiler, cpu)->lost;
}

void hotspots_finish_top(struct hotspots *hotspots, int64_t span_ns)
{
    if (!hotspots)
        return;
    if (hotspots->top.has_thread)
        top_list_stop(&hotspots->top);
    pmu_profiler_flush(hotspots->profiler);
    top_list_refresh(&hotspots->top, (int)MIN(span_ns / NS_PER_SECOND + 1, PMU_STORE_SECONDS));
}

void hotspots_measure_memory(struct hotspots *hotspots)
{
    size_t bytes = pmu_held_copied_bytes(&pmu_profiler_lock(hotspots->profiler)->modules.held);
    pmu_profiler_unlock(hotspots->profiler);
    hotspots->memory_outside = bytes + pmu_symbolizer_memory(hotspots->symbolizer) +
                               pmu_symbolizer_memory(hotspots->unwinder);
}

size_t hotspots_memory_outside(struct hotspots *hotspots)
{
    return hotspots->memory_outside;
}

size_t hotspots_top(struct hotspots *hotspots, struct hotspot_row rows[HOTSPOTS_TOP_ROWS])
{
    return top_list_copy(&hotspots->top, rows);
}

/* What isn't sampled now may have been then, so a range with dates is looked at first. */
static int begin_query(struct hotspots *hotspots, struct pmu_query *query, struct error *obstacle)
{
    query->filters.hide_cpus = hotspots->hide_cpus;
    query->deadline_ns = clock_ns(CLOCK_MONOTONIC) + REPORT_LIMIT_NS;
    *obstacle = get_obstacle(hotspots, query->event);
    if (!obstacle->text[0])
        return 0;
    error_prefix(obstacle, 0, "%s is not sampled here", pmu_sampler_name(query->event));
    return query->period.range.from || query->period.range.until ? 0 : -EINVAL;
}

static int end_query(struct hotspots *hotspots, int event, struct pmu_report *report, int rc,
                     struct error *obstacle)
{
    if (rc == -ETIME)
        return error_set(obstacle, ETIME, "ask again, or for a shorter range",
                         "the stored profiles couldn't be read in %d s",
                         (int)(REPORT_LIMIT_NS / NS_PER_SECOND));
    if (rc == -ERANGE)
        return error_set(obstacle, EINVAL, "give a longer step, or none",
                         "a timeline has at most %d steps", PMU_MAX_STEPS);
    if (rc < 0)
        return rc == -EINVAL ? rc : error_no_memory(obstacle);
    bool was_sampled = pmu_sample_sources[event].is_hardware
                           ? report->samples > 0
                           : report->coverage.of[PMU_RECORDED] > 0;
    if (obstacle->text[0] && !was_sampled)
        return -EINVAL;
    if (hotspots->spares_nmi_cpu[event])
        pmu_report_note(report,
                        "CPU 0 is left out: on AMD, sampling %s there would swallow the NMIs "
                        "that ask for a crash dump",
                        pmu_sampler_name(event));
    if (event == PMU_CONTENTION && hotspots->is_ibs)
        pmu_report_note(report, "between cores that share an L3 (a CCX), AMD's CPUs show a "
                                "contended line only after minutes (ask for a longer range)");
    return 0;
}

int hotspots_report(struct hotspots *hotspots, struct pmu_query query, struct pmu_report *report,
                    struct error *err)
{
    int rc =
        begin_query(hotspots, &query, err) ?: pmu_report_make(report, &query, hotspots->history);
    return end_query(hotspots, query.event, report, rc, err);
}

int hotspots_timeline(struct hotspots *hotspots, const struct hotspots_request *request,
                      struct pmu_timeline *timeline, struct error *err)
{
    struct pmu_query query = request->query;
    int rc = begin_query(hotspots, &query, err);
    rc = rc
             ?: pmu_timeline_make(timeline, &query, hotspots->history, request->step_seconds,
                                  request->limit ?: DEFAULT_SERIES);
    return end_query(hotspots, query.event, &timeline->report, rc, err);
}

int hotspots_contention(struct hotspots *hotspots, struct pmu_query query,
                        struct pmu_contention *contention, struct error *err)
{
    int rc = begin_query(hotspots, &query, err)
                 ?: pmu_contention_make(contention, &query, hotspots->history);
    return end_query(hotspots, query.event, &contention->report, rc, err);
}

int hotspots_run_helper(const char *command)
{
    if (strcmp(command, SYMBOLIZE_COMMAND) == 0)
        return pmu_symbol_helper_main("pmu_symbolize");
    return strcmp(command, UNWIND_COMMAND) == 0 ? pmu_symbol_helper_main("pmu_unwind") : -1;
}

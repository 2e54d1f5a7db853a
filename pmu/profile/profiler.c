#include "pmu/profile/profiler.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "pmu/base/clock.h"
#include "pmu/machine/kernel.h"
#include "pmu/profile/waits.h"

#define CLEANUP_NS (10 * NS_PER_SECOND)

/* Longer than a stack waits to be unwound. */
#define SETTLING_NS (12 * NS_PER_SECOND)

/* Longer than a file's last use can go unnoticed, and than a report under way needs it. */
#define COPY_GRACE_NS (15 * NS_PER_SECOND)

/* Slewing moves the date and the monotonic clock alike, so they part only by steps. Less than this
 * is the time between two readings. */
#define LEAST_STEP_NS (20 * NS_PER_MS)

/* Short enough to find most processes still alive, and their files within reach. */
enum { ROUND_MS = 250 };

struct pmu_profiler {
    const struct pmu_paths *paths;
    void (*log)(bool is_warning, const char *message);
    struct pmu_timer_sampler *timer;
    struct pmu_switch_sampler *switches; /* NULL unless waits are recorded. */
    struct pmu_fault_sampler *faults;
    atomic_bool has_faults; /* Some CPU's are sampled. */
    struct pmu_hit_queue queue;
    int64_t last_watch_ns;
    _Atomic int64_t delivered_ns; /* Hardware samples from before this have been handed over. */

    pthread_t thread;
    bool has_thread;
    atomic_bool is_stopping;
    unsigned known_openings;
    bool was_watching; /* In the last round. */
    int64_t next_cleanup_ns;
    int64_t covered_ns[PMU_SAMPLERS];

    pthread_mutex_t lock;
    struct pmu_recorder *recorder;
    int64_t date_offset_ns; /* From the monotonic clock. */
};

struct pmu_recorder *pmu_profiler_lock(struct pmu_profiler *profiler)
{
    pthread_mutex_lock(&profiler->lock);
    return profiler->recorder;
}

void pmu_profiler_unlock(struct pmu_profiler *profiler)
{
    pthread_mutex_unlock(&profiler->lock);
}

int64_t pmu_profiler_end_ns(const struct pmu_profiler *profiler, int event)
{
    if (!pmu_sample_sources[event].is_hardware)
        return kernel_now_ns();
    int64_t delivered = profiler->delivered_ns;
    return MAX(profiler->recorder->stores[event].newest_ns, delivered);
}

int64_t pmu_profiler_settled_ns(const struct pmu_profiler *profiler, int event)
{
    int64_t settled = kernel_now_ns() - SETTLING_NS, delivered = profiler->delivered_ns;
    return pmu_sample_sources[event].is_hardware ? MIN(settled, delivered - NS_PER_SECOND)
                                                 : settled;
}

int64_t pmu_profiler_epoch(const struct pmu_profiler *profiler)
{
    return (profiler->date_offset_ns - profiler->recorder->stores->phase_ns) / NS_PER_SECOND;
}

static void follow_date(struct pmu_profiler *profiler)
{
    int64_t before = clock_ns(CLOCK_MONOTONIC), offset = clock_ns(CLOCK_REALTIME) - before;
    int64_t step = offset - profiler->date_offset_ns;
    bool is_first = !profiler->date_offset_ns;
    if (!is_first && llabs(step) < LEAST_STEP_NS + clock_ns(CLOCK_MONOTONIC) - before)
        return;
    profiler->date_offset_ns = offset;
    struct pmu_recorder *recorder = profiler->recorder;
    for (int event = 0; event < PMU_SAMPLERS; event++)
        recorder->stores[event].phase_ns = recorder->unwound[event].phase_ns =
            (offset % NS_PER_SECOND + NS_PER_SECOND) % NS_PER_SECOND;
    if (is_first || llabs(step) < NS_PER_SECOND || !profiler->log)
        return;
    char message[128];
    snprintf(message, sizeof(message),
             "the clock has stepped by %+.0f s; earlier minutes of profiles keep their dates",
             (double)step / NS_PER_SECOND);
    profiler->log(true, message);
}

/* Hardware events are sampled while the timer runs. Waits keep their own account. */
static void cover(struct pmu_profiler *profiler, int event)
{
    int64_t end_ns = pmu_profiler_end_ns(profiler, event);
    struct pmu_store *store = &profiler->recorder->stores[event];
    if (event != PMU_OFF_CPU && profiler->was_watching &&
        (event != PMU_PAGE_FAULTS || profiler->has_faults))
        pmu_store_cover(store, PMU_RECORDED, profiler->covered_ns[event], end_ns, 1);
    profiler->covered_ns[event] = MAX(profiler->covered_ns[event], end_ns);
    pmu_store_add_loss(store, end_ns, atomic_exchange(&profiler->queue.lost[event], 0));
}

/* No record tells of a fork or an exec on a CPU that we don't watch. */
static void check_unwatched_cpus(struct pmu_profiler *profiler, int64_t now)
{
    struct pmu_processes *processes = &profiler->recorder->processes;
    struct cpuset online;
    cpuset_read(&online, "%s/devices/system/cpu/online", profiler->paths->sysfs);
    processes->has_unwatched_cpus =
        pmu_timer_sampler_count_watched(profiler->timer) < cpuset_count(&online);
    if (processes->has_unwatched_cpus)
        processes->missed_before = now;
}

static void clean_up(struct pmu_profiler *profiler, int64_t now)
{
    struct pmu_recorder *recorder = profiler->recorder;
    int64_t unnamed_ns = now;
    for (int event = 0; event < PMU_SAMPLERS; event++) {
        struct pmu_store *store = &recorder->stores[event];
        int64_t end_ns = pmu_profiler_end_ns(profiler, event);
        pmu_recorder_expire(recorder, event,
                            pmu_last_seconds(store, end_ns, PMU_STORE_SECONDS).from);
        unnamed_ns = MIN(unnamed_ns, pmu_store_start_ns(store, store->first_second));
    }
    /* A copy has served once its samples have their names. */
    array_foreach (held, recorder->modules.held.slots, PMU_HELD_FILES)
        if (held->is_copy && held->used < unnamed_ns - COPY_GRACE_NS)
            pmu_held_close(held);
    pmu_processes_expire(&recorder->processes, profiler->delivered_ns - CLEANUP_NS);
    pmu_held_close_unused(&recorder->modules.held,
                          now - PMU_STORE_SECONDS * NS_PER_SECOND - CLEANUP_NS);
    check_unwatched_cpus(profiler, now);
    profiler->next_cleanup_ns = now + CLEANUP_NS;
}

void pmu_profiler_flush(struct pmu_profiler *profiler)
{
    struct pmu_recorder *recorder = pmu_profiler_lock(profiler);
    int64_t now = kernel_now_ns();
    follow_date(profiler);
    pmu_pod_names_refresh(&recorder->cgroups.pod_names);
    unsigned openings = pmu_timer_sampler_count_openings(profiler->timer);
    if (openings != profiler->known_openings) {
        profiler->known_openings = openings;
        recorder->processes.missed_before = now;
        check_unwatched_cpus(profiler, now);
        pmu_processes_scan(&recorder->processes);
        pmu_recorder_read_machine(recorder, profiler->paths);
    }

    /* Taken first, so that the records which they depend on are in the rings. */
    AUTO(buffer_free) struct buffer hits = pmu_hit_queue_take(&profiler->queue);
    profiler->queue.lost[PMU_PAGE_FAULTS] += pmu_fault_sampler_take(profiler->faults);
    pmu_timer_sampler_drain(profiler->timer, pmu_recorder_add_record, recorder);
    pmu_fault_sampler_pass_on(profiler->faults, pmu_recorder_add_fault, recorder);
    if (profiler->switches) {
        pmu_switch_sampler_drain(profiler->switches, now, pmu_waits_add_switch, recorder->waits);
        pmu_waits_advance(recorder->waits, now);
    }
    for (size_t at = 0; at < hits.size; at += sizeof(struct pmu_hit))
        pmu_recorder_add_hit(recorder, (const struct pmu_hit *)(hits.data + at));
    for (int event = 0; event < PMU_SAMPLERS; event++)
        cover(profiler, event);
    profiler->was_watching = pmu_timer_sampler_count_watched(profiler->timer);
    if (now >= profiler->next_cleanup_ns)
        clean_up(profiler, now);
    pmu_profiler_unlock(profiler);
}

static void *run(void *context)
{
    struct pmu_profiler *profiler = context;
    while (!profiler->is_stopping) {
        pmu_profiler_flush(profiler);
        pmu_timer_sampler_wait(profiler->timer, ROUND_MS);
    }
    return NULL;
}

static int start_thread(struct pmu_profiler *profiler, struct error *err)
{
    int code = pthread_create(&profiler->thread, NULL, run, profiler);
    profiler->has_thread = !code;
    return code ? error_system(err, code, NULL, "cannot start the profiler's thread") : 0;
}

static int start_waits(struct pmu_profiler *profiler, unsigned unwindings_per_second,
                       struct error *err)
{
    profiler->recorder->waits = pmu_waits_new(profiler->recorder, unwindings_per_second);
    profiler->switches = pmu_switch_sampler_new(profiler->timer, unwindings_per_second > 0);
    return profiler->recorder->waits && profiler->switches ? 0 : error_no_memory(err);
}

int pmu_profiler_start(const struct pmu_paths *paths, struct pmu_profiler_options options,
                       struct pmu_profiler **out, struct error *err)
{
    struct pmu_profiler *profiler = malloc(sizeof(*profiler));
    if (!profiler)
        return error_no_memory(err);
    *profiler = (struct pmu_profiler){paths, options.log, .queue = {PTHREAD_MUTEX_INITIALIZER},
                                      .lock = PTHREAD_MUTEX_INITIALIZER};
    profiler->delivered_ns = profiler->last_watch_ns = kernel_now_ns();
    profiler->recorder = pmu_recorder_new(paths);
    int rc = profiler->recorder ? 0 : error_no_memory(err);
    if (profiler->recorder) {
        profiler->recorder->exclude_guests = options.exclude_guests;
        follow_date(profiler);
    }
    unsigned for_waits = options.off_cpu ? options.copies_per_second / 2 : 0;
    rc = rc ?: pmu_timer_sampler_new(options.copies_per_second - for_waits, &profiler->timer, err);
    if (!rc && options.of_children)
        pmu_timer_sampler_keep_to_children(profiler->timer, options.in_user_mode);
    if (!rc) {
        profiler->faults =
            pmu_fault_sampler_new(profiler->timer, howmany(options.copies_per_second, 16));
        rc = profiler->faults ? 0 : error_no_memory(err);
    }
    if (!rc && options.off_cpu)
        rc = start_waits(profiler, for_waits, err);
    rc = rc ?: start_thread(profiler, err);
    if (rc < 0)
        pmu_profiler_stop(profiler);
    else
        *out = profiler;
    return rc;
}

void pmu_profiler_stop(struct pmu_profiler *profiler)
{
    if (!profiler)
        return;
    if (profiler->has_thread) {
        profiler->is_stopping = true;
        pmu_timer_sampler_wake(profiler->timer);
        pthread_join(profiler->thread, NULL);
    }
    pmu_switch_sampler_free(profiler->switches);
    pmu_fault_sampler_free(profiler->faults);
    pmu_timer_sampler_free(profiler->timer);
    if (profiler->recorder)
        pmu_waits_free(profiler->recorder->waits);
    pmu_recorder_free(profiler->recorder);
    buffer_free(&profiler->queue.hits);
    free(profiler);
}

int pmu_profiler_watch(struct pmu_profiler *profiler, const struct cpuset *cpus,
                       const struct cpuset *reopen, int *n_watched, struct error *err)
{
    profiler->delivered_ns = profiler->last_watch_ns;
    profiler->last_watch_ns = kernel_now_ns();
    int rc = pmu_timer_sampler_watch(profiler->timer, cpus, reopen, err);
    *n_watched = pmu_timer_sampler_count_watched(profiler->timer);
    return rc;
}

int pmu_profiler_watch_switches(struct pmu_profiler *profiler, const struct cpuset *cpus,
                                const struct cpuset *reopen, int *n_watched, struct error *err)
{
    return pmu_switch_sampler_watch(profiler->switches, cpus, reopen, n_watched, err);
}

int pmu_profiler_watch_faults(struct pmu_profiler *profiler, const struct cpuset *cpus,
                              const struct cpuset *reopen, int *n_watched, struct error *err)
{
    int rc = pmu_fault_sampler_watch(profiler->faults, cpus, reopen, n_watched, err);
    profiler->has_faults = *n_watched;
    return rc;
}

void pmu_profiler_add_sample(struct pmu_profiler *profiler, enum pmu_sampler_id event, int cpu,
                             const struct pmu_sample *sample)
{
    if (sample->pid == 0 && pmu_is_in_kernel(sample->ip)) /* The idle task. */
        return;
    profiler->recorder->counts[cpu].taken++;
    pmu_hit_queue_add(&profiler->queue, pmu_hit_from(event, cpu, sample),
                      profiler->recorder->counts);
}

void pmu_profiler_add_loss(struct pmu_profiler *profiler, enum pmu_sampler_id event,
                           uint64_t samples)
{
    profiler->queue.lost[event] += samples;
}

const struct pmu_sample_counts *pmu_profiler_counts(struct pmu_profiler *profiler, int cpu)
{
    return &profiler->recorder->counts[cpu];
}

#include "pmu/monitor/monitor.h"

#include <stdlib.h>

#include "pmu/monitor/catalog_check.h"
#include "pmu/monitor/measure.h"
#include "pmu/monitor/replan.h"
#include "pmu/turns/schedule.h"

struct pmu_monitor {
    struct pmu_options options;
    struct pmu_session *session; /* If `closed`, it only describes how things were. */
    struct pmu_problem closed;   /* Why nothing is open. */
    const char *news;            /* Why the session must be built anew, or NULL. */
    bool has_new_catalog;
    unsigned generation;
    struct pmu_replan replan;
    struct pmu_health health[PMU_COLLECTORS];

    struct pmu_schedule schedule;
    int64_t start_ns; /* Of the interval. */
};

static void announce(struct pmu_monitor *monitor, const char *news)
{
    monitor->options.observer.on_change(monitor->options.observer.context, news);
}

static int new_session(struct pmu_monitor *monitor, struct pmu_session **out, struct error *err)
{
    return pmu_session_new(
        (struct pmu_session_sources){&monitor->options, &monitor->replan.trial_cpus,
                                     &monitor->schedule.pace, monitor->schedule.watch,
                                     monitor->session, !monitor->has_new_catalog},
        out, err);
}

int pmu_monitor_new(const struct pmu_options *options, struct pmu_monitor **out, int *bad_custom,
                    struct error *err)
{
    struct pmu_monitor *monitor = calloc(1, sizeof(*monitor));
    if (!monitor)
        return error_no_memory(err);
    monitor->options = *options;
    for (int i = 0; i < PMU_COLLECTORS; i++)
        if (options->collectors & PMU_BIT(i))
            monitor->options.collectors |= pmu_collectors[i].needs;

    int rc = pmu_schedule_open(&monitor->schedule, options->slice_ns, options->interval_ns, err);
    rc = rc ?: new_session(monitor, &monitor->session, err);
    rc = rc
             ?: pmu_check_custom(&monitor->options, monitor->session->types,
                                 monitor->session->n_types, bad_custom, err);
    if (rc < 0) {
        pmu_monitor_free(monitor);
        return rc;
    }
    pmu_expected_health(monitor->session, monitor->health);
    *out = monitor;
    return 0;
}

void pmu_monitor_free(struct pmu_monitor *monitor)
{
    if (!monitor)
        return;
    pmu_session_free(monitor->session);
    pmu_schedule_close(&monitor->schedule);
    free(monitor);
}

/* With `goes_on`, a new session stands for the time since the last interval too. */
static void start_session(struct pmu_monitor *monitor, bool goes_on)
{
    struct pmu_session *session = monitor->session;
    int n_cores = monitor->closed.reason ? 0 : session->n_cores;
    array_foreach (core, session->cores, n_cores)
        pmu_core_start(core, goes_on ? monitor->start_ns : 0);
    if (!goes_on) {
        pmu_measure_from_now(session);
        monitor->start_ns = kernel_now_ns();
    }
    pmu_schedule_set_cores(&monitor->schedule, session->cores, n_cores,
                           monitor->options.slice_may_grow);
}

static void begin_interval(struct pmu_monitor *monitor, bool first, int64_t end_ns,
                           int64_t length_ns)
{
    bool samples = !monitor->closed.reason && monitor->session->types->samples_cgroups;
    pmu_schedule_begin_interval(&monitor->schedule, first, samples, end_ns, length_ns);
}

void pmu_monitor_start(struct pmu_monitor *monitor, int64_t first_interval_ns)
{
    int64_t end_ns = kernel_now_ns() + first_interval_ns;
    start_session(monitor, false);
    begin_interval(monitor, true, end_ns, first_interval_ns);
}

int pmu_monitor_watch(struct pmu_monitor *monitor, int fd)
{
    return pmu_schedule_watch(&monitor->schedule, fd);
}

int64_t pmu_monitor_deadline(const struct pmu_monitor *monitor)
{
    return MIN(pmu_schedule_deadline(&monitor->schedule), pmu_replan_deadline(&monitor->replan));
}

bool pmu_monitor_wait(struct pmu_monitor *monitor, int64_t until_ns)
{
    return pmu_schedule_wait(&monitor->schedule, MIN(until_ns, pmu_monitor_deadline(monitor)));
}

static void close_session(struct pmu_monitor *monitor, bool keeps_always_on)
{
    pmu_replan_cancel(&monitor->replan);
    pmu_session_close(monitor->session, keeps_always_on);
}

static void rebuild(struct pmu_monitor *monitor)
{
    struct pmu_session *session;
    close_session(monitor, true);
    monitor->generation++;
    monitor->news = NULL;
    if (new_session(monitor, &session, &monitor->closed.error)) {
        close_session(monitor, false);
        monitor->closed.reason = PMU_ERROR;
        return;
    }
    monitor->closed.reason = PMU_FINE;
    monitor->has_new_catalog = false;
    pmu_session_free(monitor->session);
    monitor->session = session;
}

static void rebuild_if_needed(struct pmu_monitor *monitor)
{
    struct pmu_session *session = monitor->session;
    if (monitor->closed.reason) {
        if (monitor->closed.reason != PMU_PAUSED)
            rebuild(monitor);
        return;
    }
    array_foreach (type, session->types, session->n_types)
        if (type->outdated && !monitor->options.keeps_plan && !monitor->news)
            monitor->news =
                "events were withdrawn, or count after all; the groups are planned again";
    bool cpus_changed = !cpuset_equal(&session->online, &session->topology.online);
    if (cpus_changed) {
        AUTO(buffer_free) struct buffer news = {0};
        buffer_puts(&news, "the online CPUs are now ");
        cpuset_format(&session->online, &news);
        announce(monitor, buffer_text(&news));
    } else if (monitor->news) {
        announce(monitor, monitor->news);
    }

    if (cpus_changed || monitor->news) {
        monitor->replan = (struct pmu_replan){0};
    } else if (!session->died) {
        if (monitor->options.keeps_plan ||
            !pmu_replan_is_due(&monitor->replan, session, kernel_now_ns()))
            return;
        if (!session->incomplete)
            announce(monitor,
                     "others have taken or returned counters; the groups are planned again");
    }
    rebuild(monitor);
}

/* Returns the interval's length. */
static int64_t report(struct pmu_monitor *monitor, int64_t now_ns)
{
    int64_t span_ns = MAX(now_ns - monitor->start_ns, 1);
    monitor->start_ns = now_ns;
    pmu_measure(monitor->session, !monitor->closed.reason, span_ns, monitor->health);
    for (int i = 0; monitor->closed.reason && i < PMU_COLLECTORS; i++) {
        /* A collector that the machine lacks keeps that reason. */
        enum pmu_reason reason = monitor->health[i].problem.reason;
        if (reason != PMU_NO_PMU && reason != PMU_UNSUPPORTED)
            monitor->health[i] = (struct pmu_health){false, monitor->closed};
    }
    monitor->options.observer.on_interval(monitor->options.observer.context, now_ns, span_ns);
    return span_ns;
}

/* Returns when it ended. */
static int64_t end_interval(struct pmu_monitor *monitor)
{
    struct pmu_session *session = monitor->session;
    pmu_schedule_take_counts(&monitor->schedule);

    /* A measured CPU that leaves shows in its groups. Other changes can wait for half a second. */
    bool measures_all =
        session->topology.complete && pmu_monitor_measures_all(monitor) && !session->incomplete;
    if (!measures_all && kernel_now_ns() - session->looked_ns > NS_PER_SECOND / 2)
        pmu_session_look_at_online(session);
    array_foreach (cpu, session->cpus, session->n_cpus)
        pmu_cgroup_samples_take(&cpu->cgroup_samples, true);
    int64_t now_ns = kernel_now_ns();
    pmu_schedule_end_interval(&monitor->schedule, report(monitor, now_ns));
    return now_ns;
}

void pmu_monitor_step(struct pmu_monitor *monitor)
{
    struct pmu_schedule *schedule = &monitor->schedule;
    array_foreach (index, schedule->ready, schedule->n_ready) {
        const struct pmu_core *core = &schedule->cores[*index];
        array_foreach (cpu, pmu_session_cpus_of(monitor->session, core), core->n_cpus)
            pmu_cgroup_samples_take(&cpu->cgroup_samples, false);
    }
    pmu_replan_step(&monitor->replan, monitor->session);
    if (!pmu_schedule_step(schedule))
        return;
    int64_t now_ns = end_interval(monitor), interval_ns = monitor->options.interval_ns;
    unsigned generation = monitor->generation;
    bool was_open = !monitor->closed.reason;
    rebuild_if_needed(monitor);
    bool first = generation != monitor->generation;
    if (first)
        start_session(monitor, was_open);

    /* If the interval ended late, the next starts from now. */
    bool on_time = now_ns - schedule->pace.end_ns < interval_ns / 4;
    begin_interval(monitor, first, (on_time ? schedule->pace.end_ns : now_ns) + interval_ns,
                   interval_ns);
}

void pmu_monitor_pause(struct pmu_monitor *monitor, const struct error *why)
{
    bool paused = why;
    if (paused == (monitor->closed.reason == PMU_PAUSED))
        return;
    int64_t interval_ns = monitor->options.interval_ns;
    if (paused) {
        if (!monitor->closed.reason)
            end_interval(monitor);
        close_session(monitor, false);
        monitor->closed = (struct pmu_problem){PMU_PAUSED, *why};
        report(monitor, kernel_now_ns());
    } else {
        rebuild(monitor);
    }
    pmu_monitor_start(monitor, paused ? interval_ns : MIN(interval_ns, NS_PER_SECOND));
}

size_t pmu_monitor_locked_size(uint32_t collectors)
{
    size_t for_cgroups = pmu_tracing_locked_size() + pmu_cgroup_samples_locked_size();
    return pmu_ring_locked_size(0) + (collectors & PMU_BIT(PMU_CGROUPS) ? for_cgroups : 0);
}

const struct pmu_topology *pmu_monitor_topology(const struct pmu_monitor *monitor)
{
    return &monitor->session->topology;
}

void pmu_monitor_set_catalog(struct pmu_monitor *monitor, const struct pmu_catalog *catalog)
{
    monitor->options.catalog = catalog;
    monitor->has_new_catalog = true;
    monitor->news = "the groups are planned again for the reloaded catalogs";
}

void pmu_monitor_set_descriptors(struct pmu_monitor *monitor, size_t descriptors)
{
    if (descriptors != monitor->options.descriptors)
        monitor->news = "the limit on descriptors has changed; the groups are planned again";
    monitor->options.descriptors = descriptors;
}

const struct pmu_health *pmu_monitor_health(const struct pmu_monitor *monitor)
{
    return monitor->health;
}

const struct error *pmu_monitor_clock_cause(const struct pmu_monitor *monitor)
{
    array_foreach (core, monitor->session->cores, monitor->session->n_cores)
        if (pmu_core_clock_cause(core))
            return pmu_clock_cause_text(pmu_core_clock_cause(core));
    /* Beside other cores, one that spares the NMIs is no news. */
    const struct pmu_core *first = monitor->session->cores;
    bool is_alone = monitor->session->n_cores == 1 && first->round->size &&
                    !pmu_may_overflow(first->round->request, first->cpus->id);
    return is_alone ? pmu_clock_cause_text(PMU_ONLY_NMI_CORE) : NULL;
}

const struct pmu_problem *pmu_monitor_refusal(const struct pmu_monitor *monitor,
                                              enum pmu_collector collector)
{
    if (monitor->closed.reason)
        return &monitor->closed;
    const struct pmu_problem *given_up = &monitor->session->given_up[collector];
    return given_up->reason ? given_up : NULL;
}

const struct pmu_problem *pmu_monitor_cgroup_problem(const struct pmu_monitor *monitor,
                                                     bool hardware)
{
    array_foreach (cpu, monitor->session->cpus, monitor->session->n_cpus) {
        const struct pmu_problem *problem = cpu->type->samples_problem;
        if (hardware)
            problem = cpu->type->traces_problem ?: cpu->core->cpus[cpu->sibling].traces.problem;
        if (problem)
            return problem;
    }
    return NULL;
}

bool pmu_monitor_core_type(const struct pmu_monitor *monitor, int index,
                           struct pmu_core_type_view *out)
{
    if (index >= monitor->session->n_types)
        return false;
    *out = pmu_core_type_plan_view(&monitor->session->types[index]);
    return true;
}

bool pmu_monitor_measures_all(const struct pmu_monitor *monitor)
{
    return monitor->session->n_cpus == monitor->session->topology.n_cpus;
}

size_t pmu_monitor_descriptors_needed(const struct pmu_monitor *monitor)
{
    return monitor->session->descriptors_needed;
}

const struct pmu_uncore *pmu_monitor_uncore(const struct pmu_monitor *monitor,
                                            enum pmu_collector collector)
{
    array_foreach (uncore, monitor->session->uncores, monitor->session->n_uncores)
        if (uncore->collector == collector && uncore->choice)
            return uncore;
    return NULL;
}

unsigned pmu_monitor_generation(const struct pmu_monitor *monitor)
{
    return monitor->generation;
}

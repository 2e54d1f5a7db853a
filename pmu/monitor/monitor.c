#include "pmu/monitor/monitor.h"

#include <errno.h>
#include <stdlib.h>

#include "pmu/machine/kernel.h"
#include "pmu/monitor/catalog_check.h"
#include "pmu/monitor/measure.h"
#include "pmu/monitor/replan.h"
#include "pmu/monitor/schedule.h"

struct pmu_monitor {
    struct pmu_options options;
    struct pmu_session *session; /* If `closed`, it only describes how things were. */
    struct pmu_problem closed;   /* Why nothing is open. */
    const char *news;            /* Why the session must be built anew, or NULL. */
    unsigned generation;
    struct pmu_replan replan;
    struct pmu_health health[PMU_COLLECTORS];

    struct pmu_schedule schedule;
    int64_t start_ns; /* Of the interval. */
    int64_t rounds, round_cost_ns, cpu_time_ns;
};

static void tell(struct pmu_monitor *monitor, const char *news)
{
    monitor->options.observer.on_change(monitor->options.observer.context, news);
}

int pmu_monitor_new(const struct pmu_options *options, struct pmu_monitor **out, int *bad_custom,
                    struct error *err)
{
    struct pmu_monitor *monitor = calloc(1, sizeof(*monitor));
    if (!monitor)
        return error_no_memory(err);
    monitor->options = *options;
    /* Level 2 is a share of the slots, which are the sum of level 1. */
    if (options->collectors & PMU_BIT(PMU_TOPDOWN2))
        monitor->options.collectors |= PMU_BIT(PMU_TOPDOWN);

    int rc =
        pmu_session_new(&monitor->options, &monitor->replan.trial_cpus, &monitor->session, err);
    if (!rc)
        rc = pmu_session_check_custom(monitor->session, bad_custom, err);
    if (rc < 0) {
        pmu_monitor_free(monitor);
        return rc;
    }
    pmu_session_expected_health(monitor->session, monitor->health);
    *out = monitor;
    return 0;
}

void pmu_monitor_free(struct pmu_monitor *monitor)
{
    if (monitor)
        pmu_session_free(monitor->session);
    free(monitor);
}

static void apply_turns(struct pmu_session *session, bool only_changes)
{
    for (int i = 0; i < session->n_cpus; i += session->cpus[i].siblings)
        pmu_core_take_turn(&session->cpus[i], only_changes);
}

static void next_turns(struct pmu_session *session, bool only_changes)
{
    for (int i = 0; i < session->n_types; i++)
        pmu_turns_advance(&session->types[i].turns);
    apply_turns(session, only_changes);
}

static void tend_samplers(struct pmu_session *session, int64_t now_ns, bool interval_ends)
{
    for (int i = 0; i < session->n_cpus; i++)
        pmu_cpu_counters_tend_samplers(&session->cpus[i], now_ns, interval_ends);
}

/* Once a round, or at each tick if there are no turns. */
static void refresh_steady(const struct pmu_session *session)
{
    for (const struct pmu_cpu_counters *cpu = session->cpus; cpu < session->cpus + session->n_cpus;
         cpu++) {
        const struct pmu_turns *turns = &cpu->type->turns;
        if (!turns->size || (turns->current.steady && turns->steady_turns == 1))
            pmu_cpu_counters_refresh_steady(cpu);
    }
}

static int64_t count_ticks(struct pmu_monitor *monitor, int64_t length_ns)
{
    int turns = 0;
    bool needs_tending = false;
    for (int i = 0; !monitor->closed.reason && i < monitor->session->n_types; i++) {
        const struct pmu_core_type_plan *type = &monitor->session->types[i];
        turns = MAX(turns, type->turns.size);
        for (int id = 0; id < PMU_SAMPLERS; id++)
            needs_tending |= !type->plan.sampler_failures[id];
        for (int group = 0; group < type->plan.n_groups; group++)
            needs_tending |= type->plan.groups[group].role == PMU_SLOTS;
    }
    monitor->rounds =
        turns ? pmu_rounds(length_ns, monitor->options.slice_ns, turns, monitor->round_cost_ns) : 0;
    if (turns)
        return monitor->rounds * turns;
    return needs_tending ? 1 + (length_ns - 1) / NS_PER_SECOND : 1; /* Each second. */
}

/* If planning has eaten into the interval, its end moves. */
static void begin_interval(struct pmu_monitor *monitor, int64_t end_ns, int64_t length_ns)
{
    int64_t ticks = count_ticks(monitor, length_ns);
    for (int i = 0; i < monitor->session->n_types; i++)
        monitor->session->types[i].turns.next = 0;
    next_turns(monitor->session, false);
    int64_t now_ns = kernel_now_ns();
    pmu_schedule_begin(&monitor->schedule, now_ns, MAX(end_ns, now_ns + length_ns / 2), ticks);
}

void pmu_monitor_start(struct pmu_monitor *monitor, int64_t first_interval_ns)
{
    apply_turns(monitor->session, false);
    pmu_session_note_busy(monitor->session);
    pmu_session_rewind(monitor->session);
    monitor->start_ns = kernel_now_ns();
    monitor->cpu_time_ns = 0;
    begin_interval(monitor, monitor->start_ns + first_interval_ns, first_interval_ns);
}

int64_t pmu_monitor_deadline(const struct pmu_monitor *monitor)
{
    return monitor->schedule.deadline_ns;
}

static void rebuild(struct pmu_monitor *monitor)
{
    struct pmu_session *session;
    pmu_session_close(monitor->session);
    monitor->generation++;
    monitor->cpu_time_ns = 0;
    monitor->news = NULL;
    if (pmu_session_new(&monitor->options, &monitor->replan.trial_cpus, &session,
                        &monitor->closed.error)) {
        monitor->closed.reason = PMU_ERROR;
        return;
    }
    monitor->closed.reason = PMU_FINE;
    pmu_session_free(monitor->session);
    monitor->session = session;
    pmu_session_note_busy(session);
}

static void tell_of_cpus(struct pmu_monitor *monitor, const struct cpuset *online)
{
    AUTO(buffer_free) struct buffer news = {0};
    buffer_puts(&news, "the online CPUs are now ");
    cpuset_format(online, &news);
    tell(monitor, buffer_text(&news));
}

static void maintain(struct pmu_monitor *monitor)
{
    struct pmu_session *session = monitor->session;
    if (monitor->closed.reason) {
        if (monitor->closed.reason != PMU_PAUSED)
            rebuild(monitor);
        return;
    }
    bool cpus_changed = !cpuset_equal(&session->online, &session->topology.online);
    if (cpus_changed)
        tell_of_cpus(monitor, &session->online);
    else if (monitor->news)
        tell(monitor, monitor->news);

    if (cpus_changed || monitor->news)
        monitor->replan = (struct pmu_replan){0};
    else if (!session->died && !pmu_replan_is_due(&monitor->replan, session, kernel_now_ns()))
        return;
    else if (!session->died && !session->incomplete)
        tell(monitor, "others have taken or returned counters; the groups are planned again");
    rebuild(monitor);
}

static void report(struct pmu_monitor *monitor, int64_t now_ns)
{
    int64_t span_ns = MAX(now_ns - monitor->start_ns, 1);
    monitor->start_ns = now_ns;
    pmu_session_measure(monitor->session, span_ns, monitor->health);
    for (int i = 0; monitor->closed.reason && i < PMU_COLLECTORS; i++) {
        /* What the machine lacks stays the better reason. */
        enum pmu_reason reason = monitor->health[i].problem.reason;
        if (reason != PMU_NO_PMU && reason != PMU_UNSUPPORTED)
            monitor->health[i] = (struct pmu_health){false, monitor->closed};
    }
    monitor->options.observer.on_interval(monitor->options.observer.context, now_ns, span_ns);
}

/* All of an interval's work is charged to its rounds, which errs on the cheap side. */
static void note_cost(struct pmu_monitor *monitor)
{
    if (!monitor->rounds || !monitor->options.slice_may_grow)
        return;
    int64_t cpu_time_ns = kernel_thread_cpu_ns();
    if (monitor->cpu_time_ns)
        monitor->round_cost_ns = (cpu_time_ns - monitor->cpu_time_ns) / monitor->rounds;
    monitor->cpu_time_ns = cpu_time_ns;
}

static void end_interval(struct pmu_monitor *monitor)
{
    struct pmu_session *session = monitor->session;
    /* A group that is off is read without an interrupt. */
    for (int i = 0; i < session->n_types; i++)
        session->types[i].turns.current.group = -1;
    apply_turns(session, false);

    /* A measured CPU that leaves shows in its groups. Other changes can wait for half a second. */
    bool measures_all = session->topology.complete && session->n_cpus == session->topology.n_cpus &&
                        !session->incomplete;
    if (!measures_all && kernel_now_ns() - session->looked_ns > NS_PER_SECOND / 2)
        pmu_session_look_at_online(session);
    tend_samplers(session, kernel_now_ns(), true);
    int64_t now_ns = kernel_now_ns(), interval_ns = monitor->options.interval_ns;
    report(monitor, now_ns);
    note_cost(monitor);
    maintain(monitor);

    /* Keep the beat, unless it is lost. */
    bool on_time = now_ns - monitor->schedule.end_ns < interval_ns / 4;
    begin_interval(monitor, (on_time ? monitor->schedule.end_ns : now_ns) + interval_ns,
                   interval_ns);
}

void pmu_monitor_step(struct pmu_monitor *monitor)
{
    if (!monitor->schedule.ticks_left) {
        end_interval(monitor);
        return;
    }
    int64_t now_ns = kernel_now_ns();
    tend_samplers(monitor->session, now_ns, false);
    refresh_steady(monitor->session);
    next_turns(monitor->session, true);
    pmu_schedule_advance(&monitor->schedule, now_ns);
}

void pmu_monitor_pause(struct pmu_monitor *monitor, bool paused)
{
    if (paused == (monitor->closed.reason == PMU_PAUSED))
        return;
    int64_t interval_ns = monitor->options.interval_ns;
    if (paused) {
        pmu_session_close(monitor->session);
        monitor->closed = pmu_paused;
        report(monitor, kernel_now_ns());
    } else {
        rebuild(monitor);
    }
    pmu_monitor_start(monitor, paused ? interval_ns : MIN(interval_ns, NS_PER_SECOND));
}

int pmu_monitor_check_catalog(const struct pmu_monitor *monitor, const struct pmu_catalog *catalog,
                              int *bad_custom, struct error *err)
{
    return pmu_session_check_catalog(monitor->session, catalog, bad_custom, err);
}

void pmu_monitor_set_catalog(struct pmu_monitor *monitor, const struct pmu_catalog *catalog)
{
    monitor->options.catalog = catalog;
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

bool pmu_monitor_core_type(const struct pmu_monitor *monitor, int index,
                           struct pmu_core_type_view *out)
{
    if (index >= monitor->session->n_types)
        return false;
    const struct pmu_core_type_plan *type = &monitor->session->types[index];
    *out =
        (struct pmu_core_type_view){&type->identity, type->model,      &type->plan,     &type->cpus,
                                    type->core_type, type->collectors, type->turns.size};
    return true;
}

size_t pmu_monitor_descriptors_needed(const struct pmu_monitor *monitor)
{
    return monitor->session->descriptors_needed;
}

json_object *pmu_monitor_uncore(const struct pmu_monitor *monitor, int counter)
{
    for (int i = 0; i < PMU_UNCORES; i++)
        if (monitor->session->uncores[i].counters & PMU_BIT(counter))
            return monitor->session->uncores[i].choice;
    return NULL;
}

unsigned pmu_monitor_generation(const struct pmu_monitor *monitor)
{
    return monitor->generation;
}

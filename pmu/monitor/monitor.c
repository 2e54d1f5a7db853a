#include "pmu/monitor/monitor.h"

#include <stdlib.h>

#include "pmu/machine/kernel.h"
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

static void announce(struct pmu_monitor *monitor, const char *news)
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
    for (int i = 0; i < PMU_COLLECTORS; i++)
        if (options->collectors & PMU_BIT(i))
            monitor->options.collectors |= pmu_collectors[i].needs;

    int rc =
        pmu_session_new(&monitor->options, &monitor->replan.trial_cpus, &monitor->session, err);
    rc = rc ?: pmu_session_check_custom(monitor->session, bad_custom, err);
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

static void poll_samplers(struct pmu_session *session, int64_t now_ns, bool interval_ends)
{
    for (int i = 0; i < session->n_cpus; i++)
        pmu_cpu_counters_poll_samplers(&session->cpus[i], now_ns, interval_ends);
}

/* Once a round, or at each tick if there are no turns. */
static void refresh_slots(const struct pmu_session *session)
{
    array_foreach (cpu, session->cpus, session->n_cpus) {
        const struct pmu_turns *turns = &cpu->type->turns;
        if (!turns->size || (turns->current.slots && turns->slots_turns == 1))
            pmu_cpu_counters_refresh_slots(cpu);
    }
}

static int64_t count_ticks(struct pmu_monitor *monitor, int64_t length_ns)
{
    int turns = 0;
    bool needs_polling = false;
    for (int i = 0; !monitor->closed.reason && i < monitor->session->n_types; i++) {
        const struct pmu_core_type_plan *type = &monitor->session->types[i];
        turns = MAX(turns, type->turns.size);
        for (int id = 0; id < PMU_SAMPLERS; id++)
            needs_polling |= !type->plan.sampler_failures[id];
        for (int group = 0; group < type->plan.n_groups; group++)
            needs_polling |= type->plan.groups[group].role == PMU_SLOTS;
    }
    monitor->rounds =
        turns ? pmu_rounds(length_ns, monitor->options.slice_ns, turns, monitor->round_cost_ns) : 0;
    if (turns)
        return monitor->rounds * turns;
    return needs_polling ? 1 + (length_ns - 1) / NS_PER_SECOND : 1; /* Each second. */
}

/* If planning took more than half of the interval, its end is put off. */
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

static void rebuild_if_needed(struct pmu_monitor *monitor)
{
    struct pmu_session *session = monitor->session;
    if (monitor->closed.reason) {
        if (monitor->closed.reason != PMU_PAUSED)
            rebuild(monitor);
        return;
    }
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
        if (!pmu_replan_is_due(&monitor->replan, session, kernel_now_ns()))
            return;
        if (!session->incomplete)
            announce(monitor,
                     "others have taken or returned counters; the groups are planned again");
    }
    rebuild(monitor);
}

static void report(struct pmu_monitor *monitor, int64_t now_ns)
{
    int64_t span_ns = MAX(now_ns - monitor->start_ns, 1);
    monitor->start_ns = now_ns;
    pmu_session_measure(monitor->session, span_ns, monitor->health);
    for (int i = 0; monitor->closed.reason && i < PMU_COLLECTORS; i++) {
        /* A collector that the machine lacks keeps that reason. */
        enum pmu_reason reason = monitor->health[i].problem.reason;
        if (reason != PMU_NO_PMU && reason != PMU_UNSUPPORTED)
            monitor->health[i] = (struct pmu_health){false, monitor->closed};
    }
    monitor->options.observer.on_interval(monitor->options.observer.context, now_ns, span_ns);
}

/* All of an interval's work is charged to its rounds, so their cost is never too low. */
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
    poll_samplers(session, kernel_now_ns(), true);
    int64_t now_ns = kernel_now_ns(), interval_ns = monitor->options.interval_ns;
    report(monitor, now_ns);
    note_cost(monitor);
    rebuild_if_needed(monitor);

    /* If the interval ended late, the next starts from now. */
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
    poll_samplers(monitor->session, now_ns, false);
    refresh_slots(monitor->session);
    next_turns(monitor->session, true);
    pmu_schedule_advance(&monitor->schedule, now_ns);
}

void pmu_monitor_pause(struct pmu_monitor *monitor, const struct error *why)
{
    bool paused = why;
    if (paused == (monitor->closed.reason == PMU_PAUSED))
        return;
    int64_t interval_ns = monitor->options.interval_ns;
    if (paused) {
        pmu_session_close(monitor->session);
        monitor->closed = (struct pmu_problem){PMU_PAUSED, *why};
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

const struct pmu_problem *pmu_monitor_refusal(const struct pmu_monitor *monitor,
                                              enum pmu_collector collector)
{
    if (monitor->closed.reason)
        return &monitor->closed;
    const struct pmu_problem *given_up = &monitor->session->given_up[collector];
    return given_up->reason ? given_up : NULL;
}

bool pmu_monitor_core_type(const struct pmu_monitor *monitor, int index,
                           struct pmu_core_type_view *out)
{
    if (index >= monitor->session->n_types)
        return false;
    const struct pmu_core_type_plan *type = &monitor->session->types[index];
    *out = (struct pmu_core_type_view){&type->core,     type->model,      &type->plan,
                                       type->core_type, type->collectors, type->turns.size};
    return true;
}

size_t pmu_monitor_descriptors_needed(const struct pmu_monitor *monitor)
{
    return monitor->session->descriptors_needed;
}

const struct pmu_uncore_choice *pmu_monitor_uncore(const struct pmu_monitor *monitor, int counter)
{
    for (int i = 0; i < monitor->session->n_uncores; i++)
        if (monitor->session->uncores[i].counters & PMU_BIT(counter))
            return monitor->session->uncores[i].choice;
    return NULL;
}

unsigned pmu_monitor_generation(const struct pmu_monitor *monitor)
{
    return monitor->generation;
}

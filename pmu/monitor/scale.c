#include "pmu/monitor/scale.h"

#include <math.h>

struct pace {
    double busy, ns;
};

static double activity_of(struct pace pace)
{
    return pace.ns > 0 ? pace.busy / pace.ns : 0;
}

static bool read_groups(struct pmu_cpu_counters *cpu, struct pmu_cpu_interval *interval)
{
    if (cpu->failure)
        return false;
    for (int i = 0; cpu->groups && i < cpu->type->plan.n_groups; i++) {
        struct pmu_delta *delta = &interval->deltas[i];
        if (!cpu->groups[i])
            continue;
        if (pmu_group_read(cpu->groups[i], delta) < 0 || (delta->unbroken && !delta->enabled_ns))
            return false;
        interval->starved |= !delta->running_ns;
    }
    return true;
}

static void add_to_tally(struct pmu_tally *tally, struct pmu_tally more)
{
    tally->count += more.count;
    tally->running_ns += more.running_ns;
    tally->busy += more.busy;
    tally->span_ns = more.span_ns;
}

static void tally_groups(const struct pmu_cpu_counters *cpu, int64_t span_ns,
                         struct pmu_cpu_interval *interval)
{
    const struct pmu_plan *plan = &cpu->type->plan;
    struct pace all = {0}, rotating = {0};
    for (int i = 0; i < plan->n_groups; i++) {
        if (!cpu->groups[i] || plan->groups[i].pacer < 0)
            continue;
        const struct pmu_delta *delta = &interval->deltas[i];
        struct pace own = {(double)delta->counts[plan->groups[i].pacer], (double)delta->running_ns};
        all = (struct pace){all.busy + own.busy, all.ns + own.ns};
        if (plan->groups[i].role == PMU_ROTATING)
            rotating = (struct pace){rotating.busy + own.busy, rotating.ns + own.ns};
    }
    interval->activity = activity_of(all);

    for (int i = 0; i < plan->n_groups; i++) {
        const struct pmu_plan_group *group = &plan->groups[i];
        const struct pmu_delta *delta = &interval->deltas[i];
        if (!cpu->groups[i])
            continue;
        /* In our own turns, the slots group saw the same work as the rotating ones together. */
        bool borrows = group->role == PMU_SLOTS && cpu->type->turns.size && rotating.ns > 0;
        struct pmu_tally tally = {
            .count = 1,
            .running_ns = (double)delta->running_ns,
            .span_ns = pmu_delta_span(delta, span_ns),
        };
        tally.busy = group->pacer >= 0 ? (double)delta->counts[group->pacer]
                                       : tally.running_ns * activity_of(borrows ? rotating : all);
        if (group->sampler == PMU_LOAD_LATENCY)
            interval->latency = tally;
        for (int member = 0; member < group->size; member++) {
            tally.count = (double)delta->counts[member];
            if (group->sampler < 0 || member == group->pacer)
                add_to_tally(&interval->tallies[group->events[member]], tally);
        }
    }
}

static void estimate(struct pmu_cpu_counters *cpu, struct pmu_cpu_interval *interval, int event,
                     const struct pmu_tally *tally, double activity)
{
    /* Cycles are busy time themselves, whatever the mix. */
    bool by_clock = pmu_is_mostly_idle(activity);
    for (int i = 0; i < cpu->type->model->n_pacers; i++)
        by_clock &= event != cpu->type->model->pacers[i];
    double paced = pmu_estimate(tally, activity, &cpu->rates[event]);
    interval->estimates[FOR_RATIOS][event] = paced;
    interval->estimates[FOR_TOTALS][event] = by_clock ? pmu_estimate(tally, 0, NULL) : paced;
}

/* A group with events that count for the whole core is scaled by the whole core's busy time. */
static void estimate_core_wide(struct pmu_cpu_counters *siblings,
                               struct pmu_cpu_interval *intervals, int event)
{
    double seen_activity = 0, activity = 0;
    for (int i = 0; i < siblings->siblings; i++) {
        const struct pmu_tally *tally = &intervals[i].tallies[event];
        if (tally->running_ns <= 0)
            return;
        seen_activity += tally->busy / tally->running_ns; /* The siblings' times can differ. */
        activity += intervals[i].activity;
    }
    for (int i = 0; i < siblings->siblings; i++) {
        struct pmu_tally tally = intervals[i].tallies[event];
        tally.busy = seen_activity * tally.running_ns;
        estimate(&siblings[i], &intervals[i], event, &tally, activity);
    }
}

static void estimate_events(struct pmu_cpu_counters *siblings, struct pmu_cpu_interval *intervals)
{
    const struct pmu_core_type_plan *type = siblings->type;
    array_foreach (group, type->plan.groups, type->plan.n_groups) {
        for (int member = 0; group->sampler < 0 && member < group->size; member++) {
            int event = group->events[member];
            if (group->core_wide && member != group->pacer && !type->model->events[event].fixed)
                estimate_core_wide(siblings, intervals, event);
            for (int i = 0; i < siblings->siblings; i++)
                if (isnan(intervals[i].estimates[FOR_RATIOS][event]))
                    estimate(&siblings[i], &intervals[i], event, &intervals[i].tallies[event],
                             intervals[i].activity);
        }
    }
}

void pmu_core_estimate(struct pmu_cpu_counters *siblings, int64_t span_ns,
                       struct pmu_cpu_interval *intervals)
{
    int n_events = siblings->type->model->n_events;
    for (int i = 0; i < siblings->siblings; i++) {
        struct pmu_cpu_interval *interval = &intervals[i];
        *interval = (struct pmu_cpu_interval){
            .deltas = interval->deltas,
            .tallies = interval->tallies,
            .estimates = {interval->estimates[0], interval->estimates[1]}};
        memset(interval->tallies, 0, n_events * sizeof(*interval->tallies));
        for (int event = 0; event < n_events; event++)
            interval->estimates[FOR_RATIOS][event] = interval->estimates[FOR_TOTALS][event] = NAN;
        interval->dead = !read_groups(&siblings[i], interval);
        if (!interval->dead && siblings[i].groups)
            tally_groups(&siblings[i], span_ns, interval);
    }
    estimate_events(siblings, intervals);
    for (int i = 0; i < siblings->siblings; i++)
        intervals[i].implausible = pmu_implausible_collectors(&siblings[i], &intervals[i], span_ns);
}

#include "pmu/turns/core.h"

#include <assert.h>
#include <math.h>

#include "pmu/machine/kernel.h"

/* In busy time. A change of turns takes some tens of microseconds of it. */
static const double shortest_turn_ns = 2e6;

/* A new quantum costs an interrupt for each group, so it must differ by this factor. */
static const double least_change = 1.3;

/* Each sibling's pacer keeps its own phase. An overflow before this share of a turn is skipped. */
static const double least_turn_share = 0.6;

/* A rest follows the third turn of a busy CPU, or as much work of a quiet one. So with turns of
 * 50 ms, a program of 200 ms always meets one. Shorter turns bring no more rests. */
static const double turns_a_rest = 2.2, least_rest_after_ns = 110e6;

/* The pacer has half the rests of an idle CPU, and fewer the busier it is, as the guess of their
 * work gets better. It always has this share. */
static const double least_chance = 1.0 / 8;

/* Displaced for more than this share of the time, a group may never overflow. */
static const double most_displaced_share = 0.02;

#define cpus_foreach(each, core) array_foreach (each, (core)->cpus, (core)->n_cpus)

/* ---- Quanta ---- */

/* The busier sibling's recent mean. */
static double activity(const struct pmu_core *core)
{
    double highest = 0;
    array_foreach (cpu, core->survey.cpus, core->n_cpus)
        highest = fmax(highest, pmu_activity(cpu->work.recent));
    return highest;
}

static double longest_spacing_ns(const struct pmu_core *core)
{
    return (double)(PMU_LONGEST_ROUND * core->pace->interval_ns) / core->round->size;
}

/* The time between two turns. A round fits in an interval, unless the budget stretches it. */
static double spacing_ns(const struct pmu_core *core)
{
    const struct pmu_pace *pace = core->pace;
    int64_t least_ns = MIN(pace->slice_ns, pace->interval_ns / core->round->size);
    return fmax(fmin(pace->spacing_ns, longest_spacing_ns(core)), (double)least_ns);
}

static double wanted_quantum(const struct pmu_core *core)
{
    double ns = spacing_ns(core);
    return fmax(activity(core) * ns, PMU_NOMINAL_ACTIVITY * fmin(shortest_turn_ns, ns));
}

/* Within a round all groups have the same, unless the budget can't wait for its end. */
static void adapt_quantum(struct pmu_core *core, bool round_ends)
{
    double wanted = wanted_quantum(core), change = wanted / (double)core->quantum;
    if (change > 1 ? change > least_change && (round_ends || core->pace->pressed)
                   : 1 / change > least_change && round_ends)
        core->quantum = (uint64_t)wanted;
}

enum pmu_clock_cause pmu_core_clock_cause(const struct pmu_core *core)
{
    enum pmu_clock_cause cause = PMU_FOLLOWS_WORK;
    cpus_foreach (cpu, core)
        cause = cause ?: cpu->overflows.cause;
    return cause;
}

static bool can_follow_work(const struct pmu_core *core)
{
    return !core->displaced && !pmu_core_clock_cause(core) &&
           pmu_may_overflow(core->round->request, core->cpus->id);
}

double pmu_core_demand(const struct pmu_core *core)
{
    if (!core->round->size || !can_follow_work(core))
        return core->round->size > 0;
    return fmin(activity(core) * spacing_ns(core) / (PMU_NOMINAL_ACTIVITY * shortest_turn_ns), 1);
}

double pmu_core_least_rate(const struct pmu_core *core)
{
    if (!core->round->size || !can_follow_work(core))
        return core->round->size / (double)core->pace->interval_ns;
    return pmu_core_demand(core) / longest_spacing_ns(core);
}

/* ---- Taking counts ---- */

static void switch_group(struct pmu_core *core, int group, bool on)
{
    cpus_foreach (cpu, core)
        pmu_cpu_counters_switch(cpu, group, on);
}

static void read_group(struct pmu_core *core, int group, struct pmu_delta *deltas)
{
    for (int i = 0; i < core->n_cpus; i++)
        pmu_cpu_counters_read(&core->cpus[i], group, &deltas[i]);
}

static bool runs_beside(const struct pmu_core *core, int group)
{
    return pmu_plan_runs_beside(core->round->plan, core->group, group);
}

static void take_beside(struct pmu_core *core, int group, bool keeps)
{
    // NOLINTNEXTLINE(clang-analyzer-core.VLASize): a core has a CPU.
    struct pmu_delta deltas[core->n_cpus];
    read_group(core, group, deltas);
    for (int i = 0; i < core->n_cpus; i++)
        pmu_survey_add_beside(&core->survey, i, group, keeps ? &deltas[i] : NULL);
}

/* From Linux 6.16 a throttled sampler stops its whole group, while the running time goes on. */
static bool was_throttled(struct pmu_cpu_counters *cpu, const struct pmu_plan_group *planned)
{
    struct pmu_sampler *sampler = planned->sampler < 0 ? NULL : cpu->samplers[planned->sampler];
    if (!sampler)
        return false;
    pmu_sampler_drain(sampler);
    bool throttled = sampler->throttled;
    sampler->throttled = false;
    return throttled;
}

/* Of `ns`, the group can have been off for `most_gap_ns`. What else its enabled time lacks was a
 * guest's that it excludes, and no work of the host. Returns a turn's busy time. */
static double take_part(struct pmu_core *core, int sibling, const struct pmu_delta *part, double ns,
                        double most_gap_ns)
{
    struct pmu_cpu_counters *cpu = &core->cpus[sibling];
    struct pmu_work *work = &core->survey.cpus[sibling].work;
    double gap_ns = part->enabled_ns ? fmin(ns - (double)part->enabled_ns, most_gap_ns) : ns;
    if (core->state == PMU_IN_REST) {
        bool ran = part->running_ns && part->running_ns == part->enabled_ns;
        struct pmu_span counted = {(double)part->counts[0], ns - gap_ns};
        pmu_work_add_rest(work, ns, ran ? counted : (struct pmu_span){0}, core->pacer_chance);
        return 0;
    }
    const struct pmu_plan_group *planned = &core->round->plan->groups[core->group];
    if (planned->pacer >= 0 && cpu->groups)
        pmu_overflows_check(&cpu->overflows, core->group, part->counts[planned->pacer]);
    double added = pmu_survey_add_part(&core->survey, sibling, core->group, part, gap_ns,
                                       !was_throttled(cpu, planned));
    if (work->last.ns >= NS_PER_MS)
        core->fastest = fmax(core->fastest, pmu_activity(work->last));
    return planned->pacer < 0 ? ns : added / core->fastest;
}

/* A turn by work that hasn't overrun its quantum didn't need the exporter. */
static bool was_stopped(const struct pmu_core *core, const struct pmu_delta *parts, int64_t now_ns)
{
    if (core->resumed_ns - core->until_ns > PMU_STOP_NS)
        return true;
    if (now_ns - MAX(MIN(core->pace->due_ns, core->due_ns), core->resumed_ns) <= PMU_STOP_NS)
        return false;
    bool overran = core->due_ns != PMU_NEVER;
    for (int i = 0; !overran && i < core->n_cpus; i++)
        overran = parts[i].counts[core->round->plan->groups[core->group].pacer] > 2 * core->quantum;
    return overran;
}

/* A group that is off is read without an interrupt. */
static void take_counts(struct pmu_core *core, bool ends)
{
    assert(core->state != PMU_OFF);
    struct pmu_delta parts[core->n_cpus];
    int64_t now_ns = kernel_now_ns();
    double ns = (double)(now_ns - core->until_ns);
    if (ends)
        switch_group(core, core->group, false);
    read_group(core, core->group, parts);
    if (was_stopped(core, parts, now_ns)) {
        pmu_survey_add_stop(&core->survey, ns);
        for (int i = 0; i < core->round->plan->n_groups; i++)
            if (runs_beside(core, i))
                take_beside(core, i, false);
    } else {
        double most_gap_ns = (double)(core->resumed_ns - core->until_ns), busy_ns = 0;
        for (int i = 0; i < core->n_cpus; i++)
            busy_ns = fmax(busy_ns, take_part(core, i, &parts[i], ns, most_gap_ns));
        core->unrested_ns += busy_ns;
    }
    core->until_ns = now_ns;
    core->resumed_ns = kernel_now_ns();
}

/* ---- Turns ---- */

static void end_trace(struct pmu_core *core, int group)
{
    cpus_foreach (cpu, core)
        if (!cpu->dead)
            cpu->dead = pmu_traces_end(&cpu->traces, group, cpu->overflows.sighting,
                                       (int64_t)spacing_ns(core)) < 0;
}

static void begin_trace(struct pmu_core *core, int group)
{
    cpus_foreach (cpu, core)
        pmu_traces_begin(&cpu->traces, group, cpu->overflows.sighting);
}

static void end_turn(struct pmu_core *core)
{
    take_counts(core, true);
    if (core->state == PMU_IN_REST)
        return;
    pmu_survey_end_turn(&core->survey, core->group);
    end_trace(core, core->group);
    core->turns_taken++;
    if (core->survey.by_work)
        adapt_quantum(core, !core->shuffle.next);
    cpus_foreach (cpu, core)
        if (!core->shuffle.next)
            pmu_cpu_counters_drain(cpu, true);
}

/* The group before it is off already. */
static void switch_to(struct pmu_core *core, int group)
{
    int previous = core->group;
    core->group = group;
    cpus_foreach (cpu, core) {
        if (cpu->groups && group >= 0)
            pmu_overflows_set_quantum(&cpu->overflows, group, core->quantum);
        pmu_overflows_take(&cpu->overflows);
        cpu->overflows.arrived = false;
    }
    /* All go off before any comes on, as two of them may want the same hardware. */
    const struct pmu_plan *plan = core->round->plan;
    for (int i = 0; i < plan->n_groups; i++) {
        if (runs_beside(core, i) || !pmu_plan_runs_beside(plan, previous, i))
            continue;
        switch_group(core, i, false);
        take_beside(core, i, true);
        end_trace(core, i);
    }
    for (int i = 0; i < plan->n_groups; i++) {
        if (!runs_beside(core, i) || pmu_plan_runs_beside(plan, previous, i))
            continue;
        switch_group(core, i, true);
        for (int sibling = 0; sibling < core->n_cpus; sibling++)
            pmu_survey_add_beside(&core->survey, sibling, i, NULL);
        begin_trace(core, i);
    }
    switch_group(core, group, true);
    core->began_ns = core->resumed_ns = kernel_now_ns();
}

static void begin_rest(struct pmu_core *core)
{
    double idle = 1 - activity(core) / core->fastest;
    core->pacer_chance = fmax(idle / 2, least_chance);
    bool is_paced = pmu_shuffle_random(&core->shuffle) < core->pacer_chance;
    switch_to(core, is_paced ? core->round->pacer_group : -1);
    core->state = PMU_IN_REST;
    core->due_ns = core->began_ns + core->round->rest_ns;
    core->unrested_ns = 0;
}

static void begin_turn(struct pmu_core *core)
{
    switch_to(core, pmu_shuffle_next(&core->shuffle, core->round));
    begin_trace(core, core->group);
    core->state = PMU_IN_TURN;
    core->due_ns = PMU_NEVER;
    /* After a delay the remaining turns still get half their time, and the interval ends late. */
    if (!core->survey.by_work)
        core->due_ns =
            core->began_ns +
            MAX((core->pace->end_ns - core->began_ns) / core->turns_left, core->tick_ns / 2);
    core->turns_left -= !core->survey.by_work;
}

static void begin_turn_or_rest(struct pmu_core *core)
{
    if (core->unrested_ns >= fmax(turns_a_rest * spacing_ns(core), least_rest_after_ns))
        begin_rest(core);
    else
        begin_turn(core);
}

void pmu_core_switch_off(struct pmu_core *core)
{
    for (int i = 0; !core->round->size && i < core->round->plan->n_groups; i++)
        if (core->round->plan->groups[i].role != PMU_ALWAYS_ON)
            switch_group(core, i, false);
    if (core->state == PMU_OFF)
        return;
    end_turn(core);
    switch_to(core, -1);
    core->state = PMU_OFF;
    core->due_ns = PMU_NEVER;
}

void pmu_core_on_deadline(struct pmu_core *core)
{
    if (!core->survey.by_work && !core->turns_left) {
        pmu_core_switch_off(core);
        return;
    }
    end_turn(core);
    begin_turn_or_rest(core);
}

void pmu_core_on_overflow(struct pmu_core *core)
{
    bool arrived = false;
    cpus_foreach (cpu, core)
        arrived |= pmu_overflows_take(&cpu->overflows);
    double most_work = (double)(kernel_now_ns() - core->began_ns) * core->fastest;
    if (arrived && core->state == PMU_IN_TURN && core->due_ns == PMU_NEVER &&
        most_work >= least_turn_share * (double)core->quantum)
        pmu_core_on_deadline(core);
}

bool pmu_core_needs_polling(const struct pmu_core *core)
{
    bool needed = pmu_plan_count(core->round->plan, PMU_SLOTS) && !core->round->size;
    for (int id = 0; id < PMU_SAMPLERS; id++)
        needed |= !core->round->plan->sampler_failures[id];
    return needed;
}

void pmu_core_poll(struct pmu_core *core)
{
    const struct pmu_plan *plan = core->round->plan;
    cpus_foreach (cpu, core) {
        pmu_cpu_counters_drain(cpu, !core->round->size);
        pmu_cpu_counters_flush(cpu);
        /* Intel's Top-Down metrics are 8-bit shares of the slots since they were last read while
         * on, or switched. Left alone, later work is rounded away. */
        for (int i = 0; !core->round->size && cpu->groups && i < plan->n_groups; i++)
            if (cpu->groups[i] && plan->groups[i].role == PMU_SLOTS)
                pmu_group_touch(cpu->groups[i]);
    }
}

/* ---- Intervals ---- */

bool pmu_core_init(struct pmu_core *core, struct arena *arena)
{
    uint64_t seed = (uint64_t)kernel_now_ns() + ((uint64_t)core->cpus->id << 48);
    core->group = -1;
    core->due_ns = PMU_NEVER;
    core->fastest = 1;
    return pmu_shuffle_init(&core->shuffle, core->round, seed, arena) &&
           pmu_survey_init(&core->survey, &core->round->sets, core->n_cpus, arena);
}

static void switch_on_those_without_turns(struct pmu_core *core)
{
    for (int i = 0; i < core->round->plan->n_groups; i++)
        if (!pmu_round_switches(core->round, i))
            switch_group(core, i, true);
}

void pmu_core_start(struct pmu_core *core, int64_t since_ns)
{
    /* A group is exact from its first read on. Without that, it is scaled to the interval. */
    struct pmu_delta ignored[core->n_cpus];
    switch_on_those_without_turns(core);
    for (int i = 0; !since_ns && i < core->round->plan->n_groups; i++)
        if (!pmu_round_switches(core->round, i))
            read_group(core, i, ignored);
    core->until_ns = since_ns;
}

void pmu_core_begin_interval(struct pmu_core *core, bool first, int64_t length_ns)
{
    pmu_survey_begin_interval(&core->survey);
    switch_on_those_without_turns(core);
    int size = core->round->size;
    if (!size)
        return;
    bool by_work = !first && can_follow_work(core);
    /* On a core that has gone quiet, the turn would last for many intervals. */
    bool has_gone_quiet = 2 * wanted_quantum(core) < (double)core->quantum;
    if (!by_work || has_gone_quiet)
        pmu_core_switch_off(core);
    /* By the clock, overflows only show whether they arrive, and throttled ones do harm. */
    if (pmu_core_clock_cause(core) == PMU_OVERFLOWS_THROTTLED)
        core->quantum = UINT64_C(1) << 46;
    else if (!by_work)
        core->quantum = core->round->first_quantum;
    else if (!core->survey.by_work || has_gone_quiet)
        core->quantum = (uint64_t)wanted_quantum(core);
    cpus_foreach (cpu, core)
        pmu_traces_use_timer(&cpu->traces, !by_work);
    core->survey.by_work = by_work;
    core->turns_taken = 0;
    if (!by_work) {
        core->turns_left = size * (int)fmax((double)length_ns / (spacing_ns(core) * size), 1);
        core->tick_ns = length_ns / core->turns_left;
        core->shuffle.next = 0;
    }
    if (first) {
        int64_t now_ns = kernel_now_ns(), ns = core->until_ns ? now_ns - core->until_ns : 0;
        array_foreach (cpu, core->survey.cpus, core->n_cpus) {
            if (ns > pmu_stop_between_intervals_ns(core->pace))
                pmu_work_add_stop(&cpu->work, (double)ns);
            else
                pmu_work_add_unknown(&cpu->work, (double)ns);
        }
        core->until_ns = now_ns;
    }
    if (core->state == PMU_OFF)
        begin_turn_or_rest(core);
}

void pmu_core_take_counts(struct pmu_core *core)
{
    if (!core->survey.by_work && core->state != PMU_OFF)
        pmu_core_switch_off(core);
    if (core->state != PMU_OFF)
        take_counts(core, false);
    /* A group beside is read only if it has seen enough work to be worth an interrupt. */
    for (int i = 0; i < core->round->plan->n_groups; i++) {
        bool is_due = false;
        array_foreach (cpu, core->survey.cpus, runs_beside(core, i) ? core->n_cpus : 0)
            is_due |= cpu->so_far.work - cpu->sets[i].since.work > (double)core->quantum / 2;
        if (is_due)
            take_beside(core, i, true);
    }
    cpus_foreach (cpu, core) {
        pmu_cpu_counters_drain(cpu, !core->round->size);
        pmu_cpu_counters_flush(cpu);
    }
}

void pmu_core_estimate(struct pmu_core *core, int64_t span_ns)
{
    struct pmu_delta deltas[core->n_cpus];
    for (int group = 0; group < core->round->plan->n_groups; group++) {
        if (pmu_round_switches(core->round, group))
            continue;
        read_group(core, group, deltas);
        /* A group of one shows only so that its CPU has been offline. */
        for (int i = 0; i < core->n_cpus; i++)
            core->cpus[i].dead |= deltas[i].unbroken && !deltas[i].enabled_ns;
        pmu_survey_add_steady(&core->survey, group, deltas, span_ns);
    }
    pmu_survey_end_interval(&core->survey, span_ns);
    core->displaced = false;
    array_foreach (cpu, core->survey.cpus, core->n_cpus)
        core->displaced |=
            cpu->interval.displaced_ns > most_displaced_share * cpu->interval.span.ns;
}

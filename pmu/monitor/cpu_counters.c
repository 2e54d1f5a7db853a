#include "pmu/monitor/cpu_counters.h"

#include <math.h>

static int open_group(struct pmu_cpu_counters *cpu, int index, int *culprit)
{
    struct pmu_core_type_plan *type = cpu->type;
    const struct pmu_plan_group *planned = &type->plan.groups[index];
    AUTO(pmu_group_cleanup) struct pmu_group *group = NULL;
    int rc = pmu_plan_open(&type->request, planned, cpu->place.id, &group, culprit);
    if (!rc && planned->sampler >= 0) {
        *culprit = planned->sampled;
        rc = pmu_sampler_new(&type->samplers[planned->sampler], pmu_group_fd(group, *culprit),
                             cpu->place.id, &cpu->samplers[planned->sampler]);
    }
    if (!rc) {
        cpu->groups[index] = group;
        group = NULL;
    }
    return rc;
}

int pmu_cpu_counters_open(struct pmu_cpu_counters *cpu, struct pmu_problem *why)
{
    struct pmu_model *model = cpu->type->model;
    const struct pmu_plan *plan = &cpu->type->plan;
    cpu->groups = arena_alloc(&model->arena, plan->n_groups, sizeof(*cpu->groups));
    cpu->rates = arena_alloc(&model->arena, model->n_events, sizeof(*cpu->rates));
    cpu->gaps = arena_alloc(&model->arena, model->n_counters + 1, 1);
    if (!cpu->groups || !cpu->rates || !cpu->gaps) {
        pmu_cpu_counters_close(cpu);
        *why = (struct pmu_problem){PMU_ERROR};
        return error_no_memory(&why->error);
    }
    for (int i = 0; i < model->n_events; i++)
        cpu->rates[i] = NAN;
    /* A counter that has never had an estimate is withheld after its first miss. */
    memset(cpu->gaps, PMU_LONGEST_GAP - 1, model->n_counters + 1);

    int first_failure = 0;
    for (int i = 0; i < plan->n_groups; i++) {
        int culprit, rc = open_group(cpu, i, &culprit);
        if (rc < 0 && !first_failure) {
            first_failure = rc;
            pmu_open_problem(model->target.paths, rc,
                             model->events[plan->groups[i].events[culprit]].name, why);
        }
    }
    return first_failure;
}

void pmu_cpu_counters_close(struct pmu_cpu_counters *cpu)
{
    for (int id = 0; id < PMU_SAMPLERS; id++)
        pmu_sampler_free(cpu->samplers[id]);
    for (int i = 0; cpu->groups && i < cpu->type->plan.n_groups; i++)
        pmu_group_free(cpu->groups[i]);
    *cpu = (struct pmu_cpu_counters){cpu->place, cpu->type, cpu->siblings};
}

static void switch_group(struct pmu_cpu_counters *siblings, int group, bool on)
{
    array_foreach (cpu, siblings, siblings->siblings) {
        int rc = cpu->groups && cpu->groups[group] ? pmu_group_switch(cpu->groups[group], on) : 0;
        if (!cpu->failure)
            cpu->failure = rc;
    }
}

/* Off on both siblings before on on either: on Haswell one's events limit the other's. */
void pmu_core_take_turn(struct pmu_cpu_counters *siblings, bool only_changes)
{
    const struct pmu_core_type_plan *type = siblings->type;
    for (int on = 0; on < 2; on++)
        for (int i = 0; i < type->plan.n_groups; i++)
            if ((!only_changes || pmu_turns_changed(&type->turns, &type->plan, i)) &&
                pmu_turns_want(&type->turns, &type->plan, i) == on)
                switch_group(siblings, i, on);
}

void pmu_core_switch_off(struct pmu_cpu_counters *siblings)
{
    for (int i = 0; i < siblings->type->plan.n_groups; i++)
        if (siblings->type->plan.groups[i].role != PMU_ALWAYS_ON)
            switch_group(siblings, i, false);
}

void pmu_cpu_counters_refresh_slots(const struct pmu_cpu_counters *cpu)
{
    for (int i = 0; cpu->groups && i < cpu->type->plan.n_groups; i++)
        if (cpu->groups[i] && cpu->type->plan.groups[i].role == PMU_SLOTS)
            pmu_group_touch(cpu->groups[i]);
}

void pmu_cpu_counters_poll_samplers(struct pmu_cpu_counters *cpu, int64_t now_ns,
                                    bool interval_ends)
{
    const struct pmu_core_type_plan *type = cpu->type;
    for (int id = 0; id < PMU_SAMPLERS; id++) {
        if (!cpu->samplers[id])
            continue;
        bool takes_turns = type->model->events[type->model->samplers[id].event].code.on_core;
        bool is_due = !takes_turns || type->turns.next == 0;
        if (is_due || interval_ends)
            pmu_sampler_drain(cpu->samplers[id]);
        if (is_due)
            pmu_sampler_adapt(cpu->samplers[id], now_ns);
    }
}

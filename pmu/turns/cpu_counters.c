#include "pmu/turns/cpu_counters.h"

#include "pmu/machine/kernel.h"

/* Chance alone takes no event from this count in one turn to 0 in the next, if that turn has any
 * event with a hundred times as much. */
enum { COMMON_COUNT = 1000 };

static int open_group(struct pmu_cpu_counters *cpu, int index, int *culprit)
{
    const struct pmu_request *request = cpu->round->request;
    const struct pmu_plan_group *planned = &cpu->round->plan->groups[index];
    AUTO(pmu_group_cleanup) struct pmu_group *group = NULL;
    if (pmu_plan_spares(request, planned, cpu->id))
        return 0;
    int rc = pmu_plan_open(request, planned, cpu->id, &group, culprit);
    if (!rc && pmu_may_sample(request, planned, cpu->id)) {
        int fd = pmu_group_fd(group, *culprit = planned->sampled);
        rc = pmu_sampler_new(&cpu->round->samplers[planned->sampler], fd, cpu->id,
                             &cpu->samplers[planned->sampler]);
        if (!rc)
            cpu->samplers[planned->sampler]->node = cpu->node;
        /* From Linux 6.16, only the leader reports that its group is throttled. */
        if (!rc && planned->sampled)
            kernel_perf_redirect(pmu_group_fd(group, 0), fd);
    }
    if (rc < 0)
        return rc;
    if (planned->quantum && pmu_may_overflow(request, cpu->id))
        cpu->overflows.pacers[index] =
            (struct pmu_pacer){pmu_group_fd(group, planned->pacer), planned->quantum};
    cpu->groups[index] = group;
    group = NULL;
    return 0;
}

static int open_groups(struct pmu_cpu_counters *cpu, bool always_on, struct pmu_problem *why)
{
    const struct pmu_model *model = cpu->round->request->model;
    int first_failure = 0;
    for (int i = 0; cpu->groups && i < cpu->round->plan->n_groups; i++) {
        const struct pmu_plan_group *planned = &cpu->round->plan->groups[i];
        if (cpu->groups[i] || (planned->role == PMU_ALWAYS_ON) != always_on)
            continue;
        int culprit, rc = open_group(cpu, i, &culprit);
        if (rc < 0 && !first_failure) {
            first_failure = rc;
            cpu->lacks_groups = true;
            pmu_open_problem(model->target.paths, rc, model->events[planned->events[culprit]].name,
                             why);
        }
    }
    return first_failure;
}

int pmu_cpu_counters_open(struct pmu_cpu_counters *cpu, int watch, int tag, struct arena *arena,
                          struct pmu_problem *why)
{
    struct pmu_round *round = cpu->round;
    int n_groups = round->plan->n_groups;
    cpu->overflows.pacers = arena_alloc(arena, n_groups, sizeof(struct pmu_pacer));
    cpu->common = arena_alloc(arena, n_groups, sizeof(*cpu->common));
    cpu->groups = arena->failed ? NULL : arena_alloc(arena, n_groups, sizeof(*cpu->groups));
    if (!cpu->groups) {
        *why = (struct pmu_problem){PMU_ERROR};
        return error_no_memory(&why->error);
    }
    array_foreach (pacer, cpu->overflows.pacers, n_groups)
        pacer->fd = -1;
    int rc = open_groups(cpu, false, why);
    cpu->overflows.cause = round->clock_cause;
    if (round->first_quantum && pmu_may_overflow(round->request, cpu->id)) {
        const struct pmu_group *owner = cpu->groups[round->pacer_group];
        pmu_overflows_open(&cpu->overflows, n_groups, owner ? pmu_group_fd(owner, 0) : -1, watch,
                           tag);
    }
    pmu_traces_open(&cpu->traces, &round->tracing, cpu->id, cpu->groups, arena);
    return rc;
}

static bool is_same_group(const struct pmu_round *a, int in_a, const struct pmu_round *b, int in_b)
{
    const struct pmu_plan_group *left = &a->plan->groups[in_a], *right = &b->plan->groups[in_b];
    bool same = left->size == right->size;
    for (int i = 0; same && i < left->size; i++)
        same = pmu_code_equal(&a->request->model->events[left->events[i]].code,
                              &b->request->model->events[right->events[i]].code);
    return same;
}

int pmu_cpu_counters_open_always_on(struct pmu_cpu_counters *cpu, struct pmu_cpu_counters *earlier,
                                    struct pmu_problem *why)
{
    bool may_take = cpu->groups && earlier && earlier->groups && !earlier->dead;
    for (int old = 0; may_take && old < earlier->round->plan->n_groups; old++) {
        for (int i = 0; earlier->groups[old] && i < cpu->round->plan->n_groups; i++) {
            if (!cpu->groups[i] && is_same_group(cpu->round, i, earlier->round, old)) {
                cpu->groups[i] = earlier->groups[old];
                earlier->groups[old] = NULL;
            }
        }
    }
    if (earlier)
        pmu_cpu_counters_close(earlier, false);
    return open_groups(cpu, true, why);
}

static void close_group(struct pmu_cpu_counters *cpu, int group)
{
    pmu_group_free(cpu->groups[group]);
    cpu->groups[group] = NULL;
}

void pmu_cpu_counters_close(struct pmu_cpu_counters *cpu, bool keeps_always_on)
{
    for (int id = 0; id < PMU_SAMPLERS; id++)
        pmu_sampler_free(cpu->samplers[id]);
    pmu_ring_unmap(&cpu->overflows.ring);
    pmu_traces_close(&cpu->traces);
    for (int i = 0; cpu->groups && i < cpu->round->plan->n_groups; i++)
        if (!keeps_always_on || cpu->round->plan->groups[i].role != PMU_ALWAYS_ON)
            close_group(cpu, i);
    *cpu = (struct pmu_cpu_counters){cpu->round, cpu->id, cpu->node,
                                     keeps_always_on ? cpu->groups : NULL,
                                     .dead = keeps_always_on && cpu->dead};
}

void pmu_cpu_counters_close_sampler(struct pmu_cpu_counters *cpu, enum pmu_sampler_id id)
{
    pmu_sampler_free(cpu->samplers[id]);
    cpu->samplers[id] = NULL;
    for (int i = 0; cpu->groups && i < cpu->round->plan->n_groups; i++)
        if (cpu->round->plan->groups[i].sampler == (int)id)
            close_group(cpu, i);
}

void pmu_cpu_counters_switch(struct pmu_cpu_counters *cpu, int group, bool on)
{
    if (group >= 0 && cpu->groups && cpu->groups[group])
        cpu->dead |= pmu_group_switch(cpu->groups[group], on) < 0;
}

static void note_silence(struct pmu_cpu_counters *cpu, int group, const struct pmu_delta *delta)
{
    uint32_t silent = 0, common = 0;
    uint64_t most = 0;
    for (int member = 0; member < cpu->round->plan->groups[group].size; member++) {
        silent |= delta->counts[member] ? 0 : PMU_BIT(member);
        common |= delta->counts[member] >= COMMON_COUNT ? PMU_BIT(member) : 0;
        most = MAX(most, delta->counts[member]);
    }
    if (most / 100 < COMMON_COUNT)
        return;
    if (cpu->common[group] & silent && !cpu->silent_ns)
        cpu->silent_ns = kernel_now_ns();
    cpu->common[group] = common;
}

void pmu_cpu_counters_read(struct pmu_cpu_counters *cpu, int group, struct pmu_delta *out)
{
    *out = (struct pmu_delta){0};
    if (group < 0 || !cpu->groups || !cpu->groups[group] || cpu->dead)
        return;
    cpu->dead = pmu_group_read(cpu->groups[group], out) < 0;
    const struct pmu_plan_group *planned = &cpu->round->plan->groups[group];
    pmu_silence_add(cpu->round->silence, planned, out);
    if (planned->role == PMU_ROTATING)
        note_silence(cpu, group, out);
}

void pmu_cpu_counters_drain(struct pmu_cpu_counters *cpu, bool corrects_periods)
{
    for (int id = 0; id < PMU_SAMPLERS; id++) {
        if (!cpu->samplers[id] || cpu->samplers[id]->aux.bytes)
            continue;
        pmu_sampler_drain(cpu->samplers[id]);
        if (corrects_periods)
            pmu_sampler_adapt(cpu->samplers[id], kernel_now_ns());
    }
}

void pmu_cpu_counters_flush(struct pmu_cpu_counters *cpu)
{
    struct pmu_sampler *sampler = cpu->samplers[PMU_LOAD_LATENCY];
    if (!sampler || !sampler->aux.bytes)
        return;
    pmu_sampler_drain(sampler);
    pmu_sampler_adapt(sampler, kernel_now_ns());
}

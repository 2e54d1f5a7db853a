#include "pmu/turns/round.h"

#include "pmu/estimate/work.h"

static void list_groups(struct pmu_round *round)
{
    const struct pmu_plan *plan = round->plan;
    for (int i = 0; i < plan->n_groups; i++) {
        enum pmu_role role = plan->groups[i].role;
        if (role == PMU_PACER)
            round->pacer_group = i;
        /* With no group to run beside, the slots group needs a turn of its own. */
        if (pmu_takes_turns(role) || (role == PMU_SLOTS && !pmu_plan_count(plan, PMU_ROTATING)))
            round->groups[round->size++] = i;
    }
}

/* A task's events come on only at the kernel's next rotation. They then have at least 1 ms. */
static int64_t find_rest_ns(const struct pmu_target *target)
{
    const long usual_ms = 4, most_ms = 10; /* A tick at HZ=250, and at HZ=100. */
    long ms = !target->device
                  ? usual_ms
                  : file_read_number(usual_ms, PMU_DEVICE_DIR "/perf_event_mux_interval_ms",
                                     target->paths->sysfs, target->device->name);
    return (MIN(MAX(ms, 1), most_ms) + 1) * NS_PER_MS;
}

static void set_up_overflows(struct pmu_round *round, struct pmu_plan *plan, int64_t turn_ns)
{
    round->clock_cause = round->pacer_group < 0 ? PMU_NO_PACER : PMU_FOLLOWS_WORK;
    array_foreach (group, round->groups, round->size)
        if (plan->groups[*group].pacer < 0)
            round->clock_cause = PMU_NO_PACER;
    struct pmu_request trial = *round->request;
    trial.cpu = trial.interruptible_cpu;
    if (round->clock_cause || trial.cpu < 0)
        return;
    round->clock_cause = pmu_overflows_try(&trial, &plan->groups[round->pacer_group]);
    if (round->clock_cause == PMU_SAMPLING_REFUSED)
        return;
    round->first_quantum = (uint64_t)(PMU_NOMINAL_ACTIVITY * (double)turn_ns);
    array_foreach (group, round->groups, round->size)
        plan->groups[*group].quantum = round->first_quantum;
}

static void set_up_sampler(struct pmu_round *round, struct pmu_plan_group *group)
{
    /* Where the kernel gives the turns, a group still gets about its share. */
    const struct pmu_plan *plan = round->plan;
    int turns = pmu_plan_count(plan, PMU_ROTATING) + pmu_plan_count(plan, PMU_SAMPLING);
    const struct pmu_model *model = round->request->model;
    enum pmu_sampler_id id = group->sampler;
    struct pmu_sampler_setup *setup = &round->samplers[id];
    bool has_filter = !plan->sampler_failures[PMU_CONTENTION];
    setup->id = id;
    setup->model = &model->samplers[id];
    setup->sample_type = pmu_sample_type(round->request, id);
    setup->gives_l3_misses = pmu_plan_supplier(plan, model, PMU_L3_MISSES) == id;
    setup->gives_contention = setup->model->spe || (has_filter && setup->model->ibs);
    if (has_filter && pmu_sample_sources[id].has_latency)
        setup->rate /= 2; /* The two share one budget of interrupts. */
    bool has_one_turn = pmu_takes_turns(group->role) || (id == PMU_CONTENTION && round->size);
    setup->duty = has_one_turn ? 1. / turns : 1;
    pmu_sampler_size_ring(setup);
    setup->first_period = group->period = pmu_first_period(setup->model, setup->rate, setup->duty);
}

bool pmu_round_init(struct pmu_round *round, struct pmu_plan *plan, int64_t slice_ns,
                    int64_t interval_ns, struct arena *arena)
{
    const struct pmu_model *model = round->request->model;
    round->plan = plan;
    round->pacer_group = -1;
    round->groups = arena_alloc(arena, plan->n_groups, sizeof(*round->groups));
    if (!round->groups || !pmu_tracing_plan(&round->tracing, plan, arena))
        return false;
    if (!plan->kernel_turns && pmu_plan_needs_turns(plan)) {
        list_groups(round);
        round->rest_ns = find_rest_ns(&model->target);
        if (round->request->pid < 0)
            set_up_overflows(round, plan, MIN(slice_ns, interval_ns / MAX(round->size, 1)));
    }
    round->tracing.is_paced = round->clock_cause != PMU_NO_PACER;
    array_foreach (group, plan->groups, plan->n_groups)
        if (group->sampler >= 0)
            set_up_sampler(round, group);
    return pmu_event_sets_init(&round->sets, plan, model,
                               (struct pmu_event_list){round->groups, round->size}, arena);
}

size_t pmu_round_locked_size(const struct pmu_round *round)
{
    size_t size = round->first_quantum ? pmu_ring_locked_size(0) : 0;
    for (int id = 0; id < PMU_SAMPLERS; id++)
        if (!round->plan->sampler_failures[id])
            size += pmu_sampler_locked_size(&round->samplers[id]);
    return size + (round->tracing.traced.count ? pmu_tracing_locked_size() : 0);
}

bool pmu_shuffle_init(struct pmu_shuffle *shuffle, const struct pmu_round *round, uint64_t seed,
                      struct arena *arena)
{
    *shuffle = (struct pmu_shuffle){arena_alloc(arena, round->size, sizeof(int)), 0, seed};
    if (shuffle->order)
        memcpy(shuffle->order, round->groups, round->size * sizeof(int));
    return shuffle->order;
}

/* SplitMix64, whose streams for neighbouring seeds are unrelated. */
double pmu_shuffle_random(struct pmu_shuffle *shuffle)
{
    uint64_t bits = shuffle->random += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return (double)(bits >> 33) / 0x1p31;
}

int pmu_shuffle_next(struct pmu_shuffle *shuffle, const struct pmu_round *round)
{
    int pick = shuffle->next + (int)(pmu_shuffle_random(shuffle) * (round->size - shuffle->next));
    int group = shuffle->order[pick];
    shuffle->order[pick] = shuffle->order[shuffle->next];
    shuffle->order[shuffle->next] = group;
    shuffle->next = (shuffle->next + 1) % round->size;
    return group;
}

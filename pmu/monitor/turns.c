#include "pmu/monitor/turns.h"

/* System-wide events outrank those of a task: `perf stat ./program` counts during our rests. */
enum { TURNS_PER_REST = 24 };

bool pmu_round_init(struct pmu_round *round, const struct pmu_plan *plan, bool kernel_turns,
                    struct arena *arena)
{
    *round = (struct pmu_round){.pacer_group = -1};
    if (kernel_turns || !pmu_plan_needs_turns(plan))
        return true;
    round->turns = arena_alloc(arena, 2 * plan->n_groups + 2, sizeof(*round->turns));
    if (!round->turns)
        return false;
    for (int i = 0; i < plan->n_groups; i++) {
        if (plan->groups[i].role == PMU_PACER)
            round->pacer_group = i;
        if (plan->groups[i].role == PMU_ROTATING)
            round->turns[round->size++] = (struct pmu_turn){PMU_TURN_COUNTING, i};
        if (plan->groups[i].role == PMU_SAMPLING)
            round->turns[round->size++] = (struct pmu_turn){PMU_TURN_SAMPLING, i};
    }
    if (pmu_plan_count(plan, PMU_SLOTS) && !pmu_plan_count(plan, PMU_ROTATING))
        round->turns[round->size++] = (struct pmu_turn){PMU_TURN_COUNTING, -1};
    round->rests = 1 + round->size / TURNS_PER_REST;
    for (int i = 0; i < round->rests; i++)
        round->turns[round->size++] = (struct pmu_turn){PMU_TURN_REST, -1};
    return true;
}

bool pmu_turns_init(struct pmu_turns *turns, const struct pmu_round *round, uint64_t seed,
                    struct arena *arena)
{
    *turns = (struct pmu_turns){arena_alloc(arena, round->size, sizeof(*turns->order)),
                                {PMU_TURN_REST, -1},
                                .random = seed};
    for (int i = 0; turns->order && i < round->size; i++)
        turns->order[i] = round->turns[i];
    return turns->order;
}

/* SplitMix64, whose streams for neighbouring seeds are unrelated. */
static int random_below(struct pmu_turns *turns, int limit)
{
    uint64_t bits = turns->random += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return (int)((bits >> 33) % limit);
}

void pmu_turns_advance(struct pmu_turns *turns, const struct pmu_round *round)
{
    if (turns->first_half) {
        turns->first_half = false;
        turns->current.group = turns->current.group < 0 ? round->pacer_group : -1;
        return;
    }
    int pick = turns->next + random_below(turns, round->size - turns->next);
    turns->current = turns->order[pick];
    turns->order[pick] = turns->order[turns->next];
    turns->order[turns->next] = turns->current;
    turns->next = (turns->next + 1) % round->size;

    turns->first_half = turns->current.kind == PMU_TURN_REST && round->pacer_group >= 0;
    if (turns->first_half && random_below(turns, 2))
        turns->current.group = round->pacer_group;
}

bool pmu_turn_has(struct pmu_turn turn, const struct pmu_plan *plan, int group)
{
    switch (plan->groups[group].role) {
    case PMU_ALWAYS_ON:
        return true;
    case PMU_SLOTS:
        return turn.kind == PMU_TURN_COUNTING;
    case PMU_IBS:
        return turn.kind != PMU_TURN_REST;
    default:
        return turn.group == group;
    }
}

#include "pmu/monitor/turns.h"

#include <stdlib.h>

/* System-wide events outrank those of a task: `perf stat ./program` counts during our rests. */
enum { TURNS_PER_REST = 24 };

int pmu_turns_init(struct pmu_turns *turns, const struct pmu_plan *plan, bool kernel_turns,
                   uint64_t seed, struct error *err)
{
    *turns = (struct pmu_turns){.current = {-1}, .random = seed};
    struct pmu_turn *round = turns->round = calloc(2 * plan->n_groups + 2, sizeof(*round));
    if (!round)
        return error_no_memory(err);

    int size = 0;
    bool has_slots = false, has_rotating = false;
    for (int i = 0; i < plan->n_groups; i++) {
        enum pmu_role role = plan->groups[i].role;
        has_slots |= role == PMU_SLOTS;
        has_rotating |= role == PMU_ROTATING;
        if (pmu_takes_turns(role))
            round[size++] = (struct pmu_turn){i, role == PMU_ROTATING};
    }
    if (has_slots && !has_rotating)
        round[size++] = (struct pmu_turn){-1, true};
    if (kernel_turns || size < 2)
        return 0;
    for (int rests = 1 + size / TURNS_PER_REST; rests; rests--)
        round[size++] = (struct pmu_turn){-1, false};
    turns->size = size;
    return 0;
}

void pmu_turns_free(struct pmu_turns *turns)
{
    free(turns->round);
    *turns = (struct pmu_turns){0};
}

void pmu_turns_advance(struct pmu_turns *turns)
{
    if (!turns->size)
        return;
    turns->random = turns->random * 6364136223846793005U + 1442695040888963407U;
    int pick = turns->next + (int)((turns->random >> 33) % (turns->size - turns->next));
    turns->previous = turns->current;
    turns->current = turns->round[pick];
    turns->round[pick] = turns->round[turns->next];
    turns->round[turns->next] = turns->current;
    if (!turns->next)
        turns->slots_turns = 0;
    turns->slots_turns += turns->current.slots;
    turns->next = (turns->next + 1) % turns->size;
}

static bool is_on_in(struct pmu_turn turn, const struct pmu_plan *plan, int group)
{
    enum pmu_role role = plan->groups[group].role;
    return role == PMU_ALWAYS_ON || (role == PMU_SLOTS ? turn.slots : turn.group == group);
}

bool pmu_turns_changed(const struct pmu_turns *turns, const struct pmu_plan *plan, int group)
{
    return turns->size &&
           is_on_in(turns->current, plan, group) != is_on_in(turns->previous, plan, group);
}

bool pmu_turns_want(const struct pmu_turns *turns, const struct pmu_plan *plan, int group)
{
    return !turns->size || is_on_in(turns->current, plan, group);
}

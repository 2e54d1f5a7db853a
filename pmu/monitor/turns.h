/* The order in which a plan's groups get a core's counters. */
#pragma once

#include "pmu/count/plan.h"

struct pmu_turn {
    /* In a counting turn the slots group is on too. A rest has the pacer alone, or no group. */
    enum { PMU_TURN_COUNTING, PMU_TURN_SAMPLING, PMU_TURN_REST } kind;
    int group; /* -1 for none. */
};

/* What the cores of one type share. */
struct pmu_round {
    struct pmu_turn *turns;
    int size, rests; /* Both 0 if every group is always on. */
    int pacer_group; /* -1 for none. */
};

/* One core's way through the rounds. */
struct pmu_turns {
    struct pmu_turn *order, current;
    int next;
    bool first_half; /* Of a rest. */
    uint64_t random;
};

/* These return false if memory is short. */
bool pmu_round_init(struct pmu_round *round, const struct pmu_plan *plan, bool kernel_turns,
                    struct arena *arena);
bool pmu_turns_init(struct pmu_turns *turns, const struct pmu_round *round, uint64_t seed,
                    struct arena *arena);

/* Makes the next turn, or a rest's second half, current. Each round is shuffled, so that periodic
 * work can't bias a group. */
void pmu_turns_advance(struct pmu_turns *turns, const struct pmu_round *round);

/* Whether a group is on in that turn. */
bool pmu_turn_has(struct pmu_turn turn, const struct pmu_plan *plan, int group);

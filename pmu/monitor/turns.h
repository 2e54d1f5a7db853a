/* The order in which a plan's groups get the counters. */
#pragma once

#include "pmu/count/plan.h"

struct pmu_turn {
    int group;  /* -1 for none. */
    bool slots; /* The slots group is on. Without either, the turn is a rest. */
};

struct pmu_turns {
    struct pmu_turn *round, current, previous;
    int size; /* 0 if every group is always on. */
    int next;
    int slots_turns; /* Those with the slots group on, so far in this round. */
    uint64_t random;
};

int pmu_turns_init(struct pmu_turns *turns, const struct pmu_plan *plan, bool kernel_turns,
                   uint64_t seed, struct error *err);
void pmu_turns_free(struct pmu_turns *turns);

/* Makes the next turn current. Each round is shuffled, so that periodic work can't bias a group. */
void pmu_turns_advance(struct pmu_turns *turns);

/* Whether the last advance changed what pmu_turns_want() says of a group. */
bool pmu_turns_changed(const struct pmu_turns *turns, const struct pmu_plan *plan, int group);

/* Whether a group should be on now. */
bool pmu_turns_want(const struct pmu_turns *turns, const struct pmu_plan *plan, int group);

/* What the cores of one type share in taking turns: the groups of a round, and how each is opened.
 */
#pragma once

#include "pmu/count/silence.h"
#include "pmu/estimate/sets.h"
#include "pmu/sample/sampler.h"
#include "pmu/tracing/traces.h"
#include "pmu/turns/overflows.h"

struct pmu_round {
    const struct pmu_request *request;
    const struct pmu_plan *plan;
    struct pmu_silence *silence; /* It is told of every read. */
    struct pmu_event_sets sets;

    int *groups, size; /* The size is 0 if every group is always on. */
    int pacer_group;   /* -1 for none. */
    int64_t rest_ns;

    enum pmu_clock_cause clock_cause; /* As the plan and its trial found. */
    uint64_t first_quantum;           /* 0 unless the pacers are opened to overflow. */
    struct pmu_sampler_setup samplers[PMU_SAMPLERS];
    struct pmu_tracing tracing;
};

/* Needs `request`, `silence`, the start of `tracing`, and in `samplers` what is the same for all.
 * Sets the plan's quanta and periods, for turns of `slice_ns` in intervals of `interval_ns`. It
 * makes a trial of the overflows. False if memory is short. */
bool pmu_round_init(struct pmu_round *round, struct pmu_plan *plan, int64_t slice_ns,
                    int64_t interval_ns, struct arena *arena);

/* Whether we switch a group off and on. */
static inline bool pmu_round_switches(const struct pmu_round *round, int group)
{
    enum pmu_role role = round->plan->groups[group].role;
    return round->size && role != PMU_ALWAYS_ON && role != PMU_SPE;
}

size_t pmu_round_locked_size(const struct pmu_round *round); /* Of a CPU's rings. */

/* One core's way through the rounds. Each is shuffled, so that periodic work can't bias a group. */
struct pmu_shuffle {
    int *order, next; /* A round begins with the 0th. */
    uint64_t random;
};

/* False if memory is short. */
bool pmu_shuffle_init(struct pmu_shuffle *shuffle, const struct pmu_round *round, uint64_t seed,
                      struct arena *arena);
int pmu_shuffle_next(struct pmu_shuffle *shuffle, const struct pmu_round *round); /* A group. */
double pmu_shuffle_random(struct pmu_shuffle *shuffle);                           /* Below 1. */

/* What each counter must read while a program runs, and why. */
#pragma once

#include "pmu/catalog/model.h"
#include "pmu/machine/identity.h"
#include "pmu/verify/programs.h"

/* What is held against the range. */
enum pmu_measure {
    PER_STEP,
    PER_TICK,         /* Of the clock that reference cycles follow. */
    SOCKETS_PER_STEP, /* A socket's counter over all sockets, less what they move anyway. */
    SHARE_OF_PARENT,  /* In the Top-Down tree. */
    SLOTS_PER_CYCLE,  /* All of level 1, over its median in five programs. */
    LATENCY_PER_STEP, /* The mean sampled latency beyond L1, over the cycles that a step took. */
    FALSELY_SHARED,   /* The share of contention's samples at the right counter, if they get that
                         verdict. */
    MISS_LATENCY_PER_STEP, /* Its cycles for each timed miss, over the cycles that a step took. */
    READ_TIME_PER_STEP,    /* The sockets' seconds for each timed read, over those of a step. */
    SHARE_OF_PEAK,         /* What the program moves, over what all sockets' memory can. */
    PMU_MEASURES
};

extern const char *const pmu_measure_units[PMU_MEASURES];

struct pmu_check {
    enum pmu_program_id program;
    int counter; /* A socket's or a CPU's, and none for those that are sampled. */
    double low, high;
    const char *source; /* Of the range. */
    enum pmu_measure measure;

    bool beyond_caches;  /* `low` is times the share of the memory that no cache can hold. */
    bool needs_metal;    /* It rests on where CPUs and memory are, which a guest isn't told. */
    bool needs_node;     /* The memory must be on the node that was asked for. */
    bool needs_l3_speed; /* The clock must show that the program's memory stayed in L3. */
};

extern const struct pmu_check pmu_checks[];
extern const int pmu_n_checks;

static inline bool pmu_check_is_of_sockets(const struct pmu_check *check)
{
    return check->measure == SOCKETS_PER_STEP || check->measure == READ_TIME_PER_STEP ||
           check->measure == SHARE_OF_PEAK;
}

const char *pmu_check_counter_name(const struct pmu_check *check);
enum pmu_collector pmu_check_collector(const struct pmu_check *check);

bool pmu_has_event_named(const struct pmu_model *model, const char *vendor_name);

/* Where a CPU has this event, the counter means something else than the range supposes. */
struct pmu_caveat {
    const char *event; /* The vendor's name. */
    int counter;
    enum { NO_CEILING, NO_RANGE } effect;
    const char *why;
};

extern const struct pmu_caveat pmu_caveats[]; /* Ends with a NULL event. */

/* NULL if none. */
const struct pmu_caveat *pmu_check_caveat(const struct pmu_check *check,
                                          const struct pmu_model *model,
                                          const struct pmu_identity *cpu);

/* Names the settings under which sound memory controllers fail their checks. NULL if none is known.
 */
const char *pmu_memory_settings_remedy(const struct pmu_identity *cpu);

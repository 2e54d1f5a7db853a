/* Small programs whose behaviour is known. Each repeats one step for as long as it is measured. */
#pragma once

#include "pmu/verify/loops.h"

/* In the order in which they run. Those with the same memory stand together, so that it is filled
 * once. The sampled ones are last, because they take the place of the others' monitor. */
enum pmu_program_id {
    PROGRAM_MIX,
    PROGRAM_LOCKED,
    PROGRAM_SPLIT,
    PROGRAM_RANDOM_BRANCH,
    PROGRAM_CHAIN,
    PROGRAM_MULTIPLY,
    PROGRAM_JUMPS,
    PROGRAM_HANDOFF,
    PROGRAM_L1_CHASE,
    PROGRAM_L2_CHASE,
    PROGRAM_L3_CHASE,
    PROGRAM_TLB_CHASE,
    PROGRAM_DRAM_CHASE,
    PROGRAM_READ_STREAM,
    PROGRAM_WRITE_STREAM,
    PROGRAM_REMOTE_CHASE,
    PROGRAM_SAMPLED_CHASE,
    PROGRAM_FALSE_SHARING,
    PMU_PROGRAMS
};

/* What a program's memory is sized to. */
enum pmu_footprint { FITS_L1, FITS_L2, FITS_L3, EXCEEDS_TLB, EXCEEDS_CACHES };

/* A program's loop is always given this many steps. Large footprints are multiples of the unit. */
enum { PMU_BATCH_STEPS = 4096, PMU_FOOTPRINT_UNIT = 2 << 20 };

/* Where in the memory's first line the two threads of PROGRAM_FALSE_SHARING count. */
enum { PMU_OWN_COUNTER = 8, PMU_PARTNERS_COUNTER = 40 };

struct pmu_program {
    const char *name, *step;
    pmu_loop *loop;    /* NULL if there is none for this architecture. */
    pmu_loop *partner; /* Runs meanwhile on another core. */
    enum pmu_footprint footprint;
    bool remote;         /* Its memory is on another socket. */
    bool sampled;        /* Its loads are sampled densely, which would disturb other counts. */
    bool allows_sibling; /* Work on the core's other thread doesn't change its counts. */
};

extern const struct pmu_program pmu_programs[PMU_PROGRAMS];

/* Makes `bytes` of a program's memory, from `offset` on, what the loops expect. */
void pmu_program_fill(char *memory, size_t offset, size_t bytes);

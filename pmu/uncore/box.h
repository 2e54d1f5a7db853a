/* What the files of this folder share. */
#pragma once

#include "pmu/count/group.h"
#include "pmu/uncore/dram_clock.h"
#include "pmu/uncore/uncore.h"

/* One of the catalog's groups, on one PMU of one socket, die or L3. */
struct pmu_box {
    const struct pmu_uncore_group *planned;
    struct pmu_code codes[PMU_UNCORE_GROUP_MAX];
    int cpu, socket, die, l3;
    double scale; /* Of its formulas. */
    bool spared;  /* Its CPU is to be left alone, so it is never opened. */

    /* What a new session takes over. */
    struct pmu_open_box {
        struct pmu_group *group;
        uint64_t counted; /* By its first event, ever. */
        struct pmu_dram_clock clock;
        bool is_resting; /* A clock that is switched off. */
    } open;

    double moved; /* The bytes of a memory channel's box in the latest interval, for a second. */
};

static inline bool pmu_box_is_clock(const struct pmu_box *box)
{
    return box->planned->formulas[COUNTER_MEMORY_PEAK];
}

/* Whether they count on the same hardware. Their CPUs may differ: the kernel moves an event when
 * its own goes offline. */
static inline bool pmu_boxes_are_together(const struct pmu_box *a, const struct pmu_box *b)
{
    return a->codes->type == b->codes->type && a->socket == b->socket && a->die == b->die &&
           a->l3 == b->l3;
}

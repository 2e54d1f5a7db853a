/* Finds a memory channel's peak bandwidth from its clock.
 *
 * The clock may stop while the memory sleeps, so only a rate that is a speed of DDR is believed,
 * and the highest of those. It takes a counter that some controllers can't spare. So once it has
 * given a speed, it is counted again only after the traffic has doubled, when it has had less cause
 * to stop.
 */
#pragma once

#include <stdbool.h>

/* Start from {0}. Both are in bytes a second. */
struct pmu_dram_clock {
    double peak;    /* 0 while it isn't known. */
    double traffic; /* When it last gave a speed. */
};

/* `capacity` is what its ticks could have moved in a second. */
void pmu_dram_clock_add(struct pmu_dram_clock *clock, double capacity, double traffic);

bool pmu_dram_clock_is_wanted(const struct pmu_dram_clock *clock, double traffic);

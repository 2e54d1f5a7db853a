#include "pmu/uncore/dram_clock.h"

#include <math.h>

#include "pmu/base/macros.h"

/* Millions of transfers a second, from DDR3 to multiplexed DDR5. */
static const double speeds[] = {1333, 1600, 1867, 2133, 2400, 2667, 2933, 3200, 3600, 4000,
                                4400, 4800, 5200, 5600, 6000, 6400, 7200, 8000, 8800, 12800};
static const double bytes_a_transfer = 8;

/* A spread spectrum slows the clock by up to half of this. */
static const double tolerance = 0.01;

void pmu_dram_clock_add(struct pmu_dram_clock *clock, double capacity, double traffic)
{
    array_foreach (speed, speeds, COUNT_OF(speeds)) {
        double peak = 1e6 * *speed * bytes_a_transfer;
        if (fabs(capacity / peak - 1) <= tolerance && peak >= clock->peak)
            *clock = (struct pmu_dram_clock){peak, traffic};
    }
}

bool pmu_dram_clock_is_wanted(const struct pmu_dram_clock *clock, double traffic)
{
    return !clock->peak || traffic > 2 * clock->traffic;
}

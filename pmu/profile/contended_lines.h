/* Tells the cache lines that cores fight over from the many that are seen once, and numbers them.
 * It remembers the lines that were seen last, in a fixed amount of memory. Not thread-safe. */
#pragma once

#include "pmu/profile/data_maps.h"

void pmu_contended_lines_init(struct pmu_cache *lines);

/* Notes a hit of PMU_CONTENTION on a core. If its line is contended, fills in what the access says
 * of that. */
void pmu_contended_lines_add(struct pmu_cache *lines, const struct pmu_hit *hit, int core,
                             const struct pmu_data_place *place, struct pmu_access *access);

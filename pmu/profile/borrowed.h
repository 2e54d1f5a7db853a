#pragma once

#include "pmu/profile/profiler.h"

/* Replaces the borrowed files whose programs have ended by copies, as far as there is room, so that
 * their file systems can be unmounted. The symbolizer finds their debug files. */
void pmu_borrowed_return(struct pmu_profiler *profiler, struct pmu_symbolizer *symbolizer);

/* Makes a symbolizer's helper close what the profiler no longer holds. */
void pmu_borrowed_close_in(struct pmu_profiler *profiler, struct pmu_symbolizer *symbolizer);

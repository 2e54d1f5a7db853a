#pragma once

#include "pmu/profile/profiler.h"

/* Has the symbolizer's helper unwind the copied stacks that wait in the recorder, stores their
 * frames and frees the copies. */
void pmu_unwind_waiting(struct pmu_profiler *profiler, struct pmu_symbolizer *symbolizer);

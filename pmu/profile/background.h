/* A thread for the work on a profile that waits for files or for a helper, and that must keep up
 * with the samples whatever reports are being made. It has a helper of its own. */
#pragma once

#include "pmu/profile/profiler.h"

struct pmu_background;

/* The profiler and the symbolizer must outlive it, and nobody else may use the symbolizer. */
int pmu_background_start(struct pmu_profiler *profiler, struct pmu_symbolizer *symbolizer,
                         struct pmu_background **out, struct error *err);
void pmu_background_stop(struct pmu_background *background); /* Accepts NULL. */

/* How long the scheduler has kept each CPU busy: a witness that doesn't depend on the PMU. */
#pragma once

#include "pmu/base/file.h"

/* Calls `visit` with each online CPU's total seconds in user and kernel mode. */
void pmu_busy_read(const struct pmu_paths *paths,
                   void (*visit)(void *context, int cpu, double seconds), void *context);

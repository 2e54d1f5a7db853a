/* How long each CPU has been busy according to the scheduler. */
#pragma once

#include "pmu/base/file.h"

/* Calls `visit` with each online CPU's total seconds in user and kernel mode. */
void pmu_busy_read(const struct pmu_paths *paths, bool exclude_guests,
                   void (*visit)(void *context, int cpu, double seconds), void *context);

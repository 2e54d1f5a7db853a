/* Decides which workloads have series of their own. Picking the busiest anew each interval would
 * make series flap, so one that has them keeps them until there is good reason. */
#pragma once

#include "pmu/cgroups/workloads.h"

/* Call it when the workloads have their CPU time for an interval of `span_ns`. */
void pmu_admit(struct pmu_workloads *workloads, int most, int64_t span_ns);

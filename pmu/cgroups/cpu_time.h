/* Divides the host's CPU time between its workloads. */
#pragma once

#include "pmu/cgroups/workloads.h"

/* Sets each one's `cpu_ns` to the time since the last call, and `gone`. */
void pmu_cpu_time_read(struct pmu_workloads *workloads);

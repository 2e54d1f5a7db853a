/* Keeps the labels of the workloads' series up to date, and their names distinct. */
#pragma once

#include "pmu/cgroups/pod_names.h"
#include "pmu/cgroups/workloads.h"

/* Call it after each admission. */
void pmu_name_series(struct pmu_workloads *workloads, struct pmu_pod_names *pod_names);

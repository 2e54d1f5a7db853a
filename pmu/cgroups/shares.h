/* Shares the host's increases out among the workloads, so that theirs add up to it. A workload's
 * claim is its rate times its CPU time, or for a software event its samples. */
#pragma once

#include "pmu/cgroups/workloads.h"

/* The measured CPUs in one interval. */
struct pmu_host_interval {
    struct pmu_traced_types traced;
    double ns, busy_ns;                /* Sums over them. The second is NAN if it isn't known. */
    bool some_cpus;                    /* Others are online too. */
    double increases[CGROUP_COUNTERS]; /* NAN for a counter that cgroups don't have now. */
};

/* Fills in each account's `now`. */
void pmu_share_out(struct pmu_workloads *workloads, const struct pmu_host_interval *host);

/* What is published about one workload. Arrays go by pmu_cgroup_counters. */
#pragma once

#include "pmu/catalog/counters.h"
#include "pmu/cgroups/names.h"

enum { PMU_CGROUP_INTERVALS = 3 }; /* The gauges' window. */

/* Errors are found by the jackknife: everything is worked out this many times more, each time
 * without another part of the turns. The variance is then known to about a quarter of its root. */
enum { PMU_REPLICATES = 8 };

struct pmu_cgroup_amounts {
    double cpu_ns, counts[CGROUP_COUNTERS];
};

struct pmu_cgroup_interval {
    struct pmu_cgroup_amounts added;  /* To the totals. */
    double ns;                        /* What rates were multiplied by; mostly its CPU time. */
    double operands[CGROUP_COUNTERS]; /* Of ratios. NAN for none. */
    double coverage[CGROUP_COUNTERS];
    float deviations[CGROUP_COUNTERS][PMU_REPLICATES]; /* Of each replicate from `added`. */
    double span_ns;                                    /* 0 if it wasn't measured. */
    double cpu_span_ns; /* For CPU time, which also runs while the counters are being opened. */
    bool had[CGROUP_COUNTERS]; /* Whether cgroups had that counter all the time. */
};

struct pmu_cgroup_series {
    char *id; /* The path as valid UTF-8, or "other". No two series have the same. */
    struct pmu_workload_labels labels;
    char name[PMU_WORKLOAD_NAME_SIZE + 16]; /* The labels', with a number if another has it too. */
    struct pmu_cgroup_amounts totals;
    bool known[CGROUP_COUNTERS]; /* A total of 0 is true only of a workload that has been seen. */
    struct pmu_cgroup_interval intervals[PMU_CGROUP_INTERVALS]; /* The latest first. */
};

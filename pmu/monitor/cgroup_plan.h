/* What one type of core counts by cgroup, and why not more. */
#pragma once

#include "pmu/monitor/monitor.h"

enum { PMU_SAMPLED_EVENTS = 3 }; /* Context switches, and minor and major page faults. */

struct pmu_cgroup_plan {
    const struct pmu_options *options; /* NULL while the collector is off. */
    struct pmu_traced_events traced;
    const struct pmu_problem *samples_refusal, *traces_refusal; /* NULL where they can be had. */
    struct pmu_problem samples_failure, traces_failure;         /* The latest, in opening them. */
};

/* Not before Linux 5.7, nor without CONFIG_CGROUP_PERF. */
bool pmu_can_sample_cgroups(int cpu);

/* Finds out what the kernel offers, and adds what it needs to the request. */
void pmu_cgroup_plan_request(struct pmu_cgroup_plan *cgroups, const struct pmu_options *options,
                             uint32_t collectors, struct pmu_request *request);

/* Marks the groups of a finished plan that are to be traced. False if memory is short. */
bool pmu_cgroup_plan_trace(struct pmu_cgroup_plan *cgroups, struct pmu_plan *plan,
                           const struct pmu_model *model, struct arena *arena);

int pmu_cgroup_plan_descriptors(const struct pmu_cgroup_plan *cgroups); /* Beside the groups'. */

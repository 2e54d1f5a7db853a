/* Asks the kernel whether a group would run. */
#pragma once

#include "pmu/count/plan.h"

/* Start from {request}. */
struct pmu_trial {
    const struct pmu_request *request;
    struct pmu_group *beside; /* On during every trial; the caller's. */
    bool has_waited;
    int64_t patience_ns; /* Not 0 once someone else has been seen to share the counters. */
};

/* Opens an event of the core that stays off, for the caller to free; NULL if it can't. With the NMI
 * watchdog off, Intel's driver would otherwise rebuild every CPU's buffers for each trial. */
struct pmu_group *pmu_reserve(const struct pmu_request *request);

/* Returns 0, PMU_NEVER_RAN, or the -errno of opening it. */
int pmu_trial_run(struct pmu_trial *trial, const struct pmu_plan_group *planned);

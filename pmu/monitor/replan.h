/* Decides whether a plan still suits the counters that others leave us. */
#pragma once

#include "pmu/monitor/session.h"

/* Outlives sessions. Start from {0}, and again when the machine or the catalog changes. */
struct pmu_replan {
    struct cpuset trial_cpus; /* Where the current plans were found. */
    long best_cost[PMU_MAX_CORE_TYPES];
    int64_t last_ns, trouble_since_ns;
};

/* Call between intervals. Returns whether the session should be built anew, on `trial_cpus`. If it
 * makes trials, it leaves the groups of their core switched off. */
bool pmu_replan_is_due(struct pmu_replan *replan, struct pmu_session *session, int64_t now_ns);

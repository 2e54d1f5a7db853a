/* What this machine makes of each --metric: the formula that it evaluates, or why it has none. */
#pragma once

#include "exporter/config.h"
#include "pmu/monitor/monitor.h"

/* How a monitor or a meter counts. */
struct status_machine {
    struct pmu_core_type_view types[PMU_MAX_CORE_TYPES];
    int n_types;
    bool has_several_nodes;
};

struct custom_status {
    struct pmu_formula *formula; /* NULL if the machine or the flags leave no CPU a value. */
    struct cpuset lacking;       /* The CPUs whose type of core lacks one of its counters. */
    bool up;                     /* Some CPU is counting all that it needs. */
    const char *reason;          /* As a collector's, or "disabled". NULL if there is no problem. */
    struct error problem;
    bool may_pass; /* Then the problem is a collector's, and is logged as such. */
};

/* Gives the caller one for each of the config's metrics, or NULL if memory is short. */
struct custom_status *custom_statuses_new(const struct config *config,
                                          const struct status_machine *counted,
                                          const struct pmu_health health[PMU_COLLECTORS]);
void custom_statuses_free(struct custom_status *statuses, int count); /* Accepts NULL. */

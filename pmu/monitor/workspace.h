/* Room to work in, so that ending an interval allocates nothing. */
#pragma once

#include "pmu/monitor/scale.h"
#include "pmu/monitor/session.h"

struct pmu_workspace {
    struct pmu_value *values;        /* By counter. */
    double *core_sums[PMU_PURPOSES]; /* By event. */
    int n_intervals;
    struct pmu_cpu_interval intervals[];
};

int pmu_workspace_new(const struct pmu_session *session, struct pmu_workspace **out,
                      struct error *err);
void pmu_workspace_free(struct pmu_workspace *workspace); /* Accepts NULL. */

#include "pmu/monitor/workspace.h"

#include <stdlib.h>

/* One allocation, which belongs to the first. */
static bool new_estimates(double *estimates[PMU_PURPOSES], int events)
{
    estimates[0] = calloc((size_t)PMU_PURPOSES * events, sizeof(double));
    for (int purpose = 1; estimates[0] && purpose < PMU_PURPOSES; purpose++)
        estimates[purpose] = estimates[purpose - 1] + events;
    return estimates[0];
}

int pmu_workspace_new(const struct pmu_session *session, struct pmu_workspace **out,
                      struct error *err)
{
    int threads = 1, events = 1, groups = 1;
    for (const struct pmu_cpu_counters *cpu = session->cpus; cpu < session->cpus + session->n_cpus;
         cpu++) {
        threads = MAX(threads, cpu->siblings);
        events = MAX(events, cpu->type->model->n_events);
        groups = MAX(groups, cpu->type->plan.n_groups);
    }
    struct pmu_workspace *work = calloc(1, sizeof(*work) + threads * sizeof(work->intervals[0]));
    if (!work)
        return error_no_memory(err);
    work->values = calloc(CPU_COUNTERS + session->options->n_custom, sizeof(*work->values));
    bool complete = new_estimates(work->core_sums, events) && work->values;
    while (work->n_intervals < threads) {
        struct pmu_cpu_interval *interval = &work->intervals[work->n_intervals++];
        interval->deltas = calloc(groups, sizeof(*interval->deltas));
        interval->tallies = calloc(events, sizeof(*interval->tallies));
        complete &=
            new_estimates(interval->estimates, events) && interval->deltas && interval->tallies;
    }
    if (!complete) {
        pmu_workspace_free(work);
        return error_no_memory(err);
    }
    *out = work;
    return 0;
}

void pmu_workspace_free(struct pmu_workspace *work)
{
    if (!work)
        return;
    for (int i = 0; i < work->n_intervals; i++) {
        free(work->intervals[i].deltas);
        free(work->intervals[i].tallies);
        free(work->intervals[i].estimates[0]);
    }
    free(work->values);
    free(work->core_sums[0]);
    free(work);
}

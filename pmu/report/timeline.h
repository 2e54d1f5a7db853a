/* The weight in each step of a range, for each process or cgroup. */
#pragma once

#include "pmu/report/report.h"

enum { PMU_USUAL_STEPS = 240 };

struct pmu_series {
    const char *name;         /* Raw text from outside. */
    struct pmu_cgroup cgroup; /* If it is one. */
    double weight;
    double *weights; /* For each of the profile's steps. */
};

/* Start from {0}. */
struct pmu_timeline {
    struct pmu_report report; /* It has no rows. */
    size_t n_series;
    struct pmu_series *series; /* Heaviest first, and then "[other]" if there are more. */
    double *weights;
};

/* The query's view is by process or by cgroup. Its range is widened to whole steps, which are
 * chosen if `step_seconds` is 0. Returns as pmu_report_make() does, or -ERANGE for too many steps.
 */
int pmu_timeline_make(struct pmu_timeline *timeline, const struct pmu_query *query,
                      struct pmu_history *history, int64_t step_seconds, size_t limit);

void pmu_timeline_free(struct pmu_timeline *timeline);

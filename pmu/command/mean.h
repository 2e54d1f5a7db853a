/* The mean of a figure over several runs. Start from {0}. */
#pragma once

#include "pmu/count/value.h"

struct pmu_mean {
    int runs;
    double mean, squares; /* The second is of the deviations from the mean. */
    double variance;      /* The sum of the runs' own. */
};

/* By Welford's method. */
static inline void pmu_mean_add(struct pmu_mean *sum, double value, double variance)
{
    double deviation = value - sum->mean;
    sum->mean += deviation / ++sum->runs;
    sum->squares += deviation * (value - sum->mean);
    sum->variance += variance;
}

/* The runs' scatter includes their own errors, but a few runs can agree by chance. */
static inline struct pmu_value pmu_mean_value(const struct pmu_mean *sum)
{
    if (!sum->runs)
        return (struct pmu_value){PMU_ABSENT};
    double scatter = sum->runs > 1 ? sum->squares / (sum->runs - 1) : NAN;
    return (struct pmu_value){PMU_ESTIMATE, sum->mean,
                              fmax(scatter, sum->variance / sum->runs) / sum->runs};
}

/* The mean of a count over several runs, some of which may have given its events no turn.
 *
 * Runs differ in length, so the mean of those that have the count would not go with other counts'.
 * It is their rate instead, times the mean time of all runs. Start from {0}. */
#pragma once

#include "pmu/count/value.h"

struct pmu_mean {
    struct pmu_run_sums {
        int runs;
        double time, time_squares;
    } all, seen;
    double count, count_squares, products; /* The last is of counts and times. */
    double variance;                       /* The sum of the runs' own. */
};

/* `count` is NAN if the run has none. A figure that goes with no time has the time 1. */
void pmu_mean_add(struct pmu_mean *sum, double time, double count, double variance);

/* Its variance is that of the rate. The runs' lengths cancel in a ratio, and are left out. */
struct pmu_value pmu_mean_value(const struct pmu_mean *sum);

/* The variance of the mean count itself; NAN if it can't be estimated. */
double pmu_mean_variance(const struct pmu_mean *sum);

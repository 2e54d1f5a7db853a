/* How far to trust a collector's counters: the relative standard error of the noisiest. Each core
 * shuffles its own turns, so the variances of CPUs and of intervals add up. */
#pragma once

#include "pmu/monitor/monitor.h"

/* A figure with a higher error ratio is shown with it, and judged with it. */
#define NOTABLE_ERROR 0.05

/* For one counter. Start from zeros. */
struct error_sum {
    double count, work;
    double judged, variance; /* The part of the count whose variance is known, and that. */
    int values, unjudged;    /* How many were added, and how many of those had no variance. */
};

/* Adds an estimate, unless it is NAN. `work` is about the cycles that it goes with. */
void error_sum_add(struct error_sum *sum, double estimate, double variance, double work);
void error_sum_merge(struct error_sum *sum, const struct error_sum *more);

double error_of(const struct error_sum *sum); /* NAN if it can't be estimated. */

/* Takes a sum for each counter. A ratio is NAN where it can't be estimated. */
void error_ratios(const struct error_sum *sums, int n_counters, double ratios[PMU_COLLECTORS]);

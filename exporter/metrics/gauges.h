/* The derived gauges, written once over the portable counters. */
#pragma once

#include "exporter/metrics/families.h"

/* Start from {0}. A wider scope divides sums; it never averages ratios. */
struct gauge_sums {
    double above[GAUGES], below[GAUGES];
};

/* Adds one interval of one CPU to the gauges whose operands it has. NAN stands for none. */
void gauge_sums_add(struct gauge_sums *sums, const double deltas[CPU_COUNTERS],
                    const double coverage[PMU_COLLECTORS], double seconds);

void gauge_sums_merge(struct gauge_sums *into, const struct gauge_sums *more);

/* NAN without an operand, or with a divisor of zero. */
void gauge_sums_divide(const struct gauge_sums *sums, double gauges[GAUGES]);

/* Evaluates the gauges' formulas. A scope sums each gauge's operands over those of its CPUs and
 * intervals that have all of them. So a node's gauge is a ratio of sums, not a mean of ratios. */
#pragma once

#include "exporter/metrics/families.h"
#include "pmu/catalog/formula.h"

/* Start from {members}. */
struct gauges {
    const struct member *members;
    struct pmu_formula **formulas; /* By the members' index. */
    int count;
    int n_sums;                 /* The length of a scope's sums, which start at 0. */
    bool counted[CPU_COUNTERS]; /* What has() said when the formulas were compiled. */
};

/* Compiles the formulas for a machine that has those counters, unless that is done already. */
int gauges_compile(struct gauges *gauges, const bool counted[CPU_COUNTERS], struct error *err);
void gauges_free(struct gauges *gauges);

/* Adds one interval of one CPU to a scope's sums. NAN stands for no value. */
void gauges_add(const struct gauges *gauges, double *sums, const double deltas[CPU_COUNTERS],
                const double coverage[PMU_COLLECTORS], double seconds);

/* A value is NAN without an operand, or with a divisor of zero. */
void gauges_evaluate(const struct gauges *gauges, const double *sums, double *values,
                     double coverage[PMU_COLLECTORS]);

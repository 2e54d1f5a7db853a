/* From what some events counted in their turns to what happened in a whole interval.
 *
 * Counts are scaled by work, which is what the pacer counts. On a quiet CPU that isn't enough: the
 * ticks and interrupts between jobs have another mix than the jobs, and a group's few turns hold
 * too much or too little of them. So turns are summed in two strata, sparse and dense, by how busy
 * the CPU was in them. The strata are weighted so that together they have both the interval's work
 * and its length. A stratum without a turn in this interval keeps its latest sums. */
#pragma once

#include "pmu/base/arena.h"
#include "pmu/count/group.h"

struct pmu_span {
    double work, ns;
};

/* Work a nanosecond. */
static inline double pmu_activity(struct pmu_span span)
{
    return span.ns > 0 ? span.work / span.ns : 0;
}

static inline void pmu_span_add(struct pmu_span *sum, struct pmu_span more)
{
    sum->work += more.work;
    sum->ns += more.ns;
}

struct pmu_tally;

/* For `size` events that are counted together, at most PMU_GROUP_MAX, in that many turns of each
 * round. NULL if memory is short. */
struct pmu_tally *pmu_tally_new(struct arena *arena, int size, int turns_a_round);

void pmu_tally_add(struct pmu_tally *tally, const double *counts, struct pmu_span turn,
                   bool sparse);

/* Ends an interval of that work and length, and estimates each event over it. Returns the work that
 * the estimates rest on, or NAN, without estimates, if there has never been a turn.
 *
 * When a quiet CPU gets a job, its mix is unknown until there has been a dense turn. `estimates`
 * are then NAN, and `increases` leave the job out. They make up for it once that turn has come. */
double pmu_tally_estimate(struct pmu_tally *tally, struct pmu_span interval, double *estimates,
                          double *increases);

/* The variance of a sum of the latest estimates, each times its weight. It comes from the
 * differences between turns up to a round apart, so that a trend isn't taken for noise. NAN until
 * there have been two turns. */
double pmu_tally_variance(const struct pmu_tally *tally, const double *weights);

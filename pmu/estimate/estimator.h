/* Estimates events over an interval in which they were counted only in some turns. It is the
 * regression estimator of survey sampling:
 *
 *     estimate = b·X + (P / p) · (y − b·x)
 *
 * The knowns are what every turn measures: work, time and instructions. X is their sum over the
 * interval, and x and y are the sums of the knowns and of the event over the event's own turns.
 * b is a least-squares fit of y on x over the turns so far, so the first term predicts the event.
 * Time tells a quiet CPU's ticks from its jobs, and instructions tell one program from another.
 *
 * The second term is how far off the prediction was where that could be seen, scaled up by the
 * pace, which is whatever ends turns: P in the interval, and p in those turns. Turns are shuffled,
 * so each piece of the pace is equally likely to be seen. A poor fit therefore adds noise, but next
 * to no bias. In an interval without a turn, x, y and p are those of the latest that had one.
 *
 * A fit that has met a turn shrinks its residual, and so the correction. That matters where one
 * turn holds most of the work that was seen, as a rare job does by the clock: the intervals that
 * missed theirs would never be made good. Then b leaves out this core's turns of this interval,
 * unless it has had no others. Other cores shuffle their own, so theirs do no harm. Work that fills
 * several turns, as any does by work, is in b at once, and so is predicted from its start.
 *
 * Noise can take an estimate below zero. */
#pragma once

#include "pmu/base/arena.h"

/* Of a turn, or of an interval. */
struct pmu_knowns {
    double work, ns;
    double instructions; /* Always 0 where the turns don't count them. */
    double core_work;    /* With that of the SMT siblings, whose overflows end turns too. */
};

static inline void pmu_knowns_add(struct pmu_knowns *sum, struct pmu_knowns more)
{
    sum->work += more.work;
    sum->ns += more.ns;
    sum->instructions += more.instructions;
    sum->core_work += more.core_work;
}

/* With `by_work` the pace is the core's work, and otherwise time. */
static inline double pmu_pace(struct pmu_knowns knowns, bool by_work)
{
    return by_work ? knowns.core_work : knowns.ns;
}

/* CPUs do unlike work, so each has its own fit. Until that has enough turns, and for work of a kind
 * that they have not met, it goes by the prior, which is the fit over all CPUs that count the same
 * events. */
struct pmu_prior;
struct pmu_estimator;

/* For `size` events that are counted together. `sibling` is that of another CPU of the core, if
 * there is one yet. These return NULL if memory is short. */
struct pmu_prior *pmu_prior_new(struct arena *arena, int size);
struct pmu_estimator *pmu_estimator_new(struct arena *arena, struct pmu_prior *prior,
                                        int turns_a_round, struct pmu_estimator *sibling);

void pmu_estimator_add_turn(struct pmu_estimator *estimator, const double *counts,
                            struct pmu_knowns turn, bool by_work);

/* Ends an interval. Returns false, without estimates, if there has never been a turn. */
bool pmu_estimator_end_interval(struct pmu_estimator *estimator, struct pmu_knowns interval,
                                bool by_work, double *estimates);

/* Call it once all of the core's CPUs have ended the interval. */
void pmu_estimator_learn(struct pmu_estimator *estimator);

/* What the turns behind the latest estimates counted, scaled to that much work. These are noisier,
 * but unlike estimates they keep every inequality that holds in each turn. */
void pmu_estimator_observed(const struct pmu_estimator *estimator, double work, double *counts);

struct pmu_uncertainty {
    double variance;          /* If the knowns are exact. NAN until there have been two turns. */
    struct pmu_knowns slopes; /* How much it moves with each of the interval's knowns. */
};

/* Of a sum of the latest estimates, each times its weight. See design_effect.h. */
struct pmu_uncertainty pmu_estimator_uncertainty(const struct pmu_estimator *estimator,
                                                 const double *weights, double design_effect);

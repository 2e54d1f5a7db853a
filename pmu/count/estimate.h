/* From what an event counted while it was on the hardware to what happened in a whole interval. */
#pragma once

#include <stdbool.h>

/* `busy` is in the pacer's counts. The pacer is an event such as reference cycles that is in
 * every group, and so says how much of the CPU's work each of them saw. */
struct pmu_tally {
    double count;
    double running_ns, span_ns; /* On the hardware; to be estimated. */
    double busy;                /* While it was on the hardware. */
};

/* Scales by busy time. `activity` is the CPU's mean busy per nanosecond; where that is 0, as it is
 * without a pacer, scales by the clock. Returns NAN, which is not zero, if the event never ran.
 *
 * *rate carries the count per busy from call to call; start it at NAN. It may be NULL. */
double pmu_estimate(const struct pmu_tally *tally, double activity, double *rate);

/* On such a CPU most turns miss the work. Scaling by busy time then still gives the steadiest
 * ratios, but totals that lean towards the idle mix; scaling by the clock is noisy but unbiased. */
bool pmu_is_mostly_idle(double activity);

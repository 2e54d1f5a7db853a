/* Others can take the counters during our turn in two ways. The kernel shares them with other
 * system-wide groups by the clock, so what ours saw stands for the rest. A task's pinned event,
 * such as a KVM guest's, takes them exactly while that task runs, and its work is never seen. The
 * scheduler's busy time tells the two apart. */
#include <math.h>

#include "pmu/monitor/scale.h"

/* A bias below this share of the work can't be told from the noise of the scheduler's ticks. */
static const double least_bias = 0.05;

/* Until the speed is learnt, the fastest turn stands in, less this much for changes of frequency.
 */
static const double share_of_fastest = 0.75;

/* On a quieter CPU much of the work is interrupts, which the scheduler doesn't count as busy. */
static const double least_telling_busy = 0.3;

static void learn_busy_activity(struct pmu_span *sum, double work, double busy_ns)
{
    const double kept = 0.99;
    *sum = (struct pmu_span){kept * sum->work + work, kept * sum->ns + busy_ns};
}

bool pmu_is_displaced_by_work(const struct pmu_cpu_counters *cpu, const struct pmu_work_sums *work,
                              double fastest)
{
    double busy_ns = cpu->busy_seconds * NS_PER_SECOND;
    if (isnan(busy_ns) || work->enabled_ns <= 0 || work->stopped_ns > 0)
        return false;
    double busy = fmin(busy_ns / work->span.ns, 1), away = work->displaced_ns / work->enabled_ns;
    /* A task can't hold the counters for longer than the CPU is busy, give or take some ticks. */
    bool by_the_clock = away > 1.25 * busy + 0.005;
    double busy_if_pinned = away < 1 ? fmax(busy - away, 0) / (1 - away) : busy;
    if (by_the_clock || busy - busy_if_pinned <= least_bias * busy) {
        if (busy >= least_telling_busy && work->counted.work > 0)
            learn_busy_activity(&cpu->type->while_busy, work->span.work, busy_ns);
        return false;
    }
    double speed = pmu_activity(cpu->type->while_busy) ?: share_of_fastest * fastest;
    double seen_busy = pmu_activity(work->counted) / speed;
    return seen_busy < fmin((busy + busy_if_pinned) / 2, (1 - least_bias) * busy);
}

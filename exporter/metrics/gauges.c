#include "exporter/metrics/gauges.h"

#include <math.h>

/* NAN in an operand spreads to the sum, which leaves the gauge out. */
static void add(struct gauge_sums *sums, int gauge, double above, double below)
{
    if (isnan(above) || isnan(below))
        return;
    sums->above[gauge] += above;
    sums->below[gauge] += below;
}

void gauge_sums_add(struct gauge_sums *sums, const double deltas[CPU_COUNTERS],
                    const double coverage[PMU_COLLECTORS], double seconds)
{
#define DELTA(name) deltas[COUNTER_##name]
    add(sums, GAUGE_IPC, DELTA(INSTRUCTIONS), DELTA(CYCLES));
    add(sums, GAUGE_BRANCH_MISS, DELTA(BRANCH_MISSES), DELTA(BRANCHES));
    for (int level = 0; level < 3; level++) {
        double hits = DELTA(L1D_HITS + level), misses = DELTA(L1D_MISSES + level);
        add(sums, GAUGE_CACHE_HIT + level, hits, hits + misses);
        add(sums, GAUGE_CACHE_MPKI + level, 1000 * misses, DELTA(INSTRUCTIONS));
    }
    add(sums, GAUGE_TLB_MISS,
        isnan(DELTA(TLB_DATA)) ? DELTA(TLB_LOAD) + DELTA(TLB_STORE) : DELTA(TLB_DATA),
        DELTA(LOADS) + DELTA(STORES));
    add(sums, GAUGE_REMOTE_DRAM, DELTA(REMOTE_DRAM), DELTA(LOCAL_DRAM) + DELTA(REMOTE_DRAM));

    double slots = DELTA(RETIRING) + DELTA(BAD_SPECULATION) + DELTA(FRONTEND_BOUND) +
                   DELTA(BACKEND_BOUND) +
                   (isnan(DELTA(SMT_CONTENTION)) ? 0 : DELTA(SMT_CONTENTION));
    for (int counter = COUNTER_RETIRING; counter <= COUNTER_CORE_BOUND; counter++)
        add(sums, topdown_gauge(counter), deltas[counter], slots);
    for (int collector = 0; collector < PMU_COLLECTORS; collector++)
        add(sums, GAUGE_COVERAGE + collector, coverage[collector] * seconds, seconds);
}

void gauge_sums_merge(struct gauge_sums *into, const struct gauge_sums *more)
{
    for (int gauge = 0; gauge < GAUGES; gauge++)
        add(into, gauge, more->above[gauge], more->below[gauge]);
}

void gauge_sums_divide(const struct gauge_sums *sums, double gauges[GAUGES])
{
    for (int gauge = 0; gauge < GAUGES; gauge++) {
        bool is_share = gauge != GAUGE_IPC && (gauge < GAUGE_CACHE_MPKI || gauge >= GAUGE_TLB_MISS);
        /* Noise can take a difference below zero, or a part above its whole. */
        double ratio = sums->below[gauge] > 0 ? sums->above[gauge] / sums->below[gauge] : NAN;
        gauges[gauge] = ratio < 0 ? 0 : is_share && ratio > 1 ? 1 : ratio;
    }
}

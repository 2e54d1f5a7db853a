/* usage: stalls SECONDS    Spins, and prints the share of its time that the sampling timer took.
 *
 * It adds up the gaps between two looks at the clock by where in the timer's period they begin. The
 * timer's all begin at one point; those of other interrupts and other guests spread evenly. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "pmu/profile/timer_sampler.h"

enum {
    SHORTEST_NS = 500,
    LONGEST_NS = 500000, /* A longer gap is another program's turn. */
    BINS = 400,
    PEAK_BINS = 8, /* 0.4 ms, for a timer that comes late. */
};

static int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

/* How far the fullest few bins in a row stand above the rest. */
static double excess_of_peak(const double stalled[BINS])
{
    double total = 0, peak = 0;
    for (int first = 0; first < BINS; first++) {
        double sum = 0;
        for (int i = 0; i < PEAK_BINS; i++)
            sum += stalled[(first + i) % BINS];
        peak = MAX(peak, sum);
        total += stalled[first];
    }
    return peak - (total - peak) * PEAK_BINS / (BINS - PEAK_BINS);
}

int main(int argc, char **argv)
{
    double wanted = NS_PER_SECOND * (argc > 1 ? strtod(argv[1], NULL) : 1);
    double spun = 0, stalled[BINS] = {0};
    for (int64_t before = now_ns(), after; spun < wanted; before = after) {
        after = now_ns();
        int64_t gap = after - before;
        if (gap > LONGEST_NS)
            continue;
        spun += gap;
        if (gap > SHORTEST_NS)
            stalled[before % PMU_TIMER_PERIOD_NS * BINS / PMU_TIMER_PERIOD_NS] += gap;
    }
    printf("%f\n", excess_of_peak(stalled) / spun);
    return 0;
}

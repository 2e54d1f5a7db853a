#include "exporter/metrics/node_samples.h"

#include <math.h>

/* `totals` has the latest value and then those before each interval. An interval that ended
 * without a series wasn't measured. Before the first there were no samples. */
static double rate_of(const double totals[WINDOW + 1], const struct totals *window)
{
    double count = 0, seconds = 0;
    for (int i = 0; i < WINDOW; i++) {
        if (isnan(totals[i] - totals[i + 1]))
            continue;
        count += totals[i] - totals[i + 1];
        seconds += window->seconds[(window->slot + WINDOW - i) % WINDOW];
    }
    return isnan(totals[0]) || seconds <= 0 ? NAN : count / seconds;
}

void node_samples_follow(struct node_samples *samples, const struct node_samples *previous,
                         const struct totals *totals)
{
    for (int i = 0; previous && i < WINDOW; i++)
        samples->earlier[i] = i ? previous->earlier[i - 1] : previous->totals;
    for (int kind = 0; kind < SAMPLE_KINDS; kind++) {
        double taken[WINDOW + 1] = {samples->totals.taken[kind]};
        double lost[WINDOW + 1] = {samples->totals.lost[kind]};
        for (int i = 0; i < WINDOW; i++) {
            taken[i + 1] = samples->earlier[i].taken[kind];
            lost[i + 1] = samples->earlier[i].lost[kind];
        }
        samples->rates.taken[kind] = rate_of(taken, totals);
        samples->rates.lost[kind] = rate_of(lost, totals);
    }
}

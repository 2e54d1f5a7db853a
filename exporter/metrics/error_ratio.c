#include "exporter/metrics/error_ratio.h"

#include <math.h>

/* A rarer counter is mostly noise, and nobody acts on it. */
static const double least_per_cycle = 1e-5;

void error_sum_add(struct error_sum *sum, double estimate, double variance, double work)
{
    if (isnan(estimate))
        return;
    double size = fabs(estimate); /* One below zero is far off, and must not pass for rare. */
    sum->count += size;
    sum->work += work;
    sum->values++;
    if (isnan(variance)) {
        sum->unjudged++;
    } else {
        sum->judged += size;
        sum->variance += variance;
    }
}

void error_sum_merge(struct error_sum *sum, const struct error_sum *more)
{
    sum->count += more->count;
    sum->work += more->work;
    sum->judged += more->judged;
    sum->variance += more->variance;
    sum->values += more->values;
    sum->unjudged += more->unjudged;
}

/* An idle CPU may not have had two turns yet, and shouldn't cost its node the series. */
double error_of(const struct error_sum *sum)
{
    if (!sum->unjudged && !sum->variance)
        return 0;
    if (sum->judged <= sum->count / 2)
        return NAN;
    /* An estimate that noise has taken near zero says little of the true size. */
    double relative_variance = sum->variance / (sum->judged * sum->count);
    return sqrt(relative_variance / (1 + relative_variance));
}

void error_ratios(const struct error_sum *sums, int n_counters, double ratios[PMU_COLLECTORS])
{
    uint32_t unknown = 0;
    for (int collector = 0; collector < PMU_COLLECTORS; collector++)
        ratios[collector] = NAN;
    for (int i = 0; i < n_counters; i++) {
        const struct error_sum *sum = &sums[i];
        enum pmu_collector collector = pmu_counter_collector(i);
        bool is_rare = sum->count <= least_per_cycle * sum->work;
        if (!sum->values || (is_rare && (sum->variance || sum->unjudged)))
            continue;
        double error = error_of(sum);
        if (isnan(error))
            unknown |= PMU_BIT(collector);
        ratios[collector] = fmax(ratios[collector], error);
    }
    for (int collector = 0; collector < PMU_COLLECTORS; collector++)
        if (unknown & PMU_BIT(collector))
            ratios[collector] = NAN;
}

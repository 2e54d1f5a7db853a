#include "pmu/command/mean.h"

static void add_time(struct pmu_run_sums *sums, double time)
{
    sums->runs++;
    sums->time += time;
    sums->time_squares += time * time;
}

void pmu_mean_add(struct pmu_mean *sum, double time, double count, double variance)
{
    add_time(&sum->all, time);
    if (isnan(count) || !time)
        return;
    add_time(&sum->seen, time);
    sum->count += count;
    sum->count_squares += count * count;
    sum->products += count * time;
    sum->variance += variance;
}

/* From the sum over the runs that have the count to the mean of all. */
static double scale_of(const struct pmu_mean *sum)
{
    return sum->all.time / sum->all.runs / sum->seen.time;
}

/* The runs' scatter includes their own errors, but a few runs can agree by chance. */
struct pmu_value pmu_mean_value(const struct pmu_mean *sum)
{
    int runs = sum->seen.runs;
    if (!runs)
        return (struct pmu_value){PMU_ABSENT};
    double rate = sum->count / sum->seen.time, scale = scale_of(sum);
    double residuals =
        sum->count_squares - 2 * rate * sum->products + rate * rate * sum->seen.time_squares;
    double scatter = runs > 1 ? fmax(residuals, 0) * runs / (runs - 1) : NAN;
    return (struct pmu_value){PMU_ESTIMATE, scale * sum->count,
                              scale * scale * fmax(scatter, sum->variance)};
}

/* A run without the count is filled in from the rate, and so has that one's error. */
double pmu_mean_variance(const struct pmu_mean *sum)
{
    struct pmu_value mean = pmu_mean_value(sum);
    int runs = sum->all.runs;
    if (mean.state != PMU_ESTIMATE)
        return NAN;
    double rate = sum->count / sum->seen.time, filled = 1 - sum->seen.time / sum->all.time;
    double squares =
        sum->count_squares + rate * rate * (sum->all.time_squares - sum->seen.time_squares);
    double scatter =
        runs > 1 ? fmax(squares / runs - mean.delta * mean.delta, 0) / (runs - 1) : NAN;
    return fmax(scatter + (filled > 0 ? filled * filled * mean.variance : 0),
                scale_of(sum) * scale_of(sum) * sum->variance);
}

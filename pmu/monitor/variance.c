/* Carries the scatter of the events' turns through a formula. */
#include <math.h>

#include "pmu/monitor/scale.h"

/* How much the result moves with each of the formula's events. */
static void find_slopes(const struct pmu_formula *formula, double *values, int threads,
                        double *slopes)
{
    double result = pmu_formula_evaluate(formula, values, threads);
    for (int i = 0; i < formula->n_events; i++) {
        double *value = &values[formula->events[i]], kept = *value;
        double step = 1e-6 * kept + 1e-3;
        *value += step;
        slopes[i] = (pmu_formula_evaluate(formula, values, threads) - result) / step;
        *value = kept;
    }
}

/* Uses up the slopes of that set's events. Those of one set vary together; sets don't. */
static double set_variance(const struct pmu_formula *formula, double *slopes, int set,
                           const struct pmu_cpu_counters *cpu)
{
    double weights[PMU_GROUP_MAX] = {0};
    for (int i = 0; i < formula->n_events; i++) {
        struct pmu_event_place place = cpu->type->sets.places[formula->events[i]];
        if (place.set == set) {
            weights[place.index] = slopes[i];
            slopes[i] = 0;
        }
    }
    return pmu_tally_variance(cpu->tallies.sets[set].tally, weights);
}

static double correction(const struct pmu_event_set *set, double coverage, int threads)
{
    /* Each sibling has the same error, so theirs don't cancel. */
    if (set->core_wide)
        return threads;
    /* Its spells are longer than the gaps between them. For slowly changing work that overstates
     * the variance by their ratio, and for fast work not at all. */
    if (set->beside && coverage > 0.5)
        return sqrt(fmax(1 - coverage, 0) / coverage);
    return 1;
}

double pmu_formula_variance(const struct pmu_formula *formula, double *values, int threads,
                            const struct pmu_cpu_counters *cpu,
                            const struct pmu_cpu_interval *interval)
{
    const struct pmu_event_place *places = cpu->type->sets.places;
    bool exact = true;
    for (int i = 0; i < formula->n_events; i++) {
        const struct pmu_set_result *set = &interval->sets[places[formula->events[i]].set];
        if (!set->exact && !set->by_turn)
            return NAN;
        exact &= set->exact;
    }
    if (exact)
        return 0;

    double slopes[PMU_FORMULA_MAX_EVENTS], variance = 0, with_work = 0;
    find_slopes(formula, values, threads, slopes);
    for (int i = 0; i < formula->n_events; i++)
        with_work += slopes[i] * interval->estimates[FOR_RATIOS][formula->events[i]];
    for (int i = 0; i < formula->n_events; i++) {
        int set = places[formula->events[i]].set;
        if (slopes[i] != 0 && !interval->sets[set].exact)
            variance +=
                set_variance(formula, slopes, set, cpu) *
                correction(&cpu->type->sets.sets[set], interval->sets[set].coverage, threads);
    }
    /* The interval's work is itself an estimate, by which all events were scaled. */
    double work = interval->work.span.work;
    if (work > 0)
        variance += with_work * with_work * fmin(interval->work.variance / (work * work), 1);
    return variance;
}

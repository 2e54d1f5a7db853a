#include "pmu/estimate/bounds.h"

#include <math.h>

/* Noise passes this many standard errors once in 700 intervals. */
static const double standard_errors = 3;

/* Stands in for the relative error where the kernel gives the turns, and hides their scatter. */
static const double usual_error = 0.1;

/* A CPU does one kind of work if all its events have a smaller relative error, and it has no bursts
 * if its mean activity is this share of its highest. */
static const double steady_error = 0.01, steady_share = 0.9;

/* An event with less than this for each unit of work is rare, and mostly noise. */
static const double least_per_work = 1e-3;

/* A group's few turns can agree with each other and miss the same jobs. Those of all groups can't,
 * so the noisiest common event speaks for all. NAN until each group has had two turns. */
static double largest_error(const struct pmu_event_sets *sets, const struct pmu_surveyed_cpu *cpu)
{
    double largest = 0;
    for (int event = 0; event < sets->model->n_events; event++) {
        struct pmu_event_place place = sets->places[event];
        double weights[PMU_GROUP_MAX] = {0}, count = cpu->estimates[event];
        if (place.set < 0 || !cpu->sets[place.set].by_turn ||
            !(count > least_per_work * cpu->interval.span.work))
            continue;
        weights[place.index] = 1;
        double variance =
            pmu_estimator_uncertainty(cpu->sets[place.set].estimator, weights, 1).variance;
        if (isnan(variance))
            return NAN;
        largest = fmax(largest, sqrt(variance) / count);
    }
    return largest;
}

/* `excess` is beyond the slack, as a share of the part. */
static bool is_unexplained(const struct pmu_bounds_check *check, double excess, bool in_one_set,
                           uint8_t *in_a_row)
{
    const struct pmu_event_sets *sets = check->survey->sets;
    const struct pmu_surveyed_cpu *cpu = &check->survey->cpus[check->sibling];
    double activity = pmu_activity(cpu->interval.span);
    /* With bursts, a group's turns may hold so little work that its start and end matter. */
    bool has_no_bursts = !sets->turns || activity >= steady_share * check->fastest;
    if (in_one_set && has_no_bursts)
        return true;
    if (!sets->turns) /* On a quieter CPU, turns that missed the work can leave any error. */
        return activity >= PMU_TELLING_BUSY && excess > standard_errors * usual_error;

    /* After a change of load, a group may go by old turns for two rounds. */
    int enough = 2 * check->intervals_a_round + 1;
    double error = largest_error(sets, cpu);
    *in_a_row = excess > standard_errors * error ? MIN(*in_a_row + 1, enough) : 0;
    return *in_a_row >= (error < steady_error && has_no_bursts ? 1 : enough);
}

static void describe(const struct pmu_model *model, const struct pmu_bound *bound, double part,
                     double whole, struct pmu_problem *out)
{
    AUTO(buffer_free) struct buffer events = {0};
    array_foreach (event, bound->excess->events, bound->excess->n_events)
        buffer_printf(&events, "%s%s", events.size ? ", " : "", model->events[*event].name);
    *out = (struct pmu_problem){PMU_IMPLAUSIBLE};
    error_set(&out->error, 0,
              "run `pmu_exporter verify`; in a guest, update the hypervisor or choose another "
              "instance type; otherwise check the catalog's codes",
              "%s (%.3g against %.3g), so one of these events counts wrongly: %s", bound->means,
              part, whole, buffer_text(&events));
}

static double beyond_slack(const struct pmu_bound *bound, const double *values, int threads,
                           double *part, double *whole)
{
    double excess = pmu_formula_evaluate(bound->excess, values, threads);
    *whole = pmu_formula_evaluate(bound->whole, values, threads);
    *part = *whole + excess;
    return excess - bound->slack * fabs(*whole);
}

bool pmu_bound_is_broken(const struct pmu_bounds_check *check, const struct pmu_bound *bound,
                         uint8_t *in_a_row, struct pmu_problem *why)
{
    const struct pmu_event_sets *sets = check->survey->sets;
    const struct pmu_surveyed_cpu *cpu = &check->survey->cpus[check->sibling];
    if (!bound->excess || cpu->interval.span.work < PMU_LEAST_WORK)
        return false;
    bool per_core = false, in_one_set = true;
    array_foreach (event, bound->excess->events, bound->excess->n_events) {
        int set = sets->places[*event].set;
        if (set < 0 || pmu_event_is_withdrawn(&sets->model->events[*event]))
            return false;
        per_core |= sets->sets[set].core_wide;
        in_one_set &= set == sets->places[bound->excess->events[0]].set;
    }
    if (per_core && !check->core_estimates)
        return false;

    /* A fit to other programs can take an estimate past a bound. A wrong event takes what was
     * observed past it too. */
    int threads = per_core ? check->survey->n_cpus : 1;
    double part, whole, least = least_per_work * PMU_LEAST_WORK;
    double observed = beyond_slack(bound, per_core ? check->core_observed : cpu->observed, threads,
                                   &part, &whole);
    double excess = beyond_slack(bound, per_core ? check->core_estimates : cpu->estimates, threads,
                                 &part, &whole);
    if (!(excess > least && observed > least)) {
        *in_a_row = 0;
        return false;
    }
    if (!is_unexplained(check, excess / fabs(part), in_one_set, in_a_row))
        return false;
    describe(sets->model, bound, part, whole, why);
    return true;
}

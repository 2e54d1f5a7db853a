#include "pmu/monitor/bounds.h"

#include <math.h>

/* Events that should agree differ by some percent on silicon, through speculation and errata. */
static const double slack = 0.15;

static const double standard_errors = 3;

/* Stands in for the relative error where it can't be estimated. */
static const double usual_error = 0.1;

/* In less work, about 4 ms, the time between starting two counters matters. */
static const double least_work = 1e7, least_excess = 1e4;

/* On a quieter CPU, turns that missed the work can leave any error. */
static const double least_steady_activity = 0.3;

static bool describes_core(const struct pmu_core_type_plan *type, const struct pmu_formula *formula)
{
    bool core_wide = false;
    array_foreach (event, formula->events, formula->n_events) {
        int set = type->sets.places[*event].set;
        core_wide |= set >= 0 && type->sets.sets[set].core_wide;
    }
    return core_wide;
}

static bool is_in_one_set(const struct pmu_core_type_plan *type, const struct pmu_formula *formula)
{
    const struct pmu_event_place *places = type->sets.places;
    array_foreach (event, formula->events, formula->n_events)
        if (places[*event].set != places[formula->events[0]].set)
            return false;
    return true;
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

void pmu_check_bounds(const struct pmu_core *core, const struct pmu_cpu_counters *cpu,
                      const struct pmu_cpu_interval *interval, double *core_sums,
                      const struct pmu_problem **broken_by)
{
    struct pmu_core_type_plan *type = core->type;
    const struct pmu_model *model = type->model;
    memset(broken_by, 0, model->n_events * sizeof(*broken_by));
    if (interval->work.span.work < least_work)
        return;
    for (int i = 0; i < model->n_bounds; i++) {
        const struct pmu_bound *bound = &model->bounds[i];
        if (!bound->excess)
            continue;
        bool per_core = describes_core(type, bound->excess);
        double *values = per_core ? core_sums : interval->estimates[FOR_RATIOS];
        int threads = per_core ? core->n_cpus : 1;
        if (!values)
            continue;
        double excess = pmu_formula_evaluate(bound->excess, values, threads);
        double whole = pmu_formula_evaluate(bound->whole, values, threads), part = whole + excess;
        double unexplained = excess - slack * fabs(whole);
        if (!(unexplained > least_excess))
            continue;

        double error = sqrt(pmu_formula_variance(bound->excess, values, threads, cpu, interval));
        if (is_in_one_set(type, bound->excess))
            error = 0;
        else if (isnan(error) && pmu_activity(interval->work.span) >= least_steady_activity)
            error = usual_error * fabs(whole);
        if (!(unexplained > standard_errors * error))
            continue;
        describe(model, bound, part, whole, &type->broken_bounds[i]);
        array_foreach (event, bound->excess->events, bound->excess->n_events)
            broken_by[*event] = &type->broken_bounds[i];
    }
}

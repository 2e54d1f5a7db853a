#include "exporter/metrics/custom_status.h"

#include <stdlib.h>

#include "exporter/metrics/custom_metric.h"

struct machine {
    const struct config *config;
    const struct pmu_health *health;
    const struct pmu_core_type_view *types;
    int n_types;
};

static bool is_enabled(const struct machine *machine, int counter)
{
    return machine->config->collectors & PMU_BIT(pmu_counter_collector(counter));
}

/* A counter that others hold, or that descriptors are short for, isn't lacking: has() would then
 * change the formula for that time. */
static bool type_lacks(const struct pmu_core_type_view *type, int counter, struct pmu_problem *why)
{
    bool planned_for = type->collectors & PMU_BIT(pmu_counter_collector(counter));
    if (!planned_for && type->model->counters[counter].formula)
        return false;
    return !pmu_plan_counts(type->plan, type->model, counter, why) &&
           !pmu_reason_may_pass(why->reason);
}

static bool has_counter(const void *context, int counter)
{
    const struct machine *machine = context;
    struct pmu_problem ignored;
    array_foreach (type, machine->types, machine->n_types)
        if (!type_lacks(type, counter, &ignored))
            return is_enabled(machine, counter);
    return false;
}

static void blame(struct custom_status *status, const struct pmu_problem *problem, const char *name)
{
    status->reason = pmu_reason_name(problem->reason);
    status->problem = problem->error;
    error_prefix(&status->problem, 0, "%.63s", name);
}

/* Each check notes the problem that it finds, and returns whether any CPU can still have a value.
 */
static bool check_flags(const struct machine *machine, struct custom_status *status)
{
    array_foreach (counter, status->formula->events, status->formula->n_events) {
        if (is_enabled(machine, *counter))
            continue;
        const char *collector = pmu_collector_name(pmu_counter_collector(*counter));
        status->reason = "disabled";
        error_set(&status->problem, 0, NULL, "%s: the collector %s is off",
                  counter_name(machine->config, *counter), collector);
        error_remedy(&status->problem, "give --collector.%s", collector);
        return false;
    }
    return true;
}

static bool check_type(const struct machine *machine, const struct pmu_core_type_view *type,
                       struct custom_status *status)
{
    array_foreach (counter, status->formula->events, status->formula->n_events) {
        struct pmu_problem why;
        if (!type_lacks(type, *counter, &why))
            continue;
        if (why.setting == PMU_SETTING_CATALOG)
            error_remedy(&why.error, "count the vendor's event with --event, or choose another "
                                     "counter with if(has(COUNTER), a, b)");
        blame(status, &why, counter_name(machine->config, *counter));
        cpuset_unite(&status->lacking, &type->core->cpus);
        return false;
    }
    return true;
}

static bool check_types(const struct machine *machine, struct custom_status *status)
{
    const char *lacking = NULL;
    bool any_counts = false;
    array_foreach (type, machine->types, machine->n_types) {
        if (check_type(machine, type, status))
            any_counts = true;
        else
            lacking = type->core_type;
    }
    if (any_counts && lacking) {
        error_prefix(&status->problem, 0, "no value for %s cores, nor for their nodes and the host",
                     lacking);
        error_remedy(&status->problem, "use the other CPUs' series, or measure only those with "
                                       "--cpus");
    }
    return any_counts;
}

/* If a collector that is up lacks something for good, it is another counter, or has been noted. */
static bool check_health(const struct machine *machine, struct custom_status *status)
{
    array_foreach (counter, status->formula->events, status->formula->n_events) {
        const struct pmu_health *health = &machine->health[pmu_counter_collector(*counter)];
        bool may_pass = pmu_reason_may_pass(health->problem.reason);
        if (!health->problem.reason || (health->up && (status->reason || !may_pass)))
            continue;
        blame(status, &health->problem, counter_name(machine->config, *counter));
        status->may_pass = may_pass;
        if (!health->up)
            return false;
    }
    return true;
}

/* Fails only if memory is short. */
static int resolve(const struct machine *machine, const struct custom_metric *metric,
                   struct custom_status *status)
{
    struct machine_facts facts = {has_counter, machine};
    array_foreach (type, machine->types, machine->n_types)
        facts.smt |= type->model->smt;
    int rc =
        custom_metric_compile(machine->config, metric, &facts, &status->formula, &status->problem);
    if (rc == -ENOMEM)
        return rc;
    if (!status->formula) {
        status->reason = pmu_reason_name(PMU_UNSUPPORTED);
        if (!rc)
            error_set(&status->problem, 0, NULL, "on this machine its formula comes down to none");
    } else if (check_flags(machine, status) && check_types(machine, status)) {
        status->up = check_health(machine, status);
    } else {
        free(status->formula);
        status->formula = NULL;
    }
    return 0;
}

struct custom_status *custom_statuses_new(const struct config *config,
                                          const struct status_machine *counted,
                                          const struct pmu_health health[PMU_COLLECTORS])
{
    struct machine machine = {config, health, counted->types, counted->n_types};
    struct custom_status *statuses = calloc(MAX(config->n_metrics, 1), sizeof(*statuses));
    for (int i = 0; statuses && i < config->n_metrics; i++) {
        if (resolve(&machine, &config->metrics[i], &statuses[i]) < 0) {
            custom_statuses_free(statuses, i);
            return NULL;
        }
    }
    return statuses;
}

void custom_statuses_free(struct custom_status *statuses, int count)
{
    array_foreach (status, statuses, count)
        free(status->formula);
    free(statuses);
}

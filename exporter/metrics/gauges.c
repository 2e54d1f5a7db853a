/* A scope's sums hold, for each collector, the seconds measured and the seconds covered. Then they
 * hold, for each gauge, the number of intervals added and the sum of each operand. */
#include "exporter/metrics/gauges.h"

#include <math.h>
#include <stdlib.h>

static const char all_slots[] =
    "topdown_slots.retiring + topdown_slots.bad_speculation + topdown_slots.frontend_bound + "
    "topdown_slots.backend_bound + "
    "if(has(topdown_slots.smt_contention), topdown_slots.smt_contention, 0)";

struct names {
    const bool *counted;
    const char *label;
};

static struct pmu_operand look_up(const void *context, const char *name)
{
    const struct names *names = context;
    if (!strcmp(name, "slots"))
        return (struct pmu_operand){OPERAND_TERM, .text = all_slots};
    int counter = pmu_counter_find(name);
    if (counter < 0 && names->label) {
        char member[128];
        snprintf(member, sizeof(member), "%s.%s", name, names->label);
        counter = pmu_counter_find(member);
    }
    if (counter < 0)
        return (struct pmu_operand){OPERAND_UNKNOWN};
    return (struct pmu_operand){OPERAND_EVENT, names->counted[counter], counter};
}

static int compile_next(struct gauges *gauges, const struct member *member, struct error *err)
{
    struct pmu_formula **formulas =
        reallocarray(gauges->formulas, gauges->count + 1, sizeof(void *));
    if (!formulas)
        return error_no_memory(err);
    gauges->formulas = formulas;
    struct names names = {gauges->counted, member->label};
    int rc = pmu_formula_compile(member->family->formula, look_up, &names, &formulas[gauges->count],
                                 err);
    if (rc < 0)
        return error_prefix(err, rc, "%s", member->family->key);
    gauges->n_sums += 1 + formulas[gauges->count++]->n_events;
    return 0;
}

int gauges_compile(struct gauges *gauges, const bool counted[CPU_COUNTERS], struct error *err)
{
    if (gauges->count && !memcmp(gauges->counted, counted, sizeof(gauges->counted)))
        return 0;
    gauges_free(gauges);
    memcpy(gauges->counted, counted, sizeof(gauges->counted));
    gauges->n_sums = 2 * PMU_COLLECTORS;
    int rc = 0;
    for (const struct member *member = gauges->members; !rc && member->family; member++)
        if (member->family->kind == GAUGE)
            rc = compile_next(gauges, member, err);
    if (rc < 0)
        gauges_free(gauges);
    return rc;
}

void gauges_free(struct gauges *gauges)
{
    for (int i = 0; i < gauges->count; i++)
        free(gauges->formulas[i]);
    free(gauges->formulas);
    gauges->formulas = NULL;
    gauges->count = 0;
}

void gauges_add(const struct gauges *gauges, double *sums, const double deltas[CPU_COUNTERS],
                const double coverage[PMU_COLLECTORS], double seconds)
{
    for (int i = 0; i < PMU_COLLECTORS; i++, sums += 2) {
        if (!isnan(coverage[i])) {
            sums[0] += seconds;
            sums[1] += coverage[i] * seconds;
        }
    }
    for (int i = 0; i < gauges->count; i++) {
        const struct pmu_formula *formula = gauges->formulas[i];
        if (pmu_formula_has_operands(formula, deltas)) {
            sums[0]++;
            for (int operand = 0; operand < formula->n_events; operand++)
                sums[1 + operand] += deltas[formula->events[operand]];
        }
        sums += 1 + formula->n_events;
    }
}

void gauges_evaluate(const struct gauges *gauges, const double *sums, double *values,
                     double coverage[PMU_COLLECTORS])
{
    for (int i = 0; i < PMU_COLLECTORS; i++, sums += 2)
        coverage[i] = sums[0] > 0 ? fmin(sums[1] / sums[0], 1) : NAN;
    for (int i = 0; i < gauges->count; i++) {
        const struct pmu_formula *formula = gauges->formulas[i];
        double operands[CPU_COUNTERS];
        for (int operand = 0; operand < formula->n_events; operand++)
            operands[formula->events[operand]] = sums[1 + operand];
        values[i] = sums[0] ? pmu_formula_evaluate(formula, operands, 1) : NAN;
        if (values[i] < 0) /* Noise can take a difference below zero. */
            values[i] = 0;
        sums += 1 + formula->n_events;
    }
}

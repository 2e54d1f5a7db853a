/* All that the CPUs of one core type share: model, plan and turns. */
#pragma once

#include "pmu/monitor/monitor.h"
#include "pmu/monitor/turns.h"

struct pmu_core_type_plan {
    struct pmu_core_type core; /* Its CPUs are those that are measured. */
    const char *core_type;     /* The value of that label. */
    struct pmu_model *model;

    uint32_t collectors, planned; /* Those asked for; those of which the plan counts anything. */
    bool *wanted;                 /* By counter. */
    struct pmu_request request;
    struct pmu_plan plan;
    struct pmu_turns turns;
    struct pmu_sampler_setup samplers[PMU_SAMPLERS];

    /* By counter: ESTIMATE if it is planned, MISSED if others hold its counters, else ABSENT. */
    struct pmu_value *expected;
    struct pmu_problem problems[PMU_COLLECTORS]; /* What the plan leaves out. */

    struct cpuset starved; /* CPUs on which a group didn't run in the last interval. */
};

/* Finds the model. Needs `core`. */
int pmu_core_type_plan_load(struct pmu_core_type_plan *type, const struct pmu_options *options,
                            struct error *err);

/* Makes, or makes again, the plan for those collectors by trial on `cpu`. */
int pmu_core_type_plan_make(struct pmu_core_type_plan *type, const struct pmu_options *options,
                            uint32_t collectors, int cpu, struct error *err);

void pmu_core_type_plan_free(struct pmu_core_type_plan *type);

/* Lower is better: fewer events left out, then fewer groups, then fewer without a pacer. */
long pmu_plan_cost(const struct pmu_plan *plan, const struct pmu_model *model);

/* All that the CPUs of one core type share: model, plan and round, and what is known of its events.
 */
#pragma once

#include "pmu/count/trial.h"
#include "pmu/estimate/work.h"
#include "pmu/monitor/options.h"
#include "pmu/turns/round.h"

struct pmu_core_type_plan {
    struct pmu_core_type core; /* Its CPUs are those that are measured. */
    int index;                 /* Among the machine's types. */
    const char *core_type;     /* The value of that label. */
    struct pmu_model *model;

    uint32_t collectors, planned; /* Those asked for; those of which the plan counts anything. */
    bool *wanted;                 /* By counter. */
    struct pmu_request request;
    struct pmu_plan plan;
    struct pmu_round round;

    /* By counter: ESTIMATE if it is planned, MISSED if others hold its counters, else ABSENT. */
    struct pmu_value *expected;
    struct pmu_problem problems[PMU_COLLECTORS]; /* What the plan leaves out. */
    bool samples_cgroups;
    const struct pmu_problem *samples_problem, *traces_problem; /* Of cgroups; NULL for none. */

    struct pmu_silence *silence;
    bool has_rehearsed;
    bool outdated;                     /* Events have been withdrawn or cleared since the plan. */
    struct pmu_problem *broken_bounds; /* For each of the model's, how it was last broken. */
    struct pmu_ibs_evidence ibs_evidence;
    struct pmu_spe_dialect spe_dialect;
    struct pmu_span while_busy; /* See pmu_work_was_missed(). */

    /* What others leave us. */
    struct cpuset starved;           /* CPUs on which a group didn't run in the last interval. */
    const struct pmu_core *unbacked; /* Where fewer counters advance than the plan uses, or NULL. */
    int free_counters;               /* By the latest census, or as wide as the plan. */
    struct pmu_census census;
};

/* Finds the model. Needs `core`. `earlier` is NULL, or that type in the last session, whose
 * findings are kept; those on events only with the same catalog. */
int pmu_core_type_plan_load(struct pmu_core_type_plan *type, const struct pmu_options *options,
                            const struct pmu_core_type_plan *earlier, bool same_catalog,
                            struct error *err);

/* Makes, or makes again, the plan for those collectors by trial on `cpu`. */
int pmu_core_type_plan_make(struct pmu_core_type_plan *type, const struct pmu_options *options,
                            uint32_t collectors, int cpu, struct error *err);

/* Call it once an interval's groups have been read. Counters that rest on an event which has proved
 * silent are expected no longer. */
void pmu_core_type_plan_judge(struct pmu_core_type_plan *type);

struct pmu_core_type_view pmu_core_type_plan_view(const struct pmu_core_type_plan *type);

void pmu_core_type_plan_free(struct pmu_core_type_plan *type);

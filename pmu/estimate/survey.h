/* Takes what one core's groups have counted, and gives each of its CPUs one estimate of each event
 * in each interval. It applies estimator.h, with the work of work.h, to the sets of sets.h.
 *
 * The sets that many groups count are estimated first, from the work. They include the
 * instructions, which are then a known of the others. A group that takes no turns of ours has one
 * turn, the whole interval, and if it ran all that time its counts are the estimates. */
#pragma once

#include "pmu/estimate/design_effect.h"
#include "pmu/estimate/sets.h"
#include "pmu/estimate/work.h"

struct pmu_surveyed_set {
    struct pmu_estimator *estimator;
    double enabled_ns, running_ns; /* In this interval. */
    struct pmu_knowns since;       /* For one that runs beside: `so_far` when it was last read. */

    /* Of the latest interval. */
    double coverage;
    bool has_estimates;
    bool is_direct; /* They are its own counts, scaled by time. */
    bool is_exact;  /* It was on throughout. */
    bool by_turn;   /* It was read after each turn, so its scatter is known. */
};

struct pmu_surveyed_cpu {
    struct pmu_surveyed_set *sets;
    struct pmu_work work;
    struct pmu_design_effect design_effect;
    struct pmu_knowns so_far; /* In all turns. */
    struct pmu_delta turn;    /* What the current turn's group has counted. */

    /* Of the latest interval. The arrays go by event, with NAN for none. */
    struct pmu_work_sums interval;
    double *estimates, *observed;           /* See estimator.h. */
    struct pmu_uncertainty of_instructions; /* Where they are a known. */
    bool starved;                           /* Some group was on and didn't run. */
};

struct pmu_survey {
    const struct pmu_event_sets *sets;
    struct pmu_surveyed_cpu *cpus; /* SMT siblings. */
    int n_cpus;
    bool by_work; /* Work ends the turns, and not the clock. The caller sets it between turns. */
};

/* False if memory is short. */
bool pmu_survey_init(struct pmu_survey *survey, const struct pmu_event_sets *sets, int n_cpus,
                     struct arena *arena);

void pmu_survey_begin_interval(struct pmu_survey *survey);

/* Takes a turn, or the part of it before or after an interval's end. The group was off for `gap_ns`
 * before. Returns the work that this stands for. */
double pmu_survey_add_part(struct pmu_survey *survey, int sibling, int group,
                           const struct pmu_delta *part, double gap_ns, bool pacer_is_sound);

/* A group's own events count only in whole turns: a part may hold only our own interrupts. */
void pmu_survey_end_turn(struct pmu_survey *survey, int group);

/* Leaves that time out, with the turn that it fell in. */
void pmu_survey_add_stop(struct pmu_survey *survey, double ns);

/* For the slots group and IBS, which have no pacer: takes what they have counted since the last
 * call, or with NULL only starts afresh. */
void pmu_survey_add_beside(struct pmu_survey *survey, int sibling, int group,
                           const struct pmu_delta *delta);

/* Takes each CPU's counts of a group without turns, in an interval of `span_ns`. */
void pmu_survey_add_steady(struct pmu_survey *survey, int group, const struct pmu_delta *deltas,
                           int64_t span_ns);

void pmu_survey_end_interval(struct pmu_survey *survey, int64_t span_ns);

/* A formula's result, or NAN, and the variance that one CPU's turns give to it, or NAN if that
 * can't be told. `values` are that CPU's estimates, or the sums of that many threads'. */
double pmu_survey_evaluate(const struct pmu_survey *survey, int sibling,
                           const struct pmu_formula *formula, const double *values, int threads,
                           double *variance);

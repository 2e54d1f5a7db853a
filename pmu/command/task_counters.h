/* A command's groups on one type of core, and their turns. */
#pragma once

#include "pmu/estimate/survey.h"
#include "pmu/monitor/core_type.h"

/* Start from {plan}. */
struct pmu_task_counters {
    struct pmu_core_type_plan *type;
    struct pmu_survey survey;
    struct pmu_shuffle shuffle;
    struct pmu_group **groups; /* As in the plan; NULL where one isn't open. */
    struct pmu_delta *steady;  /* What those without turns have counted in this run. */
    int turn;                  /* The group that has it, or -1. */
    double counted_ns;         /* The run's time on these cores, as far as groups have seen it. */
};

/* Once the plan is made. False if memory is short. */
bool pmu_task_counters_init(struct pmu_task_counters *counters);

/* They begin to count when that process next calls exec. Close them even after a failure. */
int pmu_task_counters_open(struct pmu_task_counters *counters, pid_t pid, struct error *err);
void pmu_task_counters_close(struct pmu_task_counters *counters);

void pmu_task_counters_next_turn(struct pmu_task_counters *counters);

/* To end a run: the first takes the last counts, and the second has the survey make its estimates
 * for that much time on these cores. */
void pmu_task_counters_stop(struct pmu_task_counters *counters);
void pmu_task_counters_estimate(struct pmu_task_counters *counters, double ns);

/* As pmu_group_read(), of a group that tasks inherit. */
int pmu_task_group_read(struct pmu_group *group, struct pmu_delta *out);

/* Counts one command, its threads and its children, over one run or several. Not thread-safe.
 *
 * It has the monitor's plan and survey, with the command's CPU time in place of a CPU's, and a run
 * in place of an interval. System-wide events would leave a task's next to no time, so its groups
 * are pinned. Only one pinned group fits, so we give the turns: by the clock, in shuffled rounds
 * that grow longer with the run. */
#pragma once

#include "pmu/monitor/monitor.h"

struct pmu_meter;

/* Plans on the calling thread. Fails as pmu_monitor_new() does, or if the kernel refuses all. */
int pmu_meter_new(const struct pmu_options *options, struct pmu_meter **out, int *bad_custom,
                  struct error *err);
void pmu_meter_free(struct pmu_meter *meter); /* Accepts NULL. */

/* Whether the kernel lets us see no more than that. */
bool pmu_meter_is_user_mode(const struct pmu_meter *meter);

/* The run begins when that process next calls exec. */
int pmu_meter_attach(struct pmu_meter *meter, pid_t pid, struct error *err);

/* How long the turn should last in a run of that age; INT64_MAX if there are no turns. */
int64_t pmu_meter_turn_ns(struct pmu_meter *meter, int64_t elapsed_ns);
void pmu_meter_next_turn(struct pmu_meter *meter);

/* Ends the run, and returns its CPU time. Unless it `counts`, it is left out of the mean.
 * `charged_ns` is the CPU time that wait4() gave. */
int64_t pmu_meter_detach(struct pmu_meter *meter, bool counts, int64_t charged_ns);

/* Gives the options' observer the mean of all runs, each type of core as one CPU. */
void pmu_meter_report(struct pmu_meter *meter, int64_t span_ns,
                      struct pmu_health health[PMU_COLLECTORS]);

/* The relative standard error of a counter's mean. The report has those of the rates. */
double pmu_meter_error(const struct pmu_meter *meter, int counter);

/* Returns how many types of core there are. */
int pmu_meter_core_types(const struct pmu_meter *meter,
                         struct pmu_core_type_view views[PMU_MAX_CORE_TYPES]);

bool pmu_meter_has_several_nodes(const struct pmu_meter *meter);

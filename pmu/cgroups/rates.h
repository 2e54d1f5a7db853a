/* What a workload counts in a nanosecond of CPU time, going by those of its runs that were seen. */
#pragma once

#include "pmu/monitor/monitor.h"

/* Start from {0}. */
struct pmu_rates {
    struct pmu_type_rates *types[PMU_MAX_CORE_TYPES]; /* NULL for one that it wasn't seen on. */
    double sampled[CGROUP_COUNTERS];                  /* Software events in this interval. */
};

/* Each type of core in this interval. */
struct pmu_traced_types {
    int count;
    struct pmu_traced_type {
        const struct pmu_traced_events *events;
        int cpus;
        double runs_ns; /* The time that all runs stand for. */
    } types[PMU_MAX_CORE_TYPES];
};

/* For one counter. */
struct pmu_rate {
    double per_ns;   /* Over all of its CPU time. What is unknown adds nothing. */
    double unknown;  /* The share of that time for which no rate is known. */
    double operand;  /* Per nanosecond, for ratios; NAN if much of the time has no rate. */
    double in_runs;  /* In proportion to its count in this interval, going by the runs alone. */
    double seen_ns;  /* By the event that saw least; 0 until each has been seen anew. */
    double evidence; /* The same in runs, of which a long one counts as many. */
};

/* These lose what they are given if memory is short. Moving leaves `from` empty. */
void pmu_rates_add_run(struct pmu_rates *rates, const struct pmu_cgroup_run *run);
void pmu_rates_move(struct pmu_rates *to, struct pmu_rates *from);

/* Ends the interval, and gives the rate of each hardware counter. */
void pmu_rates_end_interval(struct pmu_rates *rates, const struct pmu_traced_types *traced,
                            struct pmu_rate out[CGROUP_COUNTERS]);

/* Forgets earlier intervals, for when the columns have changed. */
void pmu_rates_forget(struct pmu_rates *rates);
void pmu_rates_free(struct pmu_rates *rates);

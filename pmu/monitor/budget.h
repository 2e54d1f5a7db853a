/* Keeps the monitor under 5% of one CPU. After each interval it works out how far apart a core's
 * turns must be. Where many cores turn busy at once, their turns wait until there is credit. */
#pragma once

#include "pmu/base/macros.h"

/* Start from {0}, which limits nothing. */
struct pmu_budget {
    bool enabled;
    double share;        /* Of one CPU, for turns. */
    double credit_ns;    /* CPU time that turns may take at once. */
    int64_t at_ns;       /* When that was so. */
    int64_t cpu_ns;      /* The thread's CPU time then. */
    double turns_cpu_ns; /* In this interval. */
    double turn_cost_ns; /* For one core, in the latest interval that had turns. */
};

void pmu_budget_start(struct pmu_budget *budget);

/* Charges the CPU time since the last call to the turns. Costs a system call. */
void pmu_budget_charge(struct pmu_budget *budget);

/* Leaves out the CPU time since the last call, and returns it. */
int64_t pmu_budget_skip(struct pmu_budget *budget);

bool pmu_budget_is_short(const struct pmu_budget *budget);

/* When there is credit again, by kernel_now_ns(). */
int64_t pmu_budget_ready_ns(const struct pmu_budget *budget);

/* `other_share` is what the interval's end took of a CPU. Whatever they cost, turns may be taken at
 * `least_rate` a nanosecond. */
void pmu_budget_end_interval(struct pmu_budget *budget, double turns, double other_share,
                             double least_rate);

/* The time between a core's turns that the budget allows, if that many cores take them. */
double pmu_budget_spacing_ns(const struct pmu_budget *budget, double cores);

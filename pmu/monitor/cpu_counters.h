/* The open groups of one CPU. */
#pragma once

#include "pmu/monitor/core_type_plan.h"

struct pmu_cpu_counters {
    struct pmu_cpu place;
    struct pmu_core_type_plan *type;
    int siblings; /* Measured CPUs of its core, which stand together in an array. */

    struct pmu_group **groups; /* As in the plan; NULL where one isn't open. */
    struct pmu_sampler *samplers[PMU_SAMPLERS];
    int failure; /* The first -errno of a switch, which spoils the interval. */

    double *rates; /* By event, for pmu_estimate(). */
    uint8_t *gaps; /* By counter, and one more for the latency: intervals without an estimate. */
    double busy_total, busy_seconds; /* According to the scheduler: ever, and in this interval. */
    double suspect_seconds;          /* Busy without a sign of it in the counters, in a row. */
};

/* Needs `place` and `type`. Opens all that it can; returns the first failure, described in `why`.
 */
int pmu_cpu_counters_open(struct pmu_cpu_counters *cpu, struct pmu_problem *why);

/* Accepts a CPU that is closed or half open. */
void pmu_cpu_counters_close(struct pmu_cpu_counters *cpu);

/* Brings the groups of a core's CPUs into line with the current turn. With `only_changes`
 * it trusts that they are in line with the previous one. */
void pmu_core_take_turn(struct pmu_cpu_counters *siblings, bool only_changes);

/* Switches off all that uses the core's counters, until the next interval. */
void pmu_core_switch_off(struct pmu_cpu_counters *siblings);

/* Intel's Top-Down metrics are 8-bit shares of the slots since the last read while they were on.
 * Left unread, later work is rounded away. */
void pmu_cpu_counters_refresh_slots(const struct pmu_cpu_counters *cpu);

/* Drains the rings and corrects the periods; of a sampler that takes turns, once a round. */
void pmu_cpu_counters_poll_samplers(struct pmu_cpu_counters *cpu, int64_t now_ns,
                                    bool interval_ends);

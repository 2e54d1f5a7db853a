/* The open groups of one CPU. */
#pragma once

#include "pmu/turns/round.h"

/* Start from {round, id, node}. */
struct pmu_cpu_counters {
    struct pmu_round *round;
    int id, node;

    struct pmu_group **groups; /* As in the plan, and NULL where one isn't open; or NULL. */
    bool lacks_groups;
    struct pmu_sampler *samplers[PMU_SAMPLERS];
    struct pmu_overflows overflows;
    struct pmu_traces traces;
    bool dead; /* A group couldn't be switched or read, which spoils the interval. */

    uint32_t *common;  /* By group: the members that were common in its last turn with work. */
    int64_t silent_ns; /* When such a member first had no count; 0 if none since it was cleared. */
};

/* These two open all that they can, switched off. They return the first failure, described in
 * `why`. The first opens what needs the core's counters, and overflows make `watch` ready with that
 * tag. The second opens the rest, or takes it as it is from `earlier`, which may be NULL. */
int pmu_cpu_counters_open(struct pmu_cpu_counters *cpu, int watch, int tag, struct arena *arena,
                          struct pmu_problem *why);
int pmu_cpu_counters_open_always_on(struct pmu_cpu_counters *cpu, struct pmu_cpu_counters *earlier,
                                    struct pmu_problem *why);

/* Accepts a CPU that is closed or half open. */
void pmu_cpu_counters_close(struct pmu_cpu_counters *cpu, bool keeps_always_on);

void pmu_cpu_counters_close_sampler(struct pmu_cpu_counters *cpu, enum pmu_sampler_id id);

/* These do nothing to a group that isn't open, and note a failure in `dead`. The delta is then 0.
 */
void pmu_cpu_counters_switch(struct pmu_cpu_counters *cpu, int group, bool on);
void pmu_cpu_counters_read(struct pmu_cpu_counters *cpu, int group, struct pmu_delta *out);

/* Drains the samplers' rings. Where there are turns, correct their periods only between rounds. */
void pmu_cpu_counters_drain(struct pmu_cpu_counters *cpu, bool corrects_periods);

/* The same for SPE's ring, which the other leaves alone, as this interrupts the CPU. */
void pmu_cpu_counters_flush(struct pmu_cpu_counters *cpu);

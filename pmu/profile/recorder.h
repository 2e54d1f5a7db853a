/* Turns the kernel's records into stored stacks of modules and offsets. Not thread-safe. */
#pragma once

#include "pmu/profile/cgroups.h"
#include "pmu/profile/hit_queue.h"
#include "pmu/profile/processes.h"
#include "pmu/profile/store.h"
#include "pmu/profile/timer_sampler.h"

struct pmu_recorder {
    bool exclude_guests;
    struct pmu_modules modules;
    struct pmu_processes processes;
    struct pmu_cgroups cgroups;
    struct pmu_store stores[PMU_SAMPLERS];
    struct pmu_sample_counts counts[CPUSET_SIZE]; /* Any thread may use these. */
};

/* `paths` must outlive the result, which is NULL if memory is short. */
struct pmu_recorder *pmu_recorder_new(const struct pmu_paths *paths);
void pmu_recorder_free(struct pmu_recorder *recorder); /* Accepts NULL. */

pmu_record_visitor pmu_recorder_add_record; /* Its context is the recorder. */

/* The records up to the hit's time must have been added. */
void pmu_recorder_add_hit(struct pmu_recorder *recorder, const struct pmu_hit *hit);

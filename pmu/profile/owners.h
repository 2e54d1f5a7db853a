/* The process and the cgroup of a thread, for samples that name only the thread, as SPE's do. Forks
 * and the timer's samples keep it up to date; /proc fills the gaps. Not thread-safe. */
#pragma once

#include "pmu/base/file.h"
#include "pmu/profile/cache.h"
#include "pmu/profile/hit_queue.h"

struct pmu_owners {
    struct pmu_cache by_thread;
    const struct pmu_paths *paths;
    bool is_needed;     /* Until the first such sample, nothing is kept. */
    bool shares_ids;    /* We are in the PID namespace whose ids the hardware records. */
    bool met_no_thread; /* Some sample didn't even name that. */
};

void pmu_owners_init(struct pmu_owners *owners, const struct pmu_paths *paths);

/* A cgroup of 0 isn't known. */
void pmu_owners_add(struct pmu_owners *owners, uint32_t tid, uint32_t pid, uint64_t cgroup,
                    int64_t time);

/* Gives a hit its `pid` and `cgroup`, as far as they can be told. */
void pmu_owners_complete(struct pmu_owners *owners, struct pmu_hit *hit);

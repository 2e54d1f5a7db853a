/* The names of threads other than a process's first. Records keep them up to date; /proc fills the
 * gaps. Not thread-safe. */
#pragma once

#include "pmu/profile/cache.h"

struct pmu_threads {
    struct pmu_cache by_id;
    const char *procfs;
};

void pmu_threads_init(struct pmu_threads *threads, const char *procfs);

void pmu_threads_name(struct pmu_threads *threads, uint32_t tid, const char *name, int64_t time);

/* "" if it isn't known. What was learnt before `doubtful_before` is read again. The name lasts
 * until the next call. */
const char *pmu_threads_find(struct pmu_threads *threads, uint32_t pid, uint32_t tid,
                             int64_t doubtful_before);

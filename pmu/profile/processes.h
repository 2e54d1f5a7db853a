/* Which program each process id ran, and when, so that a late sample still finds its own. Records
 * keep it up to date, in the order of their times; /proc fills the gaps. Not thread-safe. */
#pragma once

#include "pmu/profile/modules.h"
#include "pmu/profile/stacks.h"

/* A process from one fork or exec to the next. */
struct pmu_image {
    struct pmu_image *older;
    int64_t since, exited; /* `exited` is 0 until then. */
    int64_t checked;       /* When it was last known to be right. */
    uint32_t live_thread;  /* If its main thread has ended, one under which /proc still shows it. */
    bool is_replaced;      /* By a newer one. */
    char name[PMU_NAME_SIZE];
    size_t n_mappings;
    struct pmu_mapping *mappings; /* Later ones hide earlier ones. */
};

struct pmu_processes {
    struct pmu_cache by_pid;
    struct pmu_modules *modules;
    int64_t missed_before;   /* Records from before this time may have been missed. */
    bool has_unwatched_cpus; /* Then any record may be missed. */
    int64_t denied;          /* When the mappings of a sampled process were last refused. */
};

void pmu_processes_init(struct pmu_processes *processes, struct pmu_modules *modules);

/* Learns the processes that run now, as far as there is room. */
void pmu_processes_scan(struct pmu_processes *processes);

void pmu_processes_fork(struct pmu_processes *processes, uint32_t pid, uint32_t parent,
                        int64_t time);
void pmu_processes_name(struct pmu_processes *processes, uint32_t pid, const char *name,
                        bool is_exec, int64_t time);
void pmu_processes_map(struct pmu_processes *processes, uint32_t pid,
                       const struct pmu_mapping *mapping);
void pmu_processes_exit(struct pmu_processes *processes, uint32_t pid, int64_t time);

/* Forgets the processes that exited before `time`. */
void pmu_processes_expire(struct pmu_processes *processes, int64_t time);

/* What `pid` ran at `time`, or NULL. Valid until the next call. An `ip` other than 0 is known to be
 * mapped, so /proc is read again if it is in no known mapping. */
struct pmu_image *pmu_processes_find(struct pmu_processes *processes, uint32_t pid, int64_t time,
                                     uint64_t ip);

struct pmu_mapping *pmu_image_find_mapping(const struct pmu_image *image, uint64_t address,
                                           int64_t time);

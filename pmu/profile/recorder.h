/* Turns the kernel's records into stored stacks of modules and offsets. Not thread-safe. */
#pragma once

#include "pmu/machine/memory_nodes.h"
#include "pmu/profile/cgroups.h"
#include "pmu/profile/data_maps.h"
#include "pmu/profile/fault_sampler.h"
#include "pmu/profile/hit_queue.h"
#include "pmu/profile/owners.h"
#include "pmu/profile/processes.h"
#include "pmu/profile/store.h"
#include "pmu/profile/threads.h"
#include "pmu/profile/timer_sampler.h"

/* The waits that a sample of PMU_OFF_CPU stands for. The times are 0 for one that goes on. */
struct pmu_wait_span {
    uint64_t site;
    int64_t first_ns, last_ns;
};

/* A sample whose stack waits to be unwound. The copy is a secret, and is never stored. */
struct pmu_copied_sample {
    STAILQ_ENTRY(pmu_copied_sample) next;
    struct pmu_hit hit;
    struct pmu_wait_span span;
    struct pmu_whole_stack by_frame_pointers;
    uint32_t n_chain;
    uint64_t chain[PMU_UNWIND_DEPTH]; /* The return addresses that the kernel found. */
    struct pmu_stack_copy stack;
};

struct pmu_recorder {
    bool exclude_guests;
    struct pmu_modules modules;
    struct pmu_processes processes;
    struct pmu_threads threads;
    struct pmu_owners owners;
    struct pmu_cgroups cgroups;
    struct pmu_data_maps data_maps;
    struct pmu_cache contended_lines;
    struct pmu_memory_nodes memory_nodes;
    struct {
        uint16_t node, core; /* The node plus 1, and the core's first CPU plus 1; 0 if unknown. */
    } places[CPUSET_SIZE];
    struct pmu_store stores[PMU_SAMPLERS];
    struct pmu_store unwound[PMU_SAMPLERS]; /* Again, those samples that were unwound. */
    struct pmu_waits *waits; /* The profiler's; NULL unless it records PMU_OFF_CPU. */
    STAILQ_HEAD(, pmu_copied_sample) copies;
    size_t n_copies;
    struct pmu_sample_counts counts[CPUSET_SIZE]; /* Any thread may use these. */
};

/* `paths` must outlive the result, which is NULL if memory is short. */
struct pmu_recorder *pmu_recorder_new(const struct pmu_paths *paths);
void pmu_recorder_free(struct pmu_recorder *recorder); /* Accepts NULL. */

/* Gives up an event's seconds before that one. */
void pmu_recorder_expire(struct pmu_recorder *recorder, int event, int64_t first_second);

/* Learns where the CPUs and the memory are. */
void pmu_recorder_read_machine(struct pmu_recorder *recorder, const struct pmu_paths *paths);

/* Their context is the recorder. */
pmu_record_visitor pmu_recorder_add_record;
pmu_fault_visitor pmu_recorder_add_fault;

/* The records up to the hit's time must have been added. */
void pmu_recorder_add_hit(struct pmu_recorder *recorder, const struct pmu_hit *hit);

/* Makes a hit's stack from the kernel's call chain, and stores nothing. */
void pmu_recorder_describe(struct pmu_recorder *recorder, const struct pmu_hit *hit,
                           const uint64_t *chain, size_t length, struct pmu_whole_stack *whole);

/* Queues a sample that has registers for unwinding, and returns it. NULL if there is no room. */
struct pmu_copied_sample *pmu_recorder_queue_copy(struct pmu_recorder *recorder,
                                                  const struct pmu_hit *hit,
                                                  const struct pmu_sample *sample,
                                                  const struct pmu_whole_stack *whole);

/* Gives the caller the copy that has waited longest, to free. NULL if there is none. */
struct pmu_copied_sample *pmu_recorder_take_copy(struct pmu_recorder *recorder);

/* Ends a stack with the frame that says it is cut short, if need be in place of its outermost. */
void pmu_mark_truncated(struct pmu_whole_stack *whole);

/* Turns a program's address and its return addresses into frames, up to the first that is in no
 * mapping. Returns their number. */
size_t pmu_recorder_locate(struct pmu_recorder *recorder, const struct pmu_hit *hit,
                           const uint64_t *addresses, size_t count, struct pmu_frame *frames);

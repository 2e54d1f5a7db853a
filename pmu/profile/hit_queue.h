/* Passes hardware samples to the profiler's thread, without waiting for any work on them.
 * When a burst is too big, a random part is kept and weighs that much more. */
#pragma once

#include <pthread.h>

#include "pmu/base/buffer.h"
#include "pmu/profile/stacks.h"
#include "pmu/sample/ring.h"
#include "pmu/sample/sources.h"

/* A sample, reduced to what a profile needs. */
struct pmu_hit {
    int64_t time;
    uint64_t ip, cgroup;
    double weight;
    uint32_t pid, tid;
    uint16_t cpu;
    uint8_t event;
    bool in_guest, lacks_process;

    /* Of the access, as far as the event has them. The addresses are secrets. */
    uint64_t address, physical_address;
    uint32_t cycles;
    uint8_t source, sign;
    bool writes;
};

/* The kernel says 0 for a process outside our PID namespace, and -1 for one that is nearly gone. */
static inline bool pmu_is_visible(uint32_t pid)
{
    return (int32_t)pid > 0;
}

static inline bool pmu_is_in_kernel(uint64_t address)
{
    return address >> 63;
}

struct pmu_hit pmu_hit_from(enum pmu_sampler_id event, int cpu, const struct pmu_sample *sample);

/* Start from {PTHREAD_MUTEX_INITIALIZER}. */
struct pmu_hit_queue {
    pthread_mutex_t lock;
    struct buffer hits;
    unsigned halvings, random;
    _Atomic uint64_t lost[PMU_SAMPLERS]; /* By event. Any thread may add to these, or take them. */
};

void pmu_hit_queue_add(struct pmu_hit_queue *queue, struct pmu_hit hit,
                       struct pmu_sample_counts *counts);

/* Empties the queue, and gives the caller its array of hits to free. */
struct buffer pmu_hit_queue_take(struct pmu_hit_queue *queue);

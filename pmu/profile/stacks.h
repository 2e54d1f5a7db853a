/* Weighted call stacks in a fixed amount of memory. Start from {0}. Not thread-safe.
 *
 * When it is full, equal stacks are merged, and so are those that go on at an even rate from one
 * step of time to the next. If that is not enough, light stacks are pooled: one is chosen at
 * random, in proportion to its weight, and gets the weight of all. So the total stays exact, and no
 * share is biased. Pools are of neighbours in process, cgroup and time, so those keep their own
 * weights best. */
#pragma once

#include "pmu/base/macros.h"
#include "pmu/profile/access.h"

enum { PMU_NAME_SIZE = 16, PMU_MAX_DEPTH = 128 };

/* The keys of modules that have no mapping. A stack that is cut short ends in a frame of
 * PMU_MODULE_TRUNCATED. */
enum { PMU_MODULE_UNKNOWN, PMU_MODULE_KERNEL, PMU_MODULE_TRUNCATED, PMU_MODULE_GUEST };

/* What became of one CPU's samples. Any thread may read and add. */
struct pmu_sample_counts {
    _Atomic uint64_t taken, lost;
};

struct pmu_stack {
    double weight;
    uint32_t samples;
    uint16_t cpu;
    bool has_access;
    uint8_t depth;
    char process[PMU_NAME_SIZE], thread[PMU_NAME_SIZE];
    uint64_t cgroup;
    uint32_t pid;
    uint16_t step, steps; /* Its weight is even over these steps of its profile's time. */
    double variance;      /* Of the weight, as an estimate from samples. */
};

struct pmu_stacks {
    char *data;
    size_t size, capacity;
    uint64_t random;
    uint64_t n_lost; /* The samples that were pooled away. */
};

/* A stack with room for its frames and an access. */
struct pmu_whole_stack {
    struct pmu_stack stack;
    struct pmu_frame frames[PMU_MAX_DEPTH];
    char room[sizeof(struct pmu_access)];
};

/* The frames follow the stack in memory, innermost first. */
static inline const struct pmu_frame *pmu_stack_frames(const struct pmu_stack *stack)
{
    return (const struct pmu_frame *)(stack + 1);
}

/* An access follows the frames, so it must be set again when their number changes. */
static inline struct pmu_access pmu_stack_access(const struct pmu_stack *stack)
{
    struct pmu_access access = {0};
    if (stack->has_access)
        memcpy(&access, pmu_stack_frames(stack) + stack->depth, sizeof(access));
    return access;
}

/* The stack must be a whole one, or have an access already. */
void pmu_stack_set_access(struct pmu_stack *stack, struct pmu_access access);

/* Copies a stack with at most `max_depth` of its frames, and those parts of its access. */
void pmu_stack_copy(struct pmu_whole_stack *copy, const struct pmu_stack *stack, int max_depth,
                    unsigned access_parts);

int pmu_frame_compare(const void *left, const void *right);

/* Copies a stack, staying within `limit` bytes, which is 8 KiB or more. Samples that are pooled
 * away are added to `counts`, by CPU, unless that is NULL. False if memory is short. */
bool pmu_stacks_add(struct pmu_stacks *stacks, const struct pmu_stack *stack, size_t limit,
                    struct pmu_sample_counts *counts);

/* Adds a stack whose weight is even from `start` to `end`, which count in steps, as far as that is
 * within the first `n_steps`. A single sample counts at the end. Otherwise as pmu_stacks_add(). */
bool pmu_stacks_spread(struct pmu_stacks *stacks, struct pmu_whole_stack *whole, double start,
                       double end, int n_steps, size_t limit);

/* Merges and pools until they take at most `size` bytes, and frees the rest. */
bool pmu_stacks_thin(struct pmu_stacks *stacks, size_t size, struct pmu_sample_counts *counts);

/* The stack after `previous`, or the first after NULL. NULL at the end. */
const struct pmu_stack *pmu_stacks_next(const struct pmu_stacks *stacks,
                                        const struct pmu_stack *previous);

#define pmu_stacks_foreach(each, stacks)                                                           \
    for (struct pmu_stack * (each) = NULL; ((each) = (void *)pmu_stacks_next(stacks, each));)

/* Makes `some` of the samples stand for `all`: each process's stacks are scaled to its whole
 * weight, and a process that has none gets those in `all`. False if memory is short. */
bool pmu_stacks_stand_for(struct pmu_stacks *some, const struct pmu_stacks *all, size_t limit);

void pmu_stacks_free(struct pmu_stacks *stacks);

#include "pmu/profile/store.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "pmu/base/macros.h"

void pmu_store_add(struct pmu_store *store, int64_t time_ns, const struct pmu_stack *stack,
                   struct pmu_sample_counts *tallies)
{
    int64_t number = time_ns / NS_PER_SECOND;
    struct pmu_second *second = &store->seconds[(uint64_t)number % COUNT_OF(store->seconds)];
    if (second->number < number) {
        pmu_stacks_free(&second->stacks);
        *second = (struct pmu_second){number, {.random = time_ns}};
    }
    store->newest_ns = MAX(store->newest_ns, time_ns);
    if (second->number != number ||
        !pmu_stacks_add(&second->stacks, stack, store->second_limit, tallies))
        tallies[stack->cpu].lost += stack->samples;
}

static bool is_process(const struct pmu_stack *stack, const char *process)
{
    /* The kernel cuts names short; the user need not. */
    if (strncmp(stack->process, process, PMU_NAME_SIZE - 1) == 0)
        return true;
    return !process[strspn(process, "0123456789")] && strtoull(process, NULL, 10) == stack->pid;
}

/* The kernel's threads for one CPU have names like ksoftirqd/3, and ids that can be guessed. */
static void hide_cpu(struct pmu_stack *stack)
{
    char *slash = memchr(stack->process, '/', PMU_NAME_SIZE);
    if (!slash)
        return;
    memset(slash + 1, 0, stack->process + PMU_NAME_SIZE - (slash + 1));
    stack->pid = 0;
}

/* Leaves out what the selection doesn't tell apart, so that more stacks merge. */
static bool add_selected(struct pmu_stacks *out, const struct pmu_stack *stack,
                         const struct pmu_frame *frames, const struct pmu_selection *selection,
                         size_t limit)
{
    struct pmu_whole_stack copy;
    copy.stack = *stack;
    copy.stack.pid = 0;
    copy.stack.cgroup = selection->keep_cgroups ? stack->cgroup : 0;
    copy.stack.depth = MIN(stack->depth, selection->max_depth);
    memcpy(copy.frames, frames, copy.stack.depth * sizeof(*copy.frames));
    return pmu_stacks_add(out, &copy.stack, limit, NULL);
}

int64_t pmu_store_select(const struct pmu_store *store, const struct pmu_selection *selection,
                         struct pmu_stacks *out, size_t limit)
{
    int64_t first = selection->end_ns / NS_PER_SECOND - selection->seconds, samples = 0;
    for (size_t i = 0; i < COUNT_OF(store->seconds); i++) {
        const struct pmu_stacks *stacks = &store->seconds[i].stacks;
        if (store->seconds[i].number < first)
            continue;
        for (const struct pmu_stack *stack = NULL; (stack = pmu_stacks_next(stacks, stack));) {
            struct pmu_stack shown = *stack;
            if (selection->hide_cpus)
                hide_cpu(&shown);
            if (selection->process && !is_process(&shown, selection->process))
                continue;
            if (!add_selected(out, &shown, pmu_stack_frames(stack), selection, limit))
                return -ENOMEM;
            samples += stack->samples;
        }
    }
    return samples;
}

void pmu_store_expire(struct pmu_store *store, int64_t end_ns)
{
    for (size_t i = 0; i < COUNT_OF(store->seconds); i++)
        if (store->seconds[i].number < end_ns / NS_PER_SECOND - PMU_STORE_SECONDS)
            pmu_stacks_free(&store->seconds[i].stacks);
}

#include "pmu/profile/store.h"

#include "pmu/base/parse.h"

/* NULL if that second has been given up or overwritten. */
static struct pmu_second *find_second(struct pmu_store *store, int64_t time_ns)
{
    int64_t number = pmu_store_second(store, time_ns);
    if (number < store->first_second)
        return NULL;
    struct pmu_second *second = &store->seconds[(uint64_t)number % COUNT_OF(store->seconds)];
    if (second->number < number) {
        pmu_stacks_free(&second->stacks);
        *second = (struct pmu_second){number, {.random = time_ns}};
    }
    return second->number == number ? second : NULL;
}

void pmu_store_add_loss(struct pmu_store *store, int64_t time_ns, uint64_t samples)
{
    struct pmu_second *second = samples ? find_second(store, time_ns) : NULL;
    if (second)
        second->stacks.n_lost += samples;
}

void pmu_store_add_throttle(struct pmu_store *store, int64_t time_ns)
{
    struct pmu_second *second = find_second(store, time_ns);
    if (second)
        second->coverage.of[PMU_THROTTLED]++;
}

/* Where a stretch of time begins, as far as the store can hold it. */
static int64_t clip_start(const struct pmu_store *store, int64_t start_ns, int64_t end_ns)
{
    int64_t first = pmu_last_seconds(store, end_ns, PMU_STORE_SECONDS).from;
    return MAX(start_ns, pmu_store_start_ns(store, MAX(first, store->first_second)));
}

static int64_t end_of_second(const struct pmu_store *store, int64_t time_ns, int64_t end_ns)
{
    return MIN(pmu_store_start_ns(store, pmu_store_second(store, time_ns) + 1), end_ns);
}

void pmu_store_cover(struct pmu_store *store, enum pmu_coverage_kind kind, int64_t start_ns,
                     int64_t end_ns, double rate)
{
    for (int64_t from = clip_start(store, start_ns, end_ns), to; from < end_ns; from = to) {
        to = end_of_second(store, from, end_ns);
        struct pmu_second *second = find_second(store, from);
        if (second)
            second->coverage.of[kind] += rate * (double)(to - from) / NS_PER_SECOND;
    }
}

/* NULL if it holds nothing. */
static const struct pmu_second *peek(const struct pmu_store *store, int64_t number)
{
    const struct pmu_second *second = &store->seconds[(uint64_t)number % COUNT_OF(store->seconds)];
    return second->number == number && number >= store->first_second ? second : NULL;
}

struct pmu_coverage pmu_store_coverage(const struct pmu_store *store, struct pmu_range range)
{
    struct pmu_coverage sum = {0};
    for (int64_t number = range.from; number < range.until; number++) {
        const struct pmu_second *second = peek(store, number);
        for (int kind = 0; second && kind < PMU_COVERAGE_KINDS; kind++)
            sum.of[kind] += second->coverage.of[kind];
        sum.of[PMU_LOST] += second ? (double)second->stacks.n_lost : 0;
    }
    return sum;
}

static void add(struct pmu_store *store, int64_t time_ns, const struct pmu_stack *stack,
                struct pmu_sample_counts *counts)
{
    struct pmu_second *second = find_second(store, time_ns);
    store->newest_ns = MAX(store->newest_ns, time_ns);
    if (second && pmu_stacks_add(&second->stacks, stack, store->second_limit, counts))
        return;
    pmu_store_add_loss(store, time_ns, stack->samples);
    if (counts)
        counts[stack->cpu].lost += stack->samples;
}

void pmu_store_add(struct pmu_store *store, int64_t time_ns, const struct pmu_stack *stack,
                   struct pmu_sample_counts *counts)
{
    struct pmu_whole_stack sample;
    pmu_stack_copy(&sample, stack, PMU_MAX_DEPTH, PMU_WHOLE_ACCESS);
    sample.stack.variance = stack->weight * stack->weight; /* As of a Poisson process. */
    add(store, time_ns, &sample.stack, counts);
}

void pmu_store_spread(struct pmu_store *store, int64_t start_ns, int64_t end_ns,
                      const struct pmu_stack *stack)
{
    struct pmu_whole_stack part;
    pmu_stack_copy(&part, stack, PMU_MAX_DEPTH, PMU_WHOLE_ACCESS);
    for (int64_t from = clip_start(store, start_ns, end_ns), to; from < end_ns; from = to) {
        to = end_of_second(store, from, end_ns);
        part.stack.weight = stack->weight * (double)(to - from) / (double)(end_ns - start_ns);
        part.stack.samples = to == end_ns ? stack->samples : 0;
        add(store, from, &part.stack, NULL);
    }
}

static bool is_process(const struct pmu_stack *stack, const char *process)
{
    uint64_t pid;
    /* The kernel cuts names short, but the user may give the whole name. */
    return strncmp(stack->process, process, PMU_NAME_SIZE - 1) == 0 ||
           (parse_unsigned(process, UINT32_MAX, &pid) && pid == stack->pid);
}

static bool is_any_process(const struct pmu_stack *stack, const struct pmu_filter *processes)
{
    if (!processes || !processes->count)
        return true;
    for (size_t i = 0; i < processes->count; i++)
        if (is_process(stack, processes->values[i]))
            return true;
    return false;
}

static bool is_any_thread(const struct pmu_stack *stack, const struct pmu_filter *threads)
{
    if (!threads || !threads->count)
        return true;
    for (size_t i = 0; i < threads->count; i++)
        if (strncmp(stack->thread, threads->values[i], PMU_NAME_SIZE - 1) == 0)
            return true;
    return false;
}

/* Returns whether the name had a "/". */
static bool cut_after_slash(char name[PMU_NAME_SIZE])
{
    char *slash = memchr(name, '/', PMU_NAME_SIZE);
    if (slash)
        memset(slash + 1, 0, name + PMU_NAME_SIZE - (slash + 1));
    return slash;
}

/* The kernel's threads for one CPU have names like ksoftirqd/3, and ids that can be guessed. */
static void hide_cpu(struct pmu_stack *stack)
{
    cut_after_slash(stack->thread);
    if (cut_after_slash(stack->process))
        stack->pid = 0;
}

bool pmu_selection_copy(const struct pmu_selection *selection, const struct pmu_stack *stack,
                        struct pmu_whole_stack *copy)
{
    if (selection->sources && !(selection->sources >> pmu_stack_access(stack).source & 1))
        return false;
    pmu_stack_copy(copy, stack, selection->max_depth, selection->access_parts);
    if (selection->hide_cpus)
        hide_cpu(&copy->stack);
    if (!is_any_process(&copy->stack, selection->processes))
        return false;
    if (!is_any_thread(&copy->stack, selection->threads))
        return false;
    if (selection->has_cgroup && !selection->has_cgroup(selection->context, stack->cgroup))
        return false;
    if (!selection->keep_threads)
        memset(copy->stack.thread, 0, PMU_NAME_SIZE);
    if (!selection->keep_pids)
        copy->stack.pid = 0;
    copy->stack.cgroup = selection->keep_cgroups ? stack->cgroup : 0;
    return true;
}

int64_t pmu_store_select(const struct pmu_store *store, const struct pmu_selection *selection,
                         struct pmu_stacks *out, size_t limit)
{
    int64_t samples = 0;
    for (int64_t number = selection->range.from; number < selection->range.until; number++) {
        const struct pmu_second *second = peek(store, number);
        if (!second)
            continue;
        pmu_stacks_foreach (stack, &second->stacks) {
            struct pmu_whole_stack copy;
            if (!pmu_selection_copy(selection, stack, &copy))
                continue;
            copy.stack.step = selection->keep_times ? number - selection->range.from : 0;
            copy.stack.steps = 1;
            if (!pmu_stacks_add(out, &copy.stack, limit, NULL))
                return -ENOMEM;
            samples += stack->samples;
        }
    }
    return samples;
}

void pmu_store_expire(struct pmu_store *store, int64_t first_second)
{
    store->first_second = MAX(store->first_second, first_second);
    array_foreach (second, store->seconds, COUNT_OF(store->seconds))
        if (second->number < first_second)
            pmu_stacks_free(&second->stacks);
}

#include "pmu/profile/stacks.h"

#include <math.h>
#include <stdlib.h>

#include "pmu/base/macros.h"
#include "pmu/profile/cache.h"

/* Rates that differ by less than this share count as even. */
#define EVEN_RATE 0.05

/* The stacks being compacted, in an order that makes neighbours alike. */
struct sorted_stacks {
    struct pmu_stack **stacks;
    size_t count, size;
    double weight;
};

static size_t size_of(const struct pmu_stack *stack)
{
    return sizeof(*stack) + stack->depth * sizeof(struct pmu_frame) +
           stack->has_access * sizeof(struct pmu_access);
}

void pmu_stack_set_access(struct pmu_stack *stack, struct pmu_access access)
{
    stack->has_access = true;
    memcpy((char *)stack + size_of(stack) - sizeof(access), &access, sizeof(access));
}

void pmu_stack_copy(struct pmu_whole_stack *copy, const struct pmu_stack *stack, int max_depth,
                    unsigned access_parts)
{
    copy->stack = *stack;
    copy->stack.depth = MIN(stack->depth, max_depth);
    copy->stack.has_access = false;
    memcpy(copy->frames, pmu_stack_frames(stack), copy->stack.depth * sizeof(*copy->frames));
    if (!stack->has_access || !access_parts)
        return;
    struct pmu_access access = pmu_stack_access(stack);
    if (!(access_parts & PMU_ACCESS_SOURCE))
        access.source = 0;
    if (!(access_parts & PMU_ACCESS_DATA))
        access.place.module = access.place.offset = access.kind = 0;
    if (!(access_parts & PMU_ACCESS_NODES))
        access.cpu_node = access.data_node = 0;
    if (!(access_parts & PMU_ACCESS_LINE))
        access.line = access.tid = access.offset = access.is_written = 0;
    pmu_stack_set_access(&copy->stack, access);
}

const struct pmu_stack *pmu_stacks_next(const struct pmu_stacks *stacks,
                                        const struct pmu_stack *previous)
{
    size_t at = previous ? (const char *)previous - stacks->data + size_of(previous) : 0;
    return at < stacks->size ? (const struct pmu_stack *)(stacks->data + at) : NULL;
}

int pmu_frame_compare(const void *left, const void *right)
{
    const struct pmu_frame *a = left, *b = right;
    return COMPARE(a->module, b->module) ?: COMPARE(a->offset, b->offset);
}

static int compare_owners(const struct pmu_stack *a, const struct pmu_stack *b)
{
    return strncmp(a->process, b->process, PMU_NAME_SIZE) ?: COMPARE(a->cgroup, b->cgroup);
}

static int compare_times(const struct pmu_stack *a, const struct pmu_stack *b)
{
    return a->step - b->step ?: a->steps - b->steps;
}

static int compare_accesses(const struct pmu_stack *left, const struct pmu_stack *right)
{
    if (!left->has_access && !right->has_access)
        return 0;
    struct pmu_access a = pmu_stack_access(left), b = pmu_stack_access(right);
    return memcmp(&a, &b, offsetof(struct pmu_access, cycles));
}

static int compare_code(const struct pmu_stack *a, const struct pmu_stack *b)
{
    int order = COMPARE(a->pid, b->pid) ?: strncmp(a->thread, b->thread, PMU_NAME_SIZE);
    for (size_t i = 0; !order && i < MIN(a->depth, b->depth); i++)
        order = pmu_frame_compare(pmu_stack_frames(a) + i, pmu_stack_frames(b) + i);
    return order ?: a->depth - b->depth ?: compare_accesses(a, b);
}

static int by_time(const void *left, const void *right)
{
    const struct pmu_stack *a = *(void *const *)left, *b = *(void *const *)right;
    return compare_owners(a, b) ?: compare_times(a, b) ?: compare_code(a, b);
}

static int by_code(const void *left, const void *right)
{
    const struct pmu_stack *a = *(void *const *)left, *b = *(void *const *)right;
    return compare_owners(a, b) ?: compare_code(a, b) ?: compare_times(a, b);
}

static bool is_equal(const struct pmu_stack *last, const struct pmu_stack *stack)
{
    return by_time(&last, &stack) == 0;
}

static bool goes_on(const struct pmu_stack *last, const struct pmu_stack *stack)
{
    return stack->step == last->step + last->steps && !compare_owners(last, stack) &&
           !compare_code(last, stack) &&
           fabs(stack->weight * last->steps - last->weight * stack->steps) <=
               EVEN_RATE * last->weight * stack->steps;
}

/* A weight is of cycles, so this is the mean over the loads of both. */
static void merge_latencies(struct pmu_stack *into, const struct pmu_stack *stack)
{
    struct pmu_access sum = pmu_stack_access(into), more = pmu_stack_access(stack);
    if (!sum.cycles || !more.cycles || stack->weight <= 0)
        return;
    sum.cycles = (float)((into->weight + stack->weight) /
                         (into->weight / sum.cycles + stack->weight / more.cycles));
    pmu_stack_set_access(into, sum);
}

static void merge(struct sorted_stacks *sorted, int (*order)(const void *, const void *),
                  bool (*belongs)(const struct pmu_stack *last, const struct pmu_stack *stack))
{
    qsort(sorted->stacks, sorted->count, sizeof(*sorted->stacks), order);
    size_t kept = 1;
    for (size_t i = 1; i < sorted->count; i++) {
        struct pmu_stack *stack = sorted->stacks[i], *last = sorted->stacks[kept - 1];
        if (!belongs(last, stack)) {
            sorted->stacks[kept++] = stack;
            continue;
        }
        merge_latencies(last, stack);
        last->weight += stack->weight;
        last->variance += stack->variance;
        last->samples += stack->samples;
        last->steps = stack->step + stack->steps - last->step;
        sorted->size -= size_of(stack);
    }
    sorted->count = kept;
}

static double random_fraction(uint64_t *state)
{
    *state = *state * 6364136223846793005 + 1442695040888963407;
    return (double)(*state >> 11) * 0x1p-53;
}

/* Pools the stacks that weigh less than `threshold` until each pool has that much. */
static void pool_light(struct sorted_stacks *sorted, double threshold, struct pmu_stacks *stacks,
                       struct pmu_sample_counts *counts)
{
    struct pmu_stack **pool = NULL;
    size_t kept = 0;
    for (size_t i = 0; i < sorted->count; i++) {
        struct pmu_stack *stack = sorted->stacks[i];
        if (stack->weight >= threshold || !pool || (*pool)->weight >= threshold) {
            if (stack->weight < threshold)
                pool = &sorted->stacks[kept];
            sorted->stacks[kept++] = stack;
            continue;
        }
        double both = (*pool)->weight + stack->weight;
        struct pmu_stack *dropped = stack;
        if (random_fraction(&stacks->random) * both < stack->weight) {
            dropped = *pool;
            *pool = stack;
        }
        (*pool)->weight = both;
        (*pool)->variance = both * both; /* It is one sample now. */
        sorted->size -= size_of(dropped);
        stacks->n_lost += dropped->samples;
        if (counts)
            counts[dropped->cpu].lost += dropped->samples;
    }
    sorted->count = kept;
}

/* Leaves at most `size` bytes in use, which must be enough for any one stack. */
static bool compact(struct pmu_stacks *stacks, size_t size, struct pmu_sample_counts *counts)
{
    struct sorted_stacks sorted = {calloc(stacks->size / sizeof(struct pmu_stack), sizeof(void *))};
    char *data = malloc(stacks->capacity);
    if (!sorted.stacks || !data) {
        free(sorted.stacks);
        free(data);
        return false;
    }
    bool has_times = false;
    pmu_stacks_foreach (stack, stacks) {
        sorted.stacks[sorted.count++] = stack;
        sorted.weight += stack->weight;
        has_times |= stack->step;
    }
    sorted.size = stacks->size;
    merge(&sorted, by_time, is_equal);
    if (sorted.size > size && has_times) {
        merge(&sorted, by_code, goes_on);
        merge(&sorted, by_time, is_equal);
    }
    double threshold = MAX(sorted.weight, 1) / (double)sorted.count / 4;
    while (sorted.size > size) {
        pool_light(&sorted, threshold, stacks, counts);
        threshold *= 1.25;
    }

    char *end = data;
    for (size_t i = 0; i < sorted.count; i++)
        end = mempcpy(end, sorted.stacks[i], size_of(sorted.stacks[i]));
    free(sorted.stacks);
    free(stacks->data);
    stacks->data = data;
    stacks->size = sorted.size;
    return true;
}

bool pmu_stacks_thin(struct pmu_stacks *stacks, size_t size, struct pmu_sample_counts *counts)
{
    if (!stacks->size)
        return true;
    if (!compact(stacks, MAX(size, sizeof(struct pmu_whole_stack)), counts))
        return false;
    stacks->data = realloc(stacks->data, stacks->size) ?: stacks->data;
    stacks->capacity = stacks->size;
    return true;
}

static bool grow(struct pmu_stacks *stacks, size_t limit)
{
    size_t capacity = MIN(limit, stacks->capacity * 3 / 2 + sizeof(struct pmu_whole_stack));
    char *data = realloc(stacks->data, capacity);
    if (!data)
        return false;
    stacks->data = data;
    stacks->capacity = capacity;
    return true;
}

bool pmu_stacks_add(struct pmu_stacks *stacks, const struct pmu_stack *stack, size_t limit,
                    struct pmu_sample_counts *counts)
{
    while (!stacks->data || stacks->size + size_of(stack) > stacks->capacity) {
        size_t room = MAX(stacks->capacity / 4, sizeof(struct pmu_whole_stack));
        if (!(stacks->capacity < limit ? grow(stacks, limit)
                                       : compact(stacks, stacks->capacity - room, counts)))
            return false;
    }
    memcpy(stacks->data + stacks->size, stack, size_of(stack));
    stacks->size += size_of(stack);
    return true;
}

bool pmu_stacks_spread(struct pmu_stacks *stacks, struct pmu_whole_stack *whole, double start,
                       double end, int n_steps, size_t limit)
{
    const struct pmu_stack all = whole->stack;
    double last = MIN(end, n_steps), length = end - start;
    /* At most three parts: the rest of a step, whole steps, and the beginning of one. */
    double from = MAX(start, 0);
    while (from < last) {
        double to =
            from == floor(from) && floor(last) > from ? floor(last) : MIN(floor(from) + 1, last);
        struct pmu_stack *part = &whole->stack;
        part->step = (uint16_t)from;
        part->steps = (uint16_t)ceil(to) - part->step;
        part->weight = all.weight * ((to - from) / length);
        part->variance = all.variance * ((to - from) / length);
        part->samples = (uint32_t)(all.samples * ((to - start) / length)) -
                        (uint32_t)(all.samples * ((from - start) / length));
        if (!pmu_stacks_add(stacks, part, limit, NULL))
            return false;
        from = to;
    }
    return true;
}

struct process_weights {
    struct pmu_cached cached;
    double of_some, of_all;
};

static struct process_weights *weights_of(struct pmu_cache *processes,
                                          const struct pmu_stack *stack)
{
    struct pmu_cache_identity name = {stack->process, strnlen(stack->process, PMU_NAME_SIZE)};
    return pmu_cache_intern(processes, name, sizeof(struct process_weights));
}

static bool add_up(struct pmu_cache *processes, const struct pmu_stacks *stacks, bool are_all)
{
    pmu_stacks_foreach (stack, stacks) {
        struct process_weights *weights = weights_of(processes, stack);
        if (!weights)
            return false;
        *(are_all ? &weights->of_all : &weights->of_some) += stack->weight;
    }
    return true;
}

bool pmu_stacks_stand_for(struct pmu_stacks *some, const struct pmu_stacks *all, size_t limit)
{
    AUTO(pmu_cache_clear) struct pmu_cache processes;
    pmu_cache_init(&processes, SIZE_MAX, NULL);
    if (!add_up(&processes, some, false) || !add_up(&processes, all, true))
        return false;
    pmu_stacks_foreach (stack, some) {
        const struct process_weights *weights = weights_of(&processes, stack);
        double factor = weights->of_some > 0 ? weights->of_all / weights->of_some : 0;
        stack->weight *= factor;
        stack->variance *= factor * factor;
    }
    pmu_stacks_foreach (stack, all)
        if (weights_of(&processes, stack)->of_some == 0 &&
            !pmu_stacks_add(some, stack, limit, NULL))
            return false;
    return true;
}

void pmu_stacks_free(struct pmu_stacks *stacks)
{
    free(stacks->data);
    *stacks = (struct pmu_stacks){0};
}

#include "pmu/report/timeline.h"

#include <stdlib.h>

static struct pmu_range widen(struct pmu_range range, int64_t step)
{
    return (struct pmu_range){range.from - range.from % step, roundup(range.until, step)};
}

static int64_t choose_step(struct pmu_range range)
{
    static const int steps[] = {1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800};
    array_foreach (step, steps, COUNT_OF(steps))
        if (pmu_range_seconds(widen(range, *step)) / *step <= PMU_USUAL_STEPS)
            return *step;
    return roundup(howmany(pmu_range_seconds(range), PMU_USUAL_STEPS - 1), 3600);
}

/* The stacks of one process or cgroup, which follow each other. */
struct owner {
    const struct pmu_stack *first;
    size_t count;
    double weight;
};

static int compare_weights(const void *left, const void *right)
{
    const struct owner *a = left, *b = right;
    return COMPARE(b->weight, a->weight) ?: COMPARE(a->first, b->first);
}

static size_t list_owners(const struct pmu_stacks *stacks, struct owner *owners)
{
    size_t count = 0;
    pmu_stacks_foreach (stack, stacks) {
        const struct pmu_stack *first = count ? owners[count - 1].first : NULL;
        if (!first || first->cgroup != stack->cgroup || strcmp(first->process, stack->process) != 0)
            owners[count++] = (struct owner){stack};
        owners[count - 1].count++;
        owners[count - 1].weight += stack->weight;
    }
    qsort(owners, count, sizeof(*owners), compare_weights);
    return count;
}

static void add_owner(struct pmu_series *series, const struct owner *owner)
{
    series->weight += owner->weight;
    array_foreach (stack, owner->first, owner->count) /* They have no frames. */
        for (int step = stack->step; step < stack->step + stack->steps; step++)
            series->weights[step] += stack->weight / stack->steps;
}

static bool make_series(struct pmu_timeline *timeline, bool by_cgroup, size_t limit)
{
    const struct pmu_profile *profile = &timeline->report.profile;
    struct owner *owners =
        calloc(profile->stacks.size / sizeof(struct pmu_stack) + 1, sizeof(*owners));
    size_t n_owners = owners ? list_owners(&profile->stacks, owners) : 0;
    timeline->n_series = MIN(n_owners, limit + 1);
    timeline->series = calloc(timeline->n_series + 1, sizeof(*timeline->series));
    timeline->weights = calloc(timeline->n_series * profile->n_steps + 1, sizeof(double));
    bool has_memory = owners && timeline->series && timeline->weights;
    for (size_t i = 0; has_memory && i < n_owners; i++) {
        struct pmu_series *series = &timeline->series[MIN(i, limit)];
        const struct pmu_stack *first = owners[i].first;
        const char *cgroup = pmu_dictionary_text(&profile->names, first->cgroup) ?: "[unknown]";
        series->name = i >= limit ? "[other]" : by_cgroup ? cgroup : first->process;
        if (i < limit)
            series->cgroup = pmu_dictionary_cgroup(&profile->names, first->cgroup);
        series->weights = timeline->weights + MIN(i, limit) * profile->n_steps;
        add_owner(series, &owners[i]);
    }
    free(owners);
    return has_memory;
}

int pmu_timeline_make(struct pmu_timeline *timeline, const struct pmu_query *query,
                      struct pmu_history *history, int64_t step_seconds, size_t limit)
{
    struct pmu_window *window = &timeline->report.window;
    *window = pmu_history_window(history, query->event, query->period);
    step_seconds = step_seconds ?: choose_step(window->range);
    window->range = widen(window->range, step_seconds);
    if (pmu_range_seconds(window->range) / step_seconds > PMU_MAX_STEPS)
        return -ERANGE;
    bool by_cgroup = query->view == PMU_BY_CGROUP;
    int rc = pmu_report_read(&timeline->report, query, history, step_seconds,
                             (struct pmu_detail){.processes = !by_cgroup, .cgroups = by_cgroup});
    return rc ?: make_series(timeline, by_cgroup, limit) ? 0 : -ENOMEM;
}

void pmu_timeline_free(struct pmu_timeline *timeline)
{
    pmu_report_free(&timeline->report);
    free(timeline->series);
    free(timeline->weights);
    *timeline = (struct pmu_timeline){0};
}

#include "pmu/count/trial.h"

#include "pmu/machine/kernel.h"

/* Each read interrupts the CPU, so these many give even an idle one these many branches. */
enum { POLLS = 5, TELLING_COUNT = 32 };

struct pmu_group *pmu_reserve(const struct pmu_request *request)
{
    const struct pmu_model *model = request->model;
    struct pmu_plan_group planned = {PMU_ROTATING, 1, {model->pacers[0]}, -1, .sampler = -1};
    struct pmu_group *group = NULL;
    int culprit;
    if (model->n_pacers && !model->events[model->pacers[0]].status)
        pmu_plan_open(request, &planned, request->cpu, &group, &culprit);
    return group;
}

/* For a thread, an event that can't be split further only has to open: counters that are taken now,
 * or on another type of core, may be free later. */
static bool only_has_to_open(const struct pmu_request *request, const struct pmu_plan_group *group)
{
    int leader = request->model->events[group->events[group->size - 1]].leader;
    return group->role == PMU_ALWAYS_ON || group->role == PMU_IBS || group->role == PMU_SPE ||
           request->free_counters || (request->pid >= 0 && group->size == (leader >= 0 ? 2 : 1));
}

int pmu_trial_run(const struct pmu_request *request, const struct pmu_plan_group *planned)
{
    AUTO(pmu_group_cleanup) struct pmu_group *group = NULL;
    struct pmu_delta delta = {0};
    int culprit, rc = pmu_plan_open(request, planned, request->cpu, &group, &culprit);
    if (rc < 0 || only_has_to_open(request, planned))
        return rc;
    rc = pmu_group_switch(group, true) ?: pmu_group_read(group, &delta);
    if (!rc && !delta.enabled_ns) { /* The kernel's clock is coarse. */
        kernel_sleep_ns(NS_PER_MS);
        rc = pmu_group_read(group, &delta);
    }
    return rc ?: delta.running_ns ? 0 : PMU_NEVER_RAN;
}

/* ---- Counting counters, with copies of an event that any general one can take ---- */

static struct pmu_plan_group with_copies(struct pmu_plan_group group, int event, int copies)
{
    while (copies--)
        group.events[group.size++] = event;
    return group;
}

static const struct pmu_plan_group no_events = {PMU_ROTATING, .pacer = -1, .sampler = -1};

static bool opens(const struct pmu_request *request, int event)
{
    if (event < 0 || request->model->events[event].status ||
        !request->model->events[event].code.on_core)
        return false;
    AUTO(pmu_group_cleanup) struct pmu_group *group = NULL;
    struct pmu_plan_group alone = with_copies(no_events, event, 1);
    return !pmu_plan_open(request, &alone, request->cpu, &group, &(int){0});
}

/* These return -1 if there is none. */
static int usable_event(const struct pmu_request *request, const char *key)
{
    int event = pmu_model_find_event(request->model, key);
    return opens(request, event) ? event : -1;
}

static int copied_event(const struct pmu_request *request)
{
    int event = usable_event(request, "branches");
    event = event < 0 ? usable_event(request, "instructions") : event;
    return event < 0 || request->model->events[event].fixed ? -1 : event;
}

/* NULL if it can't be opened. */
static struct pmu_group *switch_on(const struct pmu_request *request, struct pmu_plan_group planned)
{
    struct pmu_group *group = NULL;
    int culprit;
    if (!pmu_plan_open(request, &planned, request->cpu, &group, &culprit))
        pmu_group_switch(group, true);
    return group;
}

/* All of them, if the CPU did too little to tell. */
static int count_advancing(const uint64_t *counts, int size)
{
    int advancing = 0;
    uint64_t most = 0;
    for (int i = 0; i < size; i++) {
        advancing += counts[i] > 0;
        most = i ? MAX(most, counts[i]) : 0;
    }
    return most >= TELLING_COUNT ? advancing : size;
}

bool pmu_counters_are_taken(const struct pmu_request *request)
{
    struct pmu_request by_trial = *request;
    by_trial.free_counters = 0;
    struct pmu_plan_group alone = with_copies(no_events, copied_event(request), 1);
    return alone.events[0] >= 0 && pmu_trial_run(&by_trial, &alone) == PMU_NEVER_RAN;
}

/* In the largest group that runs. */
static int backed_after(const struct pmu_request *request, int first, int copied, int most)
{
    for (int size = most; size > 1; size--) {
        AUTO(pmu_group_cleanup)
        struct pmu_group *group =
            switch_on(request, with_copies(with_copies(no_events, first, 1), copied, size - 1));
        struct pmu_delta sum = {0};
        for (int poll = 0; group && poll < POLLS && sum.counts[1] < TELLING_COUNT; poll++) {
            kernel_sleep_ns(NS_PER_MS / 10);
            if (!pmu_group_read(group, &(struct pmu_delta){0}))
                pmu_group_totals(group, &sum);
        }
        if (sum.running_ns)
            return count_advancing(sum.counts, size) % size;
    }
    return 0;
}

int pmu_backed_counters(const struct pmu_request *request, int most)
{
    int copied = copied_event(request), cycles = usable_event(request, "cycles");
    if (copied < 0 || request->free_counters)
        return 0;
    /* Intel's cycles have a fixed counter in a guest, but take a general one of the host while its
     * watchdog has that. */
    int backed = backed_after(request, copied, copied, most);
    return backed || cycles < 0 ? backed : backed_after(request, cycles, copied, most);
}

void pmu_census_begin(struct pmu_census *census, const struct pmu_request *request)
{
    /* An event whose fixed counter is pinned by others takes a general one. */
    const struct pmu_model *model = request->model;
    struct pmu_plan_group fixed = no_events;
    int common[] = {model->n_pacers ? model->pacers[0] : -1,
                    pmu_model_find_event(model, "instructions")};
    array_foreach (event, common, COUNT_OF(common))
        if (opens(request, *event) && model->events[*event].fixed)
            pmu_plan_group_join(&fixed, *event);
    census->fixed = fixed.size;
    int copied = copied_event(request);
    for (int i = 0; copied >= 0 && i < PMU_MOST_GENERAL && (!i || census->groups[i - 1]); i++)
        census->groups[i] = switch_on(request, with_copies(fixed, copied, i + 1));
}

int pmu_census_end(struct pmu_census *census)
{
    int free_counters = 0;
    for (int i = 0; i < PMU_MOST_GENERAL && census->groups[i]; i++) {
        struct pmu_delta delta;
        if (!pmu_group_read(census->groups[i], &delta) && delta.running_ns)
            free_counters = count_advancing(delta.counts + census->fixed, i + 1);
        pmu_group_free(census->groups[i]);
    }
    *census = (struct pmu_census){0};
    return free_counters;
}

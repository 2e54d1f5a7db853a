#include "pmu/count/backing.h"

#include "pmu/machine/kernel.h"

/* Each read interrupts the CPU, which gives even an idle one this many branches. */
enum { TELLING_COUNT = 32, POLLS = 5 };

static int usable_event(const struct pmu_model *model, const char *key)
{
    int event = pmu_model_find_event(model, key);
    return event >= 0 && !model->events[event].status && model->events[event].code.on_core ? event
                                                                                           : -1;
}

/* Returns false if the group doesn't run. Otherwise `counts` has what it counted. */
static bool run_group(const struct pmu_request *request, const struct pmu_plan_group *planned,
                      uint64_t counts[PMU_GROUP_MAX])
{
    AUTO(pmu_group_cleanup) struct pmu_group *group = NULL;
    struct pmu_delta delta;
    int culprit;
    if (pmu_plan_open(request, planned, request->cpu, &group, &culprit) ||
        pmu_group_switch(group, true))
        return false;
    uint64_t running_ns = 0;
    memset(counts, 0, PMU_GROUP_MAX * sizeof(*counts));
    for (int poll = 0; poll < POLLS && counts[1] < TELLING_COUNT; poll++) {
        kernel_sleep_ns(NS_PER_MS / 10);
        if (pmu_group_read(group, &delta) < 0)
            return false;
        running_ns += delta.running_ns;
        for (int i = 0; i < planned->size; i++)
            counts[i] += delta.counts[i];
    }
    return running_ns;
}

static int count_advancing(const struct pmu_request *request, int first, int copied, int size)
{
    struct pmu_plan_group group = {PMU_ROTATING, size, {first}, .pacer = -1, .sampler = -1};
    for (int i = 1; i < group.size; i++)
        group.events[i] = copied;
    uint64_t counts[PMU_GROUP_MAX], most = 0;
    while (group.size > 1 && !run_group(request, &group, counts))
        group.size--;

    int advancing = 0;
    for (int i = 0; group.size > 1 && i < group.size; i++) {
        advancing += counts[i] > 0;
        most = i ? MAX(most, counts[i]) : 0;
    }
    return most >= TELLING_COUNT && advancing < group.size ? advancing : 0;
}

int pmu_backed_counters(const struct pmu_request *request, int most)
{
    int copied = usable_event(request->model, "branches");
    if (copied < 0)
        copied = usable_event(request->model, "instructions");
    if (copied < 0 || request->model->events[copied].fixed)
        return 0;
    int backed = count_advancing(request, copied, copied, most);

    /* Intel's cycles have a fixed counter in a guest, but take a general one of the host while its
     * watchdog has that. */
    int cycles = usable_event(request->model, "cycles");
    if (backed || cycles < 0)
        return backed;
    return count_advancing(request, cycles, copied, most);
}

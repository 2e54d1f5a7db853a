#include "pmu/count/trial.h"

#include "pmu/machine/kernel.h"

/* The kernel rotates by one group every 1 to 10 ms. */
static const int64_t longest_wait_ns = 80 * NS_PER_MS, poll_ns = NS_PER_MS;

static int wait_until_running(struct pmu_group *group, int64_t limit_ns, int64_t *waited_ns)
{
    for (*waited_ns = 0; *waited_ns < limit_ns; *waited_ns += poll_ns) {
        struct pmu_delta delta;
        kernel_sleep_ns(poll_ns);
        int rc = pmu_group_read(group, &delta);
        if (rc < 0 || delta.running_ns)
            return rc;
    }
    return PMU_NEVER_RAN;
}

/* For a thread, an event that can't be split further only has to open. Its clock would stand still
 * during a wait, and counters that are taken now, or on another type of core, may be free later. */
static bool is_taken_on_trust(const struct pmu_request *request, const struct pmu_plan_group *group)
{
    int leader = request->model->events[group->events[group->size - 1]].leader;
    return request->pid >= 0 && group->size == (leader >= 0 ? 2 : 1);
}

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

int pmu_trial_run(struct pmu_trial *trial, const struct pmu_plan_group *planned)
{
    AUTO(pmu_group_cleanup) struct pmu_group *group = NULL;
    struct pmu_delta delta = {0};
    int culprit;
    int rc = pmu_plan_open(trial->request, planned, trial->request->cpu, &group, &culprit);
    bool on_core = planned->role != PMU_ALWAYS_ON && planned->role != PMU_IBS;
    if (rc < 0 || !on_core || is_taken_on_trust(trial->request, planned))
        return rc;
    rc = pmu_group_switch(group, true) ?: pmu_group_read(group, &delta);
    if (rc < 0 || delta.running_ns)
        return rc;

    /* A group that fits runs at once, unless others' groups take turns and it has to queue. If one
     * event alone doesn't run, wait once to find out which it is. */
    int64_t waited_ns;
    if (trial->patience_ns)
        return wait_until_running(group, trial->patience_ns, &waited_ns);
    if (!delta.enabled_ns) /* The clock is coarse. */
        return wait_until_running(group, poll_ns, &waited_ns);
    if (planned->size > 1 || trial->has_waited)
        return PMU_NEVER_RAN;
    trial->has_waited = true;
    rc = wait_until_running(group, longest_wait_ns, &waited_ns);
    if (!rc)
        trial->patience_ns = 2 * waited_ns + 10 * poll_ns;
    return rc;
}

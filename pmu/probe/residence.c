#include "pmu/probe/residence.h"

#include <errno.h>
#include <stdlib.h>

static int open_clock(struct probe_clock *clock, int cpu)
{
    const struct perf_event_attr nothing = {
        .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY, .exclude_kernel = 1};
    int culprit;
    return pmu_group_open(&nothing, 1, 0, cpu, &clock->group, &culprit)
               ?: pmu_group_switch(clock->group, true);
}

int probe_residence_open(struct probe_residence *residence, const struct probe_selection *selection)
{
    if (selection->n_types == 1)
        return 0;
    int cpus = 0;
    for (int type = 0; type < selection->n_types; type++)
        cpus += cpuset_count(&selection->types[type].core.device.cpus);
    residence->clocks = calloc(cpus ?: 1, sizeof(*residence->clocks));
    if (!residence->clocks)
        return -ENOMEM;
    for (int type = 0; type < selection->n_types; type++) {
        cpuset_foreach (cpu, &selection->types[type].core.device.cpus) {
            struct probe_clock *clock = &residence->clocks[residence->n_clocks++];
            clock->type = type;
            int rc = open_clock(clock, cpu);
            if (rc < 0)
                return rc;
        }
    }
    return 0;
}

int probe_residence_update(struct probe_residence *residence, bool counts)
{
    for (int i = 0; i < residence->n_clocks; i++) {
        struct pmu_delta delta;
        int rc = pmu_group_read(residence->clocks[i].group, &delta);
        if (rc < 0)
            return rc;
        residence->ns[residence->clocks[i].type] += counts ? delta.running_ns : 0;
    }
    return 0;
}

void probe_residence_reset(struct probe_residence *residence)
{
    memset(residence->ns, 0, sizeof(residence->ns));
}

double probe_residence_share(const struct probe_residence *residence, int type)
{
    uint64_t all = 0;
    for (int i = 0; i < PMU_MAX_CORE_TYPES; i++)
        all += residence->ns[i];
    return all ? (double)residence->ns[type] / (double)all : type == 0;
}

void probe_residence_free(struct probe_residence *residence)
{
    for (int i = 0; i < residence->n_clocks; i++)
        pmu_group_free(residence->clocks[i].group);
    free(residence->clocks);
}

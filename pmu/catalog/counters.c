#include "pmu/catalog/counters.h"

#include <string.h>

static const char *const collector_names[PMU_COLLECTORS] = {
    "core",     "branch",   "cache",  "snoop",   "numa",      "access", "tlb",      "topdown",
    "topdown2", "software", "custom", "latency", "bandwidth", "energy", "hotspots",
};

#define ROW(id, name, collector) {name, PMU_##collector},
const struct pmu_counter pmu_counters[CPU_COUNTERS] = {PMU_EACH_CPU_COUNTER(ROW)};
const struct pmu_counter pmu_socket_counters[SOCKET_COUNTERS] = {PMU_EACH_SOCKET_COUNTER(ROW)};

const char *pmu_collector_name(enum pmu_collector collector)
{
    return collector_names[collector];
}

int pmu_collector_find(const char *name)
{
    for (int i = 0; i < PMU_COLLECTORS; i++)
        if (!strcmp(collector_names[i], name))
            return i;
    return -1;
}

static int find(const struct pmu_counter *counters, int count, const char *name)
{
    for (int i = 0; i < count; i++)
        if (!strcmp(counters[i].name, name))
            return i;
    return -1;
}

int pmu_counter_find(const char *name)
{
    return find(pmu_counters, CPU_COUNTERS, name);
}

int pmu_socket_counter_find(const char *name)
{
    return find(pmu_socket_counters, SOCKET_COUNTERS, name);
}

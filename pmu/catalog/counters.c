#include "pmu/catalog/counters.h"

#include <string.h>

#include "pmu/sample/sources.h"

#define COLLECTOR_ROW(id, ...) [PMU_##id] = {__VA_ARGS__},
const struct pmu_collector_info pmu_collectors[] = {PMU_EACH_COLLECTOR(COLLECTOR_ROW)};

#define ROW(id, name, collector) {name, PMU_##collector},
const struct pmu_counter pmu_counters[CPU_COUNTERS] = {PMU_EACH_CPU_COUNTER(ROW)};
const struct pmu_counter pmu_socket_counters[SOCKET_COUNTERS] = {PMU_EACH_SOCKET_COUNTER(ROW)};

const int pmu_cgroup_counters[] = {
    COUNTER_CYCLES,           COUNTER_INSTRUCTIONS,   COUNTER_BRANCH_MISSES, COUNTER_L1D_MISSES,
    COUNTER_L2_MISSES,        COUNTER_L3_MISSES,      COUNTER_LOCAL_DRAM,    COUNTER_REMOTE_DRAM,
    COUNTER_REMOTE_CACHE,     COUNTER_REMOTE_HITM,    COUNTER_LOCAL_CACHE,   COUNTER_RETIRING,
    COUNTER_BAD_SPECULATION,  COUNTER_FRONTEND_BOUND, COUNTER_BACKEND_BOUND, COUNTER_SMT_CONTENTION,
    COUNTER_CONTEXT_SWITCHES, COUNTER_MINOR_FAULTS,   COUNTER_MAJOR_FAULTS,
};

const struct pmu_topdown_category pmu_topdown_tree[] = {
    {COUNTER_RETIRING, .parent = PMU_ALL_SLOTS, .title = "retiring"},
    {COUNTER_HEAVY_OPERATIONS, .parent = COUNTER_RETIRING, .title = "heavy operations"},
    {COUNTER_LIGHT_OPERATIONS, .parent = COUNTER_RETIRING, .title = "light operations"},
    {COUNTER_BAD_SPECULATION, .parent = PMU_ALL_SLOTS, .title = "bad speculation"},
    {COUNTER_BRANCH_MISPREDICTS, .parent = COUNTER_BAD_SPECULATION, .title = "branch mispredicts"},
    {COUNTER_MACHINE_CLEARS, .parent = COUNTER_BAD_SPECULATION, .title = "machine clears"},
    {COUNTER_FRONTEND_BOUND, .parent = PMU_ALL_SLOTS, .title = "frontend bound"},
    {COUNTER_FETCH_LATENCY, .parent = COUNTER_FRONTEND_BOUND, .title = "fetch latency"},
    {COUNTER_FETCH_BANDWIDTH, .parent = COUNTER_FRONTEND_BOUND, .title = "fetch bandwidth"},
    {COUNTER_BACKEND_BOUND, .parent = PMU_ALL_SLOTS, .title = "backend bound"},
    {COUNTER_MEMORY_BOUND, .parent = COUNTER_BACKEND_BOUND, .title = "memory bound"},
    {COUNTER_CORE_BOUND, .parent = COUNTER_BACKEND_BOUND, .title = "core bound"},
    {COUNTER_SMT_CONTENTION, .parent = PMU_ALL_SLOTS, .title = "SMT contention"},
    {0},
};

int pmu_collector_find(const char *name)
{
    for (int i = 0; i < PMU_COLLECTORS; i++)
        if (!strcmp(pmu_collectors[i].name, name))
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

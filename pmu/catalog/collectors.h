/* A collector is a set of counters that users turn on and off together, with one health. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum pmu_scope {
    PMU_PER_CPU,
    PMU_PER_SOCKET,
    PMU_BY_CLIENT, /* A client of the monitor opens its events, and knows its health. */
};

/* A set of collectors, or of sample sources, has this bit for each. */
#define PMU_BIT(index) (UINT32_C(1) << (index))

/* In the order in which they are shown. */
#define PMU_EACH_COLLECTOR(X)                                                                      \
    X(CORE, "core", .priority = 140)                                                               \
    X(BRANCH, "branch", .priority = 130)                                                           \
    X(CACHE, "cache", .priority = 120)                                                             \
    X(SNOOP, "snoop", .priority = 40)                                                              \
    X(NUMA, "numa", .priority = 70)                                                                \
    X(ACCESS, "access", .priority = 50)                                                            \
    X(TLB, "tlb", .priority = 60)                                                                  \
    X(TOPDOWN, "topdown", .priority = 110)                                                         \
    X(TOPDOWN2, "topdown2", .priority = 30, .needs = PMU_BIT(PMU_TOPDOWN))                         \
    X(STALLS, "stalls", .priority = 25, .needs = PMU_BIT(PMU_CORE))                                \
    X(MISS_LATENCY, "miss_latency", .priority = 27)                                                \
    X(SOFTWARE, "software", .priority = 150)                                                       \
    X(CUSTOM, "custom", .priority = 20)                                                            \
    X(LATENCY, "latency", .priority = 80, .samplers = PMU_BIT(PMU_LOAD_LATENCY))                   \
    X(BANDWIDTH, "bandwidth", .priority = 90, .scope = PMU_PER_SOCKET)                             \
    X(MEMORY_LATENCY, "memory_latency", .priority = 85, .scope = PMU_PER_SOCKET)                   \
    X(LINKS, "links", .priority = 37, .scope = PMU_PER_SOCKET)                                     \
    X(IO, "io", .priority = 36, .scope = PMU_PER_SOCKET)                                           \
    X(L3, "l3", .priority = 35, .scope = PMU_PER_SOCKET)                                           \
    X(ENERGY, "energy", .priority = 100, .scope = PMU_PER_SOCKET, .off_by_default = true)          \
    X(CGROUPS, "cgroups", .priority = 15, .scope = PMU_BY_CLIENT, .off_by_default = true,          \
      .needs = PMU_BIT(PMU_CORE) | PMU_BIT(PMU_BRANCH) | PMU_BIT(PMU_CACHE) | PMU_BIT(PMU_NUMA) |  \
               PMU_BIT(PMU_TOPDOWN) | PMU_BIT(PMU_SOFTWARE))                                       \
    X(HOTSPOTS, "hotspots", .priority = 10, .scope = PMU_BY_CLIENT, .off_by_default = true,        \
      .samplers = PMU_BIT(PMU_SAMPLERS) - 1)

#define PMU_COLLECTOR_ID(id, ...) PMU_##id,
enum pmu_collector { PMU_EACH_COLLECTOR(PMU_COLLECTOR_ID) PMU_COLLECTORS };

struct pmu_collector_info {
    const char *name;
    int priority; /* When descriptors or locked memory are short, the lowest is given up first. */
    enum pmu_scope scope;
    bool off_by_default;
    uint32_t needs;    /* The collectors that it is derived from, which are counted with it. */
    uint32_t samplers; /* The sample sources that it reads. */
};

extern const struct pmu_collector_info pmu_collectors[PMU_COLLECTORS];

static inline const char *pmu_collector_name(enum pmu_collector collector)
{
    return pmu_collectors[collector].name;
}

int pmu_collector_find(const char *name); /* -1 if there is none. */

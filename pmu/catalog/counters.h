/* The portable counters: quantities that mean the same on every CPU. A catalog gives a formula
 * for each that its CPU can count. */
#pragma once

#include "pmu/catalog/collectors.h"

/* A name is FAMILY or FAMILY.VARIANT. The variants of a family stand together. */
#define PMU_EACH_CPU_COUNTER(X)                                                                    \
    X(CYCLES, "cycles", CORE)                                                                      \
    X(REFERENCE_CYCLES, "reference_cycles", CORE)                                                  \
    X(INSTRUCTIONS, "instructions", CORE)                                                          \
    X(BRANCHES, "branches", BRANCH)                                                                \
    X(BRANCH_MISSES, "branch_misses", BRANCH)                                                      \
    X(L1D_HITS, "cache_hits.l1d", CACHE)                                                           \
    X(L2_HITS, "cache_hits.l2", CACHE)                                                             \
    X(L3_HITS, "cache_hits.l3", CACHE)                                                             \
    X(L1D_MISSES, "cache_misses.l1d", CACHE)                                                       \
    X(L2_MISSES, "cache_misses.l2", CACHE)                                                         \
    X(L3_MISSES, "cache_misses.l3", CACHE)                                                         \
    X(FILL_BUFFER_HITS, "fill_buffer_hits", CACHE)                                                 \
    X(SNOOP_NONE, "l3_snoops.none", SNOOP)                                                         \
    X(SNOOP_MISS, "l3_snoops.miss", SNOOP)                                                         \
    X(SNOOP_HIT, "l3_snoops.hit", SNOOP)                                                           \
    X(SNOOP_HITM, "l3_snoops.hitm", SNOOP)                                                         \
    X(SNOOP_FORWARDED, "l3_snoops.forwarded", SNOOP)                                               \
    X(LOCAL_DRAM, "l3_miss_loads.local_dram", NUMA)                                                \
    X(REMOTE_DRAM, "l3_miss_loads.remote_dram", NUMA)                                              \
    X(REMOTE_CACHE, "l3_miss_loads.remote_cache", NUMA)                                            \
    X(REMOTE_HITM, "l3_miss_loads.remote_hitm", NUMA)                                              \
    X(LOCAL_CACHE, "l3_miss_loads.local_cache", NUMA)                                              \
    X(LOADS, "memory_accesses.load", ACCESS)                                                       \
    X(STORES, "memory_accesses.store", ACCESS)                                                     \
    X(SPLIT_LOADS, "split_accesses.load", ACCESS)                                                  \
    X(SPLIT_STORES, "split_accesses.store", ACCESS)                                                \
    X(LOCKED_LOADS, "locked_loads", ACCESS)                                                        \
    X(TLB_LOAD, "tlb_misses.load", TLB)                                                            \
    X(TLB_STORE, "tlb_misses.store", TLB)                                                          \
    X(TLB_INSTRUCTION, "tlb_misses.instruction", TLB)                                              \
    X(TLB_DATA, "tlb_misses.data", TLB)                                                            \
    X(RETIRING, "topdown_slots.retiring", TOPDOWN)                                                 \
    X(BAD_SPECULATION, "topdown_slots.bad_speculation", TOPDOWN)                                   \
    X(FRONTEND_BOUND, "topdown_slots.frontend_bound", TOPDOWN)                                     \
    X(BACKEND_BOUND, "topdown_slots.backend_bound", TOPDOWN)                                       \
    X(SMT_CONTENTION, "topdown_slots.smt_contention", TOPDOWN)                                     \
    X(HEAVY_OPERATIONS, "topdown_level2_slots.heavy_operations", TOPDOWN2)                         \
    X(LIGHT_OPERATIONS, "topdown_level2_slots.light_operations", TOPDOWN2)                         \
    X(BRANCH_MISPREDICTS, "topdown_level2_slots.branch_mispredicts", TOPDOWN2)                     \
    X(MACHINE_CLEARS, "topdown_level2_slots.machine_clears", TOPDOWN2)                             \
    X(FETCH_LATENCY, "topdown_level2_slots.fetch_latency", TOPDOWN2)                               \
    X(FETCH_BANDWIDTH, "topdown_level2_slots.fetch_bandwidth", TOPDOWN2)                           \
    X(MEMORY_BOUND, "topdown_level2_slots.memory_bound", TOPDOWN2)                                 \
    X(CORE_BOUND, "topdown_level2_slots.core_bound", TOPDOWN2)                                     \
    X(STALL_L1, "stall_cycles.l1", STALLS)                                                         \
    X(STALL_L2, "stall_cycles.l2", STALLS)                                                         \
    X(STALL_L3, "stall_cycles.l3", STALLS)                                                         \
    X(STALL_DRAM, "stall_cycles.dram", STALLS)                                                     \
    X(STALL_BEYOND_L2, "stall_cycles.beyond_l2", STALLS)                                           \
    X(STALL_STORE, "stall_cycles.store", STALLS)                                                   \
    X(STALL_ICACHE, "stall_cycles.icache", STALLS)                                                 \
    X(STALL_ITLB, "stall_cycles.itlb", STALLS)                                                     \
    X(STALL_BRANCH_RESTEER, "stall_cycles.branch_resteer", STALLS)                                 \
    X(STALL_DIVIDER, "stall_cycles.divider", STALLS)                                               \
    X(STALL_FRONTEND, "stall_cycles.frontend", STALLS)                                             \
    X(STALL_BACKEND, "stall_cycles.backend", STALLS)                                               \
    X(STALL_PAGE_WALK, "stall_detail_cycles.page_walk", STALLS)                                    \
    X(STALL_STORE_FORWARDING, "stall_detail_cycles.store_forwarding", STALLS)                      \
    X(STALL_MEMORY_BANDWIDTH, "stall_detail_cycles.memory_bandwidth", STALLS)                      \
    X(STALL_MEMORY_LATENCY, "stall_detail_cycles.memory_latency", STALLS)                          \
    X(L1D_WAIT_CYCLES, "miss_wait_cycles.l1d", MISS_LATENCY)                                       \
    X(L2_WAIT_CYCLES, "miss_wait_cycles.l2", MISS_LATENCY)                                         \
    X(L3_WAIT_CYCLES, "miss_wait_cycles.l3", MISS_LATENCY)                                         \
    X(L1D_TIMED_MISSES, "timed_misses.l1d", MISS_LATENCY)                                          \
    X(L2_TIMED_MISSES, "timed_misses.l2", MISS_LATENCY)                                            \
    X(L3_TIMED_MISSES, "timed_misses.l3", MISS_LATENCY)                                            \
    X(CONTEXT_SWITCHES, "context_switches", SOFTWARE)                                              \
    X(MIGRATIONS, "migrations", SOFTWARE)                                                          \
    X(MINOR_FAULTS, "page_faults.minor", SOFTWARE)                                                 \
    X(MAJOR_FAULTS, "page_faults.major", SOFTWARE)

/* The peak is what memory could have moved. It and the slots of links are only for gauges. */
#define PMU_EACH_SOCKET_COUNTER(X)                                                                 \
    X(BYTES_READ, "memory_bytes.read", BANDWIDTH)                                                  \
    X(BYTES_WRITTEN, "memory_bytes.write", BANDWIDTH)                                              \
    X(BYTES_MOVED, "memory_bytes.any", BANDWIDTH)                                                  \
    X(MEMORY_PEAK, "memory_peak_bytes", BANDWIDTH)                                                 \
    X(LOCAL_READ_SECONDS, "memory_read_seconds.local_dram", MEMORY_LATENCY)                        \
    X(REMOTE_READ_SECONDS, "memory_read_seconds.remote_dram", MEMORY_LATENCY)                      \
    X(ANY_READ_SECONDS, "memory_read_seconds.any", MEMORY_LATENCY)                                 \
    X(LOCAL_TIMED_READS, "timed_memory_reads.local_dram", MEMORY_LATENCY)                          \
    X(REMOTE_TIMED_READS, "timed_memory_reads.remote_dram", MEMORY_LATENCY)                        \
    X(ANY_TIMED_READS, "timed_memory_reads.any", MEMORY_LATENCY)                                   \
    X(LINK_BYTES, "link_bytes", LINKS)                                                             \
    X(USED_LINK_SLOTS, "link_slots.used", LINKS)                                                   \
    X(ALL_LINK_SLOTS, "link_slots.all", LINKS)                                                     \
    X(IO_READ, "io_bytes.read", IO)                                                                \
    X(IO_WRITTEN, "io_bytes.write", IO)                                                            \
    X(L3_REQUEST_HITS, "l3_requests.hit", L3)                                                      \
    X(L3_REQUEST_MISSES, "l3_requests.miss", L3)                                                   \
    X(PACKAGE_JOULES, "energy_joules.package", ENERGY)                                             \
    X(DRAM_JOULES, "energy_joules.dram", ENERGY)                                                   \
    X(CORES_JOULES, "energy_joules.cores", ENERGY)                                                 \
    X(GPU_JOULES, "energy_joules.gpu", ENERGY)                                                     \
    X(PLATFORM_JOULES, "energy_joules.platform", ENERGY)

#define PMU_COUNTER_ID(id, name, collector) COUNTER_##id,
/* Custom events are numbered from CPU_COUNTERS on. */
enum { PMU_EACH_CPU_COUNTER(PMU_COUNTER_ID) CPU_COUNTERS };
enum { PMU_EACH_SOCKET_COUNTER(PMU_COUNTER_ID) SOCKET_COUNTERS };

struct pmu_counter {
    const char *name;
    enum pmu_collector collector;
};

extern const struct pmu_counter pmu_counters[CPU_COUNTERS];
extern const struct pmu_counter pmu_socket_counters[SOCKET_COUNTERS];

/* The counters that are also given for each cgroup. */
enum { CGROUP_COUNTERS = 19 };
extern const int pmu_cgroup_counters[CGROUP_COUNTERS];

/* These return -1 for an unknown name. */
int pmu_counter_find(const char *name);
int pmu_socket_counter_find(const char *name);

/* The Top-Down tree. Each category is a counter, and its children add up to it. */
enum { PMU_ALL_SLOTS = -1 };

struct pmu_topdown_category {
    int counter;
    int parent; /* A counter, or PMU_ALL_SLOTS. */
    const char *title;
};

extern const struct pmu_topdown_category pmu_topdown_tree[]; /* Ends with a NULL title. */

static inline enum pmu_collector pmu_counter_collector(int cpu_counter)
{
    return cpu_counter < CPU_COUNTERS ? pmu_counters[cpu_counter].collector : PMU_CUSTOM;
}

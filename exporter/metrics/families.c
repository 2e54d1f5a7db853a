#include "exporter/metrics/families.h"

const struct family cpu_counter_families[] = {
    {CPU_COUNTER, "cycles", NULL, COUNTER_CYCLES, 1, "Core cycles while the CPU wasn't halted."},
    {CPU_COUNTER, "reference_cycles", NULL, COUNTER_REFERENCE_CYCLES, 1,
     "Cycles at a constant frequency while the CPU wasn't halted."},
    {CPU_COUNTER, "instructions", NULL, COUNTER_INSTRUCTIONS, 1, "Instructions retired."},
    {CPU_COUNTER, "branches", NULL, COUNTER_BRANCHES, 1, "Branches retired."},
    {CPU_COUNTER, "branch_misses", NULL, COUNTER_BRANCH_MISSES, 1,
     "Mispredicted branches retired."},
    {CPU_COUNTER, "cache_hits", "level", COUNTER_L1D_HITS, 3,
     "Data accesses served by a cache level: retired loads on Intel, demand fills on AMD."},
    {CPU_COUNTER, "cache_misses", "level", COUNTER_L1D_MISSES, 3,
     "Data accesses that missed a cache level: retired loads on Intel, demand fills on AMD."},
    {CPU_COUNTER, "fill_buffer_hits", NULL, COUNTER_FILL_BUFFER_HITS, 1,
     "Loads whose line was already on its way to L1; neither L1 hits nor L1 misses."},
    {CPU_COUNTER, "l3_snoops", "result", COUNTER_SNOOP_NONE, 4,
     "Loads that hit L3, by what asking other cores gave; hitm is a line that one had modified."},
    {CPU_COUNTER, "l3_miss_loads", "source", COUNTER_LOCAL_DRAM, 5,
     "Loads that missed L3, by where they were served."},
    {CPU_COUNTER, "memory_accesses", "op", COUNTER_LOADS, 2, "Loads and stores."},
    {CPU_COUNTER, "split_accesses", "op", COUNTER_SPLIT_LOADS, 2,
     "Loads and stores that crossed a cache line."},
    {CPU_COUNTER, "locked_loads", NULL, COUNTER_LOCKED_LOADS, 1, "Loads of atomic instructions."},
    {CPU_COUNTER, "tlb_misses", "op", COUNTER_TLB_LOAD, 4,
     "Misses of the last TLB level; data only where loads and stores can't be told apart."},
    {CPU_COUNTER, "topdown_slots", "category", COUNTER_RETIRING, 5,
     "Pipeline slots by Top-Down level 1 category."},
    {CPU_COUNTER, "topdown_level2_slots", "category", COUNTER_HEAVY_OPERATIONS, 8,
     "Pipeline slots by Top-Down level 2 category."},
    {CPU_COUNTER, "context_switches", NULL, COUNTER_CONTEXT_SWITCHES, 1, "Context switches."},
    {CPU_COUNTER, "migrations", NULL, COUNTER_MIGRATIONS, 1, "Tasks that moved to this CPU."},
    {CPU_COUNTER, "page_faults", "kind", COUNTER_MINOR_FAULTS, 2,
     "Page faults; a major one waited for a disk."},
    {CPU_COUNTER, "custom_events", "event", CPU_COUNTERS, 0, "Events named with --event."},
    {0},
};

const struct family socket_counter_families[] = {
    {SOCKET_COUNTER, "memory_bytes", "op", COUNTER_BYTES_READ, 3,
     "Bytes through the memory controllers; any only where reads and writes can't be told apart."},
    {SOCKET_COUNTER, "energy_joules", "domain", COUNTER_PACKAGE_JOULES, 5,
     "Energy used. Domains overlap (package holds cores, platform holds all): never sum them."},
    {0},
};

const struct family gauge_families[] = {
    {GAUGE, "instructions_per_cycle", NULL, GAUGE_IPC, 1, "Instructions per cycle", COUNTER_CYCLES},
    {GAUGE, "branch_miss_ratio", NULL, GAUGE_BRANCH_MISS, 1, "Mispredicted branches / branches",
     COUNTER_BRANCHES},
    {GAUGE, "cache_hit_ratio", "level", GAUGE_CACHE_HIT, 3, "Cache hits / (hits + misses)",
     COUNTER_L1D_HITS},
    {GAUGE, "cache_misses_per_1000_instructions", "level", GAUGE_CACHE_MPKI, 3,
     "Cache misses per 1000 instructions", COUNTER_L1D_MISSES},
    {GAUGE, "tlb_miss_ratio", NULL, GAUGE_TLB_MISS, 1, "Data TLB misses / (loads + stores)",
     COUNTER_TLB_LOAD},
    {GAUGE, "remote_dram_ratio", NULL, GAUGE_REMOTE_DRAM, 1,
     "Loads from remote DRAM / loads from any DRAM", COUNTER_REMOTE_DRAM},
    {GAUGE, "topdown_ratio", "category", GAUGE_TOPDOWN, 5,
     "Top-Down level 1 category's share of all slots", COUNTER_RETIRING},
    {GAUGE, "topdown_level2_ratio", "category", GAUGE_TOPDOWN + 5, 8,
     "Top-Down level 2 category's share of all slots", COUNTER_HEAVY_OPERATIONS},
    {GAUGE, "coverage_ratio", "collector", GAUGE_COVERAGE, PMU_COLLECTORS,
     "Share of the time that the collector's least counted event was on the hardware", -1},
    {0},
};

const struct special special_families[SPECIAL_FAMILIES] = {
    {"pmu_load_latency_cycles", "histogram", "numa_node source",
     "Latency of sampled loads by where they were served. Each sample counts as the tagged loads "
     "that it stands for, so use shares: the count is not a number of loads."},
    {"pmu_samples_total", "counter", "numa_node collector", "Samples taken."},
    {"pmu_lost_samples_total", "counter", "numa_node collector",
     "Samples that were lost, or dropped for want of room."},
    {"pmu_hotspot_ratio", "gauge", "event process function",
     "A function's share of an event's recent weight, for the top 10 of each event."},
    {"pmu_collector_up", "gauge", "collector", "1 if the collector counts on any CPU, else 0."},
    {"pmu_collector_problem_info", "gauge", "collector reason",
     "1 with the reason while a collector is down, or counts only in part."},
    {"pmu_snapshot_timestamp_seconds", "gauge", "", "When the counters were read, in Unix time."},
    {"pmu_cpu_info", "gauge", "cpu numa_node socket core core_type", "1 for each measured CPU."},
    {"pmu_model_info", "gauge", "vendor model catalog",
     "1 for each type of core, with its catalog."},
    {"pmu_exporter_build_info", "gauge", "version", "1, with the exporter's version."},
    {"process_cpu_seconds_total", "counter", "", "User and system CPU time of the exporter."},
    {"process_resident_memory_bytes", "gauge", "", "Resident memory of the exporter."},
    {"process_virtual_memory_bytes", "gauge", "", "Virtual memory of the exporter."},
    {"process_open_fds", "gauge", "", "Open descriptors of the exporter."},
    {"process_max_fds", "gauge", "", "The exporter's limit on open descriptors."},
    {"process_start_time_seconds", "gauge", "", "When the exporter started, in Unix time."},
};

int family_size(const struct family *family, const struct config *config)
{
    return family->count ?: (int)config->event_names.count;
}

/* NULL for the custom events and for coverage. */
static const struct pmu_counter *counter_of(const struct family *family, int member)
{
    int first = family->kind == GAUGE ? family->like : family->first;
    if (first < 0 || !family->count)
        return NULL;
    return &(family->kind == SOCKET_COUNTER ? pmu_socket_counters : pmu_counters)[first + member];
}

const char *member_label(const struct family *family, int member, const struct config *config)
{
    const struct pmu_counter *counter = counter_of(family, member);
    if (counter)
        return family->label ? strchr(counter->name, '.') + 1 : NULL;
    return family->kind == GAUGE ? pmu_collector_name(member) : config->event_names.items[member];
}

enum pmu_collector member_collector(const struct family *family, int member)
{
    const struct pmu_counter *counter = counter_of(family, member);
    return counter                 ? counter->collector
           : family->kind == GAUGE ? (enum pmu_collector)member
                                   : PMU_CUSTOM;
}

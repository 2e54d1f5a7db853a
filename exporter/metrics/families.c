#include "exporter/metrics/families.h"

#include <stdlib.h>

static const struct family families[] = {
    {CPU_COUNTER, "cycles", NULL, "Core cycles while the CPU wasn't halted."},
    {CPU_COUNTER, "reference_cycles", NULL,
     "Cycles at a constant frequency while the CPU wasn't halted."},
    {CPU_COUNTER, "instructions", NULL, "Instructions retired."},
    {CPU_COUNTER, "branches", NULL, "Branches retired."},
    {CPU_COUNTER, "branch_misses", NULL, "Mispredicted branches retired."},
    {CPU_COUNTER, "cache_hits", "level",
     "Data accesses served by a cache level: retired loads on Intel, demand fills on AMD."},
    {CPU_COUNTER, "cache_misses", "level",
     "Data accesses that missed a cache level: retired loads on Intel, demand fills on AMD."},
    {CPU_COUNTER, "fill_buffer_hits", NULL,
     "Loads whose line was already on its way to L1; neither L1 hits nor L1 misses."},
    {CPU_COUNTER, "l3_snoops", "result",
     "Loads that hit L3, by what asking other cores gave; hitm is a line that one had modified. "
     "Where that can't be told, forwarded has the lines that one passed on, modified or not."},
    {CPU_COUNTER, "l3_miss_loads", "source", "Loads that missed L3, by where they were served."},
    {CPU_COUNTER, "memory_accesses", "op", "Loads and stores."},
    {CPU_COUNTER, "split_accesses", "op", "Loads and stores that crossed a cache line."},
    {CPU_COUNTER, "locked_loads", NULL, "Loads of atomic instructions."},
    {CPU_COUNTER, "tlb_misses", "op",
     "Misses of the last TLB level; data only where loads and stores can't be told apart."},
    {CPU_COUNTER, "topdown_slots", "category", "Pipeline slots by Top-Down level 1 category."},
    {CPU_COUNTER, "topdown_level2_slots", "category",
     "Pipeline slots by Top-Down level 2 category."},
    {CPU_COUNTER, "stall_cycles", "cause",
     "Cycles stalled by a Top-Down level 3 cause. Causes overlap: never sum them. "
     "frontend and backend exist only where there is no Top-Down."},
    {CPU_COUNTER, "stall_detail_cycles", "cause",
     "Cycles, stalled or not, with a finer cause of l1 or dram stalls. Never sum them."},
    {CPU_COUNTER, "miss_wait_cycles", "level",
     "Cycles for which the timed misses of a cache level were on their way, summed over them."},
    {CPU_COUNTER, "timed_misses", "level",
     "Misses of a cache level whose waits are counted. Use it only to divide those."},
    {CPU_COUNTER, "context_switches", NULL, "Context switches."},
    {CPU_COUNTER, "migrations", NULL, "Tasks that moved to this CPU."},
    {CPU_COUNTER, "page_faults", "kind", "Page faults; a major one waited for a disk."},
    {CPU_COUNTER, "custom_events", "event", "Events named with --event."},

    {SOCKET_COUNTER, "memory_bytes", "op",
     "Bytes through the memory controllers; any only where reads and writes can't be told apart."},
    {SOCKET_COUNTER, "memory_read_seconds", "source",
     "Time that the timed reads took from L3 on; any only where sources can't be told apart.",
     .whole_socket = true, .is_exact = true},
    {SOCKET_COUNTER, "timed_memory_reads", "source",
     "A sample of the reads that the socket's cores sent to memory. Use it only to divide their "
     "time.",
     .whole_socket = true},
    {SOCKET_COUNTER, "link_bytes", NULL, "Bytes of data sent to other sockets.",
     .whole_socket = true},
    {SOCKET_COUNTER, "io_bytes", "op",
     "Bytes of memory that the socket's PCIe devices read and wrote.", .whole_socket = true},
    {SOCKET_COUNTER, "energy_joules", "domain",
     "Energy used. Domains overlap (package holds cores, platform holds all): never sum them.",
     .whole_socket = true, .is_exact = true},

    {ACTIVITY, "busy_ratio", NULL,
     "Share of the time that a CPU ran tasks, by the scheduler's account",
     .collector = PMU_SOFTWARE, .index = ACTIVITY_BUSY},
    {ACTIVITY, "activity_hertz", NULL, "Cycles a second per CPU, idle time included",
     .collector = PMU_CORE, .index = ACTIVITY_HERTZ},
    {GAUGE, "instructions_per_cycle", NULL, "Instructions per cycle", .like = "cycles",
     .formula = "instructions / cycles"},
    {GAUGE, "branch_miss_ratio", NULL, "Mispredicted branches / branches", .like = "branches",
     .formula = "share(branch_misses, branches)"},
    {GAUGE, "cache_hit_ratio", "level", "Cache hits / (hits + misses)", .like = "cache_hits",
     .formula = "share(cache_hits, max(cache_hits + cache_misses, 0))"},
    {GAUGE, "cache_misses_per_1000_instructions", "level", "Cache misses per 1000 instructions",
     .like = "cache_misses", .formula = "1000 * cache_misses / instructions"},
    {GAUGE, "tlb_miss_ratio", NULL, "Data TLB misses / (loads + stores)", .like = "tlb_misses.load",
     .formula =
         "share(if(has(tlb_misses.data), tlb_misses.data, "
         "tlb_misses.load + tlb_misses.store), memory_accesses.load + memory_accesses.store)"},
    {GAUGE, "remote_dram_ratio", NULL, "Loads from remote DRAM / loads from any DRAM",
     .like = "l3_miss_loads.remote_dram",
     .formula = "share(l3_miss_loads.remote_dram, "
                "max(l3_miss_loads.local_dram + l3_miss_loads.remote_dram, 0))"},
    {GAUGE, "topdown_ratio", "category", "Top-Down level 1 category's share of all slots",
     .like = "topdown_slots", .formula = "share(topdown_slots, slots)"},
    {GAUGE, "topdown_level2_ratio", "category", "Top-Down level 2 category's share of all slots",
     .like = "topdown_level2_slots", .formula = "share(topdown_level2_slots, slots)"},
    {GAUGE, "stall_ratio", "cause", "Stall cause's share of cycles, which overlaps the others'",
     .like = "stall_cycles", .formula = "share(stall_cycles, cycles)"},
    {GAUGE, "stall_detail_ratio", "cause", "Finer cause's share of cycles, stalled or not",
     .like = "stall_detail_cycles", .formula = "share(stall_detail_cycles, cycles)"},
    {GAUGE, "miss_latency_cycles", "level", "Mean cycles that a miss of a cache level takes",
     .like = "timed_misses", .formula = "miss_wait_cycles / timed_misses"},
    {CUSTOM_METRIC, "custom_metric", "metric",
     "A formula given with --metric, of counts per second"},
    {COVERAGE, "coverage_ratio", "collector",
     "Share of the CPU's work that the collector's least counted event saw"},
    {ERROR_RATIO, "error_ratio", "collector",
     "Estimated relative standard error of the collector's noisiest counter"},
};
_Static_assert(COUNT_OF(families) <= MOST_FAMILIES / 2, "raise MOST_FAMILIES");

const char *const scope_names[SCOPE_KINDS] = {
    [SCOPE_HOST] = "host", [SCOPE_NODE] = "node",           [SCOPE_SOCKET] = "socket",
    [SCOPE_CPU] = "cpu",   [SCOPE_CORE_TYPE] = "core_type", [SCOPE_CGROUP] = "cgroup"};

const char *const family_type_names[] = {"counter", "gauge", "histogram"};

void family_name(const struct family *family, enum scope_kind kind, char name[FAMILY_NAME_SIZE])
{
    if (family->kind == OWN_SHAPE)
        snprintf(name, FAMILY_NAME_SIZE, "%s", family->name);
    else if (family_is_counter(family->kind))
        snprintf(name, FAMILY_NAME_SIZE, "pmu_%s%s_total", kind == SCOPE_CGROUP ? "cgroup_" : "",
                 family->key);
    else
        snprintf(name, FAMILY_NAME_SIZE, "pmu_%s_%s", scope_names[kind], family->key);
}

/* Returns the label's value if `name` is KEY.LABEL, "" if it is KEY, and else NULL. */
static const char *label_in(const char *name, const char *key)
{
    size_t length = strlen(key);
    if (strncmp(name, key, length) != 0 || (name[length] && name[length] != '.'))
        return NULL;
    return name[length] ? name + length + 1 : "";
}

/* Returns the end of the members that it added. */
static struct member *add_members(struct member *end, const struct family *family,
                                  const struct config *config)
{
    const struct text_list *custom_events = &config->event_names;
    bool of_socket = family->kind == SOCKET_COUNTER;
    const struct pmu_counter *counters = of_socket ? pmu_socket_counters : pmu_counters;
    for (int i = 0; i < (of_socket ? SOCKET_COUNTERS : CPU_COUNTERS); i++) {
        const char *label = label_in(counters[i].name, family->like ?: family->key);
        if (label)
            *end++ = (struct member){family, *label ? label : NULL, counters[i].collector, i, i};
    }
    for (int i = 0; !strcmp(family->key, "custom_events") && i < (int)custom_events->count; i++)
        *end++ = (struct member){family, custom_events->items[i], PMU_CUSTOM, CPU_COUNTERS + i,
                                 CPU_COUNTERS + i};
    if (family->kind == ACTIVITY)
        *end++ = (struct member){family, NULL, family->collector, -1, family->index};
    for (int i = 0; family->kind == CUSTOM_METRIC && i < config->n_metrics; i++)
        *end++ =
            (struct member){family, config->metrics[i].name, config->metrics[i].collector, -1, i};
    for (int i = 0; family_is_by_collector(family->kind) && i < PMU_COLLECTORS; i++)
        *end++ = (struct member){family, pmu_collector_name(i), i, -1, i};
    return end;
}

struct member *members_new(const struct config *config)
{
    size_t most = COUNT_OF(families) * CPU_COUNTERS + MOST_FAMILIES + config->event_names.count +
                  config->n_metrics;
    struct member *members = malloc((most + 1) * sizeof(*members)), *end = members;
    if (!members)
        return NULL;
    for (size_t i = 0; i < COUNT_OF(families); i++)
        end = add_members(end, &families[i], config);
    for (const struct family *family = own_families; family->name; family++)
        *end++ = (struct member){family, .counter = -1, .index = family->index};
    *end = (struct member){0};
    int n_gauges = 0;
    for (struct member *member = members; member < end; member++)
        if (member->family->kind == GAUGE)
            member->index = n_gauges++;
    return members;
}

const struct member *members_next_family(const struct member *member)
{
    const struct family *family = member->family;
    while (member->family == family)
        member++;
    return member;
}

const struct member *members_find(const struct member *members, const char *name)
{
    for (const struct member *member = members; member->family; member++) {
        const char *label =
            member->family->kind == OWN_SHAPE ? NULL : label_in(name, member->family->key);
        if (label && !strcmp(label, member->label ?: ""))
            return member;
    }
    return NULL;
}

#include "pmu/verify/checks.h"

/* docs/reference/verify.md gives each source in full. */
static const char by_code[] = "the program's instructions";
static const char by_chance[] = "a random bit is guessed half of the time";
static const char by_latency[] = "an addition takes one cycle";
static const char by_clock[] = "the event ticks with the time stamp counter";
static const char by_size[] = "the share of the memory that a cache or TLB can hold";
static const char by_absence[] = "the program has nothing that causes it";
static const char by_coherence[] = "each step reads a line that another core has just written";
static const char by_lines[] = "each step moves one line of 64 bytes";
static const char by_threshold[] = "Intel's threshold for a bottleneck";
static const char by_design[] = "the program is built to be bound by it";
static const char by_width[] = "a core has the same slots in every cycle";
static const char by_time[] = "a step takes as long as its load";
static const char by_peak[] = "one core streams some GB/s, and no more than the peak";
static const char by_layout[] = "two cores each write a counter of their own in one line";

/* Others may have 3% of the CPU, and each group sees only some turns of the program. */
#define EXACTLY(count) .low = 0.8 * (count), .high = 1.2 * (count)

/* These events have errata on some CPUs, and are speculative on AMD's. */
#define ABOUT(count) .low = 0.6 * (count), .high = 1.5 * (count)

/* A category whose share is doubled still reads less than 1, but the slots no longer add up. */
#define ADDS_UP .low = 0.8, .high = 1.2, by_width, SLOTS_PER_CYCLE

/* The ceiling is above 1, because others' work adds to what is counted. */
#define MOST_STEPS .low = 0.4, .high = 1.3, by_size
#define HARDLY_ANY .low = 0, .high = 0.1, by_absence
#define MOST_OF_PARENT .low = 0.5, .high = 1.1, by_design, SHARE_OF_PARENT

/* Page walks may miss too, and AMD counts those. */
#define FROM_DRAM .low = 0.5, .high = 1.5, by_size, .beyond_caches = true

#define ONE_LINE                                                                                   \
    .low = 0.7 * PMU_LINE_BYTES, .high = 1.4 * PMU_LINE_BYTES, by_lines, SOCKETS_PER_STEP,         \
    .beyond_caches = true

/* The way from the core to L3 and back, and any page walk, are left out. */
#define PART_OF_STEP .low = 0.3, .high = 1.1, by_time, READ_TIME_PER_STEP, .needs_metal = true

const struct pmu_check pmu_checks[] = {
    {PROGRAM_MIX, COUNTER_INSTRUCTIONS, EXACTLY(MIX_INSTRUCTIONS), by_code},
    {PROGRAM_CHAIN, COUNTER_CYCLES, .low = 0.8 * CHAINED_OPERATIONS,
     .high = 1.6 * CHAINED_OPERATIONS, by_latency},
    {PROGRAM_MIX, COUNTER_REFERENCE_CYCLES, .low = 0.6, .high = 1.3, by_clock, PER_TICK},

    {PROGRAM_MIX, COUNTER_BRANCHES, EXACTLY(MIX_BRANCHES), by_code},
    {PROGRAM_RANDOM_BRANCH, COUNTER_BRANCH_MISSES, .low = 0.35, .high = 0.75, by_chance},
    {PROGRAM_MIX, COUNTER_BRANCH_MISSES, HARDLY_ANY},

    {PROGRAM_MIX, COUNTER_LOADS, EXACTLY(MIX_LOADS), by_code},
    {PROGRAM_MIX, COUNTER_STORES, EXACTLY(MIX_STORES), by_code},
    {PROGRAM_LOCKED, COUNTER_LOCKED_LOADS, ABOUT(1), by_code},
    {PROGRAM_SPLIT, COUNTER_SPLIT_LOADS, ABOUT(SPLIT_LOADS), by_code},
    {PROGRAM_SPLIT, COUNTER_SPLIT_STORES, ABOUT(SPLIT_STORES), by_code},

    {PROGRAM_L1_CHASE, COUNTER_L1D_HITS, .low = 0.7, .high = 1.4, by_size},
    {PROGRAM_L2_CHASE, COUNTER_L1D_MISSES, MOST_STEPS},
    {PROGRAM_L1_CHASE, COUNTER_L1D_MISSES, HARDLY_ANY},
    {PROGRAM_L2_CHASE, COUNTER_L2_HITS, MOST_STEPS},
    {PROGRAM_L3_CHASE, COUNTER_L2_MISSES, MOST_STEPS},
    {PROGRAM_L1_CHASE, COUNTER_L2_MISSES, HARDLY_ANY},
    {PROGRAM_L3_CHASE, COUNTER_L3_HITS, .low = 0.25, .high = 1.3, by_size, .needs_l3_speed = true},
    {PROGRAM_DRAM_CHASE, COUNTER_L3_MISSES, FROM_DRAM},
    {PROGRAM_L1_CHASE, COUNTER_L3_MISSES, HARDLY_ANY},

    {PROGRAM_DRAM_CHASE, COUNTER_LOCAL_DRAM, FROM_DRAM, .needs_metal = true, .needs_node = true},
    {PROGRAM_REMOTE_CHASE, COUNTER_REMOTE_DRAM, FROM_DRAM, .needs_metal = true, .needs_node = true},
    {PROGRAM_HANDOFF, COUNTER_SNOOP_HITM, .low = 0.3, .high = 1.7, by_coherence,
     .needs_metal = true},

    {PROGRAM_TLB_CHASE, COUNTER_TLB_LOAD, .low = 0.4, .high = 1.5, by_size},
    {PROGRAM_L1_CHASE, COUNTER_TLB_LOAD, HARDLY_ANY},
    {PROGRAM_TLB_CHASE, COUNTER_TLB_DATA, .low = 0.4, .high = 1.5, by_size},
    {PROGRAM_L1_CHASE, COUNTER_TLB_DATA, HARDLY_ANY},

    {PROGRAM_MIX, COUNTER_RETIRING, .low = 0.35, .high = 1.1, by_design, SHARE_OF_PARENT},
    {PROGRAM_MIX, COUNTER_RETIRING, ADDS_UP},
    {PROGRAM_RANDOM_BRANCH, COUNTER_BAD_SPECULATION, .low = 0.1, .high = 1.1, by_design,
     SHARE_OF_PARENT},
    {PROGRAM_RANDOM_BRANCH, COUNTER_BAD_SPECULATION, ADDS_UP},
    {PROGRAM_JUMPS, COUNTER_FRONTEND_BOUND, .low = 0.15, .high = 1.1, by_threshold,
     SHARE_OF_PARENT},
    {PROGRAM_JUMPS, COUNTER_FRONTEND_BOUND, ADDS_UP},
    {PROGRAM_CHAIN, COUNTER_BACKEND_BOUND, .low = 0.2, .high = 1.1, by_threshold, SHARE_OF_PARENT},
    {PROGRAM_CHAIN, COUNTER_BACKEND_BOUND, ADDS_UP},
    {PROGRAM_MIX, COUNTER_LIGHT_OPERATIONS, MOST_OF_PARENT},
    {PROGRAM_RANDOM_BRANCH, COUNTER_BRANCH_MISPREDICTS, MOST_OF_PARENT},
    {PROGRAM_MULTIPLY, COUNTER_CORE_BOUND, MOST_OF_PARENT},
    {PROGRAM_DRAM_CHASE, COUNTER_MEMORY_BOUND, MOST_OF_PARENT},

    /* Some CPUs leave the page walk out of a load's latency. */
    {PROGRAM_SAMPLED_CHASE, .low = 0.35, .high = 1.5, by_time, LATENCY_PER_STEP},
    {PROGRAM_FALSE_SHARING, .low = 0.7, .high = 1, by_layout, FALSELY_SHARED, .needs_metal = true},

    /* Each level's clock starts later than the one before. */
    {PROGRAM_DRAM_CHASE, COUNTER_L1D_WAIT_CYCLES, .low = 0.5, .high = 1.3, by_time,
     MISS_LATENCY_PER_STEP},
    {PROGRAM_DRAM_CHASE, COUNTER_L2_WAIT_CYCLES, .low = 0.4, .high = 1.3, by_time,
     MISS_LATENCY_PER_STEP},
    {PROGRAM_DRAM_CHASE, COUNTER_L3_WAIT_CYCLES, .low = 0.3, .high = 1.3, by_time,
     MISS_LATENCY_PER_STEP},
    {PROGRAM_DRAM_CHASE, COUNTER_LOCAL_READ_SECONDS, PART_OF_STEP, .needs_node = true},
    {PROGRAM_REMOTE_CHASE, COUNTER_REMOTE_READ_SECONDS, PART_OF_STEP, .needs_node = true},
    {PROGRAM_DRAM_CHASE, COUNTER_ANY_READ_SECONDS, PART_OF_STEP},

    {PROGRAM_READ_STREAM, COUNTER_BYTES_READ, ONE_LINE},
    {PROGRAM_WRITE_STREAM, COUNTER_BYTES_WRITTEN, ONE_LINE},
    {PROGRAM_READ_STREAM, COUNTER_BYTES_MOVED, ONE_LINE},
    {PROGRAM_READ_STREAM, COUNTER_MEMORY_PEAK, .low = 0.001, .high = 1, by_peak, SHARE_OF_PEAK},
    /* A prefetcher may fetch the line next to it too. */
    {PROGRAM_REMOTE_CHASE, COUNTER_LINK_BYTES, .low = 0.7 * PMU_LINE_BYTES,
     .high = 2.5 * PMU_LINE_BYTES, by_lines, SOCKETS_PER_STEP, .beyond_caches = true,
     .needs_metal = true, .needs_node = true},
    {PROGRAM_READ_STREAM, COUNTER_L3_REQUEST_MISSES, .low = 0.7, .high = 1.4, by_lines,
     SOCKETS_PER_STEP, .beyond_caches = true},
};

const int pmu_n_checks = COUNT_OF(pmu_checks);

const char *const pmu_measure_units[] = {
    [PER_STEP] = "per step",
    [PER_TICK] = "per TSC tick",
    [SOCKETS_PER_STEP] = "per step",
    [SHARE_OF_PARENT] = "of the parent",
    [SLOTS_PER_CYCLE] = "of usual slots",
    [LATENCY_PER_STEP] = "of a step",
    [FALSELY_SHARED] = "of the samples",
    [MISS_LATENCY_PER_STEP] = "of a step",
    [READ_TIME_PER_STEP] = "of a step",
    [SHARE_OF_PEAK] = "of it is used",
};

static const char prefetches[] = "the event may count prefetches too";
static const char unknown_event[] = "the kernel chooses the event, which may count more than loads";

const struct pmu_caveat pmu_caveats[] = {
    {"cache-references", COUNTER_L1D_HITS, NO_CEILING, unknown_event},
    {"cache-misses", COUNTER_L1D_MISSES, NO_CEILING, unknown_event},
    {"cache-misses", COUNTER_L2_MISSES, NO_CEILING, unknown_event},
    {"cache-references", COUNTER_L3_HITS, NO_CEILING, unknown_event},
    {"cache-misses", COUNTER_L3_MISSES, NO_CEILING, unknown_event},
    {"L2D_CACHE_RD", COUNTER_L2_HITS, NO_CEILING, prefetches},
    {"L2D_CACHE_REFILL_RD", COUNTER_L2_MISSES, NO_CEILING, prefetches},
    {"LL_CACHE_MISS_RD", COUNTER_L3_MISSES, NO_CEILING, prefetches},
    {"DTLB_WALK", COUNTER_TLB_DATA, NO_CEILING, "the event may count each stage of a guest's walk"},
    {"LL_CACHE_RD", COUNTER_L3_HITS, NO_RANGE, "the firmware decides which cache the event counts"},
    {"CNT_CYCLES", COUNTER_REFERENCE_CYCLES, NO_RANGE, "the event's rate depends on the platform"},
    {"TOPDOWN_BE_BOUND.ALLOC_RESTRICTIONS", COUNTER_CORE_BOUND, NO_RANGE,
     "on E-cores it holds only restrictions on allocation"},
    {"MEM_LOAD_UOPS_L3_MISS_RETIRED.REMOTE_DRAM_OR_NOFWD", COUNTER_LOCAL_DRAM, NO_RANGE,
     "this CPU counts some loads from local DRAM as remote"},
    {NULL},
};

const char *pmu_check_counter_name(const struct pmu_check *check)
{
    if (check->measure == LATENCY_PER_STEP)
        return "load_latency_cycles";
    if (check->measure == FALSELY_SHARED)
        return "false_sharing";
    return (pmu_check_is_of_sockets(check) ? pmu_socket_counters : pmu_counters)[check->counter]
        .name;
}

enum pmu_collector pmu_check_collector(const struct pmu_check *check)
{
    if (pmu_programs[check->program].sampled)
        return PMU_LATENCY;
    return pmu_check_is_of_sockets(check) ? pmu_socket_counters[check->counter].collector
                                          : pmu_counter_collector(check->counter);
}

bool pmu_has_event_named(const struct pmu_model *model, const char *vendor_name)
{
    for (int i = 0; i < model->idle_event; i++)
        if (!strcmp(model->events[i].name, vendor_name))
            return true;
    return false;
}

/* AMD describes these events only for EPYC. LIKWID has read three times too much on a Ryzen. */
static const struct pmu_caveat ryzens_fabric = {NULL, COUNTER_BYTES_MOVED, NO_CEILING,
                                                "on Ryzen the data fabric's events may count more"};

const struct pmu_caveat *pmu_check_caveat(const struct pmu_check *check,
                                          const struct pmu_model *model,
                                          const struct pmu_identity *cpu)
{
    if (check->measure == SOCKETS_PER_STEP && check->counter == ryzens_fabric.counter &&
        strstr(cpu->name, "Ryzen"))
        return &ryzens_fabric;
    if (pmu_check_collector(check) == PMU_LATENCY || pmu_check_is_of_sockets(check))
        return NULL;
    for (const struct pmu_caveat *caveat = pmu_caveats; caveat->event; caveat++) {
        /* What doesn't happen at all isn't counted several times. */
        if (caveat->counter != check->counter || (caveat->effect == NO_CEILING && !check->low))
            continue;
        if (pmu_has_event_named(model, caveat->event))
            return caveat;
    }
    return NULL;
}

const char *pmu_memory_settings_remedy(const struct pmu_identity *cpu)
{
    if (!strcmp(cpu->vendor, "AuthenticAMD"))
        return "in a report, give the firmware's NPS mode: in NPS4 they may be counted twice";
    if (!strcmp(cpu->vendor, "GenuineIntel"))
        return "none is needed if the memory is HBM, whose traffic the memory controllers don't "
               "see, or if the firmware mirrors it, which doubles the writes";
    return NULL;
}

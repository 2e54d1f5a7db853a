#include "pmu/events/generic.h"

#include <stdio.h>

#define HARDWARE(name) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name
#define SOFTWARE(name) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##name

static const struct {
    const char *name;
    uint32_t type, config;
} events[] = {
    {"cycles", HARDWARE(CPU_CYCLES)},
    {"cpu-cycles", HARDWARE(CPU_CYCLES)},
    {"instructions", HARDWARE(INSTRUCTIONS)},
    {"cache-references", HARDWARE(CACHE_REFERENCES)},
    {"cache-misses", HARDWARE(CACHE_MISSES)},
    {"branches", HARDWARE(BRANCH_INSTRUCTIONS)},
    {"branch-instructions", HARDWARE(BRANCH_INSTRUCTIONS)},
    {"branch-misses", HARDWARE(BRANCH_MISSES)},
    {"bus-cycles", HARDWARE(BUS_CYCLES)},
    {"stalled-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND)},
    {"idle-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND)},
    {"stalled-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND)},
    {"idle-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND)},
    {"ref-cycles", HARDWARE(REF_CPU_CYCLES)},
    {"cpu-clock", SOFTWARE(CPU_CLOCK)},
    {"task-clock", SOFTWARE(TASK_CLOCK)},
    {"page-faults", SOFTWARE(PAGE_FAULTS)},
    {"faults", SOFTWARE(PAGE_FAULTS)},
    {"context-switches", SOFTWARE(CONTEXT_SWITCHES)},
    {"cs", SOFTWARE(CONTEXT_SWITCHES)},
    {"cpu-migrations", SOFTWARE(CPU_MIGRATIONS)},
    {"migrations", SOFTWARE(CPU_MIGRATIONS)},
    {"minor-faults", SOFTWARE(PAGE_FAULTS_MIN)},
    {"major-faults", SOFTWARE(PAGE_FAULTS_MAJ)},
    {"alignment-faults", SOFTWARE(ALIGNMENT_FAULTS)},
    {"emulation-faults", SOFTWARE(EMULATION_FAULTS)},
    {"cgroup-switches", PERF_TYPE_SOFTWARE, PMU_SW_CGROUP_SWITCHES},
    {"dummy", SOFTWARE(DUMMY)},
};

/* In the order of perf_hw_cache_id, and of perf_hw_cache_op_id by perf_hw_cache_op_result_id. */
static const char *const caches[] = {"L1-dcache", "L1-icache", "LLC", "dTLB",
                                     "iTLB",      "branch",    "node"};
static const char *const outcomes[] = {"loads",        "load-misses", "stores",
                                       "store-misses", "prefetches",  "prefetch-misses"};

enum { N_NAMES = COUNT_OF(events) + COUNT_OF(caches) * COUNT_OF(outcomes), NAME_SIZE = 32 };

static struct pmu_code nth_event(size_t index, char name[NAME_SIZE])
{
    if (index < COUNT_OF(events)) {
        snprintf(name, NAME_SIZE, "%s", events[index].name);
        return (struct pmu_code){events[index].type, {events[index].config}};
    }
    index -= COUNT_OF(events);
    size_t cache = index / COUNT_OF(outcomes), outcome = index % COUNT_OF(outcomes);
    snprintf(name, NAME_SIZE, "%s-%s", caches[cache], outcomes[outcome]);
    return (struct pmu_code){PERF_TYPE_HW_CACHE, {cache | outcome / 2 << 8 | outcome % 2 << 16}};
}

bool pmu_generic_encode(const char *name, struct pmu_code *code)
{
    char known[NAME_SIZE];
    for (size_t i = 0; i < N_NAMES; i++) {
        struct pmu_code candidate = nth_event(i, known);
        if (!strcasecmp(name, known)) {
            *code = candidate;
            code->on_core = code->type != PERF_TYPE_SOFTWARE;
            return true;
        }
    }
    return false;
}

void pmu_generic_offer_names(struct nearest *nearest)
{
    char known[NAME_SIZE];
    for (size_t i = 0; i < N_NAMES; i++) {
        nth_event(i, known);
        nearest_offer(nearest, known);
    }
}

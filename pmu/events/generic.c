#include "pmu/events/generic.h"

#define HARDWARE(name) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name
#define SOFTWARE(name) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##name
#define ACCESS(cache, operation, result)                                                           \
    PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_OP_##operation << 8 |    \
                            PERF_COUNT_HW_CACHE_RESULT_##result << 16
// clang-format off
#define CACHE(name, cache)                                                                         \
    {name "-loads", ACCESS(cache, READ, ACCESS)},                                                  \
    {name "-load-misses", ACCESS(cache, READ, MISS)},                                              \
    {name "-stores", ACCESS(cache, WRITE, ACCESS)},                                                \
    {name "-store-misses", ACCESS(cache, WRITE, MISS)},                                            \
    {name "-prefetches", ACCESS(cache, PREFETCH, ACCESS)},                                         \
    {name "-prefetch-misses", ACCESS(cache, PREFETCH, MISS)}
// clang-format on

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
    CACHE("L1-dcache", L1D),
    CACHE("L1-icache", L1I),
    CACHE("LLC", LL),
    CACHE("dTLB", DTLB),
    CACHE("iTLB", ITLB),
    CACHE("branch", BPU),
    CACHE("node", NODE),
};

bool pmu_generic_encode(const char *name, struct pmu_code *code)
{
    for (size_t i = 0; i < COUNT_OF(events); i++) {
        if (!strcasecmp(name, events[i].name)) {
            *code = (struct pmu_code){events[i].type, {events[i].config}};
            code->on_core = code->type != PERF_TYPE_SOFTWARE;
            return true;
        }
    }
    return false;
}

void pmu_generic_offer_names(struct nearest *nearest)
{
    for (size_t i = 0; i < COUNT_OF(events); i++)
        nearest_offer(nearest, events[i].name);
}

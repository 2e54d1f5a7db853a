/* Finds virtual PMUs whose events open and run, but count nothing. */
#include "pmu/monitor/scale.h"

/* A CPU that the scheduler kept this busy, for this long in a row, ran more cycles than this: no
 * CPU is as slow as 10 MHz. */
static const double suspect_share = 0.3, suspect_seconds = 0.3, fewest_cycles_a_second = 1e7;

/* In this many cycles any CPU has loads, branches and retired slots: switching a group has some. */
static const double surely_active_cycles = 1e5;

#define MEMORY_COLLECTORS                                                                          \
    (PMU_BIT(PMU_CACHE) | PMU_BIT(PMU_SNOOP) | PMU_BIT(PMU_NUMA) | PMU_BIT(PMU_ACCESS) |           \
     PMU_BIT(PMU_TLB) | PMU_BIT(PMU_STALLS))

/* A hypervisor may let cycles count and filter other events. Counters that can't be zero show
 * that, and stand for their rarer relatives. */
static const struct {
    int counter;
    uint32_t collectors;
} witnesses[] = {
    {COUNTER_INSTRUCTIONS, PMU_BIT(PMU_CORE)},
    {COUNTER_BRANCHES, PMU_BIT(PMU_BRANCH)},
    {COUNTER_L1D_HITS, MEMORY_COLLECTORS},
    {COUNTER_LOADS, MEMORY_COLLECTORS},
    {COUNTER_RETIRING, PMU_BIT(PMU_TOPDOWN) | PMU_BIT(PMU_TOPDOWN2) | PMU_BIT(PMU_STALLS)},
};

static bool is_silent(const struct pmu_core_type_plan *type,
                      const struct pmu_cpu_interval *interval, int counter)
{
    const struct pmu_formula *formula = type->model->counters[counter].formula;
    if (type->expected[counter].state != PMU_ESTIMATE ||
        interval->work.span.work < surely_active_cycles)
        return false;
    for (int i = 0; i < formula->n_events; i++) {
        int event = formula->events[i];
        /* Intel's Top-Down metrics come in steps of 1/255, so a small share does read zero. */
        int set = type->sets.places[event].set;
        if (!(interval->sets[set].work >= surely_active_cycles) || type->sets.sets[set].by_time ||
            type->model->events[event].leader >= 0)
            return false;
    }
    return pmu_formula_evaluate(formula, interval->estimates[FOR_RATIOS], 1) == 0;
}

static bool counts_no_cycles(struct pmu_cpu_counters *cpu, const struct pmu_cpu_interval *interval,
                             int64_t span_ns)
{
    const struct pmu_model *model = cpu->type->model;
    bool silent = false;
    for (int i = 0; i < model->n_pacers; i++) {
        int set = cpu->type->sets.places[model->pacers[i]].set;
        /* One that ran only briefly may have met idle moments. */
        silent |= set >= 0 && cpu->tallies.sets[set].running_ns > (double)span_ns / 2 &&
                  interval->estimates[FOR_RATIOS][model->pacers[i]] <
                      fewest_cycles_a_second * cpu->busy_seconds;
    }
    bool suspect = silent && cpu->busy_seconds >= suspect_share * (double)span_ns / NS_PER_SECOND;
    cpu->suspect_seconds = suspect ? cpu->suspect_seconds + cpu->busy_seconds : 0;
    return cpu->suspect_seconds >= suspect_seconds;
}

uint32_t pmu_implausible_collectors(struct pmu_cpu_counters *cpu,
                                    const struct pmu_cpu_interval *interval, int64_t span_ns)
{
    uint32_t collectors = counts_no_cycles(cpu, interval, span_ns) ? UINT32_MAX : 0;
    for (size_t i = 0; i < COUNT_OF(witnesses); i++)
        if (is_silent(cpu->type, interval, witnesses[i].counter))
            collectors |= witnesses[i].collectors;
    return collectors;
}

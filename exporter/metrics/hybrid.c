#include "exporter/metrics/hybrid.h"

struct core_type {
    const char *name;
    bool counts[CPU_COUNTERS];
    uint32_t collectors;
};

static const char *core_type_of(const struct scope *cpu)
{
    return scope_label(cpu, "core_type");
}

/* Returns how many there are among the parent's CPUs. */
static int find_types(const struct snapshot *snapshot, const struct scope *parent,
                      struct core_type types[PMU_MAX_CORE_TYPES])
{
    int count = 0;
    scopes_foreach (cpu, snapshot, SCOPE_CPU) {
        if (!scope_holds(parent, cpu))
            continue;
        struct core_type *type = types;
        while (type < types + count && strcmp(type->name, core_type_of(cpu)) != 0)
            type++;
        if (type == types + PMU_MAX_CORE_TYPES)
            continue;
        if (type == types + count)
            types[count++] = (struct core_type){core_type_of(cpu)};
        for (int i = 0; i < CPU_COUNTERS; i++) {
            type->counts[i] |= !isnan(cpu->counters[i]);
            type->collectors |= type->counts[i] ? PMU_BIT(pmu_counter_collector(i)) : 0;
        }
    }
    return count;
}

static void withhold(struct scope *parent, const struct gauges *gauges, int counter)
{
    for (int i = 0; i < gauges->count; i++)
        array_foreach (operand, gauges->formulas[i]->events, gauges->formulas[i]->n_events)
            if (*operand == counter)
                parent->gauges[i] = NAN;
}

/* A collector that a type of core lacks altogether is reported as partly up, and stays. */
static void withhold_in(const struct snapshot *snapshot, struct scope *parent,
                        const struct gauges *gauges)
{
    struct core_type types[PMU_MAX_CORE_TYPES];
    int count = find_types(snapshot, parent, types);
    array_foreach (type, types, count) {
        if (type->collectors & PMU_BIT(PMU_TOPDOWN))
            type->collectors |= PMU_BIT(PMU_TOPDOWN2);
        for (int i = 0; i < CPU_COUNTERS; i++)
            if (!type->counts[i] && type->collectors & PMU_BIT(pmu_counter_collector(i)) &&
                !isnan(parent->counters[i]))
                withhold(parent, gauges, i);
    }
}

void withhold_partial_gauges(struct snapshot *snapshot, const struct gauges *gauges)
{
    if (!snapshot->n_scopes[SCOPE_CORE_TYPE])
        return;
    withhold_in(snapshot, snapshot->scopes[SCOPE_HOST], gauges);
    array_foreach (node, snapshot->scopes[SCOPE_NODE], snapshot->n_scopes[SCOPE_NODE])
        withhold_in(snapshot, node, gauges);
}

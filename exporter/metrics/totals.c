#include "exporter/metrics/totals.h"

#include <math.h>
#include <stdlib.h>

static void fill_with_none(double *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        values[i] = NAN;
}

static void withhold(struct scope_totals *scope)
{
    for (int i = 0; i < scope->n_counters; i++)
        scope->totals[i].gap = (struct gap){0};
    scope->latency_gap = (struct gap){0};
    for (int slot = 0; slot < WINDOW; slot++) {
        fill_with_none(scope->deltas[slot], scope->n_counters);
        fill_with_none(scope->rises[slot], scope->n_counters);
        fill_with_none(scope->coverage[slot], PMU_COLLECTORS);
        scope->busy_seconds[slot] = NAN;
    }
}

static struct scope_totals *scope_new(size_t n_counters)
{
    size_t each = sizeof(struct total) + sizeof(double[3][WINDOW]);
    struct scope_totals *scope = calloc(1, sizeof(*scope) + n_counters * each);
    if (!scope)
        return NULL;
    scope->n_counters = (int)n_counters;
    double *deltas = (double *)(scope->totals + n_counters);
    for (int slot = 0; slot < WINDOW; slot++) {
        scope->deltas[slot] = deltas + slot * n_counters;
        scope->rises[slot] = deltas + (WINDOW + slot) * n_counters;
        scope->variances[slot] = deltas + (2 * WINDOW + slot) * n_counters;
    }
    withhold(scope);
    return scope;
}

static void add_counters(struct scope_totals *scope, int slot, const struct pmu_value *values,
                         int64_t span_ns)
{
    scope->seen = true;
    for (int i = 0; i < scope->n_counters; i++) {
        double rise = total_add(&scope->totals[i], values[i], span_ns);
        scope->deltas[slot][i] = pmu_whole_estimate(values[i]);
        scope->variances[slot][i] = values[i].variance;
        scope->rises[slot][i] = isnan(scope->deltas[slot][i]) ? NAN : rise;
        /* A gauge may outlast a missed interval, but not a counter that is known to be gone. */
        for (int other = 0; values[i].state == PMU_ABSENT && other < WINDOW; other++)
            scope->deltas[other][i] = scope->rises[other][i] = NAN;
    }
}

static void add_samples(struct totals *totals, struct scope_totals *cpu,
                        const struct pmu_cpu_reading *reading)
{
    cpu->samples[SAMPLES_LATENCY] += (double)reading->samples[PMU_LOAD_LATENCY];
    cpu->lost_samples[SAMPLES_LATENCY] += (double)reading->lost_samples[PMU_LOAD_LATENCY];
    for (int id = 0; id < PMU_SAMPLERS; id++)
        cpu->lost_samples[SAMPLES_HOTSPOTS] += (double)reading->lost_samples[id];

    double fill = gap_note(&cpu->latency_gap, reading->latency_scale, reading->span_ns);
    if (reading->latency_scale.state != PMU_ESTIMATE)
        return;
    struct node_totals *node = totals->nodes[reading->cpu->node];
    pmu_latency_merge(&node->latency, reading->latency, reading->latency_scale.delta * fill);
    pmu_latency_merge(&node->recent[totals->slot], reading->latency, reading->latency_scale.delta);
}

void totals_add_cpu(struct totals *totals, const struct pmu_cpu_reading *reading)
{
    const struct pmu_cpu *place = reading->cpu;
    totals->n_cpus = MAX(totals->n_cpus, place->id + 1);
    totals->n_nodes = MAX(totals->n_nodes, place->node + 1);
    if (!totals->nodes[place->node])
        totals->nodes[place->node] = calloc(1, sizeof(struct node_totals));
    if (!totals->cpus[place->id] && totals->nodes[place->node])
        totals->cpus[place->id] = scope_new(totals->n_counters);
    struct scope_totals *cpu = totals->cpus[place->id];
    if (!cpu || !totals->nodes[place->node])
        return;

    cpu->place = *place;
    if (strcmp(cpu->core_type, reading->core_type) != 0)
        snprintf(cpu->core_type, sizeof(cpu->core_type), "%s", reading->core_type);
    add_counters(cpu, totals->slot, reading->counters, reading->span_ns);
    cpu->busy_seconds[totals->slot] = reading->busy_seconds;
    cpu->work[totals->slot] = reading->work;
    for (int i = 0; i < CPU_COUNTERS; i++)
        totals->counted[i] |= reading->counters[i].state != PMU_ABSENT;
    for (int collector = 0; collector < PMU_COLLECTORS; collector++)
        for (int slot = 0; slot < WINDOW; slot++)
            if (slot == totals->slot || isnan(reading->coverage[collector]))
                cpu->coverage[slot][collector] = reading->coverage[collector];
    add_samples(totals, cpu, reading);
}

void totals_add_socket(struct totals *totals, const struct pmu_socket_reading *reading)
{
    struct scope_totals *socket = NULL;
    for (int i = 0; i < totals->n_sockets; i++)
        if (totals->sockets[i]->place.socket == reading->socket)
            socket = totals->sockets[i];
    if (!socket) {
        socket = totals->n_sockets < CPUSET_SIZE ? scope_new(PMU_SOCKET_VALUES) : NULL;
        if (!socket)
            return;
        socket->place = (struct pmu_cpu){.socket = reading->socket, .node = reading->node};
        totals->sockets[totals->n_sockets++] = socket;
    }
    /* A socket with several nodes stays so while those of some are offline. */
    if (socket->place.node != reading->node)
        socket->place.node = -1;
    socket->first_l3 = reading->first_l3;
    add_counters(socket, totals->slot, reading->counters, reading->span_ns);
}

static void note_presence(struct scope_totals *scope)
{
    if (!scope->seen)
        withhold(scope);
    scope->present = scope->seen;
    scope->seen = false;
}

void totals_end_interval(struct totals *totals, int64_t span_ns)
{
    totals->seconds[totals->slot] = (double)span_ns / NS_PER_SECOND;
    for (int i = 0; i < totals->n_cpus; i++)
        if (totals->cpus[i])
            note_presence(totals->cpus[i]);
    for (int i = 0; i < totals->n_sockets; i++)
        note_presence(totals->sockets[i]);
}

void totals_begin_interval(struct totals *totals)
{
    totals->slot = (totals->slot + 1) % WINDOW;
    memset(totals->counted, 0, sizeof(totals->counted));
    for (int i = 0; i < totals->n_nodes; i++)
        if (totals->nodes[i])
            totals->nodes[i]->recent[totals->slot] = (struct pmu_latency){0};
}

double totals_of_host(const struct totals *totals, int counter)
{
    double sum = 0;
    bool has_series = false;
    for (int i = 0; i < totals->n_cpus; i++) {
        if (!totals->cpus[i])
            continue;
        sum += floor(totals->cpus[i]->totals[counter].value);
        has_series |= gap_is_short(&totals->cpus[i]->totals[counter].gap);
    }
    return has_series ? sum : NAN;
}

void totals_free(struct totals *totals)
{
    for (int i = 0; i < totals->n_cpus; i++)
        free(totals->cpus[i]);
    for (int i = 0; i < totals->n_nodes; i++)
        free(totals->nodes[i]);
    for (int i = 0; i < totals->n_sockets; i++)
        free(totals->sockets[i]);
}

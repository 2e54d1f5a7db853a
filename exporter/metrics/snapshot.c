#include "exporter/metrics/snapshot.h"

#include <math.h>
#include <stdlib.h>

#include "exporter/metrics/gauges.h"

/* A node while its CPUs are being added up. */
struct node_sums {
    struct snapshot_node *node; /* NULL if none of its CPUs is there. */
    struct gauge_sums gauges;
};

struct builder {
    struct snapshot *snapshot;
    const struct totals *totals;
    struct hotspots *hotspots;
    char *free_space;
    struct node_sums *nodes; /* By number. */
    struct gauge_sums host;
};

static void *carve(struct builder *builder, size_t count, size_t size)
{
    builder->free_space += count * size;
    return builder->free_space - count * size;
}

static void init_scope(struct builder *builder, struct scope *scope)
{
    int count = builder->totals->n_counters;
    scope->counters = carve(builder, count, sizeof(double));
    scope->rates = carve(builder, count, sizeof(double));
    for (int i = 0; i < count; i++)
        scope->counters[i] = scope->rates[i] = NAN;
}

/* Unlike +=, takes NAN for nothing. */
static void accumulate(double *sum, double more)
{
    if (!isnan(more))
        *sum = isnan(*sum) ? more : *sum + more;
}

static double window_rate(const struct totals *totals, const double *const window[WINDOW],
                          int counter)
{
    double sum = 0, seconds = 0;
    for (int slot = 0; slot < WINDOW; slot++) {
        if (!isnan(window[slot][counter])) {
            sum += window[slot][counter];
            seconds += totals->seconds[slot];
        }
    }
    return seconds > 0 ? MAX(sum, 0) / seconds : NAN;
}

static void add_cpu(struct builder *builder, const struct cpu_totals *account)
{
    const struct totals *totals = builder->totals;
    struct snapshot *snapshot = builder->snapshot;
    struct node_sums *sums = &builder->nodes[account->cpu.node];
    struct snapshot_cpu *cpu = &snapshot->cpus[snapshot->n_cpus++];
    cpu->cpu = account->cpu;
    memcpy(cpu->core_type, account->core_type, sizeof(cpu->core_type));
    init_scope(builder, &cpu->scope);

    for (int i = 0; i < totals->n_counters; i++) {
        if (!gap_is_short(&account->totals[i].gap))
            continue;
        cpu->scope.counters[i] = floor(account->totals[i].value);
        cpu->scope.rates[i] = window_rate(totals, (const double *const *)account->deltas, i);
        accumulate(&sums->node->scope.rates[i], cpu->scope.rates[i]);
        accumulate(&snapshot->host.rates[i], cpu->scope.rates[i]);
        sums->node->scope.counters[i] = snapshot->host.counters[i] = 0;
    }
    sums->node->has_latency |= gap_is_short(&account->latency_gap);

    struct gauge_sums gauges = {0};
    for (int slot = 0; slot < WINDOW; slot++)
        gauge_sums_add(&gauges, account->deltas[slot], account->coverage[slot],
                       totals->seconds[slot]);
    gauge_sums_divide(&gauges, cpu->scope.gauges);
    gauge_sums_merge(&sums->gauges, &gauges);
    gauge_sums_merge(&builder->host, &gauges);
}

/* A wider total that has a series keeps the counts of CPUs that are gone, or it would fall. */
static void add_totals(struct builder *builder, const struct cpu_totals *account)
{
    struct snapshot_node *node = builder->nodes[account->cpu.node].node;
    for (int i = 0; i < builder->totals->n_counters; i++) {
        double whole = floor(account->totals[i].value);
        builder->snapshot->host.counters[i] += whole;
        if (node)
            node->scope.counters[i] += whole;
    }
    if (!node)
        return;
    uint64_t taken = 0, lost = 0;
    if (builder->hotspots)
        hotspots_sample_counts(builder->hotspots, account->cpu.id, &taken, &lost);
    node->samples[SAMPLES_LATENCY] += account->samples[SAMPLES_LATENCY];
    node->lost_samples[SAMPLES_LATENCY] += account->lost_samples[SAMPLES_LATENCY];
    node->samples[SAMPLES_HOTSPOTS] += (double)taken;
    node->lost_samples[SAMPLES_HOTSPOTS] += account->lost_samples[SAMPLES_HOTSPOTS] + (double)lost;
}

static void finish_node(struct builder *builder, struct snapshot_node *node)
{
    const struct node_totals *account = builder->totals->nodes[node->id];
    gauge_sums_divide(&builder->nodes[node->id].gauges, node->scope.gauges);
    if (!builder->snapshot->status->health[PMU_HOTSPOTS].up)
        node->samples[SAMPLES_HOTSPOTS] = node->lost_samples[SAMPLES_HOTSPOTS] = NAN;
    if (!node->has_latency) {
        node->samples[SAMPLES_LATENCY] = node->lost_samples[SAMPLES_LATENCY] = NAN;
        return;
    }
    node->latency = account->latency;
    for (int slot = 0; slot < WINDOW; slot++)
        for (int source = 0; source < PMU_SOURCES; source++)
            pmu_latency_source_merge(&node->recent_latency, &account->recent[slot].sources[source],
                                     1);
}

static void add_sockets(struct builder *builder)
{
    const struct totals *totals = builder->totals;
    for (int i = 0; i < totals->n_sockets && totals->sockets[i]; i++) {
        const struct socket_totals *account = totals->sockets[i];
        const double *const window[] = {account->deltas[0], account->deltas[1], account->deltas[2]};
        struct snapshot_socket *socket =
            &builder->snapshot->sockets[builder->snapshot->n_sockets++];
        *socket = (struct snapshot_socket){account->socket, account->node};
        for (int counter = 0; counter < SOCKET_COUNTERS; counter++) {
            const struct total *total = &account->totals[counter];
            double value = pmu_socket_counters[counter].collector == PMU_ENERGY
                               ? total->value
                               : floor(total->value);
            socket->counters[counter] = gap_is_short(&total->gap) ? value : NAN;
            socket->rates[counter] = window_rate(totals, window, counter);
        }
    }
}

static void fill(struct builder *builder, const struct cpuset *nodes)
{
    const struct totals *totals = builder->totals;
    struct snapshot *snapshot = builder->snapshot;
    init_scope(builder, &snapshot->host);
    cpuset_foreach (id, nodes) {
        struct snapshot_node *node = &snapshot->nodes[snapshot->n_nodes++];
        *node = (struct snapshot_node){id};
        init_scope(builder, &node->scope);
        builder->nodes[id] = (struct node_sums){node};
    }
    for (int i = 0; i < totals->n_cpus; i++)
        if (totals->cpus[i] && totals->cpus[i]->present)
            add_cpu(builder, totals->cpus[i]);
    for (int i = 0; i < totals->n_cpus; i++)
        if (totals->cpus[i])
            add_totals(builder, totals->cpus[i]);
    for (int i = 0; i < snapshot->n_nodes; i++)
        finish_node(builder, &snapshot->nodes[i]);
    gauge_sums_divide(&builder->host, snapshot->host.gauges);
    add_sockets(builder);
    for (int slot = 0; slot < WINDOW; slot++)
        snapshot->window_seconds += totals->seconds[slot];
    if (builder->hotspots && snapshot->status->health[PMU_HOTSPOTS].up)
        snapshot->n_hotspots = (int)hotspots_top(builder->hotspots, snapshot->hotspots);
}

struct snapshot *snapshot_new(const struct config *config, const struct totals *totals,
                              struct status *status, struct hotspots *hotspots)
{
    struct cpuset nodes = {0};
    size_t n_cpus = 0, n_rows = hotspots ? HOTSPOTS_TOP_ROWS : 0;
    for (int i = 0; i < totals->n_cpus; i++) {
        if (totals->cpus[i] && totals->cpus[i]->present) {
            n_cpus++;
            cpuset_add(&nodes, totals->cpus[i]->cpu.node);
        }
    }
    size_t n_nodes = cpuset_count(&nodes);
    struct snapshot *snapshot = calloc(
        1, sizeof(*snapshot) + n_cpus * sizeof(struct snapshot_cpu) +
               n_nodes * sizeof(struct snapshot_node) +
               totals->n_sockets * sizeof(struct snapshot_socket) +
               n_rows * sizeof(struct hotspot_row) + totals->n_nodes * sizeof(struct node_sums) +
               (1 + n_nodes + n_cpus) * 2 * totals->n_counters * sizeof(double));
    if (!snapshot)
        return NULL;
    *snapshot = (struct snapshot){1, .config = config, .status = status_retain(status)};
    struct builder builder = {snapshot, totals, hotspots, (char *)(snapshot + 1)};
    snapshot->cpus = carve(&builder, n_cpus, sizeof(struct snapshot_cpu));
    snapshot->nodes = carve(&builder, n_nodes, sizeof(struct snapshot_node));
    snapshot->sockets = carve(&builder, totals->n_sockets, sizeof(struct snapshot_socket));
    snapshot->hotspots = carve(&builder, n_rows, sizeof(struct hotspot_row));
    builder.nodes = carve(&builder, totals->n_nodes, sizeof(struct node_sums));
    fill(&builder, &nodes);
    return snapshot;
}

struct snapshot *snapshot_retain(struct snapshot *snapshot)
{
    snapshot->references++;
    return snapshot;
}

void snapshot_release(struct snapshot *snapshot)
{
    if (!snapshot || --snapshot->references)
        return;
    status_release(snapshot->status);
    free(snapshot);
}

#include "exporter/metrics/snapshot.h"

#include <stdlib.h>

#include "exporter/metrics/cgroup_scope.h"
#include "exporter/metrics/custom_values.h"
#include "exporter/metrics/hybrid.h"

const char *const scope_names[SCOPE_KINDS] = {[SCOPE_HOST] = "host",
                                              [SCOPE_NODE] = "node",
                                              [SCOPE_SOCKET] = "socket",
                                              [SCOPE_CPU] = "cpu",
                                              [SCOPE_CGROUP] = "cgroup"};

/* The host or a node while its CPUs are being added up. */
struct parent {
    struct scope *scope; /* NULL for a node none of whose CPUs is there. */
    double *gauge_sums;
    struct error_sum *error_sums; /* By counter. */
    bool has_latency;
};

struct builder {
    struct snapshot *snapshot;
    const struct totals *totals;
    const struct gauges *gauges;
    char *free_space;
    struct parent host, *nodes; /* The nodes by number. */
    double *cpu_sums;
};

/* Takes the next part of the snapshot's one allocation. */
static void *take(struct builder *builder, size_t count, size_t size)
{
    builder->free_space += count * size;
    return builder->free_space - count * size;
}

static struct scope *add_scope(struct builder *builder, struct scope labelled)
{
    struct snapshot *snapshot = builder->snapshot;
    struct scope *scope = &snapshot->scopes[labelled.kind][snapshot->n_scopes[labelled.kind]++];
    *scope = labelled;
    int count = scope->kind == SCOPE_SOCKET ? SOCKET_COUNTERS : builder->totals->n_counters;
    scope->counters = take(builder, count, sizeof(double));
    scope->rates = take(builder, count, sizeof(double));
    for (int i = 0; i < count; i++)
        scope->counters[i] = scope->rates[i] = NAN;
    if (scope->kind != SCOPE_SOCKET) {
        scope->gauges = take(builder, builder->gauges->count, sizeof(double));
        scope->coverage = take(builder, PMU_COLLECTORS, sizeof(double));
        scope->metrics = take(builder, snapshot->config->n_metrics, sizeof(double));
    }
    return scope;
}

static struct parent add_parent(struct builder *builder, struct scope labelled)
{
    struct scope *scope = add_scope(builder, labelled);
    scope->errors = take(builder, PMU_COLLECTORS, sizeof(double));
    struct parent parent = {scope, take(builder, builder->gauges->n_sums, sizeof(double))};
    parent.error_sums = take(builder, builder->totals->n_counters, sizeof(struct error_sum));
    return parent;
}

static double window_rate(const struct totals *totals, const struct scope_totals *from, int counter)
{
    double sum = 0, seconds = 0;
    for (int slot = 0; slot < WINDOW; slot++) {
        if (!isnan(from->deltas[slot][counter])) {
            sum += from->deltas[slot][counter];
            seconds += totals->seconds[slot];
        }
    }
    return seconds > 0 ? MAX(sum, 0) / seconds : NAN;
}

static void copy_counters(const struct totals *totals, const struct scope_totals *from,
                          struct scope *scope)
{
    for (int i = 0; i < from->n_counters; i++) {
        if (!gap_is_short(&from->totals[i].gap))
            continue;
        /* All but joules are whole numbers. */
        bool joules = scope->kind == SCOPE_SOCKET && pmu_socket_counters[i].collector == PMU_ENERGY;
        scope->counters[i] = joules ? from->totals[i].value : floor(from->totals[i].value);
        scope->rates[i] = window_rate(totals, from, i);
    }
}

/* A parent has a series if one of its CPUs has. add_totals() then gives it its value. */
static void add_to_parent(struct builder *builder, struct parent *parent, const struct scope *cpu)
{
    struct scope *scope = parent->scope;
    for (int i = 0; i < builder->totals->n_counters; i++) {
        if (!isnan(cpu->counters[i]))
            scope->counters[i] = 0;
        add_if_known(&scope->rates[i], cpu->rates[i]);
    }
    for (int i = 0; i < builder->gauges->n_sums; i++)
        parent->gauge_sums[i] += builder->cpu_sums[i];
}

static void add_cpu(struct builder *builder, const struct scope_totals *from)
{
    const struct pmu_cpu *place = &from->place;
    char *core_type = take(builder, 1, sizeof(from->core_type));
    memcpy(core_type, from->core_type, sizeof(from->core_type));
    struct scope labelled = {SCOPE_CPU,
                             place->id,
                             place->node,
                             {
                                 {"cpu", .number = place->id},
                                 {"numa_node", .number = place->node},
                                 {"socket", .number = place->socket, .info_only = true},
                                 {"core", .number = place->core, .info_only = true},
                                 {"core_type", core_type, .info_only = true},
                             }};
    struct scope *cpu = add_scope(builder, labelled);
    copy_counters(builder->totals, from, cpu);

    memset(builder->cpu_sums, 0, builder->gauges->n_sums * sizeof(double));
    for (int slot = 0; slot < WINDOW; slot++)
        gauges_add(builder->gauges, builder->cpu_sums, from->deltas[slot], from->coverage[slot],
                   builder->totals->seconds[slot]);
    gauges_evaluate(builder->gauges, builder->cpu_sums, cpu->gauges, cpu->coverage);
    add_to_parent(builder, &builder->host, cpu);
    add_to_parent(builder, &builder->nodes[place->node], cpu);
    builder->nodes[place->node].has_latency |= gap_is_short(&from->latency_gap);
}

/* A wider total that has a series keeps the counts of CPUs that are gone, or it would fall. */
static void add_totals(struct builder *builder, const struct scope_totals *from,
                       struct hotspots *hotspots)
{
    struct scope *node = builder->nodes[from->place.node].scope;
    for (int i = 0; i < from->n_counters; i++) {
        double whole = floor(from->totals[i].value);
        builder->host.scope->counters[i] += whole;
        if (node)
            node->counters[i] += whole;
    }
    if (!node)
        return;
    uint64_t taken = 0, lost = 0;
    if (hotspots)
        hotspots_sample_counts(hotspots, from->place.id, &taken, &lost);
    node->samples->taken[SAMPLES_LATENCY] += from->samples[SAMPLES_LATENCY];
    node->samples->lost[SAMPLES_LATENCY] += from->lost_samples[SAMPLES_LATENCY];
    node->samples->taken[SAMPLES_HOTSPOTS] += (double)taken;
    node->samples->lost[SAMPLES_HOTSPOTS] += from->lost_samples[SAMPLES_HOTSPOTS] + (double)lost;
}

static void evaluate_parent(const struct builder *builder, const struct parent *parent)
{
    struct scope *scope = parent->scope;
    gauges_evaluate(builder->gauges, parent->gauge_sums, scope->gauges, scope->coverage);
    for (int i = 0; i < builder->totals->n_counters; i++)
        if (isnan(scope->rates[i]))
            parent->error_sums[i] = (struct error_sum){0};
    error_ratios(parent->error_sums, builder->totals->n_counters, scope->errors);
}

static void finish_node(struct builder *builder, const struct parent *parent)
{
    struct scope *node = parent->scope;
    struct scope_samples *samples = node->samples;
    const struct node_totals *from = builder->totals->nodes[node->id];
    int n_counters = builder->totals->n_counters;
    for (int i = 0; i < WINDOW * n_counters; i++) {
        error_sum_merge(&parent->error_sums[i % n_counters], &from->errors[i]);
        error_sum_merge(&builder->host.error_sums[i % n_counters], &from->errors[i]);
    }
    evaluate_parent(builder, parent);
    if (!builder->snapshot->status->health[PMU_HOTSPOTS].up)
        samples->taken[SAMPLES_HOTSPOTS] = samples->lost[SAMPLES_HOTSPOTS] = NAN;
    if (!parent->has_latency) {
        samples->taken[SAMPLES_LATENCY] = samples->lost[SAMPLES_LATENCY] = NAN;
        return;
    }
    samples->latency = from->latency;
    for (int slot = 0; slot < WINDOW; slot++)
        for (int source = 0; source < PMU_SOURCES; source++)
            pmu_latency_source_merge(&samples->recent_latency, &from->recent[slot].sources[source],
                                     1);
}

static void add_socket(struct builder *builder, const struct scope_totals *from)
{
    int id = from->place.socket, node = from->place.node;
    struct scope labelled = {SCOPE_SOCKET, id, node, {{"socket", .number = id}}};
    if (node >= 0)
        labelled.labels[1] = (struct label){"numa_node", .number = node};
    copy_counters(builder->totals, from, add_scope(builder, labelled));
}

static void add_cgroups(struct builder *builder, const struct pmu_cgroup_collector *cgroups)
{
    const struct pmu_cgroup_series *series;
    for (int cursor = 0; cgroups && (series = pmu_cgroup_collector_next(cgroups, &cursor));) {
        struct scope *scope = add_scope(builder, (struct scope){SCOPE_CGROUP, -1, -1});
        cgroup_scope_label(scope, series, take(builder, 1, cgroup_scope_text_size(series)));
        cgroup_scope_fill(scope, series, cgroups, builder->gauges, builder->cpu_sums,
                          builder->snapshot->window_seconds);
    }
}

/* Returns the size of their labels. */
static size_t count_cgroups(const struct pmu_cgroup_collector *cgroups, size_t *count)
{
    size_t size = 0;
    const struct pmu_cgroup_series *series;
    for (int cursor = 0; cgroups && (series = pmu_cgroup_collector_next(cgroups, &cursor));
         ++*count)
        size += cgroup_scope_text_size(series);
    return size;
}

static void fill(struct builder *builder, const struct cpuset *nodes, struct hotspots *hotspots)
{
    const struct totals *totals = builder->totals;
    struct snapshot *snapshot = builder->snapshot;
    builder->host = add_parent(builder, (struct scope){SCOPE_HOST, -1, -1});
    cpuset_foreach (id, nodes) {
        struct scope labelled = {SCOPE_NODE, id, id, {{"numa_node", .number = id}}};
        labelled.samples = take(builder, 1, sizeof(struct scope_samples));
        builder->nodes[id] = add_parent(builder, labelled);
    }
    for (int i = 0; i < totals->n_cpus; i++)
        if (totals->cpus[i] && totals->cpus[i]->present)
            add_cpu(builder, totals->cpus[i]);
    for (int i = 0; i < totals->n_cpus; i++)
        if (totals->cpus[i])
            add_totals(builder, totals->cpus[i], hotspots);
    cpuset_foreach (id, nodes)
        finish_node(builder, &builder->nodes[id]);
    evaluate_parent(builder, &builder->host);
    withhold_partial_gauges(snapshot, builder->gauges);
    evaluate_custom_metrics(snapshot, totals);
    for (int i = 0; i < totals->n_sockets; i++)
        add_socket(builder, totals->sockets[i]);
    for (int slot = 0; slot < WINDOW; slot++)
        snapshot->window_seconds += totals->seconds[slot];
    if (hotspots && snapshot->status->health[PMU_HOTSPOTS].up)
        snapshot->n_hotspots = (int)hotspots_top(hotspots, snapshot->hotspots);
}

struct snapshot *snapshot_new(const struct config *config, const struct totals *totals,
                              const struct gauges *gauges, struct status *status,
                              struct hotspots *hotspots, const struct pmu_cgroup_collector *cgroups)
{
    if (!status->health[PMU_CGROUPS].up)
        cgroups = NULL;
    struct cpuset nodes = {0};
    size_t counts[SCOPE_KINDS] = {[SCOPE_HOST] = 1, [SCOPE_SOCKET] = totals->n_sockets};
    for (int i = 0; i < totals->n_cpus; i++) {
        if (totals->cpus[i] && totals->cpus[i]->present) {
            counts[SCOPE_CPU]++;
            cpuset_add(&nodes, totals->cpus[i]->place.node);
        }
    }
    counts[SCOPE_NODE] = cpuset_count(&nodes);
    size_t n_rows = hotspots ? HOTSPOTS_TOP_ROWS : 0, sums = gauges->n_sums * sizeof(double);
    size_t values = (2 * totals->n_counters + gauges->count + PMU_COLLECTORS) * sizeof(double);
    values += config->n_metrics * sizeof(double);
    size_t errors = PMU_COLLECTORS * sizeof(double) + totals->n_counters * sizeof(struct error_sum);
    size_t sizes[SCOPE_KINDS] = {
        [SCOPE_HOST] = values + sums + errors,
        [SCOPE_NODE] = values + sums + errors + sizeof(struct scope_samples),
        [SCOPE_SOCKET] = sizeof(double) * 2 * SOCKET_COUNTERS,
        [SCOPE_CPU] = values + sizeof(totals->cpus[0]->core_type),
        [SCOPE_CGROUP] = values,
    };
    size_t size = sizeof(struct snapshot) + n_rows * sizeof(struct hotspot_row) +
                  totals->n_nodes * sizeof(struct parent) + sums +
                  count_cgroups(cgroups, &counts[SCOPE_CGROUP]);
    for (int kind = 0; kind < SCOPE_KINDS; kind++)
        size += counts[kind] * (sizeof(struct scope) + sizes[kind]);
    struct snapshot *snapshot = calloc(1, size);
    if (!snapshot)
        return NULL;

    *snapshot = (struct snapshot){1, .config = config, .members = gauges->members,
                                  .status = status_retain(status)};
    struct builder builder = {snapshot, totals, gauges, (char *)(snapshot + 1)};
    for (int kind = 0; kind < SCOPE_KINDS; kind++)
        snapshot->scopes[kind] = take(&builder, counts[kind], sizeof(struct scope));
    snapshot->hotspots = take(&builder, n_rows, sizeof(struct hotspot_row));
    builder.nodes = take(&builder, totals->n_nodes, sizeof(struct parent));
    builder.cpu_sums = take(&builder, 1, sums);
    fill(&builder, &nodes, hotspots);
    add_cgroups(&builder, cgroups);
    return snapshot;
}

const char *scope_label(const struct scope *scope, const char *name)
{
    const struct label *label = scope->labels;
    while (label->name && strcmp(label->name, name) != 0)
        label++;
    return label->text;
}

const double *scope_values(const struct scope *scope, enum family_kind kind)
{
    if (kind == GAUGE)
        return scope->gauges;
    if (kind == CUSTOM_METRIC)
        return scope->metrics;
    if (kind == COVERAGE)
        return scope->coverage;
    if (kind == ERROR_RATIO)
        return scope->errors;
    return (kind == SOCKET_COUNTER) == (scope->kind == SCOPE_SOCKET) ? scope->counters : NULL;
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

#include "exporter/metrics/snapshot.h"

#include <stdlib.h>

#include "exporter/metrics/cgroup_scope.h"
#include "exporter/metrics/custom_values.h"
#include "exporter/metrics/hybrid.h"
#include "exporter/metrics/shares.h"

/* The host, a node or a type of core while its CPUs are being added up. */
struct parent {
    struct scope *scope; /* NULL for a node none of whose CPUs is there. */
    double *gauge_sums;
    struct error_sum *error_sums; /* By counter. */
    int active_cpus[ACTIVITIES];
    bool has_latency;
};

struct builder {
    struct snapshot *snapshot;
    const struct totals *totals;
    const struct gauges *gauges;
    char *space;                /* The one allocation; NULL while it is being measured. */
    size_t size;                /* What has been taken of it. */
    char *texts;                /* Room for those of labels. */
    struct parent host, *nodes; /* The nodes by number. */
    struct parent types[PMU_MAX_CORE_TYPES];
    bool is_hybrid;
    double *cpu_sums; /* These two are of the CPU that is being added. */
    struct error_sum *cpu_errors, *own_errors;
};

/* Takes the next part of the snapshot's one allocation. */
static void *take(struct builder *builder, size_t count, size_t size)
{
    size_t start = builder->size;
    builder->size += roundup(count * size, sizeof(double));
    return builder->space ? builder->space + start : NULL;
}

static double *take_unknowns(struct builder *builder, size_t count)
{
    double *values = take(builder, count, sizeof(double));
    for (size_t i = 0; values && i < count; i++)
        values[i] = NAN;
    return values;
}

static void lay_out_scope(struct builder *builder, enum scope_kind kind, struct scope *scope)
{
    int count = kind == SCOPE_SOCKET ? PMU_SOCKET_VALUES : builder->totals->n_counters;
    *scope = (struct scope){kind, .counters = take_unknowns(builder, count)};
    scope->rates = take_unknowns(builder, count);
    if (kind == SCOPE_SOCKET)
        return;
    scope->gauges = take_unknowns(builder, builder->gauges->count);
    scope->coverage = take_unknowns(builder, PMU_COLLECTORS);
    scope->errors = take_unknowns(builder, PMU_COLLECTORS);
    scope->counter_errors = take_unknowns(builder, CPU_COUNTERS);
    if (kind == SCOPE_CGROUP)
        return;
    scope->activity = take_unknowns(builder, ACTIVITIES);
    scope->metrics = take_unknowns(builder, builder->snapshot->config->n_metrics);
    if (kind == SCOPE_NODE)
        scope->samples = take(builder, 1, sizeof(struct node_samples));
}

static void lay_out_parent(struct builder *builder, struct parent *parent)
{
    parent->gauge_sums = take(builder, builder->gauges->n_sums, sizeof(double));
    parent->error_sums = take(builder, builder->totals->n_counters, sizeof(struct error_sum));
}

/* Takes all that there will be. It runs twice: without space to learn the size, and then with it.
 */
static void lay_out(struct builder *builder, const size_t counts[SCOPE_KINDS],
                    const struct cpuset *nodes, size_t text_size, size_t n_hotspots)
{
    struct snapshot *snapshot = builder->snapshot;
    builder->size = sizeof(*snapshot);
    for (int kind = 0; kind < SCOPE_KINDS; kind++) {
        struct scope *scopes = take(builder, counts[kind], sizeof(*scopes)), unused;
        for (size_t i = 0; i < counts[kind]; i++)
            lay_out_scope(builder, kind, scopes ? &scopes[i] : &unused);
        snapshot->scopes[kind] = scopes;
    }
    snapshot->hotspots = take(builder, n_hotspots, sizeof(struct hotspot_row));
    builder->texts = take(builder, text_size, 1);
    builder->cpu_sums = take(builder, builder->gauges->n_sums, sizeof(double));
    builder->cpu_errors = take(builder, builder->totals->n_counters, sizeof(struct error_sum));
    builder->own_errors = take(builder, builder->totals->n_counters, sizeof(struct error_sum));
    builder->nodes = take(builder, builder->totals->n_nodes, sizeof(struct parent));
    lay_out_parent(builder, &builder->host);
    cpuset_foreach (id, nodes)
        lay_out_parent(builder, builder->nodes ? &builder->nodes[id] : &builder->host);
    array_foreach (type, builder->types, counts[SCOPE_CORE_TYPE])
        lay_out_parent(builder, type);
}

static struct scope *add_scope(struct builder *builder, enum scope_kind kind, int id, int node)
{
    struct scope *scope = &builder->snapshot->scopes[kind][builder->snapshot->n_scopes[kind]++];
    scope->id = id;
    scope->node = node;
    return scope;
}

/* Per second of the intervals that have a value. */
static double window_rate(const struct totals *totals, const double values[WINDOW])
{
    double sum = 0, seconds = 0;
    for (int slot = 0; slot < WINDOW; slot++) {
        if (!isnan(values[slot])) {
            sum += values[slot];
            seconds += totals->seconds[slot];
        }
    }
    return seconds > 0 ? sum / seconds : NAN;
}

static void copy_counters(const struct totals *totals, const struct scope_totals *from,
                          struct scope *scope)
{
    for (int i = 0; i < from->n_counters; i++) {
        if (!gap_is_short(&from->totals[i].gap))
            continue;
        double total = from->totals[i].value;
        scope->counters[i] = scope->kind == SCOPE_SOCKET ? total : floor(total);
        double rises[WINDOW];
        for (int slot = 0; slot < WINDOW; slot++)
            rises[slot] = from->rises[slot][i];
        scope->rates[i] = window_rate(totals, rises);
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
        error_sum_merge(&parent->error_sums[i], &builder->cpu_errors[i]);
    }
    for (int i = 0; i < builder->gauges->n_sums; i++)
        parent->gauge_sums[i] += builder->cpu_sums[i];
    for (int i = 0; i < ACTIVITIES; i++) {
        add_if_known(&scope->activity[i], cpu->activity[i]);
        parent->active_cpus[i] += !isnan(cpu->activity[i]);
    }
}

/* Its scope is made with its first CPU. It has the host's errors, and no series. */
static struct parent *type_of(struct builder *builder, const struct scope *cpu)
{
    struct parent *type = builder->types;
    while (type->scope && !scope_holds(type->scope, cpu))
        type++;
    if (type->scope)
        return type;
    type->scope = add_scope(builder, SCOPE_CORE_TYPE, -1, -1);
    type->scope->labels[0] = (struct label){"core_type", scope_label(cpu, "core_type")};
    return type;
}

static int compare_id(const void *id, const void *scope)
{
    return *(const int *)id - ((const struct scope *)scope)->id;
}

static void link_siblings(struct snapshot *snapshot, struct scope *cpu, int first_id)
{
    struct scope *first = bsearch(&first_id, snapshot->scopes[SCOPE_CPU],
                                  snapshot->n_scopes[SCOPE_CPU], sizeof(*cpu), compare_id);
    cpu->sibling = first;
    if (first)
        first->sibling = cpu;
}

static void set_errors(struct scope *scope, const struct error_sum *sums, int n_counters)
{
    error_ratios(sums, n_counters, scope->errors);
    for (int i = 0; i < CPU_COUNTERS; i++)
        scope->counter_errors[i] = error_of(&sums[i]);
}

static void add_errors(struct builder *builder, const struct scope_totals *from, struct scope *cpu)
{
    for (int i = 0; i < from->n_counters; i++) {
        builder->cpu_errors[i] = (struct error_sum){0};
        for (int slot = 0; !isnan(cpu->rates[i]) && slot < WINDOW; slot++)
            error_sum_add(&builder->cpu_errors[i], from->deltas[slot][i], from->variances[slot][i],
                          from->work[slot]);
    }
    /* Siblings that each get half of a core's count bring half of its variance to a sum, as their
     * errors don't cancel. Alone, each has a quarter. */
    struct error_sum *own = builder->own_errors;
    for (int i = 0; i < from->n_counters; i++) {
        own[i] = builder->cpu_errors[i];
        if (builder->snapshot->status->per_core & PMU_BIT(pmu_counter_collector(i)))
            own[i].variance /= from->place.threads;
    }
    set_errors(cpu, own, from->n_counters);
}

static void add_cpu(struct builder *builder, const struct scope_totals *from)
{
    const struct pmu_cpu *place = &from->place;
    struct scope *cpu = add_scope(builder, SCOPE_CPU, place->id, place->node);
    cpu->socket = place->socket;
    cpu->labels[0] = (struct label){"cpu", .number = place->id};
    cpu->labels[1] = (struct label){"numa_node", .number = place->node};
    cpu->labels[2] = (struct label){"socket", .number = place->socket, .info_only = true};
    cpu->labels[3] = (struct label){"core", .number = place->core, .info_only = true};
    cpu->labels[4] = (struct label){"core_type", builder->texts, .info_only = true};
    builder->texts = stpcpy(builder->texts, from->core_type) + 1;
    if (place->first_sibling != place->id &&
        builder->snapshot->status->per_core & PMU_BIT(PMU_TOPDOWN))
        link_siblings(builder->snapshot, cpu, place->first_sibling);
    copy_counters(builder->totals, from, cpu);
    add_errors(builder, from, cpu);
    cpu->activity[ACTIVITY_HERTZ] = cpu->rates[COUNTER_CYCLES];
    /* The scheduler counts in ticks, so its time can exceed the window. */
    double busy = window_rate(builder->totals, from->busy_seconds);
    if (builder->snapshot->status->health[PMU_SOFTWARE].up)
        cpu->activity[ACTIVITY_BUSY] = busy > 1 ? 1 : busy;

    memset(builder->cpu_sums, 0, builder->gauges->n_sums * sizeof(double));
    for (int slot = 0; slot < WINDOW; slot++)
        gauges_add(builder->gauges, builder->cpu_sums, from->deltas[slot], from->coverage[slot],
                   builder->totals->seconds[slot]);
    gauges_evaluate(builder->gauges, builder->cpu_sums, cpu->gauges, cpu->coverage);
    add_to_parent(builder, &builder->host, cpu);
    add_to_parent(builder, &builder->nodes[place->node], cpu);
    if (builder->is_hybrid)
        add_to_parent(builder, type_of(builder, cpu), cpu);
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
    node->samples->totals.taken[SAMPLES_LATENCY] += from->samples[SAMPLES_LATENCY];
    node->samples->totals.lost[SAMPLES_LATENCY] += from->lost_samples[SAMPLES_LATENCY];
    node->samples->totals.taken[SAMPLES_HOTSPOTS] += (double)taken;
    node->samples->totals.lost[SAMPLES_HOTSPOTS] +=
        from->lost_samples[SAMPLES_HOTSPOTS] + (double)lost;
}

static void evaluate_parent(const struct builder *builder, const struct parent *parent)
{
    struct scope *scope = parent->scope;
    gauges_evaluate(builder->gauges, parent->gauge_sums, scope->gauges, scope->coverage);
    set_errors(scope, parent->error_sums, builder->totals->n_counters);
    for (int i = 0; i < ACTIVITIES; i++)
        scope->activity[i] /= MAX(parent->active_cpus[i], 1);
}

static void finish_type(const struct builder *builder, const struct parent *type)
{
    evaluate_parent(builder, type);
    type->scope->counter_errors = builder->host.scope->counter_errors;
    type->scope->errors = type->scope->metrics = NULL;
}

static void finish_node(struct builder *builder, const struct parent *parent)
{
    struct scope *node = parent->scope;
    struct node_samples *samples = node->samples;
    const struct node_totals *from = builder->totals->nodes[node->id];
    evaluate_parent(builder, parent);
    if (!builder->snapshot->status->health[PMU_HOTSPOTS].up)
        samples->totals.taken[SAMPLES_HOTSPOTS] = samples->totals.lost[SAMPLES_HOTSPOTS] = NAN;
    if (!parent->has_latency) {
        samples->totals.taken[SAMPLES_LATENCY] = samples->totals.lost[SAMPLES_LATENCY] = NAN;
        return;
    }
    samples->latency = from->latency;
    for (int slot = 0; slot < WINDOW; slot++)
        pmu_latency_merge(&samples->recent_latency, &from->recent[slot], 1);
}

static void add_socket(struct builder *builder, const struct scope_totals *from)
{
    int id = from->place.socket, node = from->place.node;
    struct scope *socket = add_scope(builder, SCOPE_SOCKET, id, node);
    socket->labels[0] = (struct label){"socket", .number = id};
    if (node >= 0)
        socket->labels[1] = (struct label){"numa_node", .number = node};
    socket->first_l3 = from->first_l3;
    copy_counters(builder->totals, from, socket);
    for (const struct member *member = builder->snapshot->members; member->family; member++)
        if (member->family->kind == SOCKET_COUNTER && !member->family->is_exact)
            socket->counters[member->index] = floor(socket->counters[member->index]);
}

static void add_cgroups(struct builder *builder, const struct pmu_cgroup_collector *cgroups)
{
    const struct pmu_cgroup_series *series;
    for (int cursor = 0; cgroups && (series = pmu_cgroup_collector_next(cgroups, &cursor));) {
        struct scope *scope = add_scope(builder, SCOPE_CGROUP, -1, -1);
        cgroup_scope_label(scope, series, builder->texts);
        builder->texts += cgroup_scope_text_size(series);
        cgroup_scope_fill(scope, series, cgroups, builder->gauges, builder->cpu_sums);
        cgroup_scope_set_errors(scope, series, builder->host.scope);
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
    builder->host.scope = add_scope(builder, SCOPE_HOST, -1, -1);
    cpuset_foreach (id, nodes) {
        builder->nodes[id].scope = add_scope(builder, SCOPE_NODE, id, id);
        builder->nodes[id].scope->labels[0] = (struct label){"numa_node", .number = id};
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
    for (int i = 0; i < snapshot->n_scopes[SCOPE_CORE_TYPE]; i++)
        finish_type(builder, &builder->types[i]);
    withhold_partial_gauges(snapshot, builder->gauges);
    evaluate_custom_metrics(snapshot, totals);
    for (int i = 0; i < totals->n_sockets; i++)
        add_socket(builder, totals->sockets[i]);
    for (int slot = 0; slot < WINDOW; slot++)
        snapshot->window_seconds += totals->seconds[slot];
    snapshot->memory_outside = hotspots ? hotspots_memory_outside(hotspots) : 0;
    if (hotspots && snapshot->status->health[PMU_HOTSPOTS].up)
        snapshot->n_hotspots = (int)hotspots_top(hotspots, snapshot->hotspots);
}

static void follow_samples(struct snapshot *snapshot, struct snapshot_sources from)
{
    scopes_foreach (node, snapshot, SCOPE_NODE) {
        const struct node_samples *previous = NULL;
        for (int i = 0; from.previous && i < from.previous->n_scopes[SCOPE_NODE]; i++)
            if (from.previous->scopes[SCOPE_NODE][i].id == node->id)
                previous = from.previous->scopes[SCOPE_NODE][i].samples;
        node_samples_follow(node->samples, previous, from.totals);
    }
}

struct snapshot *snapshot_new(struct snapshot_sources from)
{
    const struct totals *totals = from.totals;
    const struct pmu_cgroup_collector *cgroups =
        from.status->health[PMU_CGROUPS].up ? from.cgroups : NULL;
    struct cpuset nodes = {0};
    size_t counts[SCOPE_KINDS] = {[SCOPE_HOST] = 1, [SCOPE_SOCKET] = totals->n_sockets};
    size_t text_size = count_cgroups(cgroups, &counts[SCOPE_CGROUP]);
    for (int i = 0; i < totals->n_cpus; i++) {
        if (totals->cpus[i] && totals->cpus[i]->present) {
            counts[SCOPE_CPU]++;
            text_size += strlen(totals->cpus[i]->core_type) + 1;
            cpuset_add(&nodes, totals->cpus[i]->place.node);
        }
    }
    counts[SCOPE_NODE] = cpuset_count(&nodes);
    counts[SCOPE_CORE_TYPE] = from.status->n_models > 1 ? PMU_MAX_CORE_TYPES : 0;
    size_t n_hotspots = from.hotspots ? HOTSPOTS_TOP_ROWS : 0;
    struct snapshot head = {1, .config = from.config, .members = from.gauges->members};
    struct builder builder = {&head, totals, from.gauges};
    lay_out(&builder, counts, &nodes, text_size, n_hotspots);
    struct snapshot *snapshot = builder.snapshot = calloc(1, builder.size);
    if (!snapshot)
        return NULL;

    *snapshot = head;
    snapshot->status = status_retain(from.status);
    builder.space = (char *)snapshot;
    lay_out(&builder, counts, &nodes, text_size, n_hotspots);
    builder.is_hybrid = counts[SCOPE_CORE_TYPE];
    fill(&builder, &nodes, from.hotspots);
    follow_samples(snapshot, from);
    add_cgroups(&builder, cgroups);
    for (int kind = 0; kind < SCOPE_KINDS; kind++)
        array_foreach (scope, snapshot->scopes[kind], snapshot->n_scopes[kind])
            if (scope->gauges)
                withhold_shares_that_dont_add_up(scope, snapshot->members);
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

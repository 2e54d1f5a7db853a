/* The snapshot as JSON. What has no series in Prometheus has no key here. */
#include <math.h>
#include <stdio.h>

#include "exporter/format/format.h"
#include "pmu/base/json_writer.h"

struct writer {
    const struct snapshot *snapshot;
    const struct view *view;
    struct buffer *out;
};

static void write_families(const struct writer *writer, const struct family *families,
                           const double *values)
{
    const struct config *config = writer->snapshot->config;
    for (const struct family *family = families; family->key; family++) {
        bool nested = false;
        for (int member = 0; member < family_size(family, config); member++) {
            double value = values[family->first + member];
            if (isnan(value) || !view_has(writer->view, member_collector(family, member)))
                continue;
            if (family->label && !nested)
                json_open(writer->out, family->key, '{');
            nested = family->label;
            json_put_number(writer->out, member_label(family, member, config) ?: family->key,
                            family->kind == GAUGE ? format_gauge : format_total, value);
        }
        if (nested)
            json_close(writer->out, '}');
    }
}

static void write_sample_counts(const struct writer *writer, const char *key, const double *counts)
{
    bool nested = false;
    for (int kind = 0; kind < SAMPLE_KINDS; kind++) {
        if (isnan(counts[kind]) || !view_has(writer->view, sample_collector(kind)))
            continue;
        if (!nested)
            json_open(writer->out, key, '{');
        nested = true;
        json_put_count(writer->out, pmu_collector_name(sample_collector(kind)), counts[kind]);
    }
    if (nested)
        json_close(writer->out, '}');
}

/* `node` is NULL for the host and for a CPU. */
static void write_scope(const struct writer *writer, const struct scope *scope,
                        const struct snapshot_node *node)
{
    json_open(writer->out, "counters", '{');
    write_families(writer, cpu_counter_families, scope->counters);
    if (node) {
        write_sample_counts(writer, "samples", node->samples);
        write_sample_counts(writer, "lost_samples", node->lost_samples);
    }
    json_close(writer->out, '}');
    json_open(writer->out, "derived", '{');
    write_families(writer, gauge_families, scope->gauges);
    json_close(writer->out, '}');
}

static void write_histogram(struct buffer *out, const char *source,
                            const struct pmu_latency_source *loads)
{
    json_open(out, source, '{');
    json_put_count(out, "count", pmu_latency_count(loads));
    json_put_count(out, "sum", loads->cycles);
    json_open(out, "buckets", '{');
    double count = 0;
    for (int bucket = 0; bucket < PMU_LATENCY_BUCKETS; bucket++) {
        char bound[16] = "+Inf";
        if (bucket + 1 < PMU_LATENCY_BUCKETS)
            snprintf(bound, sizeof(bound), "%u", pmu_latency_bound(bucket));
        count += loads->buckets[bucket];
        json_put_count(out, bound, count);
    }
    buffer_puts(out, "}}");
}

static void write_latency(struct buffer *out, const struct pmu_latency *latency)
{
    bool nested = false;
    for (int source = 0; source < PMU_SOURCES; source++) {
        if (latency->sources[source].cycles <= 0)
            continue;
        if (!nested)
            json_open(out, "load_latency_cycles", '{');
        nested = true;
        write_histogram(out, pmu_source_name(source), &latency->sources[source]);
    }
    if (nested)
        json_close(out, '}');
}

static void write_node(const struct writer *writer, const struct snapshot_node *node)
{
    struct buffer *out = writer->out;
    json_open(out, NULL, '{');
    json_put_count(out, "numa_node", node->id);
    json_open(out, "cpus", '[');
    for (int i = 0; i < writer->snapshot->n_cpus; i++)
        if (writer->snapshot->cpus[i].cpu.node == node->id)
            json_put_count(out, NULL, writer->snapshot->cpus[i].cpu.id);
    json_close(out, ']');
    write_scope(writer, &node->scope, node);
    if (view_has(writer->view, PMU_LATENCY))
        write_latency(out, &node->latency);
    json_close(out, '}');
}

static void write_socket(const struct writer *writer, const struct snapshot_socket *socket)
{
    json_open(writer->out, NULL, '{');
    json_put_count(writer->out, "socket", socket->id);
    if (socket->node >= 0)
        json_put_count(writer->out, "numa_node", socket->node);
    json_open(writer->out, "counters", '{');
    write_families(writer, socket_counter_families, socket->counters);
    buffer_puts(writer->out, "}}");
}

static void write_cpu(const struct writer *writer, const struct snapshot_cpu *cpu)
{
    struct buffer *out = writer->out;
    json_open(out, NULL, '{');
    json_put_count(out, "cpu", cpu->cpu.id);
    json_put_count(out, "numa_node", cpu->cpu.node);
    json_put_count(out, "socket", cpu->cpu.socket);
    json_put_count(out, "core", cpu->cpu.core);
    json_put_text(out, "core_type", cpu->core_type);
    write_scope(writer, &cpu->scope, NULL);
    json_close(out, '}');
}

static void write_collectors(const struct writer *writer)
{
    json_open(writer->out, "collectors", '{');
    for (int i = 0; i < PMU_COLLECTORS; i++) {
        const struct pmu_health *health = &writer->snapshot->status->health[i];
        if (!view_has(writer->view, i))
            continue;
        json_open(writer->out, pmu_collector_name(i), '{');
        json_put_flag(writer->out, "up", health->up);
        if (health->problem.reason)
            json_put_text(writer->out, "reason", pmu_reason_name(health->problem.reason));
        json_close(writer->out, '}');
    }
    json_close(writer->out, '}');
}

static void write_hotspots(const struct writer *writer)
{
    json_open(writer->out, "hotspot_ratio", '[');
    for (int i = 0; i < writer->snapshot->n_hotspots; i++) {
        const struct hotspot_row *row = &writer->snapshot->hotspots[i];
        json_open(writer->out, NULL, '{');
        json_put_text(writer->out, "event", row->event);
        json_put_text(writer->out, "process", row->process);
        json_put_text(writer->out, "function", row->function);
        json_put_number(writer->out, "ratio", format_gauge, row->ratio);
        json_close(writer->out, '}');
    }
    json_close(writer->out, ']');
}

void format_json(const struct snapshot *snapshot, const struct view *view, struct buffer *out)
{
    const struct writer writer = {snapshot, view, out};
    json_open(out, NULL, '{');
    json_put_count(out, "timestamp_seconds", snapshot->timestamp);
    json_put_count(out, "interval_seconds", (double)snapshot->config->interval_ns / NS_PER_SECOND);
    write_collectors(&writer);
    json_open(out, "host", '{');
    write_scope(&writer, &snapshot->host, NULL);
    if (snapshot->n_hotspots && view_has(view, PMU_HOTSPOTS))
        write_hotspots(&writer);

    buffer_puts(out, "},\"nodes\":[");
    for (int i = 0; i < snapshot->n_nodes; i++)
        if (view_has_node(view, snapshot->nodes[i].id))
            write_node(&writer, &snapshot->nodes[i]);
    buffer_puts(out, "],\"sockets\":[");
    for (int i = 0; i < snapshot->n_sockets; i++)
        write_socket(&writer, &snapshot->sockets[i]);
    buffer_puts(out, "],\"cpus\":[");
    for (int i = 0; !snapshot->config->by_node && i < snapshot->n_cpus; i++)
        if (view_has_cpu(view, &snapshot->cpus[i].cpu))
            write_cpu(&writer, &snapshot->cpus[i]);
    buffer_puts(out, "]}\n");
}

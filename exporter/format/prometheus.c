/* The Prometheus text format 0.0.4, and OpenMetrics 1.0. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "exporter/format/format.h"
#include "exporter/format/process.h"
#include "pmu/base/number.h"

/* What has a value for each member of a family, with the labels that say which it is. */
struct subject {
    const double *counters, *gauges; /* A socket has no gauges. */
    size_t labels_length;
    char labels[48]; /* Each is followed by a comma. */
};

struct writer {
    const struct snapshot *snapshot;
    const struct view *view;
    struct buffer *out;
    bool openmetrics;

    /* The current family. Its header waits for its first series, as it may have none. */
    char name[96];
    const char *type, *help, *help_end;
    struct buffer label;
};

static void begin_special(struct writer *writer, enum special_family id)
{
    snprintf(writer->name, sizeof(writer->name), "%s", special_families[id].name);
    writer->type = special_families[id].type;
    writer->help = special_families[id].help;
    writer->help_end = "";
}

static void write_header(struct writer *writer)
{
    if (!writer->type)
        return;
    int length = (int)strlen(writer->name);
    if (writer->openmetrics && !strcmp(writer->type, "counter"))
        length -= (int)strlen("_total");
    buffer_printf(writer->out, "# HELP %.*s %s%s\n# TYPE %.*s %s\n", length, writer->name,
                  writer->help, writer->help_end, length, writer->name, writer->type);
    writer->type = NULL;
}

/* For the few series outside the big families. `labels` are pairs, and end with NULL. */
static void write_series(struct writer *writer, const char *suffix, const char *const *labels,
                         number_format *format, double value)
{
    if (isnan(value))
        return;
    write_header(writer);
    struct buffer *out = writer->out;
    buffer_puts(out, writer->name);
    buffer_puts(out, suffix);
    for (int i = 0; labels[i]; i += 2) {
        buffer_puts(out, i ? "," : "{");
        buffer_puts(out, labels[i]);
        buffer_puts(out, "=\"");
        buffer_label_value(out, labels[i + 1]);
        buffer_puts(out, labels[i + 2] ? "\"" : "\"}");
    }
    buffer_puts(out, " ");
    buffer_number(out, format, value);
    buffer_puts(out, "\n");
}

#define LABELS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define DECIMAL(number) decimal((char[NUMBER_MAX]){0}, number)

static const char *decimal(char *text, int number)
{
    *format_total(text, number) = '\0';
    return text;
}

static double value_of(const struct subject *subject, const struct family *family, int member)
{
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): callers pass only filled-in subjects.
    return (family->kind == GAUGE ? subject->gauges : subject->counters)[family->first + member];
}

static bool has_series(const struct family *family, int member, const struct subject *subjects,
                       int count)
{
    for (int i = 0; i < count; i++)
        if (!isnan(value_of(&subjects[i], family, member)))
            return true;
    return false;
}

/* Nearly all bytes come from here. */
static void write_member(struct writer *writer, const struct family *family, int member,
                         const struct subject *subjects, int count)
{
    struct buffer *out = writer->out, *label = &writer->label;
    label->size = 0;
    if (family->label) {
        buffer_printf(label, "%s=\"", family->label);
        buffer_label_value(label, member_label(family, member, writer->snapshot->config));
        buffer_puts(label, "\",");
    }
    const char *own = buffer_text(label);
    size_t name_length = strlen(writer->name), own_length = label->size;
    size_t longest = sizeof(writer->name) + sizeof(subjects->labels) + own_length + NUMBER_MAX + 4;

    for (const struct subject *subject = subjects; subject < subjects + count; subject++) {
        double value = value_of(subject, family, member);
        if (isnan(value))
            continue;
        write_header(writer);
        if (!buffer_grow(out, longest))
            return;
        char *at = mempcpy(out->data + out->size, writer->name, name_length);
        if (subject->labels_length || own_length) {
            *at++ = '{';
            memcpy(at, subject->labels, sizeof(subject->labels));
            at = mempcpy(at + subject->labels_length, own, own_length);
            at[-1] = '}';
        }
        *at++ = ' ';
        at = family->kind == GAUGE ? format_gauge(at, value) : format_total(at, value);
        *at++ = '\n';
        out->size = at - out->data;
    }
}

/* `scope` is NULL for counters. */
static void begin_family(struct writer *writer, const struct family *family, const char *scope)
{
    if (scope)
        snprintf(writer->name, sizeof(writer->name), "pmu_%s_%s", scope, family->key);
    else
        snprintf(writer->name, sizeof(writer->name), "pmu_%s_total", family->key);
    writer->type = scope ? "gauge" : "counter";
    writer->help = family->help;
    writer->help_end = scope ? ", over the last three intervals." : "";
}

static void write_family(struct writer *writer, const struct family *family, const char *scope,
                         const struct subject *subjects, int count)
{
    int size = family_size(family, writer->snapshot->config);
    for (int member = 0, written = 0; member < size; member++) {
        if (!has_series(family, member, subjects, count) ||
            !view_has(writer->view, member_collector(family, member)))
            continue;
        if (!written++)
            begin_family(writer, family, scope);
        write_member(writer, family, member, subjects, count);
    }
}

static void add_label(struct subject *subject, const char *name, int number)
{
    char *at = stpcpy(stpcpy(subject->labels + subject->labels_length, name), "=\"");
    subject->labels_length = stpcpy(stpcpy(at, DECIMAL(number)), "\",") - subject->labels;
}

static void write_sockets(struct writer *writer, struct subject *subjects)
{
    const struct snapshot *snapshot = writer->snapshot;
    for (const struct family *family = socket_counter_families; family->key; family++) {
        for (int i = 0; i < snapshot->n_sockets; i++) {
            const struct snapshot_socket *socket = &snapshot->sockets[i];
            subjects[i] = (struct subject){socket->counters};
            add_label(&subjects[i], "socket", socket->id);
            if (socket->node >= 0 && member_collector(family, 0) == PMU_BANDWIDTH)
                add_label(&subjects[i], "numa_node", socket->node);
        }
        write_family(writer, family, NULL, subjects, snapshot->n_sockets);
    }
}

static void write_tables(struct writer *writer, struct subject *cpus)
{
    const struct snapshot *snapshot = writer->snapshot;
    int n_cpus = snapshot->config->by_node ? 0 : snapshot->n_cpus, n_nodes = snapshot->n_nodes;
    struct subject *nodes = cpus + n_cpus;
    for (int i = 0; i < n_cpus; i++) {
        cpus[i] =
            (struct subject){snapshot->cpus[i].scope.counters, snapshot->cpus[i].scope.gauges};
        add_label(&cpus[i], "cpu", snapshot->cpus[i].cpu.id);
        add_label(&cpus[i], "numa_node", snapshot->cpus[i].cpu.node);
    }
    for (int i = 0; i < n_nodes; i++) {
        nodes[i] =
            (struct subject){snapshot->nodes[i].scope.counters, snapshot->nodes[i].scope.gauges};
        add_label(&nodes[i], "numa_node", snapshot->nodes[i].id);
    }
    for (const struct family *family = cpu_counter_families; family->key; family++)
        write_family(writer, family, NULL, cpus, n_cpus ?: n_nodes);
    write_sockets(writer, nodes + n_nodes);
    for (const struct family *family = gauge_families; family->key; family++) {
        write_family(writer, family, "cpu", cpus, n_cpus);
        write_family(writer, family, "node", nodes, n_nodes);
        write_family(writer, family, "host",
                     &(struct subject){snapshot->host.counters, snapshot->host.gauges}, 1);
    }
}

static void write_histogram(struct writer *writer, const char *node, const char *source,
                            const struct pmu_latency_source *loads)
{
    double count = 0;
    for (int bucket = 0; bucket < PMU_LATENCY_BUCKETS; bucket++) {
        count += loads->buckets[bucket];
        const char *bound =
            bucket + 1 < PMU_LATENCY_BUCKETS ? DECIMAL((int)pmu_latency_bound(bucket)) : "+Inf";
        write_series(writer, "_bucket", LABELS("numa_node", node, "source", source, "le", bound),
                     format_total, count);
    }
    const char *const *labels = LABELS("numa_node", node, "source", source);
    write_series(writer, "_sum", labels, format_total, loads->cycles);
    write_series(writer, "_count", labels, format_total, count);
}

static void write_samples(struct writer *writer)
{
    const struct snapshot *snapshot = writer->snapshot;
    const struct snapshot_node *end = snapshot->nodes + snapshot->n_nodes;
    begin_special(writer, FAMILY_LATENCY);
    for (const struct snapshot_node *node = snapshot->nodes; node < end; node++)
        for (int source = 0; view_has(writer->view, PMU_LATENCY) && source < PMU_SOURCES; source++)
            if (node->latency.sources[source].cycles > 0)
                write_histogram(writer, DECIMAL(node->id), pmu_source_name(source),
                                &node->latency.sources[source]);

    for (int lost = 0; lost < 2; lost++) {
        begin_special(writer, lost ? FAMILY_LOST_SAMPLES : FAMILY_SAMPLES);
        for (const struct snapshot_node *node = snapshot->nodes; node < end; node++)
            for (int kind = 0; kind < SAMPLE_KINDS; kind++)
                if (view_has(writer->view, sample_collector(kind)))
                    write_series(writer, "",
                                 LABELS("numa_node", DECIMAL(node->id), "collector",
                                        pmu_collector_name(sample_collector(kind))),
                                 format_total, (lost ? node->lost_samples : node->samples)[kind]);
    }

    begin_special(writer, FAMILY_HOTSPOTS);
    for (int i = 0; view_has(writer->view, PMU_HOTSPOTS) && i < snapshot->n_hotspots; i++) {
        const struct hotspot_row *row = &snapshot->hotspots[i];
        write_series(
            writer, "",
            LABELS("event", row->event, "process", row->process, "function", row->function),
            format_gauge, row->ratio);
    }
}

static void write_health(struct writer *writer)
{
    const struct pmu_health *health = writer->snapshot->status->health;
    begin_special(writer, FAMILY_UP);
    for (int i = 0; i < PMU_COLLECTORS; i++)
        if (view_has(writer->view, i))
            write_series(writer, "", LABELS("collector", pmu_collector_name(i)), format_total,
                         health[i].up);
    begin_special(writer, FAMILY_PROBLEM);
    for (int i = 0; i < PMU_COLLECTORS; i++)
        if (view_has(writer->view, i) && health[i].problem.reason)
            write_series(writer, "",
                         LABELS("collector", pmu_collector_name(i), "reason",
                                pmu_reason_name(health[i].problem.reason)),
                         format_total, 1);
}

static bool repeats_earlier_model(const struct status *status, int index)
{
    const struct status_model *model = &status->models[index];
    for (const struct status_model *earlier = status->models; earlier < model; earlier++)
        if (!strcmp(earlier->catalog, model->catalog) &&
            !strcmp(earlier->identity.name, model->identity.name))
            return true;
    return false;
}

static void write_information(struct writer *writer)
{
    const struct snapshot *snapshot = writer->snapshot;
    begin_special(writer, FAMILY_CPU_INFO);
    for (int i = 0; !snapshot->config->by_node && i < snapshot->n_cpus; i++) {
        const struct pmu_cpu *cpu = &snapshot->cpus[i].cpu;
        write_series(writer, "",
                     LABELS("cpu", DECIMAL(cpu->id), "numa_node", DECIMAL(cpu->node), "socket",
                            DECIMAL(cpu->socket), "core", DECIMAL(cpu->core), "core_type",
                            snapshot->cpus[i].core_type),
                     format_total, 1);
    }
    begin_special(writer, FAMILY_MODEL_INFO);
    for (int i = 0; i < snapshot->status->n_models; i++) {
        const struct status_model *model = &snapshot->status->models[i];
        if (!repeats_earlier_model(snapshot->status, i))
            write_series(writer, "",
                         LABELS("vendor", model->identity.vendor, "model", model->identity.name,
                                "catalog", model->catalog),
                         format_total, 1);
    }
    begin_special(writer, FAMILY_BUILD_INFO);
    write_series(writer, "", LABELS("version", PMU_EXPORTER_VERSION), format_total, 1);
    begin_special(writer, FAMILY_TIMESTAMP);
    write_series(writer, "", LABELS(NULL), format_total, snapshot->timestamp);

    double process[SPECIAL_FAMILIES];
    process_read(process);
    for (int id = FAMILY_PROCESS_CPU; id < SPECIAL_FAMILIES; id++) {
        begin_special(writer, id);
        write_series(writer, "", LABELS(NULL), format_total, process[id]);
    }
}

static void write_all(struct writer *writer)
{
    const struct snapshot *snapshot = writer->snapshot;
    struct subject *subjects =
        calloc(1 + snapshot->n_cpus + snapshot->n_nodes + snapshot->n_sockets, sizeof(*subjects));
    if (subjects)
        write_tables(writer, subjects);
    write_samples(writer);
    write_health(writer);
    write_information(writer);
    if (!subjects || writer->label.failed)
        buffer_fail(writer->out);
    buffer_free(&writer->label);
    free(subjects);
}

void format_prometheus(const struct snapshot *snapshot, const struct view *view, struct buffer *out)
{
    write_all(&(struct writer){snapshot, view, out});
}

void format_openmetrics(const struct snapshot *snapshot, const struct view *view,
                        struct buffer *out)
{
    write_all(&(struct writer){snapshot, view, out, .openmetrics = true});
    buffer_puts(out, "# EOF\n");
}

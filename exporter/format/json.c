/* The snapshot as JSON: the series of Prometheus, and what a client without a history needs.
 *
 * A series is in its scope's object, at the path KEY.VALUE.VALUE... of its family and its own
 * labels. Its type decides whether that path begins in "counters", in "derived" or beside them. */
#include "exporter/format/format.h"
#include "exporter/metrics/diagnosis.h"
#include "pmu/base/json_writer.h"

enum section { NOWHERE, FIRST_COUNTERS, COUNTERS, DERIVED, BESIDE, SECTIONS };

struct json_writer {
    struct series_walk walk; /* First, so that a visit finds the rest. */
    struct buffer *out;
    const struct member *firsts[SECTIONS][MOST_FAMILIES + 1]; /* Of the current kind of scope. */
    const char *key;                                          /* Of the current family. */
    struct label path[MOST_LABELS];                           /* What is open for it. */
    int depth;
};

static enum section section_of(const struct family *family)
{
    if (!family->key)
        return NOWHERE;
    if (family_type(family) == TYPE_COUNTER)
        return family->leads ? FIRST_COUNTERS : COUNTERS;
    return family_type(family) == TYPE_HISTOGRAM || family->listed_as ? BESIDE : DERIVED;
}

static void sort_families(struct json_writer *writer, enum scope_kind kind)
{
    int counts[SECTIONS] = {0};
    memset(writer->firsts, 0, sizeof(writer->firsts));
    families_foreach (first, writer->walk.snapshot->members) {
        enum section section = section_of(first->family);
        if (family_has_scope(first->family, kind))
            writer->firsts[section][counts[section]++] = first;
    }
}

static void write_labels(struct buffer *out, const struct label *labels)
{
    for (const struct label *label = labels; label->name; label++) {
        if (label->text)
            json_put_text(out, label->name, label->text);
        else
            json_put_count(out, label->name, label->number);
    }
}

static void write_histogram(struct buffer *out, const struct series *series)
{
    buffer_puts(out, "{");
    json_put_count(out, "count", pmu_latency_count(series->histogram));
    json_put_count(out, "sum", series->value);
    json_open(out, "buckets", '{');
    double count = 0;
    for (int bucket = 0; bucket < PMU_LATENCY_BUCKETS; bucket++) {
        struct label bound = bucket_label(bucket);
        count += series->histogram->buckets[bucket];
        json_put_count(out, LABEL_TEXT(&bound), count);
    }
    buffer_puts(out, "}}");
}

static void write_in_list(struct series_walk *walk, const struct series *series)
{
    struct json_writer *writer = (struct json_writer *)walk;
    if (!writer->depth)
        json_open(writer->out, writer->key, '[');
    writer->depth = 1;
    json_open(writer->out, NULL, '{');
    write_labels(writer->out, series->labels);
    json_put_number(writer->out, series->member->family->listed_as, series->format, series->value);
    json_close(writer->out, '}');
}

static bool have_same_value(const struct label *a, const struct label *b)
{
    return a->text == b->text ? a->number == b->number
                              : a->text && b->text && !strcmp(a->text, b->text);
}

/* A step without a name is the family's key, which needs no escapes. */
static inline void begin_step(struct buffer *out, const struct label *step)
{
    json_begin_member(out, step->name ? LABEL_TEXT(step) : NULL);
    if (!step->name) {
        buffer_puts(out, "\"");
        buffer_puts(out, step->text);
        buffer_puts(out, "\":");
    }
}

static void write_at_path(struct series_walk *walk, const struct series *series)
{
    struct json_writer *writer = (struct json_writer *)walk;
    const struct label *step = &(struct label){.text = writer->key};
    for (int level = 0; series->labels[level].name; step = &series->labels[level++]) {
        if (level < writer->depth && have_same_value(step, &writer->path[level]))
            continue;
        for (; writer->depth > level; writer->depth--)
            json_close(writer->out, '}');
        begin_step(writer->out, step);
        buffer_puts(writer->out, "{");
        writer->path[writer->depth++] = *step;
    }
    begin_step(writer->out, step);
    if (series->histogram)
        write_histogram(writer->out, series);
    else
        buffer_number(writer->out, series->format, series->value);
}

static void write_family(struct json_writer *writer, const char *key, const struct member *first,
                         const struct scope *scope, bool is_recent)
{
    bool is_list = first->family->listed_as;
    writer->key = key;
    writer->walk.is_recent = is_recent;
    writer->walk.visit = is_list ? write_in_list : write_at_path;
    series_of_family(&writer->walk, first, scope, 1);
    for (; writer->depth; writer->depth--)
        json_close(writer->out, is_list ? ']' : '}');
}

static void write_section(struct json_writer *writer, enum section section,
                          const struct scope *scope, bool is_recent)
{
    for (const struct member **first = writer->firsts[section]; *first; first++) {
        const struct family *family = (*first)->family;
        write_family(writer, family->key, *first, scope, is_recent);
        if (family_type(family) == TYPE_HISTOGRAM) {
            char key[FAMILY_NAME_SIZE];
            snprintf(key, sizeof(key), "recent_%s", family->key);
            write_family(writer, key, *first, scope, true);
        }
    }
}

static void write_collectors(const struct json_writer *writer)
{
    json_open(writer->out, "collectors", '{');
    for (int i = 0; i < PMU_COLLECTORS; i++) {
        const struct pmu_health *health = &writer->walk.snapshot->status->health[i];
        if (!view_has(writer->walk.view, i))
            continue;
        json_open(writer->out, pmu_collector_name(i), '{');
        json_put_flag(writer->out, "up", health->up);
        if (health->problem.reason)
            json_put_text(writer->out, "reason", pmu_reason_name(health->problem.reason));
        json_close(writer->out, '}');
    }
    json_close(writer->out, '}');
}

static void write_cpus_of(const struct json_writer *writer, const struct scope *parent)
{
    json_open(writer->out, "cpus", '[');
    scopes_foreach (cpu, writer->walk.snapshot, SCOPE_CPU)
        if (scope_holds(parent, cpu))
            json_put_count(writer->out, NULL, cpu->id);
    json_close(writer->out, ']');
}

static void write_counters(struct json_writer *writer, const struct scope *scope, bool as_rates)
{
    json_open(writer->out, as_rates ? "rates" : "counters", '{');
    write_section(writer, FIRST_COUNTERS, scope, as_rates);
    write_section(writer, COUNTERS, scope, as_rates);
    json_close(writer->out, '}');
}

/* A socket has that key only if there is something in it. */
static void write_derived(struct json_writer *writer, const struct scope *scope)
{
    struct buffer *out = writer->out;
    size_t before = out->size;
    json_open(out, "derived", '{');
    size_t empty = out->size;
    write_section(writer, DERIVED, scope, false);
    if (scope->kind == SCOPE_SOCKET && out->size == empty && !out->failed)
        out->size = before;
    else
        json_close(out, '}');
}

static void write_diagnosis(const struct json_writer *writer, const struct scope *scope)
{
    struct buffer *out = writer->out;
    struct diagnosis diagnosis;
    diagnose(writer->walk.snapshot, scope, &diagnosis);
    json_open(out, "diagnosis", '{');
    json_put_text(out, "state", diagnosis_state_names[diagnosis.state]);
    json_open(out, "path", '[');
    for (int i = 0; i < diagnosis.depth; i++)
        json_put_text(out, NULL, cause_key(diagnosis.path[i]));
    json_close(out, ']');
    if (diagnosis.state == BOTTLENECK || diagnosis.state == BALANCED)
        json_put_text(out, "basis", diagnosis.is_coarse ? "stalls" : "topdown");
    if (diagnosis.memory)
        json_put_flag(out, "memory_saturated", diagnosis.memory == MEMORY_SATURATED);
    json_put_text(out, "summary", diagnosis.summary);
    json_open(out, "advice", '[');
    for (int i = 0; i < diagnosis.n_advice; i++)
        json_put_text(out, NULL, diagnosis.advice[i]);
    json_close(out, ']');
    json_open(out, "caveats", '[');
    for (int i = 0; i < diagnosis.n_caveats; i++)
        json_put_text(out, NULL, diagnosis.caveats[i]);
    json_close(out, ']');
    if (diagnosis.worst_node >= 0)
        json_put_count(out, "worst_numa_node", diagnosis.worst_node);
    if (is_exported(writer->walk.snapshot, SCOPE_CPU) && cpuset_next(&diagnosis.cpus, -1) >= 0) {
        json_open(out, "cpus", '[');
        cpuset_foreach (cpu, &diagnosis.cpus)
            json_put_count(out, NULL, cpu);
        json_close(out, ']');
    }
    /* A route or a query has nothing that JSON would escape. */
    if (memchr(diagnosis.leads, true, sizeof(diagnosis.leads))) {
        json_open(out, "data_routes", '[');
        for (int lead = 0; lead < DATA_LEADS; lead++) {
            if (!diagnosis.leads[lead])
                continue;
            json_begin_member(out, NULL);
            buffer_puts(out, "\"");
            diagnosis_lead_route(lead, scope, out);
            buffer_puts(out, "\"");
        }
        json_close(out, ']');
    }
    json_begin_member(out, "hotspots_query");
    buffer_puts(out, "\"");
    diagnosis_query(&diagnosis, scope, out);
    buffer_puts(out, "\"}");
}

static void write_figures(struct json_writer *writer, const struct scope *scope)
{
    if (scope->kind != SCOPE_CORE_TYPE)
        write_counters(writer, scope, false);
    write_counters(writer, scope, true);
    write_derived(writer, scope);
    if (scope->gauges && view_has_diagnosis(writer->walk.view, writer->walk.snapshot, scope))
        write_diagnosis(writer, scope);
}

void format_json_figures(const struct snapshot *snapshot, struct buffer *out)
{
    struct json_writer writer = {{snapshot, &(struct view){snapshot->config->collectors}}, out};
    sort_families(&writer, SCOPE_HOST);
    write_figures(&writer, snapshot->scopes[SCOPE_HOST]);
}

static void write_scope(struct json_writer *writer, const char *key, const struct scope *scope)
{
    struct buffer *out = writer->out;
    json_open(out, key, '{');
    write_labels(out, scope->labels);
    if (scope->kind == SCOPE_NODE || scope->kind == SCOPE_CORE_TYPE)
        write_cpus_of(writer, scope);
    if (scope->sibling)
        json_put_count(out, "topdown_shared_with", scope->sibling->id);

    write_figures(writer, scope);
    write_section(writer, BESIDE, scope, false);
    json_close(out, '}');
}

void format_json(const struct snapshot *snapshot, const struct view *view, struct buffer *out)
{
    struct json_writer writer = {{snapshot, view}, out};
    json_open(out, NULL, '{');
    json_put_count(out, "timestamp_seconds", snapshot->timestamp);
    json_put_count(out, "interval_seconds", (double)snapshot->config->interval_ns / NS_PER_SECOND);
    json_put_count(out, "window_seconds", snapshot->window_seconds);
    write_collectors(&writer);
    for (int kind = 0; kind < SCOPE_KINDS; kind++) {
        sort_families(&writer, kind);
        if (kind == SCOPE_HOST) {
            write_scope(&writer, scope_names[kind], snapshot->scopes[kind]);
            continue;
        }
        buffer_printf(out, ",\"%ss\":[", scope_names[kind]);
        scopes_foreach (scope, snapshot, kind)
            if (is_exported(snapshot, kind) && view_has_scope(view, scope))
                write_scope(&writer, NULL, scope);
        json_close(out, ']');
    }
    buffer_puts(out, "}\n");
}

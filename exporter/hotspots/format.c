#include "exporter/hotspots/format.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <time.h>

#include "pmu/base/json_writer.h"
#include "pmu/cgroups/names.h"
#include "pmu/report/pprof.h"

enum { DEFAULT_LIMIT = 20, MAX_REPLY_BYTES = 8 << 20, MAX_COLUMN_WIDTH = 60 };

enum column {
    WORKLOAD,
    CGROUP,
    PROCESS,
    THREAD,
    WAIT,
    LEVEL,
    CPU_NODE,
    DATA_NODE,
    KIND,
    DATA,
    MEAN,
    MOSTLY,
    MODULE, /* This and the rest are of code. */
    ADDRESS,
    SOURCE,
    FUNCTION,
    N_COLUMNS
};

enum {
    SOURCE_VIEWS = 1 << PMU_BY_LINE | 1 << PMU_BY_ADDRESS,
    CODE_VIEWS = 1 << PMU_BY_FUNCTION | SOURCE_VIEWS,
};

static const struct {
    const char *heading;
    unsigned views;  /* A bit for each view whose table has the column. */
    const char *key; /* In JSON, unless that has it in another form. */
} columns[N_COLUMNS] = {
    [WORKLOAD] = {"WORKLOAD", 1 << PMU_BY_CGROUP, "workload"},
    [CGROUP] = {"CGROUP", 1 << PMU_BY_CGROUP, "cgroup"},
    [PROCESS] = {"PROCESS", ~(1U << PMU_BY_CGROUP | 1 << PMU_BY_SOURCE), "process"},
    [THREAD] = {"THREAD", 1 << PMU_BY_THREAD, "thread"},
    [WAIT] = {"WAIT", CODE_VIEWS, "wait"},
    [LEVEL] = {"SOURCE", 1 << PMU_BY_SOURCE, "source"},
    [CPU_NODE] = {"CPU NODE", 1 << PMU_BY_PLACEMENT},
    [DATA_NODE] = {"DATA NODE", 1 << PMU_BY_PLACEMENT},
    [KIND] = {"KIND", 1 << PMU_BY_DATA, "kind"},
    [DATA] = {"DATA", 1 << PMU_BY_DATA, "data"},
    [MEAN] = {"CYCLES", ~0U},
    [MOSTLY] = {"MOSTLY FROM", ~(1U << PMU_BY_SOURCE)},
    [MODULE] = {"MODULE", CODE_VIEWS},
    [ADDRESS] = {"ADDRESS", 1 << PMU_BY_ADDRESS},
    [SOURCE] = {"SOURCE", SOURCE_VIEWS},
    [FUNCTION] = {"FUNCTION", CODE_VIEWS | 1 << PMU_BY_DATA},
};

/* What the writers of all formats share. */
struct report_writer {
    const struct pmu_report *report;
    const struct pmu_query *query;
    size_t limit, n_rows;
    struct buffer *out;
    struct buffer cell; /* Holds what describe() returns. */
};

static double ratio_of(const struct report_writer *writer, double weight)
{
    return writer->report->weight > 0 ? weight / writer->report->weight : 0;
}

static bool has_row(const struct report_writer *writer, size_t index)
{
    return index < writer->n_rows && writer->out->size < MAX_REPLY_BYTES;
}

/* One column of a location as raw text, which lasts until the next call; "" if there is none. */
static const char *describe(struct report_writer *writer, const struct pmu_location *location,
                            enum column column)
{
    struct buffer *cell = &writer->cell;
    cell->size = 0;
    if (column == MODULE)
        buffer_puts(cell, basename(location->module));
    else if (column == FUNCTION)
        pmu_location_add_name(cell, location, !writer->query->pool_unnamed);
    else if (column == SOURCE && location->file)
        buffer_printf(cell, "%s:%u", location->file, location->line);
    else if (column == ADDRESS && location->has_address && location->in_kernel)
        buffer_printf(cell, "%s+0x%" PRIx64, location->function, location->address);
    else if (column == ADDRESS && location->has_address)
        buffer_printf(cell, "0x%" PRIx64, location->address);
    return buffer_text(cell);
}

static bool has_column(const struct pmu_query *query, enum column column)
{
    if (column == MEAN || column == MOSTLY)
        return pmu_sample_sources[query->event].has_latency &&
               columns[column].views & 1U << query->view;
    return columns[column].views & 1U << query->view &&
           (column != WAIT || query->event == PMU_OFF_CPU);
}

static void describe_waiting(struct buffer *cell, const struct pmu_row *row, enum column column)
{
    const float *cycles = row->waiting.by_source;
    int most = 0;
    for (int source = 0; source < PMU_SOURCES; source++)
        most = cycles[source] > cycles[most] ? source : most;
    if (row->waiting.loads > 0 && column == MEAN)
        buffer_printf(cell, "%.0f", row->weight / row->waiting.loads);
    else if (row->waiting.loads > 0)
        buffer_printf(cell, "%s %.0f%%", pmu_source_name(most), 100 * cycles[most] / row->weight);
}

static const char *name_workload(struct buffer *cell, struct pmu_cgroup cgroup)
{
    struct pmu_workload_labels labels;
    pmu_workload_labels(cgroup.path, cgroup.in_cluster, &labels);
    cell->size = 0;
    buffer_puts(cell, labels.name);
    return buffer_text(cell);
}

/* The same for any column of a row. */
static const char *describe_row(struct report_writer *writer, const struct pmu_row *row,
                                enum column column)
{
    const char *const texts[] = {[CGROUP] = row->cgroup, row->process, row->thread, row->wait};
    if (column == WORKLOAD)
        return name_workload(&writer->cell,
                             (struct pmu_cgroup){row->cgroup ?: "", row->in_cluster});
    if (column <= WAIT)
        return texts[column] ?: "";
    if (column >= MODULE)
        return row->depth ? describe(writer, row->locations[0], column) : "";
    struct buffer *cell = &writer->cell;
    int node = column == CPU_NODE ? row->access.cpu_node : row->access.data_node;
    cell->size = 0;
    if (column == LEVEL)
        buffer_puts(cell, pmu_source_name(row->access.source));
    else if ((column == CPU_NODE || column == DATA_NODE) && node)
        buffer_printf(cell, "%d", node - 1);
    else if (column == KIND && pmu_data_kind_of(row->data) != PMU_DATA_UNKNOWN)
        buffer_puts(cell, pmu_data_kind_names[pmu_data_kind_of(row->data)]);
    else if (column == DATA)
        buffer_printf(cell, "%s%s", row->data->module, row->data->field ?: "");
    else if (column == MEAN || column == MOSTLY)
        describe_waiting(cell, row, column);
    return buffer_text(cell);
}

static void put_known_text(struct buffer *out, const char *key, const char *text)
{
    if (text && *text)
        json_put_text(out, key, text);
}

static void put_change(struct buffer *out, struct pmu_change change)
{
    if (change.verdict == PMU_CHANGED)
        json_put_number(out, "change", format_gauge, change.ratio);
    else if (change.verdict == PMU_NEW)
        json_put_flag(out, "new", true);
}

void hotspots_put_mean_cycles(struct buffer *out, double weight, double loads)
{
    if (loads > 0)
        json_put_number(out, "mean_cycles", format_total, rint(weight / loads * 10) / 10);
}

static void put_waiting(struct report_writer *writer, double weight,
                        const struct pmu_waiting *waiting)
{
    struct buffer *out = writer->out;
    hotspots_put_mean_cycles(out, weight, waiting->loads);
    if (waiting->loads <= 0 || writer->query->view == PMU_BY_SOURCE)
        return;
    json_open(out, "sources", '{');
    for (int source = 0; source < PMU_SOURCES; source++)
        if (waiting->by_source[source] > 0)
            json_put_number(out, pmu_source_name(source), format_gauge,
                            fmin(waiting->by_source[source] / weight, 1));
    json_close(out, '}');
}

static void add_json_row(struct report_writer *writer, const struct pmu_row *row)
{
    struct buffer *out = writer->out;
    json_begin_member(out, NULL);
    buffer_puts(out, "\n{"); /* A row a line, for people who read it. */
    json_put_number(out, "ratio", format_gauge, ratio_of(writer, row->weight));
    json_put_count(out, "weight", rint(row->weight));
    json_put_count(out, "samples", (double)row->samples);
    if (writer->report->base)
        json_put_count(out, "base_weight", rint(row->base_weight));
    put_change(out, row->change);
    for (enum column column = 0; column < MODULE; column++)
        if (columns[column].key && has_column(writer->query, column))
            put_known_text(out, columns[column].key, describe_row(writer, row, column));
    if (row->access.cpu_node)
        json_put_count(out, "cpu_node", row->access.cpu_node - 1);
    if (row->access.data_node)
        json_put_count(out, "data_node", row->access.data_node - 1);
    if (row->depth) {
        const struct pmu_location *location = row->locations[0];
        put_known_text(out, "module", location->module);
        put_known_text(out, "function", describe(writer, location, FUNCTION));
        put_known_text(out, "file", location->file);
        if (location->file)
            json_put_count(out, "line", location->line);
        if (writer->query->view == PMU_BY_ADDRESS ||
            (!location->function && !writer->query->pool_unnamed))
            put_known_text(out, "address", describe(writer, location, ADDRESS));
    }
    put_waiting(writer, row->weight, &row->waiting);
    json_close(out, '}');
}

/* They may take the reply a quarter past its limit, so that many rows don't crowd them out. */
static bool has_neighbour(const struct report_writer *writer, const struct pmu_neighbours *list,
                          size_t index)
{
    return index < MIN(list->count, writer->limit) && writer->out->size < MAX_REPLY_BYTES / 4 * 5;
}

static void add_json_neighbours(struct report_writer *writer, const char *key,
                                const struct pmu_neighbours *list)
{
    struct buffer *out = writer->out;
    json_open(out, key, '[');
    for (size_t i = 0; has_neighbour(writer, list, i); i++) {
        json_begin_member(out, NULL);
        buffer_puts(out, "\n{");
        json_put_text(out, "function", list->items[i].function);
        json_put_number(out, "ratio", format_gauge, ratio_of(writer, list->items[i].weight));
        json_put_count(out, "weight", rint(list->items[i].weight));
        json_close(out, '}');
    }
    json_close(out, ']');
}

static void put_seconds(struct buffer *out, const char *key, double seconds)
{
    json_put_number(out, key, format_total, rint(seconds * 10) / 10);
}

void hotspots_end_json(struct buffer *out, const struct pmu_report *report)
{
    json_open(out, "notes", '[');
    array_foreach (note, report->notes, report->n_notes) {
        json_begin_member(out, NULL);
        buffer_puts(out, "\n");
        buffer_json_string(out, *note);
    }
    buffer_puts(out, "]}\n");
}

void hotspots_put_window(struct buffer *out, const struct pmu_report *report,
                         const struct pmu_query *query)
{
    const struct pmu_window *window = &report->window;
    json_put_count(out, "seconds",
                   window->is_recent ? query->period.seconds
                                     : (double)pmu_range_seconds(window->range));
    json_put_count(out, "from", (double)window->range.from);
    json_put_count(out, "until", (double)window->range.until);
    put_seconds(out, "recorded_seconds", report->coverage.of[PMU_RECORDED]);
    json_begin_member(out, "age_seconds");
    buffer_printf(out, "%.1f", window->age_seconds);
    json_put_count(out, "samples", (double)report->samples);
    json_put_count(out, "lost_samples", rint(report->coverage.of[PMU_LOST]));
    json_put_count(out, "weight", rint(report->weight));
    json_put_text(out, "unit", pmu_sample_sources[query->event].unit);
}

static void put_base(struct report_writer *writer)
{
    const struct pmu_report *base = writer->report->base;
    struct buffer *out = writer->out;
    json_put_text(out, "measure", hotspots_measures[writer->query->measure]);
    json_put_count(out, "base_from", (double)base->window.range.from);
    json_put_count(out, "base_until", (double)base->window.range.until);
    put_seconds(out, "base_recorded_seconds", base->coverage.of[PMU_RECORDED]);
    json_put_count(out, "base_samples", (double)base->samples);
    json_put_count(out, "base_weight", rint(base->weight));
    put_change(out, writer->report->change);
}

static void write_json(struct report_writer *writer)
{
    const struct pmu_report *report = writer->report;
    const struct pmu_query *query = writer->query;
    struct buffer *out = writer->out;
    json_open(out, NULL, '{');
    json_put_text(out, "event", pmu_sampler_name(query->event));
    json_put_text(out, "by", hotspots_views[query->view]);
    hotspots_put_window(out, report, query);
    put_waiting(writer, report->weight, &report->waiting);
    if (report->base)
        put_base(writer);
    json_open(out, "hotspots", '[');
    for (size_t i = 0; has_row(writer, i); i++)
        add_json_row(writer, &report->rows[i]);
    json_close(out, ']');
    if (query->functions.count) {
        add_json_neighbours(writer, "callers", &report->callers);
        add_json_neighbours(writer, "callees", &report->callees);
    }
    hotspots_end_json(out, report);
}

const char *hotspots_format_timeline(const struct pmu_timeline *timeline,
                                     const struct pmu_query *query, struct buffer *out)
{
    const struct pmu_report *report = &timeline->report;
    const struct pmu_profile *profile = &report->profile;
    json_open(out, NULL, '{');
    json_put_text(out, "event", pmu_sampler_name(query->event));
    json_put_text(out, "by", hotspots_views[query->view]);
    json_put_text(out, "unit", pmu_sample_sources[query->event].unit);
    json_put_count(out, "from", (double)profile->range.from);
    json_put_count(out, "until", (double)profile->range.until);
    json_put_count(out, "step_seconds", (double)profile->step_seconds);
    json_put_count(out, "oldest", (double)report->window.oldest);
    json_put_flag(out, "has_store", report->window.has_store);
    json_open(out, "recorded_seconds", '[');
    array_foreach (step, profile->coverage, profile->n_steps)
        put_seconds(out, NULL, step->of[PMU_RECORDED]);
    json_close(out, ']');
    json_open(out, "series", '[');
    array_foreach (series, timeline->series, timeline->n_series) {
        json_begin_member(out, NULL);
        buffer_puts(out, "\n{");
        json_put_text(out, hotspots_views[query->view], series->name);
        AUTO(buffer_free) struct buffer name = {0};
        if (series->cgroup.path)
            json_put_text(out, "workload", name_workload(&name, series->cgroup));
        json_put_count(out, "weight", rint(series->weight));
        json_open(out, "weights", '[');
        array_foreach (weight, series->weights, profile->n_steps)
            json_put_count(out, NULL, rint(*weight));
        json_close(out, ']');
        json_close(out, '}');
    }
    json_close(out, ']');
    hotspots_end_json(out, report);
    return "application/json";
}

/* Adds a row's cell, or without a row the heading. Returns the number of characters added. */
static int add_cell(struct report_writer *writer, const struct pmu_row *row, enum column column)
{
    const char *text = row ? describe_row(writer, row, column) : columns[column].heading;
    struct buffer *out = writer->out;
    size_t start = out->size;
    buffer_printable(out, *text ? text : "-");
    int width = 0;
    for (size_t i = start; i < out->size; i++)
        width += (out->data[i] & 0xc0) != 0x80;
    return width;
}

static int measure_column(struct report_writer *writer, enum column column)
{
    size_t start = writer->out->size;
    int widest = 0;
    for (size_t i = 0; i <= writer->n_rows; i++) {
        int width = add_cell(writer, i ? &writer->report->rows[i - 1] : NULL, column);
        widest = MAX(widest, width);
        writer->out->size = MIN(writer->out->size, start);
    }
    return MIN(widest, MAX_COLUMN_WIDTH);
}

static void add_cells(struct report_writer *writer, const struct pmu_row *row, const int *widths)
{
    int padding = 0;
    for (enum column column = 0; column < N_COLUMNS; column++) {
        if (!widths[column])
            continue;
        buffer_printf(writer->out, "%*s  ", MAX(padding, 0), "");
        padding = widths[column] - add_cell(writer, row, column);
    }
    buffer_puts(writer->out, "\n");
}

static void add_text_neighbours(struct report_writer *writer, const char *heading,
                                const struct pmu_neighbours *list, int digits)
{
    if (list->count)
        buffer_printf(writer->out, "\n SHARE  %*s  %s\n", digits, "WEIGHT", heading);
    for (size_t i = 0; has_neighbour(writer, list, i); i++) {
        double weight = list->items[i].weight;
        buffer_printf(writer->out, "%5.1f%%  %*.0f  ", 100 * ratio_of(writer, weight), digits,
                      weight);
        buffer_printable(writer->out, list->items[i].function);
        buffer_puts(writer->out, "\n");
    }
}

static void add_totals(struct buffer *out, const struct pmu_report *report, const char *unit)
{
    const struct pmu_window *window = &report->window;
    char dates[2][32];
    strftime(dates[0], sizeof(*dates), "%FT%TZ",
             gmtime_r(&(time_t){window->range.from}, &(struct tm){0}));
    strftime(dates[1], sizeof(*dates), "%FT%TZ",
             gmtime_r(&(time_t){window->range.until}, &(struct tm){0}));
    if (!window->is_recent)
        buffer_printf(out, " from %s until %s, %.0f s recorded", dates[0], dates[1],
                      report->coverage.of[PMU_RECORDED]);
    buffer_printf(out, ": %" PRIu64 " samples, %.0f %s\n", report->samples, report->weight, unit);
}

void hotspots_add_text_window(struct buffer *out, const struct pmu_report *report,
                              const struct pmu_query *query)
{
    if (report->window.is_recent)
        buffer_printf(out, " over %d s", query->period.seconds);
    add_totals(out, report, pmu_sample_sources[query->event].unit);
}

void hotspots_end_text(struct buffer *out, const struct pmu_report *report)
{
    for (size_t i = 0; i < report->n_notes; i++) {
        buffer_puts(out, i ? "note: " : "\nnote: ");
        buffer_printable(out, report->notes[i]);
        buffer_puts(out, "\n");
    }
}

static void add_text_change(struct buffer *out, const struct pmu_row *row, int digits)
{
    buffer_printf(out, "  %*.0f  ", digits, row->base_weight);
    if (row->change.verdict == PMU_CHANGED)
        buffer_printf(out, "%+6.0f%%", 100 * row->change.ratio);
    else
        buffer_printf(out, "%7s", row->change.verdict == PMU_NEW ? "new" : "unclear");
}

static void write_text(struct report_writer *writer)
{
    const struct pmu_report *report = writer->report;
    const struct pmu_query *query = writer->query;
    const char *unit = pmu_sample_sources[query->event].unit;
    struct buffer *out = writer->out;
    buffer_printf(out, "%s by %s", pmu_sampler_name(query->event), hotspots_views[query->view]);
    hotspots_add_text_window(out, report, query);
    if (report->base) {
        buffer_printf(out, "compared by %s with the base", hotspots_measures[query->measure]);
        add_totals(out, report->base, unit);
    }
    buffer_puts(out, "\n");
    int widths[N_COLUMNS] = {0};
    for (enum column column = 0; column < N_COLUMNS; column++)
        if (has_column(query, column))
            widths[column] = measure_column(writer, column);

    double most = MAX(report->weight, report->base ? report->base->weight : 0);
    int digits = MAX(snprintf(NULL, 0, "%.0f", most), (int)strlen("WEIGHT"));
    buffer_printf(out, " SHARE  %*s", digits, "WEIGHT");
    if (report->base)
        buffer_printf(out, "  %*s   CHANGE", digits, "BASE");
    add_cells(writer, NULL, widths);
    for (size_t i = 0; has_row(writer, i); i++) {
        const struct pmu_row *row = &report->rows[i];
        buffer_printf(out, "%5.1f%%  %*.0f", 100 * ratio_of(writer, row->weight), digits,
                      row->weight);
        if (report->base)
            add_text_change(out, row, digits);
        add_cells(writer, row, widths);
    }
    add_text_neighbours(writer, "CALLER", &report->callers, digits);
    add_text_neighbours(writer, "CALLEE", &report->callees, digits);
    hotspots_end_text(out, report);
}

/* The format has no escapes. A semicolon would end the frame, a space before a digit could pass for
 * the count, and readers trim spaces at the ends. */
static void add_folded_text(struct buffer *out, const char *text)
{
    size_t start = out->size;
    buffer_printable(out, text);
    for (size_t i = start; i < out->size; i++) {
        char *at = &out->data[i];
        if (*at == ';')
            *at = ':';
        else if (*at == ' ' && (i == start || i + 1 == out->size || isdigit((unsigned char)at[1])))
            *at = '_';
    }
}

static void add_folded_location(struct report_writer *writer, const struct pmu_location *location)
{
    struct buffer *out = writer->out;
    if (location->inlined_into)
        add_folded_location(writer, location->inlined_into);
    buffer_puts(out, ";");
    add_folded_text(out, describe(writer, location, FUNCTION));
    if (location->file) {
        buffer_puts(out, " (");
        add_folded_text(out, describe(writer, location, SOURCE));
        buffer_puts(out, ")");
    }
    if (writer->query->view == PMU_BY_ADDRESS && location->function && location->has_address)
        buffer_printf(out, "%c0x%" PRIx64, location->in_kernel ? '+' : '@', location->address);
    if (location->in_kernel) /* Flame graphs colour by this. */
        buffer_puts(out, "_[k]");
    else if (writer->query->with_origins && location->origin != PMU_PROGRAM)
        buffer_puts(out, location->origin == PMU_JIT ? "_[j]" : "_[l]");
}

/* Two are what difffolded.pl gives to flamegraph.pl. */
static void add_folded_weights(struct report_writer *writer, const struct pmu_row *row)
{
    if (writer->report->base)
        buffer_printf(writer->out, " %.0f", row->base_weight);
    buffer_printf(writer->out, " %.0f\n", row->weight);
}

/* What a row is of, besides its frames. Data comes before them, so that it leads to its code. */
static void add_folded_owner(struct report_writer *writer, const struct pmu_row *row)
{
    static const enum column owners[] = {CGROUP, PROCESS, THREAD, LEVEL, CPU_NODE, DATA_NODE, DATA};
    const char *separator = "";
    array_foreach (column, owners, COUNT_OF(owners)) {
        if (!has_column(writer->query, *column))
            continue;
        const char *text = describe_row(writer, row, *column);
        buffer_printf(writer->out, "%s%s", separator,
                      *column == CPU_NODE    ? "cpu_node_"
                      : *column == DATA_NODE ? "data_node_"
                                             : "");
        add_folded_text(writer->out, *text ? text : "[unknown]");
        separator = ";";
    }
}

static void write_folded(struct report_writer *writer)
{
    size_t index = 0;
    for (; has_row(writer, index); index++) {
        const struct pmu_row *row = &writer->report->rows[index];
        add_folded_owner(writer, row);
        for (size_t i = row->depth; i-- > 0;)
            add_folded_location(writer, row->locations[i]);
        add_folded_weights(writer, row);
    }
    /* The rows past the limit are added up, so that the widths in a flame graph stay true. */
    struct pmu_row rest = {0};
    for (; index < writer->report->n_rows; index++) {
        rest.weight += writer->report->rows[index].weight;
        rest.base_weight += writer->report->rows[index].base_weight;
    }
    if (rest.weight > 0 || rest.base_weight > 0) {
        buffer_puts(writer->out, "[other]");
        add_folded_weights(writer, &rest);
    }
}

static void write_pprof(struct report_writer *writer)
{
    const struct pmu_report *report = writer->report;
    int event = writer->query->event;
    struct pmu_pprof pprof;
    pmu_pprof_begin(&pprof, event, false, false,
                    MIN(report->window.range.from, INT64_MAX / NS_PER_SECOND) * NS_PER_SECOND,
                    report->window.span_ns);
    array_foreach (note, report->notes, report->n_notes)
        pmu_pprof_add_comment(&pprof, *note);
    array_foreach (row, report->rows, report->n_rows) {
        double value = row->weight * pmu_pprof_scale(event);
        /* Readers multiply the count by the period, so it includes the samples that these stand
         * for. */
        int64_t count = event == PMU_TIME ? llround(value / (double)PMU_TIMER_PERIOD_NS)
                                          : (int64_t)row->samples;
        struct pmu_pprof_sample sample = {row->depth,
                                          2,
                                          row->locations,
                                          {count, llround(value)},
                                          {{"process", row->process}, {"wait", row->wait}}};
        if (!pmu_pprof_add_sample(&pprof, &sample)) {
            pmu_pprof_add_comment(&pprof, "there is no room for the lightest stacks (ask for one "
                                          "process or a shorter range)");
            break;
        }
    }
    pmu_pprof_end(&pprof, writer->out);
}

const char *hotspots_format(const struct pmu_report *report, const struct hotspots_request *request,
                            struct buffer *out)
{
    static const struct {
        void (*write)(struct report_writer *writer);
        const char *type;
        size_t default_limit;
    } formats[] = {
        [HOTSPOTS_JSON] = {write_json, "application/json", DEFAULT_LIMIT},
        [HOTSPOTS_TEXT] = {write_text, "text/plain; charset=utf-8", DEFAULT_LIMIT},
        [HOTSPOTS_FOLDED] = {write_folded, "text/plain; charset=utf-8", SIZE_MAX},
        [HOTSPOTS_PPROF] = {write_pprof, "application/octet-stream", SIZE_MAX},
    };
    size_t limit = (size_t)request->limit ?: formats[request->format].default_limit;
    struct report_writer writer = {report, &request->query, limit, MIN(limit, report->n_rows), out};
    formats[request->format].write(&writer);
    if (writer.cell.failed)
        buffer_fail(out);
    buffer_free(&writer.cell);
    return formats[request->format].type;
}

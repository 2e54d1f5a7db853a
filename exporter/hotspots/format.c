#include "exporter/hotspots/format.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

enum { DEFAULT_LIMIT = 20, MAX_REPLY_BYTES = 8 << 20, MAX_COLUMN_WIDTH = 60 };

/* What the writers share. */
struct writer {
    const struct pmu_report *report;
    const struct pmu_query *query;
    size_t n_rows;
    struct buffer *out;
    struct buffer cell; /* Raw text on its way out. */
};

static double ratio_of(const struct writer *writer, const struct pmu_row *row)
{
    return writer->report->weight > 0 ? row->weight / writer->report->weight : 0;
}

static bool has_row(const struct writer *writer, size_t index)
{
    return index < writer->n_rows && writer->out->size < MAX_REPLY_BYTES;
}

static const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

void hotspots_add_function(struct buffer *out, const struct pmu_place *place, bool with_offset)
{
    const char *module = base_name(place->module);
    if (place->function)
        buffer_puts(out, place->function);
    else if (with_offset && place->has_address)
        buffer_printf(out, "%s+0x%" PRIx64, module, place->address);
    else
        buffer_printf(out, module[0] == '[' ? "%s" : "[%s]", module);
}

/* These return raw text that lasts until the next of them is called; "" if there is none. */
static const char *function_of(struct writer *writer, const struct pmu_place *place)
{
    writer->cell.size = 0;
    hotspots_add_function(&writer->cell, place, true);
    return buffer_text(&writer->cell);
}

static const char *address_of(struct writer *writer, const struct pmu_place *place)
{
    writer->cell.size = 0;
    if (place->has_address && place->in_kernel)
        buffer_printf(&writer->cell, "%s+", place->function);
    if (place->has_address)
        buffer_printf(&writer->cell, "0x%" PRIx64, place->address);
    return buffer_text(&writer->cell);
}

static const char *source_of(struct writer *writer, const struct pmu_place *place)
{
    writer->cell.size = 0;
    if (place->file)
        buffer_printf(&writer->cell, "%s:%u", place->file, place->line);
    return buffer_text(&writer->cell);
}

static void add_member(struct buffer *out, const char *key, const char *text)
{
    if (!text || !*text)
        return;
    buffer_printf(out, ",\"%s\":", key);
    buffer_json_string(out, text);
}

static void add_json_row(struct writer *writer, const struct pmu_row *row)
{
    struct buffer *out = writer->out;
    buffer_printf(out, "{\"ratio\":%.6g,\"weight\":%.0f,\"samples\":%" PRIu64,
                  ratio_of(writer, row), row->weight, row->samples);
    add_member(out, "cgroup", row->cgroup);
    add_member(out, "process", row->process);
    if (row->depth) {
        const struct pmu_place *place = row->places[0];
        add_member(out, "module", place->module);
        add_member(out, "function", function_of(writer, place));
        add_member(out, "file", place->file);
        if (place->file)
            buffer_printf(out, ",\"line\":%u", place->line);
        if (writer->query->view == PMU_BY_ADDRESS || !place->function)
            add_member(out, "address", address_of(writer, place));
    }
    buffer_puts(out, "}");
}

static void write_json(struct writer *writer)
{
    const struct pmu_report *report = writer->report;
    const struct pmu_query *query = writer->query;
    struct buffer *out = writer->out;
    buffer_printf(out,
                  "{\"event\":\"%s\",\"by\":\"%s\",\"seconds\":%d,\"age_seconds\":%.1f,"
                  "\"samples\":%" PRIu64 ",\"weight\":%.0f,\"unit\":\"%s\",\"hotspots\":[",
                  pmu_sampler_name(query->event), hotspots_view_name(query->view), query->seconds,
                  report->age_seconds, report->samples, report->weight,
                  pmu_sample_sources[query->event].unit);
    for (size_t i = 0; has_row(writer, i); i++) {
        buffer_puts(out, i ? ",\n" : "\n");
        add_json_row(writer, &report->rows[i]);
    }
    buffer_puts(out, "],\"notes\":[");
    for (size_t i = 0; i < report->places.n_notes; i++) {
        buffer_puts(out, i ? ",\n" : "\n");
        buffer_json_string(out, report->places.notes[i]);
    }
    buffer_puts(out, "]}\n");
}

enum column { CGROUP, PROCESS, MODULE, ADDRESS, SOURCE, FUNCTION, N_COLUMNS };

static bool has_column(enum pmu_view view, enum column column)
{
    static const unsigned place = 1 << PROCESS | 1 << MODULE | 1 << FUNCTION;
    const unsigned columns[] = {
        [PMU_BY_FUNCTION] = place,
        [PMU_BY_LINE] = place | 1 << SOURCE,
        [PMU_BY_ADDRESS] = place | 1 << SOURCE | 1 << ADDRESS,
        [PMU_BY_PROCESS] = 1 << PROCESS,
        [PMU_BY_CGROUP] = 1 << CGROUP,
    };
    return columns[view] >> column & 1;
}

/* Without a row, the heading. */
static const char *cell_of(struct writer *writer, const struct pmu_row *row, enum column column)
{
    static const char *const headings[] = {"CGROUP",  "PROCESS", "MODULE",
                                           "ADDRESS", "SOURCE",  "FUNCTION"};
    if (!row)
        return headings[column];
    switch (column) {
    case CGROUP:
        return row->cgroup;
    case PROCESS:
        return row->process;
    case MODULE:
        return base_name(row->places[0]->module);
    case ADDRESS:
        return address_of(writer, row->places[0]);
    case SOURCE:
        return source_of(writer, row->places[0]);
    default:
        return function_of(writer, row->places[0]);
    }
}

/* Returns the number of characters added. */
static int add_cell(struct writer *writer, const struct pmu_row *row, enum column column)
{
    struct buffer *out = writer->out;
    const char *text = cell_of(writer, row, column);
    size_t start = out->size;
    buffer_printable(out, *text ? text : "-");
    int width = 0;
    for (size_t i = start; i < out->size; i++)
        width += (out->data[i] & 0xc0) != 0x80;
    return width;
}

static int measure_column(struct writer *writer, enum column column)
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

static void add_cells(struct writer *writer, const struct pmu_row *row, const int *widths)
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

static void write_text(struct writer *writer)
{
    const struct pmu_report *report = writer->report;
    const struct pmu_query *query = writer->query;
    struct buffer *out = writer->out;
    buffer_printf(out, "%s by %s over %d s: %" PRIu64 " samples, %.0f %s\n\n",
                  pmu_sampler_name(query->event), hotspots_view_name(query->view), query->seconds,
                  report->samples, report->weight, pmu_sample_sources[query->event].unit);
    int widths[N_COLUMNS] = {0};
    for (enum column column = 0; column < N_COLUMNS; column++)
        if (has_column(query->view, column))
            widths[column] = measure_column(writer, column);

    int digits = MAX(snprintf(NULL, 0, "%.0f", report->weight), (int)strlen("WEIGHT"));
    buffer_printf(out, " SHARE  %*s", digits, "WEIGHT");
    add_cells(writer, NULL, widths);
    for (size_t i = 0; has_row(writer, i); i++) {
        const struct pmu_row *row = &report->rows[i];
        buffer_printf(out, "%5.1f%%  %*.0f", 100 * ratio_of(writer, row), digits, row->weight);
        add_cells(writer, row, widths);
    }
    for (size_t i = 0; i < report->places.n_notes; i++) {
        buffer_puts(out, i ? "note: " : "\nnote: ");
        buffer_printable(out, report->places.notes[i]);
        buffer_puts(out, "\n");
    }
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

static void add_folded_place(struct writer *writer, const struct pmu_place *place)
{
    struct buffer *out = writer->out;
    if (place->inlined_into)
        add_folded_place(writer, place->inlined_into);
    buffer_puts(out, ";");
    add_folded_text(out, function_of(writer, place));
    if (place->file) {
        buffer_puts(out, " (");
        add_folded_text(out, source_of(writer, place));
        buffer_puts(out, ")");
    }
    if (writer->query->view == PMU_BY_ADDRESS && place->function && place->has_address)
        buffer_printf(out, "%c0x%" PRIx64, place->in_kernel ? '+' : '@', place->address);
    if (place->in_kernel) /* Flame graphs colour by this. */
        buffer_puts(out, "_[k]");
}

static void write_folded(struct writer *writer)
{
    size_t index = 0;
    for (; has_row(writer, index); index++) {
        const struct pmu_row *row = &writer->report->rows[index];
        add_folded_text(writer->out, row->process ?: row->cgroup);
        for (size_t i = row->depth; i-- > 0;)
            add_folded_place(writer, row->places[i]);
        buffer_printf(writer->out, " %.0f\n", row->weight);
    }
    /* So that the widths in a flame graph stay true. */
    double rest = 0;
    for (; index < writer->report->n_rows; index++)
        rest += writer->report->rows[index].weight;
    if (rest > 0)
        buffer_printf(writer->out, "[other] %.0f\n", rest);
}

const char *hotspots_format(const struct pmu_report *report, const struct hotspots_request *request,
                            struct buffer *out)
{
    static void (*const writers[])(struct writer *) = {write_json, write_text, write_folded};
    size_t limit = request->format == HOTSPOTS_FOLDED ? SIZE_MAX : DEFAULT_LIMIT;
    if (request->limit)
        limit = request->limit;
    struct writer writer = {report, &request->query, MIN(limit, report->n_rows), out};
    writers[request->format](&writer);
    if (writer.cell.failed) {
        buffer_free(out);
        out->failed = true;
    }
    buffer_free(&writer.cell);
    return request->format == HOTSPOTS_JSON ? "application/json" : "text/plain; charset=utf-8";
}

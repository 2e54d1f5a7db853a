#include "exporter/hotspots/contention_format.h"

#include <inttypes.h>

#include "exporter/hotspots/format.h"
#include "pmu/base/json_writer.h"

enum { DEFAULT_LIMIT = 20, MAX_REPLY_BYTES = 8 << 20 };

#define PAD "Give each its own cache line, with alignas(64) or padding, or keep them by thread."

static const struct {
    const char *name, *title, *advice;
} verdicts[] = {
    [PMU_TOO_FEW_SAMPLES] = {"unclear", "unclear",
                             "There are too few samples for a verdict. Ask for a longer range."},
    [PMU_WRITER_UNSEEN] = {"unclear", "unclear",
                           "These loads fetch the line from another core, but plain stores are not "
                           "sampled. Find what "
                           "writes to it: if that is other data, move it to another cache line."},
    [PMU_MIXED_SHARING] =
        {"unclear", "unclear",
         "Threads write the same data here, and other data in the line is busy too. Move what "
         "doesn't belong together to separate cache lines, and look again."},
    [PMU_TRUE_SHARING] =
        {"true_sharing", "true sharing",
         "Threads write the same data, such as a lock or a counter, so padding won't help. Give "
         "each "
         "thread its own and add them up when needed, split the lock, or take it less often."},
    [PMU_PROBABLY_FALSE_SHARING] =
        {"false_sharing", "probably false sharing",
         "Threads use different data in one line, though not every write was seen. " PAD},
    [PMU_FALSE_SHARING] = {"false_sharing", "false sharing",
                           "Threads write different data in one line. " PAD},
};

/* Each of these is raw text, which lasts until the next call with that buffer. */
static const char *name_data(struct buffer *text, const struct pmu_row *row)
{
    text->size = 0;
    buffer_printf(text, "%s%s", row->data->module, row->data->field ?: "");
    return buffer_text(text);
}

static const char *name_function(struct buffer *text, const struct pmu_row *row)
{
    text->size = 0;
    pmu_location_add_name(text, row->locations[0], true);
    return buffer_text(text);
}

static void put_offset(struct buffer *out, struct buffer *text,
                       const struct pmu_line_offset *offset)
{
    const struct pmu_row *row = offset->row;
    const struct pmu_location *code = row->locations[0];
    json_begin_member(out, NULL);
    buffer_puts(out, "\n {");
    json_put_count(out, "offset", row->access.offset);
    json_put_text(out, "data", name_data(text, row));
    json_put_flag(out, "written", offset->is_written);
    json_put_text(out, "process", row->process);
    json_open(out, "threads", '[');
    array_foreach (name, offset->names, offset->n_names)
        json_put_text(out, NULL, *name);
    json_close(out, ']');
    json_put_count(out, "thread_count", (double)offset->n_threads);
    json_put_count(out, "samples", (double)offset->samples);
    json_put_text(out, "function", name_function(text, row));
    if (code->file) {
        json_put_text(out, "file", code->file);
        json_put_count(out, "line", code->line);
    }
    json_close(out, '}');
}

static void put_line(struct buffer *out, struct buffer *text, const struct pmu_contended_line *line)
{
    enum pmu_data_kind kind = pmu_data_kind_of(line->row->data);
    json_begin_member(out, NULL);
    buffer_puts(out, "\n{");
    json_put_number(out, "ratio", format_gauge, line->ratio);
    json_put_count(out, "samples", (double)line->samples);
    hotspots_put_mean_cycles(out, line->weight, line->loads);
    json_put_text(out, "process", line->row->process);
    json_put_text(out, "data", line->row->data->module);
    if (kind != PMU_DATA_UNKNOWN)
        json_put_text(out, "kind", pmu_data_kind_names[kind]);
    json_put_text(out, "verdict", verdicts[line->verdict].name);
    if (line->verdict == PMU_PROBABLY_FALSE_SHARING)
        json_put_flag(out, "probable", true);
    json_put_text(out, "advice", verdicts[line->verdict].advice);
    json_open(out, "offsets", '[');
    array_foreach (offset, line->offsets, line->n_offsets)
        put_offset(out, text, offset);
    json_close(out, ']');
    json_close(out, '}');
}

static void add_offset(struct buffer *out, struct buffer *text,
                       const struct pmu_line_offset *offset)
{
    const struct pmu_location *code = offset->row->locations[0];
    buffer_printf(out, "  %6d  %7" PRIu64 "  ", offset->row->access.offset, offset->samples);
    buffer_printable(out, name_data(text, offset->row));
    buffer_printf(out, ", %s by ", offset->is_written ? "written" : "read");
    if (offset->n_threads > offset->n_names)
        buffer_printf(out, "%zu threads: ", offset->n_threads);
    array_foreach (name, offset->names, offset->n_names) {
        buffer_printable(out, *name);
        buffer_puts(out, ", ");
    }
    buffer_puts(out, "in ");
    buffer_printable(out, name_function(text, offset->row));
    if (code->file) {
        buffer_puts(out, " at ");
        buffer_printable(out, code->file);
        buffer_printf(out, ":%u", code->line);
    }
    buffer_puts(out, "\n");
}

static void add_line(struct buffer *out, struct buffer *text, const struct pmu_contended_line *line)
{
    buffer_printf(out, "\n%.1f%%  ", 100 * line->ratio);
    buffer_printable(out, line->row->data->module);
    buffer_puts(out, " in ");
    buffer_printable(out, line->row->process);
    buffer_printf(out, ": %s, %.0f cycles a load\n  OFFSET  SAMPLES\n",
                  verdicts[line->verdict].title, line->weight / line->loads);
    array_foreach (offset, line->offsets, line->n_offsets)
        add_offset(out, text, offset);
    buffer_printf(out, "  %s\n", verdicts[line->verdict].advice);
}

const char *hotspots_format_contention(const struct pmu_contention *contention,
                                       const struct hotspots_request *request, struct buffer *out)
{
    const struct pmu_report *report = &contention->report;
    bool is_json = request->format == HOTSPOTS_JSON;
    size_t count = MIN(contention->n_lines, (size_t)request->limit ?: DEFAULT_LIMIT);
    AUTO(buffer_free) struct buffer text = {0};
    if (is_json) {
        json_open(out, NULL, '{');
        hotspots_put_window(out, report, &request->query);
        json_open(out, "lines", '[');
    } else {
        buffer_puts(out, "contended cache lines");
        hotspots_add_text_window(out, report, &request->query);
        buffer_puts(out, count ? "" : "\nnone\n");
    }
    for (size_t i = 0; i < count && out->size < MAX_REPLY_BYTES; i++)
        (is_json ? put_line : add_line)(out, &text, &contention->lines[i]);
    if (is_json) {
        json_close(out, ']');
        hotspots_end_json(out, report);
    } else {
        hotspots_end_text(out, report);
    }
    if (text.failed)
        buffer_fail(out);
    return is_json ? "application/json" : "text/plain; charset=utf-8";
}

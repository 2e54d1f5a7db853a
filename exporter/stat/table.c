#include "exporter/format/summary.h"
#include "exporter/stat/report.h"

/* A change within this many standard errors is noise. */
static const double least_deviations = 2;

/* A smaller error isn't worth reading. */
static const double least_shown_error = 0.001;

struct table {
    json_object *now, *before; /* The second may be NULL. */
    const char *section;
    struct buffer *out;
};

struct search {
    const char *name;
    double value;
};

static void keep_if_named(void *context, const char *name, double value)
{
    struct search *search = context;
    if (!strcmp(name, search->name))
        search->value = value;
}

/* NAN if it has none. */
static double find_figure(json_object *section, const char *name)
{
    struct search search = {name, NAN};
    stat_visit_figures(section, keep_if_named, &search);
    return search.value;
}

static void write_value(struct buffer *out, double value, bool is_count)
{
    char text[16];
    summary_rate(text, value);
    if (isnan(value) || (is_count && value >= 1e4))
        buffer_printf(out, "%10s", text);
    else
        buffer_printf(out,
                      is_count && fabs(value) >= 10 ? "%10.0f"
                      : is_count                    ? "%10.2g"
                                                    : "%10.4g",
                      value);
}

/* The variance is of the difference; 0 if it isn't known. */
static void write_change(struct buffer *out, double now, double before, double variance)
{
    if (isnan(before) || (before <= 0 && now > 0))
        buffer_printf(out, " %8s", isnan(before) ? "" : "new");
    else if (fabs(now - before) <= least_deviations * sqrt(variance))
        buffer_printf(out, " %8s", "~");
    else
        buffer_printf(out, " %+7.1f%%", 100 * (now / before - 1));
}

static void write_row(const struct table *table, const char *name, double value, double before)
{
    struct buffer *out = table->out;
    bool is_count = table->section && !strcmp(table->section, "counters");
    double error = json_number(json_member(table->now, "errors"), name);
    write_value(out, value, is_count);
    char text[16] = "";
    if (error >= least_shown_error)
        snprintf(text, sizeof(text), "+-%.1f%%", fmin(100 * error, 999));
    buffer_printf(out, " %8s", text);
    if (table->before) {
        double earlier_error = json_number(json_member(table->before, "errors"), name);
        write_value(out, before, is_count);
        write_change(out, value, before, pow(error * value, 2) + pow(earlier_error * before, 2));
    }
    buffer_puts(out, "  ");
    buffer_printable(out, name);
    buffer_puts(out, "\n");
}

/* Top-Down and the stalls have their bars below, which show no baseline. */
static void write_figure(void *context, const char *name, double value)
{
    const struct table *table = context;
    bool has_bars = starts_with(name, "topdown") || starts_with(name, "stall");
    if (starts_with(name, "coverage_ratio.") || starts_with(name, "error_ratio.") ||
        starts_with(name, "activity_") ||
        (has_bars && !(table->before && !strcmp(table->section, "derived"))))
        return;
    write_row(table, name, value, find_figure(json_member(table->before, table->section), name));
}

static void write_heading(const char *title, json_object *document, struct buffer *out)
{
    AUTO(buffer_free) struct buffer words = {0};
    json_object *command = json_member(document, "command");
    for (size_t i = 0; json_object_is_type(command, json_type_array) && i < json_length(command);
         i++)
        buffer_printf(&words, " %s", json_text_at(command, i));
    char runs[48] = "";
    if (json_number(document, "runs") > 1)
        snprintf(runs, sizeof(runs), ", mean of %.0f runs", json_number(document, "runs"));
    format_wrapped(out, 2, "%s:%.300s (on %.100s%s%s)", title, buffer_text(&words),
                   json_text(document, "model") ?: "unknown", runs,
                   json_number(document, "user_mode_only") ? ", in user mode only" : "");
    if (json_number(document, "exit_status"))
        buffer_printf(out, "  It failed with status %.0f.\n", json_number(document, "exit_status"));
}

static void write_figures(struct table *table)
{
    static const char *const times[] = {"elapsed_seconds", "cpu_seconds"};
    static const char *const sections[] = {"counters", "derived"};
    buffer_printf(table->out, "\n%10s %8s", table->before ? "after" : "", "error");
    buffer_printf(table->out, table->before ? "%10s %8s\n" : "\n", "before", "change");
    array_foreach (name, times, COUNT_OF(times))
        write_row(table, *name, json_number(table->now, *name), json_number(table->before, *name));
    array_foreach (section, sections, COUNT_OF(sections)) {
        buffer_puts(table->out, "\n");
        table->section = *section;
        stat_visit_figures(json_member(table->now, *section), write_figure, table);
    }
    if (table->before)
        buffer_puts(table->out,
                    "~ is within the errors. They include the runs' scatter only with --repeat.\n");
}

/* ---- Hotspots ---- */

static json_object *rows_of(json_object *document, const char *key)
{
    json_object *rows = json_member(json_member(document, key), "hotspots");
    return json_object_is_type(rows, json_type_array) ? rows : NULL;
}

/* A fix moves lines and may rename the program, so only functions are compared, by name. */
static void write_earlier_time(const struct table *table, json_object *row, double ms)
{
    json_object *rows = rows_of(table->before, "functions");
    const char *function = json_text(row, "function") ?: "";
    double before = NAN, variance = ms * ms / fmax(json_number(row, "samples"), 1);
    for (size_t i = 0; isnan(before) && i < json_length(rows); i++) {
        json_object *earlier = json_object_array_get_idx(rows, i);
        if (strcmp(json_text(earlier, "function") ?: "?", function) != 0)
            continue;
        before = json_number(earlier, "weight") / fmax(json_number(table->before, "runs"), 1);
        variance += before * before / fmax(json_number(earlier, "samples"), 1);
    }
    write_value(table->out, before, false);
    write_change(table->out, ms, before, variance);
}

static void write_hotspots(const struct table *table, const char *key, bool compares)
{
    struct buffer *out = table->out;
    json_object *rows = rows_of(table->now, key);
    if (!rows)
        return;
    buffer_printf(out, "\nTop %s, by CPU time\n%10s %8s", key, "ms", "share");
    buffer_printf(out, compares ? "%10s %8s\n" : "\n", "before", "change");
    for (size_t i = 0; i < json_length(rows); i++) {
        json_object *row = json_object_array_get_idx(rows, i);
        double ms = json_number(row, "weight") / json_number(table->now, "runs");
        write_value(out, ms, false);
        buffer_printf(out, " %7.1f%%", 100 * json_number(row, "ratio"));
        if (compares)
            write_earlier_time(table, row, ms);
        buffer_puts(out, "  ");
        buffer_printable(out, json_text(row, "function") ?: json_text(row, "module") ?: "[unknown]");
        if (json_text(row, "file")) {
            buffer_puts(out, " at ");
            buffer_printable(out, json_text(row, "file"));
            buffer_printf(out, ":%.0f", json_number(row, "line"));
        }
        buffer_puts(out, "\n");
    }
}

void stat_write_table(const struct snapshot *snapshot, json_object *document, struct buffer *out)
{
    struct table table = {document, json_member(document, "baseline"), .out = out};
    buffer_puts(out, "\n");
    write_heading("Command", document, out);
    if (table.before)
        write_heading("Before", table.before, out);
    write_figures(&table);

    struct view view = {snapshot->config->collectors};
    struct summary_row row = {"command", snapshot->scopes[SCOPE_HOST]};
    struct summary summary = {snapshot->members, &view, &row, 1};
    summary_topdown(&summary, out);
    summary_stalls(&summary, out);
    summary_diagnosis(&summary, snapshot, out);
    summary_metrics(&summary, snapshot, out);
    write_hotspots(&table, "functions", table.before);
    write_hotspots(&table, "lines", false);
    json_object *notes = json_member(json_member(document, "lines"), "notes");
    for (size_t i = 0; i < json_length(notes); i++)
        format_wrapped(out, 2, "Note: %s", json_text_at(notes, i));
    summary_problems(snapshot->status, view.collectors, out);
}

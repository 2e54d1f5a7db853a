#include <stdlib.h>

#include "exporter/format/summary.h"

enum { SHOWN = 10, NAME_BYTES = 36 };

static const struct summary_column columns[] = {
    {"instr.", "/cycle", "instructions_per_cycle"},
    {"L3 miss", "/s", "cache_misses.l3"},
    {"L3 miss", "/1k ins.", "cache_misses_per_1000_instructions.l3"},
    {"remote", "DRAM", "remote_dram_ratio", .as_percent = true},
    {"backend", "bound", "topdown_ratio.backend_bound", .as_percent = true},
    {"switches", "/s", "context_switches"},
    {"minor", "faults/s", "page_faults.minor"},
    {"major", "faults/s", "page_faults.major"},
};
enum { MOST_COLUMNS = 6 }; /* Those that fit beside the name. */

static int busiest_first(const void *left, const void *right)
{
    const struct summary_row *a = left, *b = right;
    return COMPARE(b->scope->cpus_used, a->scope->cpus_used);
}

static void write_name(const struct scope *cgroup, struct buffer *out)
{
    AUTO(buffer_free) struct buffer name = {0};
    buffer_printable(&name, scope_label(cgroup, "name") ?: scope_label(cgroup, "id"));
    const char *text = buffer_text(&name);
    if (name.size > NAME_BYTES) {
        buffer_puts(out, "...");
        text += name.size - NAME_BYTES + strlen("...");
        while ((*text & 0xc0) == 0x80) /* Within a character. */
            text++;
    }
    buffer_puts(out, text);
}

static bool has_figures(const struct summary *summary, const struct summary_column *column)
{
    char text[16];
    array_foreach (row, summary->rows, summary->n_rows) {
        summary_cell(text, column, members_find(summary->members, column->member), row);
        if (strcmp(text, "-") != 0)
            return true;
    }
    return false;
}

/* Returns whether it shows an error. */
static bool write_table(const struct summary *summary, struct buffer *out)
{
    const struct summary_column *shown[MOST_COLUMNS];
    const struct member *members[MOST_COLUMNS];
    int n_shown = 0;
    for (size_t i = 0; i < COUNT_OF(columns) && n_shown < MOST_COLUMNS; i++)
        if (has_figures(summary, &columns[i]))
            shown[n_shown++] = &columns[i];
    for (int i = 0; i < n_shown; i++)
        members[i] = members_find(summary->members, shown[i]->member);
    for (int units = 0; units < 2; units++) {
        buffer_printf(out, "%8s", units ? "used" : "CPUs");
        for (int i = 0; i < n_shown; i++)
            buffer_printf(out, " %8s", units ? shown[i]->unit : shown[i]->title);
        buffer_puts(out, "\n");
    }
    bool is_noisy = false;
    array_foreach (row, summary->rows, summary->n_rows) {
        char text[16];
        buffer_printf(out, "%8.2f", row->scope->cpus_used);
        for (int i = 0; i < n_shown; i++) {
            summary_cell(text, shown[i], members[i], row);
            buffer_printf(out, " %8s", text);
        }
        buffer_puts(out, "  ");
        write_name(row->scope, out);
        is_noisy |= summary_errors(row, members, n_shown, out);
        buffer_puts(out, "\n");
    }
    return is_noisy;
}

bool summary_cgroups(const struct snapshot *snapshot, struct buffer *out)
{
    int count = snapshot->n_scopes[SCOPE_CGROUP];
    if (!count)
        return false;
    struct summary summary = {snapshot->members, .rows = calloc(count, sizeof(*summary.rows))};
    if (!summary.rows) {
        buffer_fail(out);
        return false;
    }
    scopes_foreach (cgroup, snapshot, SCOPE_CGROUP)
        summary.rows[summary.n_rows++].scope = cgroup;
    qsort(summary.rows, count, sizeof(*summary.rows), busiest_first);
    summary.n_rows = MIN(count, SHOWN);
    buffer_printf(out, "\nBusiest containers and services (%d of %d)\n", summary.n_rows, count);
    bool is_noisy = write_table(&summary, out);
    free(summary.rows);
    return is_noisy;
}

#include <math.h>

#include "exporter/format/summary.h"

enum { MOST_COLUMNS = 10 }; /* That fit in a line. */

static const struct summary_column core_columns[] = {
    {"cycles", "/s", "cycles"},
    {"instr.", "/cycle", "instructions_per_cycle"},
    {"branch", "misses", "branch_miss_ratio", .as_percent = true},
    {"L1d", "hits", "cache_hit_ratio.l1d", .as_percent = true},
    {"L2", "hits", "cache_hit_ratio.l2", .as_percent = true},
    {"L3", "hits", "cache_hit_ratio.l3", .as_percent = true},
    {"L3 miss", "/1k ins.", "cache_misses_per_1000_instructions.l3"},
    {"TLB", "misses", "tlb_miss_ratio", .as_percent = true},
    {"remote", "DRAM", "remote_dram_ratio", .as_percent = true},
    {"HITM", "/s", "l3_snoops.hitm"},
    {"forwards", "/s", "l3_snoops.forwarded"},
    {NULL},
};

static const struct summary_column latency_columns[] = {
    {"L1d miss", "cycles", "miss_latency_cycles.l1d"},
    {"L2 miss", "cycles", "miss_latency_cycles.l2"},
    {"L3 miss", "cycles", "miss_latency_cycles.l3"},
    {"load p50", "cycles", .percentile = 50},
    {"load p90", "cycles", .percentile = 90},
    {"load p99", "cycles", .percentile = 99},
    {NULL},
};

static const struct summary_column system_columns[] = {
    {"reads", "B/s", "memory_bytes.read"},
    {"writes", "B/s", "memory_bytes.write"},
    {"memory", "B/s", "memory_bytes.any"},
    {"package", "W", "energy_joules.package"},
    {"switches", "/s", "context_switches"},
    {"migrate", "/s", "migrations"},
    {"minor", "faults/s", "page_faults.minor"},
    {"major", "faults/s", "page_faults.major"},
    {"CPUs", "busy", "busy_ratio", .as_percent = true},
    {NULL},
};

void summary_rate(char text[16], double rate)
{
    static const char *const prefixes[] = {"", "k", "M", "G", "T", "P", "E"};
    size_t prefix = 0;
    for (; rate >= 999.95 && prefix + 1 < COUNT_OF(prefixes); prefix++)
        rate /= 1000;
    snprintf(text, 16, isnan(rate) ? "-" : "%.1f%s", rate, prefixes[prefix]);
}

bool summary_error(char text[16], const struct summary_row *row, const struct member *member)
{
    const struct scope *scope = row->scope;
    enum family_kind kind = member->family->kind;
    if (!scope->errors || kind == SOCKET_COUNTER || kind == ACTIVITY ||
        isnan(kind == GAUGE ? scope->gauges[member->index] : scope->rates[member->index]))
        return false;
    double ratio = scope->errors[member->collector];
    snprintf(text, 16, "+-%.0f%%", fmin(100 * ratio, 999));
    return ratio > NOTABLE_ERROR;
}

/* The histogram knows only a bound. */
static void write_percentile(char text[16], const struct pmu_latency_source *loads, int percent)
{
    double count = pmu_latency_count(loads), below = 0;
    int bucket = 0;
    while (bucket < PMU_LATENCY_BUCKETS - 1 &&
           (below += loads->buckets[bucket]) < count * percent / 100)
        bucket++;
    if (count <= 0)
        snprintf(text, 16, "-");
    else if (bucket < PMU_LATENCY_BUCKETS - 1)
        snprintf(text, 16, "<=%u", pmu_latency_bound(bucket));
    else
        snprintf(text, 16, ">%u", pmu_latency_bound(bucket - 1));
}

void summary_cell(char text[16], const struct summary_column *column, const struct member *member,
                  const struct summary_row *row)
{
    if (!member)
        write_percentile(text, &row->latency, column->percentile);
    else if (member->family->kind == CPU_COUNTER)
        summary_rate(text, row->scope->rates[member->index]);
    else if (member->family->kind == SOCKET_COUNTER)
        summary_rate(text, row->socket_rates[member->index]);
    else if (isnan(scope_values(row->scope, member->family->kind)[member->index]))
        snprintf(text, 16, "-");
    else if (column->as_percent)
        snprintf(text, 16, "%.2f%%",
                 100 * scope_values(row->scope, member->family->kind)[member->index]);
    else
        snprintf(text, 16, "%.2f", scope_values(row->scope, member->family->kind)[member->index]);
}

bool summary_errors(const struct summary_row *row, const struct member *const *members, int count,
                    struct buffer *out)
{
    char text[16];
    int end = 0;
    for (int i = 0; i < count; i++)
        if (members[i] && summary_error(text, row, members[i]))
            end = i + 1;
    if (end)
        buffer_printf(out, "\n%8s", "");
    for (int i = 0; i < end; i++)
        buffer_printf(out, " %8s", members[i] && summary_error(text, row, members[i]) ? text : "");
    return end;
}

/* A column that the host has no value for is left out. */
static void write_table(const struct summary *summary, const struct summary_column *columns,
                        struct buffer *out)
{
    const struct summary_column *shown[MOST_COLUMNS];
    const struct member *members[MOST_COLUMNS];
    int n_shown = 0;
    char text[16];
    for (const struct summary_column *column = columns; column->title && n_shown < MOST_COLUMNS;
         column++) {
        const struct member *member =
            column->member ? members_find(summary->members, column->member) : NULL;
        summary_cell(text, column, member, summary->rows);
        if (view_has(summary->view, member ? member->collector : PMU_LATENCY) &&
            strcmp(text, "-") != 0) {
            shown[n_shown] = column;
            members[n_shown++] = member;
        }
    }
    if (!n_shown)
        return;
    for (int units = 0; units < 2; units++) {
        buffer_printf(out, "\n%8s", "");
        for (int i = 0; i < n_shown; i++)
            buffer_printf(out, " %8s", units ? shown[i]->unit : shown[i]->title);
    }
    for (int row = 0; row < summary->n_rows; row++) {
        buffer_printf(out, "\n%-8s", summary->rows[row].name);
        for (int i = 0; i < n_shown; i++) {
            summary_cell(text, shown[i], members[i], &summary->rows[row]);
            buffer_printf(out, " %8s", text);
        }
        summary_errors(&summary->rows[row], members, n_shown, out);
    }
    buffer_puts(out, "\n");
}

void summary_tables(const struct summary *summary, struct buffer *out)
{
    write_table(summary, core_columns, out);
    write_table(summary, latency_columns, out);
    write_table(summary, system_columns, out);
}

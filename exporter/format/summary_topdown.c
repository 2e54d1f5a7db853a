#include <math.h>

#include "exporter/format/summary.h"

enum { SIDE_BY_SIDE = 3, BAR_WIDTH = 16 };

/* Where to look when a category is the bottleneck. */
static const char *const next_steps[CPU_COUNTERS] = {
    [COUNTER_BAD_SPECULATION] = "pmu_branch_misses_total",
    [COUNTER_FRONTEND_BOUND] =
        "pmu_tlb_misses_total{op=\"instruction\"}, and the size of the hot code",
    [COUNTER_BACKEND_BOUND] = "pmu_cache_misses_total and pmu_load_latency_cycles",
    [COUNTER_SMT_CONTENTION] = "pmu_cycles_total of each core's siblings",
    [COUNTER_BRANCH_MISPREDICTS] =
        "pmu_branch_misses_total, then /api/v1/hotspots?event=branch_misses",
    [COUNTER_MACHINE_CLEARS] = "pmu_l3_snoops_total{result=\"hitm\"} and pmu_locked_loads_total",
    [COUNTER_FETCH_LATENCY] =
        "pmu_tlb_misses_total{op=\"instruction\"} and pmu_branch_misses_total",
    [COUNTER_FETCH_BANDWIDTH] = "pmu_branches_total, then /api/v1/hotspots for large hot loops",
    [COUNTER_MEMORY_BOUND] =
        "pmu_load_latency_cycles, pmu_cache_misses_total and pmu_l3_miss_loads_total",
    [COUNTER_CORE_BOUND] =
        "pmu_instructions_total, then /api/v1/hotspots for divisions and long chains",
};

static const struct member *gauge_of(const struct summary *summary,
                                     const struct pmu_topdown_category *category)
{
    const struct member *member = summary->members;
    while (member->family->kind != GAUGE || member->counter != category->counter)
        member++;
    return member;
}

/* NAN if the row has none, or if the view leaves that level out. */
static double share(const struct summary *summary, int row,
                    const struct pmu_topdown_category *category)
{
    const struct member *member = gauge_of(summary, category);
    if (category->parent != PMU_ALL_SLOTS && !view_has(summary->view, member->collector))
        return NAN;
    return summary->rows[row].scope->gauges[member->index];
}

static void write_bars(const struct summary *summary, int first, int count,
                       const struct pmu_topdown_category *category, struct buffer *out)
{
    int indent = category->parent == PMU_ALL_SLOTS ? 0 : 2;
    buffer_printf(out, "%*s%-*s", indent, "", 21 - indent, category->title);
    for (int row = first; row < first + count; row++) {
        double value = share(summary, row, category);
        int length = isnan(value) ? 0 : (int)ceil(value * BAR_WIDTH - 0.25);
        if (isnan(value))
            buffer_printf(out, " %7s", "-");
        else
            buffer_printf(out, " %6.1f%%", 100 * value);
        char bar[BAR_WIDTH + 1], error[16];
        snprintf(bar, sizeof(bar), "%.*s%.*s", length, "################", BAR_WIDTH - length,
                 "................");
        /* The error takes the bar's place, because the bar would make the figure look exact. */
        bool is_noisy =
            !isnan(value) && summary_error(error, &summary->rows[row], gauge_of(summary, category));
        buffer_printf(out, " %-*s", row + 1 < first + count ? BAR_WIDTH : 0,
                      is_noisy ? error : bar);
    }
    buffer_puts(out, "\n");
}

static void write_bottleneck(const struct summary *summary, struct buffer *out)
{
    const struct pmu_topdown_category *each, *worst = NULL;
    for (each = pmu_topdown_tree; each->title; each++)
        if (each->parent == PMU_ALL_SLOTS && next_steps[each->counter] &&
            (!worst || share(summary, 0, each) > share(summary, 0, worst)))
            worst = each;
    if (!worst)
        return;
    const struct pmu_topdown_category *detail = worst;
    for (each = pmu_topdown_tree; each->title; each++)
        if (each->parent == worst->counter &&
            share(summary, 0, each) >= share(summary, 0, worst) / 2)
            detail = each;
    buffer_printf(out, "\nLargest bottleneck: %s (%.0f%% of slots)", worst->title,
                  100 * share(summary, 0, worst));
    if (detail != worst)
        buffer_printf(out, ", mostly %s (%.0f%%)", detail->title, 100 * share(summary, 0, detail));
    buffer_puts(out, ".\n");
    format_wrapped(out, 2, "Look next at %s.", next_steps[detail->counter]);
}

void summary_topdown(const struct summary *summary, struct buffer *out)
{
    if (isnan(share(summary, 0, pmu_topdown_tree)) ||
        (!view_has(summary->view, PMU_TOPDOWN) && !view_has(summary->view, PMU_TOPDOWN2)))
        return;
    for (int first = 0; first < summary->n_rows; first += SIDE_BY_SIDE) {
        int count = MIN(SIDE_BY_SIDE, summary->n_rows - first);
        buffer_printf(out, "\n%-21s", "Top-Down, % of slots");
        for (int i = 0; i < count; i++)
            buffer_printf(out, "%*s%8s", i ? BAR_WIDTH + 1 : 0, "", summary->rows[first + i].name);
        buffer_puts(out, "\n");
        /* Level 2 is only in the first block, so that many nodes still fit a screen. */
        for (const struct pmu_topdown_category *each = pmu_topdown_tree; each->title; each++)
            if (!isnan(share(summary, 0, each)) && (!first || each->parent == PMU_ALL_SLOTS))
                write_bars(summary, first, count, each, out);
    }
    write_bottleneck(summary, out);
}

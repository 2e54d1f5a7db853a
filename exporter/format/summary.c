/* One screen for a person at a terminal. */
#include "exporter/format/summary.h"

#include <math.h>
#include <stdlib.h>

#include "exporter/health_log.h"
#include "exporter/metrics/causes.h"

static void add_row(struct summary *summary, const struct snapshot *snapshot,
                    const struct scope *scope)
{
    struct summary_row *row = &summary->rows[summary->n_rows++];
    bool is_host = scope->kind == SCOPE_HOST;
    row->scope = scope;
    snprintf(row->name, sizeof(row->name), is_host ? "%s" : "%s %d", scope_names[scope->kind],
             scope->id);
    scopes_foreach (node, snapshot, SCOPE_NODE)
        for (int source = 0; (is_host || node == scope) && source < PMU_SOURCES; source++)
            pmu_latency_source_merge(&row->latency, &node->samples->recent_latency.sources[source],
                                     1);
    for (int counter = 0; counter < SOCKET_COUNTERS; counter++) {
        row->socket_rates[counter] = NAN;
        scopes_foreach (socket, snapshot, SCOPE_SOCKET)
            if (is_host || (scope->kind == SCOPE_NODE && socket->node == scope->id))
                add_if_known(&row->socket_rates[counter], socket->rates[counter]);
    }
}

static void write_custom_events(const struct snapshot *snapshot, struct buffer *out)
{
    const struct text_list *names = &snapshot->config->event_names;
    buffer_puts(out, "\nCustom events on the host, per second\n");
    char error[16] = "";
    double ratio = snapshot->scopes[SCOPE_HOST]->errors[PMU_CUSTOM];
    if (ratio > NOTABLE_ERROR)
        snprintf(error, sizeof(error), "  +-%.0f%%", fmin(100 * ratio, 999));
    for (size_t i = 0; i < names->count; i++) {
        char rate[16];
        summary_rate(rate, snapshot->scopes[SCOPE_HOST]->rates[CPU_COUNTERS + i]);
        format_wrapped(out, 12, "%9s  %s%s", rate, names->items[i], error);
    }
}

static void write_hotspots(const struct snapshot *snapshot, struct buffer *out)
{
    const char *event = "";
    array_foreach (row, snapshot->hotspots, snapshot->n_hotspots) {
        if (strcmp(row->event, event) != 0)
            buffer_printf(out, "\nHotspots on the host, by %s\n", row->event);
        event = row->event;
        format_wrapped(out, 25, "%5.1f%%  %-15s  %s", 100 * row->ratio, row->process,
                       row->function);
    }
}

static bool is_noisy(const struct summary *summary)
{
    array_foreach (row, summary->rows, summary->n_rows)
        for (int i = 0; row->scope->errors && i < PMU_COLLECTORS; i++)
            if (view_has(summary->view, i) && row->scope->errors[i] > NOTABLE_ERROR)
                return true;
    return false;
}

static void write_caveats(bool has_errors, const struct error *clock_cause, struct buffer *out)
{
    if (has_errors || clock_cause)
        buffer_puts(out, "\n");
    if (has_errors)
        format_wrapped(out, 2,
                       "+- is relative: the standard error of the noisiest counter in that "
                       "figure's collector. Events take turns, and the work changed between them.");
    if (clock_cause)
        format_clock_cause(out, clock_cause->text, clock_cause->remedy);
}

/* Collectors with the same problem share a paragraph. */
void summary_problems(const struct status *status, uint32_t collectors, struct buffer *out)
{
    const char *title = "\nNot measured\n";
    uint32_t shown = collectors;
    for (int first = 0; first < PMU_COLLECTORS; first++) {
        const struct pmu_health *health = &status->health[first];
        if (!(collectors & PMU_BIT(first)) || !health->problem.reason)
            continue;
        AUTO(buffer_free) struct buffer names = {0};
        collectors &= ~health_alike(status->health, first, collectors, &names);
        buffer_puts(out, title);
        title = "";
        format_wrapped(out, 4, "  %s (%s%s): %s.", buffer_text(&names),
                       health->up ? "in part, " : "", pmu_reason_name(health->problem.reason),
                       health->problem.error.text);
        if (health->problem.error.remedy[0])
            format_wrapped(out, 4, "    Remedy: %s.", health->problem.error.remedy);
    }
    AUTO(buffer_free) struct buffer uncounted = {0};
    for (const struct cause *cause = causes; cause->advice; cause++)
        if (status->uncounted[cause->counter] &&
            shown & PMU_BIT(pmu_counter_collector(cause->counter)))
            buffer_printf(&uncounted, "%s%s", uncounted.size ? ", " : "", cause_title(cause));
    if (uncounted.size) {
        buffer_puts(out, title);
        format_wrapped(out, 4, "  causes that can't be counted here: %s.", buffer_text(&uncounted));
    } else if (*title)
        buffer_puts(out, "\nNot measured: nothing; every enabled collector is up.\n");
}

void format_summary(const struct snapshot *snapshot, const struct view *view, struct buffer *out)
{
    int n_cpus = snapshot->n_scopes[SCOPE_CPU], n_nodes = snapshot->n_scopes[SCOPE_NODE];
    struct summary summary = {snapshot->members, view,
                              calloc(1 + n_nodes + n_cpus, sizeof(struct summary_row))};
    if (!summary.rows) {
        buffer_fail(out);
        return;
    }
    for (int kind = 0; kind < SCOPE_KINDS; kind++)
        scopes_foreach (scope, snapshot, kind)
            if ((kind == SCOPE_HOST || kind == SCOPE_NODE || (kind == SCOPE_CPU && view->cpus)) &&
                view_has_scope(view, scope))
                add_row(&summary, snapshot, scope);

    const struct status *status = snapshot->status;
    format_wrapped(out, 2, "%s (catalog %s%s%s): %d CPU%s on %d node%s, last %.1f s",
                   status->models[0].identity.name, status->models[0].catalog,
                   status->n_models > 1 ? ", " : "", status->models[1].catalog, n_cpus,
                   n_cpus == 1 ? "" : "s", n_nodes, n_nodes == 1 ? "" : "s",
                   snapshot->window_seconds);
    summary_tables(&summary, out);
    summary_sockets(&summary, snapshot, out);
    summary_topdown(&summary, out);
    summary_stalls(&summary, out);
    summary_diagnosis(&summary, snapshot, out);
    if (view_has(view, PMU_CUSTOM))
        write_custom_events(snapshot, out);
    summary_metrics(&summary, snapshot, out);
    bool has_errors = is_noisy(&summary);
    if (view_has(view, PMU_CGROUPS))
        has_errors |= summary_cgroups(snapshot, out);
    if (view_has(view, PMU_HOTSPOTS))
        write_hotspots(snapshot, out);
    write_caveats(has_errors, status->clock_cause, out);
    summary_problems(status, view->collectors, out);
    free(summary.rows);
}

#include "exporter/format/summary.h"
#include "exporter/metrics/diagnosis.h"

static void write_in_full(const struct snapshot *snapshot, const struct diagnosis *diagnosis,
                          const struct scope *scope, struct buffer *out)
{
    buffer_puts(out, "\n");
    format_wrapped(out, 2, "%s", diagnosis->summary);
    for (int i = 0; i < diagnosis->n_caveats; i++)
        format_wrapped(out, 8, "  Note: %s", diagnosis->caveats[i]);
    for (int i = 0; i < diagnosis->n_advice; i++)
        format_wrapped(out, 8, "  Try:  %s", diagnosis->advice[i]);
    if (diagnosis->state == BOTTLENECK || diagnosis->state == BALANCED) {
        bool is_on = snapshot->config->collectors & PMU_BIT(PMU_HOTSPOTS);
        if (snapshot->config->command == COMMAND_STAT) {
            buffer_puts(out, is_on ? "" : "  Code: give --collector.hotspots\n");
            return;
        }
        buffer_puts(out, "  Code: /api/v1/hotspots?");
        diagnosis_query(diagnosis, scope, out);
        buffer_puts(out, is_on ? "\n" : " (needs --collector.hotspots)\n");
    }
    for (int lead = 0; lead < DATA_LEADS; lead++) {
        if (!diagnosis->leads[lead])
            continue;
        buffer_puts(out, "  Data: ");
        diagnosis_lead_route(lead, scope, out);
        buffer_puts(out, "\n");
    }
}

/* A part of the host gets a paragraph if it was asked for, or if its verdict is another. */
static void write_part(const struct snapshot *snapshot, const struct scope *scope, const char *name,
                       const struct diagnosis *host, struct buffer *out)
{
    struct diagnosis own;
    diagnose(snapshot, scope, &own);
    if (!host || own.state != host->state || own.depth != host->depth ||
        memcmp(own.path, host->path, own.depth * sizeof(void *)) != 0)
        format_wrapped(out, 2, "%s: %s", name, own.summary);
}

void summary_diagnosis(const struct summary *summary, const struct snapshot *snapshot,
                       struct buffer *out)
{
    if (!view_has_diagnosis(summary->view, snapshot, summary->rows->scope))
        return;
    struct diagnosis host;
    diagnose(snapshot, summary->rows->scope, &host);
    /* The list of what is not measured says why, with the remedy. */
    if (host.state == UNKNOWN && !snapshot->status->health[PMU_TOPDOWN].up)
        host.n_advice = 0;
    write_in_full(snapshot, &host, summary->rows->scope, out);
    scopes_foreach (type, snapshot, SCOPE_CORE_TYPE) {
        char name[80];
        snprintf(name, sizeof(name), "%s cores", scope_label(type, "core_type"));
        write_part(snapshot, type, name, &host, out);
    }
    array_foreach (row, summary->rows + 1, summary->n_rows - 1) {
        bool chosen = row->scope->kind == SCOPE_CPU || summary->view->nodes;
        write_part(snapshot, row->scope, row->name, chosen ? NULL : &host, out);
    }
}

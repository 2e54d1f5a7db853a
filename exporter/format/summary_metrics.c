/* The metrics of --metric in the summary. */
#include "exporter/format/summary.h"

/* That of the noisiest collector in the formula; 0 if it isn't known. */
static double error_ratio(const struct pmu_formula *formula, const struct scope *scope)
{
    double ratio = 0;
    for (int i = 0; scope->errors && i < formula->n_events; i++)
        ratio = fmax(ratio, scope->errors[pmu_counter_collector(formula->events[i])]);
    return ratio;
}

static void write_value(const struct summary_row *row, const struct pmu_formula *formula, int index,
                        struct buffer *out)
{
    double value = row->scope->metrics[index], error = error_ratio(formula, row->scope);
    if (isnan(value)) {
        buffer_printf(out, "%-8s %12s\n", row->name, "-");
        return;
    }
    buffer_printf(out, "%-8s %12.4g", row->name, value);
    if (error > NOTABLE_ERROR)
        buffer_printf(out, "  +-%.0f%%", fmin(100 * error, 999));
    buffer_puts(out, "\n");
}

void summary_metrics(const struct summary *summary, const struct snapshot *snapshot,
                     struct buffer *out)
{
    const struct config *config = snapshot->config;
    uint32_t left_out = config->collectors & ~summary->view->collectors;
    for (int i = 0; i < config->n_metrics; i++) {
        const struct custom_metric *metric = &config->metrics[i];
        const struct custom_status *status = &snapshot->status->metrics[i];
        if (left_out & PMU_BIT(metric->collector))
            continue;
        buffer_puts(out, "\n");
        format_wrapped(out, 4, "Metric %s = %s", metric->name, metric->formula);
        for (int row = 0; status->formula && row < summary->n_rows; row++)
            write_value(&summary->rows[row], status->formula, i, out);
        if (!status->reason)
            continue;
        format_wrapped(out, 4, "  %s (%s): %s.", status->up ? "In part" : "Not measured",
                       status->reason, status->problem.text);
        if (status->problem.remedy[0])
            format_wrapped(out, 4, "    Remedy: %s.", status->problem.remedy);
    }
}

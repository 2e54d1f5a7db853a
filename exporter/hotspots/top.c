#include "exporter/hotspots/top.h"

#include <stdio.h>

#include "exporter/hotspots/format.h"

/* How far down the report namesakes are looked for. */
enum { MAX_ROWS_SEEN = 200 };

static void write_labels(const struct hotspot_row *row, struct buffer *out)
{
    buffer_label_value(out, row->process);
    buffer_puts(out, "\n");
    buffer_label_value(out, row->function);
}

size_t hotspots_pick_top(const struct pmu_report *report, int event,
                         struct hotspot_row rows[HOTSPOTS_TOP_FUNCTIONS])
{
    struct buffer labels[HOTSPOTS_TOP_FUNCTIONS + 1] = {0};
    AUTO(buffer_free) struct buffer function = {0};
    size_t count = 0;
    for (size_t i = 0; report->weight > 0 && i < MIN(report->n_rows, MAX_ROWS_SEEN); i++) {
        const struct pmu_row *from = &report->rows[i];
        struct hotspot_row row = {pmu_sampler_name(event)};
        row.ratio = from->weight / report->weight;
        function.size = labels[count].size = 0;
        hotspots_add_function(&function, from->places[0], false);
        snprintf(row.process, sizeof(row.process), "%s", from->process);
        snprintf(row.function, sizeof(row.function), "%s", buffer_text(&function));
        write_labels(&row, &labels[count]);
        if (function.failed || labels[count].failed)
            break;

        size_t same = 0;
        while (strcmp(buffer_text(&labels[same]), buffer_text(&labels[count])) != 0)
            same++;
        if (same < count)
            rows[same].ratio += row.ratio;
        else if (count < HOTSPOTS_TOP_FUNCTIONS)
            rows[count++] = row;
    }
    for (size_t i = 0; i < COUNT_OF(labels); i++)
        buffer_free(&labels[i]);
    return count;
}

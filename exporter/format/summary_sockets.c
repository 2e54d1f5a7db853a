/* The table of what lies beyond the cores: memory, links and devices. */
#include "exporter/format/summary.h"
#include "exporter/metrics/socket_figures.h"

struct cell {
    const char *title, *unit; /* A figure in % or ns is a ratio or in seconds. */
    enum pmu_collector collector;
    double value;
};

enum { COLUMNS = 11 };

static void find_cells(const struct scope *socket, struct cell cells[COLUMNS])
{
    struct socket_figures figures = socket_figures_of(socket);
    const double *rates = socket->rates;
    double hits = rates[COUNTER_L3_REQUEST_HITS];
    const struct cell found[COLUMNS] = {
        {"peak", "B/s", PMU_BANDWIDTH, figures.peak},
        {"memory", "used", PMU_BANDWIDTH, figures.utilization},
        {"fullest", "channel", PMU_BANDWIDTH, is_uneven(figures) ? figures.fullest_channel : NAN},
        {"local", "ns", PMU_MEMORY_LATENCY, figures.latencies[0]},
        {"remote", "ns", PMU_MEMORY_LATENCY, figures.latencies[1]},
        {"read", "ns", PMU_MEMORY_LATENCY, figures.latencies[2]},
        {"links", "B/s", PMU_LINKS, rates[COUNTER_LINK_BYTES]},
        {"links", "used", PMU_LINKS, figures.link_utilization},
        {"I/O read", "B/s", PMU_IO, rates[COUNTER_IO_READ]},
        {"written", "B/s", PMU_IO, rates[COUNTER_IO_WRITTEN]},
        {"L3", "hits", PMU_L3, hits / (hits + rates[COUNTER_L3_REQUEST_MISSES])},
    };
    memcpy(cells, found, sizeof(found));
}

static void write_cell(const struct cell *cell, struct buffer *out)
{
    char text[16];
    if (isnan(cell->value) || !strcmp(cell->unit, "B/s"))
        summary_rate(text, cell->value);
    else if (!strcmp(cell->unit, "ns"))
        snprintf(text, sizeof(text), "%.0f", 1e9 * cell->value);
    else
        snprintf(text, sizeof(text), "%.1f%%", 100 * cell->value);
    buffer_printf(out, " %8s", text);
}

void summary_sockets(const struct summary *summary, const struct snapshot *snapshot,
                     struct buffer *out)
{
    struct cell cells[COLUMNS];
    uint32_t shown = 0;
    bool lacks_peak = false;
    scopes_foreach (socket, snapshot, SCOPE_SOCKET) {
        lacks_peak |= lacks_its_peak(socket_figures_of(socket));
        find_cells(socket, cells);
        for (int i = 0; i < COLUMNS; i++)
            if (view_has(summary->view, cells[i].collector) && !isnan(cells[i].value))
                shown |= PMU_BIT(i);
    }
    if (lacks_peak && view_has(summary->view, PMU_BANDWIDTH))
        buffer_puts(out,
                    "\nMemory's peak can't be read. For its utilisation, give --memory.peak.\n");
    if (!shown)
        return;
    for (int units = 0; units < 2; units++) {
        buffer_printf(out, "\n%8s", "");
        for (int i = 0; i < COLUMNS; i++)
            if (shown & PMU_BIT(i))
                buffer_printf(out, " %8s", units ? cells[i].unit : cells[i].title);
    }
    scopes_foreach (socket, snapshot, SCOPE_SOCKET) {
        buffer_printf(out, "\nsocket %d", socket->id);
        find_cells(socket, cells);
        for (int i = 0; i < COLUMNS; i++)
            if (shown & PMU_BIT(i))
                write_cell(&cells[i], out);
    }
    buffer_puts(out, "\n");
}

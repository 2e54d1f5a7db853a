#include "exporter/metrics/socket_figures.h"

/* Below these a socket is idle. Its clocks then stop or slow down, and ratios make no sense. */
static const double least_reads_a_second = 1e3, least_link_bytes_a_second = 1e6;

struct socket_figures socket_figures_of(const struct scope *socket)
{
    const double *rates = socket->rates;
    double moved = rates[COUNTER_BYTES_READ] + rates[COUNTER_BYTES_WRITTEN];
    struct socket_figures figures = {.moved = isnan(moved) ? rates[COUNTER_BYTES_MOVED] : moved,
                                     .peak = rates[COUNTER_MEMORY_PEAK],
                                     .fullest_channel = rates[PMU_FULLEST_CHANNEL],
                                     .link_utilization = NAN};
    figures.utilization = figures.moved / figures.peak;
    for (int i = 0; i < READ_SOURCES; i++) {
        double reads = rates[COUNTER_LOCAL_TIMED_READS + i];
        figures.latencies[i] =
            reads >= least_reads_a_second ? rates[COUNTER_LOCAL_READ_SECONDS + i] / reads : NAN;
    }
    if (rates[COUNTER_LINK_BYTES] >= least_link_bytes_a_second && rates[COUNTER_ALL_LINK_SLOTS] > 0)
        figures.link_utilization = rates[COUNTER_USED_LINK_SLOTS] / rates[COUNTER_ALL_LINK_SLOTS];
    return figures;
}

const char *read_source_name(int source)
{
    return strchr(pmu_socket_counters[COUNTER_LOCAL_READ_SECONDS + source].name, '.') + 1;
}

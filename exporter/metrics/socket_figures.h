/* What follows from a socket's rates: how full its memory and its links are, and how slow a read.
 */
#pragma once

#include "exporter/metrics/snapshot.h"

/* Programs reach 70 to 90% of the theoretical peak, and wait ever longer on their way there. */
#define SATURATED_UTILIZATION 0.7

enum { READ_SOURCES = COUNTER_ANY_READ_SECONDS - COUNTER_LOCAL_READ_SECONDS + 1 };

/* NAN for none. */
struct socket_figures {
    double moved, peak, utilization;
    double fullest_channel;         /* Its utilisation. */
    double latencies[READ_SOURCES]; /* In seconds, in the order of the counters. */
    double link_utilization;
};

struct socket_figures socket_figures_of(const struct scope *socket);

/* Whether the mean over its channels hides a much fuller one. */
static inline bool is_uneven(struct socket_figures figures)
{
    return figures.fullest_channel - figures.utilization >= 0.1;
}

static inline bool lacks_its_peak(struct socket_figures figures)
{
    return figures.moved > 0 && isnan(figures.peak);
}

/* The label of one of the latencies. */
const char *read_source_name(int source);

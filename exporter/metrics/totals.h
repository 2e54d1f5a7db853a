/* All that is remembered from interval to interval, whatever happens to the counters. */
#pragma once

#include "exporter/metrics/error_ratio.h"
#include "exporter/metrics/total.h"

enum { WINDOW = 3 }; /* Intervals behind a gauge. */

/* Where samples are counted: for the latency collector, and for hotspots. */
enum { SAMPLES_LATENCY, SAMPLES_HOTSPOTS, SAMPLE_KINDS };

static inline enum pmu_collector sample_collector(int kind)
{
    return kind == SAMPLES_LATENCY ? PMU_LATENCY : PMU_HOTSPOTS;
}

/* Of one CPU or one socket. */
struct scope_totals {
    struct pmu_cpu place; /* A socket has only `socket` and `node`. */
    int first_l3;         /* Of a socket. */
    char core_type[64];
    bool present, seen; /* In the last interval; in the one under way. */
    double samples[SAMPLE_KINDS], lost_samples[SAMPLE_KINDS];
    struct gap latency_gap;
    double coverage[WINDOW][PMU_COLLECTORS];
    double busy_seconds[WINDOW]; /* NAN for none. */
    double work[WINDOW];
    int n_counters;
    /* By counter; NAN for none. Gauges divide the estimates, which noise can take below zero. Rates
     * go by the totals' rises, which make that good later, as raising each to zero would bias them.
     */
    double *deltas[WINDOW], *rises[WINDOW];
    double *variances[WINDOW]; /* Of the deltas. */
    struct total totals[];
};

struct node_totals {
    struct pmu_latency latency, recent[WINDOW];
};

/* Start from zeros and `n_counters`. The pages of its arrays that aren't used take no memory. */
struct totals {
    int n_counters;
    int slot; /* Of the window, for the interval under way. */
    double seconds[WINDOW];
    bool counted[CPU_COUNTERS]; /* On any CPU, in the interval under way. */
    int n_cpus, n_nodes, n_sockets;
    struct scope_totals *cpus[CPUSET_SIZE]; /* By number; NULL for one never seen. */
    struct node_totals *nodes[CPUSET_SIZE];
    struct scope_totals *sockets[CPUSET_SIZE]; /* In the order first seen. */
};

/* A new CPU or socket is left out of this interval if memory is short. */
void totals_add_cpu(struct totals *totals, const struct pmu_cpu_reading *reading);
void totals_add_socket(struct totals *totals, const struct pmu_socket_reading *reading);

/* Withholds what had no reading. Read the totals between this and totals_begin_interval(). */
void totals_end_interval(struct totals *totals, int64_t span_ns);
void totals_begin_interval(struct totals *totals);

/* What the host's series of a counter says; NAN if it has none. */
double totals_of_host(const struct totals *totals, int counter);

void totals_free(struct totals *totals);

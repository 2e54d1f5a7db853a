/* Everything that clients can see at one moment. Immutable, so scrapes never touch a counter. */
#pragma once

#include "exporter/hotspots/hotspots.h"
#include "exporter/metrics/families.h"
#include "exporter/metrics/status.h"
#include "exporter/metrics/totals.h"

/* The host, a node or a CPU. NAN stands for no series. */
struct scope {
    double *counters, *rates; /* By counter: whole numbers; and per second over the window. */
    double gauges[GAUGES];
};

struct snapshot_cpu {
    struct pmu_cpu cpu;
    char core_type[64];
    struct scope scope;
};

struct snapshot_node {
    int id;
    struct scope scope;
    bool has_latency;
    struct pmu_latency latency;
    struct pmu_latency_source recent_latency; /* All sources, over the window. */
    double samples[SAMPLE_KINDS], lost_samples[SAMPLE_KINDS];
};

struct snapshot_socket {
    int id, node;
    double counters[SOCKET_COUNTERS], rates[SOCKET_COUNTERS];
};

struct snapshot {
    atomic_int references;
    uint64_t serial;
    const struct config *config;
    struct status *status;
    double timestamp, window_seconds;

    struct scope host;
    struct snapshot_node *nodes; /* Those with a measured CPU. */
    struct snapshot_cpu *cpus;
    struct snapshot_socket *sockets;
    struct hotspot_row *hotspots;
    int n_nodes, n_cpus, n_sockets, n_hotspots;
};

/* One allocation, whatever the number of series. `hotspots` may be NULL. Returns NULL if memory is
 * short. The caller still sets `serial` and `timestamp`. */
struct snapshot *snapshot_new(const struct config *config, const struct totals *totals,
                              struct status *status, struct hotspots *hotspots);

struct snapshot *snapshot_retain(struct snapshot *snapshot);
void snapshot_release(struct snapshot *snapshot); /* Accepts NULL. */

static inline void snapshot_cleanup(struct snapshot **snapshot)
{
    snapshot_release(*snapshot);
}

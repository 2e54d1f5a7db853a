/* Everything that clients can see at one moment. Immutable, so scrapes never touch a counter. */
#pragma once

#include <math.h>

#include "exporter/hotspots/hotspots.h"
#include "exporter/metrics/gauges.h"
#include "exporter/metrics/status.h"
#include "exporter/metrics/totals.h"
#include "pmu/cgroups/collector.h"

enum scope_kind { SCOPE_HOST, SCOPE_NODE, SCOPE_SOCKET, SCOPE_CPU, SCOPE_CGROUP, SCOPE_KINDS };

/* In the names of gauges, in the summary, and with an "s" as the key of a list in JSON. */
extern const char *const scope_names[SCOPE_KINDS];

struct label {
    const char *name, *text; /* Without a text, the value is the number. */
    int number;
    bool info_only; /* It is on the scope's info series, and not on the others. */
};

/* What was sampled on a node. NAN stands for no series. */
struct scope_samples {
    struct pmu_latency latency;
    struct pmu_latency_source recent_latency; /* All sources, over the window. */
    double taken[SAMPLE_KINDS], lost[SAMPLE_KINDS];
};

/* The host, a node, a socket, a CPU or a cgroup. NAN stands for no series. */
struct scope {
    enum scope_kind kind;
    int id, node;                  /* -1 for none. */
    struct label labels[6];        /* They end with a NULL name. */
    double *counters, *rates;      /* By counter: totals, and per second over the window. */
    double *gauges, *coverage;     /* NULL for a socket. */
    double *metrics;               /* Those of --metric; NULL for a socket. */
    double *errors;                /* By collector; NULL except for the host and a node. */
    struct scope_samples *samples; /* NULL except for a node. */
    double cpu_seconds, cpus_used; /* A cgroup's: in total, and per second over the window. */
};

struct snapshot {
    atomic_int references;
    uint64_t serial;
    const struct config *config;
    const struct member *members;
    struct status *status;
    double timestamp, window_seconds;

    struct scope *scopes[SCOPE_KINDS]; /* A node is there if one of its CPUs is. */
    int n_scopes[SCOPE_KINDS];
    struct hotspot_row *hotspots;
    int n_hotspots;
};

#define scopes_foreach(each, snapshot, kind)                                                       \
    array_foreach (each, (const struct scope *)(snapshot)->scopes[kind], (snapshot)->n_scopes[kind])

/* Unlike +=, takes NAN for nothing. */
static inline void add_if_known(double *sum, double more)
{
    if (!isnan(more))
        *sum = isnan(*sum) ? more : *sum + more;
}

/* The text of a label, or NULL if the scope hasn't that label. */
const char *scope_label(const struct scope *scope, const char *name);

/* A scope's values for that kind of family, by the members' index. NULL if it has none. */
const double *scope_values(const struct scope *scope, enum family_kind kind);

/* One allocation, whatever the number of series. `hotspots` and `cgroups` may be NULL. Returns NULL
 * if memory is short. The caller still sets `serial` and `timestamp`. */
struct snapshot *snapshot_new(const struct config *config, const struct totals *totals,
                              const struct gauges *gauges, struct status *status,
                              struct hotspots *hotspots,
                              const struct pmu_cgroup_collector *cgroups);

struct snapshot *snapshot_retain(struct snapshot *snapshot);
void snapshot_release(struct snapshot *snapshot); /* Accepts NULL. */

static inline void snapshot_cleanup(struct snapshot **snapshot)
{
    snapshot_release(*snapshot);
}

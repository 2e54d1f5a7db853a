/* Everything that clients can see at one moment. Immutable, so scrapes never touch a counter. */
#pragma once

#include <math.h>

#include "exporter/hotspots/hotspots.h"
#include "exporter/metrics/gauges.h"
#include "exporter/metrics/node_samples.h"
#include "exporter/metrics/status.h"
#include "pmu/cgroups/collector.h"

struct label {
    const char *name, *text; /* Without a text, the value is the number. */
    int number;
    bool info_only; /* It is on the scope's info series, and not on the others. Those come last. */
};

enum { MOST_LABELS = 9 };

/* The host, a node, a socket, a CPU, a type of core or a cgroup. NAN stands for no series. */
struct scope {
    enum scope_kind kind;
    int id, node;                         /* -1 for none. */
    struct label labels[MOST_LABELS + 1]; /* They end with a NULL name. */
    double *counters, *rates;             /* By counter: totals, and per second over the window. */
    double *gauges, *coverage;            /* NULL for a socket. */
    double *activity, *metrics;    /* The second are those of --metric. NULL for some kinds. */
    double *errors;                /* By collector. NULL for a socket and a type of core. */
    double *counter_errors;        /* By built-in counter. Both are relative standard errors. */
    struct node_samples *samples;  /* NULL except for a node. */
    double cpu_seconds, cpus_used; /* A cgroup's: in total, and per second over the window. */
    const struct scope *sibling; /* The CPU with which a CPU has its Top-Down in common, or NULL. */
    int socket;                  /* A CPU's. */
    int first_l3;                /* A socket's: see struct pmu_socket_reading. */
    double withheld_shares; /* What Top-Down's shares added up to, if that is why it has none. */
};

struct snapshot {
    atomic_int references;
    uint64_t serial;
    const struct config *config;
    const struct member *members;
    struct status *status;
    double timestamp, window_seconds;

    struct scope *scopes[SCOPE_KINDS]; /* Only a hybrid CPU has scopes for its types. */
    int n_scopes[SCOPE_KINDS];
    struct hotspot_row *hotspots;
    int n_hotspots;
    size_t memory_outside; /* As hotspots_memory_outside(). */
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

/* Whether a CPU is part of the host, a node, a type of core or itself. */
bool scope_holds(const struct scope *scope, const struct scope *cpu);

/* Whether its CPUs are of several types. */
bool scope_is_hybrid(const struct snapshot *snapshot, const struct scope *scope);

/* A scope's values for a kind of family that it has, by the members' index. NULL if it has none. */
static inline const double *scope_values(const struct scope *scope, enum family_kind kind)
{
    if (family_is_counter(kind))
        return scope->counters;
    if (kind == GAUGE)
        return scope->gauges;
    if (kind == ACTIVITY)
        return scope->activity;
    if (kind == CUSTOM_METRIC)
        return scope->metrics;
    return kind == COVERAGE ? scope->coverage : scope->errors;
}

/* What a snapshot is made from. The last three may be NULL. */
struct snapshot_sources {
    const struct config *config;
    const struct totals *totals;
    const struct gauges *gauges;
    struct status *status;
    struct hotspots *hotspots;
    const struct pmu_cgroup_collector *cgroups;
    const struct snapshot *previous;
};

/* One allocation, whatever the number of series. Returns NULL if memory is short. The caller still
 * sets `serial` and `timestamp`. */
struct snapshot *snapshot_new(struct snapshot_sources from);

struct snapshot *snapshot_retain(struct snapshot *snapshot);
void snapshot_release(struct snapshot *snapshot); /* Accepts NULL. */

static inline void snapshot_cleanup(struct snapshot **snapshot)
{
    snapshot_release(*snapshot);
}

/* What holds a scope's CPUs up, and what to try. It is decided here alone: the summary, JSON and
 * the page all show this. docs/reference/diagnosis.md has the rules. */
#pragma once

#include "exporter/metrics/bottleneck.h"
#include "exporter/metrics/saturation.h"
#include "exporter/metrics/snapshot.h"

enum diagnosis_state { MEASURING, IDLE, BALANCED, BOTTLENECK, UNKNOWN, DIAGNOSIS_STATES };

extern const char *const diagnosis_state_names[DIAGNOSIS_STATES];

enum { MOST_ADVICE = 4, MOST_CAVEATS = 4 };

/* The questions about data that a diagnosis can lead to. */
enum data_lead { LEAD_CONTENTION, LEAD_PLACEMENT, LEAD_DATA, DATA_LEADS };

struct diagnosis {
    enum diagnosis_state state;
    const struct cause *path[DEEPEST_LEVEL];
    int depth;
    int worst_node; /* Of a host: the one that loses clearly more this way than another, or -1. */
    struct cpuset cpus; /* Those that have the loss, if the scope's averages would hide it. */
    bool is_coarse;     /* It rests on stalls and misses, for want of Top-Down. */
    enum memory_state memory;
    enum pmu_sampler_id event;
    bool leads[DATA_LEADS];

    /* Whole sentences. */
    char summary[1024];
    char advice[MOST_ADVICE][512], caveats[MOST_CAVEATS][256];
    int n_advice, n_caveats;
};

/* For any scope but a socket. */
void diagnose(const struct snapshot *snapshot, const struct scope *scope, struct diagnosis *out);

/* Appends the query of /api/v1/hotspots that leads to the line. */
void diagnosis_query(const struct diagnosis *diagnosis, const struct scope *scope,
                     struct buffer *out);

/* Appends a lead's path and query. */
void diagnosis_lead_route(enum data_lead lead, const struct scope *scope, struct buffer *out);

/* The forms that a snapshot takes. */
#pragma once

#include "exporter/metrics/snapshot.h"

/* Which part of a snapshot is wanted. */
struct view {
    uint32_t collectors;
    const struct cpuset *cpus, *nodes; /* NULL for no choice. */
};

static inline bool view_has(const struct view *view, enum pmu_collector collector)
{
    return view->collectors & PMU_BIT(collector);
}

static inline bool view_has_node(const struct view *view, int node)
{
    return !view->nodes || cpuset_has(view->nodes, node);
}

static inline bool view_has_cpu(const struct view *view, const struct pmu_cpu *cpu)
{
    return (!view->cpus || cpuset_has(view->cpus, cpu->id)) && view_has_node(view, cpu->node);
}

typedef void snapshot_format(const struct snapshot *snapshot, const struct view *view,
                             struct buffer *out);

snapshot_format format_prometheus, format_openmetrics, format_json;

/* Shows CPUs only if the view chooses some. */
snapshot_format format_summary;

/* What the command `check` prints. */
void format_check(const struct status *status, struct buffer *out);

/* Appends text as lines of at most 100 columns; all but the first begin with `indent` spaces. */
void format_wrapped(struct buffer *out, int indent, const char *format, ...) PRINTF(3, 4);

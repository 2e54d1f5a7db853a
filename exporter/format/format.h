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

/* A cgroup's figures are those of the collector `cgroups`, whichever counts them for the host. */
static inline bool view_has_member(const struct view *view, const struct member *member,
                                   enum scope_kind kind)
{
    return view_has(view, kind == SCOPE_CGROUP ? PMU_CGROUPS : member->collector);
}

/* It goes with the collector that it rests on. If that is off, it says so. */
static inline bool view_has_diagnosis(const struct view *view, const struct snapshot *snapshot,
                                      const struct scope *scope)
{
    return scope->kind == SCOPE_CGROUP || view_has(view, PMU_TOPDOWN) ||
           view->collectors == snapshot->config->collectors;
}

/* The host, its types of core and its sockets are always shown. */
static inline bool view_has_scope(const struct view *view, const struct scope *scope)
{
    if (scope->kind == SCOPE_HOST || scope->kind == SCOPE_CORE_TYPE || scope->kind == SCOPE_SOCKET)
        return true;
    if (scope->kind == SCOPE_CGROUP)
        return view_has(view, PMU_CGROUPS);
    if (scope->kind == SCOPE_CPU && view->cpus && !cpuset_has(view->cpus, scope->id))
        return false;
    return !view->nodes || cpuset_has(view->nodes, scope->node);
}

/* Whether Prometheus text and JSON have scopes of that kind. */
static inline bool is_exported(const struct snapshot *snapshot, enum scope_kind kind)
{
    return kind != SCOPE_CPU || !snapshot->config->by_node;
}

typedef void snapshot_format(const struct snapshot *snapshot, const struct view *view,
                             struct buffer *out);

snapshot_format format_prometheus, format_openmetrics, format_json;

/* Shows CPUs only if the view chooses some. */
snapshot_format format_summary;

/* What the command `check` prints, from status_document(). */
void format_check(json_object *status, struct buffer *out);

/* Says that turns go by the clock, and why. */
void format_clock_cause(struct buffer *out, const char *message, const char *remedy);

/* Appends text as lines of at most 100 columns; all but the first begin with `indent` spaces. */
void format_wrapped(struct buffer *out, int indent, const char *format, ...) PRINTF(3, 4);

/* Sets the values from FAMILY_PROCESS_CPU on; NAN for what procfs doesn't say. */
void process_read(double values[SPECIAL_FAMILIES]);

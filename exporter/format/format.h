/* The forms that a snapshot takes. */
#pragma once

#include "exporter/metrics/series.h"

/* It goes with the collector that it rests on. If that is off, it says so. */
static inline bool view_has_diagnosis(const struct view *view, const struct snapshot *snapshot,
                                      const struct scope *scope)
{
    return scope->kind == SCOPE_CGROUP || view_has(view, PMU_TOPDOWN) ||
           view->collectors == snapshot->config->collectors;
}

typedef void snapshot_format(const struct snapshot *snapshot, const struct view *view,
                             struct buffer *out);

snapshot_format format_prometheus, format_openmetrics, format_json;

/* Adds the host's counters, rates, derived figures and diagnosis to an open object. */
void format_json_figures(const struct snapshot *snapshot, struct buffer *out);

/* Shows CPUs only if the view chooses some. */
snapshot_format format_summary;

/* What the command `check` prints, from status_document(). */
void format_check(json_object *status, struct buffer *out);

/* Says that turns go by the clock, and why. */
void format_clock_cause(struct buffer *out, const char *message, const char *remedy);

/* Appends text as lines of at most 100 columns; all but the first begin with `indent` spaces. */
void format_wrapped(struct buffer *out, int indent, const char *format, ...) PRINTF(3, 4);

/* What `stat` found. The table is made from the JSON document, as a baseline has only that. */
#pragma once

#include "exporter/format/format.h"
#include "pmu/command/mean.h"
#include "pmu/command/meter.h"

struct stat_runs {
    struct pmu_mean elapsed, cpu; /* In seconds. */
    const struct pmu_meter *meter;
    int exit_status; /* Of the last, as a shell has it. */
};

/* Gives the caller the document, or NULL if memory is short. `hotspots` may be NULL. */
json_object *stat_document(const struct snapshot *snapshot, const struct stat_runs *runs,
                           struct hotspots *hotspots);

/* Gives the caller an earlier run's document. */
int stat_read_baseline(const char *path, json_object **out, struct error *err);

/* Sets the document's `baseline`, if it has one, beside it. */
void stat_write_table(const struct snapshot *snapshot, json_object *document, struct buffer *out);

/* Visits the numbers of `counters` or `derived`, by names such as cache_misses.l3. */
typedef void stat_figure_visitor(void *context, const char *name, double value);
void stat_visit_figures(json_object *section, stat_figure_visitor *visit, void *context);

#pragma once

#include "exporter/hotspots/request.h"
#include "pmu/report/timeline.h"

/* Writes a report in the format that was asked for, and returns its content type. */
const char *hotspots_format(const struct pmu_report *report, const struct hotspots_request *request,
                            struct buffer *out);

/* The parts that the formats of contention have too. */
void hotspots_put_window(struct buffer *out, const struct pmu_report *report,
                         const struct pmu_query *query);
void hotspots_put_mean_cycles(struct buffer *out, double weight, double loads);
void hotspots_end_json(struct buffer *out, const struct pmu_report *report);
void hotspots_add_text_window(struct buffer *out, const struct pmu_report *report,
                              const struct pmu_query *query);
void hotspots_end_text(struct buffer *out, const struct pmu_report *report);

const char *hotspots_format_timeline(const struct pmu_timeline *timeline,
                                     const struct pmu_query *query, struct buffer *out);

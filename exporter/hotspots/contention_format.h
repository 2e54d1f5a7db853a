#pragma once

#include "exporter/hotspots/request.h"
#include "pmu/report/contention.h"

/* Writes the lines in the format that was asked for, and returns its content type. */
const char *hotspots_format_contention(const struct pmu_contention *contention,
                                       const struct hotspots_request *request, struct buffer *out);

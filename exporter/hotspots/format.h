#pragma once

#include "exporter/hotspots/request.h"

/* Writes a report in the format that was asked for, and returns its content type. */
const char *hotspots_format(const struct pmu_report *report, const struct hotspots_request *request,
                            struct buffer *out);

/* Adds the function's name as it is; or the module's, with the offset if that is wanted. */
void hotspots_add_function(struct buffer *out, const struct pmu_location *location,
                           bool with_offset);

#pragma once

#include "pmu/symbols/binary.h"
#include "pmu/symbols/perf_map.h"

/* These add two reply fields: why some of the code has no name, or else no line, and the
 * remedy. */
void gaps_explain(const struct binary *binary, bool of_names, struct buffer *reply);
void gaps_explain_map(const struct perf_map *map, bool of_names, struct buffer *reply);

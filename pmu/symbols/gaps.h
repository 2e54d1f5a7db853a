#pragma once

#include "pmu/symbols/binary.h"

/* Adds two reply fields: why some of the binary's code has no name, or else no line, and the
 * remedy. */
void gaps_explain(const struct binary *binary, bool of_names, struct buffer *reply);

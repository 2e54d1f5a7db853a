#pragma once

#include "exporter/metrics/families.h"

/* Sets the values from FAMILY_PROCESS_CPU on; NAN for what procfs doesn't say. */
void process_read(double values[SPECIAL_FAMILIES]);

#pragma once

#include "exporter/hotspots/hotspots.h"
#include "exporter/hotspots/request.h"

enum { HOTSPOTS_TOP_FUNCTIONS = HOTSPOTS_TOP_ROWS / PMU_SAMPLERS };

/* Fills in the top functions of a report by function, and returns their number. Functions that
 * would get the same labels become one. */
size_t hotspots_pick_top(const struct pmu_report *report, int event,
                         struct hotspot_row rows[HOTSPOTS_TOP_FUNCTIONS]);

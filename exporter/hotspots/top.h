/* Keeps each event's top functions up to date on a thread, so that a scrape waits for no symbol. */
#pragma once

#include "exporter/hotspots/hotspots.h"

struct top_list;

/* `hotspots` must outlive the list. */
int top_list_start(struct hotspots *hotspots, struct top_list **out, struct error *err);
void top_list_stop(struct top_list *list); /* Accepts NULL. */

size_t top_list_copy(struct top_list *list, struct hotspot_row rows[HOTSPOTS_TOP_ROWS]);

/* Fills in the top functions of a report by function, and returns their number. Functions that
 * would get the same labels become one. */
size_t hotspots_pick_top(const struct pmu_report *report, int event,
                         struct hotspot_row rows[HOTSPOTS_TOP_FUNCTIONS]);

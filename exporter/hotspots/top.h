/* Keeps each event's top functions up to date on a thread, so that a scrape waits for no symbol. */
#pragma once

#include <semaphore.h>

#include "exporter/hotspots/hotspots.h"

struct top_list {
    struct hotspots *hotspots; /* It must outlive the list. */
    pthread_t thread;
    bool has_thread; /* It was started, and must be stopped. */
    sem_t stop;

    pthread_mutex_t lock; /* For what follows; held only to copy. */
    size_t count;
    struct hotspot_row rows[HOTSPOTS_TOP_ROWS];
};

int top_list_start(struct top_list *list, struct hotspots *hotspots, struct error *err);
void top_list_stop(struct top_list *list);
void top_list_refresh(struct top_list *list, int seconds); /* With that window, at once. */
size_t top_list_copy(struct top_list *list, struct hotspot_row rows[HOTSPOTS_TOP_ROWS]);

/* Fills in the top functions of a report by function, and returns their number. Functions that
 * would get the same labels become one. */
size_t hotspots_pick_top(const struct pmu_report *report, int event,
                         struct hotspot_row rows[HOTSPOTS_TOP_FUNCTIONS]);

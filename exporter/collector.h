/* From counters to snapshots: owns the monitor and the ledger, and publishes after each interval.
 * Everything here belongs to one thread, except where it says otherwise. */
#pragma once

#include "exporter/snapshot.h"

struct collector;

/* Loads the catalogs, plans and opens. `config` must outlive the collector. On failure
 * *is_usage says whether a flag or file is to blame. */
int collector_new(const struct config *config, struct collector **out, bool *is_usage,
                  struct error *err);
void collector_free(struct collector *collector); /* Accepts NULL. */

/* Fails, with the most telling problem, if no enabled collector can count or is likely to. */
int collector_check_usable(const struct collector *collector, struct error *err);

/* Starts counting, and logs what isn't counted. */
void collector_start(struct collector *collector, int64_t first_interval_ns);

/* When collector_step() is next due, by kernel_now_ns(). Any thread may ask. */
int64_t collector_deadline(const struct collector *collector);
void collector_step(struct collector *collector);

void collector_pause(struct collector *collector, bool paused);

/* Reads and checks the catalogs again, and changes nothing. Gives the caller *out, which is NULL if
 * there is no --catalog. */
int collector_read_catalogs(const struct collector *collector, struct pmu_catalog **out,
                            struct error *err);

/* Takes what collector_read_catalogs() gave, for use from the next interval on. */
void collector_use_catalogs(struct collector *collector, struct pmu_catalog *catalog);

/* These give any thread a reference to release. There is no snapshot before the first interval. */
struct snapshot *collector_snapshot(struct collector *collector);
struct status *collector_status(struct collector *collector);

/* Any thread may ask. */
bool collector_has_stalled(const struct collector *collector);
struct hotspots *collector_hotspots(const struct collector *collector); /* NULL while it is off. */

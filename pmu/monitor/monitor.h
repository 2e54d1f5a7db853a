/* Keeps a machine's counters open, gives them their turns, and reports each interval.
 *
 * Everything that is open for one state of the machine is a session. When CPUs come or go, or
 * others take or return counters, a new session replaces it between two intervals. Nothing waits
 * for another program, and no time is lost: what never pauses is handed over, still counting, and
 * the rest is estimated over the whole interval as always. Not thread-safe. */
#pragma once

#include "pmu/monitor/options.h"

struct pmu_monitor;

/* Plans and opens everything; what can't be counted shows in the health, and is no error.
 * -EINVAL: the custom event with the index *bad_custom is no good here. */
int pmu_monitor_new(const struct pmu_options *options, struct pmu_monitor **out, int *bad_custom,
                    struct error *err);
void pmu_monitor_free(struct pmu_monitor *monitor); /* Accepts NULL. */

/* The most memory that it locks for each CPU, besides the samplers' rings. */
size_t pmu_monitor_locked_size(uint32_t collectors);

/* All online CPUs, measured or not. */
const struct pmu_topology *pmu_monitor_topology(const struct pmu_monitor *monitor);

/* Begins counting, with a first interval of that length. */
void pmu_monitor_start(struct pmu_monitor *monitor, int64_t first_interval_ns);

/* Lets a descriptor of the caller's end pmu_monitor_wait() whenever more can be read from it. */
int pmu_monitor_watch(struct pmu_monitor *monitor, int fd);

/* When pmu_monitor_step() is next due at the latest, by kernel_now_ns(). */
int64_t pmu_monitor_deadline(const struct pmu_monitor *monitor);

/* Waits until there is something to do, or until that time. True if the caller's descriptor is
 * ready. */
bool pmu_monitor_wait(struct pmu_monitor *monitor, int64_t until_ns);

/* Does what is due, which may be nothing. */
void pmu_monitor_step(struct pmu_monitor *monitor);

/* Ends the interval, closes every counter, and gives `why` as the reason. NULL opens them again. */
void pmu_monitor_pause(struct pmu_monitor *monitor, const struct error *why);

/* These take effect when the interval ends. The old catalog may be freed at once. */
void pmu_monitor_set_catalog(struct pmu_monitor *monitor, const struct pmu_catalog *catalog);
void pmu_monitor_set_descriptors(struct pmu_monitor *monitor, size_t descriptors);

/* What follows is valid until the monitor is next stepped or paused. */
const struct pmu_health *pmu_monitor_health(const struct pmu_monitor *monitor); /* By collector. */

/* Why turns go by the clock on some cores and not by work; NULL if they don't. It is a constant. */
const struct error *pmu_monitor_clock_cause(const struct pmu_monitor *monitor);

/* Why a client must keep its events closed, or NULL if it may open them. */
const struct pmu_problem *pmu_monitor_refusal(const struct pmu_monitor *monitor,
                                              enum pmu_collector collector);

/* Why cgroups lack their software counters, or their hardware ones. NULL if they don't. */
const struct pmu_problem *pmu_monitor_cgroup_problem(const struct pmu_monitor *monitor,
                                                     bool hardware);

bool pmu_monitor_core_type(const struct pmu_monitor *monitor, int index,
                           struct pmu_core_type_view *out);
bool pmu_monitor_measures_all(const struct pmu_monitor *monitor); /* Of the online CPUs. */
size_t pmu_monitor_descriptors_needed(const struct pmu_monitor *monitor);

/* What counts a collector of sockets, or NULL if nothing does. */
const struct pmu_uncore *pmu_monitor_uncore(const struct pmu_monitor *monitor,
                                            enum pmu_collector collector);

/* Rises with each new session. */
unsigned pmu_monitor_generation(const struct pmu_monitor *monitor);

/* The hotspots collector as the rest of the exporter sees it. It samples `time`, `off_cpu` and
 * `page_faults` itself, on its own thread, and is handed the hardware samples. Only serving and
 * reports wait for a symbol. */
#pragma once

#include "exporter/hotspots/request.h"
#include "http/server.h"
#include "pmu/report/contention.h"
#include "pmu/report/timeline.h"

struct hotspots;

/* With `hide_cpus`, the kernel's threads for single CPUs can't be told apart. */
int hotspots_start(const struct pmu_paths *paths, bool hide_cpus,
                   struct pmu_profiler_options options, struct pmu_archive_options store,
                   struct hotspots **out, struct error *err);
void hotspots_stop(struct hotspots *hotspots); /* Accepts NULL. */

/* Makes a report under way, and all later ones, do without names. Accepts NULL. */
void hotspots_cancel(struct hotspots *hotspots);

/* The descriptors that it takes to watch that many CPUs. */
size_t hotspots_descriptors(int n_cpus, bool off_cpu);

/* The memory that `off_cpu` would like to lock for each of that many CPUs. */
size_t hotspots_off_cpu_locked_size(int n_cpus);

/* Samples exactly these CPUs from now on; the empty set gives everything up. Events of the CPUs in
 * `reopen` have died and are opened anew. Call it again to retry. Returns 0, or the first failure
 * with *n_watched saying how many CPUs work: -errno of perf_event_open, or PMU_RING_REFUSED if
 * locked memory is short. */
int hotspots_watch(struct hotspots *hotspots, const struct cpuset *cpus,
                   const struct cpuset *reopen, int *n_watched, struct error *err);

/* In place of that, with the option `of_children`: begins or ends the sampling of their time. */
int hotspots_watch_children(struct hotspots *hotspots, bool on, struct error *err);

/* Copies a sample with ip, pid, tid, time (CLOCK_MONOTONIC), period, cgroup and its access. */
void hotspots_add_sample(struct hotspots *hotspots, enum pmu_sampler_id event, int cpu,
                         const struct pmu_sample *sample);

/* Takes the number of each event's samples that the kernel has just dropped. Accepts NULL. */
void hotspots_add_losses(struct hotspots *hotspots, const uint64_t lost[PMU_SAMPLERS]);

/* Says why the machine doesn't sample an event; NULL says that it does. */
void hotspots_set_obstacle(struct hotspots *hotspots, enum pmu_sampler_id event,
                           const struct error *why);

/* Says that an event isn't sampled on the CPU that gets the machine's NMIs. */
void hotspots_spare_nmi_cpu(struct hotspots *hotspots, enum pmu_sampler_id event, bool spared);

/* Says whether contention is sampled by IBS, which sees little of it within an L3. */
void hotspots_set_ibs(struct hotspots *hotspots, bool is_ibs);

/* Totals since start: the samples taken, and those lost or dropped to stay under the cap. */
void hotspots_sample_counts(struct hotspots *hotspots, int cpu, uint64_t *taken, uint64_t *lost);

enum { HOTSPOTS_TOP_FUNCTIONS = 10, HOTSPOTS_TOP_ROWS = HOTSPOTS_TOP_FUNCTIONS * PMU_SAMPLERS };

/* The names are raw text from outside. No two rows have the same three names, even once invalid
 * UTF-8 is replaced. */
struct hotspot_row {
    const char *event;
    char process[64], function[200];
    double ratio;
};

/* For a program that ends after one snapshot: makes the top functions those of the last `span_ns`,
 * for good. It waits for their names. Accepts NULL. */
void hotspots_finish_top(struct hotspots *hotspots, int64_t span_ns);

/* The bytes in the helpers and in copies of files, which the kernel doesn't count as the exporter's
 * own. The second gives what the first found last, and never waits. */
void hotspots_measure_memory(struct hotspots *hotspots);
size_t hotspots_memory_outside(struct hotspots *hotspots);

/* Copies the latest top functions of each event and returns their number. */
size_t hotspots_top(struct hotspots *hotspots, struct hotspot_row rows[HOTSPOTS_TOP_ROWS]);

/* Returns 0, -EINVAL if the event isn't sampled here, -ETIME or -ENOMEM. Either way the caller
 * frees what it has started from {0}. */
int hotspots_report(struct hotspots *hotspots, struct pmu_query query, struct pmu_report *report,
                    struct error *err);
int hotspots_timeline(struct hotspots *hotspots, const struct hotspots_request *request,
                      struct pmu_timeline *timeline, struct error *err);
int hotspots_contention(struct hotspots *hotspots, struct pmu_query query,
                        struct pmu_contention *contention, struct error *err);

/* Answers a request on a slow route. */
void hotspots_serve(struct hotspots *hotspots, struct http_request *request,
                    enum hotspots_route route);

/* Whether that may take long: it needs source lines, or many stored files. */
bool hotspots_is_dear(const struct http_request *request, enum hotspots_route route);

/* The collector runs this program again, with one argument, which must be passed here. Returns an
 * exit status, or -1 if that is not a helper's command. */
int hotspots_run_helper(const char *command);

/* What is counted, what isn't, and why. Immutable, and shared until something changes. */
#pragma once

#include <stdatomic.h>

#include "exporter/config.h"
#include "exporter/metrics/custom_status.h"
#include "pmu/base/json_tree.h"
#include "pmu/monitor/monitor.h"

#define STATUS_BY_THE_CLOCK "turns go by the clock, so a quiet CPU's counts are noisier"

struct status_model {
    struct pmu_identity identity;
    char catalog[64];
};

struct status {
    atomic_int references;
    unsigned generation;
    struct pmu_health health[PMU_COLLECTORS];
    const struct error *clock_cause; /* See pmu_monitor_clock_cause(). */
    struct status_model models[PMU_MAX_CORE_TYPES];
    int n_models;
    bool has_several_nodes;
    uint32_t per_core; /* The collectors that count only for both SMT siblings together. */
    bool uncounted[CPU_COUNTERS];  /* Causes that no CPU counts, though their collector is up. */
    uint32_t samplers;             /* What hotspots can sample, or probably could if it were on. */
    struct custom_status *metrics; /* As in the config. */
    int n_metrics;
    char *json; /* The body of /api/v1/status. */
};

/* Gives the caller the document of /api/v1/status, or NULL if memory is short. */
json_object *status_document(const struct config *config, const struct pmu_monitor *monitor,
                             const struct pmu_health health[PMU_COLLECTORS]);

/* NULL if memory is short. */
struct status *status_new(const struct config *config, const struct pmu_monitor *monitor,
                          const struct pmu_health health[PMU_COLLECTORS]);

/* The same without `json`, and without what only a monitor has. */
struct status *status_of_machine(const struct config *config, const struct status_machine *machine,
                                 const struct pmu_health health[PMU_COLLECTORS]);

struct status *status_retain(struct status *status);
void status_release(struct status *status); /* Accepts NULL. */

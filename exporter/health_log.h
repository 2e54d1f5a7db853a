#pragma once

#include "pmu/monitor/monitor.h"

/* Completes a remedy that names a setting with the flags for it. */
void health_name_flags(struct pmu_problem *problem);

/* Logs each of `collectors` whose state or reason has changed, once. `before` is NULL at start. */
void health_log_changes(uint32_t collectors, const struct pmu_health *before,
                        const struct pmu_health *now);

/* The collectors among `collectors` that are in the same state as `first` for the same cause.
 * Appends their names to `names`. */
uint32_t health_alike(const struct pmu_health *health, int first, uint32_t collectors,
                      struct buffer *names);

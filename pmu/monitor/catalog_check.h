/* Whether a catalog will do for this machine and the events that the user names. */
#pragma once

#include "pmu/monitor/options.h"

struct pmu_core_type_plan;

/* -EINVAL: the custom event with the index *bad_custom means nothing on any type of core. */
int pmu_check_custom(const struct pmu_options *options, const struct pmu_core_type_plan *types,
                     int n_types, int *bad_custom, struct error *err);

/* Fails as pmu_monitor_new() would for its catalog, or if that leaves nothing to count. It disturbs
 * no monitor, so any thread may call it. */
int pmu_check_catalog(const struct pmu_options *options, int *bad_custom, struct error *err);

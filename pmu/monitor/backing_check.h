/* Notices when a hypervisor stops backing counters that the plan uses. An event that falls silent
 * may only be rare, so a trial decides. */
#pragma once

#include "pmu/monitor/core.h"

void pmu_backing_begin_interval(struct pmu_core_type_plan *type);

/* May end the core's turn, and set its type's `backing.lacking`. */
void pmu_check_backing(struct pmu_core *core);

/* When AMD's IBS must not, or cannot, sample load latency. */
#pragma once

#include "pmu/count/plan.h"

extern const struct pmu_problem pmu_ibs_without_loads;

/* Tries a planned group of IBS. Returns a constant, or NULL if nothing speaks against it. */
const struct pmu_problem *pmu_ibs_refusal(const struct pmu_request *request,
                                          const struct pmu_plan_group *planned);

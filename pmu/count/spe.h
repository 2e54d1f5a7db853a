/* When Arm's SPE must not, or cannot, sample load latency. */
#pragma once

#include "pmu/count/problem.h"
#include "pmu/machine/identity.h"
#include "pmu/sample/spe.h"

extern const struct pmu_problem pmu_spe_taken;

/* Returns a constant that names the first condition to fail, or NULL if all hold. */
const struct pmu_problem *pmu_spe_refusal(const struct pmu_paths *paths,
                                          const struct pmu_identity *identity, bool is_allowed);

/* Replaces what was read before. The caller frees the blocks of its nodes. */
void pmu_spe_dialect_read(struct pmu_spe_dialect *dialect, const struct pmu_paths *paths,
                          enum pmu_spe_codes codes);

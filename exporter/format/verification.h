/* The forms that the outcome of `verify` takes. */
#pragma once

#include "pmu/base/json_tree.h"
#include "pmu/verify/verify.h"

void format_verification_table(const struct pmu_verification *verification, struct buffer *out);

/* `status` is status_document(), which has the plan. */
void format_verification_json(const struct pmu_verification *verification, json_object *status,
                              struct buffer *out);

/* The words that both use. */
const char *outcome_name(enum pmu_outcome outcome);
void describe_range(const struct pmu_result *result, char *text, size_t size);

/* Why a check failed or was skipped, and what to do about that. */
struct error explain_result(const struct pmu_verification *verification,
                            const struct pmu_result *result);

/* Sets the remedy for failures in those collectors. */
void advise_on_failure(const struct pmu_verification *verification, uint32_t collectors,
                       struct error *out);

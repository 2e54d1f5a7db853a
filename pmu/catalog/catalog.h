/* The known CPU models: the built-in files of pmu/models, and the user's. */
#pragma once

#include "pmu/machine/core_types.h"

struct pmu_catalog;

/* Checks the user's files completely; an error names the file, the place and the cause. */
int pmu_catalog_load(const char *const *files, size_t n_files, struct pmu_catalog **out,
                     struct error *err);

void pmu_catalog_free(struct pmu_catalog *catalog); /* Accepts NULL. */

/* The names of the models in order; NULL past the last. */
const char *pmu_catalog_name(const struct pmu_catalog *catalog, size_t index);

/* The model for a CPU whose core PMU has that name. There always is one. */
const char *pmu_catalog_match(const struct pmu_catalog *catalog,
                              const struct pmu_identity *identity, const char *pmu);

/* Made by the build; ends with NULL. */
extern const char *const pmu_builtin_models[];

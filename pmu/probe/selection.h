/* The events that the caller named, looked up in the catalog for each type of core. */
#pragma once

#include "pmu/catalog/model.h"

struct probe_core_type {
    struct pmu_core_type core;
    struct pmu_model *model; /* Its events are narrowed to user mode. */
    int *counters;           /* For each name the model's counter; -1 for a socket's. */
};

/* Start from {0}. It must not move once loaded, because the models point into it. */
struct probe_selection {
    char **names;
    size_t count;
    struct probe_core_type types[PMU_MAX_CORE_TYPES];
    int n_types;
};

/* Fails for a name that no type of core knows. Free the selection in either case. */
int probe_selection_load(struct probe_selection *selection, const char *const *names, size_t count,
                         struct error *err);
void probe_selection_free(struct probe_selection *selection);

/* How a thread counts a name on one type of core. Returns 0 and sets *formula, or says why it
 * can't, as far as that is known without opening anything. */
int probe_selection_formula(const struct probe_selection *selection, int type, size_t index,
                            const struct pmu_formula **formula, struct error *err);

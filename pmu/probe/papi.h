/* PAPI's preset names, for programs and people that come from PAPI. */
#pragma once

#include "pmu/base/nearest.h"
#include "pmu/catalog/model.h"

/* Whether portable counters mean the same as the preset of that name, in any letter case. */
bool papi_has_equal(const char *name);

/* For such a name, gives the model's counter, and adds one if the preset is a sum. If the model
 * lacks a part, it gives the counter of that part. */
int papi_counter(struct pmu_model *model, const char *name, int *counter, struct error *err);

/* Fails for one of PAPI's other presets, with the nearest counter. Gives 0 for any other name. */
int papi_check_name(const char *name, struct error *err);

/* Fails if the preset is of loads alone and the counter isn't. Gives 0 for any other name. */
int papi_check_counter(const char *name, const struct pmu_model *model, int counter,
                       struct error *err);

void papi_offer_names(struct nearest *nearest);

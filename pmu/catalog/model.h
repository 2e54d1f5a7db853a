/* A catalog's model applied to one type of core: its events encoded, its formulas compiled. */
#pragma once

#include "pmu/catalog/catalog.h"
#include "pmu/catalog/counters.h"
#include "pmu/catalog/formula.h"
#include "pmu/events/encode.h"
#include "pmu/sample/sources.h"

struct pmu_event {
    const char *key;  /* In formulas. */
    const char *name; /* The vendor's. */
    const char *spec;
    const char *file; /* The user's catalog that expects this machine to have it, or NULL. */
    struct pmu_code code;
    int status;       /* 0, or the error of pmu_encode(). */
    int leader;       /* The event whose group it must be in, or -1. */
    bool leads;       /* Others must be in its group. */
    bool fixed;       /* It has a counter of its own. */
    bool core_wide;   /* It counts for all SMT siblings. */
    bool smt_limited; /* Its group may use only `smt_limit` general counters. */
    bool sample_only;
};

struct pmu_model_counter {
    struct pmu_formula *formula; /* NULL if the CPU can't count it. */
    const char *text;
};

enum { PMU_MAX_PACERS = 4 };

struct pmu_model {
    json_object *document; /* Owns the strings. */
    const char *name;
    struct pmu_target target;
    bool smt;

    struct pmu_event *events;
    int n_events;
    int idle_event; /* Counts nothing. The catalog's come before it, custom ones after. */
    struct pmu_model_counter *counters;
    int n_counters; /* CPU_COUNTERS, then the custom events. */
    struct pmu_model_sampler samplers[PMU_SAMPLERS];

    int pacers[PMU_MAX_PACERS], n_pacers; /* Events that measure busy time, the best first. */
    int smt_limit;                        /* 0 for none. */
    uint32_t per_core;                    /* Collectors whose formulas take a whole core's sums. */
};

/* What `target` points to must outlive the model. Without a target, no event is encoded and each is
 * taken to exist: that checks a file, or describes a CPU that isn't here. */
int pmu_model_new(const struct pmu_catalog *catalog, const char *name,
                  const struct pmu_target *target, bool smt, struct pmu_model **out,
                  struct error *err);

/* The model that the catalog has for a type of core here. Its arguments must outlive it, except the
 * catalog. */
int pmu_model_for(const struct pmu_catalog *catalog, const struct pmu_paths *paths,
                  const struct pmu_core_type *core, struct pmu_model **out, struct error *err);

void pmu_model_free(struct pmu_model *model); /* Accepts NULL. */

int pmu_model_find_event(const struct pmu_model *model, const char *key); /* -1 if none. */

/* The user's file that the model has this entry from; NULL if it is built in or missing. */
const char *pmu_model_file_of(const struct pmu_model *model, const char *section, const char *key);

/* The "name" in one of the user's files; NULL if the model doesn't build on that file. */
const char *pmu_model_name_in(const struct pmu_model *model, const char *file);

/* Whether a formula compiles with the model's events and terms. */
int pmu_model_check_formula(const struct pmu_model *model, const char *text, struct error *err);

/* Takes an event, and those that it leads, to be missing after all, so that formulas choose their
 * other branch. */
int pmu_model_withdraw(struct pmu_model *model, int event, struct error *err);

/* Encodes an event again, for the sake of the error. */
int pmu_model_encode(const struct pmu_model *model, int event, struct pmu_code *code,
                     struct error *err);

/* Like pmu_encode(), but also takes the catalog's vendor names and VTune's suffix _PS. */
int pmu_model_encode_custom(const struct pmu_model *model, const char *spec, struct pmu_code *code,
                            struct error *err);

/* Adds an event as people write it, and a counter of it; `spec` must outlive the model. If this
 * type of core doesn't have the event, both are still added, and the error of pmu_encode() is
 * returned: for an unknown name with the nearest known one as its remedy. */
int pmu_model_add_custom(struct pmu_model *model, const char *spec, struct error *err);

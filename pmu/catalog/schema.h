/* Catalogs as JSON documents. Only this folder sees them; the rest of the program has models. */
#pragma once

#include "pmu/base/json_tree.h"
#include "pmu/catalog/model.h"

enum {
    PMU_CATALOG_FORMAT = 1,
    PMU_CATALOG_MAX_BYTES = 1 << 20,
    PMU_CATALOG_MAX_NESTING = 16,
    PMU_CATALOG_MAX_ENTRIES = 2048, /* In one list or object. */
    PMU_CATALOG_MAX_ANCESTORS = 32,
};

/* Gives the caller a reference to a document whose keys and types are all right. The error begins
 * with the place: a line and column, or a path of keys. */
int pmu_catalog_parse(const char *text, size_t size, json_object **out, struct error *err);

/* Gives the caller a model's document, merged with those of its ancestors. Its member "files"
 * maps the path of each of the user's files among them to that file's own document. */
int pmu_catalog_resolve(const struct pmu_catalog *catalog, const char *name, json_object **out,
                        struct error *err);

/* Copies such a document into a model, and checks that its names refer to something. */
int pmu_model_read(struct pmu_model *model, json_object *document, struct error *err);

/* Whether `number` is in a list such as "0x3c,0x45-0x46". */
bool pmu_ranges_hold(const char *ranges, int number);

#include "pmu/catalog/catalog.h"

#include <stdlib.h>

#include "pmu/base/nearest.h"
#include "pmu/catalog/schema.h"

/* Only the text and what selects it are kept: parsed, the built-in models take a megabyte. */
struct entry {
    char name[64];
    const char *text;
    size_t size;
    char *file, *owned_text; /* NULL if built in. */
    json_object *match;
    bool replaced;
};

struct pmu_catalog {
    size_t n_entries;
    struct entry entries[];
};

static const char fallback_model[] = "generic";

/* The latest entry of that name before `end`, or of all if that is NULL. */
static const struct entry *find(const struct pmu_catalog *catalog, const char *name,
                                const struct entry *end)
{
    if (!end)
        end = catalog->entries + catalog->n_entries;
    for (; end > catalog->entries; end--)
        if (!strcmp(end[-1].name, name))
            return end - 1;
    return NULL;
}

/* A built-in model begins with its name and its match. Parsing only those spares a probe most of
 * its opening. */
static int index_builtin(struct entry *entry, const char *text, struct error *err)
{
    static const char name[] = "\"name\": \"", match[] = "\"match\":";
    *entry = (struct entry){.text = text, .size = strlen(text)};
    const char *at = strstr(text, name) + strlen(name);
    snprintf(entry->name, sizeof(entry->name), "%.*s", (int)strcspn(at, "\""), at);
    at = strstr(at, match);
    entry->match = at ? json_tokener_parse(at + strlen(match)) : NULL;
    return at && !entry->match ? error_no_memory(err) : 0;
}

/* The tests hold the built-in ones to the schema. */
static int parse_entry(const struct entry *entry, json_object **out, struct error *err)
{
    if (entry->file)
        return pmu_catalog_parse(entry->text, entry->size, out, err);
    return (*out = json_tokener_parse(entry->text)) ? 0 : error_no_memory(err);
}

static int index_entry(struct pmu_catalog *catalog, struct entry *entry, struct error *err)
{
    AUTO(json_release) json_object *document = NULL;
    int rc = parse_entry(entry, &document, err);
    if (rc < 0)
        return rc;
    snprintf(entry->name, sizeof(entry->name), "%s", json_text(document, "name"));
    json_object *match = json_member(document, "match");
    const struct entry *earlier = find(catalog, entry->name, entry);
    if (earlier)
        catalog->entries[earlier - catalog->entries].replaced = true;
    entry->match = json_object_get(match || !earlier ? match : earlier->match);
    return 0;
}

static int add_file(struct pmu_catalog *catalog, const char *path, struct error *err)
{
    struct entry *entry = &catalog->entries[catalog->n_entries++];
    AUTO(buffer_free) struct buffer content = {0};
    int rc = file_read_all(path, PMU_CATALOG_MAX_BYTES, &content);
    if (rc == -EFBIG)
        return error_set(err, EINVAL, "split it into models that extend each other",
                         "%s: larger than the limit of %d bytes", path, PMU_CATALOG_MAX_BYTES);
    if (rc == -ETIMEDOUT || rc == -EPIPE)
        return error_set(err, EINVAL, "use a regular file, which can be read again on a reload",
                         "%s: the pipe gave no whole catalog within %d s", path,
                         FILE_PATIENCE_SECONDS);
    if (rc < 0)
        return error_system(err, -rc, "check the path and its permissions", "cannot read %s", path);
    entry->size = content.size;
    entry->text = entry->owned_text = buffer_take(&content);
    entry->file = strdup(path);
    if (!entry->text || !entry->file)
        return error_no_memory(err);
    rc = index_entry(catalog, entry, err);
    return rc < 0 ? error_prefix(err, rc, "%s", path) : 0;
}

static int check_entry(const struct pmu_catalog *catalog, const struct entry *entry,
                       struct error *err)
{
    struct pmu_model *model;
    int rc = pmu_model_new(catalog, entry->name, NULL, false, &model, err);
    if (!rc)
        pmu_model_free(model);
    else if (entry->file)
        error_prefix(err, rc, "%s", entry->file);
    else
        error_prefix(err, rc, "%s: it breaks the built-in model %s",
                     catalog->entries[catalog->n_entries - 1].file, entry->name);
    return rc;
}

int pmu_catalog_load(const char *const *files, size_t n_files, struct pmu_catalog **out,
                     struct error *err)
{
    size_t n_builtin = 0;
    while (pmu_builtin_models[n_builtin])
        n_builtin++;
    size_t count = n_builtin + n_files;
    struct pmu_catalog *catalog = calloc(1, sizeof(*catalog) + count * sizeof(struct entry));
    if (!catalog)
        return error_no_memory(err);

    int rc = 0;
    for (size_t i = 0; !rc && i < n_builtin; i++)
        rc = index_builtin(&catalog->entries[catalog->n_entries++], pmu_builtin_models[i], err);
    for (size_t i = 0; !rc && i < n_files; i++)
        rc = add_file(catalog, files[i], err);
    /* The user's own come first, then the built-in ones, whose parents they may have replaced. */
    for (size_t i = 0; !rc && n_files && i < count; i++) {
        const struct entry *entry = &catalog->entries[(n_builtin + i) % count];
        if (!entry->replaced)
            rc = check_entry(catalog, entry, err);
    }
    if (rc < 0)
        pmu_catalog_free(catalog);
    else
        *out = catalog;
    return rc;
}

void pmu_catalog_free(struct pmu_catalog *catalog)
{
    for (size_t i = 0; catalog && i < catalog->n_entries; i++) {
        free(catalog->entries[i].file);
        free(catalog->entries[i].owned_text);
        json_object_put(catalog->entries[i].match);
    }
    free(catalog);
}

const char *pmu_catalog_name(const struct pmu_catalog *catalog, size_t index)
{
    for (size_t i = 0; i < catalog->n_entries; i++)
        if (!catalog->entries[i].replaced && !index--)
            return catalog->entries[i].name;
    return NULL;
}

static bool allows_text(json_object *rule, const char *key, const char *text)
{
    return !json_text(rule, key) || !strcmp(json_text(rule, key), text);
}

static bool allows_number(json_object *rule, const char *key, int number)
{
    return !json_text(rule, key) || pmu_ranges_hold(json_text(rule, key), number);
}

/* 0 if the rule doesn't match; higher the more it says. */
static int closeness(json_object *rule, const struct pmu_identity *cpu, const char *pmu)
{
    if (!allows_text(rule, "vendor", cpu->vendor) || !allows_text(rule, "pmu", pmu) ||
        !allows_number(rule, "family", cpu->family) || !allows_number(rule, "models", cpu->model) ||
        !allows_number(rule, "steppings", cpu->stepping))
        return 0;
    if (json_member(rule, "models"))
        return 3;
    return json_member(rule, "vendor") ? 2 : 1;
}

const char *pmu_catalog_match(const struct pmu_catalog *catalog,
                              const struct pmu_identity *identity, const char *pmu)
{
    const char *name = fallback_model;
    int best = 1;
    for (size_t i = 0; i < catalog->n_entries; i++) {
        const struct entry *entry = &catalog->entries[i];
        for (size_t j = 0; !entry->replaced && j < json_length(entry->match); j++) {
            int found = closeness(json_object_array_get_idx(entry->match, j), identity, pmu);
            if (found >= best) {
                best = found;
                name = entry->name;
            }
        }
    }
    return name;
}

/* Adds a reference to `value` to the object; a null value takes the key away. */
static int put(json_object *object, const char *key, json_object *value)
{
    if (!value)
        json_object_object_del(object, key);
    else if (json_object_object_add(object, key, value) < 0)
        return -ENOMEM;
    json_object_get(value);
    return 0;
}

static int merge_section(json_object *merged, const char *key, json_object *section)
{
    if (!json_object_is_type(section, json_type_object) || !strcmp(key, "smt_limit"))
        return put(merged, key, section);
    AUTO(json_release)
    json_object *entries = json_object_get(json_member(merged, key)) ?: json_object_new_object();
    int rc = entries ? put(merged, key, entries) : -ENOMEM;
    json_foreach (entry, section)
        rc = rc ?: put(entries, json_key(entry), json_value(entry));
    return rc;
}

/* Keeps a user's document under "files", which no catalog can have as a key of its own. */
static int note_file(json_object *merged, const char *file, json_object *document)
{
    AUTO(json_release) json_object *files = json_object_new_object();
    if (!files || put(files, file, document) < 0)
        return -ENOMEM;
    return merge_section(merged, "files", files);
}

static int merge_into(json_object *merged, const struct pmu_catalog *catalog,
                      const struct entry *entry, int generation, struct error *err)
{
    AUTO(json_release) json_object *document = NULL;
    int rc = parse_entry(entry, &document, err);
    const char *parent_name = json_text(document, "extends");
    if (parent_name) {
        bool amends = !strcmp(parent_name, entry->name);
        const struct entry *parent = find(catalog, parent_name, amends ? entry : NULL);
        if (!parent) {
            struct nearest nearest = {parent_name};
            for (size_t i = 0; i < catalog->n_entries; i++)
                if (&catalog->entries[i] != entry)
                    nearest_offer(&nearest, catalog->entries[i].name);
            error_set(err, EINVAL, NULL, "extends: no model is called %s", parent_name);
            error_remedy(err, "did you mean %s?", fallback_model);
            return nearest_suggest(&nearest, err);
        }
        if (generation == PMU_CATALOG_MAX_ANCESTORS)
            return error_set(err, EINVAL, NULL, "extends: a circle, or more than %d ancestors",
                             PMU_CATALOG_MAX_ANCESTORS);
        rc = merge_into(merged, catalog, parent, generation + 1, err);
    }
    json_object_object_del(merged, "title");
    json_object_object_del(merged, "match");
    json_foreach (section, document)
        if (!rc && merge_section(merged, json_key(section), json_value(section)) < 0)
            rc = error_no_memory(err);
    if (!rc && entry->file && note_file(merged, entry->file, document) < 0)
        rc = error_no_memory(err);
    return rc;
}

int pmu_catalog_resolve(const struct pmu_catalog *catalog, const char *name, json_object **out,
                        struct error *err)
{
    const struct entry *entry = find(catalog, name, NULL);
    if (!entry)
        return error_set(err, EINVAL, NULL, "no model is called %s", name);
    AUTO(json_release) json_object *merged = json_object_new_object();
    int rc = merged ? merge_into(merged, catalog, entry, 0, err) : error_no_memory(err);
    if (!rc)
        *out = json_object_get(merged);
    return rc;
}

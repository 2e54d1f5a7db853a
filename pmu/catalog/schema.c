#include "pmu/catalog/schema.h"

#include <ctype.h>
#include <stdlib.h>

#include "pmu/base/nearest.h"
#include "pmu/catalog/counters.h"
#include "pmu/events/encode.h"
#include "pmu/events/terms.h"
#include "pmu/sample/sources.h"

static const char format_remedy[] = "docs/reference/catalogs.md describes the format";

typedef int text_check(const char *text, struct error *err);

struct shape {
    enum { TEXT, NUMBER, INTEGER, FLAG, LIST, MAP, RECORD } kind;
    text_check *check;           /* Of a TEXT, or of a MAP's keys. */
    const struct shape *element; /* Of a LIST or MAP. */
    const struct field *fields;  /* Of a RECORD; ends with a NULL name. */
    double lowest, highest;
};

struct field {
    const char *name;
    const struct shape *shape;
    bool required;
};

static int unknown(const char *what, struct nearest *nearest, struct error *err)
{
    error_set(err, EINVAL, format_remedy, "unknown %s \"%.60s\"", what, nearest->wanted);
    return nearest_suggest(nearest, err);
}

static int check_counter(const struct pmu_counter *counters, int count, const char *name,
                         struct error *err)
{
    array_foreach (counter, counters, count)
        if (!strcmp(name, counter->name))
            return 0;
    struct nearest nearest = {name};
    array_foreach (counter, counters, count)
        nearest_offer(&nearest, counter->name);
    return unknown("counter", &nearest, err);
}

static int is_cpu_counter(const char *name, struct error *err)
{
    return check_counter(pmu_counters, CPU_COUNTERS, name, err);
}

static int is_socket_counter(const char *name, struct error *err)
{
    return check_counter(pmu_socket_counters, SOCKET_COUNTERS, name, err);
}

static int is_collector(const char *name, struct error *err)
{
    return pmu_collector_find(name) >= 0 ? 0 : unknown("collector", &(struct nearest){name}, err);
}

static int is_sampler(const char *name, struct error *err)
{
    for (int id = 0; id < PMU_SAMPLERS; id++)
        if (pmu_sample_sources[id].is_hardware && id != PMU_CONTENTION &&
            !strcmp(name, pmu_sampler_name(id)))
            return 0;
    return unknown("sampler", &(struct nearest){name}, err);
}

static int is_decoding(const char *name, struct error *err)
{
    if (!strcmp(name, "pebs") || !strcmp(name, "ibs") || pmu_spe_codes_named(name))
        return 0;
    return error_set(err, EINVAL, NULL,
                     "expected \"pebs\", \"ibs\", \"spe\", \"spe_neoverse\" or \"spe_ampere_one\"");
}

static int is_name(const char *name, struct error *err)
{
    size_t length =
        strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.");
    if (length && length < 64 && !name[length])
        return 0;
    return error_set(err, EINVAL, "use 1 to 63 letters, digits, _, - or .", "not a valid name");
}

/* Returns whether `number` is among the ranges, or -1 if they are malformed. */
static int scan_ranges(const char *at, int number)
{
    for (bool found = false;; at++) {
        long bounds[2];
        for (int i = 0; i < 2; i++) {
            char *end;
            at += strspn(at, " ");
            if (!isdigit((unsigned char)*at))
                return -1;
            bounds[1] = bounds[i] = strtol(at, &end, strncasecmp(at, "0x", 2) ? 10 : 16);
            at = end + strspn(end, " ");
            if (i || *at != '-')
                break;
            at++;
        }
        found |= number >= bounds[0] && number <= bounds[1];
        if (bounds[0] > bounds[1] || *at != ',')
            return *at || bounds[0] > bounds[1] ? -1 : found;
    }
}

bool pmu_ranges_hold(const char *ranges, int number)
{
    return scan_ranges(ranges, number) > 0;
}

static int is_ranges(const char *text, struct error *err)
{
    if (scan_ranges(text, 0) >= 0)
        return 0;
    return error_set(err, EINVAL, NULL, "expected numbers and ranges, as in \"0x3c,0x45-0x46\"");
}

#define SHAPE(...) (&(const struct shape){__VA_ARGS__})

static const struct shape any_text = {TEXT}, name_text = {TEXT, is_name}, flag = {FLAG};
static const struct shape ranges = {TEXT, is_ranges}, names = {LIST, .element = &name_text};

static const struct field match_fields[] = {
    {"vendor", &any_text},  {"family", &ranges}, {"models", &ranges},
    {"steppings", &ranges}, {"pmu", &name_text}, {NULL},
};

static const struct field event_fields[] = {
    {"spec", SHAPE(TEXT, pmu_spec_check), true},
    {"name", &any_text},
    {"aliases", &names},
    {"needs", &name_text},
    {"leader", &name_text},
    {"fixed", &flag},
    {"core_wide", &flag},
    {"sample_only", &flag},
    {NULL},
};

static const struct field sampler_fields[] = {
    {"event", &name_text, true},
    {"per_second", SHAPE(NUMBER, .lowest = 1, .highest = 1e12), true},
    {"leader", &name_text},
    {"precise", SHAPE(INTEGER, .highest = 3)},
    {"period_step", SHAPE(INTEGER, .lowest = 1, .highest = 65536)},
    {"data_source", SHAPE(TEXT, is_decoding)},
    {"stray_nmis", &flag},
    {"filtered_event", &name_text},
    {NULL},
};

static const struct shape scale = {NUMBER, .lowest = 1e-30, .highest = 1e12};
static const struct shape terms_by_counter = {MAP, is_socket_counter,
                                              SHAPE(LIST, .element = SHAPE(TEXT, pmu_terms_check))};

static const struct field uncore_group_fields[] = {
    {"events", SHAPE(MAP, is_name, SHAPE(TEXT, pmu_terms_check)), true},
    {"counters", SHAPE(MAP, is_socket_counter, &any_text), true},
    {"boxes", SHAPE(INTEGER, .lowest = 1, .highest = 512)},
    {NULL},
};

static const struct field uncore_fields[] = {
    {"pmu", &any_text, true},
    {"scale", &scale},
    {"scales", SHAPE(MAP, is_socket_counter, &scale)},
    {"cpu_name", &any_text},
    {"groups", SHAPE(LIST, .element = SHAPE(RECORD, .fields = uncore_group_fields))},
    {"counters", &terms_by_counter},
    {"subtract", &terms_by_counter},
    {NULL},
};

static const struct field smt_limit_fields[] = {
    {"counters", SHAPE(INTEGER, .lowest = 1, .highest = 64), true},
    {"events", &names, true},
    {NULL},
};

static const struct field counter_limit_fields[] = {
    {"codes", &ranges, true},
    {"counters", SHAPE(INTEGER, .lowest = 1, .highest = 64), true},
    {"in_driver", &flag},
    {"user_mode_only", &flag},
    {NULL},
};

static const struct field bound_fields[] = {
    {"part", &any_text, true},  {"whole", &any_text, true},
    {"means", &any_text, true}, {"slack", SHAPE(NUMBER, .highest = 100)},
    {"withdraws", &name_text},  {NULL},
};

static const struct field witness_fields[] = {
    {"witness", &name_text, true},
    {"least", SHAPE(NUMBER, .lowest = 1, .highest = 1e15), true},
    {"guests_only", &flag},
    {"any", &names},
    {"rarer", &names},
    {"with", &names},
    {"each", &names},
    {"means", &any_text},
    {"remedy", &any_text},
    {NULL},
};

static const struct field file_fields[] = {
    {"format_version", SHAPE(INTEGER, .lowest = 1, .highest = PMU_CATALOG_FORMAT), true},
    {"name", &name_text, true},
    {"title", &any_text},
    {"source", &any_text},
    {"extends", &name_text},
    {"match", SHAPE(LIST, .element = SHAPE(RECORD, .fields = match_fields))},
    {"core_type", &name_text},
    {"libpfm4", &name_text},
    {"pace", &names},
    {"per_core", SHAPE(LIST, .element = SHAPE(TEXT, is_collector))},
    {"sampled_hitm_is_forward", &flag},
    {"smt_limit", SHAPE(RECORD, .fields = smt_limit_fields)},
    {"counter_limits", SHAPE(MAP, is_name, SHAPE(RECORD, .fields = counter_limit_fields))},
    {"events", SHAPE(MAP, is_name, SHAPE(RECORD, .fields = event_fields))},
    {"terms", SHAPE(MAP, is_name, &any_text)},
    {"counters", SHAPE(MAP, is_cpu_counter, &any_text)},
    {"bounds", SHAPE(MAP, is_name, SHAPE(RECORD, .fields = bound_fields))},
    {"witnesses", SHAPE(MAP, is_name, SHAPE(RECORD, .fields = witness_fields))},
    {"together", SHAPE(MAP, is_name, &names)},
    {"samplers", SHAPE(MAP, is_sampler, SHAPE(RECORD, .fields = sampler_fields))},
    {"uncore",
     SHAPE(MAP, is_collector, SHAPE(LIST, .element = SHAPE(RECORD, .fields = uncore_fields)))},
    {"notes", SHAPE(MAP, is_name, &any_text)},
    {NULL},
};

struct walk {
    char place[200];
    struct error *err;
};

static int check_value(struct walk *walk, json_object *value, const struct shape *shape);

/* The place is left at the member that fails. */
static int check_member(struct walk *walk, const char *key, json_object *value,
                        const struct shape *shape)
{
    size_t length = strlen(walk->place);
    snprintf(walk->place + length, sizeof(walk->place) - length, "%s%.64s",
             length && *key != '[' ? "." : "", key);
    int rc = check_value(walk, value, shape);
    if (!rc)
        walk->place[length] = '\0';
    return rc;
}

static int check_record(struct walk *walk, json_object *record, const struct field *fields)
{
    for (const struct field *field = fields; field->name; field++)
        if (field->required && !json_member(record, field->name))
            return error_set(walk->err, EINVAL, format_remedy, "\"%s\" is missing", field->name);
    json_foreach (entry, record) {
        const struct field *field = fields;
        while (field->name && strcmp(field->name, json_key(entry)) != 0)
            field++;
        if (!field->name) {
            struct nearest nearest = {json_key(entry)};
            for (field = fields; field->name; field++)
                nearest_offer(&nearest, field->name);
            return unknown("key", &nearest, walk->err);
        }
        int rc = json_value(entry)
                     ? check_member(walk, field->name, json_value(entry), field->shape)
                     : 0;
        if (rc < 0)
            return rc;
    }
    return 0;
}

static int check_collection(struct walk *walk, json_object *value, const struct shape *shape)
{
    size_t length =
        shape->kind == LIST ? json_length(value) : json_object_object_length(value) + 0U;
    if (length > PMU_CATALOG_MAX_ENTRIES)
        return error_set(walk->err, EINVAL, NULL, "more than %d entries", PMU_CATALOG_MAX_ENTRIES);
    int rc = 0;
    for (size_t i = 0; shape->kind == LIST && !rc && i < length; i++) {
        char key[24];
        snprintf(key, sizeof(key), "[%zu]", i);
        rc = check_member(walk, key, json_object_array_get_idx(value, i), shape->element);
    }
    json_foreach (entry, shape->kind == MAP ? value : NULL) {
        rc = rc ?: shape->check(json_key(entry), walk->err);
        if (!rc && json_value(entry)) /* null takes an inherited entry away. */
            rc = check_member(walk, json_key(entry), json_value(entry), shape->element);
    }
    return rc;
}

static int check_value(struct walk *walk, json_object *value, const struct shape *shape)
{
    static const struct {
        json_type type;
        const char *name;
    } kinds[] = {
        [TEXT] = {json_type_string, "a string"},
        [NUMBER] = {json_type_double, "a number"},
        [INTEGER] = {json_type_int, "a whole number"},
        [FLAG] = {json_type_boolean, "true or false"},
        [LIST] = {json_type_array, "a list"},
        [MAP] = {json_type_object, "an object"},
        [RECORD] = {json_type_object, "an object"},
    };
    if (!json_object_is_type(value, kinds[shape->kind].type) &&
        !(shape->kind == NUMBER && json_object_is_type(value, json_type_int)))
        return error_set(walk->err, EINVAL, format_remedy, "expected %s", kinds[shape->kind].name);

    switch (shape->kind) {
    case TEXT:
        return shape->check ? shape->check(json_object_get_string(value), walk->err) : 0;
    case FLAG:
        return 0;
    case LIST:
    case MAP:
        return check_collection(walk, value, shape);
    case RECORD:
        return check_record(walk, value, shape->fields);
    default:
        if (json_object_get_double(value) >= shape->lowest &&
            json_object_get_double(value) <= shape->highest)
            return 0;
        return error_set(walk->err, EINVAL, NULL, "expected a number from %g to %g", shape->lowest,
                         shape->highest);
    }
}

static int syntax_error(const char *text, size_t offset, const char *cause, struct error *err)
{
    size_t line = 1, line_start = 0;
    for (size_t i = 0; i < offset; i++)
        if (text[i] == '\n') {
            line++;
            line_start = i + 1;
        }
    return error_set(err, EINVAL, "a catalog is JSON in UTF-8", "line %zu, column %zu: %s", line,
                     offset - line_start + 1, cause);
}

static int parse_json(const char *text, size_t size, json_object **out, struct error *err)
{
    if (size >= 3 && !memcmp(text, "\xef\xbb\xbf", 3)) {
        text += 3;
        size -= 3;
    }
    json_tokener *tokener = json_tokener_new_ex(PMU_CATALOG_MAX_NESTING);
    if (!tokener)
        return error_no_memory(err);
    json_tokener_set_flags(tokener, JSON_TOKENER_VALIDATE_UTF8);
    *out = json_tokener_parse_ex(tokener, text, (int)size);
    enum json_tokener_error failure = json_tokener_get_error(tokener);
    size_t end = json_tokener_get_parse_end(tokener);
    json_tokener_free(tokener);
    if (failure == json_tokener_continue)
        return syntax_error(text, end, "the file ends too early", err);
    if (failure != json_tokener_success)
        return syntax_error(text, end, json_tokener_error_desc(failure), err);
    return end < size ? syntax_error(text, end, "text follows the catalog's end", err) : 0;
}

int pmu_catalog_parse(const char *text, size_t size, json_object **out, struct error *err)
{
    AUTO(json_release) json_object *document = NULL;
    int rc = parse_json(text, size, &document, err);
    if (rc < 0)
        return rc;
    if (json_number(document, "format_version") > PMU_CATALOG_FORMAT)
        return error_set(err, EINVAL, "upgrade pmu_exporter",
                         "format_version: this release reads formats up to %d", PMU_CATALOG_FORMAT);
    struct walk walk = {"", err};
    rc = check_value(&walk, document, SHAPE(RECORD, .fields = file_fields));
    if (rc < 0)
        return error_prefix(err, rc, "%s", walk.place[0] ? walk.place : "top level");
    *out = json_object_get(document);
    return 0;
}

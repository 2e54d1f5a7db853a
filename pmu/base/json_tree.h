/* Short forms for reading json-c's documents. */
#pragma once

#include <json.h>

static inline void json_release(json_object **object)
{
    json_object_put(*object);
}

/* These accept a NULL object, and give NULL or 0 for a missing key. */
static inline json_object *json_member(json_object *object, const char *key)
{
    return json_object_object_get(object, key);
}

static inline const char *json_text(json_object *object, const char *key)
{
    return json_object_get_string(json_member(object, key));
}

static inline double json_number(json_object *object, const char *key)
{
    return json_object_get_double(json_member(object, key));
}

static inline size_t json_length(json_object *array)
{
    return array ? json_object_array_length(array) : 0;
}

static inline const char *json_text_at(json_object *array, size_t index)
{
    return json_object_get_string(json_object_array_get_idx(array, index));
}

/* Walks the members of an object that may be NULL. */
// NOLINTBEGIN(bugprone-macro-parentheses): `entry` is declared here.
#define json_foreach(entry, object)                                                                \
    for (struct lh_entry *entry = (object) ? json_object_get_object(object)->head : NULL; entry;   \
         entry = entry->next)
// NOLINTEND(bugprone-macro-parentheses)

static inline const char *json_key(const struct lh_entry *entry)
{
    return lh_entry_k(entry);
}

static inline json_object *json_value(const struct lh_entry *entry)
{
    return lh_entry_v(entry);
}

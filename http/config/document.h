/* A YAML file read strictly. The first failure sticks, so a reader checks once at the end. */
#pragma once

#include <yaml.h>

#include "http/config/sources.h"
#include "pmu/base/buffer.h"
#include "pmu/base/error.h"

#define HTTP_MAX_FILE_SIZE (1 << 20)
#define HTTP_MAX_ENTRIES 1000 /* In one list or mapping. */

struct http_document {
    /* Set by the caller. */
    const char *path;
    struct http_sources *sources; /* May be NULL. */
    struct buffer *warnings;
    struct error *err;

    yaml_document_t yaml;
    int rc; /* 0, -EINVAL or -ENOMEM */
};

/* A value and the key that it stands under. Its texts live as long as the document. */
struct http_field {
    const char *key;
    yaml_node_t *value; /* NULL if it is absent, null or "". */
    size_t line;
};

/* Returns the root. Close the document even if `rc` tells of a failure. */
struct http_field http_document_open(struct http_document *document);
void http_document_close(struct http_document *document);

/* Fails with "FILE:LINE: message". */
void http_document_reject(struct http_document *document, struct http_field at, const char *format,
                          ...) PRINTF(3, 4);

/* Adds the line "FILE:LINE: message" to the warnings. */
void http_document_warn(struct http_document *document, struct http_field at, const char *format,
                        ...) PRINTF(3, 4);

/* Passes a new allocation through, failing if it is NULL. */
void *http_document_need(struct http_document *document, void *allocation);

/* The size of a list, or of a mapping with what it merges through "<<"; 0 if it is absent or
 * anything has failed. */
size_t http_field_entries(struct http_document *document, struct http_field mapping);
size_t http_field_items(struct http_document *document, struct http_field list);

struct http_field http_field_entry(struct http_document *document, struct http_field mapping,
                                   size_t index);
struct http_field http_field_item(struct http_document *document, struct http_field list,
                                  size_t index);

/* Sets fields[i] to the entry with keys[i]. Any other key is a failure. */
void http_field_unpack(struct http_document *document, struct http_field mapping,
                       const char *const *keys, size_t count, struct http_field *fields);

/* NULL if it is absent or not text. */
const char *http_field_text(struct http_document *document, struct http_field field);

/* The index of its text among `names`, whatever its case, or `absent`. */
size_t http_field_choice(struct http_document *document, struct http_field field,
                         const char *const *names, size_t count, size_t absent);

bool http_field_flag(struct http_document *document, struct http_field field, bool absent);

/* Reads the file that it names, relative to the document. The caller frees it. NULL on failure. */
char *http_field_file(struct http_document *document, struct http_field field, size_t *size);

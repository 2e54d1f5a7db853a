#include "http/config/document.h"

#include <ctype.h>

#include "pmu/base/file.h"
#include "pmu/base/parse.h"

#define MAX_DEPTH 8

void http_document_reject(struct http_document *document, struct http_field at, const char *format,
                          ...)
{
    if (document->rc)
        return;
    char message[sizeof(document->err->text)];
    FORMAT_ARGUMENTS(message, format);
    /* What it quotes of the file must not start a new line. */
    for (char *next = message; *next; next++)
        if (iscntrl((unsigned char)*next))
            *next = '?';
    document->rc = error_set(document->err, EINVAL, NULL, "%s", message);
    if (at.line)
        error_prefix(document->err, document->rc, "%s:%zu", document->path, at.line);
}

void http_document_warn(struct http_document *document, struct http_field at, const char *format,
                        ...)
{
    char message[512];
    FORMAT_ARGUMENTS(message, format);
    buffer_printable(document->warnings, document->path);
    buffer_printf(document->warnings, ":%zu: ", at.line);
    buffer_printable(document->warnings, message);
    buffer_puts(document->warnings, "\n");
    if (document->warnings->failed)
        http_document_need(document, NULL);
}

void *http_document_need(struct http_document *document, void *allocation)
{
    if (!allocation && !document->rc)
        document->rc = error_set(document->err, ENOMEM, NULL, "%s: out of memory", document->path);
    return allocation;
}

/* Returns why it cannot be read, or NULL. */
static const char *read_regular_file(const char *path, struct buffer *out)
{
    struct stat info;
    if (stat(path, &info) < 0)
        return strerror(errno);
    if (!S_ISREG(info.st_mode)) /* A FIFO would hang a reload. */
        return "it is not a regular file";
    if (info.st_size > HTTP_MAX_FILE_SIZE)
        return "it is larger than 1 MiB";
    /* With room to spare the buffer never moves, which would leave a key in freed memory. */
    buffer_grow(out, info.st_size + FILE_READ_SIZE);
    int rc = file_read_all(path, HTTP_MAX_FILE_SIZE, out);
    if (rc < 0)
        return strerror(-rc);
    return out->size == (size_t)info.st_size ? NULL : "it changed while it was read";
}

static bool read_file(struct http_document *document, struct http_field at, const char *path,
                      struct buffer *out)
{
    http_sources_add(document->sources, path);
    const char *problem = read_regular_file(path, out);
    if (out->failed)
        http_document_need(document, NULL);
    if (problem)
        http_document_reject(document, at, "cannot read %s %s: %s", at.key, path, problem);
    return !problem;
}

char *http_field_file(struct http_document *document, struct http_field field, size_t *size)
{
    const char *name = http_field_text(document, field), *slash = strrchr(document->path, '/');
    if (!name)
        return NULL;
    int folder = slash && *name != '/' ? (int)(slash + 1 - document->path) : 0;
    char path[PATH_MAX + 1]; /* What gets cut off here is too long for open() as well. */
    snprintf(path, sizeof(path), "%.*s%s", folder, document->path, name);
    AUTO(buffer_free) struct buffer text = {0};
    if (!read_file(document, field, path, &text))
        return NULL;
    *size = text.size;
    return buffer_take(&text);
}

/* Two mistakes that an editor doesn't show. */
static const char *syntax_hint(const char *text)
{
    if (strstr(text, "\n\t"))
        return " (indent with spaces, not tabs)";
    return strstr(text, "\xc2\xa0") ? " (the file has a no-break space; use plain ones)" : "";
}

static void reject_syntax(struct http_document *document, const yaml_parser_t *parser,
                          const char *text)
{
    if (parser->error == YAML_MEMORY_ERROR || !parser->problem) {
        http_document_need(document, NULL);
        return;
    }
    struct http_field at = {.line = parser->problem_mark.line + 1};
    for (size_t i = 0; parser->error == YAML_READER_ERROR && i < parser->problem_offset; i++)
        at.line += text[i] == '\n';
    http_document_reject(document, at, "this is not valid YAML: %s%s", parser->problem,
                         syntax_hint(text));
}

/* Runs before the tree is built, since libyaml takes quadratic time for deep nesting. */
static void check_outline(struct http_document *document, yaml_parser_t *parser, const char *text)
{
    int depth = 0, documents = 0;
    struct http_field later_document = {0};
    for (yaml_event_type_t type = 0; type != YAML_STREAM_END_EVENT && !document->rc;) {
        yaml_event_t event;
        if (!yaml_parser_parse(parser, &event)) {
            reject_syntax(document, parser, text);
            return;
        }
        type = event.type;
        struct http_field at = {.line = event.start_mark.line + 1};
        bool has_content = type == YAML_SCALAR_EVENT ? event.data.scalar.length : depth > 0;
        yaml_event_delete(&event);
        depth += type == YAML_MAPPING_START_EVENT || type == YAML_SEQUENCE_START_EVENT;
        depth -= type == YAML_MAPPING_END_EVENT || type == YAML_SEQUENCE_END_EVENT;
        if (depth > MAX_DEPTH)
            http_document_reject(document, at, "this nests more than %d deep", MAX_DEPTH);
        if (type == YAML_DOCUMENT_START_EVENT && ++documents > 1)
            later_document = at;
        /* The toolkit ignores later documents, and so the passwords that one may hold. */
        if (documents > 1 && has_content)
            http_document_reject(document, later_document,
                                 "a second YAML document starts here (keep one)");
    }
}

static void build_tree(struct http_document *document, yaml_parser_t *parser, const char *text)
{
    if (!yaml_parser_load(parser, &document->yaml))
        reject_syntax(document, parser, text);
}

static void parse(struct http_document *document, const char *text, size_t size,
                  void (*pass)(struct http_document *, yaml_parser_t *, const char *))
{
    yaml_parser_t parser;
    if (document->rc ||
        !http_document_need(document, yaml_parser_initialize(&parser) ? &parser : NULL))
        return;
    yaml_parser_set_input_string(&parser, (const unsigned char *)text, size);
    pass(document, &parser, text);
    yaml_parser_delete(&parser);
}

static bool is_blank(const yaml_node_t *node)
{
    if (node->type != YAML_SCALAR_NODE)
        return false;
    const char *text = (const char *)node->data.scalar.value;
    return node->data.scalar.length == 0 || (node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
                                             (!strcmp(text, "~") || !strcasecmp(text, "null")));
}

static struct http_field field_at(struct http_document *document, const char *key, int index)
{
    yaml_node_t *node = yaml_document_get_node(&document->yaml, index);
    if (!node)
        return (struct http_field){.key = key};
    return (struct http_field){key, is_blank(node) ? NULL : node, node->start_mark.line + 1};
}

struct http_field http_document_open(struct http_document *document)
{
    if (document->sources)
        document->sources->count = 0;
    struct http_field root = {.key = "the web config"};
    AUTO(buffer_free) struct buffer text = {0};
    if (!read_file(document, root, document->path, &text))
        return root;
    parse(document, buffer_text(&text), text.size, check_outline);
    parse(document, buffer_text(&text), text.size, build_tree);
    return document->rc ? root : field_at(document, root.key, 1);
}

void http_document_close(struct http_document *document)
{
    yaml_document_delete(&document->yaml);
}

static bool has_type(struct http_document *document, struct http_field field, yaml_node_type_t type)
{
    static const char *const shapes[] = {
        [YAML_SCALAR_NODE] = "a single value",
        [YAML_SEQUENCE_NODE] = "a list, such as [a, b]",
        [YAML_MAPPING_NODE] = "a mapping, with lines of \"key: value\"",
    };
    if (field.value && field.value->type != type)
        http_document_reject(document, field, "%s must be %s", field.key, shapes[type]);
    return field.value && !document->rc;
}

static size_t bounded(struct http_document *document, struct http_field field, size_t count)
{
    if (count <= HTTP_MAX_ENTRIES)
        return count;
    http_document_reject(document, field, "%s has more than %d entries", field.key,
                         HTTP_MAX_ENTRIES);
    return 0;
}

static size_t count_pairs(const yaml_node_t *mapping)
{
    return mapping->data.mapping.pairs.top - mapping->data.mapping.pairs.start;
}

/* The index of the pair with that key, or the number of pairs. */
static size_t find_pair(struct http_document *document, const yaml_node_t *mapping, const char *key)
{
    size_t i = 0;
    for (; i < count_pairs(mapping); i++) {
        int node = mapping->data.mapping.pairs.start[i].key;
        if (!strcmp(http_field_text(document, field_at(document, "a key", node)) ?: "", key))
            break;
    }
    return i;
}

static void expand_merges(struct http_document *document, yaml_node_t *mapping, int depth);

/* Adds the pairs of another mapping whose keys `mapping` lacks. */
static void merge(struct http_document *document, yaml_node_t *mapping, int other, int depth)
{
    struct http_field field = field_at(document, "what << merges", other);
    if (depth > MAX_DEPTH)
        http_document_reject(document, field, "this nests more than %d deep", MAX_DEPTH);
    if (!has_type(document, field, YAML_MAPPING_NODE))
        return;
    expand_merges(document, yaml_document_get_node(&document->yaml, other), depth + 1);
    int index = (int)(mapping - yaml_document_get_root_node(&document->yaml)) + 1;
    for (size_t i = 0; i < bounded(document, field, count_pairs(field.value)); i++) {
        yaml_node_pair_t pair = field.value->data.mapping.pairs.start[i];
        const char *key = http_field_text(document, field_at(document, "a key", pair.key)) ?: "";
        if (find_pair(document, mapping, key) == count_pairs(mapping) &&
            !yaml_document_append_mapping_pair(&document->yaml, index, pair.key, pair.value))
            http_document_need(document, NULL);
    }
}

/* libyaml leaves the merge key to its callers. Its value is a mapping or a list of them. */
static void expand_merges(struct http_document *document, yaml_node_t *mapping, int depth)
{
    for (size_t at; (at = find_pair(document, mapping, "<<")) < count_pairs(mapping);) {
        yaml_node_pair_t *pair = &mapping->data.mapping.pairs.start[at];
        int value = pair->value;
        memmove(pair, pair + 1, (--mapping->data.mapping.pairs.top - pair) * sizeof(*pair));
        struct http_field list = field_at(document, "<<", value);
        if (!list.value || list.value->type != YAML_SEQUENCE_NODE) {
            merge(document, mapping, value, depth);
            continue;
        }
        for (size_t i = 0; i < http_field_items(document, list); i++)
            merge(document, mapping, list.value->data.sequence.items.start[i], depth);
    }
}

size_t http_field_entries(struct http_document *document, struct http_field mapping)
{
    if (!has_type(document, mapping, YAML_MAPPING_NODE))
        return 0;
    expand_merges(document, mapping.value, 0);
    return document->rc ? 0 : bounded(document, mapping, count_pairs(mapping.value));
}

size_t http_field_items(struct http_document *document, struct http_field list)
{
    if (!has_type(document, list, YAML_SEQUENCE_NODE))
        return 0;
    const yaml_node_t *node = list.value;
    return bounded(document, list, node->data.sequence.items.top - node->data.sequence.items.start);
}

const char *http_field_text(struct http_document *document, struct http_field field)
{
    if (!field.value || !has_type(document, field, YAML_SCALAR_NODE))
        return NULL;
    const char *text = (const char *)field.value->data.scalar.value;
    if (strlen(text) == field.value->data.scalar.length)
        return text;
    http_document_reject(document, field, "%s contains a NUL character", field.key);
    return NULL;
}

struct http_field http_field_entry(struct http_document *document, struct http_field mapping,
                                   size_t index)
{
    const yaml_node_pair_t *pairs = mapping.value->data.mapping.pairs.start;
    struct http_field key = field_at(document, "a key", pairs[index].key);
    const char *name = http_field_text(document, key);
    if (!name) {
        http_document_reject(document, key, "a key in %s is empty", mapping.key);
        return (struct http_field){.key = ""};
    }
    for (size_t i = 0; i < index; i++) {
        struct http_field earlier = field_at(document, "a key", pairs[i].key);
        const char *earlier_name = http_field_text(document, earlier);
        if (earlier_name && !strcmp(earlier_name, name))
            http_document_reject(document, key, "\"%.80s\" is also on line %zu (keep one)", name,
                                 earlier.line);
    }
    struct http_field entry = field_at(document, name, pairs[index].value);
    entry.line = key.line;
    return entry;
}

struct http_field http_field_item(struct http_document *document, struct http_field list,
                                  size_t index)
{
    struct http_field item =
        field_at(document, list.key, list.value->data.sequence.items.start[index]);
    if (!item.value || item.value->type != YAML_SCALAR_NODE)
        http_document_reject(document, item, "each item of %s must be a single value", list.key);
    return item;
}

static void reject_name(struct http_document *document, struct http_field at, const char *what,
                        const char *name, const char *const *names, size_t count)
{
    AUTO(buffer_free) struct buffer list = {0};
    list_choices(&list, names, count);
    http_document_reject(document, at, "the %s \"%.80s\" is not supported in %s (use %s)", what,
                         name, at.key, buffer_text(&list));
}

void http_field_unpack(struct http_document *document, struct http_field mapping,
                       const char *const *keys, size_t count, struct http_field *fields)
{
    for (size_t i = 0; i < count; i++)
        fields[i] = (struct http_field){.key = keys[i], .line = mapping.line};
    for (size_t i = 0; i < http_field_entries(document, mapping); i++) {
        struct http_field entry = http_field_entry(document, mapping, i);
        int known = parse_choice(entry.key, keys, count);
        if (known >= 0)
            fields[known] = entry;
        else
            reject_name(document, (struct http_field){.key = mapping.key, .line = entry.line},
                        "key", entry.key, keys, count);
    }
}

size_t http_field_choice(struct http_document *document, struct http_field field,
                         const char *const *names, size_t count, size_t absent)
{
    const char *text = http_field_text(document, field);
    if (!text)
        return absent;
    for (size_t i = 0; i < count; i++)
        if (!strcasecmp(names[i], text))
            return i;
    reject_name(document, field, "value", text, names, count);
    return absent;
}

bool http_field_flag(struct http_document *document, struct http_field field, bool absent)
{
    static const char *const names[] = {"false", "true", "no", "yes", "off", "on", "n", "y"};
    return http_field_choice(document, field, names, COUNT_OF(names), absent) % 2;
}

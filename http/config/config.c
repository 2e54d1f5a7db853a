#include "http/config/config.h"

#include <stdatomic.h>

#include "http/log.h"
#include "pmu/base/parse.h"

/* A reply's head shares a connection's memory with the request's. */
#define MAX_HEADER_BYTES 4096

/* As in the toolkit, line breaks become spaces. */
static void check_header(struct http_document *document, struct http_field field, char *value)
{
    static const char *const frame_options[] = {"deny", "sameorigin"}, *const nosniff = "nosniff";
    if (!strcmp(field.key, "X-Frame-Options"))
        http_field_choice(document, field, frame_options, COUNT_OF(frame_options), 0);
    if (!strcmp(field.key, "X-Content-Type-Options"))
        http_field_choice(document, field, &nosniff, 1, 0);
    for (char *at = value; *at; at++) {
        if (strchr("\r\n\t", *at))
            *at = ' ';
        if ((unsigned char)*at < ' ' || *at == 0x7f)
            http_document_reject(document, field, "%s contains a control character", field.key);
    }
}

static void read_headers(struct http_document *document, struct http_field section,
                         struct http_headers *headers)
{
    static const char *const names[] = {"Content-Security-Policy", "Strict-Transport-Security",
                                        "X-Content-Type-Options", "X-Frame-Options",
                                        "X-XSS-Protection"};
    struct http_field fields[COUNT_OF(names)];
    http_field_unpack(document, section, names, COUNT_OF(names), fields);
    size_t total = 0;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *text = http_field_text(document, fields[i]);
        size_t length = text ? strlen(text) : 0;
        while (length && strchr(" \t\r\n", text[length - 1])) /* As a folded block leaves it. */
            length--;
        char *value = length ? http_document_need(document, strndup(text, length)) : NULL;
        if (!value)
            continue;
        headers->list[headers->count++] = (struct http_header){names[i], value};
        check_header(document, fields[i], value);
        total += length;
    }
    if (total > MAX_HEADER_BYTES)
        http_document_reject(document, section, "the headers take more than %d bytes",
                             MAX_HEADER_BYTES);
}

static void read_http(struct http_document *document, struct http_field section,
                      struct http_config *config)
{
    enum { HTTP2, HEADERS, N_KEYS };
    static const char *const keys[N_KEYS] = {"http2", "headers"};
    struct http_field fields[N_KEYS];
    http_field_unpack(document, section, keys, N_KEYS, fields);
    if (http_field_flag(document, fields[HTTP2], false))
        http_document_warn(document, fields[HTTP2],
                           "HTTP/2 is not supported; clients will use HTTP/1.1");
    read_headers(document, fields[HEADERS], &config->headers);
}

static void read_rate_limit(struct http_document *document, struct http_field section,
                            struct http_rate_limit *limit)
{
    enum { INTERVAL, BURST, N_KEYS };
    static const char *const keys[N_KEYS] = {"interval", "burst"};
    struct http_field fields[N_KEYS];
    http_field_unpack(document, section, keys, N_KEYS, fields);
    const char *interval = http_field_text(document, fields[INTERVAL]) ?: "0";
    uint64_t ns; /* What a bare number means to the toolkit. */
    if (parse_unsigned(interval, INT64_MAX, &ns))
        limit->interval_ns = (int64_t)ns;
    else if (!parse_duration(interval, &limit->interval_ns))
        http_document_reject(document, fields[INTERVAL],
                             "interval must be a duration, such as 100ms or 1s");
    if (!parse_unsigned(http_field_text(document, fields[BURST]) ?: "0", INT64_MAX, &limit->burst))
        http_document_reject(document, fields[BURST], "burst must be a whole number, 0 or more");
    if (limit->interval_ns && !limit->burst)
        http_document_warn(document, section,
                           "rate_limit refuses every request (set burst to 1 or more)");
}

static void read_root(struct http_document *document, struct http_field root,
                      struct http_config *config)
{
    enum { TLS, HTTP, USERS, RATE_LIMIT, N_KEYS };
    static const char *const keys[N_KEYS] = {"tls_server_config", "http_server_config",
                                             "basic_auth_users", "rate_limit"};
    struct http_field fields[N_KEYS];
    http_field_unpack(document, root, keys, N_KEYS, fields);
    config->is_blank = !root.value;
    if (config->is_blank)
        http_document_warn(document, (struct http_field){.line = 1},
                           "the file is empty, so there is no TLS and no password");
    config->tls = http_tls_read(document, fields[TLS]);
    read_http(document, fields[HTTP], config);
    config->users = http_users_read(document, fields[USERS]);
    read_rate_limit(document, fields[RATE_LIMIT], &config->rate_limit);
}

int http_config_read(const char *path, struct http_sources *sources, struct http_config **out,
                     struct error *err)
{
    static atomic_uint_least64_t last_id;
    struct http_config *config = malloc(sizeof(*config));
    if (!config)
        return error_no_memory(err);
    *config = (struct http_config){.references = 1, .headers.id = ++last_id};
    struct http_document document = {
        .path = path, .sources = sources, .warnings = &config->warnings, .err = err};
    if (path) {
        read_root(&document, http_document_open(&document), config);
        http_document_close(&document);
    }
    if (document.rc < 0)
        http_config_release(config);
    else
        *out = config;
    return document.rc;
}

void http_config_log_warnings(struct http_config *config, const struct http_options *options)
{
    const char *line = config->warnings.size ? buffer_text(&config->warnings) : "";
    for (const char *end; (end = strchr(line, '\n')); line = end + 1)
        http_log(options, true, "%.*s", (int)(end - line), line);
}

int http_check_config(const struct http_options *options, struct error *err)
{
    struct http_config *config = NULL;
    int rc = http_config_read(options->config_file, NULL, &config, err);
    if (config)
        http_config_log_warnings(config, options);
    http_config_release(config);
    return rc;
}

struct http_config *http_config_hold(struct http_config *config)
{
    config->references++;
    return config;
}

void http_config_release(struct http_config *config)
{
    if (!config || --config->references)
        return;
    for (size_t i = 0; i < config->headers.count; i++)
        free((char *)config->headers.list[i].value);
    http_tls_free(config->tls);
    http_users_free(config->users);
    buffer_free(&config->warnings);
    free(config);
}

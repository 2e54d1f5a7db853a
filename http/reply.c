/* What a handler can ask of a request, and how it answers. Runs on the handler's thread. */
#include "http/content.h"
#include "http/negotiate.h"
#include "http/request.h"
#include "pmu/base/json_writer.h"

struct parameter_search {
    size_t to_skip;
    const char *name, *value;
};

static enum MHD_Result visit_parameter(void *self, enum MHD_ValueKind kind, const char *name,
                                       const char *value)
{
    (void)kind;
    struct parameter_search *search = self;
    bool is_empty = !*name && !value; /* Between two "&". */
    if (is_empty || search->to_skip-- > 0)
        return MHD_YES;
    search->name = name;
    search->value = value ?: "";
    return MHD_NO;
}

bool http_request_parameter(const struct http_request *request, size_t index, const char **name,
                            const char **value)
{
    struct parameter_search search = {.to_skip = index};
    MHD_get_connection_values(request->connection, MHD_GET_ARGUMENT_KIND, visit_parameter, &search);
    if (!search.name)
        return false;
    *name = search.name;
    *value = search.value;
    return true;
}

struct header_search {
    const char *name;
    char *end;
    char list[HTTP_MAX_HEAD_SIZE];
};

static enum MHD_Result visit_header(void *self, enum MHD_ValueKind kind, const char *name,
                                    const char *value)
{
    (void)kind;
    struct header_search *search = self;
    size_t room = search->list + sizeof(search->list) - search->end;
    if (!strcasecmp(name, search->name) && value && strlen(value) + sizeof(",") <= room)
        search->end = stpcpy(stpcpy(search->end, value), ",");
    return MHD_YES;
}

/* A list may be spread over several header lines. NULL if there is none. */
static const char *list_header(const struct http_request *request, const char *name,
                               struct header_search *search)
{
    search->name = name;
    search->end = search->list;
    MHD_get_connection_values(request->connection, MHD_HEADER_KIND, visit_header, search);
    return search->end > search->list ? search->list : NULL;
}

size_t http_negotiate(const struct http_request *request, const char *const *types, size_t count)
{
    struct header_search search;
    return http_preferred_type(list_header(request, "Accept", &search), types, count);
}

static void set_reply(struct http_request *request, unsigned status, struct http_content *content)
{
    struct header_search search;
    http_content_release(request->content);
    request->status = status;
    request->content = content;
    request->gzip = content &&
                    http_prefers_gzip(list_header(request, "Accept-Encoding", &search)) &&
                    http_content_compress(content);
}

void http_reply(struct http_request *request, unsigned status, struct http_content *content)
{
    if (content)
        set_reply(request, status, http_content_hold(content));
    else
        http_reply_error(request, MHD_HTTP_INTERNAL_SERVER_ERROR, "out of memory");
}

const char *http_error_body(const struct http_request *request, const char *line,
                            struct buffer *body)
{
    if (!request->is_api) {
        buffer_printf(body, "%s\n", line);
        return "text/plain; charset=utf-8";
    }
    json_open(body, NULL, '{');
    json_put_text(body, "error", line);
    json_close(body, '}');
    buffer_puts(body, "\n");
    return "application/json";
}

void http_reply_error(struct http_request *request, unsigned status, const char *format, ...)
{
    char message[1024], line[sizeof(message) * sizeof("%XX")], *end = line;
    FORMAT_ARGUMENTS(message, format);
    /* It may quote the URL, so what isn't printable ASCII is written as in one. */
    *end = '\0';
    for (const unsigned char *at = (const unsigned char *)message; *at; at++)
        end += sprintf(end, *at >= ' ' && *at <= '~' ? "%c" : "%%%02X", *at);

    struct buffer body = {0};
    const char *type = http_error_body(request, line, &body);
    size_t size = body.size;
    set_reply(request, status, http_content_new(type, buffer_take(&body), size));
}

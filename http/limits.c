#include "http/limits.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>

#include "http/state.h"

static void refuse(struct http_client *client)
{
    static const char cause[] = "the URL and headers take more than 8192 bytes or 256 fields";
    _Static_assert(HTTP_MAX_HEAD_SIZE == 8192 && HTTP_MAX_FIELDS == 256, "update the message");
    const struct http_headers *headers = &client->request.server->config->headers;
    AUTO(buffer_free) struct buffer body = {0}, reply = {0};
    const char *type = http_error_body(&client->request, cause, &body);
    buffer_printf(&reply,
                  "HTTP/1.1 431 Request Header Fields Too Large\r\nConnection: close\r\n"
                  "Content-Type: %s\r\nContent-Length: %zu\r\n",
                  type, body.size);
    for (size_t i = 0; i < headers->count; i++)
        buffer_printf(&reply, "%s: %s\r\n", headers->list[i].name, headers->list[i].value);
    buffer_printf(&reply, "\r\n%s", buffer_text(&body));
    http_warn_of_client(client, "refused", cause);
    http_connection_refuse(client, buffer_text(&reply));
}

static void check(struct http_client *client, size_t bytes, size_t fields)
{
    if (!client->is_refused && (bytes > HTTP_MAX_HEAD_SIZE || fields > HTTP_MAX_FIELDS))
        refuse(client);
}

void http_limits_check_url(struct http_client *client, const char *url)
{
    size_t parameters = 0;
    for (const char *at = strchr(url, '?'); at; at = strchr(at + 1, '&'))
        parameters++;
    client->request.url_size = strlen(url);
    check(client, client->request.url_size, parameters);
}

static size_t count_fields(const struct http_client *client)
{
    int count = MHD_get_connection_values(client->request.connection,
                                          MHD_HEADER_KIND | MHD_COOKIE_KIND | MHD_GET_ARGUMENT_KIND,
                                          NULL, NULL);
    return MAX(count, 0);
}

static enum MHD_Result add_size(void *total, enum MHD_ValueKind kind, const char *name,
                                const char *value)
{
    (void)kind;
    *(size_t *)total += strlen(name) + strlen(": \r\n") + strlen(value ?: "");
    return MHD_YES;
}

/* Of the URL and the header lines so far. The library's own figure is wrong in version 0.9.72. */
static size_t head_size(const struct http_request *request)
{
    size_t size = request->url_size + strlen("GET  HTTP/1.1\r\n\r\n");
    MHD_get_connection_values(request->connection, MHD_HEADER_KIND, add_size, &size);
    return size;
}

/* How much libmicrohttpd has read from the connection, or 0 if that can't be told. */
static uint64_t bytes_read(const struct http_client *client)
{
    if (client->stream)
        return http_tls_stream_bytes_relayed(client->stream);
    struct tcp_info info = {0};
    int unread;
    if (getsockopt(client->fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof(info)}) < 0 ||
        ioctl(client->fd, FIONREAD, &unread) < 0)
        return 0;
    return info.tcpi_bytes_received - MIN(info.tcpi_bytes_received, (uint64_t)unread);
}

/* The library shows only whole header lines, so the bytes that it reads are counted as well. */
static void check_unfinished(struct http_client *client)
{
    struct http_request *request = &client->request;
    uint64_t total = bytes_read(client), bytes = head_size(request);
    if (!request->bytes_before)
        request->bytes_before = total;
    uint64_t since = total - MIN(total, request->bytes_before);
    check(client, MAX(bytes, since), count_fields(client));
}

void http_limits_check_unfinished(struct http_clients *clients)
{
    for (unsigned i = 0; clients->in_state[HTTP_READING] && i < clients->limit; i++) {
        struct http_client *client = &clients->slots[i];
        if (client->state == HTTP_READING && client->has_request_line && !client->is_answered &&
            !client->request.has_head)
            check_unfinished(client);
    }
}

void http_limits_check_head(struct http_client *client)
{
    client->request.has_head = true;
    check(client, head_size(&client->request), count_fields(client));
}

bool http_rate_allows(struct http_rate_limiter *limiter, struct http_rate_limit limit,
                      int64_t now_ms)
{
    double earned = (double)(now_ms - limiter->at_ms) * NS_PER_MS / (double)limit.interval_ns;
    limiter->taken = MAX(MIN(limiter->taken, limit.burst) - earned, 0);
    limiter->at_ms = now_ms;
    if (limiter->taken + 1 > limit.burst)
        return false;
    limiter->taken++;
    return true;
}

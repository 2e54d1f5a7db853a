#include "http/request.h"

#include "http/state.h"

/* NULL if the client was cut before libmicrohttpd announced its connection. */
static struct http_client *client_of(struct MHD_Connection *connection)
{
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT);
    return info ? info->socket_context : NULL;
}

/* A client may name the whole URL, as it would to a proxy. */
static const char *path_of(const char *target)
{
    const char *scheme_end = *target == '/' ? NULL : strstr(target, "://");
    if (!scheme_end)
        return target;
    return strchr(scheme_end + 3, '/') ?: "/";
}

void *http_request_begin(void *self, const char *url, struct MHD_Connection *connection)
{
    struct http_server *server = self;
    struct http_client *client = client_of(connection);
    if (!client || !url)
        return NULL;
    server->requests++;
    http_client_enter(&server->clients, client, HTTP_READING);
    client->has_request_line = true;
    client->is_answered = client->is_refused;
    client->request.has_nul = strstr(url, "%00");
    client->request.is_api = starts_with(path_of(url), "/api/");
    http_limits_check_url(client, url);
    return NULL;
}

void http_request_end(void *self, struct MHD_Connection *connection, void **visited,
                      enum MHD_RequestTerminationCode reason)
{
    (void)visited, (void)reason;
    struct http_server *server = self;
    struct http_client *client = client_of(connection);
    server->requests++;
    if (client)
        http_client_end_request(&server->clients, client);
}

/* Sets the route, or replies with an error. */
static void find_route(struct http_request *request, const char *method)
{
    const struct http_options *options = &request->server->options;
    const struct http_route *route = NULL;
    for (size_t i = 0; !route && i < options->n_routes; i++)
        if (!strcmp(options->routes[i].path, request->path))
            route = &options->routes[i];

    if (request->has_nul)
        http_reply_error(request, MHD_HTTP_BAD_REQUEST, "the URL contains %%00");
    else if (!route)
        http_reply_error(request, MHD_HTTP_NOT_FOUND, "nothing is served at %.200s", request->path);
    else if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
        http_reply_error(request, MHD_HTTP_METHOD_NOT_ALLOWED,
                         "the method %.20s is not allowed; use GET or HEAD", method);
    else
        request->route = route;
}

void http_request_run_handler(struct http_request *request)
{
    request->route->handle(request->server->options.context, request);
    if (!request->status)
        http_reply_error(request, MHD_HTTP_INTERNAL_SERVER_ERROR, "the handler gave no reply");
}

static void add_header(struct http_headers *headers, const char *name, const char *value)
{
    headers->list[headers->count++] = (struct http_header){name, value};
    headers->id = 0;
}

static enum MHD_Result send_reply(struct http_client *client)
{
    struct http_request *request = &client->request;
    client->is_answered = true;
    if (!request->content)
        return MHD_NO;
    const struct http_config *config = request->server->config;
    struct http_headers headers = config->headers;
    if (request->status == MHD_HTTP_UNAUTHORIZED)
        add_header(&headers, "WWW-Authenticate", "Basic realm=\"metrics\", charset=\"UTF-8\"");
    /* Only a new handshake can take up a reloaded certificate or cipher. */
    if (client->session_config && client->session_config != config)
        add_header(&headers, "Connection", "close");
    if (request->status == MHD_HTTP_METHOD_NOT_ALLOWED)
        add_header(&headers, "Allow", "GET, HEAD");
    http_client_begin_reply(&request->server->clients, client);
    return http_content_queue(request->content, request->connection, request->status, request->gzip,
                              &headers);
}

/* A request that waits for a job comes back here, but counts once. */
static void apply_rate_limit(struct http_client *client)
{
    struct http_request *request = &client->request;
    struct http_server *server = request->server;
    if (request->is_counted || !server->config->rate_limit.interval_ns)
        return;
    request->is_counted = true;
    if (http_rate_allows(&server->rate_limiter, server->config->rate_limit, http_now_ms()))
        return;
    static const char cause[] = "more requests have come than rate_limit allows";
    http_warn_of_client(client, "refused", cause);
    http_reply_error(request, MHD_HTTP_TOO_MANY_REQUESTS, cause);
}

static enum http_job_kind lane_of(const struct http_request *request)
{
    const struct http_route *route = request->route;
    bool is_dear = route->is_dear && route->is_dear(request->server->options.context, request);
    return is_dear ? HTTP_JOB_DEAR_HANDLER : HTTP_JOB_CHEAP_HANDLER;
}

static enum MHD_Result answer(struct http_client *client, const char *method)
{
    struct http_request *request = &client->request;
    if (!http_access_admits(client)) {
        http_client_cut(&request->server->clients, client);
        return MHD_NO;
    }
    apply_rate_limit(client);
    if (!request->status && http_access_authorize(request))
        find_route(request, method);
    if (request->status)
        return send_reply(client);
    if (!request->route)
        return http_jobs_enqueue(client, HTTP_JOB_PASSWORD);
    if (request->route->slow)
        return http_jobs_enqueue(client, lane_of(request));
    if (request->server->clients.replies_to_drop) {
        /* Their bodies are freed on the next run; until then no new one may be rendered. */
        MHD_suspend_connection(request->connection);
        http_client_resume(&request->server->clients, client);
        return MHD_YES;
    }
    http_request_run_handler(request);
    return send_reply(client);
}

enum MHD_Result http_request_advance(void *self, struct MHD_Connection *connection,
                                     const char *path, const char *method, const char *version,
                                     const char *upload, size_t *upload_size, void **visited)
{
    (void)upload;
    struct http_client *client = client_of(connection);
    if (!client || client->state == HTTP_CLOSING)
        return MHD_NO;
    if (!*visited)
        http_limits_check_head(client);
    if (client->is_refused)
        return MHD_NO;
    /* A reply on the first call would end keep-alive. A body is read and thrown away. */
    if (!*visited || *upload_size) {
        *visited = self;
        *upload_size = 0;
        return MHD_YES;
    }
    client->request.path = path_of(path);
    if (!starts_with(version, "HTTP/1."))
        http_reply_error(&client->request, MHD_HTTP_HTTP_VERSION_NOT_SUPPORTED, "use HTTP/1.1");
    return answer(client, method);
}

#include "http/access.h"

#include "http/state.h"

struct http_config *http_access_config(struct http_server *server)
{
    if (!server->next_config)
        return server->config;
    struct http_config *old = server->config, *new = atomic_exchange(&server->next_config, NULL);
    if (new->users && old->users)
        http_users_inherit(new->users, old->users);
    http_config_release(old);
    return server->config = new;
}

bool http_access_admits(struct http_client *client)
{
    const struct http_config *config = http_access_config(client->request.server);
    if (!config->tls || client->admitted_by == config->headers.id)
        return true;
    if (!client->stream)
        return false;
    const char *refusal = http_tls_refusal(config->tls, http_tls_stream_session(client->stream));
    if (refusal)
        http_warn_of_client(client, "refused", refusal);
    else
        client->admitted_by = config->headers.id;
    return !refusal;
}

static const char *credentials_of(const struct http_request *request)
{
    return MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, "Authorization");
}

static void ask_for_password(struct http_request *request)
{
    http_reply_error(request, MHD_HTTP_UNAUTHORIZED, "a valid user name and password are needed");
}

bool http_access_authorize(struct http_request *request)
{
    const struct http_users *users = http_access_config(request->server)->users;
    if (!users || request->is_authorized)
        return true;
    const char *credentials = credentials_of(request);
    if (!credentials) {
        ask_for_password(request);
        return false;
    }
    return request->is_authorized = http_users_recall(users, credentials);
}

void http_access_begin_check(struct http_request *request)
{
    request->checked_against = http_config_hold(request->server->config);
}

void http_access_check(struct http_request *request)
{
    request->user = http_users_verify(request->checked_against->users, credentials_of(request));
}

void http_access_end_check(struct http_client *client)
{
    struct http_request *request = &client->request;
    struct http_users *users = http_access_config(request->server)->users;
    if (!request->user && !request->status) {
        http_warn_of_client(client, "refused", "its user name or password is wrong");
        ask_for_password(request);
    }
    if (request->user && users)
        request->is_authorized = http_users_remember(users, request->user, credentials_of(request));
    http_config_release(request->checked_against);
    request->checked_against = NULL;
    request->user = NULL;
}

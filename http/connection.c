#include "http/connection.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "http/state.h"

/* Registers the client's socket, or changes what is awaited on it. */
static int watch_socket(struct http_client *client, uint32_t events)
{
    events |= EPOLLHUP; /* It is reported anyway, and tells a registered socket from another. */
    if (events == client->watched)
        return 0;
    int operation = client->watched ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
    int rc = http_loop_watch_client(client, operation, client->fd, events);
    if (rc == 0)
        client->watched = events;
    return rc;
}

static void unwatch_socket(struct http_client *client)
{
    if (client->watched)
        http_loop_watch_client(client, EPOLL_CTL_DEL, client->fd, 0);
    client->watched = 0;
}

/* A job's request can't be cut; libmicrohttpd closes that one when it tries to reply. */
static void drop(struct http_client *client)
{
    unwatch_socket(client);
    if (client->state != HTTP_WORKING)
        http_client_cut(&client->request.server->clients, client);
}

/* Returns 0 or -errno. libmicrohttpd takes `fd` in either case, and may announce the connection at
 * once, on a later run or, if it runs out of memory, never. */
static int hand_over(struct http_client *client, int fd, const struct http_address *peer)
{
    struct http_clients *clients = &client->request.server->clients;
    for (unsigned i = 0; i < clients->limit; i++)
        if (clients->slots[i].unannounced_fd == fd)
            clients->slots[i].unannounced_fd = -1;
    client->unannounced_fd = fd;
    clients->needs_run = true;
    if (!MHD_add_connection(client->request.server->daemon, fd,
                            (const struct sockaddr *)&peer->socket, peer->size))
        return -ENOMEM;
    return 0;
}

static bool admits(void *client)
{
    return http_access_admits(client);
}

static int start_tls(struct http_client *client, struct http_config *config)
{
    setsockopt(client->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    client->session_config = http_config_hold(config);
    client->stream = http_tls_stream_new(config->tls, client->fd, admits, client);
    return client->stream ? watch_socket(client, EPOLLIN) : -ENOMEM;
}

static int start_plain(struct http_client *client)
{
    int copy = fcntl(client->fd, F_DUPFD_CLOEXEC, 0);
    return copy < 0 ? -errno : hand_over(client, copy, &client->peer);
}

int http_connection_open(struct http_server *server, int fd, const struct http_address *peer,
                         struct http_client **out)
{
    struct http_config *config = http_access_config(server);
    struct http_client *client = http_clients_add(&server->clients, fd);
    client->peer = *peer;
    client->request.server = server;
    int rc = config->tls ? start_tls(client, config) : start_plain(client);
    if (rc < 0)
        drop(client);
    *out = client;
    return rc;
}

static void discard_input(struct http_client *client)
{
    char bytes[16384];
    ssize_t got = recv(client->fd, bytes, sizeof(bytes), 0);
    if (got == 0 || (got < 0 && errno != EAGAIN) || watch_socket(client, EPOLLIN) < 0)
        drop(client);
}

/* Closing a socket with unread input resets it, and the client may then lose its reply. So the
 * socket lingers until the client hangs up. */
static void end_output(struct http_client *client)
{
    http_tls_stream_free(client->stream);
    client->stream = NULL;
    shutdown(client->fd, SHUT_WR);
    if (!client->request.connection)
        http_client_enter(&client->request.server->clients, client, HTTP_LINGERING);
    discard_input(client);
}

static int start_relay(struct http_client *client)
{
    const struct http_address local = {.socket.ss_family = AF_UNIX, .size = sizeof(sa_family_t)};
    int plain_end = http_tls_stream_open_pair(client->stream);
    int rc = plain_end < 0 ? plain_end : hand_over(client, plain_end, &local);
    if (rc < 0)
        return rc;
    return http_loop_watch_client(client, EPOLL_CTL_ADD, http_tls_stream_pair(client->stream),
                                  EPOLLIN | EPOLLOUT | EPOLLET);
}

/* False if the connection can't go on. */
static bool advance_handshake(struct http_client *client)
{
    const char *cause;
    int rc = http_tls_stream_handshake(client->stream, &cause);
    if (cause)
        http_warn_of_client(client, "TLS handshake failed with", cause);
    if (rc < 0)
        return rc == -EAGAIN;
    rc = start_relay(client);
    if (rc < 0)
        http_warn_of_accept(client->request.server, -rc);
    return rc == 0;
}

void http_connection_handle(struct http_client *client, uint32_t events)
{
    if (client->state == HTTP_UNUSED || client->state == HTTP_CLOSING)
        return;
    struct http_tls_stream *stream = client->stream;
    if (!stream) {
        if (client->watched)
            discard_input(client);
        return;
    }
    bool goes_on;
    if (http_tls_stream_pair(stream) < 0)
        goes_on = advance_handshake(client);
    else
        goes_on = http_tls_stream_relay(stream, events & EPOLLIN);
    if (!goes_on || events & (EPOLLHUP | EPOLLERR) ||
        watch_socket(client, http_tls_stream_events(stream)) < 0)
        end_output(client);
}

static bool has_hung_up(const struct http_client *client)
{
    if (client->session_config && (!client->stream || http_tls_stream_has_ended(client->stream)))
        return true;
    return poll(&(struct pollfd){client->fd, POLLRDHUP}, 1, 0) == 1;
}

static void on_closed(struct http_clients *clients, struct http_client *client)
{
    bool is_cut = client->state == HTTP_CLOSING;
    /* libmicrohttpd refuses by itself what it can't parse. */
    if (!is_cut && !client->is_answered && (client->has_request_line || !has_hung_up(client)))
        http_warn_of_client(client, "refused", "its request is malformed, too large or unfinished");
    http_client_end_request(clients, client);
    client->request.connection = NULL;
    http_client_enter(clients, client, HTTP_LINGERING);
    if (!is_cut && !client->stream)
        end_output(client);
}

void http_connection_notify(void *self, struct MHD_Connection *connection, void **context,
                            enum MHD_ConnectionNotificationCode event)
{
    struct http_clients *clients = &((struct http_server *)self)->clients;
    if (event == MHD_CONNECTION_NOTIFY_CLOSED) {
        if (*context)
            on_closed(clients, *context);
        return;
    }
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD);
    *context = NULL; /* If its client was cut meanwhile, it reads to the end and closes. */
    for (unsigned i = 0; info && i < clients->limit; i++) {
        struct http_client *client = &clients->slots[i];
        if (client->state != HTTP_UNUSED && client->unannounced_fd == info->connect_fd) {
            client->unannounced_fd = -1;
            client->request.connection = connection;
            *context = client;
        }
    }
}

void http_connection_refuse(struct http_client *client, const char *reply)
{
    client->is_answered = client->is_refused = true;
    if (client->stream) {
        http_tls_stream_finish(client->stream, reply);
        return;
    }
    send(client->fd, reply, strlen(reply), MSG_NOSIGNAL);
    shutdown(client->fd, SHUT_WR);
}

void http_connections_reap(struct http_server *server)
{
    struct http_clients *clients = &server->clients;
    for (unsigned i = 0; clients->in_state[HTTP_CLOSING] && i < clients->limit; i++) {
        struct http_client *client = &clients->slots[i];
        if (client->state != HTTP_CLOSING)
            continue;
        unwatch_socket(client);
        http_tls_stream_free(client->stream);
        client->stream = NULL;
        if (client->request.connection)
            continue;
        close(client->fd);
        http_config_release(client->session_config);
        http_client_enter(clients, client, HTTP_UNUSED);
    }
}

/* The server's thread: it waits, lets libmicrohttpd run, and decides who is let in. */
#include <limits.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "http/state.h"

#define RETRY_MS 100 /* Between tries to let a waiting client in. */

/* Left alone, the kernel would buffer megabytes for each client that doesn't read. */
#define MAX_UNSENT_BYTES (256 << 10)

/* With this the kernel takes in about 16 KiB, so libmicrohttpd gets no more than that between two
 * checks of a request's size. */
#define RECEIVE_BUFFER 8192

#define MAX_EVENTS 64

/* What can wake the thread. Lower numbers are listeners. Each client has two: one for its socket,
 * then one for its TLS stream's pair. */
enum { DAEMON = HTTP_MAX_LISTENERS, WAKE, FIRST_CLIENT };
#define SOURCE(number) (UINT64_C(1) << (number))

struct loop {
    struct http_server *server;
    int64_t waiting_since_ms[HTTP_MAX_LISTENERS]; /* Of the first client in each queue, or 0. */
    size_t next_listener;                         /* Listeners are served in turn. */
    int64_t retry_ms; /* Until when the listeners are not watched, or HTTP_NEVER if they are. */
};

static int watch(const struct http_server *server, int operation, int fd, unsigned source,
                 uint32_t events)
{
    struct epoll_event event = {.events = events, .data.u32 = source};
    return epoll_ctl(server->epoll_fd, operation, fd, &event) < 0 ? -errno : 0;
}

int http_loop_watch_client(const struct http_client *client, int operation, int fd, uint32_t events)
{
    const struct http_server *server = client->request.server;
    unsigned source = FIRST_CLIENT + 2 * (client - server->clients.slots) + (fd != client->fd);
    return watch(server, operation, fd, source, events);
}

/* Connections inherit these from their listener. They don't apply to a Unix socket. */
static void bound_kernel_buffers(int fd, unsigned timeout_ms)
{
    setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){RECEIVE_BUFFER}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){MAX_UNSENT_BYTES}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &timeout_ms, sizeof(timeout_ms));
}

int http_loop_prepare(struct http_server *server)
{
    const union MHD_DaemonInfo *info =
        MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD);
    int rc = info ? watch(server, EPOLL_CTL_ADD, info->epoll_fd, DAEMON, EPOLLIN) : -ENOTSUP;
    rc = rc ?: watch(server, EPOLL_CTL_ADD, server->wake_fd, WAKE, EPOLLIN);
    for (size_t i = 0; rc == 0 && i < server->listeners.count; i++) {
        bound_kernel_buffers(server->listeners.fds[i], server->clients.timeouts.request);
        rc = watch(server, EPOLL_CTL_ADD, server->listeners.fds[i], i, EPOLLIN);
    }
    return rc;
}

/* A listener stays ready while a client waits, so watching it without accepting would spin. */
static void watch_listeners(struct loop *loop, bool on)
{
    const struct http_listeners *listeners = &loop->server->listeners;
    for (size_t i = 0; i < listeners->count; i++)
        watch(loop->server, EPOLL_CTL_MOD, listeners->fds[i], i, on ? EPOLLIN : 0);
    loop->retry_ms = on ? HTTP_NEVER : http_now_ms() + RETRY_MS;
}

/* Returns 0 or -errno. */
static int accept_client(struct loop *loop, size_t listener)
{
    struct http_server *server = loop->server;
    struct http_address peer = {.size = sizeof(peer.socket)};
    int fd = accept4(server->listeners.fds[listener], (struct sockaddr *)&peer.socket, &peer.size,
                     SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0)
        return errno == EAGAIN || errno == ECONNABORTED || errno == EINTR ? 0 : -errno;
    struct http_client *client;
    int rc = http_connection_open(server, fd, &peer, &client);
    /* The next client in the queue has waited no longer than this one. */
    loop->waiting_since_ms[listener] = client->progress_ms;
    return rc;
}

static void make_room(struct loop *loop, int64_t waited_ms)
{
    static const char cause[] =
        "HTTP connections are in use; closing stalled and idle ones to make room";
    struct http_clients *clients = &loop->server->clients;
    if (clients->in_state[HTTP_CLOSING] || !http_clients_evict(clients, waited_ms))
        watch_listeners(loop, false);
    else if (http_may_warn(&loop->server->warnings, cause))
        http_log(&loop->server->options, true, "all %u %s",
                 clients->limit - clients->in_state[HTTP_UNUSED], cause);
}

/* Accepts one client a round, so that each has been read before a later one can displace it. */
static void admit(struct loop *loop, uint64_t ready)
{
    struct http_server *server = loop->server;
    size_t count = server->listeners.count, chosen = count;
    int64_t now = ready & (SOURCE(count) - 1) ? http_now_ms() : 0, earliest = now;
    for (size_t turn = 0; turn < count; turn++) {
        size_t i = (loop->next_listener + turn) % count;
        int64_t *since = &loop->waiting_since_ms[i];
        if (!(ready & SOURCE(i))) {
            *since = 0;
            continue;
        }
        if (!*since)
            *since = now;
        earliest = MIN(earliest, *since);
        if (chosen == count)
            chosen = i;
    }
    if (chosen == count)
        return;
    if (server->clients.in_state[HTTP_UNUSED]) {
        loop->next_listener = chosen + 1;
        int rc = accept_client(loop, chosen);
        if (rc == 0)
            return;
        http_warn_of_accept(server, -rc);
    }
    make_room(loop, now - earliest);
}

static int timeout_ms(const struct loop *loop)
{
    const struct http_server *server = loop->server;
    if (server->clients.needs_run)
        return 0;
    int64_t due = http_clients_due_ms(&server->clients);
    due = MIN(due, MIN(loop->retry_ms, server->reloader.due_ms));
    int64_t left = due == HTTP_NEVER ? INT_MAX : due - http_now_ms();
    MHD_UNSIGNED_LONG_LONG library_ms;
    if (MHD_get_timeout(server->daemon, &library_ms))
        left = MIN(left, (int64_t)MIN(library_ms, INT_MAX));
    return left >= INT_MAX ? -1 : (int)MAX(left, 0);
}

/* Serves the clients' events, and returns the set of the other sources that are ready. A client's
 * event counts as one for the daemon. */
static uint64_t wait_for_sources(const struct loop *loop)
{
    struct epoll_event events[MAX_EVENTS];
    uint64_t ready = 0;
    int count = epoll_wait(loop->server->epoll_fd, events, MAX_EVENTS, timeout_ms(loop));
    for (int i = 0; i < count; i++) {
        unsigned source = events[i].data.u32;
        if (source < FIRST_CLIENT) {
            ready |= SOURCE(source);
            continue;
        }
        struct http_client *client = &loop->server->clients.slots[(source - FIRST_CLIENT) / 2];
        bool is_socket = (source - FIRST_CLIENT) % 2 == 0;
        http_connection_handle(client, is_socket ? events[i].events : 0);
        if (is_socket)
            ready |= SOURCE(DAEMON);
    }
    return ready;
}

static void run_once(struct loop *loop)
{
    struct http_server *server = loop->server;
    unsigned unused = server->clients.in_state[HTTP_UNUSED];
    uint64_t ready = wait_for_sources(loop), requests = server->requests;
    if (ready & SOURCE(WAKE))
        eventfd_read(server->wake_fd, &(eventfd_t){0});

    server->clients.needs_run = false;
    MHD_run(server->daemon);
    if (ready & SOURCE(DAEMON) && server->requests == requests)
        http_clients_note_partial_input(&server->clients);
    http_limits_check_unfinished(&server->clients);
    http_jobs_update(server);
    http_clients_expire(&server->clients);
    http_connections_reap(server);
    http_reloader_poll(server);

    if (loop->retry_ms == HTTP_NEVER)
        admit(loop, ready);
    else if (server->clients.in_state[HTTP_UNUSED] > unused || http_now_ms() >= loop->retry_ms)
        watch_listeners(loop, true);
}

void *http_loop_run(void *self)
{
    struct loop loop = {.server = self, .retry_ms = HTTP_NEVER};
    while (!loop.server->is_stopping)
        run_once(&loop);
    http_jobs_stop(loop.server);
    return NULL;
}

/* Starting and stopping. */
#include "http/server.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "http/state.h"
#include "pmu/base/file.h"

#define MAX_CONNECTIONS 256u
#define OWN_DESCRIPTORS 4 /* An epoll and an eventfd here, and the same in libmicrohttpd. */

static struct MHD_Daemon *start_daemon(struct http_server *server)
{
    unsigned flags = MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME;
    /* The slots set the limit. The library may still hold connections whose slots are free. */
    /* clang-format off */
    return MHD_start_daemon(flags, 0, NULL, NULL, http_request_advance, server,
                            MHD_OPTION_CONNECTION_LIMIT, 2 * MAX_CONNECTIONS,
                            MHD_OPTION_CONNECTION_MEMORY_LIMIT, HTTP_CONNECTION_MEMORY,
                            MHD_OPTION_NOTIFY_CONNECTION, http_connection_notify, server,
                            MHD_OPTION_URI_LOG_CALLBACK, http_request_begin, server,
                            MHD_OPTION_NOTIFY_COMPLETED, http_request_end, server,
                            MHD_OPTION_END);
    /* clang-format on */
}

/* The program handles signals itself, so the server's threads block them all. */
static int start_thread(struct http_server *server)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int code = pthread_create(&server->thread, NULL, http_loop_run, server);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return -code;
}

static int start_serving(struct http_server *server)
{
    unsigned descriptors = server->options.descriptors;
    unsigned taken = server->listeners.count + OWN_DESCRIPTORS;
    unsigned each = server->uses_tls ? 3 : 2; /* The socket, and a pair or a copy. */
    unsigned limit = MIN((MAX(descriptors, taken + each) - taken) / each, MAX_CONNECTIONS);
    if (!http_clients_init(&server->clients, limit, server->options.timeouts))
        return -ENOMEM;
    server->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (server->epoll_fd < 0)
        return -errno;
    server->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (server->wake_fd < 0)
        return -errno;
    server->daemon = start_daemon(server);
    if (!server->daemon)
        return errno == EMFILE || errno == ENFILE ? -errno : -ENOMEM;
    int rc = http_loop_prepare(server);
    return rc < 0 ? rc : start_thread(server);
}

static void log_listeners(const struct http_server *server)
{
    for (size_t i = 0; i < server->listeners.count; i++) {
        struct http_address address = {.size = sizeof(address.socket)};
        char text[160];
        getsockname(server->listeners.fds[i], (struct sockaddr *)&address.socket, &address.size);
        http_address_format(&address, text, sizeof(text));
        http_log(&server->options, false, "listening on http%s://%s", server->uses_tls ? "s" : "",
                 text);
    }
}

static void free_server(struct http_server *server)
{
    http_listeners_close(&server->listeners);
    if (server->daemon)
        MHD_stop_daemon(server->daemon);
    http_connections_reap(server);
    file_close(&server->epoll_fd);
    file_close(&server->wake_fd);
    free(server->clients.slots);
    http_config_release(server->config);
    http_config_release(server->next_config);
    pthread_mutex_destroy(&server->reloader.lock);
    free(server);
}

static int set_up(struct http_server *server, struct error *err)
{
    int rc = http_reloader_start(server, err);
    rc = rc ?: http_listeners_open(&server->listeners, &server->options, err);
    if (rc < 0)
        return rc;
    rc = start_serving(server);
    if (rc < 0)
        return error_system(err, -rc, http_socket_remedy(-rc), "cannot start the HTTP server");
    return 0;
}

int http_server_start(const struct http_options *options, struct http_server **out,
                      struct error *err)
{
    struct http_server *server = calloc(1, sizeof(*server));
    if (!server)
        return error_no_memory(err);
    server->options = *options;
    server->epoll_fd = server->wake_fd = -1;
    pthread_mutex_init(&server->reloader.lock, NULL);
    int rc = set_up(server, err);
    if (rc < 0) {
        free_server(server);
        return rc;
    }
    log_listeners(server);
    *out = server;
    return 0;
}

void http_server_stop(struct http_server *server)
{
    if (!server)
        return;
    server->is_stopping = true;
    eventfd_write(server->wake_fd, 1);
    pthread_join(server->thread, NULL);
    free_server(server);
}

/* The state of a running server. Only the server's thread touches it, except as noted. */
#pragma once

#include "http/access.h"
#include "http/clients.h"
#include "http/connection.h"
#include "http/job.h"
#include "http/limits.h"
#include "http/listener.h"
#include "http/log.h"
#include "http/reload.h"

struct http_server {
    /* Constant while the thread runs. */
    struct http_options options;
    struct http_listeners listeners;
    struct MHD_Daemon *daemon;
    int epoll_fd, wake_fd;
    pthread_t thread;
    bool uses_tls;

    atomic_bool is_stopping;                   /* Set by http_server_stop(). */
    _Atomic(struct http_config *) next_config; /* Left by a reload. */
    struct http_reloader reloader;

    struct http_config *config;
    struct http_warnings warnings;
    struct http_rate_limiter rate_limiter;
    struct http_clients clients;
    struct http_job jobs[HTTP_N_JOB_KINDS];
    uint64_t requests; /* Counts each begin and end. */
};

/* Registers what the thread waits for. Returns 0 or -errno. */
int http_loop_prepare(struct http_server *server);

/* epoll_ctl() for a client's socket, or its TLS stream's pair. Returns 0 or -errno. */
int http_loop_watch_client(const struct http_client *client, int operation, int fd,
                           uint32_t events);

/* The server's thread. It returns when `is_stopping` is set and `wake_fd` signalled. */
void *http_loop_run(void *self);

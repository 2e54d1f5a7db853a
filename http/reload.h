/* Reading the web config again: on request, or when one of its files has changed. */
#pragma once

#include <pthread.h>

#include "http/config/config.h"

struct http_reloader {
    pthread_mutex_t lock; /* Over all but `due_ms`, as reloads come from two threads. */
    struct http_sources sources;
    bool has_users;
    bool is_pending;     /* The files hold something other than the config in use. */
    bool has_complained; /* Of the files as they are now. */
    int64_t due_ms;      /* When the server's thread next looks at them. */
};

/* Reads the first config into server->config. Returns 0 or -errno. */
int http_reloader_start(struct http_server *server, struct error *err);

/* Does nothing before `due_ms`. For the server's thread. */
void http_reloader_poll(struct http_server *server);

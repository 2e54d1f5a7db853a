/* Listening sockets, from addresses or from systemd. */
#pragma once

#include <sys/socket.h>

#include "http/server.h"

#define HTTP_MAX_LISTENERS 32

struct http_address {
    struct sockaddr_storage socket;
    socklen_t size;
    bool is_any; /* No host was given: IPv6 and IPv4, or IPv4 alone where IPv6 is off. */
};

struct http_listeners {
    int fds[HTTP_MAX_LISTENERS];
    size_t count;
};

/* Resolves a host name, preferring IPv4 as node_exporter does. Returns 0 or -EINVAL. */
int http_address_parse(const char *text, struct http_address *address, struct error *err);

/* Writes "host:port", "[host]:port" or "unix:path". */
void http_address_format(const struct http_address *address, char *text, size_t size);

/* What to do about a socket that fails with this errno, or NULL. */
const char *http_socket_remedy(int code);

/* Returns 0 or -errno. Close them in either case. */
int http_listeners_open(struct http_listeners *listeners, const struct http_options *options,
                        struct error *err);

void http_listeners_close(struct http_listeners *listeners);

#include "http/listener.h"

#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/un.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "pmu/base/parse.h"

static int bad_address(const char *text, const char *cause, struct error *err)
{
    return error_set(err, EINVAL, "write :PORT, HOST:PORT or [::1]:PORT",
                     "bad listen address \"%.300s\": %s", text, cause);
}

static int resolve(const char *host, const char *port, bool is_ipv6, struct http_address *address)
{
    struct addrinfo *list, hints = {
                               .ai_family = is_ipv6 ? AF_INET6 : AF_UNSPEC,
                               .ai_socktype = SOCK_STREAM,
                               .ai_flags = AI_NUMERICSERV | (is_ipv6 ? AI_NUMERICHOST : 0),
                           };
    int rc = getaddrinfo(host, port, &hints, &list);
    if (rc)
        return rc;
    const struct addrinfo *chosen = list;
    for (const struct addrinfo *entry = list->ai_next; entry; entry = entry->ai_next)
        if (entry->ai_family == AF_INET && chosen->ai_family != AF_INET)
            chosen = entry;
    memcpy(&address->socket, chosen->ai_addr, chosen->ai_addrlen);
    address->size = chosen->ai_addrlen;
    freeaddrinfo(list);
    return 0;
}

int http_address_parse(const char *text, struct http_address *address, struct error *err)
{
    const char *colon = strrchr(text, ':');
    *address = (struct http_address){.is_any = colon == text};
    if (strstr(text, "://"))
        return bad_address(text, "it is a URL", err);
    if (!colon || strchr(colon, ']'))
        return bad_address(text, "it has no port", err);
    uint64_t port;
    if (!parse_unsigned(colon + 1, UINT16_MAX, &port))
        return bad_address(text, "the port is not a number from 0 to 65535", err);

    if (address->is_any) {
        struct sockaddr_in6 any = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
        memcpy(&address->socket, &any, address->size = sizeof(any));
        return 0;
    }
    bool is_ipv6 = text[0] == '[' && colon[-1] == ']';
    char host[NI_MAXHOST];
    snprintf(host, sizeof(host), "%.*s", (int)(colon - text) - 2 * is_ipv6, text + is_ipv6);
    if (!is_ipv6 && strpbrk(host, ":[]"))
        return bad_address(text, "an IPv6 address goes in brackets", err);
    int rc = resolve(host, colon + 1, is_ipv6, address);
    if (rc)
        return bad_address(text, is_ipv6 ? "that is no IPv6 address" : gai_strerror(rc), err);
    return 0;
}

void http_address_format(const struct http_address *address, char *text, size_t size)
{
    const struct sockaddr *generic = (const struct sockaddr *)&address->socket;
    char host[128], port[8];
    if (generic->sa_family == AF_UNIX) {
        const struct sockaddr_un *local = (const struct sockaddr_un *)generic;
        snprintf(text, size, "unix:%.*s", (int)sizeof(local->sun_path), local->sun_path);
    } else if (getnameinfo(generic, address->size, host, sizeof(host), port, sizeof(port),
                           NI_NUMERICHOST | NI_NUMERICSERV)) {
        snprintf(text, size, "unknown");
    } else {
        snprintf(text, size, generic->sa_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
    }
}

/* Returns the descriptor or -errno. */
static int listen_on(const void *address, socklen_t size)
{
    const struct sockaddr *generic = address;
    int fd = socket(generic->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -errno;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (generic->sa_family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    if (bind(fd, generic, size) == 0 && listen(fd, SOMAXCONN) == 0)
        return fd;
    int code = errno;
    close(fd);
    return -code;
}

const char *http_socket_remedy(int code)
{
    switch (code) {
    case EADDRINUSE:
        return "stop the program that has the port, or choose another";
    case EACCES:
        return "a port below 1024 needs CAP_NET_BIND_SERVICE";
    case EADDRNOTAVAIL:
        return "no interface of this machine has that address";
    case EMFILE:
        return "raise the limit on open files";
    default:
        return NULL;
    }
}

static int open_address(const char *text, struct error *err)
{
    struct http_address address;
    int rc = http_address_parse(text, &address, err);
    if (rc < 0)
        return rc;
    int fd = listen_on(&address.socket, address.size);
    if (address.is_any && (fd == -EAFNOSUPPORT || fd == -EADDRNOTAVAIL)) {
        in_port_t port = ((const struct sockaddr_in6 *)&address.socket)->sin6_port;
        struct sockaddr_in any = {.sin_family = AF_INET, .sin_port = port};
        fd = listen_on(&any, sizeof(any));
    }
    if (fd < 0)
        return error_system(err, -fd, http_socket_remedy(-fd), "cannot listen on %s", text);
    return fd;
}

static int adopt_systemd_sockets(struct http_listeners *listeners, struct error *err)
{
    int count = sd_listen_fds(false);
    if (count < 1)
        return error_set(err, ENOENT,
                         "start it through its socket unit, or give a listen address instead",
                         "systemd passed no socket to this process");
    if (count > HTTP_MAX_LISTENERS)
        return error_set(err, EINVAL, NULL, "systemd passed %d sockets (the limit is %d)", count,
                         HTTP_MAX_LISTENERS);
    for (int fd = SD_LISTEN_FDS_START; fd < SD_LISTEN_FDS_START + count; fd++) {
        if (sd_is_socket(fd, AF_UNSPEC, 0, true) <= 0 || fcntl(fd, F_SETFL, O_NONBLOCK) < 0)
            return error_set(err, ENOTSOCK, "use ListenStream= with Accept=no",
                             "descriptor %d from systemd is not a listening socket", fd);
        listeners->fds[listeners->count++] = fd;
    }
    return 0;
}

int http_check_addresses(const struct http_options *options, struct error *err)
{
    if (options->systemd_socket)
        return 0;
    if (options->n_addresses < 1 || options->n_addresses > HTTP_MAX_LISTENERS)
        return error_set(err, EINVAL, NULL, "%zu listen addresses were given (give 1 to %d)",
                         options->n_addresses, HTTP_MAX_LISTENERS);
    int rc = 0;
    struct http_address address;
    for (size_t i = 0; rc == 0 && i < options->n_addresses; i++)
        rc = http_address_parse(options->addresses[i], &address, err);
    return rc;
}

int http_listeners_open(struct http_listeners *listeners, const struct http_options *options,
                        struct error *err)
{
    listeners->count = 0;
    if (options->systemd_socket)
        return adopt_systemd_sockets(listeners, err);
    if (http_check_addresses(options, err) < 0)
        return -EINVAL;
    for (size_t i = 0; i < options->n_addresses; i++) {
        int fd = open_address(options->addresses[i], err);
        if (fd < 0)
            return fd;
        listeners->fds[listeners->count++] = fd;
    }
    return 0;
}

void http_listeners_close(struct http_listeners *listeners)
{
    while (listeners->count)
        close(listeners->fds[--listeners->count]);
}

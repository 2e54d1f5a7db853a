#include "exporter/notify.h"

#include <errno.h>
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "exporter/log.h"
#include "pmu/machine/kernel.h"

enum { NS_PER_US = 1000 };

/* Returns 0 if the variable holds no positive number. */
static int64_t number_in(const char *variable)
{
    char *end;
    long long number = strtoll(getenv(variable) ?: "", &end, 10);
    return *end ? 0 : MAX(number, 0);
}

static int64_t watchdog_period_ns(void)
{
    if (getenv("WATCHDOG_PID") && number_in("WATCHDOG_PID") != getpid())
        return 0;
    int64_t limit_us = number_in("WATCHDOG_USEC"), hour_us = 3600 * NS_PER_SECOND / NS_PER_US;
    return MIN(limit_us, hour_us) * NS_PER_US / 2;
}

static int open_socket(struct notifier *notifier, const char *path)
{
    size_t length = strlen(path);
    if (*path != '/' && *path != '@')
        return -EAFNOSUPPORT;
    if (length >= sizeof(notifier->address.sun_path))
        return -ENAMETOOLONG;
    memcpy(notifier->address.sun_path, path, length);
    if (*path == '@') /* The abstract namespace. */
        notifier->address.sun_path[0] = '\0';
    notifier->address_size = offsetof(struct sockaddr_un, sun_path) + length;

    /* It stays open, as descriptors may be short later, and unconnected, as systemd may restart. */
    notifier->fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (notifier->fd < 0)
        return -errno;
    struct timeval patience = {.tv_sec = 1};
    setsockopt(notifier->fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
    return 0;
}

static void complain(int code)
{
    log_message(LOG_LEVEL_WARN, "cannot notify systemd through NOTIFY_SOCKET: %s", strerror(code));
}

void notify_open(struct notifier *notifier)
{
    *notifier =
        (struct notifier){.fd = -1, .address.sun_family = AF_UNIX, .next_ping_ns = INT64_MAX};
    const char *path = getenv("NOTIFY_SOCKET");
    if (!path || !*path)
        return;
    int rc = open_socket(notifier, path);
    if (rc < 0)
        complain(-rc);
    else if ((notifier->period_ns = watchdog_period_ns()))
        notifier->next_ping_ns = kernel_now_ns();
}

void notify_close(struct notifier *notifier)
{
    if (notifier->fd >= 0)
        close(notifier->fd);
    notifier->fd = -1;
}

static bool tell(struct notifier *notifier, const char *state)
{
    if (notifier->fd < 0)
        return true;
    bool sent = sendto(notifier->fd, state, strlen(state), MSG_NOSIGNAL,
                       (struct sockaddr *)&notifier->address, notifier->address_size) >= 0;
    if (!sent && !notifier->failing)
        complain(errno);
    notifier->failing = !sent;
    return sent;
}

void notify_ready(struct notifier *notifier)
{
    notifier->ready = tell(notifier, "READY=1");
}

void notify_reloading(struct notifier *notifier)
{
    char state[64];
    snprintf(state, sizeof(state), "RELOADING=1\nMONOTONIC_USEC=%" PRId64,
             kernel_now_ns() / NS_PER_US);
    tell(notifier, state);
    notifier->ready = false;
}

void notify_stopping(struct notifier *notifier)
{
    tell(notifier, "STOPPING=1");
}

void notify_alive(struct notifier *notifier)
{
    if (kernel_now_ns() < notifier->next_ping_ns)
        return;
    tell(notifier, "WATCHDOG=1");
    notifier->next_ping_ns = kernel_now_ns() + notifier->period_ns;
}

/* The helper process as the symbolizer sees it. Not thread-safe. */
#pragma once

#include <sys/types.h>

#include "pmu/base/error.h"
#include "pmu/symbols/protocol.h"

struct helper_connection {
    int socket;
    int cancel;          /* An eventfd that ends every wait, or -1. Not owned. */
    int timeout_ms;      /* For one request, */
    int64_t deadline_ns; /* and for all that follow. */
    pid_t pid;           /* 0 while no helper runs. */
    size_t reply_size, reply_at;
    char reply[HELPER_MAX_REPLY + 1];
};

/* Runs this program again with `command` as its argument, and waits until it is confined. */
int helper_start(struct helper_connection *helper, const char *command, struct error *err);

/* Ends the helper, if one runs. */
void helper_stop(struct helper_connection *helper);

/* Sends a request, with `fd` unless that is negative. Returns 0; or -EINVAL and the helper's words
 * if it declines. If it crashed or took too long (-EPIPE), or the deadline came or the wait was
 * cancelled (-ETIME), it is now stopped. */
int helper_ask(struct helper_connection *helper, const struct helper_request *request, int fd,
               struct error *err);

/* The same for a request without offsets, and for one of any type. */
int helper_tell(struct helper_connection *helper, enum helper_operation operation, uint64_t key,
                int fd, struct error *err);
int helper_send(struct helper_connection *helper, const void *request, size_t size, int fd,
                struct error *err);

/* The next field of the reply, valid until the next request; "" past the last. */
const char *helper_next_field(struct helper_connection *helper);

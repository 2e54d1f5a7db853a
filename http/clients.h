/* The open connections: their deadlines, and which one gives way when room or memory is short.
 * libmicrohttpd's own timeout counts only silence, and at its limit it just stops accepting.
 * For the server's thread only. */
#pragma once

#include "http/listener.h"
#include "http/request.h"
#include "http/tls_stream.h"
#include "pmu/base/clock.h"

#define HTTP_NEVER INT64_MAX

/* The clock of all deadlines. */
static inline int64_t http_now_ms(void)
{
    return clock_ns(CLOCK_MONOTONIC) / NS_PER_MS;
}

enum http_state {
    HTTP_UNUSED,
    HTTP_IDLE, /* Kept alive between requests. */
    HTTP_READING,
    HTTP_QUEUED,  /* Suspended until a job can start. */
    HTTP_WORKING, /* Suspended while a job has the request. */
    HTTP_RESUMED,
    HTTP_REPLYING,
    HTTP_LINGERING, /* libmicrohttpd is done with it; the client has yet to hang up. */
    HTTP_CLOSING,
    HTTP_N_STATES,
};

struct http_client {
    enum http_state state;
    int fd;
    int unannounced_fd; /* What libmicrohttpd got for it and has yet to announce, or -1. */
    uint32_t watched;   /* The events for which the server's epoll has `fd`, or 0. */
    struct http_address peer;
    struct http_tls_stream *stream;     /* NULL without TLS, and once that has ended. */
    bool has_request_line, is_answered; /* Of its latest request. */
    bool is_refused;                    /* Its last reply has gone out past libmicrohttpd. */
    int64_t began_ms;                   /* When the request began, or the idle time. */
    int64_t progress_ms;                /* When the client was last seen to make progress. */
    struct http_config *session_config; /* The one that its TLS session uses, or NULL. */
    uint64_t admitted_by;               /* The last one that accepted its certificate. */
    struct http_request request;
};

struct http_clients {
    struct http_client *slots;
    unsigned limit;
    unsigned in_state[HTTP_N_STATES];
    struct http_timeouts timeouts;
    int64_t busy_due_ms, idle_due_ms; /* No deadline comes before these. */
    int64_t partial_due_ms;           /* When to look for unfinished request lines. */
    size_t reply_bytes;               /* Counts a shared body once for each client. */
    unsigned replies_to_drop;         /* Closing clients that still hold a body. */
    bool needs_run; /* A connection was added, resumed or cut since libmicrohttpd last ran. */
};

bool http_clients_init(struct http_clients *clients, unsigned limit, struct http_timeouts timeouts);

/* There must be an unused slot. */
struct http_client *http_clients_add(struct http_clients *clients, int fd);

/* A closing client can only become unused. */
void http_client_enter(struct http_clients *clients, struct http_client *client,
                       enum http_state state);

/* Counts the request's content as being sent, and cuts the oldest replies if too much is. */
void http_client_begin_reply(struct http_clients *clients, struct http_client *client);

/* Releases the request's content. */
void http_client_end_request(struct http_clients *clients, struct http_client *client);

/* Makes libmicrohttpd come back to a suspended request on its next run. */
void http_client_resume(struct http_clients *clients, struct http_client *client);

/* Makes libmicrohttpd close the connection on its next run. Not while a job has it. */
void http_client_cut(struct http_clients *clients, struct http_client *client);

/* Call it when input has arrived that was no whole request line. */
void http_clients_note_partial_input(struct http_clients *clients);

/* When http_clients_expire() has something to do, or HTTP_NEVER. */
int64_t http_clients_due_ms(const struct http_clients *clients);

void http_clients_expire(struct http_clients *clients);

/* Cuts a connection to make room for one that has waited `waited_ms`. False if none is cut. */
bool http_clients_evict(struct http_clients *clients, int64_t waited_ms);

/* Lines for the program's log. Trouble with clients is logged at a rate that they can't raise. */
#pragma once

#include "http/clients.h"

void http_log(const struct http_options *options, bool is_warning, const char *format, ...)
    PRINTF(3, 4);

/* The rest is for the server's thread only. */

/* When each cause may be logged again. Causes are told apart by their address. */
struct http_warnings {
    struct {
        const char *cause;
        int64_t next_ms;
    } recent[16];
};

/* True at most once a minute for each cause, and for 16 causes a minute in all. */
bool http_may_warn(struct http_warnings *warnings, const char *cause);

/* Logs "ACTION the client at ADDRESS: CAUSE". `cause` must be static. */
void http_warn_of_client(const struct http_client *client, const char *action, const char *cause);

/* `code` is the errno for which a connection couldn't be set up. */
void http_warn_of_accept(struct http_server *server, int code);

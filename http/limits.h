/* The limits on a request's size and on the rate of requests. For the server's thread only.
 *
 * libmicrohttpd keeps a request and the head of its reply in one pool. When a request fills that,
 * some versions close the connection with no reply, or hang. So the pool has room for any request
 * within the limits, and one beyond them is refused here as soon as that shows. */
#pragma once

#include "http/clients.h"
#include "http/config/config.h"

#define HTTP_MAX_FIELDS 256 /* Headers, query parameters and cookies together. */

/* The library reads into half of it, which two reads of 16 KiB must not fill. The other half holds
 * about 64 bytes a field, a copy of the cookies, and the head of the reply. */
#define HTTP_CONNECTION_MEMORY ((size_t)68 << 10)

/* Each refuses a request that is too large: by its URL, by the headers that have come so far, or by
 * its whole head. */
void http_limits_check_url(struct http_client *client, const char *url);
void http_limits_check_unfinished(struct http_clients *clients);
void http_limits_check_head(struct http_client *client);

/* A token bucket, which starts full as {0}. */
struct http_rate_limiter {
    double taken;
    int64_t at_ms;
};

/* The limit must have an interval. */
bool http_rate_allows(struct http_rate_limiter *limiter, struct http_rate_limit limit,
                      int64_t now_ms);

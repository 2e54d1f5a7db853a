/* Shared bodies, and the libmicrohttpd responses that are kept ready for them. Thread-safe. */
#pragma once

#include <microhttpd.h>

#include "http/server.h"

struct http_header {
    const char *name, *value;
};

struct http_headers {
    struct http_header list[8];
    size_t count;
    /* A response is built once for all header lists with the same id. With 0 it is not kept. */
    uint64_t id;
};

struct http_content *http_content_hold(struct http_content *content);

/* The size of the plain body. */
size_t http_content_size(const struct http_content *content);

/* Compresses the body unless that was done before. False if it has to go out plain. */
bool http_content_compress(struct http_content *content);

/* Queues a reply. The caller holds the content until the request has ended. `gzip` needs a
 * successful http_content_compress(). */
bool http_content_queue(struct http_content *content, struct MHD_Connection *connection,
                        unsigned status, bool gzip, const struct http_headers *headers);

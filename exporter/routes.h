/* What each path answers. */
#pragma once

#include "exporter/publisher.h"

enum { MAX_ROUTES = 16, CACHED_BODIES = 8 };

/* The context of the handlers. */
struct routes {
    const struct config *config;
    struct publisher *publisher;
    struct http_route table[MAX_ROUTES];
    size_t count;

    /* A format is rendered when first asked for, once per snapshot. */
    uint64_t serial;
    struct cached_body {
        int format;
        uint32_t collectors;
        struct http_content *content;
    } bodies[CACHED_BODIES];
    size_t n_bodies, size_hint;
};

void routes_init(struct routes *routes, const struct config *config, struct publisher *publisher);
void routes_forget_bodies(struct routes *routes); /* Frees all that the routes hold. */

/* Whether a route other than that of the metrics has this path. */
bool routes_reserve(const char *path);

/* The web config file. A config belongs to one thread at a time. */
#pragma once

#include "http/config/tls.h"
#include "http/config/users.h"
#include "http/content.h"

struct http_rate_limit {
    int64_t interval_ns; /* Between requests, on average. 0 for no limit. */
    uint64_t burst;
};

struct http_config {
    unsigned references;
    struct http_headers headers; /* No other config has their id. */
    struct http_tls *tls;        /* NULL for plain HTTP. */
    struct http_users *users;    /* NULL if no password is needed. */
    struct http_rate_limit rate_limit;
    struct buffer warnings; /* One a line. */
    bool is_blank;          /* Its file has no key at all, as after a write that failed. */
};

/* Without a path it gives the defaults. Returns 0, -EINVAL or -ENOMEM. In either case it lists the
 * files that it tried in `sources`, which may be NULL. */
int http_config_read(const char *path, struct http_sources *sources, struct http_config **out,
                     struct error *err);

void http_config_log_warnings(struct http_config *config, const struct http_options *options);

struct http_config *http_config_hold(struct http_config *config);

/* Accepts NULL. */
void http_config_release(struct http_config *config);

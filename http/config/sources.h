/* The files that a web config was read from, to tell when one has changed. They are polled, since
 * inotify misses a new target of a link, which is how Kubernetes replaces a secret. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/stat.h>

struct http_sources {
    size_t count;
    struct http_source {
        struct stat state; /* All zero if it can't be found. */
        char path[PATH_MAX + 1];
    } files[4]; /* The config, the certificate, its key and the client CAs. */
};

/* Call it before reading the file, so that no change is missed. `sources` may be NULL. */
void http_sources_add(struct http_sources *sources, const char *path);

/* Whether a file has changed since it was added or this was last called. */
bool http_sources_refresh(struct http_sources *sources);

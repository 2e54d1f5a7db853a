/* Finds the known name that a misspelt one most likely means. */
#pragma once

#include "pmu/base/error.h"

/* Start from {.wanted = NAME}. `best` stays empty until a name comes close enough. */
struct nearest {
    const char *wanted;
    char best[128];
    int distance;
};

/* Letter case, and the difference between "." and ":", count for nothing. */
void nearest_offer(struct nearest *nearest, const char *name);

/* If a name came close, makes it the error's remedy. Returns -EINVAL. */
int nearest_suggest(const struct nearest *nearest, struct error *err);

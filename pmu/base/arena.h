/* Allocations that are freed together. Start from {0}. */
#pragma once

#include "pmu/base/macros.h"

struct arena {
    struct arena_block *blocks;
    bool failed; /* One of them has failed, so a caller can make several and check once. */
};

void *arena_alloc(struct arena *arena, size_t count, size_t size); /* Zeroed, or NULL. */
void arena_free(struct arena *arena);

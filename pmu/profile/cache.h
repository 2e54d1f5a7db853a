/* A table with a limit in bytes, which forgets what was used longest ago. Not thread-safe. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

/* The first member of whatever a cache holds. */
struct pmu_cached {
    uint64_t key;
    size_t size;
    TAILQ_ENTRY(pmu_cached) by_use;
};

struct pmu_cache {
    void *tree;
    TAILQ_HEAD(, pmu_cached) by_use;
    size_t size, limit;
    void (*release)(void *entry); /* Frees what an entry points to. May be NULL. */
};

void pmu_cache_init(struct pmu_cache *cache, size_t limit, void (*release)(void *entry));
void pmu_cache_clear(struct pmu_cache *cache);

/* Counts as a use. An entry lasts until another is added or charged. */
void *pmu_cache_find(struct pmu_cache *cache, uint64_t key);

/* Returns a zeroed entry in place of any with that key, or NULL. */
void *pmu_cache_add(struct pmu_cache *cache, uint64_t key, size_t size);

void pmu_cache_remove(struct pmu_cache *cache, void *entry);

/* Says how much an entry now takes, with what it points to. */
void pmu_cache_charge(struct pmu_cache *cache, void *entry, size_t size);

void pmu_cache_prune(struct pmu_cache *cache, bool (*is_over)(const void *entry, int64_t time),
                     int64_t time);

/* Folds bytes into a key. */
uint64_t pmu_cache_key(uint64_t key, const void *bytes, size_t size);

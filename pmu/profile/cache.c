#include "pmu/profile/cache.h"

#include <search.h>
#include <stdlib.h>

#include "pmu/base/macros.h"

/* The tree's node, and what malloc() adds to it and to the entry. */
enum { OVERHEAD = 64 };

static int compare_keys(const void *left, const void *right)
{
    const struct pmu_cached *a = left, *b = right;
    return COMPARE(a->key, b->key);
}

void pmu_cache_init(struct pmu_cache *cache, size_t limit, void (*release)(void *entry))
{
    *cache = (struct pmu_cache){.limit = limit, .release = release};
    TAILQ_INIT(&cache->by_use);
}

static void forget(struct pmu_cache *cache, struct pmu_cached *entry)
{
    tdelete(entry, &cache->tree, compare_keys);
    TAILQ_REMOVE(&cache->by_use, entry, by_use);
    cache->size -= entry->size;
    if (cache->release)
        cache->release(entry);
    free(entry);
}

void pmu_cache_remove(struct pmu_cache *cache, void *entry)
{
    forget(cache, entry);
}

void pmu_cache_prune(struct pmu_cache *cache, bool (*is_over)(const void *entry, int64_t time),
                     int64_t time)
{
    for (struct pmu_cached *entry = TAILQ_FIRST(&cache->by_use), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, by_use);
        if (!is_over || is_over(entry, time))
            forget(cache, entry);
    }
}

void pmu_cache_clear(struct pmu_cache *cache)
{
    pmu_cache_prune(cache, NULL, 0);
}

void *pmu_cache_find(struct pmu_cache *cache, uint64_t key)
{
    struct pmu_cached **found = tfind(&(struct pmu_cached){key}, &cache->tree, compare_keys);
    if (!found)
        return NULL;
    TAILQ_REMOVE(&cache->by_use, *found, by_use);
    TAILQ_INSERT_TAIL(&cache->by_use, *found, by_use);
    return *found;
}

void pmu_cache_charge(struct pmu_cache *cache, void *entry, size_t size)
{
    struct pmu_cached *charged = entry;
    cache->size += size + OVERHEAD - charged->size;
    charged->size = size + OVERHEAD;
    for (struct pmu_cached *old = TAILQ_FIRST(&cache->by_use), *next;
         old && cache->size > cache->limit; old = next) {
        next = TAILQ_NEXT(old, by_use);
        if (old != charged)
            forget(cache, old);
    }
}

void *pmu_cache_add(struct pmu_cache *cache, uint64_t key, size_t size)
{
    struct pmu_cached *entry = pmu_cache_find(cache, key);
    if (entry)
        forget(cache, entry);
    entry = calloc(1, size);
    if (!entry)
        return NULL;
    entry->key = key;
    if (!tsearch(entry, &cache->tree, compare_keys)) {
        free(entry);
        return NULL;
    }
    TAILQ_INSERT_TAIL(&cache->by_use, entry, by_use);
    pmu_cache_charge(cache, entry, size);
    return entry;
}

uint64_t pmu_cache_key(uint64_t key, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        key = (key + ((const uint8_t *)bytes)[i] + 1) * 0x9e3779b97f4a7c15;
        key ^= key >> 29;
    }
    return key;
}

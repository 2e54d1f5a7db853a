/* The names that a JIT compiler lists for its code, inside the helper. Start from {0}.
 * A line is "START SIZE NAME", with both numbers in hexadecimal. */
#pragma once

#include <sys/stat.h>

#include "pmu/base/buffer.h"

enum { PERF_MAP_LIMIT = 32 << 20 }; /* Of a longer file, the end is read. */

struct perf_map {
    struct buffer text;
    struct buffer entries; /* Sorted by their start. */
    struct stat read;      /* The file as it was then. */
};

/* Reads the file, unless it is as it was the last time. False if memory is short. */
bool perf_map_read(struct perf_map *map, int fd);

/* Makes the entries from map->text. */
void perf_map_parse(struct perf_map *map);

/* The name on the last line that covers the address, since code may take the place of older code.
 * NULL if there is none. */
const char *perf_map_find(const struct perf_map *map, uint64_t address);

void perf_map_free(struct perf_map *map);

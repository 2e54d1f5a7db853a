#include "pmu/symbols/perf_map.h"

#include <stdlib.h>
#include <unistd.h>

#include "pmu/base/clock.h"

/* An address with more entries than this around it gets no name, which bounds a search. */
enum { MAX_OVERLAPS = 20000 };

struct entry {
    uint64_t start, end;
    uint64_t furthest_end; /* Of this entry and all before it. */
    const char *name;      /* In the text, so that a later line has a higher address. */
};

static int compare_starts(const void *left, const void *right)
{
    return COMPARE(((const struct entry *)left)->start, ((const struct entry *)right)->start);
}

static void add_line(struct perf_map *map, const char *line)
{
    char *size_at, *name_at;
    struct entry entry = {strtoull(line, &size_at, 16)};
    entry.end = entry.start + strtoull(size_at, &name_at, 16);
    entry.name = name_at + strspn(name_at, " ");
    if (size_at > line && *size_at == ' ' && *name_at == ' ' && *entry.name &&
        entry.end > entry.start)
        buffer_add(&map->entries, &entry, sizeof(entry));
}

void perf_map_parse(struct perf_map *map)
{
    if (!map->text.size)
        return;
    /* A last line without its end may still be being written. */
    char *end = map->text.data + map->text.size;
    for (char *line = map->text.data, *newline; (newline = memchr(line, '\n', end - line));
         line = newline + 1) {
        *newline = '\0';
        add_line(map, line);
    }
    struct entry *entries = (struct entry *)map->entries.data;
    size_t count = map->entries.size / sizeof(*entries);
    if (count)
        qsort(entries, count, sizeof(*entries), compare_starts);
    for (size_t i = 0; i < count; i++)
        entries[i].furthest_end = MAX(entries[i].end, i ? entries[i - 1].furthest_end : 0);
}

bool perf_map_read(struct perf_map *map, int fd)
{
    struct stat now;
    if (fstat(fd, &now) < 0)
        return false;
    if (now.st_ino == map->read.st_ino && now.st_size == map->read.st_size &&
        timespec_ns(now.st_mtim) == timespec_ns(map->read.st_mtim))
        return true;
    perf_map_free(map);
    size_t size = MIN(now.st_size, PERF_MAP_LIMIT);
    if (!buffer_grow(&map->text, size))
        return false;
    ssize_t got = pread(fd, map->text.data, size, now.st_size - (off_t)size);
    map->text.size = MAX(got, 0);
    if (now.st_size > PERF_MAP_LIMIT)
        map->text.data[0] = '?'; /* The rest of a line must not pass for a whole one. */
    perf_map_parse(map);
    if (!map->entries.failed)
        map->read = now;
    return !map->entries.failed;
}

const char *perf_map_find(const struct perf_map *map, uint64_t address)
{
    const struct entry *entries = (const struct entry *)map->entries.data;
    size_t low = 0, high = map->entries.size / sizeof(*entries);
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (entries[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    const char *latest = NULL;
    for (size_t i = low; i-- > 0 && entries[i].furthest_end > address;) {
        if (low - i > MAX_OVERLAPS)
            return NULL;
        if (address < entries[i].end && (!latest || entries[i].name > latest))
            latest = entries[i].name;
    }
    return latest;
}

void perf_map_free(struct perf_map *map)
{
    buffer_free(&map->text);
    buffer_free(&map->entries);
    *map = (struct perf_map){0};
}

#include "pmu/profile/contended_lines.h"

#include "pmu/base/clock.h"
#include "pmu/sample/sharing.h"

enum { MAX_BYTES = 4 << 20 }; /* About 20,000 lines. */

/* Memory is freed and used for something else. */
#define FORGET_NS (60 * NS_PER_SECOND)

/* A thread that only stores to a line is in no sample. So a line also counts if one thread keeps
 * fetching it from others, unless that thread moves between cores and so fetches its own writes.
 * Each CPU's samples come in batches, so it takes a while to know that. */
#define LONE_READER_NS (6 * NS_PER_SECOND)
enum { LONE_READER_TRANSFERS = 10 };

struct line {
    struct pmu_cached cached;
    int64_t first_ns, last_ns;
    uint64_t written; /* A bit for each offset. */
    uint32_t tid, transfers;
    int core;
    bool has_moved, is_contended;
};

void pmu_contended_lines_init(struct pmu_cache *lines)
{
    pmu_cache_init(lines, MAX_BYTES, NULL);
    /* So the numbers of one run are not those that an earlier one has stored. */
    lines->last_key = clock_ns(CLOCK_REALTIME) / 1000;
}

static struct line *find_line(struct pmu_cache *lines, const struct pmu_data_place *place,
                              int64_t time)
{
    struct pmu_data_identity first_byte = place->identity;
    first_byte.position -= first_byte.position % PMU_CACHE_LINE_BYTES;
    struct pmu_cache_identity identity = {&first_byte, sizeof(first_byte)};
    struct line *line = pmu_cache_intern(lines, identity, sizeof(*line));
    if (!line || !line->last_ns || time - line->last_ns < FORGET_NS)
        return line;
    pmu_cache_remove(lines, line);
    return pmu_cache_intern(lines, identity, sizeof(*line));
}

void pmu_contended_lines_add(struct pmu_cache *lines, const struct pmu_hit *hit, int core,
                             const struct pmu_data_place *place, struct pmu_access *access)
{
    bool is_known = place->identity.owner[0] || place->identity.position;
    struct line *line = is_known ? find_line(lines, place, hit->time) : NULL;
    if (!line)
        return;
    if (line->last_ns && core != line->core) {
        line->has_moved = true;
        line->is_contended |= hit->tid != line->tid;
    }
    line->first_ns = line->first_ns ?: hit->time;
    line->last_ns = MAX(line->last_ns, hit->time);
    line->tid = hit->tid;
    line->core = core;
    line->transfers += hit->sign == PMU_TRANSFER;
    line->is_contended |= !line->has_moved && line->transfers >= LONE_READER_TRANSFERS &&
                          line->last_ns - line->first_ns >= LONE_READER_NS;

    unsigned offset = hit->address % PMU_CACHE_LINE_BYTES;
    line->written |= (uint64_t)hit->writes << offset;
    if (!line->is_contended)
        return;
    access->line = line->cached.key;
    access->tid = hit->tid;
    access->offset = offset;
    access->is_written = line->written >> offset & 1;
}

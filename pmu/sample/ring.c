#include "pmu/sample/ring.h"

#include <unistd.h>

#include "pmu/base/macros.h"
#include "pmu/machine/kernel.h"
#include "pmu/machine/registers.h"

size_t pmu_ring_locked_size(size_t bytes)
{
    size_t data_size = getpagesize();
    while (data_size < bytes)
        data_size *= 2;
    return data_size + getpagesize();
}

int pmu_ring_map(struct pmu_ring *ring, int fd, size_t bytes)
{
    size_t size = pmu_ring_locked_size(bytes);
    void *address;
    int rc = kernel_perf_map(fd, size, &address);
    if (!rc)
        *ring = (struct pmu_ring){address, size - getpagesize()};
    return rc;
}

void pmu_ring_unmap(struct pmu_ring *ring)
{
    if (ring->page)
        kernel_perf_unmap(ring->page, ring->data_size + getpagesize());
    ring->page = NULL;
}

void pmu_ring_drain(struct pmu_ring *ring,
                    void (*visit)(void *context, const struct perf_event_header *record),
                    void *context)
{
    if (!ring->page)
        return;
    uint64_t unwrapped[(UINT16_MAX + 1) / sizeof(uint64_t)];
    const char *data = (const char *)ring->page + getpagesize();
    uint64_t head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);

    for (uint64_t tail = ring->page->data_tail; tail < head;) {
        size_t offset = tail % ring->data_size;
        const struct perf_event_header *record = (const void *)(data + offset);
        size_t size = record->size, before_end = MIN(size, ring->data_size - offset);
        if (size < sizeof(*record) || size % sizeof(uint64_t) || size > head - tail)
            break;
        if (before_end < size) {
            memcpy(unwrapped, record, before_end);
            memcpy((char *)unwrapped + before_end, data, size - before_end);
            record = (const void *)unwrapped;
        }
        visit(context, record);
        tail += size;
    }
    __atomic_store_n(&ring->page->data_tail, head, __ATOMIC_RELEASE);
}

struct cursor {
    const uint64_t *at, *end;
    uint64_t sample_type;
    bool overrun;
};

static uint64_t take(struct cursor *cursor, uint64_t field)
{
    if (!(cursor->sample_type & field))
        return 0;
    cursor->overrun |= cursor->at == cursor->end;
    return cursor->overrun ? 0 : *cursor->at++;
}

static const uint64_t *take_words(struct cursor *cursor, uint64_t count)
{
    const uint64_t *words = cursor->at;
    cursor->overrun |= count > (size_t)(cursor->end - cursor->at);
    if (!cursor->overrun)
        cursor->at += count;
    return words;
}

static void take_user_state(struct cursor *cursor, struct pmu_sample *out)
{
    uint64_t abi = take(cursor, PERF_SAMPLE_REGS_USER);
    const uint64_t *registers = take_words(cursor, abi ? PMU_REGISTERS : 0);
    out->registers = abi == PERF_SAMPLE_REGS_ABI_64 ? registers : NULL;
    uint64_t n_words = take(cursor, PERF_SAMPLE_STACK_USER) / sizeof(uint64_t);
    out->stack = take_words(cursor, n_words);
    uint64_t filled = n_words ? take(cursor, PERF_SAMPLE_STACK_USER) : 0;
    out->stack_size = MIN(filled, n_words * sizeof(uint64_t));
}

bool pmu_sample_parse(const struct perf_event_header *record, uint64_t sample_type,
                      struct pmu_sample *out)
{
    const uint64_t *words = (const uint64_t *)record;
    struct cursor cursor = {words + 1, words + record->size / sizeof(*words), sample_type};

    int mode = record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
    out->in_kernel = mode == PERF_RECORD_MISC_KERNEL;
    out->in_guest = mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER;
    out->event_id = take(&cursor, PERF_SAMPLE_IDENTIFIER);
    out->ip = take(&cursor, PERF_SAMPLE_IP);
    uint64_t both_ids = take(&cursor, PERF_SAMPLE_TID);
    uint32_t ids[2];
    memcpy(ids, &both_ids, sizeof(ids));
    out->pid = ids[0];
    out->tid = ids[1];
    out->time = take(&cursor, PERF_SAMPLE_TIME);
    out->address = take(&cursor, PERF_SAMPLE_ADDR);
    out->period = take(&cursor, PERF_SAMPLE_PERIOD);
    out->members = take(&cursor, PERF_SAMPLE_READ);
    if (out->members && MIN(out->members, UINT16_MAX) + 2 > (size_t)(cursor.end - cursor.at))
        return false;
    out->group = cursor.at;
    cursor.at += out->members ? out->members + 2 : 0;
    out->depth = take(&cursor, PERF_SAMPLE_CALLCHAIN);
    if (out->depth > (size_t)(cursor.end - cursor.at))
        return false;
    out->callchain = cursor.at;
    cursor.at += out->depth;
    take_user_state(&cursor, out);
    /* Where the CPU also times the instruction, the low half is still the load's latency. */
    out->weight = (uint32_t)take(&cursor, PERF_SAMPLE_WEIGHT);
    out->data_source = take(&cursor, PERF_SAMPLE_DATA_SRC);
    out->physical_address = take(&cursor, PERF_SAMPLE_PHYS_ADDR);
    out->cgroup = take(&cursor, PERF_SAMPLE_CGROUP);
    out->source = out->sign = 0;
    out->lacks_process = false;
    return !cursor.overrun;
}

bool pmu_record_time(const struct perf_event_header *record, uint64_t sample_type, int64_t *out)
{
    /* A sample has its time near the start, and any other record near the end. */
    const uint64_t before = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID;
    const uint64_t after =
        PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER;
    const uint64_t *words = (const uint64_t *)record;
    int n_words = record->size / (int)sizeof(*words);
    int at = record->type == PERF_RECORD_SAMPLE
                 ? 1 + __builtin_popcountll(sample_type & before)
                 : n_words - 1 - __builtin_popcountll(sample_type & after);
    if (!(sample_type & PERF_SAMPLE_TIME) || at < 1 || at >= n_words)
        return false;
    *out = (int64_t)words[at];
    return true;
}

uint64_t pmu_record_lost(const struct perf_event_header *record)
{
    const uint64_t *words = (const uint64_t *)record;
    if (record->type == PERF_RECORD_LOST && record->size >= 3 * sizeof(*words))
        return words[2];
    if (record->type == PERF_RECORD_LOST_SAMPLES && record->size >= 2 * sizeof(*words))
        return words[1];
    return record->type == PERF_RECORD_THROTTLE;
}

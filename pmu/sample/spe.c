#include "pmu/sample/spe.h"

#include "pmu/base/macros.h"
#include "pmu/sample/sharing.h"

/* A header, without the bits that give an index or a length. */
enum {
    PADDING = 0x00,
    END = 0x01,
    EXTENSION = 0x20,
    EVENTS = 0x42,
    DATA_SOURCE = 0x43,
    OPERATION = 0x48,
    CONTEXT = 0x64,
    TIMESTAMP = 0x71,
    COUNTER = 0x98,
    ADDRESS = 0xb0,
};

enum { PC = 0, DATA_ADDRESS = 2, PHYSICAL_ADDRESS = 3 };
enum { TOTAL_LATENCY = 0, ISSUE_LATENCY = 1 };
enum { LOAD_OR_STORE = 1 };
enum { RETIRED = 1 << 1, L1_REFILL = 1 << 3, LAST_LEVEL_MISS = 1 << 9, OTHER_SOCKET = 1 << 10 };

static const uint64_t top_byte = UINT64_C(0xff) << 56;

static void take_address(struct pmu_spe_record *record, unsigned index, uint64_t payload)
{
    uint64_t address = payload & ~top_byte;
    if (index == PC) {
        record->in_kernel = payload >> 61 & 3; /* The exception level. */
        record->pc = record->in_kernel ? address | top_byte : address;
    } else if (index == DATA_ADDRESS) {
        record->address = address >> 52 == 0xf ? address | top_byte : address;
    } else if (index == PHYSICAL_ADDRESS) {
        record->physical = address;
    }
}

/* False if the header isn't known. */
static bool take_packet(struct pmu_spe_record *record, unsigned header, unsigned high_index,
                        uint64_t payload)
{
    unsigned index = high_index << 3 | (header & 7);
    if ((header & ~7U) == ADDRESS) {
        take_address(record, index, payload);
    } else if ((header & ~7U) == COUNTER) {
        record->total = index == TOTAL_LATENCY ? payload : record->total;
        record->issue = index == ISSUE_LATENCY ? payload : record->issue;
    } else if ((header & ~3U) == CONTEXT) {
        record->has_context = true;
        record->thread = payload;
    } else if ((header & ~3U) == OPERATION) {
        record->is_load = (header & 3) == LOAD_OR_STORE && !(payload & 1);
        record->is_atomic = record->is_load && (payload & 0xe2) == 2 && payload & 0xc;
    } else if ((header & ~0x30U) == EVENTS) {
        record->events = payload;
    } else if ((header & ~0x30U) == DATA_SOURCE) {
        record->has_source = true;
        record->source = payload;
    } else if (header == TIMESTAMP) {
        record->ticks = payload;
    } else {
        return false;
    }
    return true;
}

size_t pmu_spe_decode(const uint8_t *bytes, size_t size, struct pmu_spe_record *out)
{
    *out = (struct pmu_spe_record){0};
    for (size_t at = 0; at < size;) {
        unsigned header = bytes[at++], high_index = 0;
        if ((header & ~3U) == EXTENSION && at < size) {
            high_index = header & 3;
            header = bytes[at++];
        }
        if (header == END)
            return at;
        if (header == PADDING)
            continue;
        size_t length = 1U << (header >> 4 & 3);
        if (length > size - at)
            return 0;
        uint64_t payload = 0;
        for (size_t i = 0; i < length; i++)
            payload |= (uint64_t)bytes[at++] << 8 * i;
        if (!take_packet(out, header, high_index, payload))
            return 0;
        if (header == TIMESTAMP)
            return at;
    }
    return 0;
}

/* A code for "another socket", which doesn't say whether from a cache or from DRAM. */
#define SOMEWHERE_REMOTE SOURCE_REMOTE_DRAM

/* The codes are those that Linux's tools/perf/util/arm-spe-decoder lists. */
static const struct code {
    enum pmu_spe_codes codes;
    uint8_t code, source;
} codes[] = {
    {PMU_SPE_NEOVERSE, 0x0, SOURCE_L1D},
    {PMU_SPE_NEOVERSE, 0x8, SOURCE_L2},
    {PMU_SPE_NEOVERSE, 0x9, SOURCE_LOCAL_CACHE},
    {PMU_SPE_NEOVERSE, 0xa, SOURCE_L3},
    {PMU_SPE_NEOVERSE, 0xb, SOURCE_L3},
    {PMU_SPE_NEOVERSE, 0xc, SOURCE_LOCAL_CACHE},
    {PMU_SPE_NEOVERSE, 0xd, SOMEWHERE_REMOTE},
    {PMU_SPE_NEOVERSE, 0xe, SOURCE_LOCAL_DRAM},
    {PMU_SPE_AMPERE_ONE, 0x0, SOURCE_LOCAL_CACHE},
    {PMU_SPE_AMPERE_ONE, 0x3, SOURCE_L3},
    {PMU_SPE_AMPERE_ONE, 0x5, SOURCE_REMOTE_CACHE},
    {PMU_SPE_AMPERE_ONE, 0x7, SOURCE_LOCAL_DRAM},
    {PMU_SPE_AMPERE_ONE, 0x8, SOURCE_L1D},
    {PMU_SPE_AMPERE_ONE, 0x9, SOURCE_L2},
};

static enum pmu_source coded_source(const struct pmu_spe_record *record, enum pmu_spe_codes table)
{
    array_foreach (row, codes, record->has_source ? COUNT_OF(codes) : 0)
        if (row->codes == table && row->code == record->source)
            return row->source;
    if (record->events & OTHER_SOCKET)
        return SOMEWHERE_REMOTE;
    if (record->events & LAST_LEVEL_MISS)
        return SOURCE_LOCAL_DRAM;
    return record->events & L1_REFILL ? SOURCE_OTHER : SOURCE_L1D;
}

/* Another socket can have this node's memory only in a cache. */
static enum pmu_source source_of(const struct pmu_spe_record *record,
                                 const struct pmu_spe_dialect *dialect, int node)
{
    enum pmu_source source = coded_source(record, dialect->codes);
    int home = pmu_memory_node_of(&dialect->nodes, record->physical);
    if (source == SOMEWHERE_REMOTE)
        return home < 0 ? SOURCE_OTHER : home == node ? SOURCE_REMOTE_CACHE : SOURCE_REMOTE_DRAM;
    return source == SOURCE_LOCAL_DRAM && home >= 0 && home != node ? SOURCE_REMOTE_DRAM : source;
}

/* The total includes the wait for operands, which is that of earlier instructions. A saturated one
 * goes beyond the histogram's last bound. */
static uint32_t cycles_of(const struct pmu_spe_record *record, uint32_t most_cycles)
{
    uint32_t cycles = record->total - MIN(record->issue, record->total);
    uint32_t beyond = pmu_latency_bound(PMU_LATENCY_BUCKETS - 2) + 1;
    return record->total >= most_cycles ? MAX(cycles, beyond) : cycles;
}

static int64_t time_of(const struct pmu_spe_record *record, struct pmu_spe_clock clock)
{
    if (!record->ticks || record->ticks > clock.ticks || !clock.hertz)
        return clock.ns;
    double age_ns = (double)(clock.ticks - record->ticks) / (double)clock.hertz * NS_PER_SECOND;
    return age_ns < (double)clock.ns ? clock.ns - (int64_t)age_ns : clock.ns;
}

bool pmu_spe_sample(const struct pmu_spe_record *record, const struct pmu_spe_dialect *dialect,
                    int node, struct pmu_spe_clock clock, struct pmu_sample *out)
{
    if (!record->is_load || !(record->events & RETIRED))
        return false;
    union perf_mem_data_src data = {.mem_op = PERF_MEM_OP_LOAD,
                                    .mem_lock = record->is_atomic ? PERF_MEM_LOCK_LOCKED : 0};
    bool is_idle = record->has_context && !record->thread;
    *out = (struct pmu_sample){
        .in_kernel = record->in_kernel,
        .lacks_process = !is_idle,
        .pid = is_idle ? 0 : UINT32_MAX,
        .tid = record->thread,
        .weight = cycles_of(record, dialect->most_cycles),
        .ip = record->pc,
        .time = time_of(record, clock),
        .data_source = data.val,
        .address = record->address,
        .physical_address = record->physical,
        .source = source_of(record, dialect, node),
    };
    /* No code says that the other core had changed the line. */
    if (out->address && (out->source == SOURCE_LOCAL_CACHE || out->source == SOURCE_REMOTE_CACHE))
        out->sign = PMU_HINT;
    return true;
}

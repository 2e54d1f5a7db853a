#include "pmu/sample/latency.h"

#include <math.h>

const char *const pmu_source_names[PMU_SOURCES] = {
    [SOURCE_L1D] = "l1d",
    [SOURCE_FILL_BUFFER] = "fill_buffer",
    [SOURCE_L2] = "l2",
    [SOURCE_L3] = "l3",
    [SOURCE_L3_HITM] = "l3_hitm",
    [SOURCE_L3_FORWARDED] = "l3_forwarded",
    [SOURCE_LOCAL_CACHE] = "local_cache",
    [SOURCE_LOCAL_DRAM] = "local_dram",
    [SOURCE_REMOTE_DRAM] = "remote_dram",
    [SOURCE_REMOTE_CACHE] = "remote_cache",
    [SOURCE_REMOTE_HITM] = "remote_hitm",
    [SOURCE_CXL] = "cxl",
    [SOURCE_OTHER] = "other",
};

bool pmu_ibs_timed_load(const struct pmu_sample *sample)
{
    union perf_mem_data_src data = {.val = sample->data_source};
    return sample->weight && data.mem_op & PERF_MEM_OP_LOAD && !(data.mem_lvl & PERF_MEM_LVL_UNC);
}

bool pmu_ibs_is_access(const struct pmu_sample *sample)
{
    union perf_mem_data_src data = {.val = sample->data_source};
    return data.mem_op & (PERF_MEM_OP_LOAD | PERF_MEM_OP_STORE);
}

/* About a third of the kernel's operations are accesses. A program's loop may have none. */
enum { TELLING_DOUBT = 512, KERNELS_DOUBT = 16 };

void pmu_ibs_evidence_add(struct pmu_ibs_evidence *evidence, const struct pmu_sample *sample)
{
    evidence->has_accesses |= pmu_ibs_is_access(sample);
    if (evidence->doubt < TELLING_DOUBT)
        evidence->doubt += sample->in_kernel ? KERNELS_DOUBT : 1;
}

bool pmu_ibs_lacks_accesses(const struct pmu_ibs_evidence *evidence)
{
    return !evidence->has_accesses && evidence->doubt >= TELLING_DOUBT;
}

/* Numbers of levels that Linux 6.1's headers lack. */
enum { L2_MISS_BUFFER = 5, MEMORY_SIDE_CACHE = 6, LEVEL_0 = 7, LEVEL_CXL = 9 };

/* From Skylake on the kernel describes remote and some local sources by a level's number. */
static enum pmu_source numbered_source(union perf_mem_data_src data, enum pmu_source l3,
                                       enum pmu_source far_cache)
{
    switch (data.mem_lvl_num) {
    case LEVEL_0:
    case PERF_MEM_LVLNUM_L1:
        return SOURCE_L1D;
    case PERF_MEM_LVLNUM_LFB:
    case L2_MISS_BUFFER:
        return SOURCE_FILL_BUFFER;
    case PERF_MEM_LVLNUM_L2:
        return SOURCE_L2;
    case PERF_MEM_LVLNUM_L3:
        return data.mem_remote ? far_cache : l3;
    case PERF_MEM_LVLNUM_L4:
    case MEMORY_SIDE_CACHE:
    case PERF_MEM_LVLNUM_ANY_CACHE:
        return data.mem_remote ? far_cache : SOURCE_LOCAL_CACHE;
    case PERF_MEM_LVLNUM_RAM:
        /* Sierra Forest marks another socket's cache only by a snoop. */
        if (data.mem_remote &&
            (far_cache == SOURCE_REMOTE_HITM || data.mem_snoopx & PERF_MEM_SNOOPX_FWD))
            return far_cache;
        return data.mem_remote ? SOURCE_REMOTE_DRAM : SOURCE_LOCAL_DRAM;
    default:
        return SOURCE_OTHER;
    }
}

enum pmu_source pmu_load_source(uint64_t data_source, enum pmu_hitm hitm)
{
    union perf_mem_data_src data = {.val = data_source};
    unsigned level = data.mem_lvl;
    bool ibs = hitm == HITM_OF_IBS;
    /* For IBS the kernel sets HITM whenever one bit of the line's state is clear, as it is in most
     * hits of a single thread. It never learns that another core wrote the line. */
    bool modified = !ibs && data.mem_snoop & PERF_MEM_SNOOP_HITM;
    enum pmu_source other_core = hitm == HITM_IS_FORWARDED ? SOURCE_L3_FORWARDED : SOURCE_L3_HITM;
    enum pmu_source l3 = modified ? other_core : SOURCE_L3;
    enum pmu_source far_cache = modified ? SOURCE_REMOTE_HITM : SOURCE_REMOTE_CACHE;
    if (data.mem_lvl_num == LEVEL_CXL)
        return SOURCE_CXL;
    /* Before the others, because on Haswell remote DRAM also has the level number of L3. */
    if (level & (PERF_MEM_LVL_REM_RAM1 | PERF_MEM_LVL_REM_RAM2))
        return SOURCE_REMOTE_DRAM;
    if (level & PERF_MEM_LVL_LOC_RAM)
        return SOURCE_LOCAL_DRAM;
    /* Lion Cove misses L3 for a line that a core outside that cache has modified. */
    if (level & PERF_MEM_LVL_MISS)
        return modified ? other_core : SOURCE_OTHER;
    /* For IBS, "one hop" is another CCX of this node; Zen 2 and 3 set it on every L3 hit. */
    if (ibs && level & PERF_MEM_LVL_REM_CCE1)
        return level & PERF_MEM_LVL_L3 ? SOURCE_L3 : SOURCE_LOCAL_CACHE;
    if (level & (PERF_MEM_LVL_REM_CCE1 | PERF_MEM_LVL_REM_CCE2))
        return far_cache;
    if (level & PERF_MEM_LVL_L1)
        return SOURCE_L1D;
    if (level & PERF_MEM_LVL_LFB)
        return SOURCE_FILL_BUFFER;
    if (level & PERF_MEM_LVL_L2)
        return SOURCE_L2;
    if (level & PERF_MEM_LVL_L3 && (ibs || !data.mem_remote))
        return l3;
    return numbered_source(data, l3, far_cache);
}

void pmu_latency_add(struct pmu_latency *latency, const struct pmu_sample *sample)
{
    struct pmu_latency_source *source = &latency->sources[sample->source];
    int bucket = 0;
    while (bucket < PMU_LATENCY_BUCKETS - 1 && sample->weight > pmu_latency_bound(bucket))
        bucket++;
    source->buckets[bucket] += (double)sample->period;
    source->cycles += (double)sample->period * sample->weight;
}

void pmu_latency_source_merge(struct pmu_latency_source *into,
                              const struct pmu_latency_source *more, double scale)
{
    if (more->cycles <= 0)
        return;
    for (int bucket = 0; bucket < PMU_LATENCY_BUCKETS; bucket++)
        into->buckets[bucket] += round(more->buckets[bucket] * scale);
    into->cycles += round(more->cycles * scale);
}

void pmu_latency_merge(struct pmu_latency *into, const struct pmu_latency *more, double scale)
{
    for (int source = 0; source < PMU_SOURCES; source++)
        pmu_latency_source_merge(&into->sources[source], &more->sources[source], scale);
}

double pmu_latency_count(const struct pmu_latency_source *source)
{
    double count = 0;
    for (int bucket = 0; bucket < PMU_LATENCY_BUCKETS; bucket++)
        count += source->buckets[bucket];
    return count;
}

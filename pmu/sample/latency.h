/* Sorts timed loads by where they were served and how long they took. */
#pragma once

#include "pmu/sample/ring.h"

enum pmu_source {
    SOURCE_L1D,
    SOURCE_FILL_BUFFER,
    SOURCE_L2,
    SOURCE_L3,
    SOURCE_L3_HITM,
    SOURCE_L3_FORWARDED,
    SOURCE_LOCAL_CACHE,
    SOURCE_LOCAL_DRAM,
    SOURCE_REMOTE_DRAM,
    SOURCE_REMOTE_CACHE,
    SOURCE_REMOTE_HITM,
    SOURCE_CXL,
    SOURCE_OTHER,
    PMU_SOURCES
};

extern const char *const pmu_source_names[PMU_SOURCES];

static inline const char *pmu_source_name(enum pmu_source source)
{
    return pmu_source_names[source];
}

static inline bool pmu_source_is_beyond_l3(enum pmu_source source)
{
    return source >= SOURCE_LOCAL_CACHE && source != SOURCE_OTHER;
}

/* The last bucket has no bound. */
enum { PMU_LATENCY_BUCKETS = 12 };

static inline unsigned pmu_latency_bound(int bucket)
{
    return 4U << bucket;
}

/* In tagged loads: a sample counts as its period. Buckets are not cumulative. */
struct pmu_latency {
    struct pmu_latency_source {
        double buckets[PMU_LATENCY_BUCKETS], cycles;
    } sources[PMU_SOURCES];
};

/* Whether a sample of IBS, which tags any operation, is a load that it timed. */
bool pmu_ibs_timed_load(const struct pmu_sample *sample);

/* What the kernel's mark HITM says of a load within a socket. */
enum pmu_hitm {
    HITM_IS_MODIFIED,
    HITM_OF_IBS,      /* Nothing. */
    HITM_IS_FORWARDED /* That another core had the line, modified or not. */
};

enum pmu_source pmu_load_source(uint64_t data_source, enum pmu_hitm hitm);

/* The sample must have its `source`. */
void pmu_latency_add(struct pmu_latency *latency, const struct pmu_sample *sample);

/* These add `more`, scaled and rounded to whole loads. */
void pmu_latency_source_merge(struct pmu_latency_source *into,
                              const struct pmu_latency_source *more, double scale);
void pmu_latency_merge(struct pmu_latency *into, const struct pmu_latency *more, double scale);

double pmu_latency_count(const struct pmu_latency_source *source);

/* Before Linux 6.1, IBS gives samples but never marks one as a load or store. Start from {0}. */
struct pmu_ibs_evidence {
    bool has_accesses;
    int doubt;
};

bool pmu_ibs_is_access(const struct pmu_sample *sample);
void pmu_ibs_evidence_add(struct pmu_ibs_evidence *evidence, const struct pmu_sample *sample);
bool pmu_ibs_lacks_accesses(const struct pmu_ibs_evidence *evidence);

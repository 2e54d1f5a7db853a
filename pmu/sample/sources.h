/* What can be sampled. A new source is a name in the enum and a row in sources.c. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum pmu_sampler_id {
    PMU_LOAD_LATENCY,
    PMU_BRANCH_MISSES,
    PMU_L3_MISSES,
    PMU_TIME,
    PMU_OFF_CPU,
    PMU_PAGE_FAULTS,
    PMU_CONTENTION,
    PMU_SAMPLERS
};

struct pmu_sample_source {
    const char *name; /* In catalogs and in requests for a profile. */
    const char *unit; /* Of a sample's weight. */

    /* A sample weighs its period times this, and times its latency if it has one. */
    double weight_per_event;
    bool has_latency;
    bool has_data;    /* A sample has the address of its data. */
    bool has_unwound; /* Every sample has its innermost frame, and some their callers too. */

    /* A catalog describes its event and the monitor opens it. The profiler opens the others. */
    bool is_hardware;

    /* The most that a second of its stacks may take in memory, and a minute in the store. With the
     * merged spans, a day of all events fits in 512 MiB. */
    size_t bytes_per_second, stored_bytes_per_minute;
};

extern const struct pmu_sample_source pmu_sample_sources[PMU_SAMPLERS];

static inline const char *pmu_sampler_name(enum pmu_sampler_id id)
{
    return pmu_sample_sources[id].name;
}

/* Whose codes Arm's SPE has for the source of a load. */
enum pmu_spe_codes { PMU_NO_SPE, PMU_SPE_UNKNOWN, PMU_SPE_NEOVERSE, PMU_SPE_AMPERE_ONE };

enum pmu_spe_codes pmu_spe_codes_named(const char *name); /* As in catalogs. */

/* How one CPU model samples a hardware source. That of PMU_CONTENTION is the latency's, behind the
 * CPU's filter for slow loads. */
struct pmu_model_sampler {
    int event, leader; /* Among the model's events; -1 for none. */
    int precise, period_step;
    double per_second; /* About how often a busy CPU has the event. */
    enum pmu_spe_codes spe;
    bool ibs;             /* It tags any operation, and has no threshold. */
    bool hitm_is_forward; /* Its HITM is any line that another core forwards. */
    bool stray_nmis;      /* It raises NMIs that the kernel can't attribute. */
};

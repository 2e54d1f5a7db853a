#include "pmu/sample/sources.h"

#include "pmu/base/macros.h"

#define KIB(per_second, per_minute)                                                                \
    .bytes_per_second = (per_second) << 10, .stored_bytes_per_minute = (per_minute) << 10

const struct pmu_sample_source pmu_sample_sources[PMU_SAMPLERS] = {
    [PMU_LOAD_LATENCY] = {"load_latency", "cycles", 1, .has_latency = true, .has_data = true,
                          .is_hardware = true, KIB(64, 26)},
    [PMU_BRANCH_MISSES] = {"branch_misses", "misses", 1, .is_hardware = true, KIB(16, 12)},
    [PMU_L3_MISSES] = {"l3_misses", "misses", 1, .has_data = true, .is_hardware = true,
                       KIB(32, 12)},
    [PMU_TIME] = {"time", "milliseconds", 1.0 / NS_PER_MS, .has_unwound = true, KIB(96, 156)},
    [PMU_OFF_CPU] = {"off_cpu", "milliseconds", KIB(128, 48)},
    [PMU_PAGE_FAULTS] = {"page_faults", "faults", 1, .has_data = true, .has_unwound = true,
                         KIB(48, 20)},
    [PMU_CONTENTION] = {"contention", "cycles", 1, .has_latency = true, .has_data = true,
                        .is_hardware = true, KIB(64, 12)},
};

enum pmu_spe_codes pmu_spe_codes_named(const char *name)
{
    if (!strcmp(name, "spe_neoverse"))
        return PMU_SPE_NEOVERSE;
    if (!strcmp(name, "spe_ampere_one"))
        return PMU_SPE_AMPERE_ONE;
    return strcmp(name, "spe") ? PMU_NO_SPE : PMU_SPE_UNKNOWN;
}

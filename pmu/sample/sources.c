#include "pmu/sample/sources.h"

#include "pmu/base/macros.h"

const struct pmu_sample_source pmu_sample_sources[PMU_SAMPLERS] = {
    [PMU_LOAD_LATENCY] = {.name = "load_latency",
                          .unit = "cycles",
                          .weight_per_event = 1,
                          .has_latency = true,
                          .is_hardware = true,
                          .bytes_per_second = 16 << 10},
    [PMU_BRANCH_MISSES] = {.name = "branch_misses",
                           .unit = "misses",
                           .weight_per_event = 1,
                           .is_hardware = true,
                           .bytes_per_second = 16 << 10},
    [PMU_L3_MISSES] = {.name = "l3_misses",
                       .unit = "misses",
                       .weight_per_event = 1,
                       .is_hardware = true,
                       .bytes_per_second = 16 << 10},
    [PMU_TIME] = {.name = "time",
                  .unit = "milliseconds",
                  .weight_per_event = 1.0 / NS_PER_MS,
                  .bytes_per_second = 96 << 10},
    [PMU_OFF_CPU] = {.name = "off_cpu", .unit = "milliseconds", .bytes_per_second = 128 << 10},
};

/* Finds virtual PMUs whose events open and run, but count nothing. */
#pragma once

#include "pmu/monitor/scale.h"

/* The collectors whose hardware counts on that CPU are not to be believed. */
uint32_t pmu_implausible_collectors(struct pmu_cpu_counters *cpu,
                                    const struct pmu_cpu_interval *interval, int64_t span_ns);

/* Reads the groups of a core's CPUs, and estimates each event over the whole interval. */
#pragma once

#include "pmu/count/estimate.h"
#include "pmu/monitor/cpu_counters.h"

/* They differ only on a CPU that is mostly idle. */
enum pmu_purpose { FOR_RATIOS, FOR_TOTALS, PMU_PURPOSES };

/* What one CPU yields. Its arrays are reused from core to core. */
struct pmu_cpu_interval {
    bool dead;                 /* Its groups can't be read; nothing else is valid. */
    bool starved;              /* Some group didn't run. */
    uint32_t implausible;      /* The collectors whose hardware counts are not to be believed. */
    double activity;           /* See pmu_estimate(). */
    struct pmu_delta *deltas;  /* By group. */
    struct pmu_tally *tallies; /* By event. Without a span, the event isn't open. */
    double *estimates[PMU_PURPOSES]; /* By event; NAN for none. */
    struct pmu_tally latency;        /* Of the latency sampler's group, with a count of 1. */
};

/* Fills in one interval for each of the siblings. `span_ns` is the interval's length. */
void pmu_core_estimate(struct pmu_cpu_counters *siblings, int64_t span_ns,
                       struct pmu_cpu_interval *intervals);

/* The collectors whose hardware counts on that CPU are not to be believed. */
uint32_t pmu_implausible_collectors(struct pmu_cpu_counters *cpu,
                                    const struct pmu_cpu_interval *interval, int64_t span_ns);

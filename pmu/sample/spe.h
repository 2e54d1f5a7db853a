/* The records of Arm's Statistical Profiling Extension, and the timed loads that they describe.
 *
 * SPE picks one operation in every so many, and follows it. If it passes the filters, the hardware
 * appends a record to a buffer, without an interrupt. A record is a run of packets, whose order and
 * choice are the implementer's. The format is that of the Arm Architecture Reference Manual. */
#pragma once

#include "pmu/machine/memory_nodes.h"
#include "pmu/sample/latency.h"
#include "pmu/sample/sources.h"

/* What the packets lack is 0. */
struct pmu_spe_record {
    bool has_context, has_source;
    bool in_kernel, is_load, is_atomic;
    uint32_t thread;                /* In the initial PID namespace. */
    uint32_t total, issue;          /* Cycles from dispatch to completion, and to issue. */
    uint64_t pc, address, physical; /* Without tags. */
    uint64_t events, source, ticks;
};

/* Decodes the first record, and returns the bytes up to its end. Returns 0 if the bytes end before
 * a record does, or have a packet that isn't known; nothing after that can be decoded. */
size_t pmu_spe_decode(const uint8_t *bytes, size_t size, struct pmu_spe_record *out);

/* What it takes to understand a machine's records. */
struct pmu_spe_dialect {
    enum pmu_spe_codes codes;
    uint32_t most_cycles; /* At which its counters saturate. */
    struct pmu_memory_nodes nodes;
};

/* The generic timer at one moment of CLOCK_MONOTONIC. */
struct pmu_spe_clock {
    int64_t ns;
    uint64_t ticks, hertz;
};

/* Describes a load by a CPU of that node, but for its period. False if it is no retired load. */
bool pmu_spe_sample(const struct pmu_spe_record *record, const struct pmu_spe_dialect *dialect,
                    int node, struct pmu_spe_clock clock, struct pmu_sample *out);

/* What a sample says of the data that it touched. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct pmu_frame {
    uint64_t module, offset;
};

enum pmu_data_kind {
    PMU_NOT_DATA,
    PMU_DATA_UNKNOWN,
    PMU_DATA_VARIABLE,
    PMU_DATA_HEAP,
    PMU_DATA_STACK,
    PMU_DATA_FILE,
    PMU_DATA_ANONYMOUS,
    PMU_DATA_KERNEL,
    PMU_DATA_KINDS
};

/* It has no padding, so it can be compared as bytes. What is unknown or unwanted is 0. */
struct pmu_access {
    uint64_t line; /* The number of a contended cache line. It says nothing of its address. */

    /* In the recorder, the module that is its file. If that has code, this may be one of its
     * variables, at an offset as if the code's mapping reached that far. In a profile, a location.
     */
    struct pmu_frame place;
    uint32_t tid;                 /* Of a contended line only, as are `offset` and `is_written`. */
    uint16_t cpu_node, data_node; /* Plus 1. */
    uint8_t kind;                 /* In the recorder: what it is, unless it proves a variable. */
    uint8_t source;               /* An enum pmu_source, if the event has latencies. */
    uint8_t offset;
    bool is_written;

    float cycles; /* The mean latency of the loads that it stands for. It tells no two apart. */
};

/* The parts of an access, as bits. */
enum { PMU_ACCESS_SOURCE = 1, PMU_ACCESS_DATA = 2, PMU_ACCESS_NODES = 4, PMU_ACCESS_LINE = 8 };
enum { PMU_WHOLE_ACCESS = 15 };

/* The ring through which the kernel hands over a sampling event's records. Not thread-safe. */
#pragma once

#include <errno.h>
#include <linux/perf_event.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Stands for "its ring couldn't be locked in memory" among errnos. */
#define PMU_RING_REFUSED (-ENOBUFS)

struct pmu_ring {
    struct perf_event_mmap_page *page; /* NULL while unmapped. */
    size_t data_size;
};

/* Maps room for at least `bytes` of records. -EPERM means that locked memory is short. */
int pmu_ring_map(struct pmu_ring *ring, int fd, size_t bytes);
void pmu_ring_unmap(struct pmu_ring *ring); /* Accepts an unmapped ring. */

/* The locked memory that pmu_ring_map() takes for `bytes`. */
size_t pmu_ring_locked_size(size_t bytes);

/* Passes on each waiting record, whole and valid during the call. Makes no system call. */
void pmu_ring_drain(struct pmu_ring *ring,
                    void (*visit)(void *context, const struct perf_event_header *record),
                    void *context);

/* A sample. Fields that its event didn't ask for are 0. */
struct pmu_sample {
    bool in_kernel, in_guest; /* The host's kernel; any mode of a virtual machine. */
    bool lacks_process; /* It has no `pid` and no `cgroup`, and a `tid` only unless that is 0. */
    uint32_t pid, tid;
    uint32_t weight; /* Cycles that a load waited for its data. */
    uint64_t event_id, ip, time, period, data_source, cgroup;
    uint64_t address, physical_address; /* Of the data; 0 if unknown. Both are secrets. */
    const uint64_t *group;              /* Enabled and running time, then each member's count. */
    size_t members;
    const uint64_t *callchain; /* Innermost first, with PERF_CONTEXT_* markers. */
    size_t depth;
    const uint64_t *registers; /* Of PMU_REGISTER_MASK. NULL unless a 64-bit program ran. */
    const void *stack;
    size_t stack_size;

    /* Not the kernel's: a sampler of loads derives these from `data_source`. */
    uint8_t source, sign; /* Of enum pmu_source and enum pmu_sharing_sign. */
};

/* Decodes a PERF_RECORD_SAMPLE. `sample_type` may hold IDENTIFIER, IP, TID, TIME, ADDR, PERIOD,
 * READ, CALLCHAIN, REGS_USER, STACK_USER, WEIGHT, DATA_SRC, PHYS_ADDR and CGROUP. False if the
 * record is too short. */
bool pmu_sample_parse(const struct perf_event_header *record, uint64_t sample_type,
                      struct pmu_sample *out);

/* Gives the time of any record of an event that has `sample_id_all`. False if it has none. */
bool pmu_record_time(const struct perf_event_header *record, uint64_t sample_type, int64_t *out);

/* The number of records that a PERF_RECORD_LOST or LOST_SAMPLES reports. A THROTTLE doesn't say,
 * and counts as one. 0 for any other. */
uint64_t pmu_record_lost(const struct perf_event_header *record);

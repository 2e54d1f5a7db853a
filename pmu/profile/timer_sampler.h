/* Samples what each CPU runs, on a timer, and is told of new processes, mappings and cgroups.
 *
 * Copies of the stack are dear, so the machine has a budget of them. Where that doesn't cover every
 * sample, each CPU has two timers whose rates add up to the usual one, and only one of them copies.
 *
 * Where kernel.perf_event_max_sample_rate is near the tick's rate or below it, the kernel throttles
 * a timer at each sample: it stands still until the next tick, and then begins a whole period. The
 * busy time in between would be in no sample, so the CPU's next sample stands for it too.
 *
 * One thread may call pmu_timer_sampler_watch() while another calls the rest. */
#pragma once

#include <linux/perf_event.h>

#include "pmu/base/cpuset.h"
#include "pmu/sample/ring.h"

/* 49 a second, which falls in step with no common timer. The period is fixed because one event with
 * a frequency keeps the tick running on every nohz_full CPU. */
#define PMU_TIMER_PERIOD_NS (NS_PER_SECOND / 49)

/* For one command, which may be short. It is a prime rate too. */
#define PMU_DENSE_PERIOD_NS (NS_PER_SECOND / 997)

/* Kernels such as 6.1 and 6.12 take a copy of 0 bytes for one word and then write two, which pushes
 * the cgroup beyond the record's end. So where no stack is copied, samples have no such field. */
static inline uint64_t pmu_profile_sample_type(bool copies_stacks)
{
    return PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CALLCHAIN |
           PERF_SAMPLE_REGS_USER | (copies_stacks ? PERF_SAMPLE_STACK_USER : 0);
}

/* Two timers that share a ring need the same fields. The one that doesn't copy asks for this. */
enum { PMU_NO_COPY_BYTES = 8 };

static inline bool pmu_sample_has_copy(const struct pmu_sample *sample)
{
    return sample->stack_size > PMU_NO_COPY_BYTES;
}

/* Opens an event for a CPU, and adds PERF_SAMPLE_CGROUP to it where the kernel has that. */
int pmu_open_with_cgroups(struct perf_event_attr *attr, int cpu);

/* Returns 0, PMU_RING_REFUSED or another -errno, and closes `fd` if it fails. */
int pmu_map_profile_ring(struct pmu_ring *ring, int fd, size_t bytes, int cpu, struct error *err);

struct pmu_timer_sampler;

/* One of the kernel's records, with the time and the CPU that it came from. */
struct pmu_record {
    const struct perf_event_header *header;
    uint64_t sample_type;
    int64_t time;
    int cpu;
    int64_t throttled_ns; /* What a sample stands for beyond its period. */
    bool is_dense;        /* Its period is PMU_DENSE_PERIOD_NS. */
};

typedef void pmu_record_visitor(void *context, const struct pmu_record *record);

/* About `copies_per_second` samples of all CPUs together get a copy of the stack. */
int pmu_timer_sampler_new(unsigned copies_per_second, struct pmu_timer_sampler **out,
                          struct error *err);
void pmu_timer_sampler_free(struct pmu_timer_sampler *timer); /* Accepts NULL. */

/* From then on it samples, densely, only the programs that the watching thread starts. */
void pmu_timer_sampler_keep_to_children(struct pmu_timer_sampler *timer, bool in_user_mode);

/* Samples exactly `cpus`, opening those in `reopen` anew. Makes no system call if nothing changes.
 * Returns 0 or the first failure, which is PMU_RING_REFUSED if locked memory is short. */
int pmu_timer_sampler_watch(struct pmu_timer_sampler *timer, const struct cpuset *cpus,
                            const struct cpuset *reopen, struct error *err);

int pmu_timer_sampler_count_watched(const struct pmu_timer_sampler *timer);

/* How often a CPU has been opened. Before each time, records may have been missed. */
unsigned pmu_timer_sampler_count_openings(const struct pmu_timer_sampler *timer);

/* Returns when a ring fills up, on pmu_timer_sampler_wake(), or after `timeout_ms`. */
void pmu_timer_sampler_wait(struct pmu_timer_sampler *timer, int timeout_ms);
void pmu_timer_sampler_wake(struct pmu_timer_sampler *timer); /* From any thread. */

/* Makes the wait end for another event's ring too, until that event is closed. */
void pmu_timer_sampler_wake_on(struct pmu_timer_sampler *timer, int fd);

/* Passes on the records of all CPUs up to now, in the order of their times. */
void pmu_timer_sampler_drain(struct pmu_timer_sampler *timer, pmu_record_visitor *visit,
                             void *context);

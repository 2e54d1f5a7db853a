/* Keeps a profile of the whole machine, on a thread of its own.
 *
 * One thread at a time may call the functions before pmu_profiler_flush(). None waits for a file.
 */
#pragma once

#include "pmu/profile/recorder.h"
#include "pmu/sample/ring.h"

struct pmu_profiler;

struct pmu_profiler_options {
    bool exclude_guests;
    unsigned copies_per_second; /* Of stacks, for the whole machine. Page faults get a sixteenth as
                                   many again. */
    bool off_cpu;               /* Waits then get half of those. */
    void (*log)(bool is_warning, const char *message); /* Called from any thread. May be NULL. */
    bool of_children, in_user_mode; /* See pmu_timer_sampler_keep_to_children(). */
};

/* `paths` must outlive the profiler. */
int pmu_profiler_start(const struct pmu_paths *paths, struct pmu_profiler_options options,
                       struct pmu_profiler **out, struct error *err);
void pmu_profiler_stop(struct pmu_profiler *profiler); /* Accepts NULL. */

/* As pmu_timer_sampler_watch(). It must be called about as often as hardware samples are handed
 * over: the time between two calls tells how late they may be. */
int pmu_profiler_watch(struct pmu_profiler *profiler, const struct cpuset *cpus,
                       const struct cpuset *reopen, int *n_watched, struct error *err);

/* The same for the switches behind PMU_OFF_CPU, which the options must have asked for. */
int pmu_profiler_watch_switches(struct pmu_profiler *profiler, const struct cpuset *cpus,
                                const struct cpuset *reopen, int *n_watched, struct error *err);

/* The same for PMU_PAGE_FAULTS. */
int pmu_profiler_watch_faults(struct pmu_profiler *profiler, const struct cpuset *cpus,
                              const struct cpuset *reopen, int *n_watched, struct error *err);

void pmu_profiler_add_sample(struct pmu_profiler *profiler, enum pmu_sampler_id event, int cpu,
                             const struct pmu_sample *sample);

/* Tells reports of hardware samples that the kernel dropped. They don't add to the counts. */
void pmu_profiler_add_loss(struct pmu_profiler *profiler, enum pmu_sampler_id event,
                           uint64_t samples);

const struct pmu_sample_counts *pmu_profiler_counts(struct pmu_profiler *profiler, int cpu);

/* Records all samples so far, without waiting for the profiler's thread to do it. */
void pmu_profiler_flush(struct pmu_profiler *profiler);

/* Lends the recorder to any thread. No sample is recorded until it is given back. */
struct pmu_recorder *pmu_profiler_lock(struct pmu_profiler *profiler);
void pmu_profiler_unlock(struct pmu_profiler *profiler);

/* The time up to which an event's samples have arrived. Needs the lock. */
int64_t pmu_profiler_end_ns(const struct pmu_profiler *profiler, int event);

/* The time before which no more of them will. */
int64_t pmu_profiler_settled_ns(const struct pmu_profiler *profiler, int event);

/* The Unix time of the stores' second 0. It changes when the date is set. Needs the lock. */
int64_t pmu_profiler_epoch(const struct pmu_profiler *profiler);

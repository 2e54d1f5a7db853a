/* Stands in for pmu/machine/kernel.c: counters that advance at known rates, on any number of CPUs.
 * It shows how the code behaves around the kernel; whether it is right is shown in the lab. */
#pragma once

#include <stdbool.h>

#include "pmu/machine/kernel.h"

/* Raise them if a test needs more. */
enum { FAKE_KINDS = 8, FAKE_CPUS = 8192 };

/* Nanoseconds of each kind of work. */
struct fake_work {
    double ns[FAKE_KINDS];
};

static inline double fake_work_ns(struct fake_work work)
{
    double sum = 0;
    for (int kind = 0; kind < FAKE_KINDS; kind++)
        sum += work.ns[kind];
    return sum;
}

/* One kind of operation that a busy CPU does, as its samples show it. */
struct fake_access {
    double per_ns;
    uint64_t data_source, cycles;
    bool misses_l3;
    uint64_t ip, address, bytes_per_cpu; /* Each CPU's is that much further on, */
    uint64_t spread;                     /* and each sample's a random part of this. */
};

enum { FAKE_PID = 4000 }; /* Of every sample. A CPU's thread is that plus its number. */

struct fake_kernel {
    bool real_time; /* Otherwise time passes only in sleeps, waits and remote calls. */
    bool noisy;     /* Rates differ by CPU and event, so that output looks real to gzip. */
    bool no_pebs;   /* As in most guests. */
    bool amd;       /* A precise core event is passed on to IBS. */
    int64_t now_ns;
    int counters, held; /* General ones on each CPU; those of them that others have. */
    int backed;         /* Unless 0, only that many of a group's general counters advance. */
    bool overcommits;   /* Groups that are on all run, as if the kernel's turns were perfect. */
    bool no_offcore;    /* As under KVM, the offcore response registers are missing. */
    bool before_5_7, before_6_1; /* No cgroup in samples; no load in those of IBS. */
    bool plain_generic_events;   /* As on Arm, one that names its PMU is unknown. */

    /* What a call that interrupts a CPU takes, what a read of a group that is off takes, and what
     * it takes to be woken. They are CPU time, and that much time passes. */
    int64_t remote_call_ns, local_read_ns, wake_ns;
    int64_t further_cpu_ns; /* For calls outside the seam. */
    int64_t step_ns;        /* Of other work, between two looks at the thread's CPU time. */
    bool adds_own_time;     /* The thread's real CPU time counts too, so runs differ. */
    enum { FAKE_OVERFLOWS, FAKE_WITHHELD, FAKE_THROTTLED, FAKE_REFUSED } overflows;

    struct fake_work (*work)(int cpu, int64_t until_ns); /* Since time 0. NULL for always busy. */
    double (*rate)(uint64_t config, int kind);           /* NULL for fake_rate(). */
    /* The cgroup that runs just after that time, and until when. NULL if there are no switches. */
    uint64_t (*running)(int cpu, int64_t at_ns, int64_t *until_ns);
    bool before_5_13, ignores_budget; /* No cgroup-switches; REFRESH sets no limit. */
    int stall_every;     /* In every so many records, the hypervisor stalls the CPU halfway. */
    int overruns;        /* So many turns go on for a hundred records past their budget. */
    bool stopwatch_lags; /* As in Linux 6.16, cpu-clock loses the time since it was last read. */
    bool throttles_samplers; /* As from 6.16, their groups stand still for half of their turns. */
    double guest_share;  /* As with KVM's mediated vPMU, it is taken off what excludes guests. */
    double sampled_rate; /* Unless 0, what a sampler's event counts in a busy nanosecond. */
    const struct fake_access
        *accesses;           /* If set, samplers of loads draw from these. The last has no rate. */
    uint64_t refused_config; /* Unless 0, that event is unknown. */
    bool refuses_energy;     /* As for want of permission. */
    bool (*should_fail)(void); /* Asked at each call; may be NULL. */

    long open_events, mapped_rings, calls, remote_calls, local_reads, wakes;
    long overflow_interrupts, switch_records, load_samples;
    long core_events, reservations; /* Open now; how often the first was opened. */
    long with_guests;               /* Core events ever switched on without exclude_guest. */
    long sampling_on_cpu_0;         /* Core events with a period that were ever opened there. */
    long metrics_resets; /* Times that a slots group was read while on, or switched off. */
    int most_on; /* The most groups with general counters that one CPU has had on at once. */
};

extern struct fake_kernel fake;

/* Counts per nanosecond of busy time. */
double fake_rate(uint64_t config);

/* Writes a sample with the fields that the event asked for. */
void fake_leave_access(int fd, const struct fake_access *access);

/* Call it when `work` has changed what it says of that CPU's future. */
void fake_work_changes(int cpu);

/* From now on, others have that many system-wide groups that fill the general counters, as
 * `perf stat -a` does. The kernel multiplexes ours with them. */
void fake_set_rivals(int groups);

/* Dissolves the groups of a CPU, as taking it offline does. */
void fake_unplug(int cpu);

/* Zeroes the registers of all hardware events that are running, and stops them until their group is
 * next switched on, as a live migration does where the hypervisor doesn't save them. */
void fake_reset_registers(void);

/* How many groups that count on the core, or with IBS, are on. */
int fake_groups_on(int cpu);
int fake_counters_in_use(int cpu); /* General ones, by us. */

/* Stands in for pmu/machine/kernel.c: counters that advance at known rates, on any number of CPUs.
 * It shows how the code behaves around the kernel; whether it is right is shown in the lab. */
#pragma once

#include <stdbool.h>

#include "pmu/machine/kernel.h"

struct fake_kernel {
    bool real_time; /* Otherwise time passes only in kernel_sleep_ns(). */
    bool noisy;     /* Rates differ by CPU and event, so that output looks real to gzip. */
    bool amd;       /* A precise core event is passed on to IBS. */
    int64_t now_ns;
    int counters, held;     /* General ones on each CPU; those of them that others have. */
    int64_t remote_call_ns; /* The CPU time charged for each call that interrupts a CPU. */
    double (*busy_ns)(int cpu, int64_t until_ns); /* Since time 0. NULL for always busy. */
    uint64_t background_config; /* An event that also counts once a microsecond, busy or not. */
    bool (*should_fail)(void);  /* Asked at each call; may be NULL. */

    long open_events, mapped_rings, calls, remote_calls;
    long metrics_resets; /* Reads of a slots group while it was on. */
    int most_on; /* The most groups with general counters that one CPU has had on at once. */
};

extern struct fake_kernel fake;

/* Counts per nanosecond of busy time. */
double fake_rate(uint64_t config);

/* Dissolves the groups of a CPU, as taking it offline does. */
void fake_unplug(int cpu);

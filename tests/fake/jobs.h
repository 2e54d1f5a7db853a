/* Gives the fake kernel's CPUs jobs of one kind of work, with some of the other kind between them.
 */
#pragma once

#include "tests/fake/kernel.h"

struct fake_jobs {
    bool periodic; /* Otherwise the gaps are exponentially distributed. */
    double length_ms, period_ms;
    double between;         /* How busy a CPU is between jobs, from 0 to 1. */
    int kind;               /* Of the jobs. */
    double from_s, until_s; /* Jobs start only between these times of the fake clock. */
    unsigned seed;
    bool in_step;        /* All CPUs have the same schedule. */
    double busy_until_s; /* Until then the other kind fills the CPU. At most `from_s`. */
};

/* Sets fake.work. Aborts if memory is short. */
void fake_jobs_start(const struct fake_jobs *wanted, int cpus);
void fake_jobs_free(void);

/* Runs one program at a time in a thread on a chosen CPU. Tests link their own in place of
 * worker.c, as they do for pmu/machine/kernel.c. */
#pragma once

#include "pmu/base/cpuset.h"
#include "pmu/verify/programs.h"

struct pmu_job {
    enum pmu_program_id program;
    int cpu, partner_cpu;
    struct cpuset core; /* While the program runs the caller avoids these CPUs, if it can. */
    size_t bytes;
    int node;            /* Of the memory. */
    int64_t deadline_ns; /* For filling it, by kernel_now_ns(). */
};

struct pmu_progress {
    int64_t at_ns, cpu_ns, partner_cpu_ns;
    uint64_t steps, reference_ticks;
    uint64_t memory; /* Its address. */
};

struct pmu_worker;

/* `allowed` gets the CPUs that this process may run on. */
int pmu_worker_new(struct pmu_worker **out, struct cpuset *allowed, struct error *err);
void pmu_worker_free(struct pmu_worker *worker); /* Accepts NULL. */

/* Fills the job's memory. After a success the program runs until pmu_worker_stop(). */
int pmu_worker_start(struct pmu_worker *worker, const struct pmu_job *job, struct error *err);
struct pmu_progress pmu_worker_progress(struct pmu_worker *worker);
void pmu_worker_stop(struct pmu_worker *worker);

/* The share of the job's memory that is on its node; NAN if the kernel won't say. */
double pmu_worker_share_on_node(const struct pmu_worker *worker);

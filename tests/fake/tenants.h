/* Gives the fake kernel's CPUs cgroups that take turns, and a cgroup2 tree with their CPU time. */
#pragma once

#include "pmu/base/file.h"
#include "tests/fake/kernel.h"

enum { FAKE_IDLE = -1 };

struct fake_run {
    int tenant; /* Or FAKE_IDLE. */
    int kind;
    int64_t ns;
};

/* Every CPU starts idle. Reading a cgroup's CPU time takes `read_ns`. */
void fake_tenants_start(struct pmu_paths paths, int cpus, int64_t read_ns);
void fake_tenants_free(void);

/* Makes a cgroup, and returns its index. "" is the root. */
int fake_tenant_add(const char *path_format, ...) PRINTF(1, 2);
void fake_tenant_remove(int tenant);

/* From now on the CPU repeats these runs. With one, it never switches. */
void fake_tenants_run(int cpu, const struct fake_run *runs, int count);

#define FAKE_RUNS(cpu, ...)                                                                        \
    fake_tenants_run(cpu, (struct fake_run[]){__VA_ARGS__},                                        \
                     COUNT_OF(((struct fake_run[]){__VA_ARGS__})))

struct fake_work fake_tenant_work(int tenant); /* Until now. */

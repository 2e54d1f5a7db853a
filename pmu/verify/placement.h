/* Where a program runs, and how much memory it gets there. */
#pragma once

#include "pmu/machine/topology.h"
#include "pmu/verify/host.h"
#include "pmu/verify/programs.h"

struct pmu_placement {
    struct pmu_cpu cpu;
    struct cpuset core;    /* The CPU and its SMT siblings. */
    int partner_cpu;       /* Of the same node and L3, but with another L2; -1 for none. */
    int far_cpu;           /* With another L3, and not the one that gets NMIs; -1 for none. */
    int remote_node;       /* With memory, on another socket; -1 for none. */
    bool node_has_sockets; /* The firmware spreads the CPU's node over several. */
    bool only_node;
    size_t cache_bytes[4]; /* By level; 0 where sysfs doesn't say. */
};

/* Each CPU's seconds of work so far. */
struct pmu_busy_times {
    double seconds[CPUSET_SIZE];
};

void pmu_busy_times_read(const struct pmu_paths *paths, struct pmu_busy_times *out);

/* Watches the machine for a moment, and takes the candidate whose core was the quietest. There must
 * be one online. The partner is one of `allowed`. */
void pmu_placement_choose(const struct pmu_paths *paths, const struct pmu_topology *topology,
                          const struct cpuset *candidates, const struct cpuset *allowed,
                          struct pmu_placement *out);

/* The bytes of a program's memory; 0, with the reason, if it can't run there. */
size_t pmu_placement_footprint(const struct pmu_placement *placement, const struct pmu_host *host,
                               const struct pmu_program *program, struct error *why);

/* Of accesses spread evenly over that many bytes, the least share that must miss every cache. */
double pmu_placement_miss_share(const struct pmu_placement *placement, const struct pmu_host *host,
                                size_t bytes);

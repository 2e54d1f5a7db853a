/* Where the online CPUs sit, according to sysfs. */
#pragma once

#include "pmu/base/cpuset.h"
#include "pmu/base/file.h"

struct pmu_cpu {
    int id, node, socket, core;
    int first_sibling; /* The lowest online CPU of its core. */
    int threads;       /* Online CPUs of its core. */
    int die;
};

struct pmu_topology {
    struct cpuset online;
    struct pmu_cpu *cpus; /* SMT siblings are next to each other. */
    int n_cpus;
    bool complete; /* No further CPU can come online. */
};

int pmu_topology_read(const struct pmu_paths *paths, struct pmu_topology *out, struct error *err);
void pmu_topology_free(struct pmu_topology *topology);

/* NULL if that CPU is offline. */
const struct pmu_cpu *pmu_topology_find(const struct pmu_topology *topology, int id);

/* The only node with CPUs of that socket, or -1 if there are several. */
int pmu_socket_node(const struct pmu_topology *topology, int socket);

bool pmu_topology_has_several_nodes(const struct pmu_topology *topology);

int pmu_online_cpus(const struct pmu_paths *paths, struct cpuset *out, struct error *err);

/* The CPUs that exist, online or not. */
int pmu_present_cpus(const struct pmu_paths *paths, struct cpuset *out, struct error *err);

/* The CPUs that the kernel shields from interrupts: `isolated` and `nohz_full`. */
void pmu_shielded_cpus(const struct pmu_paths *paths, struct cpuset *out);

/* What a cgroup's path says about it, under systemd, container runtimes, hypervisors and Slurm. */
#pragma once

#include "pmu/base/macros.h"

enum { PMU_WORKLOAD_NAME_SIZE = 256 };

/* Each but the name is empty if it can't be told. */
struct pmu_workload_labels {
    char unit[256], container_id[65], uid[40], qos_class[16];
    char namespace[64], pod[254], container[64];
    char name[PMU_WORKLOAD_NAME_SIZE]; /* Short, and for people. */
};

/* Returns the length of the path of the workload that a cgroup counts towards, with which `path`
 * begins. */
size_t pmu_workload_length(const char *path);

/* Whether that workload is one that holds others, and seldom has tasks of its own. */
bool pmu_workload_is_folder(const char *path);

/* Of the workload that a cgroup counts towards. `in_cluster` is NULL, or what pod_names.h gives. */
void pmu_workload_labels(const char *path, const char *in_cluster, struct pmu_workload_labels *out);

/* What a cgroup's path says about it, under systemd and the container runtimes. */
#pragma once

#include "pmu/base/macros.h"

/* Each is empty if the path doesn't tell. */
struct pmu_workload_labels {
    char unit[256], container_id[65], uid[40], qos_class[16];
};

/* A cgroup counts towards its outermost container, else its outermost unit that isn't a slice,
 * else its top-level folder. Returns the length of that one's path, with which `path` begins. */
size_t pmu_workload_length(const char *path);

/* Whether that workload is only a top-level folder. */
bool pmu_workload_is_folder(const char *path);

void pmu_workload_labels(const char *path, struct pmu_workload_labels *out);

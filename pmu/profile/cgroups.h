/* The paths of cgroups by id, removed ones too. Not thread-safe. */
#pragma once

#include "pmu/base/file.h"
#include "pmu/cgroups/pod_names.h"
#include "pmu/profile/cache.h"

struct pmu_cgroups {
    struct pmu_cache paths;
    struct pmu_pod_names pod_names;
    const char *sysfs;
    int64_t no_scan_before;
};

void pmu_cgroups_init(struct pmu_cgroups *cgroups, const struct pmu_paths *paths);
void pmu_cgroups_add(struct pmu_cgroups *cgroups, uint64_t id, const char *path);

/* Looks through the hierarchy, now and then, if the id is new. NULL if it isn't found. The path
 * lasts until the next call. */
const char *pmu_cgroups_find(struct pmu_cgroups *cgroups, uint64_t id);

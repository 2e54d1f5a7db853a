/* The cgroup file systems. A path here starts at a hierarchy's root, which is "/". */
#pragma once

#include <limits.h>

#include "pmu/base/file.h"

struct pmu_hierarchy {
    char ids[PATH_MAX];   /* The mount whose cgroups samples name; empty if there is none. */
    char times[PATH_MAX]; /* The one that has CPU time. In cgroup v2 it is the same. */
    bool times_v1;
    bool partial; /* It is only a part of the host's, as in a container. */
};

/* False if no mount has CPU time. */
bool pmu_hierarchy_find(const char *sysfs, struct pmu_hierarchy *out);

static inline bool pmu_hierarchy_is_v1(const struct pmu_hierarchy *hierarchy)
{
    return strcmp(hierarchy->ids, hierarchy->times) != 0;
}

/* Visits each cgroup of a mount, parents first. False if it may have missed some. */
bool pmu_hierarchy_walk(const char *mount,
                        void (*visit)(void *context, uint64_t id, const char *path), void *context);

/* CPU time of a cgroup and all that have been below it. */
struct pmu_usage {
    uint64_t inode; /* Another one means that the cgroup was made again. */
    double ns;
};

/* Returns 0 or -errno, and leaves `out` alone on failure. */
int pmu_hierarchy_usage(const struct pmu_hierarchy *hierarchy, const char *path,
                        struct pmu_usage *out);

/* The PMUs that the kernel lists in sysfs. */
#pragma once

#include "pmu/base/cpuset.h"
#include "pmu/base/file.h"

#define PMU_DEVICE_DIR "%s/bus/event_source/devices/%s"

enum { PMU_MAX_CORE_DEVICES = 4 };

/* The PMU of one type of core. */
struct pmu_core_device {
    char name[64];
    struct cpuset cpus;
    bool hybrid;         /* It is one of several. */
    bool generic_driver; /* The kernel is older than the CPU, and knows only its architectural PMU.
                          */
};

/* Returns how many there are: none in a guest without a PMU. */
int pmu_core_devices(const struct pmu_paths *paths,
                     struct pmu_core_device out[PMU_MAX_CORE_DEVICES]);

/* Calls `visit` for each PMU whose name matches; "#" in the pattern stands for digits and "*" at
 * its end for anything. Stops at, and returns, the first result that isn't 0. */
int pmu_devices_visit(const struct pmu_paths *paths, const char *pattern,
                      int (*visit)(void *context, const char *name), void *context);

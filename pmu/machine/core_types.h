/* The types of core that a machine has: one, or several on a hybrid CPU. */
#pragma once

#include "pmu/machine/device.h"
#include "pmu/machine/identity.h"
#include "pmu/machine/topology.h"

enum { PMU_MAX_CORE_TYPES = PMU_MAX_CORE_DEVICES + 1 }; /* One more for CPUs without a PMU. */

struct pmu_core_type {
    struct pmu_core_device device; /* Its name is empty without a PMU. */
    struct cpuset cpus;
    bool smt;
    struct pmu_identity identity;
};

/* Sorts the online CPUs of `chosen` into types, and returns how many there are. */
int pmu_core_types(const struct pmu_paths *paths, const struct pmu_topology *topology,
                   const struct cpuset *chosen, struct pmu_core_type out[PMU_MAX_CORE_TYPES]);

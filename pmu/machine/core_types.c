#include "pmu/machine/core_types.h"

int pmu_core_types(const struct pmu_paths *paths, const struct pmu_topology *topology,
                   const struct cpuset *chosen, struct pmu_core_type out[PMU_MAX_CORE_TYPES])
{
    struct pmu_core_device devices[PMU_MAX_CORE_TYPES] = {0};
    struct pmu_core_type *types[PMU_MAX_CORE_TYPES] = {0}; /* By device; the last has no PMU. */
    int n_devices = pmu_core_devices(paths, devices), count = 0;
    for (int i = 0; i < topology->n_cpus; i++) {
        const struct pmu_cpu *cpu = &topology->cpus[i];
        if (!cpuset_has(chosen, cpu->id))
            continue;
        int device = 0;
        while (device < n_devices && !cpuset_has(&devices[device].cpus, cpu->id))
            device++;
        if (!types[device]) {
            types[device] = &out[count++];
            *types[device] = (struct pmu_core_type){.device = devices[device]};
            pmu_identity_read(paths, cpu->id, &types[device]->identity);
        }
        cpuset_add(&types[device]->cpus, cpu->id);
        types[device]->smt |= cpu->threads > 1;
    }
    return count;
}

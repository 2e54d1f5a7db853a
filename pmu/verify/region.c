#include "pmu/verify/region.h"

#include <linux/mempolicy.h>
#include <math.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "pmu/base/cpuset.h"
#include "pmu/machine/kernel.h"
#include "pmu/verify/programs.h"

/* With room to begin and end at a huge page. */
static size_t mapping_bytes(const struct pmu_region *region)
{
    return region->bytes + 2 * PMU_FOOTPRINT_UNIT;
}

/* A preference, because a binding would call the OOM killer on a full node. It also keeps NUMA
 * balancing from moving the pages. Containers may refuse it, so the outcome is checked later. */
static void prefer_node(const struct pmu_region *region)
{
    struct cpuset nodes = {0};
    cpuset_add(&nodes, region->node);
    syscall(SYS_mbind, region->mapping, mapping_bytes(region), MPOL_PREFERRED, nodes.words,
            (unsigned long)region->node + 2, 0);
}

int pmu_region_map(struct pmu_region *region, int64_t deadline_ns, struct error *err)
{
    char *mapping = mmap(NULL, mapping_bytes(region), PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED)
        return error_system(err, errno, "raise LimitAS (ulimit -v), or free some memory",
                            "cannot map %zu MiB", mapping_bytes(region) >> 20);
    region->mapping = mapping;
    region->memory = mapping + -(uintptr_t)mapping % PMU_FOOTPRINT_UNIT;
    madvise(mapping, mapping_bytes(region), region->huge_pages ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
    prefer_node(region);

    for (size_t done = 0; done < region->bytes; done += PMU_FOOTPRINT_UNIT) {
        if (done && kernel_now_ns() > deadline_ns) {
            pmu_region_free(region);
            return error_set(err, ETIMEDOUT, "run it when the machine is quieter",
                             "only %zu of %zu MiB could be filled in time", done >> 20,
                             region->bytes >> 20);
        }
        pmu_program_fill(region->memory, done, MIN(region->bytes - done, PMU_FOOTPRINT_UNIT));
    }
    return 0;
}

void pmu_region_free(struct pmu_region *region)
{
    if (region->mapping)
        munmap(region->mapping, mapping_bytes(region));
    region->memory = region->mapping = NULL;
}

double pmu_region_share_on_node(const struct pmu_region *region)
{
    enum { SAMPLES = 128 };
    int found = 0;
    for (size_t i = 0; i < SAMPLES; i++) {
        int node = -1;
        if (syscall(SYS_get_mempolicy, &node, NULL, 0UL,
                    region->memory + region->bytes / SAMPLES * i, MPOL_F_NODE | MPOL_F_ADDR) < 0)
            return NAN;
        found += node == region->node;
    }
    return (double)found / SAMPLES;
}

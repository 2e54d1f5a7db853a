#include "pmu/profile/cgroups.h"

#include "pmu/cgroups/hierarchy.h"
#include "pmu/machine/kernel.h"

#define SCAN_PAUSE_NS (10 * NS_PER_SECOND)

enum { MAX_BYTES = 4 << 20 };

struct cgroup {
    struct pmu_cached cached;
    char path[];
};

void pmu_cgroups_init(struct pmu_cgroups *cgroups, const struct pmu_paths *paths)
{
    *cgroups = (struct pmu_cgroups){.pod_names = {paths->container_logs}, paths->sysfs};
    pmu_cache_init(&cgroups->paths, MAX_BYTES, NULL);
}

void pmu_cgroups_add(struct pmu_cgroups *cgroups, uint64_t id, const char *path)
{
    size_t size = strlen(path) + 1;
    struct cgroup *cgroup = pmu_cache_add(&cgroups->paths, id, sizeof(*cgroup) + size);
    if (cgroup)
        memcpy(cgroup->path, path, size);
}

static void add_found(void *cgroups, uint64_t id, const char *path)
{
    pmu_cgroups_add(cgroups, id, path);
}

static void scan(struct pmu_cgroups *cgroups)
{
    struct pmu_hierarchy hierarchy;
    pmu_hierarchy_find(cgroups->sysfs, &hierarchy);
    if (*hierarchy.ids)
        pmu_hierarchy_walk(hierarchy.ids, add_found, cgroups);
}

const char *pmu_cgroups_find(struct pmu_cgroups *cgroups, uint64_t id)
{
    struct cgroup *cgroup = pmu_cache_find(&cgroups->paths, id);
    if (!cgroup && id && kernel_now_ns() >= cgroups->no_scan_before) {
        int64_t start = kernel_now_ns();
        scan(cgroups);
        int64_t end = kernel_now_ns();
        cgroups->no_scan_before = end + MAX(SCAN_PAUSE_NS, 1000 * (end - start));
        cgroup = pmu_cache_find(&cgroups->paths, id);
    }
    return cgroup ? cgroup->path : NULL;
}

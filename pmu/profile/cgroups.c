#include "pmu/profile/cgroups.h"

#include <fts.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "pmu/base/macros.h"
#include "pmu/machine/kernel.h"

#define SCAN_PAUSE_NS (10 * NS_PER_SECOND)

enum { MAX_BYTES = 4 << 20 };

struct cgroup {
    struct pmu_cached cached;
    char path[];
};

void pmu_cgroups_init(struct pmu_cgroups *cgroups, const char *sysfs)
{
    *cgroups = (struct pmu_cgroups){.sysfs = sysfs};
    pmu_cache_init(&cgroups->paths, MAX_BYTES, NULL);
}

void pmu_cgroups_add(struct pmu_cgroups *cgroups, uint64_t id, const char *path)
{
    size_t size = strlen(path) + 1;
    struct cgroup *cgroup = pmu_cache_add(&cgroups->paths, id, sizeof(*cgroup) + size);
    if (cgroup)
        memcpy(cgroup->path, path, size);
}

/* Samples carry the ids of the hierarchy that has the perf_event controller. */
static bool find_hierarchy(const char *sysfs, char root[PATH_MAX])
{
    static const char *const mounts[] = {"", "/perf_event", "/unified"};
    for (size_t i = 0; i < COUNT_OF(mounts); i++) {
        int length = snprintf(root, PATH_MAX, "%s/fs/cgroup%s/cgroup.procs", sysfs, mounts[i]);
        if (length < PATH_MAX && access(root, F_OK) == 0) {
            *strrchr(root, '/') = '\0';
            return true;
        }
    }
    return false;
}

/* A cgroup's id is its folder's inode number. */
static void scan(struct pmu_cgroups *cgroups)
{
    char root[PATH_MAX];
    if (!find_hierarchy(cgroups->sysfs, root))
        return;
    FTS *tree =
        fts_open((char *[]){root, NULL}, FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT | FTS_XDEV, NULL);
    if (!tree)
        return;
    struct stat info;
    for (FTSENT *entry; (entry = fts_read(tree));)
        if (entry->fts_info == FTS_D && stat(entry->fts_path, &info) == 0)
            pmu_cgroups_add(cgroups, info.st_ino,
                            entry->fts_level ? entry->fts_path + strlen(root) : "/");
    fts_close(tree);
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

#include "pmu/profile/owners.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "pmu/cgroups/hierarchy.h"

/* No record tells that a thread has moved to another cgroup. */
#define FRESH_NS (10 * NS_PER_SECOND)

/* PID_NS_INIT_INO of linux/nsfs.h, which Linux 6.1's headers lack. */
#define INITIAL_PID_NAMESPACE 0xeffffffc

enum { MAX_BYTES = 2 << 20 };

struct owner {
    struct pmu_cached cached;
    int64_t learnt; /* 0 until /proc has been asked for a cgroup that isn't known. */
    uint64_t cgroup;
    uint32_t pid;
};

void pmu_owners_init(struct pmu_owners *owners, const struct pmu_paths *paths)
{
    char path[PATH_MAX];
    struct stat info;
    snprintf(path, sizeof(path), "%s/self/ns/pid", paths->procfs);
    *owners = (struct pmu_owners){
        .paths = paths, .shares_ids = !stat(path, &info) && info.st_ino == INITIAL_PID_NAMESPACE};
    pmu_cache_init(&owners->by_thread, MAX_BYTES, NULL);
}

static struct owner *find_or_add(struct pmu_owners *owners, uint32_t tid)
{
    return pmu_cache_find(&owners->by_thread, tid)
               ?: pmu_cache_add(&owners->by_thread, tid, sizeof(struct owner));
}

void pmu_owners_add(struct pmu_owners *owners, uint32_t tid, uint32_t pid, uint64_t cgroup,
                    int64_t time)
{
    struct owner *owner =
        owners->is_needed && pmu_is_visible(pid) ? find_or_add(owners, tid) : NULL;
    if (owner)
        *owner = (struct owner){owner->cached, cgroup ? time : 0, cgroup, pid};
}

/* 0 if it can't be told. */
static uint32_t read_process(const char *procfs, uint32_t tid)
{
    static const char key[] = "\nTgid:";
    char text[512];
    file_read_text(text, sizeof(text), "%s/%" PRIu32 "/status", procfs, tid);
    const char *line = strstr(text, key);
    return line ? strtoul(line + strlen(key), NULL, 10) : 0;
}

/* A path that begins with /.. is outside our cgroup namespace. */
static uint64_t read_cgroup(const struct pmu_paths *paths, uint32_t tid)
{
    char text[4 * PATH_MAX] = "\n", folder[2 * PATH_MAX];
    struct pmu_hierarchy hierarchy;
    pmu_hierarchy_find(paths->sysfs, &hierarchy);
    file_read_text(text + 1, sizeof(text) - 1, "%s/%" PRIu32 "/cgroup", paths->procfs, tid);
    const char *line = strstr(text, ":perf_event:/") ?: strstr(text, "\n0::/");
    const char *path = line ? strchr(line, '/') : NULL;
    if (!path || !*hierarchy.ids || starts_with(path, "/.."))
        return 0;
    struct stat info;
    snprintf(folder, sizeof(folder), "%s%.*s", hierarchy.ids, (int)strcspn(path, "\n"), path);
    return stat(folder, &info) < 0 ? 0 : info.st_ino;
}

void pmu_owners_complete(struct pmu_owners *owners, struct pmu_hit *hit)
{
    owners->met_no_thread |= !hit->tid;
    if (!hit->tid || !owners->shares_ids)
        return;
    owners->is_needed = true;
    struct owner *owner = find_or_add(owners, hit->tid);
    if (!owner)
        return;
    if (!owner->learnt || hit->time - owner->learnt > FRESH_NS) {
        owner->pid = read_process(owners->paths->procfs, hit->tid) ?: owner->pid;
        owner->cgroup = read_cgroup(owners->paths, hit->tid) ?: owner->cgroup;
        owner->learnt = hit->time;
    }
    hit->pid = owner->pid;
    hit->cgroup = owner->cgroup;
}

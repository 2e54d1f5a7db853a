#include "pmu/cgroups/pod_names.h"

#include <dirent.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "pmu/cgroups/names.h"
#include "pmu/machine/kernel.h"

#define LOOK_NS (NS_PER_SECOND / 2)
#define MEMORY_NS (600 * NS_PER_SECOND) /* A profile's minute gets its names well within it. */

/* The kubelet cuts a link's name to 255 bytes, so a long one has only the beginning of the id. */
enum { MOST_LINKS = 4096, LEAST_ID_DIGITS = 8 };

struct link {
    char id[65], uid[40];
    char pod[NAME_MAX + 1], container[NAME_MAX + 1]; /* Each as pmu_pod_names_find() gives it. */
    int64_t seen_ns;
};

#define links_foreach(each, names)                                                                 \
    array_foreach (each, (struct link *)(names)->links.data,                                       \
                   (names)->links.size / sizeof(struct link))

void pmu_pod_names_free(struct pmu_pod_names *names)
{
    buffer_free(&names->links);
}

static bool parse_name(const char *name, struct link *out)
{
    char pod[NAME_MAX + 1], namespace[64], container[NAME_MAX + 1];
    int end = 0;
    if (sscanf(name, "%253[^_]_%63[^_]_%255[^_.].log%n", pod, namespace, container, &end) != 3 ||
        !end || name[end])
        return false;
    char *id = strrchr(container, '-');
    if (!id || id == container || strlen(id + 1) >= sizeof(out->id))
        return false;
    *id++ = '\0';
    *out = (struct link){0};
    memcpy(out->id, id, strlen(id));
    return snprintf(out->pod, sizeof(out->pod), "%s/%s", namespace, pod) > 0 &&
           snprintf(out->container, sizeof(out->container), "%s/%s", out->pod, container) > 0 &&
           strlen(id) >= LEAST_ID_DIGITS;
}

static void read_uid(DIR *folder, const char *name, struct link *link)
{
    char target[PATH_MAX] = "";
    const char *last = readlinkat(dirfd(folder), name, target, sizeof(target) - 1) > 0
                           ? strrchr(target, '_')
                           : NULL;
    if (last)
        sscanf(last, "_%36[-0-9a-f]", link->uid);
}

static void add_link(struct pmu_pod_names *names, DIR *folder, const char *name)
{
    struct link found;
    if (!parse_name(name, &found))
        return;
    found.seen_ns = names->read_ns;
    links_foreach (link, names) {
        if (!strcmp(link->id, found.id)) {
            link->seen_ns = found.seen_ns;
            return;
        }
    }
    read_uid(folder, name, &found);
    if (names->links.size < MOST_LINKS * sizeof(found))
        buffer_add(&names->links, &found, sizeof(found));
}

/* A link that the last reading saw may have been there until now. */
static void forget_old_links(struct pmu_pod_names *names, int64_t now_ns)
{
    struct link *kept = (struct link *)names->links.data;
    links_foreach (link, names) {
        link->seen_ns = link->seen_ns == names->read_ns ? now_ns - 1 : link->seen_ns;
        if (now_ns - link->seen_ns < MEMORY_NS)
            *kept++ = *link;
    }
    names->links.size = (char *)kept - names->links.data;
}

bool pmu_pod_names_refresh(struct pmu_pod_names *names)
{
    int64_t now_ns = kernel_now_ns();
    if (!names->folder || (names->looked_ns && now_ns - names->looked_ns < LOOK_NS))
        return false;
    names->looked_ns = now_ns;
    struct stat info;
    if (stat(names->folder, &info) < 0 ||
        !memcmp(&info.st_mtim, &names->changed, sizeof(info.st_mtim)))
        return false;
    DIR *folder = opendir(names->folder);
    if (!folder)
        return false;
    if (names->links.failed)
        buffer_free(&names->links);
    forget_old_links(names, now_ns);
    names->read_ns = now_ns;
    for (const struct dirent *entry; (entry = readdir(folder));)
        add_link(names, folder, entry->d_name);
    closedir(folder);
    /* A file system's clock is coarse, so a later change may get the same time. */
    bool is_settled = !names->links.failed && labs(time(NULL) - info.st_mtime) > 1;
    names->changed = is_settled ? info.st_mtim : (struct timespec){0};
    return true;
}

const char *pmu_pod_names_find(const struct pmu_pod_names *names, const char *path)
{
    if (!names->links.size)
        return NULL;
    struct pmu_workload_labels labels;
    pmu_workload_labels(path, NULL, &labels);
    const char *pod = NULL;
    links_foreach (link, names) {
        if (starts_with(labels.container_id, link->id))
            return link->container;
        if (*labels.uid && !strcmp(labels.uid, link->uid))
            pod = link->pod;
    }
    return pod;
}

#include "pmu/machine/device.h"

#include <ctype.h>
#include <dirent.h>
#include <limits.h>

static bool matches(const char *pattern, const char *name)
{
    for (; *pattern && *pattern != '*'; pattern++) {
        if (*pattern == '#' && isdigit((unsigned char)*name))
            name += strspn(name, "0123456789");
        else if (*pattern != *name++)
            return false;
    }
    return *pattern || !*name;
}

int pmu_devices_visit(const struct pmu_paths *paths, const char *pattern,
                      int (*visit)(void *context, const char *name), void *context)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), PMU_DEVICE_DIR, paths->sysfs, "");
    DIR *dir = opendir(path);
    if (!dir) {
        file_note_failure(errno);
        return 0;
    }
    int rc = 0;
    for (const struct dirent *entry; !rc && (entry = readdir(dir));)
        if (entry->d_name[0] != '.' && matches(pattern, entry->d_name))
            rc = visit(context, entry->d_name);
    closedir(dir);
    return rc;
}

struct core_search {
    const struct pmu_paths *paths;
    struct pmu_core_device *found;
    int count;
};

/* A core PMU is either called "cpu" and serves all, or lists its CPUs in the file "cpus". */
static int take_if_core(void *context, const char *name)
{
    struct core_search *search = context;
    struct pmu_core_device *device = &search->found[search->count];
    if (!strcmp(name, "cpu"))
        memset(&device->cpus, 0xff, sizeof(device->cpus));
    else if (cpuset_read(&device->cpus, PMU_DEVICE_DIR "/cpus", search->paths->sysfs, name) < 0)
        return 0;
    snprintf(device->name, sizeof(device->name), "%s", name);
    char driver[64];
    file_read_text(driver, sizeof(driver), PMU_DEVICE_DIR "/caps/pmu_name", search->paths->sysfs,
                   name);
    device->generic_driver = starts_with(driver, "generic_arch");
    return ++search->count == PMU_MAX_CORE_DEVICES;
}

int pmu_core_devices(const struct pmu_paths *paths,
                     struct pmu_core_device out[PMU_MAX_CORE_DEVICES])
{
    struct core_search search = {paths, out};
    pmu_devices_visit(paths, "*", take_if_core, &search);
    for (int i = 0; i < search.count; i++)
        out[i].hybrid = search.count > 1;
    return search.count;
}

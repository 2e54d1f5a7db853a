#include "pmu/verify/host.h"

#include <limits.h>
#include <stdlib.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "pmu/machine/identity.h"

static const char unknown[] = "unknown";

#define READ_OR_UNKNOWN(field, ...)                                                                \
    do {                                                                                           \
        if (file_read_text(field, sizeof(field), __VA_ARGS__) < 0 || !*(field))                    \
            snprintf(field, sizeof(field), "%s", unknown);                                         \
    } while (0)

/* Leaves the name alone if the hypervisor has no signature. */
static void read_signature(char *name, size_t size)
{
    unsigned words[5] = {0};
#ifdef __x86_64__
    __cpuid(0x40000000, words[0], words[1], words[2], words[3]);
#endif
    const char *signature = (const char *)&words[1];
    if (words[0] >> 16 == 0x4000 && *signature)
        snprintf(name, size, "%s", signature);
}

static void read_hypervisor(const struct pmu_paths *paths, const struct pmu_identity *identity,
                            struct pmu_host *host)
{
    READ_OR_UNKNOWN(host->hypervisor, "%s/hypervisor/type", paths->sysfs);
    host->may_be_guest = identity->platform != PMU_BARE_METAL;
    if (identity->platform == PMU_GUEST)
        read_signature(host->hypervisor, sizeof(host->hypervisor));
    if (identity->platform == PMU_BARE_METAL)
        snprintf(host->hypervisor, sizeof(host->hypervisor), "none");
}

static long read_available(const struct pmu_paths *paths)
{
    char text[512];
    file_read_text(text, sizeof(text), "%s/meminfo", paths->procfs);
    const char *line = strstr(text, "MemAvailable:");
    return line ? strtol(strchr(line, ':') + 1, NULL, 10) * 1024 : 0;
}

/* The lowest limit in a file of that cgroup and those above it. The page cache gives way, so what
 * is in use says little. */
static long read_limit(const char *sysfs, const char *mount, char *cgroup, const char *file)
{
    long limit = LONG_MAX;
    for (char *end = strchr(cgroup, '\0'); end; end = strrchr(cgroup, '/')) {
        *end = '\0';
        long own = file_read_number(LONG_MAX, "%s/fs/%s%s/%s", sysfs, mount, cgroup, file);
        limit = MIN(limit, own);
    }
    return limit;
}

static long read_cgroup_limit(const struct pmu_paths *paths)
{
    long limit = LONG_MAX;
    char line[PATH_MAX];
    FILE *file = file_open_stream("%s/self/cgroup", paths->procfs);
    while (file && fgets(line, sizeof(line), file)) {
        line[strcspn(line, "\n")] = '\0';
        char *cgroup = strchr(line, '/');
        long own = LONG_MAX;
        if (cgroup && !strncmp(line, "0::", 3))
            own = read_limit(paths->sysfs, "cgroup", cgroup, "memory.max");
        else if (cgroup && strstr(line, ":memory:"))
            own = read_limit(paths->sysfs, "cgroup/memory", cgroup, "memory.limit_in_bytes");
        limit = MIN(limit, own);
    }
    if (file)
        fclose(file);
    return limit;
}

void pmu_host_read(const struct pmu_paths *paths, struct pmu_host *out)
{
    char vendor[80], product[80];
    struct pmu_identity identity;
    pmu_identity_read(paths, 0, &identity);
    snprintf(out->microcode, sizeof(out->microcode), "%s",
             *identity.microcode ? identity.microcode : unknown);
    read_hypervisor(paths, &identity, out);
    READ_OR_UNKNOWN(out->kernel, "%s/sys/kernel/osrelease", paths->procfs);
    READ_OR_UNKNOWN(out->nmi_watchdog, "%s/sys/kernel/nmi_watchdog", paths->procfs);
    READ_OR_UNKNOWN(out->huge_pages, "%s/kernel/mm/transparent_hugepage/enabled", paths->sysfs);
    READ_OR_UNKNOWN(vendor, "%s/class/dmi/id/sys_vendor", paths->sysfs);
    file_read_text(product, sizeof(product), "%s/class/dmi/id/product_name", paths->sysfs);
    snprintf(out->system, sizeof(out->system), "%s%s%s", vendor, *product ? " " : "", product);

    long available = read_available(paths), limit = read_cgroup_limit(paths);
    out->free_bytes = (size_t)MAX(MIN(available, limit), 0);
}

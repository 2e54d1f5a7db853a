#include "pmu/count/spe.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>

#include "pmu/machine/device.h"

#define SPE_DEVICE "arm_spe_0"

const struct pmu_problem pmu_spe_taken = {
    PMU_STARVED,
    {"another program, such as `perf mem` or `perf c2c`, has SPE, which serves one at a time",
     "wait for it to end"}};

static const struct pmu_problem not_allowed = {
    PMU_UNSUPPORTED,
    {"this CPU times loads with SPE, which is off unless asked for, as it locks `perf mem` and "
     "`perf c2c` out",
     "turn it on"},
    PMU_SETTING_SPE};

static const struct pmu_problem early_n1 = {
    PMU_UNSUPPORTED,
    {"SPE is unsafe on revision r0p0 of Neoverse N1 (Arm's erratum 925373)",
     "go by the stall causes and the hotspots event time"}};

static const struct pmu_problem in_guest = {
    PMU_UNSUPPORTED,
    {"timing loads takes SPE, which hypervisors hide, and this seems to be a guest",
     "use a bare-metal instance, or go by the stall causes and the hotspots event time"}};

static const struct pmu_problem undescribed = {
    PMU_UNSUPPORTED,
    {"timing loads takes SPE, and the CPU has none or the firmware doesn't describe its interrupt",
     "turn SPE on in the firmware's settings, or update the firmware"}};

static const struct pmu_problem no_module = {
    PMU_UNSUPPORTED,
    {"timing loads takes SPE, whose driver isn't loaded",
     "run `modprobe arm_spe_pmu` and reload; on Ubuntu it is in the package linux-modules-extra"}};

static const struct pmu_problem with_kpti = {
    PMU_UNSUPPORTED,
    {"SPE's driver has refused this CPU, as it does while the kernel isolates its page tables",
     "if `dmesg` says \"profiling buffer inaccessible\", boot with kpti=off, which weakens KASLR"}};

static const struct pmu_problem buffer_kept = {
    PMU_UNSUPPORTED,
    {"SPE's driver has refused this CPU even with kpti=off, as it does if the firmware keeps the "
     "profiling buffer",
     "see what `dmesg` says of arm_spe_pmu, and update the firmware"}};

static bool exists(const char *sysfs, const char *path)
{
    AUTO(file_close) int fd = file_open(O_PATH, "%s/%s", sysfs, path);
    return fd >= 0;
}

/* By ACPI, or by a device tree. */
static bool is_described(const char *sysfs)
{
    char pattern[PATH_MAX];
    snprintf(pattern, sizeof(pattern), "%s/bus/platform/devices/*/modalias", sysfs);
    AUTO(globfree) glob_t found = {0};
    glob(pattern, GLOB_NOSORT, NULL, &found);
    array_foreach (path, found.gl_pathv, found.gl_pathc) {
        char alias[256];
        file_read_text(alias, sizeof(alias), "%s", *path);
        if (strstr(alias, "arm,spe-v1") || strstr(alias, "arm,statistical-profiling-extension"))
            return true;
    }
    return false;
}

/* Nothing in sysfs shows the KPTI that KASLR forces. */
static bool is_kpti_off(const char *procfs)
{
    char line[4096];
    file_read_text(line, sizeof(line), "%s/cmdline", procfs);
    return strstr(line, "kpti=off") || strstr(line, "kpti=0") || strstr(line, "kpti=n");
}

static const struct pmu_problem *why_absent(const struct pmu_paths *paths)
{
    /* Arm doesn't say whether it is a guest. But KVM needs the level that a hypervisor keeps. */
    if (!is_described(paths->sysfs))
        return exists(paths->sysfs, "class/misc/kvm") ? &undescribed : &in_guest;
    if (!exists(paths->sysfs, "bus/platform/drivers/arm_spe_pmu"))
        return &no_module;
    return is_kpti_off(paths->procfs) ? &buffer_kept : &with_kpti;
}

const struct pmu_problem *pmu_spe_refusal(const struct pmu_paths *paths,
                                          const struct pmu_identity *identity, bool is_allowed)
{
    if (file_read_number(-1, PMU_DEVICE_DIR "/type", paths->sysfs, SPE_DEVICE) < 0)
        return why_absent(paths);
    if (!strcmp(identity->vendor, "0x41") && identity->model == 0xd0c && !identity->stepping)
        return &early_n1;
    return is_allowed ? NULL : &not_allowed;
}

void pmu_spe_dialect_read(struct pmu_spe_dialect *dialect, const struct pmu_paths *paths,
                          enum pmu_spe_codes codes)
{
    long bits = file_read_number(0, PMU_DEVICE_DIR "/caps/count_size", paths->sysfs, SPE_DEVICE);
    dialect->codes = codes;
    dialect->most_cycles = bits == 16 ? 0xffff : 0xfff;
    pmu_memory_nodes_read(&dialect->nodes, paths->sysfs);
}

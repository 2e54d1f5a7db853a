#include "tests/fake/machine.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "pmu/base/cpuset.h"
#include "pmu/machine/device.h"

const char fake_slots_aliases[] =
    "slots topdown-retiring topdown-bad-spec topdown-fe-bound topdown-be-bound topdown-heavy-ops "
    "topdown-br-mispredict topdown-fetch-lat topdown-mem-bound mem-loads-aux";

static char sysfs[PATH_MAX], procfs[PATH_MAX];

void fake_write(const char *text, const char *path_format, ...)
{
    char path[PATH_MAX];
    va_list args;
    va_start(args, path_format);
    vsnprintf(path, sizeof(path), path_format, args);
    va_end(args);
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0755);
        *slash = '/';
    }
    FILE *file = fopen(path, "w");
    if (!file || fputs(text, file) < 0 || fclose(file)) {
        perror(path);
        abort();
    }
}

static void write_set(const struct cpuset *set, const char *path, int number)
{
    AUTO(buffer_free) struct buffer text = {0};
    cpuset_format(set, &text);
    fake_write(buffer_text(&text), path, sysfs, number);
}

static void write_topology(const struct fake_machine *machine)
{
    int cores = machine->cpus / machine->threads;
    struct cpuset online = {0}, nodes = {0};
    for (int socket = 0; socket < machine->sockets; socket++) {
        struct cpuset cpus = {0};
        for (int core = socket * cores / machine->sockets;
             core < (socket + 1) * cores / machine->sockets; core++) {
            struct cpuset siblings = {0};
            char number[16];
            for (int cpu = core; cpu < machine->cpus; cpu += cores)
                cpuset_add(&siblings, cpu);
            snprintf(number, sizeof(number), "%d", socket);
            cpuset_foreach (cpu, &siblings) {
                write_set(&siblings, "%s/devices/system/cpu/cpu%d/topology/thread_siblings_list",
                          cpu);
                fake_write(number, "%s/devices/system/cpu/cpu%d/topology/physical_package_id",
                           sysfs, cpu);
            }
            cpuset_unite(&cpus, &siblings);
        }
        write_set(&cpus, "%s/devices/system/node/node%d/cpulist", socket);
        cpuset_unite(&online, &cpus);
        cpuset_add(&nodes, socket);
    }
    write_set(&online, "%s/devices/system/cpu/online", 0);
    write_set(&nodes, "%s/devices/system/node/online", 0);
}

/* `files` are pairs of a name and a text, and end with NULL. */
static void write_pmu(const char *name, const char *const *files)
{
    for (; *files; files += 2)
        fake_write(files[1], PMU_DEVICE_DIR "/%s", sysfs, name, files[0]);
}

#define FILES(...) ((const char *const[]){__VA_ARGS__, NULL})

/* The formats are those of Linux 6.1's drivers. */
static void write_pmus(const struct fake_machine *machine)
{
    const char *core = machine->vendor[0] == '0' ? "armv8_pmuv3_0" : "cpu";
    if (machine->vendor[0] == '0')
        write_pmu(core, FILES("type", "8", "cpus", "0-8191", "format/event", "config:0-15"));
    else
        write_pmu(core, FILES("type", "4", "format/event", "config:0-7", "format/umask",
                              "config:8-15", "format/edge", "config:18", "format/inv", "config:23",
                              "format/cmask", "config:24-31"));
    if (machine->vendor[0] == 'A') {
        write_pmu(core, FILES("format/event", "config:0-7,32-35"));
        write_pmu("ibs_op", FILES("type", "11", "format/cnt_ctl", "config:19", "format/l3missonly",
                                  "config:16"));
    } else if (machine->vendor[0] == 'G') {
        write_pmu(core,
                  FILES("format/any", "config:21", "format/ldlat", "config1:0-15",
                        "format/frontend", "config1:0-23", "format/offcore_rsp", "config1:0-63"));
        write_pmu("power",
                  FILES("type", "12", "cpumask", "0", "format/event", "config:0-7",
                        "events/energy-pkg", "event=0x02", "events/energy-pkg.scale", "1e-6"));
    }
    for (const char *alias = machine->aliases ?: ""; *alias; alias += strspn(alias, " ")) {
        int length = (int)strcspn(alias, " ");
        fake_write("event=0", PMU_DEVICE_DIR "/events/%.*s", sysfs, core, length, alias);
        alias += length;
    }
}

struct pmu_paths fake_machine_write(const char *dir, const struct fake_machine *machine)
{
    snprintf(sysfs, sizeof(sysfs), "%s/sys", dir);
    snprintf(procfs, sizeof(procfs), "%s/proc", dir);
    write_topology(machine);
    write_pmus(machine);
    char text[256];
    snprintf(
        text, sizeof(text),
        machine->vendor[0] == '0'
            ? "processor\t: 0\nCPU implementer\t: %s\nCPU variant\t: %#x\nCPU part\t: %#x\n"
            : "processor\t: 0\nvendor_id\t: %s\ncpu family\t: %d\nmodel\t\t: %d\nstepping\t: 1\n",
        machine->vendor, machine->family, machine->model);
    if (machine->vendor[0] != '0')
        strncat(text, machine->is_guest ? "flags\t: fpu hypervisor\n" : "flags\t: fpu\n", 32);
    fake_write(text, "%s/cpuinfo", procfs);

    AUTO(buffer_free) struct buffer stat = {0};
    for (int cpu = 0; cpu < machine->cpus; cpu++)
        buffer_printf(&stat, "cpu%d 1234567 890 123456 98765432 1234 0 567 0 0 0\n", cpu);
    fake_write(buffer_text(&stat), "%s/stat", procfs);
    return (struct pmu_paths){sysfs, procfs};
}

#include "pmu/verify/placement.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "pmu/count/plan.h"
#include "pmu/machine/busy.h"
#include "pmu/machine/kernel.h"

#define CACHE_DIR "%s/devices/system/cpu/cpu%d/cache/index%d"
#define MIB ((size_t)1 << 20)

static const size_t l1_bytes = 8 << 10, most_bytes = 768 * MIB;

/* Lion Cove counts hits in the 192 KiB behind its L1 as L1's, and sysfs doesn't list that cache. */
static const size_t beyond_any_l1_bytes = 768 << 10;

/* TLBs hold some thousands of entries, and may join up to eight pages in one. */
static const size_t wanted_pages = 65536, fewest_pages = 8192;

/* A hypervisor may make up the caches that it reports, and Arm's system cache is often unlisted.
 * The largest L3 of a CPU with a catalog is a little smaller than this. */
static const size_t largest_cache_bytes = 512 * MIB;

static void note_busy(void *times, int cpu, double seconds)
{
    if (cpu < CPUSET_SIZE)
        ((struct pmu_busy_times *)times)->seconds[cpu] = seconds;
}

void pmu_busy_times_read(const struct pmu_paths *paths, struct pmu_busy_times *out)
{
    memset(out, 0, sizeof(*out));
    const bool exclude_guests = false; /* They disturb a program, whether counted or not. */
    pmu_busy_read(paths, exclude_guests, note_busy, out);
}

/* Gives each core's first CPU the work of the whole core. */
static void watch_cores(const struct pmu_paths *paths, const struct pmu_topology *topology,
                        struct pmu_busy_times *out)
{
    struct pmu_busy_times before, after;
    pmu_busy_times_read(paths, &before);
    kernel_sleep_ns(100 * NS_PER_MS);
    pmu_busy_times_read(paths, &after);
    memset(out, 0, sizeof(*out));
    array_foreach (cpu, topology->cpus, topology->n_cpus)
        out->seconds[cpu->first_sibling] += after.seconds[cpu->id] - before.seconds[cpu->id];
}

/* The last core among equals, because the first CPUs take more interrupts. Of that core, the first
 * CPU, which is where the monitor tries its groups. -1 for an empty set. */
static int quietest(const struct pmu_topology *topology, const struct cpuset *cpus,
                    const struct pmu_busy_times *busy)
{
    const double rounding = 0.001;
    const struct pmu_cpu *best = NULL;
    array_foreach (cpu, topology->cpus, topology->n_cpus) {
        if (!cpuset_has(cpus, cpu->id) || (best && best->first_sibling == cpu->first_sibling))
            continue;
        if (!best ||
            busy->seconds[cpu->first_sibling] < busy->seconds[best->first_sibling] + rounding)
            best = cpu;
    }
    return best ? best->id : -1;
}

static void read_caches(const char *sysfs, struct pmu_placement *placement,
                        struct cpuset sharers[4])
{
    char type[32];
    int cpu = placement->cpu.id;
    for (int i = 0; !file_read_text(type, sizeof(type), CACHE_DIR "/type", sysfs, cpu, i); i++) {
        long level = file_read_number(0, CACHE_DIR "/level", sysfs, cpu, i);
        if (level < 1 || level > 3 || !strcmp(type, "Instruction"))
            continue;
        char kibibytes[32];
        file_read_text(kibibytes, sizeof(kibibytes), CACHE_DIR "/size", sysfs, cpu, i);
        placement->cache_bytes[level] = (size_t)strtoul(kibibytes, NULL, 10) << 10;
        cpuset_read(&sharers[level], CACHE_DIR "/shared_cpu_list", sysfs, cpu, i);
    }
}

static void find_nodes(const char *sysfs, const struct pmu_topology *topology,
                       struct pmu_placement *placement)
{
    struct cpuset with_memory;
    cpuset_read(&with_memory, "%s/devices/system/node/has_memory", sysfs);
    placement->only_node = cpuset_count(&with_memory) <= 1;
    array_foreach (cpu, topology->cpus, topology->n_cpus) {
        placement->only_node &= cpu->node == placement->cpu.node;
        if (cpu->socket == placement->cpu.socket)
            continue;
        if (cpu->node == placement->cpu.node)
            placement->node_has_sockets = true;
        else if (cpuset_has(&with_memory, cpu->node))
            placement->remote_node = cpu->node;
    }
}

void pmu_placement_choose(const struct pmu_paths *paths, const struct pmu_topology *topology,
                          const struct cpuset *candidates, const struct cpuset *allowed,
                          struct pmu_placement *out)
{
    struct pmu_busy_times busy;
    watch_cores(paths, topology, &busy);
    *out = (struct pmu_placement){
        *pmu_topology_find(topology, quietest(topology, candidates, &busy)), .remote_node = -1};
    struct cpuset sharers[4] = {0}, partners = {0}, far = {0};
    read_caches(paths->sysfs, out, sharers);
    find_nodes(paths->sysfs, topology, out);
    array_foreach (cpu, topology->cpus, topology->n_cpus) {
        if (cpu->first_sibling == out->cpu.first_sibling)
            cpuset_add(&out->core, cpu->id);
        else if (cpu->node == out->cpu.node && cpuset_has(allowed, cpu->id) &&
                 cpuset_has(&sharers[3], cpu->id) && !cpuset_has(&sharers[2], cpu->id))
            cpuset_add(&partners, cpu->id);
        else if (cpu->id != PMU_NMI_CPU && cpuset_has(allowed, cpu->id) &&
                 !cpuset_has(&sharers[3], cpu->id))
            cpuset_add(&far, cpu->id);
    }
    out->partner_cpu = quietest(topology, &partners, &busy);
    out->far_cpu = quietest(topology, &far, &busy);
}

/* At least three quarters of the loads then miss the inner cache, and the outer one has room. */
static size_t between_caches(const struct pmu_placement *placement, int level, struct error *why)
{
    size_t inner = placement->cache_bytes[level - 1], outer = placement->cache_bytes[level];
    size_t bytes = MIN(MAX(8 * inner, beyond_any_l1_bytes), outer / 2);
    if (!inner || !outer)
        error_set(why, 0, NULL, "sysfs doesn't give the size of L%d", inner ? level : level - 1);
    else if (bytes < 4 * inner)
        error_set(why, 0, NULL, "L%d is too small beside L%d to tell the two apart", level,
                  level - 1);
    else
        return bytes;
    return 0;
}

static size_t within_memory(const struct pmu_host *host, size_t wanted, size_t least,
                            struct error *why)
{
    size_t bytes = MIN(MIN(wanted, most_bytes), host->free_bytes / 2);
    bytes -= bytes % PMU_FOOTPRINT_UNIT;
    if (bytes >= least && least <= most_bytes)
        return bytes;
    if (least > most_bytes)
        error_set(why, 0, NULL, "the caches are too large to be missed within %zu MiB",
                  most_bytes / MIB);
    else
        error_set(why, 0, "free some memory, or raise the cgroup's limit",
                  "it needs %zu MiB to be free, of which it takes half, and %zu MiB are",
                  2 * least / MIB, host->free_bytes / MIB);
    return 0;
}

static size_t assumed_cache_bytes(const struct pmu_placement *placement,
                                  const struct pmu_host *host)
{
    if (host->may_be_guest || !placement->cache_bytes[3])
        return MAX(placement->cache_bytes[3], largest_cache_bytes);
    return placement->cache_bytes[2] + placement->cache_bytes[3];
}

size_t pmu_placement_footprint(const struct pmu_placement *placement, const struct pmu_host *host,
                               const struct pmu_program *program, struct error *why)
{
    size_t page_bytes = (size_t)getpagesize();
    if (!program->loop)
        error_set(why, 0, NULL, "the programs are written only for x86-64 and arm64");
    else if (program->partner && placement->partner_cpu < 0)
        error_set(why, 0, NULL, "no other core that it may use shares the CPU's L3 and not its L2");
    else if (program->remote && placement->remote_node < 0)
        error_set(why, 0, NULL, "no other socket has a node with memory");
    else if (program->footprint == FITS_L1)
        return l1_bytes;
    else if (program->footprint == EXCEEDS_TLB)
        return within_memory(host, wanted_pages * page_bytes,
                             MAX(fewest_pages * page_bytes, 256 * MIB), why);
    else if (program->footprint == EXCEEDS_CACHES)
        return within_memory(host, most_bytes, assumed_cache_bytes(placement, host) * 5 / 4, why);
    else
        return between_caches(placement, program->footprint == FITS_L2 ? 2 : 3, why);
    return 0;
}

double pmu_placement_miss_share(const struct pmu_placement *placement, const struct pmu_host *host,
                                size_t bytes)
{
    return fmax(1 - (double)assumed_cache_bytes(placement, host) / (double)bytes, 0);
}

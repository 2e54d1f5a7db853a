#include "pmu/machine/topology.h"

#include <stdlib.h>

#define CPU_DIR "%s/devices/system/cpu"
#define NODE_DIR "%s/devices/system/node"

int pmu_online_cpus(const struct pmu_paths *paths, struct cpuset *out, struct error *err)
{
    int rc = cpuset_read(out, CPU_DIR "/online", paths->sysfs);
    if (!rc && cpuset_next(out, -1) < 0)
        rc = -ENODATA;
    if (rc < 0)
        return error_system(err, -rc, rc == -ENOENT ? "mount sysfs, or correct the path" : NULL,
                            "cannot read " CPU_DIR "/online", paths->sysfs);
    return 0;
}

int pmu_present_cpus(const struct pmu_paths *paths, struct cpuset *out, struct error *err)
{
    struct cpuset present;
    int rc = pmu_online_cpus(paths, out, err);
    cpuset_read(&present, CPU_DIR "/present", paths->sysfs);
    cpuset_unite(out, &present);
    return rc;
}

void pmu_shielded_cpus(const struct pmu_paths *paths, struct cpuset *out)
{
    struct cpuset tickless; /* The file can be missing or read "(null)": both mean none. */
    cpuset_read(out, CPU_DIR "/isolated", paths->sysfs);
    cpuset_read(&tickless, CPU_DIR "/nohz_full", paths->sysfs);
    cpuset_unite(out, &tickless);
}

static int read_id(const struct pmu_paths *paths, int cpu, const char *file, int fallback)
{
    long id = file_read_number(-1, CPU_DIR "/cpu%d/topology/%s", paths->sysfs, cpu, file);
    return id < 0 || id > INT32_MAX ? fallback : (int)id;
}

/* Adds the core of CPU `first`, and takes its CPUs out of `left`. */
static void add_core(const struct pmu_paths *paths, int first, struct cpuset *left,
                     struct pmu_topology *topology)
{
    struct cpuset siblings;
    cpuset_read(&siblings, CPU_DIR "/cpu%d/topology/thread_siblings_list", paths->sysfs, first);
    cpuset_add(&siblings, first);
    struct pmu_cpu cpu = {
        .socket = read_id(paths, first, "physical_package_id", 0),
        .core = read_id(paths, first, "core_id", first),
        .die = read_id(paths, first, "die_id", 0),
        .first_sibling = first,
    };
    cpuset_foreach (id, &siblings)
        cpu.threads += cpuset_has(left, id);
    cpuset_foreach (id, &siblings) {
        cpu.id = id;
        if (cpuset_has(left, id))
            topology->cpus[topology->n_cpus++] = cpu;
    }
    cpuset_subtract(left, &siblings);
}

static bool has_repeated_core_ids(const struct pmu_topology *topology)
{
    array_foreach (cpu, topology->cpus, topology->n_cpus)
        for (const struct pmu_cpu *other = topology->cpus; other < cpu; other++)
            if (other->core == cpu->core && other->socket == cpu->socket &&
                other->first_sibling != cpu->first_sibling)
                return true;
    return false;
}

/* A kernel without NUMA has no node folder, and all CPUs stay on node 0. */
static void assign_nodes(const struct pmu_paths *paths, struct pmu_topology *topology)
{
    struct cpuset nodes, cpus;
    cpuset_read(&nodes, NODE_DIR "/online", paths->sysfs);
    cpuset_foreach (node, &nodes) {
        cpuset_read(&cpus, NODE_DIR "/node%d/cpulist", paths->sysfs, node);
        for (int i = 0; i < topology->n_cpus; i++)
            if (cpuset_has(&cpus, topology->cpus[i].id))
                topology->cpus[i].node = node;
    }
}

int pmu_topology_read(const struct pmu_paths *paths, struct pmu_topology *out, struct error *err)
{
    struct pmu_topology topology = {0};
    int rc = pmu_online_cpus(paths, &topology.online, err);
    if (rc < 0)
        return rc;
    topology.cpus = calloc(cpuset_count(&topology.online), sizeof(*topology.cpus));
    if (!topology.cpus)
        return error_no_memory(err);

    struct cpuset left = topology.online;
    cpuset_foreach (cpu, &left)
        add_core(paths, cpu, &left, &topology);
    /* Core ids may start again on each die or cluster. A core is then known by its first CPU. */
    if (has_repeated_core_ids(&topology))
        array_foreach (cpu, topology.cpus, topology.n_cpus)
            cpu->core = cpu->first_sibling;
    assign_nodes(paths, &topology);
    struct cpuset possible;
    cpuset_read(&possible, CPU_DIR "/possible", paths->sysfs);
    topology.complete = cpuset_equal(&possible, &topology.online);
    *out = topology;
    return 0;
}

void pmu_topology_free(struct pmu_topology *topology)
{
    free(topology->cpus);
    *topology = (struct pmu_topology){0};
}

const struct pmu_cpu *pmu_topology_find(const struct pmu_topology *topology, int id)
{
    for (int i = 0; i < topology->n_cpus; i++)
        if (topology->cpus[i].id == id)
            return &topology->cpus[i];
    return NULL;
}

int pmu_socket_node(const struct pmu_topology *topology, int socket)
{
    int node = -1;
    for (int i = 0; i < topology->n_cpus; i++) {
        const struct pmu_cpu *cpu = &topology->cpus[i];
        if (cpu->socket != socket)
            continue;
        if (node >= 0 && node != cpu->node)
            return -1;
        node = cpu->node;
    }
    return node;
}

bool pmu_topology_has_several_nodes(const struct pmu_topology *topology)
{
    array_foreach (cpu, topology->cpus, topology->n_cpus)
        if (cpu->node != topology->cpus->node)
            return true;
    return false;
}

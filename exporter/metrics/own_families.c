/* The families that have a shape of their own. Each is a row, and a function that yields its
 * series in the walk's current scope. */
#include <dirent.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "exporter/metrics/series.h"
#include "exporter/metrics/socket_figures.h"
#include "pmu/base/clock.h"

static void yield_for(struct series_walk *walk, enum pmu_collector collector, double value)
{
    if (view_has(walk->view, collector))
        series_yield(walk, LABELS({"collector", pmu_collector_name(collector)}), value);
}

static void latencies(struct series_walk *walk)
{
    const struct node_samples *node = walk->current.scope->samples;
    const struct pmu_latency *all = walk->is_recent ? &node->recent_latency : &node->latency;
    for (int i = 0; i < PMU_SOURCES; i++) {
        walk->current.histogram = &all->sources[i];
        if (all->sources[i].cycles > 0)
            series_yield(walk, LABELS({"source", pmu_source_name(i)}), all->sources[i].cycles);
    }
}

enum { TAKEN, LOST };

static void samples(struct series_walk *walk)
{
    const struct node_samples *node = walk->current.scope->samples;
    const struct sample_counts *counts = walk->is_recent ? &node->rates : &node->totals;
    const double *values = walk->current.member->index == LOST ? counts->lost : counts->taken;
    for (int kind = 0; kind < SAMPLE_KINDS; kind++)
        yield_for(walk, sample_collector(kind), values[kind]);
}

static void l3_requests(struct series_walk *walk)
{
    const struct scope *socket = walk->current.scope;
    const double *values = walk->is_recent ? socket->rates : socket->counters;
    for (int l3 = socket->first_l3; l3 < socket->first_l3 + PMU_MOST_L3S; l3++) {
        for (int misses = 0; misses <= 1; misses++) {
            double value = values[pmu_l3_value(l3, COUNTER_L3_REQUEST_HITS + misses)];
            series_yield(walk, LABELS({"l3", .number = l3}, {"result", misses ? "miss" : "hit"}),
                         walk->is_recent ? value : floor(value));
        }
    }
}

enum { PEAK, UTILIZATION, FULLEST_CHANNEL, LINK_UTILIZATION };

static void socket_figure(struct series_walk *walk)
{
    struct socket_figures figures = socket_figures_of(walk->current.scope);
    double values[] = {figures.peak, figures.utilization, figures.fullest_channel,
                       figures.link_utilization};
    series_yield(walk, NO_LABELS, values[walk->current.member->index]);
}

static void memory_latencies(struct series_walk *walk)
{
    struct socket_figures figures = socket_figures_of(walk->current.scope);
    for (int i = 0; i < READ_SOURCES; i++)
        series_yield(walk, LABELS({"source", read_source_name(i)}), figures.latencies[i]);
}

static void top_functions(struct series_walk *walk)
{
    array_foreach (row, walk->snapshot->hotspots, walk->snapshot->n_hotspots)
        series_yield(
            walk,
            LABELS({"event", row->event}, {"process", row->process}, {"function", row->function}),
            row->ratio);
}

static void cpu_time(struct series_walk *walk)
{
    const struct scope *cgroup = walk->current.scope;
    series_yield(walk, NO_LABELS, walk->is_recent ? cgroup->cpus_used : cgroup->cpu_seconds);
}

static void scope_info(struct series_walk *walk)
{
    const struct label *label = walk->current.scope->labels;
    while (label->name && !label->info_only)
        label++;
    series_yield(walk, label, 1);
}

static void collectors_up(struct series_walk *walk)
{
    for (int i = 0; i < PMU_COLLECTORS; i++)
        yield_for(walk, i, walk->snapshot->status->health[i].up);
}

static void problems(struct series_walk *walk)
{
    const struct pmu_health *health = walk->snapshot->status->health;
    for (int i = 0; i < PMU_COLLECTORS; i++)
        if (view_has(walk->view, i) && health[i].problem.reason)
            series_yield(walk,
                         LABELS({"collector", pmu_collector_name(i)},
                                {"reason", pmu_reason_name(health[i].problem.reason)}),
                         1);
}

static void counted_per_core(struct series_walk *walk)
{
    for (int i = 0; i < PMU_COLLECTORS; i++)
        if (walk->snapshot->status->per_core & PMU_BIT(i))
            yield_for(walk, i, 1);
}

/* Two types of core can have the same labels. */
static void models(struct series_walk *walk)
{
    const struct status *status = walk->snapshot->status;
    array_foreach (model, status->models, status->n_models) {
        const struct status_model *same = status->models;
        while (strcmp(same->catalog, model->catalog) != 0 ||
               strcmp(same->identity.name, model->identity.name) != 0)
            same++;
        if (same == model)
            series_yield(walk,
                         LABELS({"vendor", model->identity.vendor}, {"model", model->identity.name},
                                {"catalog", model->catalog}),
                         1);
    }
}

static void build(struct series_walk *walk)
{
    series_yield(walk, LABELS({"version", PMU_EXPORTER_VERSION}, {"revision", exporter_revision}),
                 1);
}

static void timestamp(struct series_walk *walk)
{
    series_yield(walk, NO_LABELS, walk->snapshot->timestamp);
}

/* ---- The process. Always our own /proc: that of --path.procfs may be another pid namespace's. */

enum { CPU_SECONDS, VIRTUAL_BYTES, RESIDENT_BYTES, OPEN_FDS, MAX_FDS, START_TIME };

static double start_time;

__attribute__((constructor)) static void note_start(void)
{
    start_time = (double)clock_ns(CLOCK_REALTIME) / NS_PER_SECOND;
}

static double count_descriptors(void)
{
    struct stat info; /* From Linux 6.2 the size is the count, which saves listing thousands. */
    if (!stat("/proc/self/fd", &info) && info.st_size)
        return (double)info.st_size;
    DIR *dir = opendir("/proc/self/fd");
    if (!dir)
        return NAN;
    int entries = 0;
    while (readdir(dir))
        entries++;
    closedir(dir);
    return entries - 3; /* ".", ".." and the listing's own */
}

static double process_figure(int which)
{
    char pages[128], *rest;
    struct rlimit limit;
    if (which == CPU_SECONDS)
        return (double)clock_ns(CLOCK_PROCESS_CPUTIME_ID) / NS_PER_SECOND;
    if (which == OPEN_FDS)
        return count_descriptors();
    if (which == MAX_FDS)
        return getrlimit(RLIMIT_NOFILE, &limit) ? NAN : (double)limit.rlim_cur;
    if (which == START_TIME)
        return start_time;
    if (file_read_text(pages, sizeof(pages), "/proc/self/statm"))
        return NAN;
    double mapped = strtod(pages, &rest);
    return (which == VIRTUAL_BYTES ? mapped : strtod(rest, NULL)) * getpagesize();
}

/* In a file for node_exporter's textfile collector, they would clash with its own. */
static void process(struct series_walk *walk)
{
    if (walk->snapshot->config->command == COMMAND_ONCE)
        return;
    int which = walk->current.member->index;
    double outside = which == RESIDENT_BYTES ? (double)walk->snapshot->memory_outside : 0;
    series_yield(walk, NO_LABELS, process_figure(which) + outside);
}

/* What follows the help names its fields. */
#define ROW(name_, type_, scope_, labels_, series_, ...)                                           \
    {                                                                                              \
        OWN_SHAPE, .name = (name_), .type = (type_), .scope = (scope_), .labels = (labels_),       \
                   .series = (series_), .help = __VA_ARGS__                                        \
    }

#define PROCESS(name, type, which, help)                                                           \
    ROW(name, type, SCOPE_HOST, "", process, help, .index = (which), .is_exact = true)

#define SOCKET(name, type, labels, series, collector, ...)                                         \
    ROW(name, type, SCOPE_SOCKET, labels, series, __VA_ARGS__, .needs = PMU_BIT(collector),        \
        .whole_socket = true)

/* JSON has those with a key. It has the health, the time and a scope's labels in other forms. */
const struct family own_families[] = {
    ROW("pmu_load_latency_cycles", TYPE_HISTOGRAM, SCOPE_NODE, "numa_node source", latencies,
        "Latency of sampled loads by where they were served. Each sample counts as the tagged "
        "loads that it stands for, so use shares: the count is not a number of loads.",
        .key = "load_latency_cycles", .needs = PMU_BIT(PMU_LATENCY)),
    ROW("pmu_samples_total", TYPE_COUNTER, SCOPE_NODE, "numa_node collector", samples,
        "Samples taken.", .key = "samples", .index = TAKEN),
    ROW("pmu_lost_samples_total", TYPE_COUNTER, SCOPE_NODE, "numa_node collector", samples,
        "Samples that were lost, or dropped for want of room.", .key = "lost_samples",
        .index = LOST),
    SOCKET("pmu_l3_requests_total", TYPE_COUNTER, "socket l3 result", l3_requests, PMU_L3,
           "Requests to one of AMD's L3 caches, with prefetches and code.", .key = "l3_requests"),
    SOCKET("pmu_memory_peak_bytes_per_second", TYPE_GAUGE, "socket", socket_figure, PMU_BANDWIDTH,
           "What the socket's memory channels can move in theory.",
           .key = "memory_peak_bytes_per_second", .index = PEAK),
    SOCKET("pmu_socket_memory_utilization_ratio", TYPE_GAUGE, "socket", socket_figure,
           PMU_BANDWIDTH,
           "Bytes through the memory controllers / their peak. Memory saturates at 0.7 to 0.9.",
           .key = "memory_utilization_ratio", .index = UTILIZATION),
    SOCKET("pmu_socket_fullest_channel_utilization_ratio", TYPE_GAUGE, "socket", socket_figure,
           PMU_BANDWIDTH,
           "Utilisation of the fullest memory channel. It shows one full node among a socket's "
           "several.",
           .key = "fullest_channel_utilization_ratio", .index = FULLEST_CHANNEL),
    SOCKET("pmu_socket_memory_latency_seconds", TYPE_GAUGE, "socket source", memory_latencies,
           PMU_MEMORY_LATENCY,
           "Mean time of a read of memory from L3 on, which is less than a program waits.",
           .key = "memory_latency_seconds"),
    SOCKET("pmu_socket_link_utilization_ratio", TYPE_GAUGE, "socket", socket_figure, PMU_LINKS,
           "Share of their capacity that the links to other sockets use to send, with headers and "
           "snoops.",
           .key = "link_utilization_ratio", .index = LINK_UTILIZATION),
    ROW("pmu_hotspot_ratio", TYPE_GAUGE, SCOPE_HOST, "event process function", top_functions,
        "A function's share of an event's recent weight, for the top 10 of each event.",
        .key = "hotspot_ratio", .needs = PMU_BIT(PMU_HOTSPOTS), .listed_as = "ratio"),
    ROW("pmu_cgroup_cpu_seconds_total", TYPE_COUNTER, SCOPE_CGROUP, "id", cpu_time,
        "CPU time of a container or service, as the kernel accounts it.", .key = "cpu_seconds",
        .leads = true),
    ROW("pmu_cgroup_info", TYPE_GAUGE, SCOPE_CGROUP,
        "id unit container_id uid qos_class name namespace pod container", scope_info,
        "1 for each container or service, with its names."),
    ROW("pmu_collector_up", TYPE_GAUGE, SCOPE_HOST, "collector", collectors_up,
        "1 if the collector counts on any CPU, else 0."),
    ROW("pmu_collector_problem_info", TYPE_GAUGE, SCOPE_HOST, "collector reason", problems,
        "1 with the reason while a collector is down, or counts only in part."),
    ROW("pmu_cpu_info", TYPE_GAUGE, SCOPE_CPU, "cpu numa_node socket core core_type", scope_info,
        "1 for each measured CPU."),
    ROW("pmu_per_core_info", TYPE_GAUGE, SCOPE_HOST, "collector", counted_per_core,
        "1 if a CPU's series of that collector are those of its whole core, sibling included."),
    ROW("pmu_model_info", TYPE_GAUGE, SCOPE_HOST, "vendor model catalog", models,
        "1 for each type of core, with its catalog."),
    ROW("pmu_exporter_build_info", TYPE_GAUGE, SCOPE_HOST, "version revision", build,
        "1, with the exporter's version and its source's revision."),
    ROW("pmu_snapshot_timestamp_seconds", TYPE_GAUGE, SCOPE_HOST, "", timestamp,
        "When the counters were read, in Unix time.", .is_exact = true),
    PROCESS("process_cpu_seconds_total", TYPE_COUNTER, CPU_SECONDS,
            "User and system CPU time of the exporter."),
    PROCESS("process_resident_memory_bytes", TYPE_GAUGE, RESIDENT_BYTES,
            "Resident memory of the exporter, with its helpers and its copies of files."),
    PROCESS("process_virtual_memory_bytes", TYPE_GAUGE, VIRTUAL_BYTES,
            "Virtual memory of the exporter."),
    PROCESS("process_open_fds", TYPE_GAUGE, OPEN_FDS, "Open descriptors of the exporter."),
    PROCESS("process_max_fds", TYPE_GAUGE, MAX_FDS, "The exporter's limit on open descriptors."),
    PROCESS("process_start_time_seconds", TYPE_GAUGE, START_TIME,
            "When the exporter started, in Unix time."),
    {0},
};
_Static_assert(COUNT_OF(own_families) <= MOST_FAMILIES / 2, "raise MOST_FAMILIES");

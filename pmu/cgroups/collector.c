#include "pmu/cgroups/collector.h"

#include <math.h>
#include <stdlib.h>

#include "pmu/cgroups/admission.h"
#include "pmu/cgroups/naming.h"
#include "pmu/cgroups/shares.h"
#include "pmu/machine/kernel.h"

struct pmu_cgroup_collector {
    struct pmu_workloads workloads;
    struct pmu_pod_names pod_names;
    int most;
    struct pmu_traced_events columns[PMU_MAX_CORE_TYPES]; /* As they were in the last interval. */
    int64_t updated_ns; /* When the workloads' CPU time was last read. */
    struct pmu_host_interval host;
    double totals[CGROUP_COUNTERS]; /* The host's, when they were last shared out. */
    bool have[CGROUP_COUNTERS];
};

static const struct pmu_problem no_hierarchy = {
    PMU_UNSUPPORTED,
    {"there is no cgroup file system with CPU time under fs/cgroup of sysfs",
     "mount cgroup2 at /sys/fs/cgroup; in a container, mount the host's there, read-only"}};

static const struct pmu_problem partial_hierarchy = {
    PMU_UNSUPPORTED,
    {"only a part of the host's cgroups is mounted here; ids start at that part, and all else "
     "counts as \"other\"",
     "in a container, mount the host's /sys/fs/cgroup at /sys/fs/cgroup, read-only"}};

static const struct pmu_problem version_1 = {
    PMU_UNSUPPORTED,
    {"in cgroup v1, only cgroups that are in the perf_event hierarchy have more than CPU time; "
     "systemd's services aren't, and their counts are under \"/\"",
     "boot with systemd.unified_cgroup_hierarchy=1"}};

struct pmu_cgroup_collector *pmu_cgroup_collector_new(const struct pmu_paths *paths, int most)
{
    struct pmu_cgroup_collector *cgroups = calloc(1, sizeof(*cgroups));
    if (!cgroups)
        return NULL;
    cgroups->most = most;
    cgroups->pod_names.folder = paths->container_logs;
    struct pmu_workloads *workloads = &cgroups->workloads;
    if (!pmu_workloads_init(workloads, paths) ||
        !pmu_account_open(&workloads->other.account, workloads->other.path)) {
        pmu_cgroup_collector_free(cgroups);
        return NULL;
    }
    workloads->found = pmu_hierarchy_find(paths->sysfs, &workloads->hierarchy);
    return cgroups;
}

void pmu_cgroup_collector_free(struct pmu_cgroup_collector *cgroups)
{
    if (!cgroups)
        return;
    pmu_workloads_free(&cgroups->workloads);
    pmu_pod_names_free(&cgroups->pod_names);
    free(cgroups);
}

static void on_run(void *context, const struct pmu_cgroup_run *run)
{
    struct pmu_cgroup_collector *cgroups = context;
    cgroups->host.traced.types[run->core_type].runs_ns += run->time_weight * run->ns;
    struct pmu_rates *rates =
        pmu_workloads_rates_of(&cgroups->workloads, run->cgroup, run->time_weight * run->ns);
    if (!pmu_workloads_is_first_run(&cgroups->workloads, run->cgroup, run->pacer >= 0))
        pmu_rates_add_run(rates, run);
}

static void on_events(void *context, uint64_t cgroup, int counter, double count)
{
    struct pmu_cgroup_collector *cgroups = context;
    int index = CGROUP_COUNTERS - 1;
    while (pmu_cgroup_counters[index] != counter)
        index--;
    pmu_workloads_rates_of(&cgroups->workloads, cgroup, 0)->sampled[index] += count;
}

static void on_created(void *context, uint64_t cgroup, const char *path)
{
    pmu_workloads_note_creation(&((struct pmu_cgroup_collector *)context)->workloads, cgroup, path);
}

struct pmu_cgroup_observer pmu_cgroup_collector_observer(struct pmu_cgroup_collector *cgroups)
{
    return (struct pmu_cgroup_observer){cgroups, on_run, on_events, on_created};
}

/* Returns the time since the last update. */
static int64_t update_workloads(struct pmu_cgroup_collector *cgroups)
{
    int64_t before_ns = cgroups->updated_ns;
    cgroups->updated_ns = kernel_now_ns();
    pmu_workloads_update(&cgroups->workloads, cgroups->updated_ns - before_ns);
    return cgroups->updated_ns - before_ns;
}

void pmu_cgroup_collector_start(struct pmu_cgroup_collector *cgroups)
{
    update_workloads(cgroups);
}

void pmu_cgroup_collector_add_cpu(struct pmu_cgroup_collector *cgroups,
                                  const struct pmu_cpu_reading *reading)
{
    for (int i = 0; i < CGROUP_COUNTERS; i++)
        cgroups->host.is_partial[i] |= reading->counters[pmu_cgroup_counters[i]].is_partial;
    cgroups->host.ns += (double)reading->span_ns;
    cgroups->host.busy_ns += reading->busy_seconds * NS_PER_SECOND;
}

static void describe_types(struct pmu_cgroup_collector *cgroups, const struct pmu_monitor *monitor)
{
    struct pmu_traced_types *traced = &cgroups->host.traced;
    struct pmu_core_type_view type;
    bool have_changed = false;
    for (; pmu_monitor_core_type(monitor, traced->count, &type); traced->count++) {
        traced->types[traced->count].events = type.traced;
        traced->types[traced->count].cpus = cpuset_count(&type.core->cpus);
        struct pmu_traced_events *before = &cgroups->columns[traced->count];
        have_changed |= memcmp(before->events, type.traced->events, sizeof(before->events)) != 0;
        *before = *type.traced;
    }
    cgroups->host.some_cpus = !pmu_monitor_measures_all(monitor);
    array_foreach (each, cgroups->workloads.followed,
                   have_changed ? cgroups->workloads.n_followed : 0)
        pmu_rates_forget(&(*each)->rates);
}

static bool can_have(const struct pmu_cgroup_collector *cgroups, const struct pmu_monitor *monitor,
                     int counter)
{
    bool is_hardware = pmu_counter_collector(pmu_cgroup_counters[counter]) != PMU_SOFTWARE;
    bool is_planned = !is_hardware;
    for (int i = 0; i < cgroups->host.traced.count; i++)
        is_planned |= cgroups->host.traced.types[i].events->formulas[counter] != NULL;
    return is_planned && *cgroups->workloads.hierarchy.ids &&
           !pmu_monitor_refusal(monitor, PMU_CGROUPS) &&
           !pmu_monitor_cgroup_problem(monitor, is_hardware);
}

static void book(struct pmu_cgroup_collector *cgroups, int64_t measured_ns, int64_t cpu_span_ns)
{
    struct pmu_workloads *workloads = &cgroups->workloads;
    array_foreach (each, workloads->followed, workloads->n_followed) {
        struct pmu_cgroup_series *series = (*each)->account.series;
        if (!series)
            continue;
        pmu_series_begin_interval(series);
        series->intervals->span_ns = (double)measured_ns;
        series->intervals->cpu_span_ns = (double)cpu_span_ns;
        for (int i = 0; i < CGROUP_COUNTERS; i++)
            series->intervals->had[i] = cgroups->have[i] && !cgroups->host.is_partial[i];
    }
    array_foreach (each, workloads->followed, workloads->n_followed) {
        struct pmu_account *account = &(*each)->account;
        pmu_account_book(account, workloads->other.account.series,
                         account->is_new && !(*each)->gone);
        account->is_new = false;
    }
}

void pmu_cgroup_collector_end_interval(struct pmu_cgroup_collector *cgroups,
                                       const struct pmu_monitor *monitor,
                                       const double totals[CGROUP_COUNTERS], int64_t span_ns)
{
    struct pmu_workloads *workloads = &cgroups->workloads;
    describe_types(cgroups, monitor);
    for (int i = 0; i < CGROUP_COUNTERS; i++) {
        cgroups->have[i] = !isnan(totals[i]) && can_have(cgroups, monitor, i);
        cgroups->host.increases[i] = cgroups->have[i] ? totals[i] - cgroups->totals[i] : NAN;
        cgroups->totals[i] = fmax(totals[i], cgroups->totals[i]);
    }
    int64_t cpu_span_ns = update_workloads(cgroups);
    pmu_admit(workloads, cgroups->most, span_ns);
    pmu_name_series(workloads, &cgroups->pod_names);
    pmu_share_out(workloads, &cgroups->host);
    book(cgroups, pmu_monitor_refusal(monitor, PMU_CGROUPS) ? 0 : span_ns, cpu_span_ns);
    pmu_workloads_prune(workloads);
    cgroups->host = (struct pmu_host_interval){0};
}

/* The gravest, or NULL. */
static const struct pmu_problem *find_gap(const struct pmu_cgroup_collector *cgroups,
                                          const struct pmu_monitor *monitor)
{
    const struct pmu_hierarchy *hierarchy = &cgroups->workloads.hierarchy;
    if (pmu_monitor_cgroup_problem(monitor, false))
        return pmu_monitor_cgroup_problem(monitor, false);
    if (hierarchy->partial)
        return &partial_hierarchy;
    if (pmu_hierarchy_is_v1(hierarchy))
        return &version_1;
    const struct pmu_health *core = &pmu_monitor_health(monitor)[PMU_CORE];
    return core->up ? pmu_monitor_cgroup_problem(monitor, true) : &core->problem;
}

struct pmu_health pmu_cgroup_collector_health(const struct pmu_cgroup_collector *cgroups,
                                              const struct pmu_monitor *monitor)
{
    const struct pmu_problem *refusal = pmu_monitor_refusal(monitor, PMU_CGROUPS);
    if (refusal || !cgroups->workloads.found)
        return (struct pmu_health){false, refusal ? *refusal : no_hierarchy};
    const struct pmu_problem *gap = find_gap(cgroups, monitor);
    return gap ? (struct pmu_health){true, *gap} : (struct pmu_health){true};
}

bool pmu_cgroup_collector_has(const struct pmu_cgroup_collector *cgroups, int counter)
{
    return cgroups->have[counter];
}

const struct pmu_cgroup_series *
pmu_cgroup_collector_next(const struct pmu_cgroup_collector *cgroups, int *cursor)
{
    const struct pmu_cgroup_series *series = NULL;
    while (!series && *cursor < cgroups->workloads.n_followed)
        series = cgroups->workloads.followed[(*cursor)++]->account.series;
    return series;
}

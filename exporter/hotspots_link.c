#include "exporter/hotspots_link.h"

#include "exporter/health_log.h"
#include "exporter/log.h"

static void log_for_profiler(bool is_warning, const char *message)
{
    log_message(is_warning ? LOG_LEVEL_WARN : LOG_LEVEL_INFO, "hotspots: %s", message);
}

int hotspots_link_start(struct hotspots_link *link, const struct config *config, struct error *err)
{
    if (!(config->collectors & PMU_BIT(PMU_HOTSPOTS)))
        return 0;
    struct pmu_profiler_options options = {config->exclude_guests, .log = log_for_profiler};
    struct pmu_archive_options store = {NULL, config->retention_ns / NS_PER_SECOND,
                                        config->store_bytes, log_for_profiler};
    if (config->command == COMMAND_SERVE) { /* The other commands show no callers or waits. */
        options.copies_per_second = config->unwind_rate;
        options.off_cpu = config->off_cpu;
        store.path = config->store;
    }
    return hotspots_start(&config->paths, config->hide_cpu_activity, options, store,
                          &link->hotspots, err);
}

static bool spares_a_cpu(const struct pmu_core_type_view *type, int sampler)
{
    array_foreach (group, type->plan->groups, type->plan->n_groups)
        if (group->sampler == sampler && !pmu_may_sample(type->request, group, PMU_NMI_CPU))
            return cpuset_has(&type->core->cpus, PMU_NMI_CPU);
    return false;
}

static void pass_on_obstacles(struct hotspots_link *link, const struct pmu_monitor *monitor)
{
    for (int id = 0; id < PMU_SAMPLERS; id++) {
        if (!pmu_sample_sources[id].is_hardware)
            continue;
        struct pmu_problem why = link->health.problem;
        struct pmu_core_type_view type;
        bool sampled = false, spared = false;
        for (int i = 0; link->health.up && pmu_monitor_core_type(monitor, i, &type); i++) {
            sampled |= pmu_plan_samples(type.plan, type.model, id, &why);
            hotspots_set_ibs(link->hotspots, type.model->samplers[PMU_LOAD_LATENCY].ibs);
            spared |= spares_a_cpu(&type, pmu_plan_supplier(type.plan, type.model, id));
        }
        hotspots_spare_nmi_cpu(link->hotspots, id, spared);
        health_name_flags(&why);
        hotspots_set_obstacle(link->hotspots, id, sampled ? NULL : &why.error);
    }
}

void hotspots_link_update(struct hotspots_link *link, const struct pmu_monitor *monitor)
{
    if (!link->hotspots)
        return;
    const struct pmu_problem *refusal = pmu_monitor_refusal(monitor, PMU_HOTSPOTS);
    bool allowed = !refusal;
    link->health = allowed ? (struct pmu_health){true} : (struct pmu_health){false, *refusal};
    bool rebuilt = link->generation != pmu_monitor_generation(monitor) + 1;
    if (rebuilt || allowed != link->was_allowed)
        pass_on_obstacles(link, monitor);
    link->generation = pmu_monitor_generation(monitor) + 1;
    link->was_allowed = allowed;

    /* The monitor opens everything anew when a CPU has been offline, which ends our events too. */
    struct cpuset cpus = {0}, none = {0};
    struct pmu_core_type_view type;
    for (int i = 0; allowed && pmu_monitor_core_type(monitor, i, &type); i++)
        cpuset_unite(&cpus, &type.core->cpus);
    struct pmu_problem problem = {0};
    int n_watched = 0;
    int rc =
        hotspots_watch(link->hotspots, &cpus, rebuilt ? &cpus : &none, &n_watched, &problem.error);
    if (rc < 0 && allowed) {
        pmu_monitor_core_type(monitor, 0, &type);
        problem.reason = pmu_open_reason(rc);
        if (problem.reason == PMU_PERMISSION || rc == -ENOSYS)
            pmu_open_problem(type.model->target.paths, rc, "cpu-clock", &problem);
        link->health = (struct pmu_health){n_watched > 0, problem};
    }
}

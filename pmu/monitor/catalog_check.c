#include "pmu/monitor/catalog_check.h"

#include <stdlib.h>

#include "pmu/monitor/session.h"

/* An event must mean something on one type of core at least, if there is any PMU. */
static int check_custom(const struct pmu_options *options, const struct pmu_core_type_plan *types,
                        int n_types, int index, struct error *err)
{
    const struct pmu_model *model = NULL;
    for (int i = 0; i < n_types; i++) {
        const struct pmu_model *other = types[i].model;
        int status = other->events[other->counters[CPU_COUNTERS + index].formula->events[0]].status;
        if (!status || status == -ENODEV)
            return 0;
        if (!model || status != -EOPNOTSUPP)
            model = other;
    }
    struct pmu_code code;
    pmu_model_encode_custom(model, options->custom_specs[index], &code, err);
    return -EINVAL;
}

int pmu_check_custom(const struct pmu_options *options, const struct pmu_core_type_plan *types,
                     int n_types, int *bad_custom, struct error *err)
{
    for (int i = 0; i < options->n_custom; i++) {
        if (check_custom(options, types, n_types, i, err) < 0) {
            *bad_custom = i;
            return -EINVAL;
        }
    }
    return 0;
}

/* The event is never switched on, so it takes no counter from the groups that are running. */
static bool exists(const struct pmu_core_type_plan *type, const struct pmu_event *event)
{
    if (event->status)
        return false;
    if (event->leader >= 0) /* It doesn't open alone. */
        return true;
    AUTO(pmu_group_cleanup) struct pmu_group *group = NULL;
    struct perf_event_attr attr = pmu_code_attr(&event->code);
    int culprit,
        rc = pmu_group_open(&attr, 1, -1, cpuset_next(&type->core.cpus, -1), &group, &culprit);
    return !rc || pmu_open_reason(rc) != PMU_UNSUPPORTED;
}

static bool type_counts_anything(const struct pmu_core_type_plan *type, uint32_t collectors)
{
    const struct pmu_model *model = type->model;
    for (int counter = 0; counter < model->n_counters; counter++) {
        const struct pmu_formula *formula = model->counters[counter].formula;
        bool possible = formula && collectors & PMU_BIT(pmu_counter_collector(counter));
        for (int i = 0; possible && i < formula->n_events; i++)
            possible = exists(type, &model->events[formula->events[i]]);
        if (possible)
            return true;
    }
    int sampled = model->samplers[PMU_LOAD_LATENCY].event;
    return collectors & PMU_BIT(PMU_LATENCY) && sampled >= 0 && !model->events[sampled].status;
}

static int check_counts_anything(const struct pmu_session *session, struct error *err)
{
    uint32_t collectors = session->options->collectors;
    bool counts = false;
    for (int i = 0; !counts && i < session->n_types; i++)
        counts = type_counts_anything(&session->types[i], collectors);
    for (int collector = 0; !counts && collector < PMU_COLLECTORS; collector++) {
        enum pmu_scope scope = pmu_collectors[collector].scope;
        if (!(collectors & PMU_BIT(collector)) || scope == PMU_PER_CPU)
            continue;
        if (scope == PMU_BY_CLIENT) /* It needs no catalog. */
            return 0;
        struct pmu_uncore uncore;
        struct pmu_uncore_site site = {&session->topology, &session->types->core.identity,
                                       &session->options->spared_cpus};
        int rc = pmu_uncore_find(&uncore, collector, session->types[0].model, &site, err);
        counts = uncore.n_boxes > 0;
        pmu_uncore_free(&uncore);
        if (rc < 0)
            return rc;
    }
    if (counts)
        return 0;
    return error_set(err, ENODEV, NULL, "nothing can be counted with these catalogs");
}

int pmu_check_catalog(const struct pmu_options *options, int *bad_custom, struct error *err)
{
    struct pmu_session *candidate = calloc(1, sizeof(*candidate));
    if (!candidate)
        return error_no_memory(err);
    candidate->options = options;
    file_take_trouble();
    struct pmu_core_type cores[PMU_MAX_CORE_TYPES];
    int rc = pmu_topology_read(&options->paths, &candidate->topology, err);
    int n_types =
        rc ? 0 : pmu_core_types(&options->paths, &candidate->topology, &options->cpus, cores);
    if (!rc && !n_types)
        rc = error_set(err, ENODEV, "bring one online", "none of the chosen CPUs is online");
    for (int i = 0; !rc && i < n_types; i++) {
        struct pmu_core_type_plan *type = &candidate->types[candidate->n_types++];
        type->core = cores[i];
        rc = pmu_core_type_plan_load(type, options, NULL, false, err);
    }
    rc = rc ?: pmu_check_custom(options, candidate->types, candidate->n_types, bad_custom, err);
    rc = rc ?: check_counts_anything(candidate, err);
    pmu_session_free(candidate);
    int trouble = file_take_trouble();
    if (!rc && trouble)
        return error_system(err, -trouble, NULL, "cannot read sysfs or procfs");
    return rc;
}

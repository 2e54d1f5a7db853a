#include "pmu/monitor/uncore.h"

#include <math.h>
#include <stdlib.h>

#include "pmu/events/terms.h"

struct pmu_box {
    struct pmu_code code;
    int cpu, socket, counter;
    double scale;
    struct pmu_group *group;
};

struct search {
    struct pmu_uncore *uncore;
    const struct pmu_paths *paths;
    const struct pmu_topology *topology;
    const struct pmu_uncore_choice *choice;
    bool incomplete[SOCKET_COUNTERS]; /* Some PMU lacks an event, so a sum would be too low. */
    struct pmu_problem lack;          /* Why, for the last of them. */
};

static double read_scale(const struct search *search, const char *pmu, const char *alias)
{
    char text[64];
    if (search->choice->scale > 0)
        return search->choice->scale;
    file_read_text(text, sizeof(text), PMU_DEVICE_DIR "/events/%s.scale", search->paths->sysfs, pmu,
                   alias);
    return strtod(text, NULL);
}

/* Once per CPU of the PMU's own mask: the kernel would quietly redirect any other CPU to it. */
static int add_boxes(struct search *search, const char *pmu, const struct cpuset *cpus, int counter,
                     const char *terms)
{
    struct pmu_uncore *uncore = search->uncore;
    struct pmu_box box = {.counter = counter, .scale = read_scale(search, pmu, terms)};
    struct error why;
    int rc = pmu_terms_encode(search->paths, pmu, terms, &box.code, &why);
    if (!rc && !(box.scale > 0))
        rc = error_set(&why, EINVAL, "give the entry a \"scale\"", "sysfs has no scale for %s/%s/",
                       pmu, terms);
    if (rc < 0) {
        search->lack = (struct pmu_problem){PMU_UNSUPPORTED, why};
        search->incomplete[counter] = true;
        return 0;
    }
    cpuset_foreach (cpu, cpus) {
        const struct pmu_cpu *place = pmu_topology_find(search->topology, cpu);
        if (!place)
            continue;
        struct pmu_box *boxes = realloc(uncore->boxes, (uncore->n_boxes + 1) * sizeof(box));
        if (!boxes)
            return -ENOMEM;
        uncore->boxes = boxes;
        box.cpu = cpu;
        box.socket = place->socket;
        boxes[uncore->n_boxes++] = box;
        if (counter == COUNTER_PLATFORM_JOULES) /* Each socket shows the whole machine's. */
            break;
    }
    return 0;
}

static int add_pmu(void *context, const char *pmu)
{
    struct search *search = context;
    struct cpuset cpus;
    cpuset_read(&cpus, PMU_DEVICE_DIR "/cpumask", search->paths->sysfs, pmu);
    int rc = 0;
    for (int counter = 0; counter < SOCKET_COUNTERS; counter++) {
        const struct pmu_names *terms = &search->choice->terms[counter];
        for (int i = 0; !rc && i < terms->count; i++)
            rc = add_boxes(search, pmu, &cpus, counter, terms->items[i]);
    }
    return rc;
}

static void explain_absence(struct pmu_uncore *uncore, const struct pmu_model *model,
                            const struct pmu_uncore_choice *first)
{
    struct pmu_problem *problem = &uncore->problem;
    if (!model->target.device || !first) {
        pmu_uncatalogued_problem(model, problem);
        return;
    }
    problem->reason = PMU_UNSUPPORTED;
    error_set(&problem->error, 0,
              "on bare metal, load its driver (intel_uncore, amd_uncore, arm-cmn or rapl); virtual "
              "machines seldom have it",
              "the kernel lists no PMU %s with the events for it", first->pmu);
}

int pmu_uncore_find(struct pmu_uncore *uncore, enum pmu_collector collector,
                    const struct pmu_model *model, const struct pmu_topology *topology,
                    struct error *err)
{
    *uncore = (struct pmu_uncore){collector};
    const struct pmu_uncore_choice *first = pmu_model_uncore(model, collector, NULL);
    /* Only the first kind of PMU that is there: another would show the same traffic again. */
    for (const struct pmu_uncore_choice *choice = first; choice && !uncore->n_boxes;
         choice = pmu_model_uncore(model, collector, choice)) {
        struct search search = {uncore, model->target.paths, topology, choice};
        if (pmu_devices_visit(search.paths, choice->pmu, add_pmu, &search) < 0)
            return error_no_memory(err);
        int kept = 0;
        for (int box = 0; box < uncore->n_boxes; box++)
            if (!search.incomplete[uncore->boxes[box].counter])
                uncore->boxes[kept++] = uncore->boxes[box];
        uncore->n_boxes = kept;
        for (int box = 0; box < kept; box++)
            uncore->counters |= PMU_BIT(uncore->boxes[box].counter);
        uncore->choice = kept ? choice : NULL;
        if (choice->file && (kept || !uncore->bad_entry.reason))
            uncore->bad_entry = search.lack;
    }
    if (first && uncore->bad_entry.reason)
        error_prefix(&uncore->bad_entry.error, 0, "%s: uncore.%s", first->file,
                     pmu_collector_name(collector));
    if (!uncore->n_boxes && uncore->bad_entry.reason)
        uncore->problem = uncore->bad_entry;
    else if (!uncore->n_boxes)
        explain_absence(uncore, model, first);
    return 0;
}

int pmu_uncore_open(struct pmu_uncore *uncore, const struct pmu_paths *paths)
{
    int first_failure = 0;
    array_foreach (box, uncore->boxes, uncore->n_boxes) {
        struct perf_event_attr attr = pmu_code_attr(&box->code);
        int culprit, rc = pmu_group_open(&attr, 1, -1, box->cpu, &box->group, &culprit);
        rc = rc ?: pmu_group_switch(box->group, true);
        if (!rc)
            continue;
        pmu_group_free(box->group);
        box->group = NULL;
        if (!first_failure) {
            first_failure = rc;
            pmu_open_problem(paths, rc, pmu_socket_counters[box->counter].name, &uncore->problem);
        }
    }
    return first_failure;
}

void pmu_uncore_close(struct pmu_uncore *uncore)
{
    for (int i = 0; i < uncore->n_boxes; i++) {
        pmu_group_free(uncore->boxes[i].group);
        uncore->boxes[i].group = NULL;
    }
}

void pmu_uncore_free(struct pmu_uncore *uncore)
{
    pmu_uncore_close(uncore);
    free(uncore->boxes);
    *uncore = (struct pmu_uncore){0};
}

/* Returns NULL with the box's bytes or joules, or what is wrong. */
static const struct pmu_problem *read_box(struct pmu_uncore *uncore, struct pmu_box *box,
                                          int64_t span_ns, double *amount, double *coverage)
{
    struct pmu_delta delta;
    if (!box->group)
        return &uncore->problem;
    if (pmu_group_read(box->group, &delta) < 0 || (delta.unbroken && !delta.enabled_ns)) {
        uncore->died = true;
        return &pmu_reopened;
    }
    *coverage =
        fmin(*coverage, fmin((double)delta.running_ns / pmu_delta_span(&delta, span_ns), 1));
    *amount = pmu_delta_scale(&delta, 0, span_ns) * box->scale;
    return isnan(*amount) ? &pmu_starved : NULL;
}

void pmu_uncore_read(struct pmu_uncore *uncore, struct pmu_socket_reading *reading,
                     struct pmu_health_sum *sum)
{
    const struct pmu_problem *problems[SOCKET_COUNTERS] = {0};
    const struct pmu_problem *problem = uncore->n_boxes ? NULL : &uncore->problem;
    for (int i = 0; i < uncore->n_boxes; i++) {
        struct pmu_box *box = &uncore->boxes[i];
        if (box->socket != reading->socket)
            continue;
        double amount = 0;
        const struct pmu_problem *failure =
            read_box(uncore, box, reading->span_ns, &amount, &reading->coverage[uncore->collector]);
        if (!problem)
            problem = failure;
        if (!problems[box->counter])
            problems[box->counter] = failure;
        struct pmu_value *value = &reading->counters[box->counter];
        value->operand = value->delta += amount;
        value->state = PMU_ESTIMATE;
        if (problems[box->counter])
            value->state = problems[box->counter] == &pmu_starved ? PMU_MISSED : PMU_ABSENT;
    }
    bool counting = false;
    for (int i = 0; i < SOCKET_COUNTERS; i++)
        counting |= pmu_socket_counters[i].collector == uncore->collector &&
                    reading->counters[i].state == PMU_ESTIMATE;
    pmu_health_sum_add(sum, reading->socket, counting, problem ?: &uncore->bad_entry);
}

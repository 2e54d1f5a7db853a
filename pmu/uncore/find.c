/* Finds the boxes that count a collector on this machine, or says why there are none. */
#include <stdlib.h>

#include "pmu/count/plan.h"
#include "pmu/events/terms.h"
#include "pmu/uncore/box.h"

enum { MOST_PMUS = 512, NAME_SIZE = 64 };

struct search {
    struct pmu_uncore *uncore;
    const struct pmu_paths *paths;
    const struct pmu_uncore_site *site;
    const struct pmu_uncore_choice *choice;
    char pmus[MOST_PMUS][NAME_SIZE]; /* Those of that name that the kernel has. */
    int n_pmus;
    uint32_t incomplete;     /* Counters of which a PMU lacks an event, so a sum would be wrong. */
    struct pmu_problem lack; /* Why, for the last of them. */
};

static int encode(const struct search *search, const char *pmu, struct pmu_box *box,
                  struct error *why)
{
    const struct pmu_names *terms = &box->planned->terms;
    for (int i = 0; i < terms->count; i++) {
        int rc = pmu_terms_encode(search->paths, pmu, terms->items[i], &box->codes[i], why);
        if (rc < 0)
            return rc;
    }
    box->scale = box->planned->scale;
    if (box->scale > 0)
        return 0;
    char text[64];
    file_read_text(text, sizeof(text), PMU_DEVICE_DIR "/events/%s.scale", search->paths->sysfs, pmu,
                   terms->items[0]);
    box->scale = strtod(text, NULL);
    if (box->scale > 0)
        return 0;
    return error_set(why, EINVAL, "give the entry a \"scale\"", "sysfs has no scale for %s/%s/",
                     pmu, terms->items[0]);
}

/* Once per CPU of the PMU's own mask: the kernel would quietly redirect any other CPU to it. */
static int add_boxes(struct search *search, const char *pmu, const struct cpuset *cpus,
                     const struct pmu_uncore_group *planned)
{
    struct pmu_uncore *uncore = search->uncore;
    struct pmu_box box = {planned};
    struct error why;
    if (encode(search, pmu, &box, &why) < 0) {
        search->lack = (struct pmu_problem){PMU_UNSUPPORTED, why};
        search->incomplete |= planned->counters;
        return 0;
    }
    cpuset_foreach (cpu, cpus) {
        const struct pmu_cpu *place = pmu_topology_find(search->site->topology, cpu);
        if (!place)
            continue;
        struct pmu_box *boxes = realloc(uncore->boxes, (uncore->n_boxes + 1) * sizeof(box));
        if (!boxes)
            return -ENOMEM;
        uncore->boxes = boxes;
        box.cpu = cpu;
        box.socket = place->socket;
        box.die = place->die;
        if (!strcmp(pmu, "amd_l3"))
            box.l3 = (int)file_read_number(0, "%s/devices/system/cpu/cpu%d/cache/index3/id",
                                           search->paths->sysfs, cpu);
        box.spared = cpuset_has(search->site->spared, cpu);
        boxes[uncore->n_boxes++] = box;
        /* Each socket shows the whole machine's. */
        if (planned->formulas[COUNTER_PLATFORM_JOULES])
            break;
    }
    return 0;
}

/* Some kernels list several CPUs that read the same meter. Intel has one for each die, and others
 * one for each socket. Keeps one CPU of each, if possible one that needn't be spared. */
static void keep_one_cpu_a_meter(const struct pmu_uncore_site *site, struct cpuset *cpus)
{
    bool by_die = !strcmp(site->identity->vendor, "GenuineIntel");
    struct cpuset kept = {0};
    for (int spared = 0; spared <= 1; spared++) {
        array_foreach (cpu, site->topology->cpus, site->topology->n_cpus) {
            bool is_new = cpuset_has(cpus, cpu->id) && cpuset_has(site->spared, cpu->id) == spared;
            cpuset_foreach (id, &kept) {
                const struct pmu_cpu *other = is_new ? pmu_topology_find(site->topology, id) : NULL;
                if (other && other->socket == cpu->socket && (!by_die || other->die == cpu->die))
                    is_new = false;
            }
            if (is_new)
                cpuset_add(&kept, cpu->id);
        }
    }
    *cpus = kept;
}

static int list_pmu(void *context, const char *pmu)
{
    struct search *search = context;
    if (search->n_pmus < MOST_PMUS)
        snprintf(search->pmus[search->n_pmus++], NAME_SIZE, "%s", pmu);
    return 0;
}

static int compare_names(const void *a, const void *b)
{
    return strverscmp(a, b);
}

/* Addresses are hashed over the boxes of a cache, so a few give the mean of all. They are spread
 * evenly, as each part of a chip has its own range of them. Each group gets other boxes, since two
 * may need the same counter or filter. */
static bool is_chosen(const struct search *search, int group, int pmu)
{
    int wanted = search->choice->groups[group].boxes;
    int count = MIN(wanted, MAX(search->n_pmus / search->choice->n_groups, 1));
    for (int i = 0; i < count; i++)
        if ((i * search->n_pmus / count + group) % search->n_pmus == pmu)
            return true;
    return !wanted;
}

static int add_choice(struct search *search)
{
    const struct pmu_uncore_choice *choice = search->choice;
    struct pmu_uncore *uncore = search->uncore;
    pmu_devices_visit(search->paths, choice->pmu, list_pmu, search);
    qsort(search->pmus, search->n_pmus, NAME_SIZE, compare_names);
    int rc = 0, kept = 0;
    for (int pmu = 0; pmu < search->n_pmus; pmu++) {
        struct cpuset cpus;
        cpuset_read(&cpus, PMU_DEVICE_DIR "/cpumask", search->paths->sysfs, search->pmus[pmu]);
        if (uncore->collector == PMU_ENERGY)
            keep_one_cpu_a_meter(search->site, &cpus);
        for (int group = 0; !rc && group < choice->n_groups; group++)
            if (is_chosen(search, group, pmu))
                rc = add_boxes(search, search->pmus[pmu], &cpus, &choice->groups[group]);
    }
    array_foreach (box, uncore->boxes, uncore->n_boxes) {
        if (box->planned->counters & search->incomplete)
            continue;
        uncore->counters |= box->planned->counters;
        uncore->boxes[kept++] = *box;
    }
    /* A clock alone measures nothing. */
    if (uncore->counters == PMU_BIT(COUNTER_MEMORY_PEAK))
        uncore->counters = kept = 0;
    uncore->n_boxes = kept;
    return rc;
}

/* The first choice after `previous` that is for this CPU, or NULL. */
static const struct pmu_uncore_choice *next_choice(const struct pmu_uncore *uncore,
                                                   const struct pmu_model *model,
                                                   const struct pmu_identity *identity,
                                                   const struct pmu_uncore_choice *previous)
{
    const struct pmu_uncore_choice *choice = pmu_model_uncore(model, uncore->collector, previous);
    while (choice && choice->cpu_name && !strstr(identity->name, choice->cpu_name))
        choice = pmu_model_uncore(model, uncore->collector, choice);
    return choice;
}

/* The module that gives a PMU of that name on this vendor's machines, or NULL. */
static const char *driver_of(const char *pmu, const struct pmu_identity *identity)
{
    static const struct {
        const char *prefix, *driver, *vendor;
    } drivers[] = {
        {"uncore_", "intel_uncore"},
        {"amd_", "amd_uncore"},
        {"power", "rapl", "GenuineIntel"},
        {"power", "rapl", "AuthenticAMD"},
        {"power", "rapl", "HygonGenuine"},
        {"arm_cmn", "arm-cmn for a CMN mesh"},
        {"nvidia_scf", "arm_cspmu_module for Grace"},
    };
    array_foreach (each, drivers, COUNT_OF(drivers))
        if (starts_with(pmu, each->prefix) &&
            (!each->vendor || !strcmp(each->vendor, identity->vendor)))
            return each->driver;
    return NULL;
}

static void add_alternative(char *list, size_t size, const char *name)
{
    size_t length = strlen(list);
    if (name && !strstr(list, name))
        snprintf(list + length, size - length, "%s%s", length ? " or " : "", name);
}

/* `listed` is a choice whose PMU is there, or NULL. Loading a driver helps only if there is none.
 */
static void explain_absence(struct pmu_uncore *uncore, const struct pmu_model *model,
                            const struct pmu_identity *identity,
                            const struct pmu_uncore_choice *listed)
{
    struct pmu_problem *problem = &uncore->problem;
    const struct pmu_uncore_choice *choice = next_choice(uncore, model, identity, NULL);
    if (!model->target.device || !choice) {
        pmu_uncatalogued_problem(model, problem);
        return;
    }
    problem->reason = PMU_UNSUPPORTED;
    if (listed) {
        error_set(&problem->error, 0,
                  "its driver is loaded; a later kernel may have the events, or name this "
                  "machine's own in a --catalog",
                  "the kernel's PMU %s lacks the events for it", listed->pmu);
        return;
    }
    char pmus[160] = "", drivers[160] = "";
    for (; choice; choice = next_choice(uncore, model, identity, choice)) {
        add_alternative(pmus, sizeof(pmus), choice->pmu);
        add_alternative(drivers, sizeof(drivers), driver_of(choice->pmu, identity));
    }
    error_set(&problem->error, 0, NULL, "the kernel lists no PMU %s", pmus);
    if (drivers[0])
        error_remedy(&problem->error,
                     "on bare metal, load its driver (%s); virtual machines seldom have it",
                     drivers);
}

int pmu_uncore_find(struct pmu_uncore *uncore, enum pmu_collector collector,
                    const struct pmu_model *model, const struct pmu_uncore_site *site,
                    struct error *err)
{
    *uncore = (struct pmu_uncore){collector, .given_peak = site->memory_peak};
    const struct pmu_uncore_choice *first = next_choice(uncore, model, site->identity, NULL);
    const struct pmu_uncore_choice *listed = NULL;
    /* Only the first kind of PMU that is there: another would show the same traffic again. */
    for (const struct pmu_uncore_choice *choice = first; choice && !uncore->n_boxes;
         choice = next_choice(uncore, model, site->identity, choice)) {
        struct search search = {uncore, model->target.paths, site, choice};
        if (add_choice(&search) < 0)
            return error_no_memory(err);
        if (search.n_pmus && !listed)
            listed = choice;
        uncore->choice = uncore->n_boxes ? choice : NULL;
        if (choice->file && (uncore->n_boxes || !uncore->bad_entry.reason))
            uncore->bad_entry = search.lack;
    }
    if (first && uncore->bad_entry.reason)
        error_prefix(&uncore->bad_entry.error, 0, "%s: uncore.%s", first->file,
                     pmu_collector_name(collector));
    if (!uncore->n_boxes && uncore->bad_entry.reason)
        uncore->problem = uncore->bad_entry;
    else if (!uncore->n_boxes)
        explain_absence(uncore, model, site->identity, listed);
    return 0;
}

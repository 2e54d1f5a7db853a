#include "pmu/probe/selection.h"

#include <locale.h>
#include <stdlib.h>

#include "pmu/count/silence.h"
#include "pmu/machine/topology.h"
#include "pmu/probe/failure.h"

static int copy_names(struct probe_selection *selection, const char *const *names, size_t count,
                      struct error *err)
{
    selection->names = calloc(count, sizeof(*selection->names));
    if (!selection->names)
        return probe_fail_memory(err);
    selection->count = count;
    for (size_t i = 0; i < count; i++) {
        if (!names[i])
            return probe_fail(err, PMUPROBE_MISUSE, "give as many names as the count says",
                              "name %zu is NULL", i);
        if (!(selection->names[i] = strdup(names[i])))
            return probe_fail_memory(err);
    }
    return 0;
}

/* ---- The machine ---- */

static int load_models(struct probe_selection *selection, struct error *err)
{
    const char *file = secure_getenv("PMUPROBE_CATALOG");
    struct pmu_catalog *catalog = NULL;
    AUTO(pmu_topology_free) struct pmu_topology topology = {0};
    int rc = pmu_catalog_load(&file, file && *file, &catalog, err);
    rc = rc ?: pmu_topology_read(&probe_paths, &topology, err);

    struct pmu_core_type cores[PMU_MAX_CORE_TYPES];
    selection->n_types = pmu_core_types(&probe_paths, &topology, &topology.online, cores);
    for (int i = 0; !rc && i < selection->n_types; i++) {
        struct probe_core_type *type = &selection->types[i];
        type->core = cores[i];
        rc = pmu_model_for(catalog, &probe_paths, &type->core, &type->model, err);
    }
    pmu_catalog_free(catalog);
    if (rc == -ENOMEM || pmu_open_reason(rc) == PMU_DESCRIPTORS)
        return PMUPROBE_RESOURCES;
    return rc ? PMUPROBE_FAILED : 0;
}

/* ---- The names ---- */

static bool asks_for_both_modes(const struct probe_selection *selection, size_t index)
{
    const char *name = selection->names[index];
    if (!strpbrk(name, ":/@")) /* It has no modifiers. */
        return false;
    array_foreach (type, selection->types, selection->n_types) {
        struct pmu_code code;
        struct error ignored;
        if (!pmu_model_encode_custom(type->model, name, &code, &ignored))
            return code.names_both_modes;
    }
    return false;
}

static int fail_name(const char *name, int rc, struct error *err)
{
    enum { MAX_DISTANCE = 4 }; /* A few typing errors, or a missing ".l1d". */
    struct nearest nearest = {name};
    for (int i = 0; i < CPU_COUNTERS; i++)
        nearest_offer(&nearest, pmu_counters[i].name);
    if (rc == -ESRCH && nearest.best[0] && nearest.distance <= MAX_DISTANCE)
        error_remedy(err, "did you mean %s?", nearest.best);
    return error_prefix(err, PMUPROBE_BAD_NAME, "\"%.255s\"", name);
}

static int look_up(struct probe_selection *selection, size_t index, struct error *err)
{
    const char *name = selection->names[index];
    int portable = pmu_counter_find(name), refusals = 0, rc = 0;
    bool is_custom = portable < 0 && pmu_socket_counter_find(name) < 0;
    for (int i = 0; i < selection->n_types; i++) {
        struct probe_core_type *type = &selection->types[i];
        type->counters[index] = is_custom ? type->model->n_counters : portable;
        rc = is_custom ? pmu_model_add_custom(type->model, name, err) : 0;
        if (rc == -ENOMEM)
            return probe_fail_memory(err);
        refusals += rc == -ESRCH || rc == -EINVAL;
    }
    return refusals == selection->n_types ? fail_name(name, rc, err) : 0;
}

static int look_up_all(struct probe_selection *selection, struct error *err)
{
    for (int i = 0; i < selection->n_types; i++)
        if (!(selection->types[i].counters = calloc(selection->count, sizeof(int))))
            return probe_fail_memory(err);
    /* An event with both modes is encoded like one with none, so it is added after narrowing. */
    int rc = 0;
    for (size_t i = 0; !rc && i < selection->count; i++)
        if (!asks_for_both_modes(selection, i))
            rc = look_up(selection, i, err);
    for (int i = 0; i < selection->n_types; i++)
        pmu_model_narrow_to_user_mode(selection->types[i].model);
    for (size_t i = 0; !rc && i < selection->count; i++)
        if (asks_for_both_modes(selection, i))
            rc = look_up(selection, i, err);
    return rc;
}

/* The formulas are compiled again for each plan. Saying why a preset was refused takes them all. */
static void drop_unwanted_formulas(const struct probe_selection *selection,
                                   const struct probe_core_type *type)
{
    bool wanted[CPU_COUNTERS] = {0};
    array_foreach (counter, type->counters, selection->count) {
        if (*counter >= 0 && *counter < CPU_COUNTERS)
            wanted[*counter] = true;
        const struct pmu_formula *custom =
            *counter >= CPU_COUNTERS ? type->model->counters[*counter].formula : NULL;
        array_foreach (event, custom ? custom->events : NULL, custom ? custom->n_events : 0)
            if (type->model->events[*event].status)
                return;
    }
    pmu_model_keep_only(type->model, wanted);
}

/* A guest's hypervisor may let an event open and count nothing. */
static int withdraw_silent_events(const struct probe_selection *selection,
                                  const struct probe_core_type *type, struct error *err)
{
    struct pmu_model *model = type->model;
    if (type->core.identity.platform == PMU_BARE_METAL || !model->target.device)
        return 0;
    struct pmu_silence *silence = pmu_silence_new(model, NULL);
    bool *wanted = arena_alloc(&model->arena, model->n_counters, sizeof(*wanted));
    if (!silence || !wanted)
        return probe_fail_memory(err);
    array_foreach (counter, type->counters, selection->count)
        if (*counter >= 0)
            wanted[*counter] = true;
    pmu_silence_rehearse(silence, &(struct pmu_request){model, .counters = wanted, .cpu = -1});
    pmu_silence_mark(silence);
    return pmu_model_compile(model, err) < 0 ? probe_fail_memory(err) : 0;
}

int probe_selection_load(struct probe_selection *selection, const char *const *names, size_t count,
                         struct error *err)
{
    /* Names match in any letter case, and in a Turkish locale "I" is not the capital of "i". */
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    if (!plain)
        return probe_fail_memory(err);
    locale_t callers = uselocale(plain);
    int rc = copy_names(selection, names, count, err) ?: load_models(selection, err);
    rc = rc ?: look_up_all(selection, err);
    for (int i = 0; !rc && i < selection->n_types; i++) {
        drop_unwanted_formulas(selection, &selection->types[i]);
        rc = withdraw_silent_events(selection, &selection->types[i], err);
    }
    uselocale(callers);
    freelocale(plain);
    return rc;
}

void probe_selection_free(struct probe_selection *selection)
{
    for (int i = 0; i < selection->n_types; i++) {
        pmu_model_free(selection->types[i].model);
        free(selection->types[i].counters);
    }
    for (size_t i = 0; i < selection->count; i++)
        free(selection->names[i]);
    free(selection->names);
}

/* ---- What a thread can count ---- */

static int fail_uncatalogued(const struct pmu_model *model, const char *name, struct error *err)
{
    struct pmu_problem why;
    pmu_uncatalogued_problem(model, &why);
    error_prefix(&why.error, 0, "cannot count %s", name);
    if (why.reason == PMU_UNSUPPORTED)
        error_remedy(&why.error, "if the CPU has such an event, give the vendor's name for it, or "
                                 "set PMUPROBE_CATALOG to a catalog file that describes it");
    return probe_fail_problem(err, &why);
}

static int fail_unencoded(const struct pmu_model *model, int event, const char *name,
                          struct error *err)
{
    struct pmu_code code;
    int rc = model->events[event].status;
    error_system(err, -rc, NULL, "cannot read sysfs"); /* In case it encodes this time. */
    pmu_model_encode(model, event, &code, err);
    error_prefix(err, 0, "cannot count %s", name);
    if (rc == -ENODEV)
        return PMUPROBE_NO_PMU;
    return rc == -EACCES ? PMUPROBE_PERMISSION : PMUPROBE_UNSUPPORTED;
}

int probe_selection_formula(const struct probe_selection *selection, int type, size_t index,
                            const struct pmu_formula **formula, struct error *err)
{
    const struct pmu_model *model = selection->types[type].model;
    const char *name = selection->names[index];
    int counter = selection->types[type].counters[index];
    if (counter < 0)
        return probe_fail(err, PMUPROBE_UNSUPPORTED, "take it from pmu_exporter",
                          "%s is counted for a whole socket, not for a thread", name);
    const struct pmu_formula *found = model->counters[counter].formula;
    if (!found)
        return fail_uncatalogued(model, name, err);

    bool per_core = model->per_core & PMU_BIT(pmu_counter_collector(counter));
    for (int i = 0; i < found->n_events; i++) {
        if (model->events[found->events[i]].status)
            return fail_unencoded(model, found->events[i], name, err);
        if (model->events[found->events[i]].silenced_by) {
            struct pmu_problem why;
            pmu_silence_explain(model, model->events[found->events[i]].silenced_by, &why);
            error_prefix(&why.error, 0, "cannot count %s", name);
            return probe_fail_problem(err, &why);
        }
        per_core |= model->smt && model->events[found->events[i]].core_wide;
    }
    if (per_core)
        return probe_fail(err, PMUPROBE_UNSUPPORTED, "take it from pmu_exporter, or turn SMT off",
                          "with SMT on, this CPU counts %s for a whole core, not for a thread",
                          name);
    *formula = found;
    return 0;
}

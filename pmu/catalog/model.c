#include "pmu/catalog/model.h"

#include <stdlib.h>

#include "pmu/catalog/schema.h"

int pmu_model_find_event(const struct pmu_model *model, const char *key)
{
    for (int i = 0; i < model->n_events; i++)
        if (!strcmp(model->events[i].key, key))
            return i;
    return -1;
}

const char *pmu_entry_text(const struct pmu_entries *entries, const char *key)
{
    for (int i = 0; i < entries->count; i++)
        if (!strcmp(entries->items[i].key, key))
            return entries->items[i].text;
    return NULL;
}

const struct pmu_uncore_choice *pmu_model_uncore(const struct pmu_model *model,
                                                 enum pmu_collector collector,
                                                 const struct pmu_uncore_choice *previous)
{
    for (int i = previous ? (int)(previous - model->uncore) + 1 : 0; i < model->n_uncore; i++)
        if (model->uncore[i].collector == collector)
            return &model->uncore[i];
    return NULL;
}

int pmu_model_encode(const struct pmu_model *model, int event, struct pmu_code *code,
                     struct error *err)
{
    const char *spec = model->events[event].spec, *needs = model->events[event].needs;
    if (event > model->idle_event)
        return pmu_model_encode_custom(model, spec, code, err);
    int rc = pmu_encode(&model->target, spec, code, err);
    if (!rc && needs && !pmu_target_lists(&model->target, needs))
        return error_set(err, EOPNOTSUPP, NULL, "this machine's PMU doesn't list \"%s\"", needs);
    return rc;
}

static void encode_events(struct pmu_model *model)
{
    for (int i = 0; i < model->n_events; i++) {
        struct pmu_event *event = &model->events[i];
        struct error ignored;
        event->status = pmu_model_encode(model, i, &event->code, &ignored);
        if (event->file && event->needs && !pmu_target_lists(&model->target, event->needs))
            event->file = NULL; /* Its author expects some machines to lack it. */
    }
}

static struct pmu_operand look_up(const void *context, const char *name)
{
    const struct pmu_model *model = context;
    const char *term = pmu_entry_text(&model->terms, name);
    if (term)
        return (struct pmu_operand){OPERAND_TERM, .text = term};
    if (!strcmp(name, "smt"))
        return (struct pmu_operand){OPERAND_CONSTANT, model->smt};
    int event = pmu_model_find_event(model, name);
    if (event < 0)
        return (struct pmu_operand){OPERAND_UNKNOWN};
    /* Without any PMU the formula keeps its events, so that they can say what is wrong. */
    int status = model->events[event].status;
    return (struct pmu_operand){OPERAND_EVENT, !status || status == -ENODEV, event};
}

int pmu_model_check_formula(const struct pmu_model *model, const char *text, struct error *err)
{
    struct pmu_formula *formula = NULL;
    int rc = pmu_formula_compile(text, look_up, model, &formula, err);
    free(formula);
    return rc;
}

static int compile_counters(struct pmu_model *model, struct error *err)
{
    for (int i = 0; i < CPU_COUNTERS; i++) {
        struct pmu_model_counter *counter = &model->counters[i];
        if (!counter->text)
            continue;
        free(counter->formula);
        counter->formula = NULL;
        int rc = pmu_formula_compile(counter->text, look_up, model, &counter->formula, err);
        if (!rc && counter->formula && !counter->formula->n_events)
            rc = error_set(err, EINVAL, "write none if the CPU can't count it", "it has no event");
        if (rc < 0)
            return error_prefix(err, rc, "counters.%s", pmu_counters[i].name);
    }
    return 0;
}

int pmu_model_withdraw(struct pmu_model *model, int event, struct error *err)
{
    for (int i = 0; i < model->n_events; i++)
        if (i == event || model->events[i].leader == event)
            model->events[i].status = -EOPNOTSUPP;
    return compile_counters(model, err);
}

int pmu_model_new(const struct pmu_catalog *catalog, const char *name,
                  const struct pmu_target *target, bool smt, struct pmu_model **out,
                  struct error *err)
{
    struct pmu_model *model = calloc(1, sizeof(*model));
    if (!model)
        return error_no_memory(err);
    model->smt = smt;
    if (target)
        model->target = *target;
    AUTO(json_release) json_object *document = NULL;
    int rc = pmu_catalog_resolve(catalog, name, &document, err);
    rc = rc ?: pmu_model_read(model, document, err);
    if (!rc && model->target.paths)
        encode_events(model);
    rc = rc ?: compile_counters(model, err);
    if (rc < 0)
        pmu_model_free(model);
    else
        *out = model;
    return rc;
}

int pmu_model_for(const struct pmu_catalog *catalog, const struct pmu_paths *paths,
                  const struct pmu_core_type *core, struct pmu_model **out, struct error *err)
{
    struct pmu_target target = {paths, core->device.name[0] ? &core->device : NULL};
    const char *name = pmu_catalog_match(catalog, &core->identity, core->device.name);
    return pmu_model_new(catalog, name, &target, core->smt, out, err);
}

void pmu_model_free(struct pmu_model *model)
{
    if (!model)
        return;
    for (int i = 0; i < model->n_counters; i++)
        free(model->counters[i].formula);
    free(model->counters);
    free(model->events);
    arena_free(&model->arena);
    free(model);
}

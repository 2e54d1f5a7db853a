#include "pmu/catalog/model.h"

#include <errno.h>
#include <stdlib.h>

int pmu_model_find_event(const struct pmu_model *model, const char *key)
{
    for (int i = 0; i < model->n_events; i++)
        if (!strcmp(model->events[i].key, key))
            return i;
    return -1;
}

const char *pmu_model_file_of(const struct pmu_model *model, const char *section, const char *key)
{
    /* Merging shares entries and doesn't copy them. */
    json_object *entry = json_member(json_member(model->document, section), key);
    json_foreach (file, json_member(model->document, "files"))
        if (entry && entry == json_member(json_member(json_value(file), section), key))
            return json_key(file);
    return NULL;
}

const char *pmu_model_name_in(const struct pmu_model *model, const char *file)
{
    return json_text(json_member(json_member(model->document, "files"), file), "name");
}

/* Sets *out to -1 for a NULL key. */
static int refer(const struct pmu_model *model, const char *key, int *out, struct error *err)
{
    *out = key ? pmu_model_find_event(model, key) : -1;
    if (key && *out < 0)
        return error_set(err, EINVAL, "add it to \"events\"", "no event is called %s", key);
    return 0;
}

static int encode_entry(const struct pmu_model *model, const struct pmu_event *event,
                        struct pmu_code *code, struct error *err)
{
    json_object *entry = json_member(json_member(model->document, "events"), event->key);
    const char *alias = json_text(entry, "needs");
    int rc = pmu_encode(&model->target, event->spec, code, err);
    if (!rc && alias && !pmu_target_lists(&model->target, alias))
        return error_set(err, EOPNOTSUPP, NULL, "this machine's PMU doesn't list \"%s\"", alias);
    return rc;
}

int pmu_model_encode(const struct pmu_model *model, int event, struct pmu_code *code,
                     struct error *err)
{
    const struct pmu_event *described = &model->events[event];
    return event > model->idle_event ? pmu_model_encode_custom(model, described->spec, code, err)
                                     : encode_entry(model, described, code, err);
}

static int read_events(struct pmu_model *model, struct error *err)
{
    json_object *entries = json_member(model->document, "events");
    model->events =
        calloc((entries ? json_object_object_length(entries) : 0) + 1, sizeof(*model->events));
    if (!model->events)
        return error_no_memory(err);
    json_foreach (entry, entries) {
        json_object *value = json_value(entry);
        model->events[model->n_events++] = (struct pmu_event){
            .key = json_key(entry),
            .name = json_text(value, "name") ?: json_text(value, "spec"),
            .spec = json_text(value, "spec"),
            .fixed = json_number(value, "fixed") != 0,
            .core_wide = json_number(value, "core_wide") != 0,
            .sample_only = json_number(value, "sample_only") != 0,
        };
    }
    model->idle_event = model->n_events++;
    model->events[model->idle_event] = (struct pmu_event){"", "dummy", "dummy"};

    for (int i = 0; i < model->n_events; i++) {
        struct pmu_event *event = &model->events[i];
        if (refer(model, json_text(json_member(entries, event->key), "leader"), &event->leader,
                  err))
            return error_prefix(err, -EINVAL, "events.%s.leader", event->key);
        if (event->leader >= 0)
            model->events[event->leader].leads = true;
        if (!model->target.paths)
            continue;
        event->status = pmu_model_encode(model, i, &event->code, err);
        const char *needs = json_text(json_member(entries, event->key), "needs");
        if (!needs || pmu_target_lists(&model->target, needs))
            event->file = pmu_model_file_of(model, "events", event->key);
    }
    return 0;
}

static struct pmu_operand look_up(const void *context, const char *name)
{
    const struct pmu_model *model = context;
    const char *term = json_text(json_member(model->document, "terms"), name);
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
    json_foreach (entry, json_member(model->document, "counters")) {
        struct pmu_model_counter *counter = &model->counters[pmu_counter_find(json_key(entry))];
        free(counter->formula);
        counter->formula = NULL;
        counter->text = json_object_get_string(json_value(entry));
        int rc = pmu_formula_compile(counter->text, look_up, model, &counter->formula, err);
        if (!rc && counter->formula && !counter->formula->n_events)
            rc = error_set(err, EINVAL, "write none if the CPU can't count it", "it has no event");
        if (rc < 0)
            return error_prefix(err, rc, "counters.%s", json_key(entry));
    }
    return 0;
}

static int read_counters(struct pmu_model *model, struct error *err)
{
    json_foreach (term, json_member(model->document, "terms"))
        if (pmu_model_find_event(model, json_key(term)) >= 0)
            return error_set(err, EINVAL, "rename one of them", "terms.%s: an event has that name",
                             json_key(term));
    model->counters = calloc(CPU_COUNTERS, sizeof(*model->counters));
    if (!model->counters)
        return error_no_memory(err);
    model->n_counters = CPU_COUNTERS;
    return compile_counters(model, err);
}

int pmu_model_withdraw(struct pmu_model *model, int event, struct error *err)
{
    for (int i = 0; i < model->n_events; i++)
        if (i == event || model->events[i].leader == event)
            model->events[i].status = -EOPNOTSUPP;
    return compile_counters(model, err);
}

static int read_samplers(struct pmu_model *model, struct error *err)
{
    for (int id = 0; id < PMU_SAMPLERS; id++) {
        json_object *entry =
            json_member(json_member(model->document, "samplers"), pmu_sampler_name(id));
        struct pmu_model_sampler *sampler = &model->samplers[id];
        *sampler = (struct pmu_model_sampler){
            .precise = (int)json_number(entry, "precise"),
            .period_step = (int)json_number(entry, "period_step") ?: 1,
            .per_second = json_number(entry, "per_second"),
            .ibs = !strcmp(json_text(entry, "data_source") ?: "", "ibs"),
        };
        if (refer(model, json_text(entry, "event"), &sampler->event, err) ||
            refer(model, json_text(entry, "leader"), &sampler->leader, err))
            return error_prefix(err, -EINVAL, "samplers.%s", pmu_sampler_name(id));
        if (sampler->event >= 0 && sampler->event == sampler->leader)
            return error_set(err, EINVAL, "leave the leader out",
                             "samplers.%s: the event can't be its own leader",
                             pmu_sampler_name(id));
    }
    return 0;
}

static int read_smt_rules(struct pmu_model *model, struct error *err)
{
    json_object *limit = json_member(model->document, "smt_limit");
    json_object *limited = json_member(limit, "events");
    for (size_t i = 0; i < json_length(limited); i++) {
        int event;
        if (refer(model, json_text_at(limited, i), &event, err) < 0)
            return error_prefix(err, -EINVAL, "smt_limit.events[%zu]", i);
        model->events[event].smt_limited = model->smt;
    }
    model->smt_limit = model->smt ? (int)json_number(limit, "counters") : 0;

    json_object *per_core = json_member(model->document, "per_core");
    for (size_t i = 0; model->smt && i < json_length(per_core); i++)
        model->per_core |= PMU_BIT(pmu_collector_find(json_text_at(per_core, i)));
    return 0;
}

static int read_grouping(struct pmu_model *model, struct error *err)
{
    json_object *pace = json_member(model->document, "pace");
    if (json_length(pace) > PMU_MAX_PACERS)
        return error_set(err, EINVAL, NULL, "pace: more than %d events", PMU_MAX_PACERS);
    for (size_t i = 0; i < json_length(pace); i++)
        if (refer(model, json_text_at(pace, i), &model->pacers[model->n_pacers++], err) < 0)
            return error_prefix(err, -EINVAL, "pace[%zu]", i);

    json_foreach (entry, json_member(model->document, "together")) {
        for (size_t i = 0; i < json_length(json_value(entry)); i++) {
            const char *name = json_text_at(json_value(entry), i);
            if (pmu_counter_find(name) < 0 && pmu_model_find_event(model, name) < 0)
                return error_set(err, EINVAL, NULL, "together.%s: no event or counter is called %s",
                                 json_key(entry), name);
        }
    }
    return 0;
}

int pmu_model_new(const struct pmu_catalog *catalog, const char *name,
                  const struct pmu_target *target, bool smt, struct pmu_model **out,
                  struct error *err)
{
    struct pmu_model *model = calloc(1, sizeof(*model));
    if (!model)
        return error_no_memory(err);
    int rc = pmu_catalog_resolve(catalog, name, &model->document, err);
    model->name = json_text(model->document, "name");
    model->smt = smt;
    if (target)
        model->target = *target;
    model->target.libpfm_table = json_text(model->document, "libpfm4");

    rc = rc ?: read_events(model, err) ?: read_counters(model, err);
    rc = rc ?: read_samplers(model, err) ?: read_smt_rules(model, err) ?: read_grouping(model, err);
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
    json_object_put(model->document);
    free(model);
}

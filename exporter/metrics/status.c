#include "exporter/metrics/status.h"

#include <stdlib.h>

#include "exporter/metrics/causes.h"

struct status_builder {
    const struct config *config;
    const struct pmu_monitor *monitor;
    struct status_machine machine;
    bool failed; /* Memory was short, so the document lacks something. */
};

static struct status_machine machine_of(const struct pmu_monitor *monitor)
{
    struct status_machine machine = {
        .has_several_nodes = pmu_topology_has_several_nodes(pmu_monitor_topology(monitor))};
    while (pmu_monitor_core_type(monitor, machine.n_types, &machine.types[machine.n_types]))
        machine.n_types++;
    return machine;
}

/* Adds to an object, or without a key to an array. Returns the value, or NULL after a failure. */
static json_object *add(struct status_builder *builder, json_object *parent, const char *key,
                        json_object *value)
{
    if (parent && value &&
        !(key ? json_object_object_add(parent, key, value) : json_object_array_add(parent, value)))
        return value;
    json_object_put(value);
    builder->failed = true;
    return NULL;
}

static void add_text(struct status_builder *builder, json_object *parent, const char *key,
                     const char *text)
{
    add(builder, parent, key, json_object_new_string(text));
}

static void add_entries(struct status_builder *builder, json_object *parent, const char *key,
                        const struct pmu_entries *entries)
{
    json_object *object = add(builder, parent, key, json_object_new_object());
    for (int i = 0; i < entries->count; i++)
        add_text(builder, object, entries->items[i].key, entries->items[i].text);
}

static void add_model(struct status_builder *builder, json_object *models,
                      const struct pmu_core_type_view *type)
{
    AUTO(buffer_free) struct buffer cpus = {0};
    cpuset_format(&type->core->cpus, &cpus);
    json_object *model = add(builder, models, NULL, json_object_new_object());
    add_text(builder, model, "vendor", type->core->identity.vendor);
    add_text(builder, model, "model", type->core->identity.name);
    add_text(builder, model, "catalog", type->model->name);
    add_text(builder, model, "core_type", type->core_type);
    add_text(builder, model, "cpus", buffer_text(&cpus));
    builder->failed |= cpus.failed;
    add(builder, model, "smt", json_object_new_boolean(type->model->smt));
    json_object *per_core = add(builder, model, "per_core", json_object_new_array());
    for (int i = 0; i < PMU_COLLECTORS; i++)
        if (type->model->per_core & type->collectors & PMU_BIT(i))
            add_text(builder, per_core, NULL, pmu_collector_name(i));
    add(builder, model, "turns", json_object_new_int(type->turns));
    if (type->plan->backed)
        add(builder, model, "backed_counters", json_object_new_int(type->plan->backed));
    json_object *groups = add(builder, model, "groups", json_object_new_array());
    for (int i = 0; i < type->plan->n_groups; i++) {
        const struct pmu_plan_group *group = &type->plan->groups[i];
        json_object *names = add(builder, groups, NULL, json_object_new_array());
        for (int member = 0; member < group->size; member++)
            add_text(builder, names, NULL, type->model->events[group->events[member]].name);
    }
    add_entries(builder, model, "terms", &type->model->terms);
    add_entries(builder, model, "notes", &type->model->notes);
}

static bool is_counted(const struct pmu_core_type_view *type, enum pmu_collector collector,
                       int counter)
{
    return pmu_counter_collector(counter) == collector && type->collectors & PMU_BIT(collector) &&
           pmu_plan_counts(type->plan, type->model, counter, NULL);
}

static bool uses(const struct pmu_core_type_view *type, enum pmu_collector collector, int event)
{
    for (int id = 0; id < PMU_SAMPLERS; id++)
        if (type->model->samplers[id].event == event && !type->plan->sampler_failures[id] &&
            pmu_collectors[collector].samplers & PMU_BIT(id))
            return true;
    for (int counter = 0; counter < type->model->n_counters; counter++) {
        const struct pmu_formula *formula = type->model->counters[counter].formula;
        for (int i = 0; formula && i < formula->n_events; i++)
            if (formula->events[i] == event && is_counted(type, collector, counter))
                return true;
    }
    return false;
}

static json_object *add_event(struct status_builder *builder, json_object *events, const char *name,
                              const char *key, const char *spec)
{
    json_object *event = add(builder, events, NULL, json_object_new_object());
    add_text(builder, event, "name", name);
    add_text(builder, event, "key", key);
    add_text(builder, event, "spec", spec);
    return event;
}

static void add_events(struct status_builder *builder, json_object *events,
                       enum pmu_collector collector)
{
    char text[320];
    struct pmu_core_type_view type;
    for (int i = 0; pmu_monitor_core_type(builder->monitor, i, &type); i++) {
        for (int index = 0; index < type.model->n_events; index++) {
            if (!uses(&type, collector, index))
                continue;
            const struct pmu_event *event = &type.model->events[index];
            json_object *object = add_event(builder, events, event->name, event->key, event->spec);
            snprintf(text, sizeof(text), "0x%jx", (uintmax_t)event->code.config[0]);
            add(builder, object, "type", json_object_new_int64(event->code.type));
            add_text(builder, object, "config", text);
            add_text(builder, object, "core_type", type.core_type);
        }
    }
    const struct pmu_uncore *uncore = pmu_monitor_uncore(builder->monitor, collector);
    for (int index = 0; uncore && index < uncore->choice->n_groups; index++) {
        const struct pmu_uncore_group *group = &uncore->choice->groups[index];
        for (int i = 0; group->counters & uncore->counters && i < group->terms.count; i++) {
            snprintf(text, sizeof(text), "%s/%s/", uncore->choice->pmu, group->terms.items[i]);
            add_event(builder, events, text, group->keys.items[i], text);
        }
    }
}

/* Where types of core differ, the first one's formula stands for all. */
static void add_formulas(struct status_builder *builder, json_object *formulas,
                         enum pmu_collector collector)
{
    const struct text_list *custom = &builder->config->event_names;
    for (int counter = 0; counter < CPU_COUNTERS + (int)custom->count; counter++) {
        const char *name = counter < CPU_COUNTERS ? pmu_counters[counter].name
                                                  : custom->items[counter - CPU_COUNTERS];
        struct pmu_core_type_view type;
        for (int i = 0; pmu_monitor_core_type(builder->monitor, i, &type); i++) {
            if (is_counted(&type, collector, counter)) {
                const char *text = type.model->counters[counter].text;
                add_text(builder, formulas, name, pmu_entry_text(&type.model->terms, text) ?: text);
                break;
            }
        }
    }
}

/* Only AMD has SMT contention, and a cause that stands in for others is no loss. */
static bool is_uncounted(const struct status_machine *machine, const struct cause *cause,
                         const struct pmu_health health[PMU_COLLECTORS])
{
    enum pmu_collector collector = pmu_counter_collector(cause->counter);
    bool counted = cause->parent == PMU_ALL_SLOTS || cause->stands_in || !health[collector].up;
    array_foreach (type, machine->types, machine->n_types)
        counted |= is_counted(type, collector, cause->counter);
    return !counted;
}

static const char *state_name(bool up, bool has_problem)
{
    if (!up)
        return "down";
    return has_problem ? "partial" : "up";
}

static void add_collector(struct status_builder *builder, json_object *collectors,
                          enum pmu_collector id, const struct pmu_health *health)
{
    bool enabled = builder->config->collectors & PMU_BIT(id);
    json_object *collector =
        add(builder, collectors, pmu_collector_name(id), json_object_new_object());
    add_text(builder, collector, "state",
             enabled ? state_name(health->up, health->problem.reason) : "disabled");
    add(builder, collector, "up", json_object_new_boolean(enabled && health->up));
    if (enabled && health->problem.reason) {
        add_text(builder, collector, "reason", pmu_reason_name(health->problem.reason));
        add_text(builder, collector, "message", health->problem.error.text);
        add_text(builder, collector, "remedy", health->problem.error.remedy);
    }
    json_object *events = add(builder, collector, "events", json_object_new_array());
    json_object *formulas = add(builder, collector, "formulas", json_object_new_object());
    if (enabled) {
        add_events(builder, events, id);
        add_formulas(builder, formulas, id);
    }
}

static void add_metrics(struct status_builder *builder, json_object *document,
                        const struct pmu_health health[PMU_COLLECTORS])
{
    const struct config *config = builder->config;
    json_object *metrics = add(builder, document, "custom_metrics", json_object_new_object());
    struct custom_status *statuses = custom_statuses_new(config, &builder->machine, health);
    builder->failed |= !statuses;
    for (int i = 0; statuses && i < config->n_metrics; i++) {
        const struct custom_status *status = &statuses[i];
        json_object *metric =
            add(builder, metrics, config->metrics[i].name, json_object_new_object());
        add_text(builder, metric, "state", state_name(status->up, status->reason));
        add_text(builder, metric, "formula", config->metrics[i].formula);
        if (status->reason) {
            add_text(builder, metric, "reason", status->reason);
            add_text(builder, metric, "message", status->problem.text);
            add_text(builder, metric, "remedy", status->problem.remedy);
        }
    }
    custom_statuses_free(statuses, config->n_metrics);
}

static const char *pacing_name(const struct config *config, const struct pmu_monitor *monitor)
{
    if (!config->slice_ns)
        return "kernel";
    struct pmu_core_type_view type;
    for (int i = 0; pmu_monitor_core_type(monitor, i, &type); i++)
        if (type.turns)
            return pmu_monitor_clock_cause(monitor) ? "clock" : "work";
    return "none";
}

static void add_pacing(struct status_builder *builder, json_object *document)
{
    json_object *pacing = add(builder, document, "pacing", json_object_new_object());
    add_text(builder, pacing, "by", pacing_name(builder->config, builder->monitor));
    const struct error *cause = pmu_monitor_clock_cause(builder->monitor);
    if (cause) {
        add_text(builder, pacing, "message", cause->text);
        add_text(builder, pacing, "remedy", cause->remedy);
    }
}

json_object *status_document(const struct config *config, const struct pmu_monitor *monitor,
                             const struct pmu_health health[PMU_COLLECTORS])
{
    struct status_builder builder = {config, monitor, machine_of(monitor)};
    json_object *document = json_object_new_object();
    add_text(&builder, document, "version", PMU_EXPORTER_VERSION);
    add_text(&builder, document, "revision", exporter_revision);
    add(&builder, document, "counter_descriptors",
        json_object_new_int64((int64_t)pmu_monitor_descriptors_needed(monitor)));
    json_object *models = add(&builder, document, "models", json_object_new_array());
    array_foreach (type, builder.machine.types, builder.machine.n_types)
        add_model(&builder, models, type);
    add_pacing(&builder, document);
    json_object *collectors = add(&builder, document, "collectors", json_object_new_object());
    for (int i = 0; i < PMU_COLLECTORS; i++)
        add_collector(&builder, collectors, i, &health[i]);
    json_object *uncounted = add(&builder, document, "uncounted_causes", json_object_new_array());
    for (const struct cause *cause = causes; cause->advice; cause++)
        if (is_uncounted(&builder.machine, cause, health))
            add_text(&builder, uncounted, NULL, cause_key(cause));
    add_metrics(&builder, document, health);
    if (!builder.failed)
        return document;
    json_object_put(document);
    return NULL;
}

static void status_free(struct status *status)
{
    custom_statuses_free(status->metrics, status->n_metrics);
    free(status->json);
    free(status);
}

static uint32_t samplers_of(const struct pmu_core_type_view *type)
{
    uint32_t tried = 0, found = PMU_BIT(PMU_TIME);
    if (type->model->for_tasks)
        return found;
    for (int i = 0; i < PMU_COLLECTORS; i++)
        if (type->collectors & PMU_BIT(i))
            tried |= pmu_collectors[i].samplers;
    for (int id = 0; id < PMU_SAMPLERS; id++) {
        int supplier = pmu_plan_supplier(type->plan, type->model, id);
        int index = type->model->samplers[supplier].event;
        const struct pmu_event *event = index < 0 ? NULL : &type->model->events[index];
        if (event && !event->status && !pmu_event_is_withdrawn(event) &&
            !(tried & PMU_BIT(supplier) && type->plan->sampler_failures[supplier]))
            found |= PMU_BIT(id);
    }
    return found;
}

struct status *status_of_machine(const struct config *config, const struct status_machine *machine,
                                 const struct pmu_health health[PMU_COLLECTORS])
{
    struct status *status = calloc(1, sizeof(*status));
    if (!status)
        return NULL;
    status->references = 1;
    memcpy(status->health, health, sizeof(status->health));
    array_foreach (type, machine->types, machine->n_types) {
        struct status_model *model = &status->models[status->n_models++];
        model->identity = type->core->identity;
        snprintf(model->catalog, sizeof(model->catalog), "%s", type->model->name);
        status->samplers |= samplers_of(type);
        status->per_core |= type->model->for_tasks ? 0 : type->model->per_core & type->collectors;
    }
    for (const struct cause *cause = causes; cause->advice; cause++)
        status->uncounted[cause->counter] = is_uncounted(machine, cause, health);
    status->has_several_nodes = machine->has_several_nodes;
    status->metrics = custom_statuses_new(config, machine, health);
    status->n_metrics = config->n_metrics;
    if (status->metrics)
        return status;
    status_free(status);
    return NULL;
}

struct status *status_new(const struct config *config, const struct pmu_monitor *monitor,
                          const struct pmu_health health[PMU_COLLECTORS])
{
    AUTO(json_release) json_object *document = status_document(config, monitor, health);
    const char *json = json_object_to_json_string_ext(document, JSON_C_TO_STRING_NOSLASHESCAPE);
    struct status_machine machine = machine_of(monitor);
    struct status *status = document && json ? status_of_machine(config, &machine, health) : NULL;
    if (!status)
        return NULL;
    status->generation = pmu_monitor_generation(monitor);
    status->clock_cause = pmu_monitor_clock_cause(monitor);
    struct buffer text = {0};
    buffer_json_text(&text, json); /* json-c passes on any bytes. */
    buffer_puts(&text, "\n");
    status->json = buffer_take(&text);
    if (status->json)
        return status;
    status_free(status);
    return NULL;
}

struct status *status_retain(struct status *status)
{
    status->references++;
    return status;
}

void status_release(struct status *status)
{
    if (!status || --status->references)
        return;
    status_free(status);
}

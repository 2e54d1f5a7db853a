#include "exporter/metrics/status.h"

#include <stdio.h>
#include <stdlib.h>

#include "pmu/base/json_writer.h"

static void write_groups(struct buffer *out, const struct pmu_core_type_view *type)
{
    json_open(out, "groups", '[');
    for (int i = 0; i < type->plan->n_groups; i++) {
        const struct pmu_plan_group *group = &type->plan->groups[i];
        json_open(out, NULL, '[');
        for (int member = 0; member < group->size; member++)
            json_put_text(out, NULL, type->model->events[group->events[member]].name);
        json_close(out, ']');
    }
    json_close(out, ']');
}

static void copy_section(struct buffer *out, const struct pmu_model *model, const char *section)
{
    json_open(out, section, '{');
    json_foreach (entry, json_member(model->document, section))
        json_put_text(out, json_key(entry), json_object_get_string(json_value(entry)));
    json_close(out, '}');
}

static void write_model(struct buffer *out, const struct pmu_core_type_view *type)
{
    AUTO(buffer_free) struct buffer cpus = {0};
    cpuset_format(type->cpus, &cpus);
    json_open(out, NULL, '{');
    json_put_text(out, "vendor", type->identity->vendor);
    json_put_text(out, "model", type->identity->name);
    json_put_text(out, "catalog", type->model->name);
    json_put_text(out, "core_type", type->core_type);
    json_put_text(out, "cpus", buffer_text(&cpus));
    json_put_flag(out, "smt", type->model->smt);
    json_put_count(out, "turns", type->turns);
    write_groups(out, type);
    copy_section(out, type->model, "terms");
    copy_section(out, type->model, "notes");
    json_close(out, '}');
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
            (collector == PMU_HOTSPOTS || (collector == PMU_LATENCY && id == PMU_LOAD_LATENCY)))
            return true;
    for (int counter = 0; counter < type->model->n_counters; counter++) {
        const struct pmu_formula *formula = type->model->counters[counter].formula;
        for (int i = 0; formula && i < formula->n_events; i++)
            if (formula->events[i] == event && is_counted(type, collector, counter))
                return true;
    }
    return false;
}

static void write_event(struct buffer *out, const struct pmu_core_type_view *type, int index)
{
    const struct pmu_event *event = &type->model->events[index];
    char config[24];
    snprintf(config, sizeof(config), "0x%jx", (uintmax_t)event->code.config[0]);
    json_open(out, NULL, '{');
    json_put_text(out, "name", event->name);
    json_put_text(out, "key", event->key);
    json_put_text(out, "spec", event->spec);
    json_put_count(out, "type", event->code.type);
    json_put_text(out, "config", config);
    json_put_text(out, "core_type", type->core_type);
    json_close(out, '}');
}

static void write_uncore_events(struct buffer *out, json_object *entry, const char *counter)
{
    json_object *events = json_member(json_member(entry, "counters"), counter);
    for (size_t i = 0; i < json_length(events); i++) {
        char spec[320];
        snprintf(spec, sizeof(spec), "%s/%s/", json_text(entry, "pmu"), json_text_at(events, i));
        json_open(out, NULL, '{');
        json_put_text(out, "name", spec);
        json_put_text(out, "key", counter);
        json_put_text(out, "spec", spec);
        json_close(out, '}');
    }
}

/* Where types of core differ, the first one's formula stands for all; `events` has each's. */
static void write_formulas(struct buffer *out, const struct config *config,
                           const struct pmu_monitor *monitor, enum pmu_collector collector)
{
    json_open(out, "formulas", '{');
    for (int counter = 0; counter < CPU_COUNTERS + (int)config->event_names.count; counter++) {
        struct pmu_core_type_view type;
        for (int i = 0; pmu_monitor_core_type(monitor, i, &type); i++) {
            if (!is_counted(&type, collector, counter))
                continue;
            const char *text = type.model->counters[counter].text;
            json_put_text(out,
                          counter < CPU_COUNTERS
                              ? pmu_counters[counter].name
                              : config->event_names.items[counter - CPU_COUNTERS],
                          json_text(json_member(type.model->document, "terms"), text) ?: text);
            break;
        }
    }
    json_close(out, '}');
}

static void write_collector(struct buffer *out, const struct config *config,
                            const struct pmu_monitor *monitor, enum pmu_collector collector,
                            const struct pmu_health *health)
{
    bool enabled = config->collectors & PMU_BIT(collector);
    const struct pmu_problem *problem = &health->problem;
    json_open(out, pmu_collector_name(collector), '{');
    json_put_text(out, "state",
                  !enabled          ? "disabled"
                  : !health->up     ? "down"
                  : problem->reason ? "partial"
                                    : "up");
    json_put_flag(out, "up", enabled && health->up);
    if (enabled && problem->reason) {
        json_put_text(out, "reason", pmu_reason_name(problem->reason));
        json_put_text(out, "message", problem->error.text);
        json_put_text(out, "remedy", problem->error.remedy);
    }
    json_open(out, "events", '[');
    struct pmu_core_type_view type;
    for (int i = 0; enabled && pmu_monitor_core_type(monitor, i, &type); i++)
        for (int event = 0; event < type.model->n_events; event++)
            if (uses(&type, collector, event))
                write_event(out, &type, event);
    for (int i = 0; i < SOCKET_COUNTERS; i++)
        if (pmu_socket_counters[i].collector == collector)
            write_uncore_events(out, pmu_monitor_uncore(monitor, i), pmu_socket_counters[i].name);
    json_close(out, ']');
    write_formulas(out, config, monitor, enabled ? collector : PMU_COLLECTORS);
    json_close(out, '}');
}

struct status *status_new(const struct config *config, const struct pmu_monitor *monitor,
                          const struct pmu_health health[PMU_COLLECTORS])
{
    struct status *status = calloc(1, sizeof(*status));
    if (!status)
        return NULL;
    status->references = 1;
    status->generation = pmu_monitor_generation(monitor);
    memcpy(status->health, health, sizeof(status->health));

    struct buffer out = {0};
    json_open(&out, NULL, '{');
    json_put_text(&out, "version", PMU_EXPORTER_VERSION);
    json_put_count(&out, "counter_descriptors", (double)pmu_monitor_descriptors_needed(monitor));
    json_open(&out, "models", '[');
    for (struct pmu_core_type_view type; pmu_monitor_core_type(monitor, status->n_models, &type);) {
        struct status_model *model = &status->models[status->n_models++];
        model->identity = *type.identity;
        snprintf(model->catalog, sizeof(model->catalog), "%s", type.model->name);
        write_model(&out, &type);
    }
    json_close(&out, ']');
    json_open(&out, "collectors", '{');
    for (int collector = 0; collector < PMU_COLLECTORS; collector++)
        write_collector(&out, config, monitor, collector, &health[collector]);
    buffer_puts(&out, "}}\n");

    status->json = buffer_take(&out);
    if (status->json)
        return status;
    free(status);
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
    free(status->json);
    free(status);
}

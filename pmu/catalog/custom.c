/* Events that the user names. */
#include <stdlib.h>

#include "pmu/base/nearest.h"
#include "pmu/catalog/model.h"
#include "pmu/events/terms.h"

static int refuse_latency(struct error *err)
{
    return error_set(err, EINVAL,
                     "use the histogram pmu_load_latency_cycles of the latency collector",
                     "this event can only be sampled, not counted");
}

static bool same_name(const char *a, const char *b)
{
    struct nearest nearest = {a};
    nearest_offer(&nearest, b);
    return nearest.best[0] && !nearest.distance;
}

/* The catalog's names come before libpfm4's, some of whose codes are wrong. */
static int find_by_name(const struct pmu_model *model, const char *name)
{
    for (int i = 0; i < model->idle_event; i++) {
        const struct pmu_event *event = &model->events[i];
        bool found = same_name(name, event->name);
        for (int j = 0; j < event->aliases.count; j++)
            found |= same_name(name, event->aliases.items[j]);
        if (found)
            return i;
    }
    return -1;
}

/* The catalog's event behind a name with libpfm4's prefix or modifiers, or -1. */
static int find_behind_modifiers(const struct pmu_model *model, char *name)
{
    char *prefix_end = strstr(name, "::");
    if (prefix_end)
        name = prefix_end + 2;
    for (char *colon;; *colon = '\0') {
        int known = find_by_name(model, name);
        colon = strrchr(name, ':');
        /* A modifier is a letter or two, or has a value. Anything else is a further mask. */
        if (known >= 0 || !colon || (strlen(colon) > 3 && !strchr(colon, '=')))
            return known;
    }
}

static int encode_name(const struct pmu_model *model, char *name, struct pmu_code *code,
                       struct error *err)
{
    int known = find_by_name(model, name);
    if (known >= 0)
        return pmu_model_encode(model, known, code, err);
    int rc = pmu_encode(&model->target, name, code, err);
    known = rc ? -1 : find_behind_modifiers(model, name);
    if (known < 0)
        return rc;
    struct pmu_code right;
    rc = pmu_model_encode(model, known, &right, err);
    if (!rc && right.type == code->type) /* Event and mask are the catalog's. */
        code->config[0] = (code->config[0] & ~UINT64_C(0xffff)) | (right.config[0] & 0xffff);
    return rc;
}

static int encode_as_written(const struct pmu_model *model, const char *spec, struct pmu_code *code,
                             struct error *err)
{
    if (strcasestr(spec, "LOAD_LATENCY") || strcasestr(spec, "ldlat"))
        return refuse_latency(err);
    int rc = pmu_spec_check(spec, err);
    if (rc < 0)
        return rc;

    char name[256];
    size_t length = snprintf(name, sizeof(name), "%s", spec);
    bool user = length > 2 && !strcmp(name + length - 2, ":u");
    bool kernel = length > 2 && !strcmp(name + length - 2, ":k");
    if (user || kernel)
        length -= 2;
    name[length] = '\0';
    /* VTune's _PS is the same event, sampled precisely. A tracepoint may end that way too. */
    bool needs_no_table = !pmu_encode(&(struct pmu_target){model->target.paths}, name, code, err);
    if (length > 3 && !needs_no_table && !strcasecmp(name + length - 3, "_PS"))
        name[length - 3] = '\0';

    rc = encode_name(model, name, code, err);
    /* After ":u:k" the other mode has been named already, and both count. */
    if (user || kernel) {
        bool both = user ? code->exclude_user : code->exclude_kernel;
        code->exclude_kernel = user && !both;
        code->exclude_user = kernel && !both;
    }
    return rc;
}

static void suggest(const struct pmu_model *model, const char *spec, struct error *err)
{
    struct nearest nearest = {spec};
    for (int i = 0; i < model->idle_event; i++)
        nearest_offer(&nearest, model->events[i].name);
    pmu_offer_event_names(&model->target, &nearest);
    error_remedy(err, "see `perf list`, or give its code as in cpu/event=0xd1,umask=0x01/");
    nearest_suggest(&nearest, err);
}

static bool has_event_number_of(const struct pmu_event *known, const struct pmu_code *code)
{
    return !known->status && known->code.type == code->type &&
           (known->code.config[0] & 0xff) == (code->config[0] & 0xff);
}

/* Reuses the model's event with the same code, which knows its leader and is counted anyway. */
static int find_or_add(struct pmu_model *model, struct pmu_event event)
{
    for (int i = 0; !event.status && i < model->n_events; i++) {
        const struct pmu_event *known = &model->events[i];
        if (!known->status && pmu_code_equal(&known->code, &event.code))
            return i;
        event.smt_limited |= known->smt_limited && has_event_number_of(known, &event.code);
    }
    struct pmu_event *events = realloc(model->events, (model->n_events + 1) * sizeof(*events));
    if (!events)
        return -ENOMEM;
    model->events = events;
    events[model->n_events] = event;
    return model->n_events++;
}

static bool is_sample_only(const struct pmu_model *model, const struct pmu_code *code)
{
    array_foreach (e, model->events, model->n_events)
        if (e->sample_only && has_event_number_of(e, code) && e->code.config[0] == code->config[0])
            return true;
    return false;
}

int pmu_model_encode_custom(const struct pmu_model *model, const char *spec, struct pmu_code *code,
                            struct error *err)
{
    *code = (struct pmu_code){0};
    int rc = encode_as_written(model, spec, code, err);
    if (rc == -ESRCH)
        suggest(model, spec, err);
    return !rc && is_sample_only(model, code) ? refuse_latency(err) : rc;
}

size_t pmu_custom_name(const char *spec, const char **name)
{
    const char *terms = strchr(spec, '/');
    return terms ? pmu_terms_name(terms + 1, name) : 0;
}

static struct pmu_operand the_event(const void *event, const char *name)
{
    (void)name;
    return (struct pmu_operand){OPERAND_EVENT, 1, *(const int *)event};
}

int pmu_model_add_custom(struct pmu_model *model, const char *spec, struct error *err)
{
    struct pmu_event event = {.key = "", .name = spec, .spec = spec, .leader = -1};
    event.status = pmu_model_encode_custom(model, spec, &event.code, err);
    int index = find_or_add(model, event);
    struct pmu_model_counter *counters =
        index < 0 ? NULL : realloc(model->counters, (model->n_counters + 1) * sizeof(*counters));
    if (!counters)
        return error_no_memory(err);
    model->counters = counters;
    struct pmu_model_counter *counter = &counters[model->n_counters++];
    *counter = (struct pmu_model_counter){.text = spec};
    return pmu_formula_compile("event", the_event, &index, &counter->formula, err) ?: event.status;
}

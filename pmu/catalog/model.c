#include "pmu/catalog/model.h"

#include <stdlib.h>

#include "pmu/catalog/schema.h"
#include "pmu/events/generic.h"
#include "pmu/events/terms.h"

int pmu_model_find_event(const struct pmu_model *model, const char *key)
{
    for (int i = 0; i < model->n_events; i++)
        if (!strcmp(model->events[i].key, key))
            return i;
    return -1;
}

int pmu_model_counter_limit(const struct pmu_model *model, const struct pmu_event *event)
{
    const struct pmu_code *code = &event->code;
    int least = 0;
    if (!code->on_core || code->type == PERF_TYPE_HARDWARE || event->fixed)
        return 0;
    array_foreach (limit, model->limits, model->n_limits) {
        if ((limit->in_driver && !model->target.device->generic_driver) ||
            (limit->user_mode_only && !code->exclude_kernel))
            continue;
        /* Only the driver knows the code of a generic cache event. */
        if (code->type == PERF_TYPE_HW_CACHE
                ? limit->counters > 1
                : pmu_ranges_hold(limit->codes, (int)(code->config[0] & 0xff)) ||
                      pmu_ranges_hold(limit->codes, (int)(code->config[0] & 0xffff)))
            least = MIN(least ?: limit->counters, limit->counters);
    }
    return least;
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
    struct pmu_term_cache cache = {0};
    pmu_terms_use_cache(&cache);
    for (int i = 0; i < model->n_events; i++) {
        struct pmu_event *event = &model->events[i];
        struct error ignored;
        event->status = pmu_model_encode(model, i, &event->code, &ignored);
        if (event->file && event->needs && !pmu_target_lists(&model->target, event->needs))
            event->file = NULL; /* Its author expects some machines to lack it. */
    }
    pmu_terms_use_cache(NULL);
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
    if (event < 0 && !strcmp(name, "for_cgroup"))
        return (struct pmu_operand){OPERAND_CONSTANT, model->for_tasks};
    if (event < 0)
        return (struct pmu_operand){OPERAND_UNKNOWN};
    /* Without any PMU the formula keeps its events, so that they can say what is wrong. */
    const struct pmu_event *found = &model->events[event];
    bool exists = (!found->status || found->status == -ENODEV) && !pmu_event_is_withdrawn(found);
    if (found->leader >= 0 && pmu_event_is_withdrawn(&model->events[found->leader]))
        exists = false;
    return (struct pmu_operand){OPERAND_EVENT, exists, event};
}

static struct pmu_operand look_up_optional(const void *model, const char *name)
{
    struct pmu_operand operand = look_up(model, name);
    return operand.kind == OPERAND_UNKNOWN ? (struct pmu_operand){OPERAND_NONE} : operand;
}

static struct pmu_operand look_up_for_cgroup(const void *model, const char *name)
{
    struct pmu_operand operand = look_up(model, name);
    if (operand.kind == OPERAND_CONSTANT && !strcmp(name, "for_cgroup"))
        operand.value = 1;
    return operand;
}

int pmu_model_check_formula(const struct pmu_model *model, const char *text, struct error *err)
{
    struct pmu_formula *formula = NULL;
    int rc = pmu_formula_compile(text, look_up, model, &formula, err);
    free(formula);
    return rc;
}

int pmu_model_add_sum(struct pmu_model *model, const int *parts, int count, struct error *err)
{
    AUTO(buffer_free) struct buffer text = {0};
    for (int i = 0; i < count; i++)
        buffer_printf(&text, "%s(%s)", i ? " + " : "", model->counters[parts[i]].text);
    struct pmu_model_counter *counters =
        text.failed ? NULL : realloc(model->counters, (model->n_counters + 1) * sizeof(*counters));
    if (!counters)
        return error_no_memory(err);
    model->counters = counters;
    struct pmu_model_counter *sum = &counters[model->n_counters++];
    *sum = (struct pmu_model_counter){0};
    return pmu_formula_compile(buffer_text(&text), look_up, model, &sum->formula, err);
}

/* A bound can name counters too. */
static struct pmu_operand look_up_for_bound(const void *context, const char *name)
{
    const struct pmu_model *model = context;
    struct pmu_operand operand = look_up(model, name);
    int counter = pmu_counter_find(name);
    if (operand.kind != OPERAND_UNKNOWN || counter < 0)
        return operand;
    return (struct pmu_operand){OPERAND_TERM, .text = model->counters[counter].text ?: "none"};
}

static void free_bound(struct pmu_bound *bound)
{
    free(bound->excess);
    free(bound->whole);
    bound->excess = bound->whole = NULL;
}

static int compile_bound(const struct pmu_model *model, struct pmu_bound *bound, struct error *err)
{
    free_bound(bound);
    struct pmu_formula *part = NULL;
    int rc = pmu_formula_compile(bound->part_text, look_up_for_bound, model, &part, err);
    free(part);
    rc = rc ?: pmu_formula_compile(bound->whole_text, look_up_for_bound, model, &bound->whole, err);
    AUTO(buffer_free) struct buffer excess = {0};
    buffer_printf(&excess, "(%s) - (%s)", bound->part_text, bound->whole_text);
    if (!rc && excess.failed)
        rc = error_no_memory(err);
    rc = rc
             ?: pmu_formula_compile(buffer_text(&excess), look_up_for_bound, model, &bound->excess,
                                    err);
    /* A user's catalog may have removed what a built-in bound names. */
    if (rc < 0 && (bound->file || rc == -ENOMEM))
        return error_prefix(err, rc, "bounds.%s", bound->key);
    return 0;
}

static int compile_for_cgroup(struct pmu_model *model, int index, struct error *err)
{
    struct pmu_model_counter *counter = &model->counters[index];
    free(counter->cgroup_formula);
    counter->cgroup_formula = NULL;
    if (!counter->formula || pmu_counter_collector(index) == PMU_SOFTWARE)
        return 0;
    int rc = pmu_formula_compile(counter->text, look_up_for_cgroup, model, &counter->cgroup_formula,
                                 err);
    return rc < 0 ? error_prefix(err, rc, "counters.%s", pmu_counters[index].name) : 0;
}

int pmu_model_compile(struct pmu_model *model, struct error *err)
{
    for (int i = 0; i < CPU_COUNTERS; i++) {
        struct pmu_model_counter *counter = &model->counters[i];
        if (!counter->text)
            continue;
        free(counter->formula);
        counter->formula = NULL;
        int rc = pmu_formula_compile(counter->text, counter->optional ? look_up_optional : look_up,
                                     model, &counter->formula, err);
        if (!rc && counter->formula && !counter->formula->n_events)
            rc = error_set(err, EINVAL, "write none if the CPU can't count it", "it has no event");
        if (rc < 0)
            return error_prefix(err, rc, "counters.%s", pmu_counters[i].name);
    }
    int rc = 0;
    for (int i = 0; !rc && i < CGROUP_COUNTERS; i++)
        rc = compile_for_cgroup(model, pmu_cgroup_counters[i], err);
    for (int i = 0; !rc && i < model->n_bounds; i++)
        rc = compile_bound(model, &model->bounds[i], err);
    return rc;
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
    rc = rc ?: pmu_model_compile(model, err);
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
    int rc = pmu_model_new(catalog, name, &target, core->smt, out, err);
    if (!rc)
        (*out)->platform = core->identity.platform;
    return rc;
}

/* Narrowed to user mode, tracepoints and the scheduler's events would always count 0. */
static bool happens_in_user_mode(const struct pmu_code *code)
{
    uint64_t id = code->config[0];
    return code->on_core ||
           (code->type == PERF_TYPE_SOFTWARE && id != PERF_COUNT_SW_CONTEXT_SWITCHES &&
            id != PERF_COUNT_SW_CPU_MIGRATIONS && id != PMU_SW_CGROUP_SWITCHES);
}

void pmu_model_narrow_to_user_mode(struct pmu_model *model)
{
    array_foreach (e, model->events, model->n_events)
        e->code.exclude_kernel |= !e->code.exclude_user && happens_in_user_mode(&e->code);
}

void pmu_model_keep_only(struct pmu_model *model, const bool wanted[CPU_COUNTERS])
{
    for (int i = 0; i < CPU_COUNTERS; i++) {
        if (wanted[i])
            continue;
        free(model->counters[i].formula);
        free(model->counters[i].cgroup_formula);
        model->counters[i] = (struct pmu_model_counter){0};
    }
    while (model->n_bounds)
        free_bound(&model->bounds[--model->n_bounds]);
}

bool pmu_task_can_count(const struct pmu_model *model, int counter)
{
    array_foreach (each, pmu_cgroup_counters, CGROUP_COUNTERS)
        if (*each == counter)
            return true;
    const struct pmu_formula *formula = model->counters[counter].formula;
    bool per_core = model->per_core & PMU_BIT(pmu_counter_collector(counter));
    for (int i = 0; formula && i < formula->n_events; i++)
        per_core |= model->smt && model->events[formula->events[i]].core_wide;
    return !per_core;
}

void pmu_model_free(struct pmu_model *model)
{
    if (!model)
        return;
    array_foreach (counter, model->counters, model->n_counters) {
        free(counter->formula);
        free(counter->cgroup_formula);
    }
    array_foreach (bound, model->bounds, model->n_bounds)
        free_bound(bound);
    array_foreach (choice, model->uncore, model->n_uncore)
        array_foreach (group, choice->groups, choice->n_groups)
            array_foreach (formula, group->formulas, SOCKET_COUNTERS)
                free(*formula);
    free(model->counters);
    free(model->events);
    arena_free(&model->arena);
    free(model);
}

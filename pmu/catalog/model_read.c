/* Copies a catalog's document into a model, so that the JSON can be freed. */
#include <stdlib.h>

#include "pmu/catalog/catalog.h"
#include "pmu/catalog/schema.h"

/* Events that should agree differ by some percent on silicon, through speculation and errata. */
static const double usual_slack = 0.15;

/* When memory is short, texts are empty and lists short, so that is checked once, at the end. */
struct reader {
    struct pmu_model *model;
    json_object *document;
    struct arena *arena;
};

static const char *copy_text(struct reader *reader, const char *text)
{
    if (!text)
        return NULL;
    char *copy = arena_alloc(reader->arena, strlen(text) + 1, 1);
    return copy ? memcpy(copy, text, strlen(text) + 1) : "";
}

static struct pmu_names copy_names(struct reader *reader, json_object *list)
{
    struct pmu_names names = {list ? arena_alloc(reader->arena, json_length(list), sizeof(char *))
                                   : NULL};
    for (size_t i = 0; names.items && i < json_length(list); i++)
        names.items[names.count++] = copy_text(reader, json_text_at(list, i));
    return names;
}

static size_t count_members(json_object *object)
{
    return object ? json_object_object_length(object) : 0;
}

/* The user's file that an entry comes from, or NULL. Merging shares entries, and copies none. */
static const char *file_of(struct reader *reader, const char *section, const struct lh_entry *entry)
{
    json_foreach (file, json_member(reader->document, "files"))
        if (json_value(entry) ==
            json_member(json_member(json_value(file), section), json_key(entry)))
            return copy_text(reader, json_key(file));
    return NULL;
}

/* An entry's text is its value, or that value's `member`. */
static struct pmu_entries copy_entries(struct reader *reader, const char *section,
                                       const char *member)
{
    json_object *object = json_member(reader->document, section);
    struct pmu_entries entries = {
        arena_alloc(reader->arena, count_members(object), sizeof(*entries.items))};
    json_foreach (entry, entries.items ? object : NULL) {
        json_object *value = member ? json_member(json_value(entry), member) : json_value(entry);
        entries.items[entries.count++] = (struct pmu_entry){
            .key = copy_text(reader, json_key(entry)),
            .text = copy_text(reader, json_object_get_string(value)),
            .file = file_of(reader, section, entry),
        };
    }
    return entries;
}

/* Sets *out to -1 for a NULL key. */
static int refer(const struct pmu_model *model, const char *key, int *out, struct error *err)
{
    *out = key ? pmu_model_find_event(model, key) : -1;
    if (key && *out < 0)
        return error_set(err, EINVAL, "add it to \"events\"", "no event is called %s", key);
    return 0;
}

static int read_events(struct reader *reader, struct error *err)
{
    struct pmu_model *model = reader->model;
    json_object *entries = json_member(reader->document, "events");
    model->events = calloc(count_members(entries) + 1, sizeof(*model->events));
    if (!model->events)
        return error_no_memory(err);
    json_foreach (entry, entries) {
        json_object *value = json_value(entry);
        model->events[model->n_events++] = (struct pmu_event){
            .key = copy_text(reader, json_key(entry)),
            .name = copy_text(reader, json_text(value, "name") ?: json_text(value, "spec")),
            .spec = copy_text(reader, json_text(value, "spec")),
            .aliases = copy_names(reader, json_member(value, "aliases")),
            .needs = copy_text(reader, json_text(value, "needs")),
            .file = file_of(reader, "events", entry),
            .fixed = json_number(value, "fixed") != 0,
            .core_wide = json_number(value, "core_wide") != 0,
            .sample_only = json_number(value, "sample_only") != 0,
        };
    }
    model->idle_event = model->n_events++;
    model->events[model->idle_event] = (struct pmu_event){"", "dummy", "dummy"};

    for (int i = 0; i < model->n_events; i++) {
        struct pmu_event *event = &model->events[i];
        const char *leader = json_text(json_member(entries, event->key), "leader");
        if (refer(model, leader, &event->leader, err) < 0)
            return error_prefix(err, -EINVAL, "events.%s.leader", event->key);
        if (leader)
            model->events[event->leader].leads = true;
    }
    return 0;
}

static int read_counters(struct reader *reader, struct error *err)
{
    struct pmu_model *model = reader->model;
    json_foreach (term, json_member(reader->document, "terms"))
        if (pmu_model_find_event(model, json_key(term)) >= 0)
            return error_set(err, EINVAL, "rename one of them", "terms.%s: an event has that name",
                             json_key(term));
    model->counters = calloc(CPU_COUNTERS, sizeof(*model->counters));
    if (!model->counters)
        return error_no_memory(err);
    model->n_counters = CPU_COUNTERS;
    json_object *formulas = json_member(reader->document, "counters");
    for (int i = 0; i < CPU_COUNTERS; i++)
        model->counters[i].text = copy_text(reader, json_text(formulas, pmu_counters[i].name));
    /* These formulas have gained events since release 1.0.0, when a file was free to remove them.
     */
    json_foreach (entry, model->files.count ? formulas : NULL) {
        int counter = pmu_counter_find(json_key(entry));
        bool has_grown = PMU_BIT(pmu_counter_collector(counter)) &
                         (PMU_BIT(PMU_STALLS) | PMU_BIT(PMU_SNOOP) | PMU_BIT(PMU_MISS_LATENCY));
        model->counters[counter].optional = has_grown && !file_of(reader, "counters", entry);
    }
    return 0;
}

/* PEBS filters by its threshold, and IBS by another event. Either lets about one in five of what
 * it would otherwise tag through, or one in 400 operations. */
static int derive_contention(struct reader *reader, struct error *err)
{
    struct pmu_model *model = reader->model;
    const char *name = pmu_sampler_name(PMU_LOAD_LATENCY);
    json_object *entry = json_member(json_member(reader->document, "samplers"), name);
    struct pmu_model_sampler *sampler = &model->samplers[PMU_CONTENTION];
    *sampler = model->samplers[PMU_LOAD_LATENCY];
    sampler->per_second /= sampler->ibs ? 400 : 5;
    if (!sampler->ibs)
        return 0;
    /* Filtered IBS starts each period up to 127 operations in, and Linux refuses one below 144. */
    sampler->period_step *= 17;
    if (refer(model, json_text(entry, "filtered_event"), &sampler->event, err) < 0)
        return error_prefix(err, -EINVAL, "samplers.%s.filtered_event", name);
    return 0;
}

static int read_samplers(struct reader *reader, struct error *err)
{
    struct pmu_model *model = reader->model;
    for (int id = 0; id < PMU_SAMPLERS; id++) {
        json_object *entry =
            json_member(json_member(reader->document, "samplers"), pmu_sampler_name(id));
        struct pmu_model_sampler *sampler = &model->samplers[id];
        *sampler = (struct pmu_model_sampler){
            .precise = (int)json_number(entry, "precise"),
            .period_step = (int)json_number(entry, "period_step") ?: 1,
            .per_second = json_number(entry, "per_second"),
            .ibs = !strcmp(json_text(entry, "data_source") ?: "", "ibs"),
            .spe = pmu_spe_codes_named(json_text(entry, "data_source") ?: ""),
            .hitm_is_forward = json_number(reader->document, "sampled_hitm_is_forward") != 0,
            .stray_nmis = json_number(entry, "stray_nmis") != 0,
        };
        if (refer(model, json_text(entry, "event"), &sampler->event, err) ||
            refer(model, json_text(entry, "leader"), &sampler->leader, err))
            return error_prefix(err, -EINVAL, "samplers.%s", pmu_sampler_name(id));
        if (sampler->event >= 0 && sampler->event == sampler->leader)
            return error_set(err, EINVAL, "leave the leader out",
                             "samplers.%s: the event can't be its own leader",
                             pmu_sampler_name(id));
    }
    return derive_contention(reader, err);
}

static int read_smt_rules(struct reader *reader, struct error *err)
{
    struct pmu_model *model = reader->model;
    json_object *limit = json_member(reader->document, "smt_limit");
    json_object *limited = json_member(limit, "events");
    for (size_t i = 0; i < json_length(limited); i++) {
        int event;
        if (refer(model, json_text_at(limited, i), &event, err) < 0)
            return error_prefix(err, -EINVAL, "smt_limit.events[%zu]", i);
        model->events[event].smt_limited = model->smt;
    }
    model->smt_limit = model->smt ? (int)json_number(limit, "counters") : 0;

    json_object *per_core = json_member(reader->document, "per_core");
    for (size_t i = 0; model->smt && i < json_length(per_core); i++)
        model->per_core |= PMU_BIT(pmu_collector_find(json_text_at(per_core, i)));
    return 0;
}

static int read_grouping(struct reader *reader, struct error *err)
{
    struct pmu_model *model = reader->model;
    json_object *pace = json_member(reader->document, "pace");
    if (json_length(pace) > PMU_MAX_PACERS)
        return error_set(err, EINVAL, NULL, "pace: more than %d events", PMU_MAX_PACERS);
    for (size_t i = 0; i < json_length(pace); i++)
        if (refer(model, json_text_at(pace, i), &model->pacers[model->n_pacers++], err) < 0)
            return error_prefix(err, -EINVAL, "pace[%zu]", i);

    json_object *together = json_member(reader->document, "together");
    model->together = arena_alloc(reader->arena, count_members(together), sizeof(*model->together));
    json_foreach (entry, model->together ? together : NULL) {
        struct pmu_names names = copy_names(reader, json_value(entry));
        for (int i = 0; i < names.count; i++)
            if (pmu_counter_find(names.items[i]) < 0 &&
                pmu_model_find_event(model, names.items[i]) < 0)
                return error_set(err, EINVAL, NULL, "together.%s: no event or counter is called %s",
                                 json_key(entry), names.items[i]);
        model->together[model->n_together++] = names;
    }
    return 0;
}

static void read_counter_limits(struct reader *reader)
{
    struct pmu_model *model = reader->model;
    json_object *limits = json_member(reader->document, "counter_limits");
    model->limits = arena_alloc(reader->arena, count_members(limits), sizeof(*model->limits));
    json_foreach (entry, model->limits ? limits : NULL) {
        json_object *value = json_value(entry);
        model->limits[model->n_limits++] = (struct pmu_counter_limit){
            .codes = copy_text(reader, json_text(value, "codes")),
            .counters = (int)json_number(value, "counters"),
            .in_driver = json_number(value, "in_driver") != 0,
            .user_mode_only = json_number(value, "user_mode_only") != 0,
        };
    }
}

static int read_bounds(struct reader *reader, struct error *err)
{
    struct pmu_model *model = reader->model;
    json_object *bounds = json_member(reader->document, "bounds");
    model->bounds = arena_alloc(reader->arena, count_members(bounds), sizeof(*model->bounds));
    json_foreach (entry, model->bounds ? bounds : NULL) {
        json_object *value = json_value(entry);
        struct pmu_bound *bound = &model->bounds[model->n_bounds++];
        *bound = (struct pmu_bound){
            .key = copy_text(reader, json_key(entry)),
            .file = file_of(reader, "bounds", entry),
            .means = copy_text(reader, json_text(value, "means")),
            .part_text = copy_text(reader, json_text(value, "part")),
            .whole_text = copy_text(reader, json_text(value, "whole")),
            .slack = json_member(value, "slack") ? json_number(value, "slack") : usual_slack,
        };
        if (refer(model, json_text(value, "withdraws"), &bound->withdraws, err) && bound->file)
            return error_prefix(err, -EINVAL, "bounds.%s.withdraws", bound->key);
    }
    return 0;
}

/* A built-in rule serves a whole family of models, so it may name events that this one lacks. So
 * may a user's copy of one. */
static bool is_mistyped(const char *name)
{
    char quoted[80];
    snprintf(quoted, sizeof(quoted), "\"%s\"", name);
    const char *const *text = pmu_builtin_models;
    while (*text && !strstr(*text, quoted))
        text++;
    return !*text;
}

/* The list has room for each of the model's events. */
static int add_events(const struct pmu_model *model, json_object *rule, const char *key,
                      bool strict, struct pmu_event_list *list, struct error *err)
{
    json_object *names = json_member(rule, key);
    for (size_t i = 0; list->items && i < json_length(names); i++) {
        int event;
        if (refer(model, json_text_at(names, i), &event, err) < 0 && strict &&
            is_mistyped(json_text_at(names, i)))
            return -EINVAL;
        if (event >= 0 && !pmu_event_listed(*list, event))
            list->items[list->count++] = event;
    }
    return 0;
}

static int add_events_of_other_rules(struct reader *reader, json_object *rule, bool strict,
                                     struct pmu_event_list *list, struct error *err)
{
    static const char *const keys[] = {"any", "each", "rarer"};
    json_object *names = json_member(rule, "with");
    for (size_t i = 0; i < json_length(names); i++) {
        json_object *other =
            json_member(json_member(reader->document, "witnesses"), json_text_at(names, i));
        if (!other && strict && is_mistyped(json_text_at(names, i)))
            return error_set(err, EINVAL, NULL, "no rule is called %s", json_text_at(names, i));
        array_foreach (key, keys, COUNT_OF(keys))
            add_events(reader->model, other, *key, false, list, err);
    }
    return 0;
}

static struct pmu_event_list new_event_list(struct reader *reader)
{
    return (struct pmu_event_list){
        arena_alloc(reader->arena, reader->model->n_events, sizeof(int))};
}

static int read_witness(struct reader *reader, json_object *rule, bool strict, struct error *err)
{
    struct pmu_model *model = reader->model;
    struct pmu_witness witness = {.means = copy_text(reader, json_text(rule, "means")),
                                  .remedy = copy_text(reader, json_text(rule, "remedy")),
                                  .least = json_number(rule, "least"),
                                  .guests_only = json_number(rule, "guests_only") != 0,
                                  .subjects = new_event_list(reader),
                                  .rarer = new_event_list(reader)};
    struct pmu_event_list each = new_event_list(reader);
    if (refer(model, json_text(rule, "witness"), &witness.event, err) < 0)
        return strict && is_mistyped(json_text(rule, "witness")) ? -EINVAL : 0;
    if (add_events(model, rule, "any", strict, &witness.subjects, err) ||
        add_events(model, rule, "rarer", strict, &witness.rarer, err) ||
        add_events_of_other_rules(reader, rule, strict, &witness.rarer, err) ||
        add_events(model, rule, "each", strict, &each, err))
        return -EINVAL;
    if (witness.subjects.count)
        model->witnesses[model->n_witnesses++] = witness;
    witness.rarer.count = 0;
    array_foreach (event, each.items, each.count) {
        witness.subjects = (struct pmu_event_list){event, 1};
        model->witnesses[model->n_witnesses++] = witness;
    }
    return 0;
}

static int read_witnesses(struct reader *reader, struct error *err)
{
    struct pmu_model *model = reader->model;
    json_object *rules = json_member(reader->document, "witnesses");
    size_t count = 0;
    json_foreach (entry, rules)
        count += 1 + json_length(json_member(json_value(entry), "each"));
    model->witnesses = arena_alloc(reader->arena, count, sizeof(*model->witnesses));
    json_foreach (entry, model->witnesses ? rules : NULL)
        if (read_witness(reader, json_value(entry), file_of(reader, "witnesses", entry), err) < 0)
            return error_prefix(err, -EINVAL, "witnesses.%s", json_key(entry));
    return 0;
}

static struct pmu_operand look_up_in_group(const void *context, const char *name)
{
    const struct pmu_uncore_group *group = context;
    for (int i = 0; i < group->keys.count; i++)
        if (!strcmp(name, group->keys.items[i]))
            return (struct pmu_operand){OPERAND_EVENT, 1, i};
    if (!strcmp(name, "seconds"))
        return (struct pmu_operand){OPERAND_EVENT, 1, PMU_UNCORE_SECONDS};
    return (struct pmu_operand){OPERAND_UNKNOWN};
}

/* Returns NULL if memory is short. */
static struct pmu_uncore_group *add_group(struct reader *reader, struct pmu_uncore_choice *choice,
                                          size_t size, double scale)
{
    const char **names = arena_alloc(reader->arena, 2 * size, sizeof(char *));
    if (!names || !choice->groups)
        return NULL;
    choice->groups[choice->n_groups] =
        (struct pmu_uncore_group){{names}, {names + size}, .scale = scale};
    return &choice->groups[choice->n_groups++];
}

static void add_to_group(struct reader *reader, struct pmu_uncore_group *group, const char *key,
                         const char *terms)
{
    group->keys.items[group->keys.count++] = copy_text(reader, key);
    group->terms.items[group->terms.count++] = copy_text(reader, terms);
}

static int add_formula(struct pmu_uncore_group *group, int counter, const char *text,
                       struct error *err)
{
    int rc = pmu_formula_compile(text, look_up_in_group, group, &group->formulas[counter], err);
    if (rc < 0)
        return error_prefix(err, rc, "%s", pmu_socket_counters[counter].name);
    group->counters |= group->formulas[counter] ? PMU_BIT(counter) : 0;
    return 0;
}

/* Each event of a list is a group of its own, so a list may be longer than the PMU has counters. */
static int read_uncore_sum(struct reader *reader, json_object *entry, int counter,
                           struct pmu_uncore_choice *choice, struct error *err)
{
    const char *name = pmu_socket_counters[counter].name;
    json_object *added = json_member(json_member(entry, "counters"), name);
    json_object *subtracted = json_member(json_member(entry, "subtract"), name);
    size_t n_added = json_length(added), count = n_added ? n_added + json_length(subtracted) : 0;
    double scale = json_number(json_member(entry, "scales"), name) ?: json_number(entry, "scale");
    int rc = 0;
    for (size_t i = 0; !rc && i < count; i++) {
        struct pmu_uncore_group *group = add_group(reader, choice, 1, scale);
        if (!group)
            break;
        add_to_group(reader, group, name,
                     i < n_added ? json_text_at(added, i) : json_text_at(subtracted, i - n_added));
        char formula[80];
        snprintf(formula, sizeof(formula), "%s%s", i < n_added ? "" : "0 - ", name);
        rc = add_formula(group, counter, formula, err);
    }
    return rc;
}

static int read_uncore_group(struct reader *reader, json_object *value,
                             struct pmu_uncore_choice *choice, struct error *err)
{
    json_object *events = json_member(value, "events");
    size_t size = count_members(events);
    if (!size || size > PMU_UNCORE_GROUP_MAX)
        return error_set(err, EINVAL, "make several groups, whose results are added up",
                         "a group has from 1 to %d events", PMU_UNCORE_GROUP_MAX);
    struct pmu_uncore_group *group = add_group(reader, choice, size, 1);
    if (!group)
        return 0;
    group->boxes = (int)json_number(value, "boxes");
    json_foreach (event, events)
        add_to_group(reader, group, json_key(event), json_object_get_string(json_value(event)));
    json_foreach (formula, json_member(value, "counters")) {
        int counter = pmu_socket_counter_find(json_key(formula));
        if (pmu_socket_counters[counter].collector != choice->collector ||
            counter == COUNTER_MEMORY_PEAK)
            return error_set(err, EINVAL, NULL, "this group can't give %s", json_key(formula));
        int rc = add_formula(group, counter, json_object_get_string(json_value(formula)), err);
        if (rc < 0)
            return rc;
    }
    choice->n_groups -= !group->counters;
    return 0;
}

static int read_uncore_choice(struct reader *reader, json_object *value,
                              struct pmu_uncore_choice *choice, struct error *err)
{
    json_object *groups = json_member(value, "groups");
    size_t count = json_length(groups);
    if (!groups && !json_member(value, "counters"))
        return error_set(err, EINVAL, NULL, "\"counters\" or \"groups\" is missing");
    json_foreach (list, json_member(value, "counters"))
        count += json_length(json_value(list));
    json_foreach (list, json_member(value, "subtract"))
        count += json_length(json_value(list));
    choice->pmu = copy_text(reader, json_text(value, "pmu"));
    choice->cpu_name = copy_text(reader, json_text(value, "cpu_name"));
    choice->groups = arena_alloc(reader->arena, count, sizeof(*choice->groups));
    int rc = 0;
    for (size_t i = 0; !rc && i < json_length(groups); i++)
        rc = read_uncore_group(reader, json_object_array_get_idx(groups, i), choice, err);
    for (int counter = 0; !rc && counter < SOCKET_COUNTERS; counter++)
        if (pmu_socket_counters[counter].collector == choice->collector)
            rc = read_uncore_sum(reader, value, counter, choice, err);
    return rc;
}

static int read_uncore(struct reader *reader, struct error *err)
{
    struct pmu_model *model = reader->model;
    json_object *collectors = json_member(reader->document, "uncore");
    size_t count = 0;
    json_foreach (entry, collectors)
        count += json_length(json_value(entry));
    model->uncore = arena_alloc(reader->arena, count, sizeof(*model->uncore));
    json_foreach (entry, model->uncore ? collectors : NULL) {
        for (size_t i = 0; i < json_length(json_value(entry)); i++) {
            struct pmu_uncore_choice *choice = &model->uncore[model->n_uncore++];
            choice->collector = pmu_collector_find(json_key(entry));
            choice->file = file_of(reader, "uncore", entry);
            int rc = read_uncore_choice(reader, json_object_array_get_idx(json_value(entry), i),
                                        choice, err);
            if (rc < 0)
                return error_prefix(err, rc, "uncore.%s", json_key(entry));
        }
    }
    return 0;
}

int pmu_model_read(struct pmu_model *model, json_object *document, struct error *err)
{
    struct reader reader = {model, document, &model->arena};
    model->name = copy_text(&reader, json_text(document, "name"));
    model->core_type = copy_text(&reader, json_text(document, "core_type"));
    model->target.libpfm_table = copy_text(&reader, json_text(document, "libpfm4"));
    model->terms = copy_entries(&reader, "terms", NULL);
    model->notes = copy_entries(&reader, "notes", NULL);
    model->files = copy_entries(&reader, "files", "name");
    read_counter_limits(&reader);

    int (*const steps[])(struct reader *, struct error *) = {
        read_events,   read_counters, read_samplers,  read_smt_rules,
        read_grouping, read_bounds,   read_witnesses, read_uncore};
    int rc = 0;
    for (size_t i = 0; !rc && i < COUNT_OF(steps); i++)
        rc = steps[i](&reader, err);
    return model->arena.failed ? error_no_memory(err) : rc;
}

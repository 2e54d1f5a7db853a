#include "pmu/count/plan.h"

#include <stdlib.h>

#include "pmu/count/ibs.h"
#include "pmu/count/spe.h"
#include "pmu/count/trial.h"

/* After this many, a group is taken to be full, so that trials grow with the events and not with
 * their square. */
enum { MAX_REFUSALS = 6, BUNDLE_MAX = 2 * PMU_FORMULA_MAX_EVENTS };
enum state { UNNEEDED, TRIED, WAITING, PLACED };

struct planner {
    const struct pmu_request *request;
    const struct pmu_model *model;
    struct pmu_plan *plan;
    struct pmu_group *beside; /* The slots group, which is on during the others' trials. */
    enum state *states;
    struct pmu_plan_group common; /* Each rotating group begins with: pacer, fixed events. */
    bool limit_all_groups;
};

/* Events that should share a group, the most important first. */
struct bundle {
    int size, events[BUNDLE_MAX];
    bool core_wide;
};

static struct pmu_plan_group empty_group(enum pmu_role role)
{
    return (struct pmu_plan_group){role, .pacer = -1, .sampler = -1};
}

bool pmu_plan_group_join(struct pmu_plan_group *group, int event)
{
    if (pmu_event_listed((struct pmu_event_list){group->events, group->size}, event))
        return true;
    if (group->size == PMU_GROUP_MAX)
        return false;
    group->events[group->size++] = event;
    return true;
}

static void mark_placed(struct planner *planner, const struct pmu_plan_group *group)
{
    for (int i = 0; group->sampler < 0 && i < group->size; i++)
        planner->states[group->events[i]] = PLACED;
}

static void commit(struct planner *planner, const struct pmu_plan_group *group)
{
    planner->plan->groups[planner->plan->n_groups++] = *group;
    mark_placed(planner, group);
}

/* ---- Which events are needed ---- */

/* Tries an event by itself, once. */
static bool runs_alone(struct planner *planner, int index)
{
    const struct pmu_event *event = &planner->model->events[index];
    int *failure = &planner->plan->failures[index];
    if (planner->states[index] != UNNEEDED)
        return !*failure;
    planner->states[index] = TRIED;

    struct pmu_plan_group group = empty_group(event->code.on_core ? PMU_ROTATING : PMU_ALWAYS_ON);
    if (event->leader >= 0)
        pmu_plan_group_join(&group, event->leader);
    pmu_plan_group_join(&group, index);
    if (event->status || (event->leader >= 0 && planner->model->events[event->leader].status))
        *failure = -EOPNOTSUPP;
    else if (event->refusal)
        *failure = event->refusal;
    else if (event->code.type != PERF_TYPE_TRACEPOINT) /* Closing one takes tens of ms. */
        *failure = pmu_trial_run(planner->request, &group);
    return !*failure;
}

/* `formula` may be NULL. Returns whether all its events run. */
static bool need_events_of(struct planner *planner, const struct pmu_formula *formula)
{
    bool possible = formula;
    /* Of a formula with a silent event only that is counted, to see whether it speaks. */
    for (int i = 0; formula && i < formula->n_events; i++) {
        int event = formula->events[i];
        if (!planner->model->events[event].silenced_by)
            continue;
        possible = false;
        if (runs_alone(planner, event))
            planner->states[event] = WAITING;
    }
    for (int i = 0; possible && i < formula->n_events; i++)
        possible = runs_alone(planner, formula->events[i]);
    for (int i = 0; possible && i < formula->n_events; i++) {
        planner->states[formula->events[i]] = WAITING;
        planner->limit_all_groups |= planner->request->kernel_turns &&
                                     planner->model->events[formula->events[i]].smt_limited;
    }
    return possible;
}

static void find_needed(struct planner *planner)
{
    for (int i = 0; i < planner->model->n_counters; i++) {
        const struct pmu_model_counter *counter = &planner->model->counters[i];
        if (planner->request->counters[i] && need_events_of(planner, counter->formula) &&
            planner->request->by_cgroup)
            need_events_of(planner, counter->cgroup_formula);
    }
}

/* ---- Groups that don't take turns ---- */

static void place_always_on_of_type(struct planner *planner, uint32_t type)
{
    struct pmu_plan_group group = empty_group(PMU_ALWAYS_ON);
    for (int i = 0; i < planner->model->n_events; i++) {
        if (planner->states[i] != WAITING || planner->model->events[i].code.type != type)
            continue;
        if (!pmu_plan_group_join(&group, i)) {
            commit(planner, &group);
            group.size = 0;
            pmu_plan_group_join(&group, i);
        }
    }
    bool is_first = !planner->plan->n_groups && planner->request->pid < 0;
    while (is_first && group.size < 2 && runs_alone(planner, planner->model->idle_event))
        group.events[group.size++] = planner->model->idle_event;
    if (group.size)
        commit(planner, &group);
}

static void place_always_on(struct planner *planner)
{
    place_always_on_of_type(planner, PERF_TYPE_SOFTWARE);
    for (int i = 0; i < planner->model->n_events; i++)
        if (planner->states[i] == WAITING && !planner->model->events[i].code.on_core)
            place_always_on_of_type(planner, planner->model->events[i].code.type);
}

static void place_slots(struct planner *planner, int leader)
{
    struct pmu_plan_group group = empty_group(PMU_SLOTS);
    pmu_plan_group_join(&group, leader);
    for (int i = 0; i < planner->model->n_events; i++)
        if (planner->states[i] == WAITING && planner->model->events[i].leader == leader)
            pmu_plan_group_join(&group, i);
    if (group.size == 1 && planner->states[leader] != WAITING)
        return;
    commit(planner, &group);

    int culprit;
    if (!planner->beside &&
        !pmu_plan_open(planner->request, &group, planner->request->cpu, &planner->beside, &culprit))
        pmu_group_switch(planner->beside, true);
}

/* ---- Groups that take turns ---- */

/* Limits that the group's own trial can't see. Haswell's erratum binds both siblings. And where the
 * driver doesn't know that an event needs a low counter, any other member may take those. */
static bool breaks_limit(const struct planner *planner, const struct pmu_plan_group *group)
{
    const struct pmu_model *model = planner->model;
    int general = 0, limit = planner->request->free_counters ?: planner->plan->backed ?: PMU_GROUP_MAX;
    for (int i = 0; i < group->size; i++) {
        const struct pmu_event *event = &model->events[group->events[i]];
        if (event->smt_limited || planner->limit_all_groups)
            limit = MIN(limit, model->smt_limit);
        limit = MIN(limit, pmu_model_counter_limit(model, event) ?: limit);
        general += !event->fixed;
    }
    int room = PMU_GROUP_MAX - (planner->request->by_cgroup ? PMU_TRACE_MEMBERS : 0);
    return general > limit || group->size > room;
}

/* Adds all of the events to the group, or none and returns why. */
static int extend(struct planner *planner, struct pmu_plan_group *group, const int *events,
                  int count)
{
    struct pmu_plan_group larger = *group;
    for (int i = 0; i < count; i++)
        if (!pmu_plan_group_join(&larger, events[i]))
            return -EINVAL;
    if (breaks_limit(planner, &larger))
        return -EINVAL;
    int rc = pmu_trial_run(planner->request, &larger);
    if (rc < 0)
        group->refusals += count == 1;
    else
        *group = larger;
    return rc;
}

static void choose_pacer(struct planner *planner)
{
    const struct pmu_model *model = planner->model;
    struct pmu_plan_group *common = &planner->common;
    for (int i = 0; common->pacer < 0 && i < model->n_pacers; i++) {
        const struct pmu_event *pacer = &model->events[model->pacers[i]];
        if (pacer->code.on_core && !pacer->silenced_by && runs_alone(planner, model->pacers[i]) &&
            pmu_plan_group_join(common, model->pacers[i]))
            common->pacer = 0;
    }
}

/* They are one of the estimator's knowns, which is worth a counter where they have no fixed one. */
static void choose_instructions(struct planner *planner)
{
    int event = pmu_model_find_event(planner->model, "instructions");
    bool is_surveyed = planner->request->pid < 0 || planner->request->inherited;
    if (is_surveyed && planner->common.pacer >= 0 && event >= 0 &&
        planner->states[event] == WAITING && !extend(planner, &planner->common, &event, 1))
        planner->plan->instructions = event;
}

static void choose_common(struct planner *planner)
{
    const struct pmu_model *model = planner->model;
    struct pmu_plan_group *common = &planner->common;
    choose_pacer(planner);
    choose_instructions(planner);
    for (int i = 0; i < model->n_events; i++)
        if (planner->states[i] == WAITING && model->events[i].fixed &&
            i != planner->plan->instructions)
            extend(planner, common, &i, 1);
    common->refusals = 0;
}

static void bundle_add(const struct planner *planner, struct bundle *bundle, int event)
{
    if (planner->states[event] != WAITING || bundle->size == BUNDLE_MAX ||
        pmu_event_listed((struct pmu_event_list){bundle->events, bundle->size}, event))
        return;
    bundle->events[bundle->size++] = event;
    bundle->core_wide |= planner->model->smt && planner->model->events[event].core_wide;
}

static void bundle_add_counter(const struct planner *planner, struct bundle *bundle, int counter)
{
    const struct pmu_formula *formula = planner->model->counters[counter].formula;
    for (int i = 0; formula && i < formula->n_events; i++)
        bundle_add(planner, bundle, formula->events[i]);
}

static bool place_in_existing(struct planner *planner, const struct bundle *bundle)
{
    for (int i = 0; i < planner->plan->n_groups; i++) {
        struct pmu_plan_group *group = &planner->plan->groups[i];
        if (group->role == PMU_ROTATING && group->core_wide == bundle->core_wide &&
            group->refusals < MAX_REFUSALS &&
            !extend(planner, group, bundle->events, bundle->size)) {
            mark_placed(planner, group);
            return true;
        }
    }
    return false;
}

/* Takes as much of the bundle as fits. If not even one event does, common members are dropped. */
static void place_in_new(struct planner *planner, const struct bundle *bundle)
{
    struct pmu_plan_group group = planner->common;
    group.core_wide = bundle->core_wide;
    int rc;
    while ((rc = extend(planner, &group, bundle->events, 1)) < 0 && group.size)
        if (!--group.size)
            group.pacer = -1;
    if (rc < 0) {
        planner->plan->failures[bundle->events[0]] = rc;
        planner->states[bundle->events[0]] = TRIED;
        return;
    }
    group.refusals = 0;
    if (bundle->size > 1 && extend(planner, &group, bundle->events, bundle->size) < 0)
        for (int i = 1; i < bundle->size; i++)
            extend(planner, &group, &bundle->events[i], 1);
    commit(planner, &group);
}

/* What doesn't fit stays waiting. */
static void place(struct planner *planner, const struct bundle *bundle)
{
    if (bundle->size && !place_in_existing(planner, bundle))
        place_in_new(planner, bundle);
}

static void place_bundles(struct planner *planner)
{
    const struct pmu_model *model = planner->model;
    for (int list = 0; list < model->n_together; list++) {
        struct bundle bundle = {0};
        for (int i = 0; i < model->together[list].count; i++) {
            const char *name = model->together[list].items[i];
            int event = pmu_model_find_event(model, name);
            if (event >= 0)
                bundle_add(planner, &bundle, event);
            else
                bundle_add_counter(planner, &bundle, pmu_counter_find(name));
        }
        place(planner, &bundle);
    }
    for (int counter = 0; counter < model->n_counters; counter++) {
        struct bundle bundle = {0};
        bundle_add_counter(planner, &bundle, counter);
        if (bundle.size > 1)
            place_in_existing(planner, &bundle);
    }
    for (int event = 0; event < model->n_events; event++) {
        struct bundle bundle = {0};
        bundle_add(planner, &bundle, event);
        place(planner, &bundle);
    }
}

static bool samples_on_core(const struct planner *planner)
{
    const struct pmu_model *model = planner->model;
    for (int id = 0; id < PMU_SAMPLERS; id++) {
        int event = model->samplers[id].event;
        if (planner->request->samplers & PMU_BIT(id) && event >= 0 &&
            !model->events[event].status && model->events[event].code.on_core)
            return true;
    }
    return false;
}

static void place_rotating(struct planner *planner)
{
    struct bundle all = {0};
    for (int event = 0; event < planner->model->n_events; event++)
        bundle_add(planner, &all, event);
    if (!all.size)
        return;
    if (all.size > 1)
        planner->plan->backed = pmu_backed_counters(planner->request, PMU_MOST_GENERAL);
    choose_common(planner);

    /* If everything fits at once and no sampler wants a turn, counts need no pacer. */
    struct pmu_plan_group paced = planner->common, bare = empty_group(PMU_ROTATING);
    if (!extend(planner, &paced, all.events, all.size))
        commit(planner, &paced);
    else if (paced.size && !samples_on_core(planner) && !planner->request->by_cgroup &&
             !extend(planner, &bare, all.events, all.size))
        commit(planner, &bare);
    else
        place_bundles(planner);
}

/* ---- Sampling ---- */

/* Filtered IBS borrows the turn of a sampler on the core. Without turns, the kernel alternates. */
static int find_filter_turn(struct pmu_plan *plan)
{
    for (int i = 0; i < plan->n_groups && plan->filter_turn < 0; i++)
        if (plan->groups[i].role == PMU_SAMPLING)
            plan->filter_turn = i;
    return plan->filter_turn >= 0 || plan->kernel_turns || !pmu_plan_needs_turns(plan)
               ? 0
               : -EOPNOTSUPP;
}

static int place_spe(struct planner *planner, const struct pmu_model_sampler *sampler)
{
    planner->plan->latency_refusal = planner->request->spe_refusal;
    if (planner->plan->latency_refusal || planner->model->events[sampler->event].status)
        return -EOPNOTSUPP;
    struct pmu_plan_group group = empty_group(PMU_SPE);
    group.sampler = PMU_LOAD_LATENCY;
    group.period = (uint64_t)sampler->period_step << 20;
    group.is_physical = true;
    int rc = extend(planner, &group, &sampler->event, 1);
    if (rc == -EACCES) {
        group.is_physical = false;
        rc = extend(planner, &group, &sampler->event, 1);
    }
    if (rc == -EBUSY)
        planner->plan->latency_refusal = &pmu_spe_taken;
    if (!rc)
        commit(planner, &group);
    return rc;
}

static int place_sampler(struct planner *planner, enum pmu_sampler_id id)
{
    const struct pmu_model *model = planner->model;
    const struct pmu_model_sampler *sampler = &model->samplers[id];
    if (sampler->spe && sampler->event >= 0)
        return id == PMU_LOAD_LATENCY ? place_spe(planner, sampler) : -EOPNOTSUPP;
    if (sampler->event < 0 || model->events[sampler->event].status ||
        model->events[sampler->event].silenced_by)
        return -EOPNOTSUPP;
    if (id == PMU_CONTENTION && planner->plan->sampler_failures[PMU_LOAD_LATENCY])
        return planner->plan->sampler_failures[PMU_LOAD_LATENCY];
    bool on_core = model->events[sampler->event].code.on_core;
    struct pmu_plan_group group = empty_group(on_core ? PMU_SAMPLING : PMU_IBS);
    if (sampler->leader >= 0 && !model->events[sampler->leader].status)
        pmu_plan_group_join(&group, sampler->leader);
    group.sampler = id;
    group.sampled = group.size;
    group.precise = sampler->precise;
    group.period = (uint64_t)sampler->period_step << 20;

    /* Only a latency is worthless without precision. */
    int rc;
    while ((rc = extend(planner, &group, &sampler->event, 1)) < 0 && group.precise &&
           !pmu_sample_sources[id].has_latency)
        group.precise--;
    if (!rc && !on_core && id == PMU_CONTENTION)
        rc = find_filter_turn(planner->plan);
    if (rc < 0)
        return rc;
    if (sampler->ibs && id == PMU_LOAD_LATENCY) {
        planner->plan->latency_refusal = pmu_ibs_refusal(planner->request, &group);
        if (planner->plan->latency_refusal)
            return -EOPNOTSUPP;
    }
    if (on_core && planner->common.pacer == 0 && planner->common.events[0] != sampler->event &&
        !extend(planner, &group, planner->common.events, 1))
        group.pacer = group.size - 1;
    commit(planner, &group);
    return 0;
}

static void place_pacer(struct planner *planner)
{
    if (planner->request->kernel_turns || planner->common.pacer < 0 ||
        !pmu_plan_needs_turns(planner->plan))
        return;
    struct pmu_plan_group group = empty_group(PMU_ROTATING);
    group.pacer = 0;
    pmu_plan_group_join(&group, planner->common.events[0]);
    /* The slots group has no pacer, so it needs a group to run beside. */
    if (pmu_plan_count(planner->plan, PMU_SLOTS) && !pmu_plan_count(planner->plan, PMU_ROTATING))
        commit(planner, &group);
    group.role = PMU_PACER;
    commit(planner, &group);
}

int pmu_plan_make(const struct pmu_request *request, struct pmu_plan *out, struct error *err)
{
    const struct pmu_model *model = request->model;
    struct pmu_plan plan = {
        .groups = calloc(model->n_events + PMU_SAMPLERS + 2, sizeof(*plan.groups)),
        .failures = calloc(model->n_events, sizeof(*plan.failures)),
        .by_cgroup = request->by_cgroup,
        .kernel_turns = request->kernel_turns,
        .instructions = -1,
        .filter_turn = -1,
    };
    enum state *states = calloc(model->n_events, sizeof(*states));
    if (!plan.groups || !plan.failures || !states) {
        pmu_plan_free(&plan);
        free(states);
        return error_no_memory(err);
    }
    struct planner planner = {request, model, &plan, NULL, states, empty_group(PMU_ROTATING)};
    struct pmu_group *reservation = pmu_reserve(request);
    find_needed(&planner);
    place_always_on(&planner);
    for (int i = 0; i < model->n_events; i++)
        if (model->events[i].leads)
            place_slots(&planner, i);
    place_rotating(&planner);
    pmu_group_free(planner.beside);
    if (!request->kernel_turns && samples_on_core(&planner))
        choose_pacer(&planner);
    for (int id = 0; id < PMU_SAMPLERS; id++)
        plan.sampler_failures[id] =
            request->samplers & PMU_BIT(id) ? place_sampler(&planner, id) : -ENOENT;
    place_pacer(&planner);
    pmu_group_free(reservation);
    free(states);
    *out = plan;
    return 0;
}

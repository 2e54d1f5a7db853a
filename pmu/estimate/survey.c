#include "pmu/estimate/survey.h"

#include <assert.h>
#include <math.h>

#define siblings_foreach(each, survey) array_foreach (each, (survey)->cpus, (survey)->n_cpus)

bool pmu_survey_init(struct pmu_survey *survey, const struct pmu_event_sets *sets, int n_cpus,
                     struct arena *arena)
{
    *survey = (struct pmu_survey){sets, arena_alloc(arena, n_cpus, sizeof(*survey->cpus)), n_cpus};
    siblings_foreach (cpu, survey) {
        cpu->estimates = arena_alloc(arena, sets->model->n_events, sizeof(double));
        cpu->observed = arena_alloc(arena, sets->model->n_events, sizeof(double));
        cpu->sets = arena_alloc(arena, sets->count, sizeof(*cpu->sets));
        for (int i = 0; !arena->failed && i < sets->count; i++) {
            /* One that is in every turn misses only rests, which are like the turns next to them.
             */
            bool misses_turns = i >= sets->plan->n_groups && sets->sets[i].turns < sets->turns;
            cpu->sets[i].estimator = pmu_estimator_new(
                arena, sets->sets[i].prior, misses_turns ? sets->sets[i].turns : 1,
                cpu > survey->cpus ? cpu[-1].sets[i].estimator : NULL);
        }
    }
    if (!arena->failed)
        pmu_survey_begin_interval(survey);
    return !arena->failed;
}

void pmu_survey_begin_interval(struct pmu_survey *survey)
{
    siblings_foreach (cpu, survey) {
        array_foreach (set, cpu->sets, survey->sets->count)
            *set = (struct pmu_surveyed_set){set->estimator, .since = set->since};
        for (int event = 0; event < survey->sets->model->n_events; event++)
            cpu->estimates[event] = cpu->observed[event] = NAN;
        cpu->starved = false;
    }
}

/* ---- Turns ---- */

static const struct pmu_plan_group *planned(const struct pmu_survey *survey, int group)
{
    assert(group >= 0 && group < survey->sets->plan->n_groups);
    return &survey->sets->plan->groups[group];
}

static double count_of(const struct pmu_delta *delta, int member)
{
    return member < 0 ? 0 : (double)delta->counts[member];
}

/* Where no pacer runs, time stands in for work. */
static struct pmu_knowns only_time(double ns)
{
    return (struct pmu_knowns){ns, ns, .core_work = ns};
}

static void note_times(struct pmu_surveyed_set *set, const struct pmu_delta *delta)
{
    set->enabled_ns += (double)delta->enabled_ns;
    set->running_ns += (double)delta->running_ns;
}

static void observe(struct pmu_survey *survey, struct pmu_surveyed_cpu *cpu, int set,
                    const double *counts, struct pmu_knowns knowns)
{
    if (knowns.ns > 0)
        pmu_estimator_add_turn(cpu->sets[set].estimator, counts,
                               survey->sets->sets[set].by_time ? only_time(knowns.ns) : knowns,
                               survey->by_work);
}

static void observe_shared_events(struct pmu_survey *survey, struct pmu_surveyed_cpu *cpu,
                                  int group, const struct pmu_delta *delta)
{
    double work = count_of(delta, planned(survey, group)->pacer);
    for (int member = 0; member < planned(survey, group)->size; member++) {
        const struct pmu_event_place *place = pmu_event_sets_find(survey->sets, group, member);
        if (!place || place->set == group)
            continue;
        note_times(&cpu->sets[place->set], delta);
        observe(survey, cpu, place->set, &(double){count_of(delta, member)},
                (struct pmu_knowns){work, (double)delta->running_ns, .core_work = work});
    }
}

/* What the siblings would have counted together in that CPU's turn, as their times can differ. */
static double siblings_sum(const struct pmu_survey *survey, const struct pmu_surveyed_cpu *cpu,
                           int member)
{
    double rates = 0;
    siblings_foreach (sibling, survey)
        if (sibling->turn.running_ns)
            rates += count_of(&sibling->turn, member) / (double)sibling->turn.running_ns;
    return rates * (double)cpu->turn.running_ns;
}

static void observe_own_events(struct pmu_survey *survey, struct pmu_surveyed_cpu *cpu, int group,
                               const struct pmu_delta *delta, struct pmu_knowns knowns)
{
    double counts[PMU_GROUP_MAX] = {0};
    for (int member = 0; member < planned(survey, group)->size; member++) {
        const struct pmu_event_place *place = pmu_event_sets_find(survey->sets, group, member);
        if (place && place->set == group)
            counts[place->index] = place->pooled
                                       ? siblings_sum(survey, cpu, member) / survey->n_cpus
                                       : count_of(delta, member);
    }
    observe(survey, cpu, group, counts, knowns);
}

static void note_displacement(struct pmu_surveyed_cpu *cpu, const struct pmu_delta *delta)
{
    cpu->work.sums.enabled_ns += (double)delta->enabled_ns;
    cpu->work.sums.displaced_ns += (double)delta->enabled_ns - (double)delta->running_ns;
}

double pmu_survey_add_part(struct pmu_survey *survey, int sibling, int group,
                           const struct pmu_delta *part, double gap_ns, bool pacer_is_sound)
{
    struct pmu_surveyed_cpu *cpu = &survey->cpus[sibling];
    int pacer = planned(survey, group)->pacer;
    note_times(&cpu->sets[group], part);
    note_displacement(cpu, part);
    cpu->turn.running_ns += part->running_ns;
    for (int i = 0; i < planned(survey, group)->size; i++)
        cpu->turn.counts[i] += part->counts[i];
    if (pacer_is_sound)
        observe_shared_events(survey, cpu, group, part);
    if (pacer < 0 || !pacer_is_sound || !part->running_ns) {
        pmu_work_add_unknown(&cpu->work, gap_ns + (double)part->enabled_ns);
        return 0;
    }
    struct pmu_span counted = {count_of(part, pacer), (double)part->running_ns};
    struct pmu_span known =
        pmu_work_add_turn(&cpu->work, gap_ns, (double)part->enabled_ns, counted, survey->by_work);
    double instructions = count_of(part, survey->sets->sets[group].instructions);
    instructions *= counted.work ? known.work / counted.work : 0;
    pmu_knowns_add(&cpu->so_far, (struct pmu_knowns){known.work, known.ns, instructions});
    return known.work;
}

static void forget_turn(struct pmu_survey *survey)
{
    siblings_foreach (cpu, survey)
        cpu->turn = (struct pmu_delta){0};
}

void pmu_survey_end_turn(struct pmu_survey *survey, int group)
{
    const struct pmu_event_set *set = &survey->sets->sets[group];
    int pacer = planned(survey, group)->pacer;
    siblings_foreach (cpu, survey) {
        struct pmu_knowns knowns = {count_of(&cpu->turn, pacer), (double)cpu->turn.running_ns,
                                    count_of(&cpu->turn, set->instructions),
                                    siblings_sum(survey, cpu, pacer)};
        if (survey->sets->turns > 1)
            pmu_design_effect_add_turn(&cpu->design_effect, knowns.instructions,
                                       pmu_pace(knowns, survey->by_work), survey->sets->turns);
        if (set->core_wide) {
            knowns.work = knowns.core_work;
            knowns.instructions = siblings_sum(survey, cpu, set->instructions);
        }
        observe_own_events(survey, cpu, group, &cpu->turn, knowns);
    }
    forget_turn(survey);
}

void pmu_survey_add_stop(struct pmu_survey *survey, double ns)
{
    siblings_foreach (cpu, survey)
        pmu_work_add_stop(&cpu->work, ns);
    forget_turn(survey);
}

void pmu_survey_add_beside(struct pmu_survey *survey, int sibling, int group,
                           const struct pmu_delta *delta)
{
    struct pmu_surveyed_cpu *cpu = &survey->cpus[sibling];
    struct pmu_knowns since = cpu->sets[group].since, now = cpu->so_far;
    cpu->sets[group].since = now;
    if (!delta)
        return;
    note_times(&cpu->sets[group], delta);
    double ns = (double)delta->running_ns, share = now.ns > since.ns ? ns / (now.ns - since.ns) : 0;
    double work = fmax(share * (now.work - since.work), 0);
    if (share || survey->sets->sets[group].by_time)
        observe_own_events(
            survey, cpu, group, delta,
            (struct pmu_knowns){work, ns, share * (now.instructions - since.instructions), work});
}

static void take_directly(struct pmu_survey *survey, struct pmu_surveyed_cpu *cpu, int group,
                          const struct pmu_delta *delta, int64_t span_ns)
{
    for (int member = 0; member < planned(survey, group)->size; member++) {
        const struct pmu_event_place *place = pmu_event_sets_find(survey->sets, group, member);
        if (!place)
            continue;
        struct pmu_surveyed_set *set = &cpu->sets[place->set];
        int event = planned(survey, group)->events[member];
        cpu->estimates[event] = cpu->observed[event] = pmu_delta_scale(delta, member, span_ns);
        set->coverage = (double)delta->running_ns / pmu_delta_span(delta, span_ns);
        set->has_estimates = set->is_direct = true;
        set->is_exact = pmu_delta_is_whole(delta);
    }
}

void pmu_survey_add_steady(struct pmu_survey *survey, int group, const struct pmu_delta *deltas,
                           int64_t span_ns)
{
    const struct pmu_plan_group *plan = planned(survey, group);
    assert(plan->pacer < 0 || !survey->sets->turns);
    siblings_foreach (cpu, survey) {
        const struct pmu_delta *delta = &deltas[cpu - survey->cpus];
        struct pmu_work_sums *sums = &cpu->work.sums;
        note_times(&cpu->sets[group], delta);
        if (plan->role == PMU_ROTATING) {
            /* With the kernel's turns, our own groups displace one another. */
            if (!survey->sets->plan->kernel_turns)
                note_displacement(cpu, delta);
            sums->counted.work += count_of(delta, plan->pacer);
            sums->counted.ns += plan->pacer < 0 ? 0 : (double)delta->running_ns;
            sums->span.ns = pmu_delta_span(delta, span_ns);
            sums->span.work = pmu_activity(sums->counted) * sums->span.ns;
        }
        if (delta->running_ns && (plan->pacer < 0 || pmu_delta_is_whole(delta)))
            take_directly(survey, cpu, group, delta, span_ns);
        else
            observe_shared_events(survey, cpu, group, delta);
        if (plan->pacer >= 0)
            cpu->turn = *delta;
    }
    if (plan->pacer >= 0)
        pmu_survey_end_turn(survey, group);
}

/* ---- The interval's end ---- */

static double known_share(const struct pmu_surveyed_cpu *cpu)
{
    return 1 - cpu->interval.unknown_ns / fmax(cpu->interval.span.ns, 1);
}

static struct pmu_knowns interval_knowns(const struct pmu_survey *survey,
                                         const struct pmu_surveyed_cpu *cpu, int index)
{
    const struct pmu_event_sets *sets = survey->sets;
    const struct pmu_event_set *set = &sets->sets[index];
    struct pmu_knowns knowns = {.ns = cpu->interval.span.ns};
    if (set->by_time)
        return only_time(knowns.ns);
    bool has_siblings_turns = index < sets->plan->n_groups && !set->beside;
    bool knows_instructions = sets->instructions >= 0 && (set->instructions >= 0 || set->beside);
    siblings_foreach (each, survey) {
        double work = each->interval.span.work;
        /* The pace must be the same sum as in the turns, which lack a sibling that didn't count. */
        if (each == cpu || has_siblings_turns)
            knowns.core_work += work * fmin(known_share(each) / known_share(cpu), 1);
        if (each != cpu && !set->core_wide)
            continue;
        knowns.work += work;
        knowns.instructions += knows_instructions ? each->estimates[sets->instructions] : 0;
    }
    return knowns;
}

/* By the clock any part of the time is a fair sample, and by work only most of it. */
static bool knows_work(const struct pmu_survey *survey, const struct pmu_work_sums *work)
{
    return survey->by_work ? work->unknown_ns <= work->span.ns / 2 : work->counted.ns > 0;
}

/* By work it is the chance that a piece of work is seen, which a round spread over several
 * intervals would blur. */
static double coverage_of(const struct pmu_survey *survey, const struct pmu_surveyed_cpu *cpu,
                          int index, int64_t span_ns)
{
    const struct pmu_work_sums *work = &cpu->interval;
    if (!survey->by_work || !survey->sets->sets[index].turns)
        return cpu->sets[index].running_ns / (double)span_ns;
    double in_rests = work->in_rests / fmax(work->in_rests + work->counted.work, 1);
    return (double)survey->sets->sets[index].turns / survey->sets->turns * (1 - in_rests) *
           (1 - work->displaced_ns / fmax(work->enabled_ns, 1)) *
           fmax(1 - work->stopped_ns / (double)span_ns, 0);
}

static void estimate_set(const struct pmu_survey *survey, struct pmu_surveyed_cpu *cpu, int index,
                         int64_t span_ns)
{
    const struct pmu_event_set *set = &survey->sets->sets[index];
    struct pmu_surveyed_set *own = &cpu->sets[index];
    if (own->is_direct)
        return;
    struct pmu_knowns knowns = interval_knowns(survey, cpu, index);
    double estimates[PMU_GROUP_MAX], observed[PMU_GROUP_MAX];
    bool starved = own->enabled_ns > 0 && !own->running_ns;
    own->by_turn = set->turns;
    own->has_estimates =
        pmu_estimator_end_interval(own->estimator, knowns, survey->by_work, estimates) &&
        !starved && (own->by_turn || own->running_ns) &&
        (set->by_time || knows_work(survey, &cpu->interval));
    own->coverage = starved ? 0 : coverage_of(survey, cpu, index, span_ns);
    cpu->starved |= starved;
    pmu_estimator_observed(own->estimator, knowns.work, observed);
    for (int i = 0; own->has_estimates && i < set->size; i++) {
        cpu->estimates[set->events[i]] = estimates[i];
        cpu->observed[set->events[i]] = observed[i];
    }
}

void pmu_survey_end_interval(struct pmu_survey *survey, int64_t span_ns)
{
    int n_groups = survey->sets->plan->n_groups;
    siblings_foreach (cpu, survey)
        cpu->interval = pmu_work_end_interval(&cpu->work);
    siblings_foreach (cpu, survey)
        for (int set = n_groups; set < survey->sets->count; set++)
            estimate_set(survey, cpu, set, span_ns);
    siblings_foreach (cpu, survey)
        for (int set = 0; set < n_groups; set++)
            estimate_set(survey, cpu, set, span_ns);
    siblings_foreach (cpu, survey)
        array_foreach (set, cpu->sets, survey->sets->count)
            pmu_estimator_learn(set->estimator);
    int instructions = survey->sets->instructions;
    array_foreach (cpu, survey->cpus, instructions < 0 ? 0 : survey->n_cpus)
        cpu->of_instructions =
            pmu_estimator_uncertainty(cpu->sets[survey->sets->places[instructions].set].estimator,
                                      &(double){1}, pmu_design_effect(&cpu->design_effect));
}

/* ---- Errors: the events of one set vary together, and sets don't ---- */

/* Uses up the slopes of that set's events. */
static double set_variance(const struct pmu_event_sets *sets, const struct pmu_surveyed_cpu *cpu,
                           int set, const struct pmu_formula *formula, int threads, double *slopes,
                           struct pmu_knowns *per_known)
{
    /* Each sibling's estimate of a core-wide set rests on the same turns, and on all their knowns.
     * So their sum moves that many times as much, and each is given its share of that variance. */
    int sharers = sets->sets[set].core_wide ? threads : 1;
    double weights[PMU_GROUP_MAX] = {0}, coverage = cpu->sets[set].coverage;
    for (int i = 0; i < formula->n_events; i++) {
        struct pmu_event_place place = sets->places[formula->events[i]];
        if (place.set == set) {
            weights[place.index] = sharers * slopes[i];
            slopes[i] = 0;
        }
    }
    bool beside = sets->sets[set].beside;
    struct pmu_uncertainty own = pmu_estimator_uncertainty(
        cpu->sets[set].estimator, weights, beside ? 1 : pmu_design_effect(&cpu->design_effect));
    pmu_knowns_add(per_known, own.slopes);
    /* Its spells are longer than the gaps between them. For slowly changing work that overstates
     * the variance by their ratio, and for fast work not at all. */
    if (beside && coverage > 0.5)
        own.variance *= sqrt(fmax(1 - coverage, 0) / coverage);
    return own.variance / sharers;
}

static double variance_from(const struct pmu_event_sets *sets, const struct pmu_surveyed_cpu *cpu,
                            const struct pmu_formula *formula, int threads, double *slopes)
{
    double variance = 0;
    struct pmu_knowns per_known = {0};
    for (int i = 0; i < formula->n_events; i++) {
        int set = sets->places[formula->events[i]].set;
        if (formula->events[i] == sets->instructions)
            per_known.instructions += slopes[i];
        else if (slopes[i] != 0 && !cpu->sets[set].is_exact)
            variance += set_variance(sets, cpu, set, formula, threads, slopes, &per_known);
    }
    /* The interval's instructions are themselves estimated, from its work, and so is that. */
    if (per_known.instructions) {
        variance += per_known.instructions * per_known.instructions * cpu->of_instructions.variance;
        per_known.work += per_known.instructions * cpu->of_instructions.slopes.work;
    }
    double work = cpu->interval.span.work;
    return variance + per_known.work * per_known.work * MIN(cpu->interval.variance, work * work);
}

double pmu_survey_evaluate(const struct pmu_survey *survey, int sibling,
                           const struct pmu_formula *formula, const double *values, int threads,
                           double *variance)
{
    const struct pmu_surveyed_cpu *cpu = &survey->cpus[sibling];
    bool is_exact = true, has_scatter = true;
    array_foreach (event, formula->events, formula->n_events) {
        const struct pmu_surveyed_set *set = &cpu->sets[survey->sets->places[*event].set];
        is_exact &= set->is_exact;
        has_scatter &= set->is_exact || set->by_turn;
    }
    *variance = is_exact ? 0 : NAN;
    if (is_exact || !has_scatter)
        return pmu_formula_evaluate(formula, values, threads);
    double slopes[PMU_FORMULA_MAX_EVENTS];
    double result = pmu_formula_differentiate(formula, values, threads, slopes);
    if (!isnan(result))
        *variance = variance_from(survey->sets, cpu, formula, threads, slopes);
    return result;
}

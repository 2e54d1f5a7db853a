#include "pmu/monitor/lane.h"

#include <errno.h>
#include <stdlib.h>

#include "pmu/base/kernel.h"

int pmu_lane_load(struct pmu_lane *lane, const struct pmu_options *options, struct error *err)
{
    pmu_identity_read(&options->paths, cpuset_next(&lane->cpus, -1), &lane->identity);
    const char *name = pmu_catalog_match(options->catalog, &lane->identity, lane->device.name);
    struct pmu_site site = {&options->paths, lane->device.name[0] ? &lane->device : NULL};
    int rc = pmu_model_new(options->catalog, name, &site, lane->smt, &lane->model, err);
    /* An event that this type of core lacks is still added, and shows as unsupported. */
    for (int i = 0; !rc && i < options->n_custom; i++)
        if (pmu_model_add_custom(lane->model, options->custom_specs[i], err) == -ENOMEM)
            rc = -ENOMEM;
    if (rc < 0)
        return rc;

    lane->core_type = !lane->device.hybrid
                          ? "uniform"
                          : json_text(lane->model->document, "core_type") ?: lane->device.name;
    lane->wanted = calloc(lane->model->n_counters, sizeof(*lane->wanted));
    lane->outlook = calloc(lane->model->n_counters, sizeof(*lane->outlook));
    return lane->wanted && lane->outlook ? 0 : error_no_memory(err);
}

static void set_up_samplers(struct pmu_lane *lane, const struct pmu_options *options)
{
    /* Where the kernel gives the turns, a group still gets about its share. */
    int contenders = 0;
    for (int i = 0; i < lane->plan.n_groups; i++)
        contenders += lane->plan.groups[i].role >= PMU_SHARED;

    for (int i = 0; i < lane->plan.n_groups; i++) {
        struct pmu_plan_group *group = &lane->plan.groups[i];
        if (group->sampler < 0)
            continue;
        const struct pmu_model_sampler *model = &lane->model->samplers[group->sampler];
        double duty = group->role == PMU_FREE ? 1 : 1.0 / (lane->turns.size ?: contenders);
        uint64_t type = pmu_sample_type(&lane->request, group->sampler);
        /* A round's samples come in one turn: leave room for 5 s of them, or 1 s of a burst. */
        double bytes = 5 * options->sample_rate * (1 + __builtin_popcountll(type)) * 8;
        group->period = pmu_first_period(model, options->sample_rate, duty);
        lane->samplers[group->sampler] = (struct pmu_sampler_setup){
            .id = group->sampler,
            .model = model,
            .sample_type = type,
            .first_period = group->period,
            .ring_bytes = (size_t)MIN(bytes, 256 << 10),
            .rate = options->sample_rate,
            .latency_threshold = options->latency_threshold,
            .sink = lane->request.detailed_samples ? options->observer.on_sample : NULL,
            .context = options->observer.context,
        };
    }
}

/* The event of a user's catalog that keeps a counter out of the plan, or NULL. */
static const struct pmu_event *failed_users_event(const struct pmu_lane *lane, int counter)
{
    const struct pmu_formula *formula = lane->model->counters[counter].formula;
    for (int i = 0; formula && i < formula->n_events; i++) {
        const struct pmu_event *event = &lane->model->events[formula->events[i]];
        if (lane->plan.failures[formula->events[i]])
            return event->file ? event : NULL;
    }
    return NULL;
}

/* A collector whose CPU lacks only some of its counters has no problem. An event that the user
 * named or described, or that something passing keeps away, is a problem. */
static void note_outlook(struct pmu_lane *lane, enum pmu_collector collector)
{
    struct pmu_problem *problem = &lane->problems[collector], why;
    bool any_described = false, any_from_user = false;
    for (int i = 0; i < lane->model->n_counters; i++) {
        if (pmu_counter_collector(i) != collector || !lane->wanted[i])
            continue;
        if (pmu_plan_counts(&lane->plan, lane->model, i, &why)) {
            lane->outlook[i].state = PMU_ESTIMATE;
            lane->planned |= PMU_BIT(collector);
            continue;
        }
        lane->outlook[i].state = why.reason == PMU_STARVED ? PMU_MISSED : PMU_ABSENT;
        bool described = lane->model->counters[i].formula;
        const struct pmu_event *users = failed_users_event(lane, i);
        bool from_user = users && why.reason == PMU_UNSUPPORTED;
        if (from_user)
            error_prefix(&why.error, 0, "%s: events.%s", users->file, users->key);
        if (!problem->reason || (described && !any_described) ||
            (from_user && !any_from_user && problem->reason <= PMU_UNSUPPORTED) ||
            (problem->reason <= PMU_UNSUPPORTED && why.reason > PMU_UNSUPPORTED))
            *problem = why;
        any_described |= described;
        any_from_user |= from_user;
    }
    if (lane->planned & PMU_BIT(collector) && problem->reason <= PMU_UNSUPPORTED &&
        collector != PMU_CUSTOM && !any_from_user)
        problem->reason = PMU_FINE;
}

/* Older kernels list Intel's Top-Down metrics in a guest that doesn't have them. Returns 1 if it
 * found one such, after which the plan must be made again. */
static int withdraw_false_promise(struct pmu_lane *lane, struct error *err)
{
    for (int i = 0; i < lane->model->n_events; i++) {
        const struct pmu_event *event = &lane->model->events[i];
        int failure = lane->plan.failures[i];
        if (failure && pmu_open_reason(failure) == PMU_UNSUPPORTED && !event->status &&
            (event->leader >= 0 || event->leads))
            return pmu_model_withdraw(lane->model, i, err) ?: 1;
    }
    return 0;
}

int pmu_lane_plan(struct pmu_lane *lane, const struct pmu_options *options, uint32_t collectors,
                  int cpu, struct error *err)
{
    bool hotspots = collectors & PMU_BIT(PMU_HOTSPOTS), latency = collectors & PMU_BIT(PMU_LATENCY);
    lane->collectors = collectors;
    for (int i = 0; i < lane->model->n_counters; i++) {
        lane->wanted[i] = collectors & PMU_BIT(pmu_counter_collector(i));
        lane->outlook[i].state = PMU_ABSENT;
    }
    lane->request = (struct pmu_request){
        .model = lane->model,
        .counters = lane->wanted,
        .pid = -1,
        .cpu = cpu,
        .kernel_turns = !options->slice_ns,
        .samplers = {latency || hotspots, hotspots, hotspots},
        .detailed_samples = hotspots,
        .latency_threshold = options->latency_threshold,
    };
    pmu_turns_free(&lane->turns);
    int rc;
    do {
        pmu_plan_free(&lane->plan);
        rc = pmu_plan_make(&lane->request, &lane->plan, err) ?: withdraw_false_promise(lane, err);
    } while (rc > 0);
    rc = rc ?: pmu_turns_init(&lane->turns, &lane->plan, !options->slice_ns, kernel_now_ns(), err);
    if (rc < 0)
        return rc;

    set_up_samplers(lane, options);
    lane->planned = lane->plan.sampler_failures[PMU_LOAD_LATENCY] ? 0 : PMU_BIT(PMU_LATENCY);
    for (int collector = 0; collector < PMU_COLLECTORS; collector++) {
        lane->problems[collector].reason = PMU_FINE;
        note_outlook(lane, collector);
    }
    if (latency)
        pmu_plan_samples(&lane->plan, lane->model, PMU_LOAD_LATENCY, &lane->problems[PMU_LATENCY]);
    return 0;
}

void pmu_lane_free(struct pmu_lane *lane)
{
    pmu_turns_free(&lane->turns);
    pmu_plan_free(&lane->plan);
    pmu_model_free(lane->model);
    free(lane->wanted);
    free(lane->outlook);
}

long pmu_plan_cost(const struct pmu_plan *plan, const struct pmu_model *model)
{
    long cost = pmu_plan_passing_failures(plan, model) * 1000000L;
    for (int i = 0; i < plan->n_groups; i++)
        cost += 2 + (plan->groups[i].role == PMU_SHARED && plan->groups[i].pacer < 0);
    return cost;
}

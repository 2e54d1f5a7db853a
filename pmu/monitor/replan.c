#include "pmu/monitor/replan.h"

/* Trouble is looked into at once and then less often, as trials cost about a thousand system calls.
 * A plan that works is checked too: others may have held counters since before we began. */
static const int64_t soonest_ns = NS_PER_SECOND, latest_in_trouble_ns = 15 * NS_PER_SECOND,
                     latest_ns = 600 * NS_PER_SECOND;

static bool same_groups(const struct pmu_plan *a, const struct pmu_plan *b)
{
    bool same = a->n_groups == b->n_groups;
    for (int i = 0; same && i < a->n_groups; i++)
        same = !memcmp(a->groups[i].events, b->groups[i].events,
                       a->groups[i].size * sizeof(a->groups[i].events[0])) &&
               a->groups[i].size == b->groups[i].size;
    return same;
}

static int choose_cpu(const struct pmu_core_type_plan *type, int64_t now_ns)
{
    int cpu = cpuset_next(&type->starved, -1);
    if (cpu >= 0)
        return cpu;
    cpu = type->request.cpu;
    /* What is missing may be held on that CPU alone, so try others. */
    if (pmu_plan_passing_failures(&type->plan, type->model))
        for (int64_t skip = now_ns / NS_PER_MS % cpuset_count(&type->core.cpus); skip; skip--)
            cpu = cpuset_next(&type->core.cpus, cpuset_next(&type->core.cpus, cpu) < 0 ? -1 : cpu);
    return cpu;
}

static bool has_better_plan(struct pmu_session *session, const struct pmu_core_type_plan *type,
                            int cpu)
{
    struct pmu_request request = type->request;
    struct pmu_plan plan;
    struct error ignored;
    request.cpu = cpu;
    pmu_core_switch_off(pmu_session_core(session, cpu), (struct pmu_turn_end){PMU_NEVER});
    if (pmu_plan_make(&request, &plan, &ignored) < 0)
        return false;

    bool better = pmu_plan_cost(&plan, type->model) < pmu_plan_cost(&type->plan, type->model) ||
                  (plan.backed && plan.backed < pmu_plan_width(&type->plan, type->model));
    if (cpuset_has(&type->starved, cpu) && !same_groups(&plan, &type->plan))
        /* Events that still run on other CPUs are not given up for this one's sake. */
        better = cpuset_equal(&type->starved, &type->core.cpus) ||
                 pmu_plan_passing_failures(&plan, type->model) <=
                     pmu_plan_passing_failures(&type->plan, type->model);
    pmu_plan_free(&plan);
    return better;
}

static bool is_troubled(struct pmu_replan *replan, const struct pmu_session *session, int index)
{
    const struct pmu_core_type_plan *type = &session->types[index];
    long cost = pmu_plan_cost(&type->plan, type->model), *best = &replan->best_cost[index];
    if (!*best || cost < *best)
        *best = cost;
    return cost > *best || cpuset_next(&type->starved, -1) >= 0 ||
           pmu_plan_passing_failures(&type->plan, type->model);
}

static bool lacks_backing(struct pmu_replan *replan, const struct pmu_session *session)
{
    bool lacks = false;
    array_foreach (type, session->types, session->n_types) {
        if (!type->backing.lacking)
            continue;
        cpuset_subtract(&replan->trial_cpus, &type->core.cpus);
        cpuset_add(&replan->trial_cpus, type->backing.cpu);
        lacks = true;
    }
    return lacks;
}

bool pmu_replan_is_due(struct pmu_replan *replan, struct pmu_session *session, int64_t now_ns)
{
    if (lacks_backing(replan, session))
        return true;
    bool troubled = session->incomplete, shares_counters = false;
    for (int i = 0; i < session->n_types; i++) {
        troubled |= is_troubled(replan, session, i);
        shares_counters |= session->types[i].round.size || session->types[i].request.kernel_turns;
    }
    bool newly_troubled = troubled && !replan->trouble_since_ns;
    if (newly_troubled || !troubled)
        replan->trouble_since_ns = troubled ? now_ns : 0;
    if (!replan->last_ns)
        replan->last_ns = now_ns;
    int64_t pause_ns = MAX((now_ns - replan->trouble_since_ns) / 4, soonest_ns);
    /* Opening everything anew costs more than a trial. */
    pause_ns = MIN(pause_ns, session->incomplete ? latest_ns : latest_in_trouble_ns);
    if (!newly_troubled && now_ns - replan->last_ns < (troubled ? pause_ns : latest_ns))
        return false;
    replan->last_ns = now_ns;
    if (!troubled && !shares_counters)
        return false;

    bool rebuild = session->incomplete;
    array_foreach (type, session->types, session->n_types) {
        int cpu = choose_cpu(type, now_ns);
        if (!has_better_plan(session, type, cpu))
            continue;
        cpuset_subtract(&replan->trial_cpus, &type->core.cpus);
        cpuset_add(&replan->trial_cpus, cpu);
        replan->trouble_since_ns = now_ns;
        rebuild = true;
    }
    return rebuild;
}

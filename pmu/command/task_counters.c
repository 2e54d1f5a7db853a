#include "pmu/command/task_counters.h"

#include "pmu/machine/kernel.h"

bool pmu_task_counters_init(struct pmu_task_counters *counters)
{
    const struct pmu_round *round = &counters->type->round;
    struct arena *arena = &counters->type->model->arena;
    counters->groups = arena_alloc(arena, round->plan->n_groups, sizeof(void *));
    counters->steady = arena_alloc(arena, round->plan->n_groups, sizeof(*counters->steady));
    return pmu_shuffle_init(&counters->shuffle, round, kernel_now_ns(), arena) &&
           pmu_survey_init(&counters->survey, &round->sets, 1, arena);
}

int pmu_task_counters_open(struct pmu_task_counters *counters, pid_t pid, struct error *err)
{
    const struct pmu_round *round = &counters->type->round;
    struct pmu_request request = *round->request;
    request.pid = pid;
    counters->counted_ns = 0;
    counters->turn = round->size ? pmu_shuffle_next(&counters->shuffle, round) : -1;
    pmu_survey_begin_interval(&counters->survey);
    for (int i = 0; i < round->plan->n_groups; i++) {
        struct pmu_plan_group planned = round->plan->groups[i];
        if (planned.role == PMU_PACER)
            continue;
        planned.starts_at_exec =
            !round->size || !pmu_takes_turns(planned.role) || i == counters->turn;
        int culprit, rc = pmu_plan_open(&request, &planned, -1, &counters->groups[i], &culprit);
        if (rc < 0) {
            struct pmu_problem why;
            pmu_open_problem(request.model->target.paths, rc,
                             request.model->events[planned.events[culprit]].name, &why);
            *err = why.error;
            return rc;
        }
        counters->steady[i] = (struct pmu_delta){0};
    }
    return 0;
}

void pmu_task_counters_close(struct pmu_task_counters *counters)
{
    array_foreach (group, counters->groups, counters->groups ? counters->type->plan.n_groups : 0) {
        pmu_group_free(*group);
        *group = NULL;
    }
}

/* Linux refuses to add a group up while a task's copy of it is being built or taken apart. What a
 * failed read misses is in the next. */
int pmu_task_group_read(struct pmu_group *group, struct pmu_delta *out)
{
    int rc = pmu_group_read(group, out);
    for (int waits = 100; rc == -ECHILD && waits; waits--) {
        kernel_sleep_ns(NS_PER_MS / 10);
        rc = pmu_group_read(group, out);
    }
    if (rc < 0)
        *out = (struct pmu_delta){0};
    return rc;
}

/* On a hybrid CPU, a group is enabled and doesn't run while its task is on the other cores. */
static struct pmu_delta read_group(struct pmu_task_counters *counters, int group)
{
    struct pmu_delta delta;
    pmu_task_group_read(counters->groups[group], &delta);
    delta.enabled_ns = delta.running_ns;
    pmu_silence_add(counters->type->silence, &counters->type->plan.groups[group], &delta);
    return delta;
}

static void read_beside(struct pmu_task_counters *counters)
{
    for (int i = 0; i < counters->type->plan.n_groups; i++) {
        if (!counters->type->round.sets.sets[i].beside)
            continue;
        struct pmu_delta delta = read_group(counters, i);
        pmu_survey_add_beside(&counters->survey, 0, i, &delta);
    }
}

/* The next group comes on before this one is read, so that little goes uncounted. */
static void end_turn(struct pmu_task_counters *counters, int next)
{
    int group = counters->turn;
    pmu_group_switch(counters->groups[group], false);
    if (next >= 0)
        pmu_group_switch(counters->groups[next], true);
    counters->turn = next;
    struct pmu_delta delta = read_group(counters, group);
    counters->counted_ns += (double)delta.running_ns;
    pmu_survey_add_part(&counters->survey, 0, group, &delta, 0, true);
    pmu_survey_end_turn(&counters->survey, group);
    if (next < 0 || !counters->shuffle.next)
        read_beside(counters);
}

void pmu_task_counters_next_turn(struct pmu_task_counters *counters)
{
    if (counters->turn >= 0)
        end_turn(counters, pmu_shuffle_next(&counters->shuffle, &counters->type->round));
}

void pmu_task_counters_stop(struct pmu_task_counters *counters)
{
    const struct pmu_round *round = &counters->type->round;
    if (counters->turn >= 0)
        end_turn(counters, -1);
    for (int i = 0; i < round->plan->n_groups; i++) {
        if (pmu_round_switches(round, i))
            continue;
        counters->steady[i] = read_group(counters, i);
        if (round->plan->groups[i].role != PMU_ALWAYS_ON)
            counters->counted_ns =
                fmax(counters->counted_ns, (double)counters->steady[i].running_ns);
    }
}

void pmu_task_counters_estimate(struct pmu_task_counters *counters, double ns)
{
    const struct pmu_round *round = &counters->type->round;
    const double whole_share = 0.99; /* Groups start and are read moments apart. */
    if (round->size)
        pmu_work_add_unknown(&counters->survey.cpus->work, fmax(ns - counters->counted_ns, 0));
    for (int i = 0; i < round->plan->n_groups; i++) {
        struct pmu_delta *delta = &counters->steady[i];
        if (pmu_round_switches(round, i))
            continue;
        delta->unbroken = round->plan->groups[i].role == PMU_ALWAYS_ON ||
                          (double)delta->running_ns >= whole_share * ns;
        pmu_survey_add_steady(&counters->survey, i, delta, (int64_t)ns);
    }
    pmu_survey_end_interval(&counters->survey, MAX((int64_t)ns, 1));
}

#include "pmu/command/meter.h"

#include <sched.h>
#include <stdlib.h>

#include "pmu/command/mean.h"
#include "pmu/command/task_counters.h"
#include "pmu/machine/kernel.h"
#include "pmu/monitor/catalog_check.h"

/* A round takes at most this part of the run so far, so that the last, which the end cuts short,
 * matters little. */
enum { LEAST_ROUNDS = 16 };
#define SHORTEST_TURN_NS (NS_PER_MS / 2)

/* A change of turns interrupts the command, for about as long as it takes us. In a guest that is
 * long, so a turn lasts at least this many times as long. */
enum { LEAST_TURN_PER_CHANGE = 100 };

/* A visit this short to a type of core is taken to be like the rest of the run. */
static const double negligible_share = 0.01;

static const struct pmu_problem too_short = {
    PMU_STARVED,
    {"the command ended before these events had a turn, or others hold the counters",
     "run it several times, or turn off collectors that you don't need"}};

static const struct pmu_problem of_whole_core = {
    PMU_UNSUPPORTED,
    {"with SMT on, this CPU counts these for a whole core, not for a command",
     "measure the CPUs that it runs on, or turn SMT off"}};

static const struct pmu_problem on_one_type = {
    PMU_UNSUPPORTED,
    {"the command also ran on a type of core that can't count these",
     "keep it on one type with taskset"}};

static const struct pmu_problem escaped = {
    PMU_PERMISSION,
    {"most of the command's work wasn't counted, as the kernel stops counting a program that gains "
     "privileges",
     "run stat itself with those, as in sudo pmu_exporter stat"}};

/* The clock misses a process's start and exit, which stay below these. */
#define ESCAPED_SLACK_NS (20 * NS_PER_MS)
enum { ESCAPED_FACTOR = 2 };

struct metered_type {
    struct pmu_task_counters counters;
    struct pmu_mean *means;                    /* By counter. */
    double ns, work, coverage[PMU_COLLECTORS]; /* Sums over the runs. */
};

struct pmu_meter {
    struct pmu_options options;
    struct pmu_topology topology;
    struct pmu_core_type_plan plans[PMU_MAX_CORE_TYPES];
    struct metered_type types[PMU_MAX_CORE_TYPES];
    int n_types, runs;
    bool is_user_mode, has_escaped;
    struct pmu_group *clock; /* It runs whenever one of the command's tasks does. */
    int64_t turn_ns;
    int64_t change_ns; /* The least that a change has taken us, with waking; 0 before the first. */
    int64_t cpu_ns;    /* Our thread's, after the latest. */
};

#define types_foreach(each, meter) array_foreach (each, (meter)->types, (meter)->n_types)

/* ---- Planning ---- */

static int open_clock(pid_t pid, bool is_user_mode, struct pmu_group **out)
{
    struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                   .config = PERF_COUNT_SW_DUMMY,
                                   .inherit = 1,
                                   .exclude_kernel = is_user_mode,
                                   .enable_on_exec = 1};
    return pmu_group_open(&attr, 1, pid, -1, out, &(int){0});
}

static int find_permission(struct pmu_meter *meter, struct error *err)
{
    AUTO(pmu_group_cleanup) struct pmu_group *trial = NULL;
    int rc = open_clock(0, false, &trial);
    meter->is_user_mode = rc == -EACCES;
    if (meter->is_user_mode)
        rc = open_clock(0, true, &trial);
    if (!rc)
        return 0;
    struct pmu_problem why;
    pmu_open_problem(&meter->options.paths, rc, "a command", &why);
    long level;
    if (rc == -EACCES && pmu_paranoid_level(&meter->options.paths, &level) && level > 2)
        error_remedy(&why.error, "kernel.perf_event_paranoid is %ld: set it to 2, or run as root",
                     level);
    *err = why.error;
    return rc;
}

/* A thread's groups run, and so can be tried, only on their own type of core. */
static int plan_type(struct pmu_meter *meter, struct metered_type *type, struct error *err)
{
    struct pmu_core_type_plan *plan = type->counters.type;
    if (meter->is_user_mode)
        pmu_model_narrow_to_user_mode(plan->model);
    struct cpuset allowed = {0};
    bool has_moved =
        meter->n_types > 1 &&
        !sched_getaffinity(0, sizeof(allowed.words), (cpu_set_t *)allowed.words) &&
        !sched_setaffinity(0, sizeof(allowed.words), (cpu_set_t *)plan->core.cpus.words);
    uint32_t collectors = meter->options.collectors & ~(plan->index ? PMU_BIT(PMU_SOFTWARE) : 0);
    int rc = pmu_core_type_plan_make(plan, &meter->options, collectors, -1, err);
    if (has_moved)
        sched_setaffinity(0, sizeof(allowed.words), (cpu_set_t *)allowed.words);
    if (rc < 0)
        return rc;
    type->means = arena_alloc(&plan->model->arena, plan->model->n_counters, sizeof(*type->means));
    return pmu_task_counters_init(&type->counters) ? 0 : error_no_memory(err);
}

static int set_up(struct pmu_meter *meter, int *bad_custom, struct error *err)
{
    const struct pmu_options *options = &meter->options;
    struct pmu_core_type cores[PMU_MAX_CORE_TYPES];
    int rc = pmu_topology_read(&options->paths, &meter->topology, err);
    int count = pmu_core_types(&options->paths, &meter->topology, &meter->topology.online, cores);
    for (int i = 0; !rc && i < count; i++) {
        meter->plans[i] = (struct pmu_core_type_plan){cores[i], .index = i};
        meter->types[meter->n_types++].counters.type = &meter->plans[i];
        rc = pmu_core_type_plan_load(&meter->plans[i], options, NULL, false, err);
    }
    rc = rc ?: pmu_check_custom(options, meter->plans, meter->n_types, bad_custom, err);
    rc = rc ?: find_permission(meter, err);
    types_foreach (type, meter)
        rc = rc ?: plan_type(meter, type, err);
    return rc;
}

int pmu_meter_new(const struct pmu_options *options, struct pmu_meter **out, int *bad_custom,
                  struct error *err)
{
    struct pmu_meter *meter = calloc(1, sizeof(*meter));
    if (!meter)
        return error_no_memory(err);
    meter->options = *options;
    meter->options.for_command = true;
    int rc = set_up(meter, bad_custom, err);
    if (rc < 0)
        pmu_meter_free(meter);
    else
        *out = meter;
    return rc;
}

static void close_all(struct pmu_meter *meter)
{
    types_foreach (type, meter)
        pmu_task_counters_close(&type->counters);
    pmu_group_free(meter->clock);
    meter->clock = NULL;
}

void pmu_meter_free(struct pmu_meter *meter)
{
    if (!meter)
        return;
    close_all(meter);
    array_foreach (plan, meter->plans, meter->n_types)
        pmu_core_type_plan_free(plan);
    pmu_topology_free(&meter->topology);
    free(meter);
}

bool pmu_meter_is_user_mode(const struct pmu_meter *meter)
{
    return meter->is_user_mode;
}

int pmu_meter_core_types(const struct pmu_meter *meter,
                         struct pmu_core_type_view views[PMU_MAX_CORE_TYPES])
{
    for (int i = 0; i < meter->n_types; i++)
        views[i] = pmu_core_type_plan_view(&meter->plans[i]);
    return meter->n_types;
}

bool pmu_meter_has_several_nodes(const struct pmu_meter *meter)
{
    return pmu_topology_has_several_nodes(&meter->topology);
}

/* ---- A run ---- */

int pmu_meter_attach(struct pmu_meter *meter, pid_t pid, struct error *err)
{
    int rc = open_clock(pid, meter->is_user_mode, &meter->clock);
    if (rc < 0)
        error_system(err, -rc, NULL, "cannot count the command's time");
    types_foreach (type, meter)
        rc = rc ?: pmu_task_counters_open(&type->counters, pid, err);
    if (rc < 0)
        close_all(meter);
    meter->turn_ns = SHORTEST_TURN_NS;
    meter->cpu_ns = kernel_thread_cpu_ns();
    return rc;
}

/* Within a round all turns have one length, so that each group has the same chance. */
int64_t pmu_meter_turn_ns(struct pmu_meter *meter, int64_t elapsed_ns)
{
    const struct pmu_task_counters *longest = &meter->types->counters;
    types_foreach (type, meter)
        if (type->counters.type->round.size > longest->type->round.size)
            longest = &type->counters;
    int size = longest->type->round.size;
    if (size && longest->shuffle.next == 1 % size)
        meter->turn_ns =
            MIN(MAX(elapsed_ns / LEAST_ROUNDS / size, SHORTEST_TURN_NS), meter->options.slice_ns);
    return size ? MAX(meter->turn_ns, LEAST_TURN_PER_CHANGE * meter->change_ns) : INT64_MAX;
}

void pmu_meter_next_turn(struct pmu_meter *meter)
{
    types_foreach (type, meter)
        pmu_task_counters_next_turn(&type->counters);
    int64_t now_ns = kernel_thread_cpu_ns(), ns = now_ns - meter->cpu_ns;
    meter->cpu_ns = now_ns;
    meter->change_ns = MIN(meter->change_ns ?: ns, ns);
}

static bool is_software(const struct pmu_model *model, int counter)
{
    const struct pmu_formula *formula = model->counters[counter].formula;
    return formula && !model->events[formula->events[0]].code.on_core;
}

/* What needs no counter of a core is counted everywhere, by the first type. */
static void add_run(struct metered_type *type, double ns)
{
    const struct pmu_core_type_plan *plan = type->counters.type;
    const struct pmu_survey *survey = &type->counters.survey;
    double *estimates = survey->cpus->estimates, coverage[PMU_COLLECTORS];
    array_foreach (each, coverage, PMU_COLLECTORS)
        *each = 1;
    for (int i = 0; i < plan->model->n_counters; i++) {
        const struct pmu_formula *formula = plan->model->counters[i].formula;
        if (plan->expected[i].state != PMU_ESTIMATE)
            continue;
        double time = is_software(plan->model, i) ? !plan->index : ns;
        double variance = 0;
        double count =
            time ? pmu_survey_evaluate(survey, 0, formula, estimates, 1, &variance) : NAN;
        pmu_mean_add(&type->means[i], time, count, isnan(count) ? 0 : variance);
        if (!time)
            continue;
        double *least = &coverage[pmu_counter_collector(i)];
        array_foreach (event, formula->events, formula->n_events)
            *least = fmin(*least, survey->cpus->sets[plan->round.sets.places[*event].set].coverage);
    }
    type->ns += ns;
    type->work += survey->cpus->interval.span.work;
    for (int i = 0; i < PMU_COLLECTORS; i++)
        type->coverage[i] += coverage[i] * ns;
}

int64_t pmu_meter_detach(struct pmu_meter *meter, bool counts, int64_t charged_ns)
{
    double counted_ns = 0, kept_ns = 0;
    types_foreach (type, meter) {
        pmu_task_counters_stop(&type->counters);
        counted_ns += type->counters.counted_ns;
    }
    struct pmu_delta clock;
    pmu_task_group_read(meter->clock, &clock);
    close_all(meter);
    types_foreach (type, meter)
        if (type->counters.counted_ns >= negligible_share * counted_ns)
            kept_ns += type->counters.counted_ns;
    types_foreach (type, meter) {
        double own_ns = type->counters.counted_ns, ns = (double)clock.running_ns;
        if (kept_ns)
            ns *= own_ns >= negligible_share * counted_ns ? own_ns / kept_ns : 0;
        pmu_task_counters_estimate(&type->counters, ns);
        pmu_core_type_plan_judge(type->counters.type);
        if (counts)
            add_run(type, ns);
    }
    meter->runs += counts;
    bool has_escaped = charged_ns > ESCAPED_FACTOR * (int64_t)clock.running_ns + ESCAPED_SLACK_NS;
    meter->has_escaped |= counts && has_escaped;
    return has_escaped ? charged_ns : (int64_t)clock.running_ns;
}

/* ---- The result ---- */

static bool takes_part(const struct metered_type *type, int counter)
{
    const struct pmu_core_type_plan *plan = type->counters.type;
    return is_software(plan->model, counter) ? !plan->index : type->ns > 0;
}

static bool has_count(const struct metered_type *type, int counter)
{
    return type->counters.type->expected[counter].state == PMU_ESTIMATE &&
           type->means[counter].seen.runs;
}

/* One type's count would pass for the command's, so a counter needs all. `problem` may be set to
 * why it has none. */
static bool is_whole(const struct pmu_meter *meter, int counter, const struct pmu_problem **problem)
{
    if (meter->has_escaped) {
        *problem = &escaped;
        return false;
    }
    int parts = 0, counts = 0;
    types_foreach (type, meter) {
        const struct pmu_core_type_plan *plan = type->counters.type;
        if (!takes_part(type, counter))
            continue;
        parts++;
        counts += has_count(type, counter);
        if (plan->expected[counter].state == PMU_ESTIMATE && !has_count(type, counter))
            *problem = &too_short;
        else if (plan->model->counters[counter].formula &&
                 !pmu_task_can_count(plan->model, counter))
            *problem = *problem ?: &of_whole_core;
    }
    if (counts && counts < parts)
        *problem = *problem ?: &on_one_type;
    return counts && counts == parts;
}

static void report_type(const struct pmu_meter *meter, const struct metered_type *type,
                        const bool *whole, int64_t span_ns)
{
    const struct pmu_core_type_plan *plan = type->counters.type;
    struct pmu_value values[plan->model->n_counters];
    struct pmu_cpu_reading reading = {
        &(struct pmu_cpu){.id = plan->index, .first_sibling = plan->index, .threads = 1},
        plan->core_type,
        span_ns,
        values,
        type->work / meter->runs,
        .busy_seconds = NAN};
    array_foreach (each, reading.coverage, PMU_COLLECTORS)
        *each = NAN;
    for (int i = 0; i < plan->model->n_counters; i++) {
        enum pmu_collector collector = pmu_counter_collector(i);
        values[i] = (struct pmu_value){whole[i] ? PMU_ESTIMATE : PMU_ABSENT};
        if (!whole[i] || !takes_part(type, i))
            continue;
        values[i] = pmu_mean_value(&type->means[i]);
        reading.coverage[collector] = type->ns ? type->coverage[collector] / type->ns : 1;
    }
    meter->options.observer.on_cpu(meter->options.observer.context, &reading);
}

double pmu_meter_error(const struct pmu_meter *meter, int counter)
{
    double mean = 0, variance = 0;
    types_foreach (type, meter) {
        if (!takes_part(type, counter))
            continue;
        mean += pmu_mean_value(&type->means[counter]).delta;
        variance += pmu_mean_variance(&type->means[counter]);
    }
    return variance ? sqrt(variance) / fabs(mean) : 0;
}

void pmu_meter_report(struct pmu_meter *meter, int64_t span_ns,
                      struct pmu_health health[PMU_COLLECTORS])
{
    const struct pmu_problem *problems[PMU_COLLECTORS] = {0};
    bool whole[meter->plans->model->n_counters];
    memset(health, 0, PMU_COLLECTORS * sizeof(*health));
    for (int i = 0; i < meter->plans->model->n_counters; i++) {
        enum pmu_collector collector = pmu_counter_collector(i);
        whole[i] = meter->options.collectors & PMU_BIT(collector) &&
                   is_whole(meter, i, &problems[collector]);
        health[collector].up |= whole[i];
    }
    types_foreach (type, meter) {
        if (!type->ns && type != meter->types)
            continue;
        report_type(meter, type, whole, span_ns);
        for (int i = 0; i < PMU_COLLECTORS; i++)
            if (!problems[i] && (type->ns || i == PMU_SOFTWARE) &&
                type->counters.type->problems[i].reason)
                problems[i] = &type->counters.type->problems[i];
    }
    for (int i = 0; i < PMU_COLLECTORS; i++)
        if (problems[i])
            health[i].problem = *problems[i];
}

#include "pmu/verify/evaluate.h"

#include <math.h>
#include <stdlib.h>

/* Beyond these shares of the time, others' work would show in a program's counts. The scheduler's
 * busy times come in steps of 10 ms. */
static const double least_cpu_share = 0.97, most_sibling_share = 0.1;

/* Half of what the narrowest range allows. */
static const double most_skew = 0.1;

/* Others' memory traffic may change from one run to the next, so subtracting it has its limits. */
static const double most_other_cpus = 1, most_background_share = 0.5;

static const double least_share_on_node = 0.9, fewest_samples = 20;

/* If L3 takes a tenth of DRAM's time, a chase this fast has at least half of its loads in it. */
static const double slowest_l3_share = 0.5;

/* One failure may be chance. */
enum { CONCLUSIVE_FAILURES = 2 };

static const uint32_t topdown_programs = PMU_BIT(PROGRAM_MIX) | PMU_BIT(PROGRAM_RANDOM_BRANCH) |
                                         PMU_BIT(PROGRAM_JUMPS) | PMU_BIT(PROGRAM_CHAIN) |
                                         PMU_BIT(PROGRAM_L1_CHASE);
static const enum pmu_program_id without_traffic = PROGRAM_CHAIN;

static const char quieter[] = "run it when the machine is quieter";

/* These return false, so that a function which finds a reason can return their result. */
#define SKIP(result, remedy, ...) (error_set(&(result)->why.error, 0, remedy, __VA_ARGS__), false)
#define SKIP_FOR_GOOD(result, ...) ((result)->open = SKIP(result, NULL, __VA_ARGS__))

/* ---- Before any run ---- */

static void add_event_name(struct pmu_result *result, const char *format, const char *name,
                           const char *terms)
{
    char text[160];
    snprintf(text, sizeof(text), format, name, terms);
    size_t length = strlen(result->events);
    if (length + strlen(text) + 2 < sizeof(result->events))
        snprintf(result->events + length, sizeof(result->events) - length, "%s%s",
                 length ? ", " : "", text);
}

static void add_event_names(struct pmu_result *result, const struct pmu_model *model, int counter)
{
    const struct pmu_formula *formula = model->counters[counter].formula;
    for (int i = 0; formula && i < formula->n_events; i++)
        add_event_name(result, "%s%s", model->events[formula->events[i]].name, "");
}

static int timed_misses_of(int wait_cycles)
{
    return wait_cycles + COUNTER_L1D_TIMED_MISSES - COUNTER_L1D_WAIT_CYCLES;
}

static bool is_planned_on_sockets(struct pmu_result *result, const struct pmu_monitor *monitor)
{
    int counter = result->check->counter;
    enum pmu_collector collector = pmu_check_collector(result->check);
    const struct pmu_uncore *uncore = pmu_monitor_uncore(monitor, collector);
    bool is_counted = uncore && uncore->counters & PMU_BIT(counter);
    for (int index = 0; is_counted && index < uncore->choice->n_groups; index++) {
        const struct pmu_uncore_group *group = &uncore->choice->groups[index];
        for (int i = 0; group->formulas[counter] && i < group->terms.count; i++)
            add_event_name(result, "%s/%s/", uncore->choice->pmu, group->terms.items[i]);
    }
    result->why = pmu_monitor_health(monitor)[collector].problem;
    if (!is_counted && !result->why.reason)
        return SKIP(result, NULL, "this machine's %s no event for it",
                    collector == PMU_BANDWIDTH ? "memory controllers have" : "uncore has");
    return is_counted;
}

static bool is_planned(struct pmu_result *result, const struct pmu_monitor *monitor,
                       const struct pmu_core_type_view *type)
{
    const struct pmu_check *check = result->check;
    const struct pmu_model *model = type->model;
    if (pmu_check_is_of_sockets(check))
        return is_planned_on_sockets(result, monitor);
    if (pmu_programs[check->program].sampled) {
        int sampler = check->measure == FALSELY_SHARED ? PMU_CONTENTION : PMU_LOAD_LATENCY;
        int event = model->samplers[sampler].event;
        if (event >= 0)
            add_event_name(result, "%s%s", model->events[event].name, "");
        /* This plan has no sampler of contention, but knows whether there can be one. */
        return pmu_plan_samples(type->plan, model, event < 0 ? sampler : PMU_LOAD_LATENCY,
                                &result->why);
    }
    const struct pmu_formula *formula = model->counters[check->counter].formula;
    if (!formula && model->target.device)
        return SKIP(result, NULL, "the catalog %s doesn't have this counter", model->name);
    add_event_names(result, model, check->counter);
    if (check->measure == MISS_LATENCY_PER_STEP)
        add_event_names(result, model, timed_misses_of(check->counter));
    return pmu_plan_counts(type->plan, model, check->counter, &result->why);
}

void pmu_result_prepare(struct pmu_result *result, const struct pmu_host *host,
                        const struct pmu_monitor *monitor, const struct pmu_core_type_view *type,
                        uint32_t collectors)
{
    const struct pmu_check *check = result->check;
    enum pmu_collector collector = pmu_check_collector(check);
    result->caveat = pmu_check_caveat(check, type->model, &type->core->identity);
    result->low = check->low;
    result->high = result->caveat && result->caveat->effect == NO_CEILING ? INFINITY : check->high;
    result->measured = NAN;
    result->may_lose_slots = check->measure == SLOTS_PER_CYCLE && host->may_be_guest &&
                             pmu_has_event_named(type->model, "TOPDOWN.SLOTS");
    const struct pmu_problem *refusal = pmu_monitor_refusal(monitor, collector);

    if (!(collectors & PMU_BIT(collector)))
        SKIP_FOR_GOOD(result, "the collector %s is off", pmu_collector_name(collector));
    else if (refusal)
        result->why = *refusal;
    else if (!is_planned(result, monitor, type) && result->why.reason != PMU_STARVED)
        result->open = false;
    else if (result->caveat && result->caveat->effect == NO_RANGE)
        SKIP_FOR_GOOD(result, "it has no known range: %s", result->caveat->why);
    else if (check->needs_metal && host->may_be_guest)
        SKIP_FOR_GOOD(result, "a guest can't know where its CPUs and memory really are");
    else
        result->open = true;
}

uint32_t pmu_check_programs(const struct pmu_check *check)
{
    uint32_t programs = PMU_BIT(check->program);
    if (check->needs_l3_speed)
        programs |= PMU_BIT(PROGRAM_DRAM_CHASE);
    if (check->measure == SLOTS_PER_CYCLE)
        programs |= topdown_programs;
    if (check->measure == SOCKETS_PER_STEP)
        programs |= PMU_BIT(without_traffic);
    return programs;
}

/* ---- Whether a run did what its program is known to do ---- */

static const struct pmu_run *latest_run(const struct pmu_verification *verification, int type,
                                        enum pmu_program_id program)
{
    const struct pmu_run *latest = NULL;
    array_foreach (run, verification->runs, verification->n_runs)
        if (run->type == type && run->program == program)
            latest = run;
    return latest;
}

static bool was_measured(const struct pmu_run *run)
{
    return run && !run->obstacle.text[0] && run->steps > 0;
}

static bool had_whole_core(const struct pmu_run *run)
{
    return was_measured(run) && run->cpu_share >= least_cpu_share &&
           run->sibling_share <= most_sibling_share;
}

static bool was_undisturbed(struct pmu_result *result)
{
    const struct pmu_run *run = result->run;
    const struct pmu_check *check = result->check;
    if (run->cpu_share < least_cpu_share || !run->steps)
        return SKIP(result, "run it when the machine is quieter, and without a CPU quota",
                    "CPU %d is busy: the program ran for only %.0f%% of the time",
                    run->placement.cpu.id, 100 * run->cpu_share);
    if (run->skew > most_skew)
        return SKIP(result, quieter, "the thread that reads the counters was kept waiting");
    bool allows_sibling = pmu_programs[run->program].allows_sibling &&
                          (check->measure == PER_STEP || check->measure == PER_TICK ||
                           check->measure == FALSELY_SHARED);
    if (run->sibling_share > most_sibling_share && !allows_sibling)
        return SKIP(result, quieter, "the SMT sibling of CPU %d was busy for %.0f%% of the time",
                    run->placement.cpu.id, 100 * run->sibling_share);
    if (pmu_check_is_of_sockets(check) && run->other_cpus > most_other_cpus)
        return SKIP(result, quieter, "others kept %.1f CPUs busy, whose traffic would be counted",
                    run->other_cpus);
    return true;
}

static bool had_its_node(struct pmu_result *result)
{
    const struct pmu_run *run = result->run;
    if (run->placement.node_has_sockets)
        return SKIP_FOR_GOOD(result, "the firmware spreads one node over several sockets");
    if (isnan(run->share_on_node))
        return result->open = SKIP(result, "in a container, add the capability SYS_NICE",
                                   "the kernel won't say on which node the memory is");
    if (run->share_on_node < least_share_on_node)
        return result->open = SKIP(result, "free memory on that node, or allow it in cpuset.mems",
                                   "only %.0f%% of the memory is on the node that was asked for",
                                   100 * run->share_on_node);
    return true;
}

static double step_ns(const struct pmu_run *run)
{
    return run->ns * run->cpu_share / run->steps;
}

/* Other programs and guests take their part of L3, and cache allocation may leave little. */
static bool stayed_in_l3(struct pmu_result *result, const struct pmu_verification *verification)
{
    const struct pmu_run *dram = latest_run(verification, result->type, PROGRAM_DRAM_CHASE);
    if (!was_measured(dram))
        return SKIP_FOR_GOOD(result, "there is no chase through DRAM to compare its speed with");
    if (step_ns(result->run) > slowest_l3_share * step_ns(dram))
        return SKIP(result, quieter,
                    "the memory may not have stayed in L3: a load took %.0f ns, and %.0f ns from "
                    "DRAM",
                    step_ns(result->run), step_ns(dram));
    return true;
}

/* ---- The measures. Each gives NAN, with the reason in the result, if it has no value. ---- */

static double lacks(struct pmu_result *result, enum pmu_collector collector)
{
    result->why = result->run->problems[collector];
    if (!result->why.reason)
        error_set(&result->why.error, 0, NULL, "the collector %s gave no estimate",
                  pmu_collector_name(collector));
    /* Another counter's fault is for its own check to report. */
    if (collector != pmu_check_collector(result->check))
        result->why.reason = PMU_FINE;
    return NAN;
}

static double count_of(struct pmu_result *result, int counter)
{
    double count = result->run->counters[counter];
    return isnan(count) ? lacks(result, pmu_counter_collector(counter)) : count;
}

static double divide(struct pmu_result *result, double count, double by, const char *name)
{
    if (by > 0 || isnan(count))
        return count / by;
    error_set(&result->why.error, 0, NULL, "there are no %s to compare it with", name);
    return NAN;
}

/* Only AMD has slots that the sibling takes. */
static double all_slots(const struct pmu_run *run)
{
    double slots = 0;
    for (const struct pmu_topdown_category *each = pmu_topdown_tree; each->title; each++)
        if (each->parent == PMU_ALL_SLOTS &&
            (each->counter != COUNTER_SMT_CONTENTION || !isnan(run->counters[each->counter])))
            slots += run->counters[each->counter];
    return slots;
}

static double share_of_parent(struct pmu_result *result)
{
    const struct pmu_topdown_category *category = pmu_topdown_tree;
    while (category->counter != result->check->counter)
        category++;
    double count = count_of(result, category->counter);
    /* A guest's unseen sibling may take half of the slots. */
    double own_slots =
        all_slots(result->run) - fmax(result->run->counters[COUNTER_SMT_CONTENTION], 0);
    if (category->parent == PMU_ALL_SLOTS)
        return count ? divide(result, count, own_slots, "slots") : 0;
    return divide(result, count, result->run->counters[category->parent], "slots of its parent");
}

static int compare_numbers(const void *a, const void *b)
{
    return COMPARE(*(const double *)a, *(const double *)b);
}

/* The median, because a wrong category also changes the programs that have much of it. */
static double usual_slots_per_cycle(const struct pmu_verification *verification, int type)
{
    const size_t fewest = 3;
    double widths[PMU_PROGRAMS];
    size_t count = 0;
    for (int program = 0; program < PMU_PROGRAMS; program++) {
        const struct pmu_run *run = latest_run(verification, type, program);
        if (!(topdown_programs & PMU_BIT(program)) || !had_whole_core(run))
            continue;
        widths[count] = all_slots(run) / run->counters[COUNTER_CYCLES];
        count += isfinite(widths[count]) ? 1 : 0;
    }
    qsort(widths, count, sizeof(*widths), compare_numbers);
    return count < fewest ? NAN : widths[(count - 1) / 2];
}

static double slots_per_cycle(struct pmu_result *result,
                              const struct pmu_verification *verification)
{
    double slots = all_slots(result->run);
    if (isnan(slots))
        return lacks(result, PMU_TOPDOWN);
    double width = divide(result, slots, result->run->counters[COUNTER_CYCLES], "cycles");
    return divide(result, width, usual_slots_per_cycle(verification, result->type),
                  "slots of other programs");
}

static double sockets_per_step(struct pmu_result *result,
                               const struct pmu_verification *verification)
{
    const struct pmu_check *check = result->check;
    const struct pmu_run *run = result->run;
    const struct pmu_run *idle = latest_run(verification, result->type, without_traffic);
    double count = run->socket_counters[check->counter];
    if (isnan(count) || !was_measured(idle) || isnan(idle->socket_counters[check->counter]))
        return lacks(result, pmu_check_collector(check));
    double background = idle->socket_counters[check->counter] / idle->ns;
    double unit_bytes = check->counter == COUNTER_L3_REQUEST_MISSES ? PMU_LINE_BYTES : 1;
    if (unit_bytes * background * run->ns > most_background_share * PMU_LINE_BYTES * run->steps) {
        error_set(&result->why.error, 0, quieter,
                  "it reads %.1f GB/s without the program, which moves only %.1f GB/s",
                  unit_bytes * background, PMU_LINE_BYTES * run->steps / run->ns);
        return NAN;
    }
    return (count - background * run->ns) / run->steps;
}

static double share_of_peak(struct pmu_result *result)
{
    double peak = result->run->socket_counters[COUNTER_MEMORY_PEAK];
    if (isnan(peak))
        error_set(&result->why.error, 0, "give the peak with --memory.peak",
                  "the memory controllers' clock shows no speed of DDR");
    return PMU_LINE_BYTES * result->run->steps / peak;
}

static double read_time_per_step(struct pmu_result *result)
{
    const double *counters = result->run->socket_counters + result->check->counter;
    double reads = counters[COUNTER_LOCAL_TIMED_READS - COUNTER_LOCAL_READ_SECONDS];
    if (isnan(reads))
        return lacks(result, PMU_MEMORY_LATENCY);
    return reads ? NS_PER_SECOND * *counters / reads / step_ns(result->run) : 0;
}

static double miss_latency_per_step(struct pmu_result *result)
{
    const struct pmu_run *run = result->run;
    int counter = result->check->counter;
    double misses = run->counters[timed_misses_of(counter)];
    double cycles = isnan(misses) ? lacks(result, PMU_MISS_LATENCY) : count_of(result, counter);
    return divide(result, misses ? cycles / misses : 0, run->counters[COUNTER_CYCLES] / run->steps,
                  "cycles");
}

static double latency_per_step(struct pmu_result *result)
{
    const struct pmu_run *run = result->run;
    if (isnan(run->mean_latency))
        return lacks(result, PMU_LATENCY);
    if (run->latency_samples && run->latency_samples < fewest_samples) {
        error_set(&result->why.error, 0, NULL, "%.0f timed loads are too few for a mean",
                  run->latency_samples);
        return NAN;
    }
    return divide(result, run->mean_latency, run->counters[COUNTER_CYCLES] / run->steps, "cycles");
}

static double falsely_shared(struct pmu_result *result)
{
    const struct pmu_run *run = result->run;
    if (!run->contention_samples)
        return run->problems[PMU_LATENCY].reason ? lacks(result, PMU_LATENCY) : 0;
    double share = run->samples_at_counters / run->contention_samples;
    enum pmu_sharing verdict = pmu_sharing_judge(run->uses);
    if (verdict == PMU_TOO_FEW_SAMPLES &&
        (share >= result->low || run->contention_samples < fewest_samples)) {
        error_set(&result->why.error, 0, NULL, "%.0f samples are too few for a verdict",
                  run->contention_samples);
        return NAN;
    }
    return verdict == PMU_FALSE_SHARING || verdict == PMU_PROBABLY_FALSE_SHARING ? share : 0;
}

static double measure(struct pmu_result *result, const struct pmu_verification *verification)
{
    int counter = result->check->counter;
    switch (result->check->measure) {
    case PER_TICK:
        return divide(result, count_of(result, counter), result->run->reference_ticks,
                      "ticks of a time stamp counter");
    case SOCKETS_PER_STEP:
        return sockets_per_step(result, verification);
    case SHARE_OF_PEAK:
        return share_of_peak(result);
    case READ_TIME_PER_STEP:
        return read_time_per_step(result);
    case MISS_LATENCY_PER_STEP:
        return miss_latency_per_step(result);
    case SHARE_OF_PARENT:
        return share_of_parent(result);
    case SLOTS_PER_CYCLE:
        return slots_per_cycle(result, verification);
    case LATENCY_PER_STEP:
        return latency_per_step(result);
    case FALSELY_SHARED:
        return falsely_shared(result);
    default:
        return count_of(result, counter) / result->run->steps;
    }
}

/* ---- The outcome ---- */

static bool can_be_evaluated(struct pmu_result *result, const struct pmu_verification *verification)
{
    const struct pmu_check *check = result->check;
    if (!result->run)
        return SKIP(result, quieter, "there was no time left for it");
    if (result->run->obstacle.text[0]) {
        result->why.error = result->run->obstacle;
        return result->open = false;
    }
    return was_undisturbed(result) && (!check->needs_node || had_its_node(result)) &&
           (!check->needs_l3_speed || stayed_in_l3(result, verification));
}

static bool is_withheld(const struct pmu_result *result)
{
    enum pmu_collector collector = pmu_check_collector(result->check);
    return collector != PMU_LATENCY && !pmu_check_is_of_sockets(result->check) &&
           result->run->withheld[result->check->counter];
}

static void evaluate_on(struct pmu_result *result, const struct pmu_run *run,
                        const struct pmu_verification *verification)
{
    const struct pmu_check *check = result->check;
    result->run = run;
    result->outcome = PMU_SKIPPED;
    result->why = (struct pmu_problem){0};
    result->measured = NAN;
    if (!can_be_evaluated(result, verification))
        return;
    if (check->beyond_caches)
        result->low =
            check->low * pmu_placement_miss_share(&run->placement, &verification->host, run->bytes);
    result->measured = measure(result, verification);

    /* A difference of two estimates may be a little below zero. */
    double slack = check->low ? 0 : check->high;
    bool in_range = result->measured >= result->low - slack && result->measured <= result->high;
    result->only_withheld = in_range && is_withheld(result);
    if (result->only_withheld)
        result->why = run->problems[pmu_check_collector(check)];

    if (in_range && !result->only_withheld) {
        result->outcome = PMU_PASS;
        result->open = false;
    } else if (!in_range && !isnan(result->measured) && result->may_lose_slots) {
        error_set(&result->why.error, 0, NULL,
                  "the host may have given the core's other thread, and so some slots, to others");
    } else if (!isnan(result->measured) || result->why.reason == PMU_IMPLAUSIBLE) {
        result->outcome = PMU_FAIL;
        result->open = ++result->failures < CONCLUSIVE_FAILURES;
    }
}

void pmu_result_evaluate(struct pmu_result *result, const struct pmu_verification *verification)
{
    const struct pmu_run *run = latest_run(verification, result->type, result->check->program);
    if (run && run == result->run)
        return;
    struct pmu_result latest = *result;
    evaluate_on(&latest, run, verification);
    /* A failure stands until a run passes: one that was disturbed says nothing against it. */
    if (result->outcome == PMU_FAIL && latest.outcome == PMU_SKIPPED)
        result->open = latest.open;
    else
        *result = latest;
}

/* What the monitor gave as its reason in any run that found the counter unsupported, or NULL. */
static const struct pmu_problem *found_unsupported(const struct pmu_result *result,
                                                   const struct pmu_verification *verification)
{
    enum pmu_collector collector = pmu_check_collector(result->check);
    if (collector == PMU_LATENCY || pmu_check_is_of_sockets(result->check))
        return NULL; /* These have no value in any run, and are skipped for that. */
    array_foreach (run, verification->runs, verification->n_runs)
        if (run->type == result->type && run->absent[result->check->counter] &&
            run->problems[collector].reason == PMU_UNSUPPORTED)
            return &run->problems[collector];
    return NULL;
}

void pmu_results_excuse_unsupported(struct pmu_verification *verification)
{
    array_foreach (result, verification->results, verification->n_results) {
        const struct pmu_problem *why =
            result->run ? found_unsupported(result, verification) : NULL;
        if (!why)
            continue;
        result->outcome = PMU_SKIPPED;
        result->why = *why;
        result->measured = NAN;
        result->open = false;
    }
}

static bool has_value_out_of_range(const struct pmu_verification *verification, int type)
{
    array_foreach (result, verification->results, verification->n_results)
        if (result->type == type && result->outcome == PMU_FAIL && !result->only_withheld &&
            !isnan(result->measured))
            return true;
    return false;
}

void pmu_results_excuse_withheld(struct pmu_verification *verification)
{
    array_foreach (result, verification->results, verification->n_results) {
        if (result->outcome != PMU_FAIL || !result->only_withheld || isinf(result->high) ||
            !has_value_out_of_range(verification, result->type))
            continue;
        result->outcome = PMU_SKIPPED;
        error_prefix(&result->why.error, 0, "it is in range, but withheld");
        error_remedy(&result->why.error, "see the checks that failed");
    }
}

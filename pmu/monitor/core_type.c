#include "pmu/monitor/core_type.h"

#include "pmu/count/spe.h"
#include "pmu/events/generic.h"
#include "pmu/machine/kernel.h"

static const struct pmu_problem old_kernel = {
    PMU_UNSUPPORTED,
    {"cgroups have only their CPU time, as the kernel doesn't name them in samples",
     "use Linux 5.7 or later, built with CONFIG_CGROUP_PERF"}};

static const struct pmu_problem kernel_turns = {
    PMU_UNSUPPORTED,
    {"cgroups have no hardware counters while the kernel gives the turns",
     "give the exporter the turns"},
    PMU_SETTING_SLICE};

int pmu_core_type_plan_load(struct pmu_core_type_plan *type, const struct pmu_options *options,
                            const struct pmu_core_type_plan *earlier, bool same_catalog,
                            struct error *err)
{
    int rc = pmu_model_for(options->catalog, &options->paths, &type->core, &type->model, err);
    /* An event that this type of core lacks is still added, and shows as unsupported. */
    for (int i = 0; !rc && i < options->n_custom; i++)
        if (pmu_model_add_custom(type->model, options->custom_specs[i], err) == -ENOMEM)
            rc = -ENOMEM;
    if (rc < 0)
        return rc;

    type->core_type = "uniform";
    if (type->core.device.hybrid)
        type->core_type = type->model->core_type ?: type->core.device.name;
    type->wanted = arena_alloc(&type->model->arena, type->model->n_counters, sizeof(*type->wanted));
    type->expected =
        arena_alloc(&type->model->arena, type->model->n_counters, sizeof(*type->expected));
    type->broken_bounds =
        arena_alloc(&type->model->arena, type->model->n_bounds, sizeof(*type->broken_bounds));
    type->free_counters = earlier ? earlier->free_counters : -1;
    if (earlier && (!same_catalog || strcmp(earlier->model->name, type->model->name) != 0))
        earlier = NULL;
    type->silence = pmu_silence_new(type->model, earlier ? earlier->silence : NULL);
    type->has_rehearsed = earlier && earlier->has_rehearsed;
    return type->model->arena.failed ? error_no_memory(err) : 0;
}

/* The event that keeps a counter out of the plan, or NULL. */
static const struct pmu_event *culprit_of(const struct pmu_core_type_plan *type, int counter)
{
    const struct pmu_formula *formula = type->model->counters[counter].formula;
    int culprit = formula ? pmu_plan_culprit(&type->plan, type->model, formula) : -1;
    return culprit < 0 ? NULL : &type->model->events[culprit];
}

/* Why a counter is missing, by how much that matters. A collector whose CPU merely lacks some of
 * its counters has no problem. */
enum lack { NO_LACK, UNDESCRIBED, NOT_OFFERED, SILENT, USERS_OWN, MAY_PASS };

static enum lack lack_of(const struct pmu_event *culprit, enum pmu_collector collector,
                         struct pmu_problem *why)
{
    if (pmu_reason_may_pass(why->reason))
        return MAY_PASS;
    if (!culprit)
        return UNDESCRIBED;
    if (culprit->file && why->reason == PMU_UNSUPPORTED)
        return error_prefix(&why->error, USERS_OWN, "%s: events.%s", culprit->file, culprit->key);
    if (collector == PMU_CUSTOM)
        return USERS_OWN;
    return culprit->silenced_by ? SILENT : NOT_OFFERED;
}

static void note_expected(struct pmu_core_type_plan *type, enum pmu_collector collector)
{
    struct pmu_problem *problem = &type->problems[collector], why;
    enum lack worst = NO_LACK;
    problem->reason = PMU_FINE;
    type->planned &= ~PMU_BIT(collector);
    for (int i = 0; i < type->model->n_counters; i++) {
        if (pmu_counter_collector(i) != collector || !type->wanted[i])
            continue;
        if (pmu_plan_counts(&type->plan, type->model, i, &why)) {
            type->expected[i].state = PMU_ESTIMATE;
            type->planned |= PMU_BIT(collector);
            continue;
        }
        type->expected[i].state = why.reason == PMU_STARVED ? PMU_MISSED : PMU_ABSENT;
        enum lack lack = lack_of(culprit_of(type, i), collector, &why);
        if (lack > worst)
            *problem = why;
        worst = MAX(worst, lack);
    }
    if (type->planned & PMU_BIT(collector) && worst <= NOT_OFFERED)
        problem->reason = PMU_FINE;
}

static void note_all_expected(struct pmu_core_type_plan *type)
{
    for (int collector = 0; collector < PMU_COLLECTORS; collector++)
        if (collector != PMU_LATENCY)
            note_expected(type, collector);
}

/* Only a guest is likely to have silent events, and Arm doesn't say whether it is one. */
static void rehearse(struct pmu_core_type_plan *type)
{
    if (type->has_rehearsed || type->core.identity.platform == PMU_BARE_METAL)
        return;
    struct pmu_request request = type->request;
    /* Our own work shows only on our own CPU, measured or not. */
    int own = kernel_current_cpu();
    if (request.pid < 0 && own >= 0 &&
        (!type->core.device.hybrid || cpuset_has(&type->core.device.cpus, own)))
        request.cpu = own;
    pmu_silence_rehearse(type->silence, &request);
    type->has_rehearsed = true;
}

static int try_software_event(uint64_t config, uint64_t sample_type, int cpu)
{
    struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE, .config = config, .sample_type = sample_type};
    int fd = kernel_perf_open(&attr, -1, cpu, -1);
    if (fd >= 0)
        kernel_perf_close(fd);
    return MIN(fd, 0);
}

static void request_cgroups(struct pmu_core_type_plan *type)
{
    struct pmu_request *request = &type->request;
    bool wanted = type->collectors & PMU_BIT(PMU_CGROUPS);
    bool possible =
        (wanted || request->detailed_samples) &&
        try_software_event(PERF_COUNT_SW_DUMMY, PERF_SAMPLE_CGROUP, request->cpu) != -EINVAL;
    request->sample_cgroups = request->detailed_samples && possible;
    type->samples_cgroups = wanted && possible;
    type->samples_problem = type->traces_problem = wanted && !possible ? &old_kernel : NULL;
    if (!type->samples_cgroups)
        return;
    if (request->kernel_turns && request->model->target.device)
        type->traces_problem = &kernel_turns;
    request->by_cgroup = !type->traces_problem;
    /* Before Linux 5.13, switches within a cgroup spend the budget too. */
    bool is_old = try_software_event(PMU_SW_CGROUP_SWITCHES, 0, request->cpu) == -ENOENT;
    request->switch_event = is_old ? PERF_COUNT_SW_CONTEXT_SWITCHES : PMU_SW_CGROUP_SWITCHES;
}

/* Only the first plan has no number to go by, and no loop that a census could run beside. */
static void request_free_counters(struct pmu_core_type_plan *type)
{
    bool are_taken = pmu_counters_are_taken(&type->request);
    if (are_taken && type->free_counters < 0) {
        pmu_census_begin(&type->census, &type->request);
        kernel_sleep_ns(PMU_CENSUS_NS);
        type->free_counters = pmu_census_end(&type->census);
    }
    type->request.free_counters = are_taken ? type->free_counters : 0;
}

static void request_spe(struct pmu_core_type_plan *type, const struct pmu_options *options)
{
    enum pmu_spe_codes codes = type->model->samplers[PMU_LOAD_LATENCY].spe;
    if (!codes || !(type->request.samplers & PMU_BIT(PMU_LOAD_LATENCY)))
        return;
    type->request.spe_refusal =
        pmu_spe_refusal(&options->paths, &type->core.identity, options->allows_spe);
    if (!type->request.spe_refusal)
        pmu_spe_dialect_read(&type->spe_dialect, &options->paths, codes);
}

static bool set_up_round(struct pmu_core_type_plan *type, const struct pmu_options *options)
{
    type->round = (struct pmu_round){&type->request, .silence = type->silence};
    type->round.tracing =
        (struct pmu_tracing){&options->cgroup_observer, &type->request, type->index};
    array_foreach (setup, type->round.samplers, PMU_SAMPLERS)
        *setup = (struct pmu_sampler_setup){
            .rate = options->sample_rate,
            .latency_threshold = options->latency_threshold,
            .exclude_guests = options->exclude_guests,
            .ibs_evidence = &type->ibs_evidence,
            .spe_dialect = &type->spe_dialect,
            .sink = type->request.detailed_samples ? options->observer.on_sample : NULL,
            .context = options->observer.context,
        };
    return pmu_round_init(&type->round, &type->plan, options->slice_ns, options->interval_ns,
                          &type->model->arena);
}

int pmu_core_type_plan_make(struct pmu_core_type_plan *type, const struct pmu_options *options,
                            uint32_t collectors, int cpu, struct error *err)
{
    type->collectors = collectors;
    type->model->for_tasks = options->for_command;
    if (options->for_command && pmu_model_compile(type->model, err) < 0)
        return -ENOMEM;
    for (int i = 0; i < type->model->n_counters; i++) {
        type->wanted[i] = collectors & PMU_BIT(pmu_counter_collector(i)) &&
                          (!options->for_command || pmu_task_can_count(type->model, i));
        type->expected[i].state = PMU_ABSENT;
    }
    type->request = (struct pmu_request){
        .model = type->model,
        .counters = type->wanted,
        .pid = options->for_command ? 0 : -1,
        .pinned = options->for_command,
        .inherited = options->for_command,
        .cpu = cpu,
        .kernel_turns = !options->slice_ns,
        .overflows_hide_nmis = pmu_overflows_hide_nmis(&type->core.identity),
        .samplers = options->samplers,
        .detailed_samples = options->samplers,
        .exclude_guests = options->exclude_guests,
        .latency_threshold = options->latency_threshold,
    };
    type->request.interruptible_cpu =
        pmu_may_overflow(&type->request, cpu) ? cpu : cpuset_next(&type->core.cpus, cpu);
    for (int i = 0; i < PMU_COLLECTORS; i++) {
        const struct pmu_collector_info *info = &pmu_collectors[i];
        if (collectors & PMU_BIT(i) && info->samplers) {
            type->request.samplers |= info->samplers;
            type->request.detailed_samples |= info->scope == PMU_BY_CLIENT;
        }
    }
    request_spe(type, options);
    request_cgroups(type);
    request_free_counters(type);
    rehearse(type);
    pmu_silence_mark(type->silence);
    int rc = pmu_plan_around_refusals(type->model, &type->request, &type->plan, err);
    if (rc < 0)
        return rc;
    if (!set_up_round(type, options))
        return error_no_memory(err);
    if (!type->request.free_counters)
        type->free_counters = pmu_plan_width(&type->plan, type->model);
    type->planned = type->plan.sampler_failures[PMU_LOAD_LATENCY] ? 0 : PMU_BIT(PMU_LATENCY);
    type->problems[PMU_LATENCY].reason = PMU_FINE;
    note_all_expected(type);
    if (collectors & PMU_BIT(PMU_LATENCY))
        pmu_plan_samples(&type->plan, type->model, PMU_LOAD_LATENCY, &type->problems[PMU_LATENCY]);
    return 0;
}

void pmu_core_type_plan_judge(struct pmu_core_type_plan *type)
{
    if (!pmu_silence_judge(type->silence))
        return;
    type->outdated = true;
    pmu_silence_mark(type->silence);
    note_all_expected(type);
}

struct pmu_core_type_view pmu_core_type_plan_view(const struct pmu_core_type_plan *type)
{
    return (struct pmu_core_type_view){&type->core,
                                       type->model,
                                       &type->plan,
                                       type->core_type,
                                       type->collectors,
                                       type->round.size,
                                       &type->round.tracing.traced,
                                       &type->request};
}

void pmu_core_type_plan_free(struct pmu_core_type_plan *type)
{
    pmu_plan_free(&type->plan);
    pmu_model_free(type->model);
    buffer_free(&type->spe_dialect.nodes.blocks);
}

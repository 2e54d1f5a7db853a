#include "pmu/monitor/measure.h"

#include "pmu/count/ibs.h"
#include "pmu/estimate/bounds.h"
#include "pmu/machine/busy.h"
#include "pmu/machine/kernel.h"
#include "pmu/monitor/health.h"

static const struct pmu_problem displaced = {
    PMU_STARVED,
    {"another program's pinned events take the counters whenever it runs",
     "stop that program; on a KVM host, turn off the guests' virtual PMU, or leave out their CPUs"},
    PMU_SETTING_CPUS};

static const struct pmu_problem unbacked = {
    PMU_STARVED,
    {"some counters have stopped advancing, as they do when a hypervisor's host takes them",
     "none is needed: the events are being put in smaller groups"}};

static const struct pmu_problem stopped = {
    PMU_STOPPED,
    {"the exporter didn't run for a while, and nothing is estimated for that time",
     "if nobody stopped or froze it, give it a higher CPU limit or priority"}};

static const struct pmu_problem no_samples = {
    PMU_UNSUPPORTED,
    {"the counters' overflow interrupts don't arrive, so nothing is sampled",
     "in a guest, update the hypervisor or choose another instance type"}};

static const struct pmu_problem implausible = {
    PMU_IMPLAUSIBLE,
    {"the counters run, but count next to nothing on a busy CPU",
     "in a guest, the virtual PMU may be broken or filter these events: update the hypervisor, or "
     "choose another instance type; otherwise check the catalog's codes"}};

static const struct pmu_problem undefined = {
    PMU_IMPLAUSIBLE,
    {"a formula keeps dividing by zero, as some of its events count nothing",
     "in a guest, the hypervisor may filter them; otherwise check the catalog's codes"}};

static const struct pmu_problem too_idle = {
    PMU_IMPLAUSIBLE,
    {"so little ran there that a formula has nothing to divide by",
     "none is needed: the figure comes with the next work"}};

static const struct pmu_problem sibling_missing = {
    PMU_UNSUPPORTED,
    {"it describes a whole core on this CPU, and an SMT sibling isn't measured",
     "choose whole cores"},
    PMU_SETTING_CPUS};

/* One CPU's interval on its way to the observer. */
struct assessment {
    struct pmu_session *session;
    struct pmu_measured_cpu *cpu;
    struct pmu_cpu_counters *counters;
    struct pmu_surveyed_cpu *surveyed;
    const struct pmu_problem *problem;          /* Why none of its counts can be used, or NULL. */
    const struct pmu_problem *hardware_problem; /* The same for those of the core's counters. */
    const struct pmu_problem *core_problem;     /* The same for the siblings' sums. */
    struct pmu_cpu_reading reading;
    bool counting[PMU_COLLECTORS];
    const struct pmu_problem *problems[PMU_COLLECTORS];
};

/* ---- What can be believed ---- */

/* A virtual PMU may count nothing at all, so that no event can be the witness of another. But a CPU
 * that the scheduler has kept busy for this long has run cycles: none is as slow as 10 MHz. */
static bool counts_no_cycles(const struct assessment *job, int64_t span_ns)
{
    const double least_seconds = 0.3, least_hertz = 1e7;
    struct pmu_measured_cpu *cpu = job->cpu;
    bool silent = false;
    array_foreach (pacer, cpu->type->model->pacers, cpu->type->model->n_pacers) {
        /* One that ran only briefly may have met idle moments. */
        int set = cpu->type->round.sets.places[*pacer].set;
        silent |= set >= 0 && job->surveyed->sets[set].running_ns > (double)span_ns / 2 &&
                  job->surveyed->estimates[*pacer] < least_hertz * cpu->busy_seconds;
    }
    silent &= cpu->busy_seconds >= PMU_TELLING_BUSY * (double)span_ns / NS_PER_SECOND;
    cpu->suspect_seconds = silent ? cpu->suspect_seconds + cpu->busy_seconds : 0;
    return cpu->suspect_seconds >= least_seconds;
}

static void judge_cpu(struct assessment *job, int64_t span_ns)
{
    struct pmu_measured_cpu *cpu = job->cpu;
    if (job->counters->dead || !job->counters->groups) {
        job->problem = job->counters->dead ? &pmu_reopened : &job->session->open_problem;
        return;
    }
    if (counts_no_cycles(job, span_ns))
        job->hardware_problem = &implausible;
    if (pmu_work_was_missed(&job->surveyed->interval, cpu->busy_seconds * NS_PER_SECOND,
                            cpu->core->fastest, &cpu->type->while_busy))
        job->hardware_problem = &displaced;
    if (cpu->type->unbacked)
        job->hardware_problem = &unbacked;
    if (job->surveyed->starved)
        cpuset_add(&cpu->type->starved, cpu->place.id);
}

static void judge_bounds(const struct assessment *job)
{
    struct pmu_session *session = job->session;
    struct pmu_core_type_plan *type = job->cpu->type;
    const struct pmu_core *core = job->cpu->core;
    bool has_sums = type->model->per_core && !job->core_problem;
    struct pmu_bounds_check check = {
        &core->survey,          job->cpu->sibling, has_sums ? session->core_estimates : NULL,
        session->core_observed, core->fastest,     PMU_LONGEST_ROUND};
    memset(session->broken_by, 0, type->model->n_events * sizeof(void *));
    for (int i = 0; !job->problem && i < type->model->n_bounds; i++) {
        const struct pmu_bound *bound = &type->model->bounds[i];
        if (!pmu_bound_is_broken(&check, bound, &job->cpu->excesses[i], &type->broken_bounds[i]))
            continue;
        array_foreach (event, bound->excess->events, bound->excess->n_events)
            session->broken_by[*event] = &type->broken_bounds[i];
        if (bound->withdraws >= 0 &&
            !pmu_event_is_withdrawn(&type->model->events[bound->withdraws])) {
            pmu_silence_condemn(type->silence, bound->withdraws);
            type->outdated = true;
        }
    }
}

/* Why the counts of a set of events can't be used, or NULL. */
static const struct pmu_problem *obstacle(const struct assessment *job, int set, bool is_hardware)
{
    if (job->problem)
        return job->problem;
    if (job->counters->lacks_groups && !job->surveyed->sets[set].has_estimates)
        return &job->session->open_problem;
    return is_hardware ? job->hardware_problem : NULL;
}

/* In a guest, a common event that falls silent may have lost its counter to the host. Or the work
 * has changed, so a trial decides: one in an interval, where that happened first. A hypervisor can
 * hide itself, so it is made on any machine. */
static void check_backing(struct pmu_session *session, struct pmu_core_type_plan *type)
{
    struct pmu_cpu_counters *first = NULL;
    array_foreach (cpu, session->counters, session->n_cpus)
        if (cpu->round == &type->round && cpu->silent_ns &&
            (!first || cpu->silent_ns < first->silent_ns))
            first = cpu;
    if (!first || type->unbacked)
        return;
    struct pmu_core *core = pmu_session_cpu(session, first->id)->core;
    struct pmu_request request = type->request;
    request.cpu = first->id;
    request.free_counters = 0; /* Whoever queued when the plan was made may have left. */
    pmu_core_switch_off(core);
    first->silent_ns = 0;
    if (pmu_backed_counters(&request, pmu_plan_width(&type->plan, type->model)))
        type->unbacked = core;
}

/* The plan's trial can't tell on a CPU that stays in user mode. */
static void give_up_useless_ibs(struct pmu_session *session, struct pmu_core_type_plan *type)
{
    if (type->plan.latency_refusal || !pmu_ibs_lacks_accesses(&type->ibs_evidence))
        return;
    type->plan.latency_refusal = &pmu_ibs_without_loads;
    type->plan.sampler_failures[PMU_LOAD_LATENCY] = -EOPNOTSUPP;
    type->plan.sampler_failures[PMU_CONTENTION] = -EOPNOTSUPP;
    type->problems[PMU_LATENCY] = pmu_ibs_without_loads;
    array_foreach (cpu, session->counters, session->n_cpus) {
        if (cpu->round != &type->round)
            continue;
        pmu_cpu_counters_close_sampler(cpu, PMU_LOAD_LATENCY);
        pmu_cpu_counters_close_sampler(cpu, PMU_CONTENTION);
    }
}

/* Before any CPU is reported, as what one of them shows holds for all of its type. */
static void judge_type(struct pmu_session *session, struct pmu_core_type_plan *type)
{
    type->starved = (struct cpuset){0};
    give_up_useless_ibs(session, type);
    check_backing(session, type);
    if (!type->unbacked && (!session->options->keeps_plan || type->model->platform == PMU_GUEST))
        pmu_core_type_plan_judge(type);
}

/* ---- Readings ---- */

/* Notes why a counter, or the latency, has no estimate; `why` is NULL if it has one. */
static void note_gap(struct assessment *job, enum pmu_collector collector, int index,
                     const struct pmu_problem *why)
{
    uint8_t *gap = &job->cpu->gaps[index];
    *gap = why ? MIN(*gap + 1, PMU_LONGEST_GAP) : 0;
    if (*gap < PMU_LONGEST_GAP)
        job->counting[collector] = true;
    else if (!job->problems[collector])
        job->problems[collector] = why;
}

static void note_coverage(struct assessment *job, enum pmu_collector collector, double coverage)
{
    job->reading.coverage[collector] = fmin(job->reading.coverage[collector], fmin(coverage, 1));
}

static struct pmu_value evaluate_counter(struct assessment *job, int counter, bool per_core)
{
    const struct pmu_formula *formula = job->cpu->type->model->counters[counter].formula;
    const struct pmu_core *core = job->cpu->core;
    const double *values = per_core ? job->session->core_estimates : job->surveyed->estimates;
    int threads = per_core ? core->n_cpus : 1;
    double variance, delta = pmu_survey_evaluate(&core->survey, job->cpu->sibling, formula, values,
                                                 threads, &variance) /
                             threads;
    const struct pmu_problem *why = NULL;
    if (isnan(delta) && !pmu_formula_has_operands(formula, values))
        why = &pmu_starved;
    else if (isnan(delta))
        why = job->reading.work < PMU_LEAST_WORK ? &too_idle : &undefined;
    note_gap(job, pmu_counter_collector(counter), counter, why);
    if (why)
        return (struct pmu_value){PMU_MISSED, NAN};
    return (struct pmu_value){PMU_ESTIMATE, delta, variance};
}

static struct pmu_value assess_counter(struct assessment *job, int counter)
{
    const struct pmu_core_type_plan *type = job->cpu->type;
    const struct pmu_formula *formula = type->model->counters[counter].formula;
    enum pmu_collector collector = pmu_counter_collector(counter);
    if (type->expected[counter].state == PMU_MISSED)
        note_coverage(job, collector, 0);
    if (type->expected[counter].state != PMU_ESTIMATE)
        return type->expected[counter];

    bool per_core = type->model->per_core & PMU_BIT(collector), took_turns = false;
    const struct pmu_problem *problem = NULL;
    double coverage = 1;
    array_foreach (event, formula->events, formula->n_events) {
        int set = type->round.sets.places[*event].set;
        const struct pmu_problem *broken = job->session->broken_by[*event];
        problem = problem ?: obstacle(job, set, type->model->events[*event].code.on_core) ?: broken;
        coverage = fmin(coverage, job->surveyed->sets[set].coverage);
        took_turns |= job->surveyed->sets[set].by_turn;
    }
    if (problem || (per_core && job->core_problem)) {
        job->problems[collector] = problem ?: job->core_problem;
        return (struct pmu_value){PMU_ABSENT};
    }
    note_coverage(job, collector, coverage);
    struct pmu_value value = evaluate_counter(job, counter, per_core);
    if (!took_turns || !job->surveyed->interval.stopped_ns)
        return value;
    job->problems[collector] = &stopped;
    return (struct pmu_value){job->cpu->gaps[counter] < PMU_LONGEST_GAP ? PMU_ESTIMATE : PMU_ABSENT,
                              isnan(value.delta) ? 0 : value.delta, NAN, .is_partial = true};
}

static void assess_latency(struct assessment *job)
{
    const struct pmu_core_type_plan *type = job->cpu->type;
    if (!(type->collectors & PMU_BIT(PMU_LATENCY)) || type->plan.sampler_failures[PMU_LOAD_LATENCY])
        return;
    int group = 0;
    while (type->plan.groups[group].sampler != PMU_LOAD_LATENCY)
        group++;
    if (!pmu_may_sample(&type->request, &type->plan.groups[group], job->cpu->place.id))
        return;
    const struct pmu_sampler *sampler = job->counters->samplers[PMU_LOAD_LATENCY];
    const struct pmu_problem *problem = obstacle(job, group, true);
    if (!problem && job->counters->overflows.cause == PMU_OVERFLOWS_MISSING && !sampler->taken)
        problem = &no_samples;
    job->problems[PMU_LATENCY] = problem;
    if (problem)
        return;

    /* A sample stands for the inverse of its chance, and after a stop only for itself. */
    const struct pmu_surveyed_set *set = &job->surveyed->sets[group];
    bool ran = set->coverage > 0 && (set->has_estimates || set->running_ns > 0);
    double chance = job->surveyed->interval.stopped_ns ? 1 : set->coverage;
    job->reading.latency = &sampler->latency;
    job->reading.latency_scale = (struct pmu_value){
        ran ? PMU_ESTIMATE : PMU_MISSED, ran ? pmu_sampler_correction(sampler) / chance : 0};
    note_coverage(job, PMU_LATENCY, set->coverage);
    note_gap(job, PMU_LATENCY, type->model->n_counters, ran ? NULL : &pmu_starved);
}

/* Samples go to the profiler as they come, so each is weighed by the last interval's chance. */
static void rescale_samplers(const struct assessment *job)
{
    const struct pmu_plan *plan = &job->cpu->type->plan;
    for (int group = 0; group < plan->n_groups; group++) {
        int id = plan->groups[group].sampler;
        struct pmu_sampler *sampler = id < 0 ? NULL : job->counters->samplers[id];
        double chance = job->surveyed->sets[group].coverage;
        if (sampler && chance > 0 && !job->surveyed->interval.stopped_ns)
            sampler->scale = 1 / chance;
    }
}

static void report_cpu(struct assessment *job, int64_t span_ns, struct pmu_health_sum *sums)
{
    struct pmu_session *session = job->session;
    struct pmu_measured_cpu *cpu = job->cpu;
    struct pmu_sampler *const *samplers = job->counters->samplers;
    job->reading = (struct pmu_cpu_reading){
        &cpu->place,
        cpu->type->core_type,
        span_ns,
        session->values,
        job->problem ? 0 : job->surveyed->interval.span.work,
        .events = job->surveyed->estimates,
        .busy_seconds = job->counters->groups ? cpu->busy_seconds : NAN,
    };
    array_foreach (socket, session->sockets, session->n_sockets)
        if (socket->socket == cpu->place.socket)
            memcpy(job->reading.coverage, socket->coverage, sizeof(socket->coverage));
    judge_bounds(job);
    for (int i = 0; i < cpu->type->model->n_counters; i++)
        session->values[i] = assess_counter(job, i);
    assess_latency(job);
    rescale_samplers(job);
    for (int id = 0; id < PMU_SAMPLERS; id++) {
        job->reading.samples[id] = samplers[id] ? samplers[id]->taken : 0;
        job->reading.lost_samples[id] = samplers[id] ? samplers[id]->lost : 0;
    }
    session->options->observer.on_cpu(session->options->observer.context, &job->reading);
    for (int id = 0; id < PMU_SAMPLERS; id++)
        if (samplers[id])
            pmu_sampler_clear(samplers[id]);

    for (int collector = 0; collector < PMU_COLLECTORS; collector++)
        if (pmu_collectors[collector].scope == PMU_PER_CPU)
            pmu_health_sum_add(&sums[collector], cpu->place.id, job->counting[collector],
                               job->problems[collector] ?: &cpu->type->problems[collector]);
}

static void report_core(struct pmu_session *session, struct pmu_core *core, int64_t span_ns,
                        struct pmu_health_sum *sums)
{
    struct pmu_measured_cpu *cpus = pmu_session_cpus_of(session, core);
    const struct pmu_model *model = cpus->type->model;
    const struct pmu_problem *problem =
        core->n_cpus < cpus->place.threads ? &sibling_missing : NULL;
    struct assessment jobs[core->n_cpus];
    for (int i = 0; i < core->n_cpus; i++) {
        struct assessment *job = &jobs[i];
        *job = (struct assessment){session, &cpus[i], &core->cpus[i], &core->survey.cpus[i]};
        judge_cpu(job, span_ns);
        problem = problem ?: job->problem ?: job->hardware_problem;
        for (int event = 0; model->per_core && event < model->n_events; event++) {
            double *estimate = &session->core_estimates[event];
            double *observed = &session->core_observed[event];
            *estimate = (i ? *estimate : 0) + job->surveyed->estimates[event];
            *observed = (i ? *observed : 0) + job->surveyed->observed[event];
        }
        if (core->cpus[i].dead)
            pmu_session_look_at_online(session);
        session->died |= core->cpus[i].dead;
    }
    array_foreach (job, jobs, core->n_cpus) {
        job->core_problem = problem;
        if (cpuset_has(&session->online, job->cpu->place.id))
            report_cpu(job, span_ns, sums);
    }
}

static void measure_socket(struct pmu_session *session, struct pmu_socket_reading *reading,
                           int64_t span_ns, struct pmu_health_sum *sums)
{
    *reading = (struct pmu_socket_reading){reading->socket, reading->node, span_ns};
    for (int collector = 0; collector < PMU_COLLECTORS; collector++)
        reading->coverage[collector] = NAN;
    array_foreach (uncore, session->uncores, session->n_uncores) {
        bool counts;
        const struct pmu_problem *problem = pmu_uncore_read(uncore, reading, &counts);
        pmu_health_sum_add(&sums[uncore->collector], reading->socket, counts, problem);
        session->died |= uncore->died;
    }
}

static void note_busy(void *session, int id, double seconds)
{
    struct pmu_measured_cpu *cpu = pmu_session_cpu(session, id);
    if (cpu) {
        cpu->busy_seconds = isnan(cpu->busy_total) ? NAN : fmax(seconds - cpu->busy_total, 0);
        cpu->busy_total = seconds;
    }
}

static void note_busy_cpus(struct pmu_session *session)
{
    /* Should procfs fail once, the next difference would span two intervals. */
    const double unread = -1;
    array_foreach (cpu, session->cpus, session->n_cpus)
        cpu->busy_seconds = unread;
    pmu_busy_read(&session->options->paths, session->options->exclude_guests, note_busy, session);
    array_foreach (cpu, session->cpus, session->n_cpus)
        if (cpu->busy_seconds == unread)
            cpu->busy_seconds = cpu->busy_total = NAN;
}

/* ---- Interrupts in the next interval ---- */

/* The histogram is a node's, so its CPUs share the samples by their work. */
static void share_samples(const struct pmu_session *session)
{
    const struct pmu_options *options = session->options;
    double work[session->highest_node + 1];
    memset(work, 0, sizeof(work));
    array_foreach (cpu, session->cpus, session->n_cpus)
        work[cpu->place.node] += cpu->core->survey.cpus[cpu->sibling].interval.span.work;
    array_foreach (cpu, session->cpus, session->n_cpus) {
        struct pmu_sampler *sampler = cpu->core->cpus[cpu->sibling].samplers[PMU_LOAD_LATENCY];
        double share =
            cpu->core->survey.cpus[cpu->sibling].interval.span.work / work[cpu->place.node];
        if (sampler && !sampler->setup->sink && !isnan(share))
            sampler->rate = fmin(fmax(share * options->node_sample_rate, PMU_LEAST_SAMPLE_RATE),
                                 options->sample_rate);
    }
}

static void stay_clear_of_throttling(const struct pmu_session *session)
{
    long limit = -1;
    array_foreach (cpu, session->counters, session->n_cpus) {
        if (cpu->overflows.cause != PMU_OVERFLOWS_THROTTLED)
            continue;
        if (limit < 0)
            limit = file_read_number(PMU_LEAST_MAX_SAMPLE_RATE,
                                     "%s/sys/kernel/perf_event_max_sample_rate",
                                     session->options->paths.procfs);
        if (limit < PMU_LEAST_MAX_SAMPLE_RATE)
            cpu->overflows.throttled_ns = kernel_now_ns();
    }
}

/* ---- Health ---- */

static void finish_health(const struct pmu_session *session, const struct pmu_health_sum *sums,
                          struct pmu_health health[PMU_COLLECTORS])
{
    for (int i = 0; i < PMU_COLLECTORS; i++) {
        if (session->given_up[i].reason)
            health[i] = (struct pmu_health){false, session->given_up[i]};
        else if (pmu_collectors[i].scope == PMU_PER_SOCKET)
            pmu_health_sum_finish(&sums[i], "socket", true, &health[i]);
        else
            pmu_health_sum_finish(&sums[i], "CPU", !session->options->hide_cpus, &health[i]);
    }
}

static void expect_of_cpu(const struct pmu_session *session, const struct pmu_measured_cpu *cpu,
                          struct pmu_health_sum *sums)
{
    const struct pmu_core_type_plan *type = cpu->type;
    const struct pmu_cpu_counters *counters = &cpu->core->cpus[cpu->sibling];
    bool any_open = false;
    for (int i = 0; counters->groups && i < type->plan.n_groups; i++)
        any_open |= counters->groups[i] != NULL;
    for (int i = 0; i < PMU_COLLECTORS; i++) {
        bool planned = type->planned & PMU_BIT(i);
        bool halved = type->model->per_core & PMU_BIT(i) && cpu->core->n_cpus < cpu->place.threads;
        bool silent = i == PMU_LATENCY && counters->overflows.cause == PMU_OVERFLOWS_MISSING;
        const struct pmu_problem *problem = &type->problems[i];
        if (planned && (!any_open || counters->lacks_groups))
            problem = &session->open_problem;
        else if (planned && (halved || silent))
            problem = halved ? &sibling_missing : &no_samples;
        if (pmu_collectors[i].scope == PMU_PER_CPU)
            pmu_health_sum_add(&sums[i], cpu->place.id, planned && any_open && !halved && !silent,
                               problem);
    }
}

void pmu_expected_health(const struct pmu_session *session,
                         struct pmu_health health[PMU_COLLECTORS])
{
    struct pmu_health_sum sums[PMU_COLLECTORS] = {0};
    array_foreach (cpu, session->cpus, session->n_cpus)
        expect_of_cpu(session, cpu, sums);
    array_foreach (uncore, session->uncores, session->n_uncores) {
        array_foreach (socket, session->sockets, session->n_sockets) {
            bool counts;
            const struct pmu_problem *problem = pmu_uncore_expect(uncore, socket->socket, &counts);
            pmu_health_sum_add(&sums[uncore->collector], socket->socket, counts, problem);
        }
    }
    finish_health(session, sums, health);
}

void pmu_measure_from_now(struct pmu_session *session)
{
    struct pmu_health_sum ignored[PMU_COLLECTORS] = {0};
    note_busy_cpus(session);
    array_foreach (socket, session->sockets, session->n_sockets)
        measure_socket(session, socket, 1, ignored);
}

void pmu_measure(struct pmu_session *session, bool is_open, int64_t span_ns,
                 struct pmu_health health[PMU_COLLECTORS])
{
    const struct pmu_observer *observer = &session->options->observer;
    struct pmu_health_sum sums[PMU_COLLECTORS] = {0};
    array_foreach (socket, session->sockets, session->n_sockets) {
        measure_socket(session, socket, span_ns, sums);
        observer->on_socket(observer->context, socket);
    }
    note_busy_cpus(session);
    array_foreach (core, session->cores, is_open ? session->n_cores : 0)
        pmu_core_estimate(core, span_ns);
    array_foreach (type, session->types, is_open ? session->n_types : 0)
        judge_type(session, type);
    array_foreach (core, session->cores, session->n_cores)
        report_core(session, core, span_ns, sums);
    finish_health(session, sums, health);
    if (session->options->node_sample_rate)
        share_samples(session);
    stay_clear_of_throttling(session);
}

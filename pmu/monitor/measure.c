/* Ends an interval: turns a session's counts into readings for the observer, and into health. */
#include <math.h>

#include "pmu/machine/busy.h"
#include "pmu/monitor/session.h"

/* One CPU's interval on its way to the observer. */
struct assessment {
    struct pmu_session *session;
    struct pmu_cpu_counters *cpu;
    const struct pmu_cpu_interval *interval;
    const struct pmu_problem *core_problem; /* Why the core's sums are no good. */
    struct pmu_cpu_reading reading;
    bool counting[PMU_COLLECTORS];
    const struct pmu_problem *problems[PMU_COLLECTORS];
};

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

/* Why an event's counts can't be used, or NULL. */
static const struct pmu_problem *obstacle(const struct assessment *job,
                                          enum pmu_collector collector,
                                          const struct pmu_tally *tally, bool is_hardware)
{
    if (job->interval->dead)
        return &pmu_reopened;
    if (tally->span_ns <= 0)
        return &job->session->open_problem;
    return is_hardware && job->interval->implausible & PMU_BIT(collector) ? &pmu_implausible : NULL;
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

    bool per_core = type->model->per_core & PMU_BIT(collector), ran = true;
    double *const *values = per_core ? job->session->core_sums : job->interval->estimates;
    const struct pmu_problem *problem = NULL;
    double coverage = 1;
    for (int i = 0; !problem && i < formula->n_events; i++) {
        int event = formula->events[i];
        const struct pmu_tally *tally = &job->interval->tallies[event];
        problem = obstacle(job, collector, tally, type->model->events[event].code.on_core);
        coverage = problem ? 0 : fmin(coverage, tally->running_ns / tally->span_ns);
        ran &= !isnan(values[FOR_TOTALS][event]);
    }
    if (!problem && per_core)
        problem = job->core_problem;
    if (problem) {
        job->problems[collector] = problem;
        return (struct pmu_value){PMU_ABSENT};
    }
    note_coverage(job, collector, coverage);
    int threads = per_core ? job->cpu->siblings : 1;
    double operand = pmu_formula_evaluate(formula, values[FOR_RATIOS], threads) / threads;
    double delta = pmu_formula_evaluate(formula, values[FOR_TOTALS], threads) / threads;
    if (isnan(delta))
        problem = ran ? &pmu_undefined : &pmu_starved;
    note_gap(job, collector, counter, problem);
    return (struct pmu_value){problem ? PMU_MISSED : PMU_ESTIMATE, delta, operand};
}

static void assess_samplers(struct assessment *job)
{
    struct pmu_cpu_counters *cpu = job->cpu;
    for (int id = 0; id < PMU_SAMPLERS; id++) {
        job->reading.samples[id] = cpu->samplers[id] ? cpu->samplers[id]->taken : 0;
        job->reading.lost_samples[id] = cpu->samplers[id] ? cpu->samplers[id]->lost : 0;
    }
    if (!(cpu->type->collectors & PMU_BIT(PMU_LATENCY)) ||
        cpu->type->plan.sampler_failures[PMU_LOAD_LATENCY])
        return;
    const struct pmu_tally *tally = &job->interval->latency;
    job->problems[PMU_LATENCY] = obstacle(job, PMU_LATENCY, tally, true);
    if (job->problems[PMU_LATENCY])
        return;

    const struct pmu_sampler *sampler = cpu->samplers[PMU_LOAD_LATENCY];
    double activity = job->interval->activity;
    double scale = pmu_estimate(tally, pmu_is_mostly_idle(activity) ? 0 : activity, NULL);
    /* A turn that met little work would give its few samples too much weight. */
    scale = MIN(scale, 4 * tally->span_ns / tally->running_ns) * pmu_sampler_correction(sampler);
    bool ran = tally->running_ns > 0;
    job->reading.latency = &sampler->latency;
    job->reading.latency_scale = (struct pmu_value){ran ? PMU_ESTIMATE : PMU_MISSED, scale};
    note_coverage(job, PMU_LATENCY, tally->running_ns / tally->span_ns);
    note_gap(job, PMU_LATENCY, cpu->type->model->n_counters, ran ? NULL : &pmu_starved);
}

static void report_cpu(struct assessment *job, int64_t span_ns, struct pmu_health_sum *sums)
{
    struct pmu_session *session = job->session;
    struct pmu_cpu_counters *cpu = job->cpu;
    job->reading =
        (struct pmu_cpu_reading){&cpu->place, cpu->type->core_type, span_ns, session->values};
    for (int i = 0; i < session->n_sockets; i++)
        if (session->sockets[i].socket == cpu->place.socket)
            memcpy(job->reading.coverage, session->sockets[i].coverage,
                   sizeof(job->reading.coverage));
    for (int i = 0; i < cpu->type->model->n_counters; i++)
        session->values[i] = assess_counter(job, i);
    assess_samplers(job);
    session->options->observer.on_cpu(session->options->observer.context, &job->reading);
    for (int id = 0; id < PMU_SAMPLERS; id++)
        if (cpu->samplers[id])
            pmu_sampler_clear(cpu->samplers[id]);

    for (int collector = 0; collector < PMU_COLLECTORS; collector++)
        if (pmu_collectors[collector].scope == PMU_PER_CPU)
            pmu_health_sum_add(&sums[collector], cpu->place.id, job->counting[collector],
                               job->problems[collector] ?: &cpu->type->problems[collector]);
}

/* Sums the siblings' estimates for the formulas that describe a whole core. */
static const struct pmu_problem *sum_core(struct pmu_session *session,
                                          const struct pmu_cpu_counters *siblings)
{
    if (!siblings->type->model->per_core)
        return NULL;
    const struct pmu_problem *problem = NULL;
    for (int i = 0; i < siblings->siblings; i++) {
        const struct pmu_cpu_interval *interval = &session->intervals[i];
        if (interval->dead || interval->implausible & siblings->type->model->per_core)
            problem = interval->dead ? &pmu_reopened : &pmu_implausible;
        for (int purpose = 0; purpose < PMU_PURPOSES; purpose++) {
            double *sums = session->core_sums[purpose];
            for (int event = 0; event < siblings->type->model->n_events; event++)
                sums[event] = (i ? sums[event] : 0) + interval->estimates[purpose][event];
        }
    }
    return siblings->siblings < siblings->place.threads ? &pmu_sibling_missing : problem;
}

static void measure_core(struct pmu_session *session, struct pmu_cpu_counters *siblings,
                         int64_t span_ns, struct pmu_health_sum *sums)
{
    struct pmu_cpu_interval *intervals = session->intervals;
    pmu_core_estimate(siblings, span_ns, intervals);
    const struct pmu_problem *core_problem = sum_core(session, siblings);
    for (int i = 0; i < siblings->siblings; i++) {
        if (intervals[i].dead)
            pmu_session_look_at_online(session);
        session->died |= intervals[i].dead;
        if (intervals[i].starved)
            cpuset_add(&siblings->type->starved, siblings[i].place.id);
        if (cpuset_has(&session->online, siblings[i].place.id))
            report_cpu(&(struct assessment){session, &siblings[i], &intervals[i], core_problem},
                       span_ns, sums);
    }
}

static void measure_socket(struct pmu_session *session, struct pmu_socket_reading *reading,
                           int64_t span_ns, struct pmu_health_sum *sums)
{
    *reading = (struct pmu_socket_reading){reading->socket, reading->node, span_ns};
    for (int collector = 0; collector < PMU_COLLECTORS; collector++)
        reading->coverage[collector] = NAN;
    for (int i = 0; i < session->n_uncores; i++) {
        struct pmu_uncore *uncore = &session->uncores[i];
        pmu_uncore_read(uncore, reading, &sums[uncore->collector]);
        session->died |= uncore->died;
    }
}

static void note_busy(void *session, int id, double seconds)
{
    struct pmu_cpu_counters *cpu = pmu_session_cpu(session, id);
    if (cpu) {
        cpu->busy_seconds = fmax(seconds - cpu->busy_total, 0);
        cpu->busy_total = seconds;
    }
}

void pmu_session_note_busy(struct pmu_session *session)
{
    /* Should procfs fail once, the next difference would span two intervals. */
    array_foreach (cpu, session->cpus, session->n_cpus) {
        if (isnan(cpu->busy_seconds))
            cpu->busy_total = NAN;
        cpu->busy_seconds = NAN;
    }
    if (session->types[0].model->target.device)
        pmu_busy_read(&session->options->paths, note_busy, session);
}

void pmu_session_rewind(struct pmu_session *session)
{
    struct pmu_health_sum ignored[PMU_COLLECTORS] = {0};
    struct pmu_delta delta;
    array_foreach (cpu, session->cpus, session->n_cpus)
        for (int i = 0; cpu->groups && i < cpu->type->plan.n_groups; i++)
            if (cpu->groups[i] && pmu_turns_want(&cpu->type->turns, &cpu->type->plan, i))
                pmu_group_read(cpu->groups[i], &delta);
    for (int i = 0; i < session->n_sockets; i++)
        measure_socket(session, &session->sockets[i], 1, ignored);
}

void pmu_session_measure(struct pmu_session *session, int64_t span_ns,
                         struct pmu_health health[PMU_COLLECTORS])
{
    const struct pmu_observer *observer = &session->options->observer;
    struct pmu_health_sum sums[PMU_COLLECTORS] = {0};
    for (int i = 0; i < session->n_sockets; i++) {
        measure_socket(session, &session->sockets[i], span_ns, sums);
        observer->on_socket(observer->context, &session->sockets[i]);
    }
    pmu_session_note_busy(session);
    for (int i = 0; i < session->n_types; i++)
        session->types[i].starved = (struct cpuset){0};
    for (int i = 0; i < session->n_cpus; i += session->cpus[i].siblings)
        measure_core(session, &session->cpus[i], span_ns, sums);
    pmu_session_health(session, sums, health);
}

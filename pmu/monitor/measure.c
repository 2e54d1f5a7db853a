#include "pmu/monitor/measure.h"

#include <math.h>
#include <stdlib.h>

#include "pmu/monitor/scale.h"
#include "pmu/topology/busy.h"

struct pmu_workspace {
    struct pmu_value *values;        /* By counter. */
    double *core_sums[PMU_PURPOSES]; /* By event. */
    int n_harvests;
    struct pmu_harvest harvests[];
};

/* One CPU's interval on its way to the observer. */
struct assessment {
    struct pmu_rig *rig;
    struct pmu_unit *unit;
    const struct pmu_harvest *harvest;
    const struct pmu_problem *core_problem; /* Why the core's sums are no good. */
    struct pmu_cpu_reading reading;
    bool counting[PMU_COLLECTORS];
    const struct pmu_problem *problems[PMU_COLLECTORS];
};

/* One allocation, which belongs to the first. */
static bool new_estimates(double *estimates[PMU_PURPOSES], int events)
{
    estimates[0] = calloc((size_t)PMU_PURPOSES * events, sizeof(double));
    for (int purpose = 1; estimates[0] && purpose < PMU_PURPOSES; purpose++)
        estimates[purpose] = estimates[purpose - 1] + events;
    return estimates[0];
}

int pmu_workspace_new(const struct pmu_rig *rig, struct pmu_workspace **out, struct error *err)
{
    int threads = 1, events = 1, groups = 1;
    for (const struct pmu_unit *unit = rig->units; unit < rig->units + rig->n_units; unit++) {
        threads = MAX(threads, unit->siblings);
        events = MAX(events, unit->lane->model->n_events);
        groups = MAX(groups, unit->lane->plan.n_groups);
    }
    struct pmu_workspace *work = calloc(1, sizeof(*work) + threads * sizeof(work->harvests[0]));
    if (!work)
        return error_no_memory(err);
    work->values = calloc(CPU_COUNTERS + rig->options->n_custom, sizeof(*work->values));
    bool complete = new_estimates(work->core_sums, events) && work->values;
    while (work->n_harvests < threads) {
        struct pmu_harvest *harvest = &work->harvests[work->n_harvests++];
        harvest->deltas = calloc(groups, sizeof(*harvest->deltas));
        harvest->tallies = calloc(events, sizeof(*harvest->tallies));
        complete &=
            new_estimates(harvest->estimates, events) && harvest->deltas && harvest->tallies;
    }
    if (!complete) {
        pmu_workspace_free(work);
        return error_no_memory(err);
    }
    *out = work;
    return 0;
}

void pmu_workspace_free(struct pmu_workspace *work)
{
    if (!work)
        return;
    for (int i = 0; i < work->n_harvests; i++) {
        free(work->harvests[i].deltas);
        free(work->harvests[i].tallies);
        free(work->harvests[i].estimates[0]);
    }
    free(work->values);
    free(work->core_sums[0]);
    free(work);
}

/* Notes why a counter, or the latency, has no estimate; `why` is NULL if it has one. */
static void track_gap(struct assessment *job, enum pmu_collector collector, int index,
                      const struct pmu_problem *why)
{
    uint8_t *gap = &job->unit->gaps[index];
    *gap = why ? MIN(*gap + 1, PMU_LONGEST_GAP) : 0;
    if (*gap < PMU_LONGEST_GAP)
        job->counting[collector] = true;
    else
        job->problems[collector] = job->problems[collector] ?: why;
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
    if (job->harvest->dead)
        return &pmu_reopened;
    if (tally->span_ns <= 0)
        return &job->rig->open_problem;
    return is_hardware && job->harvest->implausible & PMU_BIT(collector) ? &pmu_implausible : NULL;
}

static struct pmu_value assess_counter(struct assessment *job, int counter)
{
    const struct pmu_lane *lane = job->unit->lane;
    const struct pmu_formula *formula = lane->model->counters[counter].formula;
    enum pmu_collector collector = pmu_counter_collector(counter);
    if (lane->outlook[counter].state == PMU_MISSED)
        note_coverage(job, collector, 0);
    if (lane->outlook[counter].state != PMU_ESTIMATE)
        return lane->outlook[counter];

    bool per_core = lane->model->per_core & PMU_BIT(collector), ran = true;
    double *const *values = per_core ? job->rig->workspace->core_sums : job->harvest->estimates;
    const struct pmu_problem *problem = NULL;
    double coverage = 1;
    for (int i = 0; !problem && i < formula->n_events; i++) {
        int event = formula->events[i];
        const struct pmu_tally *tally = &job->harvest->tallies[event];
        problem = obstacle(job, collector, tally, lane->model->events[event].code.on_core);
        coverage = problem ? 0 : fmin(coverage, tally->running_ns / tally->span_ns);
        ran &= !isnan(values[FOR_TOTALS][event]);
    }
    problem = problem ?: per_core ? job->core_problem : NULL;
    if (problem) {
        job->problems[collector] = problem;
        return (struct pmu_value){PMU_ABSENT};
    }
    note_coverage(job, collector, coverage);
    int threads = per_core ? job->unit->siblings : 1;
    double operand = pmu_formula_evaluate(formula, values[FOR_RATIOS], threads) / threads;
    double delta = pmu_formula_evaluate(formula, values[FOR_TOTALS], threads) / threads;
    track_gap(job, collector, counter, !ran ? &pmu_starved : isnan(delta) ? &pmu_undefined : NULL);
    return (struct pmu_value){isnan(delta) ? PMU_MISSED : PMU_ESTIMATE, delta, operand};
}

static void assess_samplers(struct assessment *job)
{
    struct pmu_unit *unit = job->unit;
    for (int id = 0; id < PMU_SAMPLERS; id++) {
        job->reading.samples[id] = unit->samplers[id] ? unit->samplers[id]->taken : 0;
        job->reading.lost_samples[id] = unit->samplers[id] ? unit->samplers[id]->lost : 0;
    }
    if (!(unit->lane->collectors & PMU_BIT(PMU_LATENCY)) ||
        unit->lane->plan.sampler_failures[PMU_LOAD_LATENCY])
        return;
    const struct pmu_tally *tally = &job->harvest->latency;
    job->problems[PMU_LATENCY] = obstacle(job, PMU_LATENCY, tally, true);
    if (job->problems[PMU_LATENCY])
        return;

    const struct pmu_sampler *sampler = unit->samplers[PMU_LOAD_LATENCY];
    double activity = job->harvest->activity;
    double scale = pmu_estimate(tally, pmu_is_mostly_idle(activity) ? 0 : activity, NULL);
    /* A turn that met little work would blow its few samples up. */
    scale = MIN(scale, 4 * tally->span_ns / tally->running_ns) * pmu_sampler_correction(sampler);
    bool ran = tally->running_ns > 0;
    job->reading.latency = &sampler->latency;
    job->reading.latency_scale = (struct pmu_value){ran ? PMU_ESTIMATE : PMU_MISSED, scale};
    note_coverage(job, PMU_LATENCY, tally->running_ns / tally->span_ns);
    track_gap(job, PMU_LATENCY, unit->lane->model->n_counters, ran ? NULL : &pmu_starved);
}

static void report_cpu(struct assessment *job, int64_t span_ns, struct pmu_verdict *verdicts)
{
    struct pmu_rig *rig = job->rig;
    struct pmu_unit *unit = job->unit;
    job->reading = (struct pmu_cpu_reading){&unit->cpu, unit->lane->core_type, span_ns,
                                            rig->workspace->values};
    for (int i = 0; i < rig->n_sockets; i++)
        if (rig->sockets[i].socket == unit->cpu.socket)
            memcpy(job->reading.coverage, rig->sockets[i].coverage, sizeof(job->reading.coverage));
    for (int i = 0; i < unit->lane->model->n_counters; i++)
        rig->workspace->values[i] = assess_counter(job, i);
    assess_samplers(job);
    rig->options->observer.on_cpu(rig->options->observer.context, &job->reading);
    for (int id = 0; id < PMU_SAMPLERS; id++)
        if (unit->samplers[id])
            pmu_sampler_clear(unit->samplers[id]);

    for (int collector = 0; collector <= PMU_LATENCY; collector++)
        pmu_verdict_note(&verdicts[collector], unit->cpu.id, job->counting[collector],
                         job->problems[collector] ?: &unit->lane->problems[collector]);
}

/* Sums the siblings' estimates for the formulas that describe a whole core. */
static const struct pmu_problem *sum_core(struct pmu_rig *rig, const struct pmu_unit *siblings)
{
    struct pmu_workspace *work = rig->workspace;
    if (!siblings->lane->model->per_core)
        return NULL;
    const struct pmu_problem *problem = NULL;
    for (int i = 0; i < siblings->siblings; i++) {
        const struct pmu_harvest *harvest = &work->harvests[i];
        if (harvest->dead || harvest->implausible & siblings->lane->model->per_core)
            problem = harvest->dead ? &pmu_reopened : &pmu_implausible;
        for (int purpose = 0; purpose < PMU_PURPOSES; purpose++) {
            double *sums = work->core_sums[purpose];
            for (int event = 0; event < siblings->lane->model->n_events; event++)
                sums[event] = (i ? sums[event] : 0) + harvest->estimates[purpose][event];
        }
    }
    return siblings->siblings < siblings->cpu.threads ? &pmu_sibling_missing : problem;
}

static void measure_core(struct pmu_rig *rig, struct pmu_unit *siblings, int64_t span_ns,
                         struct pmu_verdict *verdicts)
{
    struct pmu_harvest *harvests = rig->workspace->harvests;
    pmu_core_harvest(siblings, span_ns, harvests);
    const struct pmu_problem *core_problem = sum_core(rig, siblings);
    for (int i = 0; i < siblings->siblings; i++) {
        if (harvests[i].dead)
            pmu_rig_look_at_online(rig);
        rig->died |= harvests[i].dead;
        if (harvests[i].starved)
            cpuset_add(&siblings->lane->starved, siblings[i].cpu.id);
        if (cpuset_has(&rig->online, siblings[i].cpu.id))
            report_cpu(&(struct assessment){rig, &siblings[i], &harvests[i], core_problem}, span_ns,
                       verdicts);
    }
}

static void measure_socket(struct pmu_rig *rig, struct pmu_socket_reading *reading, int64_t span_ns,
                           struct pmu_verdict *verdicts)
{
    *reading = (struct pmu_socket_reading){reading->socket, reading->node, span_ns};
    for (int collector = 0; collector < PMU_COLLECTORS; collector++)
        reading->coverage[collector] = NAN;
    for (struct pmu_uncore *uncore = rig->uncores; uncore < rig->uncores + PMU_UNCORES; uncore++) {
        if (uncore->collector)
            pmu_uncore_read(uncore, reading, &verdicts[uncore->collector]);
        rig->died |= uncore->died;
    }
}

static void note_busy(void *rig, int cpu, double seconds)
{
    struct pmu_unit *unit = pmu_rig_unit(rig, cpu);
    if (unit) {
        unit->busy_seconds = fmax(seconds - unit->busy_total, 0);
        unit->busy_total = seconds;
    }
}

void pmu_rig_note_busy(struct pmu_rig *rig)
{
    /* Should procfs fail once, the next difference would span two intervals. */
    for (struct pmu_unit *unit = rig->units; unit < rig->units + rig->n_units; unit++) {
        unit->busy_total = isnan(unit->busy_seconds) ? NAN : unit->busy_total;
        unit->busy_seconds = NAN;
    }
    if (rig->lanes[0].model->site.device)
        pmu_busy_read(&rig->options->paths, note_busy, rig);
}

void pmu_rig_rewind(struct pmu_rig *rig)
{
    struct pmu_verdict ignored[PMU_COLLECTORS] = {0};
    struct pmu_delta delta;
    for (const struct pmu_unit *unit = rig->units; unit < rig->units + rig->n_units; unit++)
        for (int i = 0; unit->groups && i < unit->lane->plan.n_groups; i++)
            if (unit->groups[i] && pmu_turns_want(&unit->lane->turns, &unit->lane->plan, i))
                pmu_group_read(unit->groups[i], &delta);
    for (int i = 0; i < rig->n_sockets; i++)
        measure_socket(rig, &rig->sockets[i], 1, ignored);
}

static void conclude(const struct pmu_rig *rig, const struct pmu_verdict *verdicts,
                     struct pmu_health health[PMU_COLLECTORS])
{
    for (int collector = 0; collector < PMU_COLLECTORS; collector++) {
        if (collector > PMU_LATENCY)
            pmu_verdict_finish(&verdicts[collector], "socket", true, &health[collector]);
        else
            pmu_verdict_finish(&verdicts[collector], "CPU", !rig->options->hide_cpus,
                               &health[collector]);
        if (rig->given_up[collector].reason)
            health[collector] = (struct pmu_health){false, rig->given_up[collector]};
    }
    health[PMU_HOTSPOTS].up = rig->collectors & PMU_BIT(PMU_HOTSPOTS);
}

void pmu_rig_measure(struct pmu_rig *rig, int64_t span_ns, struct pmu_health health[PMU_COLLECTORS])
{
    const struct pmu_observer *observer = &rig->options->observer;
    struct pmu_verdict verdicts[PMU_COLLECTORS] = {0};
    for (int i = 0; i < rig->n_sockets; i++) {
        measure_socket(rig, &rig->sockets[i], span_ns, verdicts);
        observer->on_socket(observer->context, &rig->sockets[i]);
    }
    pmu_rig_note_busy(rig);
    for (int i = 0; i < rig->n_lanes; i++)
        rig->lanes[i].starved = (struct cpuset){0};
    for (int i = 0; i < rig->n_units; i += rig->units[i].siblings)
        measure_core(rig, &rig->units[i], span_ns, verdicts);
    conclude(rig, verdicts, health);
}

static void foretell_cpu(const struct pmu_rig *rig, const struct pmu_unit *unit,
                         struct pmu_verdict *verdicts)
{
    const struct pmu_lane *lane = unit->lane;
    bool all_open = unit->groups, any_open = false;
    for (int i = 0; unit->groups && i < lane->plan.n_groups; i++) {
        all_open &= unit->groups[i] != NULL;
        any_open |= unit->groups[i] != NULL;
    }
    for (int collector = 0; collector <= PMU_LATENCY; collector++) {
        bool is_planned = lane->planned & PMU_BIT(collector);
        bool halved =
            lane->model->per_core & PMU_BIT(collector) && unit->siblings < unit->cpu.threads;
        const struct pmu_problem *problem = !is_planned ? &lane->problems[collector]
                                            : !all_open ? &rig->open_problem
                                            : halved    ? &pmu_sibling_missing
                                                        : &lane->problems[collector];
        pmu_verdict_note(&verdicts[collector], unit->cpu.id, is_planned && any_open && !halved,
                         problem);
    }
}

void pmu_rig_foretell(const struct pmu_rig *rig, struct pmu_health health[PMU_COLLECTORS])
{
    struct pmu_verdict verdicts[PMU_COLLECTORS] = {0};
    for (int i = 0; i < rig->n_units; i++)
        foretell_cpu(rig, &rig->units[i], verdicts);
    for (const struct pmu_uncore *uncore = rig->uncores; uncore < rig->uncores + PMU_UNCORES;
         uncore++)
        if (uncore->collector)
            pmu_verdict_note(&verdicts[uncore->collector], 0, !uncore->problem.reason,
                             uncore->problem.reason ? &uncore->problem : &uncore->bad_entry);
    conclude(rig, verdicts, health);
}

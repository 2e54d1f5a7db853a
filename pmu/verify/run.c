#include "pmu/verify/run.h"

#include <math.h>

#include "pmu/machine/kernel.h"

/* A chase through DRAM has few loads, of which Intel's hardware tags only some. IBS picks from all
 * operations, at a period that is meant for a CPU which retires fifty times as many. */
static const double dense_rate = 3000, dense_ibs_rate = 50000;

/* More than any plan has, so that each group has a turn in the interval that is kept. */
enum { TURNS_PER_INTERVAL = 32 };

static double estimate(const struct pmu_value *value)
{
    return pmu_whole_estimate(*value);
}

static void take_latency(struct pmu_run *run, const struct pmu_model *model,
                         const struct pmu_cpu_reading *reading)
{
    if (!reading->latency || reading->latency_scale.state != PMU_ESTIMATE)
        return;
    double loads = 0, cycles = 0;
    for (int source = 0; source < PMU_SOURCES; source++) {
        if (source == SOURCE_L1D || source == SOURCE_FILL_BUFFER)
            continue;
        loads += pmu_latency_count(&reading->latency->sources[source]);
        cycles += reading->latency->sources[source].cycles;
    }
    run->latency_samples = (double)reading->samples[PMU_LOAD_LATENCY];
    if (model->samplers[PMU_LOAD_LATENCY].ibs)
        run->latency_samples /= CHASE_OPERATIONS;
    run->mean_latency = loads ? cycles / loads : 0;
}

/* The monitor withholds all counters of an impossible result. Their values tell which is wrong. */
static void take_withheld(struct pmu_run *run, const struct pmu_model *model, const double *events)
{
    for (int i = 0; i < CPU_COUNTERS; i++) {
        const struct pmu_formula *formula = model->counters[i].formula;
        bool needs_siblings = model->per_core & PMU_BIT(pmu_counter_collector(i));
        if (!isnan(run->counters[i]) || !formula || needs_siblings)
            continue;
        run->counters[i] = pmu_formula_evaluate(formula, events, 1);
        run->withheld[i] = !isnan(run->counters[i]);
    }
}

/* The reasons are known only after the readings. Any other makes the values worthless. */
static void keep_only_implausible(struct pmu_run *run)
{
    for (int i = 0; i < CPU_COUNTERS; i++) {
        if (run->withheld[i] && run->problems[pmu_counter_collector(i)].reason != PMU_IMPLAUSIBLE) {
            run->withheld[i] = false;
            run->counters[i] = NAN;
        }
    }
}

static void take_events(struct pmu_run *run, const struct pmu_model *model, const double *counts)
{
    for (int i = 0; i < model->idle_event && run->n_events < PMU_RUN_MAX_EVENTS; i++) {
        if (isnan(counts[i]))
            continue;
        struct pmu_run_event *event = &run->events[run->n_events++];
        snprintf(event->name, sizeof(event->name), "%s", model->events[i].name);
        event->count = counts[i];
    }
}

bool pmu_runner_core_type(const struct pmu_runner *runner, int cpu, struct pmu_core_type_view *out)
{
    for (int i = 0; pmu_monitor_core_type(runner->monitor, i, out); i++)
        if (cpuset_has(&out->core->cpus, cpu))
            return true;
    return false;
}

static void on_cpu(void *context, const struct pmu_cpu_reading *reading)
{
    struct pmu_runner *runner = context;
    struct pmu_run *run = runner->run;
    struct pmu_core_type_view type;
    if (!runner->keeping || reading->cpu->id != run->placement.cpu.id ||
        !pmu_runner_core_type(runner, reading->cpu->id, &type))
        return;
    for (int i = 0; i < CPU_COUNTERS; i++) {
        run->counters[i] = estimate(&reading->counters[i]);
        run->absent[i] = reading->counters[i].state == PMU_ABSENT;
    }
    memcpy(run->coverage, reading->coverage, sizeof(run->coverage));
    run->turns = type.turns;
    if (run->program == PROGRAM_SAMPLED_CHASE)
        take_latency(run, type.model, reading);
    take_withheld(run, type.model, reading->events);
    take_events(run, type.model, reading->events);
}

static void on_sample(void *context, enum pmu_sampler_id id, int cpu,
                      const struct pmu_sample *sample)
{
    struct pmu_runner *runner = context;
    if (!runner->keeping || id != PMU_CONTENTION)
        return;
    struct pmu_run *run = runner->run;
    uint64_t offset = sample->address - runner->progress.memory;
    run->contention_samples++;
    run->samples_at_counters +=
        offset == (cpu == run->placement.cpu.id ? PMU_OWN_COUNTER : PMU_PARTNERS_COUNTER);
    if (offset >= PMU_CACHE_LINE_BYTES)
        return;
    struct pmu_offset_use *use = &run->uses[offset];
    use->thread = use->samples++ ? use->thread : sample->tid;
    use->of_thread += use->thread == sample->tid;
    use->is_written |= pmu_sample_writes(sample);
}

/* All sockets, because the firmware may spread a node over them. */
static void on_socket(void *context, const struct pmu_socket_reading *reading)
{
    struct pmu_runner *runner = context;
    for (int i = 0; runner->keeping && i < SOCKET_COUNTERS; i++)
        runner->run->socket_counters[i] += estimate(&reading->counters[i]);
}

static void take_progress(struct pmu_run *run, struct pmu_progress from, struct pmu_progress to)
{
    /* Groups without turns were read just before the steps. Turns had ended a moment earlier. */
    double ns = (double)MAX(to.at_ns - from.at_ns, 1), scale = run->turns ? run->ns / ns : 1;
    run->skew = fabs(ns / run->ns - 1);
    run->steps = (double)(to.steps - from.steps) * scale;
    run->reference_ticks = (double)(to.reference_ticks - from.reference_ticks) * scale;
    run->ns = ns * scale;
    run->cpu_share = (double)(to.cpu_ns - from.cpu_ns) / ns;
    if (pmu_programs[run->program].partner)
        run->cpu_share =
            fmin(run->cpu_share, (double)(to.partner_cpu_ns - from.partner_cpu_ns) / ns);
}

static void take_busy(struct pmu_run *run, const struct pmu_busy_times *from,
                      const struct pmu_busy_times *to)
{
    for (int cpu = 0; cpu < CPUSET_SIZE; cpu++) {
        double share = fmax(to->seconds[cpu] - from->seconds[cpu], 0) * NS_PER_SECOND / run->ns;
        if (cpu == run->placement.cpu.id)
            continue;
        run->other_cpus += share;
        if (cpuset_has(&run->placement.core, cpu))
            run->sibling_share += share;
    }
}

static void end_run(struct pmu_runner *runner, int64_t length_ns)
{
    struct pmu_run *run = runner->run;
    struct pmu_busy_times busy;
    run->ns = (double)length_ns;
    take_progress(run, runner->progress, pmu_worker_progress(runner->worker));
    pmu_busy_times_read(&runner->options->paths, &busy);
    take_busy(run, &runner->busy, &busy);
    for (int i = 0; i < PMU_COLLECTORS; i++)
        run->problems[i] = pmu_monitor_health(runner->monitor)[i].problem;
    struct pmu_core_type_view type;
    if (run->program == PROGRAM_FALSE_SHARING &&
        pmu_runner_core_type(runner, run->placement.cpu.id, &type))
        pmu_plan_samples(type.plan, type.model, PMU_CONTENTION, &run->problems[PMU_LATENCY]);
    keep_only_implausible(run);
    runner->run = NULL;
    runner->keeping = false;
}

static void on_interval(void *context, int64_t end_ns, int64_t length_ns)
{
    struct pmu_runner *runner = context;
    if (runner->keeping) {
        end_run(runner, length_ns);
    } else if (end_ns >= runner->warm_ns) {
        runner->keeping = true;
        runner->progress = pmu_worker_progress(runner->worker);
        pmu_busy_times_read(&runner->options->paths, &runner->busy);
    }
}

static void ignore_change(void *context, const char *news)
{
    (void)context, (void)news;
}

static int open_monitor(struct pmu_runner *runner, struct pmu_options options, int *bad_custom,
                        struct error *err)
{
    for (int i = 0; i < PMU_COLLECTORS; i++)
        if (pmu_collectors[i].scope == PMU_BY_CLIENT)
            options.collectors &= ~PMU_BIT(i);
    options.interval_ns = runner->interval_ns;
    options.slice_ns = MIN(options.slice_ns, options.interval_ns / TURNS_PER_INTERVAL);
    options.slice_may_grow = false;
    options.keeps_plan = true;
    options.observer =
        (struct pmu_observer){runner, on_cpu, on_socket, on_interval, ignore_change, on_sample};
    pmu_runner_close(runner);
    return pmu_monitor_new(&options, &runner->monitor, bad_custom, err);
}

int pmu_runner_open(struct pmu_runner *runner, const struct cpuset *cpus, int *bad_custom,
                    struct error *err)
{
    struct pmu_options options = *runner->options;
    options.cpus = (struct cpuset){0};
    cpuset_foreach (cpu, cpus)
        if (cpuset_has(&runner->options->cpus, cpu))
            cpuset_add(&options.cpus, cpu);
    return open_monitor(runner, options, bad_custom, err);
}

/* The sibling is left out, because another program there would get too many interrupts. */
int pmu_runner_open_sampling(struct pmu_runner *runner, const struct pmu_run *run, bool ibs,
                             struct error *err)
{
    const unsigned every_load = 3;
    struct pmu_options options = *runner->options;
    options.cpus = (struct cpuset){0};
    cpuset_add(&options.cpus, run->placement.cpu.id);
    options.collectors &= PMU_BIT(PMU_CORE) | PMU_BIT(PMU_LATENCY);
    options.latency_threshold = every_load;
    options.sample_rate = ibs ? dense_ibs_rate : dense_rate;
    if (run->program == PROGRAM_FALSE_SHARING) {
        cpuset_add(&options.cpus, run->placement.partner_cpu);
        options.samplers = PMU_BIT(PMU_CONTENTION);
        options.sample_rate = dense_rate;
    }
    return open_monitor(runner, options, &(int){0}, err);
}

void pmu_runner_close(struct pmu_runner *runner)
{
    pmu_monitor_free(runner->monitor);
    runner->monitor = NULL;
    runner->started = false;
}

static void count(struct pmu_runner *runner, struct pmu_run *run)
{
    for (int i = 0; i < CPU_COUNTERS; i++)
        run->counters[i] = NAN;
    for (int i = 0; i < PMU_COLLECTORS; i++)
        run->coverage[i] = NAN;
    run->latency_samples = run->mean_latency = NAN;

    runner->run = run;
    runner->warm_ns = kernel_now_ns() + runner->interval_ns / 2;
    if (!runner->started)
        pmu_monitor_start(runner->monitor, 2 * runner->interval_ns / 3);
    runner->started = true;
    while (runner->run) {
        pmu_monitor_wait(runner->monitor, INT64_MAX);
        pmu_monitor_step(runner->monitor);
    }
}

void pmu_runner_measure(struct pmu_runner *runner, struct pmu_run *run, int64_t deadline_ns)
{
    const struct pmu_placement *placement = &run->placement;
    struct pmu_job job = {
        .program = run->program,
        .cpu = placement->cpu.id,
        .partner_cpu = placement->partner_cpu,
        .core = placement->core,
        .bytes = run->bytes,
        .node = pmu_programs[run->program].remote ? placement->remote_node : placement->cpu.node,
        .deadline_ns = deadline_ns,
    };
    if (pmu_worker_start(runner->worker, &job, &run->obstacle) < 0)
        return;
    count(runner, run);
    pmu_worker_stop(runner->worker);
    run->share_on_node = placement->only_node ? 1 : pmu_worker_share_on_node(runner->worker);
}

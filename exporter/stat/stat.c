#include "exporter/stat/stat.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "exporter/health_log.h"
#include "exporter/metrics/totals.h"
#include "exporter/publisher.h"
#include "exporter/service.h"
#include "exporter/stat/child.h"
#include "exporter/stat/report.h"
#include "pmu/base/clock.h"
#include "pmu/command/meter.h"

struct measurement {
    const struct config *config;
    json_object *baseline;
    struct pmu_catalog *catalog;
    struct pmu_meter *meter;
    struct hotspots *hotspots;
    struct pmu_health sampling; /* Of the hotspots. */
    struct child child;
    struct stat_runs runs;
    struct totals totals;
    struct gauges gauges;
};

static void on_cpu(void *totals, const struct pmu_cpu_reading *reading)
{
    totals_add_cpu(totals, reading);
}

static int open_meter(struct measurement *job, bool *is_usage, struct error *err)
{
    const struct config *config = job->config;
    struct pmu_options options = {
        .paths = config->paths,
        .catalog = job->catalog,
        .exclude_guests = config->exclude_guests,
        .collectors = config->collectors & ~PMU_BIT(PMU_HOTSPOTS),
        .custom_specs = config->event_specs.items,
        .n_custom = (int)config->event_specs.count,
        .interval_ns = config->interval_ns,
        .slice_ns = config->slice_ns,
        .observer = {&job->totals, on_cpu},
    };
    int bad_event = -1, rc = pmu_meter_new(&options, &job->meter, &bad_event, err);
    *is_usage = bad_event >= 0;
    if (*is_usage)
        publisher_name_event(config, bad_event, err);
    return rc;
}

/* A failure costs only the hotspots. */
static void start_hotspots(struct measurement *job)
{
    struct pmu_profiler_options options = {.of_children = true,
                                           .in_user_mode = pmu_meter_is_user_mode(job->meter)};
    struct error *err = &job->sampling.problem.error;
    int rc = hotspots_start(&job->config->paths, false, options, (struct pmu_archive_options){0},
                            &job->hotspots, err);
    rc = rc ?: hotspots_watch_children(job->hotspots, true, err);
    job->sampling.up = !rc;
    job->sampling.problem.reason = rc ? pmu_open_reason(rc) : PMU_FINE;
}

/* Whatever can be wrong with the flags shows before the command runs. */
static int prepare(struct measurement *job, FILE **output, bool *is_usage, struct error *err)
{
    const struct config *config = job->config;
    int rc = config->baseline ? stat_read_baseline(config->baseline, &job->baseline, err) : 0;
    rc = rc ?: publisher_load_catalog(config, &job->catalog, err);
    *is_usage = rc < 0;
    rc = rc ?: open_meter(job, is_usage, err);
    if (rc < 0)
        return rc;
    /* It may be the baseline, which must outlast a command that doesn't start. */
    if (config->output && !(*output = fopen(config->output, "ae"))) {
        *is_usage = true;
        return error_system(err, errno, NULL, "--output=%.200s", config->output);
    }
    job->runs.meter = job->meter;
    if (config->collectors & PMU_BIT(PMU_HOTSPOTS))
        start_hotspots(job);
    return 0;
}

static int run_once(struct measurement *job, struct error *err)
{
    struct child *child = &job->child;
    int rc = child_fork(child, err);
    if (!rc && (rc = pmu_meter_attach(job->meter, child->pid, err)) < 0)
        child_cancel(child);
    if (rc < 0) {
        child->status = W_EXITCODE(EXIT_FAILURE, 0);
        return rc;
    }
    int64_t start_ns = clock_ns(CLOCK_MONOTONIC);
    if ((rc = child_release(child, err)) < 0)
        return rc;
    for (;;) {
        int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
        int64_t turn_ns = pmu_meter_turn_ns(job->meter, now_ns - start_ns);
        if (child_wait(child, now_ns + MIN(turn_ns, INT64_MAX - now_ns)))
            break;
        pmu_meter_next_turn(job->meter);
    }
    double elapsed_ns = (double)(clock_ns(CLOCK_MONOTONIC) - start_ns);
    /* One that was cut short would spoil the mean of the others. */
    bool counts = !job->runs.elapsed.all.runs || !(child->status || child->was_signalled);
    double cpu_ns = (double)pmu_meter_detach(job->meter, counts, child->cpu_ns);
    if (counts) {
        pmu_mean_add(&job->runs.elapsed, 1, elapsed_ns / NS_PER_SECOND, 0);
        pmu_mean_add(&job->runs.cpu, 1, cpu_ns / NS_PER_SECOND, 0);
    }
    return 0;
}

/* The mean run is the one interval of a host whose CPUs are the types of core. */
static struct snapshot *make_snapshot(struct measurement *job)
{
    int64_t span_ns = (int64_t)(pmu_mean_value(&job->runs.elapsed).delta * NS_PER_SECOND);
    struct pmu_health health[PMU_COLLECTORS];
    pmu_meter_report(job->meter, span_ns, health);
    health[PMU_HOTSPOTS] = job->sampling;
    array_foreach (each, health, PMU_COLLECTORS)
        health_name_flags(&each->problem);
    totals_end_interval(&job->totals, span_ns);

    struct status_machine machine = {.has_several_nodes = pmu_meter_has_several_nodes(job->meter)};
    machine.n_types = pmu_meter_core_types(job->meter, machine.types);
    struct status *status = status_of_machine(job->config, &machine, health);
    struct snapshot *snapshot = NULL;
    job->gauges.members = members_new(job->config);
    if (status && job->gauges.members &&
        !gauges_compile(&job->gauges, job->totals.counted, &(struct error){0}))
        snapshot = snapshot_new(
            (struct snapshot_sources){job->config, &job->totals, &job->gauges, status});
    status_release(status);
    return snapshot;
}

/* As with /dev/stdout. The file may then hold what the command wrote. */
static bool is_standard_output(FILE *output)
{
    struct stat ours, standard;
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        if (!fstat(fileno(output), &ours) && !fstat(fd, &standard) &&
            ours.st_dev == standard.st_dev && ours.st_ino == standard.st_ino)
            return true;
    return false;
}

static int write_report(struct measurement *job, FILE *output, struct error *err)
{
    if (job->hotspots)
        hotspots_watch_children(job->hotspots, false, err); /* Its helpers are children too. */
    AUTO(snapshot_cleanup) struct snapshot *snapshot = make_snapshot(job);
    AUTO(json_release)
    json_object *document =
        snapshot ? stat_document(snapshot, &job->runs, job->sampling.up ? job->hotspots : NULL)
                 : NULL;
    if (!document || (job->baseline &&
                      json_object_object_add(document, "baseline", json_object_get(job->baseline))))
        return error_no_memory(err);
    AUTO(buffer_free) struct buffer text = {0};
    if (job->config->format == ONCE_JSON) {
        buffer_json_text(&text,
                         json_object_to_json_string_ext(document, JSON_C_TO_STRING_NOSLASHESCAPE));
        buffer_puts(&text, "\n");
    } else {
        stat_write_table(snapshot, document, &text);
    }
    if (text.failed)
        return error_no_memory(err);
    /* A pipe or a device can't be emptied, and needn't be. */
    if ((!is_standard_output(output) && ftruncate(fileno(output), 0) < 0 && errno != EINVAL) ||
        fputs(buffer_text(&text), output) < 0 || fflush(output))
        return error_system(err, errno, NULL, "cannot write the report");
    return 0;
}

static void free_measurement(struct measurement *job)
{
    hotspots_stop(job->hotspots);
    pmu_meter_free(job->meter);
    pmu_catalog_free(job->catalog);
    json_object_put(job->baseline);
    totals_free(&job->totals);
    gauges_free(&job->gauges);
    free((void *)job->gauges.members);
}

int stat_run(const struct config *config)
{
    struct measurement job = {config,
                              .totals.n_counters = CPU_COUNTERS + (int)config->event_specs.count};
    child_init(&job.child, config->program);
    FILE *output = stderr;
    struct error err;
    bool is_usage;
    if (prepare(&job, &output, &is_usage, &err) < 0) {
        if (is_usage)
            log_usage_error(&err);
        else
            log_error(LOG_LEVEL_ERROR, "cannot start", &err);
        free_measurement(&job);
        return is_usage ? EXIT_USAGE : EXIT_FAILURE;
    }
    int rc;
    do
        rc = run_once(&job, &err);
    while (!rc && !job.child.status && !job.child.was_signalled &&
           job.runs.elapsed.all.runs < (int)config->repeat);
    if (rc < 0)
        log_error(LOG_LEVEL_ERROR, "stat", &err);
    job.runs.exit_status = child_exit_status(&job.child);
    signal(SIGPIPE, SIG_IGN);
    if (job.runs.elapsed.all.runs && write_report(&job, output, &err) < 0) {
        log_error(LOG_LEVEL_ERROR, "stat", &err);
        job.child.status = job.child.status ?: W_EXITCODE(EXIT_FAILURE, 0);
    }
    if (output != stderr)
        fclose(output);
    free_measurement(&job);
    log_flush();
    return child_mirror_status(&job.child);
}

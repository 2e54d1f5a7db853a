#include "exporter/collector.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#include "exporter/budget.h"
#include "exporter/health_log.h"
#include "exporter/hotspots_link.h"
#include "exporter/warnings.h"
#include "pmu/base/kernel.h"

struct collector {
    const struct config *config;
    struct pmu_catalog *catalog;
    struct pmu_monitor *monitor;
    struct hotspots_link hotspots;
    struct ledger ledger;
    uint64_t serial;
    _Atomic int64_t deadline_ns;

    pthread_mutex_t lock; /* Over swapping these two, and over other threads' taking them. */
    struct snapshot *snapshot;
    struct status *status;
};

static void on_cpu(void *context, const struct pmu_cpu_reading *reading)
{
    ledger_add_cpu(&((struct collector *)context)->ledger, reading);
}

static void on_socket(void *context, const struct pmu_socket_reading *reading)
{
    ledger_add_socket(&((struct collector *)context)->ledger, reading);
}

static void on_change(void *context, const char *news)
{
    (void)context;
    log_message(LOG_LEVEL_INFO, "%s", news);
}

static void on_sample(void *context, enum pmu_sampler_id id, int cpu,
                      const struct pmu_sample *sample)
{
    hotspots_add_sample(((struct collector *)context)->hotspots.hotspots, id, cpu, sample);
}

static const struct pmu_health *health_of(const struct collector *collector, int which)
{
    return which == PMU_HOTSPOTS ? &collector->hotspots.health
                                 : &pmu_monitor_health(collector->monitor)[which];
}

static bool is_current(const struct collector *collector, const struct status *status)
{
    bool current = status && status->generation == pmu_monitor_generation(collector->monitor);
    for (int i = 0; current && i < PMU_COLLECTORS; i++) {
        const struct pmu_health *then = &status->health[i], *now = health_of(collector, i);
        current =
            then->up == now->up && then->problem.reason == now->problem.reason &&
            (!now->problem.reason || !strcmp(then->problem.error.text, now->problem.error.text));
    }
    return current;
}

/* Returns a reference to the status as it is now, or NULL if memory is short. */
static struct status *current_status(struct collector *collector)
{
    hotspots_link_update(&collector->hotspots, collector->monitor);
    if (is_current(collector, collector->status))
        return status_retain(collector->status);
    struct pmu_health health[PMU_COLLECTORS];
    for (int i = 0; i < PMU_COLLECTORS; i++)
        health[i] = *health_of(collector, i);
    return status_new(collector->config, collector->monitor, health);
}

/* Takes both references. */
static void publish(struct collector *collector, struct snapshot *snapshot, struct status *status)
{
    pthread_mutex_lock(&collector->lock);
    struct snapshot *old_snapshot = collector->snapshot;
    struct status *old_status = collector->status;
    collector->snapshot = snapshot;
    collector->status = status;
    pthread_mutex_unlock(&collector->lock);
    if (old_status && status != old_status)
        health_log_changes(collector->config->collectors, old_status->health, status->health);
    snapshot_release(old_snapshot);
    status_release(old_status);
}

static bool lacks_descriptors(const struct collector *collector)
{
    for (int i = 0; i < PMU_COLLECTORS; i++)
        if (health_of(collector, i)->problem.reason == PMU_DESCRIPTORS)
            return true;
    return false;
}

static void on_interval(void *context, int64_t end_ns, int64_t length_ns)
{
    struct collector *collector = context;
    struct timespec date;
    clock_gettime(CLOCK_REALTIME, &date);
    int64_t unix_ns = date.tv_sec * NS_PER_SECOND + date.tv_nsec - (kernel_now_ns() - end_ns);

    ledger_end_interval(&collector->ledger, length_ns);
    struct status *status = current_status(collector);
    struct snapshot *snapshot = status ? snapshot_new(collector->config, &collector->ledger, status,
                                                      collector->hotspots.hotspots)
                                       : NULL;
    ledger_begin_interval(&collector->ledger);
    if (!snapshot) {
        status_release(status);
        log_message(LOG_LEVEL_ERROR, "out of memory: the last snapshot stays");
        return;
    }
    snapshot->serial = ++collector->serial;
    snapshot->timestamp = (double)unix_ns / NS_PER_SECOND;
    publish(collector, snapshot, status);
    if (lacks_descriptors(collector)) /* Someone may have raised the limit. */
        pmu_monitor_set_descriptors(collector->monitor, budget_claim().counters);
}

static void name_event(const struct config *config, int index, struct error *err)
{
    error_prefix(err, 0, "--event=%.60s=%.100s", config->event_names.items[index],
                 config->event_specs.items[index]);
}

static int open_monitor(struct collector *collector, bool *is_usage, struct error *err)
{
    const struct config *config = collector->config;
    struct pmu_options options = {
        .paths = config->paths,
        .catalog = collector->catalog,
        .cpus = config->cpus,
        .collectors = config->collectors,
        .custom_specs = config->event_specs.items,
        .n_custom = (int)config->event_specs.count,
        .interval_ns = config->interval_ns,
        .slice_ns = config->slice_ns,
        .slice_may_grow = !config->slice_given,
        .latency_threshold = config->latency_threshold,
        .sample_rate = config->latency_rate,
        .hide_cpus = config->hide_cpu_activity,
        .descriptors = budget_claim().counters,
        .hotspots_descriptors = hotspots_descriptors,
        .limit_for = budget_limit_for,
        .observer = {collector, on_cpu, on_socket, on_interval, on_change, on_sample},
    };
    int bad_event = -1;
    int rc = pmu_monitor_new(&options, &collector->monitor, &bad_event, err);
    *is_usage = bad_event >= 0;
    if (*is_usage)
        name_event(config, bad_event, err);
    return rc;
}

static int load_catalog(const struct config *config, struct pmu_catalog **out, struct error *err)
{
    int rc = pmu_catalog_load(config->catalogs.items, config->catalogs.count, out, err);
    return rc < 0 ? error_prefix(err, rc, "--catalog") : 0;
}

int collector_new(const struct config *config, struct collector **out, bool *is_usage,
                  struct error *err)
{
    *is_usage = false;
    struct collector *collector = calloc(1, sizeof(*collector));
    if (!collector)
        return error_no_memory(err);
    collector->config = config;
    collector->ledger.n_counters = CPU_COUNTERS + (int)config->event_specs.count;
    pthread_mutex_init(&collector->lock, NULL);

    warn_of_flags(config);
    int rc = load_catalog(config, &collector->catalog, err);
    *is_usage = rc < 0 && rc != -ENOMEM;
    rc = rc ?: open_monitor(collector, is_usage, err);
    if (!rc)
        warn_of_catalogs(config, collector->catalog, collector->monitor);
    rc = rc ?: hotspots_link_start(&collector->hotspots, config, err);
    if (!rc && !(collector->status = current_status(collector)))
        rc = error_no_memory(err);
    if (rc < 0)
        collector_free(collector);
    else
        *out = collector;
    return rc;
}

void collector_free(struct collector *collector)
{
    if (!collector)
        return;
    pmu_monitor_free(collector->monitor);
    hotspots_stop(collector->hotspots.hotspots);
    pmu_catalog_free(collector->catalog);
    ledger_free(&collector->ledger);
    snapshot_release(collector->snapshot);
    status_release(collector->status);
    pthread_mutex_destroy(&collector->lock);
    free(collector);
}

int collector_check_usable(const struct collector *collector, struct error *err)
{
    const struct pmu_problem *telling = NULL;
    for (int i = 0; i < PMU_COLLECTORS; i++) {
        const struct pmu_health *health = health_of(collector, i);
        if (!(collector->config->collectors & PMU_BIT(i)))
            continue;
        if (health->up || health->problem.reason == PMU_STARVED)
            return 0;
        if (!telling || i == PMU_SOFTWARE ||
            (telling->reason <= PMU_UNSUPPORTED && health->problem.reason > PMU_UNSUPPORTED))
            telling = &health->problem;
    }
    if (telling)
        *err = telling->error;
    return -ENODEV;
}

void collector_start(struct collector *collector, int64_t first_interval_ns)
{
    const struct config *config = collector->config;
    if (config->command == COMMAND_SERVE || config->format != ONCE_TABLE) /* The table says it. */
        health_log_changes(config->collectors, NULL, collector->status->health);
    pmu_monitor_start(collector->monitor, first_interval_ns);
    collector->deadline_ns = pmu_monitor_deadline(collector->monitor);
}

int64_t collector_deadline(const struct collector *collector)
{
    return collector->deadline_ns;
}

void collector_step(struct collector *collector)
{
    pmu_monitor_step(collector->monitor);
    collector->deadline_ns = pmu_monitor_deadline(collector->monitor);
}

void collector_pause(struct collector *collector, bool paused)
{
    pmu_monitor_pause(collector->monitor, paused);
    collector->deadline_ns = pmu_monitor_deadline(collector->monitor);
}

int collector_read_catalogs(const struct collector *collector, struct pmu_catalog **out,
                            struct error *err)
{
    *out = NULL;
    if (!collector->config->catalogs.count)
        return 0;
    struct pmu_catalog *catalog;
    int rc = load_catalog(collector->config, &catalog, err);
    if (rc < 0)
        return rc;
    int bad_event = -1;
    rc = pmu_monitor_check_catalog(collector->monitor, catalog, &bad_event, err);
    if (bad_event >= 0)
        name_event(collector->config, bad_event, err);
    if (rc < 0)
        pmu_catalog_free(catalog);
    else
        *out = catalog;
    return rc;
}

void collector_use_catalogs(struct collector *collector, struct pmu_catalog *catalog)
{
    if (!catalog)
        return;
    warn_of_catalogs(collector->config, catalog, collector->monitor);
    pmu_monitor_set_catalog(collector->monitor, catalog);
    pmu_catalog_free(collector->catalog);
    collector->catalog = catalog;
}

struct snapshot *collector_snapshot(struct collector *collector)
{
    pthread_mutex_lock(&collector->lock);
    struct snapshot *snapshot = collector->snapshot ? snapshot_retain(collector->snapshot) : NULL;
    pthread_mutex_unlock(&collector->lock);
    return snapshot;
}

struct status *collector_status(struct collector *collector)
{
    pthread_mutex_lock(&collector->lock);
    struct status *status = status_retain(collector->status);
    pthread_mutex_unlock(&collector->lock);
    return status;
}

/* The least leaves room for opening a large machine's counters anew. */
bool collector_has_stalled(const struct collector *collector)
{
    int64_t grace_ns = MAX(3 * collector->config->interval_ns, 10 * NS_PER_SECOND);
    return kernel_now_ns() - collector->deadline_ns > MIN(grace_ns, 60 * NS_PER_SECOND);
}

struct hotspots *collector_hotspots(const struct collector *collector)
{
    return collector->hotspots.hotspots;
}

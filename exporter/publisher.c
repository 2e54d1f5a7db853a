#include "exporter/publisher.h"

#include <pthread.h>
#include <stdlib.h>

#include "exporter/budget.h"
#include "exporter/health_log.h"
#include "exporter/hotspots_link.h"
#include "exporter/warnings.h"
#include "pmu/base/clock.h"
#include "pmu/machine/kernel.h"
#include "pmu/monitor/catalog_check.h"

/* A second. Over the gauges' window they give a node's histogram to within a hundredth. */
enum { NODE_SAMPLE_RATE = 500 };

struct publisher {
    const struct config *config;
    struct pmu_catalog *catalog;
    struct pmu_monitor *monitor;
    struct hotspots_link hotspots;
    struct pmu_cgroup_collector *cgroups; /* NULL while the collector is off. */
    struct member *members;
    struct gauges gauges;
    struct totals totals;
    uint64_t serial;
    const struct error *logged_clock_cause;
    _Atomic int64_t deadline_ns;

    pthread_mutex_t lock; /* Over swapping these two, and over other threads' taking them. */
    struct snapshot *snapshot;
    struct status *status;
};

static void on_cpu(void *context, const struct pmu_cpu_reading *reading)
{
    struct publisher *publisher = context;
    totals_add_cpu(&publisher->totals, reading);
    if (publisher->cgroups)
        pmu_cgroup_collector_add_cpu(publisher->cgroups, reading);
    hotspots_add_losses(publisher_hotspots(publisher), reading->lost_samples);
}

static void on_socket(void *context, const struct pmu_socket_reading *reading)
{
    totals_add_socket(&((struct publisher *)context)->totals, reading);
}

static void on_change(void *context, const char *news)
{
    (void)context;
    log_message(LOG_LEVEL_INFO, "%s", news);
}

static void on_sample(void *context, enum pmu_sampler_id id, int cpu,
                      const struct pmu_sample *sample)
{
    hotspots_add_sample(((struct publisher *)context)->hotspots.hotspots, id, cpu, sample);
}

static bool is_same_health(const struct pmu_health *a, const struct pmu_health *b)
{
    return a->up == b->up && a->problem.reason == b->problem.reason &&
           (!a->problem.reason || !strcmp(a->problem.error.text, b->problem.error.text));
}

/* Returns a reference to the status as it is now, or NULL if memory is short. */
static struct status *current_status(struct publisher *publisher)
{
    struct pmu_health health[PMU_COLLECTORS];
    memcpy(health, pmu_monitor_health(publisher->monitor), sizeof(health));
    hotspots_link_update(&publisher->hotspots, publisher->monitor);
    health[PMU_HOTSPOTS] = publisher->hotspots.health;
    if (publisher->cgroups)
        health[PMU_CGROUPS] = pmu_cgroup_collector_health(publisher->cgroups, publisher->monitor);

    struct status *last = publisher->status;
    bool same = last && last->generation == pmu_monitor_generation(publisher->monitor) &&
                last->clock_cause == pmu_monitor_clock_cause(publisher->monitor);
    for (int i = 0; i < PMU_COLLECTORS; i++) {
        health_name_flags(&health[i].problem);
        same = same && is_same_health(&last->health[i], &health[i]);
    }
    return same ? status_retain(last) : status_new(publisher->config, publisher->monitor, health);
}

static void log_pacing(struct publisher *publisher, const struct error *clock_cause)
{
    if (clock_cause == publisher->logged_clock_cause)
        return;
    if (clock_cause)
        log_error(LOG_LEVEL_WARN, STATUS_BY_THE_CLOCK, clock_cause);
    else
        log_message(LOG_LEVEL_INFO, "turns follow the work again");
    publisher->logged_clock_cause = clock_cause;
}

/* Takes both references. */
static void publish(struct publisher *publisher, struct snapshot *snapshot, struct status *status)
{
    pthread_mutex_lock(&publisher->lock);
    struct snapshot *old_snapshot = publisher->snapshot;
    struct status *old_status = publisher->status;
    publisher->snapshot = snapshot;
    publisher->status = status;
    pthread_mutex_unlock(&publisher->lock);
    if (old_status && status != old_status) {
        health_log_changes(publisher->config->collectors, old_status->health, status->health);
        warn_of_metrics(publisher->config, old_status->metrics, status->metrics);
        if (status->health[PMU_SOFTWARE].problem.reason != PMU_PAUSED)
            log_pacing(publisher, status->clock_cause);
    }
    snapshot_release(old_snapshot);
    status_release(old_status);
}

static bool lacks_descriptors(const struct publisher *publisher)
{
    for (int i = 0; i < PMU_COLLECTORS; i++)
        if (publisher->status->health[i].problem.reason == PMU_DESCRIPTORS)
            return true;
    return false;
}

static void share_among_cgroups(struct publisher *publisher, int64_t length_ns)
{
    double totals[CGROUP_COUNTERS];
    for (int i = 0; i < CGROUP_COUNTERS; i++)
        totals[i] = totals_of_host(&publisher->totals, pmu_cgroup_counters[i]);
    pmu_cgroup_collector_end_interval(publisher->cgroups, publisher->monitor, totals, length_ns);
}

static void on_interval(void *context, int64_t end_ns, int64_t length_ns)
{
    struct publisher *publisher = context;
    int64_t unix_ns = clock_ns(CLOCK_REALTIME) - (kernel_now_ns() - end_ns);

    totals_end_interval(&publisher->totals, length_ns);
    if (publisher->cgroups)
        share_among_cgroups(publisher, length_ns);
    struct status *status = current_status(publisher);
    if (publisher->config->command == COMMAND_ONCE)
        hotspots_finish_top(publisher->hotspots.hotspots, length_ns);
    struct snapshot *snapshot = NULL;
    struct error ignored;
    if (status && !gauges_compile(&publisher->gauges, publisher->totals.counted, &ignored))
        snapshot = snapshot_new((struct snapshot_sources){
            publisher->config, &publisher->totals, &publisher->gauges, status,
            publisher->hotspots.hotspots, publisher->cgroups, publisher->snapshot});
    totals_begin_interval(&publisher->totals);
    if (!snapshot) {
        status_release(status);
        log_message(LOG_LEVEL_ERROR, "out of memory: the last snapshot stays");
        return;
    }
    snapshot->serial = ++publisher->serial;
    snapshot->timestamp = (double)unix_ns / NS_PER_SECOND;
    publish(publisher, snapshot, status);
    if (lacks_descriptors(publisher)) /* Someone may have raised the limit. */
        pmu_monitor_set_descriptors(publisher->monitor, budget_claim().counters);
}

void publisher_name_event(const struct config *config, int index, struct error *err)
{
    error_prefix(err, 0, "--event=%.60s=%.100s", config->event_names.items[index],
                 config->event_specs.items[index]);
}

static size_t client_descriptors(enum pmu_collector collector, int n_cpus)
{
    return collector == PMU_HOTSPOTS ? hotspots_descriptors(n_cpus, false) : 0;
}

static size_t client_descriptors_with_waits(enum pmu_collector collector, int n_cpus)
{
    return collector == PMU_HOTSPOTS ? hotspots_descriptors(n_cpus, true) : 0;
}

struct pmu_options publisher_options(const struct config *config, const struct pmu_catalog *catalog)
{
    return (struct pmu_options){
        .paths = config->paths,
        .catalog = catalog,
        .cpus = config->cpus,
        .spared_cpus = config->excluded_cpus,
        .exclude_guests = config->exclude_guests,
        .collectors = config->collectors,
        .custom_specs = config->event_specs.items,
        .n_custom = (int)config->event_specs.count,
        .interval_ns = config->interval_ns,
        .slice_ns = config->slice_ns,
        .slice_may_grow = !config->slice_given,
        .allows_spe = config->spe,
        .latency_threshold = config->latency_threshold,
        .memory_peak = config->memory_peak,
        .sample_rate = config->latency_rate,
        .node_sample_rate = config->latency_rate_given ? 0 : NODE_SAMPLE_RATE,
        .hide_cpus = config->hide_cpu_activity,
        .descriptors = budget_claim().counters,
        .client_descriptors = config->off_cpu ? client_descriptors_with_waits : client_descriptors,
        .limit_for = budget_limit_for,
    };
}

static int open_monitor(struct publisher *publisher, bool *is_usage, struct error *err)
{
    const struct config *config = publisher->config;
    struct pmu_options options = publisher_options(config, publisher->catalog);
    options.observer =
        (struct pmu_observer){publisher, on_cpu, on_socket, on_interval, on_change, on_sample};
    if (config->collectors & PMU_BIT(PMU_CGROUPS)) {
        publisher->cgroups = pmu_cgroup_collector_new(&config->paths, (int)config->most_cgroups);
        if (!publisher->cgroups)
            return error_no_memory(err);
        options.cgroup_observer = pmu_cgroup_collector_observer(publisher->cgroups);
    }
    int bad_event = -1;
    int rc = pmu_monitor_new(&options, &publisher->monitor, &bad_event, err);
    *is_usage = bad_event >= 0;
    if (*is_usage)
        publisher_name_event(config, bad_event, err);
    return rc;
}

int publisher_load_catalog(const struct config *config, struct pmu_catalog **out, struct error *err)
{
    int rc = pmu_catalog_load(config->catalogs.items, config->catalogs.count, out, err);
    return rc < 0 ? error_prefix(err, rc, "--catalog") : 0;
}

int publisher_new(const struct config *config, struct publisher **out, bool *is_usage,
                  struct error *err)
{
    *is_usage = false;
    struct publisher *publisher = calloc(1, sizeof(*publisher));
    if (!publisher)
        return error_no_memory(err);
    publisher->config = config;
    publisher->totals.n_counters = CPU_COUNTERS + (int)config->event_specs.count;
    pthread_mutex_init(&publisher->lock, NULL);

    warn_of_flags(config);
    int rc = publisher_load_catalog(config, &publisher->catalog, err);
    *is_usage = rc < 0 && rc != -ENOMEM;
    rc = rc ?: open_monitor(publisher, is_usage, err);
    if (!rc)
        warn_of_catalogs(config, publisher->catalog);
    rc = rc ?: hotspots_link_start(&publisher->hotspots, config, err);
    publisher->gauges.members = publisher->members = members_new(config);
    if (!rc && (!publisher->members || !(publisher->status = current_status(publisher))))
        rc = error_no_memory(err);
    if (rc < 0)
        publisher_free(publisher);
    else
        *out = publisher;
    return rc;
}

void publisher_free(struct publisher *publisher)
{
    if (!publisher)
        return;
    pmu_monitor_free(publisher->monitor);
    pmu_cgroup_collector_free(publisher->cgroups);
    hotspots_stop(publisher->hotspots.hotspots);
    pmu_catalog_free(publisher->catalog);
    totals_free(&publisher->totals);
    gauges_free(&publisher->gauges);
    free(publisher->members);
    snapshot_release(publisher->snapshot);
    status_release(publisher->status);
    pthread_mutex_destroy(&publisher->lock);
    free(publisher);
}

int publisher_check_usable(const struct publisher *publisher, struct error *err)
{
    const struct pmu_problem *telling = NULL;
    for (int i = 0; i < PMU_COLLECTORS; i++) {
        const struct pmu_health *health = &publisher->status->health[i];
        if (!(publisher->config->collectors & PMU_BIT(i)))
            continue;
        if (health->up || health->problem.reason == PMU_STARVED)
            return 0;
        if (!telling || i == PMU_SOFTWARE ||
            (!pmu_reason_may_pass(telling->reason) && pmu_reason_may_pass(health->problem.reason)))
            telling = &health->problem;
    }
    if (telling)
        *err = telling->error;
    return -ENODEV;
}

json_object *publisher_describe(const struct publisher *publisher)
{
    return status_document(publisher->config, publisher->monitor, publisher->status->health);
}

void publisher_start(struct publisher *publisher, int64_t first_interval_ns)
{
    const struct config *config = publisher->config;
    if (config->command == COMMAND_SERVE || config->format != ONCE_TABLE) { /* The table says it. */
        health_log_changes(config->collectors, NULL, publisher->status->health);
        warn_of_metrics(config, NULL, publisher->status->metrics);
    }
    log_pacing(publisher, publisher->status->clock_cause);
    if (publisher->cgroups)
        pmu_cgroup_collector_start(publisher->cgroups);
    pmu_monitor_start(publisher->monitor, first_interval_ns);
    publisher->deadline_ns = pmu_monitor_deadline(publisher->monitor);
}

int publisher_watch(struct publisher *publisher, int fd)
{
    return pmu_monitor_watch(publisher->monitor, fd);
}

bool publisher_wait(struct publisher *publisher, int64_t until_ns)
{
    return pmu_monitor_wait(publisher->monitor, until_ns);
}

void publisher_step(struct publisher *publisher)
{
    pmu_monitor_step(publisher->monitor);
    publisher->deadline_ns = pmu_monitor_deadline(publisher->monitor);
}

void publisher_pause(struct publisher *publisher, bool paused)
{
    static const struct error why = {"the counters were given up on SIGUSR1",
                                     "send SIGUSR2 to take them back"};
    pmu_monitor_pause(publisher->monitor, paused ? &why : NULL);
    publisher->deadline_ns = pmu_monitor_deadline(publisher->monitor);
}

int publisher_read_catalogs(const struct config *config, struct pmu_catalog **out,
                            struct error *err)
{
    *out = NULL;
    if (!config->catalogs.count)
        return 0;
    struct pmu_catalog *catalog;
    int rc = publisher_load_catalog(config, &catalog, err);
    if (rc < 0)
        return rc;
    int bad_event = -1;
    struct pmu_options options = publisher_options(config, catalog);
    rc = pmu_check_catalog(&options, &bad_event, err);
    if (bad_event >= 0)
        publisher_name_event(config, bad_event, err);
    if (rc < 0) {
        pmu_catalog_free(catalog);
        return rc;
    }
    *out = catalog;
    return 0;
}

void publisher_use_catalogs(struct publisher *publisher, struct pmu_catalog *catalog)
{
    if (!catalog)
        return;
    pmu_monitor_set_catalog(publisher->monitor, catalog);
    pmu_catalog_free(publisher->catalog);
    publisher->catalog = catalog;
}

struct snapshot *publisher_snapshot(struct publisher *publisher)
{
    pthread_mutex_lock(&publisher->lock);
    struct snapshot *snapshot = publisher->snapshot ? snapshot_retain(publisher->snapshot) : NULL;
    pthread_mutex_unlock(&publisher->lock);
    return snapshot;
}

struct status *publisher_status(struct publisher *publisher)
{
    pthread_mutex_lock(&publisher->lock);
    struct status *status = status_retain(publisher->status);
    pthread_mutex_unlock(&publisher->lock);
    return status;
}

/* The shortest grace is long enough to open a large machine's counters anew. */
bool publisher_has_stalled(const struct publisher *publisher)
{
    int64_t grace_ns = MAX(3 * publisher->config->interval_ns, 10 * NS_PER_SECOND);
    return kernel_now_ns() - publisher->deadline_ns > MIN(grace_ns, 60 * NS_PER_SECOND);
}

struct hotspots *publisher_hotspots(const struct publisher *publisher)
{
    return publisher->hotspots.hotspots;
}

/* Each flag: its help, and what it does to the config. */
#include <stdlib.h>

#include "exporter/config.h"
#include "exporter/metrics/custom_metric.h"
#include "exporter/routes.h"
#include "pmu/base/parse.h"

static int append(struct text_list *list, const char *text, struct error *err)
{
    const char **items = text ? realloc(list->items, (list->count + 1) * sizeof(*items)) : NULL;
    if (!items)
        return error_no_memory(err);
    list->items = items;
    items[list->count++] = text;
    return 0;
}

/* Returns the index of `value` among the names, or -EINVAL. */
static int choose(const char *value, const char *const *names, size_t count, struct error *err)
{
    int choice = parse_choice(value, names, count);
    if (choice >= 0)
        return choice;
    AUTO(buffer_free) struct buffer remedy = {0};
    buffer_puts(&remedy, "use ");
    list_choices(&remedy, names, count);
    return error_set(err, EINVAL, buffer_text(&remedy), "not one of the choices");
}

static int set_either(const char *text, const char *no, const char *yes, bool *out,
                      struct error *err)
{
    int choice = choose(text, (const char *[]){no, yes}, 2, err);
    *out = choice == 1;
    return MIN(choice, 0);
}

static int set_list(const char *text, struct cpuset *out, bool *given, struct error *err)
{
    *given = true;
    return cpuset_parse(text, out, err);
}

static int set_duration(const char *text, int64_t least_ns, int64_t *out, struct error *err)
{
    if (!parse_duration(text, out))
        return error_set(err, EINVAL, "write it as in 250ms, 5s or 1m30s", "not a duration");
    if (*out >= least_ns && *out <= 3600 * NS_PER_SECOND)
        return 0;
    error_set(err, EINVAL, NULL, "out of range");
    error_remedy(err, "use %dms to 1h", (int)(least_ns / NS_PER_MS));
    return -EINVAL;
}

static int set_count(const char *text, unsigned least, unsigned most, unsigned *out,
                     struct error *err)
{
    uint64_t number;
    if (!parse_unsigned(text, most, &number) || number < least)
        return error_set(err, EINVAL, NULL, "expected a whole number from %u to %u", least, most);
    *out = (unsigned)number;
    return 0;
}

/* Defines a flag's setter, as an expression of `value` that gives 0 or the error. */
#define SETTER(name, result)                                                                       \
    static int name(struct config *config, const char *value, struct error *err)                   \
    {                                                                                              \
        (void)value, (void)err;                                                                    \
        return result;                                                                             \
    }
/* For a flag that can't be wrong. */
#define PLAIN_SETTER(name, assignment) SETTER(name, (config->assignment, 0))

PLAIN_SETTER(set_off_cpu, off_cpu = true)
PLAIN_SETTER(set_store, store = *value ? value : NULL)
PLAIN_SETTER(set_web_config, web_config_file = *value ? value : NULL)
PLAIN_SETTER(set_systemd_socket, systemd_socket = true)
PLAIN_SETTER(set_no_defaults, no_default_collectors = true)
PLAIN_SETTER(set_hide_cpu_activity, hide_cpu_activity = true)
PLAIN_SETTER(set_exclude_guests, exclude_guests = true)
PLAIN_SETTER(set_spe, spe = true)
PLAIN_SETTER(set_sysfs, paths.sysfs = value)
PLAIN_SETTER(set_procfs, paths.procfs = value)
PLAIN_SETTER(set_container_logs, paths.container_logs = value)
PLAIN_SETTER(set_output, output = value)
PLAIN_SETTER(set_baseline, baseline = value)
PLAIN_SETTER(set_help, command = COMMAND_HELP)
PLAIN_SETTER(set_version, command = COMMAND_VERSION)
SETTER(add_address, append(&config->addresses, value, err))
SETTER(add_catalog, append(&config->catalogs, value, err))
SETTER(set_interval, set_duration(value, 100 * NS_PER_MS, &config->interval_ns, err))
SETTER(set_cpus, set_list(value, &config->cpus, &config->cpus_given, err))
SETTER(set_excluded, set_list(value, &config->excluded_cpus, &config->excluded_cpus_given, err))
SETTER(set_granularity, set_either(value, "cpu", "node", &config->by_node, err))
SETTER(set_log_format, set_either(value, "logfmt", "json", &config->log_json, err))
SETTER(set_latency_threshold, set_count(value, 3, UINT16_MAX, &config->latency_threshold, err))
SETTER(set_repeat, set_count(value, 1, 100000, &config->repeat, err))
SETTER(set_most_cgroups, set_count(value, 1, 5000, &config->most_cgroups, err))
SETTER(set_unwind_rate, set_count(value, 0, 2000, &config->unwind_rate, err))

static int set_telemetry_path(struct config *config, const char *value, struct error *err)
{
    if (*value != '/' || strpbrk(value, "?#% "))
        return error_set(err, EINVAL, "write it as in /metrics", "not a path");
    if (routes_reserve(value))
        return error_set(err, EINVAL, "choose another", "another route has that path");
    config->telemetry_path = value;
    return 0;
}

static int set_retention(struct config *config, const char *value, struct error *err)
{
    if (!parse_duration(value, &config->retention_ns))
        return error_set(err, EINVAL, "write it as in 90m or 168h", "not a duration");
    if (config->retention_ns < 60 * NS_PER_SECOND)
        return error_set(err, EINVAL, "use 1m or more", "out of range");
    return 0;
}

static int set_store_size(struct config *config, const char *value, struct error *err)
{
    if (!parse_size(value, &config->store_bytes))
        return error_set(err, EINVAL, "write it as in 512MiB or 2GB", "not a size");
    if (config->store_bytes < 1000000)
        return error_set(err, EINVAL, "use 1MB or more", "out of range");
    return 0;
}

static int set_slice(struct config *config, const char *value, struct error *err)
{
    config->slice_given = true;
    if (parse_duration(value, &config->slice_ns) && !config->slice_ns)
        return 0;
    return set_duration(value, NS_PER_MS, &config->slice_ns, err);
}

static int set_latency_rate(struct config *config, const char *value, struct error *err)
{
    config->latency_rate_given = true;
    return set_count(value, 1, 10000, &config->latency_rate, err);
}

static int set_memory_peak(struct config *config, const char *value, struct error *err)
{
    char size[32];
    uint64_t bytes;
    const char *unit = strchrnul(value, '/');
    snprintf(size, sizeof(size), "%.*s", (int)(unit - value), value);
    if (strcmp(unit, "/s") != 0 || !parse_size(size, &bytes) || bytes < 1000000000)
        return error_set(err, EINVAL, "multiply a socket's channels by 8 bytes and their MT/s",
                         "expected a rate of 1GB/s or more, such as 300GB/s");
    config->memory_peak = (double)bytes;
    return 0;
}

static int set_format(struct config *config, const char *value, struct error *err)
{
    int choice = choose(value, (const char *[]){"table", "json", "prometheus"}, 3, err);
    config->format = MAX(choice, 0);
    return MIN(choice, 0);
}

static int set_log_level(struct config *config, const char *value, struct error *err)
{
    int choice = choose(value, log_level_names, LOG_LEVELS, err);
    config->log_level = MAX(choice, 0);
    return MIN(choice, 0);
}

static int add_event(struct config *config, const char *value, struct error *err)
{
    size_t length = strcspn(value, "=");
    const char *label = value, *spec = value + length + !!value[length];
    /* perf's own form has the name among its terms. */
    if (memchr(value, '/', length)) {
        spec = value;
        length = pmu_custom_name(value, &label);
    }
    if (!length || spec == label + length)
        return error_set(err, EINVAL, "write it as in l1_hits=MEM_LOAD_RETIRED.L1_HIT",
                         "expected NAME=SPEC, with no / in the name");
    /* Invalid text is replaced now, so that two names can't turn into one label later. */
    char *raw = strndup(label, length);
    struct buffer valid = {.failed = !raw};
    buffer_utf8(&valid, raw ?: "");
    free(raw);
    char *name = buffer_take(&valid);
    int rc = append(&config->event_names, name, err);
    if (rc < 0) {
        free(name);
        return rc;
    }
    for (size_t i = 0; i + 1 < config->event_names.count; i++)
        if (!strcmp(config->event_names.items[i], name))
            return error_set(err, EINVAL, "give each its own", "another event has that name");
    return append(&config->event_specs, spec, err);
}

const struct flag config_flags[] = {
    {"web.listen-address", "ADDRESS", ":10586",
     "Where to listen: :port, host:port or [::1]:port. Repeatable.", add_address},
    {"web.telemetry-path", "PATH", "/metrics", "The path of the metrics.", set_telemetry_path},
    {"web.config.file", "FILE", NULL, "TLS, passwords and headers, in the exporter-toolkit's YAML.",
     set_web_config},
    {"web.systemd-socket", NULL, NULL, "Listen on the sockets that systemd passes.",
     set_systemd_socket},
    {"interval", "DURATION", "5s", "The time between snapshots, from 100ms to 1h.", set_interval},
    {"slice", "DURATION", "50ms; 0 for once without cgroups",
     "A group's longest turn on the counters, in busy time. 0 leaves turns to the kernel.",
     set_slice},
    {"cpus", "LIST", "all online", "The CPUs to measure, as in 0-3,8 or 0-10:2.", set_cpus},
    {"exclude-cpus", "LIST", "isolated and nohz_full CPUs not named in --cpus",
     "CPUs to leave alone.", set_excluded},
    {"exclude-guests", NULL, NULL, "Leave out what virtual machines do on this host.",
     set_exclude_guests},
    {"granularity", "cpu|node", "cpu", "node drops the cpu label and every pmu_cpu_* family.",
     set_granularity},
    {"hide-cpu-activity", NULL, NULL,
     "Show no single CPU's activity on any route. Implies --granularity=node.",
     set_hide_cpu_activity},
    {"collector.NAME", NULL, "all but energy, cgroups and hotspots", "Turn a collector on."},
    {"no-collector.NAME", NULL, NULL, "Turn a collector off."},
    {"collector.disable-defaults", NULL, NULL, "Turn off every collector that isn't named.",
     set_no_defaults},
    {"event", "NAME=SPEC", NULL, "Count a further event. Repeatable.", add_event},
    {"metric", "NAME=FORMULA", NULL,
     "Add a gauge that is a formula over counters and the names of --event. Repeatable.",
     custom_metric_add},
    {"catalog", "FILE", NULL, "Add or replace a CPU model. Repeatable.", add_catalog},
    {"latency.threshold", "CYCLES", "3", "Sample only loads that take longer.",
     set_latency_threshold},
    {"latency.rate", "NUMBER", "100",
     "About how many sampling interrupts a second per CPU. Unless it is given, or hotspots are on, "
     "a node's CPUs take at most 500 together.",
     set_latency_rate},
    {"latency.spe", NULL, NULL,
     "On Arm, time loads with SPE. That locks perf mem and perf c2c out, except during a pause.",
     set_spe},
    {"memory.peak", "RATE", NULL,
     "A socket's peak memory bandwidth, such as 300GB/s, where it can't be read from the machine.",
     set_memory_peak},
    {"cgroups.max", "NUMBER", "200",
     "How many containers and services get series of their own. The rest count as other.",
     set_most_cgroups},
    {"hotspots.unwind-rate", "NUMBER", "397",
     "The most stacks a second that are copied and unwound, on all CPUs together.",
     set_unwind_rate},
    {"hotspots.off-cpu", NULL, NULL,
     "Also record where threads wait, for event=off_cpu. Needs --collector.hotspots.", set_off_cpu},
    {"hotspots.store", "DIR", NULL,
     "Keep profiles in this folder. Without it, only the last five minutes exist. Needs "
     "--collector.hotspots.",
     set_store},
    {"hotspots.retention", "DURATION", "48h", "How long stored profiles are kept.", set_retention},
    {"hotspots.store-size", "SIZE", "512MiB",
     "The most that stored profiles may take. The oldest go first.", set_store_size},
    {"format", "table|json|prometheus", "table", "What a command prints. Only once has prometheus.",
     set_format},
    {"output", "FILE", "standard error", "Where stat writes its report.", set_output},
    {"repeat", "NUMBER", "1", "How often stat runs the command. It reports the mean.", set_repeat},
    {"baseline", "FILE", NULL, "An earlier JSON report, which stat sets beside this one.",
     set_baseline},
    {"path.sysfs", "DIR", "/sys", "Where sysfs is mounted.", set_sysfs},
    {"path.procfs", "DIR", "/proc", "Where procfs is mounted.", set_procfs},
    {"path.container-logs", "DIR", "/var/log/containers",
     "The kubelet's links, whose names give those of pods. No log is opened.", set_container_logs},
    {"log.level", "debug|info|warn|error", "info", "The least severe messages to log.",
     set_log_level},
    {"log.format", "logfmt|json", "logfmt", "The format of the log on standard error.",
     set_log_format},
    {"version", NULL, NULL, "Print the version and the revision.", set_version},
    {"help", NULL, NULL, "Print this help.", set_help},
    {NULL},
};

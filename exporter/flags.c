/* Each flag: its help, and what it does to the config. */
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

#include "exporter/config.h"
#include "exporter/routes.h"

static int append(struct text_list *list, const char *text, struct error *err)
{
    const char **items = text ? realloc(list->items, (list->count + 1) * sizeof(*items)) : NULL;
    if (!items)
        return error_no_memory(err);
    list->items = items;
    items[list->count++] = text;
    return 0;
}

/* Returns the index of `value` among `names`, which end with NULL. */
static int choose(const char *value, const char *const *names, struct error *err)
{
    AUTO(buffer_free) struct buffer all = {0};
    for (int i = 0; names[i]; i++) {
        if (!strcmp(value, names[i]))
            return i;
        buffer_printf(&all, "%s%s", !i ? "" : names[i + 1] ? ", " : " or ", names[i]);
    }
    error_set(err, EINVAL, NULL, "not one of the choices");
    error_remedy(err, "use %s", buffer_text(&all));
    return -EINVAL;
}

static int parse_duration(const char *text, int64_t least_ns, int64_t *out, struct error *err)
{
    static const struct {
        const char *name;
        double ns;
    } units[] = {{"us", 1e3}, {"ms", 1e6}, {"s", 1e9}, {"m", 60e9}, {"h", 3600e9}};
    double ns = 0;
    do {
        size_t digits = strspn(text, "0123456789."), unit = 0;
        while (unit < COUNT_OF(units) &&
               strncmp(text + digits, units[unit].name, strlen(units[unit].name)) != 0)
            unit++;
        char *end;
        double number = strtod(text, &end);
        if (!digits || end != text + digits || unit == COUNT_OF(units))
            return error_set(err, EINVAL, "write it as in 250ms, 5s or 1m30s", "not a duration");
        ns += number * units[unit].ns;
        text += digits + strlen(units[unit].name);
    } while (*text);
    if (ns < (double)least_ns || ns > 3600e9) {
        error_set(err, EINVAL, NULL, "out of range");
        error_remedy(err, "use %dms to 1h", (int)(least_ns / NS_PER_MS));
        return -EINVAL;
    }
    *out = (int64_t)ns;
    return 0;
}

static int parse_count(const char *text, unsigned least, unsigned most, unsigned *out,
                       struct error *err)
{
    char *end;
    unsigned long number = strtoul(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || number < least || number > most)
        return error_set(err, EINVAL, NULL, "expected a whole number from %u to %u", least, most);
    *out = (unsigned)number;
    return 0;
}

#define SETTER(name) static int name(struct config *config, const char *value, struct error *err)
/* For a flag that can't be wrong. */
#define PLAIN_SETTER(name, assignment)                                                             \
    SETTER(name)                                                                                   \
    {                                                                                              \
        (void)value, (void)err;                                                                    \
        config->assignment;                                                                        \
        return 0;                                                                                  \
    }

PLAIN_SETTER(set_web_config, web_config_file = *value ? value : NULL)
PLAIN_SETTER(set_systemd_socket, systemd_socket = true)
PLAIN_SETTER(set_no_defaults, no_default_collectors = true)
PLAIN_SETTER(set_hide_cpu_activity, hide_cpu_activity = true)
PLAIN_SETTER(set_sysfs, paths.sysfs = value)
PLAIN_SETTER(set_procfs, paths.procfs = value)
PLAIN_SETTER(set_help, command = COMMAND_HELP)
PLAIN_SETTER(set_version, command = COMMAND_VERSION)

SETTER(add_address)
{
    return append(&config->addresses, value, err);
}

SETTER(add_catalog)
{
    return append(&config->catalogs, value, err);
}

SETTER(set_telemetry_path)
{
    if (*value != '/' || strpbrk(value, "?#% "))
        return error_set(err, EINVAL, "write it as in /metrics", "not a path");
    if (routes_reserve(value))
        return error_set(err, EINVAL, "choose another", "another route has that path");
    config->telemetry_path = value;
    return 0;
}

SETTER(set_interval)
{
    return parse_duration(value, 100 * NS_PER_MS, &config->interval_ns, err);
}

SETTER(set_slice)
{
    config->slice_given = true;
    config->slice_ns = 0;
    if (!strcmp(value, "0") || !strcmp(value, "0s") || !strcmp(value, "0ms"))
        return 0;
    return parse_duration(value, NS_PER_MS, &config->slice_ns, err);
}

SETTER(set_cpus)
{
    config->cpus_given = true;
    return cpuset_parse(value, &config->cpus, err);
}

SETTER(set_excluded_cpus)
{
    config->excluded_cpus_given = true;
    return cpuset_parse(value, &config->excluded_cpus, err);
}

SETTER(set_granularity)
{
    int choice = choose(value, (const char *[]){"cpu", "node", NULL}, err);
    config->by_node = choice == 1;
    return MIN(choice, 0);
}

SETTER(set_format)
{
    int choice = choose(value, (const char *[]){"table", "json", "prometheus", NULL}, err);
    config->format = MAX(choice, 0);
    return MIN(choice, 0);
}

SETTER(set_log_level)
{
    int choice = choose(value, log_level_names, err);
    config->log_level = MAX(choice, 0);
    return MIN(choice, 0);
}

SETTER(set_log_format)
{
    int choice = choose(value, (const char *[]){"logfmt", "json", NULL}, err);
    config->log_json = choice == 1;
    return MIN(choice, 0);
}

SETTER(set_latency_threshold)
{
    return parse_count(value, 3, UINT16_MAX, &config->latency_threshold, err);
}

SETTER(set_latency_rate)
{
    return parse_count(value, 1, 10000, &config->latency_rate, err);
}

SETTER(add_event)
{
    size_t length = strcspn(value, "=");
    if (!length || !value[length] || memchr(value, '/', length))
        return error_set(err, EINVAL, "write it as in l1_hits=MEM_LOAD_RETIRED.L1_HIT",
                         "expected NAME=SPEC, with no / in the name");
    /* Mended now, so that two names can't turn into one label later. */
    char *raw = strndup(value, length);
    struct buffer mended = {.failed = !raw};
    buffer_printable(&mended, raw ?: "");
    free(raw);
    char *name = buffer_take(&mended);
    int rc = append(&config->event_names, name, err);
    if (rc < 0) {
        free(name);
        return rc;
    }
    for (size_t i = 0; i + 1 < config->event_names.count; i++)
        if (!strcmp(config->event_names.items[i], name))
            return error_set(err, EINVAL, "give each its own", "another event has that name");
    return append(&config->event_specs, value + length + 1, err);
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
    {"slice", "DURATION", "50ms; 0 for once",
     "One group's turn on the counters, fitted to whole rounds. 0 leaves turns to the kernel.",
     set_slice},
    {"cpus", "LIST", "all online", "The CPUs to measure, as in 0-3,8 or 0-10:2.", set_cpus},
    {"exclude-cpus", "LIST", "isolated and nohz_full CPUs not named in --cpus",
     "CPUs to leave alone.", set_excluded_cpus},
    {"granularity", "cpu|node", "cpu", "node drops the cpu label and every pmu_cpu_* family.",
     set_granularity},
    {"hide-cpu-activity", NULL, NULL,
     "Show no single CPU's activity on any route. Implies --granularity=node.",
     set_hide_cpu_activity},
    {"collector.NAME", NULL, "all but hotspots", "Turn a collector on."},
    {"no-collector.NAME", NULL, NULL, "Turn a collector off."},
    {"collector.disable-defaults", NULL, NULL, "Turn off every collector that isn't named.",
     set_no_defaults},
    {"event", "NAME=SPEC", NULL, "Count a further event. Repeatable.", add_event},
    {"catalog", "FILE", NULL, "Add or replace a CPU model. Repeatable.", add_catalog},
    {"latency.threshold", "CYCLES", "3", "Sample only loads that take longer.",
     set_latency_threshold},
    {"latency.rate", "NUMBER", "100", "About how many sampling interrupts a second per CPU.",
     set_latency_rate},
    {"format", "table|json|prometheus", "table", "What once prints.", set_format},
    {"path.sysfs", "DIR", "/sys", "Where sysfs is mounted.", set_sysfs},
    {"path.procfs", "DIR", "/proc", "Where procfs is mounted.", set_procfs},
    {"log.level", "debug|info|warn|error", "info", "The least severe messages to log.",
     set_log_level},
    {"log.format", "logfmt|json", "logfmt", "The format of the log on standard error.",
     set_log_format},
    {"version", NULL, NULL, "Print the version.", set_version},
    {"help", NULL, NULL, "Print this help.", set_help},
    {NULL},
};

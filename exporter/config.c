#include "exporter/config.h"

#include <stdlib.h>

#include "exporter/metrics/custom_metric.h"
#include "pmu/base/nearest.h"
#include "pmu/base/parse.h"
#include "pmu/machine/topology.h"

static const char help_remedy[] = "see pmu_exporter --help";

int unknown_collector(const char *name, struct error *err)
{
    struct nearest nearest = {name};
    AUTO(buffer_free) struct buffer all = {0};
    for (int i = 0; i < PMU_COLLECTORS; i++) {
        nearest_offer(&nearest, pmu_collector_name(i));
        buffer_printf(&all, " %s", pmu_collector_name(i));
    }
    error_set(err, EINVAL, NULL, "no collector is called \"%.60s\"", name);
    error_remedy(err, "the collectors are%s", buffer_text(&all));
    return nearest_suggest(&nearest, err);
}

static int set_collector(struct config *config, const char *name, bool on, struct error *err)
{
    int collector = pmu_collector_find(name);
    if (collector < 0)
        return unknown_collector(name, err);
    config->collectors_on &= ~PMU_BIT(collector);
    config->collectors_off &= ~PMU_BIT(collector);
    *(on ? &config->collectors_on : &config->collectors_off) |= PMU_BIT(collector);
    return 0;
}

static int unknown_flag(struct config *config, const char *name, struct error *err)
{
    if (!strncmp(name, "collector.", 10) || !strncmp(name, "no-collector.", 13))
        return set_collector(config, strchr(name, '.') + 1, *name == 'c', err);
    struct nearest nearest = {name};
    for (const struct flag *flag = config_flags; flag->name; flag++)
        nearest_offer(&nearest, flag->name);
    error_set(err, EINVAL, help_remedy, "unknown flag");
    if (nearest.best[0])
        error_remedy(err, "did you mean --%s?", nearest.best);
    return -EINVAL;
}

/* Takes the flag at **args, and its value if that is the next argument. */
static int parse_flag(struct config *config, char ***args, struct error *err)
{
    const char *name = strcmp(**args, "-h") ? **args + strspn(**args, "-") : "help";
    int length = (int)strcspn(name, "=");
    const char *value = name[length] ? name + length + 1 : NULL;
    const struct flag *flag = config_flags;
    while (flag->name &&
           (!flag->set || strncmp(flag->name, name, length) != 0 || flag->name[length]))
        flag++;

    char bare[128];
    snprintf(bare, sizeof(bare), "%.*s", length, name);
    if (flag->value && !value && (*args)[1] && strncmp((*args)[1], "--", 2) != 0)
        value = *++*args;
    int rc = flag->name ? 0 : unknown_flag(config, bare, err);
    if (!rc && !flag->value != !value)
        rc = error_set(err, EINVAL, help_remedy, value ? "it takes no value" : "it needs a value");
    if (!rc && flag->name)
        rc = flag->set(config, value, err);
    return rc < 0 ? error_prefix(err, rc, "--%s%s%.100s", bare, value ? "=" : "", value ?: "") : 0;
}

static int parse_command(struct config *config, const char *word, struct error *err)
{
    static const char *const names[] = {[COMMAND_SERVE] = "",
                                        [COMMAND_ONCE] = "once",
                                        [COMMAND_CHECK] = "check",
                                        [COMMAND_VERIFY] = "verify",
                                        [COMMAND_STAT] = "stat"};
    int command = parse_choice(word, names, COUNT_OF(names));
    if (config->command == COMMAND_HELP || config->command == COMMAND_VERSION)
        return 0;
    if (config->command != COMMAND_SERVE || command <= COMMAND_SERVE)
        return error_set(err, EINVAL,
                         "the commands are once, check, verify and stat; see pmu_exporter --help",
                         "unexpected argument \"%.60s\"", word);
    config->command = command;
    return 0;
}

static int check_exist(const char *flag, const struct cpuset *named, const struct cpuset *present,
                       struct error *err)
{
    struct cpuset missing = *named;
    cpuset_subtract(&missing, present);
    if (cpuset_next(&missing, -1) < 0)
        return 0;
    AUTO(buffer_free) struct buffer list = {0};
    cpuset_format(present, &list);
    error_set(err, EINVAL, NULL, "--%s: CPU %d doesn't exist", flag, cpuset_next(&missing, -1));
    error_remedy(err, "this machine has CPUs %s", buffer_text(&list));
    return -EINVAL;
}

static int settle_cpus(struct config *config, struct error *err)
{
    struct cpuset present, online;
    int rc = pmu_present_cpus(&config->paths, &present, err);
    rc = rc ?: pmu_online_cpus(&config->paths, &online, err);
    if (rc < 0)
        return error_prefix(err, rc, "--path.sysfs");
    rc = check_exist("cpus", &config->cpus, &present, err);
    rc = rc ?: check_exist("exclude-cpus", &config->excluded_cpus, &present, err);
    if (rc < 0)
        return rc;

    if (!config->cpus_given)
        memset(&config->cpus, 0xff, sizeof(config->cpus));
    if (!config->excluded_cpus_given)
        pmu_shielded_cpus(&config->paths, &config->excluded_cpus);
    if (config->cpus_given && !config->excluded_cpus_given)
        cpuset_subtract(&config->excluded_cpus, &config->cpus);
    cpuset_subtract(&config->cpus, &config->excluded_cpus);
    cpuset_foreach (cpu, &online)
        if (cpuset_has(&config->cpus, cpu))
            return 0;
    return error_set(err, EINVAL, "choose a CPU that is online",
                     "--cpus and --exclude-cpus leave no online CPU to measure");
}

static int settle_collectors(struct config *config, struct error *err)
{
    config->collectors = PMU_BIT(PMU_CUSTOM);
    for (int i = 0; !config->no_default_collectors && i < PMU_COLLECTORS; i++)
        if (!pmu_collectors[i].off_by_default)
            config->collectors |= PMU_BIT(i);
    config->collectors = (config->collectors | config->collectors_on) & ~config->collectors_off;
    if (!config->event_specs.count)
        config->collectors &= ~PMU_BIT(PMU_CUSTOM);
    if ((config->off_cpu || config->store) && !(config->collectors & PMU_BIT(PMU_HOTSPOTS)))
        return error_set(err, EINVAL, "give --collector.hotspots too",
                         "--hotspots.%s: the hotspots collector is off",
                         config->store ? "store" : "off-cpu");
    if (config->collectors)
        return 0;
    return error_set(err, EINVAL, "turn one on with --collector.NAME, or give an --event",
                     "--collector flags leave no collector on");
}

/* What belongs to a CPU or a socket can't be counted for a command. */
static int settle_stat(struct config *config, struct error *err)
{
    if (config->command != COMMAND_STAT) {
        if (!config->output && !config->baseline && !config->repeat)
            return 0;
        return error_set(err, EINVAL, help_remedy,
                         "--output, --repeat and --baseline belong to stat");
    }
    if (!config->program || !*config->program)
        return error_set(err, EINVAL, "write it as in pmu_exporter stat -- sleep 1",
                         "stat needs a command");
    if (config->cpus_given || config->excluded_cpus_given)
        return error_set(err, EINVAL, "use taskset", "stat follows its command to any CPU");
    if (config->off_cpu || config->store || !config->slice_ns)
        return error_set(err, EINVAL, "leave it out", "stat can't do with %s",
                         config->store     ? "--hotspots.store"
                         : config->off_cpu ? "--hotspots.off-cpu"
                                           : "--slice=0");
    for (int i = 0; i < PMU_COLLECTORS; i++) {
        if (i == PMU_HOTSPOTS || (pmu_collectors[i].scope == PMU_PER_CPU && i != PMU_LATENCY))
            continue;
        if (config->collectors_on & PMU_BIT(i))
            return error_set(err, EINVAL, "take it from pmu_exporter once",
                             "--collector.%s: it measures the machine, and not a command",
                             pmu_collector_name(i));
        config->collectors &= ~PMU_BIT(i);
    }
    return 0;
}

/* stat's command follows --, or else begins at the first word that is no flag. */
static int parse_arguments(struct config *config, char **args, char **end, struct error *err)
{
    int rc = 0;
    for (; !rc && !config->program && args < end && *args; args++) {
        bool is_end = !strcmp(*args, "--");
        if (config->command == COMMAND_STAT && (is_end || **args != '-'))
            config->program = args + is_end;
        else
            rc = **args == '-' ? parse_flag(config, &args, err) : parse_command(config, *args, err);
    }
    return rc;
}

int config_parse(struct config *config, int argc, char **argv, struct error *err)
{
    *config = (struct config){
        .telemetry_path = "/metrics",
        .interval_ns = 5 * NS_PER_SECOND,
        .latency_threshold = 3,
        .latency_rate = 100,
        .most_cgroups = 200,
        .unwind_rate = 397, /* A prime, so that no CPU's share falls in step with a common timer. */
        .retention_ns = NS_PER_SECOND * 48 * 3600,
        .store_bytes = 512 << 20,
        .paths = {"/sys", "/proc", "/var/log/containers"},
        .log_level = LOG_LEVEL_INFO,
    };
    int rc = parse_arguments(config, argv + 1, argv + argc, err);
    if (rc < 0 || config->command == COMMAND_HELP || config->command == COMMAND_VERSION)
        return rc;
    if (config->format != ONCE_TABLE && config->command == COMMAND_SERVE)
        return error_set(err, EINVAL, "run pmu_exporter once",
                         "--format belongs to the commands once, check, verify and stat");
    if (config->format == ONCE_PROMETHEUS && config->command != COMMAND_ONCE)
        return error_set(err, EINVAL, "use table or json",
                         "--format=prometheus: only once has metrics to print");
    bool by_cgroup = config->collectors_on & PMU_BIT(PMU_CGROUPS);
    if (!config->slice_given && (config->command != COMMAND_ONCE || by_cgroup))
        config->slice_ns = 50 * NS_PER_MS;
    if (config->hide_cpu_activity)
        config->by_node = true;
    rc = settle_collectors(config, err) ?: settle_stat(config, err) ?: custom_metrics_settle(config, err);
    return rc ?: settle_cpus(config, err);
}

void config_free(struct config *config)
{
    for (size_t i = 0; i < config->event_names.count; i++)
        free((char *)config->event_names.items[i]);
    free(config->event_names.items);
    free(config->event_specs.items);
    free(config->metrics);
    free(config->catalogs.items);
    free(config->addresses.items);
}

void config_print_help(struct buffer *out)
{
    buffer_puts(
        out,
        "usage: pmu_exporter [FLAG...]         serve hardware performance counters\n"
        "       pmu_exporter once [FLAG...]    measure one interval and print it\n"
        "       pmu_exporter check [FLAG...]   say what this machine can count\n"
        "       pmu_exporter verify [FLAG...]  test the counters on known programs\n"
        "       pmu_exporter stat [FLAG...] -- COMMAND...  count and diagnose one command\n\n");
    for (const struct flag *flag = config_flags; flag->name; flag++) {
        buffer_printf(out, "  --%s%s%s", flag->name, flag->value ? "=" : "", flag->value ?: "");
        if (flag->fallback)
            buffer_printf(out, "  (default: %s)", flag->fallback);
        buffer_printf(out, "\n        %s\n", flag->help);
    }
    buffer_puts(out, "\nCollectors:\n ");
    for (int i = 0; i < PMU_COLLECTORS; i++)
        buffer_printf(out, "%s %s", i == PMU_SOFTWARE ? "\n " : "", pmu_collector_name(i));
    buffer_puts(out, "\n\nExit status: 0; 1 for a failure at run time; 2 for a bad flag or file. "
                     "stat has its command's.\n");
}

/* What the command line asks for. */
#pragma once

#include "exporter/log.h"
#include "pmu/base/cpuset.h"
#include "pmu/base/file.h"
#include "pmu/catalog/counters.h"

enum command {
    COMMAND_SERVE,
    COMMAND_ONCE,
    COMMAND_CHECK,
    COMMAND_VERIFY,
    COMMAND_STAT,
    COMMAND_HELP,
    COMMAND_VERSION,
};
enum once_format { ONCE_TABLE, ONCE_JSON, ONCE_PROMETHEUS };

struct text_list {
    const char **items;
    size_t count;
};

/* From --metric. */
struct custom_metric {
    char name[64];
    const char *formula;
    enum pmu_collector collector; /* The one with which collect[] gives its series. */
};

extern const char exporter_revision[]; /* Git's, or "unknown". */

/* Strings point into argv, except the events' names. */
struct config {
    enum command command;
    enum once_format format;

    struct text_list addresses;
    const char *telemetry_path, *web_config_file;
    bool systemd_socket;

    int64_t interval_ns, slice_ns;
    bool slice_given, latency_rate_given;
    struct cpuset cpus, excluded_cpus;
    bool cpus_given, excluded_cpus_given;
    bool by_node, hide_cpu_activity, exclude_guests, off_cpu, spe;

    uint32_t collectors, collectors_on, collectors_off;
    bool no_default_collectors;
    struct text_list event_names, event_specs, catalogs;
    const char *store; /* Of profiles. May be NULL. */
    int64_t retention_ns;
    uint64_t store_bytes;
    double memory_peak; /* Bytes a second, or 0. */
    unsigned latency_threshold, latency_rate, most_cgroups, unwind_rate;
    struct custom_metric *metrics;
    int n_metrics;

    char *const *program;          /* Of stat, with its arguments and a NULL. */
    const char *output, *baseline; /* May be NULL. */
    unsigned repeat;               /* 0 if it wasn't given. */

    struct pmu_paths paths;
    enum log_level log_level;
    bool log_json;
};

/* Also settles `cpus` against the machine. An error names the flag. Free the config either way. */
int config_parse(struct config *config, int argc, char **argv, struct error *err);
void config_free(struct config *config);

struct flag {
    const char *name;
    const char *value; /* What stands for it in the help; NULL if the flag takes none. */
    const char *fallback, *help;
    int (*set)(struct config *config, const char *value, struct error *err);
};

extern const struct flag config_flags[]; /* Ends with a NULL name. */

void config_print_help(struct buffer *out);

/* Fills in the error for a name that is no collector's. */
int unknown_collector(const char *name, struct error *err);

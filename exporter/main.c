#include <malloc.h>
#include <stdlib.h>

#include "exporter/format/format.h"
#include "exporter/privileges.h"
#include "exporter/service.h"
#include "exporter/signals.h"
#include "exporter/stat/stat.h"
#include "exporter/verify.h"

static int refuse(const struct error *err)
{
    log_usage_error(err);
    return EXIT_USAGE;
}

static int print(struct buffer *text)
{
    log_flush(); /* On a terminal, warnings come before the output and not inside it. */
    bool written = !text->failed && fputs(buffer_text(text), stdout) >= 0 && !fflush(stdout);
    if (!written)
        log_message(LOG_LEVEL_ERROR, "cannot write the output: %s", strerror(errno));
    buffer_free(text);
    return written ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int measure_once(const struct config *config, struct publisher *publisher)
{
    static snapshot_format *const formats[] = {[ONCE_TABLE] = format_summary,
                                               [ONCE_JSON] = format_json,
                                               [ONCE_PROMETHEUS] = format_prometheus};
    AUTO(snapshot_cleanup) struct snapshot *snapshot = NULL;
    publisher_start(publisher, config->interval_ns);
    while (!(snapshot = publisher_snapshot(publisher))) {
        publisher_wait(publisher, INT64_MAX);
        publisher_step(publisher);
    }
    struct view view = {config->collectors};
    if (config->format == ONCE_TABLE && config->cpus_given && !config->by_node)
        view.cpus = &config->cpus;
    struct buffer out = {0};
    formats[config->format](snapshot, &view, &out);
    return print(&out);
}

static int print_check(const struct config *config, struct publisher *publisher)
{
    struct buffer out = {0};
    struct status *status = publisher_status(publisher);
    AUTO(json_release) json_object *document = publisher_describe(publisher);
    if (config->format == ONCE_JSON)
        buffer_puts(&out, status->json);
    else
        format_check(document, &out);
    status_release(status);
    return print(&out);
}

static int run_command(const struct config *config, struct publisher *publisher)
{
    struct error err;
    int status = config->command == COMMAND_CHECK ? print_check(config, publisher) : EXIT_SUCCESS;
    if (publisher_check_usable(publisher, &err) < 0) {
        log_error(LOG_LEVEL_ERROR, "nothing can be counted", &err);
        return EXIT_FAILURE;
    }
    if (config->command == COMMAND_CHECK)
        return status;
    return (config->command == COMMAND_ONCE ? measure_once : service_run)(config, publisher);
}

static int cannot_start(const struct error *err, bool is_usage)
{
    if (is_usage)
        return refuse(err);
    log_error(LOG_LEVEL_ERROR, "cannot start", err);
    return EXIT_FAILURE;
}

static int print_verification(const struct config *config)
{
    struct buffer out = {0};
    struct error err;
    bool passed, is_usage;
    if (verify_run(config, &out, &passed, &is_usage, &err) < 0)
        return cannot_start(&err, is_usage);
    return print(&out) == EXIT_SUCCESS && passed ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int drop_privileges(const struct config *config, struct error *err)
{
    AUTO(buffer_free) struct buffer kept = {0};
    int rc = privileges_drop(config, &kept, err);
    if (!rc)
        log_message(config->command == COMMAND_SERVE ? LOG_LEVEL_INFO : LOG_LEVEL_DEBUG,
                    "capabilities: %s", kept.size || kept.failed ? buffer_text(&kept) : "none");
    return rc;
}

static int run(const struct config *config)
{
    struct buffer out = {0};
    if (config->command == COMMAND_HELP || config->command == COMMAND_VERSION) {
        if (config->command == COMMAND_HELP)
            config_print_help(&out);
        else
            buffer_printf(&out, "pmu_exporter %s (revision %s)\n", PMU_EXPORTER_VERSION,
                          exporter_revision);
        return print(&out);
    }
    log_configure(config->log_level, config->log_json);
    if (config->command == COMMAND_STAT) /* Its command must keep the privileges that we drop. */
        return stat_run(config);
    if (config->command == COMMAND_SERVE)
        signals_block();

    struct publisher *publisher;
    struct error err;
    if (service_check_web(config, &err) < 0)
        return refuse(&err);
    /* Capabilities belong to a thread, so they are dropped before the log's thread starts. */
    if (drop_privileges(config, &err) < 0 || log_start(&err) < 0)
        return cannot_start(&err, false);
    if (config->command == COMMAND_VERIFY)
        return print_verification(config);
    bool is_usage;
    if (publisher_new(config, &publisher, &is_usage, &err) < 0)
        return cannot_start(&err, is_usage);
    malloc_trim(0); /* Reading the catalogs leaves much that is free. */
    int status = run_command(config, publisher);
    publisher_free(publisher);
    return status;
}

int main(int argc, char **argv)
{
    int helper_status = argc == 2 ? hotspots_run_helper(argv[1]) : -1;
    if (helper_status >= 0)
        return helper_status;
    struct config config;
    struct error err;
    int status = config_parse(&config, argc, argv, &err) < 0 ? refuse(&err) : run(&config);
    config_free(&config);
    log_flush();
    return status;
}

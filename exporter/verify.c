#include "exporter/verify.h"

#include <unistd.h>

#include "exporter/format/verification.h"
#include "exporter/health_log.h"
#include "exporter/publisher.h"
#include "exporter/warnings.h"

struct description {
    const struct config *config;
    const struct pmu_catalog *catalog;
    json_object *status;
};

static void describe(void *context, const struct pmu_monitor *monitor)
{
    struct description *description = context;
    struct pmu_health health[PMU_COLLECTORS];
    memcpy(health, pmu_monitor_health(monitor), sizeof(health));
    for (int i = 0; i < PMU_COLLECTORS; i++)
        health_name_flags(&health[i].problem);
    description->status = status_document(description->config, monitor, health);
    warn_of_catalogs(description->config, description->catalog);
    if (isatty(STDERR_FILENO))
        log_message(LOG_LEVEL_INFO, "running the programs, which takes up to 30 s");
}

/* The exporter can't see the firmware's settings, so it names them to whoever can. */
static void warn_of_memory_settings(const struct pmu_verification *verification)
{
    array_foreach (result, verification->results, verification->n_results) {
        const char *remedy =
            pmu_memory_settings_remedy(&verification->types[result->type].core.identity);
        if (result->outcome != PMU_FAIL || pmu_check_collector(result->check) != PMU_BANDWIDTH ||
            result->check->measure != SOCKETS_PER_STEP || !remedy)
            continue;
        struct error why;
        error_set(&why, 0, remedy, "the bytes may be off because of how the memory is set up");
        log_error(LOG_LEVEL_WARN, "memory_bytes", &why);
        return;
    }
}

int verify_run(const struct config *config, struct buffer *report, bool *passed, bool *is_usage,
               struct error *err)
{
    warn_of_flags(config);
    struct pmu_catalog *catalog;
    int rc = publisher_load_catalog(config, &catalog, err);
    *is_usage = rc != -ENOMEM;
    if (rc < 0)
        return rc;

    struct pmu_options options = publisher_options(config, catalog);
    struct description description = {config, catalog};
    AUTO(pmu_verification_free) struct pmu_verification verification = {0};
    int bad_event = -1;
    rc = pmu_verify(&options, describe, &description, &verification, &bad_event, err);
    *is_usage = bad_event >= 0;
    if (*is_usage)
        publisher_name_event(config, bad_event, err);
    warn_of_memory_settings(&verification);
    *passed = pmu_verification_passed(&verification);
    if (!rc && config->format == ONCE_JSON)
        format_verification_json(&verification, description.status, report);
    else if (!rc)
        format_verification_table(&verification, report);
    json_object_put(description.status);
    pmu_catalog_free(catalog);
    return rc;
}

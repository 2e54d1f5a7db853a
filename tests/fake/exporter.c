#include "tests/fake/exporter.h"

#include <err.h>
#include <unistd.h>

#include "exporter/budget.h"
#include "pmu/symbols/symbolizer.h"

size_t fake_descriptors = 1 << 20;
int64_t fake_first_interval_ns;

struct descriptor_budget budget_claim(void)
{
    return (struct descriptor_budget){fake_descriptors, 512};
}

int fake_exporter_start(struct fake_exporter *exporter, struct pmu_paths paths,
                        const char *const *flags)
{
    const char *argv[512] = {"", "--path.sysfs", paths.sysfs, "--path.procfs", paths.procfs};
    int argc = 5;
    while (*flags)
        argv[argc++] = *flags++;
    bool is_usage;
    exporter->publisher = NULL;
    log_configure(LOG_LEVEL_ERROR + 1, false);
    int rc = config_parse(&exporter->config, argc, (char **)argv, &exporter->error);
    rc = rc ?: publisher_new(&exporter->config, &exporter->publisher, &is_usage, &exporter->error);
    if (!rc)
        publisher_start(exporter->publisher,
                        fake_first_interval_ns ?: exporter->config.interval_ns);
    return rc;
}

void fake_exporter_stop(struct fake_exporter *exporter)
{
    publisher_free(exporter->publisher);
    config_free(&exporter->config);
}

struct snapshot *fake_exporter_next(struct fake_exporter *exporter)
{
    AUTO(snapshot_cleanup) struct snapshot *old = publisher_snapshot(exporter->publisher);
    for (int64_t end_ns = fake.now_ns + 10 * exporter->config.interval_ns; fake.now_ns < end_ns;) {
        publisher_wait(exporter->publisher, INT64_MAX);
        publisher_step(exporter->publisher);
        struct snapshot *latest = publisher_snapshot(exporter->publisher);
        if (latest != old)
            return latest;
        snapshot_release(latest);
    }
    return NULL;
}

void fake_exporter_run(struct fake_exporter *exporter, int intervals, struct snapshot **latest)
{
    for (int i = 0; i < intervals; i++) {
        snapshot_release(*latest);
        *latest = fake_exporter_next(exporter);
        if (!*latest)
            errx(1, "no snapshot came");
    }
}

/* With hotspots, the symbolizer runs this program again, with an argument. */
__attribute__((constructor)) static void be_helper(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "symbolize") == 0)
        _exit(pmu_symbol_helper_main("helper"));
}

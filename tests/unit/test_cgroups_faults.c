/* Fails each call and allocation of the collector `cgroups` in turn: once, and from then on. */
#include <math.h>

#include "tests/fake/exporter.h"
#include "tests/fake/tenants.h"
#include "tests/unit/faults.h"
#include "tests/unit/unit.h"

/* In place of the built-in models, whose size would only make each run longer. */
const char *const pmu_builtin_models[] = {
    "{\"format_version\": 1, \"name\": \"generic\", \"pace\": [\"cycles\"],"
    " \"events\": {\"switches\": {\"spec\": \"cs\"}, \"cycles\": {\"spec\": \"r3c\"}},"
    " \"counters\": {\"cycles\": \"cycles\", \"context_switches\": \"switches\"}}",
    NULL};

/* Returns the cycles a second of the tenant that has a quarter of the CPU, or NAN. */
static double run_intervals(struct fake_exporter *exporter, int count)
{
    double rate = NAN;
    while (count--) {
        AUTO(snapshot_cleanup) struct snapshot *snapshot = fake_exporter_next(exporter);
        rate = NAN;
        if (!snapshot)
            continue;
        AUTO(buffer_free) struct buffer text = {0};
        format_summary(snapshot, &(struct view){snapshot->config->collectors}, &text);
        scopes_foreach (cgroup, snapshot, SCOPE_CGROUP)
            if (!strcmp(scope_label(cgroup, "id"), "/system.slice/a.service"))
                rate = cgroup->rates[COUNTER_CYCLES];
    }
    return rate;
}

START_TEST(no_failure_leaks_or_crashes_and_the_figures_return)
{
    struct pmu_paths paths =
        fake_machine_write(scratch_dir(), &(struct fake_machine){"GenuineIntel", 6, 1, 1, 1, 1});
    fake_tenants_start(paths, 1, 0);
    int a = fake_tenant_add("/system.slice/a.service"), b = fake_tenant_add("/b");
    FAKE_RUNS(0, {a, 0, NS_PER_MS}, {b, 0, 3 * NS_PER_MS});
    fake.should_fail = faults_next_fails;
    long point = 0;
    do {
        struct fake_exporter exporter;
        faults_begin(point++, _i);
        bool started = !fake_exporter_start(
            &exporter, paths,
            FLAGS("--collector.disable-defaults", "--collector.cgroups", "--slice=1s"));
        if (started)
            run_intervals(&exporter, 2);
        faults_end();
        double rate = started ? run_intervals(&exporter, 8) : NAN;
        fake_exporter_stop(&exporter);
        ck_assert_msg(started ? fabs(rate / 0.75e9 - 1) < 0.02 : faults_happened(),
                      "after failing call %ld: %g", point, rate);
        ck_assert(!fake.open_events && !fake.mapped_rings);
    } while (faults_happened());
    ck_assert_int_gt(point, 200);
    fake_tenants_free();
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, no_failure_leaks_or_crashes_and_the_figures_return, 0, 2);
}

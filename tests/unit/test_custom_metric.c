/* --metric, from the flag to the formats, on a fake kernel. Its CPUs all count at these rates. */
#include <stdlib.h>

#include "pmu/machine/device.h"
#include "tests/fake/exporter.h"
#include "tests/unit/unit.h"

enum { HASWELL_EP = 0x3f, ALDER_LAKE = 0x97 };
#define CYCLES (1e9 * fake_rate(0x3c))
#define INSTRUCTIONS (1e9 * fake_rate(0xc0))
#define LOADS (1e9 * fake_rate(0x81d0))
#define STORES (1e9 * fake_rate(0x82d0))

static struct fake_exporter exporter;
static struct snapshot *snapshot;
static struct buffer text;

/* Node 0 has the CPUs 0 and 1, and node 1 has 2 and 3. On Alder Lake, CPU 3 is an E-core. */
static int try_to_start(int model, const char *const *flags)
{
    struct fake_machine machine = {"GenuineIntel", 6, model, 4, 1, 2};
    struct pmu_paths paths = fake_machine_write(scratch_dir(), &machine);
    if (model == ALDER_LAKE) {
        char from[PATH_MAX], to[PATH_MAX];
        snprintf(from, sizeof(from), PMU_DEVICE_DIR, paths.sysfs, "cpu");
        for (int atom = 0; atom < 2; atom++) {
            snprintf(to, sizeof(to), PMU_DEVICE_DIR, paths.sysfs, atom ? "cpu_atom" : "cpu_core");
            fake_machine_write(scratch_dir(), &machine);
            ck_assert_int_eq(rename(from, to), 0);
            fake_write(atom ? "3" : "0-2", "%s/cpus", to);
        }
    }
    return fake_exporter_start(&exporter, paths, flags);
}

static void run(int intervals)
{
    fake_exporter_run(&exporter, intervals, &snapshot);
}

static void start(int model, const char *const *flags)
{
    ck_assert_msg(!try_to_start(model, flags), "%s", exporter.error.text);
    run(1);
}

static void stop(void)
{
    buffer_free(&text);
    snapshot_release(snapshot);
    fake_exporter_stop(&exporter);
}

static double value(enum scope_kind kind, int index)
{
    return snapshot->scopes[kind][index].metrics[0];
}

static void assert_near(double got, double want)
{
    ck_assert_double_eq_tol(got, want, 1e-4 * fabs(want) + 1e-9);
}

static const char *render(snapshot_format *format, uint32_t collectors)
{
    buffer_free(&text);
    format(snapshot, &(struct view){collectors ?: exporter.config.collectors}, &text);
    return buffer_text(&text);
}

static const char *check_text(void)
{
    AUTO(json_release) json_object *status = publisher_describe(exporter.publisher);
    buffer_free(&text);
    format_check(status, &text);
    return buffer_text(&text);
}

static const struct {
    const char *flags[4], *cause, *remedy;
} refusals[] = {
    {{"--metric=cycles"}, "--metric=cycles: expected NAME=FORMULA", "ipc=instructions / cycles"},
    {{"--metric==cycles"}, "expected NAME=FORMULA", "ipc="},
    {{"--metric=a b=cycles"}, "letters, digits and _", "ipc="},
    {{"--metric=a123456789b123456789c123456789d123456789e123456789f123456789g123=cycles"},
     "at most 63",
     "ipc="},
    {{"--metric=a=cycles", "--metric=a=branches"}, "another metric has that name", "its own"},
    {{"--metric=a="}, "column 1: expected a number", "share(a, b)"},
    {{"--metric=a=(cycles + 1"}, "column 12: expected )", "parentheses"},
    {{"--metric=a=cycles branches"}, "column 8: expected an operator", "+ - * /"},
    {{"--metric=a=sqrt(cycles)"}, "unknown function sqrt", "min(a, b)"},
    {{"--metric=a=cycles / cache_mises.l3"},
     "--metric=a=cycles / cache_mises.l3: in the formula: column 10: ",
     "did you mean cache_misses.l3?"},
    {{"--metric=a=if(0, cycels, 1)"}, "column 7: ", "did you mean cycles?"},
    {{"--metric=a=has(branchs)"}, "branchs", "did you mean branches?"},
    {{"--metric=a=fils", "--event=fills=r151"}, "column 1: ", "did you mean fills?"},
    {{"--metric=a=qqq"}, "column 1: ", "counters such as cache_misses.l3"},
    {{"--metric=a=memory_bytes.read / cycles"}, "memory_bytes.read", "for a socket"},
    {{"--metric=a=1 + threads"}, "has no counter", "ipc="},
    {{"--metric=a=l1-hits/cycles", "--event=l1-hits=r1d1"}, "event \"l1-hits\"", "letters"},
    {{"--metric=a=cycles/threads", "--event=threads=cs"}, "event \"threads\"", "isn't threads"},
};

START_TEST(a_bad_metric_is_refused_with_its_place_and_a_remedy)
{
    ck_assert_int_eq(try_to_start(HASWELL_EP, refusals[_i].flags), -EINVAL);
    assert_contains(exporter.error.text, refusals[_i].cause);
    assert_contains(exporter.error.remedy, refusals[_i].remedy);
}
END_TEST

START_TEST(each_scope_evaluates_its_sums_per_second)
{
    const struct {
        const char *flag;
        double cpu, node, host;
    } cases[] = {
        {"--metric=a=memory_accesses.store / memory_accesses.load", STORES / LOADS, STORES / LOADS,
         STORES / LOADS},
        {"--metric=a=cycles", CYCLES, 2 * CYCLES, 4 * CYCLES},
        {"--metric=a=cycles / threads + smt", CYCLES, CYCLES, CYCLES},
        {"--metric=a=my.loads - cycles", LOADS - CYCLES, 2 * (LOADS - CYCLES),
         4 * (LOADS - CYCLES)},
        {"--metric=a=branches", LOADS, 2 * LOADS, 4 * LOADS}, /* The --event hides the counter. */
        {"--metric=a=if(has(tlb_misses.data), tlb_misses.data, cycles > 5000000000)", 0, 1, 1},
        {"--metric=a=if(has(locked_loads), 7, if(has(l3_snoops.hit), 8, 9))", 7, 7, 7},
        {"--metric=a=if(has(l3_snoops.hit), l3_snoops.hit, 9)", 9, 9, 9},
    };
    start(HASWELL_EP, FLAGS(cases[_i].flag, "--event=my.loads=r81d0", "--event=branches=r81d0",
                            "--event=l3=r20d1", "--event=e-1=cs", "--no-collector.snoop"));
    for (int i = 0; i < 2; i++, run(3)) { /* With one interval in the window, and with three. */
        assert_near(value(SCOPE_CPU, 3), cases[_i].cpu);
        assert_near(value(SCOPE_NODE, 1), cases[_i].node);
        assert_near(value(SCOPE_HOST, 0), cases[_i].host);
    }
}
END_TEST

START_TEST(a_division_by_zero_has_no_series)
{
    start(HASWELL_EP, FLAGS("--metric=a=instructions / (cycles - cycles)"));
    ck_assert_ptr_null(strstr(render(format_prometheus, 0), "custom_metric"));
    ck_assert_ptr_null(strstr(render(format_json, 0), "custom_metric"));
}
END_TEST

START_TEST(every_format_has_it)
{
    start(HASWELL_EP, FLAGS("--metric=ipc=instructions / cycles",
                            "--metric=less=0 - memory_accesses.store / memory_accesses.load"));
    assert_near(INSTRUCTIONS / CYCLES, 0.731);
    assert_near(STORES / LOADS, 0.375);
    render(format_prometheus, 0);
    assert_contains(text.data, "# TYPE pmu_cpu_custom_metric gauge\n");
    assert_contains(text.data,
                    "\npmu_cpu_custom_metric{cpu=\"3\",numa_node=\"1\",metric=\"ipc\"} 0.731\n");
    assert_contains(text.data, "\npmu_node_custom_metric{numa_node=\"1\",metric=\"ipc\"} 0.731\n");
    assert_contains(text.data, "\npmu_host_custom_metric{metric=\"less\"} -0.375\n");
    render(format_json, 0);
    assert_contains(text.data, "\"custom_metric\":{\"ipc\":0.731,\"less\":-0.375}");
    render(format_json, PMU_BIT(PMU_ACCESS));
    assert_contains(text.data, "\"custom_metric\":{\"less\":-0.375}");
    render(format_summary, 0);
    assert_contains(text.data, "Metric ipc = instructions / cycles\nhost            0.731\nnode 0");
    ck_assert_ptr_null(strstr(render(format_summary, PMU_BIT(PMU_ACCESS)), "Metric ipc"));
    check_text();
    assert_contains(text.data, "Metric ipc = instructions / cycles\n  up\n");
}
END_TEST

START_TEST(a_branch_that_is_turned_off_does_not_hide_the_series)
{
    start(HASWELL_EP, FLAGS("--metric=a=if(has(branches), branches, instructions) / cycles",
                            "--no-collector.branch"));
    render(format_prometheus, 0);
    assert_contains(text.data, "pmu_host_custom_metric{metric=\"a\"} 0.731\n");
}
END_TEST

static const struct {
    const char *flags[3], *cause, *remedy;
} absences[] = {
    {{"--metric=a=tlb_misses.data / cycles"},
     "(unsupported): tlb_misses.data: the catalog haswell-ep has no events",
     "if(has("},
    {{"--metric=a=branches / cycles", "--no-collector.branch"},
     "(disabled): branches: the collector branch is off",
     "give --collector.branch"},
    /* Level 2 has level 1 counted, but that isn't published. */
    {{"--metric=a=topdown_slots.retiring", "--no-collector.topdown"},
     "(disabled): topdown_slots.retiring",
     "give --collector.topdown"},
    {{"--metric=a=if(has(tlb_misses.data), tlb_misses.data, none)"},
     "(unsupported): on this machine its formula comes down to none",
     ""},
};

START_TEST(without_its_counters_it_has_no_series_and_says_why)
{
    start(HASWELL_EP, absences[_i].flags);
    ck_assert_ptr_null(strstr(render(format_prometheus, 0), "custom_metric"));
    assert_contains(snapshot->status->json, "\"a\":{\"state\":\"down\"");
    for (int i = 0; i < 2; i++) {
        const char *said = i ? check_text() : render(format_summary, 0);
        assert_contains(said, absences[_i].cause);
        assert_contains(said, absences[_i].remedy);
    }
}
END_TEST

START_TEST(starvation_does_not_change_what_the_machine_has)
{
    start(HASWELL_EP, FLAGS("--metric=a=if(has(memory_accesses.load), memory_accesses.load, 0)"));
    fake.held = fake.counters;
    run(5);
    ck_assert_double_nan(value(SCOPE_HOST, 0));
    check_text();
    assert_contains(text.data, "down (starved): memory_accesses.load: ");
    fake.held = 0;
    run(5);
    assert_near(value(SCOPE_HOST, 0), 4 * LOADS);
    ck_assert(snapshot->status->metrics[0].up && !snapshot->status->metrics[0].reason);
}
END_TEST

START_TEST(a_cpu_without_counts_is_left_out_of_every_operand)
{
    start(HASWELL_EP, FLAGS("--metric=a=cycles / threads"));
    fake_unplug(0);
    run(1);
    ck_assert_double_nan(value(SCOPE_CPU, 0));
    assert_near(value(SCOPE_HOST, 0), CYCLES);
}
END_TEST

/* E-cores have no event for fill buffer hits. */
START_TEST(a_scope_with_a_type_of_core_that_lacks_a_counter_has_no_value)
{
    const char *metric = "--metric=a=fill_buffer_hits / cycles";
    double want = 1e9 * fake_rate(0x40d1) / CYCLES;
    start(ALDER_LAKE, _i ? FLAGS(metric, "--cpus=0-2") : FLAGS(metric));
    assert_near(value(SCOPE_CPU, 2), want);
    assert_near(value(SCOPE_NODE, 0), want);
    if (_i) {
        assert_near(value(SCOPE_HOST, 0), want);
        return;
    }
    ck_assert(isnan(value(SCOPE_CPU, 3)) && isnan(value(SCOPE_NODE, 1)));
    ck_assert_double_nan(value(SCOPE_HOST, 0));
    check_text();
    assert_contains(text.data, "partial (unsupported): no value for efficiency cores");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, stop);
    add_table_test(tests, a_bad_metric_is_refused_with_its_place_and_a_remedy, refusals);
    tcase_add_loop_test(tests, each_scope_evaluates_its_sums_per_second, 0, 8);
    tcase_add_test(tests, a_division_by_zero_has_no_series);
    tcase_add_test(tests, every_format_has_it);
    tcase_add_test(tests, a_branch_that_is_turned_off_does_not_hide_the_series);
    add_table_test(tests, without_its_counters_it_has_no_series_and_says_why, absences);
    tcase_add_test(tests, starvation_does_not_change_what_the_machine_has);
    tcase_add_test(tests, a_cpu_without_counts_is_left_out_of_every_operand);
    tcase_add_loop_test(tests, a_scope_with_a_type_of_core_that_lacks_a_counter_has_no_value, 0, 2);
}

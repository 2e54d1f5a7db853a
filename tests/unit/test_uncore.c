/* What lies beyond the cores, where it is hard: on a fake kernel in virtual time. */
#include <math.h>

#include "exporter/metrics/socket_figures.h"
#include "tests/fake/exporter.h"
#include "tests/unit/unit.h"

static const struct fake_machine sapphire = {"GenuineIntel", 6, 0x8f, 2, 1, 1};
static const struct fake_machine large_granite = {"GenuineIntel", 6, 0xad, 480, 2, 2};
static const struct fake_machine zen4 = {"AuthenticAMD", 0x19, 0x11, 4, 1, 1};

#define ONLY(...) FLAGS("--collector.disable-defaults", __VA_ARGS__)

static struct pmu_paths paths;
static struct fake_exporter exporter;
static struct snapshot *snapshot;
static double busy_share = 1, busy_ns, changed_ns;

/* Counts a nanosecond, by the vendors' codes. The channels are DDR5-4800, and a read takes 100 ns.
 */
static double rate_of(uint64_t config, int kind)
{
    static const struct {
        uint64_t config;
        double rate;
    } rates[] = {
        {0x101, 2.4},
        {0xcf05, 0.2},
        {0xf005, 0.1},
        {0x1, 2},
        {0xc816fe00000135, 0.001},
        {0xc816fe00000136, 0.2},
        {0xff04, 0.5},
        {0x104, 0.1},
        {0x303c000000001ad, 0.01},
        {0x303c000000001ac, 0.1},
    };
    array_foreach (each, rates, COUNT_OF(rates))
        if (each->config == config)
            return kind ? 0 : each->rate;
    return 0;
}

/* The uncore sleeps with the cores. */
static struct fake_work work_until(int cpu, int64_t until_ns)
{
    return (struct fake_work){{busy_ns + busy_share * ((double)until_ns - changed_ns) + 0 * cpu}};
}

static void set_busy(double share)
{
    busy_ns = work_until(0, fake.now_ns).ns[0];
    changed_ns = (double)fake.now_ns;
    busy_share = share;
}

static void describe(const struct fake_machine *machine)
{
    paths = fake_machine_write(scratch_dir(), machine);
    fake.rate = rate_of;
    fake.work = work_until;
}

/* `pmu` has a %d if there are several. */
static void add_pmus(const char *pmu, int first, int count, const char *cpus, const char *umask)
{
    static int type = 20;
    static const char *const formats[][2] = {
        {"event", "config:0-7"},       {"ch_mask", "config:36-47"}, {"fc_mask", "config:48-50"},
        {"enallslices", "config:46"},  {"enallcores", "config:47"}, {"sliceid", "config:48-50"},
        {"threadmask", "config:56-57"}};
    for (int i = first; i < first + count; i++) {
        char name[32], number[16];
        snprintf(name, sizeof(name), pmu, i);
        snprintf(number, sizeof(number), "%d", type++);
        fake_write(number, PMU_DEVICE_DIR "/type", paths.sysfs, name);
        fake_write(cpus, PMU_DEVICE_DIR "/cpumask", paths.sysfs, name);
        fake_write(umask ?: "config:8-15,32-57", PMU_DEVICE_DIR "/format/umask", paths.sysfs, name);
        array_foreach (format, formats, COUNT_OF(formats))
            fake_write((*format)[1], PMU_DEVICE_DIR "/format/%s", paths.sysfs, name, (*format)[0]);
    }
}

static struct socket_figures run(int intervals)
{
    fake_exporter_run(&exporter, intervals, &snapshot);
    return socket_figures_of(snapshot->scopes[SCOPE_SOCKET]);
}

static struct socket_figures start(const char *const *flags)
{
    ck_assert_msg(!fake_exporter_start(&exporter, paths, flags), "%s", exporter.error.text);
    return run(1);
}

/* Each CPU has a group of two whatever is collected, which shows whether it has been offline. */
static long uncore_events(void)
{
    return fake.open_events - 2L * snapshot->n_scopes[SCOPE_CPU];
}

static long uncore_reads_in(int intervals)
{
    long before = fake.remote_calls + fake.local_reads;
    run(intervals);
    return fake.remote_calls + fake.local_reads - before -
           (long)intervals * snapshot->n_scopes[SCOPE_CPU];
}

static void stop(void)
{
    snapshot_release(snapshot);
    fake_exporter_stop(&exporter);
    ck_assert(!fake.open_events);
}

START_TEST(a_channel_without_memory_adds_nothing_to_the_peak)
{
    describe(&sapphire);
    add_pmus("uncore_imc_%d", 0, 3, "0", NULL);
    /* With the upper bits of a mask elsewhere, only its clock counts. */
    add_pmus("uncore_imc_%d", 3, 1, "0", "config:8,40-46");
    struct socket_figures figures = start(ONLY("--collector.bandwidth", "--memory.peak=1TB/s"));
    ck_assert_double_eq_tol(figures.peak, 3 * 38.4e9, 1);
    ck_assert_double_eq_tol(figures.utilization, 0.5, 1e-3);
}
END_TEST

START_TEST(a_clock_that_sleeps_gives_no_peak_or_one_that_load_corrects)
{
    describe(&sapphire);
    add_pmus("uncore_imc_%d", 0, 1, "0", NULL);
    set_busy(0.1);
    ck_assert_double_nan(start(ONLY("--collector.bandwidth")).peak);
    set_busy(1.0 / 3); /* By chance a speed of DDR3. */
    run(3);
    set_busy(1);
    ck_assert_double_eq_tol(run(4).peak, 38.4e9, 1);

    set_busy(1.0 / 3);
    ck_assert_int_eq(uncore_reads_in(10), 10L * 2); /* Not the clock. */
    ck_assert_double_eq_tol(run(1).utilization, 0.5 / 3, 1e-3);
}
END_TEST

START_TEST(the_flag_gives_a_peak_that_cant_be_read)
{
    describe(&sapphire);
    add_pmus("uncore_imc_%d", 0, 1, "0", NULL);
    set_busy(0.1);
    struct socket_figures figures = start(ONLY("--collector.bandwidth", "--memory.peak=19.2GB/s"));
    ck_assert_double_eq_tol(figures.utilization, 0.1, 1e-3);
}
END_TEST

START_TEST(a_socket_that_sleeps_has_no_latency)
{
    describe(&sapphire);
    add_pmus("uncore_cha_%d", 0, 56, "0", NULL);
    ck_assert_double_eq_tol(start(ONLY("--collector.memory_latency")).latencies[0], 100e-9, 1e-10);
    ck_assert_int_eq(uncore_events(), 2L * 8 * 3);
    set_busy(0.05); /* Its clock's mean would make that 2 microseconds. */
    ck_assert_double_eq_tol(run(1).latencies[0], 100e-9, 1e-10);
    ck_assert_double_nan(run(WINDOW).latencies[0]);
    ck_assert_double_nan(run(1).latencies[1]);
}
END_TEST

START_TEST(an_isolated_cpu_costs_only_its_own_l3)
{
    describe(&zen4);
    add_pmus("amd_l3", 0, 1, "0,2", NULL);
    fake_write("33", "%s/devices/system/cpu/cpu0/cache/index3/id", paths.sysfs);
    fake_write("35", "%s/devices/system/cpu/cpu2/cache/index3/id", paths.sysfs);
    fake_write("0", "%s/devices/system/cpu/isolated", paths.sysfs);
    struct socket_figures figures = start(ONLY("--collector.memory_latency", "--collector.l3"));
    ck_assert_double_eq_tol(figures.latencies[0], 100e-9, 1e-10);
    ck_assert_int_eq(uncore_events(), 6);
    ck_assert(snapshot->status->health[PMU_L3].up);
    assert_contains(snapshot->status->health[PMU_L3].problem.error.text, "isolated");

    AUTO(buffer_free) struct buffer text = {0};
    format_prometheus(snapshot, &(struct view){PMU_BIT(PMU_L3)}, &text);
    assert_contains(buffer_text(&text),
                    "pmu_l3_requests_total{socket=\"0\",l3=\"35\",result=\"hit\"}");
    ck_assert_ptr_null(strstr(buffer_text(&text), "l3=\"33\""));
}
END_TEST

START_TEST(a_fabric_that_only_epyc_describes_is_left_alone_elsewhere)
{
    describe(&zen4);
    add_pmus("amd_df", 0, 1, "0", NULL);
    fake_write("config:0-7,32-37", PMU_DEVICE_DIR "/format/event", paths.sysfs, "amd_df");
    start(ONLY("--collector.links", "--collector.io", "--collector.software"));
    ck_assert(!snapshot->status->health[PMU_LINKS].up && !snapshot->status->health[PMU_IO].up);
}
END_TEST

START_TEST(two_sockets_of_120_cores_cost_little)
{
    describe(&large_granite);
    add_pmus("uncore_cha_%d", 0, 120, "0,120", NULL);
    add_pmus("uncore_imc_%d", 0, 12, "0,120", NULL);
    add_pmus("uncore_upi_%d", 0, 6, "0,120", NULL);
    add_pmus("uncore_iio_%d", 0, 16, "0,120", NULL);
    start(ONLY("--collector.bandwidth", "--collector.memory_latency", "--collector.links",
               "--collector.io"));
    ck_assert_int_le(uncore_events(), 600);
    const double read_seconds = 24e-6; /* As in the benchmark. */
    double share = (double)uncore_reads_in(10) * read_seconds / 50;
    ck_assert_msg(share > 0 && share <= 0.002, "%g", share);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, stop);
    tcase_add_test(tests, a_channel_without_memory_adds_nothing_to_the_peak);
    tcase_add_test(tests, a_clock_that_sleeps_gives_no_peak_or_one_that_load_corrects);
    tcase_add_test(tests, the_flag_gives_a_peak_that_cant_be_read);
    tcase_add_test(tests, a_socket_that_sleeps_has_no_latency);
    tcase_add_test(tests, an_isolated_cpu_costs_only_its_own_l3);
    tcase_add_test(tests, a_fabric_that_only_epyc_describes_is_left_alone_elsewhere);
    tcase_add_test(tests, two_sockets_of_120_cores_cost_little);
}

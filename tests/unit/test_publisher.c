/* The collector from flags to snapshots, on a fake kernel in virtual time. */
#include <dirent.h>
#include <malloc.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "exporter/health_log.h"
#include "tests/fake/exporter.h"
#include "tests/unit/unit.h"

static struct fake_exporter exporter;
static struct snapshot *snapshot;

static void start(int model, int cpus, const char *const *flags)
{
    struct fake_machine machine = {"GenuineIntel", 6, model, cpus, 2, 2, fake_slots_aliases};
    int rc = fake_exporter_start(&exporter, fake_machine_write(scratch_dir(), &machine), flags);
    ck_assert_msg(!rc, "%s", exporter.error.text);
}

static void run(int intervals)
{
    fake_exporter_run(&exporter, intervals, &snapshot);
}

static void stop(void)
{
    snapshot_release(snapshot);
    fake_exporter_stop(&exporter);
    ck_assert(!fake.open_events && !fake.mapped_rings);
}

static double l1_hits(void)
{
    return snapshot->scopes[SCOPE_CPU][0].counters[COUNTER_L1D_HITS];
}

static void assert_l1_hits_cover(double ns)
{
    ck_assert_double_eq_tol(l1_hits() / fake_rate(0x1d1), ns, 1e-3 * ns);
}

/* Counters that return are noticed at the end of an interval, and used in the next. */
START_TEST(a_short_starvation_is_filled_in_and_a_long_one_withheld)
{
    start(0x3f, 4, FLAGS(NULL));
    run(1);
    fake.held = fake.counters;
    run(_i ? 3 : 1);
    ck_assert_int_eq(snapshot->status->health[PMU_CACHE].problem.reason,
                     _i ? PMU_STARVED : PMU_FINE);
    ck_assert_int_eq(!!isnan(l1_hits()), _i);
    fake.held = 0;
    run(2);
    ck_assert_int_eq(snapshot->status->health[PMU_CACHE].problem.reason, PMU_FINE);
    assert_l1_hits_cover(_i ? 10e9 : 20e9);
}
END_TEST

START_TEST(a_dead_group_is_opened_again_and_its_time_not_made_up)
{
    start(0x3f, 4, FLAGS(NULL));
    run(1);
    fake_unplug(0);
    run(1);
    ck_assert(isnan(l1_hits()) &&
              !isnan(snapshot->scopes[SCOPE_CPU][1].counters[COUNTER_L1D_HITS]));
    run(1);
    assert_l1_hits_cover(10e9);
}
END_TEST

START_TEST(sums_pass_64_bits_without_wrapping)
{
    start(0x8f, 256,
          FLAGS("--interval=1h", "--slice=0", "--collector.disable-defaults", "--collector.core"));
    run(7000);
    AUTO(buffer_free) struct buffer json = {0};
    format_json(snapshot, &(struct view){PMU_BIT(PMU_CORE)}, &json);
    double cycles = strtod(strstr(buffer_text(&json), "\"cycles\":") + 9, NULL);
    ck_assert_double_gt(cycles, 0x1p64);
    ck_assert_double_eq_tol(cycles / (7000 * 3600e9 * 256), 3, 1e-6);
}
END_TEST

START_TEST(any_number_of_custom_events_share_the_turns)
{
    static char texts[200][32];
    const char *flags[COUNT_OF(texts) + 1] = {0};
    for (unsigned i = 0; i < COUNT_OF(texts); i++) {
        snprintf(texts[i], sizeof(texts[i]), "--event=e%u=r%x24", i, i + 1);
        flags[i] = texts[i];
    }
    start(0x3f, 4, flags);
    run(1);
    for (unsigned i = 0; i < COUNT_OF(texts); i++)
        ck_assert_double_eq_tol(snapshot->scopes[SCOPE_CPU][3].rates[CPU_COUNTERS + i] / 1e9,
                                fake_rate((i + 1) << 8 | 0x24), 1e-5);
}
END_TEST

START_TEST(top_down_metrics_are_reset_every_second_whatever_the_interval)
{
    start(0x8f, 4,
          _i ? FLAGS("--interval=1m", "--slice=0", "--collector.disable-defaults",
                     "--collector.topdown")
             : FLAGS("--interval=1m"));
    run(1);
    ck_assert_int_ge(fake.metrics_resets, 4 * 60);
}
END_TEST

START_TEST(a_collector_that_misses_its_deadline_has_stalled)
{
    start(0x3f, 4, FLAGS(NULL));
    run(1);
    ck_assert(!publisher_has_stalled(exporter.publisher));
    fake.now_ns += 60 * NS_PER_SECOND;
    ck_assert(publisher_has_stalled(exporter.publisher));
    run(1);
    ck_assert(!publisher_has_stalled(exporter.publisher));
}
END_TEST

START_TEST(a_problem_names_its_cpus_unless_they_are_hidden)
{
    start(0x3f, 4, _i ? FLAGS("--hide-cpu-activity") : FLAGS(NULL));
    run(1);
    fake_unplug(1);
    run(1);
    const char *text = snapshot->status->health[PMU_CACHE].problem.error.text;
    assert_contains(text, _i ? "some CPUs: " : "CPU 1: ");
}
END_TEST

START_TEST(a_change_of_state_is_logged_though_the_reason_stays)
{
    const struct pmu_problem starved = {PMU_STARVED, {"held"}};
    const struct pmu_health partial[PMU_COLLECTORS] = {[PMU_CACHE] = {true, starved}};
    const struct pmu_health down[PMU_COLLECTORS] = {[PMU_CACHE] = {false, starved}};
    const char *path = scratch_write("", "log");
    ck_assert_ptr_nonnull(freopen(path, "w", stderr));
    log_configure(LOG_LEVEL_INFO, false);
    health_log_changes(PMU_BIT(PMU_CACHE), partial, down);
    health_log_changes(PMU_BIT(PMU_CACHE), down, down);
    health_log_changes(PMU_BIT(PMU_CACHE), down, partial);
    log_flush();
    char log[512];
    ck_assert_int_eq(file_read_text(log, sizeof(log), "%s", path), 0);
    char *second_line = log;
    const char *first_line = strsep(&second_line, "\n");
    assert_contains(first_line, "cache: down (starved)");
    assert_contains(second_line, "cache: counting in part (starved)");
    ck_assert_ptr_null(strchr(second_line, '\n'));
}
END_TEST

/* With and without a sound counter beside the mistyped one. */
static const char *const package_terms[] = {"energy-pkg", "evnt=2"};

START_TEST(a_mistyped_uncore_term_is_a_reason)
{
    AUTO(buffer_free) struct buffer text = {0};
    buffer_printf(&text,
                  "{\"format_version\": 1, \"name\": \"haswell-ep\", \"extends\": \"haswell-ep\","
                  " \"uncore\": {\"energy\": [{\"pmu\": \"power\", \"counters\": {"
                  " \"energy_joules.package\": [\"%s\"], \"energy_joules.dram\": [\"evnt=3\"]}}]}}",
                  package_terms[_i]);
    start(0x3f, 4,
          FLAGS("--collector.energy", "--catalog", scratch_write(buffer_text(&text), "mine.json")));
    run(1);
    const struct pmu_health *energy = &snapshot->status->health[PMU_ENERGY];
    ck_assert_int_eq(energy->up, _i == 0);
    ck_assert_int_eq(energy->problem.reason, PMU_UNSUPPORTED);
    assert_contains(energy->problem.error.text, "mine.json: uncore.energy: ");
    assert_contains(energy->problem.error.text, "\"evnt\"");
}
END_TEST

#ifdef __SANITIZE_ADDRESS__
size_t __sanitizer_get_current_allocated_bytes(void);
#define heap_in_use() __sanitizer_get_current_allocated_bytes()
enum { HEAP_NOISE = 0 };
#else
#if !__GLIBC_PREREQ(2, 33)
#define mallinfo2 mallinfo
#endif
#define heap_in_use() (mallinfo2().uordblks + mallinfo2().hblkhd)
enum { HEAP_NOISE = 65536 }; /* glibc's caches count as in use. */
#endif

static int count_descriptors(void)
{
    DIR *dir = opendir("/proc/self/fd");
    int count = 0;
    while (dir && readdir(dir))
        count++;
    if (dir)
        closedir(dir);
    return count;
}

/* Every 500 intervals the machine has its troubles. */
static void soak(int intervals)
{
    snapshot_format *const formats[] = {format_prometheus, format_openmetrics, format_json,
                                        format_summary};
    for (int i = 0; i < intervals; i++) {
        fake.held = i % 500 >= 100 && i % 500 < 110 ? 3 : 0;
        if (i % 500 == 200)
            fake_unplug(1);
        publisher_pause(exporter.publisher, i % 500 == 300);
        run(1);
        AUTO(buffer_free) struct buffer text = {0};
        formats[i % 4](snapshot, &(struct view){exporter.config.collectors}, &text);
        if (text.size < 100)
            ck_abort_msg("an empty scrape");
    }
}

#ifdef __SANITIZE_ADDRESS__
/* Each costs five times as much, and it finds lost memory by itself. */
enum { WARMING_INTERVALS = 200, SOAKED_INTERVALS = 200 };
#else
enum { WARMING_INTERVALS = 1000, SOAKED_INTERVALS = 10000 };
#endif

START_TEST(memory_and_descriptors_stay_flat)
{
    start(0x3f, 4, FLAGS("--interval=1s"));
    soak(WARMING_INTERVALS);
    size_t heap = heap_in_use();
    long events = fake.open_events, descriptors = count_descriptors();
    soak(SOAKED_INTERVALS);
    ck_assert_uint_le(heap_in_use(), heap + HEAP_NOISE);
    ck_assert_int_eq(fake.open_events, events);
    ck_assert_int_eq(count_descriptors(), descriptors);
    ck_assert_double_eq_tol(snapshot->scopes[SCOPE_CPU][1].rates[COUNTER_CYCLES], 3e9, 3e6);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, stop);
    tcase_add_loop_test(tests, a_short_starvation_is_filled_in_and_a_long_one_withheld, 0, 2);
    tcase_add_test(tests, a_dead_group_is_opened_again_and_its_time_not_made_up);
    tcase_add_test(tests, sums_pass_64_bits_without_wrapping);
    tcase_add_test(tests, any_number_of_custom_events_share_the_turns);
    tcase_add_loop_test(tests, top_down_metrics_are_reset_every_second_whatever_the_interval, 0, 2);
    tcase_add_test(tests, a_collector_that_misses_its_deadline_has_stalled);
    tcase_add_loop_test(tests, a_problem_names_its_cpus_unless_they_are_hidden, 0, 2);
    tcase_add_test(tests, a_change_of_state_is_logged_though_the_reason_stays);
    add_table_test(tests, a_mistyped_uncore_term_is_a_reason, package_terms);
    tcase_add_test(tests, memory_and_descriptors_stay_flat);
}

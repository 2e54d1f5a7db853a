/* Contended cache lines: the verdict, and how soon one is found on a fake kernel in virtual time.
 */
#include <math.h>

#include "exporter/hotspots/hotspots.h"
#include "pmu/profile/contended_lines.h"
#include "tests/fake/exporter.h"
#include "tests/unit/unit.h"

#define OWN(samples, thread, is_written)                                                           \
    {                                                                                              \
        samples, thread, samples, is_written                                                       \
    }
#define SHARED(samples, is_written)                                                                \
    {                                                                                              \
        samples, 1, (samples) / 2.0, is_written                                                    \
    }

static const struct {
    const char *name;
    enum pmu_sharing want;
    struct pmu_offset_use uses[PMU_CACHE_LINE_BYTES];
} verdicts[] = {
    {"two counters", PMU_FALSE_SHARING, {[0] = OWN(50, 1, true), [8] = OWN(50, 2, true)}},
    {"two ints in a word", PMU_FALSE_SHARING, {[0] = OWN(50, 1, true), [4] = OWN(50, 2, true)}},
    {"counters that a third thread sums",
     PMU_FALSE_SHARING,
     {[0] = {52, 1, 50, true}, [8] = {52, 2, 50, true}}},
    {"plain counters",
     PMU_PROBABLY_FALSE_SHARING,
     {[0] = OWN(50, 1, false), [8] = OWN(50, 2, false)}},
    {"a setting beside a counter",
     PMU_PROBABLY_FALSE_SHARING,
     {[0] = OWN(30, 3, true), [8] = SHARED(70, false)}},
    {"one counter", PMU_TRUE_SHARING, {[16] = SHARED(40, true)}},
    {"a lock and what it guards",
     PMU_TRUE_SHARING,
     {[0] = SHARED(50, true), [40] = SHARED(50, false)}},
    {"a lock beside a thread's own counter",
     PMU_MIXED_SHARING,
     {[0] = SHARED(50, true), [40] = OWN(50, 3, true)}},
    {"the counters of two tasks in a pool",
     PMU_MIXED_SHARING,
     {[0] = SHARED(50, true), [8] = SHARED(50, true)}},
    {"readers alone", PMU_WRITER_UNSEEN, {[0] = SHARED(100, false)}},
    {"two fields of one thread",
     PMU_WRITER_UNSEEN,
     {[0] = OWN(50, 1, true), [8] = OWN(50, 1, true)}},
    {"29 samples", PMU_TOO_FEW_SAMPLES, {[0] = OWN(15, 1, true), [8] = OWN(14, 2, true)}},
};

START_TEST(the_offsets_give_a_cautious_verdict)
{
    enum pmu_sharing got = pmu_sharing_judge(verdicts[_i].uses);
    ck_assert_msg(got == verdicts[_i].want, "%s: got %d", verdicts[_i].name, got);
}
END_TEST

/* Two parties have a batch of samples each, every second. */
static const struct {
    const char *name;
    uint32_t tids[2];
    int cores[2];
    uint64_t pids[2];
    enum pmu_sharing_sign sign;
    bool is_contended;
} parties[] = {
    {"two threads on two cores", {1, 2}, {1, 2}, {1, 1}, PMU_HINT, true},
    {"one thread that moves", {1, 1}, {1, 2}, {1, 1}, PMU_TRANSFER, false},
    {"SMT siblings", {1, 2}, {1, 1}, {1, 1}, PMU_HINT, false},
    {"one address in two processes", {1, 2}, {1, 2}, {1, 2}, PMU_HINT, false},
    {"a reader whose writer is unseen", {1, 1}, {1, 1}, {1, 1}, PMU_TRANSFER, true},
};

START_TEST(a_line_is_contended_only_between_cores)
{
    AUTO(pmu_cache_clear) struct pmu_cache lines;
    pmu_contended_lines_init(&lines);
    bool was_contended = false;
    for (int i = 0; i < 2000; i++) {
        int party = i / 100 % 2;
        struct pmu_hit hit = {(1 + i / 200) * NS_PER_SECOND, .tid = parties[_i].tids[party],
                              .address = 4096 + 8 * party, .sign = parties[_i].sign};
        struct pmu_data_place place = {.identity = {{parties[_i].pids[party]}, hit.address}};
        struct pmu_access access = {0};
        pmu_contended_lines_add(&lines, &hit, parties[_i].cores[party], &place, &access);
        was_contended |= access.line != 0;
    }
    ck_assert_msg(was_contended == parties[_i].is_contended, "%s", parties[_i].name);
}
END_TEST

START_TEST(new_addresses_take_bounded_memory_and_hide_no_hot_line)
{
    AUTO(pmu_cache_clear) struct pmu_cache lines;
    pmu_contended_lines_init(&lines);
    uint64_t hot = 0;
    for (uint32_t i = 0; i < 300000; i++) {
        bool is_hot = i % 1000 == 0;
        struct pmu_hit hit = {NS_PER_SECOND, .tid = 1 + i / 1000 % 2,
                              .address = is_hot ? 64 : 64 * (i + 2ULL)};
        struct pmu_data_place place = {.identity = {{1}, hit.address}};
        struct pmu_access access = {0};
        pmu_contended_lines_add(&lines, &hit, (int)hit.tid, &place, &access);
        hot = hot ?: access.line;
        if (access.line != (is_hot ? hot : 0) || (is_hot && i && !hot))
            ck_abort_msg("sample %u has line %lu", i, access.line);
    }
    ck_assert_uint_le(lines.size, 4 << 20);
}
END_TEST

/* Eight CPUs each run 3 operations and 1 load a nanosecond. 2% of the loads are slow, and half of
 * those leave the L3. One line takes 5% of the cycles, at 200 a transfer, and is half of all HITM;
 * the other half is spread over a gibibyte. */
enum {
    CPUS = 8,
    LINE = 0x601000 - 8 /* The first CPU is 1. */,
    HEAP = 0x10000000,
    LOCKED = 1 << 25
};
#define TRANSFERS (0.05 * 3 / 200)
#define MODEL(other_core, dram, l3, l1, l1_cycles)                                                 \
    {                                                                                              \
        {TRANSFERS, (other_core) | LOCKED, 200, true, 0x400100, LINE, 8},                          \
            {TRANSFERS, other_core, 200, true, 0x400200, HEAP, .spread = 1 << 30},                 \
            {0.01 - 2 * TRANSFERS, dram, 300, true, 0x400300, HEAP, .spread = 1 << 30},            \
            {0.01, l3, 70, false, 0x400400, HEAP, .spread = 1 << 30},                              \
            {0.98, l1, l1_cycles, false, 0x400500, HEAP, .spread = 1 << 15},                       \
        {                                                                                          \
            2, PERF_MEM_S(OP, NA), .ip = 0x400600                                                  \
        }                                                                                          \
    }

/* The data sources are those of the lab's latency tables. */
static const struct {
    struct fake_machine machine;
    int counters;
    struct fake_access accesses[7];
} machines[] = {
    {{"GenuineIntel", 6, 0x55, CPUS + 1, 1, 1},
     4,
     MODEL(0x600800842, 0x1a00201042, 0x600100842, 0x200100142, 5)},
    {{"AuthenticAMD", 0x19, 0x11, CPUS + 1, 1, 1},
     6,
     MODEL(0x808042, 0x81042, 0x800842, 0x80142, 0)},
};

static struct fake_exporter exporter;
static struct snapshot *snapshot;

static struct hotspots *start(int index, const struct fake_access *accesses)
{
    fake.counters = machines[index].counters;
    fake.amd = machines[index].machine.family == 0x19;
    fake.accesses = accesses;
    struct pmu_paths paths = fake_machine_write(scratch_dir(), &machines[index].machine);
    fake_write("shop", "%s/%d/comm", paths.procfs, FAKE_PID);
    fake_write(
        "00400000-00401000 r-xp 00000000 00:00 0\n00600000-50000000 rw-p 00000000 00:00 0 [heap]",
        "%s/%d/maps", paths.procfs, FAKE_PID);
    ck_assert_msg(
        !fake_exporter_start(&exporter, paths, FLAGS("--collector.hotspots", "--cpus=1-8")), "%s",
        exporter.error.text);
    return publisher_hotspots(exporter.publisher);
}

/* The profiler's thread goes by the real clock, so this does its work after each interval. */
static void run(int seconds)
{
    for (int64_t ns = 0; ns < seconds * NS_PER_SECOND; ns += exporter.config.interval_ns) {
        fake_exporter_run(&exporter, 1, &snapshot);
        hotspots_finish_top(publisher_hotspots(exporter.publisher), 0);
    }
}

static void stop(void)
{
    snapshot_release(snapshot);
    fake_exporter_stop(&exporter);
}

START_TEST(a_line_that_costs_5_percent_is_first_within_10_s)
{
    struct hotspots *hotspots = start(_i, machines[_i].accesses);
    run(10);
    AUTO(pmu_contention_free) struct pmu_contention found = {0};
    struct pmu_query query = hotspots_default_request(HOTSPOTS_CONTENTION).query;
    ck_assert_msg(!hotspots_contention(hotspots, query, &found, &exporter.error), "%s",
                  exporter.error.text);
    ck_assert_uint_eq(found.n_lines, 1);
    ck_assert_int_eq(found.lines->verdict, PMU_FALSE_SHARING);
    ck_assert_uint_eq(found.lines->n_offsets, CPUS);
    ck_assert_double_eq_tol(found.lines->ratio, 0.5, 0.15);
    ck_assert_str_eq(found.lines->row->data->module, "[heap]");
    stop();
}
END_TEST

static double weight_per_second(struct hotspots *hotspots, int event)
{
    AUTO(pmu_report_free) struct pmu_report report = {0};
    struct pmu_query query = {event, PMU_BY_PROCESS, {40}};
    ck_assert_msg(!hotspots_report(hotspots, query, &report, &exporter.error), "%s",
                  exporter.error.text);
    return report.weight / report.coverage.of[PMU_RECORDED] / CPUS / NS_PER_SECOND;
}

/* Each sampler is on for a small part of the time. PEBS tags a hundredth of the loads. */
START_TEST(weights_stand_for_the_whole_window_within_the_budget_of_interrupts)
{
    struct hotspots *hotspots = start(_i, machines[_i].accesses);
    run(20);
    long before = fake.load_samples;
    run(40);
    ck_assert_double_eq_tol((double)(fake.load_samples - before) / 40 / CPUS, 100, 20);
    double tagged = fake.amd ? 1 : 0.01, waited = 0;
    array_foreach (access, machines[_i].accesses, COUNT_OF(machines[_i].accesses))
        waited += access->per_ns * (double)access->cycles;
    ck_assert_double_eq_tol(weight_per_second(hotspots, PMU_LOAD_LATENCY) / (tagged * waited), 1,
                            fake.amd ? 0.4 : 0.15);
    ck_assert_double_eq_tol(
        weight_per_second(hotspots, PMU_CONTENTION) / (tagged * 2 * TRANSFERS * 200), 1, 0.15);
    if (fake.amd)
        ck_assert_double_eq_tol(weight_per_second(hotspots, PMU_L3_MISSES), 0.01, 0.001);
    stop();
}
END_TEST

void add_tests(TCase *tests)
{
    add_table_test(tests, the_offsets_give_a_cautious_verdict, verdicts);
    add_table_test(tests, a_line_is_contended_only_between_cores, parties);
    tcase_add_test(tests, new_addresses_take_bounded_memory_and_hide_no_hot_line);
    add_table_test(tests, a_line_that_costs_5_percent_is_first_within_10_s, machines);
    add_table_test(tests, weights_stand_for_the_whole_window_within_the_budget_of_interrupts,
                   machines);
}

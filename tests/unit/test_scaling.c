/* Estimates, totals, gauges and how they are written. */
#include <math.h>
#include <stdlib.h>

#include "exporter/metrics/gauges.h"
#include "exporter/metrics/total.h"
#include "pmu/base/number.h"
#include "pmu/estimate/estimator.h"
#include "tests/unit/unit.h"

static const struct {
    const char *name;
    struct pmu_delta delta; /* enabled, running, unbroken, count */
    double want;            /* For an interval of 100. */
} readings[] = {
    {"always on is exact for its own time", {98, 98, true, {900}}, 900},
    {"a quarter of the time", {100, 25, true, {900}}, 3600},
    {"count * span exceeds 64 bits", {100, 50, true, {1ULL << 60}}, 0x1p61},
    {"never on is unknown, not zero", {100, 0, true, {0}}, NAN},
};

START_TEST(counts_are_corrected_for_time_off_the_hardware)
{
    double got = pmu_delta_scale(&readings[_i].delta, 0, 100), want = readings[_i].want;
    ck_assert_msg(isnan(want) ? isnan(got) : got == want, "%s: %g", readings[_i].name, got);
}
END_TEST

/* Each letter is an interval: an Estimate of 10, Missed or Absent. */
static const struct {
    const char *intervals, *shown;
    double total;
} histories[] = {
    {"MEE", "-++", 20}, {"EMME", "++++", 40},   {"EMMME", "+++-+", 20},
    {"EAE", "+-+", 20}, {"EMAME", "++--+", 20},
};

START_TEST(short_gaps_are_filled_and_long_ones_withheld)
{
    struct total total = {0};
    for (int i = 0; histories[_i].intervals[i]; i++) {
        char kind = histories[_i].intervals[i];
        total_add(&total,
                  (struct pmu_value){kind == 'E'   ? PMU_ESTIMATE
                                     : kind == 'M' ? PMU_MISSED
                                                   : PMU_ABSENT,
                                     10},
                  5);
        ck_assert_int_eq(gap_is_short(&total.gap), histories[_i].shown[i] == '+');
    }
    ck_assert_double_eq(total.value, histories[_i].total);
}
END_TEST

static double random_magnitude(uint64_t *seed)
{
    return (double)(random_below(seed, UINT64_MAX) >> random_below(seed, 64));
}

static struct pmu_knowns random_knowns(uint64_t *seed)
{
    return (struct pmu_knowns){random_magnitude(seed), 1 + random_magnitude(seed),
                               random_magnitude(seed), random_magnitude(seed)};
}

START_TEST(totals_never_fall_or_overflow)
{
    uint64_t seed = _i;
    struct total total = {0};
    AUTO(arena_free) struct arena arena = {0};
    struct pmu_estimator *estimator = pmu_estimator_new(&arena, pmu_prior_new(&arena, 1), 1, NULL);
    for (int i = 0; i < 20000; i++) {
        bool by_work = random_below(&seed, 2);
        pmu_estimator_add_turn(estimator, &(double){random_magnitude(&seed)}, random_knowns(&seed),
                               by_work);
        double before = total.value, delta;
        pmu_estimator_end_interval(estimator, random_knowns(&seed), by_work, &delta);
        ck_assert(isfinite(delta));
        total_add(&total, (struct pmu_value){random_below(&seed, 3), i % 3 ? delta : -delta}, 1000);
        ck_assert(total.value >= before && isfinite(total.value));
    }
}
END_TEST

START_TEST(noise_around_a_small_difference_adds_no_bias)
{
    uint64_t seed = _i;
    struct total total = {0};
    double sum = 0;
    for (int i = 0; i < 20000; i++) {
        double delta = 10 + (double)random_below(&seed, 201) - 100;
        sum += delta;
        total_add(&total, (struct pmu_value){PMU_ESTIMATE, delta}, 1);
    }
    ck_assert_double_eq_tol(total.value, sum, 0.01 * sum); /* Clamping each would triple it. */
}
END_TEST

START_TEST(a_long_negative_spell_hides_later_counts_only_briefly)
{
    struct total total = {0};
    for (int i = 0; i < 100100; i++)
        total_add(&total, (struct pmu_value){PMU_ESTIMATE, i < 100000 ? -10 : 10}, 1);
    ck_assert_double_gt(total.value, 0);
}
END_TEST

static void add_cpu(const struct gauges *gauges, double *sums, double cycles, double instructions)
{
    double deltas[CPU_COUNTERS], coverage[PMU_COLLECTORS] = {0};
    for (int i = 0; i < CPU_COUNTERS; i++)
        deltas[i] = NAN;
    deltas[COUNTER_CYCLES] = cycles;
    deltas[COUNTER_INSTRUCTIONS] = instructions;
    deltas[COUNTER_BRANCHES] = deltas[COUNTER_BRANCH_MISSES] = 0;
    gauges_add(gauges, sums, deltas, coverage, 1);
}

START_TEST(a_wider_scope_divides_sums_over_cpus_with_both_operands)
{
    struct member *members = members_new(&(struct config){0});
    struct gauges gauges = {members};
    struct error err;
    ck_assert_int_eq(gauges_compile(&gauges, (bool[CPU_COUNTERS]){0}, &err), 0);
    double sums[1024] = {0}, values[256], coverage[PMU_COLLECTORS];
    ck_assert(gauges.n_sums <= 1024 && gauges.count <= 256);
    add_cpu(&gauges, sums, 900, 900);
    add_cpu(&gauges, sums, 100, 400);
    add_cpu(&gauges, sums, 5000, NAN);
    gauges_evaluate(&gauges, sums, values, coverage);
    ck_assert_double_eq(values[members_find(members, "instructions_per_cycle")->index], 1.3);
    ck_assert_double_nan(values[members_find(members, "branch_miss_ratio")->index]);
    ck_assert_double_nan(values[members_find(members, "cache_hit_ratio.l1d")->index]);
    gauges_free(&gauges);
    free(members);
}
END_TEST

static const struct {
    number_format *format;
    double value;
    const char *want;
} numbers[] = {
    {format_total, 0, "0"},
    {format_total, 1200, "1200"},
    {format_total, 0x1p63, "9223372036854775808"},
    {format_total, 0x1p70, "1180591620717411303424"},
    {format_total, 1766660000.25, "1766660000.25"},
    {format_gauge, 0, "0"},
    {format_gauge, 1, "1"},
    {format_gauge, 0.9999999, "1"},
    {format_gauge, 0.000123456789, "0.000123457"},
    {format_gauge, 2500.5, "2500.5"},
    {format_gauge, 1e-30, "1e-30"},
    {format_gauge, -0.123456789, "-0.123457"},
};

START_TEST(numbers_are_written_plainly)
{
    char text[NUMBER_MAX + 1];
    *numbers[_i].format(text, numbers[_i].value) = '\0';
    ck_assert_str_eq(text, numbers[_i].want);
}
END_TEST

START_TEST(random_numbers_read_back)
{
    char text[NUMBER_MAX + 1];
    for (uint64_t seed = 1, i = 0; i < 20000; i++) {
        double whole = random_magnitude(&seed), ratio = whole / (1 + random_magnitude(&seed));
        *format_total(text, whole) = '\0';
        ck_assert_double_eq(strtod(text, NULL), whole);
        *format_gauge(text, ratio) = '\0';
        ck_assert_double_le(fabs(strtod(text, NULL) - ratio), ratio * 5.1e-6);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    add_table_test(tests, counts_are_corrected_for_time_off_the_hardware, readings);
    add_table_test(tests, short_gaps_are_filled_and_long_ones_withheld, histories);
    tcase_add_loop_test(tests, totals_never_fall_or_overflow, 0, 4);
    tcase_add_loop_test(tests, noise_around_a_small_difference_adds_no_bias, 0, 4);
    tcase_add_test(tests, a_long_negative_spell_hides_later_counts_only_briefly);
    tcase_add_test(tests, a_wider_scope_divides_sums_over_cpus_with_both_operands);
    add_table_test(tests, numbers_are_written_plainly, numbers);
    tcase_add_test(tests, random_numbers_read_back);
}

/* From turns to an interval's estimates and their variance. Jobs count 2 a unit of work and fill
 * their time; ticks count 50 a unit, and do a unit in 100 ns. */
#include <math.h>

#include "pmu/count/tally.h"
#include "tests/unit/unit.h"

static const double job = 1e8, ticks = 1e7;
static struct arena arena;
static struct pmu_tally *tally;
static double estimate, increase;

static void set_up(void)
{
    tally = pmu_tally_new(&arena, 1, 1);
}

static void tear_down(void)
{
    arena_free(&arena);
}

static struct pmu_span span_of(double in_jobs, double in_ticks)
{
    return (struct pmu_span){in_jobs + in_ticks, in_jobs + 100 * in_ticks};
}

static void add_turn(double in_jobs, double in_ticks, double per_job)
{
    pmu_tally_add(tally, &(double){per_job * in_jobs + 50 * in_ticks}, span_of(in_jobs, in_ticks),
                  in_ticks > in_jobs);
}

static double end_interval(double in_jobs, double in_ticks)
{
    return pmu_tally_estimate(tally, span_of(in_jobs, in_ticks), &estimate, &increase);
}

START_TEST(without_a_turn_there_is_no_estimate)
{
    ck_assert_double_nan(end_interval(job, ticks));
}
END_TEST

START_TEST(turns_with_too_much_of_the_ticks_are_weighted_down)
{
    add_turn(0, 1e6, 2);
    add_turn(1e5, 9e5, 2);
    add_turn(9e5, 1e5, 2);
    end_interval(job, ticks);
    ck_assert_double_eq_tol(estimate, 2 * job + 50 * ticks, 1);
    ck_assert_double_eq(increase, estimate);
    ck_assert_double_lt(sqrt(pmu_tally_variance(tally, &(double){1})), 1e-6 * estimate);
}
END_TEST

START_TEST(a_stratum_without_a_turn_keeps_its_sums)
{
    add_turn(0, 1e6, 2);
    add_turn(1e6, 0, 2);
    end_interval(job, ticks);
    add_turn(1e6, 0, 7);
    end_interval(job, ticks);
    ck_assert_double_eq_tol(estimate, 7 * job + 50 * ticks, 1);
    end_interval(0, ticks);
    ck_assert_double_eq_tol(estimate, 50 * ticks, 1);
    end_interval(0, 0);
    ck_assert_double_eq(estimate, 0);
}
END_TEST

START_TEST(a_steady_cpu_isnt_given_an_old_strata_mix)
{
    add_turn(4e5, 6e5, 900);
    end_interval(4e6, 6e6);
    add_turn(1e6, 0, 2);
    pmu_tally_estimate(tally, (struct pmu_span){job, 1.02 * job}, &estimate, &increase);
    ck_assert_double_eq_tol(estimate, 2 * job, 1);
}
END_TEST

/* With and without an earlier job of another kind. */
START_TEST(a_job_waits_for_its_own_turn)
{
    if (_i)
        add_turn(1e6, 0, 900);
    add_turn(0, 1e6, 2);
    end_interval(0, ticks);
    end_interval(0, ticks);
    end_interval(job, ticks);
    ck_assert_double_nan(estimate);
    double total = increase;
    ck_assert_double_lt(total, 2 * job + 50 * ticks);
    add_turn(1e6, 0, 2);
    end_interval(job, ticks);
    ck_assert_double_eq_tol(estimate, 2 * job + 50 * ticks, 1);
    ck_assert_double_eq_tol(total + increase, 2 * estimate, 1);
}
END_TEST

START_TEST(a_job_that_gets_no_turn_takes_the_last_ones_mix)
{
    add_turn(1e6, 0, 2);
    add_turn(0, 1e6, 2);
    end_interval(0, ticks);
    end_interval(0, ticks);
    double total = 0;
    for (int i = 0; i < 5; i++) {
        end_interval(i ? 0 : job, ticks);
        total += increase;
    }
    ck_assert_double_eq_tol(total, 2 * job + 5 * 50 * ticks, 1);
}
END_TEST

/* A tenth of the turns are seen. Each has a rate of 1 or 3, so its variance is 1. For work
 * that changes so fast, 2/3 of it is stated. */
START_TEST(the_variance_is_that_of_sampling)
{
    uint64_t seed = 1;
    for (int i = 0; i < 4000; i++)
        add_turn(1e6, 0, random_below(&seed, 2) ? 1 : 3);
    end_interval(4e10, 0);
    double wanted = 4e10 * 4e10 / 4000 * 0.9;
    ck_assert_double_eq_tol(pmu_tally_variance(tally, &(double){1}) / wanted, 2.0 / 3, 0.04);
}
END_TEST

START_TEST(one_turn_has_no_variance_and_a_difference_less_than_its_parts)
{
    tally = pmu_tally_new(&arena, 2, 1);
    double estimates[2], increases[2];
    pmu_tally_add(tally, (double[]){105, 100}, span_of(10, 0), false);
    pmu_tally_estimate(tally, span_of(100, 0), estimates, increases);
    ck_assert_double_nan(pmu_tally_variance(tally, (double[]){1, 0}));
    pmu_tally_add(tally, (double[]){905, 900}, span_of(10, 0), false);
    pmu_tally_estimate(tally, span_of(100, 0), estimates, increases);
    ck_assert_double_gt(pmu_tally_variance(tally, (double[]){1, 0}), 1e6);
    ck_assert_double_lt(pmu_tally_variance(tally, (double[]){1, -1}), 1e-3);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, without_a_turn_there_is_no_estimate);
    tcase_add_test(tests, turns_with_too_much_of_the_ticks_are_weighted_down);
    tcase_add_test(tests, a_stratum_without_a_turn_keeps_its_sums);
    tcase_add_test(tests, a_steady_cpu_isnt_given_an_old_strata_mix);
    tcase_add_loop_test(tests, a_job_waits_for_its_own_turn, 0, 2);
    tcase_add_test(tests, a_job_that_gets_no_turn_takes_the_last_ones_mix);
    tcase_add_test(tests, the_variance_is_that_of_sampling);
    tcase_add_test(tests, one_turn_has_no_variance_and_a_difference_less_than_its_parts);
}

/* From turns to an interval's estimates and their variance. Jobs fill their time. Ticks count 50 a
 * unit of work, and do a unit in 100 ns. */
#include <math.h>

#include "pmu/estimate/estimator.h"
#include "tests/unit/unit.h"

static const double job = 1e9, ticks = 1e8, turn = 1e8;
static struct arena arena;
static struct pmu_prior *prior;
static struct pmu_estimator *estimator;

static void set_up(void)
{
    prior = pmu_prior_new(&arena, 1);
    estimator = pmu_estimator_new(&arena, prior, 1, NULL);
}

static void tear_down(void)
{
    arena_free(&arena);
}

static struct pmu_knowns knowns_of(double in_jobs, double in_ticks)
{
    double work = in_jobs + in_ticks;
    return (struct pmu_knowns){work, in_jobs + 100 * in_ticks, .core_work = work};
}

static void add_turn(double in_jobs, double in_ticks, double per_job)
{
    double count = per_job * in_jobs + 50 * in_ticks;
    pmu_estimator_add_turn(estimator, &count, knowns_of(in_jobs, in_ticks), true);
}

static double estimate_for(struct pmu_knowns interval)
{
    double estimate;
    return pmu_estimator_end_interval(estimator, interval, true, &estimate) ? estimate : NAN;
}

static double error(void)
{
    return sqrt(pmu_estimator_uncertainty(estimator, &(double){1}, 1).variance);
}

#define assert_within(got, wanted, share) ck_assert_double_eq_tol(got, wanted, (share) * (wanted))

START_TEST(without_a_turn_there_is_no_estimate)
{
    ck_assert_double_nan(estimate_for(knowns_of(job, ticks)));
}
END_TEST

/* Scaling by work alone would give four times as much. */
START_TEST(turns_with_too_much_of_the_ticks_are_put_right_by_time)
{
    add_turn(0, turn, 2);
    add_turn(0.1 * turn, 0.9 * turn, 2);
    add_turn(0.9 * turn, 0.1 * turn, 2);
    assert_within(estimate_for(knowns_of(job, ticks)), 2 * job + 50 * ticks, 0.2);
}
END_TEST

/* One program counts 1 at an IPC of 2, and the other 30 at 0.2. The turns met mostly the second. */
START_TEST(instructions_tell_one_program_from_another)
{
    for (int i = 0; i < 8; i++) {
        struct pmu_knowns knowns = {turn, turn, (i < 2 ? 2 : 0.2) * turn, turn};
        pmu_estimator_add_turn(estimator, &(double){(i < 2 ? 1 : 30) * turn}, knowns, true);
    }
    struct pmu_knowns interval = {20 * job, 20 * job, (15 * 2 + 5 * 0.2) * job, 20 * job};
    assert_within(estimate_for(interval), (15 * 1 + 5 * 30) * job, 0.05);
    assert_within(-pmu_estimator_uncertainty(estimator, &(double){1}, 1).slopes.instructions,
                  29 / 1.8, 0.05);
}
END_TEST

/* Also in the intervals before its next turn. */
START_TEST(a_new_steady_load_is_exact_from_its_first_turn_whatever_the_fit)
{
    for (int i = 0; i < 50; i++)
        add_turn(turn, 0, 900);
    estimate_for(knowns_of(50 * job, 0));
    add_turn(turn, 0, 2);
    for (int i = 1; i < 4; i++)
        assert_within(estimate_for(knowns_of(i * job, 0)), 2 * i * job, 1e-6);
    ck_assert_double_eq(estimate_for((struct pmu_knowns){.ns = 5e9, .core_work = job}), 0);
}
END_TEST

START_TEST(a_job_that_no_turn_has_met_is_taken_for_those_of_other_cpus)
{
    add_turn(turn, 0, 2);
    add_turn(0, turn, 2);
    estimator = pmu_estimator_new(&arena, prior, 1, NULL);
    add_turn(0, ticks / 10, 2);
    /* Taken for more ticks, it would come to eight times as much. */
    assert_within(estimate_for(knowns_of(job, ticks)), 2 * job + 50 * ticks, 0.5);
}
END_TEST

START_TEST(another_cpus_work_stays_out_of_a_steady_ones_estimate)
{
    add_turn(turn, 0, 900);
    estimator = pmu_estimator_new(&arena, prior, 1, NULL);
    add_turn(turn / 100, 0, 2);
    assert_within(estimate_for(knowns_of(job, 0)), 2 * job, 1e-6);
}
END_TEST

/* The sibling did a tenth more in the turn than on average, so the correction is scaled too little.
 */
START_TEST(an_event_that_is_common_on_other_cpus_only_is_not_drowned_by_their_fit)
{
    add_turn(turn, 0, 900);
    estimator = pmu_estimator_new(&arena, prior, 1, NULL);
    pmu_estimator_add_turn(estimator, &(double){2 * turn},
                           (struct pmu_knowns){turn, turn, .core_work = 2.1 * turn}, true);
    assert_within(estimate_for((struct pmu_knowns){job, job, .core_work = 2 * job}), 2 * job, 0.06);
}
END_TEST

static void add_turn_by_clock(struct pmu_estimator *to, bool has_job)
{
    struct pmu_knowns knowns = has_job ? knowns_of(turn, 0) : knowns_of(0, turn / 100);
    pmu_estimator_add_turn(to, &(double){(has_job ? 2 : 50) * knowns.work}, knowns, false);
}

/* Of ten turns by the clock, one has the first job. Returns the estimate over the truth. */
static double first_job(bool is_sibling, bool other_sees_it, bool we_see_it)
{
    set_up();
    struct pmu_estimator *other =
        pmu_estimator_new(&arena, prior, 1, is_sibling ? estimator : NULL);
    double estimate;
    add_turn_by_clock(estimator, false);
    pmu_estimator_end_interval(estimator, knowns_of(0, 0.1 * turn), false, &estimate);
    pmu_estimator_learn(estimator);
    add_turn_by_clock(other, other_sees_it);
    add_turn_by_clock(estimator, we_see_it);
    pmu_estimator_end_interval(estimator, knowns_of(turn, 0.09 * turn), false, &estimate);
    return estimate / (2 * turn + 50 * 0.09 * turn);
}

START_TEST(by_the_clock_a_new_job_is_right_on_average_over_the_turn_that_siblings_see)
{
    assert_within(0.1 * first_job(true, true, true) + 0.9 * first_job(true, false, false), 1, 1e-6);
}
END_TEST

START_TEST(by_the_clock_a_new_job_is_predicted_from_another_cores_turn_in_that_interval)
{
    assert_within(first_job(false, true, false), 1, 0.1);
}
END_TEST

START_TEST(by_the_clock_new_work_that_fills_several_turns_is_predicted_from_them)
{
    double estimate;
    add_turn_by_clock(estimator, false);
    pmu_estimator_end_interval(estimator, knowns_of(0, 0.1 * turn), false, &estimate);
    pmu_estimator_learn(estimator);
    for (int i = 0; i < 3; i++)
        add_turn_by_clock(estimator, i);
    pmu_estimator_end_interval(estimator, knowns_of(5 * turn, 0.05 * turn), false, &estimate);
    assert_within(estimate, 2 * 5 * turn + 50 * 0.05 * turn, 0.05);
}
END_TEST

/* It takes out at most what is there, also of turns that had another pace. */
START_TEST(a_design_effect_never_adds_to_the_variance)
{
    double estimate;
    for (int i = 0; i < 4; i++)
        pmu_estimator_add_turn(estimator, &(double){i % 2 * 1e6}, knowns_of(0, 1e6), false);
    pmu_estimator_end_interval(estimator, knowns_of(0, 4e7), false, &estimate);
    estimate_for(knowns_of(0, 4e7));
    ck_assert_double_le(pmu_estimator_uncertainty(estimator, &(double){1}, 0.5).variance,
                        pmu_estimator_uncertainty(estimator, &(double){1}, 1).variance);
}
END_TEST

/* A tenth of the turns are seen. Each has a rate of 1 or 3, so its variance is 1. */
START_TEST(the_variance_is_that_of_sampling)
{
    uint64_t seed = 1;
    for (int i = 0; i < 4000; i++)
        add_turn(1e6, 0, random_below(&seed, 2) ? 1 : 3);
    estimate_for(knowns_of(4e10, 0));
    assert_within(error() * error(), 4e10 * 4e10 / 4000 * 0.9, 0.06);
}
END_TEST

START_TEST(a_change_of_load_is_soon_forgotten_as_an_error)
{
    for (int interval = 0; interval < 3; interval++) {
        for (int i = 0; i < 5; i++)
            add_turn(turn, 0, interval ? 2 : 900);
        estimate_for(knowns_of(10 * job, 0));
    }
    ck_assert_double_lt(error(), 1e-4 * 2 * 10 * job);
}
END_TEST

START_TEST(one_turn_has_no_variance_and_a_difference_less_than_its_parts)
{
    estimator = pmu_estimator_new(&arena, pmu_prior_new(&arena, 2), 1, NULL);
    double estimates[2];
    pmu_estimator_add_turn(estimator, (double[]){105, 100}, knowns_of(10, 0), true);
    pmu_estimator_end_interval(estimator, knowns_of(100, 0), true, estimates);
    ck_assert_double_nan(pmu_estimator_uncertainty(estimator, (double[]){1, 0}, 1).variance);
    pmu_estimator_add_turn(estimator, (double[]){905, 900}, knowns_of(10, 0), true);
    pmu_estimator_end_interval(estimator, knowns_of(100, 0), true, estimates);
    ck_assert_double_gt(pmu_estimator_uncertainty(estimator, (double[]){1, 0}, 1).variance, 1e6);
    ck_assert_double_lt(pmu_estimator_uncertainty(estimator, (double[]){1, -1}, 1).variance, 1e-3);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, without_a_turn_there_is_no_estimate);
    tcase_add_test(tests, turns_with_too_much_of_the_ticks_are_put_right_by_time);
    tcase_add_test(tests, instructions_tell_one_program_from_another);
    tcase_add_test(tests, a_new_steady_load_is_exact_from_its_first_turn_whatever_the_fit);
    tcase_add_test(tests, a_job_that_no_turn_has_met_is_taken_for_those_of_other_cpus);
    tcase_add_test(tests, another_cpus_work_stays_out_of_a_steady_ones_estimate);
    tcase_add_test(tests, an_event_that_is_common_on_other_cpus_only_is_not_drowned_by_their_fit);
    tcase_add_test(tests,
                   by_the_clock_a_new_job_is_right_on_average_over_the_turn_that_siblings_see);
    tcase_add_test(tests,
                   by_the_clock_a_new_job_is_predicted_from_another_cores_turn_in_that_interval);
    tcase_add_test(tests, by_the_clock_new_work_that_fills_several_turns_is_predicted_from_them);
    tcase_add_test(tests, a_design_effect_never_adds_to_the_variance);
    tcase_add_test(tests, the_variance_is_that_of_sampling);
    tcase_add_test(tests, a_change_of_load_is_soon_forgotten_as_an_error);
    tcase_add_test(tests, one_turn_has_no_variance_and_a_difference_less_than_its_parts);
}

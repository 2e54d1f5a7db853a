/* Which cgroup gets how many page faults, from samples as the kernel writes them. */
#include <unistd.h>

#include "pmu/machine/kernel.h"
#include "pmu/monitor/cgroup_samples.h"
#include "tests/unit/unit.h"

enum { SWITCHES, MINOR_FAULTS };
enum { BURSTING = 2, NEXT, CGROUPS };

static struct pmu_cgroup_samples samples;
static uint64_t counts[PMU_SAMPLED_EVENTS];
static double faults[CGROUPS];

static void on_events(void *context, uint64_t cgroup, int counter, double count)
{
    (void)context;
    if (counter == COUNTER_MINOR_FAULTS)
        faults[cgroup] += count;
}

static void open_samples(void)
{
    static struct pmu_options options = {.cgroup_observer.on_events = on_events};
    static struct pmu_cgroup_plan plan = {&options};
    pmu_cgroup_samples_open(&samples, &plan, 0, kernel_watch_new(), 0);
    ck_assert_ptr_null(samples.problem);
    pmu_cgroup_samples_start(&samples);
}

/* After `count` more of that event. */
static void write_sample(int event, uint64_t count, uint64_t cgroup)
{
    counts[event] += count;
    struct {
        struct perf_event_header header;
        uint64_t id, members, times[2], counts[PMU_SAMPLED_EVENTS], cgroup;
    } record = {{PERF_RECORD_SAMPLE, 0, sizeof(record)},
                samples.events[event].id,
                PMU_SAMPLED_EVENTS,
                .cgroup = cgroup};
    memcpy(record.counts, counts, sizeof(counts));
    struct perf_event_mmap_page *page = samples.ring.page;
    memcpy((char *)page + getpagesize() + page->data_head, &record, sizeof(record));
    page->data_head += sizeof(record);
}

/* Linux gives a software event two samples at once when its period is changed. */
START_TEST(samples_that_come_early_add_nothing)
{
    open_samples();
    for (int i = 0; i < 300; i++)
        write_sample(MINOR_FAULTS, 1, BURSTING);
    pmu_cgroup_samples_take(&samples, false);
    ck_assert_int_gt(samples.events[MINOR_FAULTS].level, 0);
    write_sample(MINOR_FAULTS, 1, BURSTING);
    write_sample(MINOR_FAULTS, 1, BURSTING);
    write_sample(MINOR_FAULTS, 5, NEXT);
    pmu_cgroup_samples_take(&samples, true);
    ck_assert_double_eq(faults[BURSTING], 302);
    ck_assert_double_eq(faults[NEXT], 5);
    pmu_cgroup_samples_close(&samples);
}
END_TEST

START_TEST(lost_samples_go_to_the_cgroup_that_filled_the_ring)
{
    open_samples();
    for (int i = 0; i < 20; i++)
        write_sample(MINOR_FAULTS, 1, BURSTING);
    counts[MINOR_FAULTS] += 5000;
    write_sample(SWITCHES, 1, NEXT);
    pmu_cgroup_samples_take(&samples, true);
    ck_assert_double_eq_tol(faults[BURSTING], 5020, 1.5);
    write_sample(MINOR_FAULTS, 1, NEXT);
    pmu_cgroup_samples_take(&samples, true);
    ck_assert_double_eq(faults[BURSTING], 5020);
    ck_assert_double_eq(faults[NEXT], 1);
    pmu_cgroup_samples_close(&samples);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, samples_that_come_early_add_nothing);
    tcase_add_test(tests, lost_samples_go_to_the_cgroup_that_filled_the_ring);
}

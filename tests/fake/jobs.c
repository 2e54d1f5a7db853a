#include "tests/fake/jobs.h"

#include <math.h>
#include <stdlib.h>

#include "pmu/base/cpuset.h"

static struct fake_jobs jobs;
static struct schedule {
    double *starts_ns;
    size_t count;
} schedules[CPUSET_SIZE];

static struct fake_work work_until(int cpu, int64_t until_ns)
{
    const struct schedule *schedule = &schedules[cpu];
    size_t begun = 0;
    for (size_t end = schedule->count; begun < end;) {
        size_t middle = (begun + end) / 2;
        if (schedule->starts_ns[middle] < (double)until_ns)
            begun = middle + 1;
        else
            end = middle;
    }
    double length_ns = jobs.length_ms * 1e6, in_jobs = 0;
    if (begun)
        in_jobs = (double)(begun - 1) * length_ns +
                  fmin((double)until_ns - schedule->starts_ns[begun - 1], length_ns);
    struct fake_work work;
    work.ns[jobs.kind] = in_jobs;
    work.ns[1 - jobs.kind] = jobs.between * ((double)until_ns - in_jobs) +
                             (1 - jobs.between) * fmin((double)until_ns, jobs.busy_until_s * 1e9);
    return work;
}

static void draw(struct schedule *schedule, unsigned seed)
{
    unsigned short state[3] = {seed, seed >> 16, seed * 40503};
    double gap_ms = jobs.period_ms - jobs.length_ms, at_ms = jobs.from_s * 1e3;
    size_t room = (size_t)(2 * (jobs.until_s - jobs.from_s) * 1e3 / jobs.period_ms) + 100;
    schedule->starts_ns = calloc(room, sizeof(double));
    if (!schedule->starts_ns)
        abort();
    for (int i = 0; i < 4; i++) /* The first numbers follow the seed. */
        erand48(state);
    at_ms += jobs.periodic ? gap_ms * erand48(state) : -gap_ms * log(1 - erand48(state));
    while (at_ms < jobs.until_s * 1e3 && schedule->count < room) {
        schedule->starts_ns[schedule->count++] = at_ms * 1e6;
        at_ms += jobs.length_ms + (jobs.periodic ? gap_ms : -gap_ms * log(1 - erand48(state)));
    }
}

void fake_jobs_start(const struct fake_jobs *wanted, int cpus)
{
    fake_jobs_free();
    jobs = *wanted;
    for (int cpu = 0; cpu < cpus; cpu++)
        draw(&schedules[cpu], jobs.seed * CPUSET_SIZE + (jobs.in_step ? 0 : cpu));
    fake.work = work_until;
}

void fake_jobs_free(void)
{
    for (int cpu = 0; cpu < CPUSET_SIZE && schedules[cpu].starts_ns; cpu++) {
        free(schedules[cpu].starts_ns);
        schedules[cpu] = (struct schedule){0};
    }
    fake.work = NULL;
}

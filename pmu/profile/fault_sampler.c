#include "pmu/profile/fault_sampler.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#include "pmu/machine/kernel.h"
#include "pmu/machine/registers.h"

enum {
    LEAST_PERIOD = 127, /* A sample costs as much as several faults. */
    COPY_BYTES = 4 << 10,
    HOST_RING_BYTES = 8 << 20,
    SMALL_RING = 64 << 10,
    LARGE_RING = 1 << 20,
    MAX_TAKEN_BYTES = 16 << 20,
};

/* Samples a second. */
static const double cpu_rate = 49, host_rate = 1000, least_cpu_rate = 8;

/* A period lasts for a window, unless a burst has had the samples of several. So a short program
 * is sampled densely. Unwinding saves up for a window too. */
static const double window_seconds = 4, windows_in_a_burst = 2.5;

struct watched_cpu {
    int fd;
    uint64_t sample_type, period;
    struct pmu_ring ring;
    uint64_t count;
    bool has_new_period; /* The kernel then samples the next fault, whoever made those before. */
    int64_t window_ns;
    double faults, samples; /* Since then. */
};

/* It is followed by its record. */
struct taken {
    int cpu;
    uint64_t sample_type, faults;
};

struct pmu_fault_sampler {
    struct pmu_timer_sampler *timer;
    unsigned unwindings_per_second, random;
    double credit;
    int64_t credited_ns;
    struct buffer taken;
    size_t n_taken;
    uint64_t lost;
    int draining;

    pthread_mutex_t lock; /* For what follows. */
    struct cpuset watched;
    struct watched_cpu cpus[CPUSET_SIZE];
};

struct pmu_fault_sampler *pmu_fault_sampler_new(struct pmu_timer_sampler *timer,
                                                unsigned unwindings_per_second)
{
    struct pmu_fault_sampler *sampler = calloc(1, sizeof(*sampler));
    if (!sampler)
        return NULL;
    sampler->timer = timer;
    sampler->unwindings_per_second = unwindings_per_second;
    pthread_mutex_init(&sampler->lock, NULL);
    return sampler;
}

static void close_cpu(struct pmu_fault_sampler *sampler, int cpu)
{
    struct cpuset one = {0};
    cpuset_add(&one, cpu);
    cpuset_subtract(&sampler->watched, &one);
    pmu_ring_unmap(&sampler->cpus[cpu].ring);
    kernel_perf_close(sampler->cpus[cpu].fd);
}

void pmu_fault_sampler_free(struct pmu_fault_sampler *sampler)
{
    if (!sampler)
        return;
    cpuset_foreach (cpu, &sampler->watched)
        close_cpu(sampler, cpu);
    buffer_free(&sampler->taken);
    pthread_mutex_destroy(&sampler->lock);
    free(sampler);
}

static int open_cpu(struct pmu_fault_sampler *sampler, int cpu, size_t ring_bytes,
                    struct error *err)
{
    /* With PERF_SAMPLE_PERIOD, a software event would be sampled each time. */
    struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_PAGE_FAULTS,
        .sample_period = LEAST_PERIOD,
        .sample_type = pmu_profile_sample_type(sampler->unwindings_per_second) | PERF_SAMPLE_ADDR |
                       PERF_SAMPLE_READ,
        .read_format =
            PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
        .sample_regs_user = PMU_REGISTER_MASK,
        .sample_stack_user = COPY_BYTES,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
        .watermark = 1,
        .wakeup_watermark = ring_bytes / 4,
    };
    int fd = pmu_open_with_cgroups(&attr, cpu);
    if (fd < 0)
        return error_system(err, -fd, NULL, "cannot sample the page faults of CPU %d", cpu);
    struct watched_cpu *opened = &sampler->cpus[cpu];
    *opened =
        (struct watched_cpu){fd, attr.sample_type, LEAST_PERIOD, .window_ns = kernel_now_ns()};
    int rc = pmu_map_profile_ring(&opened->ring, fd, ring_bytes, cpu, err);
    if (rc < 0)
        return rc;
    pmu_timer_sampler_wake_on(sampler->timer, fd);
    cpuset_add(&sampler->watched, cpu);
    return 0;
}

int pmu_fault_sampler_watch(struct pmu_fault_sampler *sampler, const struct cpuset *cpus,
                            const struct cpuset *reopen, int *n_watched, struct error *err)
{
    size_t ring_bytes = LARGE_RING;
    while (ring_bytes > SMALL_RING && ring_bytes * cpuset_count(cpus) > HOST_RING_BYTES)
        ring_bytes /= 2;
    pthread_mutex_lock(&sampler->lock);
    cpuset_foreach (cpu, &sampler->watched)
        if (!cpuset_has(cpus, cpu) || cpuset_has(reopen, cpu))
            close_cpu(sampler, cpu);
    int rc = 0;
    cpuset_foreach (cpu, cpus) {
        if (rc || cpuset_has(&sampler->watched, cpu))
            continue;
        rc = open_cpu(sampler, cpu, ring_bytes, err);
        if (rc == PMU_RING_REFUSED)
            rc = open_cpu(sampler, cpu, ring_bytes = SMALL_RING, err);
    }
    *n_watched = cpuset_count(&sampler->watched);
    pthread_mutex_unlock(&sampler->lock);
    return rc;
}

static void take_record(void *context, const struct perf_event_header *record)
{
    struct pmu_fault_sampler *sampler = context;
    struct watched_cpu *cpu = &sampler->cpus[sampler->draining];
    struct pmu_sample sample;
    sampler->lost += pmu_record_lost(record);
    cpu->samples += (double)pmu_record_lost(record);
    if (record->type != PERF_RECORD_SAMPLE ||
        !pmu_sample_parse(record, cpu->sample_type, &sample) || !sample.members)
        return;
    const uint64_t count = sample.group[2];
    struct taken taken = {sampler->draining, cpu->sample_type, count - cpu->count};
    cpu->count = count;
    cpu->faults += (double)taken.faults;
    cpu->samples++;
    if (cpu->has_new_period)
        taken.faults = MIN(taken.faults, cpu->period);
    cpu->has_new_period = false;
    if (sampler->taken.size >= MAX_TAKEN_BYTES) {
        sampler->lost++;
        return;
    }
    buffer_add(&sampler->taken, &taken, sizeof(taken));
    buffer_add(&sampler->taken, record, record->size);
    sampler->n_taken++;
}

static void adapt(struct watched_cpu *cpu, double rate, int64_t now_ns)
{
    double seconds = (double)(now_ns - cpu->window_ns) / NS_PER_SECOND;
    if (seconds < window_seconds && cpu->samples < windows_in_a_burst * window_seconds * rate)
        return;
    /* An odd period is less likely to fall in step with a loop. */
    uint64_t period =
        (uint64_t)fmax(cpu->faults / fmax(seconds, window_seconds) / rate, LEAST_PERIOD) | 1;
    cpu->window_ns = now_ns;
    cpu->faults = cpu->samples = 0;
    /* A change interrupts the CPU. */
    bool is_worth_it = fabs(log2((double)period / (double)cpu->period)) > 1 ||
                       (period == LEAST_PERIOD && cpu->period != period);
    if (is_worth_it && !kernel_perf_ioctl(cpu->fd, PERF_EVENT_IOC_PERIOD, &period)) {
        cpu->period = period;
        cpu->has_new_period = true;
    }
}

uint64_t pmu_fault_sampler_take(struct pmu_fault_sampler *sampler)
{
    int64_t now_ns = kernel_now_ns();
    sampler->lost = 0;
    pthread_mutex_lock(&sampler->lock);
    double rate =
        fmax(fmin(cpu_rate, host_rate / MAX(cpuset_count(&sampler->watched), 1)), least_cpu_rate);
    cpuset_foreach (cpu, &sampler->watched) {
        sampler->draining = cpu;
        pmu_ring_drain(&sampler->cpus[cpu].ring, take_record, sampler);
        adapt(&sampler->cpus[cpu], rate, now_ns);
    }
    pthread_mutex_unlock(&sampler->lock);
    return sampler->lost + (sampler->taken.failed ? sampler->n_taken : 0);
}

/* A batch gets half of what has been saved, so that the later part of a burst has a chance too. */
static double draw_chance(struct pmu_fault_sampler *sampler)
{
    int64_t now_ns = kernel_now_ns();
    double seconds = (double)(now_ns - sampler->credited_ns) / NS_PER_SECOND;
    sampler->credit = fmin(sampler->credit + seconds * sampler->unwindings_per_second,
                           window_seconds * sampler->unwindings_per_second);
    sampler->credited_ns = now_ns;
    double chance = fmin(sampler->credit / 2 / (double)MAX(sampler->n_taken, 1), 1);
    sampler->credit -= chance * (double)sampler->n_taken;
    return chance;
}

void pmu_fault_sampler_pass_on(struct pmu_fault_sampler *sampler, pmu_fault_visitor *visit,
                               void *context)
{
    /* Evenly spaced draws from a random start have the same chance, and less scatter. */
    double chance = draw_chance(sampler), drawn = rand_r(&sampler->random) / (RAND_MAX + 1.0);
    for (size_t at = 0; at < sampler->taken.size;) {
        const struct taken *taken = (const void *)(sampler->taken.data + at);
        const struct perf_event_header *record = (const void *)(taken + 1);
        struct pmu_sample sample;
        pmu_sample_parse(record, taken->sample_type, &sample);
        sample.period = taken->faults;
        bool is_drawn = (drawn += chance) >= 1;
        drawn -= is_drawn;
        visit(context, taken->cpu, &sample, is_drawn ? chance : 0);
        at += sizeof(*taken) + record->size;
    }
    buffer_free(&sampler->taken);
    sampler->n_taken = 0;
}

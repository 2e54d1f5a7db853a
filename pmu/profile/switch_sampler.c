#include "pmu/profile/switch_sampler.h"

#include <pthread.h>
#include <stdlib.h>

#include "pmu/machine/kernel.h"
#include "pmu/machine/registers.h"

enum {
    COPY_BYTES = 4 << 10,
    SWITCH_BYTES = COPY_BYTES + 1536, /* With a full call chain, and the two records that follow. */
    SMALL_RING = 128 << 10,
    LARGE_RING = 4 << 20,
    ALL_RINGS = 32 << 20,
    RESTING_RATE = 500, /* Switches a second that are recorded of a CPU which has too many. */
    MAX_QUEUED = 1 << 16,
};

#define BURST_SECONDS 0.25 /* How much unused budget is saved up. */

struct watched_cpu {
    int fd;
    uint64_t sample_type;
    struct pmu_ring ring;
    struct pmu_blocking *leaving; /* Its sample has come, but not whether it was preempted. */
    int64_t last_record_ns;

    bool is_recording, has_overrun;
    int left; /* Of the allowance, by the samples drained so far. */
    int left_before_renewal;
    int64_t renewed_ns, rest_until_ns;
    double credit;
};

struct pmu_switch_sampler {
    struct pmu_timer_sampler *timer;
    bool copies_stacks;
    size_t largest_ring; /* Larger ones have been refused. */
    struct pmu_switch *due;

    pthread_mutex_t lock; /* For what follows; never held while a switch is passed on. */
    struct pmu_switch *queue;
    size_t n_queued;
    int draining, last_started;
    double credit;
    int64_t credited_ns;
    unsigned random;
    struct cpuset watched;
    struct watched_cpu cpus[CPUSET_SIZE];
};

struct pmu_switch_sampler *pmu_switch_sampler_new(struct pmu_timer_sampler *timer,
                                                  bool copies_stacks)
{
    struct pmu_switch_sampler *sampler = calloc(1, sizeof(*sampler));
    if (!sampler)
        return NULL;
    pthread_mutex_init(&sampler->lock, NULL);
    sampler->timer = timer;
    sampler->copies_stacks = copies_stacks;
    sampler->largest_ring = LARGE_RING;
    sampler->credit = PMU_SWITCHES_PER_HOST * BURST_SECONDS;
    sampler->queue = calloc(MAX_QUEUED, sizeof(*sampler->queue));
    sampler->due = calloc(MAX_QUEUED, sizeof(*sampler->due));
    if (sampler->queue && sampler->due)
        return sampler;
    pmu_switch_sampler_free(sampler);
    return NULL;
}

static void enqueue(struct pmu_switch_sampler *sampler, struct pmu_switch change)
{
    if (sampler->n_queued < MAX_QUEUED)
        sampler->queue[sampler->n_queued++] = change;
    else
        free(change.blocking);
}

static void forget_leaving(struct watched_cpu *watched)
{
    free(watched->leaving);
    watched->leaving = NULL;
}

static void stop_recording(struct pmu_switch_sampler *sampler, int cpu, int64_t time)
{
    struct watched_cpu *watched = &sampler->cpus[cpu];
    if (watched->is_recording)
        enqueue(sampler, (struct pmu_switch){PMU_CPU_RESTS, cpu, .time = time});
    watched->is_recording = false;
    forget_leaving(watched);
}

/* The index of the program's address in a call chain. 0 for the idle task, a kernel thread, or a
 * thread that has ended. */
static size_t find_program(const struct pmu_sample *sample)
{
    for (size_t i = 1; i < sample->depth; i++)
        if (sample->callchain[i - 1] == PERF_CONTEXT_USER)
            return sample->callchain[i] ? i : 0;
    return 0;
}

/* NULL unless the sample is of a program that we can see. */
static struct pmu_blocking *copy_sample(const struct perf_event_header *record,
                                        const struct pmu_sample *sample, uint64_t sample_type)
{
    size_t program = (int32_t)sample->tid > 0 ? find_program(sample) : 0;
    size_t size = sizeof(struct pmu_blocking) + record->size;
    struct pmu_blocking *copy = program ? malloc(size) : NULL;
    if (!copy)
        return NULL;
    pmu_sample_parse(memcpy(copy->record, record, record->size), sample_type, &copy->sample);
    copy->sample.ip = sample->callchain[program];
    copy->size = size;
    copy->site_depth = program + 1;
    return copy;
}

static void take_sample(struct pmu_switch_sampler *sampler, const struct perf_event_header *record)
{
    int cpu = sampler->draining;
    struct watched_cpu *watched = &sampler->cpus[cpu];
    struct pmu_sample sample;
    bool is_whole = pmu_sample_parse(record, watched->sample_type, &sample);
    if (is_whole)
        watched->last_record_ns = (int64_t)sample.time;
    if (is_whole && !sample.tid &&
        !find_program(&sample)) { /* The idle task has no stack to copy. */
        watched->credit++;
        sampler->credit++;
    }
    watched->has_overrun |= !watched->left;
    watched->left = MAX(watched->left - 1, 0);
    /* A renewal that comes just after the last switch may not keep the kernel from stopping. */
    bool was_late = watched->left_before_renewal && --watched->left_before_renewal == 0 &&
                    watched->last_record_ns <= watched->renewed_ns;
    if (!watched->left || was_late || !is_whole)
        stop_recording(sampler, cpu, watched->last_record_ns);
    forget_leaving(watched);
    if (watched->is_recording)
        watched->leaving = copy_sample(record, &sample, watched->sample_type);
    if (watched->leaving)
        watched->leaving->cpu = cpu;
}

static void take_switch(struct pmu_switch_sampler *sampler, const struct perf_event_header *header)
{
    const struct {
        struct perf_event_header header;
        uint32_t other_pid, other_tid, pid, tid;
        int64_t time;
    } *record = (const void *)header;
    struct watched_cpu *watched = &sampler->cpus[sampler->draining];
    if (header->size < sizeof(*record) || (int32_t)record->tid <= 0 || !watched->is_recording)
        return;
    struct pmu_switch change = {PMU_THREAD_RUNS, sampler->draining, record->tid, record->time};
    if (header->misc & PERF_RECORD_MISC_SWITCH_OUT) {
        change.kind = PMU_THREAD_LEAVES;
        if (!(header->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT) && watched->leaving &&
            watched->leaving->sample.tid == record->tid) {
            change.blocking = watched->leaving;
            watched->leaving = NULL;
        }
    }
    watched->last_record_ns = record->time;
    enqueue(sampler, change);
}

static void take_record(void *context, const struct perf_event_header *record)
{
    struct pmu_switch_sampler *sampler = context;
    struct watched_cpu *watched = &sampler->cpus[sampler->draining];
    if (sampler->n_queued >= MAX_QUEUED - 2 * CPUSET_SIZE) /* The rest is for telling of gaps. */
        stop_recording(sampler, sampler->draining, watched->last_record_ns);
    if (record->type == PERF_RECORD_SAMPLE) {
        take_sample(sampler, record);
    } else if (record->type == PERF_RECORD_SWITCH_CPU_WIDE) {
        take_switch(sampler, record);
    } else if (pmu_record_lost(record)) {
        watched->left = watched->left_before_renewal =
            0; /* To guess more could stop it for good. */
        stop_recording(sampler, sampler->draining, watched->last_record_ns);
    }
}

static void drain_cpu(struct pmu_switch_sampler *sampler, int cpu)
{
    struct watched_cpu *watched = &sampler->cpus[cpu];
    sampler->draining = cpu;
    pmu_ring_drain(&watched->ring, take_record, sampler);
    if (watched->has_overrun) /* This kernel doesn't keep to the allowance, so we must. */
        kernel_perf_ioctl(watched->fd, PERF_EVENT_IOC_DISABLE, NULL);
    watched->has_overrun = false;
}

static int full_allowance(const struct watched_cpu *watched)
{
    return (int)(watched->ring.data_size / SWITCH_BYTES);
}

/* `count` must not be 0, which would lift the limit. */
static bool allow(struct pmu_switch_sampler *sampler, struct watched_cpu *watched, int count)
{
    if (kernel_perf_refresh(watched->fd, count) < 0)
        return false;
    watched->renewed_ns = kernel_now_ns();
    watched->left_before_renewal = watched->is_recording ? watched->left : 0;
    watched->left += count;
    watched->credit -= count;
    sampler->credit -= count;
    return true;
}

static void top_up(struct pmu_switch_sampler *sampler, struct watched_cpu *watched)
{
    int full = full_allowance(watched);
    int count = (int)MIN(full - watched->left, MIN(watched->credit, sampler->credit));
    if (count > full / 8)
        allow(sampler, watched, count);
}

/* Few long stretches hold more whole waits than many short ones, so each gets a full allowance. */
static void restart(struct pmu_switch_sampler *sampler, int cpu, int64_t now)
{
    struct watched_cpu *watched = &sampler->cpus[cpu];
    int full = full_allowance(watched);
    if (!watched->rest_until_ns && watched->credit < full) {
        /* At random, so as not to fall in step with a program. */
        double share = 0.5 + (double)rand_r(&sampler->random) / RAND_MAX;
        watched->rest_until_ns = now + (int64_t)(share * full / RESTING_RATE * NS_PER_SECOND);
    }
    if (now < watched->rest_until_ns || sampler->credit < full)
        return;
    if (watched->rest_until_ns)
        watched->credit = full;
    watched->rest_until_ns = 0;
    watched->last_record_ns = kernel_now_ns();
    watched->is_recording = allow(sampler, watched, MAX(full - watched->left, 1));
    if (watched->is_recording)
        enqueue(sampler, (struct pmu_switch){PMU_CPU_STARTS, cpu, .time = watched->last_record_ns});
    sampler->last_started = cpu;
}

static void add_credit(double *credit, int rate, double seconds)
{
    *credit = MIN(*credit + rate * seconds, rate * BURST_SECONDS);
}

/* Begins after the CPU that was last started, so that all get their turn at the host's budget. */
static void drain_and_renew(struct pmu_switch_sampler *sampler)
{
    int64_t now = kernel_now_ns();
    double seconds = (double)(now - sampler->credited_ns) / NS_PER_SECOND;
    sampler->credited_ns = now;
    add_credit(&sampler->credit, PMU_SWITCHES_PER_HOST, seconds);
    int cpu = sampler->last_started;
    for (int count = cpuset_count(&sampler->watched); count > 0; count--) {
        cpu = cpuset_next(&sampler->watched, cpu);
        if (cpu < 0)
            cpu = cpuset_next(&sampler->watched, -1);
        drain_cpu(sampler, cpu);
        add_credit(&sampler->cpus[cpu].credit, PMU_SWITCHES_PER_CPU, seconds);
        if (sampler->cpus[cpu].is_recording)
            top_up(sampler, &sampler->cpus[cpu]);
        else
            restart(sampler, cpu, now);
    }
}

static int compare_times(const void *left, const void *right)
{
    const struct pmu_switch *a = left, *b = right;
    return COMPARE(a->time, b->time) ?: COMPARE(a->kind, b->kind);
}

void pmu_switch_sampler_drain(struct pmu_switch_sampler *sampler, int64_t until,
                              pmu_switch_visitor *visit, void *context)
{
    pthread_mutex_lock(&sampler->lock);
    drain_and_renew(sampler);
    /* A later switch waits for the next round: the one before it may be in a ring read earlier. */
    size_t n_due = 0, kept = 0;
    array_foreach (change, sampler->queue, sampler->n_queued) {
        if (change->time <= until)
            sampler->due[n_due++] = *change;
        else
            sampler->queue[kept++] = *change;
    }
    sampler->n_queued = kept;
    pthread_mutex_unlock(&sampler->lock);

    qsort(sampler->due, n_due, sizeof(*sampler->due), compare_times);
    array_foreach (change, sampler->due, n_due)
        visit(context, change);
}

static void close_cpu(struct pmu_switch_sampler *sampler, int cpu)
{
    struct watched_cpu *watched = &sampler->cpus[cpu];
    struct cpuset one = {0};
    cpuset_add(&one, cpu);
    pthread_mutex_lock(&sampler->lock);
    int64_t now = kernel_now_ns();
    drain_cpu(sampler, cpu);
    sampler->credit += watched->left;
    enqueue(sampler,
            (struct pmu_switch){PMU_CPU_CLOSES, cpu, .time = MAX(now, watched->last_record_ns)});
    cpuset_subtract(&sampler->watched, &one);
    pthread_mutex_unlock(&sampler->lock);
    forget_leaving(watched);
    pmu_ring_unmap(&watched->ring);
    kernel_perf_close(watched->fd);
}

void pmu_switch_sampler_free(struct pmu_switch_sampler *sampler)
{
    if (!sampler)
        return;
    cpuset_foreach (cpu, &sampler->watched)
        close_cpu(sampler, cpu);
    array_foreach (change, sampler->queue, sampler->n_queued)
        free(change->blocking);
    free(sampler->queue);
    free(sampler->due);
    pthread_mutex_destroy(&sampler->lock);
    free(sampler);
}

static struct perf_event_attr describe_event(uint64_t sample_type, size_t ring_bytes)
{
    return (struct perf_event_attr){
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_CONTEXT_SWITCHES,
        .sample_period = 1,
        .sample_type = sample_type,
        .sample_regs_user = PMU_REGISTER_MASK,
        .sample_stack_user = COPY_BYTES,
        .wakeup_events = ring_bytes / SWITCH_BYTES / 4,
        .disabled = 1,
        .context_switch = 1,
        .sample_id_all = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
    };
}

static int open_cpu(struct pmu_switch_sampler *sampler, int cpu, size_t ring_bytes,
                    struct error *err)
{
    struct perf_event_attr attr =
        describe_event(pmu_profile_sample_type(sampler->copies_stacks), ring_bytes);
    struct watched_cpu opened = {.fd = pmu_open_with_cgroups(&attr, cpu),
                                 .credit = PMU_SWITCHES_PER_CPU * BURST_SECONDS};
    opened.sample_type = attr.sample_type;
    if (opened.fd < 0)
        return error_system(err, -opened.fd, NULL, "cannot record the switches of CPU %d", cpu);

    int rc = pmu_map_profile_ring(&opened.ring, opened.fd, ring_bytes, cpu, err);
    if (rc < 0)
        return rc;
    pmu_timer_sampler_wake_on(sampler->timer, opened.fd);
    pthread_mutex_lock(&sampler->lock);
    sampler->cpus[cpu] = opened;
    cpuset_add(&sampler->watched, cpu);
    restart(sampler, cpu, kernel_now_ns());
    if (!sampler->cpus[cpu].is_recording)
        enqueue(sampler, (struct pmu_switch){PMU_CPU_RESTS, cpu, .time = kernel_now_ns()});
    pthread_mutex_unlock(&sampler->lock);
    return 0;
}

static int watch_cpus(struct pmu_switch_sampler *sampler, const struct cpuset *cpus,
                      const struct cpuset *reopen, size_t ring_bytes, struct error *err)
{
    cpuset_foreach (cpu, &sampler->watched)
        if (!cpuset_has(cpus, cpu) || cpuset_has(reopen, cpu))
            close_cpu(sampler, cpu);
    int first_failure = 0;
    struct error later;
    cpuset_foreach (cpu, cpus) {
        if (cpuset_has(&sampler->watched, cpu))
            continue;
        int rc = open_cpu(sampler, cpu, ring_bytes, first_failure ? &later : err);
        if (!first_failure)
            first_failure = rc;
    }
    return first_failure;
}

size_t pmu_switch_ring_bytes(int n_cpus)
{
    size_t bytes = LARGE_RING;
    while (bytes > SMALL_RING && bytes * n_cpus > ALL_RINGS)
        bytes /= 2;
    return bytes;
}

int pmu_switch_sampler_watch(struct pmu_switch_sampler *sampler, const struct cpuset *cpus,
                             const struct cpuset *reopen, int *n_watched, struct error *err)
{
    size_t bytes = MIN(pmu_switch_ring_bytes(cpuset_count(cpus)), sampler->largest_ring);
    int rc = watch_cpus(sampler, cpus, reopen, bytes, err);
    while (rc == PMU_RING_REFUSED && bytes > SMALL_RING) {
        sampler->largest_ring = bytes /= 2;
        rc = watch_cpus(sampler, cpus, cpus, bytes, err);
    }
    *n_watched = cpuset_count(&sampler->watched);
    return rc;
}

#include "pmu/profile/timer_sampler.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <time.h>
#include <unistd.h>

#include "pmu/machine/kernel.h"
#include "pmu/profile/compare.h"
#include "pmu/sample/ring.h"
#include "pmu/symbols/files.h"

enum { RING_BYTES = 128 << 10, QUEUE_BYTES = 4 << 20 };

struct watched_cpu {
    int fd;
    uint64_t sample_type;
    struct pmu_ring ring;
};

/* What precedes each record in the queue. */
struct queued {
    int64_t time;
    uint64_t sample_type;
    int cpu;
    bool is_done;
};

struct pmu_timer_sampler {
    int epoll, wake;
    atomic_int n_watched;
    atomic_uint n_openings;
    struct buffer queue;

    pthread_mutex_t lock; /* For what follows; never held while a record is passed on. */
    struct cpuset watched;
    struct watched_cpu cpus[CPUSET_SIZE];
};

int pmu_timer_sampler_new(struct pmu_timer_sampler **out, struct error *err)
{
    struct pmu_timer_sampler *clock = calloc(1, sizeof(*clock));
    if (!clock)
        return error_no_memory(err);
    pthread_mutex_init(&clock->lock, NULL);
    clock->epoll = epoll_create1(EPOLL_CLOEXEC);
    clock->wake = clock->epoll < 0 ? -1 : eventfd(0, EFD_CLOEXEC);
    struct epoll_event event = {EPOLLIN | EPOLLET};
    if (clock->wake < 0 || epoll_ctl(clock->epoll, EPOLL_CTL_ADD, clock->wake, &event) < 0) {
        int rc = error_system(err, errno, NULL, "cannot set up the wait for samples");
        pmu_timer_sampler_free(clock);
        return rc;
    }
    *out = clock;
    return 0;
}

static void close_cpu(struct pmu_timer_sampler *clock, int cpu)
{
    struct cpuset one = {0};
    cpuset_add(&one, cpu);
    pthread_mutex_lock(&clock->lock);
    cpuset_subtract(&clock->watched, &one);
    pthread_mutex_unlock(&clock->lock);
    pmu_ring_unmap(&clock->cpus[cpu].ring);
    kernel_perf_close(clock->cpus[cpu].fd);
    clock->n_watched--;
}

void pmu_timer_sampler_free(struct pmu_timer_sampler *clock)
{
    if (!clock)
        return;
    cpuset_foreach (cpu, &clock->watched)
        close_cpu(clock, cpu);
    pmu_file_close(&clock->epoll);
    pmu_file_close(&clock->wake);
    buffer_free(&clock->queue);
    pthread_mutex_destroy(&clock->lock);
    free(clock);
}

static int open_event(int cpu, uint64_t sample_type)
{
    struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = PMU_TIMER_PERIOD_NS,
        .sample_type = sample_type,
        .exclude_idle = 1,
        .task = 1,
        .comm = 1,
        .comm_exec = 1,
        .mmap = 1,
        .mmap2 = 1,
        .cgroup = !!(sample_type & PERF_SAMPLE_CGROUP),
        .sample_id_all = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
        .watermark = 1,
        .wakeup_watermark = RING_BYTES / 4,
    };
    return kernel_perf_open(&attr, -1, cpu, -1);
}

static int open_cpu(struct pmu_timer_sampler *clock, int cpu, struct error *err)
{
    struct watched_cpu *opened = &clock->cpus[cpu];
    opened->sample_type = PMU_TIMER_SAMPLE_TYPE | PERF_SAMPLE_CGROUP;
    opened->fd = open_event(cpu, opened->sample_type);
    if (opened->fd == -EINVAL) { /* Before Linux 5.7, or without CONFIG_CGROUP_PERF. */
        opened->sample_type = PMU_TIMER_SAMPLE_TYPE;
        opened->fd = open_event(cpu, opened->sample_type);
    }
    if (opened->fd < 0)
        return error_system(err, -opened->fd, NULL, "cannot sample the time of CPU %d", cpu);

    int rc = pmu_ring_map(&opened->ring, opened->fd, RING_BYTES);
    if (rc < 0) {
        kernel_perf_close(opened->fd);
        const char *remedy = "raise LimitMEMLOCK or kernel.perf_event_mlock_kb";
        error_system(err, -rc, rc == -EPERM ? remedy : NULL,
                     "cannot lock memory for the samples of CPU %d", cpu);
        return rc == -EPERM ? PMU_RING_REFUSED : rc;
    }
    /* If this fails, the ring is still drained on the timeout. */
    epoll_ctl(clock->epoll, EPOLL_CTL_ADD, opened->fd, &(struct epoll_event){EPOLLIN | EPOLLET});
    pthread_mutex_lock(&clock->lock);
    cpuset_add(&clock->watched, cpu);
    pthread_mutex_unlock(&clock->lock);
    clock->n_watched++;
    return 0;
}

int pmu_timer_sampler_watch(struct pmu_timer_sampler *clock, const struct cpuset *cpus,
                            const struct cpuset *reopen, struct error *err)
{
    cpuset_foreach (cpu, &clock->watched)
        if (!cpuset_has(cpus, cpu) || cpuset_has(reopen, cpu))
            close_cpu(clock, cpu);

    int first_failure = 0, before = clock->n_watched;
    struct error later;
    cpuset_foreach (cpu, cpus) {
        if (cpuset_has(&clock->watched, cpu))
            continue;
        int rc = open_cpu(clock, cpu, first_failure ? &later : err);
        first_failure = first_failure ?: rc;
    }
    if (clock->n_watched > before) {
        clock->n_openings++;
        pmu_timer_sampler_wake(clock);
    }
    return first_failure;
}

int pmu_timer_sampler_count_watched(const struct pmu_timer_sampler *clock)
{
    return clock->n_watched;
}

unsigned pmu_timer_sampler_count_openings(const struct pmu_timer_sampler *clock)
{
    return clock->n_openings;
}

void pmu_timer_sampler_wait(struct pmu_timer_sampler *clock, int timeout_ms)
{
    struct epoll_event events[64];
    epoll_wait(clock->epoll, events, COUNT_OF(events), timeout_ms);
}

void pmu_timer_sampler_wake(struct pmu_timer_sampler *clock)
{
    eventfd_write(clock->wake, 1);
}

struct source {
    struct buffer *queue;
    struct queued queued;
};

static void enqueue(void *context, const struct perf_event_header *record)
{
    struct source *source = context;
    const uint64_t *words = (const uint64_t *)record;
    size_t n_words = record->size / sizeof(*words);
    size_t time_at = record->type == PERF_RECORD_SAMPLE ? 3 : n_words - 1;
    if (record->size % sizeof(*words) || time_at >= n_words)
        return;
    source->queued.time = (int64_t)words[time_at];
    buffer_add(source->queue, &source->queued, sizeof(source->queued));
    buffer_add(source->queue, record, record->size);
}

static const struct perf_event_header *header_of(const struct queued *queued)
{
    return (const struct perf_event_header *)(queued + 1);
}

static size_t size_of(const struct queued *queued)
{
    return sizeof(*queued) + header_of(queued)->size;
}

static int compare_times(const void *left, const void *right)
{
    const struct queued *a = *(struct queued *const *)left, *b = *(struct queued *const *)right;
    return COMPARE(a->time, b->time) ?: COMPARE(a, b);
}

static void remove_done(struct buffer *queue)
{
    size_t kept = 0;
    for (size_t at = 0, size; at < queue->size; at += size) {
        const struct queued *queued = (const struct queued *)(queue->data + at);
        size = size_of(queued);
        if (!queued->is_done) {
            memmove(queue->data + kept, queued, size);
            kept += size;
        }
    }
    queue->size = kept;
}

static void pass_on(struct buffer *queue, int64_t until,
                    void (*visit)(void *context, const struct pmu_record *record), void *context)
{
    struct queued **due = malloc((queue->size / sizeof(**due) + 1) * sizeof(*due));
    if (!due)
        return;
    size_t n_due = 0;
    for (size_t at = 0; at < queue->size;) {
        struct queued *queued = (struct queued *)(queue->data + at);
        queued->is_done = queued->time <= until;
        if (queued->is_done)
            due[n_due++] = queued;
        at += size_of(queued);
    }
    qsort(due, n_due, sizeof(*due), compare_times);
    for (size_t i = 0; i < n_due; i++)
        visit(context, &(struct pmu_record){header_of(due[i]), due[i]->sample_type, due[i]->time,
                                            due[i]->cpu});
    free(due);
    remove_done(queue);
}

/* Queues the records of the next watched CPU and returns it, or -1. */
static int drain_next(struct pmu_timer_sampler *clock, int after)
{
    pthread_mutex_lock(&clock->lock);
    int cpu = cpuset_next(&clock->watched, after);
    if (cpu >= 0) {
        struct source source = {&clock->queue, {0, clock->cpus[cpu].sample_type, cpu}};
        pmu_ring_drain(&clock->cpus[cpu].ring, enqueue, &source);
    }
    pthread_mutex_unlock(&clock->lock);
    return cpu;
}

void pmu_timer_sampler_drain(struct pmu_timer_sampler *clock,
                             void (*visit)(void *context, const struct pmu_record *record),
                             void *context)
{
    /* A later record waits for the next round: its cause may be in a ring that was read first. */
    int64_t now = kernel_now_ns();
    const size_t one_ring = 2 * RING_BYTES; /* With what the queue adds. */
    for (int cpu = -1; clock->queue.size + one_ring < QUEUE_BYTES;) {
        /* With room made first, a lack of memory leaves it to the kernel to count the loss. */
        clock->queue.failed = false;
        if (!buffer_grow(&clock->queue, one_ring) || (cpu = drain_next(clock, cpu)) < 0)
            break;
        if (clock->queue.size + one_ring >= QUEUE_BYTES)
            pass_on(&clock->queue, INT64_MAX, visit, context);
    }
    pass_on(&clock->queue, now, visit, context);
}

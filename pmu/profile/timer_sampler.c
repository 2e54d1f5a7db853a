#include "pmu/profile/timer_sampler.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <time.h>

#include "pmu/base/clock.h"
#include "pmu/base/file.h"
#include "pmu/machine/kernel.h"
#include "pmu/machine/registers.h"

enum { SMALL_RING = 128 << 10, LARGE_RING = 1 << 20, QUEUE_BYTES = 8 << 20 };

struct watched_cpu {
    int fd, second_fd; /* The second timer, or -1, writes to the first one's ring. */
    uint64_t sample_type;
    struct pmu_ring ring;

    uint64_t second_id;
    double second_share;        /* Of the CPU's samples. */
    int64_t throttled_since[2]; /* For each timer; 0 while it runs. */
    int64_t throttled_ns;       /* Busy time that no sample stands for yet. */
};

/* PERF_RECORD_THROTTLE or UNTHROTTLE, and the first field of its sample_id. */
struct throttle_record {
    struct perf_event_header header;
    uint64_t time, id, stream_id;
    uint32_t pid, tid;
};

struct pmu_timer_sampler {
    int epoll, wake;
    int64_t tick_ns;
    unsigned copies_per_second;
    double copied_share;  /* Of the samples of the CPUs that are open. */
    bool has_small_rings; /* Larger ones have been refused. */
    bool of_children, in_user_mode;
    atomic_int n_watched;
    atomic_uint n_openings;
    struct buffer queue; /* For each record, a struct pmu_record and then its bytes. */
    int draining;        /* The CPU whose records are being queued. */

    pthread_mutex_t lock; /* For what follows; never held while a record is passed on. */
    struct cpuset watched;
    struct watched_cpu cpus[CPUSET_SIZE];
};

int pmu_timer_sampler_new(unsigned copies_per_second, struct pmu_timer_sampler **out,
                          struct error *err)
{
    struct pmu_timer_sampler *timer = calloc(1, sizeof(*timer));
    if (!timer)
        return error_no_memory(err);
    pthread_mutex_init(&timer->lock, NULL);
    timer->copies_per_second = copies_per_second;
    struct timespec tick = {0};
    clock_getres(CLOCK_MONOTONIC_COARSE, &tick); /* That clock advances at each tick. */
    timer->tick_ns = timespec_ns(tick);
    timer->epoll = epoll_create1(EPOLL_CLOEXEC);
    timer->wake = timer->epoll < 0 ? -1 : eventfd(0, EFD_CLOEXEC);
    struct epoll_event event = {EPOLLIN | EPOLLET};
    if (timer->wake < 0 || epoll_ctl(timer->epoll, EPOLL_CTL_ADD, timer->wake, &event) < 0) {
        int rc = error_system(err, errno, NULL, "cannot set up the wait for samples");
        pmu_timer_sampler_free(timer);
        return rc;
    }
    *out = timer;
    return 0;
}

void pmu_timer_sampler_keep_to_children(struct pmu_timer_sampler *timer, bool in_user_mode)
{
    timer->of_children = true;
    timer->in_user_mode = in_user_mode;
}

static void close_cpu(struct pmu_timer_sampler *timer, int cpu)
{
    struct cpuset one = {0};
    cpuset_add(&one, cpu);
    pthread_mutex_lock(&timer->lock);
    cpuset_subtract(&timer->watched, &one);
    pthread_mutex_unlock(&timer->lock);
    pmu_ring_unmap(&timer->cpus[cpu].ring);
    if (timer->cpus[cpu].second_fd >= 0)
        kernel_perf_close(timer->cpus[cpu].second_fd);
    kernel_perf_close(timer->cpus[cpu].fd);
    timer->n_watched--;
}

void pmu_timer_sampler_free(struct pmu_timer_sampler *timer)
{
    if (!timer)
        return;
    cpuset_foreach (cpu, &timer->watched)
        close_cpu(timer, cpu);
    file_close(&timer->epoll);
    file_close(&timer->wake);
    buffer_free(&timer->queue);
    pthread_mutex_destroy(&timer->lock);
    free(timer);
}

/* Room for a second or two of copies. */
static size_t ring_bytes(const struct pmu_timer_sampler *timer)
{
    double wanted = 2 * timer->copied_share * PMU_STACK_COPY_BYTES * NS_PER_SECOND /
                    (double)PMU_TIMER_PERIOD_NS;
    return timer->has_small_rings ? SMALL_RING : MIN(MAX((size_t)wanted, SMALL_RING), LARGE_RING);
}

/* A timer that takes that share of a CPU's samples. */
static struct perf_event_attr describe_timer(uint64_t sample_type, double share, bool copies)
{
    return (struct perf_event_attr){
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = (uint64_t)((double)PMU_TIMER_PERIOD_NS / share),
        .sample_type = sample_type,
        .sample_regs_user = PMU_REGISTER_MASK,
        .sample_stack_user = copies ? PMU_STACK_COPY_BYTES : PMU_NO_COPY_BYTES,
        .exclude_idle = 1,
        .sample_id_all = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
    };
}

int pmu_open_with_cgroups(struct perf_event_attr *attr, int cpu)
{
    struct perf_event_attr with = *attr;
    with.sample_type |= PERF_SAMPLE_CGROUP;
    with.cgroup = attr->task; /* Whoever hears of new tasks hears of new cgroups. */
    pid_t pid = attr->inherit ? 0 : -1;
    int fd = kernel_perf_open(&with, pid, cpu, -1);
    if (fd == -EINVAL) /* Before Linux 5.7, or without CONFIG_CGROUP_PERF. */
        return kernel_perf_open(attr, pid, cpu, -1);
    *attr = with;
    return fd;
}

int pmu_map_profile_ring(struct pmu_ring *ring, int fd, size_t bytes, int cpu, struct error *err)
{
    int rc = pmu_ring_map(ring, fd, bytes);
    if (!rc)
        return 0;
    kernel_perf_close(fd);
    error_system(err, -rc, NULL, "cannot lock memory for the samples of CPU %d", cpu);
    if (rc != -EPERM)
        return rc;
    error_remedy(err, "raise LimitMEMLOCK or kernel.perf_event_mlock_kb");
    return PMU_RING_REFUSED;
}

static struct perf_event_attr describe_first_timer(const struct pmu_timer_sampler *timer)
{
    bool copies = timer->copied_share > 0;
    struct perf_event_attr attr =
        describe_timer(pmu_profile_sample_type(copies), copies ? timer->copied_share : 1, copies);
    attr.task = attr.comm = attr.comm_exec = attr.mmap = attr.mmap2 = 1;
    attr.disabled = attr.inherit = attr.enable_on_exec = timer->of_children;
    attr.exclude_kernel = timer->in_user_mode;
    if (timer->of_children)
        attr.sample_period = PMU_DENSE_PERIOD_NS;
    attr.watermark = 1;
    attr.wakeup_watermark = ring_bytes(timer) / 4;
    return attr;
}

static int open_second_timer(struct pmu_timer_sampler *timer, int cpu)
{
    struct watched_cpu *opened = &timer->cpus[cpu];
    opened->second_fd = -1;
    if (timer->copied_share <= 0 || timer->copied_share >= 1)
        return 0;
    opened->second_share = 1 - timer->copied_share;
    struct perf_event_attr attr = describe_timer(opened->sample_type, opened->second_share, false);
    int fd = kernel_perf_open(&attr, -1, cpu, -1);
    int rc = fd < 0 ? fd : kernel_perf_redirect(fd, opened->fd);
    rc = rc ?: kernel_perf_ioctl(fd, PERF_EVENT_IOC_ID, &opened->second_id);
    if (!rc)
        opened->second_fd = fd;
    else if (fd >= 0)
        kernel_perf_close(fd);
    return rc;
}

static int open_cpu(struct pmu_timer_sampler *timer, int cpu, struct error *err)
{
    struct watched_cpu *opened = &timer->cpus[cpu];
    struct perf_event_attr attr = describe_first_timer(timer);
    *opened = (struct watched_cpu){pmu_open_with_cgroups(&attr, cpu)};
    opened->sample_type = attr.sample_type;
    if (opened->fd < 0)
        return error_system(err, -opened->fd, NULL, "cannot sample the time of CPU %d", cpu);

    int rc = pmu_map_profile_ring(&opened->ring, opened->fd, ring_bytes(timer), cpu, err);
    if (rc < 0)
        return rc;
    rc = open_second_timer(timer, cpu);
    if (rc < 0) {
        pmu_ring_unmap(&opened->ring);
        kernel_perf_close(opened->fd);
        return error_system(err, -rc, NULL, "cannot sample the time of CPU %d", cpu);
    }
    pmu_timer_sampler_wake_on(timer, opened->fd);
    pthread_mutex_lock(&timer->lock);
    cpuset_add(&timer->watched, cpu);
    pthread_mutex_unlock(&timer->lock);
    timer->n_watched++;
    return 0;
}

static int watch_cpus(struct pmu_timer_sampler *timer, const struct cpuset *cpus,
                      const struct cpuset *reopen, struct error *err)
{
    cpuset_foreach (cpu, &timer->watched)
        if (!cpuset_has(cpus, cpu) || cpuset_has(reopen, cpu))
            close_cpu(timer, cpu);

    int first_failure = 0, before = timer->n_watched;
    struct error later;
    cpuset_foreach (cpu, cpus) {
        if (cpuset_has(&timer->watched, cpu))
            continue;
        int rc = open_cpu(timer, cpu, first_failure ? &later : err);
        if (!first_failure)
            first_failure = rc;
    }
    if (timer->n_watched > before) {
        timer->n_openings++;
        pmu_timer_sampler_wake(timer);
    }
    return first_failure;
}

int pmu_timer_sampler_watch(struct pmu_timer_sampler *timer, const struct cpuset *cpus,
                            const struct cpuset *reopen, struct error *err)
{
    double samples_per_second =
        MAX(cpuset_count(cpus), 1) * (double)NS_PER_SECOND / (double)PMU_TIMER_PERIOD_NS;
    double share = MIN(timer->copies_per_second / samples_per_second, 1);
    bool has_new_share = share != timer->copied_share;
    timer->copied_share = share;
    int rc = watch_cpus(timer, cpus, has_new_share ? cpus : reopen, err);
    if (rc != PMU_RING_REFUSED || ring_bytes(timer) == SMALL_RING)
        return rc;
    timer->has_small_rings = true;
    return watch_cpus(timer, cpus, cpus, err);
}

int pmu_timer_sampler_count_watched(const struct pmu_timer_sampler *timer)
{
    return timer->n_watched;
}

unsigned pmu_timer_sampler_count_openings(const struct pmu_timer_sampler *timer)
{
    return timer->n_openings;
}

void pmu_timer_sampler_wait(struct pmu_timer_sampler *timer, int timeout_ms)
{
    struct epoll_event events[64];
    epoll_wait(timer->epoll, events, COUNT_OF(events), timeout_ms);
}

void pmu_timer_sampler_wake(struct pmu_timer_sampler *timer)
{
    eventfd_write(timer->wake, 1);
}

void pmu_timer_sampler_wake_on(struct pmu_timer_sampler *timer, int fd)
{
    /* If this fails, the ring is still drained on the timeout. */
    epoll_ctl(timer->epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN | EPOLLET});
}

static void follow_throttling(struct watched_cpu *watched, const struct perf_event_header *header,
                              int64_t time, int64_t tick_ns)
{
    const struct throttle_record *record = (const void *)header;
    if (header->size < sizeof(*record))
        return;
    bool is_second = watched->second_fd >= 0 && record->id == watched->second_id;
    int64_t since = watched->throttled_since[is_second];
    watched->throttled_since[is_second] = header->type == PERF_RECORD_THROTTLE ? time : 0;
    /* Idle time must stay out. So a stop that ends in the idle task doesn't count, and none counts
     * for more than a tick: only an idle CPU goes without one for longer. */
    if (header->type == PERF_RECORD_THROTTLE || since <= 0 || time < since || !record->tid)
        return;
    double share = is_second ? watched->second_share : 1 - watched->second_share;
    watched->throttled_ns += (int64_t)(share * (double)MIN(time - since, tick_ns));
}

static void enqueue(void *context, const struct perf_event_header *header)
{
    struct pmu_timer_sampler *timer = context;
    struct watched_cpu *watched = &timer->cpus[timer->draining];
    struct pmu_record record = {.sample_type = watched->sample_type,
                                .cpu = timer->draining,
                                .is_dense = timer->of_children};
    if (!pmu_record_time(header, record.sample_type, &record.time))
        return;
    if (header->type == PERF_RECORD_THROTTLE || header->type == PERF_RECORD_UNTHROTTLE) {
        follow_throttling(watched, header, record.time, timer->tick_ns);
    } else if (header->type == PERF_RECORD_SAMPLE) {
        record.throttled_ns = watched->throttled_ns;
        watched->throttled_ns = 0;
    } else if (header->type == PERF_RECORD_LOST) { /* A stop's end may be among them. */
        memset(watched->throttled_since, 0, sizeof(watched->throttled_since));
    }
    buffer_add(&timer->queue, &record, sizeof(record));
    buffer_add(&timer->queue, header, header->size);
}

static int compare_times(const void *left, const void *right)
{
    const struct pmu_record *a = *(void *const *)left, *b = *(void *const *)right;
    return COMPARE(a->time, b->time) ?: COMPARE(a, b);
}

/* Gives the records up to `until` to `visit`, in the order of their times, and keeps the rest. */
static void pass_on(struct buffer *queue, int64_t until, pmu_record_visitor *visit, void *context)
{
    void **due = malloc((queue->size / sizeof(struct pmu_record) + 1) * sizeof(*due));
    if (!due)
        return;
    size_t n_due = 0, kept = 0;
    for (size_t at = 0; at < queue->size;) {
        struct pmu_record *record = (void *)(queue->data + at);
        record->header = (void *)(record + 1); /* The queue may have moved since it was added. */
        if (record->time <= until)
            due[n_due++] = record;
        at += sizeof(*record) + record->header->size;
    }
    qsort(due, n_due, sizeof(*due), compare_times);
    for (size_t i = 0; i < n_due; i++)
        visit(context, due[i]);
    free(due);

    for (size_t at = 0, size; at < queue->size; at += size) {
        const struct pmu_record *record = (void *)(queue->data + at);
        size = sizeof(*record) + record->header->size;
        if (record->time > until) {
            memmove(queue->data + kept, record, size);
            kept += size;
        }
    }
    queue->size = kept;
}

/* Queues the records of the next watched CPU. False after the last. */
static bool drain_next(struct pmu_timer_sampler *timer)
{
    pthread_mutex_lock(&timer->lock);
    timer->draining = cpuset_next(&timer->watched, timer->draining);
    if (timer->draining >= 0)
        pmu_ring_drain(&timer->cpus[timer->draining].ring, enqueue, timer);
    pthread_mutex_unlock(&timer->lock);
    return timer->draining >= 0;
}

void pmu_timer_sampler_drain(struct pmu_timer_sampler *timer, pmu_record_visitor *visit,
                             void *context)
{
    /* A later record waits for the next round: its cause may be in a ring that was read first. */
    int64_t now = kernel_now_ns();
    const size_t one_ring = 2 * LARGE_RING; /* With what the queue adds. */
    for (timer->draining = -1; timer->queue.size + one_ring < QUEUE_BYTES;) {
        /* Make room first. Without it the records stay in the ring, whose losses are counted. */
        timer->queue.failed = false;
        if (!buffer_grow(&timer->queue, one_ring) || !drain_next(timer))
            break;
        if (timer->queue.size + one_ring >= QUEUE_BYTES)
            pass_on(&timer->queue, INT64_MAX, visit, context);
    }
    pass_on(&timer->queue, now, visit, context);
}

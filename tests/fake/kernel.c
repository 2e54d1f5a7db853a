#include "tests/fake/kernel.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "pmu/base/cpuset.h"
#include "pmu/count/group.h"

struct fake_kernel fake = {.now_ns = NS_PER_SECOND, .counters = 4};

/* The fields from `size` on are a leader's. */
struct event {
    int cpu, leader, next; /* The next member, or the next free descriptor; 0 for none. */
    bool general;
    double rate, background_rate;
    uint64_t period, sample_type;
    struct perf_event_mmap_page *ring;

    int size, n_general, sampler;
    bool on, running, dead, is_slots;
    int64_t since_ns, enabled_ns, running_ns;
    double busy_ns;
};

/* Static, so that a test's failing allocations spare it. Untouched pages cost nothing. */
static struct event events[1 << 19];
static int n_events = 1, first_free;
static int general_in_use[CPUSET_SIZE], groups_on[CPUSET_SIZE];

double fake_rate(uint64_t config)
{
    switch (config & 0xffff) {
    case 0x3c:
    case 0x76:
        return 3;
    case 0x400:
        return 12;
    default:
        return (double)(1 + config % 251) / 1000 + (config == 0x300 || config == 0xc0 ? 2 : 0);
    }
}

static bool fails(void)
{
    fake.calls++;
    return fake.should_fail && fake.should_fail();
}

static void advance(struct event *leader)
{
    int64_t now_ns = kernel_now_ns(), ns = now_ns - leader->since_ns;
    leader->enabled_ns += leader->on ? ns : 0;
    if (leader->running) {
        leader->running_ns += ns;
        leader->busy_ns += fake.busy_ns ? fake.busy_ns(leader->cpu, now_ns) -
                                              fake.busy_ns(leader->cpu, leader->since_ns)
                                        : (double)ns;
    }
    leader->since_ns = now_ns;
}

static bool needs_general_counter(const struct perf_event_attr *attr)
{
    bool fixed = attr->config == 0xc0 || (attr->config & 0xff) == 0;
    return attr->type == PERF_TYPE_HARDWARE || (attr->type == PERF_TYPE_RAW && !fixed);
}

/* IBS refuses exclude_guest. Linux accepts PEBS without it, but some versions then crash guests. */
static bool has_wrong_guest_bit(const struct perf_event_attr *attr)
{
    const uint32_t ibs_type = 11; /* As in machine.c. */
    if (attr->type == ibs_type || (fake.amd && attr->precise_ip))
        return attr->exclude_guest;
    return attr->precise_ip && !attr->exclude_guest;
}

int kernel_perf_open(const struct perf_event_attr *attr, pid_t pid, int cpu, int leader_fd)
{
    (void)pid;
    if (fails())
        return -ENOMEM;
    if (has_wrong_guest_bit(attr))
        return -EINVAL;
    bool general = needs_general_counter(attr);
    if (leader_fd > 0 && events[leader_fd].n_general + general > fake.counters)
        return -EINVAL;
    int fd = first_free ?: n_events++;
    first_free = first_free ? events[fd].next : 0;
    double noise = fake.noisy ? 0.5 + (double)((fd * 2654435761U) >> 8) / 0x1p24 : 1;
    events[fd] = (struct event){cpu,
                                leader_fd > 0 ? leader_fd : fd,
                                0,
                                general,
                                fake_rate(attr->config) * noise,
                                .period = attr->sample_period,
                                .sample_type = attr->sample_type};
    events[fd].background_rate = attr->config && attr->config == fake.background_config ? 1e-3 : 0;
    struct event *leader = &events[events[fd].leader], *last = leader;
    while (last->next)
        last = &events[last->next];
    last->next = leader_fd > 0 ? fd : 0;
    leader->sampler = attr->sample_period ? fd : leader->sampler;
    leader->is_slots |= attr->config == 0x400;
    leader->size++;
    leader->n_general += general;
    fake.open_events++;
    return fd;
}

/* One load from L2 for each call. */
static void leave_sample(const struct event *event)
{
    const uint64_t l2_hit = 0x400100442, cycles = 14;
    if (!event->ring ||
        event->sample_type != (PERF_SAMPLE_PERIOD | PERF_SAMPLE_WEIGHT | PERF_SAMPLE_DATA_SRC))
        return;
    struct {
        struct perf_event_header header;
        uint64_t fields[3];
    } record = {{PERF_RECORD_SAMPLE, 0, sizeof(record)}, {event->period, cycles, l2_hit}};
    memcpy((char *)event->ring + getpagesize() + event->ring->data_head % event->ring->data_size,
           &record, sizeof(record));
    event->ring->data_head += sizeof(record);
}

static void switch_group(struct event *leader, bool on)
{
    advance(leader);
    int *in_use = &general_in_use[leader->cpu];
    if (leader->running)
        *in_use -= leader->n_general;
    if (leader->n_general)
        groups_on[leader->cpu] += on - leader->on;
    fake.most_on = MAX(fake.most_on, groups_on[leader->cpu]);
    leader->on = on;
    leader->running =
        on && (!leader->n_general || *in_use + leader->n_general <= fake.counters - fake.held);
    if (leader->running)
        *in_use += leader->n_general;
    if (leader->running && leader->sampler)
        leave_sample(&events[leader->sampler]);
}

ssize_t kernel_perf_read(int fd, void *into, size_t size)
{
    if (fails())
        return -EIO;
    struct event *leader = &events[fd];
    if (!fake.real_time)
        fake.now_ns++; /* So that a trial sees time pass. */
    if (leader->running)
        fake.remote_calls++;
    fake.metrics_resets += leader->running && leader->is_slots;
    advance(leader);
    uint64_t words[3 + PMU_GROUP_MAX] = {leader->dead ? 1 : leader->size, leader->enabled_ns,
                                         leader->running_ns};
    const struct event *member = leader;
    for (size_t i = 0; i < words[0]; i++, member = &events[member->next])
        words[3 + i] = (uint64_t)(member->rate * leader->busy_ns +
                                  member->background_rate * (double)leader->running_ns);
    size = MIN(size, (3 + words[0]) * sizeof(*words));
    memcpy(into, words, size);
    return (ssize_t)size;
}

int kernel_perf_ioctl(int fd, unsigned long request, void *argument)
{
    if (fails())
        return -EIO;
    fake.remote_calls++;
    if (request == PERF_EVENT_IOC_PERIOD)
        events[fd].period = *(const uint64_t *)argument;
    else if (!events[fd].dead)
        switch_group(&events[fd], request == PERF_EVENT_IOC_ENABLE);
    return 0;
}

int kernel_perf_map(int fd, size_t size, void **out)
{
    if (fails())
        return -EPERM;
    *out = events[fd].ring =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    events[fd].ring->data_size = size - getpagesize();
    events[fd].ring->index = fd;
    fake.mapped_rings++;
    return 0;
}

void kernel_perf_unmap(void *address, size_t size)
{
    events[((struct perf_event_mmap_page *)address)->index].ring = NULL;
    munmap(address, size);
    fake.mapped_rings--;
}

/* Members are closed last first. */
void kernel_perf_close(int fd)
{
    struct event *leader = &events[events[fd].leader];
    switch_group(leader, false);
    for (struct event *member = leader; member > events; member = &events[member->next])
        member->next = member->next == fd ? 0 : member->next;
    leader->size--;
    events[fd] = (struct event){.cpu = -1, .next = first_free};
    first_free = fd;
    fake.open_events--;
}

void fake_unplug(int cpu)
{
    for (int fd = 1; fd < n_events; fd++) {
        if (events[fd].cpu == cpu && events[fd].leader == fd) {
            switch_group(&events[fd], false);
            events[fd].dead = true;
        }
    }
}

int64_t kernel_now_ns(void)
{
    struct timespec now;
    if (!fake.real_time || clock_gettime(CLOCK_MONOTONIC, &now) < 0)
        return fake.now_ns;
    return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

int64_t kernel_thread_cpu_ns(void)
{
    return fake.remote_calls * fake.remote_call_ns;
}

void kernel_sleep_ns(int64_t ns)
{
    if (fake.real_time)
        usleep(ns / 1000);
    else
        fake.now_ns += ns;
}

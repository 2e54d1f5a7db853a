#include "tests/fake/kernel.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "pmu/base/clock.h"
#include "pmu/base/macros.h"

struct fake_kernel fake = {.now_ns = NS_PER_SECOND, .counters = 4};

#define NEVER INT64_MAX

enum { MOST_MEMBERS = 64 };
static const int64_t tick_ns = 4000000; /* At HZ=250. */

enum { IBS_TYPE = 11, POWER_TYPE, UMC_TYPE }; /* As in machine.c. */

/* The fields from `size` on are a leader's. */
struct event {
    int cpu, leader, next; /* The next member, or the next free descriptor; 0 for none. */
    bool general, with_guests;
    uint32_t type;
    double rates[FAKE_KINDS];
    double missed; /* What it would have counted while it wasn't backed. */
    uint64_t period, sample_type, config, config1;
    double overflow_count; /* For a pacer: its count at the next overflow. */
    int output;            /* The event whose ring it writes to. */
    struct perf_event_mmap_page *ring;
    bool is_stopwatch, counts_switches;
    int budget; /* Of one that records switches; -1 for no limit. */
    uint64_t switches;
    uint64_t sampled; /* What its samples have stood for. */

    int size, n_general, sampler, pacer, tracer;
    bool on, running, dead, is_slots, on_core, wiped;
    int64_t opened_ns, since_ns, enabled_ns, running_ns;
    int64_t stopwatch_read_ns, stopwatch_lost_ns; /* Of its running time. */
    struct fake_work work;
};

/* Static, so that a test's failing allocations spare it. Untouched pages cost nothing. */
static struct event events[1 << 19];
static int n_events = 1, first_free, n_cpus, n_watches, rivals;
static int client_fd = -1, client_tag;

static struct cpu {
    int general_in_use, general_groups_on, groups_on;
    int paced;           /* The running group whose pacer overflows; 0 for none. */
    int64_t overflow_ns; /* When it next does. */
    int watch, tag;      /* Of its ring; the watch is 0 for none. */
    int64_t ready_ns;    /* Since when that has been ready; 0 if it isn't. */
    int timer, sampled;  /* The groups that name the running cgroup; 0 for none. */
    int64_t named_ns;    /* Until when they have. */
} cpus[FAKE_CPUS];

/* Intel's and AMD's codes for what other events are a part of, so that results are possible. */
static const struct {
    double rate;
    uint64_t configs[12];
} wholes[] = {
    {12, {0x400, 0x1a4}},                                            /* Slots. */
    {3.3, {0x10e, 0x7aa}},                                           /* Operations issued. */
    {3, {0x3c, 0x20003c, 0x76}},                                     /* Cycles. */
    {3, {0x2c2, 0xc1, 0x1000001a0, 0x8000, 0x8100, 0x8200, 0x8300}}, /* Shares of the slots. */
    {2.193, {0xc0}},                                                 /* Instructions. */
    {2.016, {0x300}},                                                /* Reference cycles. */
    {1.1, {0x729}},                                                  /* L1 accesses. */
    {0.8, {0x81d0, 0x129}},                                          /* Loads. */
    {0.7, {0x1d1}},                                                  /* L1 hits. */
    {0.3, {0x82d0, 0x229, 0xc4, 0xc2}},                              /* Stores; branches. */
    {0.05, {0x8d1, 0xdf43, 0x5b43}},                                 /* L1 misses. */
    {0.03, {0x10d1, 0xde43, 0x5a43}},                                /* L2 misses. */
    {0.01, {0x20d1}},                                                /* L3 misses. */
};

double fake_rate(uint64_t config)
{
    array_foreach (whole, wholes, COUNT_OF(wholes))
        for (const uint64_t *each = whole->configs; *each; each++)
            if (*each == config)
                return whole->rate;
    return (double)(1 + config % 251) / 100000;
}

static bool fails(void)
{
    fake.calls++;
    return fake.should_fail && fake.should_fail();
}

static void spend(long *count, int64_t ns)
{
    ++*count;
    if (!fake.real_time)
        fake.now_ns += ns;
}

static void add_work(struct fake_work *sum, int cpu, int64_t from_ns, int64_t to_ns, double share)
{
    struct fake_work from = {{(double)from_ns}}, to = {{(double)to_ns}};
    if (fake.work) {
        from = fake.work(cpu, from_ns);
        to = fake.work(cpu, to_ns);
    }
    for (int kind = 0; kind < FAKE_KINDS; kind++)
        sum->ns[kind] += share * (to.ns[kind] - from.ns[kind]);
}

/* perf_rotate_context() moves the first group to the back at each tick, so of all the groups that
 * fill the counters each has one tick in turn. A new one joins at the back. */
static int64_t round_ns(const struct event *leader)
{
    return leader->n_general ? (1 + rivals) * tick_ns : tick_ns;
}

/* Added to a time, it puts the group's ticks at the multiples of its round. */
static int64_t phase_ns(const struct event *leader)
{
    return tick_ns - leader->opened_ns;
}

/* For how long a running group will have been on the counters by then, since it last advanced. */
static int64_t counted_ns(const struct event *leader, int64_t at_ns)
{
    int64_t round = round_ns(leader), since_ns = leader->since_ns + phase_ns(leader);
    at_ns += phase_ns(leader);
    return (at_ns / round - since_ns / round) * tick_ns + MIN(at_ns % round, tick_ns) -
           MIN(since_ns % round, tick_ns);
}

/* What a running group will have seen by then. Beyond a second, its ticks are taken to be typical.
 */
static struct fake_work work_at(const struct event *leader, int64_t at_ns)
{
    struct fake_work sum = leader->work;
    int64_t round = round_ns(leader), since_ns = leader->since_ns;
    if (round == tick_ns || at_ns - since_ns > NS_PER_SECOND) {
        double share =
            round == tick_ns ? 1 : (double)counted_ns(leader, at_ns) / (double)(at_ns - since_ns);
        add_work(&sum, leader->cpu, since_ns, at_ns, share);
        return sum;
    }
    for (int64_t ns = since_ns - (since_ns + phase_ns(leader)) % round; ns < at_ns; ns += round)
        if (ns + tick_ns > since_ns)
            add_work(&sum, leader->cpu, MAX(ns, since_ns), MIN(ns + tick_ns, at_ns), 1);
    return sum;
}

static double count_of(const struct event *event, struct fake_work work)
{
    double count = 0;
    for (int kind = 0; kind < FAKE_KINDS; kind++)
        count += event->rates[kind] * work.ns[kind];
    return count;
}

/* By bisection, to a microsecond. */
static int64_t find_overflow_ns(const struct event *leader)
{
    const struct event *pacer = &events[leader->pacer];
    int64_t before_ns = leader->since_ns, step_ns = NS_PER_MS;
    for (; count_of(pacer, work_at(leader, before_ns + step_ns)) < pacer->overflow_count;
         step_ns *= 2) {
        if (step_ns > 100000 * NS_PER_SECOND)
            return NEVER;
        before_ns += step_ns;
    }
    while (step_ns > 1000) {
        step_ns = (step_ns + 1) / 2;
        if (count_of(pacer, work_at(leader, before_ns + step_ns)) < pacer->overflow_count)
            before_ns += step_ns;
    }
    return before_ns + step_ns;
}

static void write_record(struct perf_event_mmap_page *ring, const struct perf_event_header *record)
{
    if (!ring || ring->data_head + record->size - ring->data_tail > ring->data_size)
        return;
    char *data = (char *)ring + getpagesize();
    size_t offset = ring->data_head % ring->data_size;
    size_t first = MIN(record->size, ring->data_size - offset);
    memcpy(data + offset, record, first);
    memcpy(data, (const char *)record + first, record->size - first);
    ring->data_head += record->size;
}

static void write_sample(int fd, const uint64_t *fields, int count)
{
    struct {
        struct perf_event_header header;
        uint64_t fields[6 + MOST_MEMBERS];
    } record = {{PERF_RECORD_SAMPLE, 0, (1 + count) * sizeof(*fields)}};
    memcpy(record.fields, fields, count * sizeof(*fields));
    write_record(events[events[fd].output].ring, &record.header);
}

static uint64_t cgroup_at(int cpu, int64_t at_ns)
{
    int64_t until_ns;
    return fake.running ? fake.running(cpu, at_ns, &until_ns) : 1;
}

static void write_sighting(int fd, int64_t at_ns)
{
    uint64_t fields[] = {fd, at_ns, cgroup_at(events[fd].cpu, at_ns)};
    write_sample(fd, fields, events[fd].sample_type ? COUNT_OF(fields) : 0);
}

/* One period of an event in the group of switches, minor and major faults. */
static void write_software_sample(int fd, int64_t at_ns)
{
    const struct event *leader = &events[events[fd].leader];
    uint64_t fields[6 + MOST_MEMBERS] = {fd, leader->size, at_ns, at_ns};
    int count = 4;
    events[fd].sampled += events[fd].period;
    for (const struct event *each = leader; each > events; each = &events[each->next])
        fields[count++] = each->sampled;
    fields[count++] = cgroup_at(leader->cpu, at_ns);
    write_sample(fd, fields, count);
}

/* The timer's records, and as many of switches and faults as the exporter lets come at most. */
static void name_cgroups(struct cpu *cpu, int64_t since_ns, int64_t now_ns)
{
    const int64_t step_ns = 10 * NS_PER_MS;
    for (int64_t at_ns = MAX(since_ns, cpu->named_ns) / step_ns * step_ns + step_ns;
         at_ns <= now_ns; at_ns += step_ns) {
        if (events[cpu->timer].on && at_ns % (int64_t)events[cpu->timer].period == 0)
            write_sighting(cpu->timer, at_ns);
        for (int fd = cpu->sampled; fd && events[fd].next; fd = events[fd].next)
            write_software_sample(fd, at_ns);
    }
    cpu->named_ns = now_ns;
}

static uint64_t member_count(const struct event *member, struct fake_work work, int64_t running_ns)
{
    if (member->is_stopwatch)
        return running_ns - events[member->leader].stopwatch_lost_ns;
    if (member->counts_switches)
        return member->switches;
    return (uint64_t)fmin(fmax(count_of(member, work) - member->missed, 0),
                          member->type == UMC_TYPE ? 0x1p48 : INFINITY);
}

static void write_switch(struct event *leader, int64_t at_ns, uint64_t cgroup)
{
    int64_t ns = at_ns - leader->since_ns,
            running_ns = leader->running_ns + counted_ns(leader, at_ns);
    uint64_t fields[6 + MOST_MEMBERS] = {leader->tracer, at_ns, leader->size,
                                         leader->enabled_ns + ns, running_ns};
    struct fake_work work = work_at(leader, at_ns);
    int count = 5;
    fake.switch_records++;
    for (const struct event *each = leader; each > events; each = &events[each->next]) {
        if (count == 7 && fake.stall_every && fake.switch_records % fake.stall_every == 0) {
            work.ns[0] += NS_PER_MS;
            running_ns += NS_PER_MS;
        }
        fields[count++] = member_count(each, work, running_ns);
    }
    fields[count++] = cgroup;
    leader->stopwatch_read_ns = running_ns;
    write_sample(leader->tracer, fields, count);
}

static void record_switches(struct event *leader, int64_t now_ns)
{
    struct event *tracer = &events[leader->tracer];
    for (int64_t at_ns = leader->since_ns; fake.running && tracer->budget;) {
        uint64_t cgroup = fake.running(leader->cpu, at_ns, &at_ns);
        if (at_ns > now_ns)
            return;
        tracer->switches++;
        tracer->budget -= tracer->budget > 0;
        write_switch(leader, at_ns, cgroup);
        if (!tracer->budget && fake.overruns > 0 && fake.overruns--)
            tracer->switches += 100;
    }
}

/* As in Linux, what a pacer counts beyond an overflow goes towards the next. */
static void overflow(struct event *leader)
{
    struct event *pacer = &events[leader->pacer];
    struct cpu *cpu = &cpus[leader->cpu];
    double periods =
        floor((count_of(pacer, leader->work) - pacer->overflow_count) / (double)pacer->period);
    pacer->overflow_count += (fmax(periods, 0) + 1) * (double)pacer->period;
    if (fake.overflows != FAKE_WITHHELD) {
        struct perf_event_mmap_page *ring = events[pacer->output].ring;
        fake.overflow_interrupts += (long)fmax(periods, 0) + 1;
        if (fake.overflows == FAKE_THROTTLED)
            write_record(ring, &(struct perf_event_header){PERF_RECORD_THROTTLE, 0, 8});
        write_sighting(leader->pacer, cpu->overflow_ns);
        cpu->ready_ns = cpu->ready_ns ?: cpu->overflow_ns;
    }
    cpu->overflow_ns = find_overflow_ns(leader);
}

static void advance(struct event *leader)
{
    int64_t now_ns = kernel_now_ns(), ns = now_ns - leader->since_ns;
    if (leader->running && leader->tracer)
        record_switches(leader, now_ns);
    if (leader->running && cpus[leader->cpu].sampled)
        name_cgroups(&cpus[leader->cpu], leader->since_ns, now_ns);
    leader->enabled_ns += leader->on ? ns : 0;
    if (leader->running) {
        leader->running_ns += counted_ns(leader, now_ns);
        struct fake_work work = work_at(leader, now_ns);
        int general = 0;
        bool some_stand_still = fake.backed || leader->wiped;
        for (struct event *each = leader; some_stand_still && each > events;
             each = &events[each->next])
            if (each->general && (leader->wiped || ++general > fake.backed))
                each->missed += count_of(each, work) - count_of(each, leader->work);
        leader->work = work;
    }
    leader->since_ns = now_ns;
    if (cpus[leader->cpu].paced == leader - events && cpus[leader->cpu].overflow_ns <= now_ns)
        overflow(leader);
}

static bool needs_general_counter(const struct perf_event_attr *attr)
{
    bool fixed = attr->config == 0xc0 || (attr->config & 0xff) == 0;
    return attr->type == PERF_TYPE_HARDWARE || (attr->type == PERF_TYPE_RAW && !fixed);
}

static bool is_core_type(uint32_t type)
{
    return type == PERF_TYPE_HARDWARE || type == PERF_TYPE_RAW;
}

/* IBS refuses exclude_guest. Linux accepts PEBS without it, but some versions then crash guests. */
static bool has_wrong_guest_bit(const struct perf_event_attr *attr)
{
    if (attr->type == IBS_TYPE || (fake.amd && attr->precise_ip))
        return attr->exclude_guest;
    return attr->precise_ip && !attr->exclude_guest;
}

int kernel_perf_open(const struct perf_event_attr *attr, pid_t pid, int cpu, int leader_fd)
{
    (void)pid;
    if (fails())
        return -ENOMEM;
    if (attr->config && attr->config == fake.refused_config)
        return -ENOENT;
    if (fake.refuses_energy && attr->type == POWER_TYPE)
        return -EACCES;
    if (has_wrong_guest_bit(attr))
        return -EINVAL;
    if (fake.no_pebs && attr->precise_ip)
        return -EOPNOTSUPP;
    if (fake.no_offcore && attr->config1 > UINT32_MAX)
        return -ENXIO;
    if (fake.before_5_7 && attr->sample_type & PERF_SAMPLE_CGROUP)
        return -EINVAL;
    if (fake.plain_generic_events && attr->type == PERF_TYPE_HARDWARE && attr->config >> 32)
        return -ENOENT;
    bool is_software = attr->type == PERF_TYPE_SOFTWARE;
    if (fake.before_5_13 && is_software && attr->config > PERF_COUNT_SW_BPF_OUTPUT)
        return -ENOENT;
    if (attr->sample_period && !is_software && fake.overflows == FAKE_REFUSED)
        return -EOPNOTSUPP;
    bool general = needs_general_counter(attr), is_pacer = attr->wakeup_events == 1;
    if (leader_fd > 0 && events[leader_fd].n_general + general > fake.counters)
        return -EINVAL;
    int fd = first_free ?: n_events++;
    first_free = first_free ? events[fd].next : 0;
    double noise = fake.noisy && attr->config != 0x300 && attr->config != 0x76
                       ? 0.95 + (double)((fd * 2654435761U) >> 8) / 0x1p24 / 10
                       : 1;
    events[fd] =
        (struct event){cpu,
                       leader_fd > 0 ? leader_fd : fd,
                       0,
                       general,
                       .period = attr->sample_period,
                       .sample_type = attr->sample_type,
                       .overflow_count = (double)attr->sample_period,
                       .output = fd,
                       .on_core = attr->type != PERF_TYPE_SOFTWARE && attr->type < POWER_TYPE};
    events[fd].type = attr->type;
    events[fd].config = attr->config;
    events[fd].config1 = attr->config1;
    events[fd].opened_ns = kernel_now_ns();
    events[fd].with_guests = is_core_type(attr->type) && !attr->exclude_guest;
    fake.sampling_on_cpu_0 += is_core_type(attr->type) && attr->sample_period && cpu == 0;
    fake.reservations += is_core_type(attr->type) && !fake.core_events++;
    for (int kind = 0; kind < FAKE_KINDS; kind++)
        events[fd].rates[kind] =
            noise * (fake.rate ? fake.rate(attr->config, kind) : fake_rate(attr->config));
    n_cpus = MAX(n_cpus, cpu + 1);
    struct event *leader = &events[events[fd].leader], *last = leader;
    for (int kind = 0; fake.throttles_samplers && leader->sampler && kind < FAKE_KINDS; kind++)
        events[fd].rates[kind] /= 2;
    while (last->next)
        last = &events[last->next];
    last->next = leader_fd > 0 ? fd : 0;
    bool is_clock = is_software && attr->config == PERF_COUNT_SW_CPU_CLOCK;
    events[fd].is_stopwatch = is_clock && leader->tracer;
    events[fd].budget = -1;
    if (is_clock && attr->sample_type & PERF_SAMPLE_CGROUP && !(attr->sample_type & PERF_SAMPLE_IP))
        cpus[cpu].timer = fd;
    if (attr->cgroup && attr->sample_type & PERF_SAMPLE_IDENTIFIER)
        cpus[cpu].sampled = fd;
    events[fd].counts_switches =
        is_software && leader->on_core && attr->sample_type & PERF_SAMPLE_READ;
    if (events[fd].counts_switches)
        leader->tracer = fd;
    else if (attr->sample_period)
        *(is_pacer ? &leader->pacer : &leader->sampler) = fd;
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
    if (fake.overflows == FAKE_WITHHELD ||
        event->sample_type != (PERF_SAMPLE_PERIOD | PERF_SAMPLE_WEIGHT | PERF_SAMPLE_DATA_SRC))
        return;
    struct {
        struct perf_event_header header;
        uint64_t fields[3];
    } record = {{PERF_RECORD_SAMPLE, 0, sizeof(record)}, {event->period, cycles, l2_hit}};
    if (fake.before_6_1 && event->type == IBS_TYPE) {
        record.fields[1] = 0;
        record.fields[2] = PERF_MEM_S(OP, NA);
        for (int i = 0; i < 19; i++) /* As many as a turn would have. */
            write_record(event->ring, &record.header);
    }
    write_record(event->ring, &record.header);
}

static double random_share(void)
{
    static unsigned short state[3] = {1, 2, 3};
    return erand48(state);
}

void fake_leave_access(int fd, const struct fake_access *access)
{
    const struct event *event = &events[fd];
    uint64_t address = access->address + event->cpu * access->bytes_per_cpu +
                       (uint64_t)(random_share() * (double)access->spread);
    const uint64_t all[][2] = {
        {PERF_SAMPLE_IP, access->ip},
        {PERF_SAMPLE_TID, (uint64_t)(FAKE_PID + event->cpu) << 32 | FAKE_PID},
        {PERF_SAMPLE_TIME, kernel_now_ns()},
        {PERF_SAMPLE_ADDR, address},
        {PERF_SAMPLE_PERIOD, event->period},
        {PERF_SAMPLE_WEIGHT, access->cycles},
        {PERF_SAMPLE_DATA_SRC, access->data_source},
        {PERF_SAMPLE_PHYS_ADDR, address},
        {PERF_SAMPLE_CGROUP, 1}};
    uint64_t fields[COUNT_OF(all)];
    int count = 0;
    for (size_t i = 0; i < COUNT_OF(all); i++)
        if (event->sample_type & all[i][0])
            fields[count++] = all[i][1];
    write_sample(fd, fields, count);
}

/* IBS tags any operation, and bit 16 drops those that hit L3. PEBS counts the loads above its
 * threshold, of the one in a hundred that it tags. */
static double sampled_per_ns(const struct event *sampler, const struct fake_access *access)
{
    if (sampler->type == IBS_TYPE)
        return access->misses_l3 || !(sampler->config & 1 << 16) ? access->per_ns : 0;
    return access->cycles > sampler->config1 ? access->per_ns / 100 : 0;
}

static void leave_due_accesses(struct event *sampler, struct fake_work work)
{
    double per_ns = 0;
    for (const struct fake_access *access = fake.accesses; access->per_ns; access++)
        per_ns += sampled_per_ns(sampler, access);
    uint64_t count = (uint64_t)(per_ns * fake_work_ns(work));
    for (; sampler->sampled + sampler->period <= count; sampler->sampled += sampler->period) {
        const struct fake_access *access = fake.accesses;
        double left = random_share() * per_ns;
        while (access[1].per_ns && (left -= sampled_per_ns(sampler, access)) >= 0)
            access++;
        fake.load_samples++;
        fake_leave_access((int)(sampler - events), access);
    }
}

static void leave_due_samples(struct event *sampler, struct fake_work work)
{
    uint64_t count = (uint64_t)(fake.sampled_rate * fake_work_ns(work));
    for (; sampler->sampled + sampler->period <= count; sampler->sampled += sampler->period)
        leave_sample(sampler);
}

static void switch_group(struct event *leader, bool on)
{
    advance(leader);
    struct cpu *cpu = &cpus[leader->cpu];
    if (leader->running)
        cpu->general_in_use -= leader->n_general;
    cpu->general_groups_on += leader->n_general ? on - leader->on : 0;
    cpu->groups_on += leader->on_core ? on - leader->on : 0;
    fake.most_on = MAX(fake.most_on, cpu->general_groups_on);
    fake.metrics_resets += leader->is_slots && leader->running && !on;
    if (fake.stopwatch_lags && leader->running)
        leader->stopwatch_lost_ns += leader->running_ns - leader->stopwatch_read_ns;
    leader->stopwatch_read_ns = leader->running_ns;
    if (leader->sampler && fake.sampled_rate)
        leave_due_samples(&events[leader->sampler], leader->work);
    if (leader->sampler && fake.accesses &&
        events[leader->sampler].sample_type & PERF_SAMPLE_DATA_SRC)
        leave_due_accesses(&events[leader->sampler], leader->work);
    leader->on = on;
    leader->wiped = false;
    int taken = rivals ? 0 : cpu->general_in_use; /* With rivals, ours too are rotated. */
    leader->running = on && (!leader->n_general || fake.overcommits ||
                             taken + leader->n_general <= fake.counters - fake.held);
    if (cpu->paced == leader - events)
        cpu->paced = 0;
    if (!leader->running)
        return;
    cpu->general_in_use += leader->n_general;
    fake.with_guests += leader->with_guests;
    if (leader->sampler && !fake.sampled_rate)
        leave_sample(&events[leader->sampler]);
    if (leader->sampler && fake.throttles_samplers)
        write_record(events[leader->output].ring,
                     &(struct perf_event_header){PERF_RECORD_THROTTLE, 0, 8});
    if (leader->pacer) {
        cpu->paced = (int)(leader - events);
        cpu->overflow_ns = find_overflow_ns(leader);
    }
}

int fake_groups_on(int cpu)
{
    return cpus[cpu].groups_on;
}

int fake_counters_in_use(int cpu)
{
    return cpus[cpu].general_in_use;
}

ssize_t kernel_perf_read(int fd, void *into, size_t size)
{
    if (fails())
        return -EIO;
    struct event *leader = &events[fd];
    if (!fake.real_time)
        fake.now_ns++; /* So that a trial sees time pass. */
    if (leader->running)
        spend(&fake.remote_calls, fake.remote_call_ns);
    else
        spend(&fake.local_reads, fake.local_read_ns);
    fake.metrics_resets += leader->running && leader->is_slots;
    advance(leader);
    uint64_t words[3 + MOST_MEMBERS] = {leader->dead ? 1 : leader->size, leader->enabled_ns,
                                        leader->running_ns};
    const struct event *member = leader;
    for (size_t i = 0; i < words[0]; i++, member = &events[member->next])
        words[3 + i] = member_count(member, leader->work, leader->running_ns);
    leader->stopwatch_read_ns = leader->running_ns;
    for (size_t i = 1; is_core_type(leader->type) && !leader->with_guests && i < 3 + words[0]; i++)
        words[i] -= (uint64_t)(fake.guest_share * (double)words[i]);
    size = MIN(size, (3 + words[0]) * sizeof(*words));
    memcpy(into, words, size);
    return (ssize_t)size;
}

int kernel_perf_ioctl(int fd, unsigned long request, void *argument)
{
    if (fails())
        return -EIO;
    if (request == PERF_EVENT_IOC_ID) {
        *(uint64_t *)argument = fd;
        return 0;
    }
    spend(&fake.remote_calls, fake.remote_call_ns);
    struct event *event = &events[fd];
    if (request == PERF_EVENT_IOC_PERIOD) {
        event->period = *(const uint64_t *)argument;
        event->overflow_count = count_of(event, events[event->leader].work) + (double)event->period;
    } else if (event->leader != fd) {
        event->budget = 0;
    } else if (!event->dead) {
        switch_group(event, request == PERF_EVENT_IOC_ENABLE);
    }
    return 0;
}

/* Switching a spent member on again interrupts its CPU. */
int kernel_perf_refresh(int fd, int records)
{
    if (fails())
        return -EIO;
    struct event *event = &events[fd];
    if (event->budget)
        spend(&fake.local_reads, fake.local_read_ns);
    else
        spend(&fake.remote_calls, fake.remote_call_ns);
    event->budget = MAX(event->budget, 0) + records;
    if (!event->budget || fake.ignores_budget)
        event->budget = -1;
    return 0;
}

int kernel_perf_redirect(int fd, int ring_fd)
{
    if (fails())
        return -ENOMEM;
    events[fd].output = ring_fd;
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

/* None of its PMUs writes records by itself. The Arm guest has one that does. */
int kernel_perf_map_aux(int fd, size_t offset, size_t size, void **out)
{
    (void)fd, (void)offset, (void)size, (void)out;
    return -EOPNOTSUPP;
}

uint64_t kernel_timer_ticks(uint64_t *hertz)
{
    return *hertz = 0;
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
    struct cpu *cpu = &cpus[leader->cpu];
    if (cpu->timer == fd)
        cpu->timer = 0;
    if (cpu->sampled == fd)
        cpu->sampled = 0;
    fake.core_events -= is_core_type(events[fd].type);
    events[fd] = (struct event){.cpu = -1, .next = first_free};
    first_free = fd;
    fake.open_events--;
}

void fake_work_changes(int cpu)
{
    if (!cpus[cpu].paced)
        return;
    advance(&events[cpus[cpu].paced]);
    cpus[cpu].overflow_ns = find_overflow_ns(&events[cpus[cpu].paced]);
}

/* x86_perf_event_update() takes the difference modulo 2^48 from a register that began at 2^47. */
void fake_reset_registers(void)
{
    for (int fd = 1; fd < n_events; fd++) {
        struct event *leader = &events[events[fd].leader];
        if (events[fd].cpu < 0 || !leader->running || events[fd].type == PERF_TYPE_SOFTWARE)
            continue;
        advance(leader);
        leader->wiped = true;
        events[fd].missed -= events[fd].period ? 0 : 0x1p47;
    }
}

void fake_set_rivals(int groups)
{
    if (groups == rivals)
        return;
    for (int fd = 1; fd < n_events; fd++)
        if (events[fd].cpu >= 0 && events[fd].leader == fd)
            advance(&events[fd]);
    rivals = groups;
    for (int cpu = 0; cpu < n_cpus; cpu++)
        fake_work_changes(cpu);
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

int kernel_watch_new(void)
{
    return fails() ? -EMFILE : ++n_watches;
}

/* A negative tag marks a real descriptor. */
int kernel_watch_add(int watch, int fd, int tag)
{
    if (fails())
        return -ENOMEM;
    if (tag < 0) {
        client_fd = fd;
        client_tag = tag;
    } else {
        struct cpu *cpu = &cpus[events[fd].cpu];
        cpu->watch = watch;
        cpu->tag = tag;
        cpu->ready_ns = 0;
    }
    return 0;
}

void kernel_watch_close(int watch)
{
    (void)watch;
}

/* The CPU whose ring has been ready for longest, or will be first; NULL for none. */
static struct cpu *first_ready(int watch, int64_t *at_ns)
{
    struct cpu *first = NULL;
    *at_ns = NEVER;
    array_foreach (cpu, cpus, n_cpus) {
        bool overflows = cpu->paced && fake.overflows != FAKE_WITHHELD;
        int64_t ready_ns = cpu->ready_ns ?: overflows ? cpu->overflow_ns : NEVER;
        if (cpu->watch == watch && ready_ns < *at_ns) {
            first = cpu;
            *at_ns = ready_ns;
        }
    }
    return first;
}

int kernel_watch_wait(int watch, int64_t until_ns, int tags[KERNEL_WATCH_MAX])
{
    int64_t now_ns = kernel_now_ns(), ready_ns;
    struct cpu *cpu = first_ready(watch, &ready_ns);
    int64_t whole_ms = (MAX(until_ns - now_ns, 0) + NS_PER_MS - 1) / NS_PER_MS;
    int64_t wait_ns = MIN(whole_ms * NS_PER_MS, ready_ns - now_ns);
    if (fake.real_time &&
        ppoll(&(struct pollfd){client_fd, POLLIN}, 1, TIMESPEC(MAX(wait_ns, 0)), NULL) > 0) {
        tags[0] = client_tag;
        return 1;
    }
    if (wait_ns > 0)
        spend(&fake.wakes, wait_ns + fake.wake_ns);
    int count = 0;
    for (; count < KERNEL_WATCH_MAX && ready_ns <= kernel_now_ns();
         cpu = first_ready(watch, &ready_ns)) {
        if (cpu->paced)
            advance(&events[cpu->paced]);
        cpu->ready_ns = 0;
        tags[count++] = cpu->tag;
    }
    return count;
}

int64_t kernel_now_ns(void)
{
    struct timespec now;
    if (!fake.real_time || clock_gettime(CLOCK_MONOTONIC, &now) < 0)
        return fake.now_ns;
    return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

int kernel_current_cpu(void)
{
    return 0;
}

int64_t kernel_thread_cpu_ns(void)
{
    struct timespec own = {0};
    fake.further_cpu_ns += fake.step_ns;
    if (fake.adds_own_time)
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &own);
    return fake.remote_calls * fake.remote_call_ns + fake.local_reads * fake.local_read_ns +
           fake.wakes * fake.wake_ns + fake.further_cpu_ns + own.tv_sec * NS_PER_SECOND +
           own.tv_nsec;
}

void kernel_sleep_ns(int64_t ns)
{
    if (fake.real_time)
        usleep(ns / 1000);
    else
        fake.now_ns += ns;
}

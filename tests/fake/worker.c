/* Stands in for pmu/verify/worker.c and pmu/machine/busy.c, beside the fake kernel. With
 * exporter/main.c it makes fake_verify: the real command, with counters that follow its programs.
 *
 * It knows nothing of the programs. It writes "start", then "job ..." and "stop" for each job, to
 * the socket $FAKE_SIMULATION_FD. The test answers with what will happen, up to a line "end":
 *
 *     allowed CPUS                 that the process may run on
 *     counters COUNT               general ones on each CPU
 *     held COUNT                   those of them that others have
 *     busy CPU SHARE               according to the scheduler
 *     delay NS                     that filling the memory takes
 *     lag NS                       by which the end of a count is seen late
 *     step NS                      the time of a step
 *     share CPU_TIME ON_NODE       of the program's time, and of its memory
 *     rate TYPE CONFIG CPU COUNT   an event's count in a nanosecond; others count nothing
 *     samples COUNT EVERY CYCLES SOURCE
 *                                  the latency sampler's count in a nanosecond; of its samples one
 *                                  in EVERY is a load, with that latency and data source
 *     access CPU OFFSET            in the program's memory, that the CPU's samples have */
#include "pmu/verify/worker.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "pmu/machine/busy.h"
#include "tests/fake/kernel.h"

enum { MOST_CPUS = 64, MOST_RATES = 8192, MOST_EVENTS = 1024, MEMORY = 1 << 30, IBS_TYPE = 11 };

struct pmu_worker {
    FILE *answers;
    int fd;
    struct cpuset allowed;
    double step_ns, lag_ns, sampled_rate, cpu_share, share_on_node, busy[MOST_CPUS];
    uint64_t sample_cycles, data_source, offsets[MOST_CPUS];
    struct rate {
        uint32_t type;
        uint64_t config;
        int cpu;
        double count;
    } rates[MOST_RATES];
    int n_rates, load_every;
};

static struct pmu_worker simulation;

/* ---- The counts, through the linker's --wrap ---- */

/* The fake kernel fixes an event's rate when it is opened, and here rates change with each job. So
 * it supplies the times, and the counts are written over its own. */
static struct event {
    uint32_t type;
    uint64_t config, running_ns;
    int cpu, next; /* The group's next member; 0 for none. */
    double rate, count;
    bool open;
} events[MOST_EVENTS];
static int pacers[MOST_CPUS];

static struct sampler {
    int fd, leader_fd;
    uint64_t period;
    struct perf_event_mmap_page *ring;
    bool on;
    int64_t since_ns;
    double count; /* Since its last sample. */
    long taken;
} samplers[MOST_CPUS];

typeof(kernel_perf_open) __real_kernel_perf_open, __wrap_kernel_perf_open;
typeof(kernel_perf_read) __real_kernel_perf_read, __wrap_kernel_perf_read;
typeof(kernel_perf_map) __real_kernel_perf_map, __wrap_kernel_perf_map;
typeof(kernel_perf_ioctl) __real_kernel_perf_ioctl, __wrap_kernel_perf_ioctl;
typeof(kernel_perf_close) __real_kernel_perf_close, __wrap_kernel_perf_close;
typeof(kernel_watch_wait) __real_kernel_watch_wait, __wrap_kernel_watch_wait;

/* Between jobs nothing is measured, but trials want to see counts. */
static void set_rate(struct event *event)
{
    event->rate = simulation.n_rates ? 0 : fake_rate(event->config);
    array_foreach (rate, simulation.rates, simulation.n_rates)
        if (rate->type == event->type && rate->config == event->config && rate->cpu == event->cpu)
            event->rate = rate->count;
}

/* With these two, the fake kernel's overflows come as the pacer counts. */
static double unit_rate(uint64_t config, int kind)
{
    (void)config, (void)kind;
    return 1;
}

static struct fake_work pacer_work(int cpu, int64_t until_ns)
{
    return (struct fake_work){{events[pacers[cpu]].rate * (double)until_ns}};
}

int __wrap_kernel_perf_open(const struct perf_event_attr *attr, pid_t pid, int cpu, int leader_fd)
{
    int fd = __real_kernel_perf_open(attr, pid, cpu, leader_fd);
    if (fd < 0)
        return fd;
    if (fd >= MOST_EVENTS)
        abort();
    uint64_t filters = attr->config1 >> 32 << 32; /* An uncore's, as in the lab's files. */
    events[fd] = (struct event){attr->type, attr->config | (attr->type > IBS_TYPE ? filters : 0),
                                .cpu = cpu, .open = true};
    set_rate(&events[fd]);
    int last = leader_fd;
    while (last > 0 && events[last].next)
        last = events[last].next;
    if (last > 0)
        events[last].next = fd;
    if (attr->wakeup_events == 1)
        pacers[cpu] = fd;
    if (attr->sample_type & PERF_SAMPLE_DATA_SRC)
        samplers[cpu] = (struct sampler){fd, leader_fd < 0 ? fd : leader_fd, attr->sample_period};
    return fd;
}

ssize_t __wrap_kernel_perf_read(int fd, void *into, size_t size)
{
    ssize_t bytes = __real_kernel_perf_read(fd, into, size);
    uint64_t *words = into, running_ns = words[2];
    for (ssize_t i = 3; i < bytes / (ssize_t)sizeof(*words); i++, fd = events[fd].next) {
        events[fd].count += events[fd].rate * (double)(running_ns - events[fd].running_ns);
        events[fd].running_ns = running_ns;
        words[i] = (uint64_t)events[fd].count;
    }
    return bytes;
}

int __wrap_kernel_perf_map(int fd, size_t size, void **out)
{
    int rc = __real_kernel_perf_map(fd, size, out);
    array_foreach (sampler, samplers, MOST_CPUS)
        if (!rc && sampler->fd == fd)
            sampler->ring = *out;
    return rc;
}

void __wrap_kernel_perf_close(int fd)
{
    array_foreach (sampler, samplers, MOST_CPUS)
        if (sampler->fd == fd)
            *sampler = (struct sampler){0};
    array_foreach (event, events, MOST_EVENTS)
        if (event->next == fd)
            event->next = 0;
    events[fd] = (struct event){0};
    __real_kernel_perf_close(fd);
}

static void write_samples(struct sampler *sampler)
{
    struct perf_event_mmap_page *ring = sampler->ring;
    if (sampler->on)
        sampler->count += simulation.sampled_rate * (double)(fake.now_ns - sampler->since_ns);
    sampler->since_ns = fake.now_ns;
    while (ring && sampler->count >= (double)sampler->period) {
        sampler->count -= (double)sampler->period;
        bool is_load = ++sampler->taken % simulation.load_every == 0;
        struct fake_access access = {.data_source = simulation.data_source,
                                     .cycles = is_load * simulation.sample_cycles,
                                     .address = MEMORY + simulation.offsets[sampler - samplers]};
        fake_leave_access(sampler->fd, &access);
    }
}

/* Takes back the sample that the fake kernel leaves at the start of a turn. */
int __wrap_kernel_perf_ioctl(int fd, unsigned long request, void *argument)
{
    struct sampler *switched = NULL;
    array_foreach (sampler, samplers, MOST_CPUS) {
        if (request == PERF_EVENT_IOC_PERIOD && sampler->fd == fd)
            sampler->period = *(const uint64_t *)argument;
        if (request != PERF_EVENT_IOC_PERIOD && sampler->leader_fd == fd && sampler->ring)
            switched = sampler;
    }
    if (!switched)
        return __real_kernel_perf_ioctl(fd, request, argument);
    write_samples(switched);
    uint64_t head = switched->ring->data_head;
    int rc = __real_kernel_perf_ioctl(fd, request, argument);
    switched->ring->data_head = head;
    switched->on = request == PERF_EVENT_IOC_ENABLE;
    return rc;
}

int __wrap_kernel_watch_wait(int watch, int64_t until_ns, int tags[KERNEL_WATCH_MAX])
{
    int count = __real_kernel_watch_wait(watch, until_ns, tags);
    array_foreach (sampler, samplers, MOST_CPUS)
        write_samples(sampler);
    return count;
}

/* ---- The worker ---- */

static void take_line(const char *line)
{
    struct rate *rate = &simulation.rates[simulation.n_rates];
    char list[256];
    int cpu;
    double number;
    if (sscanf(line, "rate %" SCNu32 " %" SCNu64 " %d %lf", &rate->type, &rate->config, &rate->cpu,
               &rate->count) == 4 &&
        simulation.n_rates + 1 < MOST_RATES)
        simulation.n_rates++;
    else if (sscanf(line, "busy %d %lf", &cpu, &number) == 2 && cpu < MOST_CPUS)
        simulation.busy[cpu] = number;
    else if (sscanf(line, "access %d %lf", &cpu, &number) == 2 && cpu < MOST_CPUS)
        simulation.offsets[cpu] = (uint64_t)number;
    else if (sscanf(line, "delay %lf", &number) == 1)
        kernel_sleep_ns((int64_t)number);
    else if (sscanf(line, "allowed %255s", list) == 1)
        cpuset_parse(list, &simulation.allowed, &(struct error){0});
    else if (sscanf(line, "step %lf", &simulation.step_ns) != 1 &&
             sscanf(line, "share %lf %lf", &simulation.cpu_share, &simulation.share_on_node) != 2 &&
             sscanf(line, "samples %lf %d %" SCNu64 " %" SCNu64, &simulation.sampled_rate,
                    &simulation.load_every, &simulation.sample_cycles,
                    &simulation.data_source) != 4 &&
             sscanf(line, "lag %lf", &simulation.lag_ns) != 1 &&
             sscanf(line, "held %d", &fake.held) != 1 &&
             sscanf(line, "counters %d", &fake.counters) != 1)
        abort();
}

static void read_answer(void)
{
    char line[320];
    while (fgets(line, sizeof(line), simulation.answers) && strcmp(line, "end\n") != 0)
        take_line(line);
    array_foreach (event, events, MOST_EVENTS)
        if (event->open)
            set_rate(event);
    for (int cpu = 0; cpu < MOST_CPUS; cpu++)
        fake_work_changes(cpu);
}

/* The scheduler's times follow the fake clock, in ticks of 10 ms. */
void pmu_busy_read(const struct pmu_paths *paths, bool exclude_guests,
                   void (*visit)(void *context, int cpu, double seconds), void *context)
{
    (void)paths, (void)exclude_guests;
    static double seconds[MOST_CPUS];
    static int64_t until_ns;
    for (int cpu = 0; cpu < MOST_CPUS; cpu++) {
        seconds[cpu] += simulation.busy[cpu] * (double)(fake.now_ns - until_ns) / NS_PER_SECOND;
        visit(context, cpu, floor(100 * seconds[cpu]) / 100);
    }
    until_ns = fake.now_ns;
}

int pmu_worker_new(struct pmu_worker **out, struct cpuset *allowed, struct error *err)
{
    simulation.fd = (int)strtol(getenv("FAKE_SIMULATION_FD") ?: "-1", NULL, 10);
    simulation.answers = fdopen(simulation.fd, "r");
    if (!simulation.answers)
        return error_system(err, errno, NULL, "FAKE_SIMULATION_FD");
    fake.rate = unit_rate;
    fake.work = pacer_work;
    dprintf(simulation.fd, "start\n");
    read_answer();
    *allowed = simulation.allowed;
    *out = &simulation;
    return 0;
}

void pmu_worker_free(struct pmu_worker *worker)
{
    if (fake.open_events || fake.mapped_rings)
        abort();
    if (worker)
        fclose(worker->answers);
}

int pmu_worker_start(struct pmu_worker *worker, const struct pmu_job *job, struct error *err)
{
    dprintf(worker->fd, "job %s %d %d %zu %d\n", pmu_programs[job->program].name, job->cpu,
            job->partner_cpu, job->bytes, job->node);
    read_answer();
    if (fake.now_ns <= job->deadline_ns)
        return 0;
    fake.now_ns = job->deadline_ns;
    pmu_worker_stop(worker);
    return error_set(err, ETIMEDOUT, NULL, "the memory could not be filled in time");
}

struct pmu_progress pmu_worker_progress(struct pmu_worker *worker)
{
    const double ticks_per_ns = 2.4;
    static int calls;
    if (calls++ % 2)
        kernel_sleep_ns((int64_t)worker->lag_ns);
    double cpu_ns = (double)fake.now_ns * worker->cpu_share;
    return (struct pmu_progress){fake.now_ns,
                                 (int64_t)cpu_ns,
                                 fake.now_ns,
                                 (uint64_t)(cpu_ns / worker->step_ns),
                                 (uint64_t)((double)fake.now_ns * ticks_per_ns),
                                 MEMORY};
}

void pmu_worker_stop(struct pmu_worker *worker)
{
    worker->n_rates = 0;
    dprintf(worker->fd, "stop\n");
    read_answer();
}

double pmu_worker_share_on_node(const struct pmu_worker *worker)
{
    return worker->share_on_node;
}

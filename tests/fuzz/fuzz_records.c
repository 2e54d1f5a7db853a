/* Puts the input into the ring of a hardware sampler and into that of the hotspots' timer. Its
 * first byte picks the fields of a sample, and its second how far before the ring's end it starts.
 */
#include <errno.h>
#include <unistd.h>

#include "pmu/machine/kernel.h"
#include "pmu/profile/recorder.h"
#include "tests/fuzz/records.h"

static struct perf_event_mmap_page *ring;
static size_t ring_size;
static bool has_cgroups;

/* The paths in the records are made up, and must lead to no file. */
int __wrap_open(const char *path, int flags);
int __wrap_open(const char *path, int flags)
{
    (void)path, (void)flags;
    errno = ENOENT;
    return -1;
}

int kernel_perf_open(const struct perf_event_attr *attr, pid_t pid, int cpu, int leader_fd)
{
    (void)pid, (void)cpu, (void)leader_fd;
    return attr->cgroup && !has_cgroups ? -EINVAL : 100000;
}

/* On the heap, where reading past its end is caught. */
int kernel_perf_map(int fd, size_t size, void **out)
{
    (void)fd;
    ring_size = size - getpagesize();
    *out = ring = calloc(1, size);
    return 0;
}

int kernel_perf_map_aux(int fd, size_t offset, size_t size, void **out)
{
    (void)fd, (void)offset, (void)size, (void)out;
    abort();
}

uint64_t kernel_timer_ticks(uint64_t *hertz)
{
    return *hertz = 0;
}

void kernel_perf_unmap(void *address, size_t size)
{
    (void)size;
    free(address);
}

int kernel_perf_redirect(int fd, int ring_fd)
{
    (void)fd, (void)ring_fd;
    return 0;
}

void kernel_perf_close(int fd)
{
    (void)fd;
}

int kernel_perf_ioctl(int fd, unsigned long request, void *argument)
{
    (void)fd, (void)request;
    uint64_t period = *(const uint64_t *)argument;
    if (period < 32 || period > UINT32_MAX)
        abort();
    return 0;
}

int64_t kernel_now_ns(void)
{
    return 3600 * NS_PER_SECOND;
}

void fill_ring(const uint8_t *data, size_t size)
{
    char *bytes = (char *)ring + getpagesize();
    ring->data_head = ring->data_tail = ring_size - sizeof(uint64_t) * data[1];
    for (size_t i = 2; i < size && i - 2 < ring_size; i++)
        bytes[ring->data_head++ % ring_size] = (char)data[i];
}

void assert_drained(void)
{
    if (ring->data_tail != ring->data_head)
        abort();
}

static void feed_recorder(const uint8_t *data, size_t size)
{
    static const struct pmu_paths paths = {"/nonexistent", "/nonexistent"};
    struct pmu_recorder *recorder = pmu_recorder_new(&paths);
    struct pmu_timer_sampler *clock;
    struct cpuset cpus = {0}, none = {0};
    struct error err;
    cpuset_add(&cpus, 0);
    has_cgroups = data[0] & 4;
    if (!recorder || pmu_timer_sampler_new(397, &clock, &err) < 0 ||
        pmu_timer_sampler_watch(clock, &cpus, &none, &err) < 0)
        abort();
    fill_ring(data, size);
    pmu_timer_sampler_drain(clock, pmu_recorder_add_record, recorder);
    assert_drained();
    pmu_timer_sampler_free(clock);
    pmu_recorder_free(recorder);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2)
        return 0;
    feed_sampler(data, size);
    feed_recorder(data, size);
    return 0;
}

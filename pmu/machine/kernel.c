#include "pmu/machine/kernel.h"

#include <limits.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "pmu/base/clock.h"

int kernel_perf_open(const struct perf_event_attr *attr, pid_t pid, int cpu, int leader_fd)
{
    struct perf_event_attr sized = *attr;
    sized.size = sizeof(sized);
    long fd = syscall(SYS_perf_event_open, &sized, pid, cpu, leader_fd, PERF_FLAG_FD_CLOEXEC);
    return fd < 0 ? -errno : (int)fd;
}

ssize_t kernel_perf_read(int fd, void *into, size_t size)
{
    ssize_t length = read(fd, into, size);
    return length < 0 ? -errno : length;
}

int kernel_perf_ioctl(int fd, unsigned long request, void *argument)
{
    return ioctl(fd, request, argument) < 0 ? -errno : 0;
}

int kernel_perf_redirect(int fd, int ring_fd)
{
    return ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring_fd) < 0 ? -errno : 0;
}

int kernel_perf_refresh(int fd, int records)
{
    return ioctl(fd, PERF_EVENT_IOC_REFRESH, records) < 0 ? -errno : 0;
}

int kernel_perf_map(int fd, size_t size, void **out)
{
    return kernel_perf_map_aux(fd, 0, size, out);
}

/* Were it read-only, the kernel would write over what we haven't read. */
int kernel_perf_map_aux(int fd, size_t offset, size_t size, void **out)
{
    void *address = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, (off_t)offset);
    if (address == MAP_FAILED)
        return -errno;
    *out = address;
    return 0;
}

void kernel_perf_unmap(void *address, size_t size)
{
    munmap(address, size);
}

void kernel_perf_close(int fd)
{
    close(fd);
}

int kernel_watch_new(void)
{
    int fd = epoll_create1(EPOLL_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

/* Edge-triggered, because a dead event stays ready for ever. */
int kernel_watch_add(int watch, int fd, int tag)
{
    struct epoll_event event = {EPOLLIN | EPOLLET, {.fd = tag}};
    return epoll_ctl(watch, EPOLL_CTL_ADD, fd, &event) < 0 ? -errno : 0;
}

void kernel_watch_close(int watch)
{
    close(watch);
}

int kernel_watch_wait(int watch, int64_t until_ns, int tags[KERNEL_WATCH_MAX])
{
    struct epoll_event events[KERNEL_WATCH_MAX];
    int64_t ms = (until_ns - kernel_now_ns() + NS_PER_MS - 1) / NS_PER_MS;
    int count = epoll_wait(watch, events, KERNEL_WATCH_MAX, (int)MIN(MAX(ms, 0), INT_MAX));
    for (int i = 0; i < count; i++)
        tags[i] = events[i].data.fd;
    return MAX(count, 0);
}

int64_t kernel_now_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}

int kernel_current_cpu(void)
{
    return sched_getcpu();
}

int64_t kernel_thread_cpu_ns(void)
{
    return clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

void kernel_sleep_ns(int64_t ns)
{
    nanosleep(TIMESPEC(ns), NULL);
}

uint64_t kernel_timer_ticks(uint64_t *hertz)
{
    uint64_t ticks = 0;
    *hertz = 0;
#ifdef __aarch64__
    __asm__ volatile("mrs %0, cntfrq_el0; isb; mrs %1, cntvct_el0" : "=r"(*hertz), "=r"(ticks));
#endif
    return ticks;
}

/* All calls to the kernel's perf interface and clocks. Tests and the benchmark link their own
 * definitions in place of kernel.c. Failures are -errno. */
#pragma once

#include <linux/perf_event.h>
#include <stdint.h>
#include <sys/types.h>

/* Returns a close-on-exec descriptor. */
int kernel_perf_open(const struct perf_event_attr *attr, pid_t pid, int cpu, int leader_fd);
ssize_t kernel_perf_read(int fd, void *into, size_t size);
int kernel_perf_ioctl(int fd, unsigned long request, void *argument);
int kernel_perf_redirect(int fd, int ring_fd); /* Its records then go to that event's ring. */
int kernel_perf_refresh(int fd, int records);  /* Lets it write that many more, and then stop. */
int kernel_perf_map(int fd, size_t size, void **out);
int kernel_perf_map_aux(int fd, size_t offset, size_t size, void **out);
void kernel_perf_unmap(void *address, size_t size);
void kernel_perf_close(int fd);

/* A watch is a set of descriptors to wait for, each with a tag. Closing one removes it. */
int kernel_watch_new(void);
int kernel_watch_add(int watch, int fd, int tag);
void kernel_watch_close(int watch);

/* Waits until some have become readable, or until that time, which it may pass by a millisecond.
 * Gives the tags of up to KERNEL_WATCH_MAX, the oldest first, and returns their number. */
enum { KERNEL_WATCH_MAX = 8 };
int kernel_watch_wait(int watch, int64_t until_ns, int tags[KERNEL_WATCH_MAX]);

int64_t kernel_now_ns(void);        /* CLOCK_MONOTONIC, so a step of the date changes nothing. */
int kernel_current_cpu(void);       /* -1 if it is unknown. */
int64_t kernel_thread_cpu_ns(void); /* CPU time of the calling thread. */
void kernel_sleep_ns(int64_t ns);

/* Arm's generic timer, and its frequency. Both are 0 on other CPUs. */
uint64_t kernel_timer_ticks(uint64_t *hertz);

/* usage: waits known SECONDS CPU OTHER_CPU
 *        waits stuck
 * `known` waits on a lock, a pipe and a sleep, with about 5,000 switches a second, and once for
 * long. Some waits begin on OTHER_CPU and end on CPU. It prints the milliseconds that each function
 * waited by its own clock, and the switches a second. `stuck` waits until it is killed. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <err.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#define FUNCTION __attribute__((noinline)) static

enum { LOCK, PIPE, NAP, DOZE, RARE, MOVED, WAITS };

static double waited[WAITS], seconds;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int bytes[2], turns[2], moves[2], cpus[2];
static atomic_bool is_over;

static double clock_ms(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

/* It advances while the thread is off its CPU. */
static double off_ms(void)
{
    return clock_ms(CLOCK_MONOTONIC) - clock_ms(CLOCK_THREAD_CPUTIME_ID);
}

static long count_blockings(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

/* A call that didn't block was at most preempted. */
#define TIMED(wait, call)                                                                          \
    do {                                                                                           \
        long blockings = count_blockings();                                                        \
        double start = off_ms();                                                                   \
        if ((call) < 0)                                                                            \
            err(1, #call);                                                                         \
        double end = off_ms();                                                                     \
        if (count_blockings() > blockings)                                                         \
            waited[wait] += end - start;                                                           \
    } while (0)

FUNCTION void take_lock(void)
{
    TIMED(LOCK, pthread_mutex_lock(&mutex));
}

FUNCTION void read_pipe(void)
{
    TIMED(PIPE, read(bytes[0], &(char){0}, 1));
}

/* These two have the same thread, depth of stack and system call. */
FUNCTION void nap(void)
{
    TIMED(NAP, usleep(480));
}

FUNCTION void doze(void)
{
    TIMED(DOZE, usleep(480));
}

FUNCTION void sleep_once(void)
{
    TIMED(RARE, usleep((useconds_t)(seconds * 1e6 / 4)));
}

FUNCTION void be_moved(void)
{
    TIMED(MOVED, read(moves[0], &(char){0}, 1));
}

FUNCTION void be_stuck(void)
{
    while (pthread_mutex_lock(&mutex) == 0) /* The second time, it waits for itself. */
        continue;
}

static void pin(pthread_t thread, int cpu)
{
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    if (pthread_setaffinity_np(thread, sizeof(set), &set))
        errx(1, "cannot run on CPU %d", cpu);
}

static void put(int fd)
{
    if (write(fd, "", 1) != 1)
        err(1, "write");
}

static void *locker(void *unused)
{
    while (read(turns[0], &(char){0}, 1) == 1) {
        take_lock();
        pthread_mutex_unlock(&mutex);
    }
    return unused;
}

static void *reader(void *unused)
{
    while (!is_over)
        read_pipe();
    return unused;
}

static void *sleeper(void *unused)
{
    sleep_once();
    return unused;
}

static void *mover(void *unused)
{
    while (!is_over) {
        pin(pthread_self(), cpus[1]);
        be_moved();
    }
    return unused;
}

static void wait_in_known_ways(void)
{
    if (pipe(bytes) || pipe(turns) || pipe(moves))
        err(1, "pipe");
    pin(pthread_self(), cpus[0]);
    void *(*const bodies[])(void *) = {mover, locker, reader, sleeper};
    const char *const names[] = {"mover", "locker", "reader", "sleeper"};
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) {
        pthread_create(&threads[i], NULL, bodies[i], NULL);
        pthread_setname_np(threads[i], names[i]);
    }
    double start = clock_ms(CLOCK_MONOTONIC), ms = 0;
    for (int round = 0; ms < seconds * 1e3; round++) {
        pthread_mutex_lock(&mutex);
        put(turns[1]);
        nap();
        pthread_mutex_unlock(&mutex);
        put(bytes[1]);
        if (ms < seconds * 1e3 / 2)
            nap();
        else
            doze();
        if (round % 50 == 49) {
            pin(threads[0], cpus[0]);
            put(moves[1]);
        }
        ms = clock_ms(CLOCK_MONOTONIC) - start;
    }
    is_over = 1;
    close(bytes[1]), close(turns[1]), close(moves[1]);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);

    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("{\"take_lock\": %f, \"read_pipe\": %f, \"nap\": %f, \"doze\": %f, \"sleep_once\": %f, "
           "\"be_moved\": %f, \"switches\": %f}\n",
           waited[LOCK], waited[PIPE], waited[NAP], waited[DOZE], waited[RARE], waited[MOVED],
           (double)(usage.ru_nvcsw + usage.ru_nivcsw) / ms * 1e3);
}

int main(int argc, char **argv)
{
    if (argc == 5 && !strcmp(argv[1], "known")) {
        seconds = strtod(argv[2], NULL);
        for (int i = 0; i < 2; i++)
            cpus[i] = (int)strtol(argv[3 + i], NULL, 10);
        wait_in_known_ways();
    } else if (argc == 2 && !strcmp(argv[1], "stuck")) {
        be_stuck();
    } else {
        errx(2, "see the source for the usage");
    }
    return 0;
}

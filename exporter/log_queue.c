/* A write to a pipe, socket, terminal or file can block, and O_NONBLOCK would affect every process
 * that shares standard error. So one thread does the writing, and the others only fill a queue. */
#include "exporter/log_queue.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "pmu/base/clock.h"

enum { QUEUE_BYTES = 64 << 10, BYTES_FOR_ERRORS = 16 << 10, FLUSH_SECONDS = 2 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

/* The oldest line is always at the start, so the rest isn't resident while the reader keeps up. */
static char queue[QUEUE_BYTES];
static size_t queued;
static unsigned long dropped;
static bool overflowed; /* Until the queue is empty, so that the lines dropped form one gap. */
static bool has_work;
static log_drop_report *report_drops; /* NULL until the thread has started. */

static bool write_all(const char *text, size_t size)
{
    while (size) {
        ssize_t written = write(STDERR_FILENO, text, size);
        if (written < 0 && errno == EAGAIN) { /* Another process has set O_NONBLOCK. */
            poll(&(struct pollfd){STDERR_FILENO, POLLOUT}, 1, -1);
            continue;
        }
        if (written <= 0)
            return false;
        text += written;
        size -= written;
    }
    return true;
}

/* One write for each line, so that other writers to the same pipe can't split it. */
static void write_oldest(void)
{
    size_t size = (char *)memchr(queue, '\n', queued) + 1 - queue;
    pthread_mutex_unlock(&lock);
    bool written = write_all(queue, size);
    pthread_mutex_lock(&lock);
    queued -= size;
    memmove(queue, queue + size, queued);
    if (!written)
        dropped++;
}

/* If this fails too, it is tried again after the next line. */
static void write_drop_report(void)
{
    unsigned long count = dropped;
    pthread_mutex_unlock(&lock);
    AUTO(buffer_free) struct buffer line = {0};
    report_drops(count, &line);
    bool written = !line.failed && write_all(line.data, line.size);
    pthread_mutex_lock(&lock);
    if (written)
        dropped -= count;
}

static void *run_writer(void *unused)
{
    pthread_mutex_lock(&lock);
    for (;;) {
        while (!has_work)
            pthread_cond_wait(&changed, &lock);
        while (queued)
            write_oldest();
        overflowed = false;
        if (dropped)
            write_drop_report();
        has_work = queued > 0;
        pthread_cond_broadcast(&changed);
    }
    return unused;
}

int log_queue_start(log_drop_report *report, struct error *err)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    report_drops = report;
    int code = pthread_create(&thread, NULL, run_writer, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!code)
        return -pthread_detach(thread);
    report_drops = NULL;
    return error_system(err, code,
                        "check TasksMax and ulimit -u, and that seccomp allows clone and clone3",
                        "cannot start the thread that writes the log");
}

void log_queue_add(const struct buffer *line, bool is_error)
{
    size_t limit = is_error ? QUEUE_BYTES : QUEUE_BYTES - BYTES_FOR_ERRORS;
    pthread_mutex_lock(&lock);
    if (line->failed) {
        dropped++;
    } else if (queued + line->size > limit || (overflowed && !is_error)) {
        overflowed = true;
        dropped++;
    } else {
        memcpy(queue + queued, line->data, line->size);
        queued += line->size;
    }
    has_work = true;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
}

static void interrupt_write(int number)
{
    (void)number;
}

/* For an exit before any thread has started. The alarm ends a write that blocks. */
static void flush_without_thread(void)
{
    sigset_t alarm_signal;
    sigemptyset(&alarm_signal);
    sigaddset(&alarm_signal, SIGALRM);
    pthread_sigmask(SIG_UNBLOCK, &alarm_signal, NULL);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt_write}, NULL);
    alarm(FLUSH_SECONDS);
    if (queued && write(STDERR_FILENO, queue, queued) >= 0)
        queued = 0;
    alarm(0);
}

void log_queue_flush(void)
{
    if (!report_drops) {
        flush_without_thread();
        return;
    }
    int64_t until_ns = clock_ns(CLOCK_MONOTONIC) + FLUSH_SECONDS * NS_PER_SECOND;
    pthread_mutex_lock(&lock);
    while (has_work &&
           !pthread_cond_clockwait(&changed, &lock, CLOCK_MONOTONIC, TIMESPEC(until_ns)))
        continue;
    pthread_mutex_unlock(&lock);
}

/* usage: calls shares|thread|signal|deep    Spins in leaf(), which it reaches in that way. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define NOINLINE __attribute__((noinline))

static volatile long sink;

static NOINLINE void leaf(int rounds)
{
    for (int i = 0; i < rounds * 100000; i++)
        sink = sink + 1;
}

static int compare(const void *left, const void *right)
{
    leaf(3);
    return left != right;
}

static NOINLINE void three_quarters(void)
{
    int pair[2] = {0};
    qsort(pair, 2, sizeof(*pair), compare);
}

static NOINLINE void one_quarter(void)
{
    leaf(1);
}

static void *in_thread(void *unused)
{
    while (sink >= 0)
        leaf(1);
    return unused;
}

static void on_signal(int number)
{
    leaf(number);
}

/* Each level takes 1 KiB of the stack. */
static NOINLINE void deep(int levels)
{
    volatile char room[1024] = {0};
    if (levels)
        deep(levels - 1);
    else
        in_thread(NULL);
    room[0]++;
}

int main(int argc, char **argv)
{
    const char *way = argc > 1 ? argv[1] : "shares";
    pthread_t thread;
    if (strcmp(way, "thread") == 0)
        return pthread_create(&thread, NULL, in_thread, NULL) || pthread_join(thread, NULL);
    if (strcmp(way, "deep") == 0)
        deep(40);
    signal(SIGUSR1, on_signal);
    while (strcmp(way, "signal") == 0)
        raise(SIGUSR1);
    for (;; one_quarter())
        three_quarters();
}

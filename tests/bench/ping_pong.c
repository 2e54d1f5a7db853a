/* usage: ping_pong SWITCHES_PER_SECOND SECONDS
 * Two threads pass a byte back and forth at that rate, and spin in between. Run on one CPU, each
 * pass is a context switch. A pass lasts from a write to the end of the other thread's read.
 *
 * The passes of each fifth of a second have a median, and a mean that exceeds it. Prints the
 * averages of the median and of the excess in nanoseconds, and the switches a second of CPU time.
 */
#include <err.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "pmu/base/clock.h"

enum {
    PREEMPTED_NS = 50000, /* A longer pass has had another program in between. */
    BLOCK_NS = 200000000,
};

static int pipes[2][2];
static int64_t period_ns, end_ns, sent_ns, block_end_ns;
static int by_length[PREEMPTED_NS], in_block;
static double passes, medians_ns, passing_ns;

static void end_block(void)
{
    int median = 0;
    for (int seen = 0; (seen += by_length[median]) < in_block / 2;)
        median++;
    medians_ns += (double)median * in_block;
    memset(by_length, 0, sizeof(by_length));
    in_block = 0;
    block_end_ns = sent_ns + BLOCK_NS;
}

static void *play(void *side_or_null)
{
    int side = side_or_null != NULL;
    for (char byte; read(pipes[side][0], &byte, 1) == 1;) {
        int64_t now = clock_ns(CLOCK_MONOTONIC);
        if (now - sent_ns < PREEMPTED_NS) {
            passes++;
            in_block++;
            by_length[now - sent_ns]++;
            passing_ns += (double)(now - sent_ns);
        }
        if (now > block_end_ns) {
            end_block();
            now = clock_ns(CLOCK_MONOTONIC);
        }
        while (now < sent_ns + period_ns)
            now = clock_ns(CLOCK_MONOTONIC);
        sent_ns = now;
        if (now > end_ns || write(pipes[!side][1], &byte, 1) != 1)
            break;
    }
    close(pipes[!side][1]);
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: ping_pong SWITCHES_PER_SECOND SECONDS");
    double seconds = strtod(argv[2], NULL);
    period_ns = (int64_t)(NS_PER_SECOND / strtod(argv[1], NULL));
    end_ns = clock_ns(CLOCK_MONOTONIC) + (int64_t)(seconds * NS_PER_SECOND);
    pthread_t other;
    if (pipe(pipes[0]) || pipe(pipes[1]) || write(pipes[0][1], "", 1) != 1 ||
        pthread_create(&other, NULL, play, &other))
        errx(1, "cannot start");
    play(NULL);
    pthread_join(other, NULL);
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    end_block();
    printf("%.1f %.1f %.0f\n", medians_ns / passes, (passing_ns - medians_ns) / passes,
           (double)(usage.ru_nvcsw + usage.ru_nivcsw) * NS_PER_SECOND /
               (double)clock_ns(CLOCK_PROCESS_CPUTIME_ID));
    return 0;
}

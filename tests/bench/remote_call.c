/* usage: remote_call CPU
 * Prints the median CPU nanoseconds that it takes the caller to switch a group on another CPU. As
 * in a change of turns, one group goes off and one on, after that CPU has had time to fall asleep.
 */
#include <stdio.h>
#include <stdlib.h>

#include "pmu/base/macros.h"
#include "pmu/count/group.h"
#include "pmu/machine/kernel.h"

enum { TURNS = 501 };

static int by_size(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

int main(int argc, char **argv)
{
    const struct perf_event_attr dummy = {PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY};
    const struct perf_event_attr attrs[] = {dummy, dummy, dummy, dummy, dummy, dummy};
    struct pmu_group *groups[2];
    int culprit, cpu = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 1;
    for (int i = 0; i < 2; i++)
        if (pmu_group_open(attrs, COUNT_OF(attrs), -1, cpu, &groups[i], &culprit) < 0)
            return EXIT_FAILURE;

    int64_t costs[TURNS];
    for (int turn = 0; turn < TURNS; turn++) {
        kernel_sleep_ns(2 * NS_PER_MS);
        kernel_thread_cpu_ns(); /* Warms the path up, as the previous CPU's calls would. */
        int64_t start_ns = kernel_thread_cpu_ns();
        pmu_group_switch(groups[turn % 2], false);
        pmu_group_switch(groups[1 - turn % 2], true);
        costs[turn] = (kernel_thread_cpu_ns() - start_ns) / 2;
    }
    qsort(costs, TURNS, sizeof(*costs), by_size);
    printf("%jd\n", (intmax_t)costs[TURNS / 2]);
    return EXIT_SUCCESS;
}

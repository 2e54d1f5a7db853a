/* The least that a 100 ms interval can cost: a sleep, and one read of each CPU's software events.
 */
#include <stdlib.h>
#include <unistd.h>

#include "pmu/base/cpuset.h"
#include "pmu/count/group.h"
#include "pmu/machine/kernel.h"

int main(void)
{
    static struct pmu_group *groups[CPUSET_SIZE];
    const struct perf_event_attr attrs[] = {
        {PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CONTEXT_SWITCHES},
        {PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CPU_MIGRATIONS},
        {PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_PAGE_FAULTS_MIN},
        {PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_PAGE_FAULTS_MAJ},
    };
    int culprit, cpus = (int)sysconf(_SC_NPROCESSORS_ONLN);
    for (int cpu = 0; cpu < cpus; cpu++)
        if (pmu_group_open(attrs, COUNT_OF(attrs), -1, cpu, &groups[cpu], &culprit) < 0 ||
            pmu_group_switch(groups[cpu], true) < 0)
            return EXIT_FAILURE;
    for (;;) {
        kernel_sleep_ns(100 * NS_PER_MS);
        for (int cpu = 0; cpu < cpus; cpu++)
            pmu_group_touch(groups[cpu]);
    }
}

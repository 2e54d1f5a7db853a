/* usage: region_cost ours|papi    Prints the milliseconds that opening four events takes, and the
 * microseconds of an empty region with their counts. */
#include <papi.h>
#include <pmuprobe.h>
#include <stdlib.h>

#include "pmu/base/clock.h"

enum { EVENTS = 4, REGIONS = 500 };

static struct pmuprobe_region *region;
static int set = PAPI_NULL;

static bool open_ours(void)
{
    const char *names[EVENTS] = {"cycles", "instructions", "branches", "branch_misses"};
    return !pmuprobe_region_open(names, EVENTS, &region, NULL);
}

static bool measure_ours(void)
{
    struct pmuprobe_value value;
    bool works = !pmuprobe_region_reset(region, NULL) && !pmuprobe_region_start(region, NULL) &&
                 !pmuprobe_region_stop(region, NULL);
    for (int i = 0; i < EVENTS; i++)
        works &= !pmuprobe_region_read(region, i, &value, NULL);
    return works;
}

static bool open_papi(void)
{
    int events[EVENTS] = {PAPI_TOT_CYC, PAPI_TOT_INS, PAPI_BR_INS, PAPI_BR_MSP};
    return PAPI_library_init(PAPI_VER_CURRENT) == PAPI_VER_CURRENT && !PAPI_create_eventset(&set) &&
           !PAPI_add_events(set, events, EVENTS);
}

static bool measure_papi(void)
{
    long long values[EVENTS];
    return !PAPI_start(set) && !PAPI_stop(set, values);
}

int main(int argc, char **argv)
{
    bool is_ours = argc > 1 && !strcmp(argv[1], "ours");
    int64_t began_ns = clock_ns(CLOCK_MONOTONIC);
    bool works = is_ours ? open_ours() : open_papi();
    int64_t opened_ns = clock_ns(CLOCK_MONOTONIC);
    for (int i = 0; works && i < REGIONS; i++)
        works = is_ours ? measure_ours() : measure_papi();
    printf("%.1f %.1f\n", (double)(opened_ns - began_ns) / NS_PER_MS,
           (double)(clock_ns(CLOCK_MONOTONIC) - opened_ns) / 1000 / REGIONS);
    return works ? EXIT_SUCCESS : EXIT_FAILURE;
}

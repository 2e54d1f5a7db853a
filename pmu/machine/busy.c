#include "pmu/machine/busy.h"

#include <ctype.h>
#include <stdlib.h>
#include <unistd.h>

/* Of a CPU's line in /proc/stat. Those that it lacks are 0. */
enum { USER, NICE, SYSTEM, GUEST = 8, GUEST_NICE, COLUMNS };

void pmu_busy_read(const struct pmu_paths *paths, bool exclude_guests,
                   void (*visit)(void *context, int cpu, double seconds), void *context)
{
    FILE *file = file_open_stream("%s/stat", paths->procfs);
    if (!file)
        return;
    char line[512];
    double ticks_per_second = (double)sysconf(_SC_CLK_TCK);
    while (fgets(line, sizeof(line), file) && !strncmp(line, "cpu", 3)) {
        if (!isdigit((unsigned char)line[3]))
            continue;
        char *at;
        int cpu = (int)strtol(line + 3, &at, 10);
        double times[COLUMNS];
        array_foreach (time, times, COLUMNS)
            *time = (double)strtoull(at, &at, 10);
        /* The guests' time is part of the user time. */
        double ticks = times[USER] + times[NICE] + times[SYSTEM];
        ticks -= exclude_guests ? times[GUEST] + times[GUEST_NICE] : 0;
        visit(context, cpu, ticks / ticks_per_second);
    }
    fclose(file);
}

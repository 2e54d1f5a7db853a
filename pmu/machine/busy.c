#include "pmu/machine/busy.h"

#include <ctype.h>
#include <unistd.h>

void pmu_busy_read(const struct pmu_paths *paths, bool exclude_guests,
                   void (*visit)(void *context, int cpu, double seconds), void *context)
{
    FILE *file = file_open_stream("%s/stat", paths->procfs);
    if (!file)
        return;
    char line[512];
    int cpu;
    double user, nice, system, guest, guest_nice, ticks_per_second = (double)sysconf(_SC_CLK_TCK);
    while (fgets(line, sizeof(line), file) && !strncmp(line, "cpu", 3)) {
        guest = guest_nice = 0;
        if (!isdigit((unsigned char)line[3]) ||
            sscanf(line, "cpu%d %lf %lf %lf %*f %*f %*f %*f %*f %lf %lf", &cpu, &user, &nice,
                   &system, &guest, &guest_nice) < 4)
            continue;
        /* The guests' time is part of the user time. */
        double ticks = user + nice + system - (exclude_guests ? guest + guest_nice : 0);
        visit(context, cpu, ticks / ticks_per_second);
    }
    fclose(file);
}

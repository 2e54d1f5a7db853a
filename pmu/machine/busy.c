#include "pmu/machine/busy.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

void pmu_busy_read(const struct pmu_paths *paths,
                   void (*visit)(void *context, int cpu, double seconds), void *context)
{
    char path[PATH_MAX], line[512];
    snprintf(path, sizeof(path), "%s/stat", paths->procfs);
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    double ticks_per_second = (double)sysconf(_SC_CLK_TCK);
    while (fgets(line, sizeof(line), file) && !strncmp(line, "cpu", 3)) {
        if (!isdigit((unsigned char)line[3]))
            continue;
        char *field;
        long cpu = strtol(line + 3, &field, 10);
        double ticks = 0;
        for (int i = 0; i < 3; i++) /* user, nice, system */
            ticks += (double)strtoull(field, &field, 10);
        visit(context, (int)cpu, ticks / ticks_per_second);
    }
    fclose(file);
}

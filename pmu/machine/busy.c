#include "pmu/machine/busy.h"

#include <ctype.h>
#include <unistd.h>

void pmu_busy_read(const struct pmu_paths *paths,
                   void (*visit)(void *context, int cpu, double seconds), void *context)
{
    FILE *file = file_open_stream("%s/stat", paths->procfs);
    if (!file)
        return;
    char line[512];
    int cpu;
    double user, nice, system, ticks_per_second = (double)sysconf(_SC_CLK_TCK);
    while (fgets(line, sizeof(line), file) && !strncmp(line, "cpu", 3))
        if (isdigit((unsigned char)line[3]) &&
            sscanf(line, "cpu%d %lf %lf %lf", &cpu, &user, &nice, &system) == 4)
            visit(context, cpu, (user + nice + system) / ticks_per_second);
    fclose(file);
}

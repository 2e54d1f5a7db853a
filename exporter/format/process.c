/* The process_* families. */
#include <dirent.h>
#include <math.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "exporter/format/format.h"
#include "pmu/base/clock.h"

static double start_time;

__attribute__((constructor)) static void note_start(void)
{
    start_time = (double)clock_ns(CLOCK_REALTIME) / NS_PER_SECOND;
}

static double count_descriptors(void)
{
    struct stat info; /* From Linux 6.2 the size is the count, which saves listing thousands. */
    if (!stat("/proc/self/fd", &info) && info.st_size)
        return (double)info.st_size;
    DIR *dir = opendir("/proc/self/fd");
    if (!dir)
        return NAN;
    int entries = 0;
    while (readdir(dir))
        entries++;
    closedir(dir);
    return entries - 3; /* ".", ".." and the listing's own */
}

/* Always our own /proc: that of --path.procfs may belong to another pid namespace. */
void process_read(double values[SPECIAL_FAMILIES])
{
    char pages[128], *rest;
    bool known = !file_read_text(pages, sizeof(pages), "/proc/self/statm");
    struct rlimit limit;
    values[FAMILY_PROCESS_CPU] = (double)clock_ns(CLOCK_PROCESS_CPUTIME_ID) / NS_PER_SECOND;
    values[FAMILY_PROCESS_VIRTUAL] = known ? strtod(pages, &rest) * getpagesize() : NAN;
    values[FAMILY_PROCESS_RESIDENT] = known ? strtod(rest, NULL) * getpagesize() : NAN;
    values[FAMILY_PROCESS_OPEN_FDS] = count_descriptors();
    values[FAMILY_PROCESS_MAX_FDS] =
        getrlimit(RLIMIT_NOFILE, &limit) ? NAN : (double)limit.rlim_cur;
    values[FAMILY_PROCESS_START] = start_time;
}

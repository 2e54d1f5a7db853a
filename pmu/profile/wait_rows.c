#include "pmu/profile/wait_rows.h"

#include <fnmatch.h>
#include <stdlib.h>

/* Names are matched without their leading underscores, by fnmatch() with FNM_EXTMATCH. The C
 * library's names serve where the kernel hides its own. */
static const struct kind {
    const char *name, *in_kernel, *in_library;
} kinds[] = {
    {"lock",
     "@(*futex*|*mutex_lock*|rt_mutex_*|*rwsem_*|down_common|*semtimedop|*sys_flock|fcntl_setlk*)",
     "?(GI_*(_)|libc_|new_|runtime.)@(lll_*lock_wait*|futex*|pthread_@(mutex|cond|rwlock|barrier)_*"
     "|pthread_*join*|sem_*wait*|sem?(timed)op|mtx_*lock|cnd_*wait|flock|lockf?(64))"},
    {"sleep", "*nanosleep*", "?(GI_*(_)|libc_|runtime.)@(?(clock_)nanosleep*|?(u|thrd_)sleep)"},
    {"io",
     "@(io_schedule*|*pipe_@(read|write)|vfs_*|ep_poll|sock_@(send|recv)msg*|*splice*|*sys_@("
     "?(p)@(read|write)*|?(p)poll|?(p)select*|epoll_*wait*|accept*|connect*|send*|recv*|open*|"
     "*sync*|io_*getevents|io_uring_enter|mq_timed*|msgrcv|msgsnd))",
     "?(GI_*(_)|libc_)@(?(p)@(read|write)?(v|v2|64|_nocancel|_chk)|?(p)poll|?(p)select|epoll_*wait*"
     "|"
     "accept?(4)|connect|@(send|recv)?(to|from|msg|mmsg)|sendfile?(64)|splice|open?(at)?(64)|"
     "?(f|fdata|m)sync|mq_*@(send|receive)|msgrcv|msgsnd)"},
};

/* With those that stand between it and a program in C++. */
static const char c_libraries[] =
    "@(lib@(c|pthread|rt|stdc++|c++|gcc_s)@(.so*|-[0-9]*.so*)|ld-@(linux|musl|[0-9])*|libc.musl-*)";

/* What is known of a location. Matching is slow, and locations recur in many rows. */
struct traits {
    bool is_known, in_c_library;
    const struct kind *kind; /* NULL if its name tells nothing. */
};

static const struct kind *find_kind(const struct pmu_location *location)
{
    /* With lines, the function that the symbol names is the last of those inlined. */
    for (; location; location = location->inlined_into) {
        if (!location->function)
            continue;
        const char *name = location->function + strspn(location->function, "_");
        array_foreach (kind, kinds, COUNT_OF(kinds))
            if (!fnmatch(location->in_kernel ? kind->in_kernel : kind->in_library, name,
                         FNM_EXTMATCH))
                return kind;
    }
    return NULL;
}

struct explainer {
    const struct pmu_locations *locations;
    struct traits *traits; /* One for each location. */
};

static const struct traits *traits_of(struct explainer *explainer,
                                      const struct pmu_location *location)
{
    struct traits *traits = &explainer->traits[location - explainer->locations->list];
    if (!traits->is_known)
        *traits =
            (struct traits){true, !fnmatch(c_libraries, basename(location->module), FNM_EXTMATCH),
                            find_kind(location)};
    return traits;
}

/* The index of the innermost frame in the program, or else of the outermost that there is. */
static size_t find_program(struct explainer *explainer, const struct pmu_row *row)
{
    bool is_static = true; /* Then the C library is in the program, and only names tell. */
    for (size_t i = 0; i + 1 < row->depth; i++) {
        if (row->locations[i]->in_kernel)
            continue;
        const struct traits *traits = traits_of(explainer, row->locations[i]);
        if (traits->in_c_library)
            is_static = false;
        else if (!is_static || !traits->kind)
            return i;
    }
    return row->depth - 1;
}

/* The innermost name decides: a read that waits for the file's lock waits for a lock. */
static const char *name_wait(struct explainer *explainer, const struct pmu_row *row, size_t program)
{
    for (size_t i = 0; i <= program; i++) {
        const struct traits *traits = traits_of(explainer, row->locations[i]);
        if (traits->kind && (i < program || traits->in_c_library || i + 1 == row->depth))
            return traits->kind->name;
    }
    return "other";
}

int pmu_report_explain_waits(struct pmu_report *report, bool with_callers)
{
    struct explainer explainer = {&report->locations,
                                  calloc(report->locations.count + 1, sizeof(struct traits))};
    if (!explainer.traits)
        return -ENOMEM;
    array_foreach (row, report->rows, report->n_rows) {
        size_t program = find_program(&explainer, row);
        row->wait = name_wait(&explainer, row, program);
        if (!with_callers) {
            row->locations += program;
            row->depth -= program;
        }
    }
    free(explainer.traits);
    return 0;
}

void pmu_report_note_gaps(struct pmu_report *report, struct pmu_wait_gaps gaps)
{
    if (gaps.resting_seconds > 0)
        pmu_locations_note(
            &report->locations,
            "switches went unrecorded for %.3f s of this window, summed over CPUs: past %d a "
            "second on a CPU or %d on the host, or when the exporter falls behind, only part of "
            "the time is recorded. Waits that began in the gaps are left out, and those that "
            "reached into one may be cut short, so weights are too low",
            gaps.resting_seconds, PMU_SWITCHES_PER_CPU, PMU_SWITCHES_PER_HOST);
    if (gaps.age_seconds * NS_PER_SECOND < (double)report->span_ns)
        pmu_locations_note(&report->locations,
                           "recording began %.0f s ago; waits that began before are left out",
                           gaps.age_seconds);
    if (gaps.has_unwatched_cpus)
        pmu_locations_note(&report->locations,
                           "some CPUs aren't measured; waits that began on them are left out, and "
                           "those that ended on them are inexact");
}

#include "pmu/probe/failure.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

const struct pmu_paths probe_paths = {"/sys", "/proc"};

int probe_fail(struct pmuprobe_error *error, int code, const char *remedy, const char *format, ...)
{
    if (!error)
        return code;
    va_list args;
    va_start(args, format);
    vsnprintf(error->cause, sizeof(error->cause), format, args);
    va_end(args);
    snprintf(error->remedy, sizeof(error->remedy), "%s", remedy ?: "");
    error->code = code;
    return code;
}

int probe_fail_from(struct pmuprobe_error *error, int code, const struct error *cause)
{
    return probe_fail(error, code, cause->remedy, "%s", cause->text);
}

static void advise_on_permission(struct error *err)
{
    static const char filter[] = "in a container or sandbox, let seccomp allow perf_event_open";
    long level;
    if (!pmu_paranoid_level(&probe_paths, &level))
        error_remedy(err,
                     "kernel.perf_event_paranoid can't be read: user mode needs 2 or less, and "
                     "the kernel 1 or CAP_PERFMON; %s",
                     filter);
    else if (level > 2)
        error_remedy(err,
                     "kernel.perf_event_paranoid is %ld: set it to 2, which lets a thread count "
                     "its own user mode, or run as root; %s",
                     level, filter);
    else if (level == 2)
        error_remedy(err,
                     "kernel.perf_event_paranoid is 2: what happens in the kernel needs 1 or "
                     "CAP_PERFMON; %s",
                     filter);
    else
        error_remedy(err, "kernel.perf_event_paranoid is %ld, which allows it; %s", level, filter);
}

int probe_fail_problem(struct pmuprobe_error *error, const struct pmu_problem *problem)
{
    struct error cause = problem->error;
    switch (problem->reason) {
    case PMU_NO_PMU:
        return probe_fail_from(error, PMUPROBE_NO_PMU, &cause);
    case PMU_UNSUPPORTED:
        return probe_fail_from(error, PMUPROBE_UNSUPPORTED, &cause);
    case PMU_PERMISSION:
        advise_on_permission(&cause);
        return probe_fail_from(error, PMUPROBE_PERMISSION, &cause);
    case PMU_DESCRIPTORS:
        error_remedy(&cause, "each event takes a descriptor; raise the limit (ulimit -n)");
        return probe_fail_from(error, PMUPROBE_RESOURCES, &cause);
    case PMU_STARVED:
        return probe_fail_from(error, PMUPROBE_NEVER_RAN, &cause);
    default:
        return probe_fail_from(error, PMUPROBE_FAILED, &cause);
    }
}

int probe_fail_kernel(struct pmuprobe_error *error, int rc, const char *event)
{
    if (rc == -ENOMEM)
        return probe_fail_memory(error);
    struct pmu_problem problem;
    pmu_open_problem(&probe_paths, rc, event, &problem);
    return probe_fail_problem(error, &problem);
}

int probe_fail_memory(struct pmuprobe_error *error)
{
    struct error cause;
    error_no_memory(&cause);
    return probe_fail_from(error, PMUPROBE_RESOURCES, &cause);
}

int probe_fail_null(struct pmuprobe_error *error, const char *function)
{
    return probe_fail(error, PMUPROBE_MISUSE, "only `error` may be NULL", "%s was given NULL",
                      function);
}

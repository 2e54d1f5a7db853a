/* Why there is no number. */
#pragma once

#include "pmu/base/error.h"
#include "pmu/base/file.h"
#include "pmu/sample/ring.h"

enum pmu_reason {
    PMU_FINE,
    PMU_NO_PMU,
    PMU_UNSUPPORTED,
    PMU_PERMISSION,
    PMU_DESCRIPTORS,
    PMU_STARVED,
    PMU_IMPLAUSIBLE,
    PMU_PAUSED,
    PMU_STOPPED,
    PMU_ERROR,
};

const char *pmu_reason_name(enum pmu_reason reason);

/* Whether it may go away by itself or by a setting, unlike what the machine lacks. */
bool pmu_reason_may_pass(enum pmu_reason reason);

/* A remedy may be to change one of these. The program knows what users call it. */
enum pmu_setting {
    PMU_NO_SETTING,
    PMU_SETTING_CPUS,
    PMU_SETTING_CATALOG,
    PMU_SETTING_INTERVAL,
    PMU_SETTING_SLICE,
    PMU_SETTING_SPE
};

struct pmu_problem {
    enum pmu_reason reason;
    struct error error;
    enum pmu_setting setting;
};

/* Of any open group: it gets no time on the hardware; it answers no longer. */
extern const struct pmu_problem pmu_starved, pmu_reopened;

/* Stands for "it opened, but got no counter" among errnos. */
#define PMU_NEVER_RAN (-EAGAIN)

/* The reason behind the -errno of perf_event_open(). */
enum pmu_reason pmu_open_reason(int rc);

/* Reads kernel.perf_event_paranoid. False if it can't be read. */
bool pmu_paranoid_level(const struct pmu_paths *paths, long *level);

/* Describes that failure, with the remedy that fits this machine's settings. */
void pmu_open_problem(const struct pmu_paths *paths, int rc, const char *event,
                      struct pmu_problem *out);

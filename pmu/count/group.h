/* Events that the kernel schedules together. Not thread-safe. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum { PMU_GROUP_MAX = 16 };

struct pmu_group;

/* What happened between two reads. */
struct pmu_delta {
    uint64_t enabled_ns, running_ns;
    bool unbroken; /* The group was on all that time. */
    uint64_t counts[PMU_GROUP_MAX];
    unsigned resets; /* If any, nothing is known of that time, and all the rest is 0. */
};

static inline bool pmu_delta_is_whole(const struct pmu_delta *delta)
{
    return delta->unbroken && delta->running_ns == delta->enabled_ns;
}

/* The time that a delta is to stand for. A group that ran throughout is exact for its own time.
 * Others share the interval's: they are read moments apart, which a difference would magnify. More
 * than moments is the time of guests, which KVM takes off an event that excludes them. */
static inline double pmu_delta_span(const struct pmu_delta *delta, int64_t interval_ns)
{
    bool has_own_time = pmu_delta_is_whole(delta) ||
                        (delta->unbroken && (double)delta->enabled_ns < 0.99 * (double)interval_ns);
    return has_own_time ? (double)delta->enabled_ns : (double)interval_ns;
}

/* What a member would have counted in all that time; NAN, which is not zero, if it never ran. */
double pmu_delta_scale(const struct pmu_delta *delta, int member, int64_t interval_ns);

/* Opens a group, switched off or to begin at an exec; the first event leads. Returns 0 and gives
 * the caller *out, or returns -errno with the member that failed in *culprit, and keeps nothing. */
int pmu_group_open(const struct perf_event_attr *attrs, int count, pid_t pid, int cpu,
                   struct pmu_group **out, int *culprit);

void pmu_group_free(struct pmu_group *group); /* Accepts NULL. */

static inline void pmu_group_cleanup(struct pmu_group **group)
{
    pmu_group_free(*group);
}

/* The most that a member can count in a nanosecond; at first that of a core's events. A greater
 * rise shows that its register was reset. */
void pmu_group_set_ceiling(struct pmu_group *group, double per_ns);

/* Costs a system call and an interrupt on its CPU, unless it is in that state already. */
int pmu_group_switch(struct pmu_group *group, bool on);

/* Costs an interrupt only while the group is on. -ENODEV: its CPU has been offline, which
 * dissolves a group for good. A group of one shows that only in that its enabled time stops.
 * PMU_NEVER_RAN: it is pinned, and has stood still since it once got no counters. */
int pmu_group_read(struct pmu_group *group, struct pmu_delta *out);

/* What the group had counted since it was opened, when it was last read. */
void pmu_group_totals(const struct pmu_group *group, struct pmu_delta *out);

/* Reads and discards. The next delta still covers everything. */
void pmu_group_touch(const struct pmu_group *group);

int pmu_group_fd(const struct pmu_group *group, int member);

#include "pmu/count/group.h"

#include <math.h>
#include <stdlib.h>

#include "pmu/base/macros.h"
#include "pmu/count/problem.h"
#include "pmu/machine/kernel.h"

/* The fastest events add up the misses in flight: about a hundred in each cycle. */
static const double core_ceiling_per_ns = 1000;

/* After two minutes that would let a reset through. But it takes the widest core's slots over 20
 * minutes to count a quarter of a register's range, and nothing else keeps up such a rate. */
static const double quarter_range = 0x1p46, lasting_ceiling_per_ns = 50;

/* The kernel's clock may be as coarse as its tick. */
static const double tick_ns = 10e6;

struct pmu_group {
    int size;
    bool on, unbroken;
    double ceiling_per_ns;
    unsigned resets;
    uint64_t enabled_ns, running_ns;
    struct {
        int fd;
        uint64_t count;
    } members[];
};

double pmu_delta_scale(const struct pmu_delta *delta, int member, int64_t interval_ns)
{
    if (!delta->running_ns)
        return NAN;
    double stretch = pmu_delta_span(delta, interval_ns) / (double)delta->running_ns;
    return (double)delta->counts[member] * stretch;
}

int pmu_group_open(const struct perf_event_attr *attrs, int count, pid_t pid, int cpu,
                   struct pmu_group **out, int *culprit)
{
    *culprit = 0;
    struct pmu_group *group = calloc(1, sizeof(*group) + count * sizeof(group->members[0]));
    if (!group)
        return -ENOMEM;
    group->ceiling_per_ns = INFINITY; /* The kernel's own events have no register. */
    for (int i = 0; i < count; i++) {
        if (attrs[i].type != PERF_TYPE_SOFTWARE && attrs[i].type != PERF_TYPE_TRACEPOINT)
            group->ceiling_per_ns = core_ceiling_per_ns;
        struct perf_event_attr attr = attrs[i];
        attr.disabled = i == 0; /* The kernel's check of a group's size skips disabled siblings. */
        attr.read_format =
            PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
        int fd = kernel_perf_open(&attr, pid, cpu, i ? group->members[0].fd : -1);
        if (fd < 0) {
            *culprit = i;
            pmu_group_free(group);
            return fd;
        }
        group->members[group->size++].fd = fd;
    }
    group->on = attrs->enable_on_exec;
    *out = group;
    return 0;
}

void pmu_group_free(struct pmu_group *group)
{
    /* The leader goes last: without it the others would each begin to count. */
    while (group && group->size)
        kernel_perf_close(group->members[--group->size].fd);
    free(group);
}

void pmu_group_set_ceiling(struct pmu_group *group, double per_ns)
{
    group->ceiling_per_ns = per_ns;
}

int pmu_group_switch(struct pmu_group *group, bool on)
{
    if (group->on == on)
        return 0;
    int rc = kernel_perf_ioctl(group->members[0].fd,
                               on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, NULL);
    if (!rc)
        group->on = on;
    group->unbroken = false;
    return rc;
}

/* The kernel's totals never fall; if one seems to, its rise is no huge count. */
static uint64_t advance(uint64_t *last, uint64_t now)
{
    uint64_t rise = now - *last;
    *last = now;
    return rise > INT64_MAX ? 0 : rise;
}

/* Linux starts a register half way up its range, and takes differences modulo that range. So one
 * that was zeroed, as by a live migration or a suspend, seems to have counted some 2^47. Its event
 * may be gone too, until the group is next switched on. */
static int start_afresh(struct pmu_group *group, struct pmu_delta *out)
{
    *out = (struct pmu_delta){.resets = 1};
    group->resets++;
    return group->on ? pmu_group_switch(group, false) ?: pmu_group_switch(group, true) : 0;
}

int pmu_group_read(struct pmu_group *group, struct pmu_delta *out)
{
    struct {
        uint64_t size, enabled_ns, running_ns, counts[PMU_GROUP_MAX];
    } now;
    ssize_t length = kernel_perf_read(group->members[0].fd, &now, sizeof(now));
    if (length < 0)
        return (int)length;
    if (!length)
        return PMU_NEVER_RAN;
    if (length != (3 + group->size) * (ssize_t)sizeof(uint64_t))
        return -ENODEV;

    out->enabled_ns = advance(&group->enabled_ns, now.enabled_ns);
    out->running_ns = advance(&group->running_ns, now.running_ns);
    uint64_t most = 0;
    for (int i = 0; i < group->size; i++) {
        out->counts[i] = advance(&group->members[i].count, now.counts[i]);
        most = MAX(most, out->counts[i]);
    }
    double ns = (double)out->running_ns + tick_ns, ceiling = group->ceiling_per_ns * ns;
    if (group->ceiling_per_ns == core_ceiling_per_ns)
        ceiling = fmin(ceiling, fmax(quarter_range, lasting_ceiling_per_ns * ns));
    if ((double)most > ceiling)
        return start_afresh(group, out);
    out->resets = 0;
    out->unbroken = group->unbroken;
    group->unbroken = group->on;
    return 0;
}

void pmu_group_totals(const struct pmu_group *group, struct pmu_delta *out)
{
    *out = (struct pmu_delta){group->enabled_ns, group->running_ns, .resets = group->resets};
    for (int i = 0; i < group->size; i++)
        out->counts[i] = group->members[i].count;
}

void pmu_group_touch(const struct pmu_group *group)
{
    uint64_t words[3 + PMU_GROUP_MAX];
    kernel_perf_read(group->members[0].fd, words, sizeof(words));
}

int pmu_group_fd(const struct pmu_group *group, int member)
{
    return group->members[member].fd;
}

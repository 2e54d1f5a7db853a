/* Regions: any number of events over a stretch of code, on every type of core. */
#include "pmu/probe/region.h"

#include <math.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "pmu/probe/failure.h"
#include "pmu/probe/thread.h"
#include "pmu/probe/type_counters.h"

/* A visit this short to a type of core that didn't count an event is filled in from the others. */
static const double negligible_share = 0.01;

static const char all_events[] = "the region's events";

struct pmuprobe_region {
    struct probe_thread thread;
    struct probe_selection selection;
    struct probe_type_counters types[PMU_MAX_CORE_TYPES];
    bool on, has_run, is_listed;
    LIST_ENTRY(pmuprobe_region) link;
};

/* Those of all threads, as any may close one. */
static LIST_HEAD(, pmuprobe_region) regions;
static pthread_mutex_t regions_lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local int running_here; /* Or more, after a fork or another thread's closing one. */

static void lock_regions(void)
{
    pthread_mutex_lock(&regions_lock);
}

static void unlock_regions(void)
{
    pthread_mutex_unlock(&regions_lock);
}

__attribute__((constructor)) static void lock_regions_at_forks(void)
{
    pthread_atfork(lock_regions, unlock_regions, unlock_regions);
}

/* One that fails stays pinned, which gives no wrong count. */
static void unpin(struct pmuprobe_region *region)
{
    array_foreach (type, region->types, region->selection.n_types)
        probe_type_unpin(type, region->on);
}

static void count_running(struct pmuprobe_region *region)
{
    running_here += region->on;
}

static void visit_own_regions(void (*visit)(struct pmuprobe_region *region))
{
    lock_regions();
    for (struct pmuprobe_region *each = LIST_FIRST(&regions); each; each = LIST_NEXT(each, link))
        if (!probe_thread_check(&each->thread, &(struct error){0}))
            visit(each);
    unlock_regions();
}

void probe_unpin_regions(void)
{
    visit_own_regions(unpin);
}

static bool runs_another(void)
{
    if (running_here) {
        running_here = 0;
        visit_own_regions(count_running);
    }
    return running_here;
}

static int require_an_event(const struct pmuprobe_region *region, struct error *err)
{
    const struct probe_selection *selection = &region->selection;
    for (size_t i = 0; i < selection->count; i++) {
        int types = probe_counts_everywhere(selection, i) ? 1 : selection->n_types;
        for (int type = 0; type < types; type++)
            if (!probe_type_check(&region->types[type], i, err))
                return 0;
    }
    return probe_type_check(&region->types[0], 0, err);
}

static int set_up(struct pmuprobe_region *region, const char *const *names, size_t count,
                  struct error *err)
{
    if (!count)
        return probe_fail(err, PMUPROBE_MISUSE, "name at least one", "a region needs events");
    int rc = probe_thread_init(&region->thread, err);
    rc = rc ?: probe_selection_load(&region->selection, names, count, err);
    int n_types = region->selection.n_types;
    for (int type = 0; !rc && type < n_types; type++)
        rc = probe_type_open(&region->types[type], &region->selection, type, err);
    rc = rc ?: require_an_event(region, err);
    for (int type = 0; !rc && n_types > 1 && type < n_types; type++)
        rc = probe_check_kernel(err, probe_type_open_clocks(&region->types[type]), all_events);
    return rc;
}

int pmuprobe_region_open(const char *const *names, size_t count, struct pmuprobe_region **region,
                         struct pmuprobe_error *error)
{
    if (!names || !region)
        return probe_refuse_null(__func__, error);
    struct error err;
    struct pmuprobe_region *made = calloc(1, sizeof(*made));
    int rc = made ? set_up(made, names, count, &err) : probe_fail_memory(&err);
    if (rc < 0) {
        pmuprobe_region_close(made);
        return probe_result(rc, &err, error);
    }
    lock_regions();
    LIST_INSERT_HEAD(&regions, made, link);
    unlock_regions();
    made->is_listed = true;
    *region = made;
    return 0;
}

void pmuprobe_region_close(struct pmuprobe_region *region)
{
    if (!region)
        return;
    if (region->is_listed) {
        lock_regions();
        LIST_REMOVE(region, link);
        unlock_regions();
    }
    for (int type = 0; type < region->selection.n_types; type++)
        probe_type_free(&region->types[type]);
    probe_selection_free(&region->selection);
    free(region);
}

/* Takes a step for each type of core, until one fails. */
static int for_each_type(struct pmuprobe_region *region,
                         int (*step)(struct probe_type_counters *, bool), bool argument)
{
    int rc = 0;
    for (int type = 0; !rc && type < region->selection.n_types; type++)
        rc = step(&region->types[type], argument);
    return rc;
}

static int update(struct pmuprobe_region *region, struct error *err)
{
    int rc = for_each_type(region, probe_type_read_clocks, true);
    for (int type = 0; !rc && type < region->selection.n_types; type++)
        rc = probe_type_read_groups(&region->types[type]);
    return probe_check_kernel(err, rc, all_events);
}

int pmuprobe_region_start(struct pmuprobe_region *region, struct pmuprobe_error *error)
{
    if (!region)
        return probe_refuse_null(__func__, error);
    struct error err;
    int rc = probe_thread_check(&region->thread, &err);
    if (rc < 0 || region->on)
        return probe_result(rc, &err, error);
    if (runs_another())
        probe_unpin_regions();
    rc = for_each_type(region, probe_type_read_clocks, false);
    rc = rc ?: for_each_type(region, probe_type_switch, true);
    if (rc < 0) {
        for_each_type(region, probe_type_switch, false);
        return probe_result(probe_check_kernel(&err, rc, all_events), &err, error);
    }
    region->on = region->has_run = true;
    running_here++;
    return 0;
}

int pmuprobe_region_stop(struct pmuprobe_region *region, struct pmuprobe_error *error)
{
    if (!region)
        return probe_refuse_null(__func__, error);
    struct error err;
    int rc = probe_thread_check(&region->thread, &err);
    if (!rc && region->on) {
        rc = for_each_type(region, probe_type_switch, false);
        rc = probe_check_kernel(&err, rc, all_events) ?: update(region, &err);
        region->on = rc < 0;
        running_here -= !region->on;
    }
    return probe_result(rc, &err, error);
}

int pmuprobe_region_reset(struct pmuprobe_region *region, struct pmuprobe_error *error)
{
    if (!region)
        return probe_refuse_null(__func__, error);
    struct error err;
    int rc = probe_thread_check(&region->thread, &err);
    if (!rc && region->on) /* A stop has read all that there is. */
        rc = update(region, &err);
    if (rc < 0)
        return probe_result(rc, &err, error);
    array_foreach (type, region->types, region->selection.n_types) {
        /* One that lost its counters stands still until it is switched on anew. */
        array_foreach (group, type->groups, type->plan.n_groups)
            if (group->has_gap)
                probe_type_unpin(type, region->on);
        probe_type_reset(type);
    }
    region->has_run = region->on;
    return 0;
}

/* The share of the region that the thread spent on a type of core. Without clocks, the first has
 * all. */
static double share_of(const struct pmuprobe_region *region, int type)
{
    uint64_t all = 0;
    for (int i = 0; i < region->selection.n_types; i++)
        all += region->types[i].thread_ns;
    return all ? (double)region->types[type].thread_ns / (double)all : type == 0;
}

/* The types of core differ in rate, so each is scaled to the time that the thread spent on it. */
static int add_up_types(struct pmuprobe_region *region, size_t index, struct probe_estimate *sum,
                        struct error *err)
{
    double missed = 0;
    for (int type = 0; type < region->selection.n_types; type++) {
        double share = share_of(region, type);
        if (share == 0)
            continue;
        struct probe_estimate part;
        int rc = probe_type_estimate(&region->types[type], index, share, &part, err);
        if (!rc) {
            sum->count += part.count;
            sum->coverage += share * part.coverage;
        } else if (share == 1) {
            return rc;
        } else if ((missed += share) > negligible_share) {
            error_remedy(err, "pin the thread to one type of core");
            return error_prefix(err, rc, "the thread spent %.0f%% of the region on %s", 100 * share,
                                region->selection.types[type].core.device.name);
        }
    }
    sum->count /= 1 - missed;
    return 0;
}

static int estimate(struct pmuprobe_region *region, size_t index, struct probe_estimate *out,
                    struct error *err)
{
    if (index >= region->selection.count)
        return probe_fail(err, PMUPROBE_MISUSE, "events are numbered from 0, as they were named",
                          "there is no event %zu in a region of %zu", index,
                          region->selection.count);
    if (!region->has_run)
        return probe_fail(err, PMUPROBE_NEVER_RAN, "call pmuprobe_region_start() first",
                          "the region has not run since it was opened or reset");
    if (region->on) {
        int rc = probe_thread_check(&region->thread, err) ?: update(region, err);
        if (rc < 0)
            return rc;
    }
    if (region->selection.n_types == 1 || probe_counts_everywhere(&region->selection, index))
        return probe_type_estimate(&region->types[0], index, 1, out, err);
    return add_up_types(region, index, out, err);
}

int pmuprobe_region_read(struct pmuprobe_region *region, size_t index, struct pmuprobe_value *value,
                         struct pmuprobe_error *error)
{
    if (!region || !value)
        return probe_refuse_null(__func__, error);
    struct error err;
    struct probe_estimate found = {0};
    int rc = estimate(region, index, &found, &err);
    if (rc < 0)
        return probe_result(rc, &err, error);
    /* A difference of two estimates can come out below zero. */
    double count = fmax(round(found.count), 0);
    *value = (struct pmuprobe_value){count < 0x1p64 ? (uint64_t)count : UINT64_MAX,
                                     fmin(found.coverage, 1)};
    return 0;
}

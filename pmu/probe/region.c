#include <math.h>
#include <stdlib.h>

#include "pmu/probe/failure.h"
#include "pmu/probe/owner.h"
#include "pmu/probe/residence.h"
#include "pmu/probe/track.h"

/* A visit this short to a type of core that didn't count an event is filled in from the others. */
static const double negligible_share = 0.01;

struct pmuprobe_region {
    struct probe_owner owner;
    struct probe_selection selection;
    struct probe_track tracks[PMU_MAX_CORE_TYPES];
    struct probe_residence residence;
    bool on, has_run;
};

static int result(int rc, struct pmuprobe_error *error)
{
    return rc < 0 ? probe_fail_kernel(error, rc, "the region's events") : 0;
}

static int require_an_event(const struct pmuprobe_region *region, struct pmuprobe_error *error)
{
    const struct probe_selection *selection = &region->selection;
    for (size_t i = 0; i < selection->count; i++) {
        int types = probe_counts_everywhere(selection, i) ? 1 : selection->n_types;
        for (int type = 0; type < types; type++)
            if (!probe_track_check(&region->tracks[type], i, NULL))
                return 0;
    }
    return probe_track_check(&region->tracks[0], 0, error);
}

static int set_up(struct pmuprobe_region *region, const char *const *names, size_t count,
                  struct pmuprobe_error *error)
{
    int rc = probe_owner_claim(&region->owner, error)
                 ?: probe_selection_load(&region->selection, names, count, error);
    for (int type = 0; !rc && type < region->selection.n_types; type++)
        rc = probe_track_open(&region->tracks[type], &region->selection, type, error);
    rc = rc ?: require_an_event(region, error);
    return rc ?: result(probe_residence_open(&region->residence, &region->selection), error);
}

int pmuprobe_region_open(const char *const *names, size_t count, struct pmuprobe_region **region,
                         struct pmuprobe_error *error)
{
    if (!names || !region)
        return probe_fail_null(error, __func__);
    if (!count)
        return probe_fail(error, PMUPROBE_MISUSE, "name at least one", "a region needs events");
    struct pmuprobe_region *made = calloc(1, sizeof(*made));
    if (!made)
        return probe_fail_memory(error);
    int rc = set_up(made, names, count, error);
    if (rc < 0)
        pmuprobe_region_close(made);
    else
        *region = made;
    return rc;
}

void pmuprobe_region_close(struct pmuprobe_region *region)
{
    if (!region)
        return;
    probe_residence_free(&region->residence);
    for (int type = 0; type < region->selection.n_types; type++)
        probe_track_free(&region->tracks[type]);
    probe_selection_free(&region->selection);
    free(region);
}

static int switch_tracks(struct pmuprobe_region *region, bool on)
{
    int rc = 0;
    for (int type = 0; !rc && type < region->selection.n_types; type++)
        rc = probe_track_switch(&region->tracks[type], on);
    return rc;
}

static int update(struct pmuprobe_region *region)
{
    int rc = probe_residence_update(&region->residence, true);
    for (int type = 0; !rc && type < region->selection.n_types; type++)
        rc = probe_track_update(&region->tracks[type]);
    return rc;
}

int pmuprobe_region_start(struct pmuprobe_region *region, struct pmuprobe_error *error)
{
    int rc = region ? probe_owner_check(&region->owner, error) : probe_fail_null(error, __func__);
    if (!region || rc < 0 || region->on)
        return rc;
    rc = probe_residence_update(&region->residence, false) ?: switch_tracks(region, true);
    if (rc < 0) {
        switch_tracks(region, false);
        return result(rc, error);
    }
    region->on = region->has_run = true;
    return 0;
}

int pmuprobe_region_stop(struct pmuprobe_region *region, struct pmuprobe_error *error)
{
    int rc = region ? probe_owner_check(&region->owner, error) : probe_fail_null(error, __func__);
    if (!region || rc < 0 || !region->on)
        return rc;
    rc = switch_tracks(region, false) ?: update(region);
    region->on = rc < 0;
    return result(rc, error);
}

int pmuprobe_region_reset(struct pmuprobe_region *region, struct pmuprobe_error *error)
{
    if (!region)
        return probe_fail_null(error, __func__);
    int rc = probe_owner_check(&region->owner, error) ?: result(update(region), error);
    if (rc < 0)
        return rc;
    probe_residence_reset(&region->residence);
    for (int type = 0; type < region->selection.n_types; type++)
        probe_track_reset(&region->tracks[type]);
    region->has_run = region->on;
    return 0;
}

/* Each type of core is scaled to the time that the thread spent on it: their rates differ. */
static int add_up_types(struct pmuprobe_region *region, size_t index, struct probe_estimate *sum,
                        struct pmuprobe_error *error)
{
    double missed = 0;
    for (int type = 0; type < region->selection.n_types; type++) {
        double share = probe_residence_share(&region->residence, type);
        if (share == 0)
            continue;
        struct probe_estimate part;
        struct pmuprobe_error why;
        if (!probe_track_estimate(&region->tracks[type], index, share, &part, &why)) {
            sum->count += part.count;
            sum->coverage += share * part.coverage;
        } else if (share == 1) {
            return probe_fail(error, why.code, why.remedy, "%s", why.cause);
        } else if ((missed += share) > negligible_share) {
            return probe_fail(error, why.code, "pin the thread to one type of core",
                              "the thread spent %.0f%% of the region on %s: %s", 100 * share,
                              region->selection.types[type].core.device.name, why.cause);
        }
    }
    sum->count /= 1 - missed;
    return 0;
}

static int estimate(struct pmuprobe_region *region, size_t index, struct probe_estimate *out,
                    struct pmuprobe_error *error)
{
    if (!region->has_run)
        return probe_fail(error, PMUPROBE_NEVER_RAN, "call pmuprobe_region_start() first",
                          "the region has not run since it was opened or reset");
    if (probe_counts_everywhere(&region->selection, index))
        return probe_track_estimate(&region->tracks[0], index, 1, out, error);
    return add_up_types(region, index, out, error);
}

int pmuprobe_region_read(struct pmuprobe_region *region, size_t index, struct pmuprobe_value *value,
                         struct pmuprobe_error *error)
{
    if (!region || !value)
        return probe_fail_null(error, __func__);
    if (index >= region->selection.count)
        return probe_fail(error, PMUPROBE_MISUSE, "events are numbered from 0, as they were named",
                          "there is no event %zu in a region of %zu", index,
                          region->selection.count);
    int rc = 0;
    if (region->on)
        rc = probe_owner_check(&region->owner, error) ?: result(update(region), error);
    struct probe_estimate found = {0};
    rc = rc ?: estimate(region, index, &found, error);
    if (rc < 0)
        return rc;
    /* A difference of two estimates can come out below zero. */
    double count = fmax(round(found.count), 0);
    *value = (struct pmuprobe_value){count < 0x1p64 ? (uint64_t)count : UINT64_MAX,
                                     fmin(found.coverage, 1)};
    return 0;
}

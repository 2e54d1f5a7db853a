/* One event's stacks over a stretch of time, with their names.
 *
 * A minute, a stored file and what a reply is made of are all profiles, and one function moves
 * samples between them: it selects, drops the detail that isn't wanted, and fits them to other
 * steps of time. In these stacks, the `module` of a frame or of an access's place is the id of a
 * location, and `cgroup` that of a text. */
#pragma once

#include "pmu/profile/store.h"
#include "pmu/report/dictionary.h"

enum { PMU_MAX_STEPS = 1000 };

struct pmu_profile {
    int event;
    struct pmu_range range; /* In Unix seconds. */
    int64_t step_seconds;
    int n_steps;
    size_t limit; /* The most bytes of each list of stacks. */
    struct pmu_dictionary names;

    /* Every sample. Of an event that `has_unwound` they have one frame, and `unwound` has the part
     * of them whose callers are known, scaled up to each process's weight. */
    struct pmu_stacks stacks, unwound;
    struct pmu_coverage *coverage; /* For each step. */
};

/* The range must be a whole number of steps, at most PMU_MAX_STEPS. False if memory is short; it
 * must be freed either way. */
bool pmu_profile_init(struct pmu_profile *profile, int event, struct pmu_range range,
                      int64_t step_seconds, size_t limit);
void pmu_profile_free(struct pmu_profile *profile);

/* Which samples are wanted. Each filter that has values must match. */
struct pmu_filters {
    struct pmu_filter processes;        /* Names or process ids. */
    struct pmu_filter threads;          /* Names. */
    struct pmu_filter cgroups;          /* Paths, each with all below it. */
    struct pmu_filter containers, pods; /* The beginnings of their ids. */
    uint32_t sources;                   /* A bit for each. */
    bool hide_cpus;                     /* See struct pmu_selection. */
};

/* What is kept of them. */
struct pmu_detail {
    int max_depth;
    enum { PMU_FUNCTIONS, PMU_LINES, PMU_ADDRESSES } code;
    bool processes, cgroups, threads, pids;
    unsigned access_parts;
};

#define PMU_ALL_DETAIL                                                                             \
    ((struct pmu_detail){PMU_MAX_DEPTH, PMU_ADDRESSES, true, true, true, true, PMU_WHOLE_ACCESS})

/* Finds a stack's cgroup. */
struct pmu_cgroup_search {
    struct pmu_cgroup (*find)(void *context, uint64_t id);
    void *context;
    const struct pmu_filters *filters;
    uint64_t last_id; /* Stacks of one cgroup come in runs. */
    bool has_last, is_last_wanted;
};

/* The search must outlive the selection. */
struct pmu_selection pmu_make_selection(struct pmu_cgroup_search *search, struct pmu_detail detail);

/* Adds the samples that `part` has in `range`, which must be within the profile's. The part is
 * taken to begin at `date`. False if memory is short. */
bool pmu_profile_add(struct pmu_profile *profile, const struct pmu_profile *part, int64_t date,
                     struct pmu_range range, const struct pmu_filters *filters,
                     struct pmu_detail detail);

/* Thins the lists to those sizes, as pmu_stacks_thin() does, and counts what that has lost. */
bool pmu_profile_thin(struct pmu_profile *profile, size_t stack_bytes, size_t unwound_bytes,
                      struct pmu_sample_counts *counts);

static inline struct pmu_range pmu_range_overlap(struct pmu_range a, struct pmu_range b)
{
    return (struct pmu_range){MAX(a.from, b.from), MIN(a.until, b.until)};
}

static inline int64_t pmu_range_seconds(struct pmu_range range)
{
    return MAX(range.until - range.from, 0);
}

/* One event's samples that have no names yet, second by second, for up to five minutes. Not
 * thread-safe. */
#pragma once

#include "pmu/base/macros.h"
#include "pmu/profile/stacks.h"

enum { PMU_STORE_SECONDS = 300 };

/* Whole seconds, up to but without `until`. */
struct pmu_range {
    int64_t from, until;
};

/* How well a stretch of time was recorded. Each amount adds up over time. */
enum pmu_coverage_kind {
    PMU_RECORDED,  /* Seconds. */
    PMU_LOST,      /* Samples. */
    PMU_THROTTLED, /* Stops of the timer. */
    PMU_RESTING,   /* Seconds in which switches went unrecorded, summed over CPUs. */
    PMU_UNWATCHED, /* Seconds in which switches were recorded on some CPUs only. */
    PMU_BEGAN,     /* Times that the recording of switches began. */
    PMU_COVERAGE_KINDS
};

struct pmu_coverage {
    double of[PMU_COVERAGE_KINDS];
};

/* Start from {.second_limit = BYTES}. */
struct pmu_store {
    size_t second_limit;
    int64_t phase_ns; /* Added to a time, so that these seconds begin when the date's do. */
    int64_t newest_ns;
    int64_t first_second; /* Earlier ones have been given up, and take no more samples. */
    struct pmu_second {
        int64_t number;
        struct pmu_stacks stacks;
        struct pmu_coverage coverage;
    } seconds[PMU_STORE_SECONDS + 1];
};

static inline int64_t pmu_store_second(const struct pmu_store *store, int64_t time_ns)
{
    return (time_ns + store->phase_ns) / NS_PER_SECOND;
}

static inline int64_t pmu_store_start_ns(const struct pmu_store *store, int64_t second)
{
    return second * NS_PER_SECOND - store->phase_ns;
}

/* The second that holds `end_ns`, and that many before it. */
static inline struct pmu_range pmu_last_seconds(const struct pmu_store *store, int64_t end_ns,
                                                int64_t seconds)
{
    int64_t last = pmu_store_second(store, end_ns);
    return (struct pmu_range){last - seconds, last + 1};
}

/* The values of which one must match. Without any, everything does. */
struct pmu_filter {
    size_t count;
    const char *values[16];
};

/* What to take out of a store. */
struct pmu_selection {
    struct pmu_range range;
    const struct pmu_filter *processes; /* Names or process ids. May be NULL. */
    int max_depth;
    bool keep_cgroups, keep_threads, keep_pids;
    bool hide_cpus; /* Names end at a "/", and no id selects a process with such a name. */
    /* Unless it is NULL, only the cgroups for which this is true. */
    bool (*has_cgroup)(void *context, uint64_t id);
    void *context;
    const struct pmu_filter *threads; /* Names. May be NULL. */
    uint32_t sources;                 /* A bit for each that is wanted; 0 for all. */
    unsigned access_parts;            /* Those that are kept. */
    bool keep_times; /* Each second of the range is a step. Otherwise all of it is one. */
};

/* Copies a stack if it is selected. What the selection doesn't tell apart is left out, so that more
 * stacks merge. */
bool pmu_selection_copy(const struct pmu_selection *selection, const struct pmu_stack *stack,
                        struct pmu_whole_stack *copy);

/* Adds a sample that was drawn at random. They may come in any order.
 * What is dropped is added to `counts`. */
void pmu_store_add(struct pmu_store *store, int64_t time_ns, const struct pmu_stack *stack,
                   struct pmu_sample_counts *counts);

/* Divides an exact weight evenly over a stretch of time. Its samples count at the end. */
void pmu_store_spread(struct pmu_store *store, int64_t start_ns, int64_t end_ns,
                      const struct pmu_stack *stack);

/* Remembers that samples of about that time never arrived. */
void pmu_store_add_loss(struct pmu_store *store, int64_t time_ns, uint64_t samples);

void pmu_store_add_throttle(struct pmu_store *store, int64_t time_ns);

/* Adds `rate` for each second of a stretch of time. */
void pmu_store_cover(struct pmu_store *store, enum pmu_coverage_kind kind, int64_t start_ns,
                     int64_t end_ns, double rate);

struct pmu_coverage pmu_store_coverage(const struct pmu_store *store, struct pmu_range range);

/* Adds the selected stacks to `out`, within `limit` bytes. Returns the number of their samples, or
 * -ENOMEM. */
int64_t pmu_store_select(const struct pmu_store *store, const struct pmu_selection *selection,
                         struct pmu_stacks *out, size_t limit);

/* Gives up the seconds before that one. */
void pmu_store_expire(struct pmu_store *store, int64_t first_second);

/* A part of the profile, named, grouped and ranked. All its names are raw text from outside. */
#pragma once

#include "pmu/profile/locations.h"

enum pmu_view {
    PMU_BY_FUNCTION,
    PMU_BY_LINE,
    PMU_BY_ADDRESS,
    PMU_BY_PROCESS,
    PMU_BY_CGROUP,
    PMU_BY_THREAD
};

struct pmu_query {
    int event;
    enum pmu_view view;
    int seconds;
    struct pmu_filter processes; /* Names or process ids. */
    struct pmu_filter threads;   /* Names. */
    struct pmu_filter cgroups;   /* Paths, each with all below it. */
    struct pmu_filter functions; /* Anywhere in a stack. */
    bool with_callers;
    bool pool_unnamed;   /* One row for all of a module's code without symbols. */
    bool hide_cpus;      /* See struct pmu_selection. */
    bool keep_builds;    /* Files with one path and different build ids don't share rows. */
    int64_t deadline_ns; /* What has no name by then goes without. */
};

struct pmu_row {
    double weight; /* Milliseconds, cycles or misses. */
    uint64_t samples;
    const char *process, *cgroup;          /* One of them is NULL. */
    size_t depth;                          /* 0 by process, thread and cgroup. */
    const struct pmu_location **locations; /* Innermost first. */
    const char *thread;                    /* NULL unless by thread. */
    const char *wait; /* "lock", "io", "sleep" or "other" for frames of PMU_OFF_CPU; else NULL. */
};

/* The callers or the callees of a query's functions, heaviest first. */
struct pmu_neighbours {
    size_t count;
    struct pmu_neighbour {
        const char *function;
        double weight;
    } * items;
};

/* Start from {0}. */
struct pmu_report {
    uint64_t samples;
    double weight;
    double age_seconds; /* Since the end of its window. */
    size_t n_rows;
    struct pmu_row *rows; /* Heaviest first. */

    struct pmu_locations locations;
    struct pmu_stacks stacks;
    const struct pmu_location **chains;
    struct pmu_neighbours callers, callees;
    int64_t start_date_ns, span_ns; /* Of its window; the first by CLOCK_REALTIME. */
};

/* Waits for symbols; those it can't get leave a note in report->locations. Returns 0 or -ENOMEM,
 * and either way the caller frees the report. */
int pmu_report_make(struct pmu_report *report, const struct pmu_query *query,
                    struct pmu_profiler *profiler, struct pmu_symbolizer *symbolizer);

void pmu_report_free(struct pmu_report *report);

/* A part of the profile, named, grouped and ranked. All its names are raw text from outside. */
#pragma once

#include "pmu/report/history.h"
#include "pmu/sample/latency.h"

enum pmu_view {
    PMU_BY_FUNCTION,
    PMU_BY_LINE,
    PMU_BY_ADDRESS,
    PMU_BY_PROCESS,
    PMU_BY_CGROUP,
    PMU_BY_THREAD,
    PMU_BY_SOURCE,
    PMU_BY_DATA,
    PMU_BY_PLACEMENT,
    PMU_BY_CACHE_LINE, /* And by offset, thread, data and line of code: see contention.h. */
};

/* What two ranges are compared by: weight in a recorded second, weight, or its share. */
enum pmu_basis { PMU_RATE, PMU_TOTAL, PMU_SHARE };

struct pmu_query {
    int event;
    enum pmu_view view;
    struct pmu_period period;
    struct pmu_filters filters;
    struct pmu_filter functions; /* Anywhere in a stack. */
    struct pmu_filter data;      /* Names, with or without the field. */
    struct pmu_range base; /* To compare with. One that is 0 follows from the period's length. */
    enum pmu_basis measure;
    bool with_callers, with_origins;
    bool charges_program; /* A row is its innermost frame that no library or runtime has. */
    bool splits_inlined;  /* By function, one that was inlined has a row of its own. */
    bool pool_unnamed;    /* One row for all of a module's code without symbols. */
    bool keep_builds;     /* Files with one path and different build ids don't share rows. */
    int64_t deadline_ns;  /* What has no name by then goes without. */
};

static inline bool pmu_query_compares(const struct pmu_query *query)
{
    return query->base.from || query->base.until;
}

struct pmu_change {
    enum { PMU_UNCLEAR, PMU_CHANGED, PMU_NEW } verdict;
    double ratio; /* Such as -0.75, if it has changed. */
    double size;  /* In the query's measure, and positive. */
};

/* How some loads waited. */
struct pmu_waiting {
    float loads, by_source[PMU_SOURCES]; /* The second is in cycles, as their weight is. */
};

struct pmu_row {
    double weight; /* Milliseconds, cycles or misses. */
    uint64_t samples;
    const char *process, *cgroup;          /* At most one of them is set. */
    size_t depth;                          /* 0 unless it is of code, or of data that code names. */
    const struct pmu_location **locations; /* Innermost first. */
    const char *thread;                    /* NULL unless by thread. */
    const char *in_cluster;                /* Of the cgroup; may be NULL. */
    const char *wait; /* "lock", "io", "sleep" or "other" for frames of PMU_OFF_CPU; else NULL. */
    double variance, base_weight, base_variance;
    struct pmu_change change;

    const struct pmu_location *data; /* NULL unless by data or cache line. */
    struct {
        uint64_t line;
        uint32_t tid;
        uint16_t cpu_node, data_node;
        uint8_t source, offset;
        bool is_written;
    } access; /* The parts that the view tells apart, as a struct pmu_access has them. */
    struct pmu_waiting waiting;
};

/* The callers or the callees of a query's functions, heaviest first. */
struct pmu_neighbours {
    size_t count;
    struct pmu_neighbour {
        const char *function;
        double weight;
    } * items;
};

enum { PMU_MAX_NOTES = 8 };

/* Start from {0}. */
struct pmu_report {
    uint64_t samples;
    double weight;
    struct pmu_window window;
    size_t n_rows;
    struct pmu_row *rows; /* Heaviest first, or by the size of their change. */
    size_t n_notes;
    const char *notes[PMU_MAX_NOTES]; /* What is missing, why, and the remedy. */
    struct pmu_coverage coverage;
    struct pmu_neighbours callers, callees;

    struct pmu_report *base; /* NULL unless it compares. Its rows have joined these. */
    struct pmu_change change;

    struct pmu_waiting waiting;
    struct pmu_profile profile;
    const struct pmu_location **chains;
};

/* Waits for symbols; those it can't get leave a note. Returns 0, -ENOMEM, or -ETIME if the range
 * can't be read by the deadline. Either way the caller frees the report. */
int pmu_report_make(struct pmu_report *report, const struct pmu_query *query,
                    struct pmu_history *history);

/* Fills in the profile of a report that has its window, with the coverage and its notes. */
int pmu_report_read(struct pmu_report *report, const struct pmu_query *query,
                    struct pmu_history *history, int64_t step_seconds, struct pmu_detail detail);

/* Adds a note, unless there are too many already or it is among them. */
void pmu_report_note(struct pmu_report *report, const char *format, ...) PRINTF(2, 3);

void pmu_report_free(struct pmu_report *report);

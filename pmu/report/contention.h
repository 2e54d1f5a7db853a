/* The cache lines that cores fight over, each with its offsets and a verdict.
 *
 * A verdict needs all parties, so filters choose lines and never narrow one: a line is listed if
 * any of its samples matches, and its share is that of the matching samples. */
#pragma once

#include "pmu/report/report.h"
#include "pmu/sample/sharing.h"

enum { PMU_OFFSET_THREADS = 8 };

/* One line of code at one offset. */
struct pmu_line_offset {
    const struct pmu_row *row; /* Its heaviest. */
    double weight;
    uint64_t samples;
    bool is_written;
    size_t n_threads, n_names;
    const char *names[PMU_OFFSET_THREADS]; /* Of its threads, each once. */
};

struct pmu_contended_line {
    const struct pmu_row *row; /* Its heaviest. */
    double ratio, weight, loads;
    uint64_t samples;
    enum pmu_sharing verdict;
    size_t n_offsets;
    struct pmu_line_offset *offsets; /* In their order. */
};

/* Start from {0}. */
struct pmu_contention {
    struct pmu_report report; /* Of all samples. */
    size_t n_lines;
    struct pmu_contended_line *lines; /* Worst first. */
    struct pmu_line_offset *offsets;
};

/* The query is of PMU_CONTENTION, by PMU_BY_CACHE_LINE. Returns as pmu_report_make() does. */
int pmu_contention_make(struct pmu_contention *contention, const struct pmu_query *query,
                        struct pmu_history *history);

void pmu_contention_free(struct pmu_contention *contention);

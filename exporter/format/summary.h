/* The parts of the summary. */
#pragma once

#include "exporter/format/format.h"

/* A line of its tables: the host, a node, a CPU or a cgroup. */
struct summary_row {
    char name[16];
    const struct scope *scope;
    struct pmu_latency_source latency;
    double socket_rates[SOCKET_COUNTERS];
};

struct summary {
    const struct member *members;
    const struct view *view;
    struct summary_row *rows; /* The first is the host. */
    int n_rows;
};

/* It shows a member of a family (a counter as its rate), or else a percentile of latency. */
struct summary_column {
    const char *title, *unit, *member;
    bool as_percent;
    int percentile;
};

/* `member` is the column's, or NULL for a percentile. Writes "-" for no figure. */
void summary_cell(char text[16], const struct summary_column *column, const struct member *member,
                  const struct summary_row *row);

void summary_tables(const struct summary *summary, struct buffer *out);
void summary_sockets(const struct summary *summary, const struct snapshot *snapshot,
                     struct buffer *out);
void summary_topdown(const struct summary *summary, struct buffer *out);
void summary_diagnosis(const struct summary *summary, const struct snapshot *snapshot,
                       struct buffer *out);
void summary_metrics(const struct summary *summary, const struct snapshot *snapshot,
                     struct buffer *out);
void summary_stalls(const struct summary *summary, struct buffer *out);
void summary_problems(const struct status *status, uint32_t collectors, struct buffer *out);

/* Returns whether it shows an error. */
bool summary_cgroups(const struct snapshot *snapshot, struct buffer *out);

/* Begins a line beneath a row, for those of its figures that are noisy. Returns whether any is. */
bool summary_errors(const struct summary_row *row, const struct member *const *members, int count,
                    struct buffer *out);

/* Writes an error ratio such as +-12%. Returns whether the row has that figure, and it is noisy. */
bool summary_error(char text[16], const struct summary_row *row, const struct member *member);

/* Writes a number such as 12.3M. */
void summary_rate(char text[16], double rate);

#include "pmu/report/contention.h"

#include <stdlib.h>

/* Of the many lines that several cores read, a few are sampled more than once by chance. The share
 * is that of perf c2c. */
static const double least_ratio = 0.001;
enum { FEWEST_SAMPLES = 5 };

static int compare_code(const struct pmu_row *left, const struct pmu_row *right)
{
    const struct pmu_location *a = left->locations[0], *b = right->locations[0];
    return strcmp(a->function ?: "", b->function ?: "")
               ?: COMPARE(a->line, b->line) ?: strcmp(a->module, b->module);
}

static int compare_offsets(const struct pmu_row *a, const struct pmu_row *b)
{
    return COMPARE(a->access.line, b->access.line) ?: a->access.offset - b->access.offset;
}

static int by_thread(const void *left, const void *right)
{
    const struct pmu_row *a = left, *b = right;
    return compare_offsets(a, b) ?: COMPARE(a->access.tid, b->access.tid);
}

static int by_code(const void *left, const void *right)
{
    const struct pmu_row *a = left, *b = right;
    return compare_offsets(a, b) ?: compare_code(a, b) ?: COMPARE(a->access.tid, b->access.tid);
}

/* Each CPU has its own period, so a thread's share of the samples is not its share of the loads. */
static double samples_a_load(const struct pmu_row *rows, size_t count)
{
    double samples = 0, loads = 0;
    array_foreach (row, rows, count) {
        if (row->waiting.loads > 0) {
            samples += (double)row->samples;
            loads += row->waiting.loads;
        }
    }
    return loads > 0 ? samples / loads : 0;
}

/* The rows are of one line, by thread. A store has no weight, and counts as sampled. */
static enum pmu_sharing judge(const struct pmu_row *rows, size_t count)
{
    struct pmu_offset_use uses[PMU_CACHE_LINE_BYTES] = {0};
    double of_thread = 0, scale = samples_a_load(rows, count);
    array_foreach (row, rows, count) {
        struct pmu_offset_use *use = &uses[row->access.offset];
        double samples = row->waiting.loads > 0 ? scale * row->waiting.loads : (double)row->samples;
        of_thread = (row > rows && !by_thread(row - 1, row) ? of_thread : 0) + samples;
        use->samples += samples;
        use->is_written |= row->access.is_written;
        if (of_thread > use->of_thread) {
            use->of_thread = of_thread;
            use->thread = row->access.tid;
        }
    }
    return pmu_sharing_judge(uses);
}

static void add_to_offset(struct pmu_line_offset *offset, const struct pmu_row *row)
{
    offset->n_threads += !offset->row || row[-1].access.tid != row->access.tid;
    offset->row = offset->row && offset->row->weight >= row->weight ? offset->row : row;
    offset->weight += row->weight;
    offset->samples += row->samples;
    offset->is_written |= row->access.is_written;
    array_foreach (name, offset->names, offset->n_names)
        if (strcmp(*name, row->thread) == 0)
            return;
    if (offset->n_names < PMU_OFFSET_THREADS)
        offset->names[offset->n_names++] = row->thread;
}

static struct pmu_contended_line make_line(struct pmu_row *rows, size_t count,
                                           struct pmu_line_offset *offsets)
{
    struct pmu_contended_line line = {rows, .verdict = judge(rows, count), .offsets = offsets};
    qsort(rows, count, sizeof(*rows), by_code);
    array_foreach (row, rows, count) {
        line.n_offsets +=
            row == rows || compare_offsets(row - 1, row) || compare_code(row - 1, row);
        add_to_offset(&offsets[line.n_offsets - 1], row);
        line.row = row->weight > line.row->weight ? row : line.row;
        line.weight += row->weight;
        line.loads += row->waiting.loads;
        line.samples += row->samples;
    }
    return line;
}

/* Sums the rows of that line, from *at on, and moves past them. They are by line. */
static double take_weight(const struct pmu_report *report, size_t *at, uint64_t line)
{
    double weight = 0;
    for (; *at < report->n_rows && report->rows[*at].access.line <= line; ++*at)
        weight += report->rows[*at].access.line == line ? report->rows[*at].weight : 0;
    return weight;
}

static int compare_lines(const void *left, const void *right)
{
    const struct pmu_contended_line *a = left, *b = right;
    return COMPARE(b->ratio, a->ratio) ?: COMPARE(a->row, b->row);
}

static void make_lines(struct pmu_contention *contention, const struct pmu_report *chosen)
{
    struct pmu_report *all = &contention->report;
    if (!all->rows || !chosen->rows)
        return;
    qsort(all->rows, all->n_rows, sizeof(*all->rows), by_thread);
    qsort(chosen->rows, chosen->n_rows, sizeof(*chosen->rows), by_thread);
    for (size_t first = 0, end = 0, at = 0; first < all->n_rows; first = end) {
        uint64_t number = all->rows[first].access.line;
        take_weight(all, &end, number);
        double ratio = take_weight(chosen, &at, number) / chosen->weight;
        if (!number || !(ratio >= least_ratio))
            continue;
        struct pmu_contended_line line =
            make_line(all->rows + first, end - first, contention->offsets + first);
        line.ratio = ratio;
        if (line.samples >= FEWEST_SAMPLES)
            contention->lines[contention->n_lines++] = line;
    }
    qsort(contention->lines, contention->n_lines, sizeof(*contention->lines), compare_lines);
}

static bool has_filter(const struct pmu_query *query)
{
    const struct pmu_filters *filters = &query->filters;
    return filters->processes.count || filters->threads.count || filters->cgroups.count ||
           filters->containers.count || filters->pods.count || filters->sources ||
           query->functions.count || query->data.count;
}

int pmu_contention_make(struct pmu_contention *contention, const struct pmu_query *query,
                        struct pmu_history *history)
{
    struct pmu_report *all = &contention->report;
    AUTO(pmu_report_free) struct pmu_report narrowed = {0};
    struct pmu_query of_all = {query->event, query->view, query->period,
                               .filters.hide_cpus = query->filters.hide_cpus,
                               .deadline_ns = query->deadline_ns};
    int rc = pmu_report_make(all, &of_all, history);
    if (!rc && has_filter(query))
        rc = pmu_report_make(&narrowed, query, history);
    if (rc < 0)
        return rc;
    contention->lines = calloc(all->n_rows + 1, sizeof(*contention->lines));
    contention->offsets = calloc(all->n_rows + 1, sizeof(*contention->offsets));
    if (!contention->lines || !contention->offsets)
        return -ENOMEM;
    const struct pmu_report *chosen = has_filter(query) ? &narrowed : all;
    make_lines(contention, chosen);
    all->samples = chosen->samples;
    all->weight = chosen->weight;

    double listed = 0;
    array_foreach (line, contention->lines, contention->n_lines)
        listed += line->ratio;
    if (chosen->samples >= FEWEST_SAMPLES && listed < 0.5)
        pmu_report_note(all,
                        "%.0f%% of the waiting is for lines that were seen too seldom to list, as "
                        "when threads hand many objects to each other (/api/v1/hotspots?"
                        "event=contention&by=line has their code)",
                        100 * (1 - listed));
    return 0;
}

void pmu_contention_free(struct pmu_contention *contention)
{
    pmu_report_free(&contention->report);
    free(contention->lines);
    free(contention->offsets);
    *contention = (struct pmu_contention){0};
}

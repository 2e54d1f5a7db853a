#include "pmu/report/rows.h"

#include <math.h>
#include <stdlib.h>

static const double least_deviations = 3, least_change = 0.01;

static int compare_text(const char *a, const char *b)
{
    if (a == b)
        return 0;
    return strcmp(a ?: "", b ?: "");
}

static int compare_base_names(const char *a, const char *b)
{
    return a == b ? 0 : strcmp(basename(a ?: ""), basename(b ?: ""));
}

static int compare_functions(const struct pmu_location *a, const struct pmu_location *b)
{
    return compare_text(a->function, b->function) ?: compare_base_names(a->module, b->module);
}

static int compare_places(const struct pmu_location *a, const struct pmu_location *b,
                          const struct pmu_query *query)
{
    if (query->view == PMU_BY_ADDRESS && a->address != b->address)
        return COMPARE(a->address, b->address);
    if (pmu_query_compares(query))
        return COMPARE((int64_t)a->line - a->start_line, (int64_t)b->line - b->start_line)
                   ?: compare_base_names(a->file, b->file);
    int order = compare_text(a->module, b->module);
    if (query->keep_builds)
        order = order ?: compare_text(a->build_id, b->build_id);
    if (!a->function && !query->pool_unnamed)
        order = order ?: COMPARE(a->address, b->address);
    return order ?: COMPARE(a->line, b->line) ?: compare_text(a->file, b->file);
}

static int compare_locations(const struct pmu_location *a, const struct pmu_location *b,
                             const struct pmu_query *query)
{
    if (a == b)
        return 0;
    int order = compare_functions(a, b) ?: compare_places(a, b, query);
    if (order || !query->with_callers)
        return order;
    if (!a->inlined_into || !b->inlined_into)
        return !!a->inlined_into - !!b->inlined_into;
    return compare_locations(a->inlined_into, b->inlined_into, query);
}

static int compare_data(const struct pmu_location *a, const struct pmu_location *b)
{
    if (a == b)
        return 0;
    return COMPARE(pmu_data_kind_of(a), pmu_data_kind_of(b))
               ?: compare_text(a->module, b->module) ?: compare_text(a->field, b->field);
}

static int compare_accesses(const struct pmu_row *left, const struct pmu_row *right)
{
    const typeof(left->access) *a = &left->access, *b = &right->access;
    int order = COMPARE(a->line, b->line) ?: a->offset - b->offset ?: COMPARE(a->tid, b->tid);
    order = order ?: a->cpu_node - b->cpu_node ?: a->data_node - b->data_node;
    return order ?: a->source - b->source ?: compare_data(left->data, right->data);
}

static int compare_owners(const struct pmu_row *a, const struct pmu_row *b)
{
    int order = compare_text(a->process, b->process) ?: compare_text(a->cgroup, b->cgroup);
    order = order ?: compare_text(a->thread, b->thread) ?: compare_text(a->wait, b->wait);
    return order ?: compare_accesses(a, b);
}

static int compare_names(const void *left, const void *right, void *query)
{
    const struct pmu_row *a = left, *b = right;
    int order = compare_owners(a, b);
    for (size_t i = 0; !order && i < MIN(a->depth, b->depth); i++)
        order = compare_locations(a->locations[i], b->locations[i], query);
    return order ?: COMPARE(a->depth, b->depth);
}

static int compare_weights(const void *left, const void *right, void *query)
{
    const struct pmu_row *a = left, *b = right;
    return COMPARE(b->change.size, a->change.size) ?: COMPARE(b->weight, a->weight)
                                                   ?: compare_names(a, b, query);
}

static void add_waiting(struct pmu_waiting *sum, const struct pmu_waiting *more)
{
    sum->loads += more->loads;
    for (int source = 0; more->loads > 0 && source < PMU_SOURCES; source++)
        sum->by_source[source] += more->by_source[source];
}

/* The sum has the names of the later range, whose lines are today's. */
static void add_row(struct pmu_row *sum, const struct pmu_row *row)
{
    if (!sum->weight && row->weight)
        sum->locations = row->locations;
    sum->weight += row->weight;
    sum->variance += row->variance;
    sum->samples += row->samples;
    sum->base_weight += row->base_weight;
    sum->base_variance += row->base_variance;
    sum->access.is_written |= row->access.is_written;
    add_waiting(&sum->waiting, &row->waiting);
}

/* Leaves them in the order of their names, and returns their sum. */
static struct pmu_row join(struct pmu_report *report, const struct pmu_query *query)
{
    struct pmu_row *rows = report->rows, all = {0};
    qsort_r(rows, report->n_rows, sizeof(*rows), compare_names, (void *)query);
    size_t kept = 0;
    array_foreach (row, rows, report->n_rows) {
        add_row(&all, row);
        if (kept && compare_names(&rows[kept - 1], row, (void *)query) == 0)
            add_row(&rows[kept - 1], row);
        else
            rows[kept++] = *row;
    }
    report->n_rows = kept;
    return all;
}

void pmu_rank_rows(struct pmu_report *report, const struct pmu_query *query)
{
    struct pmu_row all = join(report, query);
    report->weight = all.weight;
    report->waiting = all.waiting;
    qsort_r(report->rows, report->n_rows, sizeof(*report->rows), compare_weights, (void *)query);
}

/* What a range's weights are divided by. 0 without any: the program may be yet to run. */
static double divisor(const struct pmu_report *report, enum pmu_basis measure)
{
    double seconds = report->coverage.of[PMU_RECORDED];
    if (measure == PMU_SHARE || report->weight <= 0)
        return report->weight;
    return measure == PMU_RATE ? seconds : 1;
}

static struct pmu_change judge(const struct pmu_row *row, const struct pmu_report *report,
                               enum pmu_basis measure)
{
    double of_now = divisor(report, measure), of_base = divisor(report->base, measure);
    if (of_now <= 0 || of_base <= 0)
        return (struct pmu_change){PMU_UNCLEAR, .size = row->weight + row->base_weight};
    double now = row->weight / of_now, base = row->base_weight / of_base, size = fabs(now - base);
    double error =
        sqrt(row->variance / (of_now * of_now) + row->base_variance / (of_base * of_base));
    if (size <= least_deviations * error || size <= least_change * base)
        return (struct pmu_change){PMU_UNCLEAR, .size = size};
    return base > 0 ? (struct pmu_change){PMU_CHANGED, now / base - 1, size}
                    : (struct pmu_change){PMU_NEW, .size = size};
}

static bool share_function(const struct pmu_row *a, const struct pmu_row *b)
{
    return a->depth == 1 && b->depth == 1 && !compare_owners(a, b) &&
           !compare_functions(a->locations[0], b->locations[0]);
}

bool pmu_compare_rows(struct pmu_report *report, const struct pmu_query *query)
{
    struct pmu_report *base = report->base;
    struct pmu_row *rows =
        reallocarray(report->rows, report->n_rows + base->n_rows + 1, sizeof(*rows));
    if (!rows)
        return false;
    report->rows = rows;
    array_foreach (row, base->rows, base->n_rows) {
        struct pmu_row *copy = &rows[report->n_rows++];
        *copy = *row;
        copy->base_weight = row->weight;
        copy->base_variance = row->variance;
        copy->weight = copy->variance = 0;
        copy->samples = 0;
        copy->waiting = (struct pmu_waiting){0};
    }
    struct pmu_row all = join(report, query);
    report->change = judge(&all, report, query->measure);
    for (size_t first = 0, end; first < report->n_rows; first = end) {
        struct pmu_row function = rows[first];
        for (end = first + 1; end < report->n_rows && share_function(&rows[first], &rows[end]);
             end++)
            add_row(&function, &rows[end]);
        struct pmu_change whole = judge(&function, report, query->measure);
        array_foreach (row, rows + first, end - first) {
            row->change = judge(row, report, query->measure);
            if (whole.verdict == PMU_UNCLEAR)
                row->change = (struct pmu_change){.size = MIN(row->change.size, whole.size)};
        }
    }
    qsort_r(rows, report->n_rows, sizeof(*rows), compare_weights, (void *)query);
    return true;
}

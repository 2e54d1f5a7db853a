#include "pmu/report/report.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "pmu/report/neighbours.h"
#include "pmu/report/origins.h"
#include "pmu/report/rows.h"
#include "pmu/report/wait_rows.h"

enum { MAX_STACK_BYTES = 8 << 20 };

void pmu_report_note(struct pmu_report *report, const char *format, ...)
{
    char text[PATH_MAX + sizeof(struct error)];
    FORMAT_ARGUMENTS(text, format);
    const char *note = pmu_dictionary_add_text(&report->profile.names, text);
    array_foreach (earlier, report->notes, report->n_notes)
        if (*earlier == note)
            return;
    if (note && report->n_notes < PMU_MAX_NOTES)
        report->notes[report->n_notes++] = note;
}

static void note_missing_time(struct pmu_report *report)
{
    const struct pmu_window *window = &report->window;
    double recorded = report->coverage.of[PMU_RECORDED];
    double seconds = (double)pmu_range_seconds(window->range);
    if (window->is_recent || recorded > MAX(0.98 * seconds - 2, 0))
        return;
    char why[sizeof(struct error) + 8] = "the exporter was stopped or paused, or it is yet to come";
    if (window->trouble.text[0])
        snprintf(why, sizeof(why), "%s (%s)", window->trouble.text, window->trouble.remedy);
    else if (window->range.from < window->oldest && !window->has_store)
        snprintf(why, sizeof(why),
                 "only the last five minutes of this run are kept (give --hotspots.store)");
    else if (window->range.from < window->oldest)
        strftime(why, sizeof(why), "the oldest profile is of %FT%TZ",
                 gmtime_r(&(time_t){window->oldest}, &(struct tm){0}));
    pmu_report_note(report, "%.0f s of the range's %.0f were recorded: %s", recorded, seconds, why);
}

static void note_coverage(struct pmu_report *report, int n_unreadable)
{
    const double *of = report->coverage.of;
    if (n_unreadable)
        pmu_report_note(report, "%d of the range's stored files can't be read (the log says why)",
                        n_unreadable);
    else
        note_missing_time(report);
    if (report->profile.event == PMU_OFF_CPU)
        pmu_report_note_gaps(report);
    if (of[PMU_LOST] >= 0.5)
        pmu_report_note(report,
                        "%.0f of the machine's samples in this window were lost: the kernel "
                        "dropped them, or they were thinned to save memory",
                        of[PMU_LOST]);
    if (of[PMU_THROTTLED] >= 0.5)
        pmu_report_note(report,
                        "the kernel throttled the timer %.0f times in this window: weights "
                        "make up for that, but may be off for work in short bursts (raise "
                        "kernel.perf_event_max_sample_rate, to 2000 at least)",
                        of[PMU_THROTTLED]);
}

int pmu_report_read(struct pmu_report *report, const struct pmu_query *query,
                    struct pmu_history *history, int64_t step_seconds, struct pmu_detail detail)
{
    struct pmu_profile *profile = &report->profile;
    if (!pmu_profile_init(profile, query->event, report->window.range, step_seconds,
                          MAX_STACK_BYTES))
        return -ENOMEM;
    int rc = pmu_history_read(history, profile, report->window.is_recent, &query->filters, detail,
                              query->deadline_ns);
    if (rc < 0)
        return rc;
    if (!pmu_profile_thin(profile, MAX_STACK_BYTES, MAX_STACK_BYTES, NULL))
        return -ENOMEM;
    array_foreach (step, profile->coverage, profile->n_steps)
        for (int kind = 0; kind < PMU_COVERAGE_KINDS; kind++)
            report->coverage.of[kind] += step->of[kind];
    pmu_stacks_foreach (stack, &profile->stacks)
        report->samples += stack->samples;
    note_coverage(report, rc);
    return 0;
}

/* How many frames the query's rows have. */
static int shown_depth(const struct pmu_query *query)
{
    if (query->view == PMU_BY_PROCESS || query->view == PMU_BY_THREAD ||
        query->view == PMU_BY_CGROUP || query->view == PMU_BY_SOURCE ||
        query->view == PMU_BY_PLACEMENT)
        return 0;
    return query->with_callers ? PMU_MAX_DEPTH : 1;
}

/* A wait's row is found among its callers. */
static bool explains_waits(const struct pmu_query *query)
{
    return query->event == PMU_OFF_CPU && shown_depth(query);
}

static bool charges_program(const struct pmu_query *query)
{
    return query->charges_program && shown_depth(query) == 1;
}

static bool splits_inlined(const struct pmu_query *query)
{
    return query->splits_inlined && query->view == PMU_BY_FUNCTION;
}

/* Inlined functions are found only together with lines. */
static void forget_lines(struct pmu_dictionary *names)
{
    for (size_t id = 1; id < pmu_dictionary_count_locations(names); id++) {
        struct pmu_location *location = pmu_dictionary_edit(names, id);
        location->file = NULL;
        location->line = location->start_line = 0;
    }
}

/* A row without such a frame stays as it is. */
static void charge_program(struct pmu_row *row)
{
    for (size_t i = 0; i < row->depth && !pmu_location_is_truncation(row->locations[i]); i++) {
        const struct pmu_location *level = row->locations[i];
        while (level && (level->origin == PMU_LIBRARY || level->origin == PMU_RUNTIME))
            level = level->inlined_into;
        if (level && !level->in_kernel) {
            row->locations[0] = level;
            return;
        }
    }
}

static bool shows_data(const struct pmu_query *query)
{
    return query->view == PMU_BY_DATA || query->view == PMU_BY_CACHE_LINE;
}

static unsigned access_parts_of(const struct pmu_query *query)
{
    return (pmu_sample_sources[query->event].has_latency ? PMU_ACCESS_SOURCE : 0) |
           (shows_data(query) || query->data.count ? PMU_ACCESS_DATA : 0) |
           (query->view == PMU_BY_PLACEMENT ? PMU_ACCESS_NODES : 0) |
           (query->view == PMU_BY_CACHE_LINE ? PMU_ACCESS_LINE : 0);
}

static struct pmu_detail detail_of(const struct pmu_query *query)
{
    bool needs_callers = query->functions.count || explains_waits(query) || charges_program(query);
    bool by_cache_line = query->view == PMU_BY_CACHE_LINE;
    return (struct pmu_detail){
        needs_callers ? PMU_MAX_DEPTH : shown_depth(query),
        query->view == PMU_BY_ADDRESS                                          ? PMU_ADDRESSES
        : query->view == PMU_BY_LINE || by_cache_line || splits_inlined(query) ? PMU_LINES
                                                                               : PMU_FUNCTIONS,
        .processes = true,
        .cgroups = query->view == PMU_BY_CGROUP,
        .threads = query->view == PMU_BY_THREAD || by_cache_line,
        .access_parts = access_parts_of(query)};
}

/* A filter may have left a process without any unwound stack. Its samples then say that their
 * callers are missing. */
static bool use_unwound(struct pmu_profile *profile)
{
    struct pmu_location end = {pmu_dictionary_add_text(&profile->names, "[truncated]")};
    struct pmu_frame truncation = {pmu_dictionary_add_location(&profile->names, &end)->id};
    AUTO(pmu_stacks_free) struct pmu_stacks leaves = {0};
    pmu_stacks_foreach (stack, &profile->stacks) {
        struct pmu_whole_stack leaf = {*stack, {*pmu_stack_frames(stack), truncation}};
        leaf.stack.depth = 2;
        if (stack->has_access)
            pmu_stack_set_access(&leaf.stack, pmu_stack_access(stack));
        if (!pmu_stacks_add(&leaves, &leaf.stack, 2 * profile->limit, NULL))
            return false;
    }
    return pmu_stacks_stand_for(&profile->unwound, &leaves, profile->limit);
}

static bool is_wanted_data(const struct pmu_location *data, const struct pmu_filter *names)
{
    size_t length = strlen(data->module);
    array_foreach (name, names->values, names->count)
        if (strncmp(*name, data->module, length) == 0 &&
            (!(*name)[length] || strcmp(*name + length, data->field ?: "") == 0))
            return true;
    return !names->count;
}

/* False if the query's filter leaves the row out. */
static bool set_access(struct pmu_row *row, struct pmu_access access, const struct pmu_query *query,
                       const struct pmu_dictionary *names)
{
    const struct pmu_location *data = pmu_dictionary_location(names, access.place.module);
    row->data = shows_data(query) ? data : NULL;
    row->access = (typeof(row->access)){access.line,
                                        access.tid,
                                        access.cpu_node,
                                        access.data_node,
                                        query->view == PMU_BY_SOURCE ? access.source : 0,
                                        access.offset,
                                        access.is_written};
    if (access.cycles > 0) {
        row->waiting.loads = (float)row->weight / access.cycles;
        row->waiting.by_source[access.source] = (float)row->weight;
    }
    return is_wanted_data(data, &query->data);
}

/* Data without a name of its own is told apart by the code that touches it. */
static bool is_named_by_code(const struct pmu_location *data)
{
    return pmu_data_kind_of(data) != PMU_DATA_VARIABLE && pmu_data_kind_of(data) != PMU_DATA_FILE;
}

static bool make_rows(struct pmu_report *report, const struct pmu_query *query,
                      const struct pmu_stacks *stacks)
{
    const struct pmu_dictionary *names = &report->profile.names;
    size_t n_stacks = 0, n_frames = 0;
    pmu_stacks_foreach (stack, stacks) {
        n_stacks++;
        n_frames += stack->depth;
    }
    report->rows = calloc(n_stacks + 1, sizeof(*report->rows));
    report->chains = calloc(n_frames + 1, sizeof(*report->chains));
    if (!report->rows || !report->chains)
        return false;
    const struct pmu_location **chain = report->chains;
    pmu_stacks_foreach (stack, stacks) {
        struct pmu_row *row = &report->rows[report->n_rows];
        *row = (struct pmu_row){stack->weight, stack->samples, .depth = stack->depth, chain,
                                .variance = stack->variance};
        if (!set_access(row, pmu_stack_access(stack), query, names))
            continue;
        report->n_rows++;
        struct pmu_cgroup cgroup = pmu_dictionary_cgroup(names, stack->cgroup);
        row->in_cluster = cgroup.in_cluster;
        if (query->view == PMU_BY_CGROUP)
            row->cgroup = cgroup.path ?: "[unknown]";
        else if (query->view != PMU_BY_SOURCE)
            row->process = stack->process;
        if (query->view == PMU_BY_THREAD || query->view == PMU_BY_CACHE_LINE)
            row->thread = stack->thread;
        for (size_t i = 0; i < stack->depth; i++)
            *chain++ = pmu_dictionary_location(names, pmu_stack_frames(stack)[i].module);
    }
    return true;
}

/* Those that the most weight suffers from come first. */
static bool note_missing_names(struct pmu_report *report, bool lines)
{
    const struct pmu_dictionary *names = &report->profile.names;
    size_t count = pmu_dictionary_count_texts(names);
    double *weights = calloc(count, sizeof(*weights));
    if (!weights)
        return false;
    array_foreach (row, report->rows, report->n_rows) {
        for (size_t i = 0; i < row->depth; i++)
            if (lines || !row->locations[i]->function)
                weights[pmu_text_id(row->locations[i]->note)] +=
                    row->weight / (i ? PMU_MAX_DEPTH : 1);
        if (row->data)
            weights[pmu_text_id(row->data->note)] += row->weight;
    }
    for (int n = 0; n < PMU_MAX_NOTES - 1; n++) {
        size_t heaviest = 0;
        weights[0] = 0;
        for (size_t id = 1; id < count; id++)
            heaviest = weights[id] > weights[heaviest] ? id : heaviest;
        if (heaviest)
            pmu_report_note(report, "%s", pmu_dictionary_text(names, heaviest));
        weights[heaviest] = 0;
    }
    free(weights);
    if (!names->lacked_room)
        return true;
    report->n_notes = MIN(report->n_notes + 1, PMU_MAX_NOTES);
    report->notes[report->n_notes - 1] =
        "there was no room for all names (ask for one process or a shorter range)";
    return true;
}

static void note_missing_nodes(struct pmu_report *report, const struct pmu_query *query)
{
    double all = 0, unknown = 0;
    array_foreach (row, report->rows, report->n_rows) {
        all += row->weight;
        unknown += row->access.data_node ? 0 : row->weight;
    }
    if (unknown > 0 && query->event == PMU_PAGE_FAULTS)
        pmu_report_note(report,
                        "a page that faults has no node yet; it is usually put on the CPU's");
    else if (unknown > all / 10)
        pmu_report_note(report,
                        "the node of %.0f%% of the data is unknown: the samples have no physical "
                        "address, NUMA balancing was examining the page, or the kernel lists no "
                        "memory blocks (it needs CONFIG_MEMORY_HOTPLUG)",
                        100 * unknown / all);
}

static int make_side(struct pmu_report *report, const struct pmu_query *query,
                     struct pmu_history *history, struct pmu_period period)
{
    struct pmu_profile *profile = &report->profile;
    struct pmu_detail detail = detail_of(query);
    report->window = pmu_history_window(history, query->event, period);
    int rc =
        pmu_report_read(report, query, history, pmu_range_seconds(report->window.range), detail);
    if (rc < 0)
        return rc;
    bool is_unwound = pmu_sample_sources[query->event].has_unwound && detail.max_depth > 1;
    if ((is_unwound && !use_unwound(profile)) ||
        !make_rows(report, query, is_unwound ? &profile->unwound : &profile->stacks) ||
        !note_missing_names(report, detail.code != PMU_FUNCTIONS))
        return -ENOMEM;
    if (query->data.count) {
        report->samples = 0;
        pmu_stacks_foreach (stack, &profile->stacks)
            if (set_access(&(struct pmu_row){0}, pmu_stack_access(stack), query, &profile->names))
                report->samples += stack->samples;
    }
    if (query->view == PMU_BY_PLACEMENT)
        note_missing_nodes(report, query);
    if (query->with_origins || explains_waits(query) || charges_program(query))
        pmu_mark_origins(&profile->names);
    if (splits_inlined(query))
        forget_lines(&profile->names);
    if (query->functions.count)
        rc = pmu_report_narrow(report, &query->functions);
    if (!rc && explains_waits(query))
        rc = pmu_report_explain_waits(report, query->with_callers);
    if (rc < 0)
        return rc;
    array_foreach (row, report->rows, report->n_rows) {
        if (charges_program(query))
            charge_program(row);
        row->depth = MIN(row->depth, (size_t)shown_depth(query));
        if (query->view == PMU_BY_DATA && !query->with_callers && !is_named_by_code(row->data))
            row->depth = 0;
    }
    pmu_rank_rows(report, query);
    return 0;
}

int pmu_report_make(struct pmu_report *report, const struct pmu_query *query,
                    struct pmu_history *history)
{
    int rc = make_side(report, query, history, query->period);
    if (rc < 0 || !pmu_query_compares(query))
        return rc;
    int64_t seconds = pmu_range_seconds(report->window.range);
    struct pmu_range base = query->base;
    base = (struct pmu_range){base.from ?: MAX(base.until - seconds, 1),
                              base.until ?: base.from + seconds};
    report->base = calloc(1, sizeof(*report->base));
    rc = report->base ? make_side(report->base, query, history, (struct pmu_period){0, base})
                      : -ENOMEM;
    if (rc < 0)
        return rc;
    array_foreach (note, report->base->notes, report->base->n_notes) {
        bool is_of_both = false;
        array_foreach (own, report->notes, report->n_notes)
            is_of_both |= strcmp(*own, *note) == 0;
        if (!is_of_both)
            pmu_report_note(report, "in the base: %s", *note);
    }
    return pmu_compare_rows(report, query) ? 0 : -ENOMEM;
}

static void free_side(struct pmu_report *report)
{
    pmu_profile_free(&report->profile);
    free(report->rows);
    free(report->chains);
    free(report->callers.items);
    free(report->callees.items);
}

void pmu_report_free(struct pmu_report *report)
{
    if (report->base)
        free_side(report->base);
    free(report->base);
    free_side(report);
    *report = (struct pmu_report){0};
}

#include "pmu/report/profile.h"

#include <assert.h>
#include <stdlib.h>

#include "pmu/cgroups/names.h"

bool pmu_profile_init(struct pmu_profile *profile, int event, struct pmu_range range,
                      int64_t step_seconds, size_t limit)
{
    int64_t n_steps = pmu_range_seconds(range) / step_seconds;
    assert(n_steps <= PMU_MAX_STEPS && n_steps * step_seconds == pmu_range_seconds(range));
    *profile = (struct pmu_profile){event, range, step_seconds, (int)n_steps, limit};
    /* So the same request is thinned alike each time, and different minutes are not. */
    profile->stacks.random = profile->unwound.random = range.from;
    profile->coverage = calloc(n_steps + 1, sizeof(*profile->coverage));
    return profile->coverage;
}

void pmu_profile_free(struct pmu_profile *profile)
{
    pmu_dictionary_free(&profile->names);
    pmu_stacks_free(&profile->stacks);
    pmu_stacks_free(&profile->unwound);
    free(profile->coverage);
    *profile = (struct pmu_profile){0};
}

static bool is_below_any(const char *path, const struct pmu_filter *tops)
{
    array_foreach (top, tops->values, tops->count) {
        size_t length = strlen(*top);
        while (length && (*top)[length - 1] == '/')
            length--;
        if (strncmp(path, *top, length) == 0 && (!path[length] || path[length] == '/'))
            return true;
    }
    return !tops->count;
}

/* By the beginning of its id, or by one of its two names. */
static bool is_any_of(const struct pmu_filter *filter, const char *id, const char *name,
                      const char *whole_name)
{
    array_foreach (value, filter->values, filter->count)
        if (starts_with(id, *value) || !strcmp(name, *value) || !strcmp(whole_name, *value))
            return true;
    return !filter->count;
}

static bool is_wanted(struct pmu_cgroup cgroup, const struct pmu_filters *filters)
{
    struct pmu_workload_labels labels;
    pmu_workload_labels(cgroup.path, cgroup.in_cluster, &labels);
    char pod[sizeof(labels.namespace) + sizeof(labels.pod)] = "";
    if (*labels.pod)
        snprintf(pod, sizeof(pod), "%s/%s", labels.namespace, labels.pod);
    return is_below_any(cgroup.path, &filters->cgroups) &&
           is_any_of(&filters->containers, labels.container_id, labels.container, labels.name) &&
           is_any_of(&filters->pods, labels.uid, labels.pod, pod);
}

static bool is_wanted_cgroup(void *context, uint64_t id)
{
    struct pmu_cgroup_search *search = context;
    if (!search->has_last || search->last_id != id) {
        struct pmu_cgroup cgroup = search->find(search->context, id);
        search->is_last_wanted = cgroup.path && is_wanted(cgroup, search->filters);
        search->last_id = id;
        search->has_last = true;
    }
    return search->is_last_wanted;
}

struct pmu_selection pmu_make_selection(struct pmu_cgroup_search *search, struct pmu_detail detail)
{
    const struct pmu_filters *filters = search->filters;
    bool by_cgroup = filters->cgroups.count || filters->containers.count || filters->pods.count;
    return (struct pmu_selection){.processes = &filters->processes,
                                  .threads = &filters->threads,
                                  .max_depth = detail.max_depth,
                                  .keep_cgroups = detail.cgroups,
                                  .keep_threads = detail.threads,
                                  .keep_pids = detail.pids,
                                  .sources = filters->sources,
                                  .access_parts = detail.access_parts,
                                  .hide_cpus = filters->hide_cpus,
                                  .has_cgroup = by_cgroup ? is_wanted_cgroup : NULL,
                                  .context = search};
}

/* A part on its way into a profile. */
struct transfer {
    struct pmu_profile *profile;
    const struct pmu_profile *part;
    int64_t date;
    struct pmu_range range;
    struct pmu_selection selection;
    struct pmu_detail detail;
    /* What the part's have become, by id. */
    const char **texts;
    const struct pmu_location **locations;
};

static const char *move_text(struct transfer *transfer, const char *text)
{
    const char **moved = &transfer->texts[pmu_text_id(text)];
    if (!*moved)
        *moved = pmu_dictionary_add_text(&transfer->profile->names, text);
    return *moved;
}

static uint32_t move_cgroup(struct transfer *transfer, uint64_t id)
{
    struct pmu_dictionary *names = &transfer->profile->names;
    if (!transfer->texts[id]) {
        struct pmu_cgroup cgroup = pmu_dictionary_cgroup(&transfer->part->names, id);
        transfer->texts[id] = pmu_dictionary_text(names, pmu_dictionary_add_cgroup(names, cgroup));
    }
    return pmu_text_id(transfer->texts[id]);
}

static void drop_detail(struct pmu_location *location, int code)
{
    if (code == PMU_FUNCTIONS) {
        for (; location->inlined_into;
             location->inlined_into = location->inlined_into->inlined_into)
            location->function = location->inlined_into->function;
        location->file = NULL;
        location->line = location->start_line = 0;
    }
    if (code != PMU_ADDRESSES && location->function)
        location->address = location->offset = location->has_address = 0;
}

static const struct pmu_location *move_location(struct transfer *transfer,
                                                const struct pmu_location *location)
{
    if (!location->id)
        return location;
    const struct pmu_location **moved = &transfer->locations[location->id];
    if (*moved)
        return *moved;
    struct pmu_location copy = *location;
    drop_detail(&copy, transfer->detail.code);
    const char **texts[] = {&copy.module,   &copy.function, &copy.file,
                            &copy.build_id, &copy.note,     &copy.field};
    array_foreach (text, texts, COUNT_OF(texts))
        **text = move_text(transfer, **text);
    if (copy.inlined_into)
        copy.inlined_into = move_location(transfer, copy.inlined_into);
    copy.has_address &= !copy.in_kernel || copy.function;
    return *moved = pmu_dictionary_add_location(&transfer->profile->names, &copy);
}

/* The dates of some of the part's steps. */
static struct pmu_range dates_of(const struct transfer *transfer, int step, int steps)
{
    int64_t from = transfer->date + step * transfer->part->step_seconds;
    return (struct pmu_range){from, from + steps * transfer->part->step_seconds};
}

static double to_steps(const struct pmu_profile *profile, int64_t date)
{
    return (double)(date - profile->range.from) / (double)profile->step_seconds;
}

/* Leaves the share of a stack that lies in `kept`. Its samples divide so that the shares add up. */
static void cut(struct pmu_stack *stack, struct pmu_range all, struct pmu_range kept)
{
    int64_t length = all.until - all.from, samples = stack->samples;
    stack->weight *= (double)pmu_range_seconds(kept) / (double)length;
    stack->variance *= (double)pmu_range_seconds(kept) / (double)length;
    stack->samples =
        samples * (kept.until - all.from) / length - samples * (kept.from - all.from) / length;
}

static bool move_stacks(struct transfer *transfer, const struct pmu_stacks *from,
                        struct pmu_stacks *to)
{
    struct pmu_profile *profile = transfer->profile;
    const struct pmu_dictionary *names = &transfer->part->names;
    pmu_stacks_foreach (stack, from) {
        struct pmu_range all = dates_of(transfer, stack->step, stack->steps);
        struct pmu_range kept = pmu_range_overlap(all, transfer->range);
        struct pmu_whole_stack copy;
        if (!pmu_range_seconds(kept) || !pmu_selection_copy(&transfer->selection, stack, &copy))
            continue;
        cut(&copy.stack, all, kept);
        if (!transfer->detail.processes)
            memset(copy.stack.process, 0, PMU_NAME_SIZE);
        copy.stack.cgroup = move_cgroup(transfer, copy.stack.cgroup);
        array_foreach (frame, copy.frames, copy.stack.depth)
            frame->module =
                move_location(transfer, pmu_dictionary_location(names, frame->module))->id;
        struct pmu_access access = pmu_stack_access(&copy.stack);
        if (access.place.module) {
            access.place.module =
                move_location(transfer, pmu_dictionary_location(names, access.place.module))->id;
            pmu_stack_set_access(&copy.stack, access);
        }
        if (!pmu_stacks_spread(to, &copy, to_steps(profile, kept.from),
                               to_steps(profile, kept.until), profile->n_steps, profile->limit))
            return false;
    }
    return true;
}

static void move_coverage(struct transfer *transfer)
{
    struct pmu_profile *profile = transfer->profile;
    const struct pmu_profile *part = transfer->part;
    for (int step = 0; step < part->n_steps; step++) {
        struct pmu_range rest = pmu_range_overlap(dates_of(transfer, step, 1), transfer->range);
        for (int64_t end; rest.from < rest.until; rest.from = end) {
            int64_t into = (rest.from - profile->range.from) / profile->step_seconds;
            end = MIN(profile->range.from + (into + 1) * profile->step_seconds, rest.until);
            double share = (double)(end - rest.from) / (double)part->step_seconds;
            for (int kind = 0; kind < PMU_COVERAGE_KINDS; kind++)
                profile->coverage[into].of[kind] += share * part->coverage[step].of[kind];
        }
    }
}

static struct pmu_cgroup find_cgroup(void *names, uint64_t id)
{
    return pmu_dictionary_cgroup(names, id);
}

bool pmu_profile_add(struct pmu_profile *profile, const struct pmu_profile *part, int64_t date,
                     struct pmu_range range, const struct pmu_filters *filters,
                     struct pmu_detail detail)
{
    assert(!pmu_range_seconds(range) ||
           (range.from >= profile->range.from && range.until <= profile->range.until));
    struct pmu_cgroup_search search = {find_cgroup, (void *)&part->names, filters};
    struct transfer transfer = {
        profile,
        part,
        date,
        range,
        pmu_make_selection(&search, detail),
        detail,
        calloc(pmu_dictionary_count_texts(&part->names), sizeof(void *)),
        calloc(pmu_dictionary_count_locations(&part->names), sizeof(void *)),
    };
    move_coverage(&transfer);
    profile->names.lacked_room |= part->names.lacked_room;
    bool is_whole = transfer.texts && transfer.locations &&
                    move_stacks(&transfer, &part->stacks, &profile->stacks);
    if (is_whole && detail.max_depth > 1)
        is_whole = move_stacks(&transfer, &part->unwound, &profile->unwound);
    free(transfer.texts);
    free(transfer.locations);
    return is_whole;
}

bool pmu_profile_thin(struct pmu_profile *profile, size_t stack_bytes, size_t unwound_bytes,
                      struct pmu_sample_counts *counts)
{
    bool is_done = pmu_stacks_thin(&profile->stacks, stack_bytes, counts) &&
                   pmu_stacks_thin(&profile->unwound, unwound_bytes, NULL);
    array_foreach (coverage, profile->coverage, profile->n_steps)
        coverage->of[PMU_LOST] += (double)profile->stacks.n_lost / profile->n_steps;
    profile->stacks.n_lost = 0;
    return is_done;
}

#include "pmu/report/naming.h"

#include <assert.h>
#include <stdlib.h>

#include "pmu/base/arena.h"
#include "pmu/base/clock.h"
#include "pmu/machine/kernel.h"
#include "pmu/profile/waits.h"

static struct pmu_cgroup find_cgroup(void *context, uint64_t id)
{
    struct pmu_cgroups *cgroups = context;
    const char *path = pmu_cgroups_find(cgroups, id);
    return (struct pmu_cgroup){path, path ? pmu_pod_names_find(&cgroups->pod_names, path) : NULL};
}

static void name_cgroups(struct pmu_profile *profile, struct pmu_stacks *stacks,
                         struct pmu_cgroups *cgroups)
{
    uint64_t last_id = 0, last_text = 0;
    pmu_stacks_foreach (stack, stacks) {
        if (stack->cgroup != last_id)
            last_text =
                pmu_dictionary_add_cgroup(&profile->names, find_cgroup(cgroups, stack->cgroup));
        last_id = stack->cgroup;
        stack->cgroup = last_text;
    }
}

bool pmu_take_samples(struct pmu_profile *profile, struct pmu_recorder *recorder, int64_t first,
                      const struct pmu_filters *filters, struct pmu_detail detail)
{
    struct pmu_cgroup_search search = {find_cgroup, &recorder->cgroups, filters};
    struct pmu_selection selection = pmu_make_selection(&search, detail);
    selection.range = (struct pmu_range){first, first + pmu_range_seconds(profile->range)};
    selection.keep_times = profile->n_steps > 1;
    assert(!selection.keep_times || profile->step_seconds == 1);

    const struct pmu_store *store = &recorder->stores[profile->event];
    for (int step = 0; step < profile->n_steps; step++)
        profile->coverage[step] = pmu_store_coverage(
            store, (struct pmu_range){first + step, first + step + profile->step_seconds});
    int64_t rc = pmu_store_select(store, &selection, &profile->stacks, profile->limit);
    if (rc >= 0 && profile->event == PMU_OFF_CPU && recorder->waits)
        rc = pmu_waits_select(recorder->waits, &selection, &profile->stacks, profile->limit);
    if (rc >= 0 && pmu_sample_sources[profile->event].has_unwound && detail.max_depth > 1)
        rc = pmu_store_select(&recorder->unwound[profile->event], &selection, &profile->unwound,
                              profile->limit);
    name_cgroups(profile, &profile->stacks, &recorder->cgroups);
    name_cgroups(profile, &profile->unwound, &recorder->cgroups);
    return rc >= 0;
}

/* The callers of these stacks are from frame pointers, and serve only where none was unwound. */
static bool drop_callers(struct pmu_profile *profile)
{
    if (!pmu_stacks_stand_for(&profile->unwound, &profile->stacks, profile->limit))
        return false;
    AUTO(pmu_stacks_free) struct pmu_stacks whole = profile->stacks;
    profile->stacks = (struct pmu_stacks){.random = whole.random, .n_lost = whole.n_lost};
    pmu_stacks_foreach (stack, &whole) {
        struct pmu_whole_stack leaf;
        assert(stack->depth);
        pmu_stack_copy(&leaf, stack, 1, PMU_WHOLE_ACCESS);
        if (!pmu_stacks_add(&profile->stacks, &leaf.stack, profile->limit, NULL))
            return false;
    }
    return true;
}

/* Such as "[heap]". */
static const char *name_kind(struct pmu_dictionary *names, enum pmu_data_kind kind)
{
    char name[32];
    snprintf(name, sizeof(name), "[%s]", pmu_data_kind_names[kind]);
    return pmu_dictionary_add_text(names, name);
}

static void make_data_location(struct pmu_dictionary *names, struct pmu_stack *stack)
{
    struct pmu_access access = pmu_stack_access(stack);
    if (!access.kind)
        return;
    struct pmu_location like = {.offset = access.place.offset,
                                .is_pending = access.place.module,
                                .module_key = access.place.module,
                                .data_kind = access.kind};
    like.module = name_kind(names, pmu_data_kind_of(&like));
    access.place = (struct pmu_frame){pmu_dictionary_add_location(names, &like)->id};
    access.kind = 0;
    pmu_stack_set_access(stack, access);
}

static void make_locations(struct pmu_profile *profile, struct pmu_stacks *stacks)
{
    pmu_stacks_foreach (stack, stacks) {
        array_foreach (frame, (struct pmu_frame *)pmu_stack_frames(stack), stack->depth) {
            struct pmu_location like = {
                .offset = frame->offset, .is_pending = true, .module_key = frame->module};
            *frame = (struct pmu_frame){pmu_dictionary_add_location(&profile->names, &like)->id};
        }
        make_data_location(&profile->names, stack);
    }
}

bool pmu_finish_taking(struct pmu_profile *profile, struct pmu_detail detail, size_t kept_bytes,
                       struct pmu_sample_counts *counts)
{
    if (pmu_sample_sources[profile->event].has_unwound && detail.max_depth > 1 &&
        !drop_callers(profile))
        return false;
    if (!pmu_profile_thin(profile, kept_bytes, kept_bytes, counts))
        return false;
    make_locations(profile, &profile->stacks);
    make_locations(profile, &profile->unwound);
    return true;
}

/* The pending locations of one module, by offset. */
struct run {
    struct pmu_dictionary *names;
    struct pmu_location **locations;
    uint64_t *offsets;
    size_t count;
    double weight;
    const char *path; /* Of the module, while its data is named. */
};

static void on_symbol(void *context, size_t index, const struct pmu_symbol *symbol)
{
    struct run *run = context;
    struct pmu_location *location = run->locations[index];
    location->inlined_into = NULL;
    for (size_t i = 0; i < symbol->n_levels; i++) {
        if (i > 0)
            location->inlined_into = pmu_dictionary_add_location(
                run->names,
                &(struct pmu_location){location->module, location->function, location->file,
                                       location->inlined_into, .line = location->line,
                                       .start_line = location->start_line});
        location->function = pmu_dictionary_add_text(run->names, symbol->levels[i].function);
        location->file = pmu_dictionary_add_text(run->names, symbol->levels[i].file);
        location->line = location->file ? symbol->levels[i].line : 0;
        location->start_line = location->file ? symbol->levels[i].start_line : 0;
    }
    location->build_id = pmu_dictionary_add_text(run->names, symbol->build_id);
    location->has_address = !location->in_kernel || location->function;
    location->address = location->has_address ? symbol->address : 0;
}

static int open_module(struct pmu_profiler *profiler, uint64_t key, struct pmu_module_file *code,
                       char path[PATH_MAX], struct error *err)
{
    struct pmu_recorder *recorder = pmu_profiler_lock(profiler);
    int rc = pmu_modules_open(&recorder->modules, key, code, path, err);
    if (key == PMU_MODULE_UNKNOWN && recorder->owners.met_no_thread)
        rc = error_set(err, ESRCH,
                       "grant CAP_PERFMON, and use a kernel with CONFIG_PID_IN_CONTEXTIDR",
                       "SPE's samples don't say which thread ran");
    else if (key == PMU_MODULE_UNKNOWN && recorder->processes.denied)
        rc = error_system(err, EACCES, "grant CAP_SYS_PTRACE",
                          "cannot read the mappings of processes that began earlier");
    else if (key == PMU_MODULE_UNKNOWN)
        rc = error_set(err, ESRCH, "in a container, share the host's PID namespace",
                       "the process was out of sight, or ended before its mappings were known");
    pmu_profiler_unlock(profiler);
    return rc;
}

static int symbolize(struct pmu_namer *namer, const struct pmu_module_file *code,
                     const struct pmu_lookup *lookup, struct error *err)
{
    if (namer->waiting) /* Or whoever has just had the lock would get it again. */
        nanosleep(TIMESPEC(NS_PER_MS), NULL);
    /* ThreadSanitizer knows this call, and not the one that takes a clock. */
    int64_t left_ns = MIN(lookup->deadline_ns - kernel_now_ns(), 3600 * NS_PER_SECOND);
    int64_t until_ns = clock_ns(CLOCK_REALTIME) + left_ns;
    namer->waiting++;
    int code_of_lock = pthread_mutex_timedlock(&namer->lock, TIMESPEC(until_ns));
    namer->waiting--;
    if (code_of_lock)
        return error_set(err, ETIME, "ask again", "no time was left to look it up");
    int rc = pmu_symbolize(namer->symbolizer, code, lookup, err);
    pthread_mutex_unlock(&namer->lock);
    return rc;
}

static const char *make_note(struct pmu_dictionary *names, const char *path,
                             const struct error *why)
{
    char text[PATH_MAX + sizeof(struct error)];
    snprintf(text, sizeof(text), why->remedy[0] ? "%s: %s (%s)" : "%s: %s", path, why->text,
             why->remedy);
    return why->text[0] ? pmu_dictionary_add_text(names, text) : NULL;
}

/* A lookup gives one reason: that for the missing names, or else for the missing lines, or
 * else one about all lines. One that was for names alone leaves the reason why the lines weren't
 * found before. */
static void add_notes(const struct run *run, const char *path, const struct error *why,
                      bool keep_earlier)
{
    const char *note = make_note(run->names, path, why);
    bool lacks_names = false, lacks_lines = false;
    array_foreach (location, run->locations, run->count) {
        lacks_names |= !(*location)->function;
        lacks_lines |= !(*location)->file;
    }
    array_foreach (each, run->locations, run->count) {
        struct pmu_location *location = *each;
        bool is_meant = lacks_names ? !location->function : !lacks_lines || !location->file;
        if (!keep_earlier || !location->function)
            location->note = is_meant ? note : NULL;
    }
}

static void name_run(struct run *run, struct pmu_namer *namer, struct pmu_lookup lookup)
{
    uint64_t key = run->locations[0]->module_key;
    AUTO(pmu_module_file_close) struct pmu_module_file code;
    char path[PATH_MAX];
    struct error why = {0}, gap = {0};
    int rc = open_module(namer->profiler, key, &code, path, &why);

    const char *module = pmu_dictionary_add_text(run->names, path);
    for (size_t i = 0; i < run->count; i++) {
        struct pmu_location *location = run->locations[i];
        run->offsets[i] = location->offset;
        if (location->module) /* It has been tried before, and its module may be forgotten now. */
            continue;
        location->module = module;
        location->in_kernel = key == PMU_MODULE_KERNEL;
        location->has_address = module && pmu_module_has_addresses(module);
        location->address = location->has_address ? location->offset : 0;
    }
    lookup.offsets = run->offsets;
    lookup.n_offsets = run->count;
    lookup.context = run;
    lookup.gap = &gap;
    if (!rc && module && code.kind != PMU_CODE_UNNAMED)
        rc = symbolize(namer, &code, &lookup, &why);
    add_notes(run, path, rc < 0 ? &why : &gap, !lookup.lines && code.kind == PMU_CODE_FILE);

    /* A perf map may be written long after the code has run. */
    bool may_do_better = code.kind == PMU_CODE_JIT || (rc < 0 && key != PMU_MODULE_UNKNOWN);
    array_foreach (each, run->locations, run->count) {
        struct pmu_location *location = *each;
        location->is_pending = may_do_better && !location->function && location->module;
        if (!location->module)
            *location = (struct pmu_location){.id = location->id};
        if (location->is_pending)
            continue;
        location->module_key = 0;
        if (location->in_kernel || !location->has_address)
            location->offset = 0;
    }
}

static void settle_data(struct run *run, struct pmu_location *data, enum pmu_data_kind kind,
                        const char *variable, const char *field)
{
    const char *name = kind == PMU_DATA_VARIABLE ? pmu_dictionary_add_text(run->names, variable)
                       : kind == PMU_DATA_FILE   ? pmu_dictionary_add_text(run->names, run->path)
                                                 : name_kind(run->names, kind);
    *data =
        (struct pmu_location){name, .data_kind = kind,
                              .field = pmu_dictionary_add_text(run->names, field), .id = data->id};
}

/* What has no symbol, but lies within the file's segments, counts as the file. */
static void on_variable(void *context, size_t index, const struct pmu_symbol *symbol)
{
    struct run *run = context;
    struct pmu_location *data = run->locations[index];
    if (symbol->n_levels && *symbol->levels->function)
        settle_data(run, data, PMU_DATA_VARIABLE, symbol->levels->function, symbol->levels->file);
    else
        settle_data(run, data, symbol->n_levels ? PMU_DATA_FILE : data->data_kind, NULL, NULL);
}

static void name_data_run(struct run run, struct pmu_namer *namer, int64_t deadline_ns)
{
    AUTO(pmu_module_file_close) struct pmu_module_file code;
    char path[PATH_MAX];
    struct error why = {0};
    int rc = open_module(namer->profiler, run.locations[0]->module_key, &code, path, &why);
    run.path = path;
    for (size_t i = 0; i < run.count; i++)
        run.offsets[i] = run.locations[i]->offset;
    /* Fields are looked up always, so that a variable has one name in every reply. */
    struct pmu_lookup lookup = {run.offsets, run.count, true, deadline_ns, on_variable, &run, true};
    if (!rc && code.kind == PMU_CODE_FILE)
        rc = symbolize(namer, &code, &lookup, &why);
    array_foreach (each, run.locations, run.count) {
        struct pmu_location *data = *each;
        if (data->is_pending && rc < 0)
            data->note = make_note(run.names, path, &why);
        else if (data->is_pending)
            settle_data(&run, data, data->data_kind, NULL, NULL);
    }
}

/* Many offsets have come to have one name. Their stacks can merge if they have one location too. */
static void share_data_locations(struct pmu_dictionary *names, struct pmu_stacks *stacks)
{
    pmu_stacks_foreach (stack, stacks) {
        struct pmu_access access = pmu_stack_access(stack);
        const struct pmu_location *data = pmu_dictionary_location(names, access.place.module);
        if (!data->id || data->is_pending)
            continue;
        access.place.module = pmu_dictionary_add_location(names, data)->id ?: data->id;
        pmu_stack_set_access(stack, access);
    }
}

static int compare_modules(const struct pmu_location *a, const struct pmu_location *b)
{
    return !a->data_kind - !b->data_kind ?: COMPARE(a->module_key, b->module_key);
}

static int compare_places(const void *left, const void *right)
{
    const struct pmu_location *a = *(void *const *)left, *b = *(void *const *)right;
    return compare_modules(a, b) ?: COMPARE(a->offset, b->offset);
}

static int compare_run_weights(const void *left, const void *right)
{
    return COMPARE(((const struct run *)right)->weight, ((const struct run *)left)->weight);
}

static void weigh(const struct pmu_stacks *stacks, double *weights)
{
    pmu_stacks_foreach (stack, stacks) {
        if (stack->depth)
            weights[pmu_stack_frames(stack)->module] += stack->weight;
        weights[pmu_stack_access(stack).place.module] += stack->weight;
    }
}

/* Lists the modules heaviest first, in case time or room runs out before the last. */
static size_t list_runs(struct run all, const double *weights, struct run *runs)
{
    qsort(all.locations, all.count, sizeof(*all.locations), compare_places);
    size_t n_runs = 0;
    for (size_t i = 0; i < all.count; i++) {
        if (!i || compare_modules(all.locations[i], all.locations[i - 1]))
            runs[n_runs++] = (struct run){all.names, all.locations + i, all.offsets + i};
        runs[n_runs - 1].count++;
        runs[n_runs - 1].weight += weights[all.locations[i]->id];
    }
    qsort(runs, n_runs, sizeof(*runs), compare_run_weights);
    return n_runs;
}

bool pmu_name_locations(struct pmu_profile *profile, struct pmu_namer *namer, bool lines,
                        int64_t deadline_ns)
{
    size_t count = pmu_dictionary_count_locations(&profile->names);
    AUTO(arena_free) struct arena arena = {0};
    struct run all = {&profile->names, arena_alloc(&arena, count, sizeof(*all.locations)),
                      arena_alloc(&arena, count, sizeof(*all.offsets))};
    struct run *runs = arena_alloc(&arena, count, sizeof(*runs));
    double *weights = arena_alloc(&arena, count, sizeof(*weights));
    if (arena.failed)
        return false;
    for (size_t id = 1; id < count; id++)
        if (pmu_dictionary_location(all.names, id)->is_pending)
            all.locations[all.count++] = pmu_dictionary_edit(all.names, id);
    weigh(&profile->stacks, weights);
    size_t n_runs = list_runs(all, weights, runs);
    array_foreach (run, runs, n_runs) {
        if (run->locations[0]->data_kind)
            name_data_run(*run, namer, deadline_ns);
        else
            name_run(run, namer, (struct pmu_lookup){.lines = lines, deadline_ns, on_symbol});
    }
    if (!pmu_sample_sources[profile->event].has_data || !n_runs)
        return true;
    share_data_locations(&profile->names, &profile->stacks);
    share_data_locations(&profile->names, &profile->unwound);
    return true;
}

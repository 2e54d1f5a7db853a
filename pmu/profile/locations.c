#include "pmu/profile/locations.h"

#include <inttypes.h>
#include <search.h>
#include <stdlib.h>

enum { MAX_KEPT_BYTES = 8 << 20, TREE_OVERHEAD = 48 };

/* The frames of one module. */
struct run {
    struct pmu_locations *locations;
    size_t first, count;
    double weight;
};

/* Returns the tree's copy of a value, which is added if it is new. NULL if there is no room. */
static const void *keep(struct pmu_locations *locations, void **tree, const void *value,
                        size_t size, int (*compare)(const void *, const void *))
{
    void **found = tfind(value, tree, compare);
    if (found)
        return *found;
    locations->kept_bytes += size + TREE_OVERHEAD;
    void *copy = locations->kept_bytes <= MAX_KEPT_BYTES ? malloc(size) : NULL;
    if (copy && tsearch(memcpy(copy, value, size), tree, compare))
        return copy;
    free(copy);
    return NULL;
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(a, b);
}

const char *pmu_locations_keep_text(struct pmu_locations *locations, const char *text)
{
    return *text ? keep(locations, &locations->texts, text, strlen(text) + 1, compare_texts) : NULL;
}

static int compare_callers(const void *left, const void *right)
{
    const struct pmu_location *a = left, *b = right;
    /* Each text is kept once, so their addresses are enough. */
    const void *of_a[] = {a->module, a->function, a->file, a->inlined_into};
    const void *of_b[] = {b->module, b->function, b->file, b->inlined_into};
    return memcmp(of_a, of_b, sizeof(of_a)) ?: COMPARE(a->line, b->line);
}

static void add_note(struct pmu_locations *locations, const char *note)
{
    for (size_t i = 0; i < locations->n_notes; i++)
        if (locations->notes[i] == note)
            return;
    if (note && locations->n_notes < PMU_MAX_NOTES)
        locations->notes[locations->n_notes++] = note;
}

void pmu_locations_note(struct pmu_locations *locations, const char *format, ...)
{
    char note[PATH_MAX + sizeof(struct error)];
    FORMAT_ARGUMENTS(note, format);
    add_note(locations, pmu_locations_keep_text(locations, note));
}

static void note_failure(struct pmu_locations *locations, const char *module,
                         const struct error *err)
{
    pmu_locations_note(locations, err->remedy[0] ? "%s: %s (%s)" : "%s: %s", module, err->text,
                       err->remedy);
}

static void on_symbol(void *context, size_t index, const struct pmu_symbol *symbol)
{
    struct run *run = context;
    struct pmu_locations *locations = run->locations;
    struct pmu_location *location = &locations->list[run->first + index];
    for (size_t i = 0; i < symbol->n_levels; i++) {
        if (i > 0) {
            struct pmu_location caller = *location;
            caller.address = caller.has_address = 0;
            location->inlined_into =
                keep(locations, &locations->callers, &caller, sizeof(caller), compare_callers);
        }
        location->function = pmu_locations_keep_text(locations, symbol->levels[i].function);
        location->file = pmu_locations_keep_text(locations, symbol->levels[i].file);
        location->line = location->file ? symbol->levels[i].line : 0;
    }
    location->build_id = pmu_locations_keep_text(locations, symbol->build_id);
    location->has_address = !location->in_kernel || location->function;
    location->address = location->has_address ? symbol->address : 0;
}

static void name_run(struct run *run, struct pmu_lookup lookup, struct pmu_profiler *profiler,
                     struct pmu_symbolizer *symbolizer)
{
    struct pmu_locations *locations = run->locations;
    uint64_t key = locations->frames[run->first].module;
    AUTO(pmu_module_file_close) struct pmu_module_file code;
    char path[PATH_MAX];
    struct error err, gap = {0};
    struct pmu_recorder *recorder = pmu_profiler_lock(profiler);
    int rc = pmu_modules_open(&recorder->modules, key, &code, path, &err);
    if (key == PMU_MODULE_UNKNOWN && recorder->processes.denied)
        rc = error_system(&err, EACCES, "grant CAP_SYS_PTRACE",
                          "cannot read the mappings of processes that began earlier");
    else if (key == PMU_MODULE_UNKNOWN)
        rc = error_set(&err, ESRCH, "in a container, share the host's PID namespace",
                       "the process was out of sight, or ended before its mappings were known");
    pmu_profiler_unlock(profiler);

    struct pmu_location bare = {pmu_locations_keep_text(locations, path) ?: "[unknown]"};
    bare.in_kernel = key == PMU_MODULE_KERNEL;
    bare.has_address = key > PMU_MODULE_GUEST;
    for (size_t i = run->first; i < run->first + run->count; i++) {
        locations->offsets[i] = locations->frames[i].offset;
        locations->list[i] = bare;
        locations->list[i].address = bare.has_address ? locations->offsets[i] : 0;
    }
    lookup.offsets = locations->offsets + run->first;
    lookup.n_offsets = run->count;
    lookup.context = run;
    lookup.gap = &gap;
    if (!rc && code.kind != PMU_CODE_UNNAMED)
        rc = pmu_symbolize(symbolizer, &code, &lookup, &err);
    if (rc < 0 || gap.text[0])
        note_failure(locations, path, rc < 0 ? &err : &gap);
}

static int collect_frames(struct pmu_locations *locations, const struct pmu_stacks *stacks)
{
    struct pmu_frame *frames = locations->frames = malloc(stacks->size + 1);
    if (!frames)
        return -ENOMEM;
    size_t count = 0;
    for (const struct pmu_stack *stack = NULL; (stack = pmu_stacks_next(stacks, stack));) {
        memcpy(frames + count, pmu_stack_frames(stack), stack->depth * sizeof(*frames));
        count += stack->depth;
    }
    qsort(frames, count, sizeof(*frames), pmu_frame_compare);
    for (size_t i = 0; i < count; i++)
        if (i == 0 || pmu_frame_compare(&frames[i], &frames[locations->count - 1]) != 0)
            frames[locations->count++] = frames[i];
    locations->list = calloc(locations->count + 1, sizeof(*locations->list));
    locations->offsets = calloc(locations->count + 1, sizeof(*locations->offsets));
    return locations->list && locations->offsets ? 0 : -ENOMEM;
}

static int compare_module_with_run(const void *module, const void *element)
{
    const struct run *run = element;
    return COMPARE(*(const uint64_t *)module, run->locations->frames[run->first].module);
}

static int compare_run_weights(const void *left, const void *right)
{
    return COMPARE(((const struct run *)right)->weight, ((const struct run *)left)->weight);
}

/* Lists the modules heaviest first, in case time or room runs out before the last. */
static void list_runs(struct pmu_locations *locations, const struct pmu_stacks *stacks,
                      struct buffer *list)
{
    for (size_t first = 0, end = 0; first < locations->count; first = end) {
        while (end < locations->count &&
               locations->frames[end].module == locations->frames[first].module)
            end++;
        buffer_add(list, &(struct run){locations, first, end - first}, sizeof(struct run));
    }
    size_t count = list->size / sizeof(struct run);
    if (!count)
        return;
    for (const struct pmu_stack *stack = NULL; (stack = pmu_stacks_next(stacks, stack));) {
        struct run *run = bsearch(&pmu_stack_frames(stack)->module, list->data, count, sizeof(*run),
                                  compare_module_with_run);
        run->weight += stack->weight;
    }
    qsort(list->data, count, sizeof(struct run), compare_run_weights);
}

int pmu_locations_name(struct pmu_locations *locations, const struct pmu_stacks *stacks, bool lines,
                       int64_t deadline_ns, struct pmu_profiler *profiler,
                       struct pmu_symbolizer *symbolizer)
{
    if (collect_frames(locations, stacks) < 0)
        return -ENOMEM;
    AUTO(buffer_free) struct buffer runs = {0};
    list_runs(locations, stacks, &runs);
    struct pmu_lookup lookup = {.lines = lines, deadline_ns, on_symbol};
    for (size_t at = 0; at < runs.size; at += sizeof(struct run))
        name_run((struct run *)(runs.data + at), lookup, profiler, symbolizer);
    if (locations->kept_bytes > MAX_KEPT_BYTES)
        add_note(locations,
                 "there is no room for all the names (ask for one process or fewer seconds)");
    return runs.failed ? -ENOMEM : 0;
}

const struct pmu_location *pmu_locations_find(const struct pmu_locations *locations,
                                              const struct pmu_frame *frame)
{
    const struct pmu_frame *found =
        bsearch(frame, locations->frames, locations->count, sizeof(*frame), pmu_frame_compare);
    return &locations->list[found - locations->frames];
}

void pmu_locations_free(struct pmu_locations *locations)
{
    tdestroy(locations->texts, free);
    tdestroy(locations->callers, free);
    free(locations->frames);
    free(locations->offsets);
    free(locations->list);
    *locations = (struct pmu_locations){0};
}

void pmu_location_add_name(struct buffer *out, const struct pmu_location *location,
                           bool with_offset)
{
    const char *module = basename(location->module);
    if (location->function)
        buffer_puts(out, location->function);
    else if (with_offset && location->has_address)
        buffer_printf(out, "%s+0x%" PRIx64, module, location->address);
    else
        buffer_printf(out, module[0] == '[' ? "%s" : "[%s]", module);
}

uint64_t pmu_locations_offset(const struct pmu_locations *locations,
                              const struct pmu_location *location)
{
    return location->in_kernel ? 0 : locations->offsets[location - locations->list];
}

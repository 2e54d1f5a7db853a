#include "pmu/profile/places.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>

#include "pmu/machine/kernel.h"
#include "pmu/profile/compare.h"

#define TIME_LIMIT_NS (30 * NS_PER_SECOND)

enum { MAX_KEPT_BYTES = 8 << 20, TREE_OVERHEAD = 48 };

/* The frames of one module. */
struct run {
    struct pmu_places *places;
    size_t first, count;
    double weight;
};

static const void *keep(struct pmu_places *places, void **tree, const void *value, size_t size,
                        int (*compare)(const void *, const void *))
{
    void **found = tfind(value, tree, compare);
    if (found)
        return *found;
    places->kept_bytes += size + TREE_OVERHEAD;
    void *copy = places->kept_bytes <= MAX_KEPT_BYTES ? malloc(size) : NULL;
    if (copy && tsearch(memcpy(copy, value, size), tree, compare))
        return copy;
    free(copy);
    return NULL;
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(a, b);
}

const char *pmu_places_keep_text(struct pmu_places *places, const char *text)
{
    return *text ? keep(places, &places->texts, text, strlen(text) + 1, compare_texts) : NULL;
}

static int compare_callers(const void *left, const void *right)
{
    const struct pmu_place *a = left, *b = right;
    uintptr_t keys[2][5] = {
        {(uintptr_t)a->module, (uintptr_t)a->function, (uintptr_t)a->file, a->line,
         (uintptr_t)a->inlined_into},
        {(uintptr_t)b->module, (uintptr_t)b->function, (uintptr_t)b->file, b->line,
         (uintptr_t)b->inlined_into},
    };
    return memcmp(keys[0], keys[1], sizeof(keys[0]));
}

static void add_note(struct pmu_places *places, const char *note)
{
    if (note && places->n_notes < PMU_MAX_NOTES)
        places->notes[places->n_notes++] = note;
}

static void note_failure(struct pmu_places *places, const char *module, const struct error *err)
{
    AUTO(buffer_free) struct buffer note = {0};
    buffer_printf(&note, "%s: %s", module, err->text);
    if (err->remedy[0])
        buffer_printf(&note, " (%s)", err->remedy);
    add_note(places, pmu_places_keep_text(places, buffer_text(&note)));
}

static void on_symbol(void *context, size_t index, const struct pmu_symbol *symbol)
{
    struct run *run = context;
    struct pmu_places *places = run->places;
    struct pmu_place *place = &places->places[run->first + index];
    for (size_t i = 0; i < symbol->n_levels; i++) {
        if (i > 0) {
            struct pmu_place caller = *place;
            caller.address = caller.has_address = 0;
            place->inlined_into =
                keep(places, &places->callers, &caller, sizeof(caller), compare_callers);
        }
        place->function = pmu_places_keep_text(places, symbol->levels[i].function);
        place->file = pmu_places_keep_text(places, symbol->levels[i].file);
        place->line = place->file ? symbol->levels[i].line : 0;
    }
    place->has_address = !place->in_kernel || place->function;
    place->address = place->has_address ? symbol->address : 0;
}

static int look_up(struct run *run, const struct pmu_module_file *code, struct pmu_lookup lookup,
                   struct pmu_symbolizer *symbolizer, struct error *err)
{
    uint64_t *offsets = calloc(run->count, sizeof(*offsets));
    if (!offsets)
        return error_no_memory(err);
    for (size_t i = 0; i < run->count; i++)
        offsets[i] = run->places->frames[run->first + i].offset;
    lookup.offsets = offsets;
    lookup.n_offsets = run->count;
    lookup.context = run;
    int rc = pmu_symbolize(symbolizer, code, &lookup, err);
    free(offsets);
    return rc;
}

static void name_run(struct run *run, const struct pmu_lookup *lookup,
                     struct pmu_profiler *profiler, struct pmu_symbolizer *symbolizer)
{
    struct pmu_places *places = run->places;
    uint64_t key = places->frames[run->first].module;
    AUTO(pmu_module_file_close) struct pmu_module_file code;
    char path[PATH_MAX];
    struct error err;
    struct pmu_recorder *recorder = pmu_profiler_lock(profiler);
    int rc = pmu_modules_open(&recorder->modules, key, &code, path, &err);
    if (key == PMU_MODULE_UNKNOWN && recorder->processes.denied)
        rc = error_system(&err, EACCES, "grant CAP_SYS_PTRACE",
                          "cannot read the mappings of processes that began earlier");
    pmu_profiler_unlock(profiler);

    struct pmu_place bare = {pmu_places_keep_text(places, path) ?: "[unknown]"};
    bare.in_kernel = key == PMU_MODULE_KERNEL;
    bare.has_address = key != PMU_MODULE_KERNEL && key != PMU_MODULE_UNKNOWN;
    for (size_t i = run->first; i < run->first + run->count; i++) {
        places->places[i] = bare;
        places->places[i].address = bare.has_address ? places->frames[i].offset : 0;
    }
    if (!rc && code.kind != PMU_CODE_UNNAMED)
        rc = look_up(run, &code, *lookup, symbolizer, &err);
    if (rc < 0)
        note_failure(places, path, &err);
}

static int collect_frames(struct pmu_places *places, const struct pmu_stacks *stacks)
{
    struct pmu_frame *frames = places->frames = malloc(stacks->size + 1);
    if (!frames)
        return -ENOMEM;
    size_t count = 0;
    for (const struct pmu_stack *stack = NULL; (stack = pmu_stacks_next(stacks, stack));) {
        memcpy(frames + count, pmu_stack_frames(stack), stack->depth * sizeof(*frames));
        count += stack->depth;
    }
    qsort(frames, count, sizeof(*frames), pmu_frame_compare);
    for (size_t i = 0; i < count; i++)
        if (i == 0 || pmu_frame_compare(&frames[i], &frames[places->count - 1]) != 0)
            frames[places->count++] = frames[i];
    places->places = calloc(places->count + 1, sizeof(*places->places));
    return places->places ? 0 : -ENOMEM;
}

static int compare_module_with_run(const void *module, const void *element)
{
    const struct run *run = element;
    return COMPARE(*(const uint64_t *)module, run->places->frames[run->first].module);
}

static int compare_run_weights(const void *left, const void *right)
{
    return COMPARE(((const struct run *)right)->weight, ((const struct run *)left)->weight);
}

/* Lists the modules heaviest first, so that those matter least which time or room runs out on. */
static void list_runs(struct pmu_places *places, const struct pmu_stacks *stacks,
                      struct buffer *list)
{
    for (size_t first = 0, end = 0; first < places->count; first = end) {
        while (end < places->count && places->frames[end].module == places->frames[first].module)
            end++;
        buffer_add(list, &(struct run){places, first, end - first}, sizeof(struct run));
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

int pmu_places_name(struct pmu_places *places, const struct pmu_stacks *stacks, bool lines,
                    struct pmu_profiler *profiler, struct pmu_symbolizer *symbolizer)
{
    if (collect_frames(places, stacks) < 0)
        return -ENOMEM;
    AUTO(buffer_free) struct buffer runs = {0};
    list_runs(places, stacks, &runs);
    struct pmu_lookup lookup = {.lines = lines, kernel_now_ns() + TIME_LIMIT_NS, on_symbol};
    for (size_t at = 0; at < runs.size; at += sizeof(struct run))
        name_run((struct run *)(runs.data + at), &lookup, profiler, symbolizer);
    if (places->kept_bytes > MAX_KEPT_BYTES)
        add_note(places,
                 "there is no room for all the names (ask for one process or fewer seconds)");
    return runs.failed ? -ENOMEM : 0;
}

const struct pmu_place *pmu_places_find(const struct pmu_places *places,
                                        const struct pmu_frame *frame)
{
    const struct pmu_frame *found =
        bsearch(frame, places->frames, places->count, sizeof(*frame), pmu_frame_compare);
    return &places->places[found - places->frames];
}

void pmu_places_free(struct pmu_places *places)
{
    tdestroy(places->texts, free);
    tdestroy(places->callers, free);
    free(places->frames);
    free(places->places);
    *places = (struct pmu_places){0};
}

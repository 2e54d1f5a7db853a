/* The helper is told only of the mappings in which a process has been seen to run, and is given
 * only the files that it asks for. So the first stack through a library takes further rounds. */
#include "pmu/profile/unwinding.h"

#include <stdlib.h>

#include "pmu/profile/waits.h"

enum { MAX_ROUNDS = 32 };

struct job {
    struct pmu_profiler *profiler;
    struct pmu_symbolizer *symbolizer;
    const struct pmu_copied_sample *sample;
    struct pmu_unwind_request request;
    uint64_t modules[PMU_UNWIND_MAPPINGS]; /* Of the request's mappings. */
    size_t n_unreadable;
    uint64_t unreadable[MAX_ROUNDS]; /* Modules whose files the helper couldn't be given. */

    struct pmu_unwound result;
    struct pmu_whole_stack unwound; /* Without frames until the program's first is known. */
};

static bool is_unreadable(const struct job *job, uint64_t module)
{
    for (size_t i = 0; i < job->n_unreadable; i++)
        if (job->unreadable[i] == module)
            return true;
    return false;
}

static void add_mappings(struct job *job, struct pmu_recorder *recorder,
                         const struct pmu_image *image, bool with_files)
{
    struct pmu_unwind_request *request = &job->request;
    array_foreach (mapping, image->mappings, image->n_mappings) {
        if (!mapping->bound || request->n_mappings == PMU_UNWIND_MAPPINGS)
            continue;
        bool has_file = pmu_modules_is_elf(&recorder->modules, mapping->module) &&
                        !is_unreadable(job, mapping->module);
        if (has_file != with_files ||
            pmu_image_find_mapping(image, mapping->start, job->sample->hit.time) != mapping)
            continue;
        job->modules[request->n_mappings] = mapping->module;
        request->mappings[request->n_mappings++] = (struct pmu_code_mapping){
            mapping->start, mapping->end, mapping->offset,
            has_file ? pmu_held_key(&recorder->modules.held, mapping->module) : 0};
    }
}

/* Returns whether the list has changed. Files come first, in case there isn't room for all. */
static bool list_mappings(struct job *job, struct pmu_recorder *recorder)
{
    struct pmu_unwind_request *request = &job->request;
    uint32_t before = request->n_mappings;
    request->n_mappings = 0;
    const struct pmu_hit *hit = &job->sample->hit;
    const struct pmu_image *image =
        pmu_processes_find(&recorder->processes, hit->pid, hit->time, 0);
    if (image) {
        add_mappings(job, recorder, image, true);
        add_mappings(job, recorder, image, false);
    }
    return request->n_mappings != before;
}

/* False if the helper asks for a file that isn't in the request. */
static bool give_file(struct job *job, uint64_t key)
{
    size_t i = 0;
    while (i < job->request.n_mappings && job->request.mappings[i].key != key)
        i++;
    if (i == job->request.n_mappings)
        return false;
    AUTO(pmu_module_file_close) struct pmu_module_file code;
    char path[PATH_MAX];
    struct error err;
    int rc = pmu_modules_open(&pmu_profiler_lock(job->profiler)->modules, job->modules[i], &code,
                              path, &err);
    pmu_profiler_unlock(job->profiler);
    if (rc < 0 || pmu_symbolizer_give_file(job->symbolizer, &code) < 0)
        job->unreadable[job->n_unreadable++] = job->modules[i];
    return true;
}

/* Puts the addresses below the sample's frames in the kernel. */
static void locate(struct job *job, struct pmu_recorder *recorder)
{
    const struct pmu_unwound *result = &job->result;
    struct pmu_whole_stack *whole = &job->unwound;
    *whole = job->sample->by_frame_pointers;
    size_t in_kernel = 0;
    while (in_kernel < whole->stack.depth && whole->frames[in_kernel].module == PMU_MODULE_KERNEL)
        in_kernel++;
    size_t found = pmu_recorder_locate(recorder, &job->sample->hit, result->addresses,
                                       MIN(result->depth, PMU_MAX_DEPTH - in_kernel),
                                       whole->frames + in_kernel);
    whole->stack.depth = found ? in_kernel + found : 0;
    if (!found || (result->is_whole && found == result->depth))
        return;
    pmu_mark_truncated(whole);

    /* A search of the stack can find only code that the helper knows of. So the program, which is
     * mapped first, counts as seen. */
    const struct pmu_hit *hit = &job->sample->hit;
    const struct pmu_image *image =
        pmu_processes_find(&recorder->processes, hit->pid, hit->time, 0);
    if (image && image->n_mappings && !image->mappings[0].bound)
        pmu_recorder_locate(recorder, hit, &(uint64_t){image->mappings[0].start}, 1,
                            &(struct pmu_frame){0});
}

/* False if the helper failed. */
static bool unwind(struct job *job)
{
    list_mappings(job, pmu_profiler_lock(job->profiler));
    pmu_profiler_unlock(job->profiler);
    for (int round = 0; round < MAX_ROUNDS; round++) {
        if (pmu_unwind(job->symbolizer, &job->request, &job->result) < 0 ||
            (job->result.missing_key && !give_file(job, job->result.missing_key)))
            return false;
        struct pmu_recorder *recorder = pmu_profiler_lock(job->profiler);
        locate(job, recorder);
        bool has_changed = list_mappings(job, recorder);
        pmu_profiler_unlock(job->profiler);
        if (!has_changed && !job->result.missing_key)
            break;
    }
    return true;
}

static void store_stack(struct pmu_profiler *profiler, struct pmu_symbolizer *symbolizer,
                        const struct pmu_copied_sample *sample)
{
    struct job job = {profiler, symbolizer, sample, .request.n_chain = sample->n_chain,
                      .request.stack = sample->stack};
    memcpy(job.request.chain, sample->chain, sample->n_chain * sizeof(*sample->chain));
    const struct pmu_stack *stack =
        unwind(&job) && job.unwound.stack.depth ? &job.unwound.stack : NULL;
    struct pmu_recorder *recorder = pmu_profiler_lock(profiler);
    if (stack && stack->has_access)
        pmu_stack_set_access(&job.unwound.stack,
                             pmu_stack_access(&sample->by_frame_pointers.stack));
    if (sample->hit.event == PMU_OFF_CPU)
        pmu_waits_unwound(recorder->waits, sample, &job.result, stack);
    else
        pmu_store_add(&recorder->unwound[sample->hit.event], sample->hit.time,
                      stack ?: &sample->by_frame_pointers.stack, NULL);
    pmu_profiler_unlock(profiler);
}

void pmu_unwind_waiting(struct pmu_profiler *profiler, struct pmu_symbolizer *symbolizer)
{
    /* Only those that wait now, so that the thread gets to its other work. */
    size_t count = pmu_profiler_lock(profiler)->n_copies;
    pmu_profiler_unlock(profiler);
    for (; count && !pmu_symbolizer_is_cancelled(symbolizer); count--) {
        struct pmu_copied_sample *sample = pmu_recorder_take_copy(pmu_profiler_lock(profiler));
        pmu_profiler_unlock(profiler);
        store_stack(profiler, symbolizer, sample);
        free(sample);
    }
}

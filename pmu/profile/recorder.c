#include "pmu/profile/recorder.h"

#include <stdlib.h>
#include <sys/sysmacros.h>

#include "pmu/machine/topology.h"
#include "pmu/profile/contended_lines.h"
#include "pmu/sample/sharing.h"

enum { MAX_COPIES = 512 };

/* The records, as linux/perf_event.h describes them. */
struct task_record {
    struct perf_event_header header;
    uint32_t pid, parent_pid, tid, parent_tid;
};

struct comm_record {
    struct perf_event_header header;
    uint32_t pid, tid;
    char name[];
};

struct mmap_record {
    struct perf_event_header header;
    uint32_t pid, tid;
    uint64_t start, size, offset;
    uint32_t major, minor;
    uint64_t inode, generation;
    uint32_t protection, flags;
    char path[];
};

struct cgroup_record {
    struct perf_event_header header;
    uint64_t id;
    char path[];
};

struct pmu_recorder *pmu_recorder_new(const struct pmu_paths *paths)
{
    struct pmu_recorder *recorder = calloc(1, sizeof(*recorder));
    if (!recorder)
        return NULL;
    pmu_modules_init(&recorder->modules, paths->procfs);
    pmu_processes_init(&recorder->processes, &recorder->modules);
    pmu_threads_init(&recorder->threads, paths->procfs);
    pmu_owners_init(&recorder->owners, paths);
    pmu_cgroups_init(&recorder->cgroups, paths);
    pmu_data_maps_init(&recorder->data_maps);
    pmu_contended_lines_init(&recorder->contended_lines);
    for (int event = 0; event < PMU_SAMPLERS; event++) {
        size_t bytes = pmu_sample_sources[event].bytes_per_second;
        recorder->stores[event].second_limit = bytes;
        recorder->unwound[event].second_limit = bytes / 3 * 4; /* They are deeper. */
    }
    STAILQ_INIT(&recorder->copies);
    return recorder;
}

void pmu_recorder_expire(struct pmu_recorder *recorder, int event, int64_t first_second)
{
    pmu_store_expire(&recorder->stores[event], first_second);
    pmu_store_expire(&recorder->unwound[event], first_second);
}

void pmu_recorder_free(struct pmu_recorder *recorder)
{
    if (!recorder)
        return;
    for (int event = 0; event < PMU_SAMPLERS; event++)
        pmu_recorder_expire(recorder, event, INT64_MAX);
    pmu_cache_clear(&recorder->data_maps.by_pid);
    pmu_cache_clear(&recorder->contended_lines);
    buffer_free(&recorder->memory_nodes.blocks);
    while (recorder->n_copies)
        free(pmu_recorder_take_copy(recorder));
    pmu_cache_clear(&recorder->cgroups.paths);
    pmu_pod_names_free(&recorder->cgroups.pod_names);
    pmu_cache_clear(&recorder->processes.by_pid);
    pmu_cache_clear(&recorder->threads.by_id);
    pmu_cache_clear(&recorder->owners.by_thread);
    pmu_modules_clear(&recorder->modules);
    free(recorder);
}

void pmu_recorder_read_machine(struct pmu_recorder *recorder, const struct pmu_paths *paths)
{
    pmu_memory_nodes_read(&recorder->memory_nodes, paths->sysfs);
    struct pmu_topology topology;
    if (pmu_topology_read(paths, &topology, &(struct error){0}) < 0)
        return;
    array_foreach (cpu, topology.cpus, topology.n_cpus) {
        recorder->places[cpu->id].node = cpu->node + 1;
        recorder->places[cpu->id].core = cpu->first_sibling + 1;
    }
    pmu_topology_free(&topology);
}

static struct pmu_frame locate(struct pmu_recorder *recorder, struct pmu_image *image,
                               const struct pmu_hit *hit, uint64_t address)
{
    struct pmu_mapping *mapping = image ? pmu_image_find_mapping(image, address, hit->time) : NULL;
    if (!mapping)
        return (struct pmu_frame){PMU_MODULE_UNKNOWN};
    if (!pmu_modules_bind(&recorder->modules, mapping, image->live_thread ?: hit->pid, image->since,
                          hit->time)) {
        image->checked = 0;
        return (struct pmu_frame){PMU_MODULE_UNKNOWN};
    }
    return (struct pmu_frame){mapping->module, address - mapping->start + mapping->offset};
}

void pmu_mark_truncated(struct pmu_whole_stack *whole)
{
    whole->stack.depth = MIN(whole->stack.depth + 1, PMU_MAX_DEPTH);
    whole->frames[whole->stack.depth - 1] = (struct pmu_frame){PMU_MODULE_TRUNCATED};
}

/* `chain` is innermost first, with a marker before the kernel's part and the program's. It doesn't
 * say why it ends, so it is known to be cut short only at the kernel's limit. */
static void locate_chain(struct pmu_recorder *recorder, struct pmu_image *image,
                         const struct pmu_hit *hit, const uint64_t *chain, size_t length,
                         struct pmu_whole_stack *whole)
{
    size_t depth = 0;
    bool is_return = false, in_program = false;
    for (size_t i = 0; i < length && depth < PMU_MAX_DEPTH; i++) {
        if (chain[i] >= PERF_CONTEXT_MAX) {
            in_program = chain[i] == PERF_CONTEXT_USER;
            is_return = false;
            continue;
        }
        /* A return address belongs to the next line, or even the next function. */
        uint64_t address = chain[i] - is_return;
        struct pmu_frame frame = {PMU_MODULE_KERNEL, address};
        if (in_program || !pmu_is_in_kernel(address))
            frame = locate(recorder, image, hit, address);
        /* Where frame pointers are missing, the chain runs into data. */
        if (frame.module == PMU_MODULE_UNKNOWN)
            break;
        whole->frames[depth++] = frame;
        is_return = true;
    }
    whole->stack.depth = depth;
    if (depth >= PERF_MAX_STACK_DEPTH)
        pmu_mark_truncated(whole);
}

size_t pmu_recorder_locate(struct pmu_recorder *recorder, const struct pmu_hit *hit,
                           const uint64_t *addresses, size_t count, struct pmu_frame *frames)
{
    struct pmu_image *image = pmu_processes_find(&recorder->processes, hit->pid, hit->time, 0);
    for (size_t i = 0; i < count; i++) {
        frames[i] = i && addresses[i] == PMU_UNWIND_GAP
                        ? (struct pmu_frame){PMU_MODULE_TRUNCATED}
                        : locate(recorder, image, hit, addresses[i] - (i > 0));
        if (frames[i].module == PMU_MODULE_UNKNOWN)
            return i;
    }
    return count;
}

/* "" if it isn't known. `image` may be NULL. */
static const char *thread_name(struct pmu_recorder *recorder, const struct pmu_image *image,
                               uint32_t pid, uint32_t tid)
{
    if (!image || !pmu_is_visible(tid))
        return "";
    if (tid == pid)
        return image->name;
    return pmu_threads_find(&recorder->threads, pid, tid, recorder->processes.missed_before);
}

void pmu_recorder_describe(struct pmu_recorder *recorder, const struct pmu_hit *hit,
                           const uint64_t *chain, size_t length, struct pmu_whole_stack *whole)
{
    struct pmu_image *image = NULL;
    if (pmu_is_visible(hit->pid))
        image = pmu_processes_find(&recorder->processes, hit->pid, hit->time,
                                   pmu_is_in_kernel(hit->ip) || hit->in_guest ? 0 : hit->ip);
    whole->stack = (struct pmu_stack){hit->weight, 1, hit->cpu, .cgroup = hit->cgroup, hit->pid};
    snprintf(whole->stack.process, PMU_NAME_SIZE, "%s",
             image && image->name[0] ? image->name : "[unknown]");
    const char *thread = thread_name(recorder, image, hit->pid, hit->tid);
    snprintf(whole->stack.thread, PMU_NAME_SIZE, "%s", *thread ? thread : "[unknown]");
    /* A guest's addresses mean nothing on the host. */
    whole->frames[0] = (struct pmu_frame){hit->in_guest ? PMU_MODULE_GUEST : PMU_MODULE_UNKNOWN};
    if (!hit->in_guest)
        locate_chain(recorder, image, hit, chain, length, whole);
    if (!hit->in_guest && !whole->stack.depth)
        locate_chain(recorder, image, hit, &hit->ip, 1, whole);
    whole->stack.depth = MAX(whole->stack.depth, 1);

    pmu_cgroups_find(&recorder->cgroups, hit->cgroup); /* Learn its path while it exists. */
}

static struct pmu_access describe_access(struct pmu_recorder *recorder, const struct pmu_hit *hit)
{
    struct pmu_data_place place = pmu_data_locate(&recorder->data_maps, &recorder->processes, hit);
    struct pmu_access access = {
        .place = place.frame,
        .cpu_node = recorder->places[hit->cpu].node,
        .data_node = pmu_memory_node_of(&recorder->memory_nodes, hit->physical_address) + 1,
        .kind = place.kind,
        .source = hit->source,
        .cycles = (float)hit->cycles};
    if (hit->event == PMU_CONTENTION)
        pmu_contended_lines_add(&recorder->contended_lines, hit,
                                recorder->places[hit->cpu].core ?: hit->cpu + 1, &place, &access);
    return access;
}

/* Also leaves the stack in `whole`. */
static void add_stack(struct pmu_recorder *recorder, const struct pmu_hit *hit,
                      const uint64_t *chain, size_t length, struct pmu_whole_stack *whole)
{
    pmu_recorder_describe(recorder, hit, chain, length, whole);
    if (pmu_sample_sources[hit->event].has_data)
        pmu_stack_set_access(&whole->stack, describe_access(recorder, hit));
    /* A store has no latency, and only shows what is written. */
    if (hit->event == PMU_CONTENTION &&
        (!hit->cycles || (hit->sign == PMU_HINT && !pmu_stack_access(&whole->stack).line)))
        return;
    pmu_store_add(&recorder->stores[hit->event], hit->time, &whole->stack, recorder->counts);
}

void pmu_recorder_add_hit(struct pmu_recorder *recorder, const struct pmu_hit *hit)
{
    struct pmu_hit whole = *hit;
    if (hit->lacks_process)
        pmu_owners_complete(&recorder->owners, &whole);
    add_stack(recorder, &whole, NULL, 0, &(struct pmu_whole_stack){0});
}

static void copy_chain(const struct pmu_sample *sample, struct pmu_copied_sample *copy)
{
    size_t marker = 0;
    while (marker < sample->depth && sample->callchain[marker] != PERF_CONTEXT_USER)
        marker++;
    copy->n_chain = 0;
    for (size_t i = marker + 2; i < sample->depth && copy->n_chain < PMU_UNWIND_DEPTH; i++)
        copy->chain[copy->n_chain++] = sample->callchain[i];
}

struct pmu_copied_sample *pmu_recorder_queue_copy(struct pmu_recorder *recorder,
                                                  const struct pmu_hit *hit,
                                                  const struct pmu_sample *sample,
                                                  const struct pmu_whole_stack *whole)
{
    struct pmu_copied_sample *copy = recorder->n_copies < MAX_COPIES ? malloc(sizeof(*copy)) : NULL;
    if (!copy)
        return NULL;
    copy->hit = *hit;
    copy->by_frame_pointers = *whole;
    copy_chain(sample, copy);
    copy->stack.size = MIN(sample->stack_size, sizeof(copy->stack.bytes));
    memcpy(copy->stack.registers, sample->registers, sizeof(copy->stack.registers));
    memcpy(copy->stack.bytes, sample->stack, copy->stack.size);
    STAILQ_INSERT_TAIL(&recorder->copies, copy, next);
    recorder->n_copies++;
    return copy;
}

/* If the helper falls behind, the stacks that it does unwind stand for more. */
static void add_copy(struct pmu_recorder *recorder, const struct pmu_hit *hit,
                     const struct pmu_sample *sample, const struct pmu_whole_stack *whole)
{
    if (!sample->registers || hit->in_guest || !pmu_is_visible(hit->pid))
        pmu_store_add(&recorder->unwound[hit->event], hit->time, &whole->stack, NULL);
    else
        pmu_recorder_queue_copy(recorder, hit, sample, whole);
}

struct pmu_copied_sample *pmu_recorder_take_copy(struct pmu_recorder *recorder)
{
    struct pmu_copied_sample *copy = STAILQ_FIRST(&recorder->copies);
    if (copy) {
        STAILQ_REMOVE_HEAD(&recorder->copies, next);
        recorder->n_copies--;
    }
    return copy;
}

static void add_sample(struct pmu_recorder *recorder, const struct pmu_record *record)
{
    struct pmu_sample sample;
    if (!pmu_sample_parse(record->header, record->sample_type, &sample)) {
        recorder->counts[record->cpu].lost++;
        return;
    }
    if (sample.in_guest && recorder->exclude_guests)
        return;
    recorder->counts[record->cpu].taken++;
    sample.period =
        (record->is_dense ? PMU_DENSE_PERIOD_NS : PMU_TIMER_PERIOD_NS) + record->throttled_ns;
    struct pmu_hit hit = pmu_hit_from(PMU_TIME, record->cpu, &sample);
    pmu_owners_add(&recorder->owners, hit.tid, hit.pid, hit.cgroup, hit.time);
    struct pmu_whole_stack whole;
    add_stack(recorder, &hit, sample.callchain, sample.depth, &whole);
    if (pmu_sample_has_copy(&sample))
        add_copy(recorder, &hit, &sample, &whole);
}

void pmu_recorder_add_fault(void *context, int cpu, const struct pmu_sample *sample, double chance)
{
    struct pmu_recorder *recorder = context;
    recorder->counts[cpu].taken++;
    struct pmu_hit hit = pmu_hit_from(PMU_PAGE_FAULTS, cpu, sample);
    struct pmu_whole_stack whole;
    add_stack(recorder, &hit, sample->callchain, sample->depth, &whole);
    if (!chance)
        return;
    whole.stack.weight /= chance;
    add_copy(recorder, &hit, sample, &whole);
}

/* Whether a whole string starts at that offset. */
static bool has_text(const struct pmu_record *record, size_t offset)
{
    size_t size = record->header->size;
    return offset < size && memchr((const char *)record->header + offset, '\0', size - offset);
}

/* A new thread has the name of the one that started it. */
static void add_thread(struct pmu_recorder *recorder, const struct task_record *task, int64_t time)
{
    const struct pmu_image *image = pmu_processes_find(&recorder->processes, task->pid, time, 0);
    pmu_threads_name(&recorder->threads, task->tid,
                     thread_name(recorder, image, task->pid, task->parent_tid), time);
}

/* Threads share their process's mappings, and the first of them gives it its name. */
static void add_task(struct pmu_recorder *recorder, const struct pmu_record *record)
{
    const struct task_record *task = (const void *)record->header;
    if (record->header->size < sizeof(*task) || !pmu_is_visible(task->pid))
        return;
    bool is_fork = task->header.type == PERF_RECORD_FORK;
    if (is_fork)
        pmu_owners_add(&recorder->owners, task->tid, task->pid, 0, record->time);
    if (is_fork && task->pid != task->tid)
        add_thread(recorder, task, record->time);
    else if (is_fork)
        pmu_processes_fork(&recorder->processes, task->pid, task->parent_pid, record->time);
    else if (task->pid == task->tid)
        pmu_processes_exit(&recorder->processes, task->pid, record->time);
}

static void add_name(struct pmu_recorder *recorder, const struct pmu_record *record)
{
    const struct comm_record *comm = (const void *)record->header;
    if (!has_text(record, sizeof(*comm)) || !pmu_is_visible(comm->pid))
        return;
    if (comm->pid == comm->tid)
        pmu_processes_name(&recorder->processes, comm->pid, comm->name,
                           comm->header.misc & PERF_RECORD_MISC_COMM_EXEC, record->time);
    else
        pmu_threads_name(&recorder->threads, comm->tid, comm->name, record->time);
}

static void add_mapping(struct pmu_recorder *recorder, const struct pmu_record *record)
{
    const struct mmap_record *map = (const void *)record->header;
    if (!has_text(record, sizeof(*map)) || !pmu_is_visible(map->pid))
        return;
    /* Memory without a file has its address as its offset, which must stay secret. */
    struct pmu_mapping mapping = {map->start, map->start + map->size, map->inode ? map->offset : 0};
    mapping.since = record->time;
    mapping.file = pmu_modules_add_file(&recorder->modules, map->path,
                                        makedev(map->major, map->minor), map->inode, map->start);
    pmu_processes_map(&recorder->processes, map->pid, &mapping);
}

static void add_cgroup(struct pmu_recorder *recorder, const struct pmu_record *record)
{
    const struct cgroup_record *cgroup = (const void *)record->header;
    if (has_text(record, sizeof(*cgroup)))
        pmu_cgroups_add(&recorder->cgroups, cgroup->id, cgroup->path);
}

static void add_loss(struct pmu_recorder *recorder, const struct pmu_record *record)
{
    uint64_t lost = pmu_record_lost(record->header);
    recorder->counts[record->cpu].lost += lost;
    pmu_store_add_loss(&recorder->stores[PMU_TIME], record->time, lost);
    recorder->processes.missed_before = MAX(recorder->processes.missed_before, record->time);
}

static void add_throttle(struct pmu_recorder *recorder, const struct pmu_record *record)
{
    pmu_store_add_throttle(&recorder->stores[PMU_TIME], record->time);
}

void pmu_recorder_add_record(void *recorder, const struct pmu_record *record)
{
    static void (*const handlers[])(struct pmu_recorder *, const struct pmu_record *) = {
        [PERF_RECORD_SAMPLE] = add_sample, [PERF_RECORD_FORK] = add_task,
        [PERF_RECORD_EXIT] = add_task,     [PERF_RECORD_COMM] = add_name,
        [PERF_RECORD_MMAP2] = add_mapping, [PERF_RECORD_CGROUP] = add_cgroup,
        [PERF_RECORD_LOST] = add_loss,     [PERF_RECORD_THROTTLE] = add_throttle};
    uint32_t type = record->header->type;
    if (type < COUNT_OF(handlers) && handlers[type])
        handlers[type](recorder, record);
}

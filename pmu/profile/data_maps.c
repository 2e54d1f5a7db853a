#include "pmu/profile/data_maps.h"

#include <inttypes.h>
#include <stdlib.h>

#include "pmu/machine/kernel.h"
#include "pmu/profile/maps_line.h"

/* Reading takes a process's lock on its mappings. It may take 1/200 of the time, and for any one
 * process 1/1000. */
enum { HOST_PAUSE_FACTOR = 200, PROCESS_PAUSE_FACTOR = 1000 };
#define MOST_CREDIT_NS (50 * NS_PER_MS)

#define FRESH_NS NS_PER_SECOND

enum { MAX_BYTES = 8 << 20, MAX_PROCESS_BYTES = 2 << 20 };

/* How far from a program's code its variables are looked for when its maps can't be read. */
#define PROGRAM_REACH (UINT64_C(1) << 31)

struct region {
    uint64_t start, end, offset, inode;
    dev_t device;
    uint32_t path; /* Among the paths, for a file. */
    uint8_t kind;
    bool is_writable, is_shared;
};

struct process {
    struct pmu_cached cached;
    int64_t since; /* Of the image that it describes. */
    int64_t read_ns, took_ns;
    struct buffer regions, paths;
};

static void release_process(void *entry)
{
    struct process *process = entry;
    buffer_free(&process->regions);
    buffer_free(&process->paths);
}

void pmu_data_maps_init(struct pmu_data_maps *maps)
{
    *maps = (struct pmu_data_maps){0};
    pmu_cache_init(&maps->by_pid, MAX_BYTES, release_process);
}

static enum pmu_data_kind kind_of(const struct maps_line *line)
{
    if (strcmp(line->path, "[heap]") == 0)
        return PMU_DATA_HEAP;
    if (strcmp(line->path, "[stack]") == 0)
        return PMU_DATA_STACK;
    return pmu_is_anonymous(line->path, line->inode) ? PMU_DATA_ANONYMOUS : PMU_DATA_FILE;
}

static void read_regions(struct process *process, FILE *file)
{
    struct maps_line line = {0};
    struct region last = {0};
    while (process->regions.size + process->paths.size < MAX_PROCESS_BYTES &&
           maps_line_read(file, &line)) {
        struct region region = {line.start,     line.end,         line.offset,
                                line.inode,     line.device,      last.path,
                                kind_of(&line), line.is_writable, line.is_shared};
        if (region.kind == PMU_DATA_FILE &&
            (!process->paths.size || strcmp(process->paths.data + last.path, line.path) != 0)) {
            region.path = process->paths.size;
            buffer_add(&process->paths, line.path, strlen(line.path) + 1);
        }
        if (process->paths.failed) {
            buffer_free(&process->regions);
            break;
        }
        if (region.start < region.end)
            buffer_add(&process->regions, &region, sizeof(region));
        last = region;
    }
    free(line.text);
}

static int compare_to_region(const void *address, const void *item)
{
    const struct region *region = item;
    uint64_t at = *(const uint64_t *)address;
    return at < region->start ? -1 : at >= region->end;
}

static const struct region *find_region(const struct process *process, uint64_t address)
{
    if (!process || !process->regions.size)
        return NULL;
    return bsearch(&address, process->regions.data, process->regions.size / sizeof(struct region),
                   sizeof(struct region), compare_to_region);
}

static bool is_due(struct pmu_data_maps *maps, const struct process *process,
                   const struct pmu_hit *hit)
{
    int64_t now = kernel_now_ns();
    maps->credit_ns =
        MIN(maps->credit_ns + (now - maps->credited_ns) / HOST_PAUSE_FACTOR, MOST_CREDIT_NS);
    maps->credited_ns = now;
    if (!process || maps->credit_ns <= 0)
        return maps->credit_ns > 0;
    return hit->time > process->read_ns &&
           now - process->read_ns >= PROCESS_PAUSE_FACTOR * process->took_ns &&
           (hit->time - process->read_ns > FRESH_NS || !find_region(process, hit->address));
}

/* The maps of the image, as they were at about the hit's time. NULL if they are unknown. */
static const struct process *find_process(struct pmu_data_maps *maps,
                                          const struct pmu_processes *processes,
                                          const struct pmu_image *image, const struct pmu_hit *hit)
{
    struct process *process = pmu_cache_find(&maps->by_pid, hit->pid);
    if (process && process->since != image->since)
        process = NULL;
    if (image->is_replaced || image->exited || !is_due(maps, process, hit))
        return process;

    struct process read = {.since = image->since, .read_ns = kernel_now_ns()};
    FILE *file = file_open_stream("%s/%" PRIu32 "/maps", processes->modules->procfs,
                                  image->live_thread ?: hit->pid);
    if (file) {
        read_regions(&read, file);
        fclose(file);
    }
    read.took_ns = kernel_now_ns() - read.read_ns;
    maps->credit_ns -= read.took_ns;
    process = process ?: pmu_cache_add(&maps->by_pid, hit->pid, sizeof(*process));
    if (process && !read.regions.size) { /* It has just ended, or it may not be read. */
        process->since = read.since;
        process->read_ns = read.read_ns;
    }
    if (!process || !read.regions.size) {
        release_process(&read);
        return process;
    }
    release_process(process);
    read.cached = process->cached;
    *process = read;
    pmu_cache_charge(&maps->by_pid, process,
                     sizeof(*process) + read.regions.capacity + read.paths.capacity);
    return process;
}

static bool is_same_file(const struct region *a, const struct region *b)
{
    return a->inode == b->inode && a->device == b->device;
}

/* The first code of the file that a region belongs to, or whose .bss it may be. NULL for none. */
static struct pmu_mapping *find_code(const struct process *process, const struct region *region,
                                     const struct pmu_image *image)
{
    const struct region *regions = (const struct region *)process->regions.data;
    const struct region *end = regions + process->regions.size / sizeof(*regions);
    if (!region->inode && region > regions && region[-1].end == region->start &&
        region[-1].is_writable)
        region--;
    if (region->kind != PMU_DATA_FILE || region->is_shared)
        return NULL;
    /* A loader maps a file's segments side by side, with at most an unused gap between two. */
    enum { MOST_SEGMENTS = 8 };
    uint64_t from = region->start, until = region->end;
    const struct region *first = region - MIN(region - regions, MOST_SEGMENTS);
    array_foreach (each, first, MIN(end - first, 2 * MOST_SEGMENTS)) {
        if (is_same_file(each, region)) {
            from = MIN(from, each->start);
            until = MAX(until, each->end);
        }
    }
    struct pmu_mapping *code = NULL;
    array_foreach (mapping, image->mappings, image->n_mappings)
        if (mapping->start >= from && mapping->start < until &&
            is_same_file(find_region(process, mapping->start) ?: &(struct region){0}, region) &&
            (!code || mapping->start <= code->start))
            code = mapping;
    return code;
}

/* The program is mapped first. */
static struct pmu_mapping *guess_code(const struct pmu_image *image, uint64_t address)
{
    bool is_near = image->n_mappings &&
                   address - (image->mappings->start - image->mappings->offset) < PROGRAM_REACH;
    return is_near ? image->mappings : NULL;
}

struct pmu_data_place pmu_data_locate(struct pmu_data_maps *maps, struct pmu_processes *processes,
                                      const struct pmu_hit *hit)
{
    const uint64_t address = hit->address;
    if (!address || hit->in_guest)
        return (struct pmu_data_place){PMU_DATA_UNKNOWN};
    if (pmu_is_in_kernel(address))
        return (struct pmu_data_place){PMU_DATA_KERNEL, .identity.position = address};
    const struct pmu_image *image =
        pmu_is_visible(hit->pid) ? pmu_processes_find(processes, hit->pid, hit->time, 0) : NULL;
    if (!image)
        return (struct pmu_data_place){PMU_DATA_UNKNOWN};

    const struct process *process = find_process(maps, processes, image, hit);
    const struct region *region = find_region(process, address);
    struct pmu_data_place place = {region ? region->kind : PMU_DATA_UNKNOWN,
                                   .identity = {{hit->pid, image->since}, address}};
    if (region && region->is_shared) /* No pid has the highest bit. */
        place.identity = (struct pmu_data_identity){{~(uint64_t)region->device, region->inode},
                                                    address - region->start + region->offset};
    struct pmu_mapping *code =
        region ? find_code(process, region, image) : guess_code(image, address);
    if (code && pmu_modules_bind(processes->modules, code, image->live_thread ?: hit->pid,
                                 image->since, hit->time))
        place.frame = (struct pmu_frame){code->module, address - code->start + code->offset};
    else if (place.kind == PMU_DATA_FILE)
        place.frame.module =
            pmu_modules_add_name(processes->modules, process->paths.data + region->path);
    return place;
}

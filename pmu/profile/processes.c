#include "pmu/profile/processes.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "pmu/base/parse.h"
#include "pmu/machine/kernel.h"
#include "pmu/profile/maps_line.h"

#define RECHECK_NS (2 * NS_PER_SECOND)

enum { MAX_BYTES = 16 << 20, MAX_IMAGES = 8, MAX_MAPPINGS = 4096 };

struct process {
    struct pmu_cached cached;
    struct pmu_image *newest;
};

static void free_images(struct pmu_image *image)
{
    for (struct pmu_image *older; image; image = older) {
        older = image->older;
        free(image->mappings);
        free(image);
    }
}

static void release_process(void *process)
{
    free_images(((struct process *)process)->newest);
}

void pmu_processes_init(struct pmu_processes *processes, struct pmu_modules *modules)
{
    *processes = (struct pmu_processes){.modules = modules, .missed_before = 1};
    pmu_cache_init(&processes->by_pid, MAX_BYTES, release_process);
}

/* Tells the cache what the process takes now, and drops its images beyond MAX_IMAGES. */
static void charge(struct pmu_processes *processes, struct process *process)
{
    enum { MALLOC_OVERHEAD = 32 };
    size_t size = sizeof(*process), count = 0;
    for (struct pmu_image *image = process->newest; image; image = image->older) {
        size += sizeof(*image) + image->n_mappings * sizeof(*image->mappings) + MALLOC_OVERHEAD;
        if (++count == MAX_IMAGES) {
            free_images(image->older);
            image->older = NULL;
        }
    }
    pmu_cache_charge(&processes->by_pid, process, size);
}

/* Makes a copy of `image` the newest of `pid`, and takes its mappings even when that fails. */
static struct pmu_image *push(struct pmu_processes *processes, uint32_t pid, struct pmu_image image)
{
    struct pmu_image *copy = malloc(sizeof(*copy));
    struct process *process = pmu_cache_find(&processes->by_pid, pid);
    if (copy && !process)
        process = pmu_cache_add(&processes->by_pid, pid, sizeof(*process));
    if (!copy || !process) {
        free(copy);
        free(image.mappings);
        return NULL;
    }
    *copy = image;
    copy->older = process->newest;
    if (copy->older)
        copy->older->is_replaced = true;
    process->newest = copy;
    charge(processes, process);
    return copy;
}

struct pmu_mapping *pmu_image_find_mapping(const struct pmu_image *image, uint64_t address,
                                           int64_t time)
{
    for (size_t i = image->n_mappings; i-- > 0;) {
        struct pmu_mapping *mapping = &image->mappings[i];
        if (mapping->start <= address && address < mapping->end && mapping->since <= time)
            return mapping;
    }
    return NULL;
}

static bool append(struct pmu_image *image, const struct pmu_mapping *mapping)
{
    struct pmu_mapping *mappings = NULL;
    if (image->n_mappings < MAX_MAPPINGS)
        mappings = reallocarray(image->mappings, image->n_mappings + 1, sizeof(*mappings));
    if (!mappings)
        return false;
    image->mappings = mappings;
    mappings[image->n_mappings++] = *mapping;
    return true;
}

static bool is_fileless(struct pmu_modules *modules, const struct pmu_mapping *mapping)
{
    return mapping->file == pmu_modules_add_file(modules, "", 0, 0, mapping->start);
}

/* Some programs copy their code to huge pages at the same address. That leaves code without a file
 * in a hole between two parts of one. Returns the part that tells its offset, or else NULL. Each
 * segment may lie at another distance from its offset, and the code's own is the one that counts.
 */
static const struct maps_line *find_origin(const struct maps_line *before,
                                           const struct maps_line *line,
                                           const struct maps_line *after)
{
    bool has_file = line->inode && !strstr(line->path, "/anon_hugepage");
    if (has_file || !before->inode || before->inode != after->inode ||
        before->device != after->device || after->offset <= before->offset)
        return NULL;
    if (before->end != line->start)
        return after->is_code && line->end == after->start ? after : NULL;
    if (before->is_code || before->start - before->offset == after->start - after->offset)
        return before;
    return after->is_code ? after : NULL;
}

static int read_mappings(struct pmu_modules *modules, uint32_t id, struct pmu_image *image)
{
    FILE *file = file_open_stream("%s/%" PRIu32 "/maps", modules->procfs, id);
    if (!file)
        return errno == EACCES ? -EACCES : -ESRCH;
    struct maps_line before = {0}, line = {0}, after = {0};
    for (bool has_line = maps_line_read(file, &line); has_line;) {
        has_line = maps_line_read(file, &after);
        if (line.is_code) {
            const struct maps_line *origin = find_origin(&before, &line, &after) ?: &line;
            struct pmu_mapping mapping = {line.start, line.end,
                                          origin->offset + line.start - origin->start};
            mapping.file = pmu_modules_add_file(modules, origin->path, origin->device,
                                                origin->inode, line.start);
            append(image, &mapping);
        }
        struct maps_line unused = before;
        before = line;
        line = after;
        after = unused;
    }
    free(before.text);
    free(line.text);
    free(after.text);
    fclose(file);
    return 0;
}

/* A main thread that has ended shows no mappings, but the other threads do. */
static void read_through_thread(struct pmu_modules *modules, uint32_t pid, struct pmu_image *image)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/%" PRIu32 "/task", modules->procfs, pid);
    DIR *folder = opendir(path);
    if (!folder)
        return;
    uint64_t thread;
    for (struct dirent *entry; !image->n_mappings && (entry = readdir(folder));)
        if (parse_unsigned(entry->d_name, UINT32_MAX, &thread) && thread != pid &&
            read_mappings(modules, thread, image) == 0)
            image->live_thread = thread;
    closedir(folder);
}

/* Returns -ESRCH if the process has gone, and -EACCES if only its name could be read. */
static int read_image(struct pmu_processes *processes, uint32_t pid, struct pmu_image *image)
{
    const char *procfs = processes->modules->procfs;
    FILE *file = file_open_stream("%s/%" PRIu32 "/comm", procfs, pid);
    if (!file)
        return -ESRCH;
    size_t length = fread(image->name, 1, PMU_NAME_SIZE, file);
    image->name[MAX(length, 1) - 1] = '\0'; /* In place of the newline. */
    fclose(file);

    int rc = read_mappings(processes->modules, pid, image);
    if (!rc && !image->n_mappings)
        read_through_thread(processes->modules, pid, image);
    return rc;
}

void pmu_processes_scan(struct pmu_processes *processes)
{
    DIR *folder = opendir(processes->modules->procfs);
    if (!folder)
        return;
    for (struct dirent *entry;
         processes->by_pid.size < MAX_BYTES / 2 && (entry = readdir(folder));) {
        uint64_t pid;
        struct pmu_image image = {.checked = kernel_now_ns()};
        if (parse_unsigned(entry->d_name, UINT32_MAX, &pid) &&
            !pmu_cache_find(&processes->by_pid, pid) &&
            read_image(processes, pid, &image) != -ESRCH)
            push(processes, pid, image);
    }
    closedir(folder);
}

/* Brings the newest image, if there is one, into line with /proc. */
static struct pmu_image *reread(struct pmu_processes *processes, uint32_t pid,
                                struct process *process)
{
    struct pmu_image *known = process ? process->newest : NULL;
    struct pmu_image seen = {.checked = kernel_now_ns()};
    int rc = read_image(processes, pid, &seen);
    /* Mounted with hidepid, /proc denies that other users' processes exist. */
    if (rc == -EACCES || (rc == -ESRCH && pid && getpgid((pid_t)pid) >= 0))
        processes->denied = seen.checked;
    if (!known) {
        if (rc == -ESRCH)
            seen.exited = seen.checked;
        return push(processes, pid, seen);
    }
    known->checked = seen.checked;
    if (!seen.n_mappings) /* Gone, or a kernel thread. */
        return known;
    if (known->exited) {
        seen.since = known->exited + 1;
        return push(processes, pid, seen);
    }
    free(known->mappings);
    seen.older = known->older;
    seen.since = known->since;
    *known = seen;
    charge(processes, process);
    return known;
}

static bool needs_reread(const struct pmu_processes *processes, const struct pmu_image *image,
                         int64_t time, uint64_t ip)
{
    if (!image->exited && image->checked < processes->missed_before)
        return true;
    bool is_unexpected = time - image->exited > NS_PER_SECOND;
    if (!image->exited)
        is_unexpected = ip && !pmu_image_find_mapping(image, ip, time);
    return is_unexpected && kernel_now_ns() - image->checked > RECHECK_NS;
}

struct pmu_image *pmu_processes_find(struct pmu_processes *processes, uint32_t pid, int64_t time,
                                     uint64_t ip)
{
    struct process *process = pmu_cache_find(&processes->by_pid, pid);
    if (!process)
        return reread(processes, pid, NULL);
    struct pmu_image *image = process->newest;
    while (image && image->since > time)
        image = image->older;
    if (image && image == process->newest && needs_reread(processes, image, time, ip))
        return reread(processes, pid, process);
    return image;
}

static struct pmu_image begin_image(const struct pmu_processes *processes, const char *name,
                                    int64_t time)
{
    struct pmu_image image = {.since = time, .checked = processes->has_unwatched_cpus ? 0 : time};
    snprintf(image.name, sizeof(image.name), "%s", name);
    return image;
}

void pmu_processes_fork(struct pmu_processes *processes, uint32_t pid, uint32_t parent,
                        int64_t time)
{
    const struct pmu_image *from = pmu_processes_find(processes, parent, time, 0);
    struct pmu_image image = begin_image(processes, from ? from->name : "", time);
    size_t size = from ? from->n_mappings * sizeof(*image.mappings) : 0;
    if (size && (image.mappings = malloc(size))) {
        memcpy(image.mappings, from->mappings, size);
        image.n_mappings = from->n_mappings;
        array_foreach (mapping, image.mappings, image.n_mappings)
            mapping->bound = 0; /* The child may outlive the parent's use of the file. */
    } else {
        image.checked = 0;
    }
    push(processes, pid, image);
}

void pmu_processes_name(struct pmu_processes *processes, uint32_t pid, const char *name,
                        bool is_exec, int64_t time)
{
    struct process *process = pmu_cache_find(&processes->by_pid, pid);
    if (is_exec)
        push(processes, pid, begin_image(processes, name, time));
    else if (process)
        snprintf(process->newest->name, PMU_NAME_SIZE, "%s", name);
}

/* A JIT compiler changes the rights of the same pages again and again, each time with a record. */
static bool repeats(const struct pmu_image *image, const struct pmu_mapping *mapping)
{
    for (size_t i = image->n_mappings; i-- > 0;) {
        const struct pmu_mapping *old = &image->mappings[i];
        if (old->start < mapping->end && mapping->start < old->end)
            return old->file == mapping->file && old->start == mapping->start &&
                   old->end >= mapping->end && old->offset == mapping->offset;
    }
    return false;
}

/* The mapping of a file within which memory without one now lies, or NULL. */
static const struct pmu_mapping *find_overlaid(struct pmu_modules *modules,
                                               const struct pmu_image *image,
                                               const struct pmu_mapping *mapping)
{
    const struct pmu_mapping *old = pmu_image_find_mapping(image, mapping->start, INT64_MAX);
    bool is_within = old && old->file != mapping->file && mapping->end <= old->end;
    return is_within && is_fileless(modules, mapping) && !is_fileless(modules, old) ? old : NULL;
}

void pmu_processes_map(struct pmu_processes *processes, uint32_t pid,
                       const struct pmu_mapping *mapping)
{
    struct process *process = pmu_cache_find(&processes->by_pid, pid);
    if (!process || repeats(process->newest, mapping))
        return;
    struct pmu_image *image = process->newest;
    /* The program, which is mapped first and never unloaded, has moved its code to huge pages. A
     * library may instead have made way for a JIT, of which there is no record: /proc must tell. */
    const struct pmu_mapping *overlaid = find_overlaid(processes->modules, image, mapping);
    if (overlaid && overlaid->file == image->mappings[0].file)
        return;
    if (!append(image, mapping) || overlaid)
        image->checked = 0;
    charge(processes, process);
}

void pmu_processes_exit(struct pmu_processes *processes, uint32_t pid, int64_t time)
{
    struct process *process = pmu_cache_find(&processes->by_pid, pid);
    if (process)
        process->newest->exited = time;
}

static bool exited_before(const void *process, int64_t time)
{
    const struct pmu_image *image = ((const struct process *)process)->newest;
    return image->exited && MAX(image->exited, image->checked) < time;
}

void pmu_processes_expire(struct pmu_processes *processes, int64_t time)
{
    pmu_cache_prune(&processes->by_pid, exited_before, time);
}

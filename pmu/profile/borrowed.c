#include "pmu/profile/borrowed.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "pmu/symbols/files.h"

/* Returns a copy of the file, and adds its size to *total. -EFBIG if there is no room. */
static int copy_if_room(struct pmu_profiler *profiler, int found, size_t *total)
{
    struct stat info;
    if (fstat(found, &info) < 0)
        return -errno;
    bool has_room =
        pmu_held_make_room(&pmu_profiler_lock(profiler)->modules.held, *total + info.st_size);
    pmu_profiler_unlock(profiler);
    int copy = has_room ? pmu_file_copy(found, &info) : -EFBIG;
    if (copy >= 0)
        *total += info.st_size;
    return copy;
}

static void copy_debug_files(struct pmu_profiler *profiler, struct pmu_symbolizer *symbolizer,
                             const char *procfs, const struct pmu_module_file *code,
                             struct pmu_held_file *kept)
{
    AUTO(pmu_debug_files_close) struct pmu_debug_files found = {0};
    pmu_symbolizer_find_debug_files(symbolizer, code, &found);
    for (size_t i = 0; i < found.count; i++) {
        if (pmu_is_on_root_mount(procfs, found.fds[i]))
            continue;
        int copy = copy_if_room(profiler, found.fds[i], &kept->copied_bytes);
        if (copy >= 0)
            kept->debug_copies.fds[kept->debug_copies.count++] = copy;
        else
            kept->lacks_debug_copy = true;
    }
}

static void return_file(struct pmu_profiler *profiler, struct pmu_symbolizer *symbolizer,
                        size_t slot)
{
    AUTO(pmu_module_file_close) struct pmu_module_file code = PMU_NO_MODULE_FILE;
    char path[PATH_MAX];
    struct pmu_modules *modules = &pmu_profiler_lock(profiler)->modules;
    const char *procfs = modules->procfs;
    struct pmu_held_file kept = {modules->held.slots[slot].module, .root = -1};
    bool is_due = pmu_modules_open_if_due(modules, &modules->held.slots[slot], &code, path);
    pmu_profiler_unlock(profiler);
    if (!is_due)
        return;

    kept.is_copy = code.kind != PMU_CODE_FILE || !pmu_is_on_root_mount(procfs, code.file);
    if (kept.is_copy)
        kept.fd = copy_if_room(profiler, code.file, &kept.copied_bytes);
    else
        kept.fd = fcntl(code.file, F_DUPFD_CLOEXEC, 0);
    if (kept.fd >= 0 && code.kind == PMU_CODE_FILE)
        copy_debug_files(profiler, symbolizer, procfs, &code, &kept);
    pmu_modules_replace_held(&pmu_profiler_lock(profiler)->modules, kept);
    pmu_profiler_unlock(profiler);
}

void pmu_borrowed_return(struct pmu_profiler *profiler, struct pmu_symbolizer *symbolizer)
{
    for (size_t slot = 0; slot < PMU_HELD_FILES && !pmu_symbolizer_is_cancelled(symbolizer); slot++)
        return_file(profiler, symbolizer, slot);
}

void pmu_borrowed_close_in(struct pmu_profiler *profiler, struct pmu_symbolizer *symbolizer)
{
    uint64_t keys[PMU_HELD_FILES];
    size_t count = pmu_held_list_keys(&pmu_profiler_lock(profiler)->modules.held, keys);
    pmu_profiler_unlock(profiler);
    pmu_symbolizer_keep_only(symbolizer, keys, count);
}

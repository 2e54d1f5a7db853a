#include "pmu/profile/modules.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "pmu/base/clock.h"
#include "pmu/machine/kernel.h"
#include "pmu/profile/stacks.h"
#include "pmu/symbols/files.h"

#define REBIND_NS (10 * NS_PER_SECOND)

enum { MAX_BYTES = 4 << 20 }; /* For files, and again for modules. */

struct version {
    int64_t size, modified, changed;
};

/* An entry of either cache: a file, or a module of it. */
struct module {
    struct pmu_cached cached;
    enum pmu_code_kind kind;
    dev_t device;
    uint64_t inode;

    int failure; /* -errno if the sampled contents were never found. */
    struct version version;
    struct last_mapping {
        uint32_t pid;
        uint64_t start, end;
    } last;
    char path[];
};

void pmu_modules_init(struct pmu_modules *modules, const char *procfs)
{
    *modules = (struct pmu_modules){procfs};
    pmu_cache_init(&modules->files, MAX_BYTES, NULL);
    pmu_cache_init(&modules->modules, MAX_BYTES, NULL);
}

static void close_held(struct pmu_held_module *held)
{
    if (held->used) {
        file_close(&held->fd);
        file_close(&held->root);
    }
    *held = (struct pmu_held_module){0};
}

void pmu_modules_release(struct pmu_modules *modules, int64_t time)
{
    for (size_t i = 0; i < PMU_HELD_MODULES; i++)
        if (modules->held[i].used < time)
            close_held(&modules->held[i]);
}

void pmu_modules_clear(struct pmu_modules *modules)
{
    pmu_modules_release(modules, INT64_MAX);
    pmu_cache_clear(&modules->files);
    pmu_cache_clear(&modules->modules);
}

static struct module *find_or_add(struct pmu_cache *cache, uint64_t key, const struct module *like,
                                  const char *path)
{
    struct module *module = pmu_cache_find(cache, key);
    size_t size = strlen(path) + 1;
    if (module || !(module = pmu_cache_add(cache, key, sizeof(*module) + size)))
        return module;
    module->kind = like->kind;
    module->device = like->device;
    module->inode = like->inode;
    memcpy(module->path, path, size);
    return module;
}

uint64_t pmu_modules_add_file(struct pmu_modules *modules, const char *path, dev_t device,
                              uint64_t inode, uint64_t start)
{
    char name[PATH_MAX];
    struct module like = {.kind = PMU_CODE_FILE, .device = device, .inode = inode};
    if (!inode || path[0] != '/') {
        /* A 32-bit process has another vDSO than the helper. */
        bool is_vdso = strcmp(path, "[vdso]") == 0;
        like = (struct module){.kind = is_vdso && start >> 32 ? PMU_CODE_VDSO : PMU_CODE_UNNAMED};
        if (!is_vdso)
            path = "[anonymous]";
    }
    static const char deleted[] = " (deleted)";
    size_t length = snprintf(name, sizeof(name), "%.*s", PATH_MAX - 1, path);
    if (length > strlen(deleted) && strcmp(name + length - strlen(deleted), deleted) == 0)
        name[length - strlen(deleted)] = '\0';

    uint64_t identity[] = {like.kind, like.device, like.inode};
    uint64_t key = pmu_cache_key(pmu_cache_key(0, identity, sizeof(identity)), name, strlen(name));
    find_or_add(&modules->files, key, &like, name);
    return key;
}

/* False unless `fd` is the mapped inode. */
static bool read_version(int fd, const struct module *file, struct version *version)
{
    struct stat info;
    struct statfs system;
    if (fd < 0 || fstat(fd, &info) < 0 || !S_ISREG(info.st_mode))
        return false;
    *version = (struct version){info.st_size, timespec_ns(info.st_mtim), timespec_ns(info.st_ctim)};
    if (info.st_dev == file->device)
        return info.st_ino == file->inode;
    /* These two show another device in stat(), and overlayfs may add high bits to the inode. */
    return fstatfs(fd, &system) == 0 && (uint32_t)info.st_ino == (uint32_t)file->inode &&
           (system.f_type == OVERLAYFS_SUPER_MAGIC || system.f_type == BTRFS_SUPER_MAGIC);
}

/* With `pid` 0, our own. */
static int open_root(const struct pmu_modules *modules, uint32_t pid)
{
    if (!pid)
        return file_open(O_PATH | O_DIRECTORY, "/");
    return file_open(O_PATH | O_DIRECTORY, "%s/%" PRIu32 "/root", modules->procfs, pid);
}

/* The ways to a file, best first. The root of process 1 is the host's when ours is not. */
enum way { BY_MAPPING, IN_ITS_ROOT, IN_OUR_ROOT, IN_FIRST_ROOT, N_WAYS };

static int try_way(const struct pmu_modules *modules, const struct module *file, enum way way)
{
    if (way == BY_MAPPING) {
        int fd = file_open(O_PATH, "%s/%" PRIu32 "/map_files/%" PRIx64 "-%" PRIx64, modules->procfs,
                           file->last.pid, file->last.start, file->last.end);
        return fd < 0 ? -ENOENT : fd;
    }
    const uint32_t pids[] = {
        [IN_ITS_ROOT] = file->last.pid, [IN_OUR_ROOT] = 0, [IN_FIRST_ROOT] = 1};
    AUTO(file_close) int root = open_root(modules, pids[way]);
    if (root < 0)
        return way == IN_ITS_ROOT ? root : -ENOENT;
    return pmu_file_find(root, file->path);
}

/* Returns an O_PATH descriptor of the mapped inode, -EACCES or -ESTALE. */
static int search(const struct pmu_modules *modules, const struct module *file,
                  struct version *version, enum way *way)
{
    int failure = -ESTALE;
    for (*way = 0; *way < N_WAYS; ++*way) {
        int fd = try_way(modules, file, *way);
        if (read_version(fd, file, version))
            return fd;
        if (fd == -EACCES)
            failure = fd;
        file_close(&fd);
    }
    return failure;
}

static uint64_t module_key(uint64_t file, const struct version *version)
{
    return pmu_cache_key(file, version, sizeof(*version));
}

static struct pmu_held_module *find_held(struct pmu_modules *modules, uint64_t module)
{
    for (size_t i = 0; i < PMU_HELD_MODULES; i++)
        if (modules->held[i].used && modules->held[i].module == module)
            return &modules->held[i];
    return NULL;
}

/* Keeps `fd` open, in the slot that was used longest ago. */
static void hold(struct pmu_modules *modules, const struct module *file, uint64_t module, int fd)
{
    struct pmu_held_module *slot = find_held(modules, module);
    if (slot) {
        close(fd);
        slot->used = kernel_now_ns();
        return;
    }
    slot = modules->held;
    for (size_t i = 1; i < PMU_HELD_MODULES; i++)
        if (modules->held[i].used < slot->used)
            slot = &modules->held[i];
    close_held(slot);
    *slot = (struct pmu_held_module){module, file->cached.key, kernel_now_ns(), fd,
                                     open_root(modules, file->last.pid)};
}

/* Finds the contents that the file had at `date`, and holds on to them. */
static int find_version(struct pmu_modules *modules, const struct module *file, int64_t date,
                        struct version *version)
{
    array_foreach (held, modules->held, PMU_HELD_MODULES) {
        struct version now;
        struct module *module = NULL;
        if (held->file == file->cached.key)
            module = pmu_cache_find(&modules->modules, held->module);
        if (module && read_version(held->fd, file, &now) && now.size == module->version.size &&
            now.modified == module->version.modified && module->version.changed <= date) {
            held->used = kernel_now_ns();
            *version = module->version;
            return 0;
        }
    }
    enum way way;
    int fd = search(modules, file, version, &way);
    if (fd < 0)
        return fd;
    /* Since the sample, the inode may have been rewritten, or freed and given to another file. One
     * that is still mapped and has its old contents was only renamed or deleted. */
    if (version->changed > date && (way != BY_MAPPING || version->modified > date)) {
        close(fd);
        return -ESTALE;
    }
    hold(modules, file, module_key(file->cached.key, version), fd);
    return 0;
}

bool pmu_modules_bind(struct pmu_modules *modules, struct pmu_mapping *mapping, uint32_t pid,
                      int64_t time)
{
    if (mapping->bound && time - mapping->bound < REBIND_NS)
        return true;
    struct module *file = pmu_cache_find(&modules->files, mapping->file);
    if (!file)
        return false;
    file->last = (struct last_mapping){pid, mapping->start, mapping->end};

    struct version version = {0};
    int64_t date = clock_ns(CLOCK_REALTIME) - (kernel_now_ns() - time);
    int rc = file->kind == PMU_CODE_FILE ? find_version(modules, file, date, &version) : 0;
    uint64_t key = rc < 0 ? mapping->file : module_key(mapping->file, &version);
    struct module *module = find_or_add(&modules->modules, key, file, file->path);
    if (!module)
        return false;
    module->failure = rc;
    module->version = version;
    module->last = file->last;
    mapping->module = key;
    mapping->bound = time;
    return true;
}

static int open_file(struct pmu_modules *modules, const struct module *module,
                     struct pmu_module_file *code)
{
    const struct pmu_held_module *held = find_held(modules, module->cached.key);
    struct version now;
    enum way way = BY_MAPPING;
    code->file = held ? fcntl(held->fd, F_DUPFD_CLOEXEC, 0) : search(modules, module, &now, &way);
    if (code->file == -EACCES)
        return -EACCES;
    /* An inode that nobody kept open may be another file's by now. */
    if (!read_version(code->file, module, &now) || now.size != module->version.size ||
        now.modified != module->version.modified ||
        (way != BY_MAPPING && now.changed != module->version.changed))
        return -ESTALE;
    code->roots[0] =
        held ? fcntl(held->root, F_DUPFD_CLOEXEC, 0) : open_root(modules, module->last.pid);
    code->roots[1] = open_root(modules, 0);
    code->roots[2] = open_root(modules, 1);
    return 0;
}

int pmu_modules_open(struct pmu_modules *modules, uint64_t key, struct pmu_module_file *code,
                     char path[PATH_MAX], struct error *err)
{
    *code = (struct pmu_module_file){PMU_CODE_UNNAMED, key, path, -1, {-1, -1, -1}};
    const struct module *module = pmu_cache_find(&modules->modules, key);
    snprintf(path, PATH_MAX, "%s",
             key == PMU_MODULE_KERNEL  ? "[kernel]"
             : key == PMU_MODULE_GUEST ? "[guest]"
                                       : "[unknown]");
    if (key == PMU_MODULE_KERNEL)
        code->kind = PMU_CODE_KERNEL;
    if (!module)
        return 0;
    snprintf(path, PATH_MAX, "%s", module->path);
    code->kind = module->kind;
    if (module->kind != PMU_CODE_FILE)
        return 0;
    int rc = module->failure ?: open_file(modules, module, code);
    if (rc == -EACCES)
        return error_system(err, EACCES, "grant CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH",
                            "cannot reach it");
    return rc < 0 ? error_set(err, ESTALE, NULL, "the file that ran is gone or has changed") : 0;
}

void pmu_module_file_close(struct pmu_module_file *code)
{
    file_close(&code->file);
    for (size_t i = 0; i < PMU_CODE_ROOTS; i++)
        file_close(&code->roots[i]);
}

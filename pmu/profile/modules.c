#include "pmu/profile/modules.h"

#include "pmu/base/clock.h"
#include "pmu/machine/kernel.h"
#include "pmu/profile/stacks.h"
#include "pmu/symbols/files.h"

#define REBIND_NS (10 * NS_PER_SECOND)
#define ANONYMOUS "[anonymous]"

enum {
    MAX_BYTES = 4 << 20, /* For files, and again for modules. */
    SEARCHES_PER_SECOND = 1000,
};

struct file {
    struct pmu_cached cached;
    enum pmu_code_kind kind;
    dev_t device;
    uint64_t inode;
    const char *path;       /* In its identity. */
    uint64_t found, sought; /* Its latest modules that have been found, and that haven't. */
};

struct module {
    struct pmu_cached cached;
    enum pmu_code_kind kind;
    const char *path; /* In its identity. */
    uint64_t file;
    struct pmu_file_origin origin;

    int64_t sampled;    /* First; for a JIT's process, when it was last sought. */
    int failure;        /* Why its latest search failed. */
    int64_t valid_from; /* The date from which the file had these contents; 0 until it is found. */
    uint64_t same_as;   /* A module that stands for this one, once that is found. */

    uint64_t process_key, base; /* For a JIT's code: the module of its process, and its start. */
};

/* What tells the modules of one file apart. */
struct variant {
    enum { WHOLE_FILE, SAMPLED, JIT_PROCESS, JIT_MAPPING } kind;
    uint64_t values[3];
};

void pmu_modules_init(struct pmu_modules *modules, const char *procfs)
{
    *modules = (struct pmu_modules){procfs};
    pmu_cache_init(&modules->files, MAX_BYTES, NULL);
    pmu_cache_init(&modules->modules, MAX_BYTES, NULL);
    modules->modules.last_key = PMU_MODULE_GUEST;
}

void pmu_modules_clear(struct pmu_modules *modules)
{
    pmu_modules_settle(modules);
    pmu_held_close_unused(&modules->held, INT64_MAX);
    pmu_cache_clear(&modules->files);
    pmu_cache_clear(&modules->modules);
}

static void *intern(struct pmu_cache *cache, const struct file *file, struct variant variant,
                    size_t size)
{
    const uint64_t numbers[] = {file->kind,       file->device,      file->inode,
                                variant.kind,     variant.values[0], variant.values[1],
                                variant.values[2]};
    struct pmu_cache_identity identity = {numbers, sizeof(numbers), file->path,
                                          strlen(file->path) + 1};
    return pmu_cache_intern(cache, identity, size);
}

static struct module *find_or_add(struct pmu_modules *modules, const struct file *file,
                                  struct variant variant)
{
    struct module *module = intern(&modules->modules, file, variant, sizeof(*module));
    if (!module)
        return NULL;
    module->kind = file->kind;
    module->path = module->cached.identity->tail;
    module->file = file->cached.key;
    module->origin.procfs = modules->procfs;
    module->origin.device = file->device;
    module->origin.inode = file->inode;
    return module;
}

/* The module with that key, or the one that stands for it. */
static struct module *resolve(struct pmu_modules *modules, uint64_t key)
{
    struct module *module = pmu_cache_find(&modules->modules, key);
    while (module && module->same_as) {
        struct module *other = pmu_cache_find(&modules->modules, module->same_as);
        if (!other || !other->valid_from)
            break;
        module = other;
    }
    return module;
}

/* .NET maps its code twice, to write it and to run it. */
bool pmu_is_anonymous(const char *path, uint64_t inode)
{
    return !inode || path[0] != '/' || starts_with(path, "/dev/zero") ||
           starts_with(path, "/anon_hugepage") || starts_with(path, "/memfd:doublemapper");
}

/* Other JITs do the same under names of their own. But whole programs are run from there too. */
static bool is_shared_memory(const char *path)
{
    return starts_with(path, "/memfd:") || starts_with(path, "/dev/shm/") ||
           starts_with(path, "/SYSV");
}

uint64_t pmu_modules_add_file(struct pmu_modules *modules, const char *path, dev_t device,
                              uint64_t inode, uint64_t start)
{
    char name[PATH_MAX];
    struct file like = {.kind = PMU_CODE_FILE, .device = device, .inode = inode};
    if (pmu_is_anonymous(path, inode)) {
        /* A 32-bit process has another vDSO than the helper. */
        bool is_vdso = strcmp(path, "[vdso]") == 0;
        like = (struct file){.kind = is_vdso && start >> 32 ? PMU_CODE_VDSO : PMU_CODE_UNNAMED};
        if (!is_vdso) {
            like.kind = PMU_CODE_JIT;
            path = ANONYMOUS;
        }
    }
    static const char deleted[] = " (deleted)";
    size_t length = snprintf(name, sizeof(name), "%.*s", PATH_MAX - 1, path);
    if (length > strlen(deleted) && strcmp(name + length - strlen(deleted), deleted) == 0)
        name[length - strlen(deleted)] = '\0';

    like.path = name;
    struct file *file = intern(&modules->files, &like, (struct variant){WHOLE_FILE}, sizeof(*file));
    if (!file)
        return 0;
    file->kind = like.kind;
    file->device = like.device;
    file->inode = like.inode;
    file->path = file->cached.identity->tail;
    return file->cached.key;
}

uint64_t pmu_modules_add_name(struct pmu_modules *modules, const char *path)
{
    struct file like = {.kind = PMU_CODE_UNNAMED, .path = path};
    const struct module *module = find_or_add(modules, &like, (struct variant){WHOLE_FILE});
    return module ? module->cached.key : 0;
}

static struct pmu_module_file describe(const struct module *module)
{
    return (struct pmu_module_file){module->kind, module->cached.key, module->path,
                                    -1,           {-1, -1, -1},       .origin = module->origin};
}

struct finding {
    bool is_borrowed, has_cached_status;
};

/* The work of a search. A JIT's process is held without a map too, because one may appear. */
static int find_to_hold(struct pmu_search *search)
{
    struct pmu_module_file *code = &search->code;
    struct finding *finding = search->data;
    int rc = pmu_module_file_find(code, &search->err);
    if (rc < 0 || code->kind == PMU_CODE_JIT)
        return rc;
    if (is_shared_memory(code->path)) {
        AUTO(file_close) int fd = pmu_file_open_elf(code->file);
        if (fd == -ENOEXEC)
            return fd;
    }
    finding->has_cached_status = pmu_file_has_cached_status(code->file);
    finding->is_borrowed = pmu_module_file_settle(code);
    return 0;
}

/* A module that gets no search is still looked for when it is named. */
static void start_search(struct pmu_modules *modules, const struct module *module)
{
    int64_t second = kernel_now_ns() / NS_PER_SECOND;
    if (second != modules->second)
        modules->n_started = 0;
    modules->second = second;
    if (modules->n_searches == COUNT_OF(modules->searches) ||
        modules->n_started >= SEARCHES_PER_SECOND)
        return;
    modules->n_started++;
    struct pmu_module_file code = describe(module);
    struct pmu_search *search =
        pmu_search_start(&code, find_to_hold, &(struct finding){0}, sizeof(struct finding));
    if (search)
        modules->searches[modules->n_searches++] = search;
}

static void note_use(struct pmu_held_file *held, struct pmu_file_use use)
{
    held->used = kernel_now_ns();
    held->use = use;
}

static void hold(struct pmu_modules *modules, const struct module *module,
                 struct pmu_module_file *code, const struct finding *finding)
{
    struct pmu_held_file *held = pmu_held_find(&modules->held, module->cached.key);
    if (!held)
        held = pmu_held_add(&modules->held, (struct pmu_held_file){module->cached.key, module->file,
                                                                   .fd = file_take(&code->file),
                                                                   file_take(&code->roots[0]),
                                                                   finding->is_borrowed});
    else if (held->is_copy && held->original < 0 && finding->has_cached_status)
        held->original = file_take(&code->file);
    held->has_cached_status = finding->has_cached_status;
    note_use(held, code->origin.use);
}

static void take_file(struct pmu_modules *modules, struct module *module, struct pmu_search *search)
{
    if (module->valid_from)
        return;
    if (search->rc < 0) {
        /* A mount that doesn't answer now may do so when the module is named. */
        if (module->failure != -ESTALE && search->rc != -ETIMEDOUT && search->rc != -EINTR)
            module->failure = search->rc;
        return;
    }
    const struct pmu_file_version *version = &search->code.origin.version;
    module->failure = 0;
    module->valid_from = MIN(version->changed, module->origin.date) ?: 1;
    module->origin.version = *version;
    module->origin.use = search->code.origin.use;
    module->origin.date = 0;

    struct file *file = pmu_cache_find(&modules->files, module->file);
    struct module *earlier = file ? pmu_cache_find(&modules->modules, file->found) : NULL;
    if (earlier && !memcmp(&earlier->origin.version, version, sizeof(*version))) {
        module->same_as = earlier->cached.key;
        earlier->valid_from = MIN(earlier->valid_from, module->valid_from);
        earlier->origin.use = module->origin.use;
        module = earlier;
    } else if (file) {
        file->found = module->cached.key;
    }
    hold(modules, module, &search->code, search->data);
}

static void take_process(struct pmu_modules *modules, struct module *process,
                         struct pmu_module_file *code)
{
    process->origin.process = code->origin.process;
    process->origin.date = code->origin.date;
    if (code->roots[0] >= 0)
        hold(modules, process, code, &(struct finding){.is_borrowed = true});
}

/* Takes the results of the searches that are done. */
static void collect(struct pmu_modules *modules)
{
    size_t kept = 0;
    for (size_t i = 0; i < modules->n_searches; i++) {
        struct pmu_search *search = modules->searches[i];
        if (!pmu_errand_is_done(&search->errand)) {
            modules->searches[kept++] = search;
            continue;
        }
        struct module *module = pmu_cache_find(&modules->modules, search->code.key);
        if (module && module->kind == PMU_CODE_JIT)
            take_process(modules, module, &search->code);
        else if (module)
            take_file(modules, module, search);
        pmu_search_drop(&search);
    }
    modules->n_searches = kept;
}

void pmu_modules_settle(struct pmu_modules *modules)
{
    for (size_t i = 0; i < modules->n_searches; i++)
        pmu_errand_wait(&modules->searches[i]->errand, INT64_MAX, -1);
    collect(modules);
    while (modules->n_searches)
        pmu_search_drop(&modules->searches[--modules->n_searches]);
}

/* A sample in a mapping. */
struct sample {
    struct pmu_file_use use;
    int64_t since; /* Of its process. */
    int64_t time, date;
};

/* The key of the held module that has the contents which the file had at the sample, or 0. */
static uint64_t find_held(struct pmu_modules *modules, const struct file *file,
                          const struct sample *sample)
{
    array_foreach (held, modules->held.slots, PMU_HELD_FILES) {
        if (held->file != file->cached.key || !held->has_cached_status)
            continue;
        struct module *module = pmu_cache_find(&modules->modules, held->module);
        int fd = held->is_copy ? held->original : held->fd;
        if (module && fd >= 0 && module->valid_from <= sample->date &&
            pmu_file_is_unchanged(fd, module->origin.version.size,
                                  module->origin.version.modified)) {
            note_use(held, sample->use);
            module->origin.use = sample->use;
            return held->module;
        }
    }
    return 0;
}

/* The processes that are sampled within a while share a module. Each is searched through, because
 * only some may still be there, and what is found for one is what they all ran. */
static struct module *seek(struct pmu_modules *modules, struct file *file,
                           const struct sample *sample)
{
    struct module *module = pmu_cache_find(&modules->modules, file->sought);
    if (!module || module->valid_from || module->failure == -ESTALE ||
        sample->time < module->sampled || sample->time - module->sampled >= REBIND_NS) {
        module = find_or_add(modules, file, (struct variant){SAMPLED, {modules->modules.last_key}});
        if (!module)
            return NULL;
        module->sampled = sample->time;
        module->origin.date = sample->date;
        file->sought = module->cached.key;
    }
    if (module->origin.use.pid != sample->use.pid) {
        module->origin.use = sample->use;
        start_search(modules, module);
    }
    return module;
}

/* Returns the module of the mapping. */
static struct module *bind_jit(struct pmu_modules *modules, const struct pmu_mapping *mapping,
                               const char *path, const struct sample *sample)
{
    const uint64_t pid = sample->use.pid, base = mapping->start - mapping->offset;
    struct file like = {.kind = PMU_CODE_JIT, .path = ANONYMOUS};
    struct module *process =
        find_or_add(modules, &like, (struct variant){JIT_PROCESS, {pid, sample->since}});
    if (!process)
        return NULL;
    const uint64_t process_key = process->process_key = process->cached.key;
    process->origin.use = sample->use;
    struct pmu_held_file *held = pmu_held_find(&modules->held, process_key);
    if (held) {
        note_use(held, sample->use);
    } else if (!process->sampled || sample->time - process->sampled >= NS_PER_SECOND) {
        process->sampled = sample->time;
        process->origin.date = process->origin.process.own_pid ? 0 : sample->date;
        start_search(modules, process);
    }

    like.path = path;
    like.inode = mapping->sought ? mapping->file : 0;
    struct module *module =
        find_or_add(modules, &like, (struct variant){JIT_MAPPING, {pid, sample->since, base}});
    if (module) {
        module->process_key = process_key;
        module->base = base;
    }
    return module;
}

/* A mapping keeps the module that it has until a better one is found: a late sample may be of a
 * file of which only the copy is left. */
static bool bind_file(struct pmu_modules *modules, struct pmu_mapping *mapping, struct file *file,
                      const struct sample *sample)
{
    const struct module *sought = mapping->sought ? resolve(modules, mapping->sought) : NULL;
    bool is_recent = mapping->bound && sample->time - mapping->bound < REBIND_NS;
    bool is_outdated = sought && sought->failure == -ESTALE && sample->time > sought->sampled;
    if (sought && !sought->valid_from && is_recent && !is_outdated)
        return true;
    uint64_t found = find_held(modules, file, sample);
    if (!found && sought && sought->valid_from && is_recent)
        found = sought->cached.key;
    if (found) {
        *mapping =
            (struct pmu_mapping){mapping->start, mapping->end, mapping->offset, mapping->file,
                                 found,          sample->time, mapping->since};
        return true;
    }

    bool has_module = mapping->bound && !is_outdated && resolve(modules, mapping->module);
    struct module *module = seek(modules, file, sample);
    if (!module)
        return false;
    mapping->sought = module->cached.key;
    if (is_shared_memory(file->path) && !file->found) {
        module = bind_jit(modules, mapping, file->path, sample);
        if (!module)
            return false;
        module->same_as = mapping->sought;
    }
    if (!has_module)
        mapping->module = module->cached.key;
    mapping->bound = sample->time;
    return true;
}

bool pmu_modules_bind(struct pmu_modules *modules, struct pmu_mapping *mapping, uint32_t pid,
                      int64_t since, int64_t time)
{
    if (mapping->bound && !mapping->sought && time - mapping->bound < REBIND_NS)
        return true;
    collect(modules);
    struct file *file = pmu_cache_find(&modules->files, mapping->file);
    if (!file)
        return false;
    struct sample sample = {{pid, mapping->start, mapping->end},
                            since,
                            time,
                            clock_ns(CLOCK_REALTIME) - (kernel_now_ns() - time)};
    if (file->kind == PMU_CODE_FILE)
        return bind_file(modules, mapping, file, &sample);
    const struct module *module = file->kind == PMU_CODE_JIT
                                      ? bind_jit(modules, mapping, file->path, &sample)
                                      : find_or_add(modules, file, (struct variant){WHOLE_FILE});
    if (!module)
        return false;
    mapping->module = module->cached.key;
    mapping->bound = time;
    return true;
}

bool pmu_modules_is_elf(struct pmu_modules *modules, uint64_t key)
{
    const struct module *module = pmu_cache_find(&modules->modules, key);
    return module && !module->failure &&
           (module->kind == PMU_CODE_FILE || module->kind == PMU_CODE_VDSO);
}

static void add_held(struct pmu_modules *modules, struct pmu_module_file *code)
{
    const struct pmu_held_file *held = pmu_held_find(&modules->held, code->key);
    if (!held)
        return;
    code->file = pmu_file_duplicate(held->fd);
    code->roots[0] = pmu_file_duplicate(held->root);
    code->origin.is_copy = held->is_copy;
    for (size_t i = 0; i < held->debug_copies.count; i++)
        code->debug_files.fds[code->debug_files.count++] =
            pmu_file_duplicate(held->debug_copies.fds[i]);
    if (code->kind == PMU_CODE_FILE)
        code->key = pmu_held_key(&modules->held, code->key);
}

int pmu_modules_open(struct pmu_modules *modules, uint64_t key, struct pmu_module_file *code,
                     char path[PATH_MAX], struct error *err)
{
    collect(modules);
    *code = (struct pmu_module_file){PMU_CODE_UNNAMED, key, path, -1, {-1, -1, -1}};
    const struct module *module = resolve(modules, key);
    static const char *const names[] = {[PMU_MODULE_UNKNOWN] = "[unknown]",
                                        [PMU_MODULE_KERNEL] = "[kernel]",
                                        [PMU_MODULE_TRUNCATED] = "[truncated]",
                                        [PMU_MODULE_GUEST] = "[guest]"};
    snprintf(path, PATH_MAX, "%s", names[key < COUNT_OF(names) ? key : PMU_MODULE_UNKNOWN]);
    if (key == PMU_MODULE_KERNEL)
        code->kind = PMU_CODE_KERNEL;
    if (!module)
        return 0;
    snprintf(path, PATH_MAX, "%s", module->path);
    code->kind = module->kind;
    const uint64_t base = module->base;
    if (module->kind == PMU_CODE_JIT)
        module = pmu_cache_find(&modules->modules, module->process_key);
    if (!module)
        return error_set(err, ESRCH, NULL, "its process has been forgotten, to save memory");
    *code = describe(module);
    code->path = path;
    code->base = base;
    add_held(modules, code);
    return module->failure ? pmu_module_file_explain(&module->origin, module->failure, err) : 0;
}

size_t pmu_modules_list_borrowed(struct pmu_modules *modules,
                                 struct pmu_borrowed_file files[PMU_HELD_FILES])
{
    collect(modules);
    size_t count = 0;
    array_foreach (held, modules->held.slots, PMU_HELD_FILES) {
        if (!held->used || (!held->is_borrowed && held->original < 0))
            continue;
        const struct module *module = pmu_cache_find(&modules->modules, held->module);
        if (!module) {
            pmu_held_close(held);
            continue;
        }
        /* A program that is started again and again is in use, though each process is brief. */
        if (module->kind == PMU_CODE_FILE && kernel_now_ns() - held->used < NS_PER_SECOND)
            continue;
        files[count] = (struct pmu_borrowed_file){held->module, describe(module)};
        files[count].code.path = NULL;
        files[count++].code.origin.use = held->use;
    }
    return count;
}

void pmu_modules_replace_held(struct pmu_modules *modules, struct pmu_held_file kept)
{
    struct module *module = pmu_cache_find(&modules->modules, kept.module);
    if (module)
        module->origin.lacked_room = kept.fd == -EFBIG;
    struct pmu_held_file *held = pmu_held_find(&modules->held, kept.module);
    if (held) {
        kept.file = held->file;
        kept.has_cached_status = held->has_cached_status;
        pmu_held_close(held);
    }
    kept.was_returned = true;
    if (kept.fd >= 0)
        pmu_held_add(&modules->held, kept);
}

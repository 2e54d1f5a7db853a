/* The files that processes have mapped, and how to open the very contents that ran. Not
 * thread-safe.
 *
 * A file is what the kernel reports: a path and an inode. A module is a file with the contents that
 * it had when it was sampled. Each mapping without a file is a module too, and shares the perf map
 * of its process with the others.
 *
 * Nothing here waits for a file system, but pmu_modules_settle(). So the first samples of a file
 * get a new module at once, and a search finds out later which contents that has. If they are those
 * of an earlier module, the new one becomes another key for it. Once a file is held, the status
 * that the kernel has cached tells whether it has changed, and further samples need no search. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "pmu/profile/cache.h"
#include "pmu/profile/held_files.h"

struct pmu_mapping {
    uint64_t start, end, offset;
    uint64_t file;   /* From pmu_modules_add_file(). */
    uint64_t module; /* From pmu_modules_bind(), */
    int64_t bound;   /* for a sample of this time; 0 before that. */
    int64_t since;
    uint64_t sought; /* The module that it waits for a search to find, or 0. */
};

struct pmu_modules {
    const char *procfs;
    struct pmu_cache files, modules;
    struct pmu_held_files held;
    struct pmu_search *searches[PMU_HELD_FILES];
    size_t n_searches;
    int64_t second;     /* The latest in which a search began, */
    unsigned n_started; /* and how many did. */
};

void pmu_modules_init(struct pmu_modules *modules, const char *procfs);
void pmu_modules_clear(struct pmu_modules *modules);

/* Returns the key of a file, or of memory without one, that is mapped at `start`. If memory is
 * short it is 0, which passes for a file that has been forgotten. */
uint64_t pmu_modules_add_file(struct pmu_modules *modules, const char *path, dev_t device,
                              uint64_t inode, uint64_t start);

/* Whether such a mapping has a file only in name, or none. */
bool pmu_is_anonymous(const char *path, uint64_t inode);

/* Returns the key of a module that has only a name, such as a file of data; or 0. */
uint64_t pmu_modules_add_name(struct pmu_modules *modules, const char *path);

/* Sets the module of a mapping in which `pid` was sampled at `time`. `since` tells that process
 * from others with its id. False if the mapping's file has been forgotten. */
bool pmu_modules_bind(struct pmu_modules *modules, struct pmu_mapping *mapping, uint32_t pid,
                      int64_t since, int64_t time);

/* Waits for the searches that aren't overdue, and takes their results. */
void pmu_modules_settle(struct pmu_modules *modules);

/* Whether it is the vDSO, or a file that isn't known to be out of reach. */
bool pmu_modules_is_elf(struct pmu_modules *modules, uint64_t key);

/* Describes a module; code->path points to `path`. Fails if its file is known to be out of reach.
 * Either way, the caller ends with pmu_module_file_close(). */
int pmu_modules_open(struct pmu_modules *modules, uint64_t key, struct pmu_module_file *code,
                     char path[PATH_MAX], struct error *err);

/* A held file that keeps a mount busy. The description has neither a path nor descriptors. */
struct pmu_borrowed_file {
    uint64_t module;
    struct pmu_module_file code;
    bool is_in_use;
};

/* Lists those that may be out of use, and returns their number. */
size_t pmu_modules_list_borrowed(struct pmu_modules *modules,
                                 struct pmu_borrowed_file files[PMU_HELD_FILES]);

/* Puts a copy in place of a borrowed file. It takes the descriptors of `kept`, and gives the file
 * up if its `fd` is an error. */
void pmu_modules_replace_held(struct pmu_modules *modules, struct pmu_held_file kept);

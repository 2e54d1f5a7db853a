/* Names addresses and unwinds stacks. The files are parsed in a confined helper process, which
 * starts when first needed and again after a crash. Not thread-safe, except for
 * pmu_symbolizer_cancel(). */
#pragma once

#include "pmu/base/error.h"
#include "pmu/base/file.h"
#include "pmu/symbols/module_file.h"
#include "pmu/symbols/protocol.h"

struct pmu_source_line {
    const char *function, *file; /* Empty if unknown. */
    unsigned line, start_line;   /* The second is the function's first, or 0. */
};

struct pmu_symbol {
    uint64_t address; /* As the file's symbol table counts; in the kernel, from the function. */
    size_t n_levels;  /* A function, then those inlined into it. 0 if none is known. */
    const struct pmu_source_line *levels;
    const char *build_id; /* Of its file, in hexadecimal; or empty. */
};

struct pmu_lookup {
    const uint64_t *offsets; /* In the file, ascending; in the kernel, addresses. */
    size_t n_offsets;
    bool lines;          /* Source lines and inlined functions too. */
    int64_t deadline_ns; /* It returns by then, whatever the helper does. */
    void (*found)(void *context, size_t index, const struct pmu_symbol *symbol);
    void *context;
    bool of_data;      /* The answers are those of HELPER_FIND_VARIABLES. */
    struct error *gap; /* Unless NULL, is told why some offsets got no name or no line. */
};

struct pmu_symbolizer;

/* Run with the argument `command`, this program must call pmu_symbol_helper_main(). The helper has
 * `timeout_ms` for each step. `paths` and `command` must outlive the result, which may be NULL. */
struct pmu_symbolizer *pmu_symbolizer_new(const struct pmu_paths *paths, const char *command,
                                          int timeout_ms);
void pmu_symbolizer_free(struct pmu_symbolizer *symbolizer); /* Accepts NULL. */

/* Has `log` told when the helper ends unasked. Call it before any lookup. */
void pmu_symbolizer_set_log(struct pmu_symbolizer *symbolizer,
                            void (*log)(bool is_warning, const char *message));

/* Waits for a search, unless the symbolizer is cancelled. */
int pmu_symbolizer_wait(struct pmu_symbolizer *symbolizer, struct pmu_search *search,
                        int64_t deadline_ns);

/* The bytes that its helper has resident, but for pages of files. Any thread may ask. */
size_t pmu_symbolizer_memory(const struct pmu_symbolizer *symbolizer);

/* Makes a lookup under way, and all later ones, fail at once. */
void pmu_symbolizer_cancel(struct pmu_symbolizer *symbolizer);
void pmu_symbolizer_resume(struct pmu_symbolizer *symbolizer); /* Once nothing is under way. */
bool pmu_symbolizer_is_cancelled(const struct pmu_symbolizer *symbolizer);

/* Calls `found` for the offsets in turn. On failure it may have done so for some. */
int pmu_symbolize(struct pmu_symbolizer *symbolizer, const struct pmu_module_file *code,
                  const struct pmu_lookup *lookup, struct error *err);

/* Unwinds a stack. For some seconds after its helper has failed, it fails at once. */
int pmu_unwind(struct pmu_symbolizer *symbolizer, struct pmu_unwind_request *request,
               struct pmu_unwound *out);

/* Gives the helper a file or the vDSO, after pmu_unwind() has found it missing. */
int pmu_symbolizer_give_file(struct pmu_symbolizer *symbolizer, const struct pmu_module_file *code);

/* Adds the debug files that a lookup would read to `found`. */
void pmu_symbolizer_find_debug_files(struct pmu_symbolizer *symbolizer,
                                     const struct pmu_module_file *code,
                                     struct pmu_debug_files *found);

/* Makes the helper close all files but those with these keys, of which there are at most 512. */
void pmu_symbolizer_keep_only(struct pmu_symbolizer *symbolizer, const uint64_t *keys,
                              size_t count);

/* Serves a symbolizer on standard input, as a process with that name. Returns an exit status only
 * if none is there. */
int pmu_symbol_helper_main(const char *name);

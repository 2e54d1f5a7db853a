#include "pmu/symbols/symbolizer.h"

#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "pmu/base/parse.h"
#include "pmu/machine/kernel.h"
#include "pmu/symbols/connection.h"
#include "pmu/symbols/files.h"

#define DEBUG_FOLDER "/usr/lib/debug"
#define RESTART_PAUSE_NS (30 * NS_PER_SECOND)

/* One crash proves nothing: other files may have used the memory up. */
enum { MAX_CRASHES = 2 };

/* A file that has crashed the helper. */
struct bad_file {
    uint64_t key;
    bool lines;
    int crashes;
};

struct pmu_symbolizer {
    const struct pmu_paths *paths;
    const char *command;
    atomic_bool cancelled;
    int64_t no_start_before;
    struct error start_failure;
    struct bad_file bad_files[256];
    size_t n_bad_files; /* Since the start. When the array is full, the oldest is overwritten. */
    struct helper_connection helper;
};

struct pmu_symbolizer *pmu_symbolizer_new(const struct pmu_paths *paths, const char *command,
                                          int timeout_ms)
{
    struct pmu_symbolizer *symbolizer = calloc(1, sizeof(*symbolizer));
    if (!symbolizer)
        return NULL;
    symbolizer->paths = paths;
    symbolizer->command = command;
    symbolizer->helper.timeout_ms = timeout_ms;
    symbolizer->helper.cancel = eventfd(0, EFD_CLOEXEC); /* If this fails, stopping is slower. */
    return symbolizer;
}

void pmu_symbolizer_free(struct pmu_symbolizer *symbolizer)
{
    if (!symbolizer)
        return;
    helper_stop(&symbolizer->helper);
    file_close(&symbolizer->helper.cancel);
    free(symbolizer);
}

void pmu_symbolizer_cancel(struct pmu_symbolizer *symbolizer)
{
    symbolizer->cancelled = true;
    eventfd_write(symbolizer->helper.cancel, 1);
}

static int ask(struct helper_connection *helper, enum helper_operation operation, uint64_t key,
               int fd, struct error *err)
{
    return helper_ask(helper, &(struct helper_request){operation, .key = key}, fd, err);
}

/* Where a separate debug file may be, best first. */
struct candidates {
    size_t count;
    char paths[4][PATH_MAX];
};

#define add_candidate(list, ...) snprintf((list)->paths[(list)->count++], PATH_MAX, __VA_ARGS__)

static void add_by_build_id(struct candidates *list, const char *id)
{
    if (strlen(id) > 2 && !id[strspn(id, "0123456789abcdef")])
        add_candidate(list, DEBUG_FOLDER "/.build-id/%.2s/%s.debug", id, id + 2);
}

/* The helper takes the first that matches. Finding none is no failure. */
static int offer(struct helper_connection *helper, enum helper_operation operation,
                 const struct pmu_module_file *code, const struct candidates *list,
                 struct error *err)
{
    for (size_t i = 0; i < list->count; i++) {
        for (const int *root = code->roots; root < code->roots + PMU_CODE_ROOTS; root++) {
            AUTO(file_close) int found = *root < 0 ? -1 : pmu_file_find(*root, list->paths[i]);
            AUTO(file_close) int fd = found < 0 ? -1 : pmu_file_open_elf(found);
            int rc = fd < 0 ? -EINVAL : ask(helper, operation, 0, fd, err);
            if (rc != -EINVAL)
                return rc;
        }
    }
    return 0;
}

static int select_file(struct helper_connection *helper, const struct pmu_module_file *code,
                       struct error *err)
{
    AUTO(file_close) int fd = pmu_file_open_elf(code->file);
    if (fd == -ENOEXEC)
        return error_set(err, ENOEXEC, NULL, "not an ELF file");
    if (fd < 0)
        return error_system(err, -fd, fd == -EACCES ? "grant CAP_DAC_READ_SEARCH" : NULL,
                            "cannot read it");
    int rc = ask(helper, HELPER_SELECT_FILE, code->key, fd, err);
    if (rc < 0)
        return rc;

    struct candidates list = {0};
    add_by_build_id(&list, helper_next_field(helper));
    const char *link = helper_next_field(helper), *slash = strrchr(code->path, '/');
    if (*link && !strchr(link, '/') && slash) {
        int folder = (int)(slash - code->path);
        add_candidate(&list, "%.*s/%s", folder, code->path, link);
        add_candidate(&list, "%.*s/.debug/%s", folder, code->path, link);
        add_candidate(&list, DEBUG_FOLDER "%.*s/%s", folder, code->path, link);
    }
    return offer(helper, HELPER_OFFER_DEBUG_FILE, code, &list, err);
}

static int read_source(struct helper_connection *helper, const struct pmu_module_file *code,
                       struct error *err)
{
    int rc = ask(helper, HELPER_READ_SOURCE, 0, -1, err);
    if (rc < 0)
        return rc;
    struct candidates list = {0};
    add_by_build_id(&list, helper_next_field(helper));
    const char *shared = strstr(helper_next_field(helper), "/.dwz/");
    if (shared && !strstr(shared, "/../"))
        add_candidate(&list, DEBUG_FOLDER "%s", shared);
    return offer(helper, HELPER_OFFER_SHARED_FILE, code, &list, err);
}

static int select_kernel(struct pmu_symbolizer *symbolizer, struct error *err)
{
    /* The kernel shows addresses by the rights of whoever opened the file. */
    AUTO(file_close) int fd = file_open(O_RDONLY, "%s/kallsyms", symbolizer->paths->procfs);
    if (fd < 0)
        return error_system(err, -fd, "under systemd, set ProtectKernelTunables=no",
                            "cannot read %s/kallsyms", symbolizer->paths->procfs);
    return ask(&symbolizer->helper, HELPER_SELECT_KERNEL, 0, fd, err);
}

static int select_code(struct pmu_symbolizer *symbolizer, const struct pmu_module_file *code,
                       bool lines, struct error *err)
{
    if (code->kind == PMU_CODE_KERNEL)
        return select_kernel(symbolizer, err);
    if (code->kind == PMU_CODE_VDSO)
        return ask(&symbolizer->helper, HELPER_SELECT_VDSO, code->key, -1, err);
    int rc = select_file(&symbolizer->helper, code, err);
    if (!rc && lines)
        rc = read_source(&symbolizer->helper, code, err);
    return rc;
}

static uint64_t next_number(struct helper_connection *helper)
{
    uint64_t number;
    return parse_unsigned(helper_next_field(helper), UINT64_MAX, &number) ? number : 0;
}

/* How far a lookup has come. */
struct progress {
    size_t done;
    bool lacks_name, lacks_line;
};

static void read_symbol(struct helper_connection *helper, const struct pmu_lookup *lookup,
                        struct progress *progress)
{
    struct pmu_source_line levels[HELPER_MAX_LEVELS];
    struct pmu_symbol symbol = {.address = next_number(helper), .levels = levels};
    uint64_t n_levels = next_number(helper);
    symbol.n_levels = MIN(n_levels, HELPER_MAX_LEVELS);
    for (size_t i = 0; i < symbol.n_levels; i++) {
        levels[i].function = helper_next_field(helper);
        levels[i].file = helper_next_field(helper);
        levels[i].line = next_number(helper);
    }
    progress->lacks_name |= !symbol.n_levels || !*levels[0].function;
    progress->lacks_line |= !symbol.n_levels || !*levels[symbol.n_levels - 1].file;
    lookup->found(lookup->context, progress->done++, &symbol);
}

static int check_time(const struct pmu_symbolizer *symbolizer, const struct pmu_lookup *lookup,
                      struct error *err)
{
    if (!symbolizer->cancelled && kernel_now_ns() <= lookup->deadline_ns)
        return 0;
    return error_set(err, ETIME, "ask for one process or fewer seconds",
                     "no time was left to look it up");
}

/* Looks up the offsets that aren't done yet. */
static int find(struct pmu_symbolizer *symbolizer, const struct pmu_lookup *lookup, bool lines,
                struct progress *progress, struct error *err)
{
    struct helper_connection *helper = &symbolizer->helper;
    struct helper_request request = {lines ? HELPER_FIND_LINES : HELPER_FIND_FUNCTIONS};
    int rc = 0;
    while (!rc && progress->done < lookup->n_offsets) {
        request.n_offsets = MIN(lookup->n_offsets - progress->done, HELPER_MAX_OFFSETS);
        memcpy(request.offsets, lookup->offsets + progress->done,
               request.n_offsets * sizeof(uint64_t));
        rc = helper_ask(helper, &request, -1, err);
        for (size_t i = 0; !rc && i < request.n_offsets; i++) {
            read_symbol(helper, lookup, progress);
            if (helper->reply_at >= helper->reply_size)
                break;
        }
        if (!rc && progress->done < lookup->n_offsets)
            rc = check_time(symbolizer, lookup, err);
    }
    return rc;
}

static int ensure_helper(struct pmu_symbolizer *symbolizer, struct error *err)
{
    if (!symbolizer->helper.pid && kernel_now_ns() >= symbolizer->no_start_before) {
        int rc = helper_start(&symbolizer->helper, symbolizer->command, &symbolizer->start_failure);
        if (rc < 0 && rc != -ETIME)
            symbolizer->no_start_before = kernel_now_ns() + RESTART_PAUSE_NS;
    }
    if (symbolizer->helper.pid)
        return 0;
    *err = symbolizer->start_failure;
    return -ECHILD;
}

static struct bad_file *find_bad_file(struct pmu_symbolizer *symbolizer, uint64_t key, bool lines)
{
    for (size_t i = 0; i < MIN(symbolizer->n_bad_files, COUNT_OF(symbolizer->bad_files)); i++)
        if (symbolizer->bad_files[i].key == key && symbolizer->bad_files[i].lines == lines)
            return &symbolizer->bad_files[i];
    return NULL;
}

/* Returns -EPIPE if the code has crashed the helper too often, now or before. */
static int look_up(struct pmu_symbolizer *symbolizer, const struct pmu_module_file *code,
                   const struct pmu_lookup *lookup, bool lines, struct progress *progress,
                   struct error *err)
{
    struct bad_file *bad_file = find_bad_file(symbolizer, code->key, lines);
    while (!bad_file || bad_file->crashes < MAX_CRASHES) {
        int rc = check_time(symbolizer, lookup, err) ?: ensure_helper(symbolizer, err);
        rc = rc ?: select_code(symbolizer, code, lines, err);
        rc = rc ?: find(symbolizer, lookup, lines, progress, err);
        if (!rc && bad_file)
            bad_file->crashes = 0;
        if (rc != -EPIPE)
            return rc;
        if (!bad_file) {
            size_t slot = symbolizer->n_bad_files++ % COUNT_OF(symbolizer->bad_files);
            bad_file = &symbolizer->bad_files[slot];
            *bad_file = (struct bad_file){code->key, lines};
        }
        bad_file->crashes++;
    }
    return error_set(err, EPIPE, NULL, "reading its %s takes too much time or memory, or crashes",
                     lines ? "debug information" : "symbols");
}

static void explain_gap(struct helper_connection *helper, const struct pmu_lookup *lookup,
                        const struct progress *progress)
{
    if (!progress->lacks_name && !(lookup->lines && progress->lacks_line))
        return;
    if (ask(helper, progress->lacks_name ? HELPER_EXPLAIN_NAMES : HELPER_EXPLAIN_LINES, 0, -1,
            lookup->gap) < 0)
        return;
    const char *cause = helper_next_field(helper);
    error_set(lookup->gap, 0, helper_next_field(helper), "%s", cause);
}

int pmu_symbolize(struct pmu_symbolizer *symbolizer, const struct pmu_module_file *code,
                  const struct pmu_lookup *lookup, struct error *err)
{
    symbolizer->helper.deadline_ns = lookup->deadline_ns;
    struct progress progress = {0};
    int rc = look_up(symbolizer, code, lookup, lookup->lines, &progress, err);
    if (!rc && lookup->gap)
        explain_gap(&symbolizer->helper, lookup, &progress);
    struct error ignored;
    if (rc == -EPIPE && lookup->lines) /* The symbol table may still be sound. */
        look_up(symbolizer, code, lookup, false, &progress, &ignored);
    return rc;
}

#include "pmu/symbols/symbolizer.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "pmu/base/parse.h"
#include "pmu/machine/kernel.h"
#include "pmu/symbols/debug_files.h"

#define RESTART_PAUSE_NS (30 * NS_PER_SECOND)
#define UNWIND_PAUSE_NS (5 * NS_PER_SECOND)

/* How long a file is left alone after it has ended two helpers in a row: if they failed, and if
 * they were killed or blocked, which is hardly its fault. */
#define FAILED_PAUSE_NS (600 * NS_PER_SECOND)
#define KILLED_PAUSE_NS (2 * NS_PER_SECOND)

/* One end proves nothing: other files may have used the memory up. */
enum { MAX_TRIES = 2 };

struct bad_file {
    uint64_t key;
    bool lines, has_failed;
    int64_t until;
};

struct pmu_symbolizer {
    const struct pmu_paths *paths;
    const char *command;
    atomic_bool cancelled;
    int64_t no_start_before;
    struct error start_failure;
    struct bad_file bad_files[256];
    size_t n_bad_files; /* Since the start. When the array is full, the oldest is overwritten. */
    struct helper_request kept; /* The last HELPER_KEEP_ONLY, */
    bool has_new_files;         /* and whether the helper has been given a file since. */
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

void pmu_symbolizer_set_log(struct pmu_symbolizer *symbolizer,
                            void (*log)(bool is_warning, const char *message))
{
    symbolizer->helper.log = log;
}

int pmu_symbolizer_wait(struct pmu_symbolizer *symbolizer, struct pmu_search *search,
                        int64_t deadline_ns)
{
    return pmu_search_wait(search, deadline_ns, symbolizer->helper.cancel, &(struct error){0});
}

void pmu_symbolizer_cancel(struct pmu_symbolizer *symbolizer)
{
    symbolizer->cancelled = true;
    eventfd_write(symbolizer->helper.cancel, 1);
}

void pmu_symbolizer_resume(struct pmu_symbolizer *symbolizer)
{
    if (atomic_exchange(&symbolizer->cancelled, false))
        eventfd_read(symbolizer->helper.cancel, &(eventfd_t){0});
}

size_t pmu_symbolizer_memory(const struct pmu_symbolizer *symbolizer)
{
    char text[128] = "", *rest;
    pid_t pid = symbolizer->helper.pid;
    if (!pid || file_read_text(text, sizeof(text), "/proc/%d/statm", pid) < 0)
        return 0;
    size_t resident = strtoull(text + strcspn(text, " "), &rest, 10);
    return (resident - strtoull(rest, NULL, 10)) * getpagesize();
}

bool pmu_symbolizer_is_cancelled(const struct pmu_symbolizer *symbolizer)
{
    return symbolizer->cancelled;
}

static int select_file(struct pmu_symbolizer *symbolizer, const struct pmu_module_file *code,
                       uint64_t key, struct error *err)
{
    symbolizer->has_new_files = true;
    return helper_give(&symbolizer->helper, HELPER_SELECT_FILE, key, code, err);
}

static int select_kernel(struct pmu_symbolizer *symbolizer, struct error *err)
{
    /* The kernel shows addresses by the rights of whoever opened the file. */
    AUTO(file_close) int fd = file_open(O_RDONLY, "%s/kallsyms", symbolizer->paths->procfs);
    if (fd < 0)
        return error_system(err, -fd, "under systemd, set ProtectKernelTunables=no",
                            "cannot read %s/kallsyms", symbolizer->paths->procfs);
    return helper_tell(&symbolizer->helper, HELPER_SELECT_KERNEL, 0, fd, err);
}

static int select_code(struct pmu_symbolizer *symbolizer, const struct pmu_module_file *code,
                       bool lines, struct error *err)
{
    if (code->kind == PMU_CODE_KERNEL)
        return select_kernel(symbolizer, err);
    if (code->kind == PMU_CODE_JIT)
        return helper_give(&symbolizer->helper, HELPER_SELECT_PERF_MAP, code->key, code, err);
    if (code->kind == PMU_CODE_VDSO)
        return helper_tell(&symbolizer->helper, HELPER_SELECT_VDSO, code->key, -1, err);
    struct helper_connection *helper = &symbolizer->helper;
    int rc =
        select_file(symbolizer, code, code->key, err) ?: offer_debug_file(helper, code, NULL, err);
    if (rc < 0 || !lines)
        return rc;
    return helper_tell(helper, HELPER_READ_SOURCE, 0, -1, err)
               ?: offer_shared_file(helper, code, NULL, err);
}

static uint64_t next_number(struct helper_connection *helper)
{
    uint64_t number;
    return parse_unsigned(helper_next_field(helper), UINT64_MAX, &number) ? number : 0;
}

/* How far a lookup has come. */
struct progress {
    uint64_t base;
    size_t done;
    bool lacks_name, lacks_line, lacks_split_file;
};

static void read_symbol(struct helper_connection *helper, const struct pmu_lookup *lookup,
                        const char *build_id, struct progress *progress)
{
    struct pmu_source_line levels[HELPER_MAX_LEVELS];
    struct pmu_symbol symbol = {
        .address = next_number(helper) - progress->base, .levels = levels, build_id};
    uint64_t n_levels = next_number(helper);
    symbol.n_levels = MIN(n_levels, HELPER_MAX_LEVELS);
    for (size_t i = 0; i < symbol.n_levels; i++) {
        levels[i].function = helper_next_field(helper);
        levels[i].file = helper_next_field(helper);
        levels[i].line = next_number(helper);
        levels[i].start_line = next_number(helper);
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

static int give_split_file(struct helper_connection *helper, const struct pmu_module_file *code,
                           uint64_t offset, struct progress *progress, struct error *err)
{
    struct helper_request request = {HELPER_DESCRIBE_SPLIT_FILE, 1, .offsets = {offset}};
    return helper_ask(helper, &request, -1, err)
               ?: offer_split_file(helper, code, &progress->lacks_split_file, err);
}

/* Looks up the offsets that aren't done yet. */
static int find(struct pmu_symbolizer *symbolizer, const struct pmu_module_file *code,
                const struct pmu_lookup *lookup, bool lines, struct progress *progress,
                struct error *err)
{
    struct helper_connection *helper = &symbolizer->helper;
    struct helper_request request = {lines ? HELPER_FIND_LINES : HELPER_FIND_FUNCTIONS};
    if (lookup->of_data)
        request.operation = HELPER_FIND_VARIABLES;
    int rc = 0;
    while (!rc && progress->done < lookup->n_offsets) {
        request.n_offsets = MIN(lookup->n_offsets - progress->done, HELPER_MAX_OFFSETS);
        for (size_t i = 0; i < request.n_offsets; i++)
            request.offsets[i] = progress->base + lookup->offsets[progress->done + i];
        if (request.operation == HELPER_FIND_LINES && code->kind == PMU_CODE_FILE)
            rc = give_split_file(helper, code, request.offsets[0], progress, err);
        rc = rc ?: helper_ask(helper, &request, -1, err);
        const char *build_id = helper_next_field(helper);
        for (size_t i = 0; !rc && i < request.n_offsets; i++) {
            read_symbol(helper, lookup, build_id, progress);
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
    if (symbolizer->cancelled)
        return error_set(err, ETIME, NULL, "the exporter is stopping");
    if (!symbolizer->helper.pid && kernel_now_ns() >= symbolizer->no_start_before) {
        int rc = helper_start(&symbolizer->helper, symbolizer->command, &symbolizer->start_failure);
        if (rc == -EPIPE && symbolizer->helper.end != HELPER_FAILED) {
            *err = symbolizer->start_failure;
            return rc;
        }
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
    array_foreach (file, symbolizer->bad_files, COUNT_OF(symbolizer->bad_files))
        if (file->key == key && file->lines == lines && kernel_now_ns() < file->until)
            return file;
    return NULL;
}

/* Returns -EPIPE if the code has ended too many helpers, now or of late. */
static int look_up(struct pmu_symbolizer *symbolizer, const struct pmu_module_file *code,
                   const struct pmu_lookup *lookup, bool lines, struct progress *progress,
                   struct error *err)
{
    struct bad_file *bad_file = find_bad_file(symbolizer, code->key, lines);
    bool has_failed = true;
    for (int tries = 0; !bad_file && tries < MAX_TRIES; tries++) {
        int rc = check_time(symbolizer, lookup, err) ?: ensure_helper(symbolizer, err);
        rc = rc ?: select_code(symbolizer, code, lines, err);
        rc = rc ?: find(symbolizer, code, lookup, lines, progress, err);
        if (rc != -EPIPE)
            return rc;
        has_failed &= symbolizer->helper.end == HELPER_FAILED;
    }
    if (!bad_file) {
        int64_t until = kernel_now_ns() + (has_failed ? FAILED_PAUSE_NS : KILLED_PAUSE_NS);
        bad_file =
            &symbolizer->bad_files[symbolizer->n_bad_files++ % COUNT_OF(symbolizer->bad_files)];
        *bad_file = (struct bad_file){code->key, lines, has_failed, until};
    }
    if (!bad_file->has_failed)
        return error_set(err, EPIPE, "ask again", "the symbol helper was killed or held up");
    return error_set(err, EPIPE, NULL, "reading its %s takes too much time or memory, or crashes",
                     lines ? "debug information" : "symbols");
}

static void explain_gap(struct helper_connection *helper, const struct pmu_lookup *lookup,
                        const struct progress *progress)
{
    if (progress->lacks_split_file)
        error_set(lookup->gap, 0, "put its .dwo files, or its .dwp file, beside it",
                  "its split debug information is missing, so inlined code has its caller's name");
    if (!progress->lacks_name && !(lookup->lines && progress->lacks_line))
        return;
    if (helper_tell(helper, progress->lacks_name ? HELPER_EXPLAIN_NAMES : HELPER_EXPLAIN_LINES, 0,
                    -1, lookup->gap) < 0)
        return;
    const char *cause = helper_next_field(helper);
    error_set(lookup->gap, 0, helper_next_field(helper), "%s", cause);
}

int pmu_symbolize(struct pmu_symbolizer *symbolizer, const struct pmu_module_file *code,
                  const struct pmu_lookup *lookup, struct error *err)
{
    symbolizer->helper.deadline_ns = lookup->deadline_ns;
    struct progress progress = {code->base};
    int rc = look_up(symbolizer, code, lookup, lookup->lines, &progress, err);
    if (!rc && lookup->gap && !lookup->of_data)
        explain_gap(&symbolizer->helper, lookup, &progress);
    struct error ignored;
    if (rc == -EPIPE && lookup->lines) /* The symbol table may still be sound. */
        look_up(symbolizer, code, lookup, false, &progress, &ignored);
    return rc;
}

/* Without a pause, a program whose stacks crash the helper would start one for each sample. */
static int pause_after_crash(struct pmu_symbolizer *symbolizer, int rc)
{
    if (rc == -EPIPE && symbolizer->helper.end != HELPER_BLOCKED) {
        bool has_failed = symbolizer->helper.end == HELPER_FAILED;
        symbolizer->no_start_before =
            kernel_now_ns() + (has_failed ? UNWIND_PAUSE_NS : KILLED_PAUSE_NS);
    }
    return rc;
}

int pmu_unwind(struct pmu_symbolizer *symbolizer, struct pmu_unwind_request *request,
               struct pmu_unwound *out)
{
    struct helper_connection *helper = &symbolizer->helper;
    struct error err;
    helper->deadline_ns = INT64_MAX;
    request->operation = HELPER_UNWIND;
    size_t size = offsetof(struct pmu_unwind_request, stack.bytes) + request->stack.size;
    int rc = ensure_helper(symbolizer, &err) ?: helper_send(helper, request, size, -1, &err);
    if (rc < 0)
        return pause_after_crash(symbolizer, rc);
    out->missing_key = next_number(helper);
    out->is_whole = next_number(helper);
    uint64_t depth = next_number(helper);
    out->depth = MIN(depth, PMU_UNWIND_DEPTH);
    for (size_t i = 0; i < out->depth; i++)
        out->addresses[i] = next_number(helper);
    return 0;
}

int pmu_symbolizer_give_file(struct pmu_symbolizer *symbolizer, const struct pmu_module_file *code)
{
    struct error err;
    int rc = ensure_helper(symbolizer, &err) ?: select_code(symbolizer, code, false, &err);
    return pause_after_crash(symbolizer, rc);
}

void pmu_symbolizer_find_debug_files(struct pmu_symbolizer *symbolizer,
                                     const struct pmu_module_file *code,
                                     struct pmu_debug_files *found)
{
    struct helper_connection *helper = &symbolizer->helper;
    struct error err;
    helper->deadline_ns = INT64_MAX;
    /* Under another key, because the helper asks for a file's debug files only now and then. */
    if (!ensure_helper(symbolizer, &err) && !select_file(symbolizer, code, ~code->key, &err) &&
        !offer_debug_file(helper, code, found, &err) &&
        !helper_tell(helper, HELPER_READ_SOURCE_IF_SHARED, 0, -1, &err))
        offer_shared_file(helper, code, found, &err);
}

void pmu_symbolizer_keep_only(struct pmu_symbolizer *symbolizer, const uint64_t *keys, size_t count)
{
    struct helper_request request = {HELPER_KEEP_ONLY, MIN(count, HELPER_MAX_OFFSETS)};
    memcpy(request.offsets, keys, request.n_offsets * sizeof(*keys));
    if (!symbolizer->helper.pid ||
        (!symbolizer->has_new_files && !memcmp(&request, &symbolizer->kept, sizeof(request))))
        return;
    symbolizer->kept = request;
    symbolizer->has_new_files = false;
    symbolizer->helper.deadline_ns = INT64_MAX;
    helper_ask(&symbolizer->helper, &request, -1, &(struct error){0});
}

/* The process that parses other users' files. protocol.h says what it is asked. */
#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

#include "pmu/base/parse.h"
#include "pmu/machine/kernel.h"
#include "pmu/symbols/binary.h"
#include "pmu/symbols/files.h"
#include "pmu/symbols/gaps.h"
#include "pmu/symbols/perf_map.h"
#include "pmu/symbols/sandbox.h"
#include "pmu/symbols/unwind.h"

#if !__GLIBC_PREREQ(2, 33)
#define mallinfo2 mallinfo /* Its fields are ints, which hold SANDBOX_HEAP_LIMIT. */
#endif

/* How long an unused file stays open, and how long before a missing debug file is sought again. */
#define KEEP_NS (60 * NS_PER_SECOND)
#define KEEP_KERNEL_NS (300 * NS_PER_SECOND)

/* What one request may spend on finding the descriptions of variables. The next goes on. */
#define INDEXING_NS (2 * NS_PER_SECOND)

#define NO_LIBDW "libdw.so.1 cannot be loaded: install libdw1 (on Fedora and RHEL, elfutils-libs)"

enum { REQUEST_LIMIT_SECONDS = 60, KEPT_HEAP = SANDBOX_HEAP_LIMIT / 4 };

struct slot {
    uint64_t key;
    int64_t used, searched; /* 0 for never. */
    struct binary binary;   /* If this isn't open, the slot is a perf map's. */
    struct perf_map map;
};

struct helper {
    bool has_libdw;
    int64_t now;
    struct slot slots[128];
    struct slot *current; /* NULL for the kernel. */
    struct symbol_table kernel;
    int64_t kernel_read;
    uint64_t kernel_start, kernel_end; /* Of the code that no module load can change. */
    int kallsyms;                      /* Not read yet, or -1. */
    struct buffer reply;
};

union request {
    struct helper_request plain;
    struct pmu_unwind_request unwind;
};

static void close_slot(struct slot *slot)
{
    binary_close(&slot->binary);
    perf_map_free(&slot->map);
    *slot = (struct slot){0};
}

/* Closes the files that haven't been used since `time`. */
static void close_unused(struct helper *helper, int64_t time)
{
    for (struct slot *slot = helper->slots; slot < helper->slots + COUNT_OF(helper->slots); slot++)
        if (slot->used && slot->used < time && slot != helper->current)
            close_slot(slot);
}

static void keep_only(struct helper *helper, const struct helper_request *request)
{
    helper->current = NULL;
    for (struct slot *slot = helper->slots; slot < helper->slots + COUNT_OF(helper->slots);
         slot++) {
        bool is_kept = !slot->binary.main.elf || slot->binary.main.fd < 0;
        for (size_t i = 0; !is_kept && i < request->n_offsets; i++)
            is_kept = request->offsets[i] == slot->key;
        if (!is_kept)
            close_slot(slot);
    }
}

static void make_room(struct helper *helper)
{
    struct mallinfo2 heap = mallinfo2();
    if (heap.uordblks + heap.hblkhd + packed_sections_in_memory() > KEPT_HEAP)
        close_unused(helper, INT64_MAX);
}

/* The slot of that file, or an empty one. */
static struct slot *find_slot(struct helper *helper, uint64_t key)
{
    struct slot *oldest = helper->slots;
    for (struct slot *slot = oldest; slot < helper->slots + COUNT_OF(helper->slots); slot++) {
        if (slot->used && slot->key == key && !binary_has_changed(&slot->binary))
            return slot;
        if (slot->used < oldest->used)
            oldest = slot;
    }
    close_slot(oldest);
    return oldest;
}

/* These return NULL, or what failed. */
static const char *select_binary(struct helper *helper, const struct helper_request *request,
                                 int *fd)
{
    helper->current = NULL;
    if (!helper->has_libdw)
        return NO_LIBDW;
    struct slot *slot = find_slot(helper, request->key);
    if (!slot->used) {
        make_room(helper);
        bool is_vdso = request->operation == HELPER_SELECT_VDSO;
        if (!(is_vdso ? binary_open_vdso(&slot->binary)
                      : binary_open(&slot->binary, file_take(fd))))
            return "malformed ELF file";
    }
    helper->current = slot;
    slot->key = request->key;
    slot->used = helper->now;
    if (!slot->searched || helper->now - slot->searched > KEEP_NS) {
        slot->searched = helper->now;
        binary_describe_debug_file(&slot->binary, &helper->reply);
    }
    return NULL;
}

static const char *select_perf_map(struct helper *helper, uint64_t key, int fd)
{
    struct slot *slot = helper->current = find_slot(helper, key);
    make_room(helper);
    slot->key = key;
    slot->used = helper->now;
    return perf_map_read(&slot->map, fd) ? NULL : "its perf map needs too much memory";
}

/* NULL for the kernel or a perf map. */
static struct binary *current_binary(struct helper *helper)
{
    return helper->current && helper->current->binary.main.elf ? &helper->current->binary : NULL;
}

/* Reading the list takes the kernel a tenth of a second, so it is done as seldom as possible. */
static void refresh_kernel(struct helper *helper)
{
    if (helper->kallsyms < 0 ||
        (helper->kernel_read && helper->now - helper->kernel_read < KEEP_KERNEL_NS))
        return;
    symbol_table_free(&helper->kernel);
    symbol_table_read_kernel(&helper->kernel, helper->kallsyms);
    file_close(&helper->kallsyms);
    helper->kernel_read = helper->now;

    const struct symbol *symbols = (const struct symbol *)helper->kernel.symbols.data;
    for (size_t i = 0; i < helper->kernel.symbols.size / sizeof(*symbols); i++) {
        if (strcmp(symbols[i].name, "_stext") == 0)
            helper->kernel_start = symbols[i].start;
        if (strcmp(symbols[i].name, "_etext") == 0)
            helper->kernel_end = symbols[i].start;
    }
}

static const char *select_kernel(struct helper *helper, int *fd)
{
    helper->current = NULL;
    file_close(&helper->kallsyms);
    helper->kallsyms = file_take(fd);
    if (!helper->kernel.symbols.size)
        refresh_kernel(helper);
    if (helper->kernel.symbols.size)
        return NULL;
    return "its addresses are hidden: grant CAP_SYSLOG, with kernel.kptr_restrict at 0 or 1 "
           "and, under systemd, neither ProtectKernelTunables nor ProtectKernelLogs";
}

static void look_up_in_kernel(struct helper *helper, uint64_t address)
{
    if (address < helper->kernel_start || address >= helper->kernel_end)
        refresh_kernel(helper);
    const struct symbol *symbol = symbol_table_find(&helper->kernel, address);
    buffer_printf(&helper->reply, "%" PRIu64 "%c%d%c", symbol ? address - symbol->start : 0, '\0',
                  symbol != NULL, '\0');
    if (symbol) {
        add_demangled_field(&helper->reply, symbol->name, "");
        buffer_add(&helper->reply, "\0\0", 3); /* No file and no lines. */
    }
}

static void look_up_in_map(struct helper *helper, uint64_t address)
{
    const char *name = perf_map_find(&helper->current->map, address);
    buffer_printf(&helper->reply, "%" PRIu64 "%c%d%c", address, '\0', name != NULL, '\0');
    if (name) {
        add_name_field(&helper->reply, name);
        buffer_add(&helper->reply, "\0\0", 3);
    }
}

static const char *look_up(struct helper *helper, const struct helper_request *request)
{
    _Static_assert(HELPER_MAX_LEVELS * 3 * HELPER_MAX_NAME < HELPER_MAX_REPLY / 2, "one more fits");
    struct binary *binary = current_binary(helper);
    bool lines = request->operation == HELPER_FIND_LINES;
    if (binary)
        binary_add_build_id(binary, &helper->reply);
    else
        buffer_add(&helper->reply, "", 1);
    for (size_t i = 0; i < request->n_offsets && helper->reply.size < HELPER_MAX_REPLY / 2; i++) {
        if (binary && lines && i && binary_needs_split_file(binary, request->offsets[i]))
            break;
        if (binary && request->operation == HELPER_FIND_VARIABLES)
            binary_look_up_variable(binary, request->offsets[i], helper->now + INDEXING_NS,
                                    &helper->reply);
        else if (binary)
            binary_look_up(binary, request->offsets[i], lines, &helper->reply);
        else if (helper->current)
            look_up_in_map(helper, request->offsets[i]);
        else
            look_up_in_kernel(helper, request->offsets[i]);
    }
    if (binary) /* Nobody keeps track of its file system, which may have to be unmounted. */
        binary_close_split_file(binary);
    return NULL;
}

static void explain(struct helper *helper, bool of_names)
{
    if (current_binary(helper))
        gaps_explain(&helper->current->binary, of_names, &helper->reply);
    else if (helper->current)
        gaps_explain_map(&helper->current->map, of_names, &helper->reply);
    else if (of_names)
        buffer_puts(&helper->reply,
                    "some of its code is not in /proc/kallsyms, such as that of BPF programs");
    else
        buffer_puts(&helper->reply, "the kernel's source lines are not looked up");
}

static struct binary *find_binary(struct helper *helper, uint64_t key)
{
    for (struct slot *slot = helper->slots; slot < helper->slots + COUNT_OF(helper->slots);
         slot++) {
        if (slot->key == key && slot->binary.main.elf) {
            slot->used = helper->now;
            return &slot->binary;
        }
    }
    return NULL;
}

static const char *unwind(struct helper *helper, const struct pmu_unwind_request *request)
{
    if (!helper->has_libdw)
        return NO_LIBDW;
    struct binary *binaries[PMU_UNWIND_MAPPINGS];
    for (size_t i = 0; i < request->n_mappings; i++)
        binaries[i] = find_binary(helper, request->mappings[i].key);
    struct pmu_unwound result;
    unwind_stack(request, binaries, &result);
    buffer_printf(&helper->reply, "%" PRIu64 "%c%d%c%zu%c", result.missing_key, '\0',
                  result.is_whole, '\0', result.depth, '\0');
    for (size_t i = 0; i < result.depth; i++)
        buffer_printf(&helper->reply, "%" PRIu64 "%c", result.addresses[i], '\0');
    return NULL;
}

static const char *answer(struct helper *helper, const struct helper_request *request, int *fd)
{
    static const char *const mismatch = "it belongs to another file";
    struct binary *binary = current_binary(helper);
    switch (request->operation) {
    case HELPER_SELECT_FILE:
    case HELPER_SELECT_VDSO:
        return select_binary(helper, request, fd);
    case HELPER_SELECT_KERNEL:
        return select_kernel(helper, fd);
    case HELPER_SELECT_PERF_MAP:
        return select_perf_map(helper, request->key, *fd);
    case HELPER_OFFER_DEBUG_FILE:
        return binary && binary_attach_debug_file(binary, file_take(fd)) ? NULL : mismatch;
    case HELPER_OFFER_SHARED_FILE:
        return binary && binary_attach_shared_file(binary, file_take(fd)) ? NULL : mismatch;
    case HELPER_OFFER_SPLIT_FILE:
        return binary && binary_attach_split_file(binary, file_take(fd)) ? NULL : mismatch;
    case HELPER_DESCRIBE_SPLIT_FILE:
        if (binary)
            binary_describe_split_file(binary, request->offsets[0], &helper->reply);
        return NULL;
    case HELPER_READ_SOURCE:
        make_room(helper);
        if (binary)
            binary_read_source(binary, &helper->reply);
        return NULL;
    case HELPER_READ_SOURCE_IF_SHARED:
        if (binary && binary_shares_source(binary))
            binary_read_source(binary, &helper->reply);
        return NULL;
    case HELPER_KEEP_ONLY:
        keep_only(helper, request);
        return NULL;
    case HELPER_EXPLAIN_NAMES:
    case HELPER_EXPLAIN_LINES:
        explain(helper, request->operation == HELPER_EXPLAIN_NAMES);
        return NULL;
    default:
        return look_up(helper, request);
    }
}

static bool receive(union request *request, int *fd)
{
    union helper_control control;
    struct msghdr message = {.msg_iov = &(struct iovec){request, sizeof(*request)},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof(control)};
    if (recvmsg(STDIN_FILENO, &message, 0) <= 0)
        return false;
    if (message.msg_controllen >= CMSG_LEN(sizeof(*fd)))
        memcpy(fd, control.bytes + CMSG_LEN(0), sizeof(*fd));
    return true;
}

static bool send_text(const char *text)
{
    return write(STDIN_FILENO, text, strlen(text) + 1) > 0;
}

/* SIGALRM ends a helper that loops when nobody is left to end it. */
static void set_alarm(int seconds)
{
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {seconds}}, NULL);
}

static bool serve_request(struct helper *helper)
{
    union request request = {.unwind = {0}};
    AUTO(file_close) int fd = -1;
    if (!receive(&request, &fd))
        return false;
    helper->now = kernel_now_ns();
    helper->reply.size = 0;
    buffer_add(&helper->reply, "", 1);
    set_alarm(REQUEST_LIMIT_SECONDS);
    const char *failure = request.plain.operation == HELPER_UNWIND
                              ? unwind(helper, &request.unwind)
                              : answer(helper, &request.plain, &fd);
    set_alarm(0);
    if (failure)
        return send_text(failure);
    return !helper->reply.failed && write(STDIN_FILENO, helper->reply.data, helper->reply.size) > 0;
}

static void serve(struct helper *helper)
{
    for (;;) {
        struct pollfd socket = {STDIN_FILENO, POLLIN};
        int ready = ppoll(&socket, 1, &(struct timespec){KEEP_NS / NS_PER_SECOND}, NULL);
        if ((ready < 0 && errno != EINTR) || (ready > 0 && !serve_request(helper)))
            return;
        if (ready == 0)
            helper->current = NULL;
        close_unused(helper, kernel_now_ns() - KEEP_NS);
    }
}

/* closefrom() would do this, but needs glibc 2.34. */
static int close_all_but_stdin(void)
{
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return -errno;
    uint64_t fd;
    for (struct dirent *entry; (entry = readdir(folder));)
        if (parse_unsigned(entry->d_name, INT32_MAX, &fd) && fd > STDIN_FILENO &&
            (int)fd != dirfd(folder))
            close((int)fd);
    closedir(folder);
    return 0;
}

/* Keeps nothing of the parent's but the socket. */
static int drop_inherited_state(const char *name, struct error *err)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGALRM, SIG_DFL);
    prctl(PR_SET_NAME, name);
    int rc = close_all_but_stdin();
    if (rc < 0)
        return error_system(err, -rc, "let it read /proc/self/fd",
                            "the symbol helper cannot close the descriptors that it inherited");
    /* Occupy 1 and 2, or a library could print into a file that is sent later. */
    if (open("/dev/null", O_WRONLY) == STDOUT_FILENO)
        dup2(STDOUT_FILENO, STDERR_FILENO);
    return 0;
}

int pmu_symbol_helper_main(const char *name)
{
    int type = 0;
    getsockopt(STDIN_FILENO, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof(type)});
    if (type != SOCK_SEQPACKET) {
        fprintf(stderr, "%s runs this command itself, to read symbols; it is not for use by hand\n",
                program_invocation_short_name);
        return 2;
    }
    static struct helper helper;
    struct error err;
    int rc = drop_inherited_state(name, &err);
    helper.kallsyms = -1;
    helper.has_libdw = libraries_load();
    if (rc < 0 || sandbox_enter(&err) < 0) {
        buffer_printf(&helper.reply, "%s (%s)", err.text, err.remedy);
        send_text(buffer_text(&helper.reply));
    } else if (send_text("")) {
        serve(&helper);
    }
    _exit(0); /* Exit handlers would make system calls that the filter refuses. */
}

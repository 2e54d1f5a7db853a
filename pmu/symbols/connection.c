#include "pmu/symbols/connection.h"

#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "pmu/base/clock.h"
#include "pmu/machine/kernel.h"
#include "pmu/symbols/files.h"

#define LOG_PAUSE_NS (10 * NS_PER_SECOND)
#define WARY_NS (300 * NS_PER_SECOND)

enum { END_WAIT_MS = 500 };

/* The helper gets none of our environment, which may hold secrets, except the library path. */
static char *library_path_setting(void)
{
    static const char name[] = "LD_LIBRARY_PATH=";
    for (char **setting = environ; *setting; setting++)
        if (starts_with(*setting, name))
            return *setting;
    return NULL;
}

static int spawn(const char *command, int socket, pid_t *pid)
{
    /* This affects only what the calling thread executes, and spares the helper capset(). */
    prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0);

    char *arguments[] = {program_invocation_name, (char *)command, NULL};
    char *environment[] = {library_path_setting(), NULL};
    posix_spawn_file_actions_t actions;
    int code = posix_spawn_file_actions_init(&actions);
    if (code)
        return code;
    code = posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);
    if (!code)
        code = posix_spawn(pid, "/proc/self/exe", &actions, NULL, arguments, environment);
    posix_spawn_file_actions_destroy(&actions);
    return code;
}

/* Returns its status as waitpid() gives it, or 0 if it is still there. */
static int reap(struct helper_connection *helper, int most_ms)
{
    array_foreach (pid, helper->unreaped, COUNT_OF(helper->unreaped))
        if (*pid && waitpid(*pid, NULL, WNOHANG) != 0)
            *pid = 0;
    int status = 0;
    pid_t ended;
    for (int ms = 0; (ended = waitpid(helper->pid, &status, WNOHANG)) == 0 && ms < most_ms; ms++)
        usleep(1000);
    array_foreach (pid, helper->unreaped, COUNT_OF(helper->unreaped))
        if (!ended && !*pid)
            ended = *pid = helper->pid;
    return status;
}

/* One that has begun to end keeps the status that it has. */
static int stop(struct helper_connection *helper, int most_ms)
{
    close(helper->socket);
    /* Without CAP_KILL, a helper that has left root is out of reach. It then ends on the closed
     * socket or on its own timer. One with a file on a hung mount doesn't end at all. */
    kill(helper->pid, SIGKILL);
    int status = reap(helper, most_ms);
    helper->pid = 0;
    return status;
}

void helper_stop(struct helper_connection *helper)
{
    if (helper->pid)
        stop(helper, END_WAIT_MS);
}

const char *helper_next_field(struct helper_connection *helper)
{
    if (helper->reply_at >= helper->reply_size)
        return "";
    const char *field = helper->reply + helper->reply_at;
    helper->reply_at += strlen(field) + 1;
    return field;
}

static int report_end(struct helper_connection *helper, pid_t pid, enum helper_end end,
                      struct error *err)
{
    helper->end = end;
    if (helper->log && kernel_now_ns() >= helper->no_log_before) {
        char message[sizeof(err->text) + 80];
        snprintf(message, sizeof(message), "%s; a new one takes the place of process %d", err->text,
                 pid);
        helper->log(true, message);
        helper->no_log_before = kernel_now_ns() + LOG_PAUSE_NS;
    }
    return -EPIPE;
}

static int give_up(struct helper_connection *helper, enum helper_end end, struct error *err)
{
    pid_t pid = helper->pid;
    stop(helper, end == HELPER_BLOCKED ? 0 : END_WAIT_MS);
    if (end == HELPER_BLOCKED)
        helper->wary_until = kernel_now_ns() + WARY_NS;
    error_set(err, EPIPE, NULL, "the symbol helper %s",
              end == HELPER_BLOCKED ? "waited for a file system that does not answer"
                                    : "took too long");
    return report_end(helper, pid, end, err);
}

/* Whether a signal is one that a process brings on itself. */
static bool is_own_fault(int signal)
{
    return signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE ||
           signal == SIGABRT || signal == SIGTRAP || signal == SIGSYS || signal == SIGALRM;
}

static int find_cause(struct helper_connection *helper, struct error *err)
{
    pid_t pid = helper->pid;
    int status = stop(helper, END_WAIT_MS);
    if (!WIFSIGNALED(status) || is_own_fault(WTERMSIG(status))) {
        error_set(err, EPIPE, NULL, "the symbol helper crashed or ran out of memory");
        return report_end(helper, pid, HELPER_FAILED, err);
    }
    error_set(err, EPIPE, "ask again", "the symbol helper was killed from outside, by signal %d%s",
              WTERMSIG(status), WTERMSIG(status) == SIGKILL ? ", perhaps for lack of memory" : "");
    return report_end(helper, pid, HELPER_KILLED, err);
}

/* Its CPU time if it sleeps, and else -1. With a request in hand it can sleep only for a file. */
static int64_t time_if_asleep(pid_t pid)
{
    char text[128];
    clockid_t clock;
    struct timespec time;
    file_read_text(text, sizeof(text), "/proc/%d/status", pid);
    if ((!strstr(text, "\nState:\tS") && !strstr(text, "\nState:\tD")) ||
        clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &time) < 0)
        return -1;
    return timespec_ns(time);
}

static int await_reply(struct helper_connection *helper, struct error *err)
{
    struct pollfd waits[] = {{helper->socket, POLLIN}, {helper->cancel, POLLIN}};
    const int64_t slice_ns = PMU_ERRAND_PATIENCE_NS / 4;
    int64_t end_ns = clock_ns(CLOCK_MONOTONIC) + helper->timeout_ms * NS_PER_MS;
    for (int64_t asleep_ns = 0, last_time = -1; asleep_ns < PMU_ERRAND_PATIENCE_NS;) {
        int64_t left_ns =
            MIN(helper->deadline_ns - kernel_now_ns(), end_ns - clock_ns(CLOCK_MONOTONIC));
        int64_t ns = MAX(MIN(left_ns, slice_ns), 0);
        if (ppoll(waits, COUNT_OF(waits), TIMESPEC(ns), NULL) < 0 && errno == EINTR)
            continue;
        if (waits[0].revents)
            return 0;
        if (waits[1].revents || kernel_now_ns() >= helper->deadline_ns) {
            helper_stop(helper);
            return error_set(err, ETIME, "ask again", "the symbol helper did not answer in time");
        }
        if (clock_ns(CLOCK_MONOTONIC) >= end_ns)
            return give_up(helper, HELPER_FAILED, err);
        int64_t time = time_if_asleep(helper->pid);
        asleep_ns = time >= 0 && time == last_time ? asleep_ns + ns : 0;
        last_time = time;
    }
    return give_up(helper, HELPER_BLOCKED, err);
}

static int receive(struct helper_connection *helper, struct error *err)
{
    int rc = await_reply(helper, err);
    if (rc < 0)
        return rc;
    ssize_t size = recv(helper->socket, helper->reply, HELPER_MAX_REPLY, MSG_DONTWAIT);
    if (size <= 0)
        return find_cause(helper, err);

    helper->reply[size] = '\0';
    helper->reply_size = size;
    helper->reply_at = 0;
    const char *failure = helper_next_field(helper);
    return *failure ? error_set(err, EINVAL, NULL, "%s", failure) : 0;
}

int helper_start(struct helper_connection *helper, const char *command, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_system(err, errno, NULL, "cannot make a socket for the symbol helper");
    pid_t pid = 0;
    int code = spawn(command, ends[1], &pid);
    close(ends[1]);
    if (code) {
        close(ends[0]);
        error_system(err, code, NULL, "cannot start the symbol helper");
        if (code == EPERM || code == EACCES || code == ENOSYS)
            error_remedy(err, "check that seccomp allows clone and execve, and that this user may "
                              "run the binary");
        return -code;
    }
    helper->pid = pid;
    helper->socket = ends[0];
    int rc = receive(helper, err);
    if (rc < 0)
        helper_stop(helper);
    return rc;
}

int helper_send(struct helper_connection *helper, const void *request, size_t size, int fd,
                struct error *err)
{
    union helper_control control = {.bytes = {0}};
    struct msghdr message = {.msg_iov = &(struct iovec){(void *)request, size}, .msg_iovlen = 1};
    if (fd >= 0) {
        control.header.cmsg_len = CMSG_LEN(sizeof(fd));
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(control.bytes + CMSG_LEN(0), &fd, sizeof(fd));
        message.msg_control = &control;
        message.msg_controllen = sizeof(control);
    }
    if (sendmsg(helper->socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT) < 0)
        return find_cause(helper, err);
    return receive(helper, err);
}

int helper_ask(struct helper_connection *helper, const struct helper_request *request, int fd,
               struct error *err)
{
    size_t size = offsetof(struct helper_request, offsets) + request->n_offsets * sizeof(uint64_t);
    return helper_send(helper, request, size, fd, err);
}

int helper_tell(struct helper_connection *helper, enum helper_operation operation, uint64_t key,
                int fd, struct error *err)
{
    return helper_ask(helper, &(struct helper_request){operation, .key = key}, fd, err);
}

struct opening {
    bool is_wary, closes_slowly;
};

static int open_code(struct pmu_search *search)
{
    struct opening *opening = search->data;
    struct pmu_module_file *code = &search->code;
    int rc = pmu_module_file_find(code, &search->err);
    if (rc < 0)
        return rc;
    /* A helper that is blocked is lost. An errand keeps the others away from that mount. */
    if (opening->is_wary && pmu_file_read_through(code->file) == -ETIMEDOUT)
        return -ETIMEDOUT;
    opening->closes_slowly = pmu_file_closes_slowly(code->file);
    bool is_map = code->kind == PMU_CODE_JIT;
    int fd = search->fds[0] = is_map ? pmu_file_open(code->file) : pmu_file_open_elf(code->file);
    if (fd >= 0 || fd == -ETIMEDOUT || (fd == -ENOEXEC && !is_map))
        return MIN(fd, 0);
    return error_system(&search->err, -fd, fd == -EACCES ? "grant CAP_DAC_READ_SEARCH" : NULL,
                        is_map ? "cannot read its perf map" : "cannot read it");
}

static int close_opened(struct pmu_search *search)
{
    int *fd = search->data;
    pmu_errand_touch(*fd);
    file_close(fd);
    return 0;
}

int helper_give(struct helper_connection *helper, enum helper_operation operation, uint64_t key,
                const struct pmu_module_file *code, struct error *err)
{
    struct opening opening = {kernel_now_ns() < helper->wary_until};
    AUTO(pmu_search_drop)
    struct pmu_search *search = pmu_search_start(code, open_code, &opening, sizeof(opening));
    int rc = pmu_search_wait(search, helper->deadline_ns, helper->cancel, err);
    if (rc < 0)
        return rc;
    rc = helper_tell(helper, operation, key, search->fds[0], err);

    AUTO(pmu_search_drop) struct pmu_search *closing = NULL;
    if (((const struct opening *)search->data)->closes_slowly)
        closing = pmu_search_start(&PMU_NO_MODULE_FILE, close_opened, search->fds, sizeof(int));
    if (closing) {
        search->fds[0] = -1;
        pmu_search_wait(closing, helper->deadline_ns, helper->cancel, &(struct error){0});
    }
    return rc;
}

#include "pmu/symbols/connection.h"

#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "pmu/machine/kernel.h"

/* The helper gets none of our environment, which may hold secrets, except the library path. */
static char *library_path_setting(void)
{
    static const char name[] = "LD_LIBRARY_PATH=";
    for (char **setting = environ; *setting; setting++)
        if (strncmp(*setting, name, strlen(name)) == 0)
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

void helper_stop(struct helper_connection *helper)
{
    if (!helper->pid)
        return;
    close(helper->socket);
    /* Without CAP_KILL, a helper that has left root is out of reach. It then ends on the closed
     * socket or on its own timer. */
    bool is_killed = kill(helper->pid, SIGKILL) == 0;
    for (int waited_ms = 0;
         waitpid(helper->pid, NULL, is_killed ? 0 : WNOHANG) == 0 && waited_ms < 100; waited_ms++)
        usleep(1000);
    helper->pid = 0;
}

const char *helper_next_field(struct helper_connection *helper)
{
    if (helper->reply_at >= helper->reply_size)
        return "";
    const char *field = helper->reply + helper->reply_at;
    helper->reply_at += strlen(field) + 1;
    return field;
}

static int give_up(struct helper_connection *helper, const char *why, struct error *err)
{
    helper_stop(helper);
    return error_set(err, EPIPE, NULL, "the symbol helper %s", why);
}

static int receive(struct helper_connection *helper, struct error *err)
{
    struct pollfd waits[] = {{helper->socket, POLLIN}, {helper->cancel, POLLIN}};
    int64_t left_ms = MAX(helper->deadline_ns - kernel_now_ns(), 0) / NS_PER_MS;
    while (poll(waits, COUNT_OF(waits), (int)MIN(left_ms, helper->timeout_ms)) < 0 &&
           errno == EINTR)
        continue;
    if (!waits[0].revents && (waits[1].revents || left_ms < helper->timeout_ms)) {
        helper_stop(helper);
        return error_set(err, ETIME, "ask again", "the symbol helper did not answer in time");
    }
    if (!waits[0].revents)
        return give_up(helper, "took too long", err);
    ssize_t size = recv(helper->socket, helper->reply, HELPER_MAX_REPLY, MSG_DONTWAIT);
    if (size <= 0)
        return give_up(helper, "crashed or ran out of memory", err);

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
        return give_up(helper, "has gone", err);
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

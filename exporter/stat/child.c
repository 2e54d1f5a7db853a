#include "exporter/stat/child.h"

#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "pmu/base/clock.h"
#include "pmu/base/file.h"

enum { CANNOT_EXECUTE = 126, NOT_FOUND = 127 };

void child_init(struct child *child, char *const *command)
{
    /* Faults and limits are our own, and job control stops the whole group by itself. */
    static const int own[] = {SIGABRT, SIGBUS,  SIGFPE,  SIGILL,  SIGSEGV, SIGSYS,  SIGTRAP,
                              SIGPIPE, SIGXCPU, SIGXFSZ, SIGCONT, SIGTSTP, SIGTTIN, SIGTTOU};
    *child = (struct child){command, .socket = -1};
    sigfillset(&child->awaited);
    array_foreach (number, own, COUNT_OF(own))
        sigdelset(&child->awaited, *number);
    sigprocmask(SIG_BLOCK, &child->awaited, &child->given_mask);
    /* While it is ignored, the kernel keeps no status. */
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &child->given_sigchld);
}

static _Noreturn void become_command(const struct child *child, int socket)
{
    char go;
    if (read(socket, &go, 1) != 1)
        _exit(CANNOT_EXECUTE);
    sigaction(SIGCHLD, &child->given_sigchld, NULL);
    sigprocmask(SIG_SETMASK, &child->given_mask, NULL);
    execvp(*child->command, child->command);
    int code = errno;
    send(socket, &code, sizeof(code), MSG_NOSIGNAL);
    _exit(code == ENOENT ? NOT_FOUND : CANNOT_EXECUTE);
}

int child_fork(struct child *child, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_system(err, errno, NULL, "cannot start the command");
    child->pid = fork();
    int code = errno;
    close(ends[!!child->pid]);
    if (!child->pid)
        become_command(child, ends[1]);
    child->socket = ends[0];
    if (child->pid > 0)
        return 0;
    file_close(&child->socket);
    return error_system(err, code, NULL, "cannot start the command");
}

void child_cancel(struct child *child)
{
    shutdown(child->socket, SHUT_RDWR);
    file_close(&child->socket);
    waitpid(child->pid, &child->status, 0);
}

int child_release(struct child *child, struct error *err)
{
    int code = 0;
    send(child->socket, "", 1, MSG_NOSIGNAL);
    if (recv(child->socket, &code, sizeof(code), 0) != sizeof(code)) {
        file_close(&child->socket);
        return 0;
    }
    child_cancel(child);
    return error_system(err, code, code == ENOENT ? "check its name, and PATH" : NULL,
                        "cannot run %.200s", *child->command);
}

/* Not one that we were told to ignore, as by nohup. */
static bool asks_to_end(int number)
{
    struct sigaction given;
    return (number == SIGHUP || number == SIGINT || number == SIGQUIT || number == SIGTERM) &&
           !sigaction(number, NULL, &given) && given.sa_handler != SIG_IGN;
}

static int64_t ns_of(struct timeval time)
{
    return time.tv_sec * NS_PER_SECOND + time.tv_usec * 1000;
}

bool child_wait(struct child *child, int64_t until_ns)
{
    struct rusage usage;
    while (wait4(child->pid, &child->status, WNOHANG, &usage) != child->pid) {
        int64_t ns = until_ns - clock_ns(CLOCK_MONOTONIC);
        if (ns <= 0)
            return false;
        siginfo_t info;
        struct timespec timeout = {ns / NS_PER_SECOND, ns % NS_PER_SECOND};
        int number = sigtimedwait(&child->awaited, &info, &timeout);
        if (number < 0 || number == SIGCHLD)
            continue;
        child->was_signalled |= asks_to_end(number);
        /* A terminal has sent its own to the command too. */
        if (info.si_code != SI_KERNEL && info.si_pid != child->pid)
            kill(child->pid, number);
    }
    child->cpu_ns = ns_of(usage.ru_utime) + ns_of(usage.ru_stime);
    return true;
}

int child_exit_status(const struct child *child)
{
    return WIFSIGNALED(child->status) ? 128 + WTERMSIG(child->status) : WEXITSTATUS(child->status);
}

int child_mirror_status(const struct child *child)
{
    if (!WIFSIGNALED(child->status))
        return child_exit_status(child);
    int number = WTERMSIG(child->status);
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0}); /* Ours would replace the command's. */
    signal(number, SIG_DFL);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    return child_exit_status(child);
}

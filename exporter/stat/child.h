/* The command's process. It gets our descriptors, limits and signal settings as we were given them.
 */
#pragma once

#include <signal.h>

#include "pmu/base/error.h"

struct child {
    char *const *command;
    sigset_t given_mask, awaited;
    struct sigaction given_sigchld;
    pid_t pid;
    int socket;
    int status;         /* As from waitpid(). */
    int64_t cpu_ns;     /* Of the run that has ended, with the children that it waited for. */
    bool was_signalled; /* We were, so no further run is wanted. */
};

/* Before any thread starts. */
void child_init(struct child *child, char *const *command);

/* The new process waits for one of the two that follow. */
int child_fork(struct child *child, struct error *err);
void child_cancel(struct child *child);

/* Returns once it has become the command. After a failure, `status` is a shell's 126 or 127. */
int child_release(struct child *child, struct error *err);

/* Passes on the signals that others send us. Returns whether it has ended by that time. */
bool child_wait(struct child *child, int64_t until_ns);

int child_exit_status(const struct child *child); /* As a shell has it. */

/* Returns its exit status, or dies of the signal that it died of. */
int child_mirror_status(const struct child *child);

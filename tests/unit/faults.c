#include "tests/unit/faults.h"

#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>

static _Thread_local long countdown = -1;
static _Thread_local bool is_persistent, has_failed;

void faults_begin(long point, bool persistent)
{
    countdown = point;
    is_persistent = persistent;
    has_failed = false;
}

void faults_end(void)
{
    countdown = -1;
}

bool faults_happened(void)
{
    return has_failed;
}

bool faults_next_fails(void)
{
    if (countdown < 0 || countdown-- > 0)
        return false;
    if (is_persistent)
        countdown = 0;
    has_failed = true;
    return true;
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a type and parameter lists.
#define WRAP(type, name, parameters, arguments, failure, code)                                     \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters;                                                                 \
    type __wrap_##name parameters                                                                  \
    {                                                                                              \
        if (!faults_next_fails())                                                                  \
            return __real_##name arguments;                                                        \
        errno = code;                                                                              \
        return failure;                                                                            \
    }
// NOLINTEND(bugprone-macro-parentheses)

WRAP(void *, malloc, (size_t size), (size), NULL, ENOMEM)
WRAP(void *, calloc, (size_t count, size_t size), (count, size), NULL, ENOMEM)
WRAP(void *, realloc, (void *old, size_t size), (old, size), NULL, ENOMEM)
WRAP(char *, strdup, (const char *text), (text), NULL, ENOMEM)
WRAP(char *, strndup, (const char *text, size_t size), (text, size), NULL, ENOMEM)
WRAP(int, open, (const char *path, int flags), (path, flags), -1, EMFILE)
WRAP(ssize_t, read, (int fd, void *into, size_t size), (fd, into, size), -1, EIO)
WRAP(FILE *, fopen, (const char *path, const char *mode), (path, mode), NULL, EMFILE)
WRAP(DIR *, opendir, (const char *path), (path), NULL, EMFILE)
WRAP(int, eventfd, (unsigned count, int flags), (count, flags), -1, EMFILE)
WRAP(int, epoll_create1, (int flags), (flags), -1, EMFILE)
WRAP(int, socketpair, (int family, int type, int protocol, int *ends),
     (family, type, protocol, ends), -1, EMFILE)
WRAP(int, pthread_create,
     (pthread_t * thread, const pthread_attr_t *attr, void *(*run)(void *), void *context),
     (thread, attr, run, context), EAGAIN, EAGAIN)

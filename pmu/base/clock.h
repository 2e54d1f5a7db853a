#pragma once

#include <time.h>

#include "pmu/base/macros.h"

static inline int64_t timespec_ns(struct timespec time)
{
    /* Unsigned, because a file's owner may set a time that overflows. */
    return (int64_t)((uint64_t)time.tv_sec * NS_PER_SECOND + time.tv_nsec);
}

/* A pointer to that many nanoseconds as a struct timespec. */
#define TIMESPEC(ns) (&(struct timespec){(ns) / NS_PER_SECOND, (ns) % NS_PER_SECOND})

static inline int64_t clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return timespec_ns(now);
}

/* A set of CPU or NUMA node numbers. Start from {0}. */
#pragma once

#include "pmu/base/buffer.h"
#include "pmu/base/error.h"

enum { CPUSET_SIZE = 8192 }; /* The most that Linux can be built for. */

struct cpuset {
    uint64_t words[CPUSET_SIZE / 64];
};

/* Parses a list such as "0-3,8" or "0-10:2"; an empty text is the empty set. */
int cpuset_parse(const char *text, struct cpuset *out, struct error *err);

/* Reads a list that the kernel wrote. Returns 0, or -errno and the empty set. */
int cpuset_read(struct cpuset *out, const char *path_format, ...) PRINTF(2, 3);

void cpuset_format(const struct cpuset *set, struct buffer *out);

static inline bool cpuset_has(const struct cpuset *set, int cpu)
{
    return cpu >= 0 && cpu < CPUSET_SIZE && set->words[cpu / 64] >> cpu % 64 & 1;
}

static inline void cpuset_add(struct cpuset *set, int cpu)
{
    set->words[cpu / 64] |= UINT64_C(1) << cpu % 64;
}

void cpuset_unite(struct cpuset *set, const struct cpuset *with);
void cpuset_subtract(struct cpuset *set, const struct cpuset *what);
bool cpuset_equal(const struct cpuset *a, const struct cpuset *b);
int cpuset_count(const struct cpuset *set);

/* The lowest member above `after`, or -1. */
int cpuset_next(const struct cpuset *set, int after);

// NOLINTBEGIN(bugprone-macro-parentheses): `cpu` is declared here.
#define cpuset_foreach(cpu, set)                                                                   \
    for (int cpu = cpuset_next(set, -1); cpu >= 0; cpu = cpuset_next(set, cpu))
// NOLINTEND(bugprone-macro-parentheses)

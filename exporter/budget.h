/* How the process's descriptors are shared out. */
#pragma once

#include "pmu/base/macros.h"

/* Spare ones are for the standard streams and short looks at sysfs. HTTP gets an eighth. */
enum { BUDGET_SPARE = 12, BUDGET_FEWEST_HTTP = 12, BUDGET_MOST_HTTP = 1024 };

struct descriptor_budget {
    size_t counters, http;
};

/* Raises the soft limits on descriptors and locked memory to the hard ones, and divides. */
struct descriptor_budget budget_claim(void);

/* A limit that leaves that many for counters. */
static inline size_t budget_limit_for(size_t counters)
{
    size_t rest = counters + BUDGET_SPARE;
    return rest + MIN(MAX(rest / 7 + 1, BUDGET_FEWEST_HTTP), BUDGET_MOST_HTTP);
}

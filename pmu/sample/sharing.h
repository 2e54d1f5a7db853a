/* Which samples tell of a cache line that cores fight over, and what their offsets say of it.
 *
 * A line moves between cores when one writes it and another uses it. That is true sharing if they
 * want the same bytes, and false sharing if their data merely lie side by side. Samples show the
 * loads that waited, but of writes only the locked ones, and with IBS some stores. So a verdict
 * that rests on a write which wasn't seen is only probable, or is withheld.
 *
 * Offsets are compared exactly, and not by word: two ints in a word are the commonest case. */
#pragma once

#include "pmu/sample/latency.h"

enum { PMU_CACHE_LINE_BYTES = 64 };

enum pmu_sharing_sign {
    PMU_NO_SIGN,
    PMU_HINT,     /* It means something only if another core is seen to use the line. */
    PMU_TRANSFER, /* The line came from another core's cache. */
};

/* The sample must have its `source`. */
enum pmu_sharing_sign pmu_sharing_sign(const struct pmu_sample *sample, bool ibs, bool is_filtered);

bool pmu_sample_writes(const struct pmu_sample *sample);

/* What samples have shown of one offset in a line. */
struct pmu_offset_use {
    double samples;
    uint32_t thread;  /* The one that has the most of them, */
    double of_thread; /* and how many. */
    bool is_written;
};

enum pmu_sharing {
    PMU_TOO_FEW_SAMPLES,
    PMU_WRITER_UNSEEN,
    PMU_MIXED_SHARING,
    PMU_TRUE_SHARING,
    PMU_PROBABLY_FALSE_SHARING,
    PMU_FALSE_SHARING,
};

enum pmu_sharing pmu_sharing_judge(const struct pmu_offset_use uses[PMU_CACHE_LINE_BYTES]);

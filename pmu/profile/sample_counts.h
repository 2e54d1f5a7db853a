#pragma once

#include <stdatomic.h>
#include <stdint.h>

/* What became of one CPU's samples. Any thread may read and add. */
struct pmu_sample_counts {
    _Atomic uint64_t taken, lost;
};

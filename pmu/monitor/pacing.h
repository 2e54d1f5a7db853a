/* Constants of the turns that more than one file needs. */
#pragma once

#include "pmu/base/macros.h"

/* About what a busy CPU's pacer counts in a nanosecond. It only turns times into quanta. */
#define PMU_NOMINAL_ACTIVITY 2.5

/* In busy time. A change of turns takes some tens of microseconds of it. */
#define PMU_SHORTEST_TURN_NS (2 * NS_PER_MS)

/* An exporter that is this much later than it meant to be has been stopped. */
#define PMU_STOP_NS NS_PER_SECOND

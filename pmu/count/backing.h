/* A hypervisor can offer more counters than its host has free. A group then runs all the time, and
 * some of its events stand still. */
#pragma once

#include "pmu/count/plan.h"

/* How many events without a fixed counter advance in one group of up to `most`; 0 if all do, or if
 * the CPU does too little to tell. No other group of ours may be on that CPU's core meanwhile. */
int pmu_backed_counters(const struct pmu_request *request, int most);

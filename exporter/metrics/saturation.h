/* Whether the memory that a scope waits for is saturated. A core's stalls can't tell a full memory
 * from its own full queue of misses, so the sockets' counters decide. But their mean hides bursts,
 * so memory has room only if a CPU stalls for longer than it can have been saturated. */
#pragma once

#include "exporter/metrics/snapshot.h"

enum memory_state { MEMORY_UNDECIDED, MEMORY_SATURATED, MEMORY_HAS_ROOM };

struct memory_wait {
    const struct snapshot *snapshot;
    const struct scope *scope;
    int node;       /* The one whose CPUs wait, or -1 for all of the scope's. */
    int counter;    /* That measures the wait. */
    bool is_spread; /* Many of the loads are remote. */
};

/* *socket is the fullest of those that are known to serve the loads, or NULL. */
enum memory_state saturation_judge(const struct memory_wait *wait, const struct scope **socket);

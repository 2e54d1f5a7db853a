/* The second ring of an event whose hardware writes records by itself. The ordinary ring says which
 * parts of it are filled. Not thread-safe. */
#pragma once

#include "pmu/sample/ring.h"

struct pmu_aux_ring {
    uint8_t *bytes; /* NULL while unmapped. */
    size_t size;
};

/* Maps room for at least `bytes`, beside the event's `ring`. The event must not have been on yet.
 * -EPERM means that locked memory is short. */
int pmu_aux_ring_map(struct pmu_aux_ring *aux, struct pmu_ring *ring, int fd, size_t bytes);
void pmu_aux_ring_unmap(struct pmu_aux_ring *aux); /* Accepts an unmapped ring. */

size_t pmu_aux_ring_locked_size(size_t bytes);

/* `flags` are those of PERF_RECORD_AUX. */
typedef void pmu_aux_visitor(void *context, const uint8_t *bytes, size_t size, uint64_t flags);

/* Passes on all that the hardware has written. The kernel publishes that only when the event stops,
 * so this switches it off and on, at the cost of two interrupts. That also revives an event which
 * the kernel has switched off for a full ring. */
void pmu_aux_ring_drain(struct pmu_aux_ring *aux, struct pmu_ring *ring, int fd,
                        pmu_aux_visitor *visit, void *context);

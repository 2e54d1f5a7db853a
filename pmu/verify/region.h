/* A program's memory: on a chosen node, in pages of a chosen kind, and filled. */
#pragma once

#include "pmu/base/error.h"

struct pmu_region {
    size_t bytes;
    int node;
    bool huge_pages; /* A wish: the kernel may have none. */
    char *memory, *mapping;
};

/* Sets the addresses, which stay NULL after a failure. Gives up at `deadline_ns`. */
int pmu_region_map(struct pmu_region *region, int64_t deadline_ns, struct error *err);
void pmu_region_free(struct pmu_region *region); /* Accepts one that isn't mapped. */

double pmu_region_share_on_node(const struct pmu_region *region); /* NAN if unknown. */

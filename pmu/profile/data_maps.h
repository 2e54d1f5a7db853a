/* Says what lies at a sample's data address. Not thread-safe.
 *
 * The kernel could report every mapping of data, but programs make thousands a second, and it
 * reports no unmapping. So a process's maps are read when it is sampled, within a budget of time.
 * Where a file's variables end is known only to the helper that parses it. So an address in a file
 * with code, or in the memory right after one, is noted as a place in that module, with the kind
 * that it has if no variable is there. */
#pragma once

#include "pmu/profile/hit_queue.h"
#include "pmu/profile/processes.h"

struct pmu_data_maps {
    struct pmu_cache by_pid;
    int64_t credit_ns, credited_ns;
};

struct pmu_data_place {
    enum pmu_data_kind kind;
    struct pmu_frame frame; /* As an access has it. */

    /* The same for all processes that share the byte, and for no others. It is a secret. */
    struct pmu_data_identity {
        uint64_t owner[2], position;
    } identity;
};

void pmu_data_maps_init(struct pmu_data_maps *maps);

struct pmu_data_place pmu_data_locate(struct pmu_data_maps *maps, struct pmu_processes *processes,
                                      const struct pmu_hit *hit);

/* The NUMA node of a physical address, by the memory blocks in sysfs. Start from {0}. */
#pragma once

#include "pmu/base/file.h"

struct pmu_memory_nodes {
    uint64_t block_bytes; /* 0 if the kernel lists no blocks. */
    struct buffer blocks; /* An int16_t for each: its node plus 1, 0 for none, or -1 for several. */
    int only_node;        /* Plus 1; 0 unless just one has memory. */
};

/* Replaces what was read before. */
void pmu_memory_nodes_read(struct pmu_memory_nodes *nodes, const char *sysfs);

/* -1 if it isn't known. An address of 0 stands for an unknown one. */
int pmu_memory_node_of(const struct pmu_memory_nodes *nodes, uint64_t address);

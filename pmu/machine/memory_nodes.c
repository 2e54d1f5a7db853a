#include "pmu/machine/memory_nodes.h"

#include <dirent.h>
#include <limits.h>
#include <stdlib.h>

#include "pmu/base/cpuset.h"
#include "pmu/base/parse.h"

enum { MAX_BLOCKS = 1 << 20 }; /* 128 TiB in the smallest blocks. */

static void add_block(struct buffer *blocks, uint64_t block, int node)
{
    while (blocks->size <= block * sizeof(int16_t) && !blocks->failed)
        buffer_add(blocks, &(int16_t){0}, sizeof(int16_t));
    int16_t *owners = (int16_t *)blocks->data;
    if (!blocks->failed)
        owners[block] = (int16_t)(owners[block] ? -1 : node + 1);
}

static void read_blocks(struct buffer *blocks, const char *sysfs, int node)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/devices/system/node/node%d", sysfs, node);
    DIR *folder = opendir(path);
    if (!folder)
        return;
    const size_t prefix = strlen("memory");
    uint64_t block;
    for (struct dirent *entry; (entry = readdir(folder));)
        if (strncmp(entry->d_name, "memory", prefix) == 0 &&
            parse_unsigned(entry->d_name + prefix, MAX_BLOCKS, &block))
            add_block(blocks, block, node);
    closedir(folder);
}

void pmu_memory_nodes_read(struct pmu_memory_nodes *nodes, const char *sysfs)
{
    struct cpuset with_memory;
    cpuset_read(&with_memory, "%s/devices/system/node/has_memory", sysfs);
    buffer_free(&nodes->blocks);
    *nodes = (struct pmu_memory_nodes){0};
    if (cpuset_count(&with_memory) <= 1) { /* A kernel without NUMA lists none. */
        nodes->only_node = MAX(cpuset_next(&with_memory, -1), 0) + 1;
        return;
    }
    char size[32];
    file_read_text(size, sizeof(size), "%s/devices/system/memory/block_size_bytes", sysfs);
    nodes->block_bytes = strtoull(size, NULL, 16);
    cpuset_foreach (node, &with_memory)
        read_blocks(&nodes->blocks, sysfs, node);
}

int pmu_memory_node_of(const struct pmu_memory_nodes *nodes, uint64_t address)
{
    if (!address || !nodes->block_bytes ||
        address / nodes->block_bytes >= nodes->blocks.size / sizeof(int16_t))
        return nodes->only_node - 1;
    return MAX(((const int16_t *)nodes->blocks.data)[address / nodes->block_bytes], 0) - 1;
}

#include "pmu/symbols/perf_map.h"
#include "tests/fuzz/fuzz.h"

/* A name must be a part of one line. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(perf_map_free) struct perf_map map = {0};
    buffer_add(&map.text, data, size);
    perf_map_parse(&map);
    for (uint64_t address = 1; address; address *= 2) {
        const char *name = perf_map_find(&map, address);
        if (name && (!*name || strchr(name, '\n') || !memmem(data, size, name, strlen(name))))
            abort();
    }
    return 0;
}

/* The bytes of an AUX ring, as Arm's SPE may have written them. */
#include "pmu/base/macros.h"
#include "pmu/sample/spe.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct pmu_spe_clock clock = {3600 * NS_PER_SECOND, UINT64_C(1) << 40, 25000000};
    int16_t nodes[] = {1, 2, 0, -1};
    struct pmu_spe_dialect dialect = {
        PMU_SPE_UNKNOWN + size % 3, 0xfff, {1 << 20, {(char *)nodes, sizeof(nodes)}}};
    struct pmu_latency latency = {0};
    struct pmu_spe_record record, again;
    for (size_t length; (length = pmu_spe_decode(data, size, &record)); data += length) {
        /* A record needs all of its bytes, and no others. */
        if (length > size || pmu_spe_decode(data, length - 1, &again) ||
            pmu_spe_decode(data, length, &again) != length || again.pc != record.pc)
            abort();
        size -= length;
        struct pmu_sample sample;
        if (!pmu_spe_sample(&record, &dialect, 0, clock, &sample))
            continue;
        if (sample.source >= PMU_SOURCES || sample.time > (uint64_t)clock.ns)
            abort();
        pmu_latency_add(&latency, &sample);
    }
    return 0;
}

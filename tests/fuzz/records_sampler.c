#include <math.h>

#include "pmu/base/macros.h"
#include "pmu/machine/kernel.h"
#include "pmu/sample/sampler.h"
#include "tests/fuzz/records.h"

void feed_sampler(const uint8_t *data, size_t size)
{
    struct pmu_model_sampler model = {.period_step = 16, .ibs = data[0] & 1};
    struct pmu_sampler_setup setup = {
        .id = PMU_LOAD_LATENCY,
        .model = &model,
        .sample_type = PERF_SAMPLE_PERIOD | PERF_SAMPLE_WEIGHT | PERF_SAMPLE_DATA_SRC,
        .first_period = 1600,
        .ring_bytes = 4096,
        .rate = 100,
    };
    if (data[0] & 2)
        setup.sample_type |=
            PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CGROUP;
    struct pmu_sampler *sampler;
    if (pmu_sampler_new(&setup, 0, 0, &sampler) < 0)
        abort();
    fill_ring(data, size);
    pmu_sampler_drain(sampler);
    assert_drained();
    double loads = 0;
    for (int source = 0; source < PMU_SOURCES; source++)
        loads += pmu_latency_count(&sampler->latency.sources[source]);
    if (loads > (double)(sampler->taken * setup.first_period) ||
        !isfinite(pmu_sampler_correction(sampler)))
        abort();
    pmu_sampler_adapt(sampler, kernel_now_ns() + NS_PER_SECOND);
    pmu_sampler_free(sampler);
}

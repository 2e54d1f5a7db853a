#include <unistd.h>

#include "pmu/base/macros.h"
#include "pmu/sample/sampler.h"
#include "tests/fake/kernel.h"
#include "tests/unit/unit.h"

#define LEVEL(name) (PERF_MEM_S(LVL, HIT) | PERF_MEM_S(LVL, name))
#define NUMBERED(name) PERF_MEM_S(LVLNUM, name)
#define REMOTE PERF_MEM_S(REMOTE, REMOTE)
#define MODIFIED PERF_MEM_S(SNOOP, HITM)

/* As arch/x86/events/intel/ds.c and amd/ibs.c of Linux 6.1 and 6.12 encode them. */
static const struct {
    uint64_t data_source;
    enum pmu_hitm hitm;
    enum pmu_source want;
} sources[] = {
    {LEVEL(L1) | NUMBERED(L1), HITM_IS_MODIFIED, SOURCE_L1D},
    {LEVEL(LFB) | NUMBERED(LFB), HITM_IS_MODIFIED, SOURCE_FILL_BUFFER},
    {LEVEL(L3) | NUMBERED(L3) | MODIFIED, HITM_IS_MODIFIED, SOURCE_L3_HITM},
    {PERF_MEM_S(LVL, MISS) | PERF_MEM_S(LVL, L3) | NUMBERED(L3), HITM_IS_MODIFIED, SOURCE_OTHER},
    {LEVEL(REM_RAM1) | NUMBERED(L3) | REMOTE, HITM_IS_MODIFIED, SOURCE_REMOTE_DRAM},
    {LEVEL(REM_CCE1) | NUMBERED(L3) | REMOTE, HITM_IS_MODIFIED, SOURCE_REMOTE_CACHE},
    {NUMBERED(RAM) | REMOTE, HITM_IS_MODIFIED, SOURCE_REMOTE_DRAM},
    {NUMBERED(RAM) | REMOTE | PERF_MEM_S(SNOOPX, FWD), HITM_IS_MODIFIED, SOURCE_REMOTE_CACHE},
    {NUMBERED(RAM) | REMOTE | MODIFIED, HITM_IS_MODIFIED, SOURCE_REMOTE_HITM},
    {NUMBERED(ANY_CACHE) | REMOTE | MODIFIED, HITM_IS_MODIFIED, SOURCE_REMOTE_HITM},
    {LEVEL(UNC) | NUMBERED(NA), HITM_IS_MODIFIED, SOURCE_OTHER},
    {LEVEL(L3) | PERF_MEM_S(LVL, REM_CCE1), HITM_OF_IBS, SOURCE_L3},
    {LEVEL(L3) | PERF_MEM_S(LVL, REM_CCE1) | NUMBERED(ANY_CACHE), HITM_OF_IBS, SOURCE_L3},
    {LEVEL(REM_CCE1) | NUMBERED(ANY_CACHE) | REMOTE, HITM_OF_IBS, SOURCE_LOCAL_CACHE},
    {LEVEL(REM_CCE2) | NUMBERED(ANY_CACHE) | REMOTE, HITM_OF_IBS, SOURCE_REMOTE_CACHE},
    {LEVEL(LOC_RAM) | NUMBERED(RAM), HITM_OF_IBS, SOURCE_LOCAL_DRAM},

    /* IBS's HitM, as on Zen 2, and then as on Zen 4 for its own L3, a near CCX and a far one. */
    {LEVEL(L3) | PERF_MEM_S(LVL, REM_CCE1) | NUMBERED(ANY_CACHE) | MODIFIED, HITM_OF_IBS,
     SOURCE_L3},
    {LEVEL(L3) | NUMBERED(L3) | MODIFIED, HITM_OF_IBS, SOURCE_L3},
    {LEVEL(REM_CCE1) | NUMBERED(ANY_CACHE) | REMOTE | MODIFIED, HITM_OF_IBS, SOURCE_LOCAL_CACHE},
    {LEVEL(REM_CCE2) | NUMBERED(ANY_CACHE) | REMOTE | MODIFIED, HITM_OF_IBS, SOURCE_REMOTE_CACHE},

    /* Ice Lake's code 0x07 is any forward, and its remote code a modified line. */
    {LEVEL(L3) | NUMBERED(L3) | MODIFIED, HITM_IS_FORWARDED, SOURCE_L3_FORWARDED},
    {NUMBERED(ANY_CACHE) | REMOTE | MODIFIED, HITM_IS_FORWARDED, SOURCE_REMOTE_HITM},

    /* Lion Cove's codes 0x06, 0x0c, 0x0f and 0x10, a later core's L0, and Skylake's eDRAM. */
    {0xa00100042, HITM_IS_MODIFIED, SOURCE_FILL_BUFFER},
    {LEVEL(L3) | NUMBERED(L3) | PERF_MEM_S(SNOOPX, FWD), HITM_IS_MODIFIED, SOURCE_L3},
    {0x600800882, HITM_IS_MODIFIED, SOURCE_L3_HITM},
    {0xc00100042, HITM_IS_MODIFIED, SOURCE_LOCAL_CACHE},
    {0xe00100042, HITM_IS_MODIFIED, SOURCE_L1D},
    {NUMBERED(L4) | PERF_MEM_S(SNOOP, HIT), HITM_IS_MODIFIED, SOURCE_LOCAL_CACHE},
    {NUMBERED(PMEM) | PERF_MEM_S(SNOOP, HIT), HITM_IS_MODIFIED, SOURCE_OTHER},
    {(uint64_t)9 << PERF_MEM_LVLNUM_SHIFT | LEVEL(NA), HITM_OF_IBS, SOURCE_CXL},
};

START_TEST(data_sources_decode)
{
    ck_assert_int_eq(pmu_load_source(sources[_i].data_source, sources[_i].hitm), sources[_i].want);
}
END_TEST

static const struct pmu_model_sampler model = {.period_step = 16, .per_second = 1.6e7};
static const struct pmu_sampler_setup setup = {PMU_LOAD_LATENCY,
                                               &model,
                                               PERF_SAMPLE_PERIOD | PERF_SAMPLE_WEIGHT |
                                                   PERF_SAMPLE_DATA_SRC,
                                               .first_period = 160000,
                                               .ring_bytes = 4096,
                                               .rate = 100};

static struct pmu_sampler *new_sampler(void)
{
    struct pmu_sampler *sampler;
    int fd = kernel_perf_open(&(struct perf_event_attr){PERF_TYPE_SOFTWARE}, -1, 0, -1);
    ck_assert_int_eq(pmu_sampler_new(&setup, fd, 0, &sampler), 0);
    return sampler;
}

static void put_record(struct pmu_sampler *sampler, uint32_t type, const uint64_t *words, int count)
{
    struct perf_event_header header = {type, 0, 8 * (1 + count)};
    struct perf_event_mmap_page *page = sampler->ring.page;
    for (int i = -1; i < count; i++, page->data_head += 8)
        memcpy((char *)page + getpagesize() + page->data_head % sampler->ring.data_size,
               i < 0 ? (const void *)&header : &words[i], 8);
    pmu_sampler_drain(sampler);
}

START_TEST(records_survive_the_rings_end_and_losses_are_counted)
{
    struct pmu_sampler *sampler = new_sampler();
    put_record(sampler, PERF_RECORD_LOST, (uint64_t[]){0, 6}, 2);
    put_record(sampler, PERF_RECORD_THROTTLE, (uint64_t[]){0, 0, 0}, 3);
    put_record(sampler, PERF_RECORD_SAMPLE, (uint64_t[]){1}, 1); /* too short */
    for (int i = 0; i < 1000; i++)
        put_record(sampler, PERF_RECORD_SAMPLE, (uint64_t[]){10, i % 2 ? 16 : 17, LEVEL(L2)}, 3);
    const struct pmu_latency_source *l2 = &sampler->latency.sources[SOURCE_L2];
    ck_assert_uint_eq(sampler->taken, 1000);
    ck_assert_uint_eq(sampler->lost, 7);
    double correction = pmu_sampler_correction(sampler);
    ck_assert_double_eq_tol(l2->buckets[2] * correction, 5000 * 1.007, 1e-6);
    ck_assert_double_eq(l2->buckets[3], l2->buckets[2]);
    ck_assert_double_eq(l2->cycles / pmu_latency_count(l2), 16.5);
    pmu_sampler_free(sampler);
}
END_TEST

/* Events a second, and the period that gives 100 samples of them; an idle CPU's has a floor. */
static const double loads[][2] = {{1.6e7, 160000}, {1.6e9, 16000000}, {1e6, 10000}, {0, 5000}};

START_TEST(the_period_follows_the_load)
{
    struct pmu_sampler *sampler = new_sampler();
    for (int second = 0; second < 6; second++) {
        for (int i = 0; i < (int)(loads[_i][0] / (double)sampler->period); i++)
            put_record(sampler, PERF_RECORD_SAMPLE, (uint64_t[]){sampler->period, 9, LEVEL(L1)}, 3);
        pmu_sampler_adapt(sampler, fake.now_ns += NS_PER_SECOND);
    }
    ck_assert_double_eq_tol((double)sampler->period, loads[_i][1], 0.25 * loads[_i][1]);
    ck_assert_uint_eq(sampler->period % 16, 0);
    pmu_sampler_free(sampler);
}
END_TEST

void add_tests(TCase *tests)
{
    add_table_test(tests, data_sources_decode, sources);
    tcase_add_test(tests, records_survive_the_rings_end_and_losses_are_counted);
    add_table_test(tests, the_period_follows_the_load, loads);
}

/* SPE's packets as Arm's manual has them, and the conditions under which Linux offers it. */
#include <sys/stat.h>
#include <unistd.h>

#include "pmu/count/spe.h"
#include "pmu/profile/owners.h"
#include "tests/unit/unit.h"

#define BYTES(...) (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__})

/* perf reads it as a retired load from DRAM at 0x401234 in thread 12345, 10 of whose 320 cycles
 * were before its issue. */
#define A_LOAD                                                                                     \
    0xb0, 0x34, 0x12, 0x40, 0, 0, 0, 0, 0x80, 0x65, 0x39, 0x30, 0, 0, 0x49, 0, 0x52, 0x1e, 0x03,   \
        0x99, 0x0a, 0, 0x98, 0x40, 0x01, 0x43, 0x0e

static const struct pmu_spe_dialect neoverse = {PMU_SPE_NEOVERSE, 4095};
static const struct pmu_spe_clock no_clock = {1};

static struct pmu_spe_record decode(const uint8_t *bytes, size_t size)
{
    struct pmu_spe_record record;
    ck_assert_uint_eq(pmu_spe_decode(bytes, size, &record), size);
    return record;
}

static struct pmu_sample sample_of(struct pmu_spe_record record,
                                   const struct pmu_spe_dialect *dialect)
{
    struct pmu_sample sample;
    ck_assert(pmu_spe_sample(&record, dialect, 0, no_clock, &sample));
    return sample;
}

START_TEST(a_load_has_its_place_thread_source_and_cycles_from_its_issue)
{
    struct pmu_sample sample = sample_of(decode(BYTES(0, 0, A_LOAD, 1)), &neoverse);
    ck_assert(sample.ip == 0x401234 && !sample.in_kernel);
    ck_assert(sample.tid == 12345 && sample.lacks_process);
    ck_assert_uint_eq(sample.weight, 310);
    ck_assert_int_eq(sample.source, SOURCE_LOCAL_DRAM);
}

START_TEST(the_kernels_addresses_get_their_top_byte_and_tags_go)
{
    struct pmu_spe_record kernel =
        decode(BYTES(0xb0, 4, 0, 0, 8, 0, 0x80, 0xff, 0xc0, 0xb2, 8, 0, 0, 0, 0, 0, 0xff, 0xf4, 1));
    ck_assert(kernel.in_kernel && kernel.pc == 0xffff800008000004);
    ck_assert(kernel.address == 0xffff000000000008);
    ck_assert(decode(BYTES(0xb2, 8, 0, 0, 0, 0xaa, 0xaa, 0, 0x07, 1)).address == 0xaaaa00000008);
}

START_TEST(an_extended_header_has_its_index_and_unknown_indexes_are_skipped)
{
    struct pmu_spe_record record = decode(
        BYTES(0x20, 0x98, 7, 0, 0x21, 0x98, 9, 0, 0x9f, 5, 0, 0xb6, 1, 1, 1, 1, 1, 1, 1, 1, 1));
    ck_assert(record.total == 7 && !record.issue && !record.pc);
}

START_TEST(a_cut_record_or_an_unknown_packet_gives_nothing)
{
    const uint8_t whole[] = {A_LOAD, 0x71, 1, 0, 0, 0, 0, 0, 0, 0};
    struct pmu_spe_record record;
    for (size_t size = 0; size < sizeof(whole); size++)
        ck_assert_uint_eq(pmu_spe_decode(whole, size, &record), 0);
    ck_assert_uint_eq(decode(whole, sizeof(whole)).ticks, 1);
    ck_assert_uint_eq(pmu_spe_decode(BYTES(0x0c, 0, A_LOAD, 1), &record), 0);
}

START_TEST(stores_branches_and_wrong_paths_are_no_samples)
{
    const struct pmu_spe_record others[] = {decode(BYTES(A_LOAD, 0x49, 1, 1)),
                                            decode(BYTES(A_LOAD, 0x4a, 0, 1)),
                                            decode(BYTES(A_LOAD, 0x42, 0x1c, 1))};
    array_foreach (record, others, COUNT_OF(others))
        ck_assert(!pmu_spe_sample(record, &neoverse, 0, no_clock, &(struct pmu_sample){0}));
}

START_TEST(a_saturated_counter_is_beyond_the_last_bound)
{
    struct pmu_spe_record record = decode(BYTES(A_LOAD, 0x98, 0xff, 0x0f, 1));
    ck_assert_uint_gt(sample_of(record, &neoverse).weight, 4096);
    ck_assert_uint_eq(sample_of(record, &(struct pmu_spe_dialect){.most_cycles = 65535}).weight,
                      4085);
}

START_TEST(a_timestamp_becomes_the_monotonic_clocks)
{
    struct pmu_spe_record record = decode(BYTES(A_LOAD, 1));
    record.ticks = 75000000;
    struct pmu_sample sample;
    pmu_spe_sample(&record, &neoverse, 0, (struct pmu_spe_clock){9e9, 100000000, 50000000},
                   &sample);
    ck_assert_uint_eq(sample.time, 8500000000);
}

enum { NO_CODE = -1, UNKNOWN_HOME = 0, AT_HOME = 0x100, AWAY = 0x1100 };

static const struct {
    enum pmu_spe_codes codes;
    int code, events, physical;
    const char *source;
} sources[] = {
    {PMU_SPE_NEOVERSE, 0x0, .source = "l1d"},
    {PMU_SPE_NEOVERSE, 0x8, .source = "l2"},
    {PMU_SPE_NEOVERSE, 0x9, .source = "local_cache"},
    {PMU_SPE_NEOVERSE, 0xb, .source = "l3"},
    {PMU_SPE_NEOVERSE, 0xd, 0, AWAY, "remote_dram"},
    {PMU_SPE_NEOVERSE, 0xd, 0, AT_HOME, "remote_cache"},
    {PMU_SPE_NEOVERSE, 0xd, 0, UNKNOWN_HOME, "other"},
    {PMU_SPE_NEOVERSE, 0xe, 0, AWAY, "remote_dram"},
    {PMU_SPE_NEOVERSE, 0xe, 0, AT_HOME, "local_dram"},
    {PMU_SPE_NEOVERSE, NO_CODE, 0x8, .source = "other"},
    {PMU_SPE_AMPERE_ONE, 0x0, .source = "local_cache"},
    {PMU_SPE_AMPERE_ONE, 0x8, .source = "l1d"},
    {PMU_SPE_AMPERE_ONE, 0x7, .source = "local_dram"},
    {PMU_SPE_UNKNOWN, 0xe, .source = "l1d"},
    {PMU_SPE_UNKNOWN, 0x0, 0x308, .source = "local_dram"},
    {PMU_SPE_UNKNOWN, 0x0, 0x708, AWAY, "remote_dram"},
};

START_TEST(a_source_goes_by_the_implementers_codes_and_by_node)
{
    int16_t owners[] = {1, 2};
    struct pmu_spe_dialect dialect = {
        sources[_i].codes, 4095, {0x1000, {(char *)owners, sizeof(owners)}}};
    struct pmu_spe_record record = {.is_load = true,
                                    .has_source = sources[_i].code != NO_CODE,
                                    .source = MAX(sources[_i].code, 0),
                                    .events = 2 | sources[_i].events,
                                    .physical = sources[_i].physical};
    ck_assert_str_eq(pmu_source_name(sample_of(record, &dialect).source), sources[_i].source);
}

#define BY_ACPI "bus/platform/devices/arm,spe-v1/modalias", "platform:arm,spe-v1\n"
#define BY_TREE                                                                                    \
    "bus/platform/devices/spe-pmu/modalias",                                                       \
        "of:Nspe-pmuT(null)Carm,statistical-profiling-extension-v1\n"
#define DRIVER "bus/platform/drivers/arm_spe_pmu/uevent", ""
#define DEVICE "bus/event_source/devices/arm_spe_0/type", "9\n"

static const struct {
    const char *files[6];
    int stepping;
    const char *says;
} machines[] = {
    {{DRIVER}, 0x31, "bare-metal"},
    {{"class/misc/kvm/dev", "10:232"}, 0x31, "firmware's settings"},
    {{BY_ACPI}, 0x31, "modprobe arm_spe_pmu"},
    {{BY_TREE}, 0x31, "modprobe arm_spe_pmu"},
    {{BY_ACPI, DRIVER, "cmdline", "ro quiet\n"}, 0x31, "boot with kpti=off"},
    {{BY_ACPI, DRIVER, "cmdline", "ro kpti=off\n"}, 0x31, "keeps the profiling buffer"},
    {{DEVICE}, 0, "925373"},
    {{DEVICE}, 0x31, "off unless asked for"},
};

START_TEST(the_problem_names_the_condition_that_failed)
{
    for (int i = 0; i < 6 && machines[_i].files[i]; i += 2)
        scratch_write(machines[_i].files[i + 1], "%s", machines[_i].files[i]);
    struct pmu_paths paths = {scratch_dir(), scratch_dir()};
    struct pmu_identity n1 = {"0x41", .model = 0xd0c, .stepping = machines[_i].stepping};
    const struct pmu_problem *why = pmu_spe_refusal(&paths, &n1, false);
    char text[1024];
    snprintf(text, sizeof(text), "%s; %s", why->error.text, why->error.remedy);
    assert_contains(text, machines[_i].says);
    bool is_only_off = why->setting == PMU_SETTING_SPE;
    ck_assert_ptr_eq(pmu_spe_refusal(&paths, &n1, true), is_only_off ? NULL : why);
}

static struct pmu_hit completed(struct pmu_owners *owners, uint32_t tid, int64_t seconds)
{
    struct pmu_hit hit = {seconds * NS_PER_SECOND, .pid = UINT32_MAX, .tid = tid};
    pmu_owners_complete(owners, &hit);
    return hit;
}

START_TEST(a_thread_gets_its_process_and_cgroup_also_after_its_end)
{
    struct pmu_paths paths = {scratch_dir(), scratch_dir()};
    scratch_write("", "fs/cgroup/cgroup.procs");
    char *folder = (char *)scratch_write("", "fs/cgroup/shop.service/cgroup.procs");
    *strrchr(folder, '/') = '\0';
    struct stat shop;
    ck_assert_int_eq(stat(folder, &shop), 0);
    scratch_write("Name:\tTgid: 1\nTgid:\t70\nPid:\t71\n", "71/status");
    scratch_write("1:name=systemd:/\n0::/shop.service\n", "71/cgroup");

    struct pmu_owners owners;
    pmu_owners_init(&owners, &paths);
    ck_assert_msg(completed(&owners, 71, 1).pid == UINT32_MAX, "another namespace has other ids");
    owners.shares_ids = true;
    struct pmu_hit hit = completed(&owners, 71, 1);
    ck_assert(hit.pid == 70 && hit.cgroup == shop.st_ino);

    pmu_owners_add(&owners, 81, 80, 5, 2 * NS_PER_SECOND);
    hit = completed(&owners, 81, 60);
    ck_assert(hit.pid == 80 && hit.cgroup == 5);
    pmu_owners_add(&owners, 81, 90, 0, 61 * NS_PER_SECOND); /* The id is used again. */
    hit = completed(&owners, 81, 62);
    ck_assert(hit.pid == 90 && !hit.cgroup);
    pmu_cache_clear(&owners.by_thread);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_load_has_its_place_thread_source_and_cycles_from_its_issue);
    tcase_add_test(tests, the_kernels_addresses_get_their_top_byte_and_tags_go);
    tcase_add_test(tests, an_extended_header_has_its_index_and_unknown_indexes_are_skipped);
    tcase_add_test(tests, a_cut_record_or_an_unknown_packet_gives_nothing);
    tcase_add_test(tests, stores_branches_and_wrong_paths_are_no_samples);
    tcase_add_test(tests, a_saturated_counter_is_beyond_the_last_bound);
    tcase_add_test(tests, a_timestamp_becomes_the_monotonic_clocks);
    add_table_test(tests, a_source_goes_by_the_implementers_codes_and_by_node, sources);
    add_table_test(tests, the_problem_names_the_condition_that_failed, machines);
    tcase_add_test(tests, a_thread_gets_its_process_and_cgroup_also_after_its_end);
}

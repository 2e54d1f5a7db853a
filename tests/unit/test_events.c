/* Events as people write them, and the machine as sysfs describes it. */
#include <errno.h>

#include "pmu/catalog/model.h"
#include "pmu/machine/topology.h"
#include "tests/fake/machine.h"
#include "tests/unit/unit.h"

/* The codes are the vendors'. */
static const struct {
    const char *model, *spec;
    uint32_t type;
    uint64_t config;
    bool user_only;
} spellings[] = {
#ifdef __x86_64__ /* libpfm4 has only its own architecture's tables. */
    {"haswell", "L2_RQSTS:ALL_CODE_RD", 4, 0xe424},
    {"haswell", "hsw::l2_rqsts.all_code_rd:u", 4, 0xe424, true},
    {"haswell", "BR_INST_RETIRED.NEAR_CALL_PS", 4, 0x2c4},
    {"haswell", "UOPS_ISSUED:ANY:c=1:i", 4, 0x180010e},
    {"emerald-rapids", "BR_INST_RETIRED.NEAR_CALL", 4, 0x2c4},
    {"sapphire-rapids", "spr::TOPDOWN:BACKEND_BOUND_SLOTS", 4, 0x2a4},
    {"haswell-ep", "L2_RQSTS.RFO_HIT:c=1:u", 4, 0x100c224, true},
    {"zen4", "RETIRED_TAKEN_BRANCH_INSTRUCTIONS", 4, 0xc4},
#endif
    {"sapphire-rapids", "TOPDOWN:BACKEND_BOUND_SLOTS", 4, 0x2a4}, /* libpfm4 4.13 says 0x200. */
    {"sapphire-rapids", "INST_RETIRED.ANY", 4, 0xc0},
    {"granite-rapids", "mem_load_retired.l1_hit_ps", 4, 0x1d1},
    {"zen5", "ex_ret_ucode_ops", 4, 0x1000000c2},
    {"zen5", "cpu/event=0x1a0, umask=1,cmask=8/u", 4, 0x1080001a0, true},
    {"haswell", "cpu/event=0xd1,umask=1,period=2000003,name='L1,HIT/S'/u", 4, 0x1d1, true},
    {"haswell", "cpu/name=MEM_LOAD_RETIRED.L1_HIT,event=0xd1,umask=1/", 4, 0x1d1},
    {"haswell", "r01d1", 4, 0x1d1},
    {"haswell", "cpu/config=0x1d1/", 4, 0x1d1},
    {"haswell", "Cache-Misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES},
    {"haswell", "dTLB-store-misses", PERF_TYPE_HW_CACHE, 0x10103},
    {"haswell", "page-faults:u", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS, true},
    {"haswell", "wifi:set_ps", PERF_TYPE_TRACEPOINT, 321},
};

static int encode(const char *name, const char *spec, struct pmu_code *code, struct error *err)
{
    const char *vendor = strncmp(name, "zen", 3) ? "GenuineIntel" : "AuthenticAMD";
    struct pmu_paths paths =
        fake_machine_write(scratch_dir(), &(struct fake_machine){vendor, 0, 0, 1, 1, 1});
    scratch_write("321\n", "sys/kernel/tracing/events/wifi/set_ps/id");
    scratch_write("", "sys/kernel/tracing/events/header_page");
    struct pmu_core_device devices[PMU_MAX_CORE_TYPES];
    pmu_core_devices(&paths, devices);
    struct pmu_catalog *catalog;
    struct pmu_model *model;
    ck_assert_int_eq(pmu_catalog_load(NULL, 0, &catalog, err), 0);
    ck_assert_int_eq(
        pmu_model_new(catalog, name, &(struct pmu_target){&paths, devices}, false, &model, err), 0);
    int rc = pmu_model_encode_custom(model, spec, code, err);
    pmu_model_free(model);
    pmu_catalog_free(catalog);
    return rc;
}

START_TEST(every_spelling_encodes)
{
    struct pmu_code code;
    struct error err;
    ck_assert_msg(!encode(spellings[_i].model, spellings[_i].spec, &code, &err), "%s", err.text);
    ck_assert_uint_eq(code.type, spellings[_i].type);
    ck_assert_uint_eq(code.config[0], spellings[_i].config);
    ck_assert_int_eq(code.exclude_kernel, spellings[_i].user_only);
    ck_assert(!code.exclude_user && !pmu_code_attr(&code).exclude_guest);
}
END_TEST

static const char *const refusals[][3] = {
    {"instrutions", "unknown event", "did you mean instructions?"},
    {"MEM_TRANS_RETIRED:LOAD_LATENCY:ldlat=4", "only be sampled", "pmu_load_latency_cycles"},
    {"cpu/event=0xcd,umask=1/", "only be sampled", "pmu_load_latency_cycles"},
    {"cpu/event=0xd1", "expected PMU/TERMS/", "cpu/event="},
    {"cpu/event=d1/", "needs a 64-bit number", "cpu/event="},
    {"cpu/event=1,name='x/", "name has no end", "closing quote"},
    {"../event=1/", "expected PMU/TERMS/", ""},
    {"gpu/event=1/", "no PMU \"gpu\"", "driver"},
    {"", "1 to 255 characters", ""},
};

START_TEST(a_bad_event_gets_cause_and_remedy)
{
    struct pmu_code code;
    struct error err;
    ck_assert_int_lt(encode("haswell", refusals[_i][0], &code, &err), 0);
    assert_contains(err.text, refusals[_i][1]);
    assert_contains(err.remedy, refusals[_i][2]);
}
END_TEST

START_TEST(ids_have_gaps_and_a_node_can_lack_cpus)
{
    scratch_write("1,4,9\n", "devices/system/cpu/online");
    scratch_write("1,5,9\n", "devices/system/cpu/cpu1/topology/thread_siblings_list");
    scratch_write("24\n", "devices/system/cpu/cpu1/topology/core_id");
    scratch_write("36\n", "devices/system/cpu/cpu1/topology/physical_package_id");
    scratch_write("-1\n", "devices/system/cpu/cpu4/topology/physical_package_id");
    scratch_write("0,2,7\n", "devices/system/node/online");
    scratch_write("\n", "devices/system/node/node0/cpulist");
    scratch_write("4\n", "devices/system/node/node2/cpulist");
    scratch_write("1,9\n", "devices/system/node/node7/cpulist");
    struct pmu_topology topology;
    struct error err;
    ck_assert_int_eq(pmu_topology_read(&(struct pmu_paths){scratch_dir()}, &topology, &err), 0);
    const struct pmu_cpu want[] = {{1, 7, 36, 24, 1, 2}, {9, 7, 36, 24, 1, 2}, {4, 2, 0, 4, 4, 1}};
    ck_assert_int_eq(topology.n_cpus, 3);
    ck_assert_mem_eq(topology.cpus, want, sizeof(want));
    ck_assert_int_eq(pmu_socket_node(&topology, 36), 7);
    topology.cpus[1].node = 2;
    ck_assert_int_eq(pmu_socket_node(&topology, 36), -1);
    pmu_topology_free(&topology);
}
END_TEST

START_TEST(an_arm_cpu_is_told_from_its_neighbours)
{
    scratch_write("processor\t: 0\nCPU implementer\t: 0x41\nCPU variant\t: 0x1\nCPU part\t: 0xd49\n"
                  "CPU revision\t: 2\n\nprocessor\t: 1\nCPU part\t: 0xd05\n",
                  "cpuinfo");
    struct pmu_identity cpu;
    pmu_identity_read(&(struct pmu_paths){NULL, scratch_dir()}, 0, &cpu);
    ck_assert_str_eq(cpu.vendor, "0x41");
    ck_assert_int_eq(cpu.model, 0xd49);
    ck_assert_int_eq(cpu.stepping, 0x12);
}
END_TEST

void add_tests(TCase *tests)
{
    add_table_test(tests, every_spelling_encodes, spellings);
    add_table_test(tests, a_bad_event_gets_cause_and_remedy, refusals);
    tcase_add_test(tests, ids_have_gaps_and_a_node_can_lack_cpus);
    tcase_add_test(tests, an_arm_cpu_is_told_from_its_neighbours);
}

/* Holds the catalog's codes, and the names that only libpfm4 knows, against libpfm4's encoder.
 * Check forks for each test, so each starts libpfm4 anew. */
#include <errno.h>
#include <perfmon/pfmlib.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "pmu/catalog/model.h"
#include "pmu/events/libpfm.h"
#include "tests/fake/machine.h"
#include "tests/unit/unit.h"

static struct error err;

static struct pmu_target target_for(const char *table)
{
    static struct pmu_paths paths;
    static struct pmu_core_device devices[PMU_MAX_CORE_TYPES];
    const char *vendor = "GenuineIntel";
    if (!strncmp(table, "amd", 3))
        vendor = "AuthenticAMD";
    else if (!strncmp(table, "arm", 3))
        vendor = "0x41";
    char dir[200];
    snprintf(dir, sizeof(dir), "%s/%s", scratch_dir(), vendor);
    paths = fake_machine_write(dir, &(struct fake_machine){vendor, 0, 0, 1, 1, 1});
    ck_assert_int_eq(pmu_core_devices(&paths, devices), 1);
    return (struct pmu_target){&paths, devices, table};
}

/* Where libpfm4 4.13 differs. The vendors' codes are in data/vendor-events.tsv. A later version
 * may have mended an entry, so agreeing is allowed too. */
static const struct {
    const char *tables, *name;
    uint64_t libpfm_config;
    const char *reason;
} known_differences[] = {
    {" icl icx spr ", "TOPDOWN.BACKEND_BOUND_SLOTS", 0x200, "it leaves out the event's code, 0xa4"},
    {" spr ", "TOPDOWN.BAD_SPEC_SLOTS", 0x400, "it leaves out the event's code, 0xa4"},
    {" spr ", "TOPDOWN.BR_MISPREDICT_SLOTS", 0x800, "it leaves out the event's code, 0xa4"},
    {" spr ", "TOPDOWN.MEMORY_BOUND_SLOTS", 0x1000, "it leaves out the event's code, 0xa4"},
    {" spr ", "MEM_TRANS_RETIRED.STORE_SAMPLE", 0x3cd, "it adds the unit mask of LOAD_LATENCY"},
    {" spr ", "INT_MISC.UNKNOWN_BRANCH_CYCLES", 0x7ad, "its unit mask is the frontend value"},
    {" icl icx ", "MEM_LOAD_MISC_RETIRED.UC", 0x4c4, "it has the code of branches, 0xc4, for 0xd4"},
    {" skx clx ", "UOPS_RETIRED.STALL_CYCLES", 0x18001c2, "it has unit mask 1, and Intel 2"},
    {" hsw_ep ", "L2_RQSTS.DEMAND_DATA_RD_HIT", 0x4124, "it lacks bit 7 of Intel's unit mask"},
    {" hsw_ep ", "L2_RQSTS.RFO_HIT", 0x4224, "it lacks bit 7 of Intel's unit mask"},
    {" hsw_ep ", "L2_RQSTS.CODE_RD_HIT", 0x4424, "it lacks bit 7 of Intel's unit mask"},
    {" hsw_ep ", "L2_RQSTS.L2_PF_HIT", 0xd824, "it adds bit 3 to Intel's unit mask"},
};

static bool is_known_difference(const char *table, const char *name, uint64_t libpfm_config)
{
    char word[64];
    snprintf(word, sizeof(word), " %s ", table);
    for (size_t i = 0; i < COUNT_OF(known_differences); i++)
        if (strstr(known_differences[i].tables, word) && !strcmp(known_differences[i].name, name))
            return known_differences[i].libpfm_config == libpfm_config;
    return false;
}

/* Returns how many of the model's events libpfm4 knows by their names. */
static int compare_model(const struct pmu_model *model, struct buffer *differences)
{
    const char *table = model->target.libpfm_table;
    struct pmu_target target = target_for(table);
    int compared = 0;
    for (const struct pmu_event *e = model->events; e < model->events + model->n_events; e++) {
        struct pmu_code ours, theirs;
        if (!strchr(e->spec, '/') || pmu_libpfm_encode(table, e->name, &theirs, &err) < 0)
            continue;
        ck_assert_msg(!pmu_encode(&target, e->spec, &ours, &err), "%s: %s", e->spec, err.text);
        compared++;
        if (memcmp(ours.config, theirs.config, sizeof(ours.config)) != 0 &&
            !is_known_difference(table, e->name, theirs.config[0]))
            buffer_printf(differences, "\n%s: %s is %#jx, in %s %#jx", model->name, e->name,
                          (uintmax_t)ours.config[0], table, (uintmax_t)theirs.config[0]);
    }
    return compared;
}

START_TEST(the_catalog_agrees_with_libpfm4_but_for_known_differences)
{
    struct pmu_catalog *catalog;
    ck_assert_int_eq(pmu_catalog_load(NULL, 0, &catalog, &err), 0);
    AUTO(buffer_free) struct buffer differences = {0};
    int compared = 0;
    const char *name;
    for (size_t i = 0; (name = pmu_catalog_name(catalog, i)); i++) {
        struct pmu_model *model;
        ck_assert_int_eq(pmu_model_new(catalog, name, NULL, true, &model, &err), 0);
        if (model->target.libpfm_table)
            compared += compare_model(model, &differences);
        pmu_model_free(model);
    }
    pmu_catalog_free(catalog);
    ck_assert_msg(!differences.size, "%.3000s", buffer_text(&differences));
#ifdef __x86_64__ /* libpfm4 has only its own architecture's tables. */
    ck_assert_int_gt(compared, 200);
#else
    ck_assert_int_gt(compared, 10);
#endif
}
END_TEST

#ifdef __x86_64__
static const char *const tables[] = {"hsw",
                                     "hsw_ep",
                                     "bdw",
                                     "bdw_ep",
                                     "skl",
                                     "skx",
                                     "clx",
                                     "icl",
                                     "icx",
                                     "spr",
                                     "adl_glc",
                                     "adl_grt",
                                     "gnr",
                                     "amd64_fam17h_zen2",
                                     "amd64_fam19h_zen3",
                                     "amd64_fam19h_zen4",
                                     "amd64_fam1ah_zen5"};
#else
static const char *const tables[] = {"arm_n1", "arm_n2", "arm_v1", "arm_v2"};
#endif

/* Compares with the copy of libpfm4 that this test links. Returns 1 if that takes the name. */
static int compare_name(const char *table, const char *name)
{
    struct perf_event_attr attr = {.size = sizeof(attr)};
    struct {
        struct perf_event_attr *attr;
        char **canonical_name;
        size_t size;
        int index, cpu, flags, padding;
    } encoding = {&attr, .size = sizeof(encoding)};
    char qualified[400];
    snprintf(qualified, sizeof(qualified), "%s::%s", table, name);
    if (pfm_get_os_event_encoding(qualified, PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT, &encoding))
        return 0;
    struct pmu_code got = {0}, want = {.config = {attr.config, attr.config1},
                                       .exclude_user = attr.exclude_user,
                                       .exclude_kernel = attr.exclude_kernel};
    int rc = pmu_libpfm_encode(table, name, &got, &err);
    if (rc < 0 || !pmu_code_equal(&got, &want))
        ck_abort_msg("%s gives %d and %#jx, not %#jx", qualified, rc, (uintmax_t)got.config[0],
                     (uintmax_t)want.config[0]);
    return 1;
}

static int compare_table(const char *table, int first)
{
    int compared = 0;
    for (int index = first; index >= 0; index = pfm_get_event_next(index)) {
        pfm_event_info_t event = {.size = sizeof(event)};
        ck_assert_int_eq(pfm_get_event_info(index, PFM_OS_NONE, &event), PFM_SUCCESS);
        compared += compare_name(table, event.name);
        for (int i = 0; i < event.nattrs; i++) {
            pfm_event_attr_info_t mask = {.size = sizeof(mask)};
            pfm_get_event_attr_info(index, i, PFM_OS_NONE, &mask);
            if (mask.type != PFM_ATTR_UMASK)
                continue;
            char name[256];
            snprintf(name, sizeof(name), "%s.%s", event.name, mask.name);
            compared += compare_name(table, name);
            snprintf(name, sizeof(name), "%s:%s:c=2:i:k", event.name, mask.name);
            compared += compare_name(table, name);
        }
    }
    return compared;
}

START_TEST(for_an_undetected_cpu_every_name_gets_the_encoders_code)
{
    setenv("LIBPFM_ENCODE_INACTIVE", "1", 1);
    ck_assert_int_eq(pfm_initialize(), PFM_SUCCESS);
    unsetenv("LIBPFM_ENCODE_INACTIVE");
    int compared = 0;
    for (int id = 0; id < PFM_PMU_MAX; id++) {
        pfm_pmu_info_t info = {.size = sizeof(info)};
        for (size_t i = 0; !pfm_get_pmu_info(id, &info) && i < COUNT_OF(tables); i++)
            if (!strcmp(info.name, tables[i]))
                compared += compare_table(tables[i], info.first_event);
    }
    ck_assert_int_gt(compared, 100);
}
END_TEST

/* Returns NULL if all went well. */
static void *encode_often(void *name)
{
    struct pmu_code code;
    struct error why;
    for (int i = 0; i < 200; i++)
        if (pmu_libpfm_encode(tables[0], name, &code, &why) < 0)
            return name;
    return NULL;
}

/* The first wave is older than the library, and the second younger. */
START_TEST(any_thread_may_look_names_up)
{
    for (int wave = 0; wave < 2; wave++) {
        pthread_t threads[8];
        for (size_t i = 0; i < COUNT_OF(threads); i++)
            ck_assert(!pthread_create(&threads[i], NULL, encode_often, "Inst_Retired:u=1"));
        for (size_t i = 0; i < COUNT_OF(threads); i++) {
            void *failed;
            pthread_join(threads[i], &failed);
            ck_assert_ptr_null(failed);
        }
    }
}
END_TEST

static char **program_environment;
static int reads, reads_of_another_environment;

static atomic_bool has_other_thread;
static atomic_int rounds, lost_settings, inherited_settings;

/* Returns when the other thread has done a whole round since the call. */
static void wait_for_a_round(void)
{
    for (int until = rounds + 2; has_other_thread && rounds < until;)
        usleep(100);
}

/* A libpfm4 that shared this program's environment would call this while it starts. */
__attribute__((visibility("default"))) char *getenv(const char *name)
{
    if (!strcmp(name, "LIBPFM_ENCODE_INACTIVE"))
        wait_for_a_round(); /* So that even a brief change of the environment is noticed. */
    reads += !strncmp(name, "LIBPFM_", 7);
    reads_of_another_environment += program_environment && environ != program_environment;
    size_t length = strlen(name);
    for (char **entry = environ; entry && *entry; entry++)
        if (!strncmp(*entry, name, length) && (*entry)[length] == '=')
            return *entry + length + 1;
    return NULL;
}

START_TEST(loading_libpfm4_leaves_the_environment_alone)
{
    unsetenv("LIBPFM_ENCODE_INACTIVE");
    program_environment = environ;
    struct pmu_code code;
    ck_assert_int_eq(pmu_libpfm_encode(tables[0], "NO_SUCH_EVENT", &code, &err), -ESRCH);
    ck_assert_ptr_eq(environ, program_environment);
    ck_assert_int_eq(reads, 0);
    ck_assert_int_eq(reads_of_another_environment, 0);
    ck_assert_ptr_null(getenv("LIBPFM_ENCODE_INACTIVE"));
}
END_TEST

/* Each round checks the last round's setting, makes a new one and starts a child. */
static void *use_the_environment(void *unused)
{
    char value[16] = "first";
    for (; has_other_thread; rounds++) {
        lost_settings += strcmp(getenv("SETTING") ?: "", value) != 0;
        snprintf(value, sizeof(value), "%d", rounds);
        setenv("SETTING", value, 1);
        // NOLINTNEXTLINE(cert-env33-c)
        inherited_settings += system("test -z \"${LIBPFM_ENCODE_INACTIVE+set}\"") != 0;
    }
    return unused;
}

START_TEST(another_threads_setenv_survives_and_its_children_inherit_nothing)
{
    unsetenv("LIBPFM_ENCODE_INACTIVE");
    setenv("SETTING", "first", 1);
    has_other_thread = true;
    pthread_t thread;
    ck_assert(!pthread_create(&thread, NULL, use_the_environment, NULL));
    wait_for_a_round();
    struct pmu_code code;
    int rc = pmu_libpfm_encode(tables[0], "INST_RETIRED", &code, &err);
    wait_for_a_round();
    has_other_thread = false;
    pthread_join(thread, NULL);
    ck_assert_int_eq(rc, 0);
    ck_assert_msg(!lost_settings && !inherited_settings, "%d settings lost, %d inherited",
                  lost_settings, inherited_settings);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, the_catalog_agrees_with_libpfm4_but_for_known_differences);
    tcase_add_test(tests, for_an_undetected_cpu_every_name_gets_the_encoders_code);
    tcase_add_test(tests, any_thread_may_look_names_up);
    tcase_add_test(tests, loading_libpfm4_leaves_the_environment_alone);
    tcase_add_test(tests, another_threads_setenv_survives_and_its_children_inherit_nothing);
}

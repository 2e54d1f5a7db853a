/* The parameters and formats of /api/v1/hotspots. */
#include <errno.h>
#include <libdeflate.h>

#include "exporter/hotspots/format.h"
#include "exporter/hotspots/top.h"
#include "tests/unit/unit.h"

static struct error err;

static const struct {
    const char *name, *value, *says;
} bad_parameters[] = {
    {"event", "cycles",
     "event must be load_latency, branch_misses, l3_misses, time, off_cpu, page_faults or "
     "contention"},
    {"by", "",
     "by must be function, line, address, process, cgroup, thread, source, data or placement"},
    {"format", "JSON", "not \"JSON\""},
    {"seconds", "301", "from 1 to 300"},
    {"seconds", "0", "from 1 to 300"},
    {"seconds", "5s", "whole number"},
    {"limit", "-1", "limit must be"},
    {"limit", "99999999999999999999999", "limit must be"},
    {"process", "", "not empty"},
    {"thread", "", "not empty"},
    {"function", "", "not empty"},
    {"cgroup", "system.slice", "begins with /"},
    {"from", "yesterday", "from must be Unix seconds, Unix milliseconds, or a time such as"},
    {"base_until", "2027-02-30T00:00:00Z", "base_until must be"},
    {"source", "dram", "source must be l1d, fill_buffer,"},
    {"measure", "mean", "rate, total or share"},
    {"container", "", "not empty"},
    {"step", "5", "unknown parameter \"step\""},
    {"secs", "5", "unknown parameter \"secs\""},
};

START_TEST(a_bad_parameter_is_explained)
{
    struct hotspots_request request = hotspots_default_request(HOTSPOTS_REPORT);
    ck_assert_int_eq(
        hotspots_request_set(&request, bad_parameters[_i].name, bad_parameters[_i].value, &err),
        -EINVAL);
    assert_contains(err.text, bad_parameters[_i].says);
}
END_TEST

static const struct pmu_location outer = {"/bin/app", "draw", "a.c", .line = 9};
static const struct pmu_location inlined = {"/bin/app", "f(int, int)", "a;b.h", &outer, 0x1f,
                                            3,          true};
static const struct pmu_location bare = {"/lib/libz.so", .address = 0x20, .has_address = true};
static const struct pmu_location in_kernel = {"[kernel]", "read", .address = 4, 0, true, true};
static const struct pmu_location hidden = {"[kernel]", .in_kernel = true};

static struct pmu_row rows[] = {
    {60, 3, "app", NULL, 2, (const struct pmu_location *[]){&inlined, &bare}},
    {20, 1, " \"x\";\n\xff 7", NULL, 1, (const struct pmu_location *[]){&bare}},
    {15, 1, "app", NULL, 1, (const struct pmu_location *[]){&in_kernel}},
    {5, 1, "app", NULL, 1, (const struct pmu_location *[]){&hidden}},
};

static const struct {
    const char *format, *by, *limit, *body;
} replies[] = {
    {"json", "line", "2",
     "{\"event\":\"time\",\"by\":\"line\",\"seconds\":60,\"from\":1000,\"until\":1061,"
     "\"recorded_seconds\":60.5,\"age_seconds\":0.0,\"samples\":6,"
     "\"lost_samples\":0,\"weight\":100,\"unit\":\"milliseconds\",\"hotspots\":[\n"
     "{\"ratio\":0.6,\"weight\":60,\"samples\":3,\"process\":\"app\",\"module\":\"/bin/app\","
     "\"function\":\"f(int, int)\",\"file\":\"a;b.h\",\"line\":3},\n"
     "{\"ratio\":0.2,\"weight\":20,\"samples\":1,\"process\":\" \\\"x\\\";\\n\uFFFD 7\","
     "\"module\":\"/lib/libz.so\",\"function\":\"libz.so+0x20\",\"address\":\"0x20\"}],"
     "\"notes\":[\n\"a\\u001bb\"]}\n"},
    {"text", "address", "9",
     "time by address over 60 s: 6 samples, 100 milliseconds\n\n"
     " SHARE  WEIGHT  PROCESS       MODULE    ADDRESS   SOURCE   FUNCTION\n"
     " 60.0%      60  app           app       0x1f      a;b.h:3  f(int, int)\n"
     " 20.0%      20   \"x\";\\x0a\uFFFD 7  libz.so   0x20      -        libz.so+0x20\n"
     " 15.0%      15  app           [kernel]  read+0x4  -        read\n"
     "  5.0%       5  app           [kernel]  -         -        [kernel]\n"
     "\nnote: a\\x1bb\n"},
    {"folded", "line", "3",
     "app;libz.so+0x20;draw (a.c:9);f(int, int) (a:b.h:3) 60\n"
     "_\"x\":\\x0a\uFFFD_7;libz.so+0x20 20\n"
     "app;read_[k] 15\n"
     "[other] 5\n"},
};

START_TEST(names_stay_text_in_each_format)
{
    struct pmu_report report = {
        6, 100, {{1000, 1061}, .is_recent = true}, COUNT_OF(rows), rows, 1, {"a\033b"}, {{60.5}}};
    struct hotspots_request request = hotspots_default_request(HOTSPOTS_REPORT);
    ck_assert(hotspots_request_set(&request, "format", replies[_i].format, &err) == 0 &&
              hotspots_request_set(&request, "by", replies[_i].by, &err) == 0 &&
              hotspots_request_set(&request, "limit", replies[_i].limit, &err) == 0 &&
              hotspots_request_finish(&request, &err) == 0);
    AUTO(buffer_free) struct buffer body = {0};
    hotspots_format(&report, &request, &body);
    ck_assert_str_eq(buffer_text(&body), replies[_i].body);
}
END_TEST

START_TEST(top_functions_are_ten_with_different_labels)
{
    static const char *const names[] = {"a\xff", "a\xfe", "b", "c", "d", "e",    "f",
                                        "g",     "h",     "i", "j", "k", "a\xfd"};
    const struct pmu_location *locations[] = {&bare};
    struct pmu_row many[COUNT_OF(names)];
    for (size_t i = 0; i < COUNT_OF(names); i++)
        many[i] = (struct pmu_row){1, 1, names[i], NULL, 1, locations};
    struct pmu_report report = {.weight = 100, .n_rows = COUNT_OF(many), .rows = many};
    struct hotspot_row top[HOTSPOTS_TOP_FUNCTIONS];
    ck_assert_uint_eq(hotspots_pick_top(&report, PMU_L3_MISSES, top), 10);
    ck_assert_double_eq_tol(top[0].ratio, 0.03, 1e-9);
    ck_assert_str_eq(top[0].event, "l3_misses");
    ck_assert_str_eq(top[0].function, "[libz.so]");
    ck_assert_str_eq(top[9].process, "j");
}
END_TEST

/* In this test and the next, the names collide under a multiplicative hash of 64 bits. */
START_TEST(top_functions_whose_labels_hash_alike_stay_apart)
{
    const struct pmu_location *locations[] = {&bare};
    struct pmu_row two[] = {{60, 1, "U7BfVJzv1BA", NULL, 1, locations},
                            {40, 1, "2p7aBewX8H-", NULL, 1, locations}};
    struct pmu_report report = {.weight = 100, .n_rows = COUNT_OF(two), .rows = two};
    struct hotspot_row top[HOTSPOTS_TOP_FUNCTIONS];
    ck_assert_uint_eq(hotspots_pick_top(&report, PMU_TIME, top), 2);
    ck_assert_double_eq_tol(top[1].ratio, 0.4, 1e-9);
}
END_TEST

START_TEST(pprof_has_each_string_once_also_of_those_that_hash_alike)
{
    struct pmu_row three[] = {{1, 1, "Vm8MjlovmEA"}, {1, 1, "8F2lwo5G8DZ"}, {1, 1, "Vm8MjlovmEA"}};
    struct pmu_report report = {.n_rows = COUNT_OF(three), .rows = three};
    AUTO(buffer_free) struct buffer body = {0};
    hotspots_format(&report, &(struct hotspots_request){{PMU_TIME}, HOTSPOTS_PPROF}, &body);

    char plain[1024];
    size_t size;
    struct libdeflate_decompressor *gunzip = libdeflate_alloc_decompressor();
    ck_assert_int_eq(
        libdeflate_gzip_decompress(gunzip, body.data, body.size, plain, sizeof(plain), &size),
        LIBDEFLATE_SUCCESS);
    libdeflate_free_decompressor(gunzip);
    array_foreach (row, three, 2) {
        size_t length = strlen(row->process);
        const char *first = memmem(plain, size, row->process, length);
        ck_assert_ptr_nonnull(first);
        ck_assert_ptr_null(memmem(first + 1, plain + size - (first + 1), row->process, length));
    }
}
END_TEST

void add_tests(TCase *tests)
{
    add_table_test(tests, a_bad_parameter_is_explained, bad_parameters);
    add_table_test(tests, names_stay_text_in_each_format, replies);
    tcase_add_test(tests, top_functions_are_ten_with_different_labels);
    tcase_add_test(tests, top_functions_whose_labels_hash_alike_stay_apart);
    tcase_add_test(tests, pprof_has_each_string_once_also_of_those_that_hash_alike);
}

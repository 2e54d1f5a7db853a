/* A family is a row: the formats write rows that they have never heard of. */
#include "tests/fake/exporter.h"
#include "tests/unit/unit.h"

static struct fake_exporter exporter;
static struct snapshot *snapshot;
static struct buffer text;

static void waits(struct series_walk *walk)
{
    double socket = walk->current.scope->id;
    series_yield(walk, LABELS({"source", "local"}), socket + 0.12345678);
    series_yield(walk, LABELS({"source", "unknown"}), NAN);
    series_yield(walk, LABELS({"source", "\"far\"\n"}), socket + 0.5);
}

static void requests(struct series_walk *walk)
{
    for (int i = 0; i < 4; i++)
        series_yield(walk, LABELS({"slice", .number = i / 2}, {"result", i % 2 ? "miss" : "hit"}),
                     walk->is_recent ? i / 3.0 : 1234567 + i);
}

static const struct family rows[] = {
    {OWN_SHAPE, "wait_ratio", .name = "pmu_socket_wait_ratio", .help = "Waits.", .type = TYPE_GAUGE,
     .scope = SCOPE_SOCKET, .needs = PMU_BIT(PMU_BANDWIDTH), .series = waits, .whole_socket = true},
    {OWN_SHAPE, "requests", .name = "pmu_requests_total", .help = "Requests.", .type = TYPE_COUNTER,
     .scope = SCOPE_SOCKET, .series = requests},
};

static void start(void)
{
    struct fake_machine machine = {"GenuineIntel", 6, 0x3f, 2, 1, 1};
    ck_assert(
        !fake_exporter_start(&exporter, fake_machine_write(scratch_dir(), &machine), FLAGS(NULL)));
    snapshot = fake_exporter_next(&exporter);

    static double unknown[PMU_SOCKET_VALUES];
    array_foreach (value, unknown, PMU_SOCKET_VALUES)
        *value = NAN;
    static struct scope socket = {
        SCOPE_SOCKET, 1,      3, {{"socket", .number = 1}, {"numa_node", .number = 3}},
        unknown,      unknown};
    snapshot->scopes[SCOPE_SOCKET] = &socket;
    snapshot->n_scopes[SCOPE_SOCKET] = 1;

    static struct member members[1000];
    struct member *end = members;
    for (const struct member *member = snapshot->members; member->family; member++)
        *end++ = *member;
    array_foreach (row, rows, COUNT_OF(rows))
        *end++ = (struct member){row};
    snapshot->members = members;
}

static void stop(void)
{
    buffer_free(&text);
    snapshot_release(snapshot);
    fake_exporter_stop(&exporter);
}

/* From the place where `mark` is. */
static const char *formatted(snapshot_format *format, uint32_t left_out, const char *mark)
{
    text.size = 0;
    format(snapshot, &(struct view){snapshot->config->collectors & ~left_out}, &text);
    return strstr(buffer_text(&text), mark) ?: "";
}

#define WAITS                                                                                      \
    "# HELP pmu_socket_wait_ratio Waits.\n"                                                        \
    "# TYPE pmu_socket_wait_ratio gauge\n"                                                         \
    "pmu_socket_wait_ratio{socket=\"1\",source=\"local\"} 1.12346\n"                               \
    "pmu_socket_wait_ratio{socket=\"1\",source=\"\\\"far\\\"\\n\"} 1.5\n"
#define REQUESTS(name)                                                                             \
    "# HELP " name " Requests.\n"                                                                  \
    "# TYPE " name " counter\n"                                                                    \
    "pmu_requests_total{socket=\"1\",numa_node=\"3\",slice=\"0\",result=\"hit\"} 1234567\n"        \
    "pmu_requests_total{socket=\"1\",numa_node=\"3\",slice=\"0\",result=\"miss\"} 1234568\n"       \
    "pmu_requests_total{socket=\"1\",numa_node=\"3\",slice=\"1\",result=\"hit\"} 1234569\n"        \
    "pmu_requests_total{socket=\"1\",numa_node=\"3\",slice=\"1\",result=\"miss\"} 1234570\n"
#define SOCKET                                                                                     \
    "\"sockets\":[{\"socket\":1,\"numa_node\":3,\"counters\":{\"requests\":{"                      \
    "\"0\":{\"hit\":1234567,\"miss\":1234568},\"1\":{\"hit\":1234569,\"miss\":1234570}}},"         \
    "\"rates\":{\"requests\":{\"0\":{\"hit\":0,\"miss\":0.333333},"                                \
    "\"1\":{\"hit\":0.666667,\"miss\":1}}}"

START_TEST(a_new_row_is_in_each_format)
{
    start();
    ck_assert_str_eq(formatted(format_prometheus, 0, "# HELP pmu_socket_wait"),
                     WAITS REQUESTS("pmu_requests_total"));
    ck_assert_str_eq(formatted(format_openmetrics, 0, "# HELP pmu_socket_wait"),
                     WAITS REQUESTS("pmu_requests") "# EOF\n");
    assert_contains(formatted(format_json, 0, "\"sockets\""),
                    SOCKET ",\"derived\":{\"wait_ratio\":{\"local\":1.12346,"
                           "\"\\\"far\\\"\\n\":1.5}}}],");
    stop();
}
END_TEST

START_TEST(a_view_without_its_collector_lacks_it)
{
    start();
    ck_assert_str_eq(formatted(format_prometheus, PMU_BIT(PMU_BANDWIDTH), "pmu_socket_wait"), "");
    assert_contains(formatted(format_json, PMU_BIT(PMU_BANDWIDTH), "\"sockets\""), SOCKET "}],");
    stop();
}
END_TEST

START_TEST(a_new_label_of_information_is_only_on_that_series)
{
    start();
    snapshot->scopes[SCOPE_CPU]->labels[5] = (struct label){"die", "a\\b", .info_only = true};
    assert_contains(formatted(format_prometheus, 0, "pmu_cpu_info{"),
                    "core_type=\"uniform\",die=\"a\\\\b\"} 1\n");
    assert_contains(formatted(format_prometheus, 0, "pmu_cycles_total{"),
                    "pmu_cycles_total{cpu=\"0\",numa_node=\"0\"} ");
    assert_contains(formatted(format_json, 0, "{\"cpu\":0,"), "\"die\":\"a\\\\b\",\"counters\"");
    stop();
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_new_row_is_in_each_format);
    tcase_add_test(tests, a_view_without_its_collector_lacks_it);
    tcase_add_test(tests, a_new_label_of_information_is_only_on_that_series);
}

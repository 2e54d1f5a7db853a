/* Each state and path of the diagnosis. The figures of a fake machine's snapshot are replaced. */
#include <stdlib.h>

#include "exporter/metrics/diagnosis.h"
#include "tests/fake/exporter.h"
#include "tests/unit/unit.h"

/* Figures are CAUSE=SHARE, with ~ERROR where that is large. What isn't named isn't counted. */
#define BACKEND "retiring=.2 bad_speculation=.05 frontend_bound=.05 backend_bound=.7 "
#define FRONTEND "retiring=.4 bad_speculation=.05 frontend_bound=.4 backend_bound=.15 "
#define SPECULATION "retiring=.4 bad_speculation=.4 frontend_bound=.1 backend_bound=.1 "
#define MEMORY BACKEND "memory_bound=.6 core_bound=.1 "
#define CORE BACKEND "memory_bound=.1 core_bound=.6 "
#define LEVELS MEMORY "l1=.02 l2=.02 l3=.02 dram=.02 store=.02 "
#define FETCH FRONTEND "fetch_latency=.3 fetch_bandwidth=.1 icache=.01 itlb=.01 branch_resteer=.01 "
#define IN_MEMORY "backend_bound memory_bound"

static const struct {
    const char *figures;
    enum diagnosis_state state;
    const char *path, *says, *event;
} cases[] = {
    {"retiring=.6 bad_speculation=.1 frontend_bound=.12 backend_bound=.18", BALANCED, "", "60%"},
    {MEMORY "hertz=9e7", IDLE, "", "Nearly idle"},
    {"", MEASURING, "", "Measuring"},
    {"instructions_per_cycle=.4", MEASURING, "", "0.40 instructions per cycle"},

    {SPECULATION, BOTTLENECK, "bad_speculation", "(40% of slots).", "branch_misses"},
    {"retiring=.3 bad_speculation=.1 frontend_bound=.1 backend_bound=.1 smt_contention=.4",
     BOTTLENECK, "smt_contention", "a core of their own"},
    {SPECULATION "branch_mispredicts=.3 machine_clears=.1", BOTTLENECK,
     "bad_speculation branch_mispredicts", "mostly branch mispredicts (30%).", "branch_misses"},
    {SPECULATION "branch_mispredicts=.1 machine_clears=.3", BOTTLENECK,
     "bad_speculation machine_clears", "one cache line"},
    {FRONTEND "fetch_latency=.1 fetch_bandwidth=.3", BOTTLENECK, "frontend_bound fetch_bandwidth",
     "unrolling"},
    {FETCH, BOTTLENECK, "frontend_bound fetch_latency", "profile-guided"},
    {FETCH "icache=.2", BOTTLENECK, "frontend_bound fetch_latency icache", "(20% of cycles)."},
    {FETCH "itlb=.06", BOTTLENECK, "frontend_bound fetch_latency itlb", "huge pages"},
    {FETCH "icache=.1 branch_resteer=.2", BOTTLENECK, "frontend_bound fetch_latency branch_resteer",
     "indirect calls", "branch_misses"},
    {CORE "divider=.4", BOTTLENECK, "backend_bound core_bound divider", "reciprocal"},
    {CORE "divider=.25", BOTTLENECK, "backend_bound core_bound", "spin loops"},

    {LEVELS, BOTTLENECK, IN_MEMORY, "close together", "load_latency"},
    {LEVELS "l1=.3", BOTTLENECK, IN_MEMORY " l1", "locks", "load_latency"},
    {LEVELS "l1=.3 page_walk=.2 store_forwarding=.15", BOTTLENECK, IN_MEMORY " l1 page_walk",
     "huge pages", "load_latency"},
    {LEVELS "l1=.3 page_walk=.01 store_forwarding=.15", BOTTLENECK,
     IN_MEMORY " l1 store_forwarding", "alignment", "load_latency"},
    {LEVELS "l2=.06 store=.15", BOTTLENECK, IN_MEMORY " l2", "fit in L1", "load_latency"},
    {LEVELS "l3=.3", BOTTLENECK, IN_MEMORY " l3", "fit in L2", "load_latency"},
    {LEVELS "store=.3", BOTTLENECK, IN_MEMORY " store", "Write less"},
    {LEVELS "dram=.4 memory_bandwidth=.5 memory_latency=.2", BOTTLENECK,
     IN_MEMORY " dram memory_bandwidth", "(40% of cycles), through memory bandwidth (50%).",
     "l3_misses"},
    {LEVELS "dram=.4 memory_bandwidth=.18 memory_latency=.15 remote_dram_ratio=.3", BOTTLENECK,
     IN_MEMORY " dram memory_latency", "numactl", "load_latency"},
    /* Those two count cycles with any read outstanding, also where DRAM stalls nothing. */
    {LEVELS "l2=.3 memory_bandwidth=.5 memory_latency=.4", BOTTLENECK, IN_MEMORY " l2", "L2 stalls",
     "load_latency"},

    /* E-cores, AMD and Arm count only some parts. */
    {BACKEND "core_bound=.11", BOTTLENECK, "backend_bound", "Memory bound can't be counted",
     "load_latency"},
    {BACKEND "core_bound=.11 dram=.4", BOTTLENECK, "backend_bound", "DRAM stalls in 40% of cycles",
     "load_latency"},
    {BACKEND "core_bound=.5", BOTTLENECK, "backend_bound core_bound", "mostly core bound"},
    {MEMORY "store=.25", BOTTLENECK, IN_MEMORY, "L1 stalls can't be counted", "load_latency"},
    {MEMORY "store=.4", BOTTLENECK, IN_MEMORY " store", "store stalls"},
    {MEMORY "l2=.05 beyond_l2=.4 store=.02", BOTTLENECK, IN_MEMORY " beyond_l2", "size of L2",
     "load_latency"},

    {BACKEND "backend_bound=.7~.3", BOTTLENECK, "backend_bound", "error of up to 30%",
     "load_latency"},
    {BACKEND "backend_bound=.7~.8", UNKNOWN, "", "too noisy"},
    {BACKEND "bad_speculation=.05~1", BOTTLENECK, "backend_bound", "(70% of", "load_latency"},
    {"retiring=.2 bad_speculation=0 frontend_bound=.38~.2 backend_bound=.42~.2", UNKNOWN, "",
     "It may be backend bound"},
    {"retiring=.2 bad_speculation=0 frontend_bound=.39~.04 backend_bound=.41~.04", BOTTLENECK,
     "backend_bound", "(41% of", "load_latency"},
    {"retiring=.7 bad_speculation=.05 frontend_bound=.08 backend_bound=.17~.4", UNKNOWN, "",
     "too noisy"},
    {BACKEND "memory_bound=.4~.2 core_bound=.3~.2", BOTTLENECK, "backend_bound",
     "parts of backend bound are too noisy", "load_latency"},
};

static struct fake_exporter exporter;
static struct snapshot *snapshot;

static void start(const char *flag)
{
    struct fake_machine machine = {"GenuineIntel", 6, 0x8f, 2, 1, 2, fake_slots_aliases};
    ck_assert(
        !fake_exporter_start(&exporter, fake_machine_write(scratch_dir(), &machine), FLAGS(flag)));
    snapshot = fake_exporter_next(&exporter);
}

static void stop(void)
{
    snapshot_release(snapshot);
    fake_exporter_stop(&exporter);
}

static const struct member *gauge_called(const char *name)
{
    const struct member *member = snapshot->members;
    for (; member->family; member++)
        if (member->family->kind == GAUGE && member->collector != PMU_CACHE &&
            !strcmp(member->label ?: member->family->key, name))
            break;
    ck_assert_ptr_nonnull(member->family);
    return member;
}

static void set_figures(struct scope *scope, const char *figures)
{
    for (const struct member *member = snapshot->members; member->family; member++) {
        if (member->family->kind != GAUGE)
            continue;
        scope->gauges[member->index] = NAN;
        scope->counter_errors[member->counter] = 0;
        if (member->collector == PMU_TOPDOWN2 || member->collector == PMU_STALLS)
            scope->counters[member->counter] = NAN;
    }
    scope->rates[COUNTER_SNOOP_HITM] = scope->rates[COUNTER_REMOTE_HITM] = 0;
    char name[64], *end;
    for (int length; sscanf(figures, " %63[a-z0-9_]=%n", name, &length) == 1; figures = end) {
        double value = strtod(figures + length, &end);
        if (!strcmp(name, "hertz")) {
            scope->rates[COUNTER_CYCLES] = value;
            continue;
        }
        scope->gauges[gauge_called(name)->index] = value;
        if (*end == '~')
            scope->counter_errors[gauge_called(name)->counter] = strtod(end + 1, &end);
    }
}

static const char *in_words(const struct diagnosis *diagnosis, struct buffer *out)
{
    buffer_puts(out, diagnosis->summary);
    for (int i = 0; i < diagnosis->n_advice; i++)
        buffer_printf(out, " %s", diagnosis->advice[i]);
    for (int i = 0; i < diagnosis->n_caveats; i++)
        buffer_printf(out, " %s", diagnosis->caveats[i]);
    return buffer_text(out);
}

START_TEST(figures_give_their_state_path_and_advice)
{
    start(NULL);
    struct scope *cpu = snapshot->scopes[SCOPE_CPU];
    set_figures(cpu, cases[_i].figures);
    struct diagnosis found;
    diagnose(snapshot, cpu, &found);
    AUTO(buffer_free) struct buffer path = {0}, words = {0};
    for (int i = 0; i < found.depth; i++)
        buffer_printf(&path, "%s%s", i ? " " : "", cause_key(found.path[i]));
    ck_assert_str_eq(buffer_text(&path), cases[_i].path);
    ck_assert_str_eq(diagnosis_state_names[found.state], diagnosis_state_names[cases[_i].state]);
    const char *text = in_words(&found, &words);
    assert_contains(text, cases[_i].says);
    ck_assert_str_eq(pmu_sampler_name(found.event), cases[_i].event ?: "time");
    stop();
}
END_TEST

START_TEST(the_table_has_each_cause)
{
    for (const struct cause *cause = causes; cause->advice; cause++) {
        bool has = false;
        array_foreach (each, cases, COUNT_OF(cases))
            has |= strstr(each->path, cause_key(cause)) != NULL;
        ck_assert_msg(has, "no case has %s", cause_key(cause));
    }
}
END_TEST

START_TEST(a_host_is_idle_only_if_each_cpu_is_and_names_its_worst_busy_node)
{
    start(NULL);
    struct scope *host = snapshot->scopes[SCOPE_HOST], *nodes = snapshot->scopes[SCOPE_NODE];
    struct scope *cpus = snapshot->scopes[SCOPE_CPU];
    set_figures(host, MEMORY);
    set_figures(&nodes[0], MEMORY "memory_bound=.5");
    set_figures(&nodes[1], MEMORY "memory_bound=.65 remote_dram_ratio=.4");
    struct diagnosis found;
    diagnose(snapshot, host, &found);
    ck_assert_int_eq(found.worst_node, 1);
    assert_contains(found.summary, "Node 1 loses the most this way (65%). It gets 40% of its DRAM");

    cpus[1].rates[COUNTER_CYCLES] = 6e7;
    diagnose(snapshot, host, &found);
    ck_assert(found.state == BOTTLENECK && found.worst_node == 0);
    cpus[0].rates[COUNTER_CYCLES] = 6e7;
    diagnose(snapshot, host, &found);
    ck_assert(found.state == IDLE && !found.depth);
    stop();
}
END_TEST

START_TEST(without_top_down_it_is_unknown_and_says_why)
{
    start(_i ? "--no-collector.topdown" : NULL);
    if (!_i) {
        publisher_pause(exporter.publisher, true);
        snapshot_release(snapshot);
        snapshot = publisher_snapshot(exporter.publisher);
    }
    struct diagnosis found;
    diagnose(snapshot, snapshot->scopes[SCOPE_HOST], &found);
    ck_assert_int_eq(found.state, UNKNOWN);
    assert_contains(found.advice[0], _i ? "--collector.topdown" : "SIGUSR2");
    stop();
}
END_TEST

START_TEST(rates_leave_out_a_pause)
{
    start(NULL);
    publisher_pause(exporter.publisher, true);
    fake.now_ns += 3 * NS_PER_SECOND;
    publisher_pause(exporter.publisher, false);
    for (int i = 0; i < WINDOW; i++) {
        snapshot_release(snapshot);
        snapshot = fake_exporter_next(&exporter);
        const struct scope *host = snapshot->scopes[SCOPE_HOST];
        ck_assert_double_eq_tol(host->rates[COUNTER_CYCLES], 6e9, 6e7);
        ck_assert_double_eq_tol(host->activity[ACTIVITY_HERTZ], 3e9, 3e7);
        ck_assert_double_eq(host->activity[ACTIVITY_BUSY], 0); /* Its procfs stands still. */
    }
    stop();
}
END_TEST

void add_tests(TCase *tests)
{
    add_table_test(tests, figures_give_their_state_path_and_advice, cases);
    tcase_add_test(tests, the_table_has_each_cause);
    tcase_add_test(tests, a_host_is_idle_only_if_each_cpu_is_and_names_its_worst_busy_node);
    tcase_add_loop_test(tests, without_top_down_it_is_unknown_and_says_why, 0, 2);
    tcase_add_test(tests, rates_leave_out_a_pause);
}

/* usage: quiet_host DIR CPU_MODEL CPUS THREADS SETTINGS FLAG... <RATES
 * The exporter under bursty load, through the kernel seam and in virtual time. The machine's files
 * go to DIR. Each line of RATES is a config and its counts per millisecond of each workload.
 * SETTINGS has the words of `settings` below, as in "length=20,period=600,seconds=120".
 *
 * It prints a line of JSON for the first interval and then for every `every`th: the work that each
 * CPU has done, the CPU time that the calls would have taken (with "own_time", plus this
 * program's own), each counter's stated error, and the snapshot. */
#include <stdlib.h>

#include "exporter/service.h"
#include "tests/fake/exporter.h"
#include "tests/fake/jobs.h"

enum { MOST_RATES = 512 };

static struct {
    unsigned long config;
    double per_ms[FAKE_KINDS];
} rates[MOST_RATES];

static struct setting {
    const char *name;
    double value;
} settings[] = {
    {"periodic"},    {"length"},     {"period", 1e9}, {"between"},    {"kind"},     {"from"},
    {"seed"},        {"in_step"},    {"seconds"},     {"every", 1},   {"withheld"}, {"remote_ns"},
    {"read_ns"},     {"wake_ns"},    {"own_time"},    {"busy_until"}, {"kinds"},    {"rivals"},
    {"rivals_from"}, {"rivals_pin"}, {"stated"},
};

static struct setting *find(const char *name)
{
    array_foreach (each, settings, COUNT_OF(settings))
        if (!strcmp(each->name, name))
            return each;
    fprintf(stderr, "no setting %s\n", name);
    exit(EXIT_USAGE);
}

static double get(const char *name)
{
    return find(name)->value;
}

static double rate_from_table(uint64_t config, int kind)
{
    array_foreach (rate, rates, MOST_RATES)
        if (rate->config == config)
            return rate->per_ms[kind] / 1e6;
    return 0;
}

static void read_rates(void)
{
    char line[512], *end;
    for (int i = 0; i < MOST_RATES && fgets(line, sizeof(line), stdin); i++) {
        rates[i].config = strtoul(line, &end, 0);
        for (int kind = 0; kind < FAKE_KINDS; kind++)
            rates[i].per_ms[kind] = strtod(end, &end);
    }
    fake.rate = rate_from_table;
}

static void set_up(char *words, int cpus)
{
    for (char *word; (word = strsep(&words, ","));) {
        struct setting *setting = find(strsep(&word, "="));
        setting->value = word ? strtod(word, NULL) : 1;
    }
    fake.remote_call_ns = (int64_t)get("remote_ns");
    fake.local_read_ns = (int64_t)get("read_ns");
    fake.wake_ns = (int64_t)get("wake_ns");
    fake.now_ns += (int64_t)get("seed"); /* The time seeds the shuffles. */
    fake.adds_own_time = get("own_time");
    fake.overflows = get("withheld") ? FAKE_WITHHELD : FAKE_OVERFLOWS;
    struct fake_jobs jobs = {get("periodic"),     get("length"),         get("period"),
                             get("between"),      (int)get("kind"),      get("from"),
                             get("seconds") + 60, (unsigned)get("seed"), get("in_step"),
                             get("busy_until"),   (int)get("kinds")};
    fake_jobs_start(&jobs, cpus);
}

static void print_errors(const struct snapshot *snapshot, enum scope_kind kind)
{
    printf("\"%s\": [", scope_names[kind]);
    scopes_foreach (scope, snapshot, kind) {
        printf("%s{", scope == snapshot->scopes[kind] ? "" : ", ");
        for (int i = 0; i < CPU_COUNTERS; i++)
            printf(isnan(scope->counter_errors[i]) ? "%s\"%s\": null" : "%s\"%s\": %g",
                   i ? ", " : "", pmu_counters[i].name, scope->counter_errors[i]);
        printf("}");
    }
    printf("]");
}

static void print_interval(const struct snapshot *snapshot, int cpus)
{
    AUTO(buffer_free) struct buffer json = {0};
    format_json(snapshot, &(struct view){snapshot->config->collectors}, &json);
    printf("{\"seconds\": %.6f, \"calls_ms\": %.3f, \"overflows\": %ld, \"work\": [",
           (double)fake.now_ns / 1e9, (double)kernel_thread_cpu_ns() / 1e6,
           fake.overflow_interrupts);
    for (int cpu = 0; cpu < cpus; cpu++) {
        struct fake_work work = fake.work(cpu, fake.now_ns);
        printf("%s[", cpu ? ", " : "");
        for (int kind = 0; kind < FAKE_KINDS; kind++)
            printf("%s%.4f", kind ? ", " : "", work.ns[kind] / 1e6);
        printf("]");
    }
    printf("], \"stated\": {");
    if (get("stated")) {
        print_errors(snapshot, SCOPE_CPU);
        printf(", ");
        print_errors(snapshot, SCOPE_NODE);
    }
    printf("}, \"snapshot\": %.*s}\n", (int)json.size - 1, buffer_text(&json));
}

int main(int argc, char **argv)
{
    if (argc < 6)
        return EXIT_USAGE;
    int cpus = (int)strtol(argv[3], NULL, 10), threads = (int)strtol(argv[4], NULL, 10);
    struct fake_machine machine = {"GenuineIntel", 6, 0x55, cpus, threads, MIN(cpus / threads, 2)};
    if (!strcmp(argv[2], "sapphire-rapids")) {
        machine.model = 0x8f;
        machine.aliases = fake_slots_aliases;
    } else if (!strcmp(argv[2], "zen4")) {
        machine = (struct fake_machine){"AuthenticAMD", 0x19, 0x11, cpus, threads, machine.sockets};
        fake.counters = 5; /* Beside the watchdog's. */
    }
    fake_first_interval_ns = NS_PER_SECOND;
    read_rates();
    set_up(argv[5], cpus);

    struct fake_exporter exporter;
    int status = fake_exporter_start(&exporter, fake_machine_write(argv[1], &machine),
                                     (const char *const *)argv + 6);
    if (status < 0)
        fprintf(stderr, "%s\n", exporter.error.text);
    for (long i = 0; !status && (double)fake.now_ns / 1e9 < get("seconds"); i++) {
        if ((double)fake.now_ns / 1e9 >= get("rivals_from")) {
            fake_set_rivals((int)get("rivals"));
            fake.held = (int)get("rivals_pin");
        }
        AUTO(snapshot_cleanup) struct snapshot *snapshot = fake_exporter_next(&exporter);
        status = !snapshot;
        if (snapshot && i % (long)get("every") == 0)
            print_interval(snapshot, cpus);
    }
    fake_exporter_stop(&exporter);
    fake_jobs_free();
    return status != 0;
}

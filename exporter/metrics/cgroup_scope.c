#include "exporter/metrics/cgroup_scope.h"

_Static_assert((int)PMU_CGROUP_INTERVALS == WINDOW, "a series keeps one window");

enum { CGROUP_LABELS = 9 };

static void list_labels(const struct pmu_cgroup_series *series, struct label out[CGROUP_LABELS])
{
    out[0] = (struct label){"id", series->id};
    out[1] = (struct label){"unit", series->labels.unit, .info_only = true};
    out[2] = (struct label){"container_id", series->labels.container_id, .info_only = true};
    out[3] = (struct label){"uid", series->labels.uid, .info_only = true};
    out[4] = (struct label){"qos_class", series->labels.qos_class, .info_only = true};
    out[5] = (struct label){"name", series->name, .info_only = true};
    out[6] = (struct label){"namespace", series->labels.namespace, .info_only = true};
    out[7] = (struct label){"pod", series->labels.pod, .info_only = true};
    out[8] = (struct label){"container", series->labels.container, .info_only = true};
}

size_t cgroup_scope_text_size(const struct pmu_cgroup_series *series)
{
    struct label labels[CGROUP_LABELS];
    list_labels(series, labels);
    size_t size = 0;
    for (int i = 0; i < CGROUP_LABELS; i++)
        size += strlen(labels[i].text) + 1;
    return roundup(size, sizeof(double));
}

void cgroup_scope_label(struct scope *scope, const struct pmu_cgroup_series *series, char *text)
{
    struct label labels[CGROUP_LABELS], *next = scope->labels;
    list_labels(series, labels);
    for (int i = 0; i < CGROUP_LABELS; i++) {
        if (!*labels[i].text)
            continue;
        *next++ = (struct label){labels[i].name, text, .info_only = labels[i].info_only};
        text = stpcpy(text, labels[i].text) + 1;
    }
}

static void add_gauges(const struct pmu_cgroup_interval *interval,
                       const struct pmu_cgroup_collector *cgroups, const struct gauges *gauges,
                       double *sums)
{
    double operands[CPU_COUNTERS], coverage[PMU_COLLECTORS];
    for (int i = 0; i < CPU_COUNTERS; i++)
        operands[i] = NAN;
    for (int i = 0; i < PMU_COLLECTORS; i++)
        coverage[i] = NAN;
    for (int i = 0; interval->ns > 0 && interval->span_ns > 0 && i < CGROUP_COUNTERS; i++) {
        int counter = pmu_cgroup_counters[i];
        enum pmu_collector collector = pmu_counter_collector(counter);
        if (collector == PMU_SOFTWARE || !pmu_cgroup_collector_has(cgroups, i))
            continue;
        coverage[collector] = fmin(coverage[collector], interval->coverage[i]);
        operands[counter] = interval->operands[i];
    }
    gauges_add(gauges, sums, operands, coverage, interval->ns);
}

static double cpus_used(const struct pmu_cgroup_interval *window)
{
    double cpu_ns = 0, span_ns = 0;
    array_foreach (interval, window, WINDOW) {
        if (interval->span_ns > 0) {
            cpu_ns += interval->added.cpu_ns;
            span_ns += interval->cpu_span_ns;
        }
    }
    return cpu_ns / fmax(span_ns, 1);
}

static double rate_of(const struct pmu_cgroup_interval *window, int counter)
{
    double count = 0, span_ns = 0;
    array_foreach (interval, window, WINDOW) {
        count += interval->had[counter] ? interval->added.counts[counter] : 0;
        span_ns += interval->had[counter] ? interval->span_ns : 0;
    }
    return count / span_ns * NS_PER_SECOND;
}

void cgroup_scope_fill(struct scope *scope, const struct pmu_cgroup_series *series,
                       const struct pmu_cgroup_collector *cgroups, const struct gauges *gauges,
                       double *sums)
{
    const struct pmu_cgroup_interval *window = series->intervals;
    scope->cpu_seconds = series->totals.cpu_ns / NS_PER_SECOND;
    scope->cpus_used = cpus_used(window);

    for (int i = 0; i < CGROUP_COUNTERS; i++) {
        if (series->known[i] && pmu_cgroup_collector_has(cgroups, i)) {
            scope->counters[pmu_cgroup_counters[i]] = series->totals.counts[i];
            scope->rates[pmu_cgroup_counters[i]] = rate_of(window, i);
        }
    }
    memset(sums, 0, gauges->n_sums * sizeof(double));
    for (int slot = 0; slot < WINDOW; slot++)
        add_gauges(&window[slot], cgroups, gauges, sums);
    gauges_evaluate(gauges, sums, scope->gauges, scope->coverage);
}

/* Each interval's rates lean on earlier ones, so a replicate's deviations add up before they are
 * squared. */
static struct error_sum error_in(const struct pmu_cgroup_interval *window, int counter,
                                 double host_error)
{
    double count = 0, cycles = 0, variance = 0;
    array_foreach (interval, window, WINDOW) {
        count += interval->added.counts[counter];
        cycles += interval->added.counts[0];
    }
    for (int replicate = 0; replicate < PMU_REPLICATES; replicate++) {
        double deviation = 0;
        array_foreach (interval, window, WINDOW)
            deviation += interval->deviations[counter][replicate];
        variance += deviation * deviation * (PMU_REPLICATES - 1) / PMU_REPLICATES;
    }
    /* One that got nothing of what it should have is wholly wrong, and no more. */
    double estimate = fmax(count, sqrt(variance));
    struct error_sum sum = {0};
    if (estimate > 0)
        error_sum_add(&sum, estimate, variance + pow(host_error * count, 2), cycles);
    return sum;
}

void cgroup_scope_set_errors(struct scope *scope, const struct pmu_cgroup_series *series,
                             const struct scope *host)
{
    struct error_sum sums[CPU_COUNTERS] = {0};
    for (int i = 0; i < CGROUP_COUNTERS; i++) {
        int counter = pmu_cgroup_counters[i];
        if (isnan(scope->rates[counter]) || pmu_counter_collector(counter) == PMU_SOFTWARE)
            continue;
        sums[counter] = error_in(series->intervals, i, host->counter_errors[counter]);
        scope->counter_errors[counter] = error_of(&sums[counter]);
    }
    error_ratios(sums, CPU_COUNTERS, scope->errors);
}

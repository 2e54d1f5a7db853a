#include "exporter/metrics/cgroup_scope.h"

_Static_assert(PMU_CGROUP_INTERVALS == 2 * WINDOW, "a series keeps two windows");

/* With less over the window, a ratio would be a guess. See pmu_rate. */
static const double least_evidence = 25;

enum { CGROUP_LABELS = 5 };

static void list_labels(const struct pmu_cgroup_series *series, struct label out[CGROUP_LABELS])
{
    out[0] = (struct label){"id", series->id};
    out[1] = (struct label){"unit", series->labels.unit, .info_only = true};
    out[2] = (struct label){"container_id", series->labels.container_id, .info_only = true};
    out[3] = (struct label){"uid", series->labels.uid, .info_only = true};
    out[4] = (struct label){"qos_class", series->labels.qos_class, .info_only = true};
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

static double evidence_in(const struct pmu_cgroup_interval *window, int counter)
{
    double evidence = 0;
    for (int slot = 0; slot < WINDOW; slot++)
        evidence += window[slot].evidence[counter];
    return evidence;
}

/* On a large host a round is as long as the window, and now and then a group has no turn in one. */
static bool has_evidence(const struct pmu_cgroup_interval *window, int counter)
{
    if (evidence_in(window, counter) > 0)
        return evidence_in(window, counter) >= least_evidence;
    bool was_seen = false;
    for (int other = 0; other < CGROUP_COUNTERS; other++)
        was_seen |= evidence_in(window, other) >= least_evidence;
    return was_seen && evidence_in(window + WINDOW, counter) >= least_evidence;
}

static void add_gauges(const struct pmu_cgroup_interval *interval, const bool *is_evident,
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
        coverage[collector] = fmin(coverage[collector], interval->seen_ns[i] / interval->ns);
        if (is_evident[i])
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
        count += interval->added.counts[counter];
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

    bool is_evident[CGROUP_COUNTERS];
    for (int i = 0; i < CGROUP_COUNTERS; i++) {
        is_evident[i] = has_evidence(window, i);
        if (series->known[i] && pmu_cgroup_collector_has(cgroups, i)) {
            scope->counters[pmu_cgroup_counters[i]] = series->totals.counts[i];
            scope->rates[pmu_cgroup_counters[i]] = rate_of(window, i);
        }
    }
    memset(sums, 0, gauges->n_sums * sizeof(double));
    for (int slot = 0; slot < WINDOW; slot++)
        add_gauges(&window[slot], is_evident, cgroups, gauges, sums);
    gauges_evaluate(gauges, sums, scope->gauges, scope->coverage);
}

#include "pmu/cgroups/rates.h"

#include <math.h>
#include <stdlib.h>

#include "pmu/cgroups/series.h"
#include "pmu/monitor/pacing.h"

/* A run is one piece of evidence, and one more for each such stretch of its busy time. */
static const double evidence_ns = 200e3;

/* An interval with less is filled up with the earlier rate. */
static const double enough_evidence = 50;

/* With a larger share of its time unknown, a rate doesn't describe the workload. */
static const double most_unknown = 0.1;

/* Where there is a pacer, a rate is per unit of work, and the work per nanosecond has a column of
 * its own. Idle time and changes of frequency then cancel in ratios between groups. */
struct column {
    bool is_paced;
    double count, base;       /* In this interval, weighted. The base is work or nanoseconds. */
    double seen_ns, evidence; /* In this interval. */
    double rate, rate_evidence;
    struct {
        int64_t interval;
        double seen_ns, evidence;
    } latest; /* The last interval in which it was seen. */
};

struct pmu_type_rates {
    double runs_ns, weighted_ns; /* In this interval, weighted by time and by work. */
    double share;                /* Of the workload's time, on this type of core. */
    struct column activity, columns[PMU_MAX_TRACED_EVENTS];
    int64_t interval;                  /* Counted from 1. */
    int64_t complete[CGROUP_COUNTERS]; /* The last by which all of a counter's events were seen. */
};

static struct pmu_type_rates *type_of(struct pmu_rates *rates, int index)
{
    if (!rates->types[index])
        rates->types[index] = calloc(1, sizeof(struct pmu_type_rates));
    return rates->types[index];
}

static void add_column(struct column *to, const struct column *more)
{
    to->count += more->count;
    to->is_paced |= more->is_paced;
    to->base += more->base;
    to->seen_ns += more->seen_ns;
    to->evidence += more->evidence;
}

void pmu_rates_add_run(struct pmu_rates *rates, const struct pmu_cgroup_run *run)
{
    struct pmu_type_rates *type = type_of(rates, run->core_type);
    if (!type)
        return;
    double ns = run->weight * run->ns;
    type->runs_ns += run->time_weight * run->ns;
    type->weighted_ns += ns;
    struct column more = {false, 0, ns, run->ns, 1 + run->ns / evidence_ns};
    if (run->pacer >= 0) {
        double work = run->counts[run->pacer];
        more.count = run->weight * work;
        add_column(&type->activity, &more);
        more = (struct column){true, 0, more.count, run->ns,
                               (work > 0) + work / PMU_NOMINAL_ACTIVITY / evidence_ns};
    }
    for (int i = 0; i < run->size; i++) {
        more.count = run->weight * run->counts[i];
        if (run->columns[i] >= 0)
            add_column(&type->columns[run->columns[i]], &more);
    }
}

void pmu_rates_move(struct pmu_rates *to, struct pmu_rates *from)
{
    for (int i = 0; i < PMU_MAX_CORE_TYPES; i++) {
        struct pmu_type_rates *type = from->types[i] ? type_of(to, i) : NULL;
        if (!type)
            continue;
        type->runs_ns += from->types[i]->runs_ns;
        type->weighted_ns += from->types[i]->weighted_ns;
        add_column(&type->activity, &from->types[i]->activity);
        for (int column = 0; column < PMU_MAX_TRACED_EVENTS; column++)
            add_column(&type->columns[column], &from->types[i]->columns[column]);
    }
    for (int i = 0; i < CGROUP_COUNTERS; i++)
        to->sampled[i] += from->sampled[i];
    pmu_rates_free(from);
}

static void update_rate(struct column *column, int64_t interval)
{
    if (column->base <= 0)
        return;
    column->latest = (typeof(column->latest)){interval, column->seen_ns, column->evidence};
    double earlier = fmin(column->rate_evidence, fmax(enough_evidence - column->evidence, 0));
    column->rate_evidence = earlier + column->evidence;
    column->rate = (earlier * column->rate + column->evidence * column->count / column->base) /
                   column->rate_evidence;
}

/* Types trace different shares of their turns, so each is measured against its own runs. */
static void update_shares(struct pmu_rates *rates, const struct pmu_traced_types *traced)
{
    double cpus[PMU_MAX_CORE_TYPES] = {0}, all = 0;
    for (int i = 0; i < traced->count; i++) {
        if (rates->types[i] && traced->types[i].runs_ns > 0)
            cpus[i] = rates->types[i]->runs_ns / traced->types[i].runs_ns * traced->types[i].cpus;
        all += cpus[i];
    }
    for (int i = 0; all > 0 && i < traced->count; i++)
        if (rates->types[i])
            rates->types[i]->share = cpus[i] / all;
}

/* `per_ns` is NAN if one of the formula's events has never been seen. A round may take several
 * intervals, so the evidence comes in the one by which each event has been seen anew. */
static struct pmu_rate evaluate(struct pmu_type_rates *type, const struct pmu_traced_events *traced,
                                int counter)
{
    const struct pmu_formula *formula = traced->formulas[counter];
    struct pmu_rate rate = {.seen_ns = INFINITY, .evidence = INFINITY};
    int highest = 0;
    array_foreach (event, formula->events, formula->n_events)
        highest = MAX(highest, *event);
    double values[highest + 1];
    int64_t oldest = type->interval;
    array_foreach (event, formula->events, formula->n_events) {
        const struct column *column = &type->columns[pmu_traced_column(traced, *event)];
        values[*event] = column->rate_evidence > 0 ? column->rate : NAN;
        if (column->is_paced)
            values[*event] *= type->activity.rate;
        rate.seen_ns = fmin(rate.seen_ns, column->latest.seen_ns);
        rate.evidence = fmin(rate.evidence, column->latest.evidence);
        oldest = MIN(oldest, column->latest.interval);
    }
    if (oldest > MAX(type->complete[counter], type->interval - PMU_CGROUP_INTERVALS))
        type->complete[counter] = type->interval;
    else
        rate.seen_ns = rate.evidence = 0;
    rate.per_ns = pmu_formula_evaluate(formula, values, 1);
    return rate;
}

static struct pmu_rate rate_of(struct pmu_rates *rates, const struct pmu_traced_types *traced,
                               int counter)
{
    struct pmu_rate sum = {.unknown = 1};
    double known = 0;
    for (int i = 0; i < traced->count; i++) {
        struct pmu_type_rates *type = rates->types[i];
        if (!type)
            continue;
        /* The host's total has nothing from a type that lacks the counter. */
        if (!traced->types[i].events->formulas[counter]) {
            sum.unknown -= type->share;
            continue;
        }
        struct pmu_rate rate = evaluate(type, traced->types[i].events, counter);
        if (isnan(rate.per_ns))
            continue;
        known += type->share;
        sum.unknown -= type->share;
        sum.per_ns += type->share * fmax(rate.per_ns, 0);
        sum.in_runs += type->weighted_ns * fmax(rate.per_ns, 0);
        sum.seen_ns += rate.seen_ns;
        sum.evidence += rate.evidence;
    }
    sum.unknown = fmax(sum.unknown, 0);
    sum.operand = known >= 1 - most_unknown ? sum.per_ns / known : NAN;
    return sum;
}

static void update_rates(struct pmu_type_rates *type)
{
    type->interval++;
    update_rate(&type->activity, type->interval);
    array_foreach (column, type->columns, PMU_MAX_TRACED_EVENTS)
        update_rate(column, type->interval);
}

static void begin_column(struct column *column)
{
    column->count = column->base = column->seen_ns = column->evidence = 0;
}

static void begin_interval(struct pmu_type_rates *type)
{
    type->runs_ns = type->weighted_ns = 0;
    begin_column(&type->activity);
    array_foreach (column, type->columns, PMU_MAX_TRACED_EVENTS)
        begin_column(column);
}

void pmu_rates_end_interval(struct pmu_rates *rates, const struct pmu_traced_types *traced,
                            struct pmu_rate out[CGROUP_COUNTERS])
{
    update_shares(rates, traced);
    for (int i = 0; i < PMU_MAX_CORE_TYPES; i++)
        if (rates->types[i])
            update_rates(rates->types[i]);
    for (int i = 0; i < CGROUP_COUNTERS; i++)
        out[i] = rate_of(rates, traced, i);
    for (int i = 0; i < PMU_MAX_CORE_TYPES; i++)
        if (rates->types[i])
            begin_interval(rates->types[i]);
    memset(rates->sampled, 0, sizeof(rates->sampled));
}

void pmu_rates_forget(struct pmu_rates *rates)
{
    for (int i = 0; i < PMU_MAX_CORE_TYPES; i++) {
        for (int index = 0; rates->types[i] && index < PMU_MAX_TRACED_EVENTS; index++) {
            struct column *column = &rates->types[i]->columns[index];
            column->rate_evidence = 0;
            column->latest.interval = 0;
            column->is_paced &= column->base > 0;
        }
    }
}

void pmu_rates_free(struct pmu_rates *rates)
{
    for (int i = 0; i < PMU_MAX_CORE_TYPES; i++)
        free(rates->types[i]);
    *rates = (struct pmu_rates){0};
}

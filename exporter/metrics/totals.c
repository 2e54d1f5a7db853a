#include "exporter/metrics/totals.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static void fill_with_none(double *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        values[i] = NAN;
}

/* Makes `index` valid in an array of pointers, to which `array` points; new places are NULL. */
static bool reach(void *array, int *count, int index)
{
    if (index < *count)
        return true;
    void *old, *grown;
    int larger = MAX(index + 1, 2 * *count);
    memcpy(&old, array, sizeof(old));
    grown = realloc(old, larger * sizeof(void *));
    if (!grown)
        return false;
    memset((void **)grown + *count, 0, (larger - *count) * sizeof(void *));
    memcpy(array, &grown, sizeof(grown));
    *count = larger;
    return true;
}

static void withhold_cpu(const struct totals *totals, struct cpu_totals *account)
{
    for (int i = 0; i < totals->n_counters; i++)
        account->totals[i].gap = (struct gap){0};
    account->latency_gap = (struct gap){0};
    for (int slot = 0; slot < WINDOW; slot++) {
        fill_with_none(account->deltas[slot], totals->n_counters);
        fill_with_none(account->coverage[slot], PMU_COLLECTORS);
    }
}

static struct cpu_totals *open_account(struct totals *totals, const struct pmu_cpu *cpu)
{
    if (!reach(&totals->cpus, &totals->n_cpus, cpu->id) ||
        !reach(&totals->nodes, &totals->n_nodes, cpu->node))
        return NULL;
    if (!totals->nodes[cpu->node])
        totals->nodes[cpu->node] = calloc(1, sizeof(struct node_totals));
    if (!totals->nodes[cpu->node])
        return NULL;
    if (totals->cpus[cpu->id])
        return totals->cpus[cpu->id];

    size_t count = totals->n_counters;
    struct cpu_totals *account =
        calloc(1, sizeof(*account) + count * (sizeof(struct total) + WINDOW * sizeof(double)));
    if (!account)
        return NULL;
    for (int slot = 0; slot < WINDOW; slot++)
        account->deltas[slot] = (double *)(account->totals + count) + slot * count;
    withhold_cpu(totals, account);
    return totals->cpus[cpu->id] = account;
}

/* A gauge may outlast a missed interval, but not a counter that is known to be gone. */
static void note_delta(double *const window[WINDOW], int slot, int counter, struct pmu_value value)
{
    window[slot][counter] = value.state == PMU_ESTIMATE ? value.operand : NAN;
    for (int other = 0; value.state == PMU_ABSENT && other < WINDOW; other++)
        window[other][counter] = NAN;
}

static void add_samples(struct totals *totals, struct cpu_totals *account,
                        const struct pmu_cpu_reading *reading)
{
    account->samples[SAMPLES_LATENCY] += (double)reading->samples[PMU_LOAD_LATENCY];
    account->lost_samples[SAMPLES_LATENCY] += (double)reading->lost_samples[PMU_LOAD_LATENCY];
    for (int id = 0; id < PMU_SAMPLERS; id++)
        account->lost_samples[SAMPLES_HOTSPOTS] += (double)reading->lost_samples[id];

    double fill = gap_note(&account->latency_gap, reading->latency_scale, reading->span_ns);
    if (reading->latency_scale.state != PMU_ESTIMATE)
        return;
    struct node_totals *node = totals->nodes[reading->cpu->node];
    pmu_latency_merge(&node->latency, reading->latency, reading->latency_scale.delta * fill);
    pmu_latency_merge(&node->recent[totals->slot], reading->latency, reading->latency_scale.delta);
}

void totals_add_cpu(struct totals *totals, const struct pmu_cpu_reading *reading)
{
    struct cpu_totals *account = open_account(totals, reading->cpu);
    if (!account)
        return;
    account->seen = true;
    account->cpu = *reading->cpu;
    if (strcmp(account->core_type, reading->core_type) != 0)
        snprintf(account->core_type, sizeof(account->core_type), "%s", reading->core_type);
    for (int i = 0; i < totals->n_counters; i++) {
        total_add(&account->totals[i], reading->counters[i], reading->span_ns);
        note_delta(account->deltas, totals->slot, i, reading->counters[i]);
    }
    /* The sum of slots is then unknown, which is not the same as on a CPU without that category. */
    if (reading->counters[COUNTER_SMT_CONTENTION].state == PMU_MISSED)
        account->deltas[totals->slot][COUNTER_RETIRING] = NAN;
    for (int collector = 0; collector < PMU_COLLECTORS; collector++)
        for (int slot = 0; slot < WINDOW; slot++)
            if (slot == totals->slot || isnan(reading->coverage[collector]))
                account->coverage[slot][collector] = reading->coverage[collector];
    add_samples(totals, account, reading);
}

static void book_socket(struct totals *totals, struct socket_totals *account,
                        const struct pmu_socket_reading *reading)
{
    double *const window[WINDOW] = {account->deltas[0], account->deltas[1], account->deltas[2]};
    for (int i = 0; i < SOCKET_COUNTERS; i++) {
        total_add(&account->totals[i], reading->counters[i], reading->span_ns);
        note_delta(window, totals->slot, i, reading->counters[i]);
    }
}

void totals_add_socket(struct totals *totals, const struct pmu_socket_reading *reading)
{
    int index = 0;
    while (index < totals->n_sockets && totals->sockets[index] &&
           totals->sockets[index]->socket != reading->socket)
        index++;
    if (!reach(&totals->sockets, &totals->n_sockets, index))
        return;
    struct socket_totals *account = totals->sockets[index];
    if (!account) {
        account = totals->sockets[index] = calloc(1, sizeof(*account));
        if (!account)
            return;
        account->socket = reading->socket;
        account->node = reading->node;
        book_socket(totals, account, &(struct pmu_socket_reading){.span_ns = 1});
    }
    /* A socket with several nodes stays so while those of some are offline. */
    account->node = account->node == reading->node ? account->node : -1;
    account->seen = true;
    book_socket(totals, account, reading);
}

void totals_end_interval(struct totals *totals, int64_t span_ns)
{
    totals->seconds[totals->slot] = (double)span_ns / NS_PER_SECOND;
    for (int i = 0; i < totals->n_cpus; i++) {
        struct cpu_totals *account = totals->cpus[i];
        if (!account)
            continue;
        if (!account->seen)
            withhold_cpu(totals, account);
        account->present = account->seen;
        account->seen = false;
    }
    for (int i = 0; i < totals->n_sockets && totals->sockets[i]; i++) {
        if (!totals->sockets[i]->seen)
            book_socket(totals, totals->sockets[i], &(struct pmu_socket_reading){.span_ns = 1});
        totals->sockets[i]->seen = false;
    }
}

void totals_begin_interval(struct totals *totals)
{
    totals->slot = (totals->slot + 1) % WINDOW;
    for (int i = 0; i < totals->n_nodes; i++)
        if (totals->nodes[i])
            totals->nodes[i]->recent[totals->slot] = (struct pmu_latency){0};
}

void totals_free(struct totals *totals)
{
    for (int i = 0; i < totals->n_cpus; i++)
        free(totals->cpus[i]);
    for (int i = 0; i < totals->n_nodes; i++)
        free(totals->nodes[i]);
    for (int i = 0; i < totals->n_sockets; i++)
        free(totals->sockets[i]);
    free(totals->cpus);
    free(totals->nodes);
    free(totals->sockets);
}

#include "pmu/cgroups/account.h"

#include <math.h>
#include <stdlib.h>

#include "pmu/base/buffer.h"

void pmu_series_begin_interval(struct pmu_cgroup_series *series)
{
    struct pmu_cgroup_interval *latest = series->intervals;
    memmove(latest + 1, latest, (PMU_CGROUP_INTERVALS - 1) * sizeof(*latest));
    *latest = (struct pmu_cgroup_interval){0};
    for (int i = 0; i < CGROUP_COUNTERS; i++)
        latest->operands[i] = NAN;
}

bool pmu_account_open(struct pmu_account *account, const char *path)
{
    account->series = calloc(1, sizeof(*account->series));
    if (!account->series)
        return false;
    struct buffer id = {0};
    buffer_utf8(&id, path);
    account->series->id = buffer_take(&id);
    if (!account->series->id) {
        pmu_account_free(account);
        return false;
    }
    for (int i = 0; i < PMU_CGROUP_INTERVALS; i++)
        pmu_series_begin_interval(account->series);
    return true;
}

void pmu_account_free(struct pmu_account *account)
{
    if (!account->series)
        return;
    free(account->series->id);
    free(account->series);
    account->series = NULL;
}

static void add_amounts(struct pmu_cgroup_amounts *to, const struct pmu_cgroup_amounts *more)
{
    to->cpu_ns += more->cpu_ns;
    for (int i = 0; i < CGROUP_COUNTERS; i++)
        to->counts[i] += more->counts[i];
}

static void add_interval(struct pmu_cgroup_interval *to, const struct pmu_cgroup_interval *more)
{
    add_amounts(&to->added, &more->added);
    for (int i = 0; more->ns > 0 && i < CGROUP_COUNTERS; i++) {
        to->coverage[i] += (more->coverage[i] - to->coverage[i]) * more->ns / (to->ns + more->ns);
        if (!isnan(more->operands[i]))
            to->operands[i] = more->operands[i] + (isnan(to->operands[i]) ? 0 : to->operands[i]);
    }
    to->ns += more->ns;
}

void pmu_account_book(struct pmu_account *account, struct pmu_cgroup_series *other, bool may_wait)
{
    add_amounts(&account->held, &account->now.added);
    account->holds = may_wait;
    if (may_wait)
        return;
    struct pmu_cgroup_series *series = account->series ?: other;
    add_amounts(&series->totals, &account->held);
    account->held = (struct pmu_cgroup_amounts){0};
    add_interval(series->intervals, &account->now);
    if (account->series)
        memcpy(series->intervals->deviations, account->now.deviations,
               sizeof(account->now.deviations));
    for (int i = 0; i < CGROUP_COUNTERS; i++)
        series->known[i] |= account->known[i] || series == other;
}

#include "pmu/monitor/budget.h"

#include <math.h>

#include "pmu/machine/kernel.h"

/* Together these stay under 5% of any five seconds. */
static const double whole_share = 0.04, most_credit_ns = 20e6;

/* Steady turns are planned to take this much of their share, so that they seldom have to wait. */
static const double planned_part = 0.9;

void pmu_budget_start(struct pmu_budget *budget)
{
    budget->enabled = true;
    budget->share = fmax(budget->share, whole_share);
    budget->credit_ns = most_credit_ns;
    budget->at_ns = kernel_now_ns();
    budget->turns_cpu_ns = 0;
    pmu_budget_skip(budget);
}

int64_t pmu_budget_skip(struct pmu_budget *budget)
{
    int64_t before_ns = budget->cpu_ns;
    if (budget->enabled)
        budget->cpu_ns = kernel_thread_cpu_ns();
    return budget->cpu_ns - before_ns;
}

void pmu_budget_charge(struct pmu_budget *budget)
{
    if (!budget->enabled)
        return;
    int64_t now_ns = kernel_now_ns();
    double spent_ns = (double)pmu_budget_skip(budget);
    double credit_ns = budget->credit_ns + budget->share * (double)(now_ns - budget->at_ns);
    /* Turns by the clock don't wait, so their debt is forgiven. */
    budget->credit_ns = fmax(fmin(credit_ns - spent_ns, most_credit_ns), -most_credit_ns);
    budget->at_ns = now_ns;
    budget->turns_cpu_ns += spent_ns;
}

bool pmu_budget_is_short(const struct pmu_budget *budget)
{
    return budget->enabled && budget->credit_ns < most_credit_ns / 8;
}

int64_t pmu_budget_ready_ns(const struct pmu_budget *budget)
{
    if (budget->credit_ns >= 0)
        return 0;
    return budget->at_ns - (int64_t)(budget->credit_ns / budget->share);
}

void pmu_budget_end_interval(struct pmu_budget *budget, double turns, double other_share,
                             double least_rate)
{
    /* With fewer, waking each second would be taken for their cost. */
    const double fewest_turns = 10;
    if (turns >= fewest_turns)
        budget->turn_cost_ns = budget->turns_cpu_ns / turns;
    budget->turns_cpu_ns = 0;
    double least_share = budget->turn_cost_ns * least_rate / planned_part;
    budget->share = fmax(whole_share - other_share, fmax(least_share, whole_share / 8));
}

double pmu_budget_spacing_ns(const struct pmu_budget *budget, double cores)
{
    return budget->enabled ? cores * budget->turn_cost_ns / (planned_part * budget->share) : 0;
}

/* Checks a machine's counters: runs programs of known behaviour on each type of core, measures them
 * as a client of the monitor, and holds the counts against the checks' ranges. */
#pragma once

#include "pmu/verify/checks.h"
#include "pmu/verify/run.h"

enum pmu_outcome { PMU_SKIPPED, PMU_PASS, PMU_FAIL, PMU_OUTCOMES };

/* One check on one type of core. */
struct pmu_result {
    const struct pmu_check *check;
    int type;
    char events[512]; /* The vendor's names of those behind the counter. */
    const struct pmu_caveat *caveat;
    bool may_lose_slots; /* To an SMT sibling that a guest can't see. */

    enum pmu_outcome outcome;
    struct pmu_problem why;    /* It was skipped, or the monitor withheld the counter. */
    double low, high;          /* `high` may be infinite. */
    double measured;           /* NAN if there is no value. */
    const struct pmu_run *run; /* The latest that it was evaluated on; NULL for none. */
    bool open;                 /* A further run may change the outcome. */
    bool only_withheld;        /* It failed with a value in its range. */
    int failures;
};

struct pmu_verified_type {
    struct pmu_core_type core;
    char catalog[64], core_type[64];
    bool ibs;                 /* It samples loads with that. */
    struct cpuset candidates; /* Its CPUs that this process may run on. */
    struct pmu_placement placement;
};

struct pmu_verification {
    struct pmu_host host;
    struct pmu_verified_type types[PMU_MAX_CORE_TYPES];
    struct pmu_result *results;
    struct pmu_run *runs;
    int n_types, n_results, n_runs;
    int outcomes[PMU_OUTCOMES];
    int64_t elapsed_ns;
};

/* Is shown the monitor of the first pass, which has one core of each type, before it counts. */
typedef void pmu_plan_visitor(void *context, const struct pmu_monitor *monitor);

/* `options` are the service's; their observer and interval aren't used. What can't be measured is
 * skipped, and is no error. Fails as pmu_monitor_new() does. Free the verification either way. */
int pmu_verify(const struct pmu_options *options, pmu_plan_visitor *visit, void *context,
               struct pmu_verification *out, int *bad_custom, struct error *err);
void pmu_verification_free(struct pmu_verification *verification);

static inline bool pmu_verification_passed(const struct pmu_verification *verification)
{
    return verification->outcomes[PMU_PASS] && !verification->outcomes[PMU_FAIL];
}

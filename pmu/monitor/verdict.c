#include "pmu/monitor/verdict.h"

const struct pmu_problem pmu_starved = {
    PMU_STARVED,
    {"its events get no time on the counters",
     "stop the profiler or agent that holds them; with --slice=0, lengthen --interval"}};

const struct pmu_problem pmu_implausible = {
    PMU_IMPLAUSIBLE,
    {"the counters run, but count next to nothing on a busy CPU",
     "in a guest, the virtual PMU may be broken or filter these events: update the hypervisor, or "
     "choose another instance type; otherwise check the catalog's codes"}};

const struct pmu_problem pmu_undefined = {
    PMU_IMPLAUSIBLE,
    {"a formula keeps dividing by zero, as some of its events count nothing",
     "in a guest, the hypervisor may filter them; otherwise check the catalog's codes"}};

const struct pmu_problem pmu_paused = {
    PMU_PAUSED, {"the counters were given up on SIGUSR1", "send SIGUSR2 to take them back"}};

const struct pmu_problem pmu_sibling_missing = {
    PMU_UNSUPPORTED,
    {"it describes a whole core on this CPU, and an SMT sibling isn't measured",
     "choose whole cores with --cpus and --exclude-cpus"}};

const struct pmu_problem pmu_reopened = {
    PMU_ERROR,
    {"the counters stopped answering, as they do when a CPU has been offline",
     "none is needed: they are being opened again"}};

void pmu_verdict_note(struct pmu_verdict *verdict, int place, bool counting,
                      const struct pmu_problem *problem)
{
    verdict->any_counting |= counting;
    verdict->places++;
    if (!problem || !problem->reason)
        return;
    /* What may pass matters more than what the machine lacks. */
    if (!verdict->problem ||
        (verdict->problem->reason == PMU_UNSUPPORTED && problem->reason > PMU_UNSUPPORTED)) {
        verdict->problem = problem;
        verdict->n_affected = 0;
    }
    if (problem->reason != verdict->problem->reason)
        return;
    if (verdict->n_affected < (int)COUNT_OF(verdict->affected))
        verdict->affected[verdict->n_affected] = place;
    verdict->n_affected++;
}

void pmu_verdict_finish(const struct pmu_verdict *verdict, const char *place_kind, bool name_places,
                        struct pmu_health *out)
{
    out->up = verdict->any_counting;
    out->problem.reason = PMU_FINE;
    if (!verdict->problem)
        return;
    out->problem = *verdict->problem;
    if (verdict->n_affected == verdict->places)
        return;
    if (!name_places) {
        error_prefix(&out->problem.error, 0, "some %ss", place_kind);
        return;
    }

    int listed = MIN(verdict->n_affected, (int)COUNT_OF(verdict->affected));
    AUTO(buffer_free) struct buffer places = {0};
    for (int i = 0; i < listed; i++)
        buffer_printf(&places, "%s%d", i ? "," : "", verdict->affected[i]);
    if (listed < verdict->n_affected)
        buffer_printf(&places, " and %d more", verdict->n_affected - listed);
    error_prefix(&out->problem.error, 0, "%s%s %s", place_kind, listed > 1 ? "s" : "",
                 buffer_text(&places));
}

#include "pmu/monitor/health.h"

const struct pmu_problem pmu_starved = {
    PMU_STARVED,
    {"its events get no time on the counters", "stop the profiler or agent that holds them"},
    PMU_SETTING_INTERVAL};

const struct pmu_problem pmu_displaced = {
    PMU_STARVED,
    {"another program's pinned events take the counters whenever it runs",
     "stop that program; on a KVM host, turn off the guests' virtual PMU, or leave out their CPUs"},
    PMU_SETTING_CPUS};

const struct pmu_problem pmu_unbacked = {
    PMU_STARVED,
    {"some counters have stopped advancing, as they do when a hypervisor's host takes them",
     "none is needed: the events are being put in smaller groups"}};

const struct pmu_problem pmu_stopped = {
    PMU_STOPPED,
    {"the exporter didn't run for a while, and nothing is estimated for that time",
     "if nobody stopped or froze it, give it a higher CPU limit or priority"}};

const struct pmu_problem pmu_no_samples = {
    PMU_UNSUPPORTED,
    {"the counters' overflow interrupts don't arrive, so nothing is sampled",
     "in a guest, update the hypervisor or choose another instance type"}};

const struct pmu_problem pmu_implausible = {
    PMU_IMPLAUSIBLE,
    {"the counters run, but count next to nothing on a busy CPU",
     "in a guest, the virtual PMU may be broken or filter these events: update the hypervisor, or "
     "choose another instance type; otherwise check the catalog's codes"}};

const struct pmu_problem pmu_undefined = {
    PMU_IMPLAUSIBLE,
    {"a formula keeps dividing by zero, as some of its events count nothing",
     "in a guest, the hypervisor may filter them; otherwise check the catalog's codes"}};

const struct pmu_problem pmu_too_idle = {
    PMU_IMPLAUSIBLE,
    {"so little ran there that a formula has nothing to divide by",
     "none is needed: the figure comes with the next work"}};

const struct pmu_problem pmu_sibling_missing = {
    PMU_UNSUPPORTED,
    {"it describes a whole core on this CPU, and an SMT sibling isn't measured",
     "choose whole cores"},
    PMU_SETTING_CPUS};

const struct pmu_problem pmu_reopened = {
    PMU_ERROR,
    {"the counters stopped answering, as they do when a CPU has been offline",
     "none is needed: they are being opened again"}};

void pmu_health_sum_add(struct pmu_health_sum *sum, int place, bool counting,
                        const struct pmu_problem *problem)
{
    sum->any_counting |= counting;
    sum->places++;
    if (!problem || !problem->reason)
        return;
    /* What may pass matters more than what the machine lacks. */
    if (!sum->problem ||
        (sum->problem->reason == PMU_UNSUPPORTED && pmu_reason_may_pass(problem->reason))) {
        sum->problem = problem;
        sum->n_affected = 0;
    }
    if (problem->reason != sum->problem->reason)
        return;
    if (sum->n_affected < (int)COUNT_OF(sum->affected))
        sum->affected[sum->n_affected] = place;
    sum->n_affected++;
}

void pmu_health_sum_finish(const struct pmu_health_sum *sum, const char *place_kind,
                           bool name_places, struct pmu_health *out)
{
    out->up = sum->any_counting;
    out->problem.reason = PMU_FINE;
    if (!sum->problem)
        return;
    out->problem = *sum->problem;
    if (sum->n_affected == sum->places)
        return;
    if (!name_places) {
        error_prefix(&out->problem.error, 0, "some %ss", place_kind);
        return;
    }

    int listed = MIN(sum->n_affected, (int)COUNT_OF(sum->affected));
    AUTO(buffer_free) struct buffer places = {0};
    for (int i = 0; i < listed; i++)
        buffer_printf(&places, "%s%d", i ? "," : "", sum->affected[i]);
    if (listed < sum->n_affected)
        buffer_printf(&places, " and %d more", sum->n_affected - listed);
    error_prefix(&out->problem.error, 0, "%s%s %s", place_kind, listed > 1 ? "s" : "",
                 buffer_text(&places));
}

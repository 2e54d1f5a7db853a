#include "exporter/format/verification.h"

#include <math.h>

#include "exporter/health_log.h"

const char *outcome_name(enum pmu_outcome outcome)
{
    static const char *const names[PMU_OUTCOMES] = {
        [PMU_SKIPPED] = "skipped", [PMU_PASS] = "pass", [PMU_FAIL] = "fail"};
    return names[outcome];
}

void describe_range(const struct pmu_result *result, char *text, size_t size)
{
    if (isinf(result->high))
        snprintf(text, size, "%.2g or more", result->low);
    else
        snprintf(text, size, result->low < 1 ? "%.2g to %.3g" : "%.3g to %.3g", result->low,
                 result->high);
}

static void explain_failure(const struct pmu_result *result, struct error *out)
{
    const struct pmu_check *check = result->check;
    char range[32], finding[400];
    describe_range(result, range, sizeof(range));
    if (isnan(result->measured) || result->only_withheld)
        snprintf(finding, sizeof(finding), "is withheld: %s", result->why.error.text);
    else if (check->measure == SLOTS_PER_CYCLE)
        snprintf(finding, sizeof(finding),
                 "and the other categories add up to %.3g of the usual slots, not %s",
                 result->measured, range);
    else
        snprintf(finding, sizeof(finding), "reads %.3g %s, not %s", result->measured,
                 pmu_measure_units[check->measure], range);
    error_set(out, 0, NULL, "in %s on CPU %d, %s (from %.200s) %s",
              pmu_programs[check->program].name, result->run->placement.cpu.id,
              pmu_check_counter_name(check), result->events, finding);
}

void advise_on_failure(const struct pmu_verification *verification, uint32_t collectors,
                       struct error *out)
{
    const char *suspect = "update the kernel and microcode, and stop VTune or LIKWID";
    if (verification->host.may_be_guest)
        suspect = "in a guest, ask whether the hypervisor filters events";
    AUTO(buffer_free) struct buffer flags = {0};
    for (int i = 0; i < PMU_COLLECTORS; i++)
        if (collectors & PMU_BIT(i))
            buffer_printf(&flags, " --no-collector.%s", pmu_collector_name(i));
    error_remedy(
        out, "%s; if it still fails, report the output of verify --format=json, and serve with%s",
        suspect, buffer_text(&flags));
}

struct error explain_result(const struct pmu_verification *verification,
                            const struct pmu_result *result)
{
    struct pmu_problem why = result->why;
    health_name_flags(&why);
    if (result->outcome != PMU_FAIL)
        return why.error;

    explain_failure(result, &why.error);
    advise_on_failure(verification, PMU_BIT(pmu_check_collector(result->check)), &why.error);
    return why.error;
}

#include "exporter/health_log.h"

#include "exporter/log.h"

void health_name_flags(struct pmu_problem *problem)
{
    static const char *const endings[] = {
        [PMU_NO_SETTING] = "",
        [PMU_SETTING_CPUS] = " with --cpus and --exclude-cpus",
        [PMU_SETTING_CATALOG] = " in a --catalog file",
        [PMU_SETTING_INTERVAL] = "; with --slice=0, lengthen --interval",
        [PMU_SETTING_SLICE] = ": leave out --slice=0",
        [PMU_SETTING_SPE] = " with --latency.spe",
    };
    char *remedy = problem->error.remedy;
    strncat(remedy, endings[problem->setting], sizeof(problem->error.remedy) - strlen(remedy) - 1);
}

uint32_t health_alike(const struct pmu_health *health, int first, uint32_t collectors,
                      struct buffer *names)
{
    const struct pmu_problem *problem = &health[first].problem;
    uint32_t alike = 0;
    for (int i = first; i < PMU_COLLECTORS; i++) {
        if (!(collectors & PMU_BIT(i)) || health[i].up != health[first].up ||
            health[i].problem.reason != problem->reason ||
            (problem->reason && strcmp(health[i].problem.error.text, problem->error.text) != 0))
            continue;
        buffer_printf(names, "%s%s", alike ? ", " : "", pmu_collector_name(i));
        alike |= PMU_BIT(i);
    }
    return alike;
}

static bool has_changed(const struct pmu_health *before, const struct pmu_health *now)
{
    if (before->problem.reason != now->problem.reason)
        return true;
    return now->problem.reason && before->up != now->up;
}

void health_log_changes(uint32_t collectors, const struct pmu_health *before,
                        const struct pmu_health *now)
{
    const struct pmu_health fine = {.up = true};
    for (int i = 0; i < PMU_COLLECTORS; i++)
        if (!has_changed(before ? &before[i] : &fine, &now[i]))
            collectors &= ~PMU_BIT(i);

    for (int i = 0; i < PMU_COLLECTORS; i++) {
        if (!(collectors & PMU_BIT(i)))
            continue;
        const struct pmu_problem *problem = &now[i].problem;
        AUTO(buffer_free) struct buffer line = {0};
        collectors &= ~health_alike(now, i, collectors, &line);
        if (!problem->reason) {
            log_message(LOG_LEVEL_INFO, "%s: counting again", buffer_text(&line));
            continue;
        }
        buffer_printf(&line, ": %s (%s)", now[i].up ? "counting in part" : "down",
                      pmu_reason_name(problem->reason));
        log_error(LOG_LEVEL_WARN, buffer_text(&line), &problem->error);
    }
}

#include "pmu/monitor/backing_check.h"

#include "pmu/count/backing.h"

/* One is on the first suspect, so that a loss on all CPUs is known before any is reported. The
 * other goes round, so that rare events on that one can't hide a loss elsewhere. */
enum { TRIALS_AN_INTERVAL = 2 };

void pmu_backing_begin_interval(struct pmu_core_type_plan *type)
{
    if (type->backing.trials < TRIALS_AN_INTERVAL)
        type->backing.cpu = -1;
    type->backing.trials = 0;
}

void pmu_check_backing(struct pmu_core *core)
{
    struct pmu_core_type_plan *type = core->type;
    array_foreach (cpu, core->cpus, core->n_cpus) {
        bool is_first = !type->backing.trials;
        bool is_next =
            type->backing.trials < TRIALS_AN_INTERVAL && cpu->place.id > type->backing.cpu;
        if (!cpu->tallies.fell_silent || type->backing.lacking || !(is_first || is_next))
            continue;
        cpu->tallies.fell_silent = false;
        struct pmu_request request = type->request;
        request.cpu = cpu->place.id;
        pmu_core_switch_off(core, (struct pmu_turn_end){PMU_NEVER});
        type->backing.lacking =
            pmu_backed_counters(&request, pmu_plan_width(&type->plan, type->model));
        type->backing.trials++;
        if (!is_first || type->backing.lacking)
            type->backing.cpu = request.cpu;
    }
}

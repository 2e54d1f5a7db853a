/* What can be asked of, and done with, a finished plan. */
#include <stdlib.h>
#include <time.h>

#include "pmu/count/plan.h"
#include "pmu/count/silence.h"

/* Most hits in L3 take less, and a line from another core takes more. */
enum { SLOW_LOAD_CYCLES = 64 };

void pmu_plan_free(struct pmu_plan *plan)
{
    free(plan->groups);
    free(plan->failures);
    *plan = (struct pmu_plan){0};
}

/* A guest's sysfs lists much that its kernel refuses. Returns whether the plan met more of that. */
static bool withdraw_refused_events(struct pmu_model *model, const struct pmu_plan *plan)
{
    bool any = false;
    for (int i = 0; i < model->idle_event; i++) {
        struct pmu_event *event = &model->events[i];
        int failure = plan->failures[i];
        if (failure && pmu_open_reason(failure) == PMU_UNSUPPORTED && !event->status &&
            !event->refusal) {
            event->refusal = failure;
            any = true;
        }
    }
    return any;
}

int pmu_plan_around_refusals(struct pmu_model *model, const struct pmu_request *request,
                             struct pmu_plan *plan, struct error *err)
{
    int rc;
    do {
        pmu_plan_free(plan);
        rc = pmu_model_compile(model, err) ?: pmu_plan_make(request, plan, err);
    } while (!rc && withdraw_refused_events(model, plan));
    return rc;
}

static bool explain(const struct pmu_model *model, int index, int failure, struct pmu_problem *why)
{
    const struct pmu_event *event = &model->events[index];
    if (!why)
        return false;
    if (event->silenced_by) {
        pmu_silence_explain(model, event->silenced_by, why);
        return false;
    }
    if (!event->status) {
        pmu_open_problem(model->target.paths, failure, event->name, why);
        return false;
    }
    struct pmu_code code;
    *why = (struct pmu_problem){event->status == -ENODEV ? PMU_NO_PMU : PMU_UNSUPPORTED};
    error_system(&why->error, -event->status, NULL, "cannot read sysfs"); /* If it encodes now. */
    pmu_model_encode(model, index, &code, &why->error);
    if (why->reason != PMU_NO_PMU)
        error_prefix(&why->error, 0, "cannot count %s", event->name);
    return false;
}

void pmu_uncatalogued_problem(const struct pmu_model *model, struct pmu_problem *why)
{
    if (!model->target.device) {
        *why = (struct pmu_problem){PMU_NO_PMU};
        pmu_no_core_pmu(&why->error);
        return;
    }
    *why = (struct pmu_problem){PMU_UNSUPPORTED, .setting = PMU_SETTING_CATALOG};
    error_set(&why->error, 0, "if the CPU has such events, describe them",
              "the catalog %s has no events for it", model->name);
}

static bool not_in_catalog(const struct pmu_model *model, struct pmu_problem *why)
{
    if (why)
        pmu_uncatalogued_problem(model, why);
    return false;
}

int pmu_plan_culprit(const struct pmu_plan *plan, const struct pmu_model *model,
                     const struct pmu_formula *formula)
{
    int culprit = -1;
    array_foreach (event, formula->events, formula->n_events) {
        if (model->events[*event].silenced_by)
            return *event;
        if (culprit < 0 && plan->failures[*event])
            culprit = *event;
    }
    return culprit;
}

bool pmu_plan_counts(const struct pmu_plan *plan, const struct pmu_model *model, int counter,
                     struct pmu_problem *why)
{
    const struct pmu_formula *formula = model->counters[counter].formula;
    if (!formula)
        return not_in_catalog(model, why);
    int culprit = pmu_plan_culprit(plan, model, formula);
    return culprit < 0 || explain(model, culprit, plan->failures[culprit], why);
}

/* Which term or flag the kernel refused is of no use to an operator. */
static void explain_no_latency(const struct pmu_model *model, struct pmu_problem *why)
{
    const struct pmu_model_sampler *sampler = &model->samplers[PMU_LOAD_LATENCY];
    bool is_guest = model->platform == PMU_GUEST;
    error_set(&why->error, 0,
              is_guest
                  ? "hypervisors seldom pass it on: use a bare-metal instance, or go by the "
                    "stall causes and the hotspots event time"
                  : "boot a kernel that is newer than the CPU; if it is, see what `dmesg` says "
                    "of Performance Events",
              "cannot count %s: this %s has no %s for loads", model->events[sampler->event].name,
              is_guest ? "guest" : "kernel",
              sampler->spe   ? "SPE"
              : sampler->ibs ? "IBS"
                             : "PEBS");
}

enum pmu_sampler_id pmu_plan_supplier(const struct pmu_plan *plan, const struct pmu_model *model,
                                      enum pmu_sampler_id source)
{
    if (source == PMU_CONTENTION && model->samplers[PMU_LOAD_LATENCY].spe)
        return PMU_LOAD_LATENCY;
    if (source != PMU_L3_MISSES || model->samplers[source].event >= 0 ||
        !model->samplers[PMU_LOAD_LATENCY].ibs)
        return source;
    return plan->sampler_failures[PMU_CONTENTION] ? PMU_LOAD_LATENCY : PMU_CONTENTION;
}

/* Contention is found among timed loads, so their obstacle is its own. */
static bool explain_no_contention(const struct pmu_plan *plan, const struct pmu_model *model,
                                  struct pmu_problem *why)
{
    int event = model->samplers[PMU_CONTENTION].event;
    if (!why || !pmu_plan_samples(plan, model, PMU_LOAD_LATENCY, why))
        return false;
    if (event >= 0)
        return explain(model, event, plan->sampler_failures[PMU_CONTENTION], why);
    *why = (struct pmu_problem){PMU_UNSUPPORTED};
    error_set(&why->error, 0, "it takes Zen 4 or later; load_latency by data shows what waits",
              "this CPU's IBS can't tell a line that another core has changed from one in L3");
    return false;
}

bool pmu_plan_samples(const struct pmu_plan *plan, const struct pmu_model *model,
                      enum pmu_sampler_id sampler, struct pmu_problem *why)
{
    sampler = pmu_plan_supplier(plan, model, sampler);
    int event = model->samplers[sampler].event, failure = plan->sampler_failures[sampler];
    if (sampler == PMU_CONTENTION && failure)
        return explain_no_contention(plan, model, why);
    if (event < 0 || (failure && !model->target.device))
        return not_in_catalog(model, why);
    if (sampler == PMU_LOAD_LATENCY && plan->latency_refusal) {
        if (why)
            *why = *plan->latency_refusal;
        return false;
    }
    if (!failure)
        return true;
    explain(model, event, failure, why);
    if (why && why->reason == PMU_UNSUPPORTED && sampler == PMU_LOAD_LATENCY &&
        !model->events[event].file)
        explain_no_latency(model, why);
    return false;
}

int pmu_plan_count(const struct pmu_plan *plan, enum pmu_role role)
{
    int count = 0;
    for (int i = 0; i < plan->n_groups; i++)
        count += plan->groups[i].role == role;
    return count;
}

int pmu_plan_width(const struct pmu_plan *plan, const struct pmu_model *model)
{
    int width = 0;
    array_foreach (group, plan->groups, plan->n_groups) {
        int general = 0;
        for (int i = 0; group->role == PMU_ROTATING && i < group->size; i++)
            general += !model->events[group->events[i]].fixed;
        width = MAX(width, general);
    }
    return width;
}

bool pmu_plan_needs_turns(const struct pmu_plan *plan)
{
    int counting = pmu_plan_count(plan, PMU_ROTATING) ?: pmu_plan_count(plan, PMU_SLOTS) > 0;
    return counting + pmu_plan_count(plan, PMU_SAMPLING) > 1 || (counting && plan->by_cgroup);
}

uint64_t pmu_sample_type(const struct pmu_request *request, enum pmu_sampler_id sampler)
{
    uint64_t type = PERF_SAMPLE_PERIOD;
    if (pmu_sample_sources[sampler].has_latency)
        type |= PERF_SAMPLE_WEIGHT | PERF_SAMPLE_DATA_SRC;
    if (request->detailed_samples)
        type |= PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
    if (request->detailed_samples && pmu_sample_sources[sampler].has_data)
        type |= PERF_SAMPLE_ADDR | PERF_SAMPLE_PHYS_ADDR;
    return request->sample_cgroups ? type | PERF_SAMPLE_CGROUP : type;
}

/* Its threshold is of the total, which is never less than the latency. The bits are those of
 * pa_enable and min_latency. */
static void make_spe(const struct pmu_request *request, const struct pmu_plan_group *planned,
                     struct perf_event_attr *attr)
{
    attr->sample_period = planned->period;
    attr->config |= planned->is_physical ? PMU_BIT(1) : 0;
    attr->config2 = MIN(request->latency_threshold + 1, 0xfff);
}

static void make_sampling(const struct pmu_request *request, const struct pmu_plan_group *planned,
                          struct perf_event_attr *attrs)
{
    struct perf_event_attr *attr = &attrs[planned->sampled];
    bool on_core = request->model->events[planned->events[planned->sampled]].code.on_core;
    bool ibs = request->model->samplers[PMU_LOAD_LATENCY].ibs;
    attr->sample_period = planned->period; /* A frequency would keep nohz_full CPUs ticking. */
    attr->sample_type = pmu_sample_type(request, planned->sampler);
    attr->precise_ip = planned->precise;
    /* Linux 6.0 to 6.6 would leave PEBS on in a KVM guest, which crashes the guest. IBS refuses the
     * bit, and AMD's driver passes precise core events on to IBS. */
    if (planned->precise)
        attr->exclude_guest = on_core && !ibs;
    /* Nobody waits on the ring. With 0, PEBS collects samples without an interrupt until its group
     * is switched off. That holds them back from the period's control, and adds work to every
     * context switch meanwhile, so it is only for a group whose turns we end. */
    attr->wakeup_events = planned->quantum ? 0 : INT32_MAX;
    if (pmu_sample_sources[planned->sampler].has_latency && !ibs)
        attr->config1 =
            planned->sampler == PMU_CONTENTION ? SLOW_LOAD_CYCLES : request->latency_threshold;
}

/* Arm's driver in Linux 6.1 refuses a generic event that names its PMU. The CPU implies that. */
static bool drop_pmu_types(struct perf_event_attr *attrs, int count)
{
    bool dropped = false;
    array_foreach (attr, attrs, count) {
        if (attr->type != PERF_TYPE_HARDWARE && attr->type != PERF_TYPE_HW_CACHE)
            continue;
        dropped |= attr->config > UINT32_MAX;
        attr->config &= UINT32_MAX;
    }
    return dropped;
}

static void add_trace_members(const struct pmu_request *request, struct perf_event_attr *attrs)
{
    attrs[PMU_TRACE_SWITCHES] = (struct perf_event_attr){.type = PERF_TYPE_SOFTWARE,
                                                         .config = request->switch_event,
                                                         .sample_period = 1,
                                                         .sample_type = PMU_TRACE_FIELDS};
    attrs[PMU_TRACE_STOPWATCH] =
        (struct perf_event_attr){.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CPU_CLOCK};
}

void pmu_plan_set_clock(const struct pmu_request *request, struct perf_event_attr *attr)
{
    attr->use_clockid = request->detailed_samples;
    attr->clockid = request->detailed_samples ? CLOCK_MONOTONIC : 0;
}

static int open_size(const struct pmu_plan_group *planned)
{
    return planned->size + (planned->traced ? PMU_TRACE_MEMBERS : 0);
}

int pmu_plan_open(const struct pmu_request *request, const struct pmu_plan_group *planned, int cpu,
                  struct pmu_group **out, int *culprit)
{
    struct perf_event_attr attrs[PMU_GROUP_MAX] = {0};
    for (int i = 0; i < planned->size; i++) {
        const struct pmu_code *code = &request->model->events[planned->events[i]].code;
        attrs[i] = pmu_code_attr(code);
        attrs[i].inherit = request->inherited;
        attrs[i].exclude_guest = request->exclude_guests && code->on_core;
    }
    if (planned->traced)
        add_trace_members(request, attrs + planned->size);
    int size = open_size(planned);
    for (int i = 0; i < size; i++)
        pmu_plan_set_clock(request, &attrs[i]);
    if (planned->quantum && pmu_may_overflow(request, cpu)) {
        attrs[planned->pacer].sample_period = planned->quantum;
        attrs[planned->pacer].wakeup_events = 1;
        attrs[planned->pacer].sample_type = request->by_cgroup ? PMU_SIGHTING_FIELDS : 0;
    }
    if (planned->role == PMU_SPE)
        make_spe(request, planned, attrs);
    else if (planned->role == PMU_IBS || pmu_may_sample(request, planned, cpu))
        make_sampling(request, planned, attrs);
    attrs->enable_on_exec = planned->starts_at_exec;
    attrs->pinned = request->pinned && planned->role != PMU_ALWAYS_ON;
    int rc = pmu_group_open(attrs, size, request->pid, cpu, out, culprit);
    if (rc == -ENOENT && cpu >= 0 && drop_pmu_types(attrs, planned->size))
        rc = pmu_group_open(attrs, size, request->pid, cpu, out, culprit);
    *culprit = MIN(*culprit, planned->size - 1);
    return rc;
}

static bool may_pass(int failure)
{
    return failure && pmu_open_reason(failure) != PMU_UNSUPPORTED;
}

int pmu_plan_passing_failures(const struct pmu_plan *plan, const struct pmu_model *model)
{
    int count = 0;
    for (int i = 0; i < model->n_events; i++)
        count += may_pass(plan->failures[i]);
    for (int id = 0; id < PMU_SAMPLERS; id++)
        count += may_pass(plan->sampler_failures[id]);
    return count;
}

int pmu_plan_descriptors(const struct pmu_plan *plan)
{
    int count = 0;
    for (int i = 0; i < plan->n_groups; i++)
        count += open_size(&plan->groups[i]);
    return count;
}

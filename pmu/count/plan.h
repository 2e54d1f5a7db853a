/* Which events go in which group. It is found by trial, because a group can open and never run:
 * the kernel checks it against an empty PMU, but the watchdog and others hold counters. */
#pragma once

#include "pmu/catalog/model.h"
#include "pmu/count/group.h"
#include "pmu/count/problem.h"

enum pmu_role {
    PMU_ALWAYS_ON, /* It needs none of the core's counters, and never pauses. */
    PMU_SLOTS,     /* It has counters of its own (Intel's slots), and runs beside rotating ones. */
    PMU_IBS,       /* It samples with hardware of its own, and pauses only for rests. */
    PMU_SPE,       /* The same, and no rest would let anyone else have it. */
    PMU_PACER,     /* The pacer alone, for some rests. */
    PMU_ROTATING,  /* It takes turns. */
    PMU_SAMPLING,  /* It samples, in a turn with no other group. */
};

static inline bool pmu_takes_turns(enum pmu_role role)
{
    return role == PMU_ROTATING || role == PMU_SAMPLING;
}

static inline bool pmu_runs_beside_turns(enum pmu_role role)
{
    return role == PMU_SLOTS || role == PMU_IBS;
}

/* A traced group is read at cgroup switches. The stopwatch is read last. */
enum pmu_trace_member { PMU_TRACE_SWITCHES, PMU_TRACE_STOPWATCH, PMU_TRACE_MEMBERS };

#define PMU_TRACE_FIELDS                                                                           \
    (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TIME | PERF_SAMPLE_READ | PERF_SAMPLE_CGROUP)

/* Of a record that only says which cgroup is running. */
#define PMU_SIGHTING_FIELDS (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TIME | PERF_SAMPLE_CGROUP)

struct pmu_plan_group {
    enum pmu_role role;
    int size, events[PMU_GROUP_MAX];
    int pacer;        /* The member that measures busy time, or -1. */
    bool core_wide;   /* It is scaled by the busy time of all SMT siblings. */
    int refusals;     /* Trials of further members that failed. */
    uint64_t quantum; /* Unless 0, the pacer overflows after that many counts. */
    bool starts_at_exec;
    bool traced; /* It is opened with the members of pmu_trace_member after its own. */

    int sampler; /* A pmu_sampler_id, or -1. */
    int sampled; /* The member that it is about. */
    int precise;
    bool is_physical; /* SPE records physical addresses, which takes CAP_PERFMON. */
    uint64_t period;
};

/* Adds an event, unless the group has it. False if there is no room. */
bool pmu_plan_group_join(struct pmu_plan_group *group, int event);

struct pmu_request {
    const struct pmu_model *model;
    const bool *counters; /* Whether each of the model's counters is wanted. */
    pid_t pid;            /* With `cpu`, as for perf_event_open(). */
    int cpu;
    bool kernel_turns; /* Siblings then run different groups at the same time. */
    bool overflows_hide_nmis;
    int interruptible_cpu; /* Where to try what overflows; -1 if only PMU_NMI_CPU is measured. */

    uint32_t samplers;     /* A bit for each sample source that is wanted. */
    bool detailed_samples; /* With instruction pointer, process and time. */
    bool sample_cgroups, exclude_guests;
    unsigned latency_threshold;
    const struct pmu_problem *spe_refusal; /* NULL if nothing speaks against SPE. */

    int free_counters; /* Unless 0, no trial can tell, and a census has found this many. */
    bool inherited;    /* By the threads and the children that `pid` starts. */
    bool pinned;       /* Its groups on the core outrank all that take turns. */

    bool by_cgroup;        /* The cgroups' formulas are wanted too, and groups will be traced. */
    uint64_t switch_event; /* The software event at which they are read. */
};

/* The NMIs of a BMC, a watchdog or a hypervisor, which ask for a crash dump, go to this CPU. */
enum { PMU_NMI_CPU = 0 };

/* Whether counters may interrupt that CPU. Where not, a group only counts. */
static inline bool pmu_may_overflow(const struct pmu_request *request, int cpu)
{
    return !request->overflows_hide_nmis || cpu != PMU_NMI_CPU;
}

static inline bool pmu_may_sample(const struct pmu_request *request,
                                  const struct pmu_plan_group *planned, int cpu)
{
    return planned->sampler >= 0 && pmu_may_overflow(request, cpu);
}

/* IBS can only sample, so where it may not it isn't opened. */
static inline bool pmu_plan_spares(const struct pmu_request *request,
                                   const struct pmu_plan_group *planned, int cpu)
{
    return planned->role == PMU_IBS && !pmu_may_overflow(request, cpu);
}

struct pmu_plan {
    /* The first group is always on and has two members or more, so it shows when its CPU has been
     * offline. Only if nothing at all can be opened is there none. */
    struct pmu_plan_group *groups;
    int n_groups;
    int *failures; /* For each of the model's events 0, or the -errno of its trial. */
    int sampler_failures[PMU_SAMPLERS];
    const struct pmu_problem *latency_refusal; /* Says more than its failure, unless NULL. */
    bool by_cgroup;                            /* A trace's budget is refilled between turns. */
    bool kernel_turns;
    int instructions; /* That event, if the rotating groups have it after their pacer; else -1. */
    int filter_turn;  /* The group in whose turns IBS is filtered; -1 for none. */
    int backed;       /* See pmu_backed_counters(). */
};

/* Whether a group is on beside the one whose turn it is; that is -1 if none has it. */
static inline bool pmu_plan_runs_beside(const struct pmu_plan *plan, int turn, int group)
{
    const struct pmu_plan_group *planned = &plan->groups[group];
    if (turn < 0 || plan->groups[turn].role == PMU_PACER)
        return false;
    /* A CPU has one IBS unit. */
    if (planned->role == PMU_IBS)
        return (planned->sampler == PMU_CONTENTION) == (turn == plan->filter_turn);
    return planned->role == PMU_SLOTS && plan->groups[turn].role == PMU_ROTATING;
}

/* No other group of ours may be on that CPU's core meanwhile. An event that doesn't run is no
 * error, but a failure in the plan. */
int pmu_plan_make(const struct pmu_request *request, struct pmu_plan *out, struct error *err);

/* The same, but withdraws from the request's model what the kernel refuses, so that formulas fall
 * back. Start from an empty or an earlier plan. */
int pmu_plan_around_refusals(struct pmu_model *model, const struct pmu_request *request,
                             struct pmu_plan *plan, struct error *err);
void pmu_plan_free(struct pmu_plan *plan);

/* The event for want of which a formula isn't counted, or -1. */
int pmu_plan_culprit(const struct pmu_plan *plan, const struct pmu_model *model,
                     const struct pmu_formula *formula);

/* Whether every event of a counter is in the plan. If not, `why` (which may be NULL) says why. */
bool pmu_plan_counts(const struct pmu_plan *plan, const struct pmu_model *model, int counter,
                     struct pmu_problem *why);
bool pmu_plan_samples(const struct pmu_plan *plan, const struct pmu_model *model,
                      enum pmu_sampler_id sampler, struct pmu_problem *why);

/* The sampler that supplies a source's samples: its own, or one of IBS or SPE. */
enum pmu_sampler_id pmu_plan_supplier(const struct pmu_plan *plan, const struct pmu_model *model,
                                      enum pmu_sampler_id source);

/* Why there is nothing to count where the model has no events. */
void pmu_uncatalogued_problem(const struct pmu_model *model, struct pmu_problem *why);

int pmu_plan_count(const struct pmu_plan *plan, enum pmu_role role);

/* The most events without a fixed counter that one of its counting groups has. */
int pmu_plan_width(const struct pmu_plan *plan, const struct pmu_model *model);

/* Whether its groups can't all be on all the time. */
bool pmu_plan_needs_turns(const struct pmu_plan *plan);

/* Opens a planned group on `cpu`, as pmu_group_open() does. */
int pmu_plan_open(const struct pmu_request *request, const struct pmu_plan_group *planned, int cpu,
                  struct pmu_group **out, int *culprit);

/* Events that share a group or a ring must have one clock. */
void pmu_plan_set_clock(const struct pmu_request *request, struct perf_event_attr *attr);

uint64_t pmu_sample_type(const struct pmu_request *request, enum pmu_sampler_id sampler);

/* Failures that may pass, unlike an event that the machine lacks. */
int pmu_plan_passing_failures(const struct pmu_plan *plan, const struct pmu_model *model);

int pmu_plan_descriptors(const struct pmu_plan *plan); /* Per CPU. */

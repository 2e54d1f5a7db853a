/* What a client asks of the monitor, and what it is told. */
#pragma once

#include "pmu/count/plan.h"
#include "pmu/sample/sampler.h"
#include "pmu/tracing/runs.h"
#include "pmu/uncore/uncore.h"

/* After this many intervals without an estimate, a counter's series is withheld. */
enum { PMU_LONGEST_GAP = 3 };

/* One CPU in one interval. Valid during the call that it is passed to. */
struct pmu_cpu_reading {
    const struct pmu_cpu *cpu;
    const char *core_type;
    int64_t span_ns;
    const struct pmu_value *counters;  /* CPU_COUNTERS, then the custom events. */
    double work;                       /* About its cycles; 0 if no event measures that. */
    double coverage[PMU_COLLECTORS];   /* NAN where nothing is counted. */
    const struct pmu_latency *latency; /* NULL if it isn't sampled. */
    struct pmu_value latency_scale;    /* What to multiply `latency` by. */
    uint64_t samples[PMU_SAMPLERS], lost_samples[PMU_SAMPLERS];
    const double *events; /* What the formulas were given, by the model's event; NAN for none. */
    double busy_seconds;  /* According to the scheduler; NAN if that wasn't read. */
};

/* Each interval ends with the readings, then on_interval(). */
struct pmu_observer {
    void *context;
    void (*on_cpu)(void *context, const struct pmu_cpu_reading *reading);
    void (*on_socket)(void *context, const struct pmu_socket_reading *reading);
    void (*on_interval)(void *context, int64_t end_ns, int64_t length_ns);
    void (*on_change)(void *context, const char *news); /* The machine or the plan has changed. */
    pmu_sample_sink *on_sample; /* Gets the samples that a client asked for. */
};

/* What it points to must outlive the monitor. */
struct pmu_options {
    struct pmu_paths paths;
    const struct pmu_catalog *catalog;
    struct cpuset cpus;        /* Each is measured while it is online. */
    struct cpuset spared_cpus; /* Not even a socket's counters are read on these. */
    bool exclude_guests;
    bool for_command; /* The plan is for a task and its children, and not for CPUs. */
    uint32_t collectors;
    uint32_t samplers; /* Sources whose samples the observer wants, beyond the collectors'. */
    const char *const *custom_specs;
    int n_custom;

    int64_t interval_ns, slice_ns; /* A slice of 0 leaves the turns to the kernel. */
    bool slice_may_grow;           /* Until the work takes at most 5% of one CPU. */
    bool keeps_plan; /* Whatever others take. Only a guest's events then fall silent. */
    bool allows_spe;
    unsigned latency_threshold;
    double memory_peak;      /* See struct pmu_uncore_site. */
    double sample_rate;      /* A second, on each CPU. */
    double node_sample_rate; /* Unless 0, a node's CPUs share that many for the latency. */
    bool hide_cpus;          /* Problems don't name CPUs: some problems show only on a busy one. */

    size_t descriptors; /* The most that it and its clients may hold. */
    size_t (*client_descriptors)(enum pmu_collector collector, int n_cpus);
    size_t (*limit_for)(size_t descriptors); /* The process's limit that would leave that many. */
    struct pmu_observer observer;
    struct pmu_cgroup_observer cgroup_observer;
};

/* How one type of core is counted. */
struct pmu_core_type_view {
    const struct pmu_core_type *core;
    const struct pmu_model *model;
    const struct pmu_plan *plan;
    const char *core_type;
    uint32_t collectors; /* Those that were planned for. */
    int turns;           /* In a round; 0 if we give none. */
    const struct pmu_traced_events *traced;
    const struct pmu_request *request; /* That the plan was made for. */
};

/* `up` if any CPU counts anything of it. The problem says what is missing, if anything. */
struct pmu_health {
    bool up;
    struct pmu_problem problem;
};

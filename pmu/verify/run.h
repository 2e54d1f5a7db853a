/* One program, counted for one interval of a monitor. Programs follow each other under the same
 * monitor, because planning takes seconds while another process has counters open. An interval is
 * kept only if the program ran for half an interval before it, which warms the caches and replaces
 * the rates that the monitor remembers. */
#pragma once

#include "pmu/monitor/monitor.h"
#include "pmu/sample/sharing.h"
#include "pmu/verify/placement.h"
#include "pmu/verify/worker.h"

enum { PMU_RUN_MAX_EVENTS = 128 };

struct pmu_run {
    enum pmu_program_id program;
    int type; /* The index of its type of core. */
    struct pmu_placement placement;
    size_t bytes;
    int64_t began_ns;      /* Since the verification did. */
    struct error obstacle; /* If it has a text, nothing was measured. */

    double ns, steps, reference_ticks;
    double skew;          /* By which share the times of the counts and of the steps differ. */
    double cpu_share;     /* Of the time, for which the program ran; the lower of two threads. */
    double sibling_share; /* For which the other CPUs of its core were busy. */
    double other_cpus;    /* How many CPUs besides its own were busy. */
    double share_on_node;
    int turns;

    /* NAN for what wasn't counted, which the collector's problem explains. */
    double counters[CPU_COUNTERS], socket_counters[SOCKET_COUNTERS];
    bool withheld[CPU_COUNTERS]; /* As implausible. `counters` has its formula's value anyway. */
    bool absent[CPU_COUNTERS];   /* The monitor left it out, rather than missing its turn. */
    double coverage[PMU_COLLECTORS];
    struct pmu_problem problems[PMU_COLLECTORS];
    double latency_samples, mean_latency; /* For IBS, about how many of its samples were loads. */
    double contention_samples, samples_at_counters;
    struct pmu_offset_use uses[PMU_CACHE_LINE_BYTES]; /* Of the program's first line. */

    struct pmu_run_event {
        char name[80];
        double count;
    } events[PMU_RUN_MAX_EVENTS];
    int n_events;
};

/* The fields after `worker` are run.c's. */
struct pmu_runner {
    const struct pmu_options *options; /* The service's. */
    int64_t interval_ns;
    struct pmu_worker *worker;

    struct pmu_monitor *monitor; /* NULL while it is closed. */
    bool started;
    struct pmu_run *run; /* NULL once it has been counted. */
    int64_t warm_ns;     /* From when on an interval may begin that is kept. */
    bool keeping;
    struct pmu_progress progress; /* When the kept interval began. */
    struct pmu_busy_times busy;
};

/* Plans and opens a monitor of those CPUs, in place of any earlier one. Fails as pmu_monitor_new()
 * does. The runner must not move while it is open. */
int pmu_runner_open(struct pmu_runner *runner, const struct cpuset *cpus, int *bad_custom,
                    struct error *err);

/* The same for a program whose loads are sampled densely. */
int pmu_runner_open_sampling(struct pmu_runner *runner, const struct pmu_run *run, bool ibs,
                             struct error *err);
void pmu_runner_close(struct pmu_runner *runner); /* Accepts a closed one. */

/* The type of core that the open monitor takes a CPU for; false if it doesn't measure it. */
bool pmu_runner_core_type(const struct pmu_runner *runner, int cpu, struct pmu_core_type_view *out);

/* Fills in a run whose program, placement and bytes are set. Filling its memory may take until
 * `deadline_ns`, and counting then takes at most pmu_runner_longest_ns(). */
void pmu_runner_measure(struct pmu_runner *runner, struct pmu_run *run, int64_t deadline_ns);

static inline int64_t pmu_runner_longest_ns(const struct pmu_runner *runner)
{
    return 5 * runner->interval_ns / 2;
}

/* One sampling event on one CPU: its ring, and the period that holds its rate of interrupts. */
#pragma once

#include "pmu/sample/aux_ring.h"
#include "pmu/sample/spe.h"

typedef void pmu_sample_sink(void *context, enum pmu_sampler_id id, int cpu,
                             const struct pmu_sample *sample);

/* A round's samples may all come in one turn. The ring has room for those of this many seconds, and
 * a longer round gets no more. */
enum { PMU_RING_SECONDS = 5, PMU_LARGEST_RING = 256 << 10 };

/* A second. With fewer, a ring's time would hold too few to correct the period by. */
enum { PMU_LEAST_SAMPLE_RATE = 2 };

/* The same for all CPUs of a type. */
struct pmu_sampler_setup {
    enum pmu_sampler_id id;
    const struct pmu_model_sampler *model;
    uint64_t sample_type, first_period;
    size_t ring_bytes;
    double rate; /* Samples a second, averaged over the time it is off too. */
    unsigned latency_threshold;
    bool exclude_guests;
    bool gives_l3_misses, gives_contention; /* Besides its own event. */
    double duty;                            /* The share of the work that it is meant to see. */
    struct pmu_ibs_evidence *ibs_evidence;  /* All CPUs add to it. */
    const struct pmu_spe_dialect *spe_dialect;
    pmu_sample_sink *sink; /* May be NULL. */
    void *context;
};

struct pmu_sampler {
    const struct pmu_sampler_setup *setup;
    int fd, cpu;
    int node; /* The CPU's, which the caller sets. */
    struct pmu_ring ring;
    struct pmu_aux_ring aux; /* Of SPE. */
    uint64_t period;
    double rate;    /* At first the setup's. The caller may lower it. */
    bool throttled; /* Since the caller last cleared this. */
    double scale;   /* The sink gets periods times this, so that they stand for all of the time. */
    struct {
        int64_t start_ns;
        double events, taken, lost;
    } window; /* Since the period was last adapted. */

    /* Since it was last cleared. */
    uint64_t taken, lost;
    double reported_periods, set_periods;
    struct pmu_latency latency;
};

/* The period at which a busy CPU gives `rate` samples a second, if it is on `duty` of the time. */
uint64_t pmu_first_period(const struct pmu_model_sampler *model, double rate, double duty);

/* Sets `ring_bytes`, and lowers a rate whose records the largest ring couldn't hold. */
void pmu_sampler_size_ring(struct pmu_sampler_setup *setup);
size_t pmu_sampler_locked_size(const struct pmu_sampler_setup *setup);

/* `fd` stays the caller's. Returns 0, PMU_RING_REFUSED or another -errno. */
int pmu_sampler_new(const struct pmu_sampler_setup *setup, int fd, int cpu,
                    struct pmu_sampler **out);
void pmu_sampler_free(struct pmu_sampler *sampler); /* Accepts NULL. */

/* For SPE this interrupts the CPU, and leaves the event on. */
void pmu_sampler_drain(struct pmu_sampler *sampler);

/* What to multiply `latency` by, for the samples that came late or were lost. */
double pmu_sampler_correction(const struct pmu_sampler *sampler);
void pmu_sampler_clear(struct pmu_sampler *sampler);

/* Corrects the period. For an event that takes turns, call it only at the end of a round. */
void pmu_sampler_adapt(struct pmu_sampler *sampler, int64_t now_ns);

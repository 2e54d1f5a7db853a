#include "pmu/sample/sampler.h"

#include <math.h>
#include <stdlib.h>

#include "pmu/base/macros.h"
#include "pmu/machine/kernel.h"
#include "pmu/sample/sharing.h"

/* An idle CPU's period falls no further than this below the first, which bounds the burst of
 * interrupts when it gets busy. Haswell refuses periods below 32. */
enum { MAX_BURST = 32, MIN_PERIOD = 48, MIN_SAMPLES = 8 };

/* SPE doesn't say how many records a full ring has cost. So a burst is held to what fits in the
 * second until the next drain, on a CPU with that many times the usual loads. At the usual rate, a
 * ring of those seconds allows a burst of 8. Graviton's records have that size. */
static const double spe_most_loads = 2.5;
enum { SPE_RING_SECONDS = 20, SPE_RECORD_BYTES = 64 };

static uint64_t valid_period(const struct pmu_model_sampler *model, double period)
{
    uint64_t whole = (uint64_t)fmin(fmax(period, MIN_PERIOD), INT32_MAX);
    /* An odd period is less likely to fall in step with a loop. */
    uint64_t step = model->period_step;
    return step > 1 ? (whole + step - 1) / step * step : whole | 1;
}

uint64_t pmu_first_period(const struct pmu_model_sampler *model, double rate, double duty)
{
    return valid_period(model, model->per_second * duty / rate);
}

void pmu_sampler_size_ring(struct pmu_sampler_setup *setup)
{
    double words = 1 + __builtin_popcountll(setup->sample_type);
    double bytes = PMU_RING_SECONDS * words * sizeof(uint64_t);
    if (setup->model->spe) {
        bytes = SPE_RING_SECONDS * SPE_RECORD_BYTES;
        setup->rate = fmin(setup->rate, PMU_LARGEST_RING / spe_most_loads / SPE_RECORD_BYTES);
    }
    setup->ring_bytes = (size_t)fmin(bytes * setup->rate, PMU_LARGEST_RING);
}

size_t pmu_sampler_locked_size(const struct pmu_sampler_setup *setup)
{
    if (setup->model->spe)
        return pmu_ring_locked_size(0) + pmu_aux_ring_locked_size(setup->ring_bytes);
    return pmu_ring_locked_size(setup->ring_bytes);
}

int pmu_sampler_new(const struct pmu_sampler_setup *setup, int fd, int cpu,
                    struct pmu_sampler **out)
{
    struct pmu_sampler *sampler = malloc(sizeof(*sampler));
    if (!sampler)
        return -ENOMEM;
    *sampler = (struct pmu_sampler){setup,
                                    fd,
                                    cpu,
                                    .period = setup->first_period,
                                    .rate = setup->rate,
                                    .scale = setup->duty > 0 ? 1 / setup->duty : 1,
                                    .window.start_ns = kernel_now_ns()};
    int rc = pmu_ring_map(&sampler->ring, fd, setup->model->spe ? 0 : setup->ring_bytes);
    if (!rc && setup->model->spe)
        rc = pmu_aux_ring_map(&sampler->aux, &sampler->ring, fd, setup->ring_bytes);
    if (rc < 0)
        pmu_sampler_free(sampler);
    else
        *out = sampler;
    return rc == -EPERM ? PMU_RING_REFUSED : rc;
}

void pmu_sampler_free(struct pmu_sampler *sampler)
{
    if (!sampler)
        return;
    pmu_aux_ring_unmap(&sampler->aux);
    pmu_ring_unmap(&sampler->ring);
    free(sampler);
}

static void pass_on(const struct pmu_sampler *sampler, enum pmu_sampler_id id,
                    struct pmu_sample sample)
{
    const struct pmu_sampler_setup *setup = sampler->setup;
    sample.period = (uint64_t)llround((double)sample.period * sampler->scale);
    if (setup->sink)
        setup->sink(setup->context, id, sampler->cpu, &sample);
}

static void classify(const struct pmu_sampler_setup *setup, struct pmu_sample *sample)
{
    bool ibs = setup->model->ibs;
    enum pmu_hitm of_pebs = setup->model->hitm_is_forward ? HITM_IS_FORWARDED : HITM_IS_MODIFIED;
    if (ibs && setup->ibs_evidence)
        pmu_ibs_evidence_add(setup->ibs_evidence, sample);
    sample->source = pmu_load_source(sample->data_source, ibs ? HITM_OF_IBS : of_pebs);
    sample->sign = pmu_sharing_sign(sample, ibs, setup->id == PMU_CONTENTION);
}

static void take_access(struct pmu_sampler *sampler, struct pmu_sample *sample)
{
    const struct pmu_sampler_setup *setup = sampler->setup;
    bool ibs = setup->model->ibs, is_filtered = setup->id == PMU_CONTENTION;
    if (sample->sign && (is_filtered || setup->gives_contention))
        pass_on(sampler, PMU_CONTENTION, *sample);
    /* IBS tags other operations too. */
    if (!sample->weight || (ibs && !pmu_ibs_timed_load(sample)))
        return;
    if (setup->gives_l3_misses && pmu_source_is_beyond_l3(sample->source))
        pass_on(sampler, PMU_L3_MISSES, *sample);
    /* IBS has no threshold, and SPE's is of more than the latency. */
    if (is_filtered || ((ibs || setup->model->spe) && sample->weight <= setup->latency_threshold))
        return;
    pass_on(sampler, setup->id, *sample);
    /* A late sample reports many periods, but is still one load. So it counts as one period, and
     * pmu_sampler_correction() spreads the rest over all of them. */
    sample->period = sampler->period;
    pmu_latency_add(&sampler->latency, sample);
}

static void count_lost(struct pmu_sampler *sampler, uint64_t lost)
{
    sampler->lost += lost;
    sampler->window.lost += (double)lost;
}

static void count_taken(struct pmu_sampler *sampler, const struct pmu_sample *sample)
{
    sampler->taken++;
    sampler->window.taken++;
    sampler->window.events += (double)sample->period;
    sampler->reported_periods += (double)sample->period;
    sampler->set_periods += (double)sampler->period;
}

static void take_record(void *context, const struct perf_event_header *record)
{
    struct pmu_sampler *sampler = context;
    const struct pmu_sampler_setup *setup = sampler->setup;
    struct pmu_sample sample;
    sampler->throttled |= record->type == PERF_RECORD_THROTTLE;
    count_lost(sampler, pmu_record_lost(record));
    if (record->type != PERF_RECORD_SAMPLE ||
        !pmu_sample_parse(record, setup->sample_type, &sample))
        return;
    count_taken(sampler, &sample);
    if (sample.in_guest && setup->exclude_guests) /* IBS can't leave guests out by itself. */
        return;
    if (pmu_sample_sources[setup->id].has_latency) {
        classify(setup, &sample);
        take_access(sampler, &sample);
    } else {
        pass_on(sampler, setup->id, sample);
    }
}

/* A full ring counts as one lost sample. The event is off from then on, which its coverage shows.
 */
static void take_spe_records(void *context, const uint8_t *bytes, size_t size, uint64_t flags)
{
    struct pmu_sampler *sampler = context;
    struct pmu_spe_clock clock = {kernel_now_ns()};
    clock.ticks = kernel_timer_ticks(&clock.hertz);
    struct pmu_spe_record record;
    for (size_t length; (length = pmu_spe_decode(bytes, size, &record)); bytes += length) {
        size -= length;
        bool is_damaged = !size && flags & PERF_AUX_FLAG_PARTIAL;
        struct pmu_sample sample;
        if (is_damaged ||
            !pmu_spe_sample(&record, sampler->setup->spe_dialect, sampler->node, clock, &sample))
            continue;
        sample.period = sampler->period;
        count_taken(sampler, &sample);
        take_access(sampler, &sample);
    }
    while (size && !bytes[size - 1]) /* Padding. */
        size--;
    count_lost(sampler, size || flags & (PERF_AUX_FLAG_TRUNCATED | PERF_AUX_FLAG_PARTIAL));
}

void pmu_sampler_drain(struct pmu_sampler *sampler)
{
    if (sampler->aux.bytes)
        pmu_aux_ring_drain(&sampler->aux, &sampler->ring, sampler->fd, take_spe_records, sampler);
    else
        pmu_ring_drain(&sampler->ring, take_record, sampler);
}

double pmu_sampler_correction(const struct pmu_sampler *sampler)
{
    if (!sampler->taken)
        return 1;
    return sampler->reported_periods / sampler->set_periods *
           (1 + (double)sampler->lost / (double)sampler->taken);
}

void pmu_sampler_clear(struct pmu_sampler *sampler)
{
    sampler->taken = sampler->lost = 0;
    sampler->reported_periods = sampler->set_periods = 0;
    sampler->latency = (struct pmu_latency){0};
}

void pmu_sampler_adapt(struct pmu_sampler *sampler, int64_t now_ns)
{
    const struct pmu_sampler_setup *setup = sampler->setup;
    double seconds = (double)(now_ns - sampler->window.start_ns) / NS_PER_SECOND;
    double taken = sampler->window.taken, wanted = fmin(seconds, PMU_RING_SECONDS) * sampler->rate;
    if ((seconds < 0.5 || wanted < MIN_SAMPLES) && taken < sampler->rate + MIN_SAMPLES)
        return;

    double now = (double)sampler->period;
    double events = taken ? sampler->window.events * (1 + sampler->window.lost / taken) : 0;
    double burst = MAX_BURST;
    if (setup->model->spe)
        burst = (double)setup->ring_bytes / SPE_RECORD_BYTES / spe_most_loads / setup->rate;
    double least = fmax(now / 4, (double)setup->first_period / burst);
    uint64_t period = valid_period(setup->model, fmax(events / fmax(wanted, 1), least));
    sampler->window = (typeof(sampler->window)){now_ns};
    /* A change interrupts the CPU, so a small one isn't worth it. */
    if (fabs((double)period / now - 1) > 0.2 &&
        !kernel_perf_ioctl(sampler->fd, PERF_EVENT_IOC_PERIOD, &period))
        sampler->period = period;
}

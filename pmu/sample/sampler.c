#include "pmu/sample/sampler.h"

#include <math.h>
#include <stdlib.h>

#include "pmu/base/macros.h"
#include "pmu/machine/kernel.h"
#include "pmu/sample/sharing.h"

/* An idle CPU's period falls no further than this below the first, which bounds the burst of
 * interrupts when it gets busy. Haswell refuses periods below 32. */
enum { MAX_BURST = 32, MIN_PERIOD = 48, MIN_SAMPLES = 8 };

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

size_t pmu_sampler_ring_bytes(uint64_t sample_type, double rate)
{
    double words = PMU_RING_SECONDS * rate * (1 + __builtin_popcountll(sample_type));
    return (size_t)fmin(words * sizeof(uint64_t), PMU_LARGEST_RING);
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
    int rc = pmu_ring_map(&sampler->ring, fd, setup->ring_bytes);
    if (rc < 0)
        free(sampler);
    else
        *out = sampler;
    return rc == -EPERM ? PMU_RING_REFUSED : rc;
}

void pmu_sampler_free(struct pmu_sampler *sampler)
{
    if (sampler)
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

static void take_access(struct pmu_sampler *sampler, struct pmu_sample *sample)
{
    const struct pmu_sampler_setup *setup = sampler->setup;
    bool ibs = setup->model->ibs, is_filtered = setup->id == PMU_CONTENTION;
    enum pmu_hitm of_pebs = setup->model->hitm_is_forward ? HITM_IS_FORWARDED : HITM_IS_MODIFIED;
    enum pmu_hitm hitm = ibs ? HITM_OF_IBS : of_pebs;
    if (ibs && setup->ibs_evidence)
        pmu_ibs_evidence_add(setup->ibs_evidence, sample);
    sample->source = pmu_load_source(sample->data_source, hitm);
    sample->sign = pmu_sharing_sign(sample, ibs, is_filtered);
    if (sample->sign && (is_filtered || setup->gives_contention))
        pass_on(sampler, PMU_CONTENTION, *sample);
    /* IBS tags other operations too, and has no threshold of its own. */
    if (!sample->weight || (ibs && !pmu_ibs_timed_load(sample)))
        return;
    if (setup->gives_l3_misses && pmu_source_is_beyond_l3(sample->source))
        pass_on(sampler, PMU_L3_MISSES, *sample);
    if (is_filtered || (ibs && sample->weight <= setup->latency_threshold))
        return;
    pass_on(sampler, setup->id, *sample);
    /* A late sample reports many periods, but is still one load. So it counts as one period, and
     * pmu_sampler_correction() spreads the rest over all of them. */
    sample->period = sampler->period;
    pmu_latency_add(&sampler->latency, sample, hitm);
}

static void take_record(void *context, const struct perf_event_header *record)
{
    struct pmu_sampler *sampler = context;
    const struct pmu_sampler_setup *setup = sampler->setup;
    struct pmu_sample sample;
    uint64_t lost = pmu_record_lost(record);
    sampler->throttled |= record->type == PERF_RECORD_THROTTLE;
    sampler->lost += lost;
    sampler->window.lost += (double)lost;
    if (record->type != PERF_RECORD_SAMPLE ||
        !pmu_sample_parse(record, setup->sample_type, &sample))
        return;
    sampler->taken++;
    sampler->window.taken++;
    sampler->window.events += (double)sample.period;
    sampler->reported_periods += (double)sample.period;
    sampler->set_periods += (double)sampler->period;

    if (sample.in_guest && setup->exclude_guests) /* IBS can't leave guests out by itself. */
        return;
    if (pmu_sample_sources[setup->id].has_latency)
        take_access(sampler, &sample);
    else
        pass_on(sampler, setup->id, sample);
}

void pmu_sampler_drain(struct pmu_sampler *sampler)
{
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
    double least = fmax(now / 4, (double)setup->first_period / MAX_BURST);
    uint64_t period = valid_period(setup->model, fmax(events / fmax(wanted, 1), least));
    sampler->window = (typeof(sampler->window)){now_ns};
    /* A change interrupts the CPU, so a small one isn't worth it. */
    if (fabs((double)period / now - 1) > 0.2 &&
        !kernel_perf_ioctl(sampler->fd, PERF_EVENT_IOC_PERIOD, &period))
        sampler->period = period;
}

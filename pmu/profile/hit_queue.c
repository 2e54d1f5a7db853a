#include "pmu/profile/hit_queue.h"

#include <stdlib.h>

#include "pmu/sample/sharing.h"

enum { MAX_BYTES = 2 << 20 };

/* Drops a hit or doubles its weight, with equal chance. */
static bool survives(struct pmu_hit_queue *queue, struct pmu_hit *hit,
                     struct pmu_sample_counts *counts)
{
    hit->weight *= 2;
    if (rand_r(&queue->random) > RAND_MAX / 2)
        return true;
    counts[hit->cpu].lost++;
    queue->lost[hit->event]++;
    return false;
}

static void halve(struct pmu_hit_queue *queue, struct pmu_sample_counts *counts)
{
    struct pmu_hit *hits = (struct pmu_hit *)queue->hits.data;
    size_t kept = 0;
    for (size_t i = 0; i < queue->hits.size / sizeof(*hits); i++)
        if (survives(queue, &hits[i], counts))
            hits[kept++] = hits[i];
    queue->hits.size = kept * sizeof(*hits);
    queue->halvings++;
}

struct pmu_hit pmu_hit_from(enum pmu_sampler_id event, int cpu, const struct pmu_sample *sample)
{
    const struct pmu_sample_source *source = &pmu_sample_sources[event];
    double weight = (double)(sample->period ?: 1) * source->weight_per_event;
    if (source->has_latency)
        weight *= sample->weight;
    return (struct pmu_hit){.time = (int64_t)sample->time,
                            .ip = sample->ip,
                            .cgroup = sample->cgroup,
                            .weight = weight,
                            .pid = sample->pid,
                            .tid = sample->tid,
                            .cpu = cpu,
                            .in_guest = sample->in_guest,
                            .lacks_process = sample->lacks_process,
                            .event = event,
                            .address = sample->address,
                            .physical_address = sample->physical_address,
                            .cycles = source->has_latency ? sample->weight : 0,
                            .source = source->has_latency ? sample->source : 0,
                            .sign = sample->sign,
                            .writes = pmu_sample_writes(sample)};
}

void pmu_hit_queue_add(struct pmu_hit_queue *queue, struct pmu_hit hit,
                       struct pmu_sample_counts *counts)
{
    pthread_mutex_lock(&queue->lock);
    if (queue->hits.size + sizeof(hit) >= MAX_BYTES)
        halve(queue, counts);
    bool is_kept = true;
    for (unsigned i = 0; is_kept && i < queue->halvings; i++)
        is_kept = survives(queue, &hit, counts);
    if (is_kept) {
        size_t n_hits = queue->hits.size / sizeof(hit) + 1;
        buffer_add(&queue->hits, &hit, sizeof(hit));
        if (queue->hits.failed) { /* A buffer that fails drops all it holds. */
            counts[hit.cpu].lost += n_hits;
            queue->lost[hit.event] += n_hits;
        }
    }
    pthread_mutex_unlock(&queue->lock);
}

struct buffer pmu_hit_queue_take(struct pmu_hit_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    struct buffer hits = queue->hits;
    queue->hits = (struct buffer){0};
    queue->halvings = 0;
    pthread_mutex_unlock(&queue->lock);
    return hits;
}

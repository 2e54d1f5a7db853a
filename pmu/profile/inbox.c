#include "pmu/profile/inbox.h"

#include <stdlib.h>

enum { MAX_BYTES = 2 << 20 };

static bool wins_toss(struct pmu_inbox *inbox, struct pmu_hit *hit,
                      struct pmu_sample_counts *tallies)
{
    hit->weight *= 2;
    if (rand_r(&inbox->random) > RAND_MAX / 2)
        return true;
    tallies[hit->cpu].lost++;
    return false;
}

static void halve(struct pmu_inbox *inbox, struct pmu_sample_counts *tallies)
{
    struct pmu_hit *hits = (struct pmu_hit *)inbox->hits.data;
    size_t kept = 0;
    for (size_t i = 0; i < inbox->hits.size / sizeof(*hits); i++)
        if (wins_toss(inbox, &hits[i], tallies))
            hits[kept++] = hits[i];
    inbox->hits.size = kept * sizeof(*hits);
    inbox->halvings++;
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
                            .cpu = cpu,
                            .event = event};
}

void pmu_inbox_add(struct pmu_inbox *inbox, struct pmu_hit hit, struct pmu_sample_counts *tallies)
{
    pthread_mutex_lock(&inbox->lock);
    if (inbox->hits.size + sizeof(hit) >= MAX_BYTES)
        halve(inbox, tallies);
    bool is_kept = true;
    for (unsigned i = 0; is_kept && i < inbox->halvings; i++)
        is_kept = wins_toss(inbox, &hit, tallies);
    if (is_kept) {
        size_t at_stake = inbox->hits.size / sizeof(hit) + 1;
        buffer_add(&inbox->hits, &hit, sizeof(hit));
        if (inbox->hits.failed)
            tallies[hit.cpu].lost += at_stake;
    }
    pthread_mutex_unlock(&inbox->lock);
}

struct buffer pmu_inbox_take(struct pmu_inbox *inbox)
{
    pthread_mutex_lock(&inbox->lock);
    struct buffer hits = inbox->hits;
    inbox->hits = (struct buffer){0};
    inbox->halvings = 0;
    pthread_mutex_unlock(&inbox->lock);
    return hits;
}

/* What was sampled on a node. */
#pragma once

#include "exporter/metrics/totals.h"

/* By kind of samples. NAN stands for no series. */
struct sample_counts {
    double taken[SAMPLE_KINDS], lost[SAMPLE_KINDS];
};

struct node_samples {
    struct pmu_latency latency, recent_latency; /* Since the start; over the window. */
    struct sample_counts totals, rates;
    struct sample_counts earlier[WINDOW]; /* The totals before each interval, the latest first. */
};

/* Sets `earlier` and `rates`. `previous` is the node's in the last snapshot, or NULL. */
void node_samples_follow(struct node_samples *samples, const struct node_samples *previous,
                         const struct totals *totals);

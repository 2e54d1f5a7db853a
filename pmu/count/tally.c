#include "pmu/count/tally.h"

#include <math.h>

/* A dense turn is this many times busier than the sparse ones. The strata are weighted apart while
 * half of that contrast is left. */
static const double dense_contrast = 1.3, least_contrast = 1.15;

/* Sums from an earlier interval are used only if the fresh turns' activity is off by this factor.
 * A larger one would leave out the jobs that all turns missed, and so bias the totals. */
static const double least_imbalance = 1.02;

/* A stratum's weight may be negative, but by no more than this share of the interval's work. */
static const double most_extrapolation = 0.5;

/* This much work, about 10 ms, is a job and not some more ticks. */
static const double least_job = 2.5e7;

/* After the activity has fallen by this factor, other programs run than before. */
static const double steep_fall = 6;

/* For how many intervals a job waits for a dense turn: before an earlier job's mix stands in, and
 * before it is given up if there is none. */
enum { SHORT_WAIT = 3, LONG_WAIT = 24 };

/* Differences between turns give the right variance for work that changes faster than the turns,
 * and three times too much for work that changes in rare steps. This is between the two. */
static const double difference_share = 2.0 / 3;

enum { SPARSE, DENSE, STRATA };

struct stratum {
    uint64_t interval; /* That of its latest turn; 0 for none. */
    struct pmu_span span;
    double work_squares;
    double *counts;

    /* The turn that later ones are compared with, and how many more will be. */
    struct pmu_span last_turn;
    double *last_counts;
    int comparisons_left;
};

struct pmu_tally {
    int size, turns_a_round;
    uint64_t interval, scatter_interval;
    struct stratum strata[STRATA];

    /* Sums of products of the differences in rate between turns: the lower triangle of a
     * matrix over the events and then time. Divided by `scatter_weight`, they are covariances. */
    double *scatter, scatter_weight;

    /* Intervals with jobs of unknown mix: their span, what was added for them, and the first. */
    struct pmu_span deferred;
    double *deferred_counts;
    uint64_t deferred_interval;
    uint64_t quiet_interval; /* The latest without a job, or with a steep fall. */
    double activities[2];    /* Of the last two intervals. */

    /* Of the latest estimates. */
    double *per_ns;         /* What each event counts with time, apart from work. */
    double unweighted_ns;   /* Time that the weights missed. */
    double variance_factor; /* From the variance of one turn's rate to theirs. */
    double room[];
};

static size_t scatter_size(size_t size)
{
    return (size + 1) * (size + 2) / 2;
}

struct pmu_tally *pmu_tally_new(struct arena *arena, int size, int turns_a_round)
{
    size_t doubles = (2 * STRATA + 2) * (size_t)size + scatter_size(size);
    struct pmu_tally *tally = arena_alloc(arena, 1, sizeof(*tally) + doubles * sizeof(double));
    if (!tally)
        return NULL;
    tally->size = size;
    tally->turns_a_round = turns_a_round;
    tally->interval = 1;
    double *room = tally->room;
    array_foreach (stratum, tally->strata, STRATA) {
        stratum->counts = room;
        stratum->last_counts = room + size;
        room = stratum->last_counts + size;
    }
    tally->per_ns = room;
    tally->deferred_counts = room + size;
    tally->scatter = tally->deferred_counts + size;
    return tally;
}

/* A pair of turns weighs the square of their harmonic mean of work, so a tiny turn can't dominate.
 */
static void add_scatter(struct pmu_tally *tally, const struct stratum *stratum,
                        const double *counts, struct pmu_span turn)
{
    struct pmu_span last = stratum->last_turn;
    if (turn.work <= 0 || last.work <= 0)
        return;
    if (tally->scatter_interval != tally->interval) {
        memset(tally->scatter, 0, scatter_size(tally->size) * sizeof(double));
        tally->scatter_weight = 0;
        tally->scatter_interval = tally->interval;
    }
    double mean = (turn.work + last.work) / 2, differences[PMU_GROUP_MAX + 1];
    for (int i = 0; i < tally->size; i++)
        differences[i] = (counts[i] * last.work - stratum->last_counts[i] * turn.work) / mean;
    differences[tally->size] = (turn.ns * last.work - last.ns * turn.work) / mean;
    double *product = tally->scatter, harmonic_mean = turn.work * last.work / mean;
    for (int i = 0; i <= tally->size; i++)
        for (int j = 0; j <= i; j++)
            *product++ += differences[i] * differences[j];
    tally->scatter_weight += 2 * harmonic_mean * harmonic_mean;
}

void pmu_tally_add(struct pmu_tally *tally, const double *counts, struct pmu_span turn, bool sparse)
{
    /* Otherwise a turn that is barely busier would replace what is known of the jobs. */
    sparse |= pmu_activity(turn) < dense_contrast * pmu_activity(tally->strata[SPARSE].span);
    struct stratum *stratum = &tally->strata[sparse ? SPARSE : DENSE];
    add_scatter(tally, stratum, counts, turn);
    if (stratum->interval != tally->interval) {
        stratum->interval = tally->interval;
        stratum->span = (struct pmu_span){0};
        stratum->work_squares = 0;
        memset(stratum->counts, 0, tally->size * sizeof(double));
    }
    pmu_span_add(&stratum->span, turn);
    stratum->work_squares += turn.work * turn.work;
    for (int i = 0; i < tally->size; i++)
        stratum->counts[i] += counts[i];
    if (--stratum->comparisons_left <= 0) {
        stratum->comparisons_left = tally->turns_a_round;
        stratum->last_turn = turn;
        memcpy(stratum->last_counts, counts, tally->size * sizeof(double));
    }
}

/* Finds what each event counts with time, if the strata differ enough to tell. */
static bool separate_time_from_work(struct pmu_tally *tally)
{
    const struct stratum *sparse = &tally->strata[SPARSE], *dense = &tally->strata[DENSE];
    bool differ =
        sparse->interval && pmu_activity(dense->span) > least_contrast * pmu_activity(sparse->span);
    double determinant = dense->span.work * sparse->span.ns - sparse->span.work * dense->span.ns;
    for (int i = 0; i < tally->size; i++) {
        double excess = dense->span.work * sparse->counts[i] - sparse->span.work * dense->counts[i];
        tally->per_ns[i] = differ ? excess / determinant : 0;
    }
    return differ;
}

static bool needs_both_strata(const struct pmu_tally *tally, struct pmu_span latest,
                              struct pmu_span interval)
{
    double seen = pmu_activity(latest), wanted = pmu_activity(interval);
    return tally->strata[SPARSE].interval == tally->strata[DENSE].interval ||
           MAX(seen, wanted) > least_imbalance * MIN(seen, wanted);
}

/* Solves for the weights that give the interval's work and its length. */
static void weigh_both_strata(const struct pmu_tally *tally, struct pmu_span interval,
                              double weights[STRATA])
{
    struct pmu_span sparse = tally->strata[SPARSE].span, dense = tally->strata[DENSE].span;
    double determinant = dense.work * sparse.ns - sparse.work * dense.ns;
    weights[SPARSE] = (dense.work * interval.ns - interval.work * dense.ns) / determinant;
    if (sparse.work > 0) {
        double all = interval.work / sparse.work;
        weights[SPARSE] = fmax(weights[SPARSE], -most_extrapolation * all);
        weights[SPARSE] = fmin(weights[SPARSE], (1 + most_extrapolation) * all);
    }
    weights[DENSE] = (interval.work - weights[SPARSE] * sparse.work) / dense.work;
}

static void weigh(struct pmu_tally *tally, uint64_t latest_interval, struct pmu_span interval,
                  double weights[STRATA])
{
    struct pmu_span latest = {0};
    array_foreach (stratum, tally->strata, STRATA)
        if (stratum->interval == latest_interval)
            pmu_span_add(&latest, stratum->span);
    tally->unweighted_ns = 0;
    if (separate_time_from_work(tally) && needs_both_strata(tally, latest, interval)) {
        weigh_both_strata(tally, interval, weights);
        return;
    }
    double scale = latest.work > 0 ? interval.work / latest.work : interval.ns / latest.ns;
    for (int i = 0; i < STRATA; i++)
        weights[i] = tally->strata[i].interval == latest_interval ? scale : 0;
    tally->unweighted_ns = interval.ns - scale * latest.ns;
}

/* A negative weight must not bring an event to zero, which would look like a broken counter. */
static double weighted_count(const struct pmu_tally *tally, const double weights[STRATA], int event)
{
    double count = 0, work = 0, least_rate = INFINITY;
    for (int i = 0; i < STRATA; i++) {
        const struct stratum *stratum = &tally->strata[i];
        count += weights[i] * stratum->counts[event];
        work += weights[i] * stratum->span.work;
        if (weights[i] && stratum->span.work > 0)
            least_rate = fmin(least_rate, stratum->counts[event] / stratum->span.work);
    }
    return fmax(count, work > 0 ? least_rate * work / 4 : 0);
}

static bool has_job(const struct pmu_tally *tally, struct pmu_span interval)
{
    double ticks = pmu_activity(tally->strata[SPARSE].span) * interval.ns;
    return interval.work > 2 * ticks + least_job;
}

static bool knows_job(const struct pmu_tally *tally)
{
    uint64_t dense = tally->strata[DENSE].interval;
    bool has_waited =
        tally->deferred.ns && tally->interval - tally->deferred_interval >= SHORT_WAIT;
    return dense && (dense >= tally->quiet_interval || has_waited);
}

static void defer(struct pmu_tally *tally, struct pmu_span interval, double *estimates,
                  double *increases)
{
    /* Without ticks to go by, a little of the old mix keeps formulas from dividing by zero. */
    struct pmu_span sparse = tally->strata[SPARSE].span, dense = tally->strata[DENSE].span;
    double weights[STRATA] = {0};
    if (sparse.ns)
        weights[SPARSE] = interval.ns / sparse.ns;
    else if (dense.work)
        weights[DENSE] = interval.work / dense.work / 16;
    if (!tally->deferred.ns)
        tally->deferred_interval = tally->interval;
    pmu_span_add(&tally->deferred, interval);
    for (int i = 0; i < tally->size; i++) {
        estimates[i] = NAN;
        increases[i] += weighted_count(tally, weights, i);
        tally->deferred_counts[i] += weighted_count(tally, weights, i);
    }
}

static void make_up(struct pmu_tally *tally, uint64_t latest, double *increases)
{
    bool known = knows_job(tally);
    if (!tally->deferred.ns || (!known && tally->interval - tally->deferred_interval < LONG_WAIT))
        return;
    double weights[STRATA];
    weigh(tally, latest, tally->deferred, weights);
    for (int i = 0; i < tally->size; i++) {
        if (known)
            increases[i] += weighted_count(tally, weights, i) - tally->deferred_counts[i];
        tally->deferred_counts[i] = 0;
    }
    tally->deferred = (struct pmu_span){0};
    tally->quiet_interval = 0;
}

/* The mix of a busy spell must not stand for the jobs and ticks that follow it. */
static void note_fall(struct pmu_tally *tally, uint64_t ended, double activity)
{
    struct stratum *sparse = &tally->strata[SPARSE], *dense = &tally->strata[DENSE];
    bool fell = steep_fall * activity < fmax(tally->activities[0], tally->activities[1]);
    tally->activities[1] = fell ? 0 : tally->activities[0];
    tally->activities[0] = activity;
    if (!fell)
        return;
    tally->quiet_interval = ended;
    bool was_busy = pmu_activity(sparse->span) > steep_fall * activity;
    if (sparse->interval != ended && dense->interval && was_busy) {
        sparse->interval = 0;
        sparse->span = (struct pmu_span){0};
    }
}

double pmu_tally_estimate(struct pmu_tally *tally, struct pmu_span interval, double *estimates,
                          double *increases)
{
    const struct stratum *strata = tally->strata;
    uint64_t ended = tally->interval++;
    note_fall(tally, ended, pmu_activity(interval));
    uint64_t latest = MAX(strata[SPARSE].interval, strata[DENSE].interval);
    if (!latest)
        return NAN;
    memset(increases, 0, tally->size * sizeof(double));
    make_up(tally, latest, increases);
    if (!has_job(tally, interval)) {
        tally->quiet_interval = ended;
    } else if (!knows_job(tally)) {
        defer(tally, interval, estimates, increases);
        return strata[SPARSE].span.work;
    }

    double weights[STRATA], used = 0, counted = 0, squares = 0;
    weigh(tally, latest, interval, weights);
    for (int i = 0; i < STRATA; i++) {
        used += weights[i] ? strata[i].span.work : 0;
        counted += strata[i].interval == ended ? strata[i].span.work : 0;
        squares += weights[i] * weights[i] * strata[i].work_squares;
    }
    /* The work that was counted adds no error. */
    tally->variance_factor = counted < interval.work ? squares * (1 - counted / interval.work) : 0;
    for (int i = 0; i < tally->size; i++) {
        estimates[i] = weighted_count(tally, weights, i);
        increases[i] += estimates[i];
    }
    return used;
}

double pmu_tally_variance(const struct pmu_tally *tally, const double *weights)
{
    if (!tally->variance_factor)
        return 0;
    if (!tally->scatter_weight)
        return NAN;
    /* What follows time adds an error only for the time that the weights missed. */
    double all[PMU_GROUP_MAX + 1], with_time = 0, sum = 0;
    for (int i = 0; i < tally->size; i++) {
        all[i] = weights[i];
        with_time += weights[i] * tally->per_ns[i];
    }
    all[tally->size] = -with_time;
    const double *product = tally->scatter;
    for (int i = 0; i <= tally->size; i++)
        for (int j = 0; j <= i; j++)
            sum += (i == j ? 1 : 2) * all[i] * all[j] * *product++;
    double missed = with_time * tally->unweighted_ns;
    return difference_share * fmax(sum, 0) / tally->scatter_weight * tally->variance_factor +
           missed * missed;
}

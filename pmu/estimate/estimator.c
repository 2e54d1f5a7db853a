/* The theory is in estimator.h.
 *
 * The fit weighs a turn by the inverse of its work, as the variance of a count grows with the work.
 * It then is the plain ratio of counts to work wherever time and instructions explain nothing more.
 *
 * The variance comes from differences between the residuals of turns, and not from the residuals
 * themselves. After a change of load those are all off by the same amount, which the second term
 * corrects without error. Only what varies within a round is error. Events with several turns in a
 * round show that directly: each is compared with the mean of up to a round's before it.
 * Events with one have second differences between rounds. Those give the right variance for work
 * that changes faster than the turns, and for slower work too much, which the design effect takes
 * out. */
#include "pmu/estimate/estimator.h"

#include <assert.h>
#include <math.h>

enum { WORK, TIME, INSTRUCTIONS, KNOWNS };

/* On a steady load the knowns are in proportion, and noise would decide between them. With these
 * ridges work and time then share what there is to explain, as either may be its cause.
 * Instructions come in once they vary by about a tenth. */
static const double ridges[KNOWNS] = {0.001, 0.001, 0.01};

/* A fit remembers this many turns, or more where those have less than this work, about 2 s of a
 * busy CPU. So it keeps a quiet CPU's rare jobs. */
static const double remembered_turns = 500, remembered_work = 5e9;

/* The prior weighs as much as this many of the CPU's own turns. A fit to few turns is biased, and
 * all CPUs' in the same direction: by some percent without the prior, and by tenths with it. */
static const double prior_turns = 50;

/* An event can be a hundred times rarer on one CPU than on the others, and the prior's error would
 * drown it. So the prior is scaled down until it predicts at most this many times what the CPU's
 * own turns counted. */
static const double most_overprediction = 2;

/* A turn has most of an interval's work if it has twice that of the others: more than one of two
 * like turns would. */
static const double most_of_the_work = 2. / 3;

/* The scatter starts afresh with each interval, so that a change of load isn't remembered as noise,
 * but only once it rests on this many differences. */
enum { LEAST_DIFFERENCES = 4 };

/* Normal equations have a row for each known, with a column for each known and then each event.
 * Their first number is the work that they rest on. */
struct equations {
    double *learnt, turns;
    double *latest, latest_turns; /* Of those that are yet to join the others. */
};

struct pmu_prior {
    int size;
    struct equations equations;
    double room[];
};

/* Turns, or one. */
struct sample {
    struct pmu_knowns knowns;
    double *counts;
};

struct pmu_estimator {
    int size, turns_a_round;

    struct pmu_prior *prior;
    struct pmu_estimator *sibling; /* In a ring. */
    struct equations equations;
    double most_ns_per_work; /* Of any turn. */
    double *fit;             /* b: a row for each known, with a column for each event. */

    struct sample seen;  /* In the latest interval that had turns. */
    double pace_squares; /* Of those turns. */
    double most_work;    /* In one of them. */
    bool is_fresh;       /* That interval is the one under way. */

    /* What the next turn is compared with: the sums of the last two rounds, the later first. */
    struct sample earlier[2];
    int in_round; /* The turns in the first of those. */

    /* Sums of products of the differences between turns: the lower triangle of a matrix over the
     * knowns and then the events. Divided by `scatter_weight`, they are covariances of rates. */
    double *scatter, scatter_weight;
    int differences;

    double variance_factor; /* From the variance of one turn's rate to the latest estimates'. */
    /* Of that, the share to which no design effect applies. With one turn in a round, it is the
     * round that the interval's ends cut in two. */
    double whole_share;
    double room[];
};

static size_t triangle(size_t width)
{
    return width * (width + 1) / 2;
}

struct pmu_prior *pmu_prior_new(struct arena *arena, int size)
{
    size_t doubles = KNOWNS * (KNOWNS + (size_t)size);
    struct pmu_prior *prior = arena_alloc(arena, 1, sizeof(*prior) + 2 * doubles * sizeof(double));
    if (prior)
        *prior = (struct pmu_prior){size, {prior->room, .latest = prior->room + doubles}};
    return prior;
}

struct pmu_estimator *pmu_estimator_new(struct arena *arena, struct pmu_prior *prior,
                                        int turns_a_round, struct pmu_estimator *sibling)
{
    size_t events = prior->size, width = KNOWNS + events;
    size_t doubles = KNOWNS * (2 * width + events) + 3 * events + triangle(width);
    struct pmu_estimator *estimator =
        arena_alloc(arena, 1, sizeof(*estimator) + doubles * sizeof(double));
    if (!estimator)
        return NULL;
    estimator->size = prior->size;
    estimator->prior = prior;
    estimator->turns_a_round = turns_a_round;
    estimator->sibling = sibling ? sibling->sibling : estimator;
    if (sibling)
        sibling->sibling = estimator;
    estimator->equations.learnt = estimator->room;
    estimator->equations.latest = estimator->room + KNOWNS * width;
    estimator->fit = estimator->equations.latest + KNOWNS * width;
    estimator->seen.counts = estimator->fit + KNOWNS * events;
    estimator->earlier[0].counts = estimator->seen.counts + events;
    estimator->earlier[1].counts = estimator->seen.counts + 2 * events;
    estimator->scatter = estimator->seen.counts + 3 * events;
    return estimator;
}

/* The knowns, and then the events. */
static void as_row(struct pmu_knowns knowns, const double *counts, int size, double *row)
{
    row[WORK] = knowns.work;
    row[TIME] = knowns.ns;
    row[INSTRUCTIONS] = knowns.instructions;
    memcpy(row + KNOWNS, counts, size * sizeof(double));
}

/* ---- The fit ---- */

static void add_to_fits(struct pmu_estimator *estimator, const double *turn)
{
    if (turn[WORK] <= 0)
        return;
    struct equations *own = &estimator->equations, *prior = &estimator->prior->equations;
    for (int known = 0, i = 0; known < KNOWNS; known++) {
        double weighted = turn[known] / turn[WORK];
        for (int column = 0; column < KNOWNS + estimator->size; column++, i++) {
            own->latest[i] += weighted * turn[column];
            prior->latest[i] += weighted * turn[column];
        }
    }
    own->latest_turns++;
    prior->latest_turns++;
    estimator->most_ns_per_work = MAX(estimator->most_ns_per_work, turn[TIME] / turn[WORK]);
}

/* The earlier turns fade, and the latest come in whole. */
static void learn(struct equations *equations, int size)
{
    double turns = equations->latest_turns, *latest = equations->latest;
    if (!turns)
        return;
    double kept = 1 / (1 + MIN(latest[WORK] / remembered_work, turns / remembered_turns));
    for (int i = 0; i < KNOWNS * (KNOWNS + size); i++) {
        equations->learnt[i] = kept * equations->learnt[i] + latest[i];
        latest[i] = 0;
    }
    equations->turns = kept * equations->turns + turns;
    equations->latest_turns = 0;
}

void pmu_estimator_learn(struct pmu_estimator *estimator)
{
    learn(&estimator->equations, estimator->size);
}

/* By Gauss-Jordan elimination, which leaves the solutions in the columns after the knowns'. A known
 * that was always 0 gets the coefficient 0. */
static void eliminate(int width, double rows[KNOWNS][width])
{
    for (int known = 0; known < KNOWNS; known++)
        rows[known][known] *= 1 + ridges[known];
    for (int pivot = 0; pivot < KNOWNS; pivot++) {
        double inverse = rows[pivot][pivot] > 0 ? 1 / rows[pivot][pivot] : 0;
        for (int column = pivot; column < width; column++)
            rows[pivot][column] *= inverse;
        for (int other = 0; other < KNOWNS; other++)
            for (int column = width - 1; other != pivot && column >= pivot; column--)
                rows[other][column] -= rows[other][pivot] * rows[pivot][column];
    }
}

/* The first row of the CPU's own equations has the sums of its turns. One whose turns have met no
 * work yet goes by the prior alone. */
static void add_prior(const struct equations *equations, int width, double prior[KNOWNS][width],
                      double rows[KNOWNS][width])
{
    const double *own = equations->learnt;
    double turn_work = equations->turns ? own[WORK] / equations->turns : 1;
    double borrowed = prior[WORK][WORK] > 0 ? prior_turns * turn_work / prior[WORK][WORK] : 0;
    double mix[KNOWNS][KNOWNS + 1]; /* The mix of the prior's rows that has the CPU's knowns. */
    for (int known = 0; known < KNOWNS; known++) {
        memcpy(mix[known], prior[known], KNOWNS * sizeof(double));
        mix[known][KNOWNS] = own[known];
    }
    eliminate(KNOWNS + 1, mix);
    for (int column = 0; column < width; column++) {
        double predicted = 0, most = most_overprediction * own[column];
        for (int known = 0; column >= KNOWNS && known < KNOWNS; known++)
            predicted += mix[known][KNOWNS] * prior[known][column];
        double weight = predicted > most ? borrowed * most / predicted : borrowed;
        for (int known = 0; known < KNOWNS; known++)
            rows[known][column] += weight * prior[known][column];
    }
}

/* Leaves in the prior only what is not among the core's latest turns. */
static void leave_out_core(const struct pmu_estimator *estimator, double *prior)
{
    const struct pmu_estimator *each = estimator;
    do {
        for (int i = 0; i < KNOWNS * (KNOWNS + estimator->size); i++)
            prior[i] -= each->equations.latest[i];
    } while ((each = each->sibling) != estimator);
}

static void solve(struct pmu_estimator *estimator, bool by_work)
{
    int size = estimator->size, width = KNOWNS + size;
    bool is_spread = estimator->most_work < most_of_the_work * estimator->seen.knowns.work;
    bool takes_all = by_work || is_spread || !estimator->equations.turns;
    if (takes_all)
        learn(&estimator->equations, size);
    learn(&estimator->prior->equations, size);
    double rows[KNOWNS][width], prior[KNOWNS][width];
    memcpy(rows, estimator->equations.learnt, sizeof(rows));
    memcpy(prior, estimator->prior->equations.learnt, sizeof(prior));
    if (!takes_all)
        leave_out_core(estimator, (double *)prior);
    add_prior(&estimator->equations, width, prior, rows);
    eliminate(width, rows);
    for (int known = 0; known < KNOWNS; known++)
        memcpy(estimator->fit + (ptrdiff_t)known * size, rows[known] + KNOWNS,
               size * sizeof(double));
}

static double predict(const struct pmu_estimator *estimator, int event, struct pmu_knowns knowns)
{
    const double *fit = estimator->fit + event;
    ptrdiff_t size = estimator->size;
    /* What goes with time is the ticks' work. A CPU that is quieter than ever has fewer ticks. */
    double ns = MIN(knowns.ns, estimator->most_ns_per_work * knowns.work);
    return fit[WORK * size] * knowns.work + fit[TIME * size] * ns +
           fit[INSTRUCTIONS * size] * knowns.instructions;
}

/* ---- Turns ---- */

/* The second turn of all has only a first difference. Each weighs the square of the harmonic mean
 * of its turns' paces, so that a tiny turn can't dominate. */
static void compare(struct pmu_estimator *estimator, const double *turn, double pace, bool by_work)
{
    double paces[] = {pmu_pace(estimator->earlier[0].knowns, by_work),
                      pmu_pace(estimator->earlier[1].knowns, by_work)};
    if (pace <= 0 || paces[0] <= 0)
        return;
    int width = KNOWNS + estimator->size, summed = estimator->in_round;
    int order = estimator->turns_a_round == 1 && paces[1] > 0 ? 2 : 1;
    double mean = (order + 1) / (1 / pace + summed / paces[0] + (order == 2 ? 1 / paces[1] : 0));
    double differences[width], earlier[width], *product = estimator->scatter;
    for (int i = 0; i < width; i++)
        differences[i] = turn[i] * (mean / pace);
    for (int back = 0; back < order; back++) {
        double factor = (back ? 1 : -order) * mean / paces[back];
        as_row(estimator->earlier[back].knowns, estimator->earlier[back].counts, estimator->size,
               earlier);
        for (int i = 0; i < width; i++)
            differences[i] += factor * earlier[i];
    }
    for (int i = 0; i < width; i++)
        for (int j = 0; j <= i; j++)
            *product++ += differences[i] * differences[j];
    estimator->scatter_weight += (order == 2 ? 1 + 4 + 1 : 1 + 1. / summed) * mean * mean;
    estimator->differences++;
}

static void clear_sample(struct sample *sample, int size)
{
    sample->knowns = (struct pmu_knowns){0};
    memset(sample->counts, 0, size * sizeof(double));
}

static void add_to_sample(struct sample *sample, struct pmu_knowns turn, const double *counts,
                          int size)
{
    pmu_knowns_add(&sample->knowns, turn);
    for (int i = 0; i < size; i++)
        sample->counts[i] += counts[i];
}

/* A round's last turn is also the next one's first, so that every turn has a comparison. */
static void begin_round(struct pmu_estimator *estimator)
{
    struct sample spare = estimator->earlier[1];
    clear_sample(&spare, estimator->size);
    estimator->earlier[1] = estimator->earlier[0];
    estimator->earlier[0] = spare;
    estimator->in_round = 1;
}

static void begin_interval(struct pmu_estimator *estimator)
{
    clear_sample(&estimator->seen, estimator->size);
    estimator->pace_squares = estimator->most_work = 0;
    estimator->is_fresh = true;
    if (estimator->differences < LEAST_DIFFERENCES)
        return;
    memset(estimator->scatter, 0, triangle(KNOWNS + estimator->size) * sizeof(double));
    estimator->scatter_weight = estimator->differences = 0;
}

void pmu_estimator_add_turn(struct pmu_estimator *estimator, const double *counts,
                            struct pmu_knowns turn, bool by_work)
{
    assert(turn.ns > 0 && turn.work >= 0);
    double row[KNOWNS + estimator->size], pace = pmu_pace(turn, by_work);
    as_row(turn, counts, estimator->size, row);
    if (!estimator->is_fresh)
        begin_interval(estimator);
    add_to_fits(estimator, row);
    compare(estimator, row, pace, by_work);
    add_to_sample(&estimator->seen, turn, counts, estimator->size);
    estimator->pace_squares += pace * pace;
    estimator->most_work = MAX(estimator->most_work, turn.work);
    if (++estimator->in_round >= estimator->turns_a_round)
        begin_round(estimator);
    add_to_sample(estimator->earlier, turn, counts, estimator->size);
}

bool pmu_estimator_end_interval(struct pmu_estimator *estimator, struct pmu_knowns interval,
                                bool by_work, double *estimates)
{
    struct sample seen = estimator->seen;
    if (!seen.knowns.ns)
        return false;
    solve(estimator, by_work);
    double whole = pmu_pace(interval, by_work), part = pmu_pace(seen.knowns, by_work);
    double scale = part > 0 && interval.work > 0 ? whole / part : 0;
    for (int i = 0; i < estimator->size; i++)
        estimates[i] = predict(estimator, i, interval) +
                       scale * (seen.counts[i] - predict(estimator, i, seen.knowns));

    /* What was counted adds no error. */
    double unseen = estimator->is_fresh && scale ? fmax(1 - 1 / scale, 0) : 1;
    estimator->variance_factor = scale * scale * estimator->pace_squares * unseen;
    bool has_one_a_round = estimator->turns_a_round == 1 && part > 0;
    estimator->whole_share = has_one_a_round ? MIN(estimator->pace_squares / (part * part), 1) : 1;
    estimator->is_fresh = false;
    return true;
}

void pmu_estimator_observed(const struct pmu_estimator *estimator, double work, double *counts)
{
    struct sample seen = estimator->seen;
    for (int i = 0; i < estimator->size; i++)
        counts[i] = seen.knowns.work > 0 ? seen.counts[i] * work / seen.knowns.work : 0;
}

/* ---- Errors ---- */

/* The sum's residual is a mix of the knowns and of the events that have a weight, which are few. */
struct pmu_uncertainty pmu_estimator_uncertainty(const struct pmu_estimator *estimator,
                                                 const double *weights, double design_effect)
{
    int size = estimator->size, columns[KNOWNS + size], count = KNOWNS;
    double mix[KNOWNS + size], sum = 0;
    for (int known = 0; known < KNOWNS; known++) {
        columns[known] = known;
        mix[known] = 0;
    }
    for (int i = 0; i < size; i++) {
        if (!weights[i])
            continue;
        for (int known = 0; known < KNOWNS; known++)
            mix[known] -= weights[i] * estimator->fit[known * size + i];
        columns[count] = KNOWNS + i;
        mix[count++] = weights[i];
    }
    for (int i = 0; i < count; i++) {
        const double *products = estimator->scatter + triangle(columns[i]);
        double row = mix[i] * products[columns[i]];
        for (int j = 0; j < i; j++)
            row += 2 * mix[j] * products[columns[j]];
        sum += mix[i] * row;
    }
    double share = design_effect + (1 - design_effect) * estimator->whole_share;
    double of_a_turn = estimator->scatter_weight ? MAX(sum, 0) / estimator->scatter_weight : NAN;
    return (struct pmu_uncertainty){
        estimator->variance_factor ? share * of_a_turn * estimator->variance_factor : 0,
        {-mix[WORK], -mix[TIME], -mix[INSTRUCTIONS]}};
}

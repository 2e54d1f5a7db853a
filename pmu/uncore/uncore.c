#include "pmu/uncore/uncore.h"

#include <math.h>
#include <stdlib.h>

#include "pmu/count/plan.h"
#include "pmu/uncore/box.h"

/* AMD's memory controllers stop at 2^48, and before Linux 6.16 only a new event clears them. */
static const uint64_t most_transfers = UINT64_C(1) << 46;

/* Several times what any socket has. */
static const double most_watts = 5e3, most_bytes_a_second = 1e14;

static const struct pmu_problem only_on_spared_cpu = {
    PMU_UNSUPPORTED,
    {"the kernel reads its counters only on a CPU that is isolated or excluded",
     "measure the CPUs in the PMU's cpumask too, or isolate others"},
    PMU_SETTING_CPUS};

/* In less, the moments of starting and reading a clock matter. */
static const uint64_t least_clock_ns = 10 * NS_PER_MS;

size_t pmu_uncore_descriptors(const struct pmu_uncore *uncore)
{
    size_t count = 0;
    array_foreach (box, uncore->boxes, uncore->n_boxes)
        count += box->planned->terms.count;
    return count;
}

/* ---- Opening ---- */

static void close_box(struct pmu_box *box)
{
    pmu_group_free(box->open.group);
    box->open.group = NULL;
}

static int open_box(const struct pmu_uncore *uncore, struct pmu_box *box)
{
    struct perf_event_attr attrs[PMU_UNCORE_GROUP_MAX];
    int size = box->planned->terms.count, culprit;
    for (int i = 0; i < size; i++)
        attrs[i] = pmu_code_attr(&box->codes[i]);
    int rc = pmu_group_open(attrs, size, -1, box->cpu, &box->open.group, &culprit);
    rc = rc ?: pmu_group_switch(box->open.group, true);
    double most = uncore->collector == PMU_ENERGY ? most_watts : most_bytes_a_second;
    if (rc < 0)
        close_box(box);
    else
        pmu_group_set_ceiling(box->open.group, most / box->scale / NS_PER_SECOND);
    return rc;
}

static bool count_the_same(const struct pmu_box *a, const struct pmu_box *b)
{
    bool same = pmu_boxes_are_together(a, b) && a->planned->terms.count == b->planned->terms.count;
    for (int i = 0; same && i < a->planned->terms.count; i++)
        same = pmu_code_equal(&a->codes[i], &b->codes[i]);
    return same && a->scale == b->scale;
}

static void take_over(struct pmu_box *box, struct pmu_uncore *earlier)
{
    array_foreach (old, earlier->boxes, earlier->n_boxes) {
        if (!box->open.group && old->open.group && count_the_same(box, old)) {
            box->open = old->open;
            old->open.group = NULL;
        }
    }
}

int pmu_uncore_open(struct pmu_uncore *uncore, struct pmu_uncore *earlier,
                    const struct pmu_paths *paths)
{
    array_foreach (box, uncore->boxes, earlier ? uncore->n_boxes : 0)
        if (!box->spared)
            take_over(box, earlier);
    if (earlier)
        pmu_uncore_close(earlier);
    int first_failure = 0;
    array_foreach (box, uncore->boxes, uncore->n_boxes) {
        int rc = box->spared || box->open.group ? 0 : open_box(uncore, box);
        if (rc < 0 && !first_failure) {
            first_failure = rc;
            pmu_open_problem(paths, rc,
                             pmu_socket_counters[__builtin_ctz(box->planned->counters)].name,
                             &uncore->problem);
        }
    }
    return first_failure;
}

void pmu_uncore_close(struct pmu_uncore *uncore)
{
    array_foreach (box, uncore->boxes, uncore->n_boxes)
        close_box(box);
}

void pmu_uncore_free(struct pmu_uncore *uncore)
{
    pmu_uncore_close(uncore);
    free(uncore->boxes);
    *uncore = (struct pmu_uncore){0};
}

/* ---- Reading ---- */

static const struct pmu_problem *read_box(struct pmu_uncore *uncore, struct pmu_box *box,
                                          struct pmu_delta *delta)
{
    if (!box->open.group)
        return box->spared ? &only_on_spared_cpu : &uncore->problem;
    if (pmu_group_read(box->open.group, delta) < 0 || (delta->unbroken && !delta->enabled_ns)) {
        close_box(box);
        uncore->died = true;
        return &pmu_reopened;
    }
    uint64_t before = box->open.counted;
    box->open.counted += delta->counts[0];
    if (uncore->collector == PMU_BANDWIDTH &&
        before / most_transfers != box->open.counted / most_transfers) {
        close_box(box);
        uncore->died |= open_box(uncore, box) < 0;
    }
    return delta->running_ns ? NULL : &pmu_starved;
}

/* A mean needs no box in particular. */
static bool can_spare_boxes(const struct pmu_uncore *uncore)
{
    return uncore->collector == PMU_MEMORY_LATENCY;
}

/* A sum is as good as its worst part, and a mean as its best. */
static void add_part(const struct pmu_uncore *uncore, struct pmu_value *sum, bool is_first,
                     struct pmu_value part)
{
    bool is_better = part.state > sum->state;
    if (is_first || is_better == can_spare_boxes(uncore))
        sum->state = part.state;
    sum->delta += part.state == PMU_ESTIMATE ? part.delta : 0;
}

/* `begun` says which of the reading's values have a part already. */
static const struct pmu_problem *add_box(struct pmu_uncore *uncore, struct pmu_box *box,
                                         struct pmu_socket_reading *reading, bool *begun)
{
    struct pmu_delta delta = {0};
    double operands[PMU_UNCORE_GROUP_MAX + 1], *coverage = &reading->coverage[uncore->collector];
    const struct pmu_problem *problem = read_box(uncore, box, &delta);
    double span_ns = pmu_delta_span(&delta, reading->span_ns);
    if (!problem || problem == &pmu_starved)
        *coverage = fmin(*coverage, fmin((double)delta.running_ns / span_ns, 1));
    for (int i = 0; !problem && i < box->planned->terms.count; i++)
        operands[i] = pmu_delta_scale(&delta, i, reading->span_ns);
    operands[PMU_UNCORE_SECONDS] = span_ns / NS_PER_SECOND;

    box->moved = 0;
    for (int counter = 0; counter < SOCKET_COUNTERS; counter++) {
        const struct pmu_formula *formula = box->planned->formulas[counter];
        if (!formula)
            continue;
        struct pmu_value part = {problem && problem != &pmu_starved ? PMU_ABSENT : PMU_MISSED};
        part.delta = problem ? NAN : box->scale * pmu_formula_evaluate(formula, operands, 1);
        if (!isnan(part.delta))
            part.state = PMU_ESTIMATE;
        box->moved += fmax(part.delta / operands[PMU_UNCORE_SECONDS], 0);
        add_part(uncore, &reading->counters[counter], !begun[counter], part);
        begun[counter] = true;
        if (uncore->collector == PMU_L3) {
            reading->counters[pmu_l3_value(box->l3, counter)] = part;
            reading->first_l3 = box->l3 - box->l3 % PMU_MOST_L3S;
        }
    }
    return problem;
}

/* NAN if it isn't known. A channel without memory may tick, but has never had traffic. Raises
 * *fullest to its utilisation. */
static double peak_of_channel(struct pmu_uncore *uncore, struct pmu_box *clock, double *fullest)
{
    double traffic = 0;
    bool has_memory = false;
    array_foreach (box, uncore->boxes, uncore->n_boxes) {
        if (box != clock && pmu_boxes_are_together(box, clock)) {
            traffic += box->moved;
            has_memory |= box->open.counted > 0;
        }
    }
    struct pmu_delta delta;
    struct pmu_dram_clock *found = &clock->open.clock;
    if (!clock->open.is_resting && !read_box(uncore, clock, &delta) &&
        delta.running_ns >= least_clock_ns)
        pmu_dram_clock_add(found,
                           clock->scale * (double)delta.counts[0] / (double)delta.running_ns *
                               NS_PER_SECOND,
                           traffic);
    clock->open.is_resting = clock->open.group && !pmu_dram_clock_is_wanted(found, traffic);
    if (clock->open.group)
        pmu_group_switch(clock->open.group, !clock->open.is_resting);
    if (found->peak)
        *fullest = fmax(*fullest, traffic / found->peak);
    return has_memory ? found->peak ?: NAN : 0;
}

static void add_peak(struct pmu_uncore *uncore, struct pmu_socket_reading *reading, bool counts)
{
    double peak = 0, fullest = 0, seconds = (double)reading->span_ns / NS_PER_SECOND;
    array_foreach (box, uncore->boxes, uncore->n_boxes)
        if (box->socket == reading->socket && pmu_box_is_clock(box))
            peak += peak_of_channel(uncore, box, &fullest);
    if (counts && peak > 0)
        reading->counters[PMU_FULLEST_CHANNEL] =
            (struct pmu_value){PMU_ESTIMATE, fullest * seconds};
    peak = peak > 0 ? peak : uncore->given_peak;
    if (counts && peak > 0)
        reading->counters[COUNTER_MEMORY_PEAK] = (struct pmu_value){PMU_ESTIMATE, peak * seconds};
}

const struct pmu_problem *pmu_uncore_read(struct pmu_uncore *uncore,
                                          struct pmu_socket_reading *reading, bool *counts)
{
    const struct pmu_problem *problem = uncore->n_boxes ? NULL : &uncore->problem;
    bool begun[SOCKET_COUNTERS] = {0};
    array_foreach (box, uncore->boxes, uncore->n_boxes) {
        if (box->socket != reading->socket || pmu_box_is_clock(box))
            continue;
        const struct pmu_problem *failure = add_box(uncore, box, reading, begun);
        problem = problem ?: failure;
    }
    *counts = false;
    for (int i = 0; i < PMU_SOCKET_VALUES; i++)
        *counts |= pmu_socket_value_collector(i) == uncore->collector &&
                   reading->counters[i].state == PMU_ESTIMATE;
    if (uncore->collector == PMU_BANDWIDTH)
        add_peak(uncore, reading, *counts);
    return problem ?: &uncore->bad_entry;
}

const struct pmu_problem *pmu_uncore_expect(const struct pmu_uncore *uncore, int socket,
                                            bool *counts)
{
    int spared = 0, others = 0;
    array_foreach (box, uncore->boxes, uncore->n_boxes)
        *(box->spared ? &spared : &others) += box->socket == socket;
    bool has_parts = can_spare_boxes(uncore) || uncore->collector == PMU_L3;
    *counts = !uncore->problem.reason && (!spared || (has_parts && others));
    if (uncore->problem.reason)
        return &uncore->problem;
    return spared ? &only_on_spared_cpu : &uncore->bad_entry;
}

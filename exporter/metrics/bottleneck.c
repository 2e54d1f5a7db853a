#include "exporter/metrics/bottleneck.h"

#include <math.h>
#include <stddef.h>

#include "exporter/metrics/error_ratio.h"

#define parts_foreach(each, of)                                                                    \
    for (const struct cause *(each) = causes; (each)->advice; (each)++)                            \
        if ((each)->parent == (of))

/* A share, moved by its standard error in that direction. A small error is ignored, or two equal
 * causes would never be named. */
static double moved(const struct cause_figures *figures, const struct cause *cause, int direction)
{
    double error = figures->errors ? figures->errors[cause->counter] : NAN;
    return figures->shares[cause->counter] * (error > NOTABLE_ERROR ? 1 + direction * error : 1);
}

const struct cause *largest_part(const struct cause_figures *figures, int parent)
{
    const struct cause *largest = NULL;
    parts_foreach(part, parent)
    {
        double share = figures->shares[part->counter];
        if (share > part->threshold && (!largest || share > figures->shares[largest->counter]))
            largest = part;
    }
    return largest;
}

static bool is_counted(const struct cause_figures *figures, const struct cause *part)
{
    bool is_past_l2 = part->counter == COUNTER_STALL_L3 || part->counter == COUNTER_STALL_DRAM;
    return !isnan(figures->shares[part->counter]) || part->stands_in ||
           (is_past_l2 && !isnan(figures->shares[COUNTER_STALL_BEYOND_L2]));
}

/* Level 1 is always whole: only AMD has SMT contention. */
static const struct cause *uncounted_part(const struct cause_figures *figures, int parent)
{
    parts_foreach(part,
                  parent) if (parent != PMU_ALL_SLOTS && !is_counted(figures, part)) return part;
    return NULL;
}

/* A part that, within the errors, may be the largest instead of `chosen`, which may be NULL. */
static const struct cause *doubtful_part(const struct cause_figures *figures, int parent,
                                         const struct cause *chosen)
{
    if (chosen && moved(figures, chosen, -1) <= chosen->threshold)
        return chosen;
    parts_foreach(part, parent)
    {
        double most = moved(figures, part, +1);
        if (part != chosen && most > part->threshold &&
            (!chosen || most > moved(figures, chosen, -1)))
            return chosen ?: part;
    }
    return NULL;
}

struct bottleneck bottleneck_find(const struct cause_figures *figures)
{
    struct bottleneck found = {0};
    for (int parent = PMU_ALL_SLOTS; found.depth < DEEPEST_LEVEL;) {
        const struct cause *part = largest_part(figures, parent);
        const struct cause *uncounted = uncounted_part(figures, parent);
        bool is_whole = !uncounted && (!found.depth || !cause_of(parent)->has_unnamed_parts);
        if (!is_whole && !(part && moved(figures, part, -1) > figures->shares[parent] / 2)) {
            found.end = uncounted ? PART_NOT_COUNTED : NOTHING_STANDS_OUT;
            found.next = uncounted;
            break;
        }
        found.next = doubtful_part(figures, parent, part);
        if (found.next)
            found.end = TOO_NOISY;
        if (found.next || !part)
            break;
        found.path[found.depth++] = part;
        parent = part->counter;
    }
    return found;
}

#include "pmu/sample/sharing.h"

#include "pmu/base/macros.h"

/* They give a share within a fifth, and show two busy offsets. */
static const double fewest_samples = 30;

/* Less than this share of a line's samples, or of an offset's, is a visitor: a thread that sums the
 * counters now and then, say. A second pattern beside true sharing must have more. */
static const double least_share = 0.1, least_second_share = 0.25;

bool pmu_sample_writes(const struct pmu_sample *sample)
{
    union perf_mem_data_src data = {.val = sample->data_source};
    return data.mem_lock & PERF_MEM_LOCK_LOCKED || data.mem_op & PERF_MEM_OP_STORE;
}

/* The filter hides what a CCX serves from within, so those loads are taken from unfiltered samples.
 * There HITM is only the line's state, which the core's own writes cause too. */
static enum pmu_sharing_sign sign_of_ibs(const struct pmu_sample *sample, bool is_filtered)
{
    union perf_mem_data_src data = {.val = sample->data_source};
    bool is_modified = data.mem_snoop & PERF_MEM_SNOOP_HITM;
    if (!is_filtered)
        return sample->source == SOURCE_L3 && is_modified ? PMU_HINT : PMU_NO_SIGN;
    if (data.mem_op & PERF_MEM_OP_STORE)
        return PMU_HINT;
    if (sample->source != SOURCE_LOCAL_CACHE && sample->source != SOURCE_REMOTE_CACHE)
        return PMU_NO_SIGN;
    return is_modified ? PMU_TRANSFER : PMU_HINT;
}

enum pmu_sharing_sign pmu_sharing_sign(const struct pmu_sample *sample, bool ibs, bool is_filtered)
{
    if (!sample->address)
        return PMU_NO_SIGN;
    if (ibs)
        return sign_of_ibs(sample, is_filtered);
    switch (sample->source) {
    case SOURCE_L3_HITM:
    case SOURCE_L3_FORWARDED:
    case SOURCE_REMOTE_HITM:
        return PMU_TRANSFER;
    /* A load that follows its thread's own store finds the line already on its way. */
    case SOURCE_FILL_BUFFER:
    case SOURCE_L3:
    case SOURCE_LOCAL_CACHE:
    case SOURCE_REMOTE_CACHE:
        return PMU_HINT;
    default:
        return pmu_sample_writes(sample) ? PMU_HINT : PMU_NO_SIGN;
    }
}

static bool has_one_thread(const struct pmu_offset_use *use)
{
    return use->of_thread >= (1 - least_share) * use->samples;
}

/* A line's samples, by the kind of their offset. */
struct patterns {
    double all;
    double own, own_written, own_of_one_thread; /* Of offsets that one thread has to itself. */
    double written, written_at_one_offset;      /* Of those that several use, and write. */
    double read;                                /* Of those that several use, and only read. */
};

static struct patterns find_patterns(const struct pmu_offset_use *uses)
{
    struct patterns found = {0};
    array_foreach (use, uses, PMU_CACHE_LINE_BYTES) {
        found.all += use->samples;
        if (has_one_thread(use)) {
            found.own += use->samples;
            found.own_written += use->is_written ? use->samples : 0;
            double of_thread = 0;
            array_foreach (other, uses, PMU_CACHE_LINE_BYTES)
                if (other->thread == use->thread && has_one_thread(other))
                    of_thread += other->samples;
            found.own_of_one_thread = MAX(found.own_of_one_thread, of_thread);
        } else if (use->is_written) {
            found.written += use->samples;
            found.written_at_one_offset = MAX(found.written_at_one_offset, use->samples);
        } else {
            found.read += use->samples;
        }
    }
    return found;
}

enum pmu_sharing pmu_sharing_judge(const struct pmu_offset_use uses[PMU_CACHE_LINE_BYTES])
{
    struct patterns found = find_patterns(uses);
    double least = least_share * found.all;
    if (found.all < fewest_samples)
        return PMU_TOO_FEW_SAMPLES;
    /* Two written offsets may also be of two tasks that move among the threads of a pool. */
    if (found.written >= least)
        return found.own + found.written - found.written_at_one_offset >=
                       least_second_share * found.all
                   ? PMU_MIXED_SHARING
                   : PMU_TRUE_SHARING;
    if (found.own - found.own_of_one_thread >= least)
        return found.all - found.own_written < least ? PMU_FALSE_SHARING
                                                     : PMU_PROBABLY_FALSE_SHARING;
    return found.own_written >= least && found.read >= least ? PMU_PROBABLY_FALSE_SHARING
                                                             : PMU_WRITER_UNSEEN;
}

#include "pmu/verify/programs.h"

#include <stdatomic.h>

void pmu_program_fill(char *memory, size_t offset, size_t bytes)
{
    for (char *line = memory + offset; line < memory + offset + bytes; line += PMU_LINE_BYTES) {
        /* The second address makes each page unique, so that a hypervisor can't merge them. */
        char *words[] = {memory, NULL, line};
        memcpy(line, words, sizeof(words));
    }
}

#if PMU_HAS_LOOPS
#define LOOP(function) function

static void advance_stream(struct pmu_loop_state *state, uint64_t steps)
{
    state->position = (state->position + steps * PMU_LINE_BYTES) % state->bytes;
}

static void read_stream(struct pmu_loop_state *state, uint64_t steps)
{
    pmu_loop_read_lines(state, steps);
    advance_stream(state, steps);
}

static void write_stream(struct pmu_loop_state *state, uint64_t steps)
{
    pmu_loop_write_lines(state, steps);
    advance_stream(state, steps);
}

/* Each side writes one line and reads the other. They are too far apart to be prefetched. */
enum { REQUEST = 8, REPLY = 4096 + 8 };

static _Atomic uint64_t *word_at(const struct pmu_loop_state *state, size_t offset)
{
    return (_Atomic uint64_t *)(state->memory + offset);
}

/* Without the fence many loads would be under way, and the one that missed might never retire. */
static bool await(const struct pmu_loop_state *state, size_t offset)
{
    while (atomic_load_explicit(word_at(state, offset), memory_order_relaxed) != state->position) {
        pmu_fence_loads();
        if (atomic_load_explicit(state->stop, memory_order_relaxed))
            return false;
    }
    pmu_fence_loads();
    return true;
}

static void request(struct pmu_loop_state *state, uint64_t steps)
{
    do
        atomic_store_explicit(word_at(state, REQUEST), ++state->position, memory_order_relaxed);
    while (await(state, REPLY) && --steps);
}

static void reply(struct pmu_loop_state *state, uint64_t steps)
{
    for (; steps; steps--) {
        state->position++;
        if (!await(state, REQUEST))
            return;
        atomic_store_explicit(word_at(state, REPLY), state->position, memory_order_relaxed);
    }
}

static void count_at(struct pmu_loop_state *state, size_t offset, uint64_t steps)
{
    _Atomic uint64_t *counter = word_at(state, offset);
    for (; steps; steps--)
        atomic_fetch_add_explicit(counter, 1, memory_order_relaxed);
}

static void count_own(struct pmu_loop_state *state, uint64_t steps)
{
    count_at(state, PMU_OWN_COUNTER, steps);
}

static void count_beside(struct pmu_loop_state *state, uint64_t steps)
{
    count_at(state, PMU_PARTNERS_COUNTER, steps);
}
#else
#define LOOP(function) NULL

uint64_t pmu_reference_ticks(void)
{
    return 0;
}
#endif

const struct pmu_program pmu_programs[] = {
    [PROGRAM_MIX] = {"mix", "50 independent instructions, of which 5 branch, 12 load and 4 store",
                     LOOP(pmu_loop_mix), .allows_sibling = true},
    [PROGRAM_LOCKED] = {"locked", "A locked increment", LOOP(pmu_loop_locked),
                        .allows_sibling = true},
    [PROGRAM_SPLIT] = {"split", "2 loads and 4 stores that each cross a line", LOOP(pmu_loop_split),
                       .allows_sibling = true},
    [PROGRAM_RANDOM_BRANCH] = {"random_branch", "A branch on a random bit",
                               LOOP(pmu_loop_random_branch), .allows_sibling = true},
    [PROGRAM_CHAIN] = {"chain", "64 operations of one cycle, each on the last one's result",
                       LOOP(pmu_loop_chain)},
    [PROGRAM_MULTIPLY] = {"multiply", "64 multiplications, each of the last one's result",
                          LOOP(pmu_loop_multiply)},
    [PROGRAM_JUMPS] = {"jumps", "1,024 jumps, 32 bytes apart", LOOP(pmu_loop_jumps)},
    [PROGRAM_HANDOFF] = {"handoff", "Passes a line to another core, and waits for one back",
                         LOOP(request), .partner = LOOP(reply)},
    [PROGRAM_L1_CHASE] = {"l1_chase", "A dependent load from a random line of 8 KiB",
                          LOOP(pmu_loop_chase)},
    [PROGRAM_L2_CHASE] = {"l2_chase", "The same in 768 KiB or 8 times L1, and at most half of L2",
                          LOOP(pmu_loop_chase), .footprint = FITS_L2},
    [PROGRAM_L3_CHASE] = {"l3_chase", "The same in 4 to 8 times L2, and at most half of L3",
                          LOOP(pmu_loop_chase), .footprint = FITS_L3},
    [PROGRAM_TLB_CHASE] = {"tlb_chase", "The same in up to 65,536 small pages",
                           LOOP(pmu_loop_chase), .footprint = EXCEEDS_TLB},
    [PROGRAM_DRAM_CHASE] = {"dram_chase", "The same in up to 768 MiB of the CPU's own node",
                            LOOP(pmu_loop_chase), .footprint = EXCEEDS_CACHES},
    [PROGRAM_READ_STREAM] = {"read_stream", "A load from the next line of that memory",
                             LOOP(read_stream), .footprint = EXCEEDS_CACHES},
    [PROGRAM_WRITE_STREAM] = {"write_stream", "A store to the next line of that memory",
                              LOOP(write_stream), .footprint = EXCEEDS_CACHES},
    [PROGRAM_REMOTE_CHASE] = {"remote_chase", "As dram_chase, in a node of another socket",
                              LOOP(pmu_loop_chase), .footprint = EXCEEDS_CACHES, .remote = true},
    [PROGRAM_SAMPLED_CHASE] = {"sampled_chase", "As dram_chase, while loads are sampled densely",
                               LOOP(pmu_loop_chase), .footprint = EXCEEDS_CACHES, .sampled = true},
    [PROGRAM_FALSE_SHARING] = {"false_sharing",
                               "A locked increment, while another core counts in the same line",
                               LOOP(count_own), .partner = LOOP(count_beside), .sampled = true,
                               .allows_sibling = true},
};

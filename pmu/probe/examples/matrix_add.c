/* usage: matrix_add [SIZE]
 * Adds two matrices by rows and by columns, and prints what the L1 cache and the TLB made of it. */
#include <inttypes.h>
#include <pmuprobe.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { DEFAULT_SIZE = 5000, LARGEST_SIZE = 50000 };

/* A CPU counts data TLB misses either for loads and stores apart, or together. */
enum { HITS, MISSES, TLB_LOADS, TLB_STORES, TLB_DATA, EVENTS };
static const char *const names[EVENTS] = {"cache_hits.l1d", "cache_misses.l1d", "tlb_misses.load",
                                          "tlb_misses.store", "tlb_misses.data"};

/* volatile, or the compiler might swap the loops or drop the unused sum. */
struct matrices {
    size_t size;
    volatile float *a, *b, *sum;
};

static void add(struct matrices m, bool by_rows)
{
    size_t outer_step = by_rows ? m.size : 1, inner_step = by_rows ? 1 : m.size;
    for (size_t outer = 0; outer < m.size; outer++) {
        for (size_t inner = 0; inner < m.size; inner++) {
            size_t at = outer * outer_step + inner * inner_step;
            m.sum[at] = m.a[at] + m.b[at];
        }
    }
}

static bool complain(const struct pmuprobe_error *error)
{
    fprintf(stderr, "matrix_add: %s\n", error->cause);
    if (error->remedy[0])
        fprintf(stderr, "  %s\n", error->remedy);
    return false;
}

static int read_tlb_misses(struct pmuprobe_region *region, struct pmuprobe_value *misses,
                           struct pmuprobe_error *error)
{
    struct pmuprobe_value stores;
    if (pmuprobe_region_read(region, TLB_DATA, misses, NULL) == 0)
        return 0;
    if (pmuprobe_region_read(region, TLB_LOADS, misses, error) < 0 ||
        pmuprobe_region_read(region, TLB_STORES, &stores, error) < 0)
        return error->code;
    misses->count += stores.count;
    if (stores.coverage < misses->coverage)
        misses->coverage = stores.coverage;
    return 0;
}

static bool measure(struct pmuprobe_region *region, struct matrices matrices, bool by_rows)
{
    struct pmuprobe_error error;
    struct pmuprobe_value hits, misses, tlb;
    if (pmuprobe_region_reset(region, &error) < 0 || pmuprobe_region_start(region, &error) < 0)
        return complain(&error);
    add(matrices, by_rows);
    if (pmuprobe_region_stop(region, &error) < 0 ||
        pmuprobe_region_read(region, HITS, &hits, &error) < 0 ||
        pmuprobe_region_read(region, MISSES, &misses, &error) < 0)
        return complain(&error);

    printf("By %s:\n", by_rows ? "rows" : "columns");
    printf("  L1 hits     %14" PRIu64 "  (coverage %.2f)\n", hits.count, hits.coverage);
    printf("  L1 misses   %14" PRIu64 "  (coverage %.2f)\n", misses.count, misses.coverage);
    if (hits.count || misses.count)
        printf("  L1 hit rate %13.2f%%\n",
               100 * (double)hits.count / (double)(hits.count + misses.count));
    if (read_tlb_misses(region, &tlb, &error) == 0)
        printf("  TLB misses  %14" PRIu64 "  (coverage %.2f)\n", tlb.count, tlb.coverage);
    else
        printf("  TLB misses  unknown: %s\n", error.cause);
    return true;
}

static bool run(struct pmuprobe_region *region, size_t size)
{
    size_t cells = size * size;
    float *memory = calloc(3 * cells, sizeof(*memory));
    if (!memory) {
        fprintf(stderr, "matrix_add: out of memory; give a smaller size\n");
        return false;
    }
    for (size_t i = 0; i < 3 * cells; i++) /* The page faults come now, not while counting. */
        memory[i] = (float)(i % 1000);
    struct matrices matrices = {size, memory, memory + cells, memory + 2 * cells};
    printf("Adding two %zu x %zu matrices\n", size, size);
    bool done = measure(region, matrices, true) && measure(region, matrices, false);
    free(memory);
    return done;
}

int main(int argc, char **argv)
{
    char *end = "";
    long size = argc > 1 ? strtol(argv[1], &end, 10) : DEFAULT_SIZE;
    if (argc > 2 || *end || size < 1 || size > LARGEST_SIZE) {
        fprintf(stderr, "usage: matrix_add [SIZE], from 1 to %d\n", LARGEST_SIZE);
        return 2;
    }
    struct pmuprobe_region *region = NULL;
    struct pmuprobe_error error;
    if (pmuprobe_region_open(names, EVENTS, &region, &error) < 0) {
        complain(&error);
        return EXIT_FAILURE;
    }
    bool done = run(region, (size_t)size);
    pmuprobe_region_close(region);
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}

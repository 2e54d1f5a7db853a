/* Touches memory for the first time, again and again. Of the faults in its two arrays, three
 * quarters are in `large`.
 *
 *     first_touch ROUNDS         the arrays
 *     first_touch ROUNDS FILE    each other kind of memory */
#include <alloca.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { PAGE = 4096, PAGES = 4096, OTHER_PAGES = 1000, OTHER_BYTES = OTHER_PAGES * PAGE };

_Alignas(PAGE) volatile char large[3 * PAGES][PAGE], small[PAGES][PAGE];

struct {
    long header[PAGE / sizeof(long)];
    struct {
        volatile long key;
        char rest[PAGE - sizeof(long)];
    } slots[OTHER_PAGES];
} __attribute__((aligned(PAGE))) table;

/* The whole pages in it. */
static void give_back(volatile void *memory, size_t size)
{
    size_t skipped = -(uintptr_t)memory % PAGE;
    madvise((char *)memory + skipped, (size - skipped) / PAGE * PAGE, MADV_DONTNEED);
}

__attribute__((noinline)) static void fill_arrays(void)
{
    for (int page = 0; page < 3 * PAGES; page++)
        large[page][0] = 1;
    for (int page = 0; page < PAGES; page++)
        small[page][0] = 1;
    give_back(large, sizeof(large));
    give_back(small, sizeof(small));
}

__attribute__((noinline)) static void fill(volatile char *memory)
{
    for (size_t at = 0; at < OTHER_BYTES; at += PAGE)
        memory[at] = 1;
    give_back(memory, OTHER_BYTES);
}

static void fill_others(long rounds, const char *path)
{
    int file = open(path, O_RDWR | O_CREAT, 0600), rights = PROT_READ | PROT_WRITE;
    if (ftruncate(file, OTHER_BYTES) < 0)
        exit(1);
    char *others[] = {mmap(NULL, OTHER_BYTES, rights, MAP_PRIVATE, file, 0),
                      mmap(NULL, OTHER_BYTES, rights, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
                      sbrk(OTHER_BYTES), alloca(OTHER_BYTES)};
    while (rounds--) {
        for (int kind = 0; kind < 4; kind++)
            fill(others[kind]);
        for (int slot = 0; slot < OTHER_PAGES; slot++)
            table.slots[slot].key = 1;
        give_back(&table, sizeof(table));
    }
}

int main(int argc, char **argv)
{
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    long rounds = strtol(argv[1], NULL, 10);
    if (argc > 2)
        fill_others(rounds, argv[2]);
    while (argc == 2 && rounds--)
        fill_arrays();
}

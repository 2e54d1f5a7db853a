/* Two threads that count, each on its own CPU. The README of the lab says how a program declares
 * its accesses to the model: here each takes its data source and its cycles from the arguments.
 *
 *     shop counters|counter|reader CPU CPU SOURCE CYCLES
 *     shop search CPU NODE SOURCE CYCLES SOURCE CYCLES
 *
 * With -DPADDED, the two counters have a cache line each. */
#include <linux/mempolicy.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef PADDED
#define APART _Alignas(64)
#else
#define APART
#endif

struct {
    _Atomic long hits;
    APART _Atomic int misses;
} __attribute__((aligned(64))) stats;

static unsigned long sources[2], cycles[2];

/* The load seems to last for that many rounds of a loop. */
#ifdef __aarch64__
#define DECLARE(address, kind, is_stored, rounds)                                                  \
    __asm__ volatile("mov x14, %0; mov x13, %1; mov x12, %2; mov x11, %3; mov x10, %4\n"           \
                     "mov x15, %5; 1: subs x10, x10, 1; b.ne 1b; mov x15, 0"                       \
                     :                                                                             \
                     : "r"(address), "r"(sources[kind]), "r"(cycles[kind]), "i"(is_stored),        \
                       "r"((long)(rounds)), "r"(0x6465636c61726573)                                \
                     : "x10", "x11", "x12", "x13", "x14", "x15", "cc")
#else
#define DECLARE(address, kind, is_stored, rounds)                                                  \
    __asm__ volatile("mov %0, %%r14; mov %1, %%r13; mov %2, %%r12; mov %3, %%r11; mov %4, %%ecx\n" \
                     "movabs $0x6465636c61726573, %%r15; 1: dec %%ecx; jnz 1b; xor %%r15d, %%r15d" \
                     :                                                                             \
                     : "r"(address), "r"(sources[kind]), "r"(cycles[kind]), "i"(is_stored),        \
                       "r"((int)(rounds))                                                          \
                     : "rcx", "r11", "r12", "r13", "r14", "r15", "cc")
#endif

static void move_to(const char *cpu)
{
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(strtol(cpu, NULL, 10), &set);
    sched_setaffinity(0, sizeof(set), &set);
}

static void *count_hit(void *cpu)
{
    move_to(cpu);
    pthread_setname_np(pthread_self(), "clerk");
    for (;;)
        DECLARE(&stats.hits, 0, 1, 1000);
}

static void *count_miss(void *cpu)
{
    move_to(cpu);
    pthread_setname_np(pthread_self(), "porter");
    for (;;)
        DECLARE(&stats.misses, 0, 1, 1000);
}

/* Three quarters of its loads are of the first kind. The lengths vary, so that no period fits. */
__attribute__((noinline)) static void search(const char *catalog)
{
    for (unsigned random = 1;; random = random * 1103515245 + 12345) {
        unsigned rounds = 1000 + (random >> 16) % 1000;
        DECLARE(catalog, 0, 0, 3 * rounds);
        DECLARE(catalog + 4096, 1, 0, rounds);
    }
}

int main(int argc, char **argv)
{
    for (int i = 0; 5 + 2 * i < argc; i++) {
        sources[i] = strtoul(argv[4 + 2 * i], NULL, 0);
        cycles[i] = strtoul(argv[5 + 2 * i], NULL, 0);
    }
    if (strcmp(argv[1], "search") == 0) {
        unsigned long nodes = 1UL << strtol(argv[3], NULL, 10);
        char *catalog =
            mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (syscall(SYS_mbind, catalog, 8192, MPOL_BIND, &nodes, 64, 0) < 0)
            return 1;
        move_to(argv[2]);
        search(memset(catalog, 1, 8192));
    }
    stats.hits = 1;
    pthread_t first, second;
    pthread_create(&first, NULL, count_hit, argv[2]);
    if (strcmp(argv[1], "reader") != 0)
        pthread_create(&second, NULL, strcmp(argv[1], "counter") ? count_miss : count_hit, argv[3]);
    pthread_join(first, NULL);
}

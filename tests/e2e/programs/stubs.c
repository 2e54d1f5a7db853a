/* usage: stubs STUB SLOT    Spins in the linkage table's stub for labs(), by making it jump to
 * itself: some CPUs never take an interrupt in a stub that they only pass through.
 * The arguments are the addresses of the stub and of its slot in the GOT, as objdump gives them. */
#include <stdlib.h>

extern char image[] __asm__("__executable_start");

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    char *volatile *slot = (char **)(image + strtoul(argv[2], NULL, 16));
    *slot = image + strtoul(argv[1], NULL, 16);
    return (int)labs(argc);
}

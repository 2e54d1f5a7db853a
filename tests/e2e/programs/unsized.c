/* Spins in a static function that follows a symbol without a size. Build with
 * -fno-toplevel-reorder. */
__asm__(".text; .globl marker; .type marker, %function; marker: ret");

static __attribute__((noinline)) void spin(void)
{
    for (volatile int i = 0; i < 2; i = 1)
        continue;
}

int main(void)
{
    spin();
}

/* Calls so short a function of the C library that much of its time is in the linkage table. */
#include <stdlib.h>

int main(void)
{
    for (volatile long number = 0;;)
        number = labs(number);
}

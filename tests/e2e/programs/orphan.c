/* Spins in a thread, after its main thread has ended. */
#include <pthread.h>

static void *spin(void *unused)
{
    for (volatile int i = 0; i < 2; i = 1)
        continue;
    return unused;
}

int main(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, spin, NULL);
    pthread_exit(NULL);
}

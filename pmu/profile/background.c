#include "pmu/profile/background.h"

#include <semaphore.h>
#include <stdlib.h>

#include "pmu/base/clock.h"
#include "pmu/profile/borrowed.h"
#include "pmu/profile/unwinding.h"

#define ROUND_NS (250 * NS_PER_MS)

struct pmu_background {
    struct pmu_profiler *profiler;
    struct pmu_symbolizer *symbolizer;
    pthread_t thread;
    sem_t stop;
};

static void *run(void *context)
{
    struct pmu_background *background = context;
    for (int64_t next_return_ns = 0;;) {
        int64_t until_ns = clock_ns(CLOCK_MONOTONIC) + ROUND_NS;
        if (sem_clockwait(&background->stop, CLOCK_MONOTONIC, TIMESPEC(until_ns)) == 0)
            return NULL;
        pmu_unwind_waiting(background->profiler, background->symbolizer);
        if (until_ns < next_return_ns)
            continue;
        pmu_borrowed_return(background->profiler, background->symbolizer);
        pmu_borrowed_close_in(background->profiler, background->symbolizer);
        next_return_ns = until_ns + NS_PER_SECOND;
    }
}

int pmu_background_start(struct pmu_profiler *profiler, struct pmu_symbolizer *symbolizer,
                         struct pmu_background **out, struct error *err)
{
    struct pmu_background *background = malloc(sizeof(*background));
    if (!background)
        return error_no_memory(err);
    *background = (struct pmu_background){profiler, symbolizer};
    sem_init(&background->stop, 0, 0);
    int code = pthread_create(&background->thread, NULL, run, background);
    if (code) {
        free(background);
        return error_system(err, code, NULL, "cannot start the profiler's background thread");
    }
    *out = background;
    return 0;
}

void pmu_background_stop(struct pmu_background *background)
{
    if (!background)
        return;
    pmu_symbolizer_cancel(background->symbolizer);
    sem_post(&background->stop);
    pthread_join(background->thread, NULL);
    free(background);
}

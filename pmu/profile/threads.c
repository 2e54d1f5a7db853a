#include "pmu/profile/threads.h"

#include <inttypes.h>

#include "pmu/base/file.h"
#include "pmu/machine/kernel.h"
#include "pmu/profile/stacks.h"

enum { MAX_BYTES = 2 << 20 };

struct thread {
    struct pmu_cached cached;
    int64_t learnt;
    char name[PMU_NAME_SIZE];
};

void pmu_threads_init(struct pmu_threads *threads, const char *procfs)
{
    threads->procfs = procfs;
    pmu_cache_init(&threads->by_id, MAX_BYTES, NULL);
}

void pmu_threads_name(struct pmu_threads *threads, uint32_t tid, const char *name, int64_t time)
{
    struct thread named = {.learnt = time};
    snprintf(named.name, sizeof(named.name), "%s",
             name); /* It may be in an entry that is dropped. */
    struct thread *thread = pmu_cache_add(&threads->by_id, tid, sizeof(*thread));
    if (thread) {
        named.cached = thread->cached;
        *thread = named;
    }
}

const char *pmu_threads_find(struct pmu_threads *threads, uint32_t pid, uint32_t tid,
                             int64_t doubtful_before)
{
    const struct thread *thread = pmu_cache_find(&threads->by_id, tid);
    if (!thread || thread->learnt < doubtful_before) {
        char name[64];
        int rc = file_read_text(name, sizeof(name), "%s/%" PRIu32 "/task/%" PRIu32 "/comm",
                                threads->procfs, pid, tid);
        pmu_threads_name(threads, tid, rc < 0 && thread ? thread->name : name, kernel_now_ns());
        thread = pmu_cache_find(&threads->by_id, tid);
    }
    return thread ? thread->name : "";
}

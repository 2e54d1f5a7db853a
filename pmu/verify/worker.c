#include "pmu/verify/worker.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "pmu/base/clock.h"
#include "pmu/machine/kernel.h"
#include "pmu/verify/region.h"

/* Far enough apart that a thread's stores don't take a line from another. */
#define APART _Alignas(256)

struct thread {
    APART struct pmu_loop_state state;
    pmu_loop *loop;
    pthread_t id;
    bool running;
    _Atomic uint64_t steps;
};

struct pmu_worker {
    struct thread program, partner;
    APART _Atomic bool stop;
    APART struct cpuset allowed;
    struct pmu_region region; /* It outlasts a job, because the next may want the same. */
};

/* A struct cpuset has the layout of the kernel's mask. */
static int move_to(const struct cpuset *cpus)
{
    return -pthread_setaffinity_np(pthread_self(), sizeof(*cpus), (const cpu_set_t *)cpus);
}

static struct cpuset only(int cpu)
{
    struct cpuset set = {0};
    cpuset_add(&set, cpu);
    return set;
}

int pmu_worker_new(struct pmu_worker **out, struct cpuset *allowed, struct error *err)
{
    int rc = pthread_getaffinity_np(pthread_self(), sizeof(*allowed), (cpu_set_t *)allowed);
    if (rc)
        return error_system(err, rc, NULL, "cannot find the CPUs that this process may use");
    *out = aligned_alloc(_Alignof(struct pmu_worker), sizeof(**out));
    if (!*out)
        return error_no_memory(err);
    **out = (struct pmu_worker){.allowed = *allowed};
    return 0;
}

void pmu_worker_free(struct pmu_worker *worker)
{
    if (!worker)
        return;
    move_to(&worker->allowed);
    pmu_region_free(&worker->region);
    free(worker);
}

static void *run_thread(void *argument)
{
    struct thread *thread = argument;
    for (uint64_t steps = PMU_BATCH_STEPS; !*thread->state.stop; steps += PMU_BATCH_STEPS) {
        thread->loop(&thread->state, PMU_BATCH_STEPS);
        atomic_store_explicit(&thread->steps, steps, memory_order_relaxed);
    }
    return NULL;
}

static int start_thread(struct pmu_worker *worker, struct thread *thread, pmu_loop *loop, int cpu)
{
    *thread = (struct thread){
        .state = {worker->region.memory, worker->region.bytes, .stop = &worker->stop},
        .loop = loop,
    };
    struct cpuset cpus = only(cpu);
    pthread_attr_t attr;
    int rc = pthread_attr_init(&attr);
    if (rc)
        return -rc;
    rc = pthread_attr_setaffinity_np(&attr, sizeof(cpus), (const cpu_set_t *)&cpus);
    if (!rc)
        rc = pthread_create(&thread->id, &attr, run_thread, thread);
    pthread_attr_destroy(&attr);
    thread->running = !rc;
    return -rc;
}

static int refuse_cpu(int rc, int cpu, struct error *err)
{
    return error_system(err, -rc,
                        "allow sched_setaffinity and one more thread in the service or container",
                        "cannot run a thread on CPU %d", cpu);
}

/* Where the kernel refuses a memory policy, pages go to the node that first touches them. */
static int fill_memory(struct pmu_worker *worker, const struct pmu_job *job, struct error *err)
{
    struct cpuset cpus = only(job->cpu);
    int rc = move_to(&cpus);
    if (rc < 0)
        return refuse_cpu(rc, job->cpu, err);
    enum pmu_footprint footprint = pmu_programs[job->program].footprint;
    struct pmu_region *region = &worker->region;
    if (footprint == EXCEEDS_CACHES && region->memory && region->bytes == job->bytes &&
        region->node == job->node && region->huge_pages)
        return 0;
    pmu_region_free(region);
    *region = (struct pmu_region){
        .bytes = job->bytes, .node = job->node, .huge_pages = footprint != EXCEEDS_TLB};
    return pmu_region_map(region, job->deadline_ns, err);
}

/* If the kernel refuses, the caller's small share of the CPU shows in the program's CPU time. */
static void move_away(const struct pmu_worker *worker, const struct pmu_job *job)
{
    struct cpuset taken = only(job->cpu), beside = worker->allowed;
    if (pmu_programs[job->program].partner)
        cpuset_add(&taken, job->partner_cpu);
    cpuset_subtract(&beside, &taken);
    struct cpuset elsewhere = beside;
    cpuset_subtract(&elsewhere, &job->core);
    if (move_to(&elsewhere) < 0 && move_to(&beside) < 0)
        move_to(&worker->allowed);
}

int pmu_worker_start(struct pmu_worker *worker, const struct pmu_job *job, struct error *err)
{
    const struct pmu_program *program = &pmu_programs[job->program];
    int rc = fill_memory(worker, job, err);
    move_away(worker, job);
    if (rc < 0)
        return rc;
    worker->stop = false;
    rc = start_thread(worker, &worker->program, program->loop, job->cpu);
    if (rc < 0)
        refuse_cpu(rc, job->cpu, err);
    if (!rc && program->partner &&
        (rc = start_thread(worker, &worker->partner, program->partner, job->partner_cpu)) < 0)
        refuse_cpu(rc, job->partner_cpu, err);
    if (rc < 0)
        pmu_worker_stop(worker);
    return rc;
}

static int64_t cpu_ns(const struct thread *thread)
{
    clockid_t clock;
    return thread->running && !pthread_getcpuclockid(thread->id, &clock) ? clock_ns(clock) : 0;
}

struct pmu_progress pmu_worker_progress(struct pmu_worker *worker)
{
    return (struct pmu_progress){
        .at_ns = kernel_now_ns(),
        .cpu_ns = cpu_ns(&worker->program),
        .partner_cpu_ns = cpu_ns(&worker->partner),
        .steps = worker->program.steps,
        .reference_ticks = pmu_reference_ticks(),
        .memory = (uintptr_t)worker->region.memory,
    };
}

static void join(struct thread *thread)
{
    if (thread->running)
        pthread_join(thread->id, NULL);
    thread->running = false;
}

void pmu_worker_stop(struct pmu_worker *worker)
{
    worker->stop = true;
    join(&worker->program);
    join(&worker->partner);
}

double pmu_worker_share_on_node(const struct pmu_worker *worker)
{
    return pmu_region_share_on_node(&worker->region);
}

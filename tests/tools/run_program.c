/* Runs one of verify's programs without counters, for other tools to watch.
 *
 *     run_program NAME BYTES BATCHES   in this thread; prints the steps, and then their
 *                                      instructions if the kernel can count them
 *     run_program NAME BYTES           as verify does, for 0.2 s; prints a step's CPU time in ns */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "pmu/machine/kernel.h"
#include "pmu/verify/worker.h"

static int run_batches(const struct pmu_program *program, size_t bytes, long batches)
{
    struct pmu_loop_state state = {
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), bytes};
    if (state.memory == MAP_FAILED || program->partner)
        return EXIT_FAILURE;
    pmu_program_fill(state.memory, 0, bytes);
    struct perf_event_attr attr = {PERF_TYPE_HARDWARE, sizeof(attr), PERF_COUNT_HW_INSTRUCTIONS,
                                   .exclude_kernel = 1};
    int fd = kernel_perf_open(&attr, 0, -1, -1);
    for (long i = 0; i < batches; i++)
        program->loop(&state, PMU_BATCH_STEPS);
    uint64_t instructions;
    bool counted = fd >= 0 && kernel_perf_read(fd, &instructions, sizeof(instructions)) > 0;
    printf("%ld\n", batches * PMU_BATCH_STEPS);
    if (counted)
        printf("%" PRIu64 "\n", instructions);
    return EXIT_SUCCESS;
}

static int time_steps(struct pmu_job *job, struct error *err)
{
    struct pmu_worker *worker = NULL;
    struct cpuset allowed;
    int rc = pmu_worker_new(&worker, &allowed, err);
    job->cpu = cpuset_next(&allowed, -1);
    job->partner_cpu = cpuset_next(&allowed, job->cpu);
    rc = rc ?: pmu_worker_start(worker, job, err);
    if (!rc) {
        struct pmu_progress from = pmu_worker_progress(worker), to = from;
        while (to.cpu_ns - from.cpu_ns < 200 * NS_PER_MS || to.steps == from.steps) {
            kernel_sleep_ns(10 * NS_PER_MS);
            to = pmu_worker_progress(worker);
        }
        pmu_worker_stop(worker);
        printf("%g\n", (double)(to.cpu_ns - from.cpu_ns) / (double)(to.steps - from.steps));
    }
    pmu_worker_free(worker);
    return rc;
}

int main(int argc, char **argv)
{
    struct pmu_job job = {.deadline_ns = INT64_MAX};
    while (argc > 2 && job.program < PMU_PROGRAMS &&
           strcmp(pmu_programs[job.program].name, argv[1]) != 0)
        job.program++;
    if (argc < 3 || job.program == PMU_PROGRAMS) {
        fputs("usage: run_program NAME BYTES [BATCHES]\n", stderr);
        return EXIT_FAILURE;
    }
    job.bytes = strtoul(argv[2], NULL, 10);
    if (argc > 3)
        return run_batches(&pmu_programs[job.program], job.bytes, strtol(argv[3], NULL, 10));
    struct error err;
    if (time_steps(&job, &err) == 0)
        return EXIT_SUCCESS;
    fprintf(stderr, "%s\n", err.text);
    return EXIT_FAILURE;
}

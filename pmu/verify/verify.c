/* Decides which programs run where, for how long, and how often. */
#include "pmu/verify/verify.h"

#include <stdlib.h>

#include "pmu/machine/kernel.h"
#include "pmu/verify/evaluate.h"

/* A check that failed or was disturbed is tried again, on the core that is then the quietest. */
enum { PASSES = 3 };

/* No run may end later than this, which leaves room within 30 s for one that is slow. */
static const int64_t all_passes_ns = 27 * NS_PER_SECOND, longest_fill_ns = 8 * NS_PER_SECOND;

/* A program takes two intervals, so a pass takes about 17 s on one type of core, or on two. */
static const int64_t uniform_interval_ns = 500 * NS_PER_MS, hybrid_interval_ns = 300 * NS_PER_MS;

struct verifier {
    const struct pmu_options *options;
    struct pmu_verification *out;
    struct pmu_topology topology;
    struct pmu_runner runner;
    struct cpuset allowed;
    int64_t start_ns;
    int64_t planning_ns; /* The longest that opening a monitor has taken. */
};

static int64_t elapsed_ns(const struct verifier *verifier)
{
    return kernel_now_ns() - verifier->start_ns;
}

static bool is_usable(const struct pmu_verified_type *type)
{
    return cpuset_next(&type->candidates, -1) >= 0;
}

static void find_types(struct verifier *verifier)
{
    const struct pmu_options *options = verifier->options;
    struct pmu_verification *out = verifier->out;
    struct pmu_core_type cores[PMU_MAX_CORE_TYPES];
    struct cpuset usable = {0};
    cpuset_foreach (cpu, &verifier->allowed)
        if (cpuset_has(&options->cpus, cpu))
            cpuset_add(&usable, cpu);
    verifier->allowed = usable;
    out->n_types = pmu_core_types(&options->paths, &verifier->topology, &options->cpus, cores);
    for (int i = 0; i < out->n_types; i++) {
        struct pmu_verified_type *type = &out->types[i];
        type->core = cores[i];
        cpuset_foreach (cpu, &type->core.cpus)
            if (cpuset_has(&usable, cpu))
                cpuset_add(&type->candidates, cpu);
    }
}

/* Chooses one core of each type, and opens a monitor of them. */
static int begin_pass(struct verifier *verifier, int *bad_custom, struct error *err)
{
    int64_t began_ns = kernel_now_ns();
    struct cpuset cores = {0};
    array_foreach (type, verifier->out->types, verifier->out->n_types) {
        struct cpuset cpus = is_usable(type) ? type->candidates : type->core.cpus;
        if (pmu_overflows_hide_nmis(&type->core.identity) && cpuset_count(&cpus) > 1)
            cpuset_subtract(&cpus, &(struct cpuset){{PMU_BIT(PMU_NMI_CPU)}}); /* It can't sample. */
        pmu_placement_choose(&verifier->options->paths, &verifier->topology, &cpus,
                             &verifier->allowed, &type->placement);
        cpuset_unite(&cores, &type->placement.core);
    }
    int rc = pmu_runner_open(&verifier->runner, &cores, bad_custom, err);
    verifier->planning_ns = MAX(verifier->planning_ns, kernel_now_ns() - began_ns);
    return rc;
}

static void add_results(struct verifier *verifier, const struct pmu_core_type_view *view, int index)
{
    struct pmu_verification *out = verifier->out;
    struct pmu_verified_type *type = &out->types[index];
    snprintf(type->catalog, sizeof(type->catalog), "%s", view->model->name);
    snprintf(type->core_type, sizeof(type->core_type), "%s", view->core_type);
    type->ibs = view->model->samplers[PMU_LOAD_LATENCY].ibs;
    array_foreach (check, pmu_checks, pmu_n_checks) {
        /* The memory controllers are the same for every type. */
        if (index && pmu_check_is_of_sockets(check))
            continue;
        struct pmu_result *result = &out->results[out->n_results++];
        *result = (struct pmu_result){check, index};
        pmu_result_prepare(result, &out->host, verifier->runner.monitor, view,
                           verifier->options->collectors);
        if (result->open && !is_usable(type)) {
            result->open = false;
            error_set(&result->why.error, 0, "widen its affinity with taskset, or its cpuset",
                      "this process may not run on any of these CPUs");
        }
    }
}

static int list_results(struct verifier *verifier, struct error *err)
{
    struct pmu_verification *out = verifier->out;
    out->results = calloc((size_t)out->n_types * pmu_n_checks, sizeof(*out->results));
    out->runs = calloc((size_t)out->n_types * PMU_PROGRAMS * PASSES, sizeof(*out->runs));
    if (!out->results || !out->runs)
        return error_no_memory(err);
    struct pmu_core_type_view view;
    for (int type = 0; type < out->n_types; type++)
        if (pmu_runner_core_type(&verifier->runner, out->types[type].placement.cpu.id, &view))
            add_results(verifier, &view, type);
    return 0;
}

static uint32_t wanted_programs(const struct pmu_verification *verification, int type)
{
    uint32_t programs = 0;
    array_foreach (result, verification->results, verification->n_results)
        if (result->open && result->type == type)
            programs |= pmu_check_programs(result->check);
    return programs;
}

/* What is left if one more program is counted. */
static int64_t spare_ns(const struct verifier *verifier)
{
    return all_passes_ns - elapsed_ns(verifier) - pmu_runner_longest_ns(&verifier->runner);
}

static void run_program(struct verifier *verifier, int index, enum pmu_program_id id)
{
    struct pmu_verification *out = verifier->out;
    const struct pmu_verified_type *type = &out->types[index];
    const struct pmu_program *program = &pmu_programs[id];
    if (spare_ns(verifier) < (program->sampled ? verifier->planning_ns : 0))
        return;
    struct pmu_run *run = &out->runs[out->n_runs++];
    *run = (struct pmu_run){id, index, type->placement, .began_ns = elapsed_ns(verifier)};
    /* IBS's filter passes only what comes from beyond the core's own L3. */
    if (id == PROGRAM_FALSE_SHARING && (type->ibs || run->placement.partner_cpu < 0))
        run->placement.partner_cpu = run->placement.far_cpu;
    if (id == PROGRAM_FALSE_SHARING && type->ibs && run->placement.partner_cpu < 0) {
        error_set(&run->obstacle, 0, NULL,
                  "all cores that it may use share one L3, within which IBS can't filter");
        return;
    }
    run->bytes = pmu_placement_footprint(&run->placement, &out->host, program, &run->obstacle);
    if (!run->bytes)
        return;
    struct error err;
    if (program->sampled && pmu_runner_open_sampling(&verifier->runner, run, type->ibs, &err) < 0) {
        run->obstacle = err;
        return;
    }
    pmu_runner_measure(&verifier->runner, run,
                       kernel_now_ns() + MIN(spare_ns(verifier), longest_fill_ns));
}

/* Returns whether a further pass may change a result. */
static bool run_pass(struct verifier *verifier)
{
    struct pmu_verification *out = verifier->out;
    for (int program = 0; program < PMU_PROGRAMS; program++)
        for (int type = 0; type < out->n_types; type++)
            if (wanted_programs(out, type) & PMU_BIT(program))
                run_program(verifier, type, program);
    pmu_runner_close(&verifier->runner);

    array_foreach (result, out->results, out->n_results)
        if (result->open)
            pmu_result_evaluate(result, out);
    pmu_results_excuse_unsupported(out);
    bool any_open = false;
    array_foreach (result, out->results, out->n_results)
        any_open |= result->open;
    return any_open;
}

/* If a later pass can't begin, the results so far stand. */
static void run_passes(struct verifier *verifier)
{
    struct error ignored;
    for (int passes = 1; run_pass(verifier) && passes < PASSES; passes++)
        if (spare_ns(verifier) < verifier->planning_ns ||
            begin_pass(verifier, &(int){0}, &ignored) < 0)
            break;
}

int pmu_verify(const struct pmu_options *options, pmu_plan_visitor *visit, void *context,
               struct pmu_verification *out, int *bad_custom, struct error *err)
{
    *out = (struct pmu_verification){0};
    struct verifier verifier = {options, out, .runner = {options}, .start_ns = kernel_now_ns()};
    pmu_host_read(&options->paths, &out->host);
    int rc = pmu_topology_read(&options->paths, &verifier.topology, err);
    rc = rc ?: pmu_worker_new(&verifier.runner.worker, &verifier.allowed, err);
    if (!rc)
        find_types(&verifier);
    verifier.runner.interval_ns = out->n_types > 1 ? hybrid_interval_ns : uniform_interval_ns;
    rc = rc ?: begin_pass(&verifier, bad_custom, err);
    rc = rc ?: list_results(&verifier, err);
    if (!rc) {
        visit(context, verifier.runner.monitor);
        run_passes(&verifier);
        pmu_results_excuse_withheld(out);
    }
    array_foreach (result, out->results, out->n_results)
        out->outcomes[result->outcome]++;
    pmu_runner_close(&verifier.runner);
    pmu_worker_free(verifier.runner.worker);
    pmu_topology_free(&verifier.topology);
    out->elapsed_ns = elapsed_ns(&verifier);
    return rc;
}

void pmu_verification_free(struct pmu_verification *verification)
{
    free(verification->results);
    free(verification->runs);
    *verification = (struct pmu_verification){0};
}

#include "pmu/monitor/session.h"

#include <stdlib.h>

#include "pmu/machine/kernel.h"

/* NULL if that CPU isn't measured. */
static struct pmu_core_type_plan *type_of(struct pmu_session *session, int cpu)
{
    for (int i = 0; i < session->n_types; i++)
        if (cpuset_has(&session->types[i].core.cpus, cpu))
            return &session->types[i];
    return NULL;
}

static void note_socket(struct pmu_session *session, int socket)
{
    for (int i = 0; i < session->n_sockets; i++)
        if (session->sockets[i].socket == socket)
            return;
    session->sockets[session->n_sockets++] =
        (struct pmu_socket_reading){socket, pmu_socket_node(&session->topology, socket)};
}

/* The topology lists a core's CPUs together. */
static void add_cpu(struct pmu_session *session, const struct pmu_cpu *place,
                    struct pmu_core_type_plan *type, const struct pmu_pace *pace)
{
    struct pmu_cpu_counters *counters = &session->counters[session->n_cpus];
    struct pmu_measured_cpu *cpu = &session->cpus[session->n_cpus++];
    if (cpu == session->cpus || cpu[-1].type != type ||
        cpu[-1].place.first_sibling != place->first_sibling)
        session->cores[session->n_cores++] = (struct pmu_core){&type->round, pace, counters};
    struct pmu_core *core = &session->cores[session->n_cores - 1];
    *counters = (struct pmu_cpu_counters){&type->round, place->id, place->node};
    *cpu = (struct pmu_measured_cpu){*place, type, core, core->n_cpus++, .busy_total = NAN};
    session->by_number[place->id] = cpu;
    session->highest_node = MAX(session->highest_node, place->node);
}

static int lay_out(struct pmu_session *session, const struct pmu_pace *pace, struct error *err)
{
    const struct pmu_topology *topology = &session->topology;
    struct arena *arena = &session->arena;
    session->online = topology->online;
    cpuset_foreach (cpu, &topology->online)
        session->highest_cpu = cpu;
    session->cpus = arena_alloc(arena, topology->n_cpus, sizeof(*session->cpus));
    session->counters = arena_alloc(arena, topology->n_cpus, sizeof(*session->counters));
    session->cores = arena_alloc(arena, topology->n_cpus, sizeof(*session->cores));
    session->sockets = arena_alloc(arena, topology->n_cpus, sizeof(*session->sockets));
    session->by_number = arena_alloc(arena, session->highest_cpu + 1, sizeof(void *));
    if (arena->failed)
        return error_no_memory(err);

    struct pmu_core_type cores[PMU_MAX_CORE_TYPES];
    session->n_types =
        pmu_core_types(&session->options->paths, topology, &session->options->cpus, cores);
    for (int i = 0; i < session->n_types; i++)
        session->types[i] = (struct pmu_core_type_plan){cores[i], .index = i};
    array_foreach (cpu, topology->cpus, topology->n_cpus) {
        note_socket(session, cpu->socket);
        struct pmu_core_type_plan *type = type_of(session, cpu->id);
        if (type)
            add_cpu(session, cpu, type, pace);
    }
    if (!session->n_cpus)
        return error_set(err, ENODEV, "bring one online, or choose others",
                         "none of the chosen CPUs is online");
    return 0;
}

static int plan(struct pmu_session *session, const struct cpuset *trial_cpus, struct error *err)
{
    array_foreach (type, session->types, session->n_types) {
        int trial_cpu = cpuset_next(&type->core.cpus, -1);
        cpuset_foreach (cpu, trial_cpus)
            if (cpuset_has(&type->core.cpus, cpu))
                trial_cpu = cpu;
        int rc =
            pmu_core_type_plan_make(type, session->options, session->collectors, trial_cpu, err);
        if (rc < 0)
            return rc;
    }
    struct pmu_uncore_site site = {&session->topology, &session->types->core.identity,
                                   &session->options->spared_cpus, session->options->memory_peak};
    int rc = 0;
    while (session->n_uncores)
        pmu_uncore_free(&session->uncores[--session->n_uncores]);
    for (int i = 0; !rc && i < PMU_COLLECTORS; i++)
        if (session->collectors & PMU_BIT(i) && pmu_collectors[i].scope == PMU_PER_SOCKET)
            rc = pmu_uncore_find(&session->uncores[session->n_uncores++], i,
                                 session->types[0].model, &site, err);
    return rc;
}

static size_t count_descriptors(const struct pmu_session *session)
{
    size_t count = 0;
    for (int i = 0; i < PMU_COLLECTORS; i++)
        if (session->collectors & PMU_BIT(i) && pmu_collectors[i].scope == PMU_BY_CLIENT)
            count += session->options->client_descriptors(i, session->n_cpus);
    array_foreach (type, session->types, session->n_types) {
        size_t each = pmu_plan_descriptors(&type->plan) + (type->round.tracing.traced.count > 0) +
                      (type->samples_cgroups ? PMU_SAMPLED_EVENTS : 0);
        count += each * cpuset_count(&type->core.cpus);
    }
    for (int i = 0; i < session->n_uncores; i++)
        count += pmu_uncore_descriptors(&session->uncores[i]);
    return count;
}

/* A collector that this machine can't count anyway keeps its own reason. */
static bool is_counted(const struct pmu_session *session, enum pmu_collector collector)
{
    bool counted = pmu_collectors[collector].scope == PMU_BY_CLIENT;
    for (int i = 0; i < session->n_uncores; i++)
        if (collector == session->uncores[i].collector)
            return session->uncores[i].n_boxes;
    for (int i = 0; i < session->n_types; i++)
        counted |= (session->types[i].planned & PMU_BIT(collector)) != 0;
    return counted;
}

/* Gives up the collector of the lowest priority. False if none is left. */
static bool give_up(struct pmu_session *session, bool only_samplers, const struct error *why)
{
    int lowest = -1;
    for (int i = 0; i < PMU_COLLECTORS; i++) {
        if (!(session->collectors & PMU_BIT(i)) || !is_counted(session, i) ||
            (only_samplers && !pmu_collectors[i].samplers))
            continue;
        if (lowest < 0 || pmu_collectors[i].priority < pmu_collectors[lowest].priority)
            lowest = i;
    }
    if (lowest < 0)
        return false;
    session->collectors &= ~PMU_BIT(lowest);
    session->given_up[lowest] = (struct pmu_problem){PMU_DESCRIPTORS, *why};
    return true;
}

static int plan_within_limit(struct pmu_session *session, const struct cpuset *trial_cpus,
                             struct error *err)
{
    int rc = plan(session, trial_cpus, err);
    if (rc < 0)
        return rc;
    size_t needed = count_descriptors(session), limit = session->options->descriptors;
    session->descriptors_needed = MAX(session->descriptors_needed, needed);
    struct error why;
    error_set(&why, EMFILE, NULL,
              "all collectors need %zu descriptors for their counters, and the limit leaves %zu",
              session->descriptors_needed, limit);
    error_remedy(&why, "raise LimitNOFILE (ulimit -n) to %zu, or count fewer CPUs or collectors",
                 session->options->limit_for(session->descriptors_needed));
    while (!rc && count_descriptors(session) > limit && give_up(session, false, &why))
        rc = plan(session, trial_cpus, err);
    return rc;
}

static void note_failure(struct pmu_session *session, int rc, const struct pmu_problem *why)
{
    if (rc < 0 && !session->open_problem.reason)
        session->open_problem = *why;
    session->incomplete |= rc < 0 && why->reason != PMU_UNSUPPORTED;
}

/* Returns whether a sampler's ring was refused. */
static bool open_cores(struct pmu_session *session, int watch)
{
    session->open_problem.reason = PMU_FINE;
    if (count_descriptors(session) > session->options->descriptors)
        return false;
    array_foreach (cpu, session->cpus, session->n_cpus) {
        struct pmu_cpu_counters *counters = &cpu->core->cpus[cpu->sibling];
        struct pmu_problem why;
        int rc = pmu_cpu_counters_open(counters, watch, (int)(cpu->core - session->cores),
                                       &session->arena, &why);
        note_failure(session, rc, &why);
        session->incomplete |= !rc && counters->overflows.cause == PMU_NO_RING;
        session->incomplete |=
            counters->traces.problem && pmu_reason_may_pass(counters->traces.problem->reason);
        if (rc == PMU_RING_REFUSED)
            return true;
    }
    return false;
}

static int plan_and_open_cores(struct pmu_session *session, struct pmu_session_sources from,
                               struct error *err)
{
    for (;;) {
        int rc = plan_within_limit(session, from.trial_cpus, err);
        if (rc < 0 || !open_cores(session, from.watch))
            return rc;
        pmu_session_close(session, false);
        size_t bytes = 0;
        array_foreach (cpu, session->cpus, session->n_cpus)
            bytes += pmu_round_locked_size(&cpu->type->round) +
                     (cpu->type->samples_cgroups ? pmu_cgroup_samples_locked_size() : 0);
        error_set(err, ENOBUFS, "raise LimitMEMLOCK (ulimit -l) or kernel.perf_event_mlock_kb",
                  "the sample rings need %zu KiB of locked memory, and the kernel refuses",
                  bytes >> 10);
        if (!give_up(session, true, err))
            return PMU_RING_REFUSED;
    }
}

static void open_cgroup_samples(struct pmu_session *session, struct pmu_measured_cpu *cpu,
                                int watch)
{
    int rc = pmu_cgroup_samples_open(&cpu->cgroup_samples, &session->options->cgroup_observer,
                                     cpu->place.id, watch, (int)(cpu->core - session->cores));
    if (!rc)
        return;
    pmu_open_problem(&session->options->paths, rc, "the cgroups' switches and page faults",
                     &session->samples_failure);
    cpu->type->samples_problem = &session->samples_failure;
    session->incomplete |= pmu_reason_may_pass(session->samples_failure.reason);
}

static void open_always_on(struct pmu_session *session, struct pmu_session_sources from)
{
    struct pmu_session *earlier = from.earlier;
    array_foreach (cpu, session->cpus, session->n_cpus) {
        struct pmu_measured_cpu *old = earlier ? pmu_session_cpu(earlier, cpu->place.id) : NULL;
        struct pmu_cpu_counters *counters = &cpu->core->cpus[cpu->sibling];
        struct pmu_problem why;
        int rc = pmu_cpu_counters_open_always_on(counters,
                                                 old ? &old->core->cpus[old->sibling] : NULL, &why);
        note_failure(session, rc, &why);
        cpu->busy_total = old ? old->busy_total : NAN;
        if (cpu->type->samples_cgroups && counters->groups)
            open_cgroup_samples(session, cpu, from.watch);
    }
    array_foreach (uncore, session->uncores, session->n_uncores) {
        struct pmu_uncore *old = NULL;
        for (int i = 0; earlier && i < earlier->n_uncores; i++)
            old = earlier->uncores[i].collector == uncore->collector ? &earlier->uncores[i] : old;
        if (pmu_uncore_open(uncore, old, &session->options->paths) < 0)
            session->incomplete |= uncore->problem.reason != PMU_UNSUPPORTED;
    }
}

static struct pmu_group *reserve(const struct pmu_core_type_plan *type)
{
    int cpu = cpuset_next(&type->core.cpus, -1);
    return pmu_reserve(&(struct pmu_request){type->model, .pid = -1, .cpu = cpu});
}

static int make_room_to_work(struct pmu_session *session, struct error *err)
{
    struct arena *arena = &session->arena;
    int events = 1, counters = session->types->model->n_counters;
    array_foreach (core, session->cores, session->n_cores)
        if (!pmu_core_init(core, arena))
            return error_no_memory(err);
    array_foreach (cpu, session->cpus, session->n_cpus) {
        events = MAX(events, cpu->type->model->n_events);
        cpu->excesses = arena_alloc(arena, cpu->type->model->n_bounds, 1);
        cpu->gaps = arena_alloc(arena, counters + 1, 1);
        /* A counter that has never had an estimate is withheld after its first miss. */
        if (cpu->gaps)
            memset(cpu->gaps, PMU_LONGEST_GAP - 1, counters + 1);
    }
    session->values = arena_alloc(arena, counters, sizeof(*session->values));
    session->broken_by = arena_alloc(arena, events, sizeof(void *));
    session->core_estimates = arena_alloc(arena, events, sizeof(double));
    session->core_observed = arena_alloc(arena, events, sizeof(double));
    return arena->failed ? error_no_memory(err) : 0;
}

static const struct pmu_core_type_plan *type_with_same_pmu(const struct pmu_session *session,
                                                           const struct pmu_core_type_plan *type)
{
    for (int i = 0; session && i < session->n_types; i++)
        if (!strcmp(session->types[i].core.device.name, type->core.device.name))
            return &session->types[i];
    return NULL;
}

int pmu_session_new(struct pmu_session_sources from, struct pmu_session **out, struct error *err)
{
    struct pmu_session *session = calloc(1, sizeof(*session));
    if (!session)
        return error_no_memory(err);
    session->options = from.options;
    session->collectors = from.options->collectors;
    file_take_trouble();
    int rc = pmu_topology_read(&from.options->paths, &session->topology, err)
                 ?: lay_out(session, from.pace, err);
    array_foreach (type, session->types, session->n_types)
        rc = rc
                 ?: pmu_core_type_plan_load(type, from.options,
                                            type_with_same_pmu(from.earlier, type),
                                            from.same_catalog, err);
    struct pmu_group *reservation = rc ? NULL : reserve(session->types);
    rc = rc ?: plan_and_open_cores(session, from, err);
    pmu_group_free(reservation);
    rc = rc ?: make_room_to_work(session, err);
    if (!rc)
        open_always_on(session, from);
    int trouble = file_take_trouble();
    if (!rc && trouble)
        rc =
            error_system(err, -trouble, trouble == -EMFILE ? "raise LimitNOFILE (ulimit -n)" : NULL,
                         "cannot read what sysfs and procfs say of this machine");
    if (rc < 0)
        pmu_session_free(session);
    else
        *out = session;
    return rc;
}

void pmu_session_close(struct pmu_session *session, bool keeps_always_on)
{
    for (int i = 0; i < session->n_cpus; i++) {
        pmu_cpu_counters_close(&session->counters[i], keeps_always_on);
        pmu_cgroup_samples_close(&session->cpus[i].cgroup_samples);
    }
    array_foreach (type, session->types, session->n_types)
        pmu_census_end(&type->census);
    for (int i = 0; !keeps_always_on && i < session->n_uncores; i++)
        pmu_uncore_close(&session->uncores[i]);
}

void pmu_session_free(struct pmu_session *session)
{
    if (!session)
        return;
    pmu_session_close(session, false);
    for (int i = 0; i < session->n_uncores; i++)
        pmu_uncore_free(&session->uncores[i]);
    for (int i = 0; i < session->n_types; i++)
        pmu_core_type_plan_free(&session->types[i]);
    pmu_topology_free(&session->topology);
    arena_free(&session->arena);
    free(session);
}

void pmu_session_look_at_online(struct pmu_session *session)
{
    struct cpuset online;
    struct error ignored;
    if (!pmu_online_cpus(&session->options->paths, &online, &ignored))
        session->online = online;
    session->looked_ns = kernel_now_ns();
}

struct pmu_measured_cpu *pmu_session_cpu(const struct pmu_session *session, int cpu)
{
    return cpu >= 0 && cpu <= session->highest_cpu ? session->by_number[cpu] : NULL;
}

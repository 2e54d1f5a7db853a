#include "exporter/metrics/diagnosis.h"

#include <ctype.h>

#include "exporter/metrics/loss.h"
#include "exporter/metrics/socket_figures.h"

/* Rules of thumb. */
static const double idle_hertz = 1e8, idle_cpus = 0.03;
static const double notable_difference = 0.05, notable_remote_share = 0.2;
static const double notable_hitm_per_1000 = 1, low_coverage = 0.01;

const char *const diagnosis_state_names[] = {[MEASURING] = "measuring",
                                             [IDLE] = "idle",
                                             [BALANCED] = "balanced",
                                             [BOTTLENECK] = "bottleneck",
                                             [UNKNOWN] = "unknown"};

struct examination {
    const struct snapshot *snapshot;
    const struct scope *scope;
    struct cause_figures figures;
    const struct loss *place; /* Whose figures those are, if not the average over the scope. */
    struct diagnosis *out;
};

/* ---- Sentences ---- */

/* Appends to a text. What follows a full stop, or nothing, begins a new sentence. */
static void append(char *text, size_t size, const char *format, va_list args)
{
    size_t length = strlen(text);
    bool begins = !length || text[length - 1] == '.';
    if (length && begins && length + 1 < size)
        text[length++] = ' ';
    vsnprintf(text + length, size - length, format, args);
    if (begins)
        text[length] = (char)toupper((unsigned char)text[length]);
}

#define APPEND_ARGUMENTS(array, format)                                                            \
    do {                                                                                           \
        va_list args;                                                                              \
        va_start(args, format);                                                                    \
        append(array, sizeof(array), format, args);                                                \
        va_end(args);                                                                              \
    } while (0)

static PRINTF(2, 3) void say(struct diagnosis *out, const char *format, ...)
{
    APPEND_ARGUMENTS(out->summary, format);
}

static PRINTF(2, 3) void advise(struct diagnosis *out, const char *format, ...)
{
    char(*text)[sizeof(*out->advice)] = &out->advice[out->n_advice++];
    **text = '\0';
    APPEND_ARGUMENTS(*text, format);
}

static PRINTF(2, 3) void caution(struct diagnosis *out, const char *format, ...)
{
    char(*text)[sizeof(*out->caveats)] = &out->caveats[out->n_caveats++];
    **text = '\0';
    APPEND_ARGUMENTS(*text, format);
}

/* ---- Figures ---- */

static bool is_on(const struct snapshot *snapshot, const struct scope *scope,
                  enum pmu_collector collector)
{
    return scope->kind == SCOPE_CGROUP || snapshot->config->collectors & PMU_BIT(collector);
}

static bool is_of_command(const struct examination *exam)
{
    return exam->snapshot->config->command == COMMAND_STAT;
}

static double percent(const struct examination *exam, int counter)
{
    return 100 * exam->figures.shares[counter];
}

/* NAN if no cycles are counted. */
static double busiest_hertz(const struct snapshot *snapshot, const struct scope *scope)
{
    double hertz = NAN;
    if (scope->kind == SCOPE_CPU)
        return scope->rates[COUNTER_CYCLES];
    scopes_foreach (cpu, snapshot, SCOPE_CPU)
        if (scope_holds(scope, cpu))
            hertz = fmax(hertz, cpu->rates[COUNTER_CYCLES]);
    return hertz;
}

static bool is_idle(const struct snapshot *snapshot, const struct scope *scope)
{
    if (scope->kind == SCOPE_CGROUP)
        return scope->cpus_used < idle_cpus && !(scope->rates[COUNTER_CYCLES] >= idle_hertz);
    return busiest_hertz(snapshot, scope) < idle_hertz;
}

/* ---- Without Top-Down ---- */

static void describe_idle(const struct examination *exam)
{
    exam->out->state = IDLE;
    if (is_of_command(exam)) {
        say(exam->out,
            "It mostly waits, for something such as a disk, the network or a lock: it runs "
            "under %.0f million cycles a second.",
            idle_hertz / 1e6);
        return;
    }
    if (exam->scope->kind == SCOPE_CGROUP)
        say(exam->out, "Nearly idle: it uses under %.0f%% of a CPU.", 100 * idle_cpus);
    else
        say(exam->out, "Nearly idle: %s %.0f million cycles a second.",
            exam->scope->kind == SCOPE_CPU ? "it runs under" : "no CPU runs", idle_hertz / 1e6);
    advise(exam->out, "If a service is slow now, it waits for something else: a disk, the network "
                      "or a lock.");
}

static const char *how_to_look_again(const struct examination *exam)
{
    return is_of_command(exam) ? "Measure more runs with --repeat" : "Look again in a moment";
}

static void explain_no_topdown(const struct examination *exam)
{
    const struct snapshot *snapshot = exam->snapshot;
    const struct scope *scope = exam->scope;
    struct diagnosis *out = exam->out;
    const struct pmu_health *health = &snapshot->status->health[PMU_TOPDOWN];
    bool is_cgroup = scope->kind == SCOPE_CGROUP;
    if (is_cgroup && isnan(scope->coverage[PMU_TOPDOWN]) && !health->problem.reason)
        health = &snapshot->status->health[PMU_CGROUPS];

    if (!is_on(snapshot, scope, PMU_TOPDOWN)) {
        say(out, "The bottleneck can't be named: the collector topdown is off.");
        advise(out, is_of_command(exam) ? "Give --collector.topdown."
                                        : "Start the exporter with --collector.topdown.");
    } else if (scope->withheld_shares) {
        say(out,
            "The bottleneck can't be named: the Top-Down shares add up to %.0f%%, and are "
            "withheld.",
            100 * scope->withheld_shares);
        advise(out, "%s. If it lasts, an event counts wrongly: run `pmu_exporter verify`.",
               how_to_look_again(exam));
    } else if (is_cgroup && !isnan(scope->coverage[PMU_TOPDOWN])) {
        say(out, "The bottleneck can't be named: too little of its CPU time was seen (%.2g%%).",
            100 * scope->coverage[PMU_TOPDOWN]);
    } else if (health->problem.reason && (is_cgroup || isnan(scope->counters[COUNTER_RETIRING]))) {
        say(out, "The bottleneck can't be named: %s.", health->problem.error.text);
        if (*health->problem.error.remedy)
            advise(out, "%s.", health->problem.error.remedy);
    } else if (is_of_command(exam)) {
        say(out, "The bottleneck can't be named: too few of Top-Down's events had a turn.");
        advise(out, "%s.", how_to_look_again(exam));
    } else {
        out->state = MEASURING;
        say(out, "Measuring: Top-Down's events have not had a turn in this work yet.");
    }
}

static void describe_without_topdown(const struct examination *exam)
{
    explain_no_topdown(exam);
    double ipc = exam->figures.shares[COUNTER_CYCLES];
    if (!isnan(ipc))
        say(exam->out,
            "It runs %.2f instructions per cycle. Well below 1 a CPU mostly waits, often for "
            "memory; above 2 it mostly computes.",
            ipc);
}

/* ---- A bottleneck ---- */

static void name_place(const struct examination *exam, const struct loss *place)
{
    enum { LONGEST_LIST = 40 };
    int count = cpuset_count(&place->ids), in_node = 0;
    scopes_foreach (cpu, exam->snapshot, SCOPE_CPU)
        in_node += cpu->node == place->node;
    AUTO(buffer_free) struct buffer list = {0};
    cpuset_format(&place->ids, &list);
    if (place->kind == SCOPE_CPU && count == in_node && exam->scope->kind == SCOPE_HOST) {
        say(exam->out, "node %d", place->node);
        return;
    }
    if (list.size > LONGEST_LIST)
        say(exam->out, "%d %ss", count, place->kind == SCOPE_CPU ? "CPU" : "node");
    else
        say(exam->out, "%s%s %s", place->kind == SCOPE_CPU ? "CPU" : "node", count > 1 ? "s" : "",
            buffer_text(&list));
    if (place->kind == SCOPE_CPU && exam->out->worst_node >= 0)
        say(exam->out, " of node %d", place->node);
}

static void begin_with_place(const struct examination *exam)
{
    const struct scope *scope = exam->scope;
    say(exam->out, "Largest bottleneck");
    if (scope->sibling) {
        say(exam->out, " of the core that it shares with CPU %d", scope->sibling->id);
    } else if (exam->place) {
        say(exam->out, ", on ");
        name_place(exam, exam->place);
    }
    say(exam->out, ": ");
}

static void describe_path(const struct examination *exam)
{
    static const struct {
        const char *before, *unit;
    } wordings[DEEPEST_LEVEL] = {{"", " of slots"},
                                 {", mostly ", ""},
                                 {"Its largest cause is ", " of cycles"},
                                 {", through ", ""}};
    struct diagnosis *out = exam->out;
    for (int level = 0; level < out->depth; level++) {
        bool ends = level % 2 || level + 1 == out->depth;
        say(out, "%s%s (%.0f%%%s)%s", wordings[level].before, cause_title(out->path[level]),
            percent(exam, out->path[level]->counter), wordings[level].unit, ends ? "." : "");
    }
}

static void describe_coarse_path(const struct examination *exam, const struct bottleneck *found)
{
    struct diagnosis *out = exam->out;
    const double *figures = exam->figures.shares;
    say(out, "%s (the %s stalls in %.0f%% of cycles)", cause_title(out->path[0]),
        found->measures[0] == COUNTER_STALL_BACKEND ? "backend" : "frontend",
        percent(exam, found->measures[0]));
    if (out->depth > 1) {
        int misses = found->measures[1];
        say(out, ", probably %s (%.0f %s in 1,000 instructions", cause_title(out->path[1]),
            figures[misses], misses == COUNTER_L2_MISSES ? "L2 misses" : "mispredicts");
        if (misses == COUNTER_L2_MISSES && !isnan(figures[COUNTER_L3_MISSES]))
            say(out, ", and %.0f of L3", figures[COUNTER_L3_MISSES]);
        say(out, ")");
    }
    say(out, ".");
}

/* A node that is idle loses nothing. */
static const struct scope *find_worst_node(const struct examination *exam, int counter,
                                           struct cause_figures *worst_figures)
{
    const struct scope *worst = NULL;
    double least = INFINITY;
    scopes_foreach (node, exam->snapshot, SCOPE_NODE) {
        struct cause_figures figures;
        cause_figures_read(exam->snapshot, node, &figures);
        double share = is_idle(exam->snapshot, node) ? 0 : figures.shares[counter];
        least = fmin(least, share);
        if (share > (worst ? worst_figures->shares[counter] : 0)) {
            worst = node;
            *worst_figures = figures;
        }
    }
    if (!worst)
        return NULL;
    double share = worst_figures->shares[counter];
    double error = fmax(worst_figures->errors[counter], 0);
    return share * (1 - error) - least >= notable_difference ? worst : NULL;
}

static void lead_to(const struct examination *exam, enum data_lead lead)
{
    int event = lead == LEAD_CONTENTION ? PMU_CONTENTION : PMU_LOAD_LATENCY;
    exam->out->leads[lead] = exam->snapshot->status->samplers & PMU_BIT(event);
}

/* Why memory may be slow, beyond the misses themselves. */
static void add_memory_causes(const struct examination *exam, const struct cause_figures *figures)
{
    struct diagnosis *out = exam->out;
    double remote = figures->shares[COUNTER_REMOTE_DRAM];
    if (remote >= notable_remote_share) {
        say(out, "It gets %.0f%% of its DRAM loads from a remote node.", 100 * remote);
        if (exam->snapshot->status->has_several_nodes) {
            advise(out, "Keep each process and its memory on one node, for instance with numactl.");
            lead_to(exam, LEAD_PLACEMENT);
        } else {
            advise(out, "Linux sees only one node: in a guest, choose a size that fits in one or "
                        "shows both; otherwise turn off node interleaving in the firmware.");
        }
    }
    if (figures->shares[COUNTER_SNOOP_HITM] >= notable_hitm_per_1000) {
        say(out, "It often loads data that another core has just changed.");
        advise(out, "Look for a contended lock, or for threads that write to one cache line.");
        lead_to(exam, LEAD_CONTENTION);
    }
}

static void describe_saturation(const struct examination *exam, int measure)
{
    struct diagnosis *out = exam->out;
    struct memory_wait wait = {exam->snapshot, exam->scope, out->worst_node, measure,
                               exam->figures.shares[COUNTER_REMOTE_DRAM] >= notable_remote_share};
    const struct scope *socket;
    out->memory = saturation_judge(&wait, &socket);
    if (!socket)
        return;
    struct socket_figures figures = socket_figures_of(socket);
    if (lacks_its_peak(figures))
        say(out,
            "Memory's peak can't be read, so it takes --memory.peak to tell if it is saturated.");
    if (isnan(figures.utilization))
        return;
    static const char *const verdicts[] = {[MEMORY_UNDECIDED] =
                                               "may be saturated at times or in part",
                                           [MEMORY_SATURATED] = "is saturated",
                                           [MEMORY_HAS_ROOM] = "is not saturated"};
    say(out, "Memory %s: socket %d moves %.0f%% of its peak", verdicts[out->memory], socket->id,
        100 * figures.utilization);
    if (is_uneven(figures))
        say(out, ", its fullest channel %.0f%%", 100 * figures.fullest_channel);
    double seconds = isnan(figures.latencies[0]) ? figures.latencies[2] : figures.latencies[0];
    if (!isnan(seconds))
        say(out, ", and a read there takes %.0f ns", 1e9 * seconds);
    say(out, ".");
}

static void give_advice(const struct examination *exam, const struct cause *cause)
{
    const struct status *status = exam->snapshot->status;
    bool looks_full = cause->counter == COUNTER_STALL_MEMORY_BANDWIDTH;
    if (exam->out->memory == MEMORY_SATURATED || (looks_full && !exam->out->memory))
        advise(exam->out, "%s%s", cause_of(COUNTER_STALL_MEMORY_BANDWIDTH)->advice,
               status->has_several_nodes ? " Or spread the work and its memory over more nodes."
                                         : "");
    else if (looks_full)
        advise(exam->out,
               "Each core has as many misses on their way as it can, and memory could serve "
               "more. Use more cores, or move less data.");
    else
        advise(exam->out, "%s", cause->advice);
    if (status->samplers & PMU_BIT(cause->event))
        exam->out->event = cause->event;
    else if (cause->is_far_memory && status->samplers & PMU_BIT(PMU_L3_MISSES))
        exam->out->event = PMU_L3_MISSES;
    else if (cause->is_far_memory && status->samplers & PMU_BIT(PMU_LOAD_LATENCY))
        exam->out->event = PMU_LOAD_LATENCY;
    if (cause->event == PMU_LOAD_LATENCY || cause->is_far_memory)
        lead_to(exam, LEAD_DATA);
    /* Where no counter tells of HITM, as on AMD, the samples still can. */
    bool lacks_hitm = isnan(exam->figures.shares[COUNTER_SNOOP_HITM]);
    if (cause->counter == COUNTER_STALL_L3 || cause->counter == COUNTER_STALL_STORE ||
        (cause->event == PMU_LOAD_LATENCY && lacks_hitm))
        lead_to(exam, LEAD_CONTENTION);
}

static void describe_place(const struct examination *exam, int measure, bool may_be_memory,
                           const struct cause *last)
{
    struct cause_figures figures;
    const struct scope *node =
        exam->scope->kind == SCOPE_HOST && !exam->place && !is_of_command(exam)
            ? find_worst_node(exam, measure, &figures)
            : NULL;
    if (node) {
        exam->out->worst_node = node->id;
        say(exam->out, "Node %d loses the most this way (%.0f%%).", node->id,
            100 * figures.shares[measure]);
    }
    if (exam->place && exam->scope->sibling)
        say(exam->out, "These are the stalls of CPU %d.", cpuset_next(&exam->place->ids, -1));
    if (last->is_far_memory)
        describe_saturation(exam, measure);
    give_advice(exam, last);
    if (may_be_memory)
        add_memory_causes(exam, node ? &figures : &exam->figures);
}

static void explain_end(const struct examination *exam, const struct bottleneck *found)
{
    const struct snapshot *snapshot = exam->snapshot;
    struct diagnosis *out = exam->out;
    const char *last = cause_title(found->path[found->depth - 1]);
    if (found->end == TOO_NOISY)
        caution(out, "The parts of %s are too noisy to rank.", last);
    if (found->end != PART_NOT_COUNTED)
        return;
    enum pmu_collector collector = pmu_counter_collector(found->next->counter);
    const char *missing = cause_title(found->next);
    if (exam->scope->kind == SCOPE_CGROUP)
        caution(out, "A cgroup has only level 1. Its CPUs' diagnosis may go further.");
    else if (!is_on(snapshot, exam->scope, collector))
        caution(out, "The collector %s, which would go further, is off.",
                pmu_collector_name(collector));
    else if (is_of_command(exam) &&
             snapshot->status->health[collector].problem.reason == PMU_STARVED)
        caution(out, "%s had no turn, so no part of %s is named.", missing, last);
    else if (isnan(exam->scope->counters[found->next->counter]))
        caution(out, "%s can't be counted here, so no part of %s is named.", missing, last);
    else if (exam->scope->kind != SCOPE_CPU && scope_is_hybrid(snapshot, exam->scope))
        caution(out, "%s can't be counted on all of these cores. Each type has its own diagnosis.",
                missing);
    else
        caution(out, "%s has no estimate yet, so no part of %s is named.", missing, last);
}

static void describe_bottleneck(const struct examination *exam, const struct bottleneck *found)
{
    struct diagnosis *out = exam->out;
    out->state = BOTTLENECK;
    out->depth = found->depth;
    memcpy(out->path, found->path, sizeof(out->path));
    if (exam->place && exam->scope->kind == SCOPE_HOST && exam->snapshot->n_scopes[SCOPE_NODE] > 1)
        out->worst_node = exam->place->node;
    begin_with_place(exam);
    if (found->is_coarse)
        describe_coarse_path(exam, found);
    else
        describe_path(exam);
    const struct cause *last = found->path[found->depth - 1];
    /* E-cores and some of Arm's count the cache levels, though not their parent. */
    const struct cause *level = last->counter == COUNTER_BACKEND_BOUND && found->end != TOO_NOISY
                                    ? largest_part(&exam->figures, COUNTER_MEMORY_BOUND)
                                    : NULL;
    if (level) {
        say(out, "It has %s in %.0f%% of cycles.", level->title, percent(exam, level->counter));
        last = level;
    }
    int category = MIN(found->depth, 2) - 1;
    describe_place(exam, found->measures[found->is_coarse ? 0 : category],
                   found->path[category]->event == PMU_LOAD_LATENCY, last);
    explain_end(exam, found);
}

/* ---- The whole ---- */

static void note_uncertainty(const struct examination *exam, const struct bottleneck *found)
{
    const double *errors = exam->figures.errors;
    double error = errors && !found->depth ? errors[COUNTER_RETIRING] : 0;
    for (int level = 0; errors && level < found->depth; level++)
        error = fmax(error, errors[found->measures[level]]);
    if (error > NOTABLE_ERROR)
        caution(exam->out, "These shares are estimates, with a relative error of up to %.0f%%.",
                fmin(100 * error, 999));
    double coverage = exam->scope->coverage[PMU_TOPDOWN];
    if (exam->scope->kind == SCOPE_CGROUP && coverage < low_coverage)
        caution(exam->out, "Only %.2g%% of its CPU time was seen.", 100 * coverage);
    if (found->is_coarse)
        caution(exam->out,
                "Without Top-Down, this goes by stalled cycles and misses. It can't say how much "
                "work is useful, which cache level holds loads up, or whether memory's bandwidth "
                "or its latency does.");
}

static void describe_balance(const struct examination *exam, const struct bottleneck *found)
{
    struct diagnosis *out = exam->out;
    out->state = BALANCED;
    say(out, "No bottleneck stands out");
    if (exam->scope->sibling)
        say(out, " on the core that it shares with CPU %d", exam->scope->sibling->id);
    if (found->is_coarse)
        say(out, ": the frontend stalls in %.0f%% of cycles, and the backend in %.0f%%.",
            percent(exam, COUNTER_STALL_FRONTEND), percent(exam, COUNTER_STALL_BACKEND));
    else
        say(out, ": %.0f%% of slots do useful work.", percent(exam, COUNTER_RETIRING));
    advise(out,
           "To go faster, run fewer instructions: a better algorithm, or vector instructions.");
}

static void describe_finding(const struct examination *exam, const struct bottleneck *found)
{
    exam->out->is_coarse = found->is_coarse;
    if (found->depth) {
        describe_bottleneck(exam, found);
    } else if (found->end == TOO_NOISY) {
        say(exam->out, "The bottleneck can't be named: the shares are too noisy. It may be %s",
            cause_title(found->next));
        if (found->is_coarse)
            say(exam->out, ".");
        else
            say(exam->out, " (%.0f%% of slots).", percent(exam, found->next->counter));
        advise(exam->out,
               "%s, or turn off collectors that you don't need, so that the others get more turns.",
               how_to_look_again(exam));
        return;
    } else {
        describe_balance(exam, found);
    }
    note_uncertainty(exam, found);
}

/* The averages stand if they lead the same way, as they are the figures that users see. */
static void describe_loss(struct examination *exam)
{
    struct loss core, place;
    if (exam->scope->sibling) {
        loss_of_core(exam->snapshot, exam->scope, &core);
        if (bottleneck_can_be_found(&core.figures))
            exam->figures = core.figures;
    }
    struct bottleneck found = bottleneck_find(&exam->figures);
    if (!is_of_command(exam) && loss_locate(exam->snapshot, exam->scope, &place)) {
        struct bottleneck there = bottleneck_find(&place.figures);
        if (there.depth && memcmp(there.path, found.path, sizeof(found.path)) != 0) {
            found = there;
            exam->place = &place;
            exam->figures = place.figures;
            if (place.kind == SCOPE_CPU)
                exam->out->cpus = place.ids;
        }
    }
    describe_finding(exam, &found);
    exam->place = NULL;
}

void diagnose(const struct snapshot *snapshot, const struct scope *scope, struct diagnosis *out)
{
    out->state = UNKNOWN;
    out->depth = out->n_advice = out->n_caveats = 0;
    out->worst_node = -1;
    out->cpus = (struct cpuset){0};
    out->is_coarse = false;
    out->memory = MEMORY_UNDECIDED;
    out->event = PMU_TIME;
    memset(out->leads, 0, sizeof(out->leads));
    *out->summary = '\0';
    struct examination exam = {snapshot, scope, .out = out};
    cause_figures_read(snapshot, scope, &exam.figures);
    if (is_idle(snapshot, scope))
        describe_idle(&exam);
    else if (!bottleneck_can_be_found(&exam.figures))
        describe_without_topdown(&exam);
    else
        describe_loss(&exam);
}

static void add_cgroup_filter(const struct scope *scope, char separator, struct buffer *out)
{
    const char *path = scope_label(scope, "id");
    /* cgroup=/ would hold all others too. */
    if (!path || *path != '/' || !path[1])
        return;
    buffer_printf(out, "%ccgroup=", separator);
    for (const unsigned char *byte = (const void *)path; *byte; byte++)
        buffer_printf(out, isalnum(*byte) || strchr("/-._", *byte) ? "%c" : "%%%02X", *byte);
}

void diagnosis_query(const struct diagnosis *diagnosis, const struct scope *scope,
                     struct buffer *out)
{
    buffer_printf(out, "event=%s&by=line", pmu_sampler_name(diagnosis->event));
    add_cgroup_filter(scope, '&', out);
}

void diagnosis_lead_route(enum data_lead lead, const struct scope *scope, struct buffer *out)
{
    static const char *const routes[DATA_LEADS] = {
        [LEAD_CONTENTION] = "/api/v1/contention",
        [LEAD_PLACEMENT] = "/api/v1/hotspots?event=load_latency&by=placement",
        [LEAD_DATA] = "/api/v1/hotspots?event=load_latency&by=data"};
    buffer_puts(out, routes[lead]);
    add_cgroup_filter(scope, strchr(routes[lead], '?') ? '&' : '?', out);
}

/* SPDX-License-Identifier: MIT */
/* A model of the core PMU's registers, so that Linux's own Intel and AMD drivers run under QEMU.
 * README.md says what is modelled. The launcher describes the machine in the file `chip` in QEMU's
 * working folder; without that, as in the lab, the hooks do nothing. A CPU's counters are brought
 * up to date when a register is accessed, and by a timer that is set for the next overflow. */
#include "qemu/osdep.h"

#include <math.h>

#include "model_chip.h"
#include "qemu/main-loop.h"
#include "qemu/timer.h"

#define BIT64(n) (1ULL << (n))
#define WRAP BIT64(48)

enum { FIXED = 32, COUNTERS = 36, METRICS = 8, MAX_CPUS = 64, MAX_EVENTS = 512, MAX_ROWS = 32 };
enum { COMPUTE, MEMORY };
enum { CONTROL_LEAF = 0x4d500000, MESSAGE_SIZE = 256 }; /* As in control.c. */

struct event {
    uint64_t config, counters;
    double per_ms[2];
};

struct row {
    uint64_t cycles, source;
    double share[2];
};

struct core_type {
    int highest_cpu, hybrid_type, metrics;
    struct event events[MAX_EVENTS];
    struct row rows[MAX_ROWS];
    int n_events, n_rows;
};

/* Bursts of work, during which `load` replaces the CPU's own. */
struct jobs {
    GRand *random; /* NULL if the CPU has no jobs. */
    bool periodic, either, running;
    int left_out; /* With `either`, the workload that the current job doesn't do. */
    int64_t length_ns, gap_ns, next_change_ns;
    double load[2];
};

static struct {
    bool intel, stops_when_halted, withholds_overflows;
    int version, general, fixed, pebs_format, split_latency, zen4_ibs, backed;
    struct core_type types[2];
    int n_types;
    GHashTable *undescribed;
    GRand *random;
} chip;

static struct cpu {
    CPUState *state;
    QEMUTimer *timer;
    const struct core_type *type;
    int64_t then_ns;
    bool halted;
    struct jobs jobs;
    double load[2], worked_ms[2], metric[METRICS], ibs_count, draw;
    long double count[COUNTERS]; /* Near 2^48, a double would drop the steps of rare events. */
    uint64_t select[FIXED], fixed_control, global_control, global_status;
    uint64_t pebs_enable, pebs_layout, threshold, offcore[2], ds_area, ibs[7];
    uint64_t accesses;
} model_cpus[MAX_CPUS];

static const struct event *find_event(const struct cpu *cpu, uint64_t config)
{
    for (int i = 0; i < cpu->type->n_events; i++)
        if (cpu->type->events[i].config == config)
            return &cpu->type->events[i];
    return NULL;
}

static bool is_stopped(const struct cpu *cpu)
{
    return cpu->halted && chip.stops_when_halted;
}

static double load_of(const struct cpu *cpu, int workload)
{
    if (!cpu->jobs.running)
        return cpu->load[workload];
    return cpu->jobs.either && workload == cpu->jobs.left_out ? 0 : cpu->jobs.load[workload];
}

static double per_ns(const struct cpu *cpu, uint64_t config)
{
    const struct event *event = find_event(cpu, config);
    if (!event || is_stopped(cpu))
        return 0;
    double per_ms = event->per_ms[COMPUTE] * load_of(cpu, COMPUTE) +
                    event->per_ms[MEMORY] * load_of(cpu, MEMORY);
    return per_ms / 1e6;
}

static uint64_t fixed_bits(const struct cpu *cpu, int counter)
{
    return cpu->fixed_control >> 4 * (counter - FIXED) & 0xf;
}

static uint64_t config_of(const struct cpu *cpu, int counter)
{
    static const uint64_t fixed_events[] = {0xc0, 0x3c, 0x300, 0x400};
    if (counter >= FIXED)
        return fixed_events[counter - FIXED] | (fixed_bits(cpu, counter) & 4 ? BIT64(21) : 0);
    uint64_t config = cpu->select[counter] & (chip.intel ? 0xffa4ffff : 0xfff84ffff);
    if (chip.intel && (config == 0x1b7 || config == 0x12a))
        return config | cpu->offcore[0] << 16;
    if (chip.intel && (config == 0x1bb || config == 0x12b))
        return config | cpu->offcore[1] << 16;
    return config;
}

static bool is_on(const struct cpu *cpu, int counter)
{
    if (chip.version > 1 && !(cpu->global_control & BIT64(counter)))
        return false;
    if (counter >= FIXED)
        return fixed_bits(cpu, counter) & 3;
    return cpu->select[counter] & BIT64(22) && cpu->select[counter] & 3 << 16;
}

static bool can_count(const struct cpu *cpu, int counter)
{
    const struct event *event = find_event(cpu, config_of(cpu, counter));
    return event && (counter >= FIXED || event->counters & BIT64(counter));
}

/* A hypervisor can offer more general counters than its host has free. The last ones stand still.
 */
static bool advances(const struct cpu *cpu, int counter)
{
    int before = 0;
    for (int i = 0; chip.backed && counter < FIXED && i < counter; i++)
        before += is_on(cpu, i);
    return is_on(cpu, counter) && can_count(cpu, counter) && (!chip.backed || before < chip.backed);
}

static bool interrupts(const struct cpu *cpu, int counter)
{
    return counter >= FIXED ? fixed_bits(cpu, counter) & 8 : cpu->select[counter] & BIT64(20);
}

static void raise_interrupt(struct cpu *cpu)
{
    if (!chip.withholds_overflows)
        cpu_interrupt(cpu->state, CPU_INTERRUPT_NMI);
}

/* With IbsOpL3MissOnly, only data sources beyond the CCX's own caches, which are 1, are kept. */
static bool is_dropped(const struct cpu *cpu, const struct row *row)
{
    return !chip.intel && cpu->ibs[0] & BIT64(16) && (row->source >> 32 & 7) <= 1;
}

static double weight_of(const struct cpu *cpu, const struct row *row, const struct event *tagged)
{
    return row->share[COMPUTE] * load_of(cpu, COMPUTE) * tagged->per_ms[COMPUTE] +
           row->share[MEMORY] * load_of(cpu, MEMORY) * tagged->per_ms[MEMORY];
}

static double kept_weight_of(const struct cpu *cpu, const struct row *row,
                             const struct event *tagged)
{
    return is_dropped(cpu, row) ? 0 : weight_of(cpu, row, tagged);
}

/* Steps of the golden ratio, so that few samples already have the table's shares. */
static const struct row *draw_row(struct cpu *cpu, uint64_t config)
{
    const struct event *tagged = find_event(cpu, config);
    double total = 0;
    for (int i = 0; i < cpu->type->n_rows; i++)
        total += kept_weight_of(cpu, &cpu->type->rows[i], tagged);
    cpu->draw += 0.6180339887498949;
    cpu->draw -= cpu->draw >= 1;
    double left = cpu->draw * total;
    for (int i = 0; i < cpu->type->n_rows - 1; i++)
        if ((left -= kept_weight_of(cpu, &cpu->type->rows[i], tagged)) < 0)
            return &cpu->type->rows[i];
    return &cpu->type->rows[cpu->type->n_rows - 1];
}

static int fill_pebs_record(struct cpu *cpu, int counter, uint64_t *record)
{
    CPUX86State *env = cpu->state->env_ptr;
    uint64_t config = config_of(cpu, counter), memory[3] = {0};
    if (config == 0x1cd || config == 0x5d0) {
        const struct row *row = draw_row(cpu, config);
        memory[0] = env->regs[R_ESP];
        memory[1] = row->source;
        memory[2] = chip.split_latency ? row->cycles << 32 | (row->cycles + 7) : row->cycles;
    }
    if (chip.pebs_format < 4) {
        record[0] = env->eflags;
        record[1] = record[22] = env->eip;
        record[8] = env->regs[R_EBP];
        record[9] = env->regs[R_ESP];
        record[18] = BIT64(counter);
        memcpy(&record[19], memory, sizeof(memory));
        record[24] = cpu_get_tsc(env);
        return chip.pebs_format == 2 ? 24 : 25;
    }
    int size = 4;
    record[1] = env->eip;
    record[2] = BIT64(counter);
    record[3] = cpu_get_tsc(env);
    if (cpu->pebs_layout & 1) {
        memcpy(&record[size], memory, sizeof(memory));
        size += 4;
    }
    if (cpu->pebs_layout & 2) {
        record[size] = env->eflags;
        record[size + 1] = env->eip;
        memcpy(&record[size + 2], env->regs, 16 * sizeof(*record));
        size += 18;
    }
    record[0] = (uint64_t)size * 8 << 48 | (cpu->pebs_layout & 3);
    return size;
}

static void take_pebs_samples(struct cpu *cpu, int counter)
{
    enum { INDEX = 5, MAXIMUM, THRESHOLD, RESETS };
    uint64_t area[RESETS + 48] = {0};
    cpu_memory_rw_debug(cpu->state, cpu->ds_area, area, sizeof(area), false);
    int slot = counter < FIXED || chip.pebs_format >= 5 ? counter : counter - FIXED + 8;
    while (cpu->count[counter] >= WRAP) {
        uint64_t record[32] = {0};
        int bytes = 8 * fill_pebs_record(cpu, counter, record);
        cpu->count[counter] += (double)(area[RESETS + slot] & (WRAP - 1)) - WRAP;
        if (area[INDEX] + bytes > area[MAXIMUM])
            continue;
        cpu_memory_rw_debug(cpu->state, area[INDEX], record, bytes, true);
        area[INDEX] += bytes;
    }
    cpu_memory_rw_debug(cpu->state, cpu->ds_area + 8 * INDEX, &area[INDEX], 8, true);
    if (area[INDEX] >= area[THRESHOLD] && !(cpu->global_status & BIT64(62))) {
        cpu->global_status |= BIT64(62);
        raise_interrupt(cpu);
    }
}

static bool ibs_is_on(const struct cpu *cpu)
{
    return (cpu->ibs[0] & 3 << 17) == BIT64(17);
}

static uint64_t ibs_config(const struct cpu *cpu)
{
    return cpu->ibs[0] & BIT64(19) ? 0xc1 : 0x76; /* Operations, or cycles. */
}

/* Of the operations that could become a sample. */
static double ibs_per_ns(const struct cpu *cpu)
{
    const struct event *tagged = find_event(cpu, ibs_config(cpu));
    double all = 0, kept = 0;
    for (int i = 0; i < cpu->type->n_rows; i++) {
        all += weight_of(cpu, &cpu->type->rows[i], tagged);
        kept += kept_weight_of(cpu, &cpu->type->rows[i], tagged);
    }
    return all > 0 ? per_ns(cpu, ibs_config(cpu)) * (kept / all) : 0;
}

static double ibs_period(const struct cpu *cpu)
{
    return (cpu->ibs[0] & 0xffff) << 4 | (cpu->ibs[0] & 0x7f << 20);
}

/* A row's source has IbsOpData2 in its upper half and IbsOpData3 in its lower. */
static void take_ibs_sample(struct cpu *cpu)
{
    const struct row *row = draw_row(cpu, ibs_config(cpu));
    cpu->ibs_count = 0;
    cpu->ibs[0] |= BIT64(18);
    cpu->ibs[1] = ((CPUX86State *)cpu->state->env_ptr)->eip;
    cpu->ibs[3] = row->source >> 32;
    cpu->ibs[4] = row->cycles << 32 | (uint32_t)row->source;
    if (row->source & 3) { /* A load or a store has its linear address. */
        cpu->ibs[4] |= BIT64(17);
        cpu->ibs[5] = ((CPUX86State *)cpu->state->env_ptr)->regs[R_ESP];
    }
    raise_interrupt(cpu);
}

/* The load must be the same for the whole span. */
static void count_until(struct cpu *cpu, int64_t until_ns)
{
    int64_t span_ns = until_ns - cpu->then_ns;
    cpu->then_ns = until_ns;
    /* The driver freezes the PMU while it works, for far longer here than on silicon. */
    bool frozen = chip.version > 1 && !cpu->global_control;
    for (int work = COMPUTE; work <= MEMORY && !is_stopped(cpu) && !frozen; work++)
        cpu->worked_ms[work] += load_of(cpu, work) * span_ns / 1e6;
    for (int i = 0; i < COUNTERS; i++) {
        if (!advances(cpu, i))
            continue;
        cpu->count[i] += span_ns * per_ns(cpu, config_of(cpu, i));
        for (int m = 0; i == FIXED + 3 && m < cpu->type->metrics; m++)
            cpu->metric[m] += span_ns * per_ns(cpu, 0x8000 + (m << 8));
        if (cpu->count[i] < WRAP)
            continue;
        if (cpu->pebs_enable & BIT64(i) && cpu->ds_area) {
            take_pebs_samples(cpu, i);
            continue;
        }
        cpu->count[i] -= WRAP;
        cpu->global_status |= BIT64(i);
        if (interrupts(cpu, i))
            raise_interrupt(cpu);
    }
    if (ibs_is_on(cpu) && (cpu->ibs_count += span_ns * ibs_per_ns(cpu)) >= ibs_period(cpu))
        take_ibs_sample(cpu);
}

/* Random gaps are exponentially distributed. */
static int64_t draw_gap_ns(struct jobs *jobs)
{
    if (jobs->periodic)
        return jobs->gap_ns;
    return -log(1 - g_rand_double(jobs->random)) * jobs->gap_ns;
}

/* Jobs start and end on time, however late this runs. */
static void advance(struct cpu *cpu)
{
    int64_t now_ns = MAX(qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL), cpu->then_ns);
    struct jobs *jobs = &cpu->jobs;
    while (jobs->random && jobs->next_change_ns <= now_ns) {
        count_until(cpu, jobs->next_change_ns);
        jobs->running = !jobs->running;
        if (jobs->either)
            jobs->left_out = g_rand_boolean(jobs->random);
        jobs->next_change_ns += jobs->running ? jobs->length_ns : draw_gap_ns(jobs);
    }
    count_until(cpu, now_ns);
}

static void arm_timer(struct cpu *cpu)
{
    double wait_ns = 1e9;
    if (cpu->jobs.random)
        wait_ns = MIN(wait_ns, cpu->jobs.next_change_ns - cpu->then_ns);
    for (int i = 0; i < COUNTERS; i++)
        if (advances(cpu, i) && per_ns(cpu, config_of(cpu, i)) > 0)
            wait_ns = MIN(wait_ns, (WRAP - cpu->count[i]) / per_ns(cpu, config_of(cpu, i)));
    if (ibs_is_on(cpu) && ibs_per_ns(cpu) > 0)
        wait_ns = MIN(wait_ns, (ibs_period(cpu) - cpu->ibs_count) / ibs_per_ns(cpu));
    /* The emulated handler is slow: any sooner, and the guest would do nothing else. */
    timer_mod_anticipate(cpu->timer, cpu->then_ns + MAX(wait_ns, 200000));
}

static void tick(CPUState *state, run_on_cpu_data data)
{
    advance(data.host_ptr);
    arm_timer(data.host_ptr);
}

static void on_timer(void *cpu)
{
    async_run_on_cpu(((struct cpu *)cpu)->state, tick, RUN_ON_CPU_HOST_PTR(cpu));
}

static void catch_up(struct cpu *cpu)
{
    /* With -icount, only an instruction that does I/O may read the clock or raise an interrupt. */
    current_cpu->can_do_io = 1;
    bool held = qemu_mutex_iothread_locked();
    if (!held)
        qemu_mutex_lock_iothread();
    advance(cpu);
    if (!held)
        qemu_mutex_unlock_iothread();
}

static void stop_jobs(struct cpu *cpu)
{
    if (cpu->jobs.random)
        g_rand_free(cpu->jobs.random);
    cpu->jobs = (struct jobs){0};
}

static bool start_jobs(struct cpu *cpu, const char *arguments)
{
    char kind[16];
    double length_ms, period_ms, compute, memory;
    unsigned seed = cpu->state->cpu_index;
    int given = sscanf(arguments, "%15s %lf %lf %lf %lf %u", kind, &length_ms, &period_ms, &compute,
                       &memory, &seed);
    if (given == 1 && !strcmp(kind, "off")) {
        stop_jobs(cpu);
        return true;
    }
    if (given < 5 || (strcmp(kind, "periodic") && strcmp(kind, "random") && strcmp(kind, "either")))
        return false;
    if (!(length_ms >= 0.001 && period_ms >= length_ms && compute >= 0 && memory >= 0))
        return false;

    stop_jobs(cpu);
    struct jobs *jobs = &cpu->jobs;
    *jobs = (struct jobs){
        .random = g_rand_new_with_seed(seed),
        .periodic = !strcmp(kind, "periodic"),
        .either = !strcmp(kind, "either"),
        .length_ns = length_ms * 1e6,
        .gap_ns = (period_ms - length_ms) * 1e6,
        .load = {compute / 100, memory / 100},
    };
    int64_t first_gap_ns = draw_gap_ns(jobs);
    if (jobs->periodic)
        first_gap_ns *= g_rand_double(jobs->random);
    jobs->next_change_ns = cpu->then_ns + first_gap_ns;
    return true;
}

static bool set_load(struct cpu *cpu, const char *arguments)
{
    double compute, memory;
    if (sscanf(arguments, "%lf %lf", &compute, &memory) != 2 || !(compute >= 0 && memory >= 0))
        return false;
    cpu->load[COMPUTE] = compute / 100;
    cpu->load[MEMORY] = memory / 100;
    return true;
}

static bool obey_for_cpu(struct cpu *cpu, const char *verb, const char *arguments, char *answer)
{
    if (!strcmp(verb, "load"))
        return set_load(cpu, arguments);
    if (!strcmp(verb, "jobs"))
        return start_jobs(cpu, arguments);
    if (!strcmp(verb, "work"))
        snprintf(answer, MESSAGE_SIZE, "%.3f %.3f\n", cpu->worked_ms[COMPUTE],
                 cpu->worked_ms[MEMORY]);
    else if (!strcmp(verb, "accesses"))
        snprintf(answer, MESSAGE_SIZE, "%lu\n", cpu->accesses);
    else
        return false;
    return true;
}

/* Carries out one of the commands in README.md. Returns false if `line` isn't one. */
static bool obey(const char *line, char answer[MESSAGE_SIZE])
{
    char verb[16] = "", word[16] = "";
    unsigned number;
    int used;
    sscanf(line, "%15s %15s", verb, word);
    if (!strcmp(verb, "halts")) {
        chip.stops_when_halted = true;
        return true;
    }
    if (!strcmp(verb, "overflows") && (!strcmp(word, "on") || !strcmp(word, "off"))) {
        chip.withholds_overflows = !strcmp(word, "off");
        return true;
    }
    if (sscanf(line, "%*s %u%n", &number, &used) != 1)
        return false;
    if (!strcmp(verb, "backed")) {
        chip.backed = number;
        return true;
    }
    return number < MAX_CPUS && model_cpus[number].state &&
           obey_for_cpu(&model_cpus[number], verb, line + used, answer);
}

/* Returns false if `line` isn't part of the machine's description. */
static bool describe(const char *line)
{
    char vendor[16];
    struct event event;
    struct row row;
    int highest_cpu, hybrid_type, metrics;
    if (sscanf(line, "chip %15s %d %d %d %d %d %d", vendor, &chip.version, &chip.general,
               &chip.fixed, &chip.pebs_format, &chip.split_latency, &chip.zen4_ibs) == 7) {
        chip.intel = !strcmp(vendor, "intel");
    } else if (sscanf(line, "cores %d %i %d", &highest_cpu, &hybrid_type, &metrics) == 3) {
        g_assert(chip.n_types < ARRAY_SIZE(chip.types));
        chip.types[chip.n_types++] = (struct core_type){highest_cpu, hybrid_type, metrics};
    } else if (sscanf(line, "event %lx %lx %lf %lf", &event.config, &event.counters,
                      &event.per_ms[COMPUTE], &event.per_ms[MEMORY]) == 4) {
        struct core_type *type = &chip.types[chip.n_types - 1];
        g_assert(type->n_events < MAX_EVENTS);
        type->events[type->n_events++] = event;
    } else if (sscanf(line, "sample %lu %lx %lf %lf", &row.cycles, &row.source, &row.share[COMPUTE],
                      &row.share[MEMORY]) == 4) {
        struct core_type *type = &chip.types[chip.n_types - 1];
        g_assert(type->n_rows < MAX_ROWS);
        type->rows[type->n_rows++] = row;
    } else {
        return false;
    }
    return true;
}

static void set_up(void)
{
    chip.undescribed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    chip.random = g_rand_new_with_seed(0);
    CPUState *state;
    CPU_FOREACH(state)
    {
        struct cpu *cpu = &model_cpus[state->cpu_index];
        cpu->state = state;
        cpu->timer = timer_new_ns(QEMU_CLOCK_VIRTUAL, on_timer, cpu);
    }

    FILE *file = fopen("chip", "r");
    char line[MESSAGE_SIZE], answer[MESSAGE_SIZE];
    g_assert(file);
    while (fgets(line, sizeof(line), file))
        if (!describe(line) && !obey(line, answer))
            g_error("the model can't read: %s", line);
    fclose(file);
    for (int i = 0; i < MAX_CPUS; i++)
        model_cpus[i].type = &chip.types[i > chip.types[0].highest_cpu];
}

/* NULL in the lab. Every hook runs in the one thread that emulates all CPUs. */
static struct cpu *cpu_of(CPUState *state)
{
    static bool has_looked;
    if (!has_looked && !access("chip", F_OK))
        set_up();
    has_looked = true;
    return chip.n_types ? &model_cpus[state->cpu_index] : NULL;
}

/* Lists, once, an event that was put on a counter on which it doesn't count. */
static void note_undescribed(const struct cpu *cpu, int counter)
{
    char *line = g_strdup_printf("0x%lx on counter %d\n", config_of(cpu, counter), counter);
    if (!g_hash_table_add(chip.undescribed, line))
        return;
    FILE *file = fopen("undescribed", "a");
    g_assert(file);
    fputs(line, file);
    fclose(file);
}

/* Each share is a byte, and level 1's add up to 255. */
static uint64_t pack_metrics(const struct cpu *cpu)
{
    uint64_t packed = 0, sum = 0;
    for (int m = 0; cpu->count[FIXED + 3] >= 1 && m < cpu->type->metrics; m++) {
        uint64_t share = MIN(255, 255 * cpu->metric[m] / cpu->count[FIXED + 3] + 0.5);
        share = m == 3 ? 255 - MIN(sum, 255) : share;
        sum += share;
        packed |= share << 8 * m;
    }
    return packed;
}

static int counter_at(uint32_t msr)
{
    if (!chip.intel)
        return msr - 0xc0010200 < 12 && msr & 1 ? (int)(msr - 0xc0010200) / 2 : -1;
    if (msr - 0xc1 < 8 || msr - 0x4c1 < 8)
        return (msr - 0xc1) & 7;
    return msr - 0x309 < 4 ? (int)(FIXED + msr - 0x309) : -1;
}

static int select_at(uint32_t msr)
{
    if (!chip.intel)
        return msr - 0xc0010200 < 12 && !(msr & 1) ? (int)(msr - 0xc0010200) / 2 : -1;
    return msr - 0x186 < 8 ? (int)(msr - 0x186) : -1;
}

static uint64_t *plain_register(struct cpu *cpu, uint32_t msr)
{
    if (select_at(msr) >= 0)
        return &cpu->select[select_at(msr)];
    switch (msr) {
    case 0x1a6 ... 0x1a7: /* KVM offers no offcore registers, and the guests here have no PEBS. */
        return chip.pebs_format ? &cpu->offcore[msr - 0x1a6] : NULL;
    case 0x38d:
        return &cpu->fixed_control;
    case 0x38e:
    case 0xc0000300:
        return &cpu->global_status;
    case 0x38f:
    case 0xc0000301:
        return &cpu->global_control;
    case 0x3f1:
        return &cpu->pebs_enable;
    case 0x3f2:
        return &cpu->pebs_layout;
    case 0x3f6:
        return &cpu->threshold;
    case 0x600:
        return &cpu->ds_area;
    case 0xc0011033 ... 0xc0011039:
        return &cpu->ibs[msr - 0xc0011033];
    default:
        return NULL;
    }
}

static bool is_ours(struct cpu *cpu, uint32_t msr)
{
    return counter_at(msr) >= 0 || plain_register(cpu, msr) || msr == 0x329 || msr == 0x390 ||
           msr == 0xc0000302;
}

bool model_chip_read(CPUX86State *env, uint32_t msr, uint64_t *value)
{
    struct cpu *cpu = cpu_of(env_cpu(env));
    if (!cpu)
        return false;
    if (msr == 0x1a0) { /* A PMU, without branch tracing. */
        *value = env->msr_ia32_misc_enable | BIT64(7) | BIT64(11);
    } else if (msr == 0x345) {
        *value = 3 << 6 | chip.pebs_format << 8 | BIT64(13) | (chip.pebs_format >= 4) << 14 |
                 (cpu->type->metrics && !cpu->type->hybrid_type) << 15;
    } else if (msr == 0xc001103a) { /* IBS has an interrupt line. */
        *value = 0x100;
    } else if (is_ours(cpu, msr)) {
        cpu->accesses++;
        catch_up(cpu);
        uint64_t *plain = plain_register(cpu, msr);
        *value = counter_at(msr) >= 0 ? cpu->count[counter_at(msr)] : 0;
        *value = plain ? *plain : msr == 0x329 ? pack_metrics(cpu) : *value;
        *value |= msr == 0xc0011033 ? (uint64_t)cpu->ibs_count << 32 : 0;
    } else {
        return false;
    }
    return true;
}

bool model_chip_write(CPUX86State *env, uint32_t msr, uint64_t value)
{
    struct cpu *cpu = cpu_of(env_cpu(env));
    if (!cpu || !is_ours(cpu, msr))
        return false;
    cpu->accesses++;
    catch_up(cpu);
    int counter = counter_at(msr), select = select_at(msr);
    if (counter >= 0) {
        cpu->count[counter] = (msr - 0xc1 < 8 ? (uint64_t)(int32_t)value : value) & (WRAP - 1);
        /* The next event is a random part of the way there. If it always were a whole step away,
         * each write would lose half an event, which biases rare events in short turns. */
        cpu->count[counter] += g_rand_int_range(chip.random, 0, 1024) / 1024.0;
    } else if (msr == 0x329) {
        for (int m = 0; m < METRICS; m++)
            cpu->metric[m] = cpu->count[FIXED + 3] * (value >> 8 * m & 0xff) / 255;
    } else if (msr == 0x390 || msr == 0xc0000302) {
        cpu->global_status &= ~value;
    } else if (msr == 0xc0011033) {
        cpu->ibs[0] = (uint32_t)value;
        cpu->ibs_count = value >> 32;
    } else {
        *plain_register(cpu, msr) = value;
    }
    if (select >= 0 && value & BIT64(22) && !can_count(cpu, select))
        note_undescribed(cpu, select);
    arm_timer(cpu);
    return true;
}

uint64_t model_chip_rdpmc(CPUX86State *env, uint32_t index)
{
    struct cpu *cpu = cpu_of(env_cpu(env));
    if (!cpu)
        return 0;
    cpu->accesses++;
    catch_up(cpu);
    if (index & BIT64(29))
        return pack_metrics(cpu);
    return cpu->count[index & BIT64(30) ? FIXED + (index & 3) : index & 7];
}

void model_chip_halt(CPUX86State *env, bool halted)
{
    struct cpu *cpu = cpu_of(env_cpu(env));
    if (!cpu)
        return;
    if (chip.stops_when_halted && cpu->halted != halted)
        catch_up(cpu);
    cpu->halted = halted;
    if (chip.stops_when_halted && !halted)
        arm_timer(cpu);
}

/* The guest's `chip` command passes the address of its line, which the answer replaces. */
static bool answer_guest(CPUState *state, target_ulong address)
{
    char line[MESSAGE_SIZE + 1] = "", answer[MESSAGE_SIZE] = "";
    if (cpu_memory_rw_debug(state, address, line, MESSAGE_SIZE, false))
        return false;
    for (int i = 0; i < MAX_CPUS && model_cpus[i].state; i++)
        catch_up(&model_cpus[i]);
    bool obeyed = obey(line, answer);
    for (int i = 0; i < MAX_CPUS && model_cpus[i].state; i++)
        arm_timer(&model_cpus[i]);
    return obeyed && !cpu_memory_rw_debug(state, address, answer, MESSAGE_SIZE, true);
}

void model_chip_cpuid(CPUX86State *env, uint32_t leaf, uint32_t argument, uint32_t out[4])
{
    struct cpu *cpu = cpu_of(env_cpu(env));
    if (!cpu)
        return;
    if (leaf == CONTROL_LEAF) {
        out[0] = answer_guest(cpu->state, env->regs[R_ESI]) ? CONTROL_LEAF : 0;
    } else if (chip.intel && leaf == 1) {
        out[2] |= BIT64(15) | (chip.pebs_format ? BIT64(2) : 0);
        out[3] |= chip.pebs_format ? BIT64(21) : 0;
    } else if (chip.intel && leaf == 7 && !argument && cpu->type->hybrid_type) {
        out[3] |= BIT64(15);
    } else if (chip.intel && leaf == 0xa) {
        out[0] = chip.version | chip.general << 8 | 48 << 16 | (chip.fixed > 3 ? 8 : 7) << 24;
        out[1] = 0;
        out[2] = chip.version >= 5 ? BIT64(chip.fixed) - 1 : 0;
        out[3] = chip.fixed | 48 << 5 | (chip.version >= 5) << 15;
    } else if (chip.intel && leaf == 0x1a) {
        out[0] = cpu->type->hybrid_type << 24 | (cpu->type->hybrid_type != 0);
    } else if (!chip.intel && leaf == 0x80000001) {
        out[2] |= BIT64(10) | BIT64(23);
    } else if (!chip.intel && leaf == 0x8000001b) {
        out[0] = 0x3ff | chip.zen4_ibs << 11;
    } else if (!chip.intel && leaf == 0x80000022) {
        out[0] = chip.version > 1;
        out[1] = chip.general;
    }
}

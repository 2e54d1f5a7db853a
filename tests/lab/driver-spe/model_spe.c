// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * A stand-in for Arm's Statistical Profiling Extension, which QEMU lacks.
 *
 * A timer picks the operations. Their address, level and thread are those that
 * it interrupts; the rest comes from the tables below. Mapping, exclusion and
 * what a full ring does to the event are the kernel's own code. The files, the
 * errnos, the rounding and the padding follow drivers/perf/arm_spe_pmu.c.
 */
#include <linux/hrtimer.h>
#include <linux/module.h>
#include <linux/perf_event.h>
#include <linux/prandom.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>
#include <asm/arch_timer.h>

#define OPS_PER_NS	3
#define RECORD_BYTES	64
#define MOST_CYCLES	4095
#define DECLARES	0x6465636c61726573

#define TS_ENABLE	BIT_ULL(0)
#define PA_ENABLE	BIT_ULL(1)
#define PCT_ENABLE	BIT_ULL(2)
#define JITTER		BIT_ULL(16)
#define BRANCHES	BIT_ULL(32)
#define LOADS		BIT_ULL(33)
#define STORES		BIT_ULL(34)

#define RETIRED		BIT(1)
#define L1_ACCESS	BIT(2)
#define L1_REFILL	BIT(3)
#define LLC_ACCESS	BIT(8)
#define LLC_MISS	BIT(9)

static bool no_context, extended_headers, cut_records;
module_param(no_context, bool, 0644);
module_param(extended_headers, bool, 0644);
module_param(cut_records, bool, 0644);

/* Of retired loads, with Neoverse's codes. test_arm_spe.py has the same figures. */
static const struct load {
	u32 percent, source, cycles, events;
} loads[] = {
	{ 40, 0x0, 4, 0 },
	{ 20, 0x8, 11, L1_REFILL },
	{ 15, 0xb, 90, L1_REFILL | LLC_ACCESS },
	{ 5, 0x9, 60, L1_REFILL },
	{ 15, 0xe, 300, L1_REFILL | LLC_ACCESS | LLC_MISS },
	{ 5, 0xe, 9000, L1_REFILL | LLC_ACCESS | LLC_MISS },
};

struct operation {
	u64 kind, address;
	u32 events, issue, total, source;
	bool is_atomic;
};

struct aux {
	u8 *bytes;
	unsigned long size;
};

struct unit {
	struct perf_event *event;
	struct perf_output_handle handle;
	struct aux *aux;		/* NULL unless it may write. */
	unsigned long at, limit;
	struct hrtimer timer;
	struct rnd_state random;
};

static DEFINE_PER_CPU(struct unit, units);
static struct pmu pmu;

static u32 below(struct unit *unit, u32 limit)
{
	return prandom_u32_state(&unit->random) % limit;
}

/* ---- The ring ---- */

static unsigned long head_of(struct unit *unit)
{
	return unit->handle.head % unit->aux->size;
}

/* It writes up to the ring's end, the page of the tail, or the page after the watermark. */
static void begin_output(struct unit *unit)
{
	struct perf_output_handle *handle = &unit->handle;
	unsigned long head, tail, wakeup, limit;

	unit->aux = perf_aux_output_begin(handle, unit->event);
	if (!unit->aux)
		return;
	head = head_of(unit);
	tail = (handle->head + handle->size) % unit->aux->size;
	wakeup = handle->wakeup % unit->aux->size;
	limit = head < tail ? round_down(tail, PAGE_SIZE) : unit->aux->size;
	if (handle->wakeup < handle->head + handle->size && head < wakeup)
		limit = min(limit, round_up(wakeup, PAGE_SIZE));
	unit->at = head;
	unit->limit = limit;
	if (handle->size && limit >= head + RECORD_BYTES)
		return;

	/* The real driver skips the last free byte too, and pads to a boundary afterwards. */
	unsigned long rest = round_down(min(handle->size, unit->aux->size - head), RECORD_BYTES);

	memset(unit->aux->bytes + head, 0, rest);
	perf_aux_output_skip(handle, rest);
	perf_aux_output_flag(handle, PERF_AUX_FLAG_TRUNCATED);
	perf_aux_output_end(handle, 0);
	unit->aux = NULL;
}

static void end_output(struct unit *unit)
{
	if (unit->aux)
		perf_aux_output_end(&unit->handle, unit->at - head_of(unit));
	unit->aux = NULL;
}

static void *setup_aux(struct perf_event *event, void **pages, int count, bool overwrite)
{
	struct page **list = kcalloc(count, sizeof(*list), GFP_KERNEL);
	struct aux *aux = kzalloc(sizeof(*aux), GFP_KERNEL);

	if (list && aux && count >= 2 && !overwrite) {
		for (int i = 0; i < count; i++)
			list[i] = virt_to_page(pages[i]);
		aux->bytes = vmap(list, count, VM_MAP, PAGE_KERNEL);
		aux->size = count * PAGE_SIZE;
	}
	kfree(list);
	if (aux && aux->bytes)
		return aux;
	kfree(aux);
	return NULL;
}

static void free_aux(void *aux)
{
	vunmap(((struct aux *)aux)->bytes);
	kfree(aux);
}

/* ---- Records ---- */

static u8 *put(u8 *at, u8 header, u64 payload)
{
	if (extended_headers && header >= 0x98)
		*at++ = 0x20;
	*at++ = header;
	for (int i = 0; i < 1 << (header >> 4 & 3); i++)
		*at++ = payload >> 8 * i;
	return at;
}

static u64 physical_address(u64 address)
{
	u64 saved = read_sysreg(par_el1), result;

	asm volatile("at s1e0r, %0; isb" : : "r"(address));
	result = read_sysreg(par_el1);
	write_sysreg(saved, par_el1);
	return result & 1 ? 0 : (result & GENMASK_ULL(47, 12)) | (address & 0xfff);
}

static void write_record(struct unit *unit, struct pt_regs *regs, const struct operation *op)
{
	u64 config = unit->event->attr.config, level = user_mode(regs) ? 0 : 1;
	u8 *start = unit->aux->bytes + unit->at, *at = start;

	memset(start, 0, RECORD_BYTES);
	at = put(at, 0xb0, (regs->pc & GENMASK_ULL(55, 0)) | level << 61 | BIT_ULL(63));
	if (unit->event->hw.flags && !no_context)
		at = put(at, 0x64, task_pid_nr(current));
	at = put(at, 0x99, op->issue);
	at = put(at, 0x98, op->total);
	at = put(at, 0x52, op->events);
	if (op->kind == LOADS || op->kind == STORES) {
		at = put(at, 0x49, op->kind == STORES ? 1 : op->is_atomic ? 0x06 : 0);
		at = put(at, 0xb2, op->address);
		if (config & PA_ENABLE)
			at = put(at, 0xb3, physical_address(op->address) | BIT_ULL(63));
	} else {
		at = put(at, op->kind == BRANCHES ? 0x4a : 0x48, 0);
	}
	if (op->kind == LOADS)
		at = put(at, 0x43, op->source);
	if (config & TS_ENABLE)
		put(start + RECORD_BYTES - 9, 0x71, __arch_counter_get_cntvct());
	else
		start[RECORD_BYTES - 1] = 0x01;
	unit->at += RECORD_BYTES;

	/* The last record is then whole to look at, but wrong: an L2 hit of 1,500 cycles. */
	if (cut_records && !below(unit, 20)) {
		put(put(start + RECORD_BYTES - 17, 0x98, 1500 + op->issue), 0x43, 0x8);
		memset(start + RECORD_BYTES - 12, 0, 3);
		perf_aux_output_flag(&unit->handle, PERF_AUX_FLAG_TRUNCATED | PERF_AUX_FLAG_PARTIAL);
		end_output(unit);
	} else if (unit->limit - unit->at < RECORD_BYTES) {
		end_output(unit);
		begin_output(unit);
	}
}

/* Three in ten are loads. One in ten of all is on a wrong path, and takes long. */
static struct operation pick(struct unit *unit, struct pt_regs *regs)
{
	static const u64 kinds[10] = { LOADS, LOADS, LOADS, STORES, BRANCHES, BRANCHES };
	struct operation op = { kinds[below(unit, 10)], regs->sp, .issue = below(unit, 200) };
	const struct load *row = loads;
	u32 cycles;

	for (u32 draw = below(unit, 100); draw >= row->percent; row++)
		draw -= row->percent;
	op.source = row->source;
	op.events = op.kind == LOADS ? L1_ACCESS | row->events : 0;
	cycles = op.kind == LOADS ? row->cycles : 700;
	if (user_mode(regs) && regs->regs[15] == DECLARES && op.kind == LOADS) {
		op.address = regs->regs[14];
		op.source = regs->regs[13];
		op.is_atomic = regs->regs[11];
		cycles = regs->regs[12];
	}
	if (below(unit, 10))
		op.events |= RETIRED;
	else
		cycles = 700;
	op.total = min_t(u32, op.issue + cycles, MOST_CYCLES);
	return op;
}

static bool passes(const struct perf_event_attr *attr, struct pt_regs *regs,
		   const struct operation *op)
{
	u64 kinds = attr->config & (BRANCHES | LOADS | STORES);

	return !(user_mode(regs) ? attr->exclude_user : attr->exclude_kernel) &&
	       (!kinds || kinds & op->kind) && (op->events & attr->config1) == attr->config1 &&
	       op->total >= (attr->config2 & 0xfff);
}

/* ---- The PMU ---- */

static u64 next_interval(struct unit *unit)
{
	struct perf_event *event = unit->event;

	event->hw.sample_period = clamp_t(u64, event->hw.sample_period, 1024, U32_MAX) & ~0xffULL;
	return event->hw.sample_period + (event->attr.config & JITTER ? below(unit, 256) : 0);
}

static enum hrtimer_restart on_timer(struct hrtimer *timer)
{
	struct unit *unit = this_cpu_ptr(&units);
	struct pt_regs *regs = get_irq_regs();

	if (regs && unit->aux && !is_idle_task(current)) {
		struct operation op = pick(unit, regs);

		if (passes(&unit->event->attr, regs, &op))
			write_record(unit, regs, &op);
	}
	hrtimer_forward_now(timer, max_t(u64, next_interval(unit) / OPS_PER_NS, 20000));
	return HRTIMER_RESTART;
}

static void start(struct perf_event *event, int flags)
{
	struct unit *unit = this_cpu_ptr(&units);
	u64 left;

	unit->event = event;
	begin_output(unit);
	event->hw.state = unit->aux ? 0 : PERF_HES_STOPPED;
	left = local64_read(&event->hw.period_left) ?: next_interval(unit);
	if (unit->aux)
		hrtimer_start(&unit->timer, left / OPS_PER_NS, HRTIMER_MODE_REL_PINNED_HARD);
}

static void stop(struct perf_event *event, int flags)
{
	struct unit *unit = this_cpu_ptr(&units);

	if (event->hw.state & PERF_HES_STOPPED)
		return;
	local64_set(&event->hw.period_left,
		    max_t(s64, hrtimer_get_remaining(&unit->timer), 1) * OPS_PER_NS);
	hrtimer_cancel(&unit->timer);
	end_output(unit);
	event->hw.state = PERF_HES_STOPPED | PERF_HES_UPTODATE;
}

static int add(struct perf_event *event, int flags)
{
	event->hw.state = PERF_HES_STOPPED | PERF_HES_UPTODATE;
	if (!(flags & PERF_EF_START))
		return 0;
	start(event, PERF_EF_RELOAD);
	return event->hw.state & PERF_HES_STOPPED ? -EINVAL : 0;
}

static void del(struct perf_event *event, int flags)
{
	stop(event, PERF_EF_UPDATE);
}

static void read_nothing(struct perf_event *event)
{
}

static int event_init(struct perf_event *event)
{
	const u64 first_versions_events = BIT(1) | BIT(3) | BIT(5) | BIT(7);
	struct perf_event_attr *attr = &event->attr;

	if (attr->type != pmu.type)
		return -ENOENT;
	if (attr->config1 & ~first_versions_events || attr->exclude_idle)
		return -EOPNOTSUPP;
	if (attr->freq)
		return -EINVAL;
	event->hw.flags = perfmon_capable();	/* Whether it records the thread. */
	return attr->config & (PA_ENABLE | PCT_ENABLE) && !perfmon_capable() ? -EACCES : 0;
}

#define FILE(name, text) (&((struct perf_pmu_events_attr[]) {					\
	{ __ATTR(name, 0444, show_text, NULL), .event_str = text } })[0].attr.attr)

static ssize_t show_text(struct device *dev, struct device_attribute *attr, char *page)
{
	const char *text = container_of(attr, struct perf_pmu_events_attr, attr)->event_str;

	return text ? sysfs_emit(page, "%s\n", text)
		    : cpumap_print_to_pagebuf(true, page, cpu_possible_mask);
}

static struct attribute *top[] = { FILE(cpumask, NULL), NULL };
static struct attribute *caps[] = {
	FILE(arch_inst, "0"), FILE(ernd, "1"), FILE(count_size, "12"), FILE(min_interval, "1024"),
	NULL
};
static struct attribute *format[] = {
	FILE(ts_enable, "config:0"), FILE(pa_enable, "config:1"), FILE(pct_enable, "config:2"),
	FILE(jitter, "config:16"), FILE(branch_filter, "config:32"), FILE(load_filter, "config:33"),
	FILE(store_filter, "config:34"), FILE(event_filter, "config1:0-63"),
	FILE(min_latency, "config2:0-11"), NULL
};
static const struct attribute_group *groups[] = {
	&(const struct attribute_group){ .attrs = top },
	&(const struct attribute_group){ .name = "caps", .attrs = caps },
	&(const struct attribute_group){ .name = "format", .attrs = format },
	NULL
};

static struct pmu pmu = {
	.module = THIS_MODULE,
	.capabilities = PERF_PMU_CAP_EXCLUSIVE | PERF_PMU_CAP_ITRACE,
	.attr_groups = groups,
	.task_ctx_nr = perf_sw_context,
	.event_init = event_init,
	.add = add,
	.del = del,
	.start = start,
	.stop = stop,
	.read = read_nothing,
	.setup_aux = setup_aux,
	.free_aux = free_aux,
};

static int __init model_spe_init(void)
{
	int cpu;

	for_each_possible_cpu(cpu) {
		struct unit *unit = per_cpu_ptr(&units, cpu);

		hrtimer_init(&unit->timer, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED_HARD);
		unit->timer.function = on_timer;
		prandom_seed_state(&unit->random, cpu + 1);
	}
	return perf_pmu_register(&pmu, "arm_spe_0", -1);
}
module_init(model_spe_init);
MODULE_LICENSE("Dual MIT/GPL");

"""What a lab machine must report, worked out from its workloads and the vendor's definitions."""

import csv
from collections import Counter, defaultdict
from dataclasses import dataclass, replace

from .guest import LAB

DEFAULT_LOADS = [(100, 0), (0, 100), (75, 25), (25, 75)]
LEVEL_2 = {
    "retiring": ("heavy_operations", "light_operations"),
    "bad_speculation": ("branch_mispredicts", "machine_clears"),
    "frontend_bound": ("fetch_latency", "fetch_bandwidth"),
    "backend_bound": ("memory_bound", "core_bound"),
}
OWN_LABEL = {
    "cache_hits": "level",
    "cache_misses": "level",
    "l3_snoops": "result",
    "l3_miss_loads": "source",
    "memory_accesses": "op",
    "split_accesses": "op",
    "tlb_misses": "op",
    "topdown_slots": "category",
    "topdown_level2_slots": "category",
    "miss_wait_cycles": "level",
    "timed_misses": "level",
    "stall_cycles": "cause",
    "stall_detail_cycles": "cause",
}
SOFTWARE = {"pmu_context_switches_total", "pmu_migrations_total", "pmu_page_faults_total"}
# Their samples have one code for a line that another core forwards, modified or not.
ANY_FORWARD = {
    "cascade-lake", "ice-lake", "sapphire-rapids", "granite-rapids", "alder-lake-p", "meteor-lake-p"
}
BOUNDS = [4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, float("inf")]

# Each counter as an expression over the signals of workloads.tsv.
BASIC = {name: name for name in ("cycles", "instructions", "branches", "branch_misses")}
ACCESSES = {"memory_accesses.load": "all_loads", "memory_accesses.store": "all_stores"}
CACHES = {
    f"cache_{plural}.{level}": f"{level}_load_{kind}"
    for level in ("l1d", "l2", "l3")
    for plural, kind in (("hits", "hit"), ("misses", "miss"))
}
INTEL_TLB = {
    "tlb_misses.load": "stlb_miss_loads",
    "tlb_misses.store": "stlb_miss_stores",
    "tlb_misses.instruction": "itlb_walks",
}
TOPDOWN = {f"topdown_slots.{parent}": f"slots * {parent}" for parent in LEVEL_2}
for parent, (first, second) in LEVEL_2.items():
    TOPDOWN[f"topdown_level2_slots.{first}"] = f"slots * {first}"
    TOPDOWN[f"topdown_level2_slots.{second}"] = f"slots * ({parent} - {first})"
STALLS = {
    f"{family}.{cause}": f"cycles * stall_{cause}"
    for family, causes in (
        ("stall_cycles", "l1 l2 l3 dram store icache itlb branch_resteer divider"),
        ("stall_detail_cycles", "page_walk store_forwarding memory_bandwidth memory_latency"),
    )
    for cause in causes.split()
}
# A miss waits 12 cycles for L2, 40 more for L3, 170 more beyond, and 200 more for remote DRAM.
BEYOND_L2_WAITS = "40 * l2_load_miss + 170 * l3_load_miss + 200 * remote_dram"
WAITS = {
    "miss_wait_cycles.l1d": f"12 * (l1d_load_miss + lfb_hit) + {BEYOND_L2_WAITS}",
    "timed_misses.l1d": "l1d_load_miss + lfb_hit",
    "miss_wait_cycles.l2": BEYOND_L2_WAITS,
    "timed_misses.l2": "l2_load_miss",
    "miss_wait_cycles.l3": "210 * l3_load_miss + 200 * remote_dram",
    "timed_misses.l3": "l3_load_miss",
}
L2_WAITS = ("miss_wait_cycles.l2", "timed_misses.l2")
L3_WAITS = ("miss_wait_cycles.l3", "timed_misses.l3")
ZEN5_WAITS = {
    "miss_wait_cycles.l1d": f"1.25 * (12 * l1d_load_miss + {BEYOND_L2_WAITS})",
    "timed_misses.l1d": "1.25 * l1d_load_miss",
}
READ_NS = {"local_dram": "(50 + 30 * memory_bound)", "remote_dram": "(100 + 40 * memory_bound)"}
LINKED_LINES = "(remote_dram + remote_hitm + remote_fwd)"
REMOTE = {
    "l3_miss_loads.remote_dram": "remote_dram",
    "l3_miss_loads.remote_hitm": "remote_hitm",
    "l3_miss_loads.remote_cache": "remote_fwd",
}
GENERIC = {
    **BASIC,
    **ACCESSES,
    **INTEL_TLB,
    "reference_cycles": "ref_cycles",
    "cache_hits.l3": "l3_load_hit",
    "cache_misses.l3": "l3_load_miss",
}
CLIENT = {
    **GENERIC,
    **CACHES,
    **TOPDOWN,
    **STALLS,
    **WAITS,
    "fill_buffer_hits": "lfb_hit",
    "locked_loads": "lock_loads",
    **{f"l3_snoops.{result}": f"xsnp_{result}" for result in ("none", "miss", "hit", "hitm")},
    "split_accesses.load": "split_loads",
    "split_accesses.store": "split_stores",
    "l3_miss_loads.local_dram": "local_dram",
}
SERVER = {**CLIENT, **REMOTE}


def without(counters, *endings):
    return {name: value for name, value in counters.items() if not name.endswith(endings)}


BEYOND_L2 = {"stall_cycles.beyond_l2": "cycles * (stall_l3 + stall_dram)"}
# Before Skylake no event tells L3's stalls from DRAM's, so the workload fixes only their sum.
# test_stalls.py holds Intel's rule for the split against perf.
EARLY_CLIENT = without(CLIENT, "stall_cycles.l3", "stall_cycles.dram", *L2_WAITS, *L3_WAITS)
EARLY_CLIENT |= BEYOND_L2
EARLY_SERVER = EARLY_CLIENT | REMOTE
SIERRA_FOREST = without(
    SERVER, ".none", ".miss", ".hit", "_operations",
    "memory_bound", "memory_bandwidth", "memory_latency", *WAITS,
)
GRACEMONT = without(SIERRA_FOREST, "fill_buffer_hits", *REMOTE)
CRESTMONT = without(SIERRA_FOREST, *REMOTE)
# Without offcore events, a line that another core forwards may have been modified or not.
GUEST = without(SERVER, "branch_resteer", ".hitm") | {
    "l3_snoops.hit": "4 / 7 * xsnp_hit",
    "l3_snoops.forwarded": "3 / 7 * xsnp_hit + xsnp_hitm",
}
LOCAL_WAITS = {name: waits.replace("remote_dram", "0") for name, waits in WAITS.items()}
ALL_DRAM_LOCAL = {
    "l3_miss_loads.local_dram": "local_dram + remote_dram",
    "l3_miss_loads.remote_dram": "0",
}
ONE_NODE = {"l3_miss_loads.local_dram": "l3_load_miss", **dict.fromkeys(REMOTE, "0"), **LOCAL_WAITS}
WITHOUT_L3 = {
    name: value
    for name, value in without(GUEST, ".l3", ".dram", "memory_bandwidth", "memory_latency").items()
    if not name.startswith("l3_") and name not in L2_WAITS
} | BEYOND_L2
ARCHITECTURAL = {**BASIC, "reference_cycles": "ref_cycles"}
ZEN2 = {
    **BASIC,
    **ACCESSES,
    **CACHES,
    "cache_hits.l1d": "all_loads + all_stores - l1d_load_miss",
    "l3_miss_loads.local_dram": "local_dram",
    "l3_miss_loads.remote_dram": "remote_dram",
    "l3_miss_loads.remote_cache": "remote_hitm + remote_fwd",
    "locked_loads": "lock_loads",
    "split_accesses.load": "split_loads",
    "tlb_misses.data": "stlb_miss_loads + stlb_miss_stores",
    "stall_cycles.frontend": "cycles * fetch_latency",
    "stall_cycles.backend": "cycles * backend_bound",
    "stall_cycles.store": STALLS["stall_cycles.store"],
}
ZEN3 = {
    **ZEN2,
    "l3_miss_loads.remote_cache": "remote_hitm",
    "l3_miss_loads.local_cache": "remote_fwd",
}
ZEN5 = {
    **without(ZEN3, ".frontend", ".backend"),
    **TOPDOWN,
    **{name: STALLS[name] for name in ("stall_cycles.store", "stall_cycles.divider")},
    "reference_cycles": "ref_cycles",
    "topdown_slots.smt_contention": "0",
}


XEON = ("bandwidth", "memory_latency", "links", "io")
EPYC = (*XEON, "l3")
EARLY_XEON = {"uncore": (*XEON[:3], "energy"), "latency": "haswell", "per_core": True}


@dataclass
class Machine:
    catalog: str
    counters: dict
    slots: float = 0  # a cycle, for each CPU
    sockets: int = 2
    cpus: int = 4
    latency: str = "skylake"
    uncore: tuple = (*XEON, "energy")
    transfers: int = 0  # Millions a second, on each of a socket's two memory channels.
    per_core: bool = False
    filtered: tuple = ()  # The collectors that a hypervisor or the E-cores leave up in part.
    e_cores: "Machine" = None  # CPUs 2 and 3


SMALL = {"sockets": 1, "cpus": 2}
CLOUD_GUESTS = {
    name: Machine(
        f"{model}-rapids", counters, 6, latency=None, uncore=(), **SMALL,
        filtered=() if "cache_hits.l3" in counters else ("cache", "stalls", "miss_latency"),
    )
    for name, model, counters in [
        ("cloud-vm", "sapphire", GUEST),
        ("aws-whole-socket", "sapphire", GUEST | ONE_NODE),
        ("aws-m7i", "sapphire", without(WITHOUT_L3, ".l1")),
        ("aws-m8i", "granite", WITHOUT_L3),
        ("gce-emr-architectural", "emerald", ARCHITECTURAL),
        ("gce-emr-standard", "emerald", WITHOUT_L3),
        ("gce-gnr-architectural", "granite", ARCHITECTURAL),
        ("gce-gnr-standard", "granite", WITHOUT_L3),
        ("gce-gnr-enhanced", "granite", GUEST | ALL_DRAM_LOCAL | LOCAL_WAITS),
    ]
}
MACHINES = {
    "haswell": Machine("haswell", EARLY_CLIENT, 4, latency="haswell", uncore=("energy",), **SMALL),
    "haswell-ep": Machine("haswell-ep", EARLY_SERVER, 2, transfers=2133, **EARLY_XEON),
    "broadwell-ep": Machine("broadwell-ep", EARLY_SERVER, 2, transfers=2400, **EARLY_XEON),
    "skylake": Machine(
        "skylake", without(CLIENT, "local_dram"), 2, uncore=("energy",), per_core=True, **SMALL
    ),
    "cascade-lake": Machine("cascade-lake", SERVER, 2, transfers=2933, per_core=True),
    "ice-lake": Machine("ice-lake", without(SERVER, *L3_WAITS), 2.5, transfers=3200),
    "sapphire-rapids": Machine("sapphire-rapids", SERVER, 3, transfers=4800),
    "granite-rapids": Machine("granite-rapids", SERVER, 3, uncore=XEON, transfers=6400),
    "sierra-forest": Machine("sierra-forest", SIERRA_FOREST, 6, uncore=XEON, transfers=6400),
    "alder-lake": Machine(
        "alder-lake-p",
        CLIENT,
        6,
        sockets=1,
        uncore=("energy",),
        filtered=("miss_latency",),
        e_cores=Machine("alder-lake-e", GRACEMONT, 5),
    ),
    "meteor-lake": Machine(
        "meteor-lake-p",
        CLIENT,
        6,
        sockets=1,
        uncore=("energy",),
        filtered=("miss_latency",),
        e_cores=Machine("meteor-lake-e", CRESTMONT, 6),
    ),
    **CLOUD_GUESTS,
    "future": Machine("intel-generic", GENERIC, latency=None, uncore=(), **SMALL),
    "no-pmu": Machine("cascade-lake", {}, latency=None, uncore=(), **SMALL),
    "zen2": Machine("zen2", ZEN2, latency="zen2", uncore=("l3",), **SMALL),
    "zen3": Machine("zen3", ZEN3, latency="zen2", uncore=("l3",), **SMALL),
    "zen4": Machine(
        "zen4", without(ZEN5, "locked_loads"), 6, latency="zen4", uncore=EPYC, transfers=4800
    ),
    "zen5": Machine("zen5", ZEN5 | ZEN5_WAITS, 8, latency="zen4", uncore=EPYC, transfers=6000),
}


def key(name, /, **labels):
    return name, frozenset((label, str(value)) for label, value in labels.items())


def ratios(rates):
    """(gauge, labels, numerator, denominator) for each gauge whose operands are there."""

    def add(*names):
        return sum(rates[name] for name in names) if all(name in rates for name in names) else None

    found = [
        ("activity_hertz", {}, add("cycles"), 1),
        ("instructions_per_cycle", {}, add("instructions"), add("cycles")),
        ("branch_miss_ratio", {}, add("branch_misses"), add("branches")),
        (
            "tlb_miss_ratio",
            {},
            add("tlb_misses.load", "tlb_misses.store") or add("tlb_misses.data"),
            add(*ACCESSES),
        ),
        (
            "remote_dram_ratio",
            {},
            add("l3_miss_loads.remote_dram"),
            add("l3_miss_loads.remote_dram", "l3_miss_loads.local_dram"),
        ),
    ]
    for level in ("l1d", "l2", "l3"):
        hits, misses = f"cache_hits.{level}", f"cache_misses.{level}"
        waits = add(f"miss_wait_cycles.{level}"), add(f"timed_misses.{level}")
        found.append(("miss_latency_cycles", {"level": level}, *waits))
        found.append(("cache_hit_ratio", {"level": level}, add(hits), add(hits, misses)))
        found.append(
            (
                "cache_misses_per_1000_instructions",
                {"level": level},
                add(misses),
                rates.get("instructions", 0) / 1000,
            )
        )
    slots = add(*(f"topdown_slots.{parent}" for parent in LEVEL_2))
    for name, rate in rates.items():
        if name.startswith("topdown"):
            family, category = name.split(".")
            found.append((family.replace("slots", "ratio"), {"category": category}, rate, slots))
        if name.startswith("stall"):
            family, cause = name.split(".")
            found.append((family.replace("cycles", "ratio"), {"cause": cause}, rate, add("cycles")))
    return [row for row in found if row[2] is not None and row[3]]


class Truth:
    """`loads` maps each measured CPU to its mix; the default is the lab's."""

    resolution = 0  # The share of all slots to which the hardware rounds a Top-Down category.
    has_energy = False  # Whether the exporter runs with --collector.energy.

    def __init__(self, machine, workloads=LAB / "workloads.tsv", loads=None, cpus=None):
        self.machine = replace(MACHINES[machine], cpus=cpus or MACHINES[machine].cpus)
        lines = [line for line in workloads.read_text().splitlines() if line[0] != "#"]
        self.table = list(csv.DictReader(lines, delimiter="\t"))
        self.loads = loads or {cpu: DEFAULT_LOADS[cpu % 4] for cpu in range(self.machine.cpus)}

    def node(self, cpu):
        return cpu * self.machine.sockets // self.machine.cpus

    def per_second(self, expression, cpu, slots=0):
        rate = 0
        for workload, percent in zip(("compute", "memory"), self.loads[cpu]):
            signals = {row["signal"]: float(row[workload]) for row in self.table}
            rate += 10 * percent * eval(expression, {"slots": slots * signals["cycles"]}, signals)
        return rate

    def kind_of(self, cpu):
        return self.machine.e_cores if self.machine.e_cores and cpu >= 2 else self.machine

    def rates(self, cpu):
        kind = self.kind_of(cpu)
        rates = {}
        for name, expression in kind.counters.items():
            core = {cpu, cpu ^ 1} if kind.per_core and name.startswith("topdown") else {cpu}
            rates[name] = sum(self.per_second(expression, c, kind.slots) for c in core) / len(core)
        return rates

    def first_cpu(self, socket):
        """The one whose load its uncore follows."""
        return min(cpu for cpu in self.loads if self.node(cpu) == socket)

    def beyond_cores(self, socket):
        """By a socket's family and its own labels. Half of Intel's slices time each source."""
        found, uncore = {}, self.machine.uncore
        timed = 1 / 4 if "zen" in self.machine.catalog else 1 / 2
        reads = {source: (f"{ns} * {source}", source) for source, ns in READ_NS.items()}
        if self.machine.catalog == "sierra-forest":
            timed, reads = 1, {"any": [" + ".join(parts) for parts in zip(*reads.values())]}
        for source, (ns, count) in reads.items() if "memory_latency" in uncore else ():
            found["memory_read_seconds", (("source", source),)] = f"{timed} * ({ns}) / 1e9"
            found["timed_memory_reads", (("source", source),)] = f"{timed} * ({count})"
        if "links" in uncore:
            found["link_bytes", ()] = f"64 * {LINKED_LINES}"
        if "io" in uncore:
            found["io_bytes", (("op", "read"),)] = "64 * dram_reads / 10"
            found["io_bytes", (("op", "write"),)] = "64 * dram_writes / 5"
        if "l3" in uncore:
            l3 = ("l3", socket * self.machine.cpus // self.machine.sockets)  # As QEMU numbers them.
            found["l3_requests", (l3, ("result", "hit"))] = "1.5 * l3_load_hit"
            found["l3_requests", (l3, ("result", "miss"))] = "dram_reads"
        return found

    def socket_gauges(self, socket):
        def rate(expression):
            return self.per_second(expression, self.first_cpu(socket))

        found, counters = {}, self.beyond_cores(socket)
        if self.machine.transfers and "bandwidth" in self.machine.uncore:
            peak = 2 * 8e6 * self.machine.transfers
            found[key("pmu_memory_peak_bytes_per_second", socket=socket)] = peak
            moved = rate("64 * (dram_reads + dram_writes)")
            found[key("pmu_socket_memory_utilization_ratio", socket=socket)] = moved / peak
            found[key("pmu_socket_fullest_channel_utilization_ratio", socket=socket)] = moved / peak
        for (family, own), seconds in counters.items():
            if family == "memory_read_seconds":
                series = key("pmu_socket_memory_latency_seconds", socket=socket, **dict(own))
                found[series] = rate(seconds) / rate(counters["timed_memory_reads", own])
        if "links" in self.machine.uncore and "zen" not in self.machine.catalog:
            # A line is 8 flits of QPI or 9 of UPI, with 4 others; a tick has room for 1 or 2.5.
            used, room = (12, 1) if "well" in self.machine.catalog else (13, 2.5)
            series = key("pmu_socket_link_utilization_ratio", socket=socket)
            found[series] = rate(f"{used} * {LINKED_LINES}") / (2 * 1.3e9 * room)
        return found

    def counters(self):
        found = {}
        for cpu in self.loads:
            for name, rate in self.rates(cpu).items():
                family, _, variant = name.partition(".")
                own = {OWN_LABEL[family]: variant} if variant else {}
                found[key(f"pmu_{family}_total", cpu=cpu, numa_node=self.node(cpu), **own)] = rate
        for socket in range(self.machine.sockets):
            cpu = self.first_cpu(socket)
            for (family, own), expression in self.beyond_cores(socket).items():
                series = key(f"pmu_{family}_total", socket=socket, **dict(own))
                found[series] = self.per_second(expression, cpu)
            if "bandwidth" in self.machine.uncore:
                for op in ("read", "write"):
                    series = key("pmu_memory_bytes_total", socket=socket, numa_node=socket, op=op)
                    found[series] = self.per_second(f"64 * dram_{op}s", cpu)
            if self.has_energy and "energy" in self.machine.uncore:
                for domain in ("package", "dram"):
                    series = key("pmu_energy_joules_total", socket=socket, domain=domain)
                    found[series] = self.per_second(f"{domain}_millijoules / 1000", cpu)
        return found

    def gauges(self):
        above, below = Counter(), Counter()
        rows = {cpu: ratios(self.rates(cpu)) for cpu in self.loads}
        cpus_with = Counter(key(name, **own) for each in rows.values() for name, own, *_ in each)
        for cpu in self.loads:
            node = {"numa_node": self.node(cpu)}
            for name, own, numerator, denominator in rows[cpu]:
                scopes = [("cpu", {"cpu": cpu, **node})]
                is_own_collector = name == "miss_latency_cycles"  # Which is then up in part.
                is_everywhere = cpus_with[key(name, **own)] == len(rows)
                if is_own_collector or is_everywhere or not self.machine.e_cores:
                    scopes += [("node", node), ("host", {})]
                for scope, labels in scopes:
                    above[key(f"pmu_{scope}_{name}", **labels, **own)] += numerator
                    below[key(f"pmu_{scope}_{name}", **labels, **own)] += denominator
        found = {series: above[series] / below[series] for series in below}
        for socket in range(self.machine.sockets):
            found |= self.socket_gauges(socket)
        return found

    def latency_shares(self, node, threshold=3):
        """Share of the node's timed loads by bucket, and by the source that the file names."""
        renamed = {"l1": "l1d", "lfb": "fill_buffer"}
        if "zen" in self.machine.latency:  # IBS's HitM doesn't say that another core had the line.
            renamed |= {"l3_hitm": "l3", "remote_hitm": "remote_cache"}
        tagged = "retiring * cycles" if "zen" in self.machine.latency else "all_loads"
        sampled = [cpu for cpu in self.loads if cpu or "zen" not in self.machine.latency]
        weights = defaultdict(float)
        text = (LAB / f"machines/latency-{self.machine.latency}.inc").read_text()
        for words in (line.split() for line in text.splitlines() if line.startswith("sample")):
            cycles, source = int(words[1]), renamed.get(words[6], words[6])
            bound = next(bound for bound in BOUNDS if cycles <= bound)
            for cpu in (cpu for cpu in sampled if self.node(cpu) == node and cycles > threshold):
                is_forward = source == "l3_hitm" and self.kind_of(cpu).catalog in ANY_FORWARD
                for workload, share in enumerate(words[3:5]):
                    signals = {
                        r["signal"]: float(r[("compute", "memory")[workload]]) for r in self.table
                    }
                    weights["l3_forwarded" if is_forward else source, bound] += (
                        int(share) * self.loads[cpu][workload] * eval(tagged, signals)
                    )
        return {place: weight / sum(weights.values()) for place, weight in weights.items()}


def is_hardware(name):
    ignored = ("samples_total", "coverage_ratio", "error_ratio", "custom_events_total")
    ignored += ("_info", "_up", "timestamp_seconds", "_custom_metric", "busy_ratio")
    return (
        name.startswith("pmu_")
        and name not in SOFTWARE
        and not name.endswith(ignored)
        and "load_latency_cycles" not in name
    )


def rates_between(before, after):
    seconds = after.time - before.time
    return {
        s: (v - before.series[s]) / seconds for s, v in after.series.items() if s in before.series
    }


def tolerance(series, wanted, resolution):
    name, labels = series
    if name.endswith(("topdown_ratio", "level2_ratio")):
        return 0.02 if "level2" in name else 0.01
    if name.endswith(("stall_ratio", "stall_detail_ratio")):
        return 0.005
    if not name.startswith("pmu_topdown"):
        return 0.02 * wanted[series]
    place = {label: value for label, value in labels if label != "category"}
    slots = sum(wanted[key("pmu_topdown_slots_total", **place, category=c)] for c in LEVEL_2)
    if "level2" in name:  # Intel's formulas aren't linear in a mix of workloads.
        return max(0.005 * slots, 0.02 * wanted[series]) + resolution * slots
    return 0.02 * wanted[series] + resolution * slots


def join_l3_and_dram_stalls(found):
    for name, labels in list(found):
        if ("cause", "l3") in labels:
            place = labels - {("cause", "l3")}
            parts = [found.pop((name, place | {("cause", cause)})) for cause in ("l3", "dram")]
            found[name, place | {("cause", "beyond_l2")}] = sum(parts)


def differences(truth, before, after):
    """What is missing, superfluous or too far off in the counters and gauges, as text."""
    wanted = {**truth.counters(), **truth.gauges()}
    rates = rates_between(before, after)
    got = {
        s: rates.get(s) if s[0].endswith("_total") else value
        for s, value in after.series.items()
        if is_hardware(s[0])
    }
    if truth.machine.catalog.startswith(("haswell", "broadwell")):
        join_l3_and_dram_stalls(got)
    found, step = [], truth.resolution
    for series in wanted.keys() | got.keys():
        want, have = wanted.get(series), got.get(series)
        if want is None or have is None or abs(have - want) > tolerance(series, wanted, step):
            found.append(f"{series[0]}{dict(series[1])}: got {have}, want {want}")
    return sorted(found)


def latency_differences(truth, before, after, threshold=3):
    if not truth.machine.latency:
        return ["a latency histogram"] if after.select("pmu_load_latency_cycles_count") else []
    found = []
    for node in range(truth.machine.sockets):
        cumulative = defaultdict(float)
        for metrics, sign in ((after, 1), (before, -1)):
            for labels, value in metrics.select("pmu_load_latency_cycles_bucket", numa_node=node):
                cumulative[labels["source"], float(labels["le"])] += sign * value
        total = sum(value for (_, bound), value in cumulative.items() if bound == BOUNDS[-1])
        wanted = truth.latency_shares(node, threshold)
        by_bucket = Counter()
        for source, bound in wanted.keys() | cumulative.keys():
            lower = cumulative[source, BOUNDS[BOUNDS.index(bound) - 1]] if bound > 4 else 0
            share = (cumulative[source, bound] - lower) / total if total else 0
            error = share - wanted.get((source, bound), 0)
            by_bucket[bound] += error
            if abs(error) > 0.04 or (share and (source, bound) not in wanted):
                found.append(f"node {node}, {source} up to {bound}: off by {error:.3f}")
        found += [
            f"node {node}, up to {b}: off by {e:.3f}" for b, e in by_bucket.items() if abs(e) > 0.04
        ]
    return found


def assert_right(client, find_faults, snapshots=2):
    """`find_faults(before, after)` must find none, from the next snapshot to that many later."""
    before = client.next_metrics()
    after = client.next_metrics(snapshots)
    faults = find_faults(before, after)
    assert not faults, "\n".join(faults[:40])
    return before, after


def assert_reports(guest, truth, *flags):
    """A new exporter reports the whole truth, and gives the reason for all else."""
    guest.start("--collector.energy", *flags)
    truth.has_energy = True
    _, after = assert_right(
        guest, lambda *span: differences(truth, *span) + latency_differences(truth, *span))
    assert after.total("pmu_model_info", catalog=truth.machine.catalog) == 1
    assert after.total("pmu_context_switches_total") > 0
    counted = {name for name, _ in after.series}
    for collector, family in [
        ("cache", "pmu_cache_hits_total"),
        ("snoop", "pmu_l3_snoops_total"),
        ("topdown", "pmu_topdown_slots_total"),
        ("stalls", "pmu_stall_cycles_total"),
        ("latency", "pmu_load_latency_cycles_sum"),
        ("bandwidth", "pmu_memory_bytes_total"),
        ("miss_latency", "pmu_timed_misses_total"),
        ("memory_latency", "pmu_timed_memory_reads_total"),
        ("links", "pmu_link_bytes_total"),
        ("io", "pmu_io_bytes_total"),
        ("l3", "pmu_l3_requests_total"),
        ("energy", "pmu_energy_joules_total"),
    ]:
        absence = "unsupported" if truth.machine.counters else "no_pmu"
        assert after.total("pmu_collector_up", collector=collector) == (family in counted)
        is_whole = family in counted and collector not in truth.machine.filtered
        assert after.problem(collector) == (None if is_whole else absence)

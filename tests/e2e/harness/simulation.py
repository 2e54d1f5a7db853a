"""Plays the hardware for fake_verify (tests/fake/worker.c): a machine whose counts follow programs.

A program's counts come from valgrind, and its time and slots from the small pipeline below. The
lab's machine files turn those into each vendor's events. Nothing here knows verify's ranges.
"""

import csv
import json
import os
import re
import runpy
import socket
import subprocess
from collections import Counter
from dataclasses import dataclass, field
from functools import cache

from . import BUILD, ROOT
from .guest import LAB
from .programs import KIB, L1, L2, L3, MIB, step_of

LAUNCHER = runpy.run_path(str(LAB / "launcher.py"))
Line = LAUNCHER["Line"]
GHZ, TSC_GHZ = 3, 2.4
LATENCY = {"l1": 5, "l2": 14, "l3": 60, "local_dram": 300, "remote_dram": 500, "hitm": 350}
MISPREDICT_CYCLES, CODE_MISS_CYCLES, LOCK_CYCLES, MISSES_IN_FLIGHT = 16, 4, 18, 12
# The cycles of each operation, in the programs where it waits for the one before.
DEPENDENT = {"chain": 1, "multiply": 3}
# Of the loads, by Intel's latency sampling. Intel gives no figure.
TAGGED = 0.1
# What every CPU does besides, such as ticks: this share of the lab's memory workload.
BACKGROUND = 0.0005
TICKS = {
    row["signal"]: float(row["memory"]) / 1e6
    for row in LAUNCHER["read_table"](LAB / "workloads.tsv")
}
SHARES = ("retiring", "bad_speculation", "frontend_bound", "backend_bound")
SHARES += ("heavy_operations", "branch_mispredicts", "fetch_latency", "memory_bound")
# valgrind runs one thread at a time, so this one is read from the source: a store, then loads in a
# loop until the one that finds the other core's line.
HANDOFF = Counter(instructions=60, branches=20, loads=20, stores=1)
HANDOFF.update(l1_misses=1, l2_misses=1, hitm=1)
# And this one: a locked increment, at byte 8 of a line on one core and at byte 40 on the other.
FALSE_SHARING = Counter(instructions=3, branches=1, loads=1, stores=1, locked=1)
FALSE_SHARING.update(l1_misses=1, l2_misses=1, hitm=1)
COUNTER_OFFSETS, LOCKED = (8, 40), 1 << 25

# Arm's events, by their descriptions. The prefetchers add half to what L2 and L3 see.
NEOVERSE_V2 = """
    branch_misses_speculative branch_misses
    loads_dispatched all_loads
    stores_dispatched all_stores
    l1d_misses l1d_load_miss + stlb_miss_loads / 8
    l1d_accesses all_loads + all_stores + stlb_miss_loads
    l2_read_accesses 1.5 * l1d_load_miss
    l2_read_misses 1.5 * l2_load_miss
    llc_read_accesses l2_read_misses
    llc_read_misses 1.5 * l3_load_miss
    dtlb_walks stlb_miss_loads + stlb_miss_stores
    ops_retired retiring * slots
    ops_dispatched ops_retired + bad_speculation * slots - 4 * width * branch_misses
    frontend_empty_slots frontend_bound * slots + width * branch_misses
    backend_stall_slots backend_bound * slots + 3 * width * branch_misses
    stall_slots frontend_empty_slots + backend_stall_slots"""


def neoverse_v2_lines():
    yield Line("cpu", ["model=0xd4f"], "")
    yield Line("pmu", ["armv8_pmuv3_0", "core", "0x3f", "0xffff", "all-cpus"], "")
    yield Line("file", ["./cpus", "0-63"], "")
    yield Line("file", ["format/event", "config:0-15"], "")
    yield Line("let", ["slots", "8 * cycles"], "")
    defined = {*TICKS}
    for name, *expression in map(str.split, NEOVERSE_V2.strip().splitlines()):
        defined.add(name)
        yield Line("let", [name, *expression], "")
    with open(ROOT / "tests/unit/data/vendor-events.tsv") as table:
        for row in csv.reader(table, delimiter="\t"):
            if row[0] == "neoverse-v2":
                yield Line("file", [f"events/{row[2].lower()}", f"event={row[3]}"], "")
                yield Line("event", [row[3], "0x3f", row[1] if row[1] in defined else "0"], "")
    yield Line("pmu", ["arm_cmn_0", "uncore", "0xf", "0xff", "one-per-socket"], "")
    yield Line("file", ["format/event", "config:0-7"], "")
    yield Line("file", ["events/hnf_mc_reqs", "event=13"], "")
    yield Line("file", ["events/hnf_mc_retries", "event=12"], "")
    # Near saturation many requests are sent twice, and count twice.
    yield Line("event", ["13", "0xf", "1.5 * (dram_reads + dram_writes)"], "")
    yield Line("event", ["12", "0xf", "0.5 * (dram_reads + dram_writes)"], "")


def signals_of(program, step, width, remote=False):
    """Returns a step's cycles, and the lab's signals for a nanosecond of the program."""
    dram = "remote_dram" if remote else "local_dram"
    served = {
        "l1": step["loads"] - step["l1_misses"],
        "l2": step["l1_misses"] - step["l2_misses"],
        "l3": step["l2_misses"] - step["l3_misses"] - step["hitm"],
        "hitm": step["hitm"],
        dram: step["l3_misses"],
    }
    waiting = sum(LATENCY[level] * loads for level, loads in served.items())
    if not program.endswith("chase") and program != "handoff":
        waiting -= LATENCY["l1"] * served["l1"] - LATENCY[dram] * step["writebacks"]
        waiting /= MISSES_IN_FLIGHT
    waiting += LOCK_CYCLES * step["locked"]
    working = step["instructions"] / width
    memory = max(waiting - working, 0)
    core = 0.1 * working
    if program in DEPENDENT:
        core = DEPENDENT[program] * (step["instructions"] - 2) - working
    wasted = MISPREDICT_CYCLES * step["branch_misses"]
    starved = CODE_MISS_CYCLES * step["code_misses"] + wasted / 2
    cycles = working + memory + core + wasted + starved
    counts = {
        "cycles": cycles,
        "ref_cycles": cycles * TSC_GHZ / GHZ,
        **{name: step[name] for name in ("instructions", "branches", "branch_misses")},
        **{name: step[name] for name in ("split_loads", "split_stores")},
        "all_loads": step["loads"],
        "all_stores": step["stores"],
        "lock_loads": step["locked"],
        "l1d_load_hit": served["l1"],
        "l1d_load_miss": step["l1_misses"],
        "l2_load_hit": served["l2"],
        "l2_load_miss": step["l2_misses"],
        "l3_load_hit": served["l3"] + served["hitm"],
        "l3_load_miss": step["l3_misses"],
        "xsnp_none": served["l3"],
        "xsnp_hitm": served["hitm"],
        dram: served[dram],
        "stlb_miss_loads": step["tlb_misses"],
        "dram_reads": step["l3_misses"] + step["writebacks"],
        "dram_writes": step["writebacks"],
    }
    signals = {name: BACKGROUND * rate for name, rate in TICKS.items()}
    for name, count in counts.items():
        signals[name] += count * GHZ / cycles
    parts = (working, wasted, starved, memory + core, 0, wasted, starved, memory)
    for name, part in zip(SHARES, parts):
        signals[name] = (1 - BACKGROUND) * part / cycles + BACKGROUND * TICKS[name] * 1e6
    if program in DEPENDENT:  # An operation retires in its last cycle, and nothing in the others.
        signals["waits_to_retire"] = (1 - 1 / DEPENDENT[program]) * GHZ
    return cycles, signals


def idle_signals():
    return {name: rate * (1e6 if name in SHARES else BACKGROUND) for name, rate in TICKS.items()}


@cache
def compiled(expression):
    return compile(expression, "a machine file", "eval")


@dataclass
class Pmu:
    name: str
    kind: str
    type: int
    cpus: list
    width: int = 0
    files: dict = field(default_factory=dict)
    lets: list = field(default_factory=list)
    events: dict = field(default_factory=dict)

    def rates(self, signals):
        """The machine files suppose a busy sibling, and here that is idle."""
        known = {**signals, "width": self.width, "slots": self.width * signals["cycles"]}
        alone = {"recovery_cycles_any": "recovery_cycles", "exec_siblings": "1"}
        if "waits_to_retire" in known:  # Besides those of the interrupts, which wait for loads.
            alone["no_retire_incomplete_cycles"] = "waits_to_retire + no_retire_load_cycles"
            known["no_retire_load_cycles"] = BACKGROUND * GHZ / 2
            alone["no_retire_load_cycles"] = "no_retire_load_cycles"
        for name, expression in self.lets:
            if name not in ("slots", "width"):
                known[name] = eval(compiled(alone.get(name, expression)), {}, known)
        return {code: eval(compiled(signal), {}, known) for code, signal in self.events.items()}


class Simulation:
    """Two sockets of two cores, or one for a hybrid CPU. Set the attributes, then call verify()."""

    def __init__(self, folder, machine, guest=False):
        self.folder, self.guest = folder, guest
        self.factors = {}  # By an event's (type, config), "latency" or "address".
        self.busy = {}  # Others' share of each CPU.
        self.traffic = 0  # Others' lines read in a nanosecond, on each socket.
        self.share_on_node, self.l3_left, self.fill_seconds = 1, True, 0
        self.sampled = 1  # Scales the number of latency samples.
        self.lag_seconds = 0
        self.held = 0  # Counters that others have while programs run.
        self.behind_l1 = 0  # Bytes of a cache that sysfs omits, whose hits count as L1's.
        self.jobs = []
        path = LAB / f"machines/{machine}.machine"
        lines = list(LAUNCHER["machine_lines"](path) if path.exists() else neoverse_v2_lines())
        shape = " ".join(word for line in lines if line.verb == "topology" for word in line.args)
        self.threads = 2 if "threads=2" in shape else 1
        self.sockets = 1 if machine == "alder-lake" else 2
        self.cpus = list(range(4 * self.threads))  # Siblings are four apart.
        self.allowed = f"0-{self.cpus[-1]}"
        self.read_pmus(lines)
        self.write_machine(" ".join(lines[0].args))

    def socket_of(self, cpu):
        return cpu % 4 * self.sockets // 4

    def cpus_named(self, name):
        firsts = [4 * socket // self.sockets for socket in range(self.sockets)]
        if name.startswith("socket-"):
            return [firsts[int(name[-1])]]
        if name[0].isdigit():
            return list(range(int(name[0]), int(name[-1]) + 1))
        return self.cpus if name == "all-cpus" else firsts

    def read_pmus(self, lines):
        self.pmus, self.data_sources, lets, pmu = [], {}, [], None
        for verb, args, comment, _ in lines:
            if verb == "pmu":
                number = {"ibs_op": 11}.get(args[0], 12 + len(self.pmus) if self.pmus else 4)
                pmu = Pmu(args[0], args[1], number, self.cpus_named(args[4]), lets=list(lets))
                pmu.width = self.pmus[-1].width if self.pmus else 0
                self.pmus.append(pmu)
                if pmu.kind in ("core", "hybrid") and len(self.pmus) == 1:
                    self.counters = bin(int(args[2], 0) & 0xFF).count("1")
            elif verb == "let":
                lets.append((args[0], " ".join(args[1:])))
                if pmu:
                    pmu.lets.append(lets[-1])
                if args[0] == "slots":
                    pmu.width = int(args[1][0])
            elif verb == "register":
                pmu = None
            elif verb == "file":
                pmu.files[args[0]] = " ".join(args[1:])
            elif verb == "event":
                unit = " / 1e6" if args[3:] == ["clock"] else ""  # It is given for a millisecond.
                pmu.events[pmu.type, int(args[0].split(":")[0], 0)] = args[2] + unit
            elif verb in ("silent", "only"):
                for code, signal in pmu.events.items():
                    pmu.events[code] = "0" if (signal in args) == (verb == "silent") else signal
            elif verb == "generic":
                pmu.files[int(args[0]), int(args[1], 0)] = int(args[2], 0)
            elif verb == "sample":
                self.data_sources.setdefault(comment, int(args[1], 0))
        for pmu in self.pmus:
            for code in [key for key in pmu.files if isinstance(key, tuple)]:
                pmu.events[code] = pmu.events.get((pmu.type, pmu.files.pop(code)), "0")
        if self.guest:
            self.pmus = [pmu for pmu in self.pmus if pmu.kind in ("core", "hybrid")]

    def write(self, path, text):
        file = self.folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{text}\n")

    def write_machine(self, spec):
        def listed(condition):
            return ",".join(str(cpu) for cpu in self.cpus if condition(cpu))

        found = dict(re.findall(r"(\w+)=(\w+)", spec))
        model = int(found["model"], 0)
        vendor = "AuthenticAMD" if spec.startswith("EPYC") else "GenuineIntel"
        identity = f"vendor_id : {vendor}\ncpu family : {int(found.get('family', '6'), 0)}\n"
        identity += f"model : {model}\nstepping : {found.get('stepping', 0)}\nmicrocode : 0x2b\n"
        identity += f"model name : {spec.partition('model-id=')[2]}\n"
        identity += "flags : fpu" + " hypervisor" * self.guest
        if "," not in spec:
            identity = f"CPU implementer : 0x41\nCPU variant : 0x0\nCPU part : {model:#x}"
        self.write("proc/cpuinfo", f"processor : 0\n{identity}")
        self.write("proc/stat", "cpu0 0 0 0 0")
        self.write("proc/sys/kernel/osrelease", "6.12.0-fake")
        self.set_free_memory(1280 * MIB if self.guest or "," not in spec else 512 * MIB)
        self.write("sys/devices/system/cpu/online", self.allowed)
        for name in ("online", "has_memory"):
            self.write(f"sys/devices/system/node/{name}", f"0-{self.sockets - 1}")
        for cpu in self.cpus:
            node = self.socket_of(cpu)
            core = listed(lambda other: other % 4 == cpu % 4)
            socket_cpus = listed(lambda other: self.socket_of(other) == node)
            self.write(f"sys/devices/system/node/node{node}/cpulist", socket_cpus)
            folder = f"sys/devices/system/cpu/cpu{cpu}"
            self.write(f"{folder}/topology/thread_siblings_list", core)
            self.write(f"{folder}/topology/physical_package_id", node)
            caches = [(1, "Data", L1, core), (1, "Instruction", 4 * L1, core)]
            caches += [(2, "Unified", L2, core), (3, "Unified", L3, socket_cpus)]
            for index, (level, kind, size, sharers) in enumerate(caches):
                files = dict(level=level, type=kind, size=f"{size // KIB}K")
                files["shared_cpu_list"] = sharers
                for name, text in files.items():
                    self.write(f"{folder}/cache/index{index}/{name}", text)
        for pmu in self.pmus:
            mask = {"cpumask": ",".join(map(str, pmu.cpus))} if pmu.kind == "uncore" else {}
            for name, text in {"type": pmu.type, **mask, **pmu.files}.items():
                self.write(f"sys/bus/event_source/devices/{pmu.name}/{name}", text)

    def set_free_memory(self, size):
        self.write("proc/meminfo", f"MemTotal: 99999999 kB\nMemAvailable: {size // KIB} kB")

    def rates_on(self, pmu, cpu, job_cpu, node, working):
        resting = idle_signals()
        if pmu.kind == "uncore":
            signals = dict(working if self.socket_of(cpu) == node else resting)
            signals["dram_reads"] += self.traffic
            return pmu.rates(signals)
        if cpu == job_cpu:
            return pmu.rates(working)
        rates = pmu.rates(resting)
        if cpu % 4 == job_cpu % 4:
            core_wide = re.compile(r".*_any$|exec_ge_.$" if self.is_haswell else r".*cycles_any$")
            for code, rate in pmu.rates(working).items():
                if core_wide.match(pmu.events[code]) and pmu.events[code] != "stalls_mem_any":
                    rates[code] = rate
        return rates

    @property
    def is_haswell(self):
        return (4, 0x10002B1) in self.pmus[0].events

    def answer_job(self, program, cpu, size, node):
        core = next(pmu for pmu in self.pmus if cpu in pmu.cpus)
        same_code = "dram_chase" if program.endswith("chase") else program
        step = dict(handoff=HANDOFF, false_sharing=FALSE_SHARING).get(program)
        step = step or Counter(step_of(same_code, size))
        if self.behind_l1 and program.endswith("chase"):
            step["l1_misses"] = max(1 - self.behind_l1 / size, 0)
        if not self.l3_left:
            step["l3_misses"] = step["l2_misses"] - step["hitm"]
        remote = (node != self.socket_of(cpu)) == (self.share_on_node > 0.5)
        cycles, signals = signals_of(program, step, core.width, remote)
        yield f"delay {self.fill_seconds * 1e9 * (size > L3)}"
        yield f"step {cycles / GHZ}"
        yield f"share {1 - self.busy.get(cpu, 0)} {self.share_on_node}"
        yield f"busy {cpu} 1"
        latency = round(LATENCY["local_dram"] * self.factors.get("latency", 1))
        sampled = f"{self.sampled * TAGGED * signals['all_loads']} 1"
        if any(pmu.kind == "ibs" for pmu in self.pmus):
            sampled = f"{self.sampled * signals['instructions']} {round(step['instructions'])}"
        source, partner = self.data_sources.get("local_dram", 0), None
        if program == "false_sharing":
            partner = self.jobs[-1][2]
            is_near = self.socket_of(cpu) == self.socket_of(partner)
            source = self.data_sources.get("l3_hitm" if is_near else "remote_hitm", 0) | LOCKED
            for each, offset in zip((cpu, partner), COUNTER_OFFSETS):
                yield f"access {each} {offset * self.factors.get('address', 1)}"
        yield f"samples {sampled} {latency} {source}"
        yield f"lag {self.lag_seconds * 1e9}"
        yield f"held {self.held}"
        for pmu in self.pmus:
            for each in pmu.cpus:
                if pmu.kind == "uncore" or each % 4 == cpu % 4 or each == partner:
                    working = partner if each == partner else cpu
                    for code, rate in self.rates_on(pmu, each, working, node, signals).items():
                        rate = max(rate, 0) * self.factors.get(code, 1)
                        yield f"rate {code[0]} {code[1]} {each} {rate}"

    def answer(self, verb, *args):
        if verb == "job":
            self.jobs.append((args[0], *map(int, args[1:])))
            program, cpu, _, size, node = self.jobs[-1]
            return list(self.answer_job(program, cpu, size, node))
        lines = [f"allowed {self.allowed}", f"counters {self.counters}"]
        return lines + [f"busy {cpu} {self.busy.get(cpu, 0)}" for cpu in self.cpus]

    def run(self, *flags):
        ours, theirs = socket.socketpair()
        command = [BUILD / "tests/fake_verify", "verify", *flags]
        command += [f"--path.sysfs={self.folder}/sys", f"--path.procfs={self.folder}/proc"]
        environment = {**os.environ, "FAKE_SIMULATION_FD": str(theirs.fileno())}
        self.jobs = []
        with subprocess.Popen(
            command, env=environment, pass_fds=[theirs.fileno()], stdout=subprocess.PIPE, text=True
        ) as process:
            theirs.close()
            with ours, ours.makefile("r") as questions:
                for question in questions:
                    ours.sendall("\n".join([*self.answer(*question.split()), "end\n"]).encode())
            text = process.stdout.read()
        return process.returncode, text

    def verify(self, *flags):
        status, text = self.run("--format=json", *flags)
        report = json.loads(text)
        assert status == (0 if report["passed"] else 1)
        assert report["seconds"] < 30  # By the fake kernel's clock.
        assert all(size < 1000 * MIB for _, _, _, size, _ in self.jobs)
        return report


def counters(report, result):
    return {check["counter"] for check in report["checks"] if check["result"] == result}


def passed(report):
    """The counters whose checks all passed."""
    return counters(report, "pass") - counters(report, "skipped") - counters(report, "fail")


def reasons(report):
    """Why each counter with a skipped check was skipped."""
    skipped = [check for check in report["checks"] if check["result"] == "skipped"]
    return {check["counter"]: check["message"] for check in skipped}

"""`verify` on this machine, and through the seam with counts that follow its programs."""

import json
import math
import subprocess

import pytest
from harness.exporter import run
from harness.programs import KIB, L1, L2, L3, MIB, step_of
from harness.truth import CLOUD_GUESTS, MACHINES
from harness.simulation import Pmu, Simulation, counters, passed, reasons
from harness.verify import CHECKED


# ---- The command on this machine ----


def test_it_says_why_it_skips():
    done = run("verify", "--format=json")
    report = json.loads(done.stdout)
    assert done.returncode == (0 if report["passed"] else 1)
    assert report["host"]["kernel"] == subprocess.getoutput("uname -r")
    assert all(reasons(report).values())
    if report["status"]["collectors"]["core"].get("reason") == "no_pmu":
        assert not report["passed"] and not report["runs"]
        assert "No hardware counter could be checked" in run("verify").stdout


@pytest.mark.parametrize(
    "flag, words",
    [
        ("--format=prometheus", "use table or json"),
        ("--catalog=/nowhere.json", "--catalog"),
        ("--event=x=cpu/", "--event=x"),
        ("once", "the commands are once, check, verify and stat"),
    ],
)
def test_bad_input_is_refused(flag, words):
    done = run("verify", flag)
    assert (done.returncode, done.stdout) == (2, "") and words in done.stderr


# ---- Healthy machines ----


@pytest.mark.parametrize("machine", sorted({*MACHINES, "neoverse-v2"} - {"no-pmu"}))
def test_a_healthy_machine_passes_at_the_first_try(tmp_path, machine):
    simulation = Simulation(tmp_path, machine, guest=machine in CLOUD_GUESTS)
    report = simulation.verify()
    assert report["passed"], counters(report, "fail")
    assert {"cycles", "instructions", "branches", "branch_misses"} <= passed(report)
    assert passed(report) == CHECKED.get(machine, passed(report))
    assert len({job[:2] for job in simulation.jobs}) == len(simulation.jobs)


def test_a_cache_behind_l1_that_sysfs_omits_passes(simulation):
    """As on Lion Cove, whose 48 KiB have 192 KiB behind them."""
    for cpu in simulation.cpus:
        simulation.write(f"sys/devices/system/cpu/cpu{cpu}/cache/index0/size", "48K")
        simulation.write(f"sys/devices/system/cpu/cpu{cpu}/cache/index2/size", "2560K")
    simulation.behind_l1 = (48 + 192) * KIB
    assert {"cache_misses.l1d", "cache_hits.l2"} <= passed(simulation.verify())


@pytest.mark.parametrize(
    "name, factor, result",
    [("Ryzen 9 5950X", 3, "pass"), ("Ryzen 9 5950X", 0, "fail"), ("EPYC 7763", 3, "fail")],
)
def test_a_ryzens_data_fabric_has_no_upper_limit(tmp_path, name, factor, result):
    simulation = Simulation(tmp_path, "zen3")
    cpuinfo = (tmp_path / "proc/cpuinfo").read_text()
    simulation.write("proc/cpuinfo", f"{cpuinfo}model name : AMD {name}")
    # The first of eight channels, as in Linux's amdzen3/data-fabric.json.
    fabric = Pmu("amd_df", "uncore", 20, simulation.cpus_named("one-per-socket"))
    fabric.events = {(20, 0x3807): f"{factor} * (dram_reads + dram_writes)"}
    fabric.events |= {(20, high << 32 | 0x3807 | low << 6): "0"
                      for high in (0, 1) for low in range(4) if high or low}
    simulation.pmus.append(fabric)
    simulation.write("sys/bus/event_source/devices/amd_df/type", 20)
    simulation.write("sys/bus/event_source/devices/amd_df/cpumask", "0,2")
    assert "memory_bytes.any" in counters(simulation.verify(), result)


def test_the_report_has_what_a_bug_report_needs(tmp_path):
    simulation = Simulation(tmp_path, "haswell-ep")
    report = simulation.verify()
    assert [report["host"][key] for key in ("kernel", "microcode", "hypervisor")] == [
        "6.12.0-fake", "0x2b", "none"
    ]
    (core,) = report["core_types"]
    assert (core["family"], core["model"], core["cache_bytes"]) == (6, 0x3F, [L1, L2, L3])
    assert any("MEM_UOPS_RETIRED.ALL_LOADS" in g for g in report["status"]["models"][0]["groups"])
    check = next(c for c in report["checks"] if c["counter"] == "memory_accesses.load")
    counts = report["runs"][check["run"]]
    loads = step_of("mix", 8 * KIB)["loads"] * counts["steps"]
    assert counts["events"][check["events"]] == pytest.approx(loads, rel=0.01)
    assert counts["counters"]["memory_accesses.load"] == pytest.approx(loads, rel=0.01)
    assert counts["turns"] > 10 and counts["coverage"]["access"] < 0.2
    assert all(check["source"] for check in report["checks"])


@pytest.mark.parametrize("flags", [["--slice=0", "--no-collector.latency"], ["--cpus=0"]])
def test_the_services_flags_apply(tmp_path, flags):
    simulation = Simulation(tmp_path, "cloud-vm")
    report = simulation.verify("--collector.disable-defaults", "--collector.core", *flags)
    assert passed(report) == {"cycles", "instructions", "reference_cycles"}
    assert reasons(report)["branches"] == "the collector branch is off"
    assert {job[:2] for job in simulation.jobs} == {
        (program, 0 if "--cpus=0" in flags else 3) for program in ("mix", "chain")
    }


# ---- What must be skipped, and never fail ----

NEED_THEIR_NODE = {
    f"{family}.{source}_dram"
    for family in ("l3_miss_loads", "memory_read_seconds") for source in ("local", "remote")
} | {"link_bytes"}


def skipped_only(simulation, machine="sapphire-rapids"):
    """The reasons for the counters that pass on a quiet machine, and don't here."""
    report = simulation.verify()
    assert not counters(report, "fail")
    return {name: reasons(report)[name] for name in CHECKED[machine] - passed(report)}


@pytest.fixture
def simulation(tmp_path):
    return Simulation(tmp_path, "sapphire-rapids")


def test_busy_cpus_are_skipped(simulation):
    simulation.busy = dict.fromkeys(simulation.cpus, 0.5)
    skipped = skipped_only(simulation)
    assert set(skipped) == CHECKED["sapphire-rapids"]
    assert all("is busy: the program ran for only 50%" in why for why in skipped.values())


def test_a_reader_that_is_kept_waiting_gives_no_result(simulation):
    simulation.lag_seconds = 0.2
    assert "kept waiting" in skipped_only(simulation)["instructions"]


def test_the_quietest_core_is_chosen(simulation):
    simulation.busy = {0: 0.3, 6: 0.3, 3: 0.3}
    assert not skipped_only(simulation)
    assert {job[1] for job in simulation.jobs} == {1}


def test_a_busy_sibling_leaves_the_exact_counts(simulation):
    simulation.busy = dict.fromkeys(range(4, 8), 0.9)
    skipped = skipped_only(simulation)
    assert {"cycles", "cache_hits.l2", "topdown_slots.retiring"} <= set(skipped)
    assert not {"instructions", "branch_misses", "locked_loads"} & set(skipped)
    assert all("SMT sibling of CPU 3" in why for why in skipped.values())


def test_it_stays_within_its_cpuset(tmp_path):
    simulation = Simulation(tmp_path, "alder-lake")
    simulation.allowed = "0"
    report = simulation.verify()
    assert report["passed"] and {job[1] for job in simulation.jobs} == {0}
    assert "may not run on any" in reasons(report)["instructions"]


def test_an_l3_that_others_fill_is_skipped(simulation):
    simulation.l3_left = False
    skipped = skipped_only(simulation)
    assert set(skipped) == {"cache_hits.l3"} and "stayed in L3" in skipped["cache_hits.l3"]


@pytest.mark.parametrize("share, words", [(0.1, "only 10%"), (math.nan, "won't say")])
def test_memory_on_another_node_is_skipped(simulation, share, words):
    simulation.share_on_node = share
    skipped = skipped_only(simulation)
    assert set(skipped) == NEED_THEIR_NODE
    assert all(words in why for why in skipped.values())


@pytest.mark.parametrize("lines_per_ns, skips", [(0.02, set()), (0.2, {"memory_bytes.read"})])
def test_other_traffic_is_subtracted_while_it_is_small(simulation, lines_per_ns, skips):
    simulation.traffic = lines_per_ns
    assert set(skipped_only(simulation)) == skips


@pytest.mark.parametrize("machine, share", [("sapphire-rapids", 0.02), ("zen5", 0.1)])
def test_a_few_timed_loads_give_no_mean(tmp_path, machine, share):
    simulation = Simulation(tmp_path, machine)
    simulation.sampled, simulation.factors["latency"] = share, 3
    assert "too few" in skipped_only(simulation, machine)["load_latency_cycles"]


@pytest.mark.parametrize("limit", ["machine", "cgroup", "cgroup v1"])
def test_it_takes_no_more_than_half_of_the_memory(simulation, limit):
    if limit == "machine":
        simulation.set_free_memory(30 * MIB)
    simulation.write("proc/self/cgroup", "4:memory:/a/b" if limit == "cgroup v1" else "0::/a/b")
    if limit != "machine":
        simulation.write("sys/fs/cgroup/a/b/memory.max", "max")
        simulation.write("sys/fs/cgroup/a/memory.max", 30 * MIB * (2 if "v1" in limit else 1))
        simulation.write("sys/fs/cgroup/memory/a/memory.limit_in_bytes", 30 * MIB)
    assert "and 30 MiB are" in skipped_only(simulation)["tlb_misses.load"]
    assert max(job[3] for job in simulation.jobs) <= 15 * MIB


@pytest.mark.parametrize("seconds", [0.3, 1.2])
def test_the_time_of_filling_memory_is_not_counted(simulation, seconds):
    simulation.fill_seconds = seconds
    assert not skipped_only(simulation)


def test_a_slow_machine_still_ends_in_time(simulation):
    simulation.fill_seconds = 6
    assert "no time left" in skipped_only(simulation)["load_latency_cycles"]


def test_a_node_over_two_sockets_has_no_local_dram_but_all_of_its_traffic(simulation):
    simulation.write("sys/devices/system/node/node0/cpulist", simulation.allowed)
    simulation.write("sys/devices/system/node/node1/cpulist", "")
    skipped = skipped_only(simulation)
    assert set(skipped) == NEED_THEIR_NODE
    assert "over several sockets" in skipped["l3_miss_loads.local_dram"]


def test_counters_that_others_take_meanwhile_are_planned_around(simulation):
    simulation.held = simulation.counters - 2
    report = simulation.verify("--no-collector.bandwidth")
    assert report["passed"] and "memory_accesses.load" in passed(report)
    first, *_, last = (run["turns"] for run in report["runs"] if run["program"] == "mix")
    assert first < last


def test_a_guest_is_not_held_to_what_it_cannot_know(tmp_path):
    class Overbooked(Simulation):
        """The host runs something else on the core's other thread, during one program."""

        def answer_job(self, program, *job):
            slots = [code for code, name in self.pmus[0].events.items() if "slots" in name]
            self.factors = dict.fromkeys(slots, 0.5) if program == "chain" else {}
            return super().answer_job(program, *job)

    report = Overbooked(tmp_path, "cloud-vm", guest=True).verify()
    assert report["passed"] and report["host"]["hypervisor"] != "none"
    assert "other thread" in reasons(report)["topdown_slots.backend_bound"]
    assert "a guest can't know" in reasons(report)["l3_miss_loads.local_dram"]

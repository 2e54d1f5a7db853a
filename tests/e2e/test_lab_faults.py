"""The machine changes: totals never fall, the reason shows, and the exporter recovers unaided."""

import re

import pytest
from harness.guest import Guest
from harness.truth import Truth, assert_right, differences, key, rates_between

pytestmark = pytest.mark.slow

WATCHDOG = 0x200000000
CPU_DIR = "/sys/devices/system/cpu"


class Watched(Guest):
    """Checks on every scrape that no total has fallen."""

    def start(self, *flags, **options):
        self.highest = {}
        lacking = ("--no-collector.io", "--no-collector.l3")
        super().start("--interval=1s", *lacking, *flags, **options)

    def metrics(self):
        return self.watch(super().metrics())

    def next_metrics(self, snapshots=1):
        return [self.watch(Guest.next_metrics(self)) for _ in range(snapshots)][-1]

    def watch(self, metrics):
        for series, value in metrics.series.items():
            if series[0].endswith(("_total", "_bucket")):
                assert value >= self.highest.get(series, 0), series
                self.highest[series] = value
        return metrics

    def set_online(self, cpu, online):
        self.run(f"echo {int(online)} >{CPU_DIR}/cpu{cpu}/online")

    def assert_recovers(self, truth=None):
        self.metrics_when(lambda m: not m.select("pmu_collector_problem_info"), "no problem")
        self.next_metrics()
        assert_right(self, lambda *span: differences(truth or Truth("haswell-ep"), *span))


def cpus_of(metrics, name="pmu_cycles_total"):
    return {int(labels["cpu"]) for labels, _ in metrics.select(name)}


@pytest.fixture(scope="module")
def booted():
    with Watched("haswell-ep") as guest:
        yield guest


@pytest.fixture
def guest(booted):
    yield booted
    print(booted.log)
    booted.stop()
    booted.model(f"hold {WATCHDOG:#x}", "load 1 0 100")
    booted.run(
        f"echo on >{CPU_DIR}/smt/control; for f in {CPU_DIR}/cpu*/online; do echo 1 >$f; done"
    )


def test_a_cpu_goes_offline_and_returns_and_the_uncore_moves(guest):
    guest.start()
    guest.set_online(2, False)
    guest.metrics_when(
        lambda m: cpus_of(m) == cpus_of(m, "pmu_cpu_info") == {0, 1, 3}, "CPU 2 gone"
    )
    guest.next_metrics(2)
    # Socket 1's counters now follow CPU 3, and are counted once.
    truth = Truth("haswell-ep", loads={0: (100, 0), 1: (0, 100), 3: (25, 75)})
    reads = key("pmu_memory_bytes_total", socket=1, numa_node=1, op="read")
    want = pytest.approx(truth.per_second("64 * dram_reads", 3), rel=0.02)
    assert_right(guest, lambda *span: [] if rates_between(*span)[reads] == want else ["reads"])
    assert guest.log.count("the online CPUs are now 0-1,3") == 1

    guest.set_online(2, True)
    guest.run(f"echo 0 >{CPU_DIR}/cpu3/online; echo 1 >{CPU_DIR}/cpu3/online")  # moves them back
    guest.metrics_when(lambda m: cpus_of(m) == {0, 1, 2, 3}, "CPU 2 back")
    guest.assert_recovers()


def test_a_cpu_bounces_between_two_reads(guest):
    guest.start("--interval=3s", "--no-collector.software")
    guest.run(
        f"kill -STOP {guest.pid}; echo 0 >{CPU_DIR}/cpu1/online; "
        f"echo 1 >{CPU_DIR}/cpu1/online; kill -CONT {guest.pid}"
    )
    metrics = guest.metrics_when(lambda m: m.problem("core"), "a reason")
    # The bounce takes over a second here, so other CPUs have the reason `stopped`.
    assert (metrics.problem("latency"), cpus_of(metrics)) == ("error", {0, 2, 3})
    guest.assert_recovers()


def test_cpu_0_is_offline_at_start(guest):
    guest.set_online(0, False)
    guest.start("--granularity=node")
    assert not guest.metrics().select("pmu_collector_problem_info")
    guest.set_online(0, True)
    rates = Truth("haswell-ep").counters()
    want = sum(rates[key("pmu_instructions_total", cpu=cpu, numa_node=0)] for cpu in (0, 1))
    node = key("pmu_instructions_total", numa_node=0)
    guest.next_metrics(2)
    assert_right(
        guest, lambda *span: [] if abs(rates_between(*span)[node] / want - 1) < 0.02 else ["rate"]
    )
    guest.set_online(0, False)
    guest.next_metrics(3)  # The node's total keeps what CPU 0 counted.


def test_smt_is_switched(guest):
    guest.start()
    guest.run(f"echo off >{CPU_DIR}/smt/control")
    guest.wait_for(lambda: not guest.json("/api/v1/status")["models"][0]["smt"], "a new plan")
    metrics = guest.next_metrics()
    assert cpus_of(metrics, "pmu_topdown_slots_total") == {0, 2}
    assert "THREAD_P_ANY" not in guest.text("/api/v1/status")
    guest.run(f"echo on >{CPU_DIR}/smt/control")
    guest.metrics_when(lambda m: cpus_of(m) == {0, 1, 2, 3}, "the siblings")
    guest.assert_recovers()


def group_sizes(guest):
    return [len(group) for group in guest.json("/api/v1/status")["models"][0]["groups"][1:]]


def test_others_take_counters_and_give_them_back(guest):
    guest.start()
    groups = group_sizes(guest)
    # Reference cycles keep their counter. Of the general ones, only the third is left: a stall
    # event counts on no other.
    guest.model("hold 0x30000000b")
    guest.wait_for(lambda: max(group_sizes(guest)) == 2, "smaller groups")
    guest.assert_recovers()

    guest.model("hold 0x70000000f")
    metrics = guest.metrics_when(
        lambda m: not cpus_of(m) and not m.select("pmu_cache_hits_total"),
        "hardware series to be withheld",
    )
    assert metrics.problem("cache") == "starved"
    assert metrics.total("pmu_collector_up", collector="cache") == 0
    assert cpus_of(metrics, "pmu_context_switches_total") == {0, 1, 2, 3}
    guest.next_metrics(2)
    assert len(re.findall(r"cache[^\n]*: down \(starved\)", guest.log)) == 1

    guest.model("hold 0x70000000e")
    guest.wait_for(lambda: group_sizes(guest) and max(group_sizes(guest)) == 1, "one event a group")
    metrics = guest.next_metrics(2)
    assert metrics.problem("core") == "starved" and not metrics.select("pmu_reference_cycles_total")
    hit_ratio = key("pmu_host_cache_hit_ratio", level="l2")
    assert metrics.series[hit_ratio] == pytest.approx(
        Truth("haswell-ep").gauges()[hit_ratio], rel=0.02
    )

    guest.model(f"hold {WATCHDOG:#x}")
    guest.wait_for(lambda: group_sizes(guest) == groups, "the first plan")
    guest.assert_recovers()


def test_a_pmu_that_counts_nothing_on_a_busy_cpu(guest):
    guest.start(prefix="taskset 1")
    guest.model("load 1 0 0")
    ipc = "pmu_cpu_instructions_per_cycle"
    metrics = guest.metrics_when(lambda m: not m.select(ipc, cpu=1), "the idle CPU's gauge to go")
    assert not metrics.select("pmu_collector_problem_info"), "an idle CPU is no problem"
    assert 1 in cpus_of(metrics)

    spinner = guest.spawn("exec taskset 2 sh -c 'while :; do :; done'")
    metrics = guest.metrics_when(lambda m: m.problem("core") == "implausible", "suspicion")
    assert cpus_of(metrics) == {0, 2, 3} and 1 in cpus_of(metrics, "pmu_migrations_total")
    guest.model("load 1 0 100")
    guest.end(spinner)
    guest.next_metrics(6)  # New work is added once its group has had a turn: within two rounds.
    guest.assert_recovers()


def test_descriptors_are_short(guest):
    guest.start(prefix="prlimit --nofile=100:4096")
    assert not guest.metrics().select("pmu_collector_problem_info"), "the soft limit is raised"

    guest.start(prefix="prlimit --nofile=180")
    metrics = guest.metrics()
    order = "stalls miss_latency topdown2 links snoop access tlb numa latency".split()
    order += ["memory_latency", "bandwidth", "topdown", "cache", "branch", "core"]
    down = [name for name in order if metrics.problem(name) == "descriptors"]
    assert down == order[: len(down)] and 0 < len(down) < len(order)
    assert not metrics.select("pmu_l3_snoops_total") and cpus_of(metrics) == {0, 1, 2, 3}
    needed = guest.json("/api/v1/status")["counter_descriptors"]
    assert f"need {needed} descriptors" in guest.log

    advised = re.search(r"\(ulimit -n\) to (\d+)", guest.log)[1]
    guest.run(f"prlimit --pid {guest.pid} --nofile={advised}")
    guest.assert_recovers()


def test_locked_memory_is_short(guest):
    guest.run("echo 0 >/proc/sys/kernel/perf_event_mlock_kb")
    try:
        guest.start(prefix="prlimit --memlock=0 setpriv --bounding-set=-ipc_lock")
        metrics = guest.metrics()
        assert metrics.problem("latency") == "descriptors" and not metrics.problem("cache")
        assert re.search(r"need \d+ KiB of locked memory", guest.log)
    finally:
        guest.run("echo 516 >/proc/sys/kernel/perf_event_mlock_kb")
    guest.assert_recovers()
    assert guest.metrics().select("pmu_load_latency_cycles_count")


def test_the_process_is_stopped_and_the_clock_steps(guest):
    guest.start()
    before = guest.metrics()
    guest.run(f"kill -STOP {guest.pid}; sleep 1; echo load 1 0 10 >/proc/model_pmu; sleep 19")
    guest.run(f"echo load 1 0 100 >/proc/model_pmu; kill -CONT {guest.pid}")
    after = guest.metrics_when(lambda m: m.time > before.time + 20, "a snapshot")
    assert "(stopped)" in guest.log
    cycles = after.total("pmu_cycles_total", cpu=1) - before.total("pmu_cycles_total", cpu=1)
    assert cycles < 1.05 * 3e9 * (after.time - before.time - 0.9 * 19), "more than there were"

    for step in ("-1 day", "+2 days"):
        before = guest.next_metrics()
        guest.run(f"date -s '{step}'")
        after = guest.next_metrics(2)
        assert abs(after.time - before.time) > 80000
        cycles = after.total("pmu_cycles_total", cpu=0) - before.total("pmu_cycles_total", cpu=0)
        assert 1 * 3e9 < cycles < 60 * 3e9
        assert guest.get("/-/healthy").status == 200
    guest.assert_recovers()


def test_counters_are_given_up_on_a_signal_and_taken_back(guest):
    guest.start()
    guest.run(f"kill -USR1 {guest.pid}")
    metrics = guest.metrics_when(lambda m: m.problem("core") == "paused", "the pause")
    assert not [name for name, _ in metrics.series if re.search("pmu_.*_(total|ratio)", name)]
    assert "perf_event" not in guest.run(f"ls -l /proc/{guest.pid}/fd")
    guest.next_metrics(2)
    assert guest.log.count("(paused)") == 1 and guest.get("/-/healthy").status == 200
    guest.run(f"kill -USR2 {guest.pid}")
    guest.assert_recovers()


def test_a_pause_keeps_the_running_interval(guest):
    guest.start("--interval=1h")
    before = guest.metrics()
    guest.run(f"sleep 5; kill -USR1 {guest.pid}")
    paused = guest.metrics_when(lambda m: m.problem("core") == "paused", "the pause")
    guest.run(f"kill -USR2 {guest.pid}")
    after = guest.metrics_when(cpus_of, "the totals")
    cycles = after.total("pmu_cycles_total", cpu=0) - before.total("pmu_cycles_total", cpu=0)
    assert 0.95 * (paused.time - before.time) < cycles / 3e9 < 1.05 * (after.time - before.time)


def test_perf_stat_on_a_program_still_counts_slots():
    with Guest("sapphire-rapids") as guest:
        guest.start("--interval=1s")
        events = "{cpu/slots/,cpu/topdown-retiring/},{r1d1,r8d1,r2d1,r10d1}"
        spin = "timeout 4 sh -c 'while :; do :; done'"  # Long enough to meet a rest.
        _, output = guest.attempt(f"taskset 1 perf stat -x, -e '{events}' {spin}")
        assert "not counted" not in output
        counts = [int(line.split(",")[0]) for line in output.splitlines() if "," in line]
        assert len(counts) == 6 and min(counts) > 0, output
        assert counts[1] / counts[0] == pytest.approx(0.5, abs=0.01)

"""Taking turns: under bursty load, on an idle CPU, and beside other users."""

import re
import subprocess

import pytest
from harness.agreement import series_in_json
from harness.guest import Guest
from harness.interrupts import interrupts_beside_perf
from harness.truth import Truth, assert_right, join_l3_and_dram_stalls, key
from harness.truth import latency_differences, rates_between

pytestmark = pytest.mark.slow

# Prints the uptimes at which each idle spell began and ended.
BURSTS = """while :; do
    printf 'load 0 0 0\\nload 1 0 0\\n' >/proc/model_pmu; read -r began _ </proc/uptime
    sleep 0.27
    printf 'load 0 100 0\\nload 1 0 100\\n' >/proc/model_pmu; read -r ended _ </proc/uptime
    echo "$began $ended"
    sleep 0.27
done"""


def busy_share(guest, before, after):
    """Between two snapshots, by the workload's own record."""
    now, uptime = map(float, guest.run("date +%s.%N; cut -d' ' -f1 /proc/uptime").split())
    start, end = before.time - now + uptime, after.time - now + uptime
    spells = [map(float, line.split()) for line in guest.run("cat /tmp/spells").splitlines()]
    idle = sum(max(0, min(ended, end) - max(began, start)) for began, ended in spells)
    return 1 - idle / (end - start)


@pytest.fixture(scope="module")
def booted():
    with Guest("haswell-ep") as guest:
        yield guest


@pytest.fixture
def guest(booted):
    booted.model("load 0 100 0", "load 1 0 100")
    yield booted
    print(booted.log)


@pytest.mark.variant
def test_a_core_that_goes_busy_and_idle(guest):
    truth = Truth("haswell-ep")
    truth.has_energy = True
    gauges, rates = truth.gauges(), truth.counters()
    guest.start("--collector.energy")
    bursts = guest.spawn(BURSTS, log="/tmp/spells")
    before = after = guest.next_metrics()
    for _ in range(12):
        after = guest.next_metrics()
        for series, want in gauges.items():
            if re.search("pmu_cpu_(instructions_per_cycle|cache_hit_ratio)", series[0]):
                assert after.series[series] == pytest.approx(want, rel=0.02), series
    guest.end(bursts)

    busy = busy_share(guest, before, after)
    assert 0.35 < busy < 0.65
    # The socket's energy counter follows CPU 0 and never pauses, so it has to be closer.
    got = rates_between(before, after)
    join_l3_and_dram_stalls(got)
    energy = key("pmu_energy_joules_total", socket=0, domain="package")
    assert got[energy] == pytest.approx(rates[energy] * busy, rel=0.05)
    on_core = {series: rate for series, rate in rates.items() if ("cpu", "0") in series[1]}
    for series, rate in on_core.items():
        assert got[series] == pytest.approx(rate * busy, rel=0.2), series
    slots = [series for series in on_core if series[0] == "pmu_topdown_slots_total"]
    for series in slots:
        share = got[series] / sum(got[other] for other in slots)
        assert share == pytest.approx(gauges["pmu_cpu_topdown_ratio", series[1]], abs=0.05)


def test_an_idle_cpu_is_interrupted_far_less_than_by_perf(guest):
    ours, theirs = interrupts_beside_perf(guest)
    assert ours <= theirs / 10


def test_counts_hold_while_perf_shares_the_counters(guest):
    perf = guest.spawn("exec perf stat -a -e r1d1,r8d1,r2d1,r10d1")
    guest.run(f"until [ $(ls /proc/{perf}/fd | wc -l) -gt 16 ]; do sleep .2; done")
    guest.start("--interval=2s", "--collector.disable-defaults", "--collector.cache")
    wanted = {s: r for s, r in Truth("haswell-ep").counters().items() if "pmu_cache_" in s[0]}
    assert_right(
        guest,
        lambda *span: [
            str(series)
            for series, rate in wanted.items()
            if rates_between(*span).get(series) != pytest.approx(rate, rel=0.02)
        ],
    )
    guest.end(perf)


def test_if_everything_fits_nothing_takes_turns(guest):
    guest.start(
        "--interval=500ms", "--collector.disable-defaults", "--collector.core", "--collector.branch"
    )
    coverage = guest.next_metrics().select("pmu_cpu_coverage_ratio")
    assert len(coverage) == 8 and all(value == 1 for _, value in coverage)


def test_the_latency_flags(guest):
    guest.model("load 0 20 0")
    guest.start(
        "--interval=1s",
        "--collector.disable-defaults",
        "--collector.latency",
        "--collector.core",
        "--latency.rate=200",
        "--latency.threshold=50",
    )
    guest.next_metrics(3)
    truth = Truth("haswell-ep", loads={0: (20, 0), 1: (0, 100), 2: (75, 25), 3: (25, 75)})

    def faults(before, after):
        rate = rates_between(before, after)[
            key("pmu_samples_total", numa_node=1, collector="latency")
        ]
        wrong_rate = [] if 0.7 < rate / (2 * 200) < 1.3 else [f"{rate} samples a second"]
        return wrong_rate + latency_differences(truth, before, after, threshold=50)

    assert_right(guest, faults, snapshots=5)


def test_top_down_needs_both_siblings(guest):
    guest.start("--interval=1s", "--cpus=1-3", "--granularity=cpu")
    metrics = guest.metrics()
    assert {labels["cpu"] for labels, _ in metrics.select("pmu_cycles_total")} == {"1", "2", "3"}
    assert {labels["cpu"] for labels, _ in metrics.select("pmu_topdown_slots_total")} == {"2", "3"}
    assert metrics.problem("topdown") == "unsupported"
    assert "sibling" in guest.text("/summary")


def test_custom_events_in_every_spelling(guest):
    specs = {
        "MEM_LOAD_UOPS_RETIRED:L1_HIT": "l1d_load_hit",
        "mem_load_uops_retired.l2_hit": "l2_load_hit",
        "MEM_UOPS_RETIRED.ALL_LOADS_PS": "all_loads",
        "cpu/event=0xd1,umask=0x08/": "l1d_load_miss",
        "r10d1": "l2_load_miss",
        "branch-misses": "branch_misses",
        "LLC-load-misses": "l3_load_miss",
        "ref-cycles": "ref_cycles",
        "DTLB_LOAD_MISSES.WALK_DURATION": "30 * stlb_miss_loads",
        "cpu/cache-misses/": "l3_load_miss",
        "cpu/MEM_LOAD_UOPS_RETIRED.L1_MISS/pp": "l1d_load_miss",
        "MEM_UOPS_RETIRED_ALL_STORES:PMC0:KERNEL": "all_stores",
        "PAPI_LST_INS": "all_loads + all_stores",
    }
    flags = [f"--event=e{index}={spec}" for index, spec in enumerate(specs)]
    guest.start("--interval=2s", *flags, "--event", 'a "name"\\=sched:sched_switch')
    truth = Truth("haswell-ep")
    _, after = assert_right(
        guest,
        lambda *span: [
            spec
            for index, spec in enumerate(specs)
            if rates_between(*span).get(
                key("pmu_custom_events_total", cpu=1, numa_node=0, event=f"e{index}")
            )
            != pytest.approx(truth.per_second(specs[spec], 1), rel=0.02)
        ],
    )
    switches = after.total("pmu_custom_events_total", event='a "name"\\')
    assert switches == pytest.approx(after.total("pmu_context_switches_total"), rel=0.2)


def test_a_tracepoint_and_a_software_event_count_the_kernels_context_switches(guest):
    only = ["--collector.disable-defaults", "--collector.software"]
    guest.start("--interval=200ms", *only, "--event=switches=sched:sched_switch")

    def by_the_kernel():
        return int(guest.run("grep ^ctxt /proc/stat").split()[1])

    # The kernel's count is read before and after each of the exporter's.
    first, before, second = by_the_kernel(), guest.next_metrics(2), by_the_kernel()
    guest.run("taskset 1 perf bench sched pipe --loop 10000")
    third, after, fourth = by_the_kernel(), guest.next_metrics(2), by_the_kernel()
    assert fourth - first < 1.2 * (third - second)
    for family in "pmu_custom_events_total", "pmu_context_switches_total":
        assert third - second <= after.total(family) - before.total(family) <= fourth - first


@pytest.mark.parametrize(
    "spec, message",
    [
        ("MEM_LOAD_UOPS_RETIRED.L1_HITT", "did you mean MEM_LOAD_UOPS_RETIRED.L1_HIT?"),
        ("L2_RQSTS:ALL_CODE_R", "did you mean L2_RQSTS.ALL_CODE_RD?"),
        ("sched:sched_swich", "did you mean sched:sched_switch?"),
        ("MEM_TRANS_RETIRED.LOAD_LATENCY_GT_4", "pmu_load_latency_cycles"),
        ("r01cd", "pmu_load_latency_cycles"),
        ("cpu/evnt=1/", 'no term or event "evnt"'),
        ("cpu/event=0x1ff/", "doesn't fit in 8 bits"),
        ("power/energy-pkg/", "no value per CPU"),
    ],
)
def test_a_bad_event_is_refused(guest, spec, message):
    status, output = guest.attempt(f"./pmu_exporter check --event x={spec}")
    assert status == 2 and "--event" in output and message in output


def test_debian_needs_more_than_cap_perfmon(guest):
    status, output = guest.attempt(
        "cp pmu_exporter /tmp && setpriv --reuid=65534 --inh-caps=+perfmon --ambient-caps=+perfmon "
        "/tmp/pmu_exporter"
    )
    assert status == 1 and "CAP_SYS_ADMIN" in output and "perf_event_paranoid is 3" in output


def test_a_full_machine_in_every_format(guest):
    guest.start("--interval=1h")
    metrics = guest.metrics()
    assert len(series_in_json(guest.json("/api/v1/metrics"), metrics)) > 500
    lint = subprocess.run(
        ["promtool", "check", "metrics"], input=metrics.text, text=True, capture_output=True
    )
    assert (lint.returncode, lint.stderr) == (0, "")

    guest.start("--interval=1s")
    guest.next_metrics(2)
    summary = guest.text("/summary?cpu=0-3")
    lines = r"^cpu 1 +3\.0G +0\.30 +3\.60% ", r"^backend bound +44\.0% #{7}\.{9} "
    lines += r"^cpu 1 +5\.3% +4\.0% +3\.6% +42\.0% +6\.1% ", r"^cpu 1 +31\.0% +19\.0%$"
    for line in lines:
        assert re.search(line, summary, re.M), summary
    assert max(map(len, summary.splitlines())) <= 100
    verdict = "Largest bottleneck, on CPUs 1,3: backend bound (44% of slots), mostly memory bound"
    assert f"{verdict} (33%)" in " ".join(summary.split())
    stalls, finer = summary.split("\nStalls, % of cycles")[1].split("\n\n")[:2]
    assert stalls.splitlines()[1].split()[:5] == ["L1", "L2", "L3", "DRAM", "stores"]
    # Only DRAM stalls are high, and not on CPU 0.
    assert finer.splitlines()[1].split() == ["memory", "bandwidth", "memory", "latency"]
    assert "cpu 0" not in finer
    assert "Stalls" not in guest.text("/summary?exclude[]=stalls")
    topdown = guest.json("/api/v1/status")["collectors"]["topdown"]
    assert "UOPS_ISSUED.ANY" in [event["name"] for event in topdown["events"]]
    assert topdown["formulas"]["topdown_slots.frontend_bound"] == "fetch_bubbles"

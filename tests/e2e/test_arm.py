"""The exporter and the probe, cross-built, on QEMU's Neoverse N1 with Linux's own PMU driver."""

import json
import re
from collections import Counter

import pytest
from harness import ROOT
from harness.arm import CROSS, GET, cross_build, cross_compile, run, run_steps, text_of
from harness.guest import LAB
from harness.metrics import Metrics
from harness.probe import PROGRAMS, read_branch_pattern

pytestmark = pytest.mark.slow

SHORT, LONG, LONGEST = 200_000, 200_000_000, 2_000_000_000
# Only in user mode do the CPUs have an instruction count each. Only libpfm4 knows the prefix.
EVENTS = ["generic=instructions:u", "libpfm=arm_n1::inst_retired:u", "masked=SW_INCR:k=0"]
# The driver ignores config2, which makes twelve events of one.
TWELVE = " ".join(f"cpu/event=0x08,config2={n}/" for n in range(12))
SCRAPE = f"{GET}/metrics"
FOLDED = f"{GET}/api/v1/hotspots?format=folded"
# The instructions in a step of each of verify's loops. The random branch may skip one.
LOOPS = dict(mix=50, locked=4, split=8, random_branch=22.5, chain=66, jumps=1026)
LOOPS.update(multiply=66, dram_chase=9, read_stream=4, write_stream=4)

STEPS = {
    "start": f"""
        taskset -c 0 ./pmu_exporter --interval=1s --event={" --event=".join(EVENTS)} 2>/tmp/log &
        echo $! >/tmp/pid
        for i in $(seq 30); do sleep 1; {SCRAPE} >/dev/null && exit; done; cat /tmp/log; false""",
    "before": f"sleep 2; {SCRAPE}",
    "after": f"taskset -c 1 ./known_loop {LONGEST}; sleep 2; {SCRAPE}",
    # QEMU's CPUs share one count and run in turns, so a program would also get the other CPU's
    # ticks, and a thread there would be kept waiting.
    "one_cpu": "echo 0 >/sys/devices/system/cpu/cpu1/online; sleep 3",
    "verify": "./pmu_exporter verify --format=json 2>/dev/null; true",
    "stop": "kill $(cat /tmp/pid); sleep 2",
    "verify_alone": "./pmu_exporter verify --format=json 2>/dev/null; true",
    **{loop: f"./run_program {loop} {2 << 20} 25" for loop in LOOPS},
    "level_2": "sysctl -w kernel.perf_event_paranoid=2",
    "misspelt": "./pmu_exporter check --event=x=EXC_TAKN",
    "forbidden": f"as_nobody ./known_loop {LONG} pair instructions",
    "allow": "sysctl -w kernel.perf_user_access=1",
    "short": f"as_nobody ./known_loop {SHORT} pair instructions cycles INST_RETIRED r08",
    "long": f"as_nobody ./known_loop {LONG} pair instructions",
    "region": f"as_nobody ./known_loop {5 * LONG} region {TWELVE}",
    "branch": "as_nobody ./branch_pattern instructions",
    "no_branch_event": "as_nobody ./branch_pattern",
    "two_cpus": "echo 1 >/sys/devices/system/cpu/cpu1/online",
    # Last, so that it can't disturb an exact count. The guest's idle time costs nothing.
    "stacks": f"""
        ./pmu_exporter --collector.disable-defaults --collector.hotspots 2>/dev/null & exporter=$!
        sleep 5; ./calls & calls=$!
        sleep 2; kill -STOP $calls; sleep 15; {FOLDED}
        kill -KILL $calls; kill $exporter; wait""",
}


def build_calls(target, *flags):
    return cross_compile(target, "-O1", "-fomit-frame-pointer", *flags,
                         ROOT / "tests/e2e/programs/calls.c")


@pytest.fixture(scope="module")
def steps(tmp_path_factory):
    library = CROSS / "pmu/probe/libpmuprobe.so.1"
    archives = [CROSS / f"pmu/lib{name}.a" for name in ("pmu_verify", "pmu", "pmu_base")]
    files = [
        cross_build(), library, CROSS / "branch_pattern", build_calls(CROSS / "calls"),
        cross_compile(CROSS / "known_loop", "-O2", "-I", ROOT / "pmu/probe",
                      PROGRAMS / "known_loop.c", library, "-Wl,-rpath,/job"),
        cross_compile(CROSS / "run_program", "-O2", "-D_GNU_SOURCE", "-I", ROOT,
                      ROOT / "tests/tools/run_program.c", *archives, "-lm"),
    ]
    return run_steps(tmp_path_factory.mktemp("arm"), STEPS, files)


def numbers(step):
    lines = [line for line in text_of(step).splitlines() if not line.startswith("note")]
    print(lines)
    return [[float(word) for word in line.split()] for line in lines]


def rise(steps, name, **labels):
    text_of(steps["start"])
    before, after = (Metrics(text_of(steps[when])) for when in ("before", "after"))
    found = after.total(name, **labels) - before.total(name, **labels)
    print(name, labels, found)
    return found


def test_the_exporter_counts_a_known_loop(steps):
    assert rise(steps, "pmu_instructions_total", cpu=1) == pytest.approx(LONGEST, rel=0.02)
    assert Metrics(steps["after"].text).select("pmu_model_info", catalog="neoverse-n1")


@pytest.mark.parametrize("event", ["generic", "libpfm"])
def test_a_custom_event_counts_the_loop_on_its_own_cpu(steps, event):
    family = "pmu_custom_events_total"
    assert rise(steps, family, cpu=1, event=event) == pytest.approx(LONGEST, rel=0.02)
    assert rise(steps, family, cpu=0, event=event) < 0.02 * LONGEST


def test_a_stack_without_frame_pointers_is_unwound(steps):
    assert re.search(r"^calls;_start;.*;main;three_quarters;.*;leaf", steps["stacks"].text, re.M)


@pytest.mark.variant
def test_a_stack_with_signed_return_addresses_is_unwound(tmp_path, monkeypatch):
    files = [cross_build(), build_calls(tmp_path / "calls", "-mbranch-protection=pac-ret+leaf")]
    (tmp_path / "script").write_text(f"grep Features /proc/cpuinfo{STEPS['stacks']}\n")
    # QEMU's own signatures are much cheaper to compute than the architecture's.
    monkeypatch.setenv("ARM_CPU", "max,pauth-impdef=on,sve=off")
    output = run(LAB / "arm-guest", tmp_path / "script", *files)
    assert " paca " in output
    assert re.search(r"^calls;_start;.*;main;three_quarters;.*;leaf", output, re.M)


def test_names_that_only_libpfm4_knows(steps):
    assert rise(steps, "pmu_custom_events_total", event="masked") == 0
    assert steps["misspelt"].status == 2 and "EXC_TAKEN" in steps["misspelt"].text


def test_events_that_the_pmu_does_not_list_have_no_series(steps):
    metrics = Metrics(text_of(steps["after"]))
    counted = "cycles instructions custom_events context_switches migrations page_faults".split()
    per_cpu = {name for name, labels in metrics.series if "cpu" in dict(labels)}
    assert per_cpu == {f"pmu_{name}_total" for name in counted} | {
        "pmu_cpu_info",
        "pmu_cpu_instructions_per_cycle",
        "pmu_cpu_coverage_ratio",
        "pmu_cpu_error_ratio",
        "pmu_cpu_busy_ratio",
        "pmu_cpu_activity_hertz",
    }
    for collector in ("branch", "cache", "access", "tlb", "topdown", "latency"):
        assert metrics.total("pmu_collector_up", collector=collector) == 0
        assert metrics.problem(collector) == "unsupported"


def test_inline_reads_count_a_known_loop(steps):
    ((index, pair, total),) = numbers(steps["long"])
    assert index >= 0
    assert (pair, total) == pytest.approx((LONG, LONG), rel=0.01)


def test_inline_reads_reach_each_register(steps):
    rows = numbers(steps["short"])
    assert [index for index, _, _ in rows] == [0, 31, 1, 2]
    # QEMU takes a cycle for each instruction.
    assert [pair for _, pair, _ in rows] == pytest.approx([SHORT] * 4, rel=0.01)


def test_without_user_access_it_says_so_and_uses_read(steps):
    ((index, pair, total),) = numbers(steps["forbidden"])
    assert index < 0 and "kernel.perf_user_access" in steps["forbidden"].text
    assert (pair, total) == pytest.approx((LONG, LONG), rel=0.01)


def test_twelve_events_share_six_counters(steps):
    counts, coverages = zip(*numbers(steps["region"]))
    assert counts == pytest.approx([5 * LONG] * 12, rel=0.02)
    assert coverages == pytest.approx([0.5] * 12, abs=0.05)


def test_a_measured_branch_skips_one_instruction_half_of_the_time(steps):
    found = read_branch_pattern(text_of(steps["branch"]))
    print(found.empty, found.random, [each.misses for each in found.passes])
    assert "read()" not in steps["branch"].text
    # The branch always counts, and the instruction after it when it isn't taken.
    assert found.random - found.empty == pytest.approx(1.5, abs=0.1)
    assert len({each.misses for each in found.passes}) == 1


def test_the_probe_refuses_an_event_that_the_pmu_does_not_list(steps):
    status, text = steps["no_branch_event"]
    assert status == 1 and "br_mis_pred_retired" in text


@pytest.mark.parametrize("loop", LOOPS)
def test_a_step_of_verifys_programs_has_its_instructions(steps, loop):
    text_of(steps["one_cpu"])
    (count,), (instructions,) = numbers(steps[loop])
    assert instructions / count == pytest.approx(LOOPS[loop], abs=0.02)


def test_the_mix_has_its_branches_loads_and_stores(steps):
    """QEMU doesn't count these, but all 50 instructions of the loop run in each step."""
    listing = run("aarch64-linux-gnu-objdump", "--disassemble=pmu_loop_mix", CROSS / "run_program")
    code = dict(re.findall(r"^ +(\w+):\s+\w+\s+(.*)", listing, re.M))
    ((last, first),) = re.findall(r"(\w+):.*\bb\.ne\s+(\w+)", listing)
    loop = [code[f"{at:x}"].split()[0] for at in range(int(first, 16), int(last, 16) + 4, 4)]
    kinds = Counter(name.split(".")[0] for name in loop)
    assert [len(loop), kinds["b"], kinds["ldr"], kinds["str"]] == [50, 5, 12, 4]


def verified(step):
    checks = json.loads(text_of(step))["checks"]
    print([check.get("message") for check in checks if check["collector"] == "core"])
    return {check["counter"]: check["result"] for check in checks if check["result"] != "skipped"}


def test_verify_passes_beside_the_exporter(steps):
    """The exporter can disturb the timed check of cycles, which is then skipped."""
    assert {"cycles": "pass", **verified(steps["verify"])} == verified(steps["verify_alone"])
    assert verified(steps["verify_alone"]) == {"instructions": "pass", "cycles": "pass"}

"""`stat` in the lab, where a task counts the workload that its name begins with."""

import json
import re

import pytest
from harness.guest import ChipGuest, Guest

pytestmark = pytest.mark.slow

# Of tests/lab/workloads.tsv.
MEMORY_IPC, COMPUTE_IPC, MEMORY_BACKEND, MEMORY_L3_MISSES = 0.3, 1.2, 0.72, 30000 / 900
LOOP = "-c 'i=0; while [ $i -lt {} ]; do i=$((i + 1)); done'"
MEMORY, COMPUTE = (f"/tmp/{name} {LOOP.format(20000)}" for name in ("memory", "compute"))
AS_NOBODY = "setpriv --reuid=65534 --regid=65534 --clear-groups"


def prepare(guest):
    guest.run("cp /bin/dash /tmp/memory; cp /bin/dash /tmp/compute; cp pmu_exporter /tmp")
    # The lab counts by time, so a start of another kind would weigh as long as it was held up.
    guest.run("cp /usr/bin/taskset /tmp/memory_on")
    guest.model("follow")


@pytest.fixture(scope="module", params=[
    "cascade-lake", *(pytest.param(machine, marks=pytest.mark.variant)
                      for machine in ("sapphire-rapids", "zen4", "haswell-ep"))])
def guest(request):
    with Guest(request.param) as guest:
        prepare(guest)
        yield guest


def stat(guest, command, flags="", prefix=""):
    return json.loads(guest.run(f"{prefix} /tmp/pmu_exporter stat --format=json {flags} {command}"))


def assert_memory_bound(found):
    derived = found["derived"]
    assert derived["instructions_per_cycle"] == pytest.approx(MEMORY_IPC, rel=0.03)
    assert derived["cache_misses_per_1000_instructions"]["l3"] == pytest.approx(
        MEMORY_L3_MISSES, rel=0.03)
    assert found["diagnosis"]["path"][0] == "backend_bound"


def perf_stat(guest, command, prefix=""):
    text = guest.run(f"{prefix} perf stat --no-scale -x, -e instructions,cycles {command}")
    return {name: sum(map(int, re.findall(rf"^(\d+),,\S*{name}", text, re.M)))
            for name in ("instructions", "cycles")}


def test_a_command_that_shares_its_cpu_with_another(guest):
    other = guest.spawn("exec taskset 2 /tmp/compute -c 'while :; do :; done'")
    found = stat(guest, MEMORY, prefix="taskset 2")
    guest.end(other)
    assert_memory_bound(found)


def test_counts_agree_with_perf_stat(guest):
    """On a CPU of its own: the lab counts by time, and its context switches are long."""
    command = f"/tmp/memory_on 2 {MEMORY}"
    found = stat(guest, command, prefix="taskset 1")["counters"]
    expected = perf_stat(guest, command, "taskset 1")
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=0.03)


def test_it_adds_up_children_of_two_kinds(guest):
    """Each takes the same time, and has the same cycles."""
    guest.run(f"cat >/tmp/both <<'END'\n{MEMORY} & {COMPUTE}; wait\nEND")
    ipc = stat(guest, "/tmp/compute /tmp/both")["derived"]["instructions_per_cycle"]
    assert ipc == pytest.approx((MEMORY_IPC + COMPUTE_IPC) / 2, rel=0.03)


def test_runs_of_unlike_lengths_give_the_same_ratios(guest):
    """The short ones end before most events have had a turn."""
    loop = "i=0; n=$((i + (n % 2 ? 8000 : 300))); while [ $i -lt $n ]; do i=$((i + 1)); done"
    guest.run(f"echo 0 >/tmp/n; cat >/tmp/unlike <<'END'\nread n </tmp/n; echo $((n + 1)) >/tmp/n\n"
              f"{loop}\nEND")
    found = stat(guest, "/tmp/memory /tmp/unlike", "--repeat=6")
    assert_memory_bound(found)
    errors = found["errors"]
    assert errors["instructions"] > 0.2 and errors["instructions_per_cycle"] < 0.03


def test_it_counts_beside_an_exporter(guest):
    guest.start("--interval=1s")
    assert_memory_bound(stat(guest, MEMORY))
    guest.stop()


def test_without_root_it_counts_user_mode_or_says_what_it_needs(guest):
    status, text = guest.attempt(f"{AS_NOBODY} /tmp/pmu_exporter stat touch /tmp/ran")
    assert status == 1 and "set it to 2" in text and guest.attempt("ls /tmp/ran")[0]
    guest.run("echo 2 >/proc/sys/kernel/perf_event_paranoid")
    found = stat(guest, MEMORY, "--collector.hotspots", AS_NOBODY)
    guest.run("install -m 4755 /bin/dash /tmp/setuid")
    gained = stat(guest, f"/tmp/setuid {LOOP.format(20000)}", prefix=AS_NOBODY)
    guest.run("echo 3 >/proc/sys/kernel/perf_event_paranoid")
    assert_memory_bound(found)
    assert not gained["counters"] and gained["collectors"]["core"]["reason"] == "permission"
    assert found["user_mode_only"] and "context_switches" not in found["counters"]
    assert {row["process"] for row in found["functions"]["hotspots"]} == {"memory"}


def test_the_table_has_the_analysis_and_own_events(guest):
    flags = "--event=retired=instructions --metric='cpi=cycles / retired'"
    table = guest.run(f"./pmu_exporter stat {flags} {MEMORY}")
    print(table)
    assert re.search(r"backend bound +7[12]\.\d%", table) and "Largest bottleneck" in table
    assert "cache_hit_ratio.l2" in table and "custom_events.retired" in table
    cpi = float(re.search(r"cycles / retired\ncommand +(\S+)", table)[1])
    assert cpi == pytest.approx(1 / MEMORY_IPC, rel=0.03)


@pytest.mark.variant
@pytest.mark.parametrize("cpus", ["1", "1 3"], ids=["one-type", "both-types"])
def test_a_hybrid_cpu_agrees_with_perf_stat(cpus):
    with Guest("alder-lake") as guest:
        prepare(guest)
        loop = f"for cpu in {cpus}; do /tmp/memory_on -c $cpu {MEMORY}; done"
        guest.run(f"cat >/tmp/each <<'END'\n{loop}\nEND")
        found = stat(guest, "/tmp/memory /tmp/each", prefix="taskset 1")["counters"]
        expected = perf_stat(guest, "/tmp/memory /tmp/each", "taskset 1")
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=0.03)


@pytest.mark.variant
@pytest.mark.parametrize("machine", ["sapphire-rapids", "zen4"])
def test_on_the_kernels_own_driver(machine):
    with ChipGuest(machine) as guest:
        guest.run("cp /bin/dash /tmp/memory; cp pmu_exporter /tmp")
        guest.model("load 1 0 100")
        guest.start("--interval=1s")
        assert_memory_bound(stat(guest, MEMORY, prefix="taskset 2"))

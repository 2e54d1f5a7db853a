"""Hotspots by hardware event, and whatever changes the machine, in the lab."""

import json

import pytest
from harness.guest import Guest
from harness.hotspots import build, hottest, profile, route

pytestmark = pytest.mark.slow

FLAGS = ("--collector.hotspots", "--interval=1s")
UNITS = {"time": "milliseconds", "load_latency": "cycles", "branch_misses": "misses",
         "l3_misses": "misses"}


@pytest.fixture(scope="module")
def phases(tmp_path_factory):
    return build("phases.c", tmp_path_factory.mktemp("programs") / "phases", "-static")


def start_workload(guest):
    """On CPU 1, whose model counters follow the workload that misses the caches."""
    return guest.spawn("exec taskset -c 1 ./phases 10000")


def assert_on_top(guest, expected, **parameters):
    """Returns the answer."""
    guest.sleep(0.5)  # For so long, a program's start may outweigh its work.
    answer = profile(guest, **parameters)
    assert expected.items() <= answer["hotspots"][0].items(), parameters
    return answer


def assert_names_the_program(guest, events):
    for event in events:
        line = {"function": "spin", "file": "phases.c"}
        answer = assert_on_top(guest, line, event=event, process="phases", by="line")
        assert answer["unit"] == UNITS[event]
        names = [row["process"] for row in guest.json(route(event=event, by="process"))["hotspots"]]
        assert "phases" in names and not any(name.startswith("swapper") for name in names)

    def has_all(metrics):
        labels = {"process": "phases", "function": "half"}
        return all(metrics.total("pmu_hotspot_ratio", event=event, **labels) for event in events)

    guest.metrics_when(has_all, "a gauge for each event")


@pytest.mark.variant
def test_haswell_ep_with_cgroups_and_hotplug(phases):
    with Guest("haswell-ep", files=[phases]) as guest:
        # Until some controller is enabled, as systemd does, perf sees only the root.
        guest.run("cd /sys/fs/cgroup; echo +pids >cgroup.subtree_control; mkdir -p shop/cart")
        pid = start_workload(guest)
        guest.run(f"echo {pid} >/sys/fs/cgroup/shop/cart/cgroup.procs")
        guest.start(*FLAGS)
        assert_names_the_program(guest, UNITS)
        assert hottest(guest, event="branch_misses", by="address", process=pid)["address"]
        for event in "time", "load_latency":
            assert hottest(guest, event=event, by="cgroup", process=pid)["cgroup"] == "/shop/cart"
        holds = {"/shop": True, "/shop/cart/": True, "/sho": False, "/shop/cart/x": False}
        for path, is_in in holds.items():
            rows = guest.json(route(by="process", cgroup=["/none", path]))["hotspots"]
            assert ("phases" in [row["process"] for row in rows]) == is_in
        rows = profile(guest, by="cgroup", cgroup="/shop")["hotspots"]
        assert {row["cgroup"] for row in rows} == {"/shop/cart"}
        guest.end(pid)
        guest.run("rmdir /sys/fs/cgroup/shop/cart")
        assert hottest(guest, by="cgroup", process=pid)["cgroup"] == "/shop/cart"

        guest.run("for state in 0 1; do echo $state >/sys/devices/system/cpu/cpu1/online; done")
        assert_on_top(guest, {"function": "half"}, process=start_workload(guest))


@pytest.mark.variant
def test_samples_without_a_copy_of_the_stack_keep_their_cgroup(phases):
    """On two CPUs a rate of 12 leaves the share of copies that 64 CPUs have by default."""
    with Guest("no-pmu", files=[phases]) as guest:
        guest.run("cd /sys/fs/cgroup; echo +pids >cgroup.subtree_control; mkdir shop")
        enter = "echo $$ >/sys/fs/cgroup/shop/cgroup.procs"
        pids = {
            "time": guest.spawn(f"{enter}; exec ./phases 10000"),
            "off_cpu": guest.spawn(f"{enter}; while :; do sleep 0.05; done"),
        }
        members = "cat /sys/fs/cgroup/shop/cgroup.procs"
        guest.wait_for(lambda: len(guest.run(members).split()) > 2, "both")
        found = {}
        for rate in 12, 0:
            guest.start(*FLAGS, "--hotspots.off-cpu", f"--hotspots.unwind-rate={rate}")
            for event, pid in pids.items():
                rows = profile(guest, event=event, by="cgroup", process=pid)["hotspots"]
                found[event, rate] = [row["cgroup"] for row in rows]
        assert found == dict.fromkeys(found, ["/shop"])


@pytest.mark.parametrize("unwind_rate", [397, 49], ids=["one timer", "two timers"])
@pytest.mark.variant
def test_a_throttled_timer_keeps_the_time_and_is_noted(phases, unwind_rate):
    """At 250 ticks a second, the stops are 15% of one timer's time, and 7% of each of two."""
    with Guest("no-pmu", files=[phases]) as guest:
        guest.start(*FLAGS, f"--hotspots.unwind-rate={unwind_rate}")

        def spin(name, seconds):
            guest.run(f"taskset -c 1 ./phases {seconds} {name}")
            guest.sleep(0.5)  # The samples are read four times a second.
            answer = guest.json(route(process=name, by="process"))
            return answer, [note for note in answer["notes"] if "throttled" in note]

        answer, notes = spin("free", 0.2)
        assert answer["samples"] and not notes
        guest.run("echo 1 >/proc/sys/kernel/perf_event_max_sample_rate")
        answer, notes = spin("throttled", 4)
        assert answer["samples"] < 0.97 * 4 * 49, "this kernel doesn't throttle"
        # Each timer may add a period, and the program's start counts. test_profile.c is exact.
        assert 3850 < answer["weight"] < 4400
        assert len(notes) == 1 and "raise kernel.perf_event_max_sample_rate" in notes[0]


def test_sapphire_rapids_with_the_documented_capabilities(phases):
    wanted = "+perfmon,+sys_ptrace,+dac_read_search,+syslog"
    user = f"setpriv --reuid=999 --regid=999 --clear-groups --inh-caps={wanted}"
    with Guest("sapphire-rapids", files=[phases]) as guest:
        guest.run("echo 2 >/proc/sys/kernel/perf_event_paranoid; chmod 755 .; chmod 700 phases")
        start_workload(guest)
        guest.start(*FLAGS, prefix=f"{user} --ambient-caps={wanted}")
        assert_names_the_program(guest, UNITS)
        for helper in guest.run(f"pgrep -P {guest.pid}").split():
            assert "CapPrm:\t0000000000000000" in guest.run(f"cat /proc/{helper}/status")
        reader = guest.spawn("exec dd if=/dev/urandom of=/dev/null bs=1M")
        answer = assert_on_top(guest, {"module": "[kernel]"}, process=reader)
        assert answer["hotspots"][0]["function"] != "[kernel]"


@pytest.mark.variant
def test_zen4_with_hidden_kernel_symbols_and_one_cpu(phases):
    with Guest("zen4", files=[phases]) as guest:
        guest.run("echo 2 >/proc/sys/kernel/kptr_restrict")
        guest.start(*FLAGS, "--cpus=1")
        # It begins where the exporter cannot hear of it.
        pid = guest.spawn("exec taskset -c 0 ./phases 10000")
        guest.wait_for(lambda: guest.run(f"cat /proc/{pid}/comm") == "phases", "the workload")
        guest.run(f"taskset -pc 1 {pid}")
        assert_names_the_program(guest, ["time", "load_latency"])

        reader = guest.spawn("exec taskset -c 1 dd if=/dev/urandom of=/dev/null bs=1M")
        answer = assert_on_top(guest, {"module": "[kernel]"}, process=reader, by="address")
        top = answer["hotspots"][0]
        assert top["function"] == "[kernel]" and "address" not in top
        assert "kptr_restrict" in " ".join(answer["notes"])


@pytest.mark.variant
def test_a_machine_without_counters_has_time_and_says_why_not_more(phases):
    with Guest("no-pmu", files=[phases]) as guest:
        guest.start(*FLAGS)
        assert_on_top(guest, {"function": "half"}, process=start_workload(guest))
        for event in "load_latency", "branch_misses", "l3_misses":
            reply = guest.get(route(event=event))
            error = json.loads(reply.body)["error"]
            assert reply.status == 400 and error.startswith(f"{event} is not sampled here: ")
            assert "PMU" in error

"""How full and how slow memory is: against perf's metrics, and in the diagnosis."""

import re

import pytest
from harness.guest import LAB, ONCE, Guest, once
from harness.truth import rates_between

pytestmark = pytest.mark.slow


def perf_metric(guest, name):
    output = guest.run(f"perf stat -a -M {name} sleep 2 2>&1")
    found = re.search(rf"# +([\d.]+) .*{name}", output)
    assert found, output
    return float(found[1])


@pytest.mark.parametrize("machine", [
    "sapphire-rapids",
    *(pytest.param(m, marks=pytest.mark.variant) for m in ("cascade-lake", "ice-lake"))
])
def test_latencies_and_traffic_agree_with_perf(machine):
    with Guest(machine) as guest:
        guest.model(*(f"load {cpu} 40 60" for cpu in range(4)))
        guest.start("--interval=2s")
        before = guest.next_metrics()
        after = guest.next_metrics(2)
        guest.stop()
        rates = rates_between(before, after)

        def nanoseconds(source):
            return 1e9 * after.total("pmu_socket_memory_latency_seconds", socket=0, source=source)

        read = "llc_demand_data_read_miss_latency_for"
        ours = {
            "Load_Miss_Real_Latency": after.total("pmu_host_miss_latency_cycles", level="l1d"),
            f"{read}_local_requests": nanoseconds("local_dram"),
            f"{read}_remote_requests": nanoseconds("remote_dram"),
            "upi_data_transmit_bw":
                sum(rate for (name, _), rate in rates.items() if "link_bytes" in name) / 1e6,
        }
        if machine == "cascade-lake":  # perf 6.1 has no such metrics for it.
            ours = {name: value for name, value in ours.items() if read not in name}
        assert ours == pytest.approx({name: perf_metric(guest, name) for name in ours}, rel=0.02)


@pytest.fixture
def heavy_traffic(tmp_path):
    """With its 26,000 writes, the memory workload moves 80% of two channels of DDR5-4800."""
    text = (LAB / "workloads.tsv").read_text()
    workloads = tmp_path / "workloads.tsv"
    workloads.write_text(re.sub(r"(dram_reads\t\d+)\t\d+", r"\1\t934000", text))
    return f"--workloads={workloads}"


MEMORY_ON_SOCKET_1 = "load 0 100 0", "load 1 100 0", "load 2 0 100", "load 3 0 100"


def diagnosis(guest, flags=""):
    return once(guest, flags)["host"]["diagnosis"]


def changed_sapphire_rapids(folder, changes):
    text = (LAB / "machines/sapphire-rapids.machine").read_text()
    for old, new in changes.items():
        assert text.count(old) == 1
        text = text.replace(old, new)
    machine = folder / "changed.machine"
    machine.write_text(text)
    return str(machine)


@pytest.mark.parametrize("machine", [
    "sapphire-rapids", pytest.param("zen4", marks=pytest.mark.variant)
])
def test_the_diagnosis_tells_saturated_memory_from_slow_loads(heavy_traffic, machine):
    """The cores stall alike in both; prefetches and devices make the difference."""
    found = {}
    for name, options in (("room", ()), ("full", (heavy_traffic,))):
        with Guest(machine, *options) as guest:
            guest.model(*MEMORY_ON_SOCKET_1)
            found[name] = diagnosis(guest)
            summary = guest.run(ONCE)
    assert found["room"]["path"] == found["full"]["path"]
    assert found["room"]["memory_saturated"] is False and found["full"]["memory_saturated"] is True
    assert "not saturated: socket 1 moves 8% of its peak" in found["room"]["summary"]
    assert "1 moves 80% of its peak, and a read there takes 68 ns" in found["full"]["summary"]
    assert "Move less data" in found["full"]["advice"][0]
    assert "nodes" not in found["room"]["advice"][0]
    assert re.search(r"\nsocket 1 +76.8G +80.0% +68 +124 ", summary), summary


def test_bursts_and_an_idle_socket_hide_no_saturation(heavy_traffic):
    with Guest("sapphire-rapids", heavy_traffic) as guest:
        guest.model("load 0 0 0", "load 1 0 0", "load 2 0 100", "load 3 0 100")
        assert diagnosis(guest)["memory_saturated"] is True
        guest.start("--interval=1s")
        for _ in range(4):
            guest.model(*MEMORY_ON_SOCKET_1)
            guest.sleep(0.5)
            guest.model("load 2 0 0", "load 3 0 0")
            guest.sleep(0.5)
        found = guest.json("/api/v1/metrics")["host"]["diagnosis"]
    assert "memory_saturated" not in found
    assert "Memory may be saturated at times or in part: socket 1 moves" in found["summary"]
    assert "Move less data" in found["advice"][0]


def test_one_full_channel_saturates_a_socket_that_is_half_used(tmp_path):
    """As with a socket of several nodes. The two move 480,000 and 48,000 lines a ms."""
    machine = changed_sapphire_rapids(tmp_path, {
        "let channel_reads dram_reads / 2": "let channel_reads dram_reads * 6.67",
        "pmu uncore_imc_1 ": "let channel_reads dram_reads / 2\npmu uncore_imc_1 ",
    })
    with Guest(machine) as guest:
        guest.model(*MEMORY_ON_SOCKET_1)
        found, summary = diagnosis(guest), guest.run(ONCE)
    assert found["memory_saturated"] is True
    assert "socket 1 moves 44% of its peak, its fullest channel 80%" in found["summary"]
    assert re.search(r"\nsocket 1 +76.8G +44.0% +80.0% ", summary), summary


@pytest.mark.variant
def test_a_peak_that_cant_be_read_has_its_remedy(tmp_path, heavy_traffic):
    machine = changed_sapphire_rapids(tmp_path, {"dram_ticks 2400000": "dram_ticks 3100000"})
    with Guest(machine, heavy_traffic) as guest:
        guest.model(*MEMORY_ON_SOCKET_1)
        found = diagnosis(guest)
        assert "memory_saturated" not in found and "--memory.peak" in found["summary"]
        assert "For its utilisation, give --memory.peak." in guest.run(ONCE)
        assert diagnosis(guest, "--memory.peak=76.8GB/s")["memory_saturated"] is True

"""How full and how slow memory is: against perf's metrics, and in the diagnosis."""

import json
import re

import pytest
from harness.guest import LAB, Guest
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


@pytest.mark.parametrize("machine", [
    "sapphire-rapids", pytest.param("zen4", marks=pytest.mark.variant)
])
def test_the_diagnosis_tells_saturated_memory_from_slow_loads(tmp_path, machine):
    """The cores stall alike in both; prefetches and devices make the difference."""
    text = (LAB / "workloads.tsv").read_text()
    workloads = tmp_path / "workloads.tsv"
    # With its 26,000 writes, that is 80% of two channels of DDR5-4800.
    workloads.write_text(re.sub(r"(dram_reads\t\d+)\t\d+", r"\1\t934000", text))
    found = {}
    for name, options in (("room", ()), ("full", (f"--workloads={workloads}",))):
        with Guest(machine, *options) as guest:
            guest.model("load 0 100 0", "load 1 100 0", "load 2 0 100", "load 3 0 100")
            once = "taskset 1 ./pmu_exporter once --interval=2s 2>/dev/null"
            found[name] = json.loads(guest.run(f"{once} --format=json"))["host"]["diagnosis"]
            summary = guest.run(once)
    assert found["room"]["path"] == found["full"]["path"]
    assert found["room"]["memory_saturated"] is False and found["full"]["memory_saturated"] is True
    assert "not saturated: socket 1 moves 8% of its peak" in found["room"]["summary"]
    assert "1 moves 80% of its peak, and a read there takes 68 ns" in found["full"]["summary"]
    assert "Move less data" in found["full"]["advice"][0]
    assert "nodes" not in found["room"]["advice"][0]
    assert re.search(r"\nsocket 1 +76.8G +80.0% +68 +124 ", summary), summary

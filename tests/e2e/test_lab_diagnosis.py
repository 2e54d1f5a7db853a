"""The diagnosis where averages, filters or a lack of Top-Down could mislead it."""

import pytest
from harness.guest import Guest, once
from harness.prometheus import Recording, record
from harness.truth import CLOUD_GUESTS, Truth

pytestmark = pytest.mark.slow
IN_MEMORY = ["backend_bound", "memory_bound"]
BANDWIDTH = [*IN_MEMORY, "dram", "memory_bandwidth"]


@pytest.mark.parametrize("machine", [
    pytest.param(name, marks=[] if name == "aws-m7i" else [pytest.mark.variant])
    for name in CLOUD_GUESTS
])
def test_memory_bound_work_in_a_cloud(machine):
    counters = CLOUD_GUESTS[machine].counters
    loads = {0: (0, 100), 1: (0, 100)}
    wanted = {"cache_misses.l3": BANDWIDTH, "cache_misses.l2": [*IN_MEMORY, "beyond_l2"]}
    path = next((path for counter, path in wanted.items() if counter in counters), [])
    with Guest(machine) as guest:
        guest.model("load 0 0 100")
        found = once(guest)["host"]["diagnosis"]
        assert (found["state"], found["path"]) == ("bottleneck" if path else "unknown", path)
        assert "numactl" not in str(found) and "more nodes" not in str(found)
        event = "l3_misses" if path == BANDWIDTH else "time"
        assert found["hotspots_query"].startswith(f"event={event}&")

        guest.start("--interval=2s")
        scrapes = record(guest)
    with Recording(scrapes) as prometheus:
        def rate(selector):
            found = prometheus.query(f"sum(rate({selector}[$__rate_interval]))")
            return found[0][1] if found else None

        truth = Truth(machine, loads=loads)
        ipc = truth.per_second("instructions", 0) / truth.per_second("cycles", 0)
        assert rate("pmu_instructions_total") / rate("pmu_cycles_total") == pytest.approx(ipc, 0.02)
        l3_misses = rate('pmu_cache_misses_total{level="l3"}')
        assert l3_misses > 0 if path == BANDWIDTH else l3_misses is None


def test_the_host_says_what_its_node_that_waits_says():
    with Guest("sapphire-rapids") as guest:
        guest.model("load 0 100 0", "load 1 100 0", "load 2 0 100", "load 3 0 100")
        found = once(guest)
    host, node = found["host"]["diagnosis"], found["nodes"][1]["diagnosis"]
    assert host["path"] == node["path"] == BANDWIDTH and host["advice"] == node["advice"]
    assert (host["worst_numa_node"], host["cpus"]) == (1, [2, 3])


def test_without_top_down_stalls_and_misses_name_the_side():
    with Guest("zen2") as guest:
        guest.model("load 0 0 100")
        found = once(guest)["host"]["diagnosis"]
    assert (found["path"], found["basis"]) == (IN_MEMORY, "stalls")
    assert "stalls in 72% of cycles" in found["summary"] and "53 L2 misses" in found["summary"]
    assert any("Without Top-Down" in caveat for caveat in found["caveats"])

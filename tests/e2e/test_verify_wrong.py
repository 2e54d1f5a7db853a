"""`verify` through the seam, on machines whose counters are wrong."""

import json
import re

import pytest
from harness.simulation import Simulation, counters, passed, reasons
from harness.verify import CHECKED

pytestmark = pytest.mark.slow

DISTORTED = ["sapphire-rapids", "zen5", "neoverse-v2"]
DISTORTED += [pytest.param("haswell-ep", marks=pytest.mark.variant)]
# Arm's events for these may count more than the program's loads.
WITHOUT_CEILING = {"cache_hits.l2", "cache_misses.l2", "cache_misses.l3", "tlb_misses.data"}
UNCORE_SIGNALS = {
    "memory_bytes.read": "channel_reads",
    "memory_bytes.write": "channel_writes",
    "memory_bytes.any": "dram_",
    "memory_peak_bytes": "dram_ticks",
    "memory_read_seconds.local_dram": "local_occupancy|near_latency",
    "memory_read_seconds.remote_dram": "remote_occupancy|far_latency",
    "link_bytes": "[uq]pi_data|link_beats",
    "l3_requests.miss": "l3_lookup_misses",
}


def distort(simulation, healthy, counter, factor):
    """Scales the one event behind a counter, or else its formula. Returns the flags for that."""
    check = next(check for check in healthy["checks"] if check["counter"] == counter)
    collector = healthy["status"]["collectors"][check["collector"]]
    events = [event for event in collector["events"] if event["name"] == check["events"]]
    simulation.factors = {}
    if check["collector"] == "latency":
        simulation.factors["address" if counter == "false_sharing" else "latency"] = factor
    elif counter in UNCORE_SIGNALS:
        for pmu in simulation.pmus:
            pattern = UNCORE_SIGNALS[counter]
            codes = [code for code, signal in pmu.events.items() if re.search(pattern, signal)]
            simulation.factors.update(dict.fromkeys(codes, factor))
    elif events and not counter.startswith("topdown"):
        simulation.factors[events[0]["type"], int(events[0]["config"], 0)] = factor
    else:
        name = healthy["core_types"][0]["catalog"]
        formula = f"{factor} * ({collector['formulas'][counter]})"
        catalog = dict(format_version=1, name=name, extends=name, counters={counter: formula})
        simulation.write("distorted.json", json.dumps(catalog))
        return [f"--catalog={simulation.folder}/distorted.json"]
    return []


def is_named(simulation, healthy, counter, factor):
    report = simulation.verify(*distort(simulation, healthy, counter, factor))
    failures = [c for c in report["checks"] if c["result"] == "fail" and c["counter"] == counter]
    for check in failures:
        assert counter in check["message"] and check["events"].split(", ")[0] in check["message"]
        assert check["events"] and f"--no-collector.{check['collector']}" in check["remedy"]
    # Top-Down's categories are shares of each other, and all counts are scaled by the cycles.
    if failures and not counter.startswith("topdown") and not counter.endswith("cycles"):
        for other in report["checks"]:
            if other["result"] == "fail" and "high" in other and other["collector"] != "topdown2":
                assert set(other["events"].split(", ")) & set(failures[0]["events"].split(", "))
    return bool(failures) and not report["passed"]


@pytest.mark.parametrize("factor", [0, 2])
@pytest.mark.parametrize("machine", DISTORTED)
def test_each_counter_is_named_when_it_is_zero_or_doubled(tmp_path, machine, factor):
    simulation = Simulation(tmp_path, machine)
    healthy = simulation.verify()
    missed = {name for name in CHECKED[machine] if not is_named(simulation, healthy, name, factor)}
    # A wrong clock gives no peak at all, and a prefetcher may double what crosses a link.
    allowed = {"memory_peak_bytes", *(["link_bytes"] if factor else [])}
    assert missed <= (WITHOUT_CEILING if machine == "neoverse-v2" and factor else allowed)


@pytest.mark.parametrize("factor", [0.7, 1.3])
@pytest.mark.parametrize("machine", DISTORTED)
def test_exact_counts_are_named_when_30_percent_off(tmp_path, machine, factor):
    simulation = Simulation(tmp_path, machine)
    healthy = simulation.verify()
    for name in ("instructions", "branches", "memory_accesses.load", "memory_accesses.store"):
        assert is_named(simulation, healthy, name, factor), name


def test_the_table_names_a_wrong_counter_its_event_and_the_remedy(tmp_path):
    simulation = Simulation(tmp_path, "sapphire-rapids")
    simulation.factors[4, 0x82D0] = 2
    status, text = simulation.run()
    assert status == 1 and max(map(len, text.splitlines())) <= 100
    (row,) = re.findall(r"^fail .*", text, re.M)
    assert re.match(r"fail +memory_accesses.store +mix +3.2 to 4.8 +8.0", row)
    words = " ".join(text.split())
    assert "catalog sapphire-rapids. The programs ran on CPU 3." in words
    assert "(from MEM_INST_RETIRED.ALL_STORES)" in words and " 1 failed " in words
    assert "Don't rely on: memory_accesses.store. Remedy: " in words
    assert words.endswith("--no-collector.access.")


@pytest.mark.parametrize(
    "machine, words, foreign",
    [("zen5", "NPS", "HBM"), ("sapphire-rapids", "HBM.* mirror", "NPS")],
)
def test_wrong_bytes_name_the_firmwares_settings(tmp_path, capfd, machine, words, foreign):
    simulation = Simulation(tmp_path, machine)
    healthy = simulation.verify()
    assert not capfd.readouterr().err
    assert is_named(simulation, healthy, "memory_bytes.write", 2)
    (warning,) = capfd.readouterr().err.splitlines()
    assert re.search(f"remedy=.*{words}", warning) and foreign not in warning


@pytest.mark.parametrize("factor", [0, 2])
def test_each_type_of_core_is_checked_by_itself(tmp_path, factor):
    simulation = Simulation(tmp_path, "alder-lake")
    atom = next(pmu for pmu in simulation.pmus if pmu.name == "cpu_atom")
    simulation.factors[atom.type, 0xC4] = factor
    results = {
        check["core_type"]: check["result"]
        for check in simulation.verify()["checks"]
        if check["counter"] == "branches"
    }
    assert results == {"performance": "pass", "efficiency": "fail"}


def test_of_the_counters_that_the_service_withholds_only_the_wrong_one_fails(tmp_path):
    simulation = Simulation(tmp_path, "sapphire-rapids")
    simulation.factors[4, 0x1D1] = 2
    report = simulation.verify()
    assert counters(report, "fail") == {"cache_hits.l1d"}
    assert "in range, but withheld" in reasons(report)["memory_accesses.load"]
    assert {"cache_hits.l1d", "memory_accesses.load"} <= set(report["runs"][0]["withheld"])


def test_a_withheld_counter_fails_if_the_wrong_event_has_no_check(tmp_path):
    simulation = Simulation(tmp_path, "sapphire-rapids")
    simulation.factors[4, 0x40D1] = 1e6
    bound = dict(part="fill_buffer_hits", whole="memory_accesses.load", means="it is too large")
    name = "sapphire-rapids"
    catalog = dict(format_version=1, name=name, extends=name, bounds={"fill_buffer": bound})
    simulation.write("bounded.json", json.dumps(catalog))
    report = simulation.verify(f"--catalog={tmp_path}/bounded.json")
    (failure,) = (check for check in report["checks"] if check["result"] == "fail")
    assert failure["counter"] == "memory_accesses.load"
    assert "is withheld" in failure["message"] and "FB_HIT" in failure["message"]


def test_a_failure_must_repeat(tmp_path):
    class OnceWrong(Simulation):
        def answer_job(self, *job):
            self.factors = {(4, 0xC4): 2} if len(self.jobs) == 1 else {}
            return super().answer_job(*job)

    simulation = OnceWrong(tmp_path, "sapphire-rapids")
    assert simulation.verify()["passed"]
    assert [job[0] for job in simulation.jobs].count("mix") == 2


def test_a_failure_outlasts_runs_that_were_disturbed(tmp_path):
    class ThenBusy(Simulation):
        def answer_job(self, program, *job):
            if [job[0] for job in self.jobs].count("mix") > 1:
                self.busy = dict.fromkeys(self.cpus, 0.5)
            return super().answer_job(program, *job)

    simulation = ThenBusy(tmp_path, "sapphire-rapids")
    simulation.factors[4, 0xC4] = 2
    assert counters(simulation.verify(), "fail") == {"branches"}


@pytest.mark.parametrize("machine", ["cloud-vm", "zen4"])
def test_a_virtual_pmu_that_counts_nothing_fails(tmp_path, machine):
    simulation = Simulation(tmp_path, machine, guest=True)
    simulation.factors = dict.fromkeys(simulation.pmus[0].events, 0)
    report = simulation.verify()
    assert {"cycles", "instructions", "branches"} <= counters(report, "fail") and not passed(report)
    assert all("hypervisor" in c["remedy"] for c in report["checks"] if c["result"] == "fail")


@pytest.mark.parametrize("machine", ["sapphire-rapids", "zen5"])
def test_a_sampler_that_takes_no_samples_fails(tmp_path, machine):
    simulation = Simulation(tmp_path, machine)
    simulation.sampled = 0
    assert counters(simulation.verify(), "fail") == {"load_latency_cycles", "false_sharing"}


def test_text_from_outside_stays_text(tmp_path):
    odd = 'a"\\\x1b[2J%s\x9b\u202e'
    simulation = Simulation(tmp_path, "cloud-vm")
    simulation.write("proc/sys/kernel/osrelease", odd)
    simulation.write("proc/cpuinfo", f"{(tmp_path / 'proc/cpuinfo').read_text()}model name : {odd}")
    catalog = dict(format_version=1, name="sapphire-rapids", extends="sapphire-rapids")
    catalog["events"] = {"branches": {"name": odd, "spec": "cpu/event=0xc5/"}}
    simulation.write("odd.json", json.dumps(catalog))
    report = simulation.verify(f"--catalog={tmp_path}/odd.json")
    (check,) = (check for check in report["checks"] if check["counter"] == "branches")
    assert report["host"]["kernel"] == report["core_types"][0]["name"] == check["events"] == odd
    assert odd in check["message"] and odd in report["runs"][check["run"]]["events"]
    _, table = simulation.run(f"--catalog={tmp_path}/odd.json")
    assert table.count("[2J%s") == 2 and not set("\x1b\x9b\u202e") & set(table)
    _, text = simulation.run(f"--catalog={tmp_path}/odd.json", "--format=json")
    assert json.loads(text) and text.isascii()

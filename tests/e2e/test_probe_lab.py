"""libpmuprobe in the lab, as an unprivileged user at paranoid level 2."""

import csv
import re
import shlex
import shutil
import subprocess
from collections import namedtuple
from contextlib import contextmanager

import pytest
from harness import BUILD, ROOT
from harness.guest import LAB, Guest
from harness.probe import compile_fortran, read_branch_pattern, read_matrix_add

pytestmark = pytest.mark.slow

UNSUPPORTED, PERMISSION, NEVER_RAN = -4, -5, -7
PROGRAMS = ["matrix_add", "branch_pattern", "tests/probe/run_region", "tests/probe/known_loop"]
AS_NOBODY = "setpriv --reuid=65534 --regid=65534 --clear-groups"
COMPUTE_SHARE = [1, 0, 0.75, 0.25]  # By CPU.
with open(LAB / "workloads.tsv") as file:
    WORKLOADS = {row[0]: row[1:] for row in csv.reader(file, delimiter="\t")}

# Each name, and the workloads' signal for it.
ANY_VENDOR = {
    "cycles": "cycles",
    "instructions": "instructions",
    "branches": "branches",
    "branch_misses": "branch_misses",
    "cache_misses.l1d": "l1d_load_miss",
    "cache_hits.l2": "l2_load_hit",
    "cache_misses.l2": "l2_load_miss",
    "cache_hits.l3": "l3_load_hit",
    "memory_accesses.load": "all_loads",
    "memory_accesses.store": "all_stores",
}
TWELVE_ON_INTEL = ANY_VENDOR | {
    "cache_hits.l1d": "l1d_load_hit",
    "MEM_UOPS_RETIRED:SPLIT_LOADS": "split_loads",
}
TWELVE_ON_AMD = ANY_VENDOR | {"locked_loads": "lock_loads", "cpu/event=0x47/": "split_loads"}

# PAPI's presets, and the signals that add up to each by PAPI's description of it.
PRESETS = {
    "PAPI_TOT_CYC": ["cycles"],
    "PAPI_TOT_INS": ["instructions"],
    "PAPI_BR_INS": ["branches"],
    "PAPI_BR_MSP": ["branch_misses"],
    "PAPI_LD_INS": ["all_loads"],
    "PAPI_SR_INS": ["all_stores"],
    "PAPI_LST_INS": ["all_loads", "all_stores"],
    "PAPI_L1_DCA": ["all_loads", "all_stores"],
    "papi_l1_dcm": ["l1d_load_miss"],
    "PAPI_L2_DCH": ["l2_load_hit"],
    "PAPI_L2_DCM": ["l2_load_miss"],
    "PAPI_L2_DCA": ["l2_load_hit", "l2_load_miss"],
    "PAPI_L3_DCH": ["l3_load_hit"],
    "PAPI_L3_DCM": ["l3_load_miss"],
    "PAPI_L3_DCA": ["l3_load_hit", "l3_load_miss"],
    "PAPI_TLB_DM": ["stlb_miss_loads", "stlb_miss_stores"],
}
INTEL_PRESETS = {
    "PAPI_REF_CYC": ["ref_cycles"],
    "PAPI_L1_DCH": ["l1d_load_hit"],
    "PAPI_L1_LDM": ["l1d_load_miss"],
    "PAPI_L2_LDM": ["l2_load_miss"],
    "PAPI_L3_LDM": ["l3_load_miss"],
    "PAPI_TLB_IM": ["itlb_walks"],
    "PAPI_TLB_TL": ["stlb_miss_loads", "stlb_miss_stores", "itlb_walks"],
}

Value = namedtuple("Value", "count coverage")
Error = namedtuple("Error", "code text")


def per_ms(signal, cpu):
    compute, memory = map(float, WORKLOADS[signal])
    return COMPUTE_SHARE[cpu] * compute + (1 - COMPUTE_SHARE[cpu]) * memory


@contextmanager
def boot(machine, *options):
    with Guest(machine, *options, files=[BUILD / name for name in PROGRAMS]) as guest:
        guest.run("cp matrix_add branch_pattern run_region known_loop /tmp; cd /tmp; chmod a+rx *")
        guest.run("echo 2 >/proc/sys/kernel/perf_event_paranoid")
        yield guest


@pytest.fixture(scope="class")
def guest(request):
    with boot(*request.cls.machine) as booted:
        yield booted


class Region:
    """One run of run_region. `stays` are pairs of CPU and milliseconds."""

    def __init__(self, guest, stays, names, prefix=AS_NOBODY):
        route = ",".join(f"{cpu}:{ms}" for cpu, ms in stays)
        text = guest.run(f"{prefix} /tmp/run_region {route} {shlex.join(names)}")
        lines = [line.split(maxsplit=3) for line in text.splitlines()]
        self.stays = [(int(line[1]), int(line[2]) / 1e6) for line in lines[: len(stays)]]
        self.results = {
            name: Value(int(a), float(b)) if kind == "value" else Error(int(a), f"{b} {rest}")
            for name, (kind, a, b, rest) in zip(names, lines[len(stays) :], strict=True)
        }

    def __getitem__(self, name):
        return self.results[name]

    def expected(self, signals):
        """Of one signal, or the sum of a list."""
        signals = [signals] if isinstance(signals, str) else signals
        return sum(ms * per_ms(signal, cpu) for cpu, ms in self.stays for signal in signals)

    def assert_within_2_percent(self, signals):
        counts = {name: self[name][0] for name in signals}
        expected = {name: self.expected(signal) for name, signal in signals.items()}
        print("worst error", max(abs(counts[name] / expected[name] - 1) for name in signals))
        assert counts == pytest.approx(expected, rel=0.02), self.results


def assert_twelve_events_take_turns(guest, signals):
    assert len(signals) == 12
    region = Region(guest, [(1, 2000)], signals)
    region.assert_within_2_percent(signals)
    assert 0 < min(region[name].coverage for name in signals) < 0.7


def install_fortran_example(guest):
    sources = [ROOT / "pmu/probe" / name for name in ("pmuprobe.f90", "examples/matrix_add.f90")]
    library = shutil.copy(BUILD / "pmu/probe/libpmuprobe.so.1", guest.folder)
    compile_fortran(guest.folder, *sources, library, "-Wl,-rpath,$ORIGIN", "-o", "in_fortran")
    guest.run("cp in_fortran libpmuprobe.so.1 /tmp; chmod a+rx /tmp/in_fortran /tmp/libpmuprobe*")


def matrix_add(guest, cpu, size="", program="matrix_add"):
    text = guest.run(f"taskset -c {cpu} {AS_NOBODY} /tmp/{program} {size}")
    assert f"{size or 5000} x {size or 5000}" in text
    return read_matrix_add(text)


class TestHaswell:
    machine = ["haswell"]

    @pytest.mark.parametrize(
        "program, cpu, size",
        [
            pytest.param("matrix_add", 0, "", marks=pytest.mark.variant),
            ("matrix_add", 0, 500),
            ("in_fortran", 1, 1000),
        ],
    )
    def test_matrix_add_prints_the_workloads_hit_rate(self, guest, program, cpu, size):
        if program == "in_fortran":
            install_fortran_example(guest)
        hits, misses = per_ms("l1d_load_hit", cpu), per_ms("l1d_load_miss", cpu)
        tlb_misses = per_ms("stlb_miss_loads", cpu) + per_ms("stlb_miss_stores", cpu)
        for found in matrix_add(guest, cpu, size, program):
            assert found.rate == f"{100 * hits / (hits + misses):.2f}"
            assert found.tlb_misses / found.hits == pytest.approx(tlb_misses / hits, rel=0.02)

    def test_twelve_events(self, guest):
        assert_twelve_events_take_turns(guest, TWELVE_ON_INTEL)

    def test_papis_presets(self, guest):
        presets = PRESETS | INTEL_PRESETS
        Region(guest, [(1, 2000)], presets).assert_within_2_percent(presets)

    def test_events_that_fit_are_exact(self, guest):
        region = Region(guest, [(0, 20)], ["cycles", "instructions", "r1d1"])
        assert {value.coverage for value in region.results.values()} == {1}
        assert region["instructions"].count / region["cycles"].count == pytest.approx(1.2, 1e-5)

    def test_libpfm4_names_work_in_a_turkish_locale_and_leave_no_variable(self, guest):
        locale = guest.folder / "tr_TR"
        subprocess.run(["localedef", "-i", "tr_TR", "-f", "ISO-8859-9", locale], check=True)
        signals = {"hsw::inst_retired:any_p": "instructions", "INSTRUCTIONS": "instructions"}
        region = Region(guest, [(0, 2000)], signals, prefix="LOCPATH=. LC_ALL=tr_TR")
        region.assert_within_2_percent(signals)

    def test_the_kernels_events_need_privilege_and_never_read_a_false_zero(self, guest):
        names = ["migrations", "cycles:k", "cycles:uk", "cycles:u:k", "cycles"]
        region = Region(guest, [(0, 10), (1, 10)], names)
        for name in names[:-1]:
            assert region[name].code == PERMISSION and "CAP_PERFMON" in region[name].text
        assert Region(guest, [(0, 10), (1, 10)], names, prefix="")["migrations"] == (1, 1)

    def test_debians_default_level_is_explained(self, guest):
        level = "/proc/sys/kernel/perf_event_paranoid"
        status, text = guest.attempt(f"echo 3 >{level}; {AS_NOBODY} /tmp/matrix_add")
        guest.run(f"echo 2 >{level}")
        assert status == 1 and "perf_event_paranoid is 3: set it to 2" in text

    def test_an_event_that_never_ran_says_so(self, guest):
        guest.model("hold 0xff")
        region = Region(guest, [(0, 2000)], ["branches", "instructions"])
        status, text = guest.attempt(f"{AS_NOBODY} /tmp/branch_pattern")
        guest.model("hold 0")
        assert region["branches"].code == NEVER_RAN
        assert "branches never got a counter" in region["branches"].text
        region.assert_within_2_percent({"instructions": "instructions"})
        assert status == 1 and "others hold the counters" in text

    def test_single_reads_fall_back_on_read(self, guest):
        text = guest.run(f"{AS_NOBODY} /tmp/branch_pattern")
        assert "read with read()" in text and "rdpmc" in text
        assert all(each.misses > 0 for each in read_branch_pattern(text).passes)

    @pytest.fixture
    def beside_the_exporter(self, guest):
        guest.start()
        yield
        guest.stop()

    @pytest.mark.variant
    def test_a_region_of_two_intervals_beside_the_exporter(self, guest, beside_the_exporter):
        Region(guest, [(1, 10000)], TWELVE_ON_INTEL).assert_within_2_percent(TWELVE_ON_INTEL)

    def test_a_region_within_another_shares_the_counters(self, guest):
        names = [*TWELVE_ON_INTEL][2:6]
        region = Region(guest, [(1, 300)], names, prefix=f"WITHIN_ANOTHER=1 {AS_NOBODY}")
        region.assert_within_2_percent({name: TWELVE_ON_INTEL[name] for name in names})
        assert all(0.3 < region[name].coverage < 0.7 for name in names)

    def test_short_regions_beside_the_exporter(self, guest, beside_the_exporter):
        signals = {"cache_misses.l1d": "l1d_load_miss", "cache_hits.l2": "l2_load_hit"}
        for _ in range(20):
            Region(guest, [(1, 5)], signals).assert_within_2_percent(signals)


class TestHaswellWithSmt:
    machine = ["haswell-ep", "--topology=sockets=1,cores=1,threads=2"]

    def test_twelve_events(self, guest):
        assert_twelve_events_take_turns(guest, TWELVE_ON_INTEL)

    def test_what_describes_the_whole_core_is_refused(self, guest):
        names = ["topdown_slots.backend_bound", "CPU_CLK_UNHALTED.THREAD_P_ANY"]
        region = Region(guest, [(0, 10)], [*names, "cycles"])
        for name in names:
            assert region[name].code == UNSUPPORTED and "whole core" in region[name].text


class TestZen2:
    machine = ["zen2"]

    def test_matrix_add(self, guest):
        accesses = per_ms("all_loads", 1) + per_ms("all_stores", 1)
        tlb_misses = per_ms("stlb_miss_loads", 1) + per_ms("stlb_miss_stores", 1)
        for found in matrix_add(guest, 1, 1000):
            assert found.rate == f"{100 * (1 - per_ms('l1d_load_miss', 1) / accesses):.2f}"
            share = found.tlb_misses / (found.hits + found.misses)
            assert share == pytest.approx(tlb_misses / accesses, rel=0.02)

    def test_twelve_events(self, guest):
        assert_twelve_events_take_turns(guest, TWELVE_ON_AMD)

    def test_papis_presets(self, guest):
        region = Region(guest, [(1, 2000)], [*PRESETS, "PAPI_L1_LDM", "PAPI_TLB_TL"])
        region.assert_within_2_percent(PRESETS)
        loads, lacking = region["PAPI_L1_LDM"], region["PAPI_TLB_TL"]
        assert loads.code == UNSUPPORTED and "the nearest is cache_misses.l1d" in loads.text
        assert lacking.code == UNSUPPORTED and "cannot count PAPI_TLB_TL" in lacking.text

    def test_a_formula_is_no_single_read(self, guest):
        status, text = guest.attempt(f"{AS_NOBODY} /tmp/branch_pattern cache_hits.l1d")
        assert status == 1 and "use a region" in text


class TestHybrid:
    """CPUs 0 and 1 are P-cores, 2 and 3 E-cores."""

    machine = ["alder-lake"]

    @pytest.mark.parametrize("stays", [[(0, 2000), (3, 1000)], [(2, 1000), (1, 2000)]])
    def test_each_type_of_core_is_scaled_by_itself(self, guest, stays):
        signals = ANY_VENDOR | {"cache_hits.l1d": "l1d_load_hit", "locked_loads": "lock_loads"}
        signals |= {name: PRESETS[name] for name in ("PAPI_LST_INS", "PAPI_L2_DCA")}
        region = Region(guest, stays, [*signals, "task-clock"])
        region.assert_within_2_percent(signals)
        total_ms = sum(ms for _, ms in region.stays)
        assert region["task-clock"].count == pytest.approx(total_ms * 1e6, rel=0.02)

    def test_an_event_that_one_type_lacks(self, guest):
        names = ["fill_buffer_hits", "cycles"]
        Region(guest, [(1, 2000)], names).assert_within_2_percent({names[0]: "lfb_hit"})
        moved = Region(guest, [(1, 100), (2, 100)], names)[names[0]]
        assert moved.code == UNSUPPORTED and re.search("on cpu_atom.*pin the thread", moved.text)

    def test_top_down_from_the_slots_counter(self, guest):
        signals = ["retiring", "bad_speculation", "frontend_bound", "backend_bound"]
        region = Region(guest, [(1, 2000)], [f"topdown_slots.{name}" for name in signals])
        slots = 6 * region.expected("cycles")
        shares = [value.count / slots for value in region.results.values()]
        assert shares == pytest.approx([per_ms(name, 1) for name in signals], abs=0.01)

    def test_single_reads_ask_for_a_pinned_thread(self, guest):
        # Unpinned, it may also move, and then fails.
        _, text = guest.attempt(f"{AS_NOBODY} /tmp/known_loop 1000 pair cycles")
        assert "pin the thread to one type of core" in text
        text = guest.run(f"taskset -c 2,3 {AS_NOBODY} /tmp/known_loop 1000 pair cycles")
        assert "pin the thread" not in text


def test_a_guest_gives_no_count_of_what_its_hypervisor_filters():
    with boot("aws-m7i") as guest:
        names = ["cache_misses.l2", "cache_misses.l3", "PAPI_L3_DCM", "stall_cycles.beyond_l2"]
        region = Region(guest, [(1, 500)], names)
    region.assert_within_2_percent({"cache_misses.l2": "l2_load_miss"})
    assert region["stall_cycles.beyond_l2"].count > 0
    for name in "cache_misses.l3", "PAPI_L3_DCM":
        assert region[name].code == UNSUPPORTED and "beyond L2" in region[name].text


def test_a_guest_without_offcore_events_has_snoops_and_no_hitm():
    with boot("cloud-vm") as guest:
        region = Region(guest, [(1, 500)], ["l3_snoops.hit", "l3_snoops.hitm"])
    assert region["l3_snoops.hit"].count > 0 and region["l3_snoops.hitm"].code == UNSUPPORTED

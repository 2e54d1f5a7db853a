"""Totals and their stated error under bursty load, through the kernel seam and in virtual time."""

from collections import defaultdict
from statistics import mean, stdev

import pytest
from harness.bursts import BUSY_LOADS, COMPUTE, MEMORY, ONCE_AN_INTERVAL, PROGRAMS, QUIET_LOADS
from harness.bursts import RARE_JOBS, SIX_LOADS, Jobs, host_errors_over_an_hour, is_linear
from harness.bursts import errors, pooled_errors, rms, through_seam, true_counts, worst_bias

MACHINES = ["cascade-lake", "zen4"]
COLLECTORS = {
    "core": ("cycles", "reference_cycles", "instructions"),
    "branch": ("branch",),
    "cache": ("cache_", "fill_buffer_hits"),
    "tlb": ("tlb_",),
    "topdown": ("topdown_slots",),
    "stalls": ("stall_",),
}


def variants(*values):
    return [pytest.param(value, marks=pytest.mark.variant, id=str(value)) for value in values]


@pytest.mark.parametrize("workload", [COMPUTE, *variants(MEMORY)])
@pytest.mark.parametrize("machine", [*MACHINES, *variants("sapphire-rapids")])
def test_each_of_64_cpus_over_two_minutes(machine, workload):
    assert rms(pooled_errors(machine, 64, workload, "cpu")) <= 0.03


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.slow
def test_each_cpu_over_two_minutes_where_jobs_differ_in_kind(machine):
    assert rms(pooled_errors(machine, 16, PROGRAMS, "cpu", QUIET_LOADS + BUSY_LOADS)) <= 0.024


@pytest.mark.parametrize("jobs", QUIET_LOADS, ids=str)
@pytest.mark.parametrize("machine", MACHINES)
def test_the_first_jobs_of_a_quiet_cpu(machine, jobs):
    """They are unlike all earlier work. On Zen 4, the core of CPU 0 meets them by the clock."""
    found = []
    for seed in range(4):
        readings = through_seam(machine, 4, jobs, COMPUTE, seconds=135, seed=seed, **{"from": 17})
        found += errors(machine, readings[2], readings[26], 2).values()
    assert rms(found) <= 0.01


@pytest.mark.slow
@pytest.mark.parametrize("by_clock", [False, True], ids=["by-work", "by-clock"])
@pytest.mark.parametrize("jobs", [RARE_JOBS, *variants(*QUIET_LOADS, *BUSY_LOADS)], ids=str)
@pytest.mark.parametrize("machine", [MACHINES[0], *variants(*MACHINES[1:])])
def test_totals_rates_and_own_metrics_are_unbiased(machine, jobs, by_clock):
    """Of four hours' mean, what their scatter explains is noise. The benchmark takes more."""
    hours = [host_errors_over_an_hour(machine, jobs, by_clock, seed) for seed in range(4)]
    assert {kind for kind, _ in hours[0]} == {"total", "rate", "metric"}
    for kind, name in hours[0]:
        found = [hour[kind, name] for hour in hours]
        assert abs(mean(found)) <= 0.01 + stdev(found), (kind, name)
        assert found == pytest.approx([hour["total", name] for hour in hours], abs=0.002)


ALWAYS_BUSY = Jobs("random", 0, 1e9, between=1)


@pytest.mark.parametrize("rivals", [1, 4])
@pytest.mark.parametrize("machine", MACHINES)
def test_totals_hold_while_the_kernel_multiplexes_us_with_another_profiler(machine, rivals):
    busy = Jobs("random", 30, 100, between=1)
    readings = through_seam(machine, 4, busy, COMPUTE, seconds=1200, rivals=rivals, rivals_from=10)
    bias, counter = worst_bias(errors(machine, readings[2], readings[-1], 2))
    assert bias <= 0.03, counter
    coverage = [each.snapshot["host"]["derived"]["coverage_ratio"]["core"] for each in readings]
    assert coverage[-1] == pytest.approx(coverage[1] / (1 + rivals), rel=0.2)


def test_snapshots_keep_coming_beside_a_profiler_that_also_pins_an_event():
    rival = {"rivals": 4, "rivals_pin": 1, "rivals_from": 10}
    readings = through_seam("cascade-lake", 4, ALWAYS_BUSY, MEMORY, seconds=120, **rival)
    assert max(b.seconds - a.seconds for a, b in zip(readings, readings[1:])) <= 1.5 * 5


@pytest.mark.slow
@pytest.mark.parametrize("machine", ["cascade-lake", *variants("zen4", "sapphire-rapids")])
def test_each_node_of_512_cpus_over_two_minutes(machine):
    assert rms(pooled_errors(machine, 512, COMPUTE, "node")) <= 0.03


@pytest.mark.slow
@pytest.mark.parametrize("jobs", [BUSY_LOADS[1], Jobs("random", 20000, 20000)], ids=str)
def test_no_bias_where_each_of_512_busy_cpus_has_few_turns(jobs):
    first, last = through_seam("cascade-lake", 512, jobs, PROGRAMS, seconds=180, every=36)
    counts = true_counts("cascade-lake", first, last, 2)
    found = errors("cascade-lake", first, last, 2, "node")
    common = {place: error for place, error in found.items()
              if counts[0, place[1]] > 1e-4 * counts[0, "cycles"] and "stall" not in place[1]}
    assert len(common) > 20 and worst_bias(common)[0] <= 0.025


@pytest.mark.slow
@pytest.mark.parametrize("withheld", [0, 1], ids=["by-work", "overflows-withheld"])
@pytest.mark.parametrize("jobs", [*variants(*QUIET_LOADS), ONCE_AN_INTERVAL], ids=str)
@pytest.mark.parametrize("machine", ["zen4", *variants("cascade-lake", "sapphire-rapids")])
def test_no_bias_over_an_hour(machine, jobs, withheld):
    hour = {"seconds": 3600, "every": 720, "withheld": withheld}
    first, last = through_seam(machine, 8, jobs, COMPUTE, **hour)
    bias, counter = worst_bias(errors(machine, first, last, 2))
    assert bias <= 0.01, counter


def test_turns_go_on_where_waking_costs_more_than_the_budget_gives_in_a_millisecond():
    costs = {"remote_ns": 400000, "wake_ns": 240000, "read_ns": 24000}
    readings = through_seam("cascade-lake", 8, QUIET_LOADS[2], COMPUTE, seconds=120, **costs)
    assert rms(errors("cascade-lake", readings[0], readings[-1], 2).values()) <= 0.03


HALF_BUSY = [Jobs("random", 30, 300, between=0.3), Jobs("random", 200, 2000, between=0.5)]


@pytest.mark.parametrize("jobs", HALF_BUSY, ids=str)
def test_jobs_that_all_turns_miss_are_not_left_out_on_a_half_busy_cpu(jobs):
    first, last = through_seam("cascade-lake", 4, jobs, MEMORY, seconds=1800, every=360)
    bias, counter = worst_bias(errors("cascade-lake", first, last, 2))
    assert bias <= 0.01, counter


def assert_all_is_plausible(readings):
    for reading in readings:
        reasons = [each.get("reason") for each in reading.snapshot["collectors"].values()]
        assert "implausible" not in reasons, reading.seconds


@pytest.mark.parametrize("jobs", [*HALF_BUSY, Jobs("random", 5, 20, between=1)], ids=str)
@pytest.mark.parametrize("machine", MACHINES)
def test_noise_is_not_taken_for_an_impossible_result(machine, jobs):
    assert_all_is_plausible(through_seam(machine, 16, jobs, MEMORY, seconds=200))


@pytest.mark.parametrize("jobs", [*BUSY_LOADS, Jobs("random", 5000, 5000)], ids=str)
@pytest.mark.parametrize("machine", [*MACHINES, "sapphire-rapids"])
def test_a_fit_to_other_programs_is_not_taken_for_an_impossible_result(machine, jobs):
    assert_all_is_plausible(through_seam(machine, 16, jobs, PROGRAMS, seconds=200))


def stated_and_real_errors(machine, cpus, jobs, workload, scope):
    """By collector: the RMS of both, for the counter whose real error is the largest."""
    windows = 42 if scope == "cpu" else 122  # There are only two nodes.
    readings = through_seam(
        machine, cpus, jobs, workload, seconds=15 * windows, every=3, stated=1)[2:]
    stated, real = defaultdict(list), defaultdict(list)
    for before, after in zip(readings, readings[1:]):
        counts = true_counts(machine, before, after, 2)
        places = after.snapshot[f"{scope}s"]
        for (place, name), error in errors(machine, before, after, 2, scope).items():
            if is_linear(name) and counts[0, name] > 1e-5 * counts[0, "cycles"]:
                real[name].append(error)
                stated[name].append(after.stated[scope][place][name])
        for place, own in zip(places, after.stated[scope]):
            published = place["derived"]["error_ratio"]
            assert published["branch"] in (approx(own["branches"]), approx(own["branch_misses"]))
    assert len(readings) > 20
    noisiest = {
        collector: max((n for n in real if n.startswith(prefixes)), key=lambda n: rms(real[n]))
        for collector, prefixes in COLLECTORS.items() if collector != "stalls"
    }
    return {collector: (rms(stated[n]), rms(real[n])) for collector, n in noisiest.items()}


def approx(number):
    return pytest.approx(number, rel=1e-4, abs=1e-9)


CHANGING_IN_KIND = [
    Jobs("random", 30, 100, between=1),
    Jobs("random", 200, 1000, between=1),
    Jobs("periodic", 700, 1900, between=1),
    Jobs("random", 5, 20, between=1),
    Jobs("periodic", 2000, 7000, between=1),
    Jobs("random", 30, 300, between=0.3),
]
OTHER_RHYTHMS = [Jobs("periodic", 0.38 * ms, ms, between=1) for ms in (500, 900, 1400, 3100)]


def assert_stated_errors_within(factor, found):
    for collector, (stated, real) in found.items():
        assert real / factor <= stated <= factor * real or max(stated, real) < 0.01, collector


@pytest.mark.parametrize("jobs", [*CHANGING_IN_KIND, *variants(*OTHER_RHYTHMS)], ids=str)
@pytest.mark.parametrize("machine", [*MACHINES, *variants("sapphire-rapids")])
@pytest.mark.parametrize("scope", ["cpu", *variants("node")])
def test_the_stated_error_is_near_the_real_one(machine, jobs, scope):
    assert_stated_errors_within(1.5, stated_and_real_errors(machine, 4, jobs, MEMORY, scope))


@pytest.mark.parametrize("jobs", SIX_LOADS, ids=str)
@pytest.mark.parametrize("machine", [MACHINES[0], *variants(*MACHINES[1:])])
@pytest.mark.parametrize("scope", ["node", *variants("cpu")])
@pytest.mark.slow
def test_the_stated_error_where_jobs_differ_in_kind(machine, jobs, scope):
    cpus = 32 if (jobs, scope) == (RARE_JOBS, "cpu") else 8  # Each has only 40 of those jobs.
    assert_stated_errors_within(1.5, stated_and_real_errors(machine, cpus, jobs, PROGRAMS, scope))


@pytest.mark.parametrize("busy", [1, 0.03])
@pytest.mark.parametrize("machine", [*MACHINES, "sapphire-rapids"])
def test_a_steady_load_has_a_small_stated_error(machine, busy):
    steady = Jobs("random", 0, 1e9, between=busy)
    for reading in through_seam(machine, 4, steady, MEMORY, seconds=60)[2:]:
        for place in (reading.snapshot["host"], *reading.snapshot["nodes"]):
            stated = place["derived"]["error_ratio"]
            assert COLLECTORS.keys() <= stated.keys() and max(stated.values()) < 0.01


def after_a_busy_spell(end, **costs):
    settings = {"seconds": 160, "busy_until": end, "from": end, **costs}
    readings = through_seam("cascade-lake", 32, QUIET_LOADS[0], COMPUTE, **settings)
    return [reading for reading in readings if reading.seconds > end]


def test_a_busy_spell_does_not_stand_for_the_jobs_after_it():
    readings = after_a_busy_spell(31.5)
    assert rms(errors("cascade-lake", readings[1], readings[25], 2).values()) <= 0.03


def test_few_turns_after_a_busy_spell_are_not_taken_for_a_broken_counter():
    assert_all_is_plausible(after_a_busy_spell(27.3, remote_ns=100000))

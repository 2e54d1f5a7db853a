"""Callers, in programs that have no frame pointers."""

import os
import re
import signal
from contextlib import suppress
from pathlib import Path

import pytest
from harness import wait_for
from harness.exporter import Exporter
from harness.hotspots import (FLAGS, build, exporter, helper_of, profile, read_folded, route,
                              running, status_of)

__all__ = ["exporter"]

BARE = ("-g0", "-fomit-frame-pointer")
ONLY_X86 = pytest.mark.skipif(os.uname().machine != "x86_64", reason="the vDSO has no table for it")
FROM_MAIN = r"_start;(.*;)?main;"


def share_of(client, pid, pattern):
    """Of the process's time in leaf(), the share whose callers match."""
    stacks = read_folded(client.text(route(process=pid, format="folded", seconds=300)))
    callers = [(";".join(stack[1:stack.index("leaf")]), weight)
               for stack, weight in stacks if "leaf" in stack]
    total = sum(weight for _, weight in callers)
    return sum(weight for text, weight in callers if re.fullmatch(pattern, text)) / max(total, 1)


def assert_callers(client, pid, pattern):
    profile(client, process=pid)
    wait_for(lambda: share_of(client, pid, pattern) > 0.9, f"callers like {pattern}", pause=0.3)


@pytest.mark.parametrize("flags, way, callers", [
    ([], "shares", FROM_MAIN + r"(one_quarter|three_quarters;.*qsort.*;compare)"),
    (["-static"], "shares", FROM_MAIN + r"(one_quarter|three_quarters;.*qsort.*;compare)"),
    (["-no-pie", "-Wl,-z,noseparate-code"], "thread", r"[^;]+;[^;]+;in_thread"),
    pytest.param([], "signal", FROM_MAIN + r".*(raise|gsignal).*;on_signal", marks=ONLY_X86),
    (["-fno-omit-frame-pointer"], "deep", r".*main;(deep;){40,}.*"),
])
def test_a_stack_reaches_its_first_frame(exporter, tmp_path, flags, way, callers):
    with running(build("calls.c", tmp_path / "calls", *BARE, *flags), way) as calls:
        assert_callers(exporter, calls.pid, callers)


def test_few_unwound_stacks_stand_for_all_the_samples(exporter, tmp_path):
    rate = 20 * os.cpu_count()
    with Exporter(*FLAGS, f"--hotspots.unwind-rate={min(rate, 2000)}") as frugal:
        with running(build("calls.c", tmp_path / "calls", *BARE)) as calls:
            profile(frugal, least=400, process=calls.pid)
            used = cpu_milliseconds(calls.pid)

        def weights_agree():
            folded = route(process=calls.pid, format="folded", seconds=300)
            stacks = read_folded(frugal.text(folded))
            weight = profile(frugal, process=calls.pid)["weight"]
            return sum(weight for _, weight in stacks) == pytest.approx(weight, rel=0.01) and weight

        assert wait_for(weights_agree, "equal totals") == pytest.approx(used, rel=0.3)
        share = share_of(frugal, calls.pid, FROM_MAIN + "three_quarters;.*")
        assert share == pytest.approx(0.75, abs=0.15)  # Over four standard errors.


def cpu_milliseconds(pid):
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e6


def test_at_rate_0_no_stack_is_copied(exporter, tmp_path):
    with Exporter(*FLAGS, "--hotspots.unwind-rate=0") as bare:
        with running(build("calls.c", tmp_path / "calls", *BARE)) as calls:
            profile(bare, least=60, process=calls.pid)
        assert share_of(bare, calls.pid, FROM_MAIN + ".*") == 0


def test_the_unwinder_is_confined_holds_up_no_sample_and_is_replaced(exporter, tmp_path):
    program = build("calls.c", tmp_path / "calls", *BARE)
    with running(program) as first:
        assert_callers(exporter, first.pid, FROM_MAIN + ".*")
    unwinder = helper_of(exporter, "pmu_unwind")
    status = status_of(unwinder)
    assert status["Seccomp"] == "2" and int(status["CapPrm"], 16) == 0
    assert status["Uid"].split() == ["65534"] * 4
    os.kill(unwinder, signal.SIGSTOP)
    with running(program) as second:
        assert profile(exporter, process=second.pid)["hotspots"][0]["function"] == "leaf"
        with suppress(ProcessLookupError):
            os.kill(unwinder, signal.SIGKILL)
        wait_for(lambda: share_of(exporter, second.pid, FROM_MAIN + ".*"), "callers", pause=0.5)

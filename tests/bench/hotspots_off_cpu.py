#!/usr/bin/python3
"""Measure what --hotspots.off-cpu costs when a CPU switches 100,000 times a second.

Two threads pass a byte back and forth at that rate on one CPU, and time each pass. On a shared
machine that time drifts by more than the goal within seconds, so the cost is taken in three parts:

- What every pass gains: the median pass, in short pairs of runs with the exporter paused and not.
- What the recorded passes gain: the mean's excess over the median, with the flag and without.
- The CPU time that the flag adds to the exporter and its helpers, which run on another CPU and
  measure only this one.
"""

import argparse
import os
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.error
from pathlib import Path
from typing import NamedTuple

from hotspots_overhead import ROOT, cpu_seconds, exporter, get

GOAL, GOAL_RATE = 0.02, 100_000
WARM_UP_SECONDS = 7  # Until the helpers have read the files of what runs on the machine.
SHORT_PAIRS, SHORT_SECONDS = 101, 0.1
FLAGS = ["--collector.disable-defaults", "--collector.hotspots"]
OFF_CPU = "--hotspots.off-cpu"


class Passes(NamedTuple):
    median_ns: float
    excess_ns: float
    per_second: float


def play(options: argparse.Namespace, seconds: float) -> Passes:
    command = ["taskset", "-c", options.cpu, options.program, options.rate, seconds]
    return Passes(*map(float, subprocess.check_output(list(map(str, command))).split()))


def is_recording(port: int) -> bool:
    try:
        return bool(get(port, "/api/v1/hotspots?event=off_cpu&by=process&seconds=1"))
    except urllib.error.HTTPError:
        return False


def added_to_the_median(options: argparse.Namespace) -> list[float]:
    added = []
    with exporter(options.binary, *FLAGS, OFF_CPU, "--interval=100ms") as (pid, port):
        for _ in range(SHORT_PAIRS):
            ns = {}
            for is_on in random.sample([True, False], 2):
                os.kill(pid, signal.SIGUSR2 if is_on else signal.SIGUSR1)
                while is_recording(port) != is_on:
                    time.sleep(0.01)
                play(options, SHORT_SECONDS / 2)  # Spends the budget that is saved up at first.
                ns[is_on] = play(options, SHORT_SECONDS).median_ns
            added.append((ns[True] - ns[False]) * options.rate / 1e9)
    return added


def measure(options: argparse.Namespace, is_on: bool) -> tuple[float, float]:
    """The passes' excess and the exporter's time, as shares of a CPU."""
    flags = [*FLAGS, f"--cpus={options.cpu}", *[OFF_CPU] * is_on]
    with exporter(options.binary, *flags) as (pid, port):
        play(options, WARM_UP_SECONDS)
        start, used = time.monotonic(), cpu_seconds(pid)
        passes = play(options, options.seconds)
        share = (cpu_seconds(pid) - used) / (time.monotonic() - start)
        query = "/api/v1/hotspots?event=off_cpu&process=ping_pong&format=folded"
        if is_on and ";play;" not in get(port, query):
            sys.exit("the program's waits were not recorded, so the figure would mean nothing")
    print(f"  {'on ' if is_on else 'off'} {passes}, exporter {share:.2%}", flush=True)
    return passes.excess_ns * options.rate / 1e9, share


def summarise(name: str, added: list[float]) -> float:
    low, median, high = statistics.quantiles(added, method="inclusive")
    print(f"added to {name}: {median:.2%} of a CPU (quartiles {low:.2%} and {high:.2%})")
    return max(median, 0)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=ROOT / "build/release/pmu_exporter")
    parser.add_argument("--pairs", type=int, default=5, help="runs with it on and with it off")
    parser.add_argument("--seconds", type=float, default=10, help="of each run")
    parser.add_argument("--rate", type=int, default=GOAL_RATE, help="switches a second")
    options = parser.parse_args()
    *others, options.cpu = sorted(os.sched_getaffinity(0))
    if options.pairs < 2 or options.seconds < 1 or options.rate < 1000:
        parser.error("it takes two pairs or more, a second, and 1000 switches a second")
    if not others or not options.binary.is_file():
        parser.error("it takes two CPUs and a built pmu_exporter")
    os.sched_setaffinity(0, others)

    with tempfile.TemporaryDirectory() as folder:
        options.program = Path(folder, "ping_pong")
        source = ROOT / "tests/bench/ping_pong.c"
        compiler = ["cc", "-O2", "-pthread", f"-I{ROOT}"]
        subprocess.run([*compiler, "-o", options.program, source], check=True)
        total = summarise("the median pass", added_to_the_median(options))
        pairs = [
            {is_on: measure(options, is_on) for is_on in random.sample([True, False], 2)}
            for _ in range(options.pairs)
        ]
    for part, name in enumerate(["the excess", "the exporter"]):
        total += summarise(name, [pair[True][part] - pair[False][part] for pair in pairs])
    print(f"together {total:.2%} (goal: at most {GOAL:.0%} at {GOAL_RATE} switches a second)")
    return int(options.rate == GOAL_RATE and total > GOAL)


if __name__ == "__main__":
    sys.exit(main())

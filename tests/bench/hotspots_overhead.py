#!/usr/bin/python3
"""Measure how much --collector.hotspots slows a busy program down.

Timing a program twice cannot show 0.5% on a shared machine, so this measures the two ways in which
the collector takes time: the stalls that a spinning thread sees in step with the sampling timer,
and the CPU time of the exporter and its helpers. Runs with the collector off, in between, show what
the method reads for nothing. On more than 8 CPUs there are two timers, whose stalls it can't find.
"""

import argparse
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
GOAL = 0.005
WARM_UP_SECONDS = 7  # Until the helper has read the kernel's symbols, which it does once.


class Cost(NamedTuple):
    """Shares of one CPU."""

    stalls: float
    cpu: float


def get(port: int, path: str) -> str:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://127.0.0.1:{port}{path}", timeout=60) as reply:
        return str(reply.read().decode())


def wait_until_ready(process: "subprocess.Popen[bytes]", port: int) -> None:
    while process.poll() is None:
        try:
            get(port, "/-/ready")
            return
        except OSError:
            time.sleep(0.1)
    sys.exit("the exporter did not start: try `pmu_exporter check --collector.hotspots`")


@contextmanager
def exporter(binary: Path, *flags: str) -> Iterator[tuple[int, int]]:
    """Run the exporter and give its process id and port."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [str(binary), f"--web.listen-address=127.0.0.1:{port}", *flags]
    process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    try:
        wait_until_ready(process, port)
        yield process.pid, port
    finally:
        process.terminate()
        process.wait()


def cpu_seconds(pid: int) -> float:
    """The CPU time of a process and its living children."""
    total = 0.0
    for thread in Path(f"/proc/{pid}/task").iterdir():
        total += int((thread / "schedstat").read_text().split()[0]) / 1e9
    children = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True).stdout.split()
    return total + sum(cpu_seconds(int(child)) for child in children)


def spin(program: Path, seconds: float) -> float:
    cpu = str(max(os.sched_getaffinity(0)))
    return float(subprocess.check_output(["taskset", "-c", cpu, program, str(seconds)]))


def measure(binary: Path, program: Path, hotspots: bool, seconds: float) -> Cost:
    flag = "--collector.hotspots" if hotspots else "--no-collector.hotspots"
    with exporter(binary, flag) as (pid, port):
        spin(program, WARM_UP_SECONDS)
        start, used = time.monotonic(), cpu_seconds(pid)
        stalls = spin(program, seconds)
        cost = Cost(stalls, (cpu_seconds(pid) - used) / (time.monotonic() - start))
        if hotspots and not get(port, "/api/v1/hotspots?process=stalls&format=folded"):
            sys.exit("the busy program was not sampled, so the figure would mean nothing")
    return cost


def summarise(name: str, runs: list[Cost]) -> Cost:
    stalls, cpu = zip(*runs)
    median = Cost(statistics.median(stalls), statistics.median(cpu))
    print(f"{name:4}timer {median.stalls:.3%} ({min(stalls):.3%} to {max(stalls):.3%}), ", end="")
    print(f"exporter's CPU time {median.cpu:.3%} ({min(cpu):.3%} to {max(cpu):.3%})")
    return median


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=ROOT / "build/release/pmu_exporter")
    parser.add_argument("--pairs", type=int, default=3, help="runs with it on and with it off")
    parser.add_argument("--seconds", type=float, default=30, help="of each run")
    options = parser.parse_args()
    if options.pairs < 1 or options.seconds <= 0 or not options.binary.is_file():
        parser.error("it takes a pair or more, some seconds, and a built pmu_exporter")

    runs: dict[bool, list[Cost]] = {True: [], False: []}
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "stalls")
        source = ROOT / "tests/bench/stalls.c"
        subprocess.run(["cc", "-O2", f"-I{ROOT}", "-o", program, source], check=True)
        for hotspots in [True, False] * options.pairs:
            runs[hotspots].append(measure(options.binary, program, hotspots, options.seconds))

    on, off = summarise("on", runs[True]), summarise("off", runs[False])
    print(f"stalls {on.stalls:.2%} (goal: at most {GOAL:.1%}), CPU time {on.cpu - off.cpu:.2%}")
    return int(on.stalls > GOAL)


if __name__ == "__main__":
    sys.exit(main())

#!/usr/bin/python3
"""Compare the CPU time of hotspots with that of perf's DWARF recording and report, on 64 busy CPUs.

Two Python programs keep two CPUs busy. perf samples them 32 times as often as the exporter does,
and so has the samples of 64 CPUs. The exporter runs once without unwinding, and all its CPU time is
taken 32 times, though some of it doesn't grow. A second run gives the cost of an unwound stack, of
which there would be the default budget. Each run ends with one report with callers.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from hotspots_overhead import ROOT, WARM_UP_SECONDS, cpu_seconds, exporter, get

GOAL = 0.25
CPUS, BUSY, RATE, BUDGET = 64, 2, 49, 397


def exporter_share(binary: Path, unwind_rate: int, seconds: int) -> tuple[float, int]:
    """Its share of one CPU, with its helpers; and its samples a second."""
    flags = ["--collector.disable-defaults", f"--hotspots.unwind-rate={unwind_rate}"]
    with exporter(binary, "--collector.hotspots", *flags) as (pid, port):
        time.sleep(WARM_UP_SECONDS)
        used = cpu_seconds(pid)
        time.sleep(seconds)
        stacks = get(port, f"/api/v1/hotspots?format=folded&seconds={seconds}").splitlines()
        share = (cpu_seconds(pid) - used) / seconds
    return share, round(sum(int(line.split()[-1]) for line in stacks) * RATE / 1000 / seconds)


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def perf_share(seconds: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        data = f"{folder}/perf.data"
        sampling = ["-qaNBe", "cpu-clock", f"-F{RATE * CPUS // BUSY}", "--call-graph=dwarf"]
        used = children_seconds()
        subprocess.run(["perf", "record", *sampling, "-o", data, "sleep", str(seconds)], check=True)
        report = ["perf", "report", "--stdio", "--no-inline", "-i", data]
        subprocess.run(report, stdout=subprocess.DEVNULL, check=True)
        return (children_seconds() - used) / seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=ROOT / "build/release/pmu_exporter")
    parser.add_argument("--seconds", type=int, default=30, help="of each run")
    options = parser.parse_args()
    if not 0 < options.seconds <= 300 or not options.binary.is_file() or os.cpu_count() != BUSY:
        parser.error(f"it takes 1 to 300 seconds, a built pmu_exporter and {BUSY} CPUs")

    work = ["/usr/bin/python3", str(ROOT / "tests/e2e/programs/work.py")]
    programs = [subprocess.Popen(work) for _ in range(BUSY)]
    try:
        plain, _ = exporter_share(options.binary, 0, options.seconds)
        unwinding, samples = exporter_share(options.binary, BUDGET, options.seconds)
        perf = perf_share(options.seconds)
    finally:
        for program in programs:
            program.kill()

    per_stack = (unwinding - plain) / samples
    ours = plain * CPUS / BUSY + per_stack * BUDGET
    print(f"here: {plain:.2%} of a CPU without unwinding, and {per_stack * 1e6:.0f} us a stack")
    print(f"on {CPUS} CPUs: {ours:.1%} of a CPU, and perf {perf:.1%}")
    print(f"ratio {ours / perf:.2f} (goal: at most {GOAL})")
    return int(ours / perf > GOAL)


if __name__ == "__main__":
    sys.exit(main())

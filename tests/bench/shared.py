"""What the collector `cgroups` costs the workloads and the exporter."""

import random
import statistics
import subprocess
import tempfile
import time
from contextlib import contextmanager, nullcontext

from harness import BUILD
from harness.bursts import TYPICAL_COSTS
from harness.exporter import Exporter
from harness.tenants import build_tenant, host_slice, id_of
from measure import report, running
from quiet import report_share

CPU, ELSEWHERE = "1", ["taskset", "-c", "0"]
ROUNDS = 41


@contextmanager
def ours():
    """This machine has no counters, so a stand-in traces groups beside the exporter."""
    command = [*ELSEWHERE, BUILD / "tests/trace_turns", CPU]
    with Exporter("--collector.cgroups", prefix=ELSEWHERE):
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as tracer:
            try:
                yield
                assert int(tracer.stdout.readline()) > 20, "no records came"
            finally:
                tracer.terminate()


def switches():
    with host_slice() as top, tempfile.TemporaryDirectory() as scratch:
        folders = [top / "a.service", top / "b.service"]
        for folder in folders:
            folder.mkdir()
        relay = ["taskset", "-c", CPU, build_tenant(scratch), "relay"]
        relay += [folders[0], "a", folders[1], "b", "100000"]
        perf = [*ELSEWHERE, "perf", "stat", "-C", CPU, "-e", "{%s}" % ",".join(["msr/tsc/"] * 6)]
        perf += ["--for-each-cgroup", ",".join(id_of(folder)[1:] for folder in folders)]
        watchers = {"none": nullcontext, "ours": ours, "perf": lambda: running(*perf)}
        added = {"ours": [], "perf": []}
        for _ in range(ROUNDS):
            ns = {}
            for name in random.sample(list(watchers), len(watchers)):
                with watchers[name]():
                    time.sleep(0.2)
                    ns[name] = float(subprocess.check_output(relay))
            for name, values in added.items():
                values.append(ns[name] - ns["none"])
    report("Added to a switch between two cgroups, against perf", "ns",
           *(statistics.median(values) for values in added.values()), 1 / 10)
    print("  quartiles:", {name: statistics.quantiles(values) for name, values in added.items()},
          f"on a bare switch of {ns['none']} ns")


def exporter_with_500_cgroups():
    costs = [TYPICAL_COSTS[name] for name in ("remote_ns", "read_ns", "wake_ns")]
    for machine in "zen4", "sapphire-rapids", "cascade-lake":
        for busy in 3, 100:
            with tempfile.TemporaryDirectory() as folder:
                arguments = [folder, machine, 256, 500, busy, *costs, 13_000]
                command = [BUILD / "tests/shared_host", *map(str, arguments)]
                share, records = map(float, subprocess.check_output(command).split())
            work = f"256 CPUs, 500 cgroups, {machine}, {busy}% busy, {records:.0f} records/s a CPU"
            report_share(work, share, 0.05)


def cost_of_cgroups():
    exporter_with_500_cgroups()
    switches()

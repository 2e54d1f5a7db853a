"""Programs in cgroups of their own, and what the exporter says of them."""

import os
import time
from contextlib import contextmanager
from pathlib import Path

from . import cannot_run, wait_for
from .hotspots import build

CGROUPS = "/sys/fs/cgroup"
SLOTS = ("retiring", "bad_speculation", "frontend_bound", "backend_bound")


def build_tenant(folder):
    return build("tenant.c", Path(folder) / "tenant", "-D_GNU_SOURCE")


@contextmanager
def host_slice():
    """A top-level cgroup on this machine. It is removed with all that was made below it."""
    mount = next(
        (Path(path) for path in (CGROUPS, f"{CGROUPS}/unified")
         if Path(path, "cgroup.controllers").exists()), None)
    if not mount or Path(CGROUPS, "perf_event").exists() or not os.access(mount, os.W_OK):
        cannot_run("this needs a writable cgroup v2 that has the perf_event controller")
    top = mount / f"pmu_test_{os.getpid()}_{time.monotonic_ns()}.slice"
    top.mkdir()
    try:
        yield top
    finally:
        for folder, _, _ in os.walk(top, topdown=False):
            events = Path(folder, "cgroup.events")
            wait_for(lambda: "populated 0" in events.read_text(), "the cgroup to be empty")
            os.rmdir(folder)


def id_of(folder):
    """Of a cgroup of host_slice()."""
    return "/" + str(folder)[str(folder).index("pmu_test_"):]


def cpu_seconds(cpu_stat):
    return int(cpu_stat.split("usage_usec ")[1].split()[0]) / 1e6


def increase(before, after, family, **labels):
    """A series that has appeared began at 0."""
    return after.total(family, **labels) - (before.total(family, **labels) or 0)


def assert_shares_add_up(before, after):
    """Each cgroup's totals rise, and by as much together as the host's. Returns the families."""
    families = set()
    for (name, labels), value in after.series.items():
        if not name.startswith("pmu_cgroup_") or not name.endswith("_total"):
            continue
        assert value >= before.series.get((name, labels), 0), (name, labels)
        if "cpu_seconds" not in name and ("id", "other") in labels:
            own, host = dict(labels - {("id", "other")}), name.replace("cgroup_", "")
            assert increase(before, after, name, **own) == increase(before, after, host, **own)
            families.add(name)
    return families


class Tenants:
    """In a guest, for a `with` block. They run on one CPU, each in a service of that name."""

    def __init__(self, guest, cpu=1):
        self.guest, self.cpu, self.pids = guest, cpu, []

    @staticmethod
    def id(name):
        service, _, below = name.partition("/")
        return f"/system.slice/{service}.service" + (f"/{below}" if below else "")

    def start(self, mode, *tenants):
        """Each tenant is a name and a workload."""
        words = [f"{CGROUPS}{self.id(name)} {workload}" for name, workload in tenants]
        self.guest.run("mkdir -p " + " ".join(each.split()[0] for each in words))
        command = f"exec taskset -c {self.cpu} ./tenant {mode} {' '.join(words)}"
        self.pids.append(self.guest.spawn(command))

    def cpu_seconds(self, name):
        return cpu_seconds(self.guest.run(f"cat {CGROUPS}{self.id(name)}/cpu.stat"))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for pid in self.pids:
            self.guest.end(pid)

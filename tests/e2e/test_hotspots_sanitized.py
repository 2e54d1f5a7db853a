"""The threads of the hotspots collector under the sanitizers, through reloads and pauses."""

import re
import shlex
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from harness import ROOT, cannot_run
from harness.exporter import Exporter
from harness.guest import Guest
from harness.hotspots import build, profile, route, running
from harness.system import output

pytestmark = pytest.mark.slow


def built_with(sanitizer):
    binary = ROOT / "build" / sanitizer / "pmu_exporter"
    if not binary.exists():
        cannot_run(f"{binary} is not built")
    return binary


def routes(event):
    views = [route(event=event, by=view) for view in ("line", "cgroup")]
    return [*views, route(event=event, format="folded"), "/metrics", "/api/v1/status"]


def reload_and_pause(client, events, send_signal):
    """Once each event has a gauge."""

    def has_gauges(metrics):
        labels = {"process": "phases", "function": "half"}
        return all(metrics.total("pmu_hotspot_ratio", event=event, **labels) for event in events)

    client.metrics_when(has_gauges, "a gauge for each event")
    send_signal("HUP")
    send_signal("USR1")
    client.metrics_when(lambda m: m.problem("hotspots") == "paused", "the pause")
    send_signal("USR2")
    client.metrics_when(lambda m: not m.problem("hotspots"), "the end of the pause")
    client.next_metrics(2)


@contextmanager
def asked_from_threads(client, events):
    def ask(event):
        statuses = set()
        while not is_done or not statuses:
            statuses |= {client.get(path).status for path in routes(event)}
        return statuses

    is_done = False
    with ThreadPoolExecutor(len(events)) as pool:
        askers = pool.map(ask, events)
        try:
            yield
        finally:
            is_done = True
        for statuses in askers:
            assert 200 in statuses and statuses <= {200, 400}  # 400 while it is paused.


@pytest.mark.parametrize("sanitizer", ["tsan", "asan"])
def test_the_timers_samples(tmp_path, sanitizer):
    flags = ["--collector.disable-defaults", "--collector.hotspots", "--interval=100ms",
             "--hotspots.off-cpu"]
    with running(build("phases.c", tmp_path / "phases"), "10000"), \
            Exporter(*flags, binary=built_with(sanitizer)) as exporter, \
            asked_from_threads(exporter, ["time", "time", "off_cpu"]):
        pid = exporter.process.pid
        reload_and_pause(exporter, ["time"], lambda name: output("kill", f"-{name}", pid))
    assert "Sanitizer" not in exporter.log


@pytest.mark.variant
def test_hardware_samples_pass_between_threads(tmp_path):
    phases = build("phases.c", tmp_path / "phases", "-static")
    with Guest("zen4", files=[built_with("tsan"), phases]) as guest:
        guest.spawn("exec taskset -c 1 ./phases 10000")
        guest.start("--collector.disable-defaults", "--collector.hotspots", "--collector.latency",
                    "--interval=500ms", "--cpus=1")
        assert "libtsan" in guest.run(f"cat /proc/{guest.pid}/maps")
        profile(guest, least=1, event="load_latency", by="process")
        # The agent makes one request at a time, so these come from within the guest.
        urls = [f"http://127.0.0.1:{guest.port}{path}" for path in routes("load_latency")]
        fetch = f"while :; do /busybox wget -qO /dev/null {shlex.join(urls)}; sleep .2; done"
        for _ in range(2):
            guest.spawn(fetch, log="asked")
        reload_and_pause(guest, ["load_latency"], lambda sig: guest.run(f"kill -{sig} {guest.pid}"))
        # Under the sanitizer a guest is so slow that a request can run out of time in the queue.
        assert set(re.findall(r"HTTP/1.1 (\d+)", guest.run("cat asked"))) <= {"400", "503"}
        guest.end(guest.pid)
        assert "stopping" in guest.log and "Sanitizer" not in guest.log

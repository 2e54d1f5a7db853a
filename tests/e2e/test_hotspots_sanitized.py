"""The threads of the hotspots collector under the sanitizers, through reloads and pauses."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import ROOT, cannot_run, wait_for
from harness.exporter import Exporter
from harness.guest import Guest
from harness.hotspots import build, route, running
from harness.system import output

pytestmark = pytest.mark.slow


def built_with(sanitizer):
    binary = ROOT / "build" / sanitizer / "pmu_exporter"
    if not binary.exists():
        cannot_run(f"{binary} is not built")
    return binary


def exercise(client, events, send_signal, also=("time",)):
    """Asks from several threads, through a reload and a pause, until each event has a gauge."""

    def ask(event):
        paths = [route(event=event, by=view) for view in ("line", "cgroup")]
        paths += [route(event=event, format="folded"), "/metrics", "/api/v1/status"]
        statuses = set()
        while not is_done or not statuses:
            statuses |= {client.get(path).status for path in paths}
        return statuses

    def has_gauges(metrics):
        labels = {"process": "phases", "function": "half"}
        return all(metrics.total("pmu_hotspot_ratio", event=event, **labels) for event in events)

    is_done = False
    with ThreadPoolExecutor(len(events) + len(also)) as pool:
        askers = pool.map(ask, [*events, *also])
        try:
            client.metrics_when(has_gauges, "a gauge for each event")
            send_signal("HUP")
            send_signal("USR1")
            client.metrics_when(lambda m: m.problem("hotspots") == "paused", "the pause")
            send_signal("USR2")
            client.metrics_when(lambda m: not m.problem("hotspots"), "the end of the pause")
            client.next_metrics(2)
        finally:
            is_done = True
        for statuses in askers:
            assert 200 in statuses and statuses <= {200, 400}  # 400 while it is paused.


@pytest.mark.parametrize("sanitizer", ["tsan", "asan"])
def test_the_timers_samples(tmp_path, sanitizer):
    flags = ["--collector.disable-defaults", "--collector.hotspots", "--interval=100ms",
             "--hotspots.off-cpu"]
    with running(build("phases.c", tmp_path / "phases"), "10000"), \
            Exporter(*flags, binary=built_with(sanitizer)) as exporter:
        exercise(exporter, ["time"], lambda name: output("kill", f"-{name}", exporter.process.pid),
                 also=["time", "off_cpu"])
    assert "Sanitizer" not in exporter.log


def test_hardware_samples_pass_between_threads(tmp_path):
    phases = build("phases.c", tmp_path / "phases", "-static")
    with Guest("zen4", files=[built_with("tsan"), phases]) as guest:
        guest.spawn("exec taskset -c 1 ./phases 10000")
        guest.start("--collector.disable-defaults", "--collector.hotspots", "--collector.latency",
                    "--interval=500ms", "--cpus=1")
        assert "libtsan" in guest.run(f"cat /proc/{guest.pid}/maps")
        wait_for(lambda: guest.json(route(event="load_latency", by="process"))["samples"], "a load")
        exercise(guest, ["load_latency"], lambda name: guest.run(f"kill -{name} {guest.pid}"))
        guest.end(guest.pid)
        assert "stopping" in guest.log and "Sanitizer" not in guest.log

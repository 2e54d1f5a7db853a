"""What the Helm chart renders, and the manual's recipe for an agent."""

import json
import re
import subprocess

import pytest
import yaml
from harness import ROOT, free_port, wait_for
from harness.cluster import tool
from harness.exporter import Exporter
from harness.manual import example
from harness.pod import of_kind
from harness.prometheus import DASHBOARDS, Prometheus, boards, dashboard
from harness.system import output

CHART = ROOT / "kubernetes/chart"


def render(*values):
    text = output(tool("helm"), "template", "pmu", CHART, *(f"--set={value}" for value in values))
    return list(filter(None, yaml.safe_load_all(text)))


def test_the_kustomize_folders_and_the_version_follow_the_source():
    tool("helm")
    output(ROOT / "scripts/kustomize", "--check")
    version = re.search(r"project\(\w+ VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version


def test_it_has_the_rules_and_the_dashboards_as_they_are():
    objects = render("rules.enabled=true", "dashboards.enabled=true")
    files = (DASHBOARDS / f"prometheus/{name}.yml" for name in ("recording", "alerts"))
    groups = [group for file in files for group in yaml.safe_load(file.read_text())["groups"]]
    assert of_kind(objects, "PrometheusRule")["spec"]["groups"] == groups
    maps = [each["data"] for each in objects if each["kind"] == "ConfigMap"]
    found = {name: json.loads(text) for data in maps for name, text in data.items()}
    assert found == {f"{board}.json": dashboard(board) for board in boards()}


def test_with_a_web_config_the_probes_need_no_password_and_the_monitor_gets_one():
    objects = render("webConfigSecret=web", "podMonitor.enabled=true",
                     "podMonitor.endpoint.scheme=https",
                     "podMonitor.endpoint.relabelings[0].action=keep")
    pod = of_kind(objects, "DaemonSet")["spec"]["template"]["spec"]
    (container,), (volume,) = pod["containers"], pod["volumes"]
    assert volume["secret"]["secretName"] == "web"
    (mount,) = container["volumeMounts"]
    assert f"--web.config.file={mount['mountPath']}/web.yml" in container["args"]
    for probe in container["readinessProbe"], container["livenessProbe"]:
        assert probe["tcpSocket"] == {"port": "metrics"} and "httpGet" not in probe
    (endpoint,) = of_kind(objects, "PodMonitor")["spec"]["podMetricsEndpoints"]
    assert endpoint["scheme"] == "https"
    _, dropped, added = endpoint["relabelings"]
    assert re.fullmatch(dropped["regex"], "pod") and added == {"action": "keep"}


@pytest.mark.slow
def test_an_agent_sends_the_metrics_by_remote_write(tmp_path):
    receiving = ["--web.enable-remote-write-receiver"]
    with Exporter() as exporter, Prometheus(None, flags=receiving) as far:
        config = example("yaml", "remote_write").replace("10586", str(exporter.port))
        config = config.replace("https://prometheus.example", f"http://127.0.0.1:{far.port}")
        (tmp_path / "prometheus.yml").write_text(config.replace("15s", "1s"))
        command = ["prometheus", "--enable-feature=agent", "--config.file=prometheus.yml",
                   "--storage.agent.path=data", f"--web.listen-address=127.0.0.1:{free_port()}"]
        with subprocess.Popen(command, cwd=tmp_path) as agent:
            try:
                query = 'sum(pmu_context_switches_total{instance="THIS_HOST"}) > 0'
                assert wait_for(lambda: far.query(query), "the samples", pause=0.5)
            finally:
                agent.kill()

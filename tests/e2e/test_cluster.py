"""The manual's commands for Kubernetes and Docker, as written, on stock Debian 12's kernel."""

import json
import re
import shutil

import pytest
from harness import ROOT, wait_for
from harness.cluster import SANDBOX, Node
from harness.container import Buildah
from harness.hotspots import build, route
from harness.manual import example
from harness.prometheus import Prometheus
from harness.system import output

pytestmark = [pytest.mark.slow, pytest.mark.variant]

VERSION = re.search(r"project\(\w+ VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
PUSHED = f"registry.example.com/pmu_exporter:{VERSION}"
EXPORTER = "pmu-exporter", "app.kubernetes.io/name=pmu-exporter"
# By namespace, pod and container: the lab's workload that it runs, and that one's IPC.
PODS = {("shop", "cart", "app"): ("compute", 1.2), ("jobs", "etl", "load"): ("memory", 0.3)}
WAIT = 600  # Of the host's seconds, for a guest that is busy and emulated.


@pytest.fixture(scope="module")
def archives(tmp_path_factory):
    """The image under the names that the manual gives it, and one for sandboxes and workloads."""
    buildah = Buildah(folder := tmp_path_factory.mktemp("cluster", numbered=False))
    buildah.add_base()
    buildah.build_image("exporter")
    container = buildah.container("scratch")
    phases = build("phases.c", folder / "phases", "-static")
    buildah("copy", container, shutil.which("busybox"), phases, "/")
    buildah("config", '--entrypoint=["/busybox", "sleep", "9999999"]', container)
    buildah("commit", "--quiet", "--format=docker", container, "sandbox")
    names = {"pushed": ("exporter", PUSHED), "sandbox": ("sandbox", SANDBOX),
             "built": ("exporter", "docker.io/library/pmu_exporter:latest")}
    for key, (image, name) in names.items():
        buildah("push", "--quiet", image, f"docker-archive:{folder}/{key}.tar:{name}")
    buildah.remove()
    return folder


@pytest.fixture
def node(archives, tmp_path):
    for archive in archives.glob("*.tar"):
        shutil.copy(archive, tmp_path)
    with Node(tmp_path) as node:
        assert node.run("cat /proc/sys/kernel/perf_event_paranoid") == "3"
        yield node


def assert_counts(node):
    wait_for(lambda: node.is_ready() and node.metrics().total("pmu_instructions_total"), "a count",
             WAIT, pause=2)


def follow_manual(node, containing):
    output("sh", "-ec", example("sh", containing), cwd=ROOT, env=node.environment)
    node.publish(node.ready_pod(*EXPORTER)["status"]["podIP"] + ":10586")
    assert_counts(node)


def start_pod(node, namespace, name, container, workload):
    node.kubectl("create", "namespace", namespace)
    node.write("pod.json", {
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": name, "namespace": namespace, "labels": {"app": name}},
        "spec": {"automountServiceAccountToken": False, "terminationGracePeriodSeconds": 0,
                 "containers": [{"name": container, "image": SANDBOX,
                                 "command": ["/phases", "100000", workload],
                                 "resources": {"limits": {"cpu": "100m"}}}]}})
    wait_for(lambda: node.kubectl("get", "serviceaccounts", "-n", namespace), "its account")
    node.kubectl("create", "-f", node.folder / "pod.json")
    node.ready_pod(namespace, f"app={name}")


def test_the_chart_finds_two_pods_by_name(node):
    began = node.run("date +%s")
    node.start_control_plane()
    node.start_kubelet(["sandbox.tar", "pushed.tar"])
    follow_manual(node, "kubectl apply")
    node.kubectl("delete", "daemonset", "pmu-exporter", "-n", EXPORTER[0], "--cascade=foreground")
    follow_manual(node, "helm install")
    helm = ["helm", "upgrade", "pmu-exporter", "kubernetes/chart", "-n", "pmu-exporter"]
    output(*helm, "--reuse-values", "--set=cgroups.enabled=true,hotspots.enabled=true",
           "--set=dashboards.enabled=true,extraArgs={--hotspots.unwind-rate=0}",
           cwd=ROOT, env=node.environment)
    node.kubectl("rollout", "status", "daemonset/pmu-exporter", "-n", "pmu-exporter")
    node.publish(node.ready_pod(*EXPORTER)["status"]["podIP"] + ":10586")
    for names, (workload, _) in PODS.items():
        start_pod(node, *names, workload)

    with Prometheus(node.port) as prometheus:
        for (namespace, pod, container), (_, ipc) in PODS.items():
            info = f'pmu_cgroup_info{{namespace="{namespace}",pod="{pod}",container="{container}"}}'
            query = ("rate(pmu_cgroup_instructions_total[1m]) / rate(pmu_cgroup_cycles_total[1m])"
                     f" > 0 and on (id) {info} and on (id) pmu_cgroup_cpu_seconds_total > 5")
            ((labels, found),) = wait_for(lambda: prometheus.query(query), pod, WAIT, pause=2)
            assert labels["id"].startswith("/kubepods") and found == pytest.approx(ipc, rel=0.3)
            assert f" {namespace}/{pod}/{container}\n" in node.text("/summary")

    # The next exporter has only the store to go by.
    for namespace, pod, _ in PODS:
        node.kubectl("delete", "pod", pod, "-n", namespace)
    node.kubectl("delete", "pods", "-n", EXPORTER[0], "-l", EXPORTER[1])
    node.run("rm -f /var/log/containers/cart_* /var/log/containers/etl_*")
    node.publish(node.ready_pod(*EXPORTER)["status"]["podIP"] + ":10586")
    assert_counts(node)
    for (namespace, pod, container), (workload, _) in PODS.items():
        asked = {"from": began, "pod": f"{namespace}/{pod}", "container": container}
        assert node.json(route(**asked))["hotspots"][0]["process"] == workload
        (row,) = node.json(route(by="cgroup", **asked))["hotspots"]
        assert row["workload"] == f"{namespace}/{pod}/{container}"


def test_docker_runs_the_manuals_command(node):
    node.write("daemon.json", {"iptables": False, "ip-masq": False})
    node.service("docker", "dockerd --config-file=$PWD/daemon.json")
    node.run("until docker info; do sleep 1; done; docker load -i built.tar")
    node.run("docker run" + example("sh", "docker run").split("docker run")[1])
    node.publish("127.0.0.1:10586")
    assert_counts(node)

    def health():
        return json.loads(node.run("docker inspect pmu_exporter"))[0]["State"]["Health"]["Status"]

    wait_for(lambda: health() != "starting", "a check", WAIT)
    assert health() == "healthy"

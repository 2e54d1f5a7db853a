"""What a fresh clone installs and packages, the image and its pods, used outside the checkout."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from harness import ROOT, cannot_run
from harness.arm import run_steps, text_of
from harness.container import BASE, Buildah, Debian, serving
from harness.exporter import Exporter
from harness.guest import Guest
from harness.hotspots import build, hottest
from harness.manual import example
from harness.pod import Ended, Pod, of_kind
from harness.system import FOR_HOTSPOTS, held_capabilities, output
from harness.tenants import Tenants, build_tenant

UNITS = "lib/systemd/system"


def assert_counts(client):
    client.metrics_when(lambda new: new.total("pmu_context_switches_total"), "a count")


def loaded_libraries():
    sources = "".join(file.read_text() for file in (ROOT / "pmu").rglob("*.c"))
    loaded = set(re.findall(r'dlopen\("(.*?)"', sources))
    assert "libpfm.so.4" in loaded
    return loaded


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A prefix, a Debian package and an RPM from a clone, which is then removed. The probe's
    packages are beside them."""
    folder = tmp_path_factory.mktemp("installed")
    if not (ROOT / ".git").exists():
        pytest.skip("this is no git checkout")
    clone, made = folder / "clone", folder / "clone/build"
    output("git", "clone", "--quiet", f"file://{ROOT}", clone)
    output("cmake", "-S", clone, "-B", made, f"-DCMAKE_PROJECT_INCLUDE={ROOT}/tests/ccache.cmake")
    output("cmake", "--build", made, "--parallel", os.cpu_count())
    output("cmake", "--install", made, "--prefix", folder / "my prefix")
    packages = []
    for kind in ("deb", "rpm"):
        output("cpack", "-G", kind.upper(), cwd=made, umask=0o077)
        probe, package = sorted(made.glob(f"*.{kind}"))
        shutil.copy(probe, folder)
        packages.append(Path(shutil.copy(package, folder)))
    shutil.rmtree(clone)
    return folder / "my prefix", *packages


@pytest.fixture(scope="module")
def buildah(tmp_path_factory):
    store = Buildah(tmp_path_factory.mktemp("containers", numbered=False))
    store.add_base()
    yield store
    store.remove()


def test_the_man_page_has_every_flag():
    page = ROOT / "docs/pmu_exporter.1"
    shown = subprocess.run(["man", "--warnings", "-l", page], capture_output=True, text=True,
                           env=os.environ | {"MANWIDTH": "200", "LC_ALL": "C"})
    assert shown.stderr == ""
    flags = re.findall(r'^    \{"([\w.-]+)",', (ROOT / "exporter/flags.c").read_text(), re.M)
    assert len(flags) > 20
    assert flags == re.findall(r"^ {7}--([\w.-]+)", shown.stdout, re.M), "run scripts/docs"


def test_cmake_stops_when_a_header_is_missing(tmp_path):
    no_headers = [f"-DCMAKE_FIND_ROOT_PATH={tmp_path}", "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY"]
    done = subprocess.run(["cmake", "-S", ROOT, "-B", tmp_path, *no_headers],
                          capture_output=True, text=True)
    assert done.returncode != 0 and re.search(r"perfmon/pfmlib\.h|libdeflate\.h", done.stderr)


def test_the_unit_is_exposed_no_more_than_2_5():
    if not shutil.which("systemd-analyze"):
        cannot_run("systemd is not installed")
    unit = ROOT / "systemd/pmu_exporter.service"
    report = output("systemd-analyze", "security", "--offline=true", unit)
    assert float(re.search(r"exposure level for \S+: ([\d.]+)", report)[1]) <= 2.5


@pytest.mark.slow
def test_an_install_runs_and_its_units_name_it(installed):
    prefix, _, _ = installed
    with Exporter(binary=prefix / "bin/pmu_exporter", cwd="/") as exporter:
        assert_counts(exporter)
        assert "<html" in exporter.text("/")
    assert not (prefix / "etc").exists()
    assert (prefix / "share/man/man1/pmu_exporter.1.gz").is_file()

    service = prefix / UNITS / "pmu_exporter.service"
    assert f'ExecStart="{prefix}/bin/pmu_exporter" ' in service.read_text()
    service.with_suffix(".service.d").mkdir()
    shutil.copy(prefix / "share/pmu_exporter/hotspots.conf", service.with_suffix(".service.d"))
    output("systemd-analyze", "verify", "--recursive-errors=no", "--man=no", service,
           service.with_suffix(".socket"))


@pytest.mark.slow
def test_the_package_belongs_to_root_and_keeps_to_its_folders(installed):
    _, package, _ = installed
    assert re.fullmatch(r"pmu-exporter_[\d.]+_\w+\.deb", package.name)
    entries = [line.split() for line in output("dpkg-deb", "--contents", package).splitlines()]
    for mode, owner, _, _, _, path, *_ in entries:
        assert owner == "root/root" and path.startswith(("./usr/", "./etc/")), path
        assert mode in ("drwxr-xr-x", "-rwxr-xr-x", "-rw-r--r--", "lrwxrwxrwx"), path
    assert "./usr/share/man/man1/pmu_exporter.1.gz" in [entry[5] for entry in entries]


@pytest.mark.slow
def test_the_package_brings_all_it_needs_to_a_minimal_debian(installed, buildah):
    _, package, _ = installed
    container = buildah.container(BASE)
    buildah("copy", container, package, "/tmp/new.deb")

    def inside(script):
        return output(*buildah.inside(container, *buildah.caches(12)), "sh", "-ec", script)

    install = "apt-get install -y -qq --no-install-recommends --reinstall /tmp/new.deb"
    inside(f"apt-get update -qq; {install}")
    with serving(*buildah.inside(container, "--cap-add=CAP_PERFMON"), "pmu_exporter") as client:
        assert_counts(client)
    assert "ExecStart=/usr/bin/pmu_exporter " in inside(f"cat /usr/{UNITS}/pmu_exporter.service")
    assert loaded_libraries() <= set(inside("ldconfig -p").split())

    settings = "/etc/default/pmu_exporter"
    assert inside(f"echo ARGS=-h >{settings}; {install} >&2; cat {settings}") == "ARGS=-h"
    assert inside("dpkg --purge pmu-exporter >&2; find /etc /usr -name '*pmu?exporter*'") == ""


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["deb", "rpm"])
def test_the_probes_package_serves_a_cmake_project(installed, tmp_path, kind):
    (package,) = installed[1].parent.glob(f"libpmuprobe*.{kind}")
    root = tmp_path / "root"
    if kind == "deb":
        output("dpkg-deb", "--extract", package, root)
        assert "pmuprobe." not in output("dpkg-deb", "--contents", installed[1])
    else:
        output("rpm", f"--root={root}", "--install", "--nodeps", "--noscripts", package)
    assert not list(root.rglob("pmu_exporter*"))
    shutil.copy(ROOT / "tests/probe/installed_user.c", tmp_path / "program.c")
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.18)\nproject(user C)\nadd_executable(program program.c)\n"
        + example("cmake", "find_package", "reference/probe.md"))
    output("cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={root}/usr")
    output("cmake", "--build", tmp_path / "build")
    output(tmp_path / "build/program")


@pytest.mark.slow
def test_the_rpm_requires_what_is_linked_and_what_is_loaded(installed):
    prefix, _, package = installed
    dynamic = output("readelf", "--dynamic", prefix / "bin/pmu_exporter")
    linked = set(re.findall(r"NEEDED.*\[(.*)\]", dynamic))
    assert "libmicrohttpd.so.12" in linked
    required = output("rpm", "--query", "--package", "--requires", package).splitlines()
    assert {f"{name}()(64bit)" for name in linked | loaded_libraries()} <= set(required)


@pytest.mark.slow
def test_the_rpm_belongs_to_root_and_owns_no_shared_folder(installed):
    _, _, package = installed
    assert re.fullmatch(r"pmu-exporter-[\d.]+-1\.\w+\.rpm", package.name)
    line = "[%{FILEMODES:perms} %{FILEUSERNAME}:%{FILEGROUPNAME} %{FILENAMES}\n]"
    for entry in output("rpm", "--query", "--package", "--queryformat", line, package).split("\n"):
        mode, owner, path = entry.split()
        assert owner == "root:root", path
        assert mode in ("drwxr-xr-x", "-rwxr-xr-x", "-rw-r--r--", "lrwxrwxrwx"), path
        assert "pmu" in path or path.startswith("/usr/lib/.build-id"), path
    scripts = output("rpm", "--query", "--package", "--scripts", package)
    for name, kind in (("post", "postinstall"), ("preun", "preuninstall"),
                       ("postun", "postuninstall")):
        body = (ROOT / "scripts/package/rpm" / name).read_text().strip()
        assert f"{kind} scriptlet (using /bin/sh):\n{body}" in re.sub(r"\n\n+", "\n", scripts)


@pytest.mark.slow
def test_the_rpm_unpacks_a_program_that_serves_and_marks_its_settings(installed, tmp_path):
    """The empty root has no RPM database to meet the dependencies, and no shell for scripts."""
    _, _, package = installed
    output("rpm", f"--root={tmp_path}", "--install", "--nodeps", "--noscripts", package)
    unit = tmp_path / "usr" / UNITS / "pmu_exporter.service"
    assert "ExecStart=/usr/bin/pmu_exporter " in unit.read_text()
    with Exporter(binary=tmp_path / "usr/bin/pmu_exporter") as exporter:
        assert_counts(exporter)
    flags = output("rpm", "--query", "--package", "--queryformat",
                   "[%{FILEFLAGS:fflags} %{FILENAMES}\n]", package)
    assert "cn /etc/default/pmu_exporter" in flags.splitlines(), "config, noreplace"


@pytest.fixture(scope="module")
def image(buildah):
    buildah.build_image("exporter")
    return json.loads(buildah("inspect", "--type=image", "exporter"))["Docker"]["config"]


def documented_capabilities():
    """Those of the docker run line."""
    line = shlex.split(example("sh", "docker run").replace("\\\n", ""))
    assert "--privileged" not in line and "--cap-drop=ALL" in line
    return [word.split("=")[1] for word in line if word.startswith("--cap-add=")]


@pytest.mark.slow
def test_the_image_serves_and_checks_its_health(image, buildah):
    container = buildah.container("exporter")
    added = [f"--cap-add=CAP_{name}" for name in documented_capabilities()]
    kind, check = image["Healthcheck"]["Test"]
    (url,) = [setting for setting in image["Env"] if setting.startswith("HEALTH_URL=")]
    assert kind == "CMD-SHELL" and url == "HEALTH_URL=http://127.0.0.1:10586/-/healthy"

    def health(setting):
        command = [*buildah.inside(container, f"--env={setting}"), "/bin/sh", "-c", check]
        return subprocess.run(command, capture_output=True).returncode

    with serving(*buildah.inside(container, *added), *image["Entrypoint"]) as client:
        assert_counts(client)
        held = held_capabilities(Path(f"/proc/{client.pid}/status").read_text())
        assert held <= {"perfmon"} or held == {"sys_admin"}
        url = url.replace("10586", str(client.port))
        assert health(url) == 0
        assert health(url.replace("healthy", "missing")) == 1
    assert health(url) == 1


@pytest.mark.slow
def test_the_image_is_small_and_carries_its_licences(image, buildah):
    root = Path(buildah("mount", buildah.container("exporter")))
    assert int(output("du", "-sm", root).split()[0]) < 30
    assert (root / "usr/share/doc/libpfm4/copyright").is_file()


@pytest.mark.slow
@pytest.mark.variant
def test_the_image_builds_for_arm64_and_counts_there(buildah, tmp_path):
    buildah.build_image("arm", "--build-arg=TARGETARCH=arm64")
    root = Path(buildah("mount", buildah.container("arm")))
    shutil.copytree(root, tmp_path / "image", symlinks=True)
    step = ("mkdir image/sys image/proc; mount --bind /sys image/sys; mount --bind /proc image/proc"
            "; chroot image /bin/sh -c '/usr/bin/pmu_exporter once --interval=100ms "
            "--format=prometheus --event=named=arm_n1::inst_retired'")
    text = text_of(run_steps(tmp_path, {"once": step}, [tmp_path / "image"])["once"])
    assert 'catalog="neoverse-n1"' in text and 'event="named"' in text


def render(buildah, version):
    """The objects of each folder in kubernetes/, by the kubectl of that Debian release.

    kubectl is installed in a container, since Debian's package clashes with that of Kubernetes.
    """
    overlays = [f"overlays/{folder.name}" for folder in (ROOT / "kubernetes/overlays").iterdir()]
    debian = Debian(buildah, version)
    debian.run("apt-get update -qq")
    debian.install("kubernetes-client")
    copy = shutil.copytree(ROOT / "kubernetes", debian.root / "kubernetes")
    # As the manual says to combine two overlays.
    both = shutil.copytree(copy / "overlays/hotspots", copy / "overlays/both")
    file = both / "kustomization.yaml"
    file.write_text(file.read_text().replace("../../base", "../cgroups"))
    return {
        Path(name).name: list(yaml.safe_load_all(
            debian.run(f"kubectl kustomize /kubernetes/{name}")))
        for name in ("base", *overlays, "overlays/both")}


@pytest.fixture(scope="module")
def rendered(buildah):
    return render(buildah, 12)


@pytest.mark.slow
@pytest.mark.variant
def test_a_new_kubectl_agrees_with_the_old(rendered, buildah):
    assert render(buildah, 13) == rendered


@pytest.fixture(scope="module")
def node(image, buildah):
    """A guest with the image's files in image/."""
    root = Path(buildah("mount", buildah.container("exporter")))
    with Guest("ice-lake", "--topology=sockets=1,cores=1,threads=1") as guest:
        shutil.copytree(root, guest.folder / "image", symlinks=True)
        build("phases.c", guest.folder / "phases")
        build_tenant(guest.folder)
        guest.model("follow")
        guest.run("mkdir image/proc image/sys image/dev")
        yield guest


@pytest.mark.slow
@pytest.mark.variant
def test_each_overlay_brings_its_namespace_and_names_a_registry(rendered):
    assert set(rendered) == {"base", "pod-monitor", "paranoid-2", "cgroups", "hotspots", "both"}
    version = re.search(r"project\(\w+ VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
    for namespace, *others in rendered.values():
        assert namespace["kind"] == "Namespace"
        assert namespace["metadata"]["labels"]["pod-security.kubernetes.io/enforce"] == "privileged"
        assert {other["metadata"]["namespace"] for other in others} == {"pmu-exporter"}
        assert namespace["metadata"]["name"] == "pmu-exporter"
        daemons = of_kind(others, "DaemonSet")["spec"]
        assert daemons["selector"]["matchLabels"] == daemons["template"]["metadata"]["labels"]
        (container,) = daemons["template"]["spec"]["containers"]
        assert container["image"] == f"registry.example.com/pmu_exporter:{version}"
        assert container["ports"] == [{"name": "metrics", "containerPort": 10586}]


@pytest.mark.slow
def test_the_pod_monitor_selects_the_pods_and_their_port(rendered):
    monitor = of_kind(rendered["pod-monitor"], "PodMonitor")["spec"]
    pod = of_kind(rendered["pod-monitor"], "DaemonSet")["spec"]["template"]
    assert monitor["selector"]["matchLabels"] == pod["metadata"]["labels"]
    assert monitor["jobLabel"] in pod["metadata"]["labels"]
    assert [endpoint["port"] for endpoint in monitor["podMetricsEndpoints"]] == ["metrics"]


FOR_HOTSPOTS_AS_ROOT = FOR_HOTSPOTS | {"setuid", "setgid", "kill"}


@pytest.mark.slow
@pytest.mark.parametrize("name, paranoid, held", [
    ("base", 2, {"perfmon"}),
    ("base", 3, {"sys_admin"}),
    pytest.param("paranoid-2", 2, {"perfmon"}, marks=pytest.mark.variant),
    pytest.param("hotspots", 2, {"perfmon"} | FOR_HOTSPOTS_AS_ROOT, marks=pytest.mark.variant),
    pytest.param("both", 3, {"sys_admin"} | FOR_HOTSPOTS_AS_ROOT, marks=pytest.mark.variant),
])
def test_a_pod_counts_by_node_with_what_it_is_given(rendered, image, node, name, paranoid, held):
    node.run(f"echo {paranoid} >/proc/sys/kernel/perf_event_paranoid")
    with Pod(node, rendered[name], image) as pod:
        assert held_capabilities(pod.statuses()) == held
        metrics = node.metrics_when(lambda new: new.total("pmu_cache_hits_total"), "a count")
        assert metrics.select("pmu_cache_hits_total", numa_node=0) and 'cpu="' not in metrics.text
        assert node.get(pod.container["livenessProbe"]["httpGet"]["path"]).status == 200


@pytest.mark.slow
@pytest.mark.variant
def test_the_cgroups_overlay_sees_the_nodes_workloads_with_no_more_capabilities(
    rendered, image, node
):
    node.run("echo 2 >/proc/sys/kernel/perf_event_paranoid")
    with Tenants(node, cpu=0) as tenants, Pod(node, rendered["cgroups"], image) as pod:
        assert held_capabilities(pod.statuses()) == {"perfmon"}
        tenants.start("spin", ("outside", "compute"))
        metrics = node.metrics_when(
            lambda new: new.total("pmu_cgroup_cycles_total", id=Tenants.id("outside")), "cycles")
        assert metrics.problem("cgroups") is None


@pytest.mark.slow
def test_without_sys_admin_it_says_what_it_lacks_at_level_3(rendered, image, node):
    node.run("echo 3 >/proc/sys/kernel/perf_event_paranoid")
    with pytest.raises(Ended, match="nothing can be counted.*CAP_SYS_ADMIN"):
        with Pod(node, rendered["paranoid-2"], image):
            pass


@pytest.mark.slow
@pytest.mark.variant
def test_the_hotspots_pod_names_the_line_and_cgroup_of_another_users_process(rendered, image, node):
    node.run("echo 2 >/proc/sys/kernel/perf_event_paranoid")
    # Until some controller is enabled, perf sees only the root.
    node.run("cd /sys/fs/cgroup; echo +pids >cgroup.subtree_control; mkdir tenant")
    node.run("install -m 700 -o 999 phases /tmp")
    pid = node.spawn("echo $$ >/sys/fs/cgroup/tenant/cgroup.procs; "
                     "exec setpriv --reuid=999 /tmp/phases 10000")
    with Pod(node, rendered["hotspots"], image):
        assert hottest(node, process=pid, by="line")["file"].endswith("phases.c")
        assert hottest(node, process=pid, by="cgroup")["cgroup"] == "/tenant"
    node.end(pid)
    assert node.run("stat -c %a /var/lib/pmu_exporter/profiles") == "700"
    # A stop has only seconds to find the last minute's lines, which is short for so slow a CPU.
    # test_hotspots_store.py holds it to those.
    with Pod(node, rendered["hotspots"], image):
        assert hottest(node, process=pid, by="cgroup")["cgroup"] == "/tenant"

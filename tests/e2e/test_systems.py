"""A new user's first minutes on each Debian release, starting from a bare root."""

import shutil

import pytest

from harness import ROOT, wait_for
from harness.container import RELEASES, Buildah, Debian, serving
from harness.hotspots import PROGRAMS, hottest, route, running
from harness.prometheus import Prometheus
from harness.system import FOR_HOTSPOTS

# The other tests build with Debian 12's compiler, and install its package.
pytestmark = [pytest.mark.slow, pytest.mark.variant]

CAPABILITIES = [f"--cap-add=CAP_{name.upper()}" for name in {"perfmon", "sys_admin"} | FOR_HOTSPOTS]
OLDEST, NEWEST = min(RELEASES), max(RELEASES)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Gives a release in which scripts/run has served once, and what that wrote to stderr."""
    buildah = Buildah(tmp_path_factory.mktemp("systems", numbered=False))
    made = {}

    def release(version):
        if version not in made:
            debian, log = Debian(buildah, version), buildah.folder / f"{version}.log"
            buildah("copy", f"--contextdir={ROOT}", debian.container, ROOT, "/src")
            assert not (debian.root / "usr/bin/gcc").exists()
            with open(log, "w") as stderr:
                try:
                    with serving(*debian.inside(*CAPABILITIES), "/src/scripts/run", timeout=900,
                                 stderr=stderr) as client:
                        assert_scraped(client)
                finally:
                    print(log.read_text()[-5000:])
            made[version] = debian, log.read_text()
        return made[version]

    yield release
    buildah.remove()


def assert_scraped(client):
    with Prometheus(client.port) as prometheus:
        growing = "sum(rate(pmu_context_switches_total[1m])) > 0"
        wait_for(lambda: prometheus.query(growing), "a count that grows in Prometheus")
        assert [value for _, value in prometheus.query("up")] == [1]


def assert_names_a_line(debian, program):
    """The symbol helper's filter must suit the release's glibc and libdw, and read its DWARF."""
    shutil.copy(PROGRAMS / "phases.c", debian.root / "tmp")
    debian.run("cc -O1 -g -pthread -static /tmp/phases.c -o /tmp/phases")
    command = f"{program} --interval=1s --collector.hotspots"
    with serving(*debian.inside(*CAPABILITIES), command) as client:
        with running(debian.root / "tmp/phases", "10000") as workload:
            top = hottest(client, process=workload.pid, by="line")
            folded = route(process=workload.pid, format="folded")
            wait_for(lambda: ";main;half" in client.text(folded), "callers without frame pointers")
    assert top["function"] in ("half", "spin") and top["file"].endswith("phases.c")


@pytest.mark.parametrize("version", RELEASES)
def test_scripts_run_builds_without_a_warning_and_prometheus_scrapes_it(built, version):
    debian, log = built(version)
    assert f'VERSION_ID="{version}"' in debian.run("cat /etc/os-release")
    building = log[log.index("Building in"):log.index("listening on")]
    assert "warning:" not in building and "CMake Warning" not in building
    assert debian.run("cmake --build /src/build/run --parallel 2 2>&1 >/dev/null") == ""


@pytest.mark.parametrize("version", RELEASES)
def test_the_package_installs_and_names_a_hot_line(built, version):
    debian, _ = built(version)
    debian.install("file")
    debian.run("cd /src/build/run; cmake --build . --parallel 2; cpack -G DEB")
    debian.install("/src/build/run/pmu-exporter_*.deb")
    assert_names_a_line(debian, "pmu_exporter")


def test_the_program_built_on_the_oldest_release_serves_on_the_newest(built):
    (old, _), (new, _) = built(OLDEST), built(NEWEST)
    shutil.copy(old.root / "src/build/run/pmu_exporter", new.root / "tmp/old_exporter")
    with serving(*new.inside(*CAPABILITIES), "/tmp/old_exporter --interval=1s") as client:
        assert_scraped(client)

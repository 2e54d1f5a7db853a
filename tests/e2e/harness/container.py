"""Images and containers through buildah, with no engine and no registry."""

import fcntl
import json
import os
import shutil
import signal
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

from . import ROOT, cannot_run, free_port, wait_for
from .exporter import Client
from .system import output

BASE = "docker.io/library/debian:bookworm-slim"
RELEASES = {11: "bullseye", 12: "bookworm", 13: "trixie"}
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "pmu-image"
SLIM = [
    "force-unsafe-io", "path-exclude=/usr/share/doc/*", "path-include=/usr/share/doc/*/copyright",
    "path-exclude=/usr/share/locale/*", "path-exclude=/usr/share/man/*",
]
ENVIRONMENT = [
    "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "CMAKE_C_COMPILER_LAUNCHER=ccache", "CCACHE_DIR=/var/cache/ccache", "CCACHE_MAXSIZE=500M",
]


def base_archive(release="bookworm"):
    """A minimal Debian and ccache, from the mirror that apt uses here."""
    CACHE.mkdir(parents=True, exist_ok=True)
    archive, part = CACHE / f"{release}-ccache.tar", CACHE / f"{release}.part.tar"
    with open(CACHE / f"{release}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not archive.exists():
            mirrors = output("apt-get", "indextargets", "--format=$(REPO_URI)", "Label: Debian")
            if not mirrors:
                cannot_run("apt knows no mirror of Debian; try apt-get update")
            source = f"deb {mirrors.split()[0]} {release} main"
            options = ["--include=ccache", *(f"--dpkgopt={option}" for option in SLIM)]
            output("mmdebstrap", "--variant=apt", *options, release, part, source)
            part.rename(archive)
    return archive


def storage_driver(folder):
    """vfs copies every layer, but works where an overlay can't be mounted."""
    trial = ["buildah", f"--root={folder}/trial", f"--runroot={folder}/trial-run",
             "--storage-driver=overlay", "images"]
    return "vfs" if subprocess.run(trial, capture_output=True).returncode else "overlay"


class Buildah:
    """A store of images and containers in `folder`."""

    def __init__(self, folder):
        if os.geteuid() != 0 or not (shutil.which("buildah") and shutil.which("mmdebstrap")):
            cannot_run("building an image takes root, buildah and mmdebstrap")
        self.folder = folder
        self.command = ["buildah", f"--root={folder}/store", f"--runroot={folder}/run",
                        f"--storage-driver={storage_driver(folder)}"]

    def __call__(self, *args):
        return output(*self.command, *args)

    def add_base(self):
        """Store a minimal Debian 12 that stands in for BASE."""
        self("commit", "--quiet", "--rm", "--disable-compression", Debian(self, 12).container, BASE)

    def build_image(self, name, *options):
        self("bud", "--isolation=chroot", "--pull-never", "--format=docker", "-t", name, *options,
             *self.caches(12), ROOT)

    def caches(self, version):
        """Options that keep what apt downloads and what is compiled for the next run.

        ccache repeats a compiler's warnings. Each store has its own downloads, since test files
        run side by side and apt locks the folder.
        """
        folders = {"/var/cache/apt/archives": CACHE / "apt" / f"{version}-{self.folder.name}",
                   "/var/cache/ccache": CACHE / "ccache" / str(version)}
        for folder in folders.values():
            folder.mkdir(parents=True, exist_ok=True)
        return [f"--volume={folder}:{inside}" for inside, folder in folders.items()]

    def container(self, image):
        """Docker allows perf_event_open with CAP_PERFMON; buildah's own profile doesn't."""
        profile = json.loads(Path("/usr/share/containers/seccomp.json").read_text())
        for rule in profile["syscalls"]:
            rule["names"] = [name for name in rule["names"] if name != "perf_event_open"]
        profile["syscalls"].append({"names": ["perf_event_open"], "action": "SCMP_ACT_ALLOW"})
        file = self.folder / "seccomp.json"
        file.write_text(json.dumps(profile))
        return self("from", "--pull-never", f"--security-opt=seccomp={file}", image)

    def inside(self, container, *options):
        """The words to put before a command that is to run in the container."""
        return [*self.command, "run", "--isolation=chroot", *options, container, "--"]

    def remove(self):
        self("rm", "--all")
        self("rmi", "--all", "--force")


class Debian:
    """A container with a bare Debian."""

    def __init__(self, buildah, version):
        self.buildah, self.version = buildah, version
        self.container = buildah.container("scratch")
        buildah("add", "--quiet", self.container, base_archive(RELEASES[version]), "/")
        buildah("config", *(f"--env={setting}" for setting in ENVIRONMENT), self.container)
        self.root = Path(buildah("mount", self.container))

    def inside(self, *options):
        return self.buildah.inside(self.container, *self.buildah.caches(self.version), *options)

    def run(self, script):
        return output(*self.inside(), "sh", "-ec", script)

    def install(self, *packages):
        self.run(f"apt-get install -y -qq --no-install-recommends {' '.join(packages)}")


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def serving(*command, timeout=120, **popen_options):
    """Run the shell words that end `command`. buildah passes no signal on, so they say their id."""
    client = Client(free_port())
    *runner, program = command
    script = f"echo $$; exec {program} --web.listen-address=127.0.0.1:{client.port}"
    with subprocess.Popen([*runner, "sh", "-c", script], stdout=subprocess.PIPE,
                          **popen_options) as process:
        client.pid = int(process.stdout.readline())
        assert client.pid > 1, "chroot isolation shares the host's process ids"
        try:
            wait_for(lambda: process.poll() is not None or listens(client.port), program, timeout)
            assert process.poll() is None, f"{program} ended"
            wait_for(client.is_ready, "a first snapshot")
            yield client
        finally:
            if process.poll() is None:
                os.kill(client.pid, signal.SIGTERM)
    assert process.returncode == 0

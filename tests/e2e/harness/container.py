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

from . import cannot_run, free_port, wait_for
from .exporter import Client
from .system import output

BASE = "docker.io/library/debian:bookworm-slim"
RELEASES = {11: "bullseye", 12: "bookworm", 13: "trixie"}
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "pmu-image"
SLIM = [
    "force-unsafe-io", "path-exclude=/usr/share/doc/*", "path-include=/usr/share/doc/*/copyright",
    "path-exclude=/usr/share/locale/*", "path-exclude=/usr/share/man/*",
]
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def base_archive(release="bookworm"):
    """A minimal Debian, from the mirror that apt uses here."""
    CACHE.mkdir(parents=True, exist_ok=True)
    archive, part = CACHE / f"{release}.tar", CACHE / f"{release}.part.tar"
    with open(CACHE / f"{release}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not archive.exists():
            mirrors = output("apt-get", "indextargets", "--format=$(REPO_URI)", "Label: Debian")
            if not mirrors:
                cannot_run("apt knows no mirror of Debian; try apt-get update")
            source = f"deb {mirrors.split()[0]} {release} main"
            options = [f"--dpkgopt={option}" for option in SLIM]
            output("mmdebstrap", "--variant=apt", *options, release, part, source)
            part.rename(archive)
    return archive


class Buildah:
    """A store of images and containers in `folder`."""

    def __init__(self, folder):
        if os.geteuid() != 0 or not (shutil.which("buildah") and shutil.which("mmdebstrap")):
            cannot_run("building an image takes root, buildah and mmdebstrap")
        self.folder = folder
        store = [f"--root={folder}/store", f"--runroot={folder}/run", "--storage-driver=vfs"]
        self.command = ["buildah", *store]

    def __call__(self, *args):
        return output(*self.command, *args)

    def add_base(self):
        """Store a minimal Debian 12 that stands in for BASE."""
        self("commit", "--quiet", "--rm", "--disable-compression", Debian(self, 12).container, BASE)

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
    """A container with a bare Debian. The packages that apt downloads are kept for the next run."""

    def __init__(self, buildah, version):
        self.buildah, self.version = buildah, version
        self.container = buildah.container("scratch")
        buildah("add", "--quiet", self.container, base_archive(RELEASES[version]), "/")
        buildah("config", f"--env=PATH={PATH}", self.container)
        self.root = Path(buildah("mount", self.container))

    def inside(self, *options):
        # Test files run side by side, and apt locks the folder.
        downloads = CACHE / f"{RELEASES[self.version]}-{self.buildah.folder.name}"
        downloads.mkdir(exist_ok=True)
        volume = f"--volume={downloads}:/var/cache/apt/archives"
        return self.buildah.inside(self.container, volume, *options)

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

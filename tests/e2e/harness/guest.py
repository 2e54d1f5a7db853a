"""A guest of the lab or the chip. Its time passes only while it carries out a test's request."""

import json
import http.client
import io
import os
import re
import select
import shlex
import shutil
import subprocess
import tempfile
import threading
from pathlib import Path
from types import SimpleNamespace

from . import BINARY, ROOT, cannot_run
from .exporter import Client, Reply

LAB = ROOT / "tests/lab"
CHIP = ROOT / "tests/chip"
LAB_CANNOT_RUN = 77
# Of the host's time, in seconds. It ends a hang, and leaves room for the first build of QEMU.
PATIENCE = 1800


class Guest(Client):
    """For a `with` block. `folder` is the guest's working folder; it holds the binary and `files`.

    Leaving the block asserts that no event was opened that the machine file lacks.
    """

    def __init__(self, machine, *lab_options, files=()):
        super().__init__(9400)
        self.clock, self.lock = self, threading.Lock()
        self.uptime = self.unix_time = self.interval = 0
        self.scratch = tempfile.TemporaryDirectory(prefix="pmu-guest-")
        self.folder = Path(self.scratch.name)
        for file in (BINARY, *files):
            shutil.copy(file, self.folder)
        self.complaints = tempfile.TemporaryFile("w+")
        self.lab = subprocess.Popen(
            [self.launcher(), "--agent", "--timeout=86400", *lab_options, machine], cwd=self.folder,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self.complaints,
        )
        self.pid = None

    def launcher(self):
        return LAB / "lab"

    def __enter__(self):
        try:
            self.read_reply()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, failure, *_):
        try:
            if failure and self.pid:
                print(self.log)
            if not failure:
                assert not self.undescribed(), "events that the machine lacks"
        finally:
            self.close()

    def close(self):
        self.lab.communicate()  # QEMU ends with its input.
        self.complaints.close()
        self.scratch.cleanup()

    def read_reply(self):
        if not select.select([self.lab.stdout], [], [], PATIENCE)[0]:
            self.lab.terminate()
        if header := self.lab.stdout.readline().split():
            status, self.uptime, self.unix_time, length = map(float, header)
            return int(status), self.lab.stdout.read(int(length))
        status = self.lab.wait()
        self.complaints.seek(0)
        if status == LAB_CANNOT_RUN:
            cannot_run(self.complaints.read())
        raise AssertionError(f"the guest ended:\n{self.complaints.read()}")

    def ask_agent(self, request):
        """See tests/lab/agent.c."""
        with self.lock:
            self.lab.stdin.write(request.encode() + b"\0")
            self.lab.stdin.flush()
            return self.read_reply()

    def monotonic(self):
        return self.uptime

    def sleep(self, seconds):
        self.ask_agent(f"s{seconds}")

    def skip_to_snapshot_after(self, stamp):
        if 0 < (ahead := stamp + self.interval + 0.03 - self.unix_time) <= self.interval + 0.03:
            self.sleep(ahead)

    def get(self, path, headers=None, method="GET", timeout=None):
        fields = {"Host": "guest", **(headers or {}), "Connection": "close"}
        lines = [f"{method} {path} HTTP/1.1", *map(": ".join, fields.items()), "", ""]
        error, answer = self.ask_agent(f"h{self.port} " + "\r\n".join(lines))
        if error:
            raise OSError(error, os.strerror(error))
        connection = SimpleNamespace(makefile=lambda _: io.BytesIO(answer))
        reply = http.client.HTTPResponse(connection, method=method)
        reply.begin()
        return Reply(reply.status, reply.headers, reply.read())

    def attempt(self, script):
        """Run a shell script in the guest; return its status and output."""
        status, output = self.ask_agent(f"r{script}")
        return status, output.decode(errors="replace").strip()

    def run(self, script):
        status, output = self.attempt(script)
        assert status == 0, f"{script}: {output}"
        return output

    def spawn(self, script, log="/dev/null"):
        """Start a script in the background and return its process id."""
        return int(self.run(f"sh -c {shlex.quote(script)} >{log} 2>&1 & echo $!"))

    def end(self, pid):
        self.run(f"kill {pid}")
        self.wait_for(lambda: not self.is_alive(pid), f"the end of process {pid}", pause=0.05)

    def statuses(self, pid):
        """Of a process's threads, but those that end meanwhile."""
        return self.run(f"cat /proc/{pid}/task/*/status 2>/dev/null || test -d /proc/{pid}")

    def is_alive(self, pid):
        return not self.attempt(f"read -r _ _ state _ </proc/{pid}/stat && [ $state != Z ]")[0]

    def model(self, *commands):
        """Send commands such as "load 1 50 50" to the model PMU."""
        self.run(f"printf '%s\\n' {shlex.join(commands)} >/proc/model_pmu")

    def undescribed(self):
        """The events used so far that the machine file lacks."""
        return self.run("cat /proc/model_pmu").splitlines()

    def start(self, *flags, prefix=""):
        """Start the exporter in place of any earlier one, and wait until it is ready."""
        self.stop()
        command = shlex.join(["./pmu_exporter", f"--web.listen-address=:{self.port}", *flags])
        number, unit = re.findall(r"--interval=(\d+)(\w+)", f"--interval=5s {command}")[-1]
        self.interval = int(number) * {"ms": 0.001, "s": 1, "h": 3600}[unit]
        self.pid = self.spawn(f"exec {prefix} {command}", log="exporter.log")
        self.wait_for(lambda: self.is_ready() or self.assert_alive(), "a snapshot", pause=0.25)

    def stop(self):
        if self.pid:
            self.end(self.pid)
            self.run("rm exporter.log")  # Removed from outside, it can stay in the cache of 9p.
        self.pid, self.interval = None, 0

    def assert_alive(self):
        assert self.is_alive(self.pid), self.log

    @property
    def log(self):
        file = self.folder / "exporter.log"
        return file.read_text() if file.exists() else ""


class ChipGuest(Guest):
    """A guest in which Linux's own driver programs the model: see tests/chip/README.md."""

    def __init__(self, machine, *chip_options, kernel="6.1", files=()):
        super().__init__(machine, f"--kernel={kernel}", *chip_options, files=files)

    def launcher(self):
        return CHIP / "chip"

    def model(self, *commands):
        """Send commands such as "load 1 50 50", "halts" or "backed 5"; return what they print."""
        return self.run(" && ".join(f"chip {command}" for command in commands))

    def work(self, cpu):
        """Milliseconds of the compute and of the memory workload that a CPU has done."""
        return tuple(map(float, self.model(f"work {cpu}").split()))

    def accesses(self, cpu):
        """How often a CPU's PMU registers have been read or written."""
        return int(self.model(f"accesses {cpu}"))

    def undescribed(self):
        """This includes an event on a counter that its line in the machine file rules out."""
        return self.run("cat /lab/undescribed").splitlines()


ONCE = "taskset 1 ./pmu_exporter once --interval=2s 2>/dev/null"


def once(guest, flags=""):
    return json.loads(guest.run(f"{ONCE} --format=json {flags}"))

"""A guest of the lab or the chip that a test drives through a shell."""

import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from . import BINARY, ROOT, cannot_run, free_port, wait_for
from .exporter import Client

LAB = ROOT / "tests/lab"
CHIP = ROOT / "tests/chip"
LAB_CANNOT_RUN = 77
END = "@@end"


class Guest(Client):
    """For a `with` block. `folder` is the guest's working folder; it holds the binary and `files`.

    Leaving the block asserts that no event was opened that the machine file lacks.
    """

    def __init__(self, machine, *lab_options, files=()):
        super().__init__(free_port())
        self.scratch = tempfile.TemporaryDirectory(prefix="pmu-guest-")
        self.folder = Path(self.scratch.name)
        for file in (BINARY, *files):
            shutil.copy(file, self.folder)
        command = [*self.launcher(), "--stdin", "--timeout=900", f"--port={self.port}"]
        command += lab_options
        shell = f"echo {END} 0; cat | sh"
        self.lab = subprocess.Popen(
            [*command, machine, "sh", "-c", shell], cwd=self.folder, text=True, errors="replace",
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
        )
        self.pid = None

    def launcher(self):
        return [LAB / "lab"]

    def __enter__(self):
        self.read_answer()
        return self

    def __exit__(self, failure, *_):
        try:
            if failure and self.pid:
                print(self.log)
            if not failure:
                assert not self.undescribed(), "events that the machine lacks"
        finally:
            self.lab.terminate()
            self.lab.communicate()
            self.scratch.cleanup()

    def read_answer(self):
        output = ""
        for line in self.lab.stdout:
            if line.startswith(END):
                return int(line.split()[1]), output.strip()
            output += line
        if self.lab.wait() == LAB_CANNOT_RUN:
            cannot_run(output)
        raise AssertionError(f"the guest ended:\n{output}")

    def attempt(self, script):
        """Run a shell script in the guest; return its status and output."""
        report = f"printf '\\n{END} %d\\n' $?"
        self.lab.stdin.write(f"sh -c {shlex.quote(script)} </dev/null; {report}\n")
        self.lab.stdin.flush()
        return self.read_answer()

    def run(self, script):
        status, output = self.attempt(script)
        assert status == 0, f"{script}: {output}"
        return output

    def spawn(self, script, log="/dev/null"):
        """Start a script in the background and return its process id."""
        return int(self.run(f"sh -c {shlex.quote(script)} >{log} 2>&1 & echo $!"))

    def end(self, pid):
        alive = f"grep -qs '^State:.[^Z]' /proc/{pid}/status"
        self.run(f"kill {pid}; while {alive}; do sleep .1; done")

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
        self.pid = self.spawn(f"exec {prefix} {command}", log="exporter.log")
        wait_for(lambda: "listening on" in self.log or self.assert_alive(), "the exporter")
        wait_for(lambda: self.is_ready() or self.assert_alive(), "a first snapshot")

    def stop(self):
        if self.pid:
            self.end(self.pid)
            (self.folder / "exporter.log").unlink()
        self.pid = None

    def assert_alive(self):
        assert self.attempt(f"grep -q '^State:.[^Z]' /proc/{self.pid}/status")[0] == 0, self.log

    @property
    def log(self):
        file = self.folder / "exporter.log"
        return file.read_text() if file.exists() else ""


class ChipGuest(Guest):
    """A guest in which Linux's own driver programs the model: see tests/chip/README.md."""

    def __init__(self, machine, *chip_options, kernel="6.1", files=()):
        super().__init__(machine, f"--kernel={kernel}", *chip_options, files=files)

    def launcher(self):
        return [CHIP / "chip"]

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

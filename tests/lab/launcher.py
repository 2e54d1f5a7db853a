"""What the lab and the chip share: machine files, Debian's kernels, and running a QEMU guest."""

import argparse
import csv
import fcntl
import hashlib
import json
import lzma
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, NoReturn

LAB = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "pmu-lab"
PROGRAM = Path(sys.argv[0]).name
CANNOT_RUN = 77
TOOLS = ("apt-get", "busybox", "cc", "cpio", "dpkg-source", "make", "meson", "ninja", "zstd")
FIRMWARE = ("/usr/share/qemu", "/usr/share/seabios")
NEEDS = "needs x86-64 Debian 12 with the packages of: scripts/setup build test test-x86_64"
# An instruction takes 4 ns. A faster guest would cost the host more for each second that it spins.
VIRTUAL_TIME = ["-icount", "shift=2,sleep=off", "-rtc", "clock=vm"]
# Otherwise a request would reach the host's file system only after the guest had gone on.
VIRTUAL_TIME += ["-global", "virtio-9p-pci.ioeventfd=off"]
# A guest that was stopped to be saved shall run when it is loaded.
SAVED = ["-global", "migration.store-global-state=off"]
DIES_WITH_US = ["setpriv", "--pdeathsig", "KILL"]
# In load order. A kernel may have some of them built in.
MODULES = (
    "virtio_ring virtio virtio_pci_modern_dev virtio_pci_legacy_dev virtio_pci "
    "failover net_failover virtio_net netfs fscache 9pnet 9pnet_virtio 9p"
).split()
# Percent of each workload that CPU n runs; repeats from CPU 4 on.
DEFAULT_LOADS = [(100, 0), (0, 100), (75, 25), (25, 75)]


class Line(NamedTuple):
    """A line of a machine file. An event's `rates` are its counts in 1 ms of each workload."""

    verb: str
    args: list[str]
    comment: str
    rates: tuple[float, ...] = ()

    @property
    def key(self) -> str:
        """An event's config, with its offcore response register in the bits from 16 up."""
        config, _, response = self.args[0].partition(":")
        return hex(int(config, 0) | int(response or "0", 0) << 16)


@dataclass
class Machine:
    """`lines` are those that describe the PMUs."""

    name: str
    cpu: str = "max"
    sockets: int = 1
    cores: int = 2
    threads: int = 1
    lines: list[Line] = field(default_factory=list)

    @property
    def cpus(self) -> int:
        return self.sockets * self.cores * self.threads

    def set_topology(self, topology: str) -> None:
        shape = {key: int(n) for key, n in (part.split("=") for part in topology.split(","))}
        self.sockets, self.cores, self.threads = shape["sockets"], shape["cores"], shape["threads"]

    def default_loads(self) -> list[str]:
        return ["load {} {} {}".format(cpu, *DEFAULT_LOADS[cpu % 4]) for cpu in range(self.cpus)]


def fail(message: str, status: int = 2) -> NoReturn:
    print(f"{PROGRAM}: {message}", file=sys.stderr)
    sys.exit(status)


def check_tools() -> None:
    if not all(map(shutil.which, TOOLS)) or not all(Path(folder).exists() for folder in FIRMWARE):
        fail(NEEDS, CANNOT_RUN)


def read_table(path: Path) -> list[dict[str, str]]:
    lines = [line for line in path.read_text().splitlines() if line and line[0] != "#"]
    return list(csv.DictReader(lines, delimiter="\t"))


def machine_lines(path: Path) -> Iterator[Line]:
    for line in path.read_text().splitlines():
        text, _, comment = line.partition("#")
        words = text.split()
        if words[:1] == ["include"]:
            yield from machine_lines(LAB / "machines" / words[1])
        elif words:
            yield Line(words[0], words[1:], comment.strip())


def filtered(lines: list[Line], signals: list[str], are_listed_silent: bool) -> list[Line]:
    """As a hypervisor's filter does: the events still open, and count nothing."""
    known = {line.args[2] for line in lines if line.verb == "event"}
    if not known.issuperset(signals):
        fail(f"no event counts {', '.join(set(signals) - known)}")
    return [
        line._replace(rates=(0,) * len(line.rates))
        if line.verb == "event" and (line.args[2] in signals) == are_listed_silent
        else line
        for line in lines
    ]


def read_machine(path: Path, workloads: Path) -> Machine:
    table = read_table(workloads)
    signals = [{row["signal"]: float(row[name]) for row in table} for name in [*table[0]][1:]]
    machine = Machine(path.stem)
    for line in machine_lines(path):
        if line.verb == "cpu":
            machine.cpu = " ".join(line.args)
        elif line.verb == "topology":
            machine.set_topology(line.args[0])
        elif line.verb == "let":
            for known in signals:
                known[line.args[0]] = eval(" ".join(line.args[1:]), {"__builtins__": {}}, known)
        elif line.verb == "event":
            rates = tuple(known[line.args[2]] for known in signals)
            machine.lines.append(line._replace(rates=rates))
        elif line.verb in ("silent", "only"):
            machine.lines = filtered(machine.lines, line.args, line.verb == "silent")
        else:
            machine.lines.append(line)
    return machine


def make_parser(description: str, machines: Iterable[str]) -> argparse.ArgumentParser:
    names = ", ".join(sorted(machines))
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--topology", metavar="sockets=S,cores=C,threads=T")
    parser.add_argument("--memory-only-nodes", type=int, default=0, metavar="N")
    parser.add_argument("--workloads", type=Path, default=LAB / "workloads.tsv", metavar="FILE")
    clock = parser.add_mutually_exclusive_group()
    clock.add_argument("--port", type=int, help="forward this port, and follow the host's clock")
    clock.add_argument("--agent", action="store_true", help="run agent.c in place of a command")
    parser.add_argument("--reach", type=int, metavar="PORT",
                        help="with --port, show this port of the host's loopback at 10.0.2.100")
    parser.add_argument("--append", default="", metavar="TEXT", help="more kernel parameters")
    parser.add_argument("--timeout", type=int, default=300, metavar="SECONDS")
    parser.add_argument("machine", nargs="?", help=f"a machine file, or one of: {names}")
    parser.add_argument("command", nargs=argparse.REMAINDER, help="runs in the current folder")
    return parser


def chosen_machine(args: argparse.Namespace) -> Machine:
    known = LAB / "machines" / f"{args.machine}.machine"
    path = known if known.exists() else Path(args.machine or "")
    if not path.is_file() or not (args.command or args.agent):
        fail("name a machine and a command; --help lists the machines")
    machine = read_machine(path, args.workloads)
    if args.topology:
        machine.set_topology(args.topology)
    return machine


@contextmanager
def locked(cache: Path) -> Iterator[None]:
    cache.mkdir(parents=True, exist_ok=True)
    with open(cache / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def digest(files: Iterable[Path]) -> str:
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()[:12]


def write_whole(path: Path, content: bytes, mode: int = 0o644) -> None:
    """An interrupted build must not leave a file that looks finished."""
    part = path.with_name(f"{path.name}.part")
    part.write_bytes(content)
    part.chmod(mode)
    part.rename(path)


def decompress_kernel(image: bytes) -> bytes:
    """Emulated, the kernel would spend seconds decompressing itself at every boot."""
    # The boot protocol's setup_sects, payload_offset and payload_length. The payload ends with
    # four bytes that give its size.
    start = 512 * (image[0x1F1] + 1) + int.from_bytes(image[0x248:0x24C], "little")
    payload = image[start : start + int.from_bytes(image[0x24C:0x250], "little") - 4]
    if payload.startswith(b"\xfd7zXZ"):
        return lzma.decompress(payload)
    return subprocess.check_output(["zstd", "-dc"], input=payload)


def fetch_kernel(release: str) -> Path:
    """Return a folder with the `vmlinux` and the modules of one of Debian's kernels."""
    kernel, package = CACHE / release, f"linux-image-{release}"
    if (kernel / "vmlinux").exists():
        return kernel
    kernel.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        script = f"apt-get -qq download {package} 2>&1 && dpkg -x ./*.deb ."
        done = subprocess.run(script, shell=True, cwd=scratch, stdout=subprocess.PIPE, text=True)
        if done.returncode:
            fail(f"cannot download {package}; try apt-get update\n{done.stdout}")
        for file in Path(scratch).rglob("*.ko*"):
            name = file.name.split(".")[0]
            if name in MODULES:
                content = file.read_bytes()
                if file.suffix == ".xz":
                    content = lzma.decompress(content)
                (kernel / f"{name}.ko").write_bytes(content)
        image = Path(scratch, "boot", f"vmlinuz-{release}").read_bytes()
        write_whole(kernel / "vmlinux", decompress_kernel(image))
    return kernel


def pack_initramfs(kernel: Path, root: Path) -> bytes:
    """Add the first process and the kernel's modules to `root`, and return it as an archive."""
    (root / "modules").mkdir(exist_ok=True)
    for order, name in enumerate(MODULES):
        if (kernel / f"{name}.ko").exists():
            shutil.copy(kernel / f"{name}.ko", root / "modules" / f"{order:02}-{name}.ko")
    shutil.copy(str(shutil.which("busybox")), root / "busybox")
    shutil.copyfile(LAB / "guest-init", root / "init")
    (root / "init").chmod(0o755)
    for name in ("guest-run", "guest-systemd"):
        shutil.copyfile(LAB / name, root / name)
    subprocess.run(["cc", "-O", "-static", LAB / "agent.c", "-o", root / "agent"], check=True)
    return subprocess.check_output("find . | cpio -o -H newc --quiet", shell=True, cwd=root)


def build_guest(release: str, sources: Iterable[Path], add_files: Callable[[Path], None]) -> Path:
    """Return a folder with the kernel and its initramfs, building them on first use.

    `add_files` puts what it makes of `sources` into the initramfs's root folder.
    """
    shared = [Path(__file__), LAB / "agent.c", *sorted(LAB.glob("guest-*"))]
    guest = CACHE / f"{release}-{digest([*shared, *sources])}"
    with locked(CACHE):
        kernel = fetch_kernel(release)
        if not (guest / "initramfs").exists():
            guest.mkdir(exist_ok=True)
            (guest / "vmlinux").unlink(missing_ok=True)
            (guest / "vmlinux").symlink_to(kernel / "vmlinux")
            with tempfile.TemporaryDirectory() as scratch:
                root = Path(scratch, "root")
                root.mkdir()
                add_files(root)
                write_whole(guest / "initramfs", pack_initramfs(kernel, root))
    return guest


def build_qemu() -> Path:
    """Each version of the sources has its own binary, so that checkouts can share the cache."""
    sources = [*sorted(LAB.glob("../qemu/*")), *sorted(LAB.glob("../chip/model_chip.*"))]
    qemu = CACHE / f"qemu-{digest(sources)}"
    with locked(CACHE):
        if not qemu.exists():
            print(f"{PROGRAM}: building QEMU, which takes minutes the first time", file=sys.stderr)
            command = [LAB.parent / "qemu/build", CACHE / "qemu"]
            if subprocess.run(command, stdin=subprocess.DEVNULL, stdout=sys.stderr).returncode:
                fail("cannot build QEMU")
            write_whole(qemu, (CACHE / "qemu/qemu").read_bytes(), 0o755)
    return qemu


def numa_options(sockets: int, memory_only_nodes: int) -> list[str]:
    """One node per socket, then the nodes without CPUs."""
    nodes = sockets + memory_only_nodes
    options = ["-m", f"{1024 * nodes}M"]
    for node in range(nodes):
        options += ["-object", f"memory-backend-ram,id=m{node},size=1024M"]
        options += ["-numa", f"node,nodeid={node},memdev=m{node}"]
    for socket in range(sockets):
        options += ["-numa", f"cpu,node-id={socket},socket-id={socket}"]
    return options


def machine_options(args: argparse.Namespace, machine: Machine, guest: Path) -> list[str]:
    """All that a boot depends on."""
    options = [str(build_qemu()), "-M", "q35", "-nodefaults", "-display", "none", "-no-reboot"]
    for folder in FIRMWARE:
        options += ["-L", folder]
    # With a thread per CPU, QEMU 7.2 can hang when the kernel patches its own code, as it does
    # when a perf event is opened. Virtual time and the chip's model also rely on one thread.
    options += ["-accel", "tcg,thread=single", "-cpu", f"{machine.cpu},check=off"]
    topology = f"sockets={machine.sockets},cores={machine.cores},threads={machine.threads}"
    options += ["-smp", f"{machine.cpus},{topology}"]
    options += numa_options(machine.sockets, args.memory_only_nodes)
    options += ["-kernel", str(guest / "vmlinux"), "-initrd", str(guest / "initramfs")]
    boot = "console=ttyS0 quiet panic=-1 oops=panic mitigations=off cryptomgr.notests cpu0_hotplug"
    boot += " nosoftlockup no_timer_check tsc=reliable lpj=4000000"  # the host may be slow
    boot += " norandmaps"  # QEMU translates a program anew for each address.
    if args.port:
        forward = f"hostfwd=tcp:127.0.0.1:{args.port}-:{args.port}"
        if args.reach:
            relay = f"busybox nc 127.0.0.1 {args.reach}"
            forward += f",guestfwd=tcp:10.0.2.100:{args.reach}-cmd:{relay}"
        options += ["-netdev", f"user,id=net,restrict=on,{forward}"]
        options += ["-device", "virtio-net-pci,netdev=net,romfile="]
    else:
        options += VIRTUAL_TIME
        boot += " tsc_early_khz=1000000"
    return [*options, "-append", f"{boot} {args.append}"]


def host_options(lab: Path, output: str) -> list[str]:
    options = ["-serial", f"file:{lab}/console", "-serial", output]
    export, cwd = "local,security_model=none,multidevs=remap", os.getcwd().replace(",", ",,")
    shares = {"usr": "/usr,readonly=on", "etc": "/etc,readonly=on", "lab": lab, "cwd": cwd}
    for tag, path in shares.items():
        options += ["-virtfs", f"{export},mount_tag={tag},path={path}"]
    return options


def save_boot(command: list[str], file: Path) -> None:
    """Boot a guest up to where it would first see the host's files, and save it."""
    part = file.with_suffix(".part")
    events = [{"capability": "events", "state": True}]
    steps = [  # What QEMU says, and what it is then told, in its machine protocol.
        ('"QMP"', "qmp_capabilities", {}),
        ('"return"', "migrate-set-capabilities", {"capabilities": events}),
        ('"return"', "cont", {}),
        ('"STOP"', "migrate", {"uri": f"exec:zstd -1 >{shlex.quote(str(part))}"}),
        ('"completed"', "quit", {}),
    ]
    with subprocess.Popen(
        [*DIES_WITH_US, *command, "-S", "-qmp", "stdio"], cwd=file.parent, text=True,
        env=os.environ | {"STOP_WHEN_BOOTED": "1"}, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
    ) as qemu:
        assert qemu.stdin and qemu.stdout
        for cue, name, arguments in steps:
            if not any(cue in line for line in qemu.stdout):
                fail("the guest did not boot")
            request = json.dumps({"execute": name, "arguments": arguments})
            print(request, file=qemu.stdin, flush=True)
    part.rename(file)


def shared_boot(options: list[str], guest: Path, lab: Path) -> list[str]:
    """Options to start from a saved boot, which is made on first use."""
    folder = guest / hashlib.sha256(shlex.join(options).encode()).hexdigest()[:12]
    file = folder / "booted.zst"
    with locked(folder):
        if not file.exists():
            save_boot([*options, *host_options(lab, "null"), *SAVED], file)
    return [*SAVED, "-incoming", f"exec:zstd -dc {shlex.quote(str(file))}"]


def run_guest(
    args: argparse.Namespace, machine: Machine, guest: Path, files: dict[str, str]
) -> int:
    """Run the command in the guest, and return its exit status.

    `files` are put in the guest's /lab, which is also QEMU's working folder.
    """
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    files = files | {
        "command": "/agent\n" if args.agent else shlex.join(args.command) + "\n",
        "cwd": os.getcwd(),
        # Virtual time may fall behind, and a file from the future looks newer than its process.
        "date": str(int(time.time()) + (0 if args.port else 86400)),
        "console": "",
        "undescribed": "",
    }
    with tempfile.TemporaryDirectory() as scratch:
        lab = Path(scratch)
        for name, text in files.items():
            (lab / name).write_text(text)
        options = machine_options(args, machine, guest)
        if not args.port and "chip" not in files:  # The chip's registers are not saved.
            options += shared_boot(options, guest, lab)
        command = [*DIES_WITH_US, *options, *host_options(lab, "null" if args.agent else "stdio")]
        stdin = None if args.agent else subprocess.DEVNULL
        try:
            subprocess.run(command, cwd=lab, stdin=stdin, timeout=args.timeout)
        except subprocess.TimeoutExpired:
            fail(f"no end after {args.timeout} s\n" + (lab / "console").read_text()[-4000:], 124)
        if not (lab / "status").exists():
            fail("the guest did not finish\n" + (lab / "console").read_text()[-4000:])
        for line in (lab / "undescribed").read_text().splitlines():
            print(f"{PROGRAM}: used, but not in the machine file: {line}", file=sys.stderr)
        return int((lab / "status").read_text())

"""Builds for arm64, and runs scripts in the Arm guest."""

import fcntl
import os
import re
import subprocess
from collections import namedtuple

from harness import BUILD, ROOT, cannot_run
from harness.guest import LAB, LAB_CANNOT_RUN

CROSS = BUILD.parent / "arm64"
GET = "wget -q -O - http://127.0.0.1:10586"

Step = namedtuple("Step", "status text")


def run(*command):
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode == LAB_CANNOT_RUN:
        cannot_run(done.stdout)
    assert done.returncode == 0, done.stdout
    return done.stdout


def ask_guest(*flags):
    return run(LAB / "arm-guest", *flags).splitlines()[-1]


def cross_build():
    """Builds the project in CROSS. Another file's tests may be at it too."""
    sysroot = ask_guest("--sysroot")
    stamp = CROSS / "sysroot"
    with open(BUILD.parent / "arm64.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        fresh = [] if stamp.exists() and stamp.read_text() == sysroot else ["--fresh"]
        options = ["-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_C_FLAGS_RELEASE=-O2 -Werror", *fresh,
                   f"-DCMAKE_PROJECT_INCLUDE={ROOT}/tests/ccache.cmake"]
        run("cmake", "-S", ROOT, "-B", CROSS, "--toolchain", LAB / "arm64.cmake", *options)
        stamp.write_text(sysroot)
        run("cmake", "--build", CROSS, "--parallel", str(os.cpu_count()))
    return CROSS / "pmu_exporter"


def cross_compile(target, *arguments):
    sysroot = (CROSS / "sysroot").read_text()
    run("aarch64-linux-gnu-gcc", f"--sysroot={sysroot}", *arguments, "-o", target)
    return target


def run_steps(folder, steps, files):
    """What each step gave, all in one boot."""
    lines = ['as_nobody() { su -c "$*" nobody; }', "chmod -R a+rx /job"]
    lines += [f'({step}) 2>&1; echo "@@step {name} $?"' for name, step in steps.items()]
    (folder / "script").write_text("\n".join(lines) + "\n")
    output = run(LAB / "arm-guest", folder / "script", *files)
    found = re.findall(r"(.*?)@@step (\w+) (\d+)\n", output, re.S)
    return {name: Step(int(status), text) for text, name, status in found}


def text_of(step):
    assert step.status == 0, step.text
    return step.text

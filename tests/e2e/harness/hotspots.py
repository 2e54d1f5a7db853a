"""Workloads for the hotspots collector, and its answers."""

import subprocess
from contextlib import contextmanager
from urllib.parse import urlencode

from . import ROOT, wait_for

PROGRAMS = ROOT / "tests/e2e/programs"


def build(source, target, *flags, compiler=None):
    """Compile one of the programs, with debug information and frame pointers."""
    compiler = compiler or ("c++" if source.endswith(".cpp") else "cc")
    command = [compiler, "-O1", "-g", "-fno-omit-frame-pointer", "-pthread", *flags]
    subprocess.run([*command, source, "-o", target], cwd=PROGRAMS, check=True)
    return target


@contextmanager
def running(*command):
    process = subprocess.Popen(command)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def route(**parameters):
    return "/api/v1/hotspots?" + urlencode(parameters, doseq=True)


def profile(client, least=20, **parameters):
    """The answer, once it rests on at least that many samples."""

    def attempt():
        answer = client.json(route(seconds=300, **parameters))
        return answer["samples"] >= least and answer

    return wait_for(attempt, f"samples for {parameters}", pause=0.3)


def hottest(client, **parameters):
    return profile(client, **parameters)["hotspots"][0]

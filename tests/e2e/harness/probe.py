"""What the probe's examples print."""

import re
import subprocess
from collections import namedtuple

from . import ROOT

PROGRAMS = ROOT / "tests/probe"

Pass = namedtuple("Pass", "misses steps")
BranchPattern = namedtuple("BranchPattern", "empty random passes")
Sum = namedtuple("Sum", "hits misses rate tlb_misses")


def compile_fortran(folder, *arguments):
    """To the oldest standard that the module promises, and without a warning."""
    strict = ["-std=f2003", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    subprocess.run(["gfortran", "-O2", *strict, *arguments], cwd=folder, check=True)


def read_branch_pattern(text):
    empty, random = (
        float(re.search(rf"^{control}: +(\S+) misses a step", text, re.M)[1])
        for control in ("empty block", "random branch")
    )
    lines = re.findall(r"^pass +\d+: +(\d+) misses(?:, at steps (.*))?$", text, re.M)
    assert len(lines) == 10, text
    return BranchPattern(empty, random, [Pass(int(n), steps.split()) for n, steps in lines])


def read_matrix_add(text):
    """The sum by rows, then by columns. The rate stays text."""
    rows = r"L1 hits +(\d+).*\s+L1 misses +(\d+).*\s+L1 hit rate +(\S+)%\s+TLB misses +(\d+)"
    found = [re.search(rf"By {order}:\s+{rows}", text) for order in ("rows", "columns")]
    assert all(found), text
    return [Sum(int(each[1]), int(each[2]), each[3], int(each[4])) for each in found]

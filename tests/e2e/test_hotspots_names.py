"""Names for code of each kind, and the reason where there is none."""

import re
import subprocess

import pytest
from harness import wait_for
from harness.hotspots import (FOREVER, PROGRAMS, build, exporter, hottest, lines_with, profile,
                              running, sh)

__all__ = ["exporter"]


def notes_on(program, answer):
    return " ".join(note for note in answer["notes"] if note.startswith(str(program)))


def test_minidebuginfo(exporter, tmp_path):
    program = build("phases.c", tmp_path / "mini")
    sh("""objcopy --only-keep-debug mini debug; objcopy -S --keep-symbol=half debug symbols
          xz symbols; strip mini; objcopy --add-section .gnu_debugdata=symbols.xz mini""", tmp_path)
    with running(program, FOREVER) as mini:
        assert hottest(exporter, process=mini.pid)["function"] == "half"


def test_a_symbol_without_a_size_does_not_claim_the_code_after_it(exporter, tmp_path):
    program = build("unsized.c", tmp_path / "unsized", "-fno-toplevel-reorder")
    sh("strip --keep-symbol=marker --keep-symbol=main unsized", tmp_path)
    with running(program) as unsized:
        answer = profile(exporter, process=unsized.pid)
    assert answer["hotspots"][0]["function"].startswith("unsized+0x")
    assert "no symbol with a size" in notes_on(program, answer)


@pytest.mark.parametrize("flags", ["-Wl,-z,lazy", "-Wl,-z,now,-z,ibtplt"])
def test_a_stub_in_the_linkage_table_has_the_name_that_objdump_gives(exporter, tmp_path, flags):
    program = build("stubs.c", tmp_path / "stubs", "-fno-builtin", "-s", flags)
    listing = subprocess.check_output(["objdump", "-d", program], text=True)
    stub = int(re.search(r"(\w+) <labs@plt>:", listing)[1], 16)
    with running(program) as stubs:

        def in_stub():
            rows = profile(exporter, process=stubs.pid, by="address", limit=1000)["hotspots"]
            own = [row for row in rows if row["module"] == str(program)]
            return {row["function"] for row in own if 0 <= int(row["address"], 16) - stub < 16}

        assert wait_for(in_stub, "a sample in the stub") == {"labs@plt"}


def test_long_names_keep_their_method_and_their_own_rows(exporter, tmp_path):
    def methods(names):
        return {match[1] for name in names if (match := re.fullmatch(r"Table<.*>::(\w+)\(\) #\w+", name))}

    def has_both(metrics):
        series = metrics.select("pmu_hotspot_ratio", process="long_names")
        return methods(labels["function"] for labels, _ in series) == {"insert", "erase"}

    with running(build("long_names.cpp", tmp_path / "long_names")) as program:
        rows = profile(exporter, least=60, process=program.pid)["hotspots"]
        assert methods(row["function"] for row in rows) == {"insert", "erase"}
        exporter.metrics_when(has_both, "a gauge for each method")


@pytest.mark.parametrize("change, view, cause", [
    ("strip app", "function", "it is stripped.*-dbgsym"),
    ("strip -g app", "line", "no debug information.*-g"),
    ("objcopy --compress-debug-sections=zstd app", "line", "compressed with zstd"),
    ("strip app; objcopy --add-gnu-debuglink=other app", "function", "from another build"),
])
def test_a_note_gives_the_cause_of_a_missing_name_or_line(exporter, tmp_path, change, view, cause):
    program = build("phases.c", tmp_path / "app")
    build("phases.c", tmp_path / "other", "-Dhalf=impostor")
    sh(change, tmp_path)
    with running(program, FOREVER) as app:
        answer = profile(exporter, process=app.pid, by=view)
    if not ("zstd" in change and "line" in answer["hotspots"][0]):  # A newer libdw reads it.
        assert re.search(cause, notes_on(program, answer))


@pytest.mark.variant
@pytest.mark.parametrize("mode", ["exe", "pie"])
@pytest.mark.parametrize("linker", ["internal", "external"])
def test_stripped_go(exporter, tmp_path, mode, linker):
    flags = f"-buildmode={mode} -ldflags='-s -w -linkmode={linker}'"
    sh(f"GOPROXY=off go build {flags} -o spin {PROGRAMS}/spin.go", tmp_path)
    with running(tmp_path / "spin") as spin:
        assert hottest(exporter, process=spin.pid)["function"] == "main.hotSpin"
        top = hottest(exporter, process=spin.pid, by="line")
    assert (top["file"], [top["line"]]) == (f"{PROGRAMS}/spin.go", lines_with("spin.go", "+= i"))


@pytest.mark.variant
@pytest.mark.parametrize("flags", ["", "-Csymbol-mangling-version=v0"])
def test_rust(exporter, tmp_path, flags):
    sh(f"rustc -O {flags} {PROGRAMS}/spin.rs", tmp_path)
    with running(tmp_path / "spin") as spin:
        name = hottest(exporter, process=spin.pid)["function"]
    assert re.fullmatch(r"<spin::Job<(T|u8)> as spin::Work>::hot_spin", name)

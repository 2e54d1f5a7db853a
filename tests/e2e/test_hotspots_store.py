"""Profiles by their time: the store, comparisons and the timeline."""

import os
import re
import shutil
import subprocess
import time
from datetime import datetime, timezone

import pytest

from harness import ROOT, cannot_run, wait_for
from harness.date import Date
from harness.exporter import Exporter, run
from harness.hotspots import (FLAGS, FOREVER, build, catch_up, catch_up_with_stacks, lines_with,
                              route, run_for, sampled)

SAMPLE = ROOT / "tests/released/store-1/store"


@pytest.fixture(autouse=True)
def root():
    if os.geteuid() != 0:
        cannot_run("sampling every process takes root")


@pytest.fixture
def date(tmp_path):
    return Date(tmp_path)


def ask(exporter, start, end, **parameters):
    return exporter.json(route(**{"from": start, "until": end}, **parameters))


def timeline(exporter, **parameters):
    return exporter.json(route(**parameters).replace("?", "/timeline?"))


@pytest.mark.slow
def test_a_deleted_programs_line_is_found_by_its_time_after_a_kill(tmp_path, date):
    store = tmp_path / "store"
    program = build("calls.c", tmp_path / "gone")
    flags = *FLAGS, f"--hotspots.store={store}"
    with pytest.raises(AssertionError), Exporter(*flags, env=date.env) as first:
        began = time.time()
        pid, least, most = run_for(first, 1, program, FOREVER)
        program.unlink()
        minute = date.end_minute()
        began += date.shift
        name = time.strftime("time-*%H%M*", time.gmtime(minute - 1))
        wait_for(lambda: any(store.glob(name)), "the minute's file")
        first.process.kill()
    assert first.process.returncode == -9
    assert {path.stat().st_mode & 0o77 for path in (store, *store.iterdir())} == {0}

    with Exporter(*flags, env=date.env) as second:
        start = datetime.fromtimestamp(began, timezone.utc).isoformat()
        answer = ask(second, start, minute * 1000, by="line", process=pid)
        assert least <= answer["weight"] <= most
        top = answer["hotspots"][0]
        assert (top["process"], top["function"], top["file"]) == ("gone", "leaf", "calls.c")
        assert top["line"] in lines_with("calls.c", "i < rounds", "sink + 1")
        assert ask(second, began - 100, began - 2, process=pid)["samples"] == 0
        assert ";main;" in second.text(route(**{"from": start}, process=pid, format="folded"))
        (series,) = timeline(second, **{"from": start}, process="gone")["series"]
        assert sum(series["weights"]) == pytest.approx(answer["weight"], abs=30)


@pytest.mark.slow
def test_a_stop_loses_nothing_and_a_range_has_only_its_own_seconds(tmp_path):
    flags = *FLAGS, f"--hotspots.store={tmp_path}/store"
    program = build("calls.c", tmp_path / "kept")  # Other tests run a "calls" meanwhile.
    with Exporter(*flags) as first:
        times = [time.time()]
        pids = [sampled(first, program, FOREVER)]
        time.sleep(1 - time.time() % 1)
        times.append(int(time.time()))
        pids.append(sampled(first, program, FOREVER))
        catch_up(first)
        times.append(time.time())
        before = ask(first, times[0], times[2], by="line", process="kept")["hotspots"]
    with Exporter(*flags) as second:
        second.next_metrics(4)  # By then it has looked for files to delete.
        assert ask(second, times[0], times[2], by="line", process="kept")["hotspots"] == before
        found = [[ask(second, *span, process=pid)["samples"] >= 1 for pid in pids]
                 for span in zip(times, times[1:])]
        assert found == [[True, False], [False, True]]
        answer = ask(second, times[0] - 3600, times[0] - 60)
        assert answer["recorded_seconds"] == 0 and "the oldest profile is of" in answer["notes"][0]


def test_a_clock_that_steps_back_loses_no_recent_sample(tmp_path, date):
    date.step(7200)
    program = build("calls.c", tmp_path / "calls")
    with Exporter(*FLAGS, env=date.env) as exporter:
        pid = sampled(exporter, program, FOREVER)
        date.step(-3600)
        wait_for(lambda: "the clock has stepped by -3600 s" in exporter.log, "the log")
        answer = exporter.json(route(process=pid, seconds=300))
        assert answer["samples"] >= 10 and abs(answer["until"] - date.now()) < 60
        notes = ask(exporter, date.now() - 3600, date.now())["notes"]
        assert "give --hotspots.store" in notes[0]


@pytest.mark.slow
def test_a_second_exporter_serves_from_memory_and_takes_the_folder_over(tmp_path):
    flags = *FLAGS, f"--hotspots.store={tmp_path}/store"
    program = build("calls.c", tmp_path / "calls")
    with Exporter(*flags) as first, Exporter(*flags) as second:
        pid = sampled(second, program, FOREVER)
        catch_up(first)
        samples = first.json(route(process=pid, seconds=300))["samples"]
        assert "another exporter stores profiles in" in second.log
        time.sleep(1)  # The second in which it takes over is in both.
        first.process.terminate()
        wait_for(lambda: "profiles are stored in" in second.log, "the log")
        catch_up(second)
        assert second.json(route(process=pid, seconds=300))["samples"] == samples


@pytest.mark.slow
@pytest.mark.variant
def test_a_minute_that_met_a_full_disk_is_stored_once_there_is_room(tmp_path, date):
    mount = f'mount -t tmpfs -o size=256k tmpfs {tmp_path}/disk; ' \
            f'head -c 256k /dev/zero >{tmp_path}/disk/ballast; exec "$0" "$@"'
    (tmp_path / "disk").mkdir()
    with Exporter(*FLAGS, f"--hotspots.store={tmp_path}/disk/store", env=date.env,
                  prefix=["unshare", "--mount", "sh", "-c", mount]) as exporter:
        disk = type(tmp_path)(f"/proc/{exporter.process.pid}/root{tmp_path}/disk")
        catch_up(exporter)
        date.end_minute()
        wait_for(lambda: "No space left on device (make room" in exporter.log, "the log")
        catch_up(exporter)
        (disk / "ballast").unlink()
        wait_for(lambda: any(disk.glob("store/time-*")), "the file", timeout=40)
        assert exporter.log.count("No space left") == 1


def test_a_folder_that_can_never_work_is_refused_with_its_remedy(tmp_path):
    (tmp_path / "file").touch()
    done = run(*FLAGS, "--web.listen-address=127.0.0.1:0", f"--hotspots.store={tmp_path}/file")
    assert done.returncode != 0
    assert "Not a directory" in done.stderr and "must be a folder" in done.stderr


@pytest.fixture
def released(tmp_path):
    """An exporter on a copy of the sample."""
    store = shutil.copytree(SAMPLE, tmp_path / "store")
    with Exporter(*FLAGS, f"--hotspots.store={store}", "--hotspots.retention=876000h") as exporter:
        yield exporter


def stored_range(event):
    (name,) = SAMPLE.glob(f"{event}-*.pb.gz")
    stamp, seconds = re.fullmatch(r"\w+-(\w+)-(\d+)s.pb.gz", name.name).groups()
    start = datetime.strptime(stamp, "%Y%m%dT%H%M%S%z").timestamp()
    return name, int(start), int(start) + int(seconds)


@pytest.mark.parametrize("event", ["time", "off_cpu"])
def test_the_store_of_the_release_opens_whole(released, event):
    _, start, end = stored_range(event)
    for by in "address", "thread", "cgroup":
        query = route(**{"from": start, "until": end}, event=event, by=by, format="folded")
        assert released.text(query) == (SAMPLE.parent / f"{event}-{by}.folded").read_text()
    assert "passed over" not in released.log


@pytest.mark.variant
def test_go_tool_pprof_opens_a_stored_file_and_agrees_with_the_json(released, tmp_path):
    file, start, end = stored_range("time")

    def top(*flags):
        command = ["go", "tool", "pprof", "-top", "-noinlines", "-unit=ms", "-nodefraction=0",
                   "-tagfocus=process=^calls$", *flags, file]
        table = subprocess.check_output(command, text=True)
        rows = re.findall(r"^ *([\d.]+)(?:ms)? +\S+% +\S+% +([\d.]+)ms +\S+% +(\S+)$", table, re.M)
        return {name: (float(flat), float(total)) for flat, total, name in rows}

    answer = ask(released, start, end, process="calls")
    own = top("-sample_index=self")
    assert answer["hotspots"][0]["function"] == "leaf"
    for row in answer["hotspots"]:
        assert own[row["function"]][0] == pytest.approx(row["weight"], abs=1)
    callers = ask(released, start, end, process="calls", function="leaf")["callers"]
    assert len(callers) >= 2
    for row in callers:
        assert top()[row["function"]][1] == pytest.approx(row["weight"], abs=1)


@pytest.mark.slow
def test_a_wait_is_the_programs_own_and_a_shorter_one_is_told(tmp_path):
    program = build("guarded.cpp", tmp_path / "guarded", "-O0")
    with Exporter(*FLAGS, "--hotspots.off-cpu", "--hotspots.unwind-rate=2000") as exporter:
        times, waited = [], []
        for milliseconds in "900", "300":
            time.sleep(1 - time.time() % 1)
            times.append(int(time.time()))
            waited.append(float(subprocess.check_output([program, milliseconds])))
            catch_up_with_stacks(exporter, "off_cpu")
        for by in "function", "line":
            answer = ask(exporter, times[1], time.time(), base_from=times[0], base_until=times[1],
                         event="off_cpu", process="guarded", measure="total", by=by)
            rows = {row["function"]: row for row in answer["hotspots"] if row["wait"] == "lock"}
            assert set(rows) <= {"deposit()", "withdraw()", "main"}
            if answer["lost_samples"] or "switches went unrecorded" in " ".join(answer["notes"]):
                continue  # Other programs have used up the budget, and the reply says so.
            assert {"deposit()", "withdraw()"} <= set(rows)
            assert rows["deposit()"]["change"] == pytest.approx(waited[1] / waited[0] - 1, abs=0.1)
            assert by == "function" or rows["deposit()"]["file"] == "guarded.cpp"

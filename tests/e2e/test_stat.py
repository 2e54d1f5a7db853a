"""`stat` on this machine's kernel: what it passes on, and what it counts without a PMU."""

import json
import resource
import signal
import subprocess
import sys

import pytest
from harness import BINARY, free_port, wait_for
from harness.exporter import Client
from harness.hotspots import build, lines_with

PAGE = resource.getpagesize()


def stat(*words, **options):
    return subprocess.run([BINARY, "stat", *words], capture_output=True, text=True, **options)


def report(*words, **options):
    done = stat("--format=json", *words, **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stderr)


def touching(pages):
    return [sys.executable, "-Sc", f"import mmap; m = mmap.mmap(-1, {pages + 1} * {PAGE})\n"
            f"m.madvise(mmap.MADV_NOHUGEPAGE)\nfor i in range({pages}): m[i * {PAGE}] = 1"]


def faults(found):
    return found["counters"]["page_faults"]["minor"]


@pytest.fixture(scope="module")
def phases(tmp_path_factory):
    return build("phases.c", tmp_path_factory.mktemp("stat") / "phases")


def test_input_output_and_status_are_the_commands():
    done = stat("--", "sh", "-c", "cat; echo $1 >&2; exit 7", "sh", "--help", input="in")
    assert (done.returncode, done.stdout) == (7, "in")
    assert done.stderr.startswith("--help\n") and "elapsed_seconds" in done.stderr
    assert "failed with status 7" in done.stderr


def test_the_command_runs_as_it_would_alone():
    script = ("grep -E '^(SigBlk|SigIgn|Cap|NoNewPrivs|Cpus_allowed:)' /proc/self/status; "
              "ls /proc/self/fd; ulimit -n; env")
    alone = subprocess.check_output(["sh", "-c", script], text=True)
    assert stat("--collector.hotspots", "sh", "-c", script).stdout == alone


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGALRM])
def test_a_signal_reaches_the_command_whose_death_is_ours(number, tmp_path):
    script = f"touch {tmp_path}/began; exec sleep 100"
    process = subprocess.Popen([BINARY, "stat", "--repeat=5", "sh", "-c", script], text=True,
                               stderr=subprocess.PIPE,
                               preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    wait_for((tmp_path / "began").exists, "the command")
    process.send_signal(number)
    assert "elapsed_seconds" in process.communicate()[1] and process.returncode == -number


def test_a_command_may_handle_the_signal():
    script = "trap 'exit 3' TERM; echo; while :; do sleep 0.05; done"
    process = subprocess.Popen([BINARY, "stat", "sh", "-c", script], stdout=subprocess.PIPE)
    process.stdout.readline()
    process.terminate()
    assert process.wait() == 3


def test_an_ignored_hangup_does_not_end_the_repeats():
    done = subprocess.run(["nohup", BINARY, "stat", "--format=json", "--repeat=3", "sh", "-c",
                           "kill -HUP $PPID; sleep 0.1"],
                          stdin=subprocess.DEVNULL, capture_output=True)
    assert json.loads(done.stderr)["runs"] == 3


def test_a_report_to_standard_output_follows_the_commands(tmp_path):
    (log := tmp_path / "log").write_text("old\n")
    with log.open("a") as file:
        subprocess.run([BINARY, "stat", "--output=/dev/stdout", "echo", "new"], stdout=file)
    assert log.read_text().startswith("old\nnew\n") and "elapsed_seconds" in log.read_text()


def test_it_counts_children_and_nothing_else():
    with subprocess.Popen(touching(50000)):
        few, many = (report("sh", "-c", '"$@"; "$@"', "sh", *touching(n)) for n in (0, 4000))
    assert faults(many) - faults(few) == pytest.approx(8000, abs=100)


def test_repeats_give_the_mean_and_end_at_a_failure(tmp_path):
    script = "echo >>runs; n=$(wc -l <runs); [ $n -lt 4 ] || exit 9; sleep 0.$n"
    done = stat("--format=json", "--repeat=9", "sh", "-c", script, cwd=tmp_path)
    found = json.loads(done.stderr)
    assert (done.returncode, found["exit_status"], found["runs"]) == (9, 9, 3)
    assert found["elapsed_seconds"] >= 0.2 and found["errors"]["elapsed_seconds"] > 0


def test_before_and_after_with_functions_and_lines(phases, tmp_path):
    file = tmp_path / "before.json"
    done = stat("--collector.hotspots", "--format=json", f"--output={file}", phases, "1")
    assert done.stderr == ""
    before = json.loads(file.read_text())
    shares = {row["function"]: row["ratio"] for row in before["functions"]["hotspots"]}
    assert shares["half"] == pytest.approx(0.5, abs=0.1)
    assert before["lines"]["hotspots"][0]["line"] in lines_with("phases.c", "for (")
    assert before["cpu_seconds"] == pytest.approx(1, rel=0.2)

    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    table = stat("--collector.hotspots", f"--baseline={file}", phases, "0.25").stderr
    changes = {line.split()[-1]: line.split()[-2] for line in table.splitlines() if "%" in line}
    assert [float(changes[name][:-1]) for name in ("cpu_seconds", "half")] == pytest.approx(
        [-75, -75], abs=10)
    assert report(f"--baseline={file}", "true")["baseline"]["cpu_seconds"] == before["cpu_seconds"]


def test_a_commands_words_stay_text():
    assert "\x1b" not in stat("true", "\x1b[2J").stderr
    assert report("true", '"\x1b')["command"] == ["true", '"\x1b']


@pytest.mark.parametrize("words, status, says", [
    ([], 2, "needs a command"),
    (["--", "no-such-program"], 127, "cannot run no-such-program"),
    (["/etc/passwd"], 126, "Permission denied"),
    (["--collector.energy", "echo"], 2, "measures the machine"),
    (["--cpus=0", "echo"], 2, "taskset"),
    (["--format=prometheus", "echo"], 2, "use table or json"),
    (["--baseline=/etc/passwd", "echo"], 2, "no JSON report of stat"),
    (["--output=/no/such/folder", "echo"], 2, "--output="),
    (["--output=/dev/full", "true"], 1, "cannot write the report"),
    (["--event=x=no_such_pmu/event=1/", "echo"], 2, "--event=x="),
])
def test_what_is_wrong_is_named_before_the_command_runs(words, status, says):
    done = stat(*words)
    assert (done.returncode, done.stdout) == (status, "") and says in done.stderr


def test_a_command_that_does_not_start_leaves_the_earlier_report(tmp_path):
    (tmp_path / "report").write_text("earlier")
    assert stat(f"--output={tmp_path}/report", "no-such-program").returncode == 127
    assert (tmp_path / "report").read_text() == "earlier"


def test_check_gives_the_status_as_json():
    found = json.loads(subprocess.check_output([BINARY, "check", "--format=json"]))
    assert found["collectors"]["software"]["state"] == "up" and found["models"]


def test_once_feeds_the_textfile_collector_without_a_clash(tmp_path):
    once = [BINARY, "once", "--interval=100ms", "--format=prometheus"]
    (tmp_path / "pmu.prom").write_bytes(subprocess.check_output(once))
    client = Client(free_port())
    command = ["prometheus-node-exporter", f"--web.listen-address=127.0.0.1:{client.port}",
               "--collector.disable-defaults", "--collector.textfile",
               f"--collector.textfile.directory={tmp_path}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            while "Listening on" not in (line := process.stderr.readline()):
                assert line
            text = client.text("/metrics")
        finally:
            process.kill()
        assert "level=error" not in process.stderr.read()
    assert "node_textfile_scrape_error 0" in text and "pmu_context_switches_total{" in text

"""Load latency from SPE, in the Arm guest, where a stand-in writes to the kernel's AUX rings."""

import json
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from harness import BUILD, ROOT
from harness.arm import GET, ask_guest, cross_build, cross_compile, run, run_steps, text_of
from harness.hotspots import lines_with
from harness.metrics import Metrics

pytestmark = pytest.mark.slow

# The stand-in's retired loads: their source, the bucket of their cycles, and their share.
LOADS = {("l1d", "4"): 0.40, ("l2", "16"): 0.20, ("l3", "128"): 0.15, ("local_cache", "64"): 0.05,
         ("local_dram", "512"): 0.15, ("local_dram", "+Inf"): 0.05}
# It has 3 operations a nanosecond, of which 3 in 10 are loads, of which 9 in 10 retire.
LOADS_A_SECOND = 3e9 * 0.3 * 0.9
SWITCHES = "/sys/module/model_spe/parameters"
COLLECTORS = "--collector.disable-defaults --collector.core --collector.latency"
SCRAPE = f"{GET}/metrics"


def start(flags):
    return f"""
        ./pmu_exporter {COLLECTORS} --interval=1s --latency.rate=1000 {flags} 2>/tmp/log &
        echo $! >/tmp/pid
        for i in $(seq 30); do sleep 1; {SCRAPE} >/dev/null && exit; done; cat /tmp/log; false"""


def busy(seconds, command="./calls"):
    """CPU 1 works, and a snapshot follows."""
    return f"""
        taskset -c 1 {command} &
        sleep {seconds}; kill $!; wait $! 2>/dev/null; sleep 2"""


def send(signal):
    return f"kill -{signal} $(cat /tmp/pid)"


def ask(query, route="hotspots"):
    return f'{GET}"/api/v1/{route}?seconds=300&{query}"'


ONCE = f"./pmu_exporter once {COLLECTORS} --cpus=1 --interval=200ms --format=prometheus"
STEPS = {
    "absent": f"{ONCE} --latency.spe",
    "off": f"taskset -p 1 $$ >/dev/null; insmod model_spe.ko && {ONCE}",
    "start": start("--latency.spe --cpus=1"),
    "idle": f"sleep 2; {SCRAPE}",
    "plain": f"{busy(2)}; {SCRAPE}",
    "beside": f"{ONCE} --latency.spe",
    "paused": f"{send('USR1')}; sleep 1; {ONCE} --latency.spe; {send('USR2')}",
    "resumed": f"sleep 3; {SCRAPE}",
    # The largest ring holds 4,096 records.
    "full": f"{send('STOP')}{busy(4)}; {send('CONT')}; sleep 3; {SCRAPE}",
    "after_full": f"echo 1 >{SWITCHES}/extended_headers{busy(1)}; {SCRAPE}",
    "cut": f"echo 0 >{SWITCHES}/extended_headers; echo 1 >{SWITCHES}/cut_records{busy(2)}"
           f"; echo 0 >{SWITCHES}/cut_records; {SCRAPE}",
    "hotspots": f"""{send('TERM')}; sleep 1
        mount -t cgroup2 none /sys/fs/cgroup; mkdir /sys/fs/cgroup/shop
        echo +pids >/sys/fs/cgroup/cgroup.subtree_control # Until then, perf sees only the root."""
                + start("--latency.spe --collector.hotspots --hotspots.unwind-rate=0"),
    "function": f"sleep 2{busy(0.5)}; " + ask("event=load_latency&process=calls"),
    "sharing": "echo 0 >/sys/fs/cgroup/shop/cgroup.procs" + busy(1, "./shop counters 0 1 0x9 310")
               + "; " + ask("process=shop", "contention"),
    "data": ask("event=load_latency&by=data&cgroup=/shop"),
    "no_thread": f"echo 1 >{SWITCHES}/no_context{busy(0.5)}; " + ask("event=load_latency"),
    "unprivileged": f"""{send('TERM')}; sleep 2; sysctl -qw kernel.perf_event_paranoid=0
        as_nobody {ONCE} --latency.spe""",
}


def build_programs(folder):
    exporter, sources = cross_build(), ROOT / "tests/e2e/programs"
    return [exporter, ask_guest("--spe"),
            cross_compile(folder / "calls", "-O1", sources / "calls.c"),
            cross_compile(folder / "shop", "-O1", "-g", "-D_GNU_SOURCE", sources / "shop.c")]


@pytest.fixture(scope="module")
def steps(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spe")
    return run_steps(folder, STEPS, build_programs(folder))


def metrics(steps, name):
    return Metrics("\n".join(re.findall(r"^pmu_.*", text_of(steps[name]), re.M)))


def loads(found):
    """By source and bucket."""
    counts, below = Counter(), Counter()
    for labels, value in found.select("pmu_load_latency_cycles_bucket"):
        counts[labels["source"], labels["le"]] = value - below[labels["source"]]
        below[labels["source"]] = value
    return counts


def loads_between(steps, first, last):
    return loads(metrics(steps, last)) - loads(metrics(steps, first))


def assert_distribution(counts, within=0.04):
    shares = {key: count / counts.total() for key, count in counts.items()}
    print(shares)
    assert shares == pytest.approx(LOADS, abs=within)


def lost(steps, name):
    return metrics(steps, name).total("pmu_lost_samples_total", collector="latency")


def test_it_is_off_unless_asked_for_and_says_what_is_missing(steps):
    for name, says in (("absent", "bare-metal instance"), ("off", "with --latency.spe")):
        assert metrics(steps, name).problem("latency") == "unsupported"
        assert says in steps[name].text


def test_the_histogram_has_the_distribution_and_the_number_of_loads(steps):
    counts = loads_between(steps, "idle", "plain")
    assert_distribution(counts)
    assert counts.total() == pytest.approx(2 * LOADS_A_SECOND, rel=0.1)
    assert lost(steps, "plain") == 0 and metrics(steps, "plain").problem("latency") is None


def test_the_loads_are_those_of_the_right_function(steps):
    row = json.loads(text_of(steps["function"]))["hotspots"][0]
    assert (row["process"], row["function"]) == ("calls", "leaf") and row["ratio"] > 0.95


def test_it_has_the_hardware_to_itself_until_a_pause(steps):
    assert metrics(steps, "beside").problem("latency") == "starved"
    assert "perf mem" in steps["beside"].text
    for name in ("paused", "resumed"):
        assert metrics(steps, name).total("pmu_collector_up", collector="latency") == 1


def test_a_full_ring_loses_samples_says_so_and_goes_on(steps):
    assert lost(steps, "full") > lost(steps, "resumed")
    assert_distribution(loads_between(steps, "resumed", "full"))
    counts = loads_between(steps, "full", "after_full")
    assert counts.total() == pytest.approx(LOADS_A_SECOND, rel=0.25)
    assert set(counts) == set(LOADS) and lost(steps, "after_full") == lost(steps, "full")


def test_a_damaged_record_is_left_out(steps):
    assert lost(steps, "cut") > lost(steps, "after_full")
    assert set(loads_between(steps, "after_full", "cut")) <= set(LOADS)


def test_threads_have_their_process_cgroup_and_data(steps):
    (line,) = json.loads(text_of(steps["sharing"]))["lines"]
    hit, miss = lines_with("shop.c", "DECLARE(&stats")
    assert (line["verdict"], line["mean_cycles"]) == ("false_sharing", 310)
    assert [(each["data"], each["threads"], each["line"]) for each in line["offsets"]] == [
        ("stats.hits", ["clerk"], hit), ("stats.misses", ["porter"], miss)]
    rows = json.loads(text_of(steps["data"]))["hotspots"]
    assert {row["data"] for row in rows[:2]} == {"stats.hits", "stats.misses"}


def test_samples_without_a_thread_say_so(steps):
    assert "CONFIG_PID_IN_CONTEXTIDR" in text_of(steps["no_thread"])


def test_the_histogram_needs_no_capability(steps):
    assert metrics(steps, "unprivileged").total("pmu_collector_up", collector="latency") == 1


def needed_libraries(root, program):
    found, waiting = set(), [program]
    while waiting:
        for name in re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "-d", waiting.pop())):
            new = set(root.glob(f"usr/lib/aarch64-linux-gnu/{name}")) - found
            found |= new
            waiting += new
    return found


def as_perf_reads(packets):
    """A record in the form that decode_spe prints."""
    def number(pattern):
        found = re.search(pattern, packets, re.M)
        return int(found[1], 0) if found else 0

    in_kernel = number(r"\bel(\d)") > 0
    address = number(r"\bVA (\w+)")
    return [number(r"\bPC (\w+)") | in_kernel * 0xFF << 56, in_kernel, number(r"CONTEXT (\w+)"),
            " LD" in packets, number(r"LAT (\d+) TOT"), number(r"LAT (\d+) ISSUE"), address,
            number(r"\bPA (\w+)"), number(r"DATA-SOURCE (\d+)"), number(r"\bTS (\d+)")]


@pytest.mark.variant
def test_perf_reads_the_same_records(tmp_path):
    root = Path(ask_guest("--unpack", "linux-perf"))
    perf = root / "usr/bin/perf"
    record = """
        LD_LIBRARY_PATH=. ./perf record -q -o /tmp/{0} -C 1 -c 300000 -m 8,32 \
            -e arm_spe_0/ts_enable=1,pa_enable=1/ -- taskset -c 1 timeout 0.1 ./calls
        LD_LIBRARY_PATH=. ./perf report -D -i /tmp/{0} 2>/dev/null |
            sed -n '/ARM SPE data/,/^$/p'"""
    steps = {"plain": "insmod model_spe.ko" + record.format(1),
             "extended": f"echo 1 >{SWITCHES}/extended_headers" + record.format(2)}
    files = [*build_programs(tmp_path)[1:3], perf, *needed_libraries(root, perf)]
    for step in run_steps(tmp_path, steps, files).values():
        packets = re.findall(r"^\.  \w{8}:  ((?:\w\w )+) +(.*)", text_of(step), re.M)
        assert packets and "Bad packet" not in step.text
        data = bytes.fromhex("".join(raw for raw, _ in packets))
        texts = re.findall(r".*?\bTS \d+", " " + " \n ".join(text for _, text in packets), re.S)
        ours = subprocess.check_output([BUILD / "tests/decode_spe"], input=data).splitlines()
        assert len(ours) > 500
        assert [[int(word, 0) for word in line.split()] for line in ours] == [
            as_perf_reads(text) for text in texts]

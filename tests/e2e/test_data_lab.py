"""Which data loads wait for, in the lab, where a program declares its accesses to the model."""

import json
import re

import pytest
from harness.flame import PHONE, browser, find, open_flame, until_text
from harness.guest import ChipGuest, Guest
from harness.hotspots import build, lines_with, profile, route
from harness.page import assert_sound
from harness.served import ServedGuest

__all__ = ["browser"]

pytestmark = pytest.mark.slow

LOCKED = 1 << 25
# As Linux encodes them: see the lab's latency-*.inc.
SOURCES = {
    "cascade-lake": dict(l3=0x600100842, remote_dram=0x3A00100042, other_core=0x600800842,
                         l1=0x200100142),
    "zen4": dict(l3=0x80842, remote_dram=0x82042, other_core=0x808042, l1=0x80142),
}
FLAGS = ("--collector.disable-defaults", "--collector.hotspots", "--collector.core",
         "--collector.cache", "--interval=1s", "--latency.rate=400",
         "--hotspots.unwind-rate=0", "--hotspots.store=/tmp/store")
# Both machines have two sockets of two CPUs. These are on different cores, and neither is CPU 0.
CPUS = "1 3"


def build_shop(target, *flags):
    return build("shop.c", target, "-D_GNU_SOURCE", *flags)


def start(guest):
    """In the first seconds of so slow a guest, its CPUs are sampled very unevenly."""
    guest.start(*FLAGS)
    guest.sleep(5)


@pytest.fixture(scope="module",
                params=["cascade-lake", pytest.param("zen4", marks=pytest.mark.variant)])
def lab(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    programs = [build_shop(folder / "shop"), build_shop(folder / "padded", "-DPADDED")]
    with ServedGuest(request.param, files=programs) as guest:
        guest.machine, guest.sources = request.param, SOURCES[request.param]
        guest.model("follow")
        start(guest)
        yield guest


def run_for(guest, seconds, command):
    pid = guest.spawn(f"exec ./{command}")
    guest.sleep(seconds)
    guest.end(pid)
    guest.next_metrics(2)
    return pid


def contention(guest, **parameters):
    return guest.json(route(**parameters).replace("hotspots", "contention", 1))


def count(guest, what, seconds=6, program="shop", source=None, cpus=CPUS):
    source = source or guest.sources["other_core"] | LOCKED
    pid = run_for(guest, seconds, f"{program} {what} {cpus} {source} 310")
    return pid, contention(guest, process=pid, seconds=300)["lines"]


def offsets_of(line):
    return [(o["offset"], o["data"], o["threads"], o["function"], o["file"], o["line"])
            for o in line["offsets"]]


def test_a_function_has_its_sources_and_a_process_its_nodes(lab, browser):
    """3 loads of 50 cycles for each of 400: 150 and 400 of 550 cycles, in 4 loads."""
    command = f"shop search 1 1 {lab.sources['l3']} 50 {lab.sources['remote_dram']} 400"
    pid = run_for(lab, 8, command)
    asked = dict(event="load_latency", process=pid)
    row = profile(lab, **asked)["hotspots"][0]
    assert row["function"] == "search" and row["samples"] > 800
    shares = row["sources"]["l3"], row["sources"]["remote_dram"]
    assert shares == pytest.approx((150 / 550, 400 / 550), abs=0.05)
    assert row["mean_cycles"] == pytest.approx(550 / 4, rel=0.12)

    rows = profile(lab, by="source", **asked)["hotspots"]
    assert [row["source"] for row in rows[:2]] == ["remote_dram", "l3"]
    assert [row["mean_cycles"] for row in rows[:2]] == pytest.approx([400, 50], rel=0.02)
    row = profile(lab, by="line", source="remote_dram", **asked)["hotspots"][0]
    assert [row["line"]] == lines_with("shop.c", "catalog + 4096")
    row = profile(lab, by="data", **asked)["hotspots"][0]
    assert (row["kind"], row["data"], row["function"]) == ("anonymous", "[anonymous]", "search")

    assert lab.run("ls -d /sys/devices/system/cpu/cpu1/node*").endswith("node0")
    row = profile(lab, event="load_latency", by="placement")["hotspots"][0]
    assert (row["process"], row["cpu_node"], row["data_node"]) == ("shop", 0, 1)
    assert profile(lab, event="l3_misses", process=pid)["hotspots"][0]["function"] == "search"

    open_flame(browser, lab, event="load_latency", process=pid)
    told = browser.evaluate("document.querySelector('#served .stack').ariaLabel")
    assert re.search(r"L3 cache [23]\d%.* Remote DRAM [67]\d%", told), told
    until_text(browser, "#placement tbody tr", "1 (remote)")
    assert_sound(browser)


def test_two_counters_in_a_line_are_false_sharing_also_after_a_restart(lab, browser):
    pid, (line,) = count(lab, "counters")
    hit, miss = lines_with("shop.c", "DECLARE(&stats")
    expected = [(0, "stats.hits", ["clerk"], "count_hit", "shop.c", hit),
                (8, "stats.misses", ["porter"], "count_miss", "shop.c", miss)]
    assert offsets_of(line) == expected
    assert (line["verdict"], line["data"], line["kind"]) == ("false_sharing", "stats", "variable")
    assert (line["process"], line["mean_cycles"]) == ("shop", 310)
    assert line["ratio"] > 0.5  # It counts from when a second core is seen there.
    assert "probable" not in line and "alignas" in line["advice"]

    # A filter that names one party still shows both.
    (chosen,) = contention(lab, thread="porter", process=pid)["lines"]
    assert (chosen["verdict"], offsets_of(chosen)) == ("false_sharing", expected)
    text = lab.text(f"/api/v1/contention?process={pid}&format=text")
    assert f"stats.misses, written by porter, in count_miss at shop.c:{miss}" in text

    open_flame(browser, lab, width=PHONE, event="contention", process=pid)
    find(browser, "#contention h3", "False sharing: stats in shop")
    assert browser.texts("#contention td.source") == [f"shop.c:{hit}", f"shop.c:{miss}"]
    assert_sound(browser)

    start(lab)
    (stored,) = contention(lab, process=pid, seconds=300)["lines"]
    assert (stored["verdict"], stored["samples"]) == ("false_sharing", line["samples"])
    assert [offset[:4] for offset in offsets_of(stored)] == [offset[:4] for offset in expected]


@pytest.mark.variant
def test_one_counter_is_true_sharing(lab):
    _, (line,) = count(lab, "counter")
    assert line["verdict"] == "true_sharing"
    assert [(o["data"], o["thread_count"]) for o in line["offsets"]] == [("stats.hits", 2)]


def test_after_padding_nothing_is_reported(lab):
    """Even if each locked increment still takes long."""
    assert not count(lab, "counters", program="padded", source=lab.sources["l1"] | LOCKED)[1]


@pytest.mark.variant
def test_what_is_not_seen_makes_the_verdict_cautious(lab):
    plain = lab.sources["other_core"]
    _, (line,) = count(lab, "counters", source=plain)
    assert (line["verdict"], line["probable"]) == ("false_sharing", True)
    assert count(lab, "counter", source=plain)[1][0]["verdict"] == "unclear"
    assert count(lab, "reader", seconds=12, source=plain)[1][0]["verdict"] == "unclear"


@pytest.mark.variant
def test_the_lines_and_offsets_are_those_of_perf_c2c(lab):
    """perf also checks the model. It goes first, as the two would have to share the sampler."""
    source = lab.sources["other_core"] | LOCKED
    lab.stop()
    pid = lab.spawn(f"exec ./shop counters {CPUS} {source} 310")
    # As `perf c2c record`, whose events lack the exclude_guest that the lab insists on.
    events = "ibs_op//" if lab.machine == "zen4" else "cpu/mem-loads,ldlat=30/pp,cpu/mem-stores/pp"
    lab.run(f"perf record -o /tmp/c2c -e {events} -c 4096 -W -d --phys-data --sample-cpu -B -N "
            f"--no-bpf-event -C {CPUS.replace(' ', ',')} sleep 0.3")
    lab.end(pid)
    report = lab.run("perf c2c report -i /tmp/c2c --stdio --full-symbols")
    levels = lab.run("perf mem -i /tmp/c2c -t load report --stdio --sort=symbol_daddr,snoop")
    found = re.findall(r"% +0x(\w+) .* \[\.\] (count_\w+) +shop +(shop\.c):(\d+)", report)
    assert re.search(r"Total Shared Cache Lines +: +1\n", report), report
    assert re.search(r"stats\+0x8 +HitM", levels), levels

    lab.start(*FLAGS)
    _, (line,) = count(lab, "counters")
    ours = {(o["offset"], o["function"], o["file"], o["line"]) for o in line["offsets"]}
    assert ours == {(int(at, 16), name, file, int(n)) for at, name, file, n in found}, report


@pytest.mark.variant
def test_a_cpu_that_cannot_tell_says_so_and_still_has_l3_misses(tmp_path):
    with Guest("zen3", files=[build_shop(tmp_path / "shop")]) as guest:
        guest.start(*FLAGS)
        reply = guest.get("/api/v1/contention")
        assert reply.status == 400 and "Zen 4 or later" in json.loads(reply.body)["error"]
        pid = run_for(guest, 2, "shop search 1 0 0x80842 50 0x82042 400")
        row = profile(guest, event="l3_misses", by="line", process=pid)["hotspots"][0]
        assert [row["line"]] == lines_with("shop.c", "catalog + 4096") and row["ratio"] > 0.9


@pytest.mark.variant
@pytest.mark.parametrize("kernel", ["6.1", "6.12"])
@pytest.mark.parametrize("machine", ["haswell-ep", "cascade-lake", "sapphire-rapids", "zen4"])
def test_the_kernels_own_drivers_deliver_addresses(machine, kernel):
    """The chip gives the stack pointer as each access's address."""
    with ChipGuest(machine, kernel=kernel) as guest:
        guest.run("cp /bin/dash /tmp/spin")  # The guest's other shells end before they are read.
        guest.spawn("exec taskset -c 1 /tmp/spin -c 'while :; do :; done'")
        guest.start("--collector.hotspots", "--interval=1s", "--hotspots.unwind-rate=0")
        for event in "load_latency", "contention", *["l3_misses"] * (machine == "zen4"):
            row = profile(guest, event=event, by="data", process="spin")["hotspots"][0]
            assert row.get("kind") == "stack", (event, row)
        row = profile(guest, event="load_latency", by="placement", process="spin")["hotspots"][0]
        assert "data_node" in row

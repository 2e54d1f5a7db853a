"""Page faults by data, on this machine's own kernel."""

import gzip
import json
import math
import re

import pytest
from harness import wait_for
from harness.exporter import Exporter
from harness.flame import PHONE, browser, find, open_flame, until, until_text
from harness.hotspots import FLAGS, build, exporter, finished, lines_with, route, running
from harness.page import assert_sound

__all__ = ["browser", "exporter"]


def faults(client, pid, **parameters):
    return client.json(route(event="page_faults", process=pid, seconds=300, **parameters))


def by_data(client, pid):
    return {row["data"]: row for row in faults(client, pid, by="data")["hotspots"]}


def varints(data):
    """Every long number that a protocol buffer could hold."""
    for found in re.findall(rb"(?=([\x80-\xff]{5,6}[\x00-\x7f]))", data):
        yield sum((byte & 0x7F) << 7 * i for i, byte in enumerate(found))


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build("first_touch.c", tmp_path_factory.mktemp("programs") / "first_touch")


def test_two_arrays_are_found_at_their_lines_after_the_program_has_ended(exporter, program):
    """Alone on a CPU, its samples are evenly spaced and the share is exact. Beside other programs'
    faults it is chance whose a sample is, so then the share gets five deviations."""
    pid = finished(exporter, program, "20")
    rows = by_data(exporter, pid)
    large, small = rows["large"], rows["small"]
    deviation = math.sqrt(0.75 * 0.25 / (large["samples"] + small["samples"]))
    share = large["weight"] / (large["weight"] + small["weight"])
    assert share == pytest.approx(0.75, abs=max(0.05, 5 * deviation))
    assert large["kind"] == small["kind"] == "variable" and "function" not in large
    for name in "large", "small":
        (row,) = faults(exporter, pid, by="line", data=name)["hotspots"]
        assert [row["line"]] == lines_with("first_touch.c", f"{name}[page][0]")
    assert ";main;fill_arrays" in exporter.text(route(event="page_faults", process=pid,
                                                      format="folded", seconds=300))


@pytest.mark.slow
@pytest.mark.parametrize("flags", [("-static",), ("-gz", "-gdwarf-4", "-no-pie"), ("clang",)],
                         ids=" ".join)
def test_each_kind_of_memory_is_named_and_no_address_is_shown(tmp_path, flags):
    compiler, flags = ("clang", ()) if flags == ("clang",) else (None, flags)
    program = build("first_touch.c", tmp_path / "first_touch", *flags, compiler=compiler)
    wanted = {"table.slots[].key": "variable", str(tmp_path / "a file"): "file", "[heap]": "heap",
              "[anonymous]": "anonymous", "[stack]": "stack"}
    with Exporter(*FLAGS, f"--hotspots.store={tmp_path}/store") as client:
        with running(program, "1000000", tmp_path / "a file") as process:
            wait_for(lambda: wanted.keys() <= by_data(client, process.pid).keys(), "each kind")
            with open(f"/proc/{process.pid}/maps") as maps:
                ranges = [[int(at, 16) for at in line.split()[0].split("-")] for line in maps]
        rows = by_data(client, process.pid)
        replies = [json.dumps(faults(client, process.pid, by=by)) for by in ("data", "placement")]
    assert {name: rows[name]["kind"] for name in wanted} == wanted
    assert rows["[heap]"]["function"] == "fill"

    with Exporter(*FLAGS, f"--hotspots.store={tmp_path}/store") as client:
        assert wanted.keys() & by_data(client, process.pid).keys()
    numbers = set()
    for file in (tmp_path / "store").glob("page_faults-*"):
        numbers |= set(varints(gzip.decompress(file.read_bytes())))
        replies.append(gzip.decompress(file.read_bytes()).decode("latin-1"))
    numbers |= {int(word, 0) for word in re.findall(r"0x[\da-f]+|\b[1-9]\d+", " ".join(replies))}
    secret = [span for span in ranges if 1 << 40 < span[0] < 1 << 47]  # Those that are random.
    assert not [n for n in numbers for start, end in secret if start <= n < end]


def test_the_fields_of_cpp_are_as_its_programmer_would_write_them(exporter, tmp_path):
    wanted = {"shop::till.base.sales", "shop::till.lock", "shop::till.owner",
              "main::drawers[].count"}
    with running(build("fields.cpp", tmp_path / "fields")) as process:
        wait_for(lambda: wanted <= by_data(exporter, process.pid).keys(), "each field")


@pytest.mark.slow
def test_the_page_leads_from_a_variable_to_its_line(exporter, program, browser):
    pid = finished(exporter, program, "20")
    open_flame(browser, exporter, width=PHONE, event="page_faults", process=pid)
    find(browser, "#data a", "small").click()
    until_text(browser, "#side-only", "data small")
    (line,) = lines_with("first_touch.c", "small[page][0]")
    assert browser.texts("#hottest td.source") == [f"first_touch.c:{line}"]
    assert_sound(browser)
    find(browser, "#data a", "Show all data").click()
    until(lambda: "large" in browser.texts("#data a"), "all data")


def test_a_view_that_an_event_lacks_says_which_has_it(exporter):
    for parameters, remedy in [(dict(by="data"), "page_faults"),
                               (dict(by="source"), "load_latency"),
                               (dict(event="page_faults", source="l3"), "load_latency")]:
        reply = exporter.get(route(**parameters))
        assert reply.status == 400 and remedy in json.loads(reply.body)["error"]

"""The live page's flame graph, on this machine's own programs."""

import json
import os
import re
import signal
import subprocess
from urllib.parse import parse_qs, urlencode

import pytest
from harness import cannot_run, wait_for
from harness.browser import Browser, Proxy
from harness.exporter import Exporter
from harness.hotspots import FLAGS, FOREVER, build, finished, lines_with, profile, route, running
from harness.page import assert_sound, number
from harness.tenants import host_slice, id_of
from selenium.webdriver.common.keys import Keys

pytestmark = pytest.mark.slow
PHONE = 360
RENDER = f"render{os.getpid()}"  # Other tests may be running one too.
# The folded format writes these two differently from JSON.
HOSTILE_PROCESS, FOLDED_PROCESS = "<img src=x>;a 1", "<img src=x>:a_1"
HOSTILE_FUNCTION, FOLDED_FUNCTION = "<script>a(.*;&#1</script>", "<script>a(.*:&#1</script>"
HOSTILE_CGROUP = "<img src=x>&a=#+%41.service"


@pytest.fixture(scope="module")
def browser():
    with Browser() as opened:
        yield opened


@pytest.fixture(scope="module")
def exporter(tmp_path_factory):
    if os.geteuid() != 0:
        cannot_run("sampling every process takes root")
    config = tmp_path_factory.mktemp("web") / "web.yml"
    headers = {"Content-Security-Policy": "default-src 'self'"}
    config.write_text(json.dumps({"http_server_config": {"headers": headers}}))
    with Exporter(*FLAGS, "--collector.cgroups", f"--web.config.file={config}") as started:
        yield started


@pytest.fixture(scope="module")
def calls(exporter, tmp_path_factory):
    """The id of a run of calls.c, all of whose stacks have been unwound."""
    program = build("calls.c", tmp_path_factory.mktemp("programs") / "calls")
    with running(program) as process:
        profile(exporter, least=200, process=process.pid)
    with running(program) as later:
        profile(exporter, least=10, process=later.pid, function="three_quarters")
    return process.pid


def until(condition, what):
    return wait_for(condition, what, timeout=60)


def until_text(browser, selector, text):
    until(lambda: text in browser.text(selector), f"{text} in {selector}")


def open_flame(browser, exporter, width=1280, scheme="light", **choices):
    address = "/#" + urlencode({"view": "flame", "seconds": 300, **choices})
    browser.open(exporter.port, address, width, scheme)
    until(lambda: browser.texts("#flame, #problems p"), "the profile")


def choices(browser):
    found = parse_qs(browser.evaluate("location.hash.slice(1)"))
    return {key: values[0] for key, values in found.items()}


def find(browser, selector, text):
    """The first match with that text, once there is one."""
    search = "[...document.querySelectorAll(arguments[0])].find(e => e.innerText == arguments[1])"
    return until(lambda: browser.evaluate(search, selector, text), f"{text} in {selector}")


def follow(browser, link):
    """The overview changes by the second, so finding and clicking must be one step."""
    click = "[...document.querySelectorAll(arguments[0])].map((link) => link.click()).length"
    until(lambda: browser.evaluate(click, link), link)


def width_of(browser, name, graph="#graph-only"):
    """A box's width, as a share of its graph's."""
    box = find(browser, f"{graph} .box", name)
    return browser.evaluate("arguments[0].offsetWidth / arguments[0].parentNode.offsetWidth", box)


def shares(browser, table):
    cells = zip(browser.texts(f"{table} td.name"), browser.texts(f"{table} .meter b"))
    return {name: float(share.strip("<%")) / 100 for name, share in cells}


def field(browser, name):
    return browser.evaluate("document.getElementsByName(arguments[0])[0].value", name)


def fill_in(browser, name, text):
    keys = Keys.CONTROL + "a" + Keys.NULL + Keys.BACKSPACE + text + Keys.ENTER
    browser.press(f"input[name={name}]", keys)


def profile_requests(browser):
    names = browser.evaluate("performance.getEntriesByType('resource').map((each) => each.name)")
    return [name for name in names if "format=folded" in name]


def render(exporter, folder, frames, *flags):
    """Runs render.c, and returns the CPU time that it took in milliseconds."""
    program = build("render.c", folder / RENDER, "-O2", *flags)
    process = subprocess.Popen([program, str(frames)])
    usage = os.wait4(process.pid, 0)[2]
    finished(exporter, "true")
    return 1000 * (usage.ru_utime + usage.ru_stime)


def milliseconds(text):
    value, unit = re.search(r"([\d.]+) (m?s)\b", text).groups()
    return float(value) * (1000 if unit == "s" else 1)


def test_from_the_flame_graph_to_a_line_and_on_to_the_fix(exporter, browser, tmp_path):
    slow = render(exporter, tmp_path, 60)
    open_flame(browser, exporter, process=RENDER)
    find(browser, ".box", "fill").click()
    until_text(browser, "#function h2", "fill")
    # The file has the loops twice: by row, and then by column.
    loops = lines_with("render.c", "for (int row", "for (int column", "image[row]")
    by_row, by_column = ([f"render.c:{line}" for line in part] for part in (loops[:3], loops[3:]))
    assert browser.texts("#lines td.name")[0] in by_column
    assert browser.texts("#hottest .source")[0] in by_column
    assert shares(browser, "#callers") == {"draw": 1}
    assert_sound(browser)

    browser.click("#keep")
    until_text(browser, "#side-awaited", "press Refresh")
    kept = browser.evaluate("Date.now()")
    until(lambda: browser.evaluate("Date.now()") > kept + 2000, "the window of “after” to begin")
    fast = render(exporter, tmp_path, 60, "-DBY_ROW")
    browser.click("#refresh")

    def assert_compared():
        until_text(browser, "#side-after", "fill")
        before, after = (
            milliseconds(browser.text(f"#side-{side} figcaption")) for side in ("before", "after"))
        # A timer also counts the time that a virtual CPU is kept waiting.
        assert 0.7 * slow < before < 2 * slow and 0.5 * fast < after < min(2 * fast + 100, before)
        assert width_of(browser, "fill", "#graph-before") == pytest.approx(1, abs=0.01)
        assert width_of(browser, "fill", "#graph-after") == pytest.approx(after / before, abs=0.1)
        assert browser.texts("#ranking td.name")[0] == "fill"
        assert browser.texts("#ranking .change")[0].startswith("−")
        assert browser.texts("#hottest .source")[0] in by_row
        assert_sound(browser)

    assert_compared()
    browser.driver.refresh()
    assert_compared()
    browser.screenshot("flame-compared")
    browser.resize(PHONE, 900)
    assert_sound(browser)
    browser.screenshot("flame-compared-phone")

    find(browser, "#measure-tabs a", "Shares").click()
    until(lambda: width_of(browser, "fill", "#graph-after") > 0.6, "widths by share")
    browser.click("#forget")
    until(lambda: browser.texts("#graph-only"), "a single graph")
    open_flame(browser, exporter, process=RENDER, compare="before")
    until_text(browser, "#problems", "has no “before”")


def test_a_box_zooms_and_shows_its_callers(exporter, browser, calls):
    open_flame(browser, exporter, process=calls)
    assert width_of(browser, "three_quarters") == pytest.approx(0.75, abs=0.15)
    browser.screenshot("flame")
    find(browser, ".box", "one_quarter").click()
    until(lambda: "three_quarters" not in browser.texts(".box"), "the zoom")
    assert width_of(browser, "one_quarter") == pytest.approx(1, abs=0.01)
    assert shares(browser, "#callers") == {"main": 1}

    find(browser, "#callees a", "leaf").click()
    until_text(browser, "#function h2", "leaf")
    expected = {"compare": 0.75, "one_quarter": 0.25}
    assert shares(browser, "#callers") == pytest.approx(expected, abs=0.15)
    browser.click("#unzoom")
    find(browser, ".box", "three_quarters")
    assert_sound(browser)


def test_a_search_marks_its_matches_and_adds_them_up(exporter, browser, calls):
    open_flame(browser, exporter, process=calls, scheme="dark")
    fill_in(browser, "search", "ONE_Q")
    until(lambda: browser.texts(".box.match") == ["one_quarter"], "the match")
    assert number(browser, ".matched") == pytest.approx(0.25, abs=0.15)
    assert list(shares(browser, "#ranking")) == ["one_quarter"]
    browser.screenshot("flame-search")
    # This is in several frames of each stack, which counts once all the same.
    fill_in(browser, "search", "a")
    until(lambda: number(browser, ".matched") > 0.9, "nearly all to match")
    assert number(browser, ".matched") <= 1
    fill_in(browser, "search", ".*")
    until_text(browser, ".matched", "Nothing matches")
    assert_sound(browser)


def test_reload_and_back_keep_the_view(exporter, browser, calls):
    def assert_zoomed():
        until_text(browser, "#function h2", "one_quarter")
        assert width_of(browser, "one_quarter") == pytest.approx(1, abs=0.01)
        assert (field(browser, "process"), field(browser, "search")) == (str(calls), "leaf")
        assert browser.texts(".box.match") == ["leaf"]

    open_flame(browser, exporter, process=calls)
    fill_in(browser, "search", "leaf")
    until_text(browser, ".matched", "matches")
    find(browser, ".box", "one_quarter").click()
    assert_zoomed()
    browser.driver.refresh()
    assert_zoomed()

    fill_in(browser, "process", "nothing")
    until_text(browser, "#flame", "No samples. Run the program")
    browser.driver.back()
    assert_zoomed()
    browser.driver.back()
    find(browser, ".box", "three_quarters")
    assert not browser.texts("#function")
    # Neither Back, nor a zoom, nor time fetches a profile again.
    exporter.next_metrics(3)
    assert len(profile_requests(browser)) == 2


@pytest.mark.variant
def test_by_keyboard_on_a_phone(exporter, browser, calls):
    def press(*keys):
        for key in keys:
            browser.driver.switch_to.active_element.send_keys(key)
        return browser.evaluate("document.activeElement.innerText")

    open_flame(browser, exporter, width=PHONE, process=calls)
    browser.press("input[name=search]", Keys.TAB)
    assert press() == "All"
    until(lambda: press(Keys.DOWN) == "three_quarters", "the widest callee of main")
    assert press(Keys.LEFT) == "one_quarter" and "one_quarter: " in browser.text("#pointed")
    press(Keys.ENTER)
    until_text(browser, "#function h2", "one_quarter")
    assert (press(), press(Keys.UP)) == ("one_quarter", "main")
    assert_sound(browser)
    browser.screenshot("flame-phone")


class TestHostileNames:
    @pytest.fixture(scope="class")
    def cgroup(self, exporter, tmp_path_factory):
        """In it, phases.c has run once in full, and is now in its first function for good."""
        program = build("phases.c", tmp_path_factory.mktemp("programs") / "phases", "-g0")
        subprocess.run(["objcopy", f"--redefine-sym=half={HOSTILE_FUNCTION}", program], check=True)
        with host_slice() as top:
            folder = top / HOSTILE_CGROUP
            folder.mkdir()
            inside = ["sh", "-c", 'echo $$ >"$0/cgroup.procs"; exec "$@"', folder, program]
            finished(exporter, *inside, "1.5", HOSTILE_PROCESS)
            with running(*inside, FOREVER, HOSTILE_PROCESS):
                yield id_of(folder)

    def assert_only_the_tenant(self, browser):
        find(browser, ".box", FOLDED_FUNCTION)
        assert width_of(browser, FOLDED_PROCESS) > 0.9 and "calls" not in browser.texts(".box")
        assert browser.texts("body img, #profile script") == []
        assert_sound(browser)

    def test_each_filter_narrows_the_graph(self, exporter, browser, calls, cgroup):
        def suggested(name):
            options = "[...document.getElementsByName(arguments[0])[0].list.options]"
            return browser.evaluate(f"{options}.map((option) => option.value)", name)

        def choose(name, value):
            until(lambda: value in suggested(name), f"{value} to be suggested")
            fill_in(browser, name, value)
            until_text(browser, "#flame figcaption", f"{name} {value}")

        open_flame(browser, exporter, process=calls)
        choose("process", HOSTILE_PROCESS)
        self.assert_only_the_tenant(browser)
        choose("thread", "worker")
        assert "fifth" in browser.texts(".box") and FOLDED_FUNCTION not in browser.texts(".box")

        open_flame(browser, exporter, cgroup="/nothing")
        assert "No samples" in browser.text("#flame")
        choose("cgroup", cgroup)
        self.assert_only_the_tenant(browser)

    def test_a_cgroups_row_leads_to_its_flame_graph(self, exporter, browser, calls, cgroup):
        browser.open(exporter.port, "/#workloads=all&sort=name&process=calls")
        link = f"#workloads a[aria-label='Flame graph of {HOSTILE_CGROUP}']"
        follow(browser, link)
        self.assert_only_the_tenant(browser)
        assert field(browser, "cgroup") == cgroup

        find(browser, "#hottest a", HOSTILE_FUNCTION).click()
        until_text(browser, "#function h2", FOLDED_FUNCTION)
        assert shares(browser, "#callers") == {"main": 1}
        assert "No source lines" in browser.text("#lines") and "phases" in browser.text("#notes")
        self.assert_only_the_tenant(browser)
        browser.driver.back()
        browser.driver.back()
        until(lambda: browser.texts(link) and not browser.texts("#flame"), "the overview")

    def test_a_diagnosis_leads_to_its_flame_graph(self, exporter, browser, calls, cgroup):
        browser.open(exporter.port)
        follow(browser, "#verdict a[href*='view=flame']")
        until(lambda: browser.texts("#hottest .source"), "the lines")
        assert "cgroup" not in choices(browser)

        browser.open(exporter.port, "/#" + urlencode({"scope": f"cgroup:{cgroup}"}))
        follow(browser, "#verdict a[href*='view=flame']")
        until_text(browser, "#flame figcaption", f"cgroup {cgroup}")
        assert browser.texts("#hottest .process")[0] == HOSTILE_PROCESS


def test_a_huge_profile_behind_a_proxy_draws_a_bounded_graph(exporter, browser):
    def stack(n):
        frames = [f"f{depth}_{n % 5 ** min(depth, 4)} (a.c:{depth})" for depth in range(1, 8)]
        return ";".join(["big", *frames, f"leaf{n}"]) + " 20\n"

    query = route(event="time", seconds=300, by="line").removeprefix("/")
    row = {"ratio": 1, "process": "big", "function": "leaf1", "wait": "lock"}
    with Proxy(exporter) as proxy:
        folded = "".join(map(stack, range(50000))) + "[other] 250000\n"
        proxy.edits[f"/{query}&format=folded"] = lambda _: folded
        proxy.edits[f"/{query}&limit=15"] = (
            lambda text: json.dumps({**json.loads(text), "hotspots": [row]}))
        browser.open(proxy.server_port, Proxy.PREFIX + "#view=flame&seconds=300")
        assert width_of(browser, "f1_0") == pytest.approx(0.8 / 5, abs=0.01)
        assert len(browser.texts(".box")) <= 2000
        assert "did not fit" in browser.text("#notes") and browser.text(".wait") == "A lock"
        # A search also finds what is too narrow to draw.
        fill_in(browser, "search", "leaf49999")
        until(lambda: shares(browser, "#ranking").keys() == {"leaf49999"}, "the match")
        assert "20 ms" in browser.text(".matched")
        assert_sound(browser)
        browser.screenshot("flame-huge")
        browser.open(exporter.port)


def test_it_says_why_there_is_no_profile(exporter, browser, calls):
    with Exporter() as plain:
        open_flame(browser, plain)
        assert "give --collector.hotspots" in browser.text("#problems")
        browser.screenshot("flame-off")

    exporter.process.send_signal(signal.SIGUSR1)
    try:
        until(lambda: exporter.get(route()).status == 400, "the pause")
        open_flame(browser, exporter, process=calls)
        assert "SIGUSR2" in browser.text("#problems")
    finally:
        exporter.process.send_signal(signal.SIGUSR2)
    until(lambda: exporter.get(route()).status == 200, "the end of the pause")
    browser.click("#refresh")
    find(browser, ".box", "leaf")
    assert not browser.text("#problems")

    find(browser, "#event-tabs a", "Blocked time (off CPU)").click()
    until_text(browser, "#problems", "off_cpu")

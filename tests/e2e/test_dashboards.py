"""The dashboards' queries on a real Prometheus, and the live page in Chromium, on lab machines.

They share a file so that they share each guest.
"""

import json
import re

import pytest

from harness.browser import Browser, Proxy
from harness.hotspots import build
from harness.page import assert_sound, eventually, near, number, step, wait_for_text
from harness.prometheus import Recording, boards, panels, record
from harness.served import ServedGuest
from harness.truth import WAITS, Truth

pytestmark = pytest.mark.slow

# Each CPU's percent of the compute and of the memory workload: node 1 waits for memory.
MIXES = [(100, 0), (75, 25), (0, 100), (25, 75)]
HOST, NODE_0, NODE_1 = [0, 1, 2, 3], [0, 1], [2, 3]
LEVEL_1 = ["retiring", "bad_speculation", "frontend_bound", "backend_bound"]

FLAGS = ["--interval=2s", "--collector.hotspots", "--collector.energy"]
PROBLEMS = "Collectors that are down, and why"
ERROR = "± error"
PER_CPU = {
    "Instructions per cycle of each CPU", "Activity of each CPU", "How many CPUs are busy",
    "The busiest CPUs",
}

TRUTH = Truth("haswell-ep", loads=dict(enumerate(MIXES)))


def work(signal, cpus=HOST):
    """What the average of these CPUs does in a millisecond, or its share of Top-Down."""
    return sum(TRUTH.per_second(signal, cpu) for cpu in cpus) / 1000 / len(cpus)


def ipc(cpus=HOST):
    return work("instructions", cpus) / work("cycles", cpus)


def per_1000_instructions(signal, cpus=HOST):
    return 1000 * work(signal, cpus) / work("instructions", cpus)


def remote_share(cpus=HOST):
    return work("remote_dram", cpus) / (work("remote_dram", cpus) + work("local_dram", cpus))


# Haswell-EP times only L1's misses, and doesn't count devices.
IN_PART = {"Mean latency of a miss", "Traffic of links and devices"}
CHANGES = "Hosts against the same time yesterday"


def panels_with(has_data, prometheus):
    """The titles of the panels that have a query with data, or one without.

    Errors that show only when they are large are left out.
    """
    found = set()
    for board in set(boards()) - {"pmu-workloads"}:  # test_workloads.py has that.
        for title, panel in panels(board).items():
            for target in panel["targets"]:
                values = [value for _, value in prometheus.query(target["expr"])]
                assert all(0 <= value < float("inf") for value in values), (title, values)
                if bool(values) == has_data and target["legendFormat"] != ERROR:
                    found.add(title)
    return found


def without_error(shown):
    return {name: value for name, value in shown.items() if name != ERROR}


# By node, and None for the host. Each collector has its own, so that a mix-up shows.
ERRORS = {
    None: {"core": 0.05, "branch": 0.06, "cache": 0.12, "numa": 0.2, "topdown2": 0.3},
    0: {},
    1: {"core": 0.07, "cache": 0.4, "snoop": 25, "topdown": 0.09},
}
# Where a CPU's differ from its node's.
CPU_ERRORS = {1: {"core": 0.11}, 2: {"core": 0.08}, 3: {"topdown": 0.15}}


def with_errors(snapshot):
    """The lab's work is steady, so large errors are put in on the way."""
    for scope in snapshot["host"], *snapshot["nodes"], *snapshot["cpus"]:
        ratios = scope["derived"]["error_ratio"]
        ratios.update(dict.fromkeys(ratios, 0.01), **ERRORS[scope.get("numa_node")])
        ratios.update(CPU_ERRORS.get(scope.get("cpu"), {}))
    return snapshot


def text_with_errors(text):
    """The same for Prometheus text."""

    def replace(found):
        errors = ERRORS[found["node"] and int(found["node"])]
        errors = {**errors, **CPU_ERRORS.get(found["cpu"] and int(found["cpu"]), {})}
        return f"{found[1]} {errors.get(found['collector'], 0.01)}"

    labels = r'(cpu="(?P<cpu>\d+)",)?(numa_node="(?P<node>\d+)",)?collector="(?P<collector>\w+)"'
    return re.sub(rf"^(pmu_\w+_error_ratio{{{labels}}}) .*", replace, text, flags=re.M)


def start(guest, *flags):
    """Start the exporter beside a busy process whose name is markup."""
    build("phases.c", guest.folder / "phases", "-static")
    guest.spawn("exec nice taskset -c 1 ./phases 10000 '<script>'")
    guest.start(*flags)


def mixed_guest(machine):
    with ServedGuest(machine) as guest:
        guest.model(*(f"load {cpu} {mix[0]} {mix[1]}" for cpu, mix in enumerate(MIXES)))
        start(guest, *FLAGS)
        yield guest


@pytest.fixture(scope="module")
def browser():
    with Browser() as opened:
        yield opened


@pytest.fixture(scope="class")
def scrapes(guest):
    return record(guest)


def two_hosts(scrapes):
    """Queries that are right for one host can fail on several."""
    return Recording(scrapes, instances=("lab", "twin"))


@pytest.fixture(scope="class")
def prometheus(scrapes):
    with two_hosts(scrapes) as started:
        yield started


@pytest.mark.usefixtures("scrapes")
class TestIntelServer:
    @pytest.fixture(scope="class")
    def guest(self):
        yield from mixed_guest("haswell-ep")

    def test_every_query_returns_data(self, prometheus):
        assert panels_with(False, prometheus) == IN_PART | {CHANGES}
        assert IN_PART <= panels_with(True, prometheus)

    def test_fleet_ranks_hosts_by_their_change_in_a_day(self, scrapes):
        def doubled(text):
            return re.sub(r"(?m)^(pmu_instructions_total\S+) (\S+)",
                          lambda found: f"{found[1]} {2 * float(found[2])}", text)

        with Recording(scrapes, yesterday=list(map(doubled, scrapes))) as prometheus:
            row = prometheus.table("pmu-fleet", CHANGES, "instance")["lab"]
        expected = {"IPC": -0.5, "Activity": 0, "L3 misses / 1,000 instr.": 1}
        assert {heading: row[heading] for heading in expected} == pytest.approx(expected, abs=0.001)

    def test_every_rule_runs_and_records(self, prometheus):
        rules = [rule for rule in prometheus.rules() if not rule["name"].startswith("cgroup:")]
        assert {rule["health"] for rule in rules} == {"ok"}
        recorded = [rule["name"] for rule in rules if rule["type"] == "recording"]
        assert recorded and [name for name in recorded if not prometheus.query(name)] == []

    def test_variables_offer_hosts_and_nodes(self, prometheus):
        assert prometheus.choices("pmu-fleet", "job") == {"pmu"}
        assert prometheus.choices("pmu-fleet", "instance") == {"lab", "twin"}
        assert prometheus.choices("pmu-memory", "numa_node") == {"0", "1"}

    @pytest.mark.parametrize("board", ["pmu-fleet", "pmu-fleet-recorded"])
    def test_fleet_ranks_hosts(self, prometheus, board):
        rows = prometheus.table(board, "Hosts", "instance")
        assert rows.keys() == {"lab", "twin"}
        for row in rows.values():
            assert "Haswell-EP" in row["model"]
            assert row["IPC"] == near(ipc())
            assert row["category"] == "backend_bound"
            assert row["Lost to it"] == near(work("backend_bound"))
            assert row["Waiting for memory"] == near(work("memory_bound"))
            misses = row["L3 misses / 1,000 instr."]
            assert misses == near(per_1000_instructions("l3_load_miss"))
            assert row["Remote DRAM"] == near(remote_share())

    def test_host_leads_to_the_node_and_the_process(self, prometheus):
        def host(title):
            return without_error(prometheus.panel("pmu-host", title, instance="lab"))

        assert host("Bottleneck") == near({"backend_bound": work("backend_bound")})
        assert host("Activity") == near({"cycles": 4000 * work("cycles")})
        assert host("Instructions per cycle") == near({"IPC": ipc()})
        level_1 = host("Where the capacity goes (Top-Down level 1)")
        assert level_1 == near({category: work(category) for category in LEVEL_1})
        level_2 = host("The same in detail (Top-Down level 2)")
        assert sum(level_2.values()) == near(1)
        assert level_2["fetch_latency"] == near(work("fetch_latency"))

        stalls = host("What the CPUs wait for (Top-Down level 3)")
        for cause in "l1", "divider":
            assert stalls[cause] == near(work(f"stall_{cause}"))
        finer = host("Behind L1 and DRAM stalls (Top-Down level 4)")
        assert finer["memory_latency"] == near(work("stall_memory_latency"))

        nodes = prometheus.table("pmu-host", "NUMA nodes", "numa_node", instance="lab")
        assert nodes["0"]["Waiting for memory"] == near(work("memory_bound", NODE_0))
        assert nodes["1"]["Waiting for memory"] == near(work("memory_bound", NODE_1))
        assert host("Instructions per cycle of each CPU") == near(
            {str(cpu): ipc([cpu]) for cpu in HOST}
        )
        cpus = prometheus.table("pmu-host", "The busiest CPUs", "cpu", instance="lab")
        assert [cpus[str(cpu)]["IPC"] for cpu in HOST] == near([ipc([cpu]) for cpu in HOST])
        assert cpus["2"]["Lost to it"] == near(work("backend_bound", NODE_1))  # Its whole core's.
        assert host("Branch misses")["Node 1"] == near(
            work("branch_misses", NODE_1) / work("branches", NODE_1)
        )
        assert host("Power")["Socket 1, package"] == near(work("package_millijoules", [2]))
        assert any(name.endswith(" in <script>") for name in host("Functions by CPU time"))

    def test_memory_explains_the_node(self, prometheus):
        def memory(title):
            return without_error(prometheus.panel("pmu-memory", title, instance="lab", numa_node=1))

        def rate(signal):
            return near(per_1000_instructions(signal, NODE_1))

        parts = {
            "l1d": "l1d_load_hit", "fill_buffer": "lfb_hit", "l2": "l2_load_hit",
            "l3": "l3_load_hit", "beyond": "l3_load_miss",
        }
        served = {part: work(s, NODE_1) / work("all_loads", NODE_1) for part, s in parts.items()}

        assert memory("Waiting for memory") == near({"share": work("memory_bound", NODE_1)})
        assert memory("Remote DRAM by node") == near({"Node 1": remote_share(NODE_1)})
        assert memory("Where loads are served") == near(served)
        assert memory("Hit ratio by level")["l3"] == near(
            served["l3"] / (served["l3"] + served["beyond"])
        )
        assert memory("Misses per 1,000 instructions")["l2"] == rate("l2_load_miss")
        assert memory("Contended loads (HITM)")["l3_hitm"] == rate("xsnp_hitm")
        assert memory("Locks and splits")["Splits, store"] == rate("split_stores")
        assert memory("TLB misses")["load"] == rate("stlb_miss_loads")
        assert memory("Memory traffic")["Socket 1, read"] == near(
            64_000 * work("dram_reads", [2])
        )
        # latency-haswell.inc: L2 takes 14 or 22 cycles, and remote DRAM 390.
        assert 8 < memory("Median latency by source")["l2"] < 32
        assert 256 < memory("99th percentile by source")["remote_dram"] <= 512
        assert memory("Load latency")["+Inf"] == near(1)

    def test_dashboards_show_errors_over_5_percent(self, scrapes):
        def beside_figures(**variables):
            figures = [title for title, p in panels("pmu-host").items() if p["type"] == "stat"]
            shown = {title: prometheus.panel("pmu-host", title, **variables) for title in figures}
            assert all(map(without_error, shown.values()))
            return {title: values[ERROR] for title, values in shown.items() if ERROR in values}

        def column(board, title, key):
            rows = prometheus.table(board, title, key, instance="lab")
            return {name: row[ERROR] for name, row in rows.items() if ERROR in row}

        l3_misses = "L3 misses per 1,000 instructions"
        scrapes = [text_with_errors(text) for text in scrapes]
        with two_hosts(scrapes) as prometheus:
            whole = {"Waiting for memory": 0.3, l3_misses: 0.12, "Remote DRAM": 0.2}
            assert beside_figures() == beside_figures(numa_node="(0|1)") == whole
            assert beside_figures(numa_node=0) == {}
            assert beside_figures(numa_node=1) == {
                "Bottleneck": 0.09, "Activity": 0.07, "Instructions per cycle": 0.07,
                l3_misses: 0.4,
            }
            assert column("pmu-host", "NUMA nodes", "numa_node") == {"1": 0.09}
            cpus = column("pmu-host", "The busiest CPUs", "cpu")
            assert cpus == {"1": 0.11, "2": 0.09, "3": 0.15}
            graph = prometheus.panel("pmu-host", "Error of the estimates")
            assert (graph["cache"], graph["tlb"]) == (0.12, 0.01)
            for board in "pmu-fleet", "pmu-fleet-recorded":
                assert column(board, "Hosts", "instance") == {"lab": 0.3}
                assert column(board, "Collectors that are noisy", "collector") == {
                    "branch": 0.06, "cache": 0.12, "numa": 0.2, "topdown2": 0.3,
                }

        lacking = [re.sub(r"(?m)^pmu_l3_miss_loads_total.*\n", "", text) for text in scrapes]
        with two_hosts(lacking) as prometheus:
            assert prometheus.panel("pmu-memory", "Remote DRAM") == {}

    def test_page_shows_errors_over_5_percent(self, guest, browser):
        def marks(*places):
            return [" ".join(browser.texts(f"{place} .error")) for place in places]

        with Proxy(guest, with_errors) as proxy:
            browser.open(proxy.server_port, Proxy.PREFIX)

            @eventually
            def _():
                assert marks("#ipc", "#l3_misses", "#branch_misses") == ["", "±12%", "±6%"]
                assert marks("#remote_dram", "#contention", "#power") == ["±20%", "±20%", ""]
                assert marks("#backend_bound", "#memory_bound", ".stacks") == ["", "±30%", "±9%"]
                assert marks("#served-l2", "#served-local_dram") == ["±12% ±12%", "±20%"]
                assert marks("#verdict", "#cpus h3") == ["", "±9%"]
                assert marks("#cpu1", "#cpu2", "#cpu3") == ["", "±9%", "±15%"]
                assert browser.evaluate("document.querySelector('#cpu3').title").endswith(" ±15%")

            meaning = browser.evaluate("document.querySelector('.error').title")
            assert "relative" in meaning and meaning in browser.text("#gaps")
            assert "of the CPUs' work" in browser.text("#gaps")
            assert_sound(browser)
            browser.screenshot("errors")

            browser.open(proxy.server_port, f"{Proxy.PREFIX}#scope=cpu2", width=360, scheme="dark")

            @eventually
            def _():
                assert marks("#activity", "#l3_misses", "#contention") == ["±8%", "±40%", "±999%"]

            assert_sound(browser)
            browser.screenshot("errors-phone")
            browser.open(proxy.server_port, f"{Proxy.PREFIX}#scope=cpu0&cells=remote_dram")
            wait_for_text(browser, "#verdict .note", "CPU 0")
            assert marks("#figures", "#verdict", "#topdown", "#caches", "#cpus") == [""] * 5
            browser.open(guest.port)

    def test_page_says_when_turns_go_by_the_clock(self, guest, browser):
        def paced(**pacing):
            return lambda text: json.dumps({**json.loads(text), "pacing": pacing})

        with Proxy(guest) as proxy:
            proxy.edits["/api/v1/status"] = paced(by="work")
            browser.open(proxy.server_port, Proxy.PREFIX)
            wait_for_text(browser, "#gaps", "take turns")
            assert "by the clock" not in browser.text("#gaps")
            proxy.edits["/api/v1/status"] = paced(by="clock", message="a cause", remedy="a remedy")
            wait_for_text(browser, "#pacing", "by the clock")
            assert browser.text("#pacing").endswith(" A cause. A remedy.")
            assert_sound(browser)
            browser.open(guest.port)

    def test_a_stop_is_put_in_words(self, guest, browser):
        guest.next_metrics()
        guest.run(f"kill -STOP {guest.pid}; sleep 3; kill -CONT {guest.pid}")
        guest.metrics_when(lambda new: new.problem("cache"), "a reason", timeout=3)
        status = guest.json("/api/v1/status")
        assert status["collectors"]["cache"]["reason"] == "stopped"

        (words,) = (o for o in panels("pmu-fleet")[PROBLEMS]["fieldConfig"]["overrides"]
                    if o["matcher"]["options"] == "Why")
        assert "stopped" in words["properties"][0]["value"][0]["options"]

        browser.open(guest.port)
        wait_for_text(browser, "#gaps", "for that time. Figures may be off")
        assert status["collectors"]["cache"]["remedy"].lower() in browser.text("#gaps").lower()
        assert_sound(browser)
        guest.next_metrics(2)

    def test_page_shows_the_workload(self, guest, browser):
        browser.open(guest.port)
        wait_for_text(browser, "#clock", ":")
        step(guest, browser)

        @eventually
        def _():
            assert browser.text("#verdict h2") == "The bottleneck: waiting for memory"
            assert re.search(r"on node 1: .*bandwidth.*a remote node", browser.text("#verdict"))
            assert number(browser, "#activity b") == near(work("cycles") / 1e6)
            assert number(browser, "#ipc b") == near(ipc())
            assert number(browser, "#remote_dram b") == near(remote_share())
            for category in [*LEVEL_1, "memory_bound"]:
                assert number(browser, f"#{category} b") == near(work(category))
            assert number(browser, "#served-l2 b") == near(work("l2_load_hit") / work("all_loads"))
            used = 64e3 * work("dram_reads + dram_writes", [2]) / (2 * 8 * 2133e6)
            assert number(browser, "#socket-1 .meter b") == near(used)
            assert browser.texts("#socket-1 td")[2:4] == ["68 ns", "124 ns"]
            waited = work(WAITS["miss_wait_cycles.l1d"]) / work(WAITS["timed_misses.l1d"])
            assert number(browser, "#miss-latency-l1d td") == near(waited)
            assert number(browser, "#latency-remote_dram td:last-child") == near(390)
            columns = [float(text.strip("<%")) for text in browser.texts("#latency .columns b")]
            assert len(columns) == 12 and sum(columns) == near(100)
            assert "s ago" in browser.text("#topdown .history")

        assert_sound(browser)
        browser.screenshot("light")

    def test_page_narrows_to_a_node_or_a_cpu(self, guest, browser):
        browser.open(guest.port)
        wait_for_text(browser, "#verdict a", "Node 1")
        browser.click("#verdict a[href*=node1]")

        @eventually
        def _():
            assert number(browser, "#memory_bound b") == near(work("memory_bound", NODE_1))

        browser.click("#cpu0")
        wait_for_text(browser, "#verdict .note", "CPU 0")
        browser.click("#cpus a[href*='cells=ipc']")

        @eventually
        def _():
            assert number(browser, "#ipc b") == near(ipc([0]))
            assert [number(browser, f"#cpu{n} b") for n in HOST] == near([ipc([n]) for n in HOST])

        assert_sound(browser)

    @pytest.mark.parametrize("event", ["time", "load_latency", "l3_misses", "branch_misses"])
    def test_page_shows_a_process_called_script_as_text(self, guest, browser, event):
        browser.open(guest.port, f"/#event={event}")
        wait_for_text(browser, "#hotspots .process", "<script>")
        assert browser.texts(f"#hotspots [aria-current=true][href$={event}]")
        assert browser.texts("#page script") == []
        browser.click("#hotspots .note a")
        wait_for_text(browser, ".graph", "<script>")
        assert browser.texts(f"#event-tabs [aria-current=true][href*={event}]")
        assert browser.texts("#profile script") == []
        assert_sound(browser)

    def test_page_fits_256_cpus_on_a_dark_phone_behind_a_proxy(self, guest, browser):
        def with_256_cpus(snapshot):
            cpus = [{**snapshot["cpus"][n // 64], "cpu": n} for n in range(256)]
            for node in snapshot["nodes"]:
                node["cpus"] = [cpu["cpu"] for cpu in cpus if cpu["numa_node"] == node["numa_node"]]
            return {**snapshot, "cpus": cpus}

        with Proxy(guest, with_256_cpus) as proxy:
            browser.open(proxy.server_port, Proxy.PREFIX, width=360, scheme="dark")
            wait_for_text(browser, "#cpus", "128 CPUs, 128 active")
            wait_for_text(browser, "#hotspots", "<script>")
            assert browser.texts(".cells a") == [str(n) for n in range(256)]
            assert_sound(browser)
            browser.screenshot("phone")
            browser.open(guest.port)

    @pytest.mark.variant
    def test_page_says_when_it_is_not_live(self, guest, browser):
        with Proxy(guest) as proxy, guest.flowing():
            browser.open(proxy.server_port, Proxy.PREFIX)
            wait_for_text(browser, "#clock", "Live")
            proxy.is_broken = True
            wait_for_text(browser, "#trouble", "HTTP 502")
            assert "Live" not in browser.text("#clock")
            proxy.is_broken = False
            wait_for_text(browser, "#clock", "Live")
            assert browser.text("#trouble") == ""

            frozen = {**guest.json("/api/v1/metrics"), "interval_seconds": 0.1}
            proxy.rewrite = lambda _: frozen
            wait_for_text(browser, "#trouble", "measured nothing new")
            browser.open(guest.port)

    @pytest.mark.variant
    def test_all_but_the_per_cpu_views_work_by_node(self, guest, browser):
        guest.start(*FLAGS, "--granularity=node")
        with Recording(record(guest)) as prometheus:
            assert panels_with(False, prometheus) == {CHANGES, *IN_PART, *PER_CPU}
            nodes = prometheus.table("pmu-host", "NUMA nodes", "numa_node")
            assert nodes["1"]["IPC"] == near(ipc(NODE_1))

        browser.open(guest.port)
        wait_for_text(browser, "#activity b", "GHz")
        assert number(browser, "#ipc b") == near(ipc())
        assert number(browser, "#activity b") == near(work("cycles") / 1e6)
        assert browser.texts("#cpus") == []
        assert "--granularity=node" in browser.text("#gaps")
        assert_sound(browser)


@pytest.mark.usefixtures("scrapes")
@pytest.mark.variant
class TestAmdServer:
    @pytest.fixture(scope="class")
    def guest(self):
        yield from mixed_guest("zen4")

    def test_the_same_queries_work_and_what_it_lacks_has_no_value(self, prometheus):
        row = prometheus.table("pmu-fleet", "Hosts", "instance")["lab"]
        assert row["IPC"] == near(ipc())
        assert row["category"] == "backend_bound"
        assert row["Remote DRAM"] == near(remote_share())
        assert "data" in prometheus.panel("pmu-memory", "TLB misses")
        assert "remote_dram" in prometheus.panel("pmu-memory", "Median latency by source")
        assert prometheus.panel("pmu-memory", "Contended loads (HITM)") == {}

    def test_page_leaves_out_what_it_lacks(self, guest, browser):
        browser.open(guest.port)
        wait_for_text(browser, "#verdict h2", "waiting for memory")
        wait_for_text(browser, "#latency", "Hits in L1 are not timed")
        wait_for_text(browser, "#hotspots", "<script>")
        assert browser.texts("#contention") == []
        assert "Sharing between cores" in browser.text("#gaps")
        assert_sound(browser)
        browser.screenshot("amd")


class TestWithoutPmu:
    @pytest.fixture(scope="class")
    def guest(self):
        with ServedGuest("no-pmu") as guest:
            start(guest, "--interval=2s")
            yield guest

    def test_panels_give_the_reason_and_no_zeros(self, prometheus):
        assert panels_with(True, prometheus) == {
            PROBLEMS, "Hosts", "Kernel events", "Coverage", "Error of the estimates",
        }

        assert "IPC" not in prometheus.table("pmu-fleet", "Hosts", "instance")["lab"]
        problems = prometheus.table("pmu-fleet", PROBLEMS, "collector", instance="lab")
        assert problems["core"]["reason"] == "no_pmu"

    def test_page_gives_the_reason_and_no_zeros(self, guest, browser):
        browser.open(guest.port)
        wait_for_text(browser, "#verdict h2", "no hardware counters")
        wait_for_text(browser, "#context_switches b", "/s")
        assert browser.texts(".figure h3") == ["Busy", "Context switches", "Page faults"]
        assert browser.texts("#topdown, #caches, #latency, #hotspots") == []
        remedy = guest.json("/api/v1/status")["collectors"]["core"]["remedy"]
        assert remedy.lower() in browser.text("#gaps").lower()
        assert "--collector.hotspots" in browser.text("#gaps")
        assert_sound(browser)
        browser.screenshot("no-pmu")

    def test_page_still_finds_the_busy_code(self, guest, browser):
        guest.start("--interval=1s", "--collector.hotspots")
        guest.metrics_when(lambda new: new.select("pmu_hotspot_ratio"), "the first hotspots")
        browser.open(guest.port, "/#event=l3_misses")
        wait_for_text(browser, "#verdict", "<script>")
        assert browser.texts("#hotspots .tabs a") == ["CPU time", "Page faults"]
        assert_sound(browser)

"""The Workloads dashboard, its alert and the page's table, where known tenants share a CPU."""

import json
import re

import pytest
from harness import wait_for
from harness.browser import Browser, Proxy
from harness.page import assert_sound, eventually, near, number, wait_for_text
from harness.prometheus import DASHBOARDS, Recording, panels, record
from harness.served import ServedGuest
from harness.system import output
from harness.tenants import CGROUPS, Tenants, build_tenant

pytestmark = pytest.mark.slow

CONTAINER, UID = "5a" * 32, "8d2f6a14-3b7c-4e59-a0d1-5c9e7f2b4a68"
POD = f"/kubepods/burstable/pod{UID}/{CONTAINER}"
MARKUP = "<img src=x onerror=alert(1)>&#;"
LINK = f"/tmp/links/etl-7_jobs_load-{CONTAINER}.log"
# Of tests/lab/workloads.tsv, per second of CPU time.
MEMORY_MISSES, COMPUTE_MISSES = 30e6, 0.4e6
ERROR = "± error"
# Each collector has its own, so that a mix-up shows. No other workload has any.
ERRORS = {
    POD: {"core": 0.07, "cache": 0.12, "numa": 0.2, "topdown": 0.3, "software": 0},
    Tenants.id("web"): {"core": 0.05, "cache": 0.01, "branch": 0.5},
}


def with_errors(snapshot):
    """The lab's work is steady, so large errors are put in on the way."""
    for cgroup in snapshot["cgroups"]:
        cgroup["derived"]["error_ratio"] = ERRORS.get(cgroup["id"], {})
    return snapshot


def text_with_errors(text):
    """The same for Prometheus text."""
    return re.sub(r"(?m)^(# \w+ )?pmu_cgroup_error_ratio.*\n", "", text) + "".join(
        f'pmu_cgroup_error_ratio{{id="{path}",collector="{collector}"}} {error}\n'
        for path, errors in ERRORS.items() for collector, error in errors.items()
    )


def roughly(expected):
    """For totals from a few turns, each of which held more or less of one tenant."""
    return pytest.approx(expected, rel=0.25)


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    with ServedGuest("ice-lake", files=[build_tenant(tmp_path_factory.mktemp("tenant"))]) as guest:
        guest.model("follow")
        guest.run(f"mkdir /tmp/links; ln -s /var/log/pods/jobs_etl-7_{UID}/load/0.log {LINK}")
        guest.start("--collector.cgroups", "--interval=2s", "--no-collector.latency",
                    "--path.container-logs=/tmp/links", prefix="taskset 1")
        yield guest


@pytest.fixture(scope="class")
def neighbours(guest):
    """A web service and a pod's batch job, with half of CPU 1 each. Yields scrapes of them."""
    with Tenants(guest) as tenants:
        tenants.start("spin", ("web", "compute"))
        guest.run(f"mkdir -p {CGROUPS}{POD} '{CGROUPS}/{MARKUP}'")
        tenants.pids.append(guest.spawn(f"exec taskset 2 ./tenant spin {CGROUPS}{POD} memory"))
        guest.run(f"./tenant faults '{CGROUPS}/{MARKUP}' 100")
        guest.next_metrics()
        yield record(guest)


@pytest.mark.usefixtures("neighbours")
class TestNeighbours:
    def test_the_dashboard_ranks_and_names_them(self, neighbours):
        def shown(title):
            return prometheus.table("pmu-workloads", title, "id", instance="lab")

        scrapes = [text_with_errors(text) for text in neighbours]
        with Recording(scrapes, ("lab", "twin")) as prometheus:
            causes, stalls = shown("Who causes the misses"), shown("Who stalls")
            pod, web = causes[POD], causes[Tenants.id("web")]
            assert (pod["workload"], web["workload"]) == ("jobs/etl-7/load", "web.service")
            assert pod["cgroup"] == POD  # For the link to its flame graph.
            assert pod["L3 misses / s"] == roughly(MEMORY_MISSES / 2)
            assert web["L3 misses / s"] == roughly(COMPUTE_MISSES / 2)
            assert pod["L3 misses / 1,000 instr."] == roughly(30000 / 900)
            assert pod["Remote DRAM"] == roughly(11 / 28)
            assert sum(row.get("Of its host's", 0) for row in causes.values()) == near(1)
            assert stalls[POD]["Backend bound"] == roughly(0.72)
            assert stalls[POD]["CPUs stalled"] == roughly(0.36)
            assert stalls[Tenants.id("web")]["IPC"] == roughly(1.2)
            for rows, error in (causes, 0.2), (stalls, 0.3):
                noisy = {key: row[ERROR] for key, row in rows.items() if ERROR in row}
                assert noisy == {POD: error}

            ipc = prometheus.panel("pmu-workloads", "Instructions per cycle of the busiest")
            assert ipc["jobs/etl-7/load on twin"] == roughly(0.3)
            for title, panel in panels("pmu-workloads").items():
                for target in panel["targets"]:
                    assert prometheus.query(target["expr"]), title
            for rule in prometheus.rules():
                assert rule["health"] == "ok"
                if re.fullmatch(r"cgroup:pmu_(name:info|(?!.*loss).*rate5m)", rule["name"]):
                    assert prometheus.query(rule["name"])

    def test_the_summary_has_their_names(self, guest):
        assert re.search(r" jobs/etl-7/load$", guest.text("/summary"), re.M)

    def test_rows_stay_under_the_keyboards_focus(self, guest):
        def with_ranks(snapshot):
            for cgroup in snapshot["cgroups"]:
                cgroup["rates"]["cpu_seconds"] = ranks.get(cgroup["id"], 0)
            return snapshot

        ranks = {POD: 2, Tenants.id("web"): 1}
        with Browser() as browser, Proxy(guest, with_ranks) as proxy:
            browser.open(proxy.server_port, Proxy.PREFIX)
            wait_for_text(browser, "#workloads tbody tr:first-child", "jobs/etl-7/load")
            browser.evaluate("document.querySelector('#workloads tbody a').focus()")
            ranks[Tenants.id("web")] = 77
            guest.next_metrics()
            wait_for_text(browser, "#workloads tbody", "77.0")
            assert browser.evaluate("document.activeElement.title") == POD
            browser.evaluate("document.activeElement.blur()")
            guest.next_metrics()
            wait_for_text(browser, "#workloads tbody tr:first-child", "web.service")

    def test_names_stay_in_sight_on_a_phone(self, guest):
        with Browser() as browser:
            browser.open(guest.port, width=360)
            wait_for_text(browser, "#workloads", "Backend bound")
            assert browser.evaluate(
                "(document.querySelector('#workloads .scrolling').scrollLeft = 9999, "
                "document.querySelector('#workloads .scrolling').scrollLeft)") > 100
            left = "document.querySelector('#workloads tbody .name').getBoundingClientRect().left"
            assert 0 < browser.evaluate(left) < 60

    def test_a_nodes_page_says_that_the_table_is_the_whole_machines(self, guest):
        with Browser() as browser:
            browser.open(guest.port, "/#scope=node0")
            wait_for_text(browser, "#workloads h2", "of the whole machine")

    def test_two_services_of_one_name_look_different(self, guest):
        user = "user.slice/user-7.slice/user@7.service/app.slice"
        for folder in "system.slice", user, "twin.slice":
            guest.run(f"mkdir -p {CGROUPS}/{folder}/app.service")
        for _ in range(3):
            for folder in "system.slice", user, "twin.slice":
                guest.run(f"./tenant faults {CGROUPS}/{folder}/app.service 100")
            guest.next_metrics()
        with Browser() as browser:
            browser.open(guest.port)
            wait_for_text(browser, "#workloads", "app.service (user 7)")
            assert {"app.service", "app.service #2"} < set(browser.texts("#workloads .name"))

    def test_a_pause_does_not_call_a_service_removed(self, guest):
        guest.run(f"kill -USR1 {guest.pid}")
        guest.next_metrics()
        with Browser() as browser:
            browser.open(guest.port, f"/#scope=cgroup:{Tenants.id('web')}")
            wait_for_text(browser, "#verdict", "The exporter is paused")
            assert "removed" not in browser.text("#verdict")
        guest.run(f"kill -USR2 {guest.pid}")
        guest.next_metrics(4)

    def test_the_page_sorts_them_and_leads_to_ones_top_down(self, guest):
        def column(key):
            factors = {"": 1, "k": 1e3, "M": 1e6, "G": 1e9}
            found = [re.match(r"<?([\d.]+) ?([kMG]?)", text) for text in browser.texts(f"td.{key}")]
            assert found == sorted(found, key=lambda each: not each), "blanks come last"
            return [float(each[1]) * factors[each[2]] for each in found if each]

        with Browser() as browser:
            browser.open(guest.port)
            wait_for_text(browser, "#workloads", "Backend bound")
            wait_for_text(browser, "#workloads", MARKUP)
            keys = browser.evaluate(
                "[...document.querySelectorAll('#workloads tbody tr:first-child td')].map("
                "(cell) => cell.className)")
            assert len(keys) >= 8
            for key in reversed(keys):
                for sort, order in (key, "descending"), (f"-{key}", "ascending"):
                    browser.click(f"#workloads thead a[href$='={sort}']")
                    wait_for(lambda: browser.texts(f"[aria-sort={order}]"), "the order")
                    assert (values := column(key)) == sorted(values, reverse=sort == key)
            browser.click("#workloads thead a[href$='=name']")
            wait_for(lambda: browser.texts("#workloads .name")[-1] == "web.service", "the order")

            browser.click(f"#workloads a[title='{POD}']")

            @eventually
            def _():
                assert browser.text("#verdict .note") == POD
                assert "backend bound (72% of slots)." in browser.text("#verdict .summary")
                assert number(browser, "#backend_bound b") == near(0.72)
                assert number(browser, "#ipc b") == near(0.3)

            cgroups = guest.json("/api/v1/metrics")["cgroups"]
            (pod,) = (each for each in cgroups if each["id"] == POD)
            assert pod["rates"].keys() == pod["counters"].keys()
            assert pod["diagnosis"]["path"] == ["backend_bound"]
            assert pod["diagnosis"]["hotspots_query"] == f"event=load_latency&by=line&cgroup={POD}"
            assert browser.texts("#page img") == []
            assert_sound(browser)
            browser.screenshot("workloads")
            browser.open(guest.port, width=360)
            wait_for_text(browser, "#workloads", "web.service")
            assert_sound(browser)

    def test_the_page_shows_their_errors_over_5_percent(self, guest):
        def marks(*places):
            return [" ".join(browser.texts(f"{place} .error")) for place in places]

        with Browser() as browser, Proxy(guest, with_errors) as proxy:
            browser.open(proxy.server_port, Proxy.PREFIX)
            wait_for_text(browser, "#workloads", "Backend bound")
            assert marks("td.ipc", "td.l3_rate", "td.l3_misses") == ["±7%", "±12%", "±12%"]
            assert marks("td.remote_dram", "td.backend_bound") == ["±20%", "±30%"]
            assert marks("td.cpus_used", "td.context_switches", "td.coverage") == [""] * 3
            browser.click(f"#workloads a[title='{POD}']")
            wait_for_text(browser, "#verdict .note", POD)
            assert marks("#ipc", "#l3_misses", "#backend_bound") == ["±7%", "±12%", "±30%"]
            assert_sound(browser)
            browser.screenshot("workload-errors")


@pytest.mark.variant
def test_the_alert_names_the_victim_and_its_new_neighbour(guest, tmp_path):
    """The lab's tenants don't disturb each other, so the victim's work changes with the arrival.

    Each interval of 2 s stands for a minute of the rules' time.
    """
    with Tenants(guest) as tenants, Tenants(guest, cpu=2) as others:
        tenants.start("spin", ("shop", "compute"))
        minutes = [guest.next_metrics() for _ in range(24)]
        tenants.start("spin", ("shop", "memory"))
        others.start("spin", ("batch", "memory"))
        minutes += [guest.next_metrics() for _ in range(18)]

    def as_input(name, labels):
        matchers = "".join(f",{key}={json.dumps(value)}" for key, value in labels)
        scale = 30 if name.endswith("_total") else 1
        values = (minute.series.get((name, labels)) for minute in minutes)
        return {"series": f'{name}{{job="pmu",instance="lab"{matchers}}}',
                "values": " ".join("_" if v is None else f"{scale * v:f}" for v in values)}

    def firing_at(minute, *labels):
        alerts = 'ALERTS{alertname="PmuNoisyNeighbour",alertstate="firing"}'
        return {"expr": f"count by (name, neighbour_name) ({alerts})", "eval_time": f"{minute}m",
                "exp_samples": [{"labels": each, "value": 1} for each in labels]}

    (file := tmp_path / "test.yml").write_text(json.dumps({
        "rule_files": [str(DASHBOARDS / f"prometheus/{name}.yml")
                       for name in ("recording", "alerts")],
        "tests": [{
            "interval": "1m",
            "input_series": [as_input(*key) for key in minutes[-1].series if "cgroup" in key[0]],
            "promql_expr_test": [
                firing_at(23),
                firing_at(41, '{name="shop.service",neighbour_name="batch.service"}')]}]}))
    output("promtool", "test", "rules", file)

"""A real Prometheus, and the dashboards' queries as Grafana would send them to it."""

import json
import re
import subprocess
import tempfile
import time
from pathlib import Path
from urllib.parse import urlencode

from . import ROOT, free_port, wait_for
from .exporter import Client
from .metrics import SAMPLE, Metrics

DASHBOARDS = ROOT / "dashboards"
RATE_INTERVAL = "8s"
ALL = {"job": ".+", "instance": ".+", "numa_node": ".+"}


class Prometheus(Client):
    """For a `with` block. Scrapes the exporter at `port`, and evaluates the shipped rules."""

    def __init__(self, port, flags=()):
        super().__init__(free_port())
        self.flags = flags
        self.scratch = tempfile.TemporaryDirectory(prefix="pmu-prometheus-")
        self.folder = Path(self.scratch.name)
        for file in (DASHBOARDS / "prometheus").glob("*.yml"):
            (self.folder / f"{file.name}.rules").write_text(file.read_text())
        targets = [{"targets": [f"127.0.0.1:{port}"], "labels": {"instance": "lab"}}]
        (self.folder / "config.yml").write_text(json.dumps({
            "global": {"scrape_interval": "2s", "evaluation_interval": "1s"},
            "rule_files": ["*.rules"],
            "scrape_configs": [{"job_name": "pmu", "static_configs": targets}] if port else [],
        }))

    def __enter__(self):
        self.process = subprocess.Popen([
            "prometheus", f"--config.file={self.folder}/config.yml", "--log.level=warn",
            f"--storage.tsdb.path={self.folder}/data", "--query.lookback-delta=1h",
            f"--web.listen-address=127.0.0.1:{self.port}", *self.flags,
        ])
        try:
            wait_for(self.is_ready, "Prometheus")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self.scratch.cleanup()

    def api(self, route, **parameters):
        return self.json(f"/api/v1/{route}?{urlencode(parameters)}")["data"]

    def rules(self):
        return [rule for group in self.api("rules")["groups"] for rule in group["rules"]]

    def time_for(self, expr):
        return time.time()

    def query(self, expr, **variables):
        """(labels, value) of each series now."""
        values = {**ALL, **variables, "__rate_interval": RATE_INTERVAL}
        expr = re.sub(r"\$([a-z_]+)", lambda found: str(values[found[1]]), expr)
        found = self.api("query", query=expr, time=self.time_for(expr))["result"]
        return [(series["metric"], float(series["value"][1])) for series in found]

    def panel(self, board, title, **variables):
        """A graph's values by the names that its legend formats give them."""
        shown = {}
        for target in panels(board)[title]["targets"]:
            for labels, value in self.query(target["expr"], **variables):
                name = re.sub(r"{{(\w+)}}", lambda found: labels[found[1]], target["legendFormat"])
                assert name not in shown, f"{title} has two series called {name}"
                shown[name] = value
        return shown

    def table(self, board, title, key, **variables):
        """A table's rows by the label `key`: labels by name, and values by heading."""
        rows = {}
        for target in panels(board)[title]["targets"]:
            for labels, value in self.query(target["expr"], **variables):
                row = rows.setdefault(labels[key], {})
                # Grafana would not merge series whose labels disagree.
                assert all(row.get(name, text) == text for name, text in labels.items()), labels
                row.update(labels, **{target["legendFormat"]: value})
        return rows

    def choices(self, board, variable):
        """What a dashboard's variable offers."""
        (found,) = (v for v in dashboard(board)["templating"]["list"] if v["name"] == variable)
        series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", found["query"]).groups()
        return {labels[label] for labels, _ in self.query(series)}


def record(guest):
    """Scrapes of a guest's exporter, with --interval=2s, that fill RATE_INTERVAL."""
    return [guest.next_metrics().text for _ in range(6)][1:]


class Recording(Prometheus):
    """Holds `scrapes` under each name in `instances`, as if the last had just been made,
    and `yesterday` a day earlier.

    Each is stamped with its snapshot's time, so no rate depends on this machine's speed.
    """

    def __init__(self, scrapes, instances=("lab",), yesterday=()):
        super().__init__(None)
        self.end, self.rules_ran = int(time.time()), False
        days = (scrapes, self.end), (yesterday, self.end - 86400)
        samples = []
        for text, offset in ((text, end - Metrics(day[-1]).time)
                             for day, end in days for text in day):
            stamp = round(Metrics(text).time + offset, 3)
            for name, labels, value in re.findall(f"^{SAMPLE.pattern}$", text, re.M):
                for instance in instances:
                    every = f'job="pmu",instance="{instance}",{labels}'.rstrip(",")
                    samples.append((f"{name}{{{every}}}", stamp, value))
        lines = [f"{series} {value} {stamp}\n" for series, stamp, value in sorted(samples)]
        (self.folder / "scrapes").write_text("".join([*lines, "# EOF\n"]))
        command = ["promtool", "tsdb", "create-blocks-from", "-q", "openmetrics", "scrapes", "data"]
        subprocess.run(command, cwd=self.folder, check=True)

    def wait_for_rules(self):
        """Twice, as one group uses what another records."""

        def evaluations():
            return {group["lastEvaluation"] for group in self.api("rules")["groups"]}

        for _ in range(0 if self.rules_ran else 2):
            earlier = evaluations()
            wait_for(lambda: earlier.isdisjoint(evaluations()), "the rules")
        self.rules_ran = True

    def rules(self):
        self.wait_for_rules()
        return super().rules()

    def time_for(self, expr):
        """Rules record in the present, from windows that reach back over the scrapes."""
        if ":pmu_" not in expr:
            return self.end
        self.wait_for_rules()
        return time.time()


def boards():
    return sorted(file.stem for file in (DASHBOARDS / "grafana").glob("*.json"))


def dashboard(board):
    return json.loads((DASHBOARDS / f"grafana/{board}.json").read_text())


def panels(board):
    return {panel["title"]: panel for panel in dashboard(board)["panels"] if panel["type"] != "row"}

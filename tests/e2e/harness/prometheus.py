"""A real Prometheus, and the dashboards' queries as Grafana would send them to it."""

import json
import re
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import urlencode

from . import ROOT, free_port, wait_for
from .exporter import Client

DASHBOARDS = ROOT / "dashboards"
RATE_INTERVAL = "12s"
ALL = {"job": ".+", "instance": ".+", "numa_node": ".+"}


class Prometheus(Client):
    """For a `with` block. Scrapes the exporter at `port` once under each name in `instances`.

    `durations` replaces times in the rules, such as "5m".
    """

    def __init__(self, port, instances=("lab",), prefix="/", durations=None):
        super().__init__(free_port())
        self.scratch = tempfile.TemporaryDirectory(prefix="pmu-prometheus-")
        folder = Path(self.scratch.name)
        for file in (DASHBOARDS / "prometheus").glob("*.yml"):
            (folder / f"{file.name}.rules").write_text(re.sub(
                r"\b\d+[mh]\b", lambda found: (durations or {}).get(found[0], found[0]),
                file.read_text()))
        targets = [{"targets": [f"127.0.0.1:{port}"], "labels": {"instance": i}} for i in instances]
        config = {
            "global": {"scrape_interval": "2s", "evaluation_interval": "2s"},
            "rule_files": ["*.rules"],
            "scrape_configs": [
                {"job_name": "pmu", "metrics_path": f"{prefix}metrics", "static_configs": targets}
            ],
        }
        (folder / "config.yml").write_text(json.dumps(config))
        self.process = subprocess.Popen([
            "prometheus", f"--config.file={folder}/config.yml", "--log.level=warn",
            f"--storage.tsdb.path={folder}/data", f"--web.listen-address=127.0.0.1:{self.port}",
        ])

    def __enter__(self):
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

    def query(self, expr, **variables):
        """(labels, value) of each series now."""
        values = {**ALL, **variables, "__rate_interval": RATE_INTERVAL}
        expr = re.sub(r"\$([a-z_]+)", lambda found: str(values[found[1]]), expr)
        found = self.api("query", query=expr)["result"]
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


def boards():
    return sorted(file.stem for file in (DASHBOARDS / "grafana").glob("*.json"))


def dashboard(board):
    return json.loads((DASHBOARDS / f"grafana/{board}.json").read_text())


def panels(board):
    return {panel["title"]: panel for panel in dashboard(board)["panels"] if panel["type"] != "row"}

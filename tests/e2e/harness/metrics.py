"""A strict reader of the Prometheus text format."""

import math
import re

SAMPLE = re.compile(r"([a-z_][a-z0-9_]*)(?:\{(.*)\})? (\S+)")
LABEL = re.compile(r'([a-z_][a-z0-9_]*)="((?:[^"\\]|\\["\\n])*)"(?:,|$)')


def unescape(value):
    return re.sub(r"\\(.)", lambda found: "\n" if found[1] == "n" else found[1], value)


class Metrics:
    def __init__(self, text):
        self.text = text
        self.series = {}
        for line in text.split("\n"):
            if not line or line.startswith("#"):
                continue
            sample = SAMPLE.fullmatch(line)
            assert sample and not LABEL.sub("", sample[2] or ""), f"malformed: {line!r}"
            labels = frozenset((k, unescape(v)) for k, v in LABEL.findall(sample[2] or ""))
            assert (sample[1], labels) not in self.series, f"repeated: {line!r}"
            # NaN would pass every test of the form "not too far off".
            assert math.isfinite(float(sample[3])) or not line.startswith("pmu_"), line
            self.series[sample[1], labels] = float(sample[3])

    def select(self, name, **labels):
        """(labels, value) of each series of `name` that has these labels."""
        wanted = {(key, str(value)) for key, value in labels.items()}
        named = ((has, value) for (n, has), value in self.series.items() if n == name)
        return [(dict(has), value) for has, value in named if wanted <= has]

    def total(self, name, **labels):
        """The sum of the selected series, or None if there is none."""
        found = self.select(name, **labels)
        return sum(value for _, value in found) if found else None

    def problem(self, collector):
        found = self.select("pmu_collector_problem_info", collector=collector)
        return found[0][0]["reason"] if found else None

    @property
    def time(self):
        return self.total("pmu_snapshot_timestamp_seconds")

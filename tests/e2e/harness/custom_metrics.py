"""Metrics of --metric, and what the lab's workloads make of them."""

import math
from collections import defaultdict

from .truth import key

# Each formula, the counters that it needs, and the same in Python.
METRICS = {
    "stores_per_load": (
        "memory_accesses.store / memory_accesses.load",
        ["memory_accesses.store", "memory_accesses.load"],
        lambda stores, loads: stores / loads,
    ),
    "negative": (
        "(branch_misses - branches) / retired",
        ["branch_misses", "branches", "instructions"],
        lambda misses, branches, instructions: (misses - branches) / instructions,
    ),
    # AMD and Alder Lake's E-cores lack it.
    "fill_buffer_share": (
        "share(fill_buffer_hits, memory_accesses.load)",
        ["fill_buffer_hits", "memory_accesses.load"],
        lambda hits, loads: hits / loads,
    ),
}
FLAGS = ["--event=retired=instructions"]
FLAGS += [f"--metric={name}={formula}" for name, (formula, *_) in METRICS.items()]


def expected(truth):
    scopes = defaultdict(list)
    for cpu in truth.loads:
        node = {"numa_node": truth.node(cpu)}
        for scope, labels in [("cpu", {"cpu": cpu, **node}), ("node", node), ("host", {})]:
            scopes[key(f"pmu_{scope}_custom_metric", **labels)].append(truth.rates(cpu))
    return {
        key(family, metric=name, **dict(labels)): function(
            *(sum(rates[counter] for rates in cpus) for counter in counters)
        )
        for (family, labels), cpus in scopes.items()
        for name, (_, counters, function) in METRICS.items()
        if all(counter in rates for rates in cpus for counter in counters)
    }


def differences(truth, metrics):
    """What is missing, superfluous or more than 2% off, as text."""
    wanted = expected(truth)
    got = {s: value for s, value in metrics.series.items() if s[0].endswith("_custom_metric")}
    return sorted(
        f"{s[0]}{dict(s[1])}: got {got.get(s)}, want {wanted.get(s)}"
        for s in wanted.keys() | got.keys()
        if not math.isclose(got.get(s, math.nan), wanted.get(s, math.nan), rel_tol=0.02)
    )

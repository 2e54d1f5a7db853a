"""Holds a JSON snapshot against the Prometheus text of the same moment."""

from .truth import OWN_LABEL, key

LABELS = {
    **OWN_LABEL,
    "page_faults": "kind",
    "custom_events": "event",
    "custom_metric": "metric",
    "memory_bytes": "op",
    "memory_read_seconds": "source",
    "timed_memory_reads": "source",
    "memory_latency_seconds": "source",
    "io_bytes": "op",
    "miss_latency_cycles": "level",
    "energy_joules": "domain",
    "samples": "collector",
    "lost_samples": "collector",
    "cache_hit_ratio": "level",
    "cache_misses_per_1000_instructions": "level",
    "topdown_ratio": "category",
    "topdown_level2_ratio": "category",
    "stall_ratio": "cause",
    "stall_detail_ratio": "cause",
    "coverage_ratio": "collector",
    "error_ratio": "collector",
}


def flatten(members, name, **place):
    for family, value in members.items():
        for own, number in value.items() if isinstance(value, dict) else [(None, value)]:
            labels = {**place, LABELS[family]: own} if own else place
            if "socket" in place and family != "memory_bytes":
                labels.pop("numa_node", None)
            yield key(name.format(family), **labels), number


def histograms(node):
    for source, histogram in node.get("load_latency_cycles", {}).items():
        place = {"numa_node": node["numa_node"], "source": source}
        for part in ("count", "sum"):
            yield key(f"pmu_load_latency_cycles_{part}", **place), histogram[part]
        for bound, count in histogram["buckets"].items():
            yield key("pmu_load_latency_cycles_bucket", **place, le=bound), count


def series_in_json(document, metrics):
    """Assert that they agree series for series, and return the series."""
    found = {key("pmu_snapshot_timestamp_seconds"): document["timestamp_seconds"]}
    for name, state in document["collectors"].items():
        found[key("pmu_collector_up", collector=name)] = state["up"]
        if "reason" in state:
            found[key("pmu_collector_problem_info", collector=name, reason=state["reason"])] = 1
    found.update(flatten(document["host"]["derived"], "pmu_host_{}"))
    for node in document["nodes"]:
        place = {"numa_node": node["numa_node"]}
        found.update(flatten(node["derived"], "pmu_node_{}", **place))
        found.update(histograms(node))
        for series, value in flatten(node["counters"], "pmu_{}_total", **place):
            assert metrics.total(series[0], **dict(series[1])) == value, series
            if not document["cpus"] or "samples" in series[0]:
                found[series] = value
    for series, value in flatten(document["host"]["counters"], "pmu_{}_total"):
        assert metrics.total(series[0], **dict(series[1])) == value, series
    for socket in document["sockets"]:
        place = {label: socket[label] for label in ("socket", "numa_node") if label in socket}
        counters, derived = dict(socket["counters"]), dict(socket.get("derived", {}))
        for l3, results in counters.pop("l3_requests", {}).items():
            for result, count in results.items():
                labels = {"socket": socket["socket"], "l3": l3, "result": result}
                found[key("pmu_l3_requests_total", **labels)] = count
        peak = {name: derived.pop(name) for name in list(derived) if "peak" in name}
        found.update(flatten(counters, "pmu_{}_total", **place))
        found.update(flatten(peak, "pmu_{}", **place))
        found.update(flatten(derived, "pmu_socket_{}", **place))
    for cpu in document["cpus"]:
        place = {label: cpu[label] for label in ("cpu", "numa_node")}
        found.update(flatten(cpu["counters"], "pmu_{}_total", **place))
        found.update(flatten(cpu["derived"], "pmu_cpu_{}", **place))
        found[
            key("pmu_cpu_info", **place, **{k: cpu[k] for k in ("socket", "core", "core_type")})
        ] = 1
    for cgroup in document["cgroups"]:
        place = {"id": cgroup["id"]}
        found.update(flatten(cgroup["counters"], "pmu_cgroup_{}_total", **place))
        found.update(flatten(cgroup["derived"], "pmu_cgroup_{}", **place))
        labels = {name: text for name, text in cgroup.items() if isinstance(text, str)}
        found[key("pmu_cgroup_info", **labels)] = 1

    text_only = ("process_", "pmu_model_info", "pmu_exporter_build_info", "pmu_per_core_info")
    assert found == {
        s: value for s, value in metrics.series.items() if not s[0].startswith(text_only)
    }
    return found

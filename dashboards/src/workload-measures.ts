// Formulas over the series of containers and services.

import { HOST, Source, max, sum } from "./promql.js";

export const WORKLOAD = [...HOST, "id"];
export const ON_WORKLOAD = `on (${WORKLOAD.join(", ")})`;

function rate(from: Source, family: string, ...matchers: string[]): string {
  return sum(WORKLOAD, from.rate(`pmu_cgroup_${family}_total`, ...matchers));
}

/** A zero divisor gives no series. */
const over = (top: string, bottom: string): string => `${top}\n/\n(${bottom} > 0)`;

export const cpus = (from: Source): string => rate(from, "cpu_seconds");

export const switches = (from: Source): string => rate(from, "context_switches");

export const faults = (from: Source): string => rate(from, "page_faults");

export const ipc = (from: Source): string => over(rate(from, "instructions"), rate(from, "cycles"));

export const l3Misses = (from: Source): string => rate(from, "cache_misses", 'level="l3"');

export const l3MissesPer1000 = (from: Source): string =>
  `1000 * ${over(l3Misses(from), rate(from, "instructions"))}`;

export const shareOfL3Misses = (from: Source): string =>
  `${l3Misses(from)}\n/ on (${HOST.join(", ")}) group_left ()\n(${sum(HOST, l3Misses(from))} > 0)`;

export const remoteDram = (from: Source): string =>
  over(
    rate(from, "l3_miss_loads", 'source="remote_dram"'),
    rate(from, "l3_miss_loads", 'source=~"local_dram|remote_dram"'),
  );

export const backendBound = (from: Source): string =>
  over(rate(from, "topdown_slots", 'category="backend_bound"'), rate(from, "topdown_slots"));

/** Its CPU time a second that is lost to the backend. */
export const stalledCpus = (from: Source): string => `(${backendBound(from)}) * ${cpus(from)}`;

export const coverage = (from: Source): string =>
  `min by (${WORKLOAD.join(", ")}) (${from.select("pmu_cgroup_coverage_ratio")})`;

/**
 * 1 for each workload, with the best name that there is in the label `workload`. Those of pods come
 * from kube-state-metrics, which puts the runtime before a container's id.
 */
export function names(from: Source): string {
  const info = (...matchers: string[]): string => from.select("pmu_cgroup_info", ...matchers);
  const copied = (label: string, name: string, pattern: string): string =>
    `label_replace(${info(`${label}!=""`)}, "workload", "${name}", "${label}", "${pattern}")`;
  const joined = (key: string, labels: string[], kube: string): string =>
    `label_join(${info(`${key}!=""`)} * on (${key}) group_left (${labels.join(", ")}) ` +
    `${max([key, ...labels], kube)}, "workload", "/", "${labels.join('", "')}")`;
  const containers =
    'label_replace(kube_pod_container_info, "container_id", "$1", "container_id", ".+://(.+)")';
  const choices = [
    joined("container_id", ["namespace", "pod", "container"], containers),
    joined("uid", ["namespace", "pod"], "kube_pod_info"),
    copied("container_id", "container $1", "(.{12}).*"),
    copied("unit", "$1", "(.+)"),
    copied("id", "$1", "(.+)"),
  ];
  return max([...WORKLOAD, "workload"], choices.join(`\nor ${ON_WORKLOAD}\n`));
}

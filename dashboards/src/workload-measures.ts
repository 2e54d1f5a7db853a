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

/** 1 for each workload, with its name in `label`. A rollout can leave two series for a moment. */
export function names(from: Source, label = "workload"): string {
  const info = max([...WORKLOAD, "name"], from.select("pmu_cgroup_info"));
  const one = `topk by (${WORKLOAD.join(", ")}) (1, ${info})`;
  return max([...WORKLOAD, label], `label_replace(${one}, "${label}", "$1", "name", "(.+)")`);
}

/** A collector's mean error over the window. */
export const error = (from: Source, collector: string): string =>
  max(
    WORKLOAD,
    `avg_over_time(${from.select("pmu_cgroup_error_ratio", `collector="${collector}"`)}[5m])`,
  );

// Recording rules: a few series a host, node or workload, for the alerts and for large fleets.

import * as measure from "./measures.js";
import { HOST, NODE, Source } from "./promql.js";
import * as workload from "./workload-measures.js";

export interface Recording {
  name: string;
  measure: measure.Measure;
}

export const PER_HOST = {
  cycles: { name: "instance:pmu_cycles:rate5m", measure: measure.cycles },
  ipc: { name: "instance:pmu_instructions_per_cycle:ratio_rate5m", measure: measure.ipc },
  losses: { name: "instance_category:pmu_topdown_lost:ratio_rate5m", measure: measure.losses },
  memoryBound: {
    name: "instance:pmu_memory_bound:ratio_rate5m",
    measure: measure.topdownLevel2("memory_bound"),
  },
  l3Misses: {
    name: "instance:pmu_l3_misses_per_1000_instructions:ratio_rate5m",
    measure: measure.cacheMisses("l3"),
  },
  remoteDram: { name: "instance:pmu_remote_dram:ratio_rate5m", measure: measure.remoteDram },
} satisfies Record<string, Recording>;

const PER_NODE: Recording[] = [
  { name: "numa_node:pmu_cycles:rate5m", measure: measure.cycles },
  { name: "numa_node:pmu_remote_dram_loads:rate5m", measure: measure.remoteDramLoads },
  { name: "numa_node:pmu_remote_dram:ratio_rate5m", measure: measure.remoteDram },
  { name: "numa_node:pmu_hitm_per_1000_instructions:ratio_rate5m", measure: measure.hitm },
  { name: "numa_node:pmu_slow_loads:ratio_rate5m", measure: measure.slowLoads },
];

const L3_MISSES = "cgroup:pmu_l3_misses:rate5m";

const PER_WORKLOAD: Recording[] = [
  { name: "cgroup:pmu_cpu_seconds:rate5m", measure: workload.cpus },
  { name: "cgroup:pmu_instructions_per_cycle:ratio_rate5m", measure: workload.ipc },
  { name: L3_MISSES, measure: workload.l3Misses },
  {
    // Over the hour that ended 15 minutes ago. All of a new workload's misses are a rise.
    name: "cgroup:pmu_l3_misses_rise:rate5m",
    measure: () => `${L3_MISSES} - avg_over_time(${L3_MISSES}[1h] offset 15m)\nor ${L3_MISSES}`,
  },
];

export function recordingRules(): object {
  const everything = new Source([], "5m");
  const group = (name: string, recordings: Recording[], by: string[]): object => ({
    name,
    rules: recordings.map((rule) => ({ record: rule.name, expr: rule.measure(everything, by) })),
  });
  return {
    groups: [
      group("pmu_hosts", Object.values(PER_HOST), HOST),
      group("pmu_nodes", PER_NODE, NODE),
      group("pmu_workloads", PER_WORKLOAD, workload.WORKLOAD),
    ],
  };
}

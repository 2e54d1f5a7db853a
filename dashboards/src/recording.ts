// Recording rules: a few series a host, node or workload, for the alerts and for large fleets.

import * as measure from "./measures.js";
import { HOST, NODE, Source, max } from "./promql.js";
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

const CPUS = "cgroup:pmu_cpu_seconds:rate5m";
const IPC = "cgroup:pmu_instructions_per_cycle:ratio_rate5m";
const L3_MISSES = "cgroup:pmu_l3_misses:rate5m";
const RISE = "cgroup:pmu_l3_misses_rise:rate5m";
const LOSS = "cgroup:pmu_instructions_per_cycle_loss:ratio_rate5m";

/** What now is held against. A change is half of it after 75 minutes, which ends its alert. */
const past = (name: string): string => `${name}[2h] offset 15m`;

/** The time since which `condition` has held. The rule reads its own last result. */
const onset = (name: string, condition: (from: Source) => string): Recording => ({
  name,
  measure: (from) => `(${name} and (${condition(from)}))\nor\n(${condition(from)}) * 0 + time()`,
});

const PER_WORKLOAD: Recording[] = [
  { name: "cgroup:pmu_name:info", measure: (from) => workload.names(from, "name") },
  { name: CPUS, measure: workload.cpus },
  { name: IPC, measure: workload.ipc },
  { name: L3_MISSES, measure: workload.l3Misses },
  {
    // Before a workload began, its misses count as none.
    name: RISE,
    measure: () =>
      `${L3_MISSES} - sum_over_time(${past(L3_MISSES)})\n/ on (${HOST.join(", ")}) group_left ()\n` +
      `${max(HOST, `count_over_time(${past(L3_MISSES)})`)}\nor ${L3_MISSES}`,
  },
  { name: LOSS, measure: () => `1 - ${IPC} / (avg_over_time(${past(IPC)}) > 0)` },
  onset(
    "cgroup:pmu_slowed:timestamp_seconds",
    (from) =>
      `${LOSS}{id!~"/|other"} > 0.25 and ${CPUS} > 0.1\nunless ${LOSS} < 2 * ${workload.error(from, "core")}`,
  ),
  onset(
    "cgroup:pmu_l3_misses_risen:timestamp_seconds",
    (from) =>
      `${RISE} > 1e6 and ${RISE} > ${L3_MISSES} / 2\n` +
      `unless ${RISE} < 2 * ${L3_MISSES} * ${workload.error(from, "cache")}`,
  ),
  {
    // The first to rise, but not long before anyone slowed down. A victim's own misses rise with
    // its neighbour's and can show sooner, so it needs a lead of two minutes. Then size decides.
    name: "cgroup:pmu_noisy_neighbour:info",
    measure: () => {
      const [risen, slowed] = ["l3_misses_risen", "slowed"].map(
        (what) => `cgroup:pmu_${what}:timestamp_seconds`,
      );
      const by = HOST.join(", ");
      const recent = `(${risen} > on (${by}) group_left () min by (${by}) (${slowed}) - 900)`;
      return `0 * bottomk by (${by}) (1,\n${recent}\n+ (${slowed} * 0 + 120 or ${risen} * 0) + 1e6 / ${RISE}) + 1`;
    },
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

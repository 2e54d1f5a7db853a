// Which container or service causes the misses, and which one pays for them?

import * as units from "@grafana/grafana-foundation-sdk/units";
import { BoardSpec, HOST_UID, MEMORY_UID, WORKLOADS_UID } from "./board.js";
import { workloadErrors } from "./measures.js";
import { FLAME_GRAPH, encoded, flameLink } from "./page.js";
import { PanelBuilder, Spec, lines } from "./panels.js";
import { hosts } from "./promql.js";
import { ERROR_SHOWN, IPC, L3_MISSES, errorColumn } from "./shared-panels.js";
import { Column, ROW_HOST, TableSpec, hostColumn, shareColumn, table } from "./tables.js";
import * as measure from "./workload-measures.js";

const ABSENT = "Not measured: needs --collector.cgroups, and a CPU with these events";

const among = (query: string, chosen: string): string =>
  `(${query})\nand ${measure.ON_WORKLOAD}\n${chosen}`;

const CPUS: Column = { heading: "CPUs used", query: measure.cpus(hosts), unit: units.NoUnit };
const PER_1000: Column = {
  heading: "L3 misses / 1,000 instr.",
  query: measure.l3MissesPer1000(hosts),
  unit: units.NoUnit,
};
const SEEN: Column = {
  ...shareColumn("Time seen", measure.coverage(hosts)),
  look: [{ id: "decimals", value: 2 }],
};

/** With the page's filter in `cgroup`. No filter selects just "other", so it gets the whole host. */
const NAMES =
  `label_replace(label_replace(${measure.names(hosts)}, "cgroup", "/", "", ""), ` +
  '"cgroup", "$1", "id", "(/.*)")';

const CODE: Column = {
  heading: "Code",
  label: "cgroup",
  look: [
    {
      id: "mappings",
      value: [{ type: "regex", options: { pattern: ".+", result: { text: FLAME_GRAPH } } }],
    },
    { id: "links", value: [flameLink(ROW_HOST, { cgroup: encoded("__value.raw") })] },
  ],
};

/** The twenty workloads that have the most in the first column. */
function ranking(words: Pick<TableSpec, "title" | "means" | "advice">, columns: Column[]) {
  const top = `topk(20, ${columns[0].query})`;
  const links = { [WORKLOADS_UID]: "Its workloads", [HOST_UID]: "Host", [MEMORY_UID]: "Memory" };
  const all: Column[] = [
    { heading: "Workload", label: "workload", query: NAMES },
    hostColumn(links),
    ...columns,
    CODE,
  ];
  return table({
    ...words,
    means: `${words.means} ${ERROR_SHOWN}`,
    absent: ABSENT,
    columns: all.map((column) => ({ ...column, query: column.query && among(column.query, top) })),
    sortBy: columns[0].heading,
    descending: true,
  }).height(10);
}

/** `query` for the ten workloads that have the most of `rank`. */
function overTime(spec: Omit<Spec, "queries">, query: string, rank = query): PanelBuilder {
  const named =
    `(${among(query, `topk(10, ${rank})`)})\n` +
    `* ${measure.ON_WORKLOAD} group_left (workload, cgroup)\n${NAMES}`;
  const link = flameLink("__field.labels.instance", { cgroup: encoded("__field.labels.cgroup") });
  return lines({
    ...spec,
    absent: ABSENT,
    queries: { "{{workload}} on {{instance}}": named },
  }).overrideByFieldType("number", [{ id: "links", value: [link] }]);
}

const causes = ranking(
  {
    title: "Who causes the misses",
    means:
      "The workloads with the most loads that miss L3. Each such load pushes other data out of " +
      "the cache and takes memory bandwidth. " +
      '"other" is short jobs and workloads without series of their own.',
    advice: "move the top one to another node or host, or limit its CPU time or its cache.",
  },
  [
    { heading: "L3 misses / s", query: measure.l3Misses(hosts), unit: units.Short },
    shareColumn("Of its host's", measure.shareOfL3Misses(hosts)),
    PER_1000,
    shareColumn("Remote DRAM", measure.remoteDram(hosts)),
    errorColumn(measure.WORKLOAD, workloadErrors(["core", "cache", "numa"])),
    CPUS,
    SEEN,
  ],
);

const victims = ranking(
  {
    title: "Who stalls",
    means:
      "The workloads that lose the most CPU time waiting for data or results (backend bound). " +
      "With many L3 misses per 1,000 instructions, they wait for memory.",
    advice: "see below whether its instructions per cycle fell when another's misses rose.",
  },
  [
    { heading: "CPUs stalled", query: measure.stalledCpus(hosts), unit: units.NoUnit },
    shareColumn("Backend bound", measure.backendBound(hosts)),
    { heading: "IPC", query: measure.ipc(hosts), unit: units.NoUnit },
    PER_1000,
    errorColumn(measure.WORKLOAD, workloadErrors(["core", "cache", "topdown"])),
    CPUS,
    SEEN,
  ],
);

const busiest = measure.cpus(hosts);

const together = [
  overTime(
    {
      title: "L3 misses a second",
      means: "The ten workloads with the most loads that miss L3.",
      advice: "look for one that rises when a neighbour's instructions per cycle fall.",
      unit: units.Short,
    },
    measure.l3Misses(hosts),
  ),
  overTime({ ...IPC, title: "Instructions per cycle of the busiest" }, measure.ipc(hosts), busiest),
];

const why = [
  overTime(
    { ...L3_MISSES, title: "L3 misses per 1,000 instructions of the busiest" },
    measure.l3MissesPer1000(hosts),
    busiest,
  ),
  overTime(
    {
      title: "Backend bound share of the busiest",
      means: "The share of each one's capacity that is lost to waiting for data or results.",
      advice: "if it grew while the workload stayed the same, look for a new neighbour.",
      unit: units.PercentUnit,
    },
    measure.backendBound(hosts),
    busiest,
  ),
];

const kernel = [
  overTime(
    {
      title: "CPUs used",
      means: "CPU time a second of the ten busiest workloads.",
      advice: "more time for the same work means that each instruction has become slower.",
      unit: units.NoUnit,
    },
    busiest,
  ),
  overTime(
    {
      title: "Context switches a second",
      means: "How often a workload's tasks leave a CPU, willingly or not.",
      advice: "with very many, look for a contended lock or more threads than CPUs.",
      unit: units.Short,
    },
    measure.switches(hosts),
  ),
  overTime(
    {
      title: "Page faults a second",
      means: "How often a workload touches memory that is not mapped yet.",
      advice: "reuse memory instead of returning it, or raise the workload's memory limit.",
      unit: units.Short,
    },
    measure.faults(hosts),
  ),
];

export const workloads: BoardSpec = {
  uid: WORKLOADS_UID,
  title: "PMU / Workloads",
  description: "Containers and services that cause cache misses, and those that stall on them.",
  subject: "fleet",
  sections: [
    { title: "Who causes it, and who suffers?", lines: [[causes], [victims]] },
    { title: "Did they change together?", lines: [together, why] },
    { title: "What does the kernel count?", lines: [kernel] },
  ],
};

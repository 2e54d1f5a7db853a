// Which host? One row each, and the worst of them over time.

import * as units from "@grafana/grafana-foundation-sdk/units";
import { BoardSpec, HOST_UID, MEMORY_UID, Section, WORKLOADS_UID } from "./board.js";
import { hostErrors, largestLoss } from "./measures.js";
import { flameLink } from "./page.js";
import { PanelBuilder, Spec, lines } from "./panels.js";
import { HOST, Source, hosts } from "./promql.js";
import { PER_HOST, Recording } from "./recording.js";
import {
  ERROR,
  ERROR_SHOWN,
  IPC,
  L3_MISSES,
  MEMORY_BOUND,
  REMOTE_DRAM,
  errorColumn,
  problems,
} from "./shared-panels.js";
import { Column, bottleneckColumns, hostColumn, shareColumn, table } from "./tables.js";

/** Gives the query for one of the per-host measures. */
type Reader = (recording: Recording, from?: Source) => string;

const HOST_COLUMN = hostColumn({
  [HOST_UID]: "Host",
  [MEMORY_UID]: "Memory",
  [WORKLOADS_UID]: "Workloads",
});

function ranking(read: Reader): PanelBuilder {
  // A hybrid processor has a series for each kind of core.
  const models = `max by (job, instance, model) (${hosts.select("pmu_model_info")})`;
  return table({
    title: "Hosts",
    means:
      "Each host now. Bottleneck is the largest share of its CPUs' capacity that does no useful " +
      "work. Activity is the cycles run a second by all its CPUs: the shares of an idle host " +
      "matter little. Vendors count somewhat differently, so trust only large differences " +
      `between models. ${ERROR_SHOWN}`,
    advice: "sort by any column, then follow a host's link.",
    columns: [
      HOST_COLUMN,
      { heading: "Processor", label: "model", query: `topk by (job, instance) (1, ${models})` },
      { heading: "Activity", query: read(PER_HOST.cycles), unit: units.Hertz },
      { heading: "IPC", query: read(PER_HOST.ipc), unit: units.NoUnit },
      ...bottleneckColumns(largestLoss(HOST, read(PER_HOST.losses))),
      shareColumn("Waiting for memory", read(PER_HOST.memoryBound)),
      { heading: "L3 misses / 1,000 instr.", query: read(PER_HOST.l3Misses), unit: units.NoUnit },
      shareColumn("Remote DRAM", read(PER_HOST.remoteDram)),
      errorColumn(HOST, hostErrors(["core", "topdown", "topdown2", "cache", "numa"])),
    ],
    sortBy: "Lost to it",
    descending: true,
  }).height(12);
}

function changes(read: Reader): PanelBuilder {
  const change = (heading: string, recording: Recording): Column => ({
    heading,
    query: `(${read(recording)})\n/\n((${read(recording, hosts.earlier("1d"))}) > 0) - 1`,
    unit: units.PercentUnit,
  });
  return table({
    title: "Hosts against the same time yesterday",
    means:
      "By how much each figure has changed in a day. A host is held against itself, so this " +
      "shows a change also among unlike hosts, and leaves the daily rhythm out.",
    advice: "look at those whose IPC fell while their activity stayed or rose.",
    absent: "Not measured a day ago",
    columns: [
      HOST_COLUMN,
      change("IPC", PER_HOST.ipc),
      change("Activity", PER_HOST.cycles),
      change("Waiting for memory", PER_HOST.memoryBound),
      change("L3 misses / 1,000 instr.", PER_HOST.l3Misses),
      change("Remote DRAM", PER_HOST.remoteDram),
    ],
    sortBy: "IPC",
    descending: false,
  }).height(10);
}

function worstOverTime(read: Reader): Section {
  const url =
    `/d/${HOST_UID}?var-instance=\${__field.labels.instance:percentencode}` +
    "&${datasource:queryparam}&${__url_time_range}";
  const worst = (title: string, words: Omit<Spec, "title" | "queries">, query: string) =>
    lines({ ...words, title, queries: { "{{instance}}": query } }).overrideByFieldType("number", [
      { id: "links", value: [{ title: "Host", url }, flameLink("__field.labels.instance")] },
    ]);
  const highest = (recording: Recording): string => `topk(10, ${read(recording)})`;
  return {
    title: "The ten worst hosts at each moment",
    lines: [
      [
        worst("Fewest instructions per cycle", IPC, `bottomk(10, ${read(PER_HOST.ipc)})`),
        worst("Most waiting for memory", MEMORY_BOUND, highest(PER_HOST.memoryBound)),
      ],
      [
        worst("Most L3 misses per 1,000 instructions", L3_MISSES, highest(PER_HOST.l3Misses)),
        worst("Most remote DRAM", REMOTE_DRAM, highest(PER_HOST.remoteDram)),
      ],
    ],
  };
}

function noisyCollectors(): PanelBuilder {
  const error = errorColumn([...HOST, "collector"], hostErrors([".+"]));
  return table({
    title: "Collectors that are noisy",
    means: `${ERROR.means} ${ERROR_SHOWN}`,
    advice: ERROR.advice,
    absent: "No collector reports a large error",
    columns: [HOST_COLUMN, { heading: "Collector", label: "collector" }, error],
    sortBy: error.heading,
    descending: true,
  });
}

function sections(read: Reader): Section[] {
  return [
    { title: "Which host is held up, and by what?", lines: [[ranking(read)]] },
    { title: "Which host has changed?", lines: [[changes(read)]] },
    worstOverTime(read),
    { title: "What is not measured?", lines: [[problems([HOST_COLUMN]), noisyCollectors()]] },
  ];
}

export const fleet: BoardSpec = {
  uid: "pmu-fleet",
  title: "PMU / Fleet",
  description: "Hosts ranked by what holds their CPUs up.",
  subject: "fleet",
  sections: sections(({ measure }, from = hosts) => measure(from, HOST)),
};

export const recordedFleet: BoardSpec = {
  uid: "pmu-fleet-recorded",
  title: "PMU / Fleet (recorded)",
  description: "The Fleet dashboard for many hosts. Prometheus needs the recording rules.",
  subject: "fleet",
  // Dropping the names lets Grafana merge the series of a host into one row.
  sections: sections(({ name }, from = hosts) => `max without () (${from.select(name)})`),
};

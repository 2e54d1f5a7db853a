// Why does this host wait for memory?

import * as units from "@grafana/grafana-foundation-sdk/units";
import { BoardSpec, MEMORY_UID, Section } from "./board.js";
import * as measure from "./measures.js";
import { PanelBuilder, bucketHeatMap, figure, lines, stacked } from "./panels.js";
import { hosts, max, nodes, ratio, shares, sum } from "./promql.js";
import { L3_MISSES, REMOTE_DRAM, hotspots, memoryFigures } from "./shared-panels.js";
import { SOURCES } from "./terms.js";

const LEVELS = ["l1d", "l2", "l3"];

const hits = (level: string): string => nodes.rate("pmu_cache_hits_total", `level="${level}"`);
const misses = (level: string): string => nodes.rate("pmu_cache_misses_total", `level="${level}"`);
const lookups = (level: string): string => `(${hits(level)} + ${misses(level)})`;
const fillBufferHits = nodes.rate("pmu_fill_buffer_hits_total");
const ofAllLoads = (part: string): string =>
  ratio([], part, `(${lookups("l1d")} or ${fillBufferHits})`);

const perInstructions = (events: string, own?: string): string =>
  measure.per1000Instructions(nodes, [], events, own);

function eachLevel(query: (level: string) => string): Record<string, string> {
  return Object.fromEntries(LEVELS.map((level) => [level, query(level)]));
}

const overview: Section = {
  title: "Does memory hold the CPUs up?",
  lines: [
    [
      ...memoryFigures(),
      figure({
        title: "Very slow loads",
        means: "Of the sampled loads that missed L1, the share that took over 1,024 cycles.",
        advice: "see whether memory traffic is at its limit, and which source the slow loads have.",
        unit: units.PercentUnit,
        queries: { share: measure.slowLoads(nodes, []) },
      }),
    ],
  ],
};

const caches: Section = {
  title: "Where do loads find their data?",
  lines: [
    [
      stacked({
        title: "Where loads are served",
        means:
          "A load tries each cache in turn, and each is slower than the last. Even a thin band " +
          "beyond L3 can cause most of the waiting.",
        advice: "keep data that is used together close together.",
        unit: units.PercentUnit,
        queries: {
          l1d: ofAllLoads(hits("l1d")),
          fill_buffer: ofAllLoads(fillBufferHits),
          l2: ofAllLoads(hits("l2")),
          l3: ofAllLoads(hits("l3")),
          beyond: ofAllLoads(misses("l3")),
        },
        terms: { ...SOURCES, beyond: { name: "Beyond L3", color: SOURCES.remote_dram.color } },
      }),
      stacked({
        title: "Where L3 misses are served",
        means: "The loads that missed every cache of their own, by what served them.",
        advice: "if remote sources are wide, keep each process and its memory on one node.",
        unit: units.PercentUnit,
        queries: { "{{source}}": shares([], nodes.rate("pmu_l3_miss_loads_total"), "source") },
        terms: SOURCES,
      }),
    ],
    [
      lines({
        title: "Hit ratio by level",
        means: "The share that each cache serves of the loads that reach it.",
        advice: "a low ratio matters only if many loads get that far: check the misses beside it.",
        unit: units.PercentUnit,
        queries: eachLevel((level) => ratio([], hits(level), lookups(level))),
        terms: SOURCES,
      }).max(1),
      lines({
        ...L3_MISSES,
        title: "Misses per 1,000 instructions",
        means:
          "How often each cache is missed for the work done. A miss in L3 costs by far the most.",
        queries: eachLevel((level) => measure.cacheMisses(level)(nodes, [])),
        terms: SOURCES,
      }),
    ],
  ],
};

function percentile(title: string, quantile: number): PanelBuilder {
  return lines({
    title,
    means:
      `The cycles within which ${100 * quantile}% of each source's sampled loads finish, ` +
      "estimated from buckets that double in width. 4,096 stands for that or more.",
    advice: "DRAM that slows down as traffic grows is saturated: move fewer bytes, or spread them.",
    unit: units.NoUnit,
    queries: { "{{source}}": measure.latencyQuantile(quantile)(nodes, ["source"]) },
    terms: SOURCES,
  }).axisLabel("cycles");
}

const latency: Section = {
  title: "How long do loads take?",
  lines: [
    [
      bucketHeatMap(
        {
          title: "Load latency",
          means:
            "The share of sampled loads by the cycles they took. Low rows are caches; from about " +
            "256 up it is DRAM. AMD times only the loads that missed L1.",
          advice: "when the upper rows fill, see beside this which source the waiting comes from.",
          unit: units.PercentUnit,
          queries: {
            "{{le}}":
              `${sum(["le"], nodes.rate("pmu_load_latency_cycles_bucket"))}\n` +
              "/ on () group_left ()\n" +
              `(${sum([], nodes.rate("pmu_load_latency_cycles_count"))} > 0)`,
          },
        },
        "cycles",
      ),
      stacked({
        title: "Share of the waiting by source",
        means: "The cycles that sampled loads took, added up by where they found their data.",
        advice: "work on the widest band, however few loads it has.",
        unit: units.PercentUnit,
        queries: { "{{source}}": shares([], nodes.rate("pmu_load_latency_cycles_sum"), "source") },
        terms: SOURCES,
      }).height(10),
    ],
    [percentile("Median latency by source", 0.5), percentile("99th percentile by source", 0.99)],
  ],
};

const dramLoads = (source: string): string =>
  sum(["numa_node"], nodes.rate("pmu_l3_miss_loads_total", `source="${source}"`));

const readRate = (family: string): string => sum(["socket", "source"], hosts.rate(family));

const limits: Section = {
  title: "How full is memory, and how slow?",
  lines: [
    [
      lines({
        title: "Memory utilisation",
        means:
          "Each socket's traffic as a share of what its channels can move in theory. " +
          "Programs reach 70 to 90%.",
        advice: "near that limit, move fewer bytes, or spread the work and its memory.",
        unit: units.PercentUnit,
        queries: {
          "Socket {{socket}}": max(["socket"], hosts.select("pmu_socket_memory_utilization_ratio")),
          "Socket {{socket}}, fullest channel": max(
            ["socket"],
            hosts.select("pmu_socket_fullest_channel_utilization_ratio"),
          ),
        },
      }).max(1),
      lines({
        title: "Memory latency",
        means: "The mean time of a read of memory, from L3 on. An idle socket has no figure.",
        advice: "if it grows with the utilisation, reads are queueing for memory.",
        unit: units.Seconds,
        queries: {
          "Socket {{socket}}, {{source}}":
            `${readRate("pmu_memory_read_seconds_total")}\n/\n` +
            `(${readRate("pmu_timed_memory_reads_total")} >= 1000)`,
        },
      }),
      lines({
        title: "Mean latency of a miss",
        means: "The cycles that a miss of each cache takes, from counters. Most guests have L1's.",
        advice: "tens of cycles are the next cache, and hundreds are DRAM or another core.",
        unit: units.NoUnit,
        queries: Object.fromEntries(
          LEVELS.map((level) => [
            level,
            ratio(
              [],
              nodes.rate("pmu_miss_wait_cycles_total", `level="${level}"`),
              nodes.rate("pmu_timed_misses_total", `level="${level}"`),
            ),
          ]),
        ),
        terms: SOURCES,
      }).axisLabel("cycles"),
    ],
    [
      lines({
        title: "Traffic of links and devices",
        means: "What each socket sends to the others, and what its PCIe devices read and write.",
        advice: "both take their share of memory. Keep a device and its process on one socket.",
        unit: units.BytesPerSecondSI,
        queries: {
          "Socket {{socket}}, links": sum(["socket"], hosts.rate("pmu_link_bytes_total")),
          "Socket {{socket}}, devices {{op}}": sum(
            ["socket", "op"],
            hosts.rate("pmu_io_bytes_total"),
          ),
        },
      }),
      lines({
        title: "Link utilisation",
        means: "The share of their capacity that a socket's links use to send. Intel only.",
        advice: "keep each process and its memory on one node.",
        unit: units.PercentUnit,
        queries: {
          "Socket {{socket}}": max(["socket"], hosts.select("pmu_socket_link_utilization_ratio")),
        },
      }).max(1),
    ],
  ],
};

const dram: Section = {
  title: "Is DRAM far away?",
  lines: [
    [
      lines({
        ...REMOTE_DRAM,
        title: "Remote DRAM by node",
        queries: { "Node {{numa_node}}": measure.remoteDram(nodes, ["numa_node"]) },
      }).max(1),
      lines({
        title: "Local and remote DRAM loads by node",
        means:
          "Loads a second that each node's CPUs get from their own DRAM, and from another node's.",
        advice:
          "if remote loads are many, the exporter's " +
          "`/api/v1/hotspots?event=load_latency&by=placement` shows whose they are.",
        unit: units.CountsPerSecond,
        queries: {
          "Node {{numa_node}}, local": dramLoads("local_dram"),
          "Node {{numa_node}}, remote": dramLoads("remote_dram"),
        },
      }),
      lines({
        title: "Memory traffic",
        means:
          "Bytes through each socket's memory controllers, for all nodes. " +
          "Prefetches and devices count too.",
        advice:
          "a flat top while latency grows is the limit: move fewer bytes, or use all sockets.",
        unit: units.BytesPerSecondSI,
        queries: {
          "Socket {{socket}}, {{op}}": sum(["socket", "op"], hosts.rate("pmu_memory_bytes_total")),
        },
      }),
    ],
  ],
};

const costly: Section = {
  title: "Costly accesses, per 1,000 instructions",
  lines: [
    [
      lines({
        title: "Contended loads (HITM)",
        means:
          "Loads of a cache line that another core had changed. Intel only. Most guests can't " +
          "tell those of their own node from lines that were only read, and have no such figure.",
        advice:
          "look for a contended lock, or for variables that share a line. " +
          "The exporter's `/api/v1/contention` finds the line.",
        unit: units.NoUnit,
        queries: {
          l3_hitm: perInstructions(measure.localHitm(nodes)),
          remote_hitm: perInstructions(measure.remoteHitm(nodes)),
        },
        terms: SOURCES,
      }),
      lines({
        title: "Locks and splits",
        means: "Atomic operations, and accesses that straddle two cache lines.",
        advice: "for locks, keep counters per thread; for splits, align the data.",
        unit: units.NoUnit,
        queries: {
          "Locked loads": perInstructions(nodes.rate("pmu_locked_loads_total")),
          "Splits, {{op}}": perInstructions(nodes.rate("pmu_split_accesses_total"), "op"),
        },
      }),
      lines({
        title: "TLB misses",
        means:
          "Accesses whose address had to be looked up in the page tables. `data` is loads and " +
          "stores together, on CPUs that can't tell them apart.",
        advice: "use huge pages, or touch fewer pages.",
        unit: units.NoUnit,
        queries: {
          "{{op}}": perInstructions(nodes.rate("pmu_tlb_misses_total"), "op"),
        },
      }),
    ],
  ],
};

const code: Section = {
  title: "In which code?",
  lines: [
    [
      hotspots("load_latency", "Functions by waiting for loads", "the cycles that loads took"),
      hotspots("l3_misses", "Functions by L3 misses", "the loads that missed L3"),
    ],
  ],
};

export const memory: BoardSpec = {
  uid: MEMORY_UID,
  title: "PMU / Memory",
  description: "Where one host's loads find their data, how long they take, and for which code.",
  subject: "host",
  sections: [overview, limits, caches, latency, dram, code, costly],
};

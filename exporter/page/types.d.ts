// What the routes under api/v1 give, and what the page keeps. Only the type checker reads this.

/** A value by label. What has no series has no key. */
type Shares = Partial<Record<string, number>>;
type Values = Partial<Record<string, number | Shares>>;

interface Histogram {
  count: number;
  sum: number;
  buckets: Record<string, number>;
}

interface Measured {
  counters?: Values;
  derived?: Values;
}

interface NodeEntry extends Measured {
  numa_node: number;
  cpus: number[];
  load_latency_cycles?: Record<string, Histogram>;
}

interface CpuEntry extends Measured {
  cpu: number;
  numa_node: number;
  core_type?: string;
}

interface Snapshot {
  timestamp_seconds: number;
  interval_seconds: number;
  host: Measured & { hotspot_ratio?: Hotspot[] };
  nodes: NodeEntry[];
  sockets: (Measured & { numa_node?: number })[];
  cpus: CpuEntry[];
}

interface CollectorStatus {
  state: "up" | "partial" | "down" | "disabled";
  reason?: string;
  message?: string;
  remedy?: string;
}

interface Status {
  version: string;
  models: { vendor: string; model: string }[];
  /** What ends a turn. If it is the clock, the message says why. */
  pacing: { by: "work" | "clock" | "kernel" | "none"; message?: string; remedy?: string };
  collectors: Record<string, CollectorStatus>;
}

interface Hotspot {
  event: string;
  process: string;
  function: string;
  ratio: number;
}

/** The host, a node or a CPU. */
interface Scope {
  /** "host", "node1" or "cpu3". */
  id: string;
  name: string;
  /** Absent for the host. */
  node?: number;
  cpus: number[];
  coreType?: string;
  derived: Values;
  /** Counts over the reading's window. */
  counts: Values;
  /** The same per second; empty until there are two snapshots. */
  rates: Values;
  /** Sampled loads by source, over the window. A CPU has its node's. */
  latency: Record<string, Histogram>;
  /** The relative standard error by collector. A CPU has its node's. */
  errors: Shares;
}

interface Reading {
  time: number;
  /** The length of the window, or 0 if the counts are totals since the exporter started. */
  seconds: number;
  host: Scope;
  nodes: Scope[];
  cpus: Scope[];
  hotspots: Hotspot[];
}

/** A reading as the history keeps it: by scope, each figure and Top-Down share. */
interface Moment {
  time: number;
  values: Map<string, Shares>;
}

interface Figure {
  name: string;
  help: string;
  /** Whose error it has. */
  collectors: string[];
  value(scope: Scope): number | undefined;
  format(value: number): string;
}

interface Category {
  name: string;
  meaning: string;
  advice: string;
  /** The hotspot event that finds the code behind it. */
  event: string;
  parts?: string[];
}

/** How the cells of CPUs are coloured and labelled, and the legend to it. */
interface Coloring {
  legend: Child;
  collectors: string[];
  look(cpu: Scope): { style: string; value: string; text: string };
}

/** Everything that the page is drawn from. */
interface State {
  status?: Status;
  reading?: Reading;
  history: Moment[];
  /** Why the figures are not live. */
  trouble?: string;
}

type Child = Node | string | false | undefined | Child[];

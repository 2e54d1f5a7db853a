// What the routes under api/v1 give, and what the page keeps. Only the type checker reads this.

/** A value by label. What has no series has no key. */
type Shares = Partial<Record<string, number>>;
type Values = Partial<Record<string, number | Shares>>;

interface Histogram {
  count: number;
  sum: number;
  buckets: Record<string, number>;
}

interface Diagnosis {
  state: "measuring" | "idle" | "balanced" | "bottleneck" | "unknown";
  path: string[];
  summary: string;
  advice: string[];
  caveats: string[];
  worst_numa_node?: number;
  cpus?: number[];
  hotspots_query: string;
  data_routes?: string[];
}

interface SocketEntry {
  socket: number;
  numa_node?: number;
  rates: Values;
  derived?: Values;
}

interface Measured {
  rates: Values;
  derived: Values;
  diagnosis: Diagnosis;
}

interface NodeEntry extends Measured {
  numa_node: number;
  cpus: number[];
  recent_load_latency_cycles?: Record<string, Histogram>;
}

interface CpuEntry extends Measured {
  cpu: number;
  numa_node: number;
  topdown_shared_with?: number;
}

interface CoreTypeEntry extends Measured {
  core_type: string;
  cpus: number[];
}

interface CgroupEntry extends Measured {
  id: string;
  name: string;
}

interface Snapshot {
  timestamp_seconds: number;
  interval_seconds: number;
  window_seconds: number;
  host: Measured & { hotspot_ratio?: Hotspot[] };
  nodes: NodeEntry[];
  sockets: SocketEntry[];
  cpus: CpuEntry[];
  core_types: CoreTypeEntry[];
  cgroups: CgroupEntry[];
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
  uncounted_causes: string[];
}

interface Hotspot {
  event: string;
  process: string;
  function: string;
  ratio: number;
}

interface Scope {
  sockets: SocketEntry[];
  kind: "host" | "node" | "type" | "cpu" | "cgroup";
  /** "host", "node1", "type:efficiency", "cpu3" or "cgroup:/init.scope". */
  id: string;
  name: string;
  /** Of a node or a CPU. */
  node?: number;
  /** Of a CPU whose Top-Down is that of its whole core. */
  sibling?: number;
  /** Of a cgroup. */
  path?: string;
  cpus: number[];
  derived: Values;
  rates: Values;
  diagnosis: Diagnosis;
  /** Sampled loads by source, over the window. A CPU has its node's. */
  latency: Record<string, Histogram>;
  /** The relative standard error by collector. A type of core has the host's. */
  errors: Shares;
}

interface Reading {
  time: number;
  interval: number;
  /** The length of the window. */
  seconds: number;
  host: Scope;
  nodes: Scope[];
  /** Empty unless the CPU is hybrid. */
  types: Scope[];
  cpus: Scope[];
  cgroups: Scope[];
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
  /** How many of its operands a scope has, if it can have a value without all of them. */
  operands?: (scope: Scope) => number;
  /** The end of its scale, if that is fixed. */
  top?: number;
}

interface Category {
  name: string;
  meaning: string;
  parts?: string[];
}

interface Stall {
  name: string;
  color: string;
  explains?: string;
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
  /** Why the last request failed. */
  failure?: string;
  /** When the exporter last answered, and last had a new snapshot, by performance.now(). */
  answeredMs: number;
  newsMs: number;
}

type Filter = "process" | "thread" | "cgroup" | "container" | "pod";

/** Which function a stack's weight counts for: the innermost, the program's innermost, or each. */
type Count = "own" | "program" | "calls";

type RangePrefix = "" | "base_" | "span_";

/** In Unix seconds, without its end. */
interface TimeRange {
  from: number;
  until: number;
}

/** A comparison has neither where the difference is within the noise. */
interface Change {
  change?: number;
  new?: boolean;
}

interface ProfileRow extends Partial<Record<Filter, string>>, Change {
  ratio: number;
  weight: number;
  base_weight?: number;
  function?: string;
  file?: string;
  line?: number;
  wait?: string;
  data?: string;
  kind?: string;
  cpu_node?: number;
  data_node?: number;
  mean_cycles?: number;
  sources?: Record<string, number>;
}

interface LineOffset {
  offset: number;
  data: string;
  written: boolean;
  process: string;
  threads: string[];
  thread_count: number;
  samples: number;
  function: string;
  file?: string;
  line?: number;
}

interface ContendedLine {
  ratio: number;
  mean_cycles: number;
  process: string;
  data: string;
  verdict: string;
  probable?: boolean;
  advice: string;
  offsets: LineOffset[];
}

/** What api/v1/contention gives. */
interface ContentionReport {
  lines: ContendedLine[];
  notes: string[];
}

/** The further views of an event whose samples have data. */
interface DataReports {
  contention?: ContentionReport;
  functions?: ProfileReport;
  data: ProfileReport;
  placement: ProfileReport;
}

/** What api/v1/hotspots gives as JSON. */
interface ProfileReport extends TimeRange {
  event: string;
  recorded_seconds: number;
  samples: number;
  unit: string;
  hotspots: ProfileRow[];
  notes: string[];
}

/** The same with base_from. */
interface ComparisonReport extends ProfileReport, Change {
  measure: string;
  base_from: number;
  base_until: number;
  base_recorded_seconds: number;
  base_samples: number;
}

/** What api/v1/hotspots/timeline gives. */
interface Timeline extends TimeRange {
  event: string;
  by: "process" | "cgroup";
  unit: string;
  step_seconds: number;
  oldest?: number;
  has_store: boolean;
  recorded_seconds: number[];
  series: {
    process?: string;
    cgroup?: string;
    workload?: string;
    weight: number;
    weights: number[];
  }[];
}

/** A profile as release 1.1.0 stored it in the browser. Its time is by Date.now(). */
interface KeptProfile {
  query: string;
  takenMs: number;
  report: Omit<ProfileReport, "from" | "until" | "recorded_seconds"> & {
    seconds: number;
    age_seconds: number;
  };
  folded: string;
}

interface Frame {
  name: string;
  /** "render.c:14". */
  source?: string;
  /** A "library" is a runtime or a standard library. */
  kind: "process" | "user" | "jit" | "library" | "kernel";
}

interface Stack {
  /** The process, and then its code from the outermost call on. */
  frames: Frame[];
  weight: number;
}

interface Profile {
  query: string;
  report: ProfileReport;
  stacks: Stack[];
  /** The same without the frames of interpreters. */
  ownStacks: Stack[];
  weight: number;
}

/** The exporter's comparison of a profile with its base. */
interface Comparison {
  base: Profile;
  /** Its rows are lines. */
  report: ComparisonReport;
  functions: ProfileRow[];
  count: Count;
  /** The time of the exporter's oldest profile. */
  oldest?: number;
}

/** All that the exporter said to one query. */
interface Answer {
  profile: Profile;
  data?: DataReports;
  comparison?: Comparison;
}

/** A profile on show. */
interface Side {
  id: "only" | "before" | "after";
  name: string;
  profile: Profile;
  /** Its stacks, with the frames that are shown. */
  all: Stack[];
  /** The names down to the box that it is zoomed to, and that box's stacks. */
  path: string[];
  zoomed: Stack[];
  /** What the tables add up: the stacks of the zoom's process, or all. */
  stacks: Stack[];
  /** Turns a weight into a value that compares with the other side's. */
  divisor: number;
  amount(weight: number): string;
  format(value: number): string;
}

type Matcher = (name: string) => boolean;

/** The weight that fills a graph's width, and about how wide that is. */
interface Scale {
  span: number;
  pixels: number;
}

/** A rectangle of a flame graph. */
interface Box {
  path: string[];
  stacks: Stack[];
  weight: number;
  /** The weight to its left. */
  start: number;
  /** How many narrow boxes it stands for. */
  pooled?: number;
}

/** Everything that the flame graph's view is drawn from. */
interface Profiling {
  query?: string;
  shown?: Answer;
  failure?: string;
  /** Why the last action changed nothing. */
  notice?: string;
  isLoading: boolean;
  /** Settles when the latest load has its answer. */
  loaded?: Promise<void>;
  /** Counts the loads, so that a late answer to an earlier one is dropped. */
  loads: number;
  suggestions: Partial<Record<Filter, string[]>>;
  /** The last few answers by query, for Back. */
  recent: Map<string, Answer>;
  /** The "before" of release 1.1.0. */
  kept?: Profile;
  keptRead?: Promise<void>;
}

/** A range that is being dragged or moved by keys, and is not in the address yet. */
interface Draft {
  prefix: RangePrefix;
  range: TimeRange;
}

interface TimelineState {
  /** The choices that the reply is for, or will be. */
  choices?: string;
  reply?: Timeline;
  failure?: string;
  loads: number;
  isLoading: boolean;
  draft?: Draft;
}

type Child = Node | string | false | undefined | Child[];

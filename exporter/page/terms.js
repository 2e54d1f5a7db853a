// The exporter's labels in plain words.
"use strict";

/** An error ratio is shown once it passes this, as in the summary. */
const NOTABLE_ERROR = 0.05;

const ERROR_MEANING =
  `± marks an estimate whose standard error is over ${100 * NOTABLE_ERROR}%, because the work ` +
  "changed between the turns of its events. It is relative: 40% ±10% is likely 36% to 44%. " +
  "It is the error of the noisiest counter of that kind.";

/** Top-Down: level 1, whose `parts` name level 2. @type {Record<string, Category>} */
const CATEGORIES = {
  retiring: {
    name: "Useful work",
    meaning: "Instructions that ran to the end.",
    parts: ["light_operations", "heavy_operations"],
  },
  bad_speculation: {
    name: "Wrong guesses",
    meaning: "Work thrown away after the CPU guessed wrongly what comes next.",
    parts: ["branch_mispredicts", "machine_clears"],
  },
  frontend_bound: {
    name: "Waiting for instructions",
    meaning: "The CPU could not fetch and decode the code fast enough.",
    parts: ["fetch_latency", "fetch_bandwidth"],
  },
  backend_bound: {
    name: "Waiting for data or results",
    meaning: "Instructions were ready, but what they needed was not.",
    parts: ["memory_bound", "core_bound"],
  },
  smt_contention: {
    name: "Yielding to the sibling",
    meaning: "The other hardware thread of the same core had its turn.",
  },
  light_operations: {
    name: "Simple instructions",
    meaning: "Each is one step for the CPU.",
  },
  heavy_operations: {
    name: "Complex instructions",
    meaning: "Each takes several steps.",
  },
  branch_mispredicts: {
    name: "Mispredicted branches",
    meaning: "The code took a turn that the CPU did not expect.",
  },
  machine_clears: {
    name: "Pipeline restarts",
    meaning: "The CPU had to start over, often because another core wrote to the same data.",
  },
  fetch_latency: {
    name: "Fetching code",
    meaning: "The next instructions were not in the nearest cache, or lay behind a jump.",
  },
  fetch_bandwidth: {
    name: "Decoding code",
    meaning: "Instructions arrived, but too few at a time.",
  },
  memory_bound: {
    name: "Waiting for memory",
    meaning: "Data had to come from a slower cache or from DRAM.",
  },
  core_bound: {
    name: "Waiting for arithmetic",
    meaning: "A result was not ready yet, or the unit that computes it was busy.",
  },
};

const LEVEL_1 = [
  "retiring",
  "bad_speculation",
  "frontend_bound",
  "backend_bound",
  "smt_contention",
];

/** Below level 2, each after the cause that it explains. @type {Record<string, Stall>} */
const STALLS = {
  frontend: { name: "Instructions, for any reason", color: "frontend_bound" },
  backend: { name: "Data or results, for any reason", color: "backend_bound" },
  l1: { name: "L1 cache", color: "memory_bound" },
  page_walk: { name: "Page walks", color: "memory_bound", explains: "l1" },
  store_forwarding: { name: "Blocked store forwarding", color: "memory_bound", explains: "l1" },
  l2: { name: "L2 cache", color: "memory_bound" },
  l3: { name: "L3 cache", color: "memory_bound" },
  dram: { name: "DRAM", color: "memory_bound" },
  memory_bandwidth: { name: "Memory bandwidth", color: "memory_bound", explains: "dram" },
  memory_latency: { name: "Memory latency", color: "memory_bound", explains: "dram" },
  beyond_l2: { name: "Anything beyond L2", color: "memory_bound" },
  store: { name: "Stores", color: "memory_bound" },
  divider: { name: "Divisions", color: "core_bound" },
  icache: { name: "Instruction cache", color: "fetch_latency" },
  itlb: { name: "Instruction TLB", color: "fetch_latency" },
  branch_resteer: { name: "Fetching anew after a branch", color: "fetch_latency" },
};

/** The states of a diagnosis that names no bottleneck. */
const STATES = {
  measuring: "Measuring",
  idle: "Nearly idle",
  balanced: "No bottleneck stands out",
  unknown: "The bottleneck is not known",
};

/** @type {Partial<Record<string, string>>} */
const CORE_TYPES = { performance: "P-cores", efficiency: "E-cores" };

/** Where a load can find its data, nearest first. @type {Record<string, string>} */
const SOURCES = {
  l1d: "L1 cache",
  fill_buffer: "On its way to L1",
  l2: "L2 cache",
  l3: "L3 cache",
  l3_hitm: "Changed by another core",
  l3_forwarded: "Passed on by another core",
  local_cache: "Another cache, same node",
  local_dram: "Local DRAM",
  remote_dram: "Remote DRAM",
  remote_cache: "Remote cache",
  remote_hitm: "Changed on another node",
  cxl: "CXL memory",
  other: "Elsewhere",
};

/** @type {Record<string, {name: string, share: string}>} */
const HOTSPOT_EVENTS = {
  time: { name: "CPU time", share: "of the busy time" },
  load_latency: { name: "Waiting for loads", share: "of the waiting for loads" },
  l3_misses: { name: "L3 misses", share: "of the L3 misses" },
  contention: { name: "Contended lines", share: "of the waiting for other cores' lines" },
  page_faults: { name: "Page faults", share: "of the page faults" },
  branch_misses: { name: "Branch misses", share: "of the mispredicted branches" },
  off_cpu: { name: "Blocked time (off CPU)", share: "of the time that threads were blocked" },
};

/** What a blocked thread waits for. @type {Partial<Record<string, string>>} */
const WAITS = { lock: "A lock", io: "I/O", sleep: "A sleep", other: "Other" };

/** What a problem does to the figures that remain. @type {Partial<Record<string, string>>} */
const REASON_EFFECTS = {
  stopped: "Figures may be off for the next three intervals.",
};

/** @type {Partial<Record<string, string>>} */
const COLLECTORS = {
  core: "Cycles and instructions",
  branch: "Branches",
  cache: "Cache hits",
  snoop: "Sharing between cores",
  numa: "Local and remote memory",
  access: "Locks and splits",
  tlb: "Address translation",
  topdown: "Top-Down",
  topdown2: "Top-Down in detail",
  stalls: "Causes of stalls",
  miss_latency: "Latency of cache misses",
  software: "Kernel events",
  custom: "Your own events",
  latency: "Load latency",
  bandwidth: "Memory bandwidth",
  memory_latency: "Latency of memory",
  links: "Links between sockets",
  io: "Traffic of devices",
  l3: "Requests to AMD's L3",
  energy: "Power",
  cgroups: "Containers and services",
  hotspots: "Hot functions",
};

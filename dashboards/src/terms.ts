// The exporter's labels in the live page's words and colours.

export interface Term {
  name: string;
  color: string;
}

export const LEVEL_1: Record<string, Term> = {
  retiring: { name: "Useful work (retiring)", color: "#4dbb8a" },
  bad_speculation: { name: "Wrong guesses (bad speculation)", color: "#e585b5" },
  frontend_bound: { name: "Waiting for instructions (frontend)", color: "#7ba2f2" },
  backend_bound: { name: "Waiting for data or results (backend)", color: "#f2a13f" },
  smt_contention: { name: "Yielding to the sibling (SMT)", color: "#b3a6d6" },
};

export const LEVEL_2: Record<string, Term> = {
  light_operations: { name: "Simple instructions", color: "#4dbb8a" },
  heavy_operations: { name: "Complex instructions", color: "#2a7d58" },
  branch_mispredicts: { name: "Mispredicted branches", color: "#e585b5" },
  machine_clears: { name: "Pipeline restarts", color: "#a8477a" },
  fetch_latency: { name: "Fetching code", color: "#7ba2f2" },
  fetch_bandwidth: { name: "Decoding code", color: "#3f63b5" },
  memory_bound: { name: "Waiting for memory", color: "#f2a13f" },
  core_bound: { name: "Waiting for arithmetic", color: "#a8651a" },
};

export const SOURCES: Record<string, Term> = {
  l1d: { name: "L1 cache", color: "#4fc0bd" },
  fill_buffer: { name: "On its way to L1", color: "#a3d9d4" },
  l2: { name: "L2 cache", color: "#5aa5e8" },
  l3: { name: "L3 cache", color: "#5870d6" },
  l3_hitm: { name: "Changed by another core", color: "#a078dc" },
  l3_forwarded: { name: "Passed on by another core", color: "#8f8fe0" },
  local_cache: { name: "Another cache, same node", color: "#c3b0ea" },
  local_dram: { name: "Local DRAM", color: "#efb53c" },
  remote_dram: { name: "Remote DRAM", color: "#e5603c" },
  remote_cache: { name: "Remote cache", color: "#ee9db4" },
  remote_hitm: { name: "Changed on another node", color: "#bb3c78" },
  cxl: { name: "CXL memory", color: "#8a6d3b" },
  other: { name: "Elsewhere", color: "#98a0ae" },
};

/** What to do about each `reason` of pmu_collector_problem_info. */
export const REASONS: Record<string, string> = {
  no_pmu: "No hardware counters: in a VM, enable the virtual PMU",
  unsupported: "This CPU or kernel lacks the events",
  permission: "Not allowed: grant CAP_PERFMON",
  descriptors: "Too few file descriptors: raise the limit",
  starved: "Another program holds the counters",
  implausible: "The counts make no sense, so they are withheld",
  paused: "Paused",
  stopped: "The exporter didn't run for a while: if that recurs, raise its CPU limit",
  error: "Failed: see the exporter's log",
};

export const STALLS: Record<string, Term> = {
  frontend: { name: "Instructions, for any reason", color: "#7ba2f2" },
  backend: { name: "Data or results, for any reason", color: "#f2a13f" },
  l1: { name: "L1 cache", color: "#4fc0bd" },
  l2: { name: "L2 cache", color: "#5aa5e8" },
  l3: { name: "L3 cache", color: "#5870d6" },
  dram: { name: "DRAM", color: "#e5603c" },
  beyond_l2: { name: "Anything beyond L2", color: "#efb53c" },
  store: { name: "Stores", color: "#a078dc" },
  divider: { name: "Divisions", color: "#a8651a" },
  icache: { name: "Instruction cache", color: "#4dbb8a" },
  itlb: { name: "Instruction TLB", color: "#2a7d58" },
  branch_resteer: { name: "Fetching anew after a branch", color: "#e585b5" },
};

export const FINER_STALLS: Record<string, Term> = {
  page_walk: { name: "Page walks", color: "#4fc0bd" },
  store_forwarding: { name: "Blocked store forwarding", color: "#a078dc" },
  memory_bandwidth: { name: "Memory bandwidth", color: "#e5603c" },
  memory_latency: { name: "Memory latency", color: "#efb53c" },
};

// From a snapshot to its scopes. All rates and verdicts are the exporter's.
"use strict";

/**
 * One labelled value, or without a label the sum of the family. Undefined if it has no series.
 * @param {Values} values @param {string} family @param {string} [label]
 * @returns {number | undefined}
 */
function pick(values, family, label) {
  const value = values[family];
  if (typeof value !== "object") return value;
  return label === undefined ? total(Object.values(value)) : value[label];
}

/** The sum of those that exist; undefined if none does. @param {(number | undefined)[]} terms */
function total(terms) {
  return terms.reduce((sum, term) => (term === undefined ? sum : (sum ?? 0) + term), undefined);
}

/** @param {number | undefined} part @param {number | undefined} whole */
function ratio(part, whole) {
  return part !== undefined && whole ? part / whole : undefined;
}

/**
 * The first item with the largest measure, among those that have one.
 * @template T
 * @param {T[]} items @param {(item: T) => number | undefined} measure
 * @returns {T | undefined}
 */
function largest(items, measure) {
  const measured = items.filter((item) => measure(item) !== undefined);
  return measured.sort((a, b) => (measure(b) ?? 0) - (measure(a) ?? 0))[0];
}

/**
 * Adds trees of numbers leaf by leaf.
 * @template {object} T
 * @param {T[]} trees
 * @returns {T}
 */
function addUp(trees) {
  /** @type {Record<string, any[]>} */
  const terms = {};
  for (const [key, value] of trees.flatMap(Object.entries)) (terms[key] ??= []).push(value);
  const sums = Object.entries(terms).map(([key, values]) => [
    key,
    typeof values[0] === "object" ? addUp(values) : total(values),
  ]);
  return Object.fromEntries(sums);
}

/** @param {Measured} entry @param {SocketEntry[]} sockets Those whose rates it shares. */
function figuresOf(entry, sockets = []) {
  return {
    rates: { ...addUp(sockets.map((socket) => socket.rates)), ...entry.rates },
    sockets,
    derived: entry.derived,
    diagnosis: entry.diagnosis,
    errors: /** @type {Shares} */ (entry.derived.error_ratio ?? {}),
    latency: {},
  };
}

/** @param {Snapshot} snapshot @param {NodeEntry} node @returns {Scope} */
function nodeScope({ sockets }, node) {
  const own = sockets.filter((socket) => socket.numa_node === node.numa_node);
  return {
    ...figuresOf(node, own),
    kind: "node",
    id: `node${node.numa_node}`,
    name: `Node ${node.numa_node}`,
    node: node.numa_node,
    cpus: node.cpus,
    latency: node.recent_load_latency_cycles ?? {},
  };
}

/** @param {CpuEntry} cpu @param {Scope[]} nodes @returns {Scope} */
function cpuScope(cpu, nodes) {
  const { latency = {} } = nodes.find(({ node }) => node === cpu.numa_node) ?? {};
  const names = { id: `cpu${cpu.cpu}`, name: `CPU ${cpu.cpu}` };
  const place = { node: cpu.numa_node, cpus: [cpu.cpu], sibling: cpu.topdown_shared_with };
  return { ...figuresOf(cpu), kind: "cpu", ...names, ...place, latency };
}

/** @param {CoreTypeEntry} type @param {Scope} host @returns {Scope} */
function typeScope(type, { errors }) {
  const name = CORE_TYPES[type.core_type] ?? `${type.core_type} cores`;
  const id = `type:${type.core_type}`;
  return { ...figuresOf(type), kind: "type", id, name, cpus: type.cpus, errors };
}

/** @param {CgroupEntry} cgroup @returns {Scope} */
function cgroupScope(cgroup) {
  const id = `cgroup:${cgroup.id}`;
  return { ...figuresOf(cgroup), kind: "cgroup", id, name: cgroup.name, cpus: [], path: cgroup.id };
}

/** @param {Snapshot} snapshot @returns {Reading} */
function readingOf(snapshot) {
  const nodes = snapshot.nodes.map((node) => nodeScope(snapshot, node));
  /** @type {Scope} */
  const host = {
    ...figuresOf(snapshot.host, snapshot.sockets),
    kind: "host",
    id: "host",
    name: "Whole machine",
    cpus: nodes.flatMap((node) => node.cpus),
    latency: addUp(nodes.map((node) => node.latency)),
  };
  return {
    time: snapshot.timestamp_seconds,
    interval: snapshot.interval_seconds,
    seconds: snapshot.window_seconds,
    host,
    nodes,
    cpus: snapshot.cpus.map((cpu) => cpuScope(cpu, nodes)),
    types: snapshot.core_types.map((type) => typeScope(type, host)),
    cgroups: snapshot.cgroups.map(cgroupScope),
    hotspots: snapshot.host.hotspot_ratio ?? [],
  };
}

/** @param {Reading} reading */
function scopesOf({ host, nodes, types, cpus, cgroups }) {
  return [host, ...nodes, ...types, ...cpus, ...cgroups];
}

/** The host's nodes if it has several, and its types of core. @param {Reading} reading */
function partsOf({ nodes, types }) {
  return [...(nodes.length > 1 ? nodes : []), ...types];
}

/**
 * Where to take a figure from. A total over a hybrid CPU may come from one type of core alone, and
 * must then not be divided by one over all. So that type stands in, if the scope holds all of it.
 * @param {Scope} scope @param {Reading} reading
 * @param {(scope: Scope) => number} count How many of the figure's operands a scope has.
 * @returns {Scope | undefined}
 */
function sourceOf(scope, reading, count) {
  const holds = (/** @type {number} */ cpu) => scope.cpus.includes(cpu);
  const types = reading.types.filter((type) => type.cpus.some(holds));
  if (new Set(types.map(count)).size <= 1) return scope;
  const fullest = largest(types, count);
  return fullest?.cpus.every(holds) ? fullest : undefined;
}

/** @param {(number | undefined)[]} values */
function known(values) {
  return values.filter((value) => value !== undefined).length;
}

/** A Top-Down category's share, of either level. @param {Scope} scope @param {string} category */
function shareOf(scope, category) {
  const family = LEVEL_1.includes(category) ? "topdown_ratio" : "topdown_level2_ratio";
  return pick(scope.derived, family, category);
}

/** Whose Top-Down a scope has. @param {Scope} scope */
function topdownOwner({ name, cpus, sibling }) {
  if (sibling === undefined) return name;
  return `The core of CPUs ${Math.min(cpus[0], sibling)} and ${Math.max(cpus[0], sibling)}`;
}

/** The collector that counts a Top-Down category. @param {string} category */
function collectorOf(category) {
  return LEVEL_1.includes(category) ? "topdown" : "topdown2";
}

/** Loads of a line that another core had changed, on the same node and on another. @param {Scope} scope */
function contendedLoads({ rates }) {
  return [pick(rates, "l3_snoops", "hitm"), pick(rates, "l3_miss_loads", "remote_hitm")];
}

// From snapshots to readings: what each scope counted between two of them.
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
 * Joins two trees of numbers leaf by leaf. A leaf for which `join` gives nothing is left out.
 * @template {object} T
 * @param {T} left @param {T} right
 * @param {(left: number | undefined, right: number | undefined) => number | undefined} join
 * @returns {T}
 */
function combine(left, right, join) {
  const [lefts, rights] = [new Map(Object.entries(left)), new Map(Object.entries(right))];
  const joined = [...new Set([...lefts.keys(), ...rights.keys()])].map((key) => {
    const [a, b] = [lefts.get(key), rights.get(key)];
    return [key, typeof (a ?? b) === "object" ? combine(a ?? {}, b ?? {}, join) : join(a, b)];
  });
  return Object.fromEntries(joined.filter(([, value]) => value !== undefined));
}

/** @template {object} T @param {T[]} trees @param {T} empty @returns {T} */
function addUp(trees, empty) {
  return trees.reduce((sum, tree) => combine(sum, tree, (a, b) => total([a, b])), empty);
}

/** @param {number | undefined} now @param {number | undefined} before */
function growth(now, before) {
  return now !== undefined && before !== undefined && now >= before ? now - before : undefined;
}

/** @param {Measured[]} sockets */
function socketCounts(sockets) {
  return addUp(
    sockets.map((socket) => socket.counters ?? {}),
    {},
  );
}

/** The scopes of one snapshot, with totals since start as counts. @param {Snapshot} snapshot */
function totalsOf(snapshot) {
  /** @param {Measured} entry */
  const values = (entry) => ({
    counts: entry.counters ?? {},
    derived: entry.derived ?? {},
    rates: {},
    errors: /** @type {Shares} */ (entry.derived?.error_ratio ?? {}),
  });
  /** @type {Scope[]} */
  const nodes = snapshot.nodes.map((node) => ({
    ...values(node),
    counts: {
      ...socketCounts(snapshot.sockets.filter((s) => s.numa_node === node.numa_node)),
      ...node.counters,
    },
    id: `node${node.numa_node}`,
    name: `Node ${node.numa_node}`,
    node: node.numa_node,
    cpus: node.cpus,
    latency: node.load_latency_cycles ?? {},
  }));
  /** @type {Scope[]} */
  const cpus = snapshot.cpus.map((cpu) => ({
    ...values(cpu),
    id: `cpu${cpu.cpu}`,
    name: `CPU ${cpu.cpu}`,
    node: cpu.numa_node,
    cpus: [cpu.cpu],
    coreType: cpu.core_type,
    latency: {},
  }));
  /** @type {Scope} */
  const host = {
    ...values(snapshot.host),
    counts: { ...socketCounts(snapshot.sockets), ...snapshot.host.counters },
    id: "host",
    name: "Whole machine",
    cpus: nodes.flatMap((node) => node.cpus),
    latency: {},
  };
  const hotspots = snapshot.host.hotspot_ratio ?? [];
  return { time: snapshot.timestamp_seconds, seconds: 0, host, nodes, cpus, hotspots };
}

/** @param {Reading} reading */
function scopesOf(reading) {
  return [reading.host, ...reading.nodes, ...reading.cpus];
}

/**
 * Turns the totals of `reading` into counts since `earlier`.
 * @param {Reading} reading
 * @param {Reading} earlier
 */
function subtract(reading, earlier) {
  const before = new Map(scopesOf(earlier).map((scope) => [scope.id, scope]));
  reading.seconds = reading.time - earlier.time;
  for (const scope of scopesOf(reading)) {
    const old = before.get(scope.id);
    scope.counts = combine(scope.counts, old?.counts ?? {}, growth);
    scope.rates = combine(scope.counts, {}, (count) => ratio(count, reading.seconds));
    // A source has no series until its first sample, so here what was missing was zero.
    scope.latency = combine(scope.latency, old?.latency ?? {}, (now, then) =>
      growth(now, then ?? 0),
    );
  }
}

/** @param {Snapshot} latest @param {Snapshot} [earlier] @returns {Reading} */
function readingOf(latest, earlier) {
  const reading = totalsOf(latest);
  if (earlier) subtract(reading, totalsOf(earlier));
  reading.host.latency = addUp(
    reading.nodes.map((node) => node.latency),
    {},
  );
  for (const cpu of reading.cpus) {
    const node = reading.nodes.find(({ node }) => node === cpu.node);
    cpu.latency = node?.latency ?? {};
    cpu.errors = node?.errors ?? {};
  }
  return reading;
}

/**
 * Totals never decrease while the exporter runs.
 * @param {Snapshot} latest
 * @param {Snapshot} earlier
 */
function hasRestarted(latest, earlier) {
  const [now, before] = [latest.host.counters ?? {}, earlier.host.counters ?? {}];
  const fell = (/** @type {string} */ family) =>
    (pick(now, family) ?? Infinity) < (pick(before, family) ?? 0);
  return latest.timestamp_seconds < earlier.timestamp_seconds || Object.keys(now).some(fell);
}

/** A Top-Down category's share, of either level. @param {Scope} scope @param {string} category */
function shareOf(scope, category) {
  const family = LEVEL_1.includes(category) ? "topdown_ratio" : "topdown_level2_ratio";
  return pick(scope.derived, family, category);
}

/** The collector that counts a Top-Down category. @param {string} category */
function collectorOf(category) {
  return LEVEL_1.includes(category) ? "topdown" : "topdown2";
}

/** Cycles a second on the scope's average CPU. @param {Scope} scope */
function activityOf(scope) {
  return ratio(pick(scope.rates, "cycles"), scope.cpus.length);
}

/** Loads of a line that another core had changed, per 1,000 instructions. @param {Scope} scope */
function contentionOf({ counts }) {
  const loads = [pick(counts, "l3_snoops", "hitm"), pick(counts, "l3_miss_loads", "remote_hitm")];
  return ratio(total(loads), ratio(pick(counts, "instructions"), 1000));
}

// The key figures, each with its last few minutes.
"use strict";

const HISTORY_SECONDS = 300;

/** @type {Record<string, Figure>} */
const FIGURES = {
  busy: {
    name: "Busy",
    help: "Of the time, on the average CPU.",
    collectors: ["software"],
    value: (scope) => pick(scope.derived, "busy_ratio"),
    format: percent,
    top: 1,
  },
  cpus_used: {
    name: "CPUs used",
    help: "CPU time a second.",
    collectors: [],
    value: (scope) => pick(scope.rates, "cpu_seconds"),
    format: digits,
  },
  activity: {
    name: "Activity",
    help: "Cycles a second per CPU; zero when idle.",
    collectors: ["core"],
    value: (scope) => pick(scope.derived, "activity_hertz"),
    format: inUnit("Hz"),
  },
  ipc: {
    name: "Instructions per cycle",
    help: "Higher is better. Below 1, a CPU mostly waits.",
    collectors: ["core"],
    value: (scope) => pick(scope.derived, "instructions_per_cycle"),
    format: digits,
  },
  l3_misses: {
    name: "L3 misses",
    help: "Per 1,000 instructions. Most go to DRAM.",
    collectors: ["cache"],
    value: (scope) => pick(scope.derived, "cache_misses_per_1000_instructions", "l3"),
    format: digits,
  },
  remote_dram: {
    name: "Remote DRAM",
    help: "DRAM loads that another node serves.",
    collectors: ["numa"],
    value: (scope) => pick(scope.derived, "remote_dram_ratio"),
    format: percent,
  },
  contention: {
    name: "Contended loads",
    help: "Per 1,000 instructions: another core had changed the data.",
    collectors: ["snoop", "numa"],
    value: (scope) =>
      scope.kind === "cgroup"
        ? undefined
        : ratio(total(contendedLoads(scope)), ratio(pick(scope.rates, "instructions"), 1000)),
    operands: (scope) => known(contendedLoads(scope)),
    format: digits,
  },
  branch_misses: {
    name: "Branch misses",
    help: "Branches that the CPU guessed wrongly.",
    collectors: ["branch"],
    value: (scope) => pick(scope.derived, "branch_miss_ratio"),
    format: percent,
  },
  bandwidth: {
    name: "Memory traffic",
    help: "Read from and written to DRAM.",
    collectors: ["bandwidth"],
    value: (scope) => pick(scope.rates, "memory_bytes"),
    format: inUnit("B/s"),
  },
  power: {
    name: "Power",
    help: "Drawn by the processor packages.",
    collectors: ["energy"],
    value: (scope) => pick(scope.rates, "energy_joules", "package"),
    format: inUnit("W"),
  },
  context_switches: {
    name: "Context switches",
    help: "How often a CPU changes task.",
    collectors: ["software"],
    value: (scope) => pick(scope.rates, "context_switches"),
    format: inUnit("/s"),
  },
  page_faults: {
    name: "Page faults",
    help: "Memory touched before it was mapped.",
    collectors: ["software"],
    value: (scope) => pick(scope.rates, "page_faults"),
    format: inUnit("/s"),
  },
};

/** A figure's value, and the part of the scope that it describes. @param {string} key @param {Scope} scope @param {Reading} reading */
function figureOf(key, scope, reading) {
  const { value, operands = (part) => known([value(part)]) } = FIGURES[key];
  const source = sourceOf(scope, reading, operands);
  return { value: source && value(source), source: source ?? scope };
}

/** @param {Reading} reading @returns {Moment} */
function momentOf(reading) {
  /** @param {Scope} scope @returns {Shares} */
  const valuesOf = (scope) =>
    Object.fromEntries([
      ...Object.keys(FIGURES).map((key) => [key, figureOf(key, scope, reading).value]),
      ...LEVEL_1.map((category) => [category, shareOf(scope, category)]),
    ]);
  const values = new Map(scopesOf(reading).map((scope) => [scope.id, valuesOf(scope)]));
  return { time: reading.time, values };
}

/** @param {Moment[]} history */
function spanOf(history) {
  return history[history.length - 1].time - history[0].time;
}

/**
 * The outline of a value over time in a box of 100 by 100, filled down to zero if `closed`.
 * A value reaches back to the moment before it; where there was none, the outline breaks off.
 * @param {Moment[]} history @param {(number | undefined)[]} values @param {number} top
 * @param {boolean} closed
 */
function outline(history, values, top, closed) {
  const end = history[history.length - 1].time;
  const x = (/** @type {number} */ i) =>
    i < 0 ? 0 : (100 - (100 * (end - history[i].time)) / (spanOf(history) || 1)).toFixed(2);
  const steps = values.map((value, i) => {
    if (value === undefined) return "";
    const y = (100 - (100 * value) / top).toFixed(2);
    const start = closed ? `M${x(i - 1)} 100V${y}` : `M${x(i - 1)} ${y}`;
    const [isFirst, isLast] = [values[i - 1] === undefined, values[i + 1] === undefined];
    return `${isFirst ? start : ""}L${x(i)} ${y}${closed && isLast ? "V100Z" : ""}`;
  });
  return steps.join("");
}

/** @param {string} label @param {Child[]} paths */
function chart(label, ...paths) {
  const attributes = { viewBox: "0 0 100 100", preserveAspectRatio: "none" };
  return el("svg", { ...attributes, role: "img", "aria-label": label }, paths);
}

/** @param {string} key @param {Scope} scope @param {Reading} reading @param {Moment[]} history */
function figureTile(key, scope, reading, history) {
  const { name, help, collectors, format } = FIGURES[key];
  const values = history.map((moment) => moment.values.get(scope.id)?.[key]);
  if (!known(values)) return undefined;
  const { value: now, source } = figureOf(key, scope, reading);
  const peak = Math.max(...values.map((past) => past ?? 0));
  const top = FIGURES[key].top ?? (1.15 * peak || 1);
  const range = `${name} over the last ${duration(spanOf(history))}: at most ${format(peak)}`;
  return el(
    "div.card.figure",
    { id: key, title: range },
    el("h3", {}, name, partMark(source, scope)),
    el("b", {}, now === undefined ? "–" : [format(now), errorMark(scope, ...collectors)]),
    el("p.note", {}, help),
    chart(
      range,
      el("path.area", { d: outline(history, values, top, true) }),
      el("path.line", { d: outline(history, values, top, false) }),
    ),
  );
}

/** @param {Scope} scope @param {Reading} reading @param {Moment[]} history */
function figureTiles(scope, reading, history) {
  const tiles = Object.keys(FIGURES).map((key) => figureTile(key, scope, reading, history));
  return el("section", { id: "figures", "aria-label": "Key figures" }, tiles);
}

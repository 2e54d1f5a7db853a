// The tables below the flame graph: functions, one function's lines and neighbours, and lines.
"use strict";

const FIRST_FUNCTIONS = 15;

/** @param {string} name @param {string} [process] To look at that process alone. */
function functionLink(name, process) {
  const changes = { function: foldedName(name), ...(process && { zoom: foldedName(process) }) };
  return el("a", { href: choosingAll(changes), title: name }, el("code", {}, name));
}

/** Without its folders, and wrapped, so that the line's number is never cut off. @param {string} source */
function sourceLabel(source) {
  return el("code.place", { title: source }, source.slice(source.lastIndexOf("/") + 1));
}

/** The variance of a value, if it is made of samples of average weight. @param {Side} side @param {number} value */
function varianceOf({ profile, divisor }, value) {
  return (value * profile.weight) / (profile.recording.report.samples || 1) / divisor;
}

/** @param {Side[]} sides @param {number} before @param {number} after */
function changeCell(sides, before, after) {
  const noise = 2 * Math.sqrt(varianceOf(sides[0], before) + varianceOf(sides[1], after));
  if (Math.abs(after - before) <= noise) {
    return el("td.change.noise", { title: "Too few samples to tell it from chance" }, "unclear");
  }
  let text = before ? `+${percent(after / before - 1)}` : "new";
  if (after < before) text = `−${percent(1 - after / before)}`;
  return el(after < before ? "td.change.less" : "td.change.more", {}, text);
}

/**
 * The heaviest of one profile's weights, or those that differ most between two.
 * @param {string} id @param {string} heading @param {Side[]} sides
 * @param {Map<string, number>[]} weights One for each side.
 * @param {(key: string) => Child} label
 * @param {number} whole What the shares of a single profile are of.
 */
function weightTable(id, heading, sides, weights, label, whole) {
  const isPair = sides.length > 1;
  const entries = [...new Set(weights.flatMap((each) => [...each.keys()]))].map((key) => {
    const [first, second = 0] = sides.map((side, i) => (weights[i].get(key) ?? 0) / side.divisor);
    return { key, first, second };
  });
  if (!entries.length) return undefined;
  entries.sort((a, b) => Math.abs(b.first - b.second) - Math.abs(a.first - a.second));
  const rows = entries
    .slice(0, FIRST_FUNCTIONS)
    .map(({ key, first, second }) =>
      el(
        "tr",
        {},
        el("td.name", {}, label(key)),
        el("td.amount", {}, sides[0].format(first)),
        isPair
          ? [el("td.amount", {}, sides[1].format(second)), changeCell(sides, first, second)]
          : el("td.share", {}, meter((first * sides[0].divisor) / whole, "link")),
      ),
    );
  const headings = isPair ? ["Before", "After", "Change"] : ["Amount", "Share"];
  return el(
    isPair ? "div.weights.compared" : "div.weights",
    { id },
    table([heading, ...headings], rows),
    entries.length > rows.length && el("p.note", {}, `And ${entries.length - rows.length} more.`),
  );
}

/** The process that the zoom limits the tables to. @param {Side[]} sides */
function processText(sides) {
  const names = new Set(sides.flatMap(({ path }) => path.slice(0, 1)));
  return names.size ? ` in ${[...names].join(" and ")}` : "";
}

/** @param {Side[]} sides */
function functionCard(sides) {
  const name = chosen("function");
  if (!name) return undefined;
  const details = sides.map(({ stacks }) => functionDetails(stacks, name));
  const summaries = sides.map(({ id, name: side, amount, profile }, i) => {
    const { weight, own } = details[i];
    const text = weight
      ? `${amount(weight)}, or ${percent(weight / profile.weight)} of the profile; ` +
        `${amount(own)} of that in its own code.`
      : "No samples.";
    return id === "only" ? text : `${side}: ${text}`;
  });
  /** @param {"lines" | "callers" | "callees"} key @param {string} heading @param {(key: string) => Child} label @param {string} none */
  const part = (key, heading, label, none) => {
    const weights = details.map((each) => each[key]);
    const found = weightTable(key, heading, sides, weights, label, details[0].weight);
    return found ?? el("p.note", { id: key }, none);
  };
  return card(
    "function",
    [el("code", { tabindex: "-1" }, name), el("small", {}, processText(sides))],
    summaries.join(" "),
    details.some(({ weight }) => weight) &&
      el(
        "div.parts",
        {},
        part("lines", "Line, with its calls", sourceLabel, "No source lines are known for it."),
        part("callers", "Called by", functionLink, "No caller was sampled."),
        part("callees", "Calls", functionLink, "No call from it was sampled."),
      ),
  );
}

/** @param {Side[]} sides */
function functionsCard(sides) {
  const search = chosen("search");
  // A function that is searched for may have no weight of its own, and every wait ends in the kernel.
  const usual = search || chosen("event") === "off_cpu" ? "calls" : "own";
  const count = ["own", "calls"].find((key) => key === chosen("count")) ?? usual;
  const matches = matcher(search ?? "");
  const weights = sides.map(({ stacks }) => {
    const all = functionWeights(stacks, count === "calls");
    return search ? new Map([...all].filter(([name]) => matches(name))) : all;
  });
  const whole = sides[0].profile.weight;
  return card(
    "functions",
    `${search ? "Matching functions" : "Functions"}${processText(sides)}`,
    `${sides.length > 1 ? "The largest changes" : "The heaviest"} come first. ` +
      "Choose one for its lines and callers.",
    tabs(
      "count",
      [
        ["own", "Own code"],
        ["calls", "With what it calls"],
      ],
      count,
    ),
    weightTable("ranking", "Function", sides, weights, functionLink, whole) ??
      el("p.note", {}, "There are none."),
  );
}

/** @param {ProfileRow} row @param {boolean} hasWaits */
function lineRow({ file, line, function: name, process, wait, ratio }, hasWaits) {
  return el(
    "tr",
    {},
    el("td.source", {}, file ? sourceLabel(`${file}:${line}`) : "–"),
    el("td.name", {}, name && functionLink(name, process)),
    el("td.name.process", { title: process ?? "" }, process),
    hasWaits && el("td.name.wait", {}, wait && (WAITS[wait] ?? wait)),
    el("td.share", {}, meter(ratio, "link")),
  );
}

/** @param {Side} side */
function linesCard({ id, name, profile }) {
  const { hotspots, event } = profile.recording.report;
  const hasWaits = hotspots.some(({ wait }) => wait);
  return card(
    "hottest",
    id === "only" ? "Hottest lines" : `Hottest lines ${name.toLowerCase()}`,
    `Each line's share ${eventTerms(event).share}, whatever the zoom and the search.`,
    table(
      ["Line", "Function", "Process", ...(hasWaits ? ["Waits for"] : []), "Share"],
      hotspots.map((row) => lineRow(row, hasWaits)),
    ),
  );
}

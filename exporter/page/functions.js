// The tables below the flame graph: functions, one function's lines and neighbours, and lines.
"use strict";

const FIRST_FUNCTIONS = 15;

/** @param {string} name @param {string} label @param {string} [process] To look at that process alone. */
function functionLink(name, label, process) {
  const changes = { function: foldedName(name), ...(process && { zoom: foldedName(process) }) };
  return el("a", { href: choosingAll(changes), title: name }, el("code.place", {}, label));
}

/** Without its folders, and wrapped, so that the line's number is never cut off. @param {string} source */
function sourceLabel(source) {
  return el("code.place", { title: source }, source.slice(source.lastIndexOf("/") + 1));
}

/** @param {number} count How many rows there are, of which a table shows the first. */
function restNote(count) {
  return count > FIRST_FUNCTIONS && el("p.note", {}, `And ${count - FIRST_FUNCTIONS} more.`);
}

/**
 * The heaviest of one profile's weights, or of two side by side. Only the exporter tells a change
 * from noise, so these tables have none.
 * @param {string} id @param {string} heading @param {Side[]} sides
 * @param {Map<string, number>[]} weights One for each side.
 * @param {(key: string, label: string) => Child} cell
 * @param {number} whole What the shares of a single profile are of.
 */
function weightTable(id, heading, sides, weights, cell, whole) {
  const isPair = sides.length > 1;
  const entries = [...new Set(weights.flatMap((each) => [...each.keys()]))].map((key) => ({
    key,
    values: sides.map((side, i) => (weights[i].get(key) ?? 0) / side.divisor),
  }));
  if (!entries.length) return undefined;
  entries.sort((a, b) => Math.max(...b.values) - Math.max(...a.values));
  const first = entries.slice(0, FIRST_FUNCTIONS);
  const labelOf = labeller(first.map(({ key }) => key));
  const rows = first.map(({ key, values }) =>
    el(
      "tr",
      {},
      el("td.name", {}, cell(key, labelOf(key))),
      sides.map((side, i) => el("td.amount", {}, side.format(values[i]))),
      !isPair && el("td.share", {}, meter((values[0] * sides[0].divisor) / whole, "link")),
    ),
  );
  return el(
    isPair ? "div.weights.compared" : "div.weights",
    { id },
    table([heading, ...(isPair ? ["Before", "After"] : ["Amount", "Share"])], rows),
    restNote(entries.length),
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
  /** @param {"lines" | "callers" | "callees"} key @param {string} heading @param {(key: string, label: string) => Child} cell @param {string} none */
  const part = (key, heading, cell, none) => {
    const weights = details.map((each) => each[key]);
    const found = weightTable(key, heading, sides, weights, cell, details[0].weight);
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

/** @type {[Count, string][]} */
const COUNTS = [
  ["own", "Own code"],
  ["program", "With its libraries and the kernel"],
  ["calls", "With what it calls"],
];

/** Every wait ends in the kernel, and a script's time in its interpreter. @param {Profile[]} profiles @returns {Count} */
function usualCount(profiles) {
  const isIndirect = (/** @type {Profile} */ { report, stacks }) =>
    report.event === "off_cpu" || stacks.some(isScript);
  return profiles.some(isIndirect) ? "program" : "own";
}

/** @param {Side[]} sides @param {Comparison} [comparison] */
function functionsCard(sides, comparison) {
  const search = chosenSearch();
  // A function that is searched for may have no weight of its own.
  const usual = search ? "calls" : usualCount(sides.map(({ profile }) => profile));
  const count = COUNTS.find(([key]) => key === chosen("count"))?.[0] ?? comparison?.count ?? usual;
  const matches = matcher(search);
  const addedUp = () => {
    const weights = sides.map(
      ({ stacks }) =>
        new Map([...functionWeights(stacks, count)].filter(([name]) => matches(name))),
    );
    return weightTable(
      "ranking",
      "Function",
      sides,
      weights,
      functionLink,
      sides[0].profile.weight,
    );
  };
  const isJudged = count === comparison?.count;
  return card(
    "functions",
    `${search ? "Matching functions" : "Functions"}${processText(sides)}`,
    `${isJudged ? "The largest changes" : "The heaviest"} come first. ` +
      "Choose one for its lines and callers.",
    tabs("count", COUNTS, count),
    (isJudged ? changeTable("ranking", comparison.functions, sides, comparison) : addedUp()) ??
      el("p.note", {}, "There are none."),
  );
}

/**
 * The columns that say which code the exporter's rows are of.
 * @param {ProfileRow[]} rows @param {boolean} hasLines
 */
function codeColumns(rows, hasLines) {
  const hasWaits = rows.some(({ wait }) => wait);
  const labelOf = labeller(rows.map((row) => row.function ?? ""));
  return {
    headings: [hasLines && "Line", "Function", "Process", hasWaits && "Waits for"].flatMap(
      (heading) => heading || [],
    ),
    cells: (/** @type {ProfileRow} */ { file, line, function: name, process, wait }) => [
      hasLines && el("td.source", {}, file ? sourceLabel(`${file}:${line}`) : "–"),
      el("td.name", {}, name && functionLink(name, labelOf(name), process)),
      el("td.process", { title: process ?? "" }, process),
      hasWaits && el("td.wait", {}, wait && (WAITS[wait] ?? wait)),
    ],
  };
}

/** @param {Side} side */
function linesCard({ id, name, profile }) {
  const { hotspots, event } = profile.report;
  const { headings, cells } = codeColumns(hotspots, true);
  return card(
    id === "before" ? "hottest-before" : "hottest",
    id === "only" ? "Hottest lines" : `Hottest lines ${name.toLowerCase()}`,
    `Each line's share ${eventTerms(event).share}, whatever the zoom and the search.`,
    shareTable(hotspots, headings, cells),
  );
}

// The data behind a profile: where its loads were served, its variables, nodes and contended lines.
"use strict";

const DATA_ROWS = 15;

/** @type {Record<string, string>} */
const DATA_KINDS = {
  variable: "Variable",
  heap: "Heap",
  stack: "Stack",
  file: "File",
  anonymous: "Anonymous",
  kernel: "Kernel",
};

/** @type {Record<string, string>} */
const SHARINGS = {
  false_sharing: "False sharing",
  true_sharing: "True sharing",
  unclear: "Unclear",
};

/** @param {string | null | undefined} event */
function hasData(event) {
  return ["load_latency", "l3_misses", "contention", "page_faults"].includes(event ?? "");
}

/**
 * @param {URLSearchParams} parameters Of one range.
 * @param {(route: string) => Promise<any>} ask
 * @returns {Promise<DataReports>}
 */
async function fetchData(parameters, ask) {
  const event = parameters.get("event");
  const by = (/** @type {string} */ view) =>
    ask(`hotspots?${parameters}&by=${view}&limit=${DATA_ROWS}`);
  const ofLines = changed(parameters, { event: undefined });
  return {
    contention: event === "contention" ? await ask(`contention?${ofLines}`) : undefined,
    functions: event === "load_latency" ? await by("function") : undefined,
    data: await by("data"),
    placement: await by("placement"),
  };
}

/** How a row's waiting divides among the sources, and its mean latency. @param {ProfileRow} row */
function waitingCells({ sources = {}, mean_cycles }) {
  const shares = Object.entries(sources);
  const told = shares.map(([source, share]) => `${SOURCES[source] ?? source} ${percent(share)}`);
  const pieces = shares.map(([source, share], i) => {
    const style = `width:${100 * share}%;background:var(--${source})`;
    return el("span", { style, title: told[i] }, el("b", {}, percent(share)));
  });
  return [
    el("td.served", {}, el("div.stack", { role: "img", "aria-label": told.join(", ") }, pieces)),
    el("td", {}, mean_cycles?.toFixed(0)),
  ];
}

/** @param {ProfileRow[]} rows */
function sourcesLegend(rows) {
  const shown = Object.keys(SOURCES).filter((source) => rows.some((row) => row.sources?.[source]));
  const keys = shown.map((source) => el("span", {}, swatch(source), SOURCES[source]));
  return keys.length > 0 && el("p.legend.note", {}, keys);
}

/**
 * The exporter's rows, with their waiting if they have it, and their shares.
 * @param {ProfileRow[]} rows @param {string[]} headings @param {(row: ProfileRow) => Child} cells
 */
function shareTable(rows, headings, cells) {
  const isTimed = rows.some(({ sources }) => sources);
  const body = rows.map((row) =>
    el(
      "tr",
      {},
      cells(row),
      isTimed && waitingCells(row),
      el("td.share", {}, meter(row.ratio, "link")),
    ),
  );
  const all = [...headings, ...(isTimed ? ["Served from", "Mean cycles"] : []), "Share"];
  return [el("div.rows", {}, table(all, body)), sourcesLegend(rows)];
}

/** @param {ProfileReport} report */
function servedCard({ hotspots }) {
  const { headings, cells } = codeColumns(hotspots, false);
  const lead = "How each function's waiting divides among the caches, memory and other cores.";
  return card("served", "Where loads are served", lead, shareTable(hotspots, headings, cells));
}

/** @param {ProfileReport} report */
function dataCard({ hotspots, event }) {
  const cells = (/** @type {ProfileRow} */ { data = "", kind, function: name, process }) => [
    el(
      "td.name",
      { title: data },
      el("a", { href: choosingAll({ data, zoom: undefined }) }, el("code", {}, data)),
    ),
    el("td.kind", {}, DATA_KINDS[kind ?? ""] ?? "Unknown"),
    el("td.name", { title: name ?? "" }, name && el("code", {}, name)),
    el("td.process", { title: process ?? "" }, process),
  ];
  return card(
    "data",
    "Which data",
    `Each variable's share ${eventTerms(event).share}. Memory without a name goes by the ` +
      "function that touches it. Choose one to see only its code.",
    chosen("data") &&
      el("p", {}, el("a", { id: "all-data", href: choosing("data", "") }, "Show all data")),
    shareTable(hotspots, ["Data", "Kind", "Touched by", "Process"], cells),
  );
}

/** One node has nothing to compare. @param {ProfileReport} report */
function placementCard({ hotspots }) {
  const nodes = new Set(
    hotspots.flatMap((row) => [row.cpu_node ?? [], row.data_node ?? []].flat()),
  );
  if (nodes.size < 2) return undefined;
  const cells = (/** @type {ProfileRow} */ { process, cpu_node, data_node }) => {
    const isRemote = data_node !== undefined && data_node !== cpu_node;
    return [
      el("td.process", { title: process ?? "" }, process),
      el("td", {}, String(cpu_node ?? "–")),
      el("td", {}, String(data_node ?? "–"), isRemote && el("b", {}, " (remote)")),
    ];
  };
  return card(
    "placement",
    "On which nodes",
    "A process that runs on one node and reads another's memory waits longer.",
    shareTable(hotspots, ["Process", "Runs on node", "Memory on node"], cells),
  );
}

/** @param {ContendedLine} line */
function contendedLine({ ratio, mean_cycles, process, data, verdict, probable, advice, offsets }) {
  const rows = offsets.map((use) =>
    el(
      "tr",
      {},
      el("td", {}, String(use.offset)),
      el("td.name", { title: use.data }, el("code", {}, use.data)),
      el("td", {}, use.written ? "Written" : "Read"),
      el(
        "td.name",
        {},
        use.threads.join(", "),
        use.thread_count > use.threads.length && ` (${use.thread_count})`,
      ),
      el("td.name", {}, functionLink(use.function, use.function, use.process)),
      el("td.source", {}, use.file ? sourceLabel(`${use.file}:${use.line}`) : "–"),
      el("td", {}, String(use.samples)),
    ),
  );
  const title = `${SHARINGS[verdict] ?? verdict}${probable ? ", probably" : ""}: `;
  const amount = `${percent(ratio)} of the waiting, at ${mean_cycles.toFixed(0)} cycles a load.`;
  return el(
    "div.contended",
    {},
    el("h3", {}, title, el("code", {}, data), " in ", el("code", {}, process)),
    el("p", {}, `${amount} ${advice}`),
    el(
      "div.rows",
      {},
      table(["Offset", "Data", "Use", "Threads", "Function", "Line", "Samples"], rows),
    ),
  );
}

/** @param {ContentionReport} report */
function contentionCard({ lines }) {
  return card(
    "contention",
    "Contended cache lines",
    "The lines of 64 bytes that cores take from each other, worst first.",
    lines.length ? lines.map(contendedLine) : el("p.empty", {}, "No line is contended."),
  );
}

/** @param {DataReports} [reports] */
function dataCards(reports) {
  if (!reports) return undefined;
  const { functions, data, placement } = reports;
  return [
    functions?.hotspots.length ? servedCard(functions) : undefined,
    (data.hotspots.length > 0 || chosen("data")) && dataCard(data),
    placementCard(placement),
  ];
}

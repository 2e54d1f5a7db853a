// Each container and service as a row.
"use strict";

const FIRST_WORKLOADS = 15;

/** @param {string} key @param {string} [name] */
function figureColumn(key, name = FIGURES[key].name) {
  return { ...FIGURES[key], name };
}

/** @type {Record<string, Pick<Figure, "name" | "collectors" | "value" | "format">>} */
const WORKLOAD_COLUMNS = {
  cpus_used: figureColumn("cpus_used"),
  ipc: figureColumn("ipc", "Instr. per cycle"),
  l3_rate: {
    name: "L3 misses",
    collectors: ["cache"],
    value: (scope) => pick(scope.rates, "cache_misses", "l3"),
    format: inUnit("/s"),
  },
  l3_misses: figureColumn("l3_misses", "Per 1,000 instr."),
  remote_dram: figureColumn("remote_dram"),
  backend_bound: {
    name: "Backend bound",
    collectors: ["topdown"],
    value: (scope) => shareOf(scope, "backend_bound"),
    format: percent,
  },
  context_switches: figureColumn("context_switches", "Switches"),
  page_faults: figureColumn("page_faults"),
  coverage: {
    name: "Time seen",
    collectors: [],
    value: (scope) => pick(scope.derived, "coverage_ratio", "core"),
    format: percent,
  },
};

/** Those without a figure come last in either order. @param {Scope[]} scopes @param {string} key @param {boolean} reversed */
function sortedWorkloads(scopes, key, reversed) {
  const sign = reversed ? -1 : 1;
  if (key === "name") return [...scopes].sort((a, b) => sign * a.name.localeCompare(b.name));
  const rank = (/** @type {Scope} */ scope) => {
    const value = WORKLOAD_COLUMNS[key].value(scope);
    return value === undefined ? Number.MAX_VALUE : -sign * value;
  };
  return [...scopes].sort((a, b) => rank(a) - rank(b));
}

/** @param {Scope} workload */
function rowId(workload) {
  return `row-${workload.id}`;
}

/** While the keyboard is among the rows, they stay as they are. @param {Scope[]} wanted @param {Scope[]} all */
function steadyRows(wanted, all) {
  const body = document.querySelector("#workloads tbody");
  if (!body?.contains(document.activeElement)) return wanted;
  const held = [...body.children].flatMap((row) => all.filter((each) => rowId(each) === row.id));
  return [...held, ...wanted.filter((each) => !held.includes(each))].slice(0, wanted.length);
}

/** Choosing a column again turns the order round. @param {string} key @param {string} name @param {string} current @param {boolean} reversed */
function sortingHeading(key, name, current, reversed) {
  const href = choosing("sort", key === current && !reversed ? `-${key}` : key);
  const order = (key === "name") === reversed ? "descending" : "ascending";
  const attributes = { scope: "col", "aria-sort": key === current ? order : "none" };
  return el("th", attributes, el("a", { href }, name));
}

/** The root and "other" have no link, as no filter selects just them. @param {Scope} workload */
function flameCell(workload) {
  const cgroup = tellingCgroup(workload);
  const href = flameAddress({ event: "time", cgroup });
  const label = `Flame graph of ${workload.name}`;
  return el("td.code", {}, cgroup && el("a", { href, "aria-label": label }, "Flame graph"));
}

/** @param {Scope} workload @param {string[]} keys @param {Scope | undefined} scope @param {boolean} hasCode */
function workloadRow(workload, keys, scope, hasCode) {
  const cells = keys.map((key) => {
    const { collectors, value, format } = WORKLOAD_COLUMNS[key];
    const now = value(workload);
    const shown = now === undefined ? "–" : [format(now), errorMark(workload, ...collectors)];
    return el(`td.${key}`, {}, shown);
  });
  const name = el("th.name", { scope: "row" }, scopeLink(workload));
  const code = hasCode && flameCell(workload);
  return el(
    "tr",
    { id: rowId(workload), "aria-current": String(workload === scope) },
    name,
    code,
    cells,
  );
}

/** @param {Scope | undefined} scope @param {Reading} reading @param {Status} status */
function workloadsCard(scope, { cgroups }, { collectors }) {
  if (!cgroups.length) return undefined;
  const keys = Object.keys(WORKLOAD_COLUMNS).filter((key) =>
    known(cgroups.map(WORKLOAD_COLUMNS[key].value)),
  );
  const reversed = !!chosen("sort")?.startsWith("-");
  const current =
    ["name", ...keys].find((key) => key === chosen("sort")?.slice(+reversed)) ?? keys[0];
  const sorted = sortedWorkloads(cgroups, current, reversed);
  const first = chosen("workloads") === "all" ? sorted : sorted.slice(0, FIRST_WORKLOADS);
  const shown = steadyRows(first, cgroups);
  const isPart = scope && scope.kind !== "host" && scope.kind !== "cgroup";
  const headings = ["name", ...keys].map((key) =>
    sortingHeading(key, WORKLOAD_COLUMNS[key]?.name ?? "Workload", current, reversed),
  );
  const hasCode = collectors.hotspots.state !== "disabled";
  if (hasCode) headings.splice(1, 0, el("th", { scope: "col" }, "Code"));
  const rows = shown.map((workload) => workloadRow(workload, keys, scope, hasCode));
  return card(
    "workloads",
    `Containers and services${isPart ? " of the whole machine" : ""}`,
    "Those with many L3 misses a second crowd the others out; those that are backend bound pay " +
      "for it. Sort by a column, or choose one to see its Top-Down.",
    el(
      "div.scrolling",
      {},
      el("table", {}, el("thead", {}, el("tr", {}, headings)), el("tbody", {}, rows)),
    ),
    shown.length < sorted.length &&
      el(
        "p.note",
        {},
        el("a", { href: choosing("workloads", "all") }, `Show all ${sorted.length}`),
      ),
  );
}

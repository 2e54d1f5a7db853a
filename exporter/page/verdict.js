// The exporter's diagnosis, and the code behind it.
"use strict";

/** The summary names more CPUs than this well enough. */
const MOST_PLACES = 8;

/** @param {string} label @param {Child[]} text */
function finding(label, ...text) {
  return [el("dt", {}, label), el("dd", {}, text)];
}

/** @param {Scope} scope */
function scopeLink(scope) {
  return el("a", { href: choosing("scope", scope.id), title: scope.path ?? "" }, scope.name);
}

/** The event that the diagnosis points to, if it has samples. @param {Scope} scope @param {Reading} reading */
function tellingEvent({ diagnosis }, reading) {
  const event = new URLSearchParams(diagnosis.hotspots_query).get("event") ?? "";
  const sampled = sampledEvents(reading);
  return sampled.includes(event) ? event : sampled.at(0);
}

/** The function behind the bottleneck. @param {Scope} scope @param {Reading} reading */
function codeFinding(scope, reading) {
  const event = tellingEvent(scope, reading);
  const top = hotspotsOf(reading, event).at(0);
  if (!event || !top || scope.diagnosis.state === "idle") return undefined;
  const href = flameAddress({ event, cgroup: tellingCgroup(scope) });
  const lines = el("a", { href }, "Flame graph and hottest lines");
  if (scope.kind === "cgroup") return finding("Code", lines);
  return finding(
    "Code",
    top.function.startsWith("[") && "Code without symbols ",
    el("code", {}, top.function),
    " in ",
    el("code", {}, top.process),
    ` has ${percent(top.ratio)} ${eventTerms(event).share}`,
    scope.kind === "host" ? ". " : " on the whole machine. ",
    lines,
  );
}

/** Links to the data that the diagnosis points to. @param {Scope} scope @param {Reading} reading */
function dataFinding(scope, reading) {
  const links = (scope.diagnosis.data_routes ?? []).map((route, i) => {
    const isOfLines = route.includes("/contention");
    const event = isOfLines ? "contention" : "load_latency";
    const name = route.includes("by=placement") ? "Whose memory is remote" : "Which data waits";
    const href = flameAddress({ event, cgroup: tellingCgroup(scope) });
    return [i > 0 && " · ", el("a", { href }, isOfLines ? "Contended cache lines" : name)];
  });
  return links.length > 0 && reading.hotspots.length > 0 && finding("Data", links);
}

/** @param {Scope} scope @param {Status} status */
function headlineOf({ diagnosis: { state, path }, sibling }, { collectors }) {
  if (state === "bottleneck") {
    const { name } = CATEGORIES[path[1] ?? path[0]];
    const whose = sibling === undefined ? "The" : "Its core's";
    return `${whose} bottleneck: ${name[0].toLowerCase()}${name.slice(1)}`;
  }
  if (state === "unknown" && collectors.core?.reason === "no_pmu") {
    return "This machine has no hardware counters";
  }
  return STATES[state];
}

/** @param {string} accent @param {string} name @param {string} headline @param {Child} body @param {Child[]} findings */
function verdictSection(accent, name, headline, body, findings = []) {
  return el(
    "section.card",
    { id: "verdict", tabindex: "-1", style: `--accent:var(--${accent})` },
    el("div", {}, el("p.note", {}, name), el("h2", {}, headline), body),
    findings.some(Boolean) && el("dl", {}, findings),
  );
}

/** @param {Scope} scope @param {Reading} reading @param {Status} status */
function verdictCard(scope, reading, status) {
  const { state, path, summary, advice, caveats, worst_numa_node } = scope.diagnosis;
  const worst = reading.nodes.find(({ node }) => node === worst_numa_node);
  const few = reading.cpus.filter(({ cpus }) => scope.diagnosis.cpus?.includes(cpus[0]));
  const places = worst ? [worst] : few.slice(0, few.length > MOST_PLACES ? 0 : MOST_PLACES);
  const steps = path.map((key) => (CATEGORIES[key] ?? STALLS[key]).name);
  /** @param {string} kind @param {string[]} texts */
  const paragraphs = (kind, texts) => texts.map((text) => el(`p.${kind}`, {}, text));
  return verdictSection(
    path[0] ?? (state === "balanced" ? "retiring" : "other"),
    scope.path ?? scope.name,
    headlineOf(scope, status),
    el("p.summary", {}, summary),
    [
      path.length > 1 && finding("Path", el("span.path", {}, steps.join(" › "))),
      places.length > 0 &&
        finding(
          "Where",
          places.map((place, i) => [i > 0 && ", ", scopeLink(place)]),
        ),
      codeFinding(scope, reading),
      dataFinding(scope, reading),
      advice.length > 0 && finding("Try", paragraphs("advice", advice)),
      caveats.length > 0 && finding("Note", paragraphs("caveat", caveats)),
    ],
  );
}

/** In place of a chosen scope that the snapshot lacks. @param {string} id @param {Reading} reading @param {boolean} isPaused */
function absenceCard(id, reading, isPaused) {
  const [, kind, rest] = /^(cpu|node|cgroup:|)(.*)$/s.exec(id) ?? [];
  const name = `${{ cpu: "CPU ", node: "Node " }[kind] ?? ""}${rest.replace(/.*\/(?=.)/, "")}`;
  let why = "It is offline, or this exporter doesn't measure it. ";
  if (kind === "cgroup:") why = "It has been removed, or has no series of its own now. ";
  if (kind === "cpu" && !reading.cpus.length) why = "This exporter leaves single CPUs out. ";
  if (isPaused) why = "The exporter is paused. ";
  const back = el("a", { href: choosing("scope", "host") }, "See the whole machine");
  return verdictSection("other", name, `${name} is not measured now`, el("p", {}, why, back));
}

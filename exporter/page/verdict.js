// The answer in words: what holds the CPUs up, where, in which code, and what to try.
"use strict";

// Rules of thumb.
const IDLE_HERTZ = 1e8;
const NOTABLE_LOSS = 0.2;
const NOTABLE_DIFFERENCE = 0.05;
const NOTABLE_REMOTE_SHARE = 0.2;
const NOTABLE_CONTENTION = 1;

/** @param {Scope} scope @param {Reading} reading */
function isIdle(scope, reading) {
  const cpus =
    scope.cpus.length > 1 ? reading.cpus.filter((cpu) => scope.cpus.includes(cpu.cpus[0])) : [];
  const busiest = largest(cpus, activityOf) ?? scope;
  return (pick(busiest.rates, "cycles") ?? Infinity) < IDLE_HERTZ;
}

/**
 * The category that loses the most, as exactly as it is known; "retiring" if none loses much.
 * @param {Scope} scope
 */
function bottleneckOf(scope) {
  const share = (/** @type {string} */ category) => shareOf(scope, category);
  const worst = largest(LEVEL_1.slice(1), share);
  if (!worst) return undefined;
  if ((share(worst) ?? 0) < NOTABLE_LOSS) return "retiring";
  return largest(CATEGORIES[worst].parts ?? [], share) ?? worst;
}

/**
 * The hotspot event that explains the scope's bottleneck.
 * @param {Scope} scope
 * @param {Reading} reading
 */
function tellingEvent(scope, reading) {
  const event = CATEGORIES[bottleneckOf(scope) ?? "retiring"].event;
  const sampled = sampledEvents(reading);
  return sampled.includes(event) ? event : sampled.at(0);
}

/** @param {string} label @param {Child[]} text */
function finding(label, ...text) {
  return [el("dt", {}, label), el("dd", {}, text)];
}

/** @param {Scope} scope */
function scopeLink(scope) {
  return el("a", { href: choosing("scope", scope.id) }, scope.name);
}

/** A Top-Down share with its error. @param {Scope} scope @param {string} category */
function shareText(scope, category) {
  return [percent(shareOf(scope, category)), errorMark(scope, collectorOf(category))];
}

/** The function behind the bottleneck. @param {Scope} scope @param {Reading} reading */
function codeFinding(scope, reading) {
  const event = tellingEvent(scope, reading);
  const top = hotspotsOf(reading, event).at(0);
  if (!event || !top) return undefined;
  return finding(
    "Code",
    top.function.startsWith("[") && "Code without symbols ",
    el("code", {}, top.function),
    " in ",
    el("code", {}, top.process),
    ` has ${percent(top.ratio)} ${HOTSPOT_EVENTS[event].share}`,
    scope.id === "host" ? "." : " on the whole machine.",
  );
}

/** Why memory is slow, beyond cache misses. @param {Scope} scope */
function memoryCauses(scope) {
  const causes = [];
  const remote = pick(scope.derived, "remote_dram_ratio") ?? 0;
  if (remote >= NOTABLE_REMOTE_SHARE) {
    causes.push({
      fact: [
        `It gets ${percent(remote)}`,
        errorMark(scope, "numa"),
        " of its DRAM loads from a remote node, which is slower.",
      ],
      advice: "Keep each process and its memory on one node, for instance with numactl.",
    });
  }
  if ((contentionOf(scope) ?? 0) >= NOTABLE_CONTENTION) {
    causes.push({
      fact: "It often loads data that another core has just changed.",
      advice: "Look for a contended lock, or for threads that write to one cache line.",
    });
  }
  return causes;
}

/**
 * The busy node that loses clearly more this way than another.
 * @param {string} key
 * @param {Reading} reading
 */
function worstNode(key, reading) {
  /** @param {Scope} node */
  const loss = (node) => (isIdle(node, reading) ? 0 : shareOf(node, key));
  const losses = reading.nodes.flatMap((node) => loss(node) ?? []);
  const differ = Math.max(...losses) - Math.min(...losses) >= NOTABLE_DIFFERENCE;
  return differ ? largest(reading.nodes, loss) : undefined;
}

/** @param {string} key @param {Scope} scope @param {Reading} reading */
function bottleneckVerdict(key, scope, reading) {
  const category = CATEGORIES[key];
  const place = (scope === reading.host && worstNode(key, reading)) || scope;
  const causes = category.event === "load_latency" ? memoryCauses(place) : [];
  const facts = causes.map((cause) => [cause.fact, " "]);
  const losing = [scopeLink(place), " loses the most (", shareText(place, key), "). "];
  return {
    color: key,
    headline: `The bottleneck: ${category.name[0].toLowerCase()}${category.name.slice(1)}`,
    summary: [
      [shareText(scope, key), " of the capacity is lost this way, and "],
      [shareText(scope, "retiring"), ` does useful work. ${category.meaning}`],
    ],
    findings: [
      place !== scope ? finding("Where", losing, facts) : facts.length > 0 && finding("Why", facts),
      codeFinding(scope, reading),
      finding(
        "Try",
        [...causes, category].map((cause) => el("p", {}, cause.advice)),
      ),
    ],
  };
}

/**
 * What can be said without Top-Down.
 * @param {Scope} scope
 * @param {Reading} reading
 * @param {Status} status
 */
function plainVerdict(scope, reading, status) {
  const ipc = pick(scope.derived, "instructions_per_cycle");
  const core = status.collectors.core;
  const code = codeFinding(scope, reading);
  if (ipc !== undefined) {
    return {
      headline: [digits(ipc), errorMark(scope, "core"), " instructions per cycle"],
      summary:
        "Well below 1, a CPU mostly waits, often for memory; above 2, it mostly computes. " +
        "Top-Down, which would name the cause, is not measured here.",
      findings: [code],
    };
  }
  return {
    headline:
      core?.reason === "no_pmu"
        ? "This machine has no hardware counters"
        : "Cycles and instructions are not being counted",
    summary: "So the bottleneck cannot be named. What can be measured is below.",
    findings: [code, core?.remedy && finding("Try", sentence(core.remedy))],
  };
}

/**
 * @param {Scope} scope @param {Reading} reading @param {Status} status
 * @returns {{color?: string, headline: Child, summary: Child, findings: Child[]}}
 */
function verdictOf(scope, reading, status) {
  if (isIdle(scope, reading)) {
    return {
      headline: "Nearly idle",
      summary:
        "If a service is slow now, it waits for something else: a disk, the network or a lock. " +
        "The shares below describe the little that does run.",
      findings: [],
    };
  }
  const key = bottleneckOf(scope);
  if (!key) return plainVerdict(scope, reading, status);
  if (key !== "retiring") return bottleneckVerdict(key, scope, reading);
  return {
    color: key,
    headline: "No bottleneck stands out",
    summary: [shareText(scope, key), " of the capacity does useful work."],
    findings: [codeFinding(scope, reading), finding("Try", CATEGORIES.retiring.advice)],
  };
}

/** @param {Scope} scope @param {Reading} reading @param {Status} status */
function verdictCard(scope, reading, status) {
  const { color = "other", headline, summary, findings } = verdictOf(scope, reading, status);
  return el(
    "section.card",
    { id: "verdict", style: `--accent:var(--${color})` },
    el("div", {}, el("p.note", {}, scope.name), el("h2", {}, headline), el("p", {}, summary)),
    findings.some(Boolean) && el("dl", {}, findings),
  );
}

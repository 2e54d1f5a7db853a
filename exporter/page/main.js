// Polls the exporter and draws the page. Addresses are relative, to work under a proxy's prefix.
"use strict";

const WINDOW_INTERVALS = 3; // As for the exporter's derived gauges.
const REQUEST_TIMEOUT_MS = 30000;

/** @type {State} */
const state = { history: [] };
/** The snapshots of the window, oldest first. @type {Snapshot[]} */
let snapshots = [];
let lastNewsMs = 0;

/** @param {string} route @returns {Promise<any>} */
async function request(route) {
  // location.origin drops any user:password@, with which fetch() refuses an address.
  const address = new URL(`api/v1/${route}`, location.origin + location.pathname);
  const reply = await fetch(address, {
    cache: "no-store",
    signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS),
  }).catch(() => Promise.reject(new Error("the exporter does not answer")));
  const body = await reply.json().catch(() => undefined);
  if (reply.ok && body) return body;
  throw new Error(body?.error ?? `the answer is not the exporter's (HTTP ${reply.status})`);
}

/** @param {Reading} reading */
function chosenScope(reading) {
  return scopesOf(reading).find((scope) => scope.id === chosen("scope")) ?? reading.host;
}

/** @param {Status} status @param {Reading} reading */
function machineText(status, { host, nodes }) {
  const models = new Set(status.models.map(({ model }) => model));
  return [...models, counted(host.cpus.length, "CPU"), counted(nodes.length, "node")].join(" · ");
}

/** @param {State} shown */
function pageHeader({ status, reading, trouble }) {
  const time = reading && new Date(1000 * reading.time).toLocaleTimeString();
  return el(
    "header",
    {},
    el("h1", { title: status?.version ?? "" }, "pmu_exporter"),
    el("p", { id: "machine" }, status && reading && machineText(status, reading)),
    time && el(trouble ? "p" : "p.live", { id: "clock" }, `${trouble ? "As of" : "Live,"} ${time}`),
  );
}

/** @param {Status} status @param {Reading} reading */
function pageBody(status, reading) {
  const scope = chosenScope(reading);
  const scopes = new Set([reading.host, ...(reading.nodes.length > 1 ? reading.nodes : []), scope]);
  const columns = [
    [topdownCard(scope, reading, state.history)],
    [cachesCard(scope, reading), latencyCard(scope, reading)],
  ];
  return el(
    state.trouble ? "main.stale" : "main",
    {},
    scopes.size > 1 &&
      tabs(
        "scope",
        [...scopes].map(({ id, name }) => [id, name]),
        scope.id,
      ),
    verdictCard(scope, reading, status),
    figureTiles(scope, state.history),
    cpusCard(scope, reading),
    el(
      "div.pair",
      {},
      columns.map((cards) => cards.some(Boolean) && el("div", {}, cards)),
    ),
    hotspotsCard(scope, reading),
    gapsCard(status, reading),
  );
}

function draw() {
  const { status, reading, trouble } = state;
  const page = el(
    "div",
    { id: "page" },
    pageHeader(state),
    el("p", { id: "trouble", role: "alert" }, trouble),
    status && reading && pageBody(status, reading),
  );
  patch(document.getElementById("page") ?? page, page);
}

/** @param {Snapshot} snapshot */
function record(snapshot) {
  const { timestamp_seconds: now, interval_seconds: interval } = snapshot;
  const previous = snapshots.at(-1);
  if (previous && hasRestarted(snapshot, previous)) snapshots = [];
  const start = now - (WINDOW_INTERVALS + 0.5) * interval;
  while (snapshots.length > 1 && snapshots[0].timestamp_seconds < start) snapshots.shift();
  state.reading = readingOf(snapshot, snapshots.at(0));
  snapshots.push(snapshot);

  state.history = state.history.filter(({ time }) => time < now && time >= now - HISTORY_SECONDS);
  state.history.push(momentOf(state.reading));
  lastNewsMs = performance.now();
}

async function refresh() {
  /** @type {Snapshot} */
  const snapshot = await request("metrics");
  if (snapshot.timestamp_seconds !== state.reading?.time) {
    state.status = await request("status");
    record(snapshot);
  }
  // Judged by this clock alone, as the host's may differ.
  const silence = (performance.now() - lastNewsMs) / 1000;
  state.trouble =
    silence > WINDOW_INTERVALS * snapshot.interval_seconds + 10
      ? `The exporter answers, but has measured nothing new for ${duration(silence)}. See its log.`
      : undefined;
}

/** Leaves a gap in the history, and starts the window afresh: the exporter may be a new one. */
function interrupt() {
  if (snapshots.length && state.reading) {
    state.history.push({ time: state.reading.time, values: new Map() });
  }
  snapshots = [];
}

async function poll() {
  try {
    await refresh();
  } catch (error) {
    interrupt();
    const cause = error instanceof Error ? error.message : String(error);
    state.trouble = `${sentence(cause)} Trying again.`;
  }
  // Rates need a second snapshot, so hurry until there is one.
  const interval = snapshots.at(-1)?.interval_seconds ?? 0;
  const pause = snapshots.length > 1 ? interval : interval / 5;
  setTimeout(poll, 1000 * Math.min(Math.max(pause, 1), 10));
  draw();
}

addEventListener("hashchange", draw);
document.title = `${location.hostname} · pmu_exporter`;
draw();
poll();

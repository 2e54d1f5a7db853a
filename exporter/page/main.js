// Draws the page.
"use strict";

/** @param {Status} status @param {Reading} reading */
function machineText(status, { host, nodes, types }) {
  const models = new Set(status.models.map(({ model }) => model));
  const mix = types.map((type) => `${type.cpus.length} on ${type.name}`).join(", ");
  const cpus = counted(host.cpus.length, "CPU") + (mix && ` (${mix})`);
  return [...models, cpus, counted(nodes.length, "node")].join(" · ");
}

/** @param {Status} [status] */
function pauseOf(status) {
  const paused = Object.values(status?.collectors ?? {}).find(({ reason }) => reason === "paused");
  return (
    paused &&
    `Paused. ${[paused.message, paused.remedy].map((text) => sentence(text ?? "")).join(" ")}`
  );
}

function viewTabs() {
  /** @type {[string, string][]} */
  const views = [
    ["", "Overview"],
    ["flame", "Flame graph"],
  ];
  return tabs("view", views, isProfileChosen() ? "flame" : "");
}

/** @param {State} shown @param {string} condition */
function pageHeader({ status, reading }, condition) {
  const time = reading && new Date(1000 * reading.time).toLocaleTimeString();
  return el(
    "header",
    {},
    el("h1", { title: status?.version ?? "" }, "pmu_exporter"),
    viewTabs(),
    el("p", { id: "machine" }, status && reading && machineText(status, reading)),
    time && el(condition === "Live," ? "p.live" : "p", { id: "clock" }, `${condition} ${time}`),
  );
}

/** @param {Scope} scope @param {Reading} reading */
function detailCards(scope, reading) {
  const columns = [
    [topdownCard(scope, reading, state.history), stallsCard(scope, reading)],
    [cachesCard(scope, reading), saturationCard(scope, reading), latencyCard(scope, reading)],
  ];
  return el(
    "div.pair",
    { id: "details" },
    columns.map((cards) => cards.some(Boolean) && el("div", {}, cards)),
  );
}

/** @param {Status} status @param {Reading} reading @param {boolean} isStale */
function pageBody(status, reading, isStale) {
  const id = chosen("scope") ?? "host";
  const scope = scopesOf(reading).find((each) => each.id === id);
  const choices = [...new Set([reading.host, ...partsOf(reading), scope ?? reading.host])];
  const places = [cpusCard(scope, reading), workloadsCard(scope, reading, status)];
  const details = scope && detailCards(scope, reading);
  return el(
    isStale ? "main.stale" : "main",
    {},
    choices.length > 1 &&
      tabs(
        "scope",
        choices.map((each) => [each.id, each.name]),
        id,
      ),
    scope ? verdictCard(scope, reading, status) : absenceCard(id, reading, !!pauseOf(status)),
    scope && figureTiles(scope, reading, state.history),
    scope?.kind === "cgroup" ? [details, places] : [places, details],
    scope && hotspotsCard(scope, reading),
    gapsCard(status, reading),
  );
}

function draw() {
  const { status, reading } = state;
  const [trouble, pause] = [troubleOf(state), pauseOf(status)];
  const page = el(
    "div",
    { id: "page" },
    pageHeader(state, trouble ? "As of" : pause ? "Paused," : "Live,"),
    el("p", { id: "trouble", role: "alert" }, trouble ?? pause),
    !isProfileChosen() && status && reading && pageBody(status, reading, trouble !== undefined),
  );
  patch(document.getElementById("page") ?? page, page);
  drawEventTabs();
}

/** Whether Back, Forward or a reload led here. A link makes an entry without a state. */
function markVisit() {
  const isRevisit = history.state === "visited";
  history.replaceState("visited", "");
  return isRevisit;
}

/** @param {HashChangeEvent} event */
function onChoice({ oldURL }) {
  const old = new URLSearchParams(new URL(oldURL).hash.slice(1));
  const isRevisit = markVisit();
  draw();
  onProfileChoice(old, isRevisit);
  // The result of these choices is at the top, which may be far from the link that made them.
  if ((old.get("view") ?? undefined) !== chosen("view") && !isRevisit) {
    /** @type {HTMLElement | null} */ (
      document.querySelector("#view-tabs [aria-current=true]")
    )?.focus();
    scrollTo(0, 0);
  } else if ((old.get("scope") ?? undefined) !== chosen("scope")) {
    document.getElementById("verdict")?.focus({ preventScroll: true });
    document.getElementById("verdict")?.scrollIntoView({ block: "nearest" });
  }
}

addEventListener("hashchange", onChoice);
listenToProfile(/** @type {HTMLElement} */ (document.getElementById("profile")));
markVisit();
followAddress(false);
document.title = `${location.hostname} · pmu_exporter`;
draw();
poll(draw);
// A request to a stopped exporter just hangs, so nothing else would redraw.
setInterval(() => troubleOf(state) && draw(), POLL_MS);

// The card above the timeline: the event, the window, the filters, and the steps of a comparison.
"use strict";

const SEARCH_DELAY_MS = 150;

/** @type {Record<Filter, {name: string, hint: string}>} */
const FILTER_TERMS = {
  process: { name: "Process", hint: "Any; type a name or an id" },
  thread: { name: "Thread", hint: "Any; type a name" },
  cgroup: { name: "Cgroup", hint: "Any; type a path" },
  container: { name: "Container", hint: "Any" },
  pod: { name: "Pod", hint: "Any" },
};

/** @param {string} id @param {string} name */
function actionButton(id, name) {
  return el("button.action", { id }, name);
}

/** @param {string} key @param {string} name @param {Record<string, string>} attributes */
function choiceField(key, name, attributes) {
  const plain = { type: "search", autocomplete: "off", autocapitalize: "off", spellcheck: "false" };
  const input = el("input", { name: key, value: chosen(key) ?? "", ...plain, ...attributes });
  return el("label.field", { id: `${key}-field` }, el("span.note", {}, name), input);
}

/** @param {Filter} filter */
function filterField(filter) {
  const { name, hint } = FILTER_TERMS[filter];
  const id = `${filter}-names`;
  const options = profiling.suggestions[filter]?.map((value) => el("option", { value }));
  return [
    choiceField(filter, name, { list: id, placeholder: hint }),
    el("datalist", { id }, options),
  ];
}

/**
 * The events that the exporter has samples of, and the chosen one in any case. No snapshot says
 * whether waits or contention are recorded, but a request for them says why they aren't.
 */
function offeredEvents() {
  const sampled = state.reading ? sampledEvents(state.reading) : [];
  const contention = sampled.includes("load_latency") ? ["contention"] : [];
  return [
    ...new Set([
      "time",
      ...sampled,
      ...contention,
      "page_faults",
      "off_cpu",
      chosen("event") || "time",
    ]),
  ];
}

function eventTabs() {
  return tabs(
    "event",
    offeredEvents().map((event) => [event, eventTerms(event).name]),
    chosen("event") || "time",
  );
}

/** The events come with the snapshots, which must not redraw the rest. */
function drawEventTabs() {
  const shown = document.querySelector("#controls #event-tabs");
  if (shown) patch(shown, eventTabs());
}

function windowTabs() {
  const windows = new Map([
    ["10", "Last 10 s"],
    ["60", "1 min"],
    ["300", "5 min"],
  ]);
  if (timeline.reply?.has_store) windows.set("3600", "1 h").set("86400", "24 h");
  const current = chosen("from") || isAwaitingAfter() ? "" : chosenSeconds();
  if (current && !windows.has(current)) windows.set(current, `${current} s`);
  return tabs("seconds", [...windows], current, { ...rangeChoices(""), ...rangeChoices("span_") });
}

function statusText() {
  const { shown, isLoading, notice } = profiling;
  if (isLoading) return "Fetching the profile…";
  if (notice || !shown) return notice;
  if (isAwaitingAfter()) return "Refresh shows what has run since “before”.";
  if (shown.comparison) return "Refresh replaces “after” with what has run since.";
  return chosen("from") ? "Refresh returns to the present." : "It stays so until you refresh.";
}

/** The link to and from the "before" that release 1.1.0 kept. @param {Profile} kept */
function keptLink({ query, report }) {
  if (chosen("compare")) {
    return el("a", { id: "compare", href: choosingAll({ compare: undefined }) }, "Hide “before”");
  }
  const parameters = new URLSearchParams(query);
  const filters = Object.fromEntries(FILTERS.map((key) => [key, parameters.get(key) ?? undefined]));
  const href = flameAddress({ ...filters, event: report.event, compare: "before" });
  return el("a", { id: "compare", href }, `Open the “before” of ${timeText(report.until)}`);
}

function controlsCard() {
  const { shown, kept } = profiling;
  const filters = FILTERS.filter((filter) => USUAL_FILTERS.includes(filter) || chosen(filter));
  const pinned = choosingAll({ seconds: undefined, ...rangeChoices("", shown?.profile.report) });
  return el(
    "section.card",
    { id: "controls" },
    el("div.row", {}, eventTabs(), windowTabs()),
    el("div.row", {}, filters.map(filterField)),
    el(
      "div.row.actions",
      {},
      actionButton("refresh", "Refresh"),
      actionButton("keep", "Keep as “before”"),
      (chosen("base_from") || shownKept()) && actionButton("forget", "Forget “before”"),
      kept && keptLink(kept),
      el("span.note", { id: "loading", role: "status" }, statusText()),
      shown &&
        !chosen("from") &&
        !chosen("base_from") &&
        el("a.note", { id: "pin", href: pinned }, "Link to these times"),
    ),
  );
}

/** @param {string} notice */
function showNotice(notice) {
  profiling.notice = notice;
  drawProfile();
}

/** The answer to the address as it is now, which a filter may have changed a moment ago. */
async function currentAnswer() {
  followAddress(false);
  await profiling.loaded;
  return profiling.shown;
}

/** "After" becomes what has run since it ended, so that one run is never added to another. */
async function showNextRun() {
  const shown = await currentAnswer();
  if (!shown) return loadProfile(drawProfile);
  const from = Math.max(shown.profile.report.until, shown.comparison?.base.report.until ?? 0);
  const range = { from, until: (await fetchClock()).until };
  const route = `hotspots?${changed(chosenParameters(), rangeChoices("", range))}&by=process`;
  const hasRun = lengthOf(range) > 0 && (await request(route)).samples > 0;
  if (shown !== profiling.shown) return;
  if (!hasRun) return showNotice(`Nothing has run since ${timeText(from)}.`);
  location.hash = choosingAll({ ...rangeChoices("", range), ...rangeChoices("span_") });
}

/** A range from its first sample on: a start that is empty need not outlast the comparison. @param {TimeRange} range */
async function fromFirstSample(range) {
  const parameters = changed(chosenParameters(), { ...rangeChoices("", range), limit: "1" });
  /** @type {Timeline} */
  const { from, step_seconds, series, oldest } = await request(`hotspots/timeline?${parameters}`);
  const firsts = series.map(({ weights }) => weights.findIndex(Boolean)).filter((i) => i >= 0);
  const first = firsts.length ? from + step_seconds * Math.min(...firsts) : from;
  return { from: Math.max(range.from, first, oldest ?? 0), until: range.until };
}

async function keepAsBefore() {
  const shown = await currentAnswer();
  if (!shown?.profile.weight) return showNotice("There are no samples to keep.");
  const { report } = shown.profile;
  // Who keeps the last minute of one program is about to run it again.
  const isRun = !chosen("from") && FILTERS.some(chosen);
  const base = chosen("from") ? report : await fromFirstSample(report);
  if (shown !== profiling.shown) return;
  location.hash = choosingAll({
    ...rangeChoices("base_", base),
    ...rangeChoices(""),
    seconds: undefined,
    compare: undefined,
    measure: chosen("measure") ?? (isRun ? "total" : undefined),
  });
}

/** @type {Record<string, () => Promise<void>>} */
const PROFILE_ACTIONS = {
  refresh: async () => {
    if (chosen("base_from")) return showNextRun();
    const present = choosingAll({ ...rangeChoices(""), ...rangeChoices("span_") });
    if (chosen("from") || chosen("until")) return location.assign(present);
    history.replaceState(history.state, "", present);
    profiling.query = timeline.choices = undefined;
    followAddress(false);
  },
  keep: keepAsBefore,
  forget: async () => {
    if (!chosen("base_from")) {
      await forgetKept();
      profiling.kept = undefined;
    }
    const choices = { ...rangeChoices("base_"), compare: undefined, measure: undefined };
    location.hash = choosingAll(choices);
    document.getElementById("refresh")?.focus();
  },
};

/** Puts what the filters' fields hold into the address. */
function applyFilters() {
  /** @type {NodeListOf<HTMLInputElement>} */
  const fields = document.querySelectorAll("#controls input");
  const typed = [...fields].filter(({ value, defaultValue }) => value !== defaultValue);
  const changes = typed.flatMap((field) => {
    // A field shows a name's controls spelt out, and the exporter wants the name itself.
    const known = Object.values(profiling.suggestions).flat();
    const named = (/** @type {string} */ text) => known.find((each) => printable(each) === text);
    const value = named(field.value) ?? named(field.value.trim()) ?? field.value.trim();
    field.value = printable(value);
    return value === (chosen(field.name) ?? "") ? [] : [[field.name, value]];
  });
  if (!changes.length) return;
  const filters = Object.fromEntries(changes);
  location.hash = choosingAll({ ...filters, zoom: undefined, function: undefined });
  drawProfile(); // A link that is being clicked must have the filter before it is followed.
}

/** @param {HTMLElement} view */
function listenToControls(view) {
  view.addEventListener("change", applyFilters);
  view.addEventListener("click", ({ target }) => {
    if (!(target instanceof Element) || target.closest(".field")) return;
    applyFilters(); // On a phone a field may keep the focus, and so send no change.
    if (!target.matches(".action")) return;
    PROFILE_ACTIONS[target.id]().catch((error) => showNotice(sentence(messageOf(error))));
  });

  let timer = 0;
  view.addEventListener("input", (event) => {
    const { target } = event;
    if (!(target instanceof HTMLInputElement)) return;
    if (target.name !== "search") {
      // The field's own button for clearing it, which sends no change until the focus leaves.
      if (!target.value && !(event instanceof InputEvent && event.inputType)) applyFilters();
      return;
    }
    clearTimeout(timer);
    timer = setTimeout(() => {
      // Back should not undo a search letter by letter.
      history.replaceState(history.state, "", choosingAll({ search: target.value }));
      drawProfile();
    }, SEARCH_DELAY_MS);
  });
}

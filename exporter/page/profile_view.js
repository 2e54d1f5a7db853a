// The view with the flame graph. It is drawn only for a choice or an answer, never by the clock.
"use strict";

/** What keeps the view from showing what was asked for. */
function problemsBox() {
  const { failure, kept, isLoading } = profiling;
  const texts = [failure && sentence(failure)];
  if (chosen("compare") && !kept && !isLoading) {
    texts.push("This browser has no “before”. Show a profile, and press Keep as “before”.");
  } else if (chosen("compare") && kept && !shownKept()) {
    const { name } = eventTerms(kept.report.event);
    texts.push(`“Before” is of another event. Choose “${name}” to compare with it.`);
  }
  const paragraphs = texts.map((text) => text && el("p", {}, text));
  return el("div", { id: "problems", role: "alert" }, paragraphs);
}

/** What a profile is of. @param {Side} side */
function caption({ profile: { query, report, weight }, amount }) {
  const parameters = new URLSearchParams(query);
  const filters = [...FILTERS, "data"].filter((filter) => parameters.has(filter));
  const selection = filters.map((filter) => `${filter} ${parameters.get(filter)}`).join(" · ");
  const recorded = `${duration(report.recorded_seconds)} recorded`;
  return [
    `${amount(weight)} in ${counted(report.samples, "sample")} · ${rangeText(report)}, ${recorded}`,
    el("p.name", { title: selection }, selection ? `Only ${selection}` : "The whole machine"),
  ];
}

/** Why a graph is empty, and what to do. @param {Side} side */
function emptyText({ profile, zoomed, path }) {
  if (zoomed.length) return undefined;
  if (profile.weight) return `This profile has no samples of ${path.at(-1)} at this place.`;
  if (!profile.report.recorded_seconds) return "Nothing is recorded of this time.";
  const filtered = FILTERS.some((filter) => chosen(filter));
  const other = `${filtered ? "clear a filter, " : ""}or choose another time`;
  return `No samples. Run the program and press Refresh, ${other}.`;
}

/** @param {Side} side @param {Matcher} matches */
function matchText({ zoomed, path, amount, profile }, matches) {
  const found = zoomed.filter(({ frames }) => frames.some(({ name }) => matches(name)));
  if (!found.length) return path.length ? "Nothing matches within the zoom." : "Nothing matches.";
  const weight = weightOf(found);
  return `${percent(weight / profile.weight)} of the profile matches: ${amount(weight)}.`;
}

/** @param {Side} side @param {Side[]} sides */
function sideFigure(side, sides) {
  const search = chosenSearch();
  const matches = search ? matcher(search) : undefined;
  // Both graphs have one scale, so the lighter is the narrower.
  const span = side.divisor * Math.max(...sides.map((it) => weightOf(it.zoomed) / it.divisor));
  const pixels = Math.max((Math.min(innerWidth, 1280) - 80) / figureCount(sides), 300);
  const empty = emptyText(side);
  return el(
    "figure",
    { id: `side-${side.id}` },
    el("figcaption", {}, side.id !== "only" && el("b", {}, `${side.name} `), caption(side)),
    matches && !empty && el("p.matched", { role: "status" }, matchText(side, matches)),
    side.profile.weight > 0 && flameGraph(side, { span, pixels }, matches),
    empty && el("p.empty", {}, empty),
  );
}

/** "Before" leaves room for "after" while there is none. @param {Side[]} sides */
function figureCount(sides) {
  return sides[0].id === "before" ? 2 : 1;
}

/** @param {Side} before */
function awaitedFigure(before) {
  const text = "Change the program, run it again and press Refresh; or drag over a second range.";
  const end = timeText(before.profile.report.from + MAX_SECONDS);
  const caution = `This exporter has no --hotspots.store, so “before” lasts only until ${end}.`;
  const isFleeting = isAwaitingAfter() && timeline.reply?.has_store === false;
  return el(
    "figure",
    { id: "side-awaited" },
    el("figcaption", {}, el("b", {}, "After")),
    isAwaitingAfter() && el("p.empty", {}, text),
    isFleeting && el("p.note", {}, caution),
  );
}

/** @param {Side[]} sides */
function framesTabs(sides) {
  /** @type {[string, string][]} */
  const options = [
    ["", "Without the interpreter"],
    ["all", "All frames"],
  ];
  if (!sides.some(({ profile }) => profile.stacks.some(isScript))) return undefined;
  // A zoom is a path through the frames that are shown.
  return tabs("frames", options, chosen("frames") === "all" ? "all" : "", { zoom: undefined });
}

/** @param {Side[]} sides */
function flameCard(sides) {
  const { share } = eventTerms(sides[0].profile.report.event);
  const reset = { id: "unzoom", href: choosingAll({ zoom: undefined }) };
  const kinds = { process: "Process", user: "Its code", library: "Runtime", kernel: "Kernel" };
  const legend = Object.entries(kinds).map(([kind, name]) =>
    el("span", {}, el(`i.swatch.${kind}`), name),
  );
  return card(
    "flame",
    "Flame graph",
    `A box's width is its share ${share}, and below it is what it calls. ` +
      "Choose a box to zoom in, and to see its lines and callers.",
    el(
      "div.row.actions",
      { id: "finding" },
      choiceField("search", "Search", { placeholder: "Part of a name" }),
      framesTabs(sides),
      chosen("zoom") && el("a", reset, "Zoom out"),
      el("p.legend.note", {}, legend),
    ),
    el(
      "div.sides",
      { id: "sides" },
      sides.map((side) => sideFigure(side, sides)),
      sides.length < figureCount(sides) && awaitedFigure(sides[0]),
    ),
    el("p.note.name", { id: "pointed" }, "Point at a box for its amount. A deep graph scrolls."),
  );
}

/** @param {Side[]} sides @param {DataReports} [data] */
function notesCard(sides, data) {
  const reports = [...sides.map(({ profile }) => profile.report), ...Object.values(data ?? {})];
  const notes = new Set(reports.flatMap((report) => report?.notes ?? []));
  if (sides.some(({ profile }) => stacksUnder(profile.stacks, [CUT_OFF]).length)) {
    notes.add(`${CUT_OFF}: the stacks that did not fit in the reply (set a filter to see them)`);
  }
  if (!notes.size) return undefined;
  // A note begins with a module's name, whose case must stay.
  const items = [...notes].map((note) => el("li", {}, note));
  return card("notes", "Notes", "What this profile lacks, and why.", el("ul", {}, items));
}

function profileView() {
  const sides = shownSides();
  const { comparison, data } = profiling.shown ?? {};
  const sampled = sides.filter(({ profile }) => profile.weight);
  return [
    controlsCard(),
    problemsBox(),
    timelineCard(),
    data?.contention && contentionCard(data.contention),
    sides.length > 1 && changeCard(sides, comparison),
    sides.length > 0 && flameCard(sides),
    sampled.length > 0 && [
      functionCard(sides),
      functionsCard(sides, comparison),
      comparison ? changedLinesCard(sides, comparison) : sampled.map(linesCard),
    ],
    dataCards(data),
    notesCard(sides, data),
  ];
}

function drawProfile() {
  const view = el("div", { id: "profile", role: "main" }, isProfileChosen() && profileView());
  view.toggleAttribute("hidden", !isProfileChosen());
  const graphs = document.querySelectorAll(".graph").length;
  patch(document.getElementById("profile") ?? view, view);
  if (document.querySelectorAll(".graph").length > graphs) showZoomedBoxes();
}

/** Fetches what the address now asks for, and draws. @param {boolean} isRevisit */
function followAddress(isRevisit) {
  followQuery(isRevisit, drawProfile);
  followTimeline();
  drawProfile();
}

/** Draws a choice, and brings its result into sight. @param {URLSearchParams} old @param {boolean} isRevisit */
function onProfileChoice(old, isRevisit) {
  const hasChanged = (/** @type {string} */ key) => (old.get(key) ?? undefined) !== chosen(key);
  const graph = boxAt(document.activeElement)?.graph;
  const wasUnzoom = document.activeElement?.id === "unzoom";
  followAddress(isRevisit);
  if (hasChanged("zoom")) showZoomedBoxes(wasUnzoom ? document.querySelector(".graph")?.id : graph);
  if (isRevisit || graph || !hasChanged("function")) return;
  /** @type {HTMLElement | null} */ (document.querySelector("#function h2 code"))?.focus();
  document.getElementById("function")?.scrollIntoView({ block: "nearest" });
}

/** @param {HTMLElement} view */
function listenToProfile(view) {
  view.addEventListener("click", onGraphClick);
  view.addEventListener("keydown", onGraphKey);
  view.addEventListener("mouseover", onGraphPoint);
  view.addEventListener("focusin", onGraphPoint);
  listenToControls(view);
  listenToTimeline(view);
}

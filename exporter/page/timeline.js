// The timeline above the flame graph: the weight in each step of a span of time, stacked by process
// or workload. A drag over it, or a move of a range's edge, is a draft until it ends; then it goes
// into the address, and with it the span, so that the axis stays where it is.
"use strict";

/** As many as style.css has colours for. */
const TIMELINE_SERIES = 7;
/** In percent. The rest is room for a range's name. */
const PEAK_HEIGHT = 82;
const MIN_SPAN_SECONDS = 30;
const MIN_DRAG_PIXELS = 4;
const TICK_PIXELS = 110;
const TICK_SECONDS = [5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200, 86400];
/** A profile is fetched once the keys have rested for this long. */
const KEY_DELAY_MS = 500;

/** How many steps a key moves an edge by. @type {Partial<Record<string, number>>} */
const KEY_STEPS = {
  ArrowLeft: -1,
  ArrowRight: 1,
  ArrowDown: -1,
  ArrowUp: 1,
  PageDown: -10,
  PageUp: 10,
  Home: -Infinity,
  End: Infinity,
};

/** @type {TimelineState} */
const timeline = { loads: 0, isLoading: false };

function chosenRanges() {
  return [chosenRange("base_"), chosenRange("")].flatMap((range) => range ?? []);
}

/** The chosen span, or the ranges with some time around them. None reaches into the future. @param {Timeline} clock */
function wantedSpan({ until: now, oldest = 0 }) {
  const chosenSpan = chosenRange("span_");
  const ranges = chosenRanges();
  if (!chosenRange("") && !isAwaitingAfter()) {
    const from = secondsOf(chosen("from")) || now - (Number(chosenSeconds()) || 0);
    ranges.push({ from, until: now });
  }
  const hull = ranges.length ? hullOf(ranges) : { from: now, until: now };
  const margin = ranges.some(({ until }) => until === now) ? 1 : 1.5;
  const span = chosenSpan ?? resized(hull, Math.max(margin * lengthOf(hull), MAX_SECONDS));
  const until = Math.min(span.until, now);
  const from = Math.max(until - lengthOf(span), 1);
  // The time before the oldest profile is left out, unless nothing else was asked for.
  if (chosenSpan || oldest >= until) return { from, until };
  return { from: Math.max(from, Math.min(oldest, until - MIN_SPAN_SECONDS)), until };
}

/** @returns {Promise<Timeline>} */
async function fetchTimeline() {
  const span = wantedSpan(await fetchClock());
  const parameters = changed(chosenParameters(), {
    ...rangeChoices("", span),
    by: chosen("stack") === "cgroup" ? "cgroup" : "process",
    step: lengthOf(span) <= MAX_SECONDS ? "1" : undefined,
    limit: String(TIMELINE_SERIES),
  });
  return request(`hotspots/timeline?${parameters}`);
}

/** The old timeline stays on show meanwhile, so that its edges keep the focus. */
async function followTimeline() {
  const times = chosenRange("span_") ? ["span_from", "span_until"] : [...RANGE_KEYS, "seconds"];
  const choices = isProfileChosen() ? String(chosenParameters("stack", ...times)) : undefined;
  if (choices === timeline.choices) return;
  const load = ++timeline.loads;
  Object.assign(timeline, { choices, isLoading: Boolean(choices) });
  if (!choices) return;
  const news = await fetchTimeline().then(
    (reply) => ({ reply, failure: undefined }),
    (error) => ({ reply: undefined, failure: messageOf(error) }),
  );
  if (load !== timeline.loads) return;
  Object.assign(timeline, news, { isLoading: false });
  drawProfile();
}

/**
 * The range that the timeline marks. While there is no "after", the larger part of the span beside
 * "before" is proposed, so that a keyboard has edges to move.
 * @param {RangePrefix} prefix @param {Timeline} span @returns {TimeRange | undefined}
 */
function markedRange(prefix, span) {
  if (timeline.draft?.prefix === prefix) return timeline.draft.range;
  const base = chosenRange("base_");
  if (prefix) return base;
  if (!base || !isAwaitingAfter()) return chosenRange("") ?? profiling.shown?.profile.report;
  if (span.until - base.until >= base.from - span.from) return { ...span, from: base.until };
  return { ...span, until: base.from };
}

/** Where a time is, from 0 to 1. @param {TimeRange} span @param {number} time */
function placeIn(span, time) {
  return Math.min(Math.max((time - span.from) / lengthOf(span), 0), 1);
}

/** @param {RangePrefix} prefix @param {Timeline} span */
function rangeMark(prefix, span) {
  const range = markedRange(prefix, span);
  if (!range) return undefined;
  const isCompared = Boolean(markedRange("base_", span));
  const isProposed = !prefix && isAwaitingAfter() && timeline.draft?.prefix !== "";
  const name = prefix ? "Before" : isCompared ? "After" : "Range";
  const handles = /** @type {const} */ (["from", "until"]).map((end) =>
    el(`span.handle.${end}`, {
      id: `edge-${prefix}${end}`,
      role: "slider",
      tabindex: "0",
      "aria-label": `${name}: its ${end === "from" ? "start" : "end"}`,
      "aria-valuemin": String(span.from),
      "aria-valuemax": String(span.until),
      "aria-valuenow": String(range[end]),
      "aria-valuetext": timeText(range[end]),
    }),
  );
  const [left, right] = [placeIn(span, range.from), placeIn(span, range.until)];
  const style = `left:${100 * left}%;width:${100 * (right - left)}%`;
  return el(
    isProposed ? "div.range.proposed" : "div.range",
    { id: prefix ? "range-before" : "range", style },
    handles,
    isCompared && !isProposed && el("b", {}, name),
  );
}

/** A weight a second, in words. @param {Timeline} reply @param {number} rate */
function rateText({ event, unit }, rate) {
  if (unit !== "milliseconds") return `${amountText(rate, unit)}/s`;
  return `${digits(rate / 1000)} ${event === "off_cpu" ? "threads blocked" : "CPUs"}`;
}

/** Each series' weight a second in a step. @param {Timeline} reply @param {number} step */
function ratesAt({ series, recorded_seconds }, step) {
  return series.map(({ weights }) => weights[step] / (recorded_seconds[step] || Infinity));
}

/** @param {Timeline} reply @param {number} rank */
function seriesColor({ series, by }, rank) {
  return series[rank][by] === CUT_OFF ? "other" : `series-${rank}`;
}

/** For each step, the top of each series when they are stacked. @param {Timeline} reply */
function stackedRates(reply) {
  const tops = reply.recorded_seconds.map((_, step) => {
    let sum = 0;
    return ratesAt(reply, step).map((rate) => (sum += rate));
  });
  return { tops, peak: Math.max(...tops.map((sums) => sums.at(-1) ?? 0)) };
}

/** @param {Timeline} reply */
function timelineChart(reply) {
  const { tops, peak } = stackedRates(reply);
  /** @param {number[]} heights From 0 to 100. */
  const outline = (heights) =>
    `M0 100${heights.map((height) => `V${(100 - height).toFixed(1)}h1`).join("")}V100z`;
  // Each area reaches from the floor to the top of its series, so the lowest is painted last.
  const areas = reply.series.map((_, rank) => {
    const d = outline(tops.map((sums) => (PEAK_HEIGHT * sums[rank]) / (peak || 1)));
    return el("path", { d, style: `fill:var(--${seriesColor(reply, rank)})` });
  });
  const gaps = outline(reply.recorded_seconds.map((seconds) => (seconds ? 0 : 100)));
  const frame = { viewBox: `0 0 ${tops.length} 100`, preserveAspectRatio: "none", role: "img" };
  return el(
    "svg",
    { ...frame, "aria-label": `The weight from ${rangeText(reply)}` },
    el("path.unrecorded", { d: gaps }),
    areas.reverse(),
  );
}

/** Round local times. @param {TimeRange} span */
function timelineTicks(span) {
  const least = (lengthOf(span) * TICK_PIXELS) / Math.min(innerWidth, 1280);
  const gap = TICK_SECONDS.find((seconds) => seconds >= least) ?? 86400 * Math.ceil(least / 86400);
  const zone = -60 * new Date(1000 * span.from).getTimezoneOffset();
  const last = span.until - 0.7 * least; // A later one has no room for its text.
  const ticks = [];
  for (let at = Math.ceil((span.from + zone) / gap) * gap - zone; at < last; at += gap) {
    const time = new Date(1000 * at);
    const text =
      (at + zone) % 86400
        ? time.toLocaleTimeString([], { timeStyle: gap < 60 ? "medium" : "short" })
        : time.toLocaleDateString([], { month: "short", day: "numeric" });
    ticks.push(el("span", { style: `left:${100 * placeIn(span, at)}%` }, text));
  }
  return el("div.note", { id: "ticks", "aria-hidden": "true" }, ticks);
}

/** A part of a workload has its folder's name too, if the workload has several. @param {Timeline["series"][0]} series @param {Timeline} reply */
function legendName({ process, cgroup = "", workload }, reply) {
  if (workload === undefined) return process ?? cgroup;
  const hasParts = reply.series.filter((each) => each.workload === workload).length > 1;
  return hasParts ? `${workload}: ${cgroup.replace(/.*\//, "")}` : workload;
}

/** Each name is a link that filters by it. @param {Timeline} reply */
function timelineLegend(reply) {
  const entries = reply.series.map((series, rank) => {
    const name = series[reply.by] ?? "";
    const isFilter = reply.by === "cgroup" ? name.startsWith("/") : name && name !== CUT_OFF;
    const href = choosingAll({ [reply.by]: name, zoom: undefined, function: undefined });
    const label = [swatch(seriesColor(reply, rank)), legendName(series, reply)];
    return isFilter ? el("a.name", { href, title: name }, label) : el("span.name", {}, label);
  });
  const hasGaps = reply.recorded_seconds.includes(0);
  const gaps = hasGaps && el("span", {}, swatch("track"), "Not recorded");
  const { peak } = stackedRates(reply);
  const scale = el("span", { id: "peak" }, peak ? `Peak: ${rateText(reply, peak)}` : "No samples");
  return el("p.legend.note", { id: "series" }, entries, gaps, scale);
}

/** @param {Timeline} reply */
function spanLinks(reply) {
  const length = lengthOf(reply);
  const half = Math.round(length / 2);
  const ranges = [markedRange("base_", reply), !isAwaitingAfter() && markedRange("", reply)];
  const marked = ranges.flatMap((range) => range || []);
  const hull = marked.length ? hullOf(marked) : reply;
  // Zooming in closes in on the ranges, and on the middle once they fill the span.
  const closer = Math.max(Math.min(1.5 * lengthOf(hull), half), MIN_SPAN_SECONDS);
  /** @type {[string, string, TimeRange][]} */
  const links = [
    ["earlier", "Earlier", { from: reply.from - half, until: reply.until - half }],
    ["later", "Later", { from: reply.from + half, until: reply.until + half }],
    ["closer", "Closer", resized(hull, closer)],
    ["wider", "Wider", resized(reply, 4 * length)],
  ];
  return links.map(([id, name, span]) =>
    el("a", { id, href: choosingAll(rangeChoices("span_", span)) }, name),
  );
}

function timelineHint() {
  const { draft, reply } = timeline;
  if (draft) return `${rangeText(draft.range)}: ${duration(lengthOf(draft.range))}`;
  const hint = chosen("base_from")
    ? "Drag to choose “after”, or move an edge."
    : "Drag to choose a range. To compare, keep it as “before” and drag over a second.";
  return reply?.has_store ? hint : `${hint} Only five minutes are kept without --hotspots.store.`;
}

function timelineCard() {
  const { reply, failure, isLoading } = timeline;
  // A cause that keeps the profile away too is told once.
  const problem = failure && !profiling.failure && !profiling.isLoading && sentence(failure);
  if (!reply) return problem && card("timeline", "Timeline", problem);
  /** @type {[string, string][]} */
  const stacks = [
    ["", "By process"],
    ["cgroup", "By workload"],
  ];
  return el(
    "section.card",
    { id: "timeline", "aria-busy": String(isLoading) },
    el(
      "div.row.actions",
      {},
      el("h2", {}, "Timeline", el("small", {}, rangeText(reply))),
      el("div.row.actions", {}, spanLinks(reply)),
      tabs("stack", stacks, chosen("stack") === "cgroup" ? "cgroup" : ""),
    ),
    el(
      isLoading ? "div.stale" : "div",
      { id: "plot" },
      timelineChart(reply),
      rangeMark("base_", reply),
      rangeMark("", reply),
    ),
    timelineTicks(reply),
    timelineLegend(reply),
    el("p.note", { id: "moment" }, timelineHint()),
  );
}

/** Only the timeline is drawn, as a large graph would make a drag stutter. @param {Draft} [draft] */
function showDraft(draft) {
  timeline.draft = draft;
  const [shown, wanted] = [document.getElementById("timeline"), timelineCard()];
  if (shown && wanted) patch(shown, wanted);
}

function chooseDraft() {
  const { draft, reply } = timeline;
  if (!draft || !reply || !isProfileChosen()) return showDraft();
  applyFilters();
  location.hash = choosingAll({
    ...(!isAwaitingAfter() && rangeChoices("", markedRange("", reply))),
    ...rangeChoices(draft.prefix, draft.range),
    ...rangeChoices("span_", chosenRange("span_") ?? reply),
    ...(draft.prefix && { compare: undefined }),
    seconds: undefined,
  });
  showDraft();
}

/** The edge that an element is the handle of. @param {EventTarget | null} target @param {Timeline} reply */
function edgeAt(target, reply) {
  if (!(target instanceof HTMLElement && target.matches(".handle"))) return undefined;
  /** @type {RangePrefix} */
  const prefix = target.id.includes("base_") ? "base_" : "";
  const range = markedRange(prefix, reply);
  return range && { prefix, range, isStart: target.matches(".from") };
}

/** How many steps the pointer is from the span's start. @param {PointerEvent} event @param {Timeline} reply */
function stepsAt({ clientX }, reply) {
  const { left = 0, right = 1 } = document.getElementById("plot")?.getBoundingClientRect() ?? {};
  return placeIn({ from: left, until: right }, clientX) * reply.recorded_seconds.length;
}

/** With Shift, a drag chooses "before". @param {PointerEvent} down */
function onPlotPress(down) {
  const { reply } = timeline;
  const plot = down.target instanceof Element && down.target.closest("#plot");
  if (!reply || !(plot instanceof HTMLElement) || down.button) return;
  const timeAt = (/** @type {PointerEvent} */ event) =>
    reply.from + Math.round(stepsAt(event, reply)) * reply.step_seconds;
  const edge = edgeAt(down.target, reply);
  const prefix = edge?.prefix ?? (down.shiftKey ? "base_" : "");
  const anchor = edge ? edge.range[edge.isStart ? "until" : "from"] : timeAt(down);
  const dragging = new AbortController();
  const options = { signal: dragging.signal };
  /** @param {PointerEvent} move */
  const onMove = (move) => {
    if (!timeline.draft && Math.abs(move.clientX - down.clientX) < MIN_DRAG_PIXELS) return;
    const [from, until] = [anchor, timeAt(move)].sort((a, b) => a - b);
    showDraft(from < until ? { prefix, range: { from, until } } : undefined);
  };
  plot.setPointerCapture(down.pointerId);
  plot.addEventListener("pointermove", onMove, options);
  plot.addEventListener("pointerup", chooseDraft, options);
  plot.addEventListener("pointercancel", () => showDraft(), options);
  plot.addEventListener("lostpointercapture", () => dragging.abort(), options);
}

/** Says what ran in the step under the pointer. @param {PointerEvent} event */
function onPlotPoint(event) {
  const { reply, draft } = timeline;
  if (!reply || draft || !(event.target instanceof Element && event.target.closest("#plot")))
    return;
  const step = Math.min(Math.floor(stepsAt(event, reply)), reply.recorded_seconds.length - 1);
  const parts = ratesAt(reply, step).map((rate, rank) => ({ rate, series: reply.series[rank] }));
  const top = largest(parts, ({ rate }) => rate);
  const sum = parts.reduce((total, { rate }) => total + rate, 0);
  let text = reply.recorded_seconds[step] ? "no samples" : "not recorded";
  if (top?.rate) {
    text = `${rateText(reply, sum)}, ${percent(top.rate / sum)} of it ${top.series[reply.by]}`;
  }
  const time = timeText(reply.from + step * reply.step_seconds);
  document.getElementById("moment")?.replaceChildren(printable(`${time}: ${text}`));
}

/** @param {HTMLElement} view */
function listenToTimeline(view) {
  view.addEventListener("pointerdown", onPlotPress);
  view.addEventListener("pointermove", onPlotPoint);

  let timer = 0;
  view.addEventListener("keydown", (event) => {
    const { reply } = timeline;
    const edge = reply && edgeAt(event.target, reply);
    const steps = event.key === "Enter" ? 0 : KEY_STEPS[event.key];
    if (!edge || steps === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    if (timeline.draft && timeline.draft.prefix !== edge.prefix) chooseDraft();
    let { from, until } = edge.range;
    const move = steps * reply.step_seconds;
    if (edge.isStart) from = Math.min(Math.max(from + move, reply.from), until - 1);
    else until = Math.max(Math.min(until + move, reply.until), from + 1);
    showDraft({ prefix: edge.prefix, range: { from, until } });
    clearTimeout(timer);
    if (steps) timer = setTimeout(chooseDraft, KEY_DELAY_MS);
    else chooseDraft();
  });
}

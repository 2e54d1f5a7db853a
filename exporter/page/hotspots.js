// The functions in which an event happens most.
"use strict";

/** The events that have samples. @param {Reading} reading */
function sampledEvents({ hotspots }) {
  const sampled = hotspots.map(({ event }) => event);
  const events = new Set([...Object.keys(HOTSPOT_EVENTS), ...sampled]);
  return [...events].filter((event) => sampled.includes(event));
}

/** @param {string} event */
function eventTerms(event) {
  if (Object.hasOwn(HOTSPOT_EVENTS, event)) return HOTSPOT_EVENTS[event];
  return { name: event, share: `of ${event}` };
}

/** The address of a flame graph, without the choices of an earlier one. @param {Record<string, string | undefined>} choices */
function flameAddress(choices) {
  const earlier = [
    ...FILTERS,
    ...RANGE_KEYS,
    "seconds",
    "zoom",
    "function",
    "search",
    "compare",
    "data",
  ];
  const cleared = Object.fromEntries(earlier.map((key) => [key, undefined]));
  return choosingAll({ ...cleared, view: "flame", ...choices });
}

/** The cgroup that a diagnosis points to. @param {Scope} scope */
function tellingCgroup({ diagnosis }) {
  return new URLSearchParams(diagnosis.hotspots_query).get("cgroup") ?? undefined;
}

/** The event's functions, largest first. @param {Reading} reading @param {string} [event] */
function hotspotsOf({ hotspots }, event) {
  return hotspots.filter((row) => row.event === event).sort((a, b) => b.ratio - a.ratio);
}

/** @param {Hotspot} row */
function hotspotRow(row) {
  const href = flameAddress({ event: row.event, process: row.process });
  return el(
    "tr",
    {},
    el("td.name", { title: row.function }, el("code", {}, row.function)),
    el("td.name.process", { title: row.process }, el("a", { href }, row.process)),
    el("td.wide", {}, meter(row.ratio, "link")),
  );
}

/** @param {Scope} scope @param {Reading} reading */
function hotspotsCard(scope, reading) {
  const events = sampledEvents(reading);
  const event = events.find((key) => key === chosen("event")) ?? tellingEvent(scope, reading);
  if (!event) return undefined;
  const href = flameAddress({ event, seconds: "30" });
  return card(
    "hotspots",
    "In which code",
    `Each function's share ${eventTerms(event).share}, on the whole machine in the last ` +
      "30 seconds. A change pays most at the top.",
    tabs(
      "event",
      events.map((key) => [key, eventTerms(key).name]),
      event,
    ),
    table(["Function", "Process", "Share"], hotspotsOf(reading, event).map(hotspotRow)),
    el("p.note", {}, el("a", { href }, "The same as a flame graph, and by source line")),
  );
}

// The functions in which an event happens most.
"use strict";

/** The events that have samples. @param {Reading} reading */
function sampledEvents({ hotspots }) {
  return Object.keys(HOTSPOT_EVENTS).filter((event) => hotspots.some((row) => row.event === event));
}

/** The event's functions, largest first. @param {Reading} reading @param {string} [event] */
function hotspotsOf({ hotspots }, event) {
  return hotspots.filter((row) => row.event === event).sort((a, b) => b.ratio - a.ratio);
}

/** @param {Hotspot} row */
function hotspotRow(row) {
  return el(
    "tr",
    {},
    el("td.name", { title: row.function }, el("code", {}, row.function)),
    el("td.name.process", { title: row.process }, row.process),
    el("td.wide", {}, meter(row.ratio, "link")),
  );
}

/** @param {Scope} scope @param {Reading} reading */
function hotspotsCard(scope, reading) {
  const events = sampledEvents(reading);
  const event = events.find((key) => key === chosen("event")) ?? tellingEvent(scope, reading);
  if (!event) return undefined;
  const byLine = `api/v1/hotspots?event=${event}&by=line&seconds=30&format=text`;
  return card(
    "hotspots",
    "In which code",
    `Each function's share ${HOTSPOT_EVENTS[event].share}, on the whole machine in the last ` +
      "30 seconds. A change pays most at the top.",
    tabs(
      "event",
      events.map((key) => [key, HOTSPOT_EVENTS[key].name]),
      event,
    ),
    table(["Function", "Process", "Share"], hotspotsOf(reading, event).map(hotspotRow)),
    el("p.note", {}, el("a", { href: byLine }, "The same by source line")),
  );
}

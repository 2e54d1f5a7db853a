// How full each socket's memory and links are, beside how long a miss takes.
"use strict";

/** @type {[string, (socket: SocketEntry) => number | undefined, (value: number) => Child][]} */
const SOCKET_COLUMNS = [
  [
    "Memory used",
    ({ derived = {} }) => pick(derived, "memory_utilization_ratio"),
    (share) => meter(share, "local_dram"),
  ],
  ["Of", ({ derived = {} }) => pick(derived, "memory_peak_bytes_per_second"), inUnit("B/s")],
  ["Local read", (socket) => readSeconds(socket, "local_dram"), nanoseconds],
  ["Remote read", (socket) => readSeconds(socket, "remote_dram"), nanoseconds],
  ["Read", (socket) => readSeconds(socket, "any"), nanoseconds],
  ["Links used", ({ derived = {} }) => pick(derived, "link_utilization_ratio"), percent],
];

/** @param {SocketEntry} socket @param {string} source */
function readSeconds({ derived = {} }, source) {
  return pick(derived, "memory_latency_seconds", source);
}

/** @param {number} seconds */
function nanoseconds(seconds) {
  return `${(1e9 * seconds).toFixed(0)} ns`;
}

/** @param {SocketEntry[]} sockets */
function socketsTable(sockets) {
  const columns = SOCKET_COLUMNS.filter(([, valueOf]) => known(sockets.map(valueOf)));
  const rows = sockets.map((socket) =>
    el(
      "tr",
      { id: `socket-${socket.socket}` },
      el("th", { scope: "row" }, String(socket.socket)),
      columns.map(([title, valueOf, format]) => {
        const value = valueOf(socket);
        const cell = title === "Memory used" ? "td.wide" : "td";
        return el(cell, {}, value === undefined ? "–" : format(value));
      }),
    ),
  );
  return columns.length > 0 && table(["Socket", ...columns.map(([title]) => title)], rows);
}

/** @param {Scope} whole @param {Reading} reading */
function missesTable(whole, reading) {
  const scope = sourceOf(whole, reading, (part) =>
    known([pick(part.derived, "miss_latency_cycles", "l1d")]),
  );
  if (!scope) return undefined;
  const rows = CACHE_LEVELS.map((level) => {
    const cycles = pick(scope.derived, "miss_latency_cycles", level);
    if (cycles === undefined) return undefined;
    return el(
      "tr",
      { id: `miss-latency-${level}` },
      el("th", { scope: "row" }, swatch(level), SOURCES[level], partMark(scope, whole)),
      el("td", {}, cycles.toFixed(0), errorMark(scope, "miss_latency")),
    );
  });
  return rows.some(Boolean) && table(["A miss in", "Mean cycles"], rows);
}

/** @param {Scope} scope @param {Reading} reading */
function saturationCard(scope, reading) {
  const [sockets, misses] = [socketsTable(scope.sockets), missesTable(scope, reading)];
  if (!sockets && !misses) return undefined;
  return card(
    "saturation",
    sockets ? "How full and how slow memory is" : "How long a miss takes",
    (sockets ? "Memory saturates at 70 to 90% of its peak, and reads then slow down. " : "") +
      windowOf(reading),
    sockets,
    misses,
  );
}

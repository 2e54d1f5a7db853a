// The cache hierarchy and the latency of loads.
"use strict";

const CACHE_LEVELS = ["l1d", "l2", "l3"];
const TALLEST_COLUMN_REM = 6.5;

/** @param {Reading} reading */
function windowOf(reading) {
  return `Last ${duration(reading.seconds)}.`;
}

/** The share of all loads that each source served. @param {Scope} scope @returns {Shares} */
function servedShares({ rates }) {
  const [hits, misses] = [pick(rates, "cache_hits", "l1d"), pick(rates, "cache_misses", "l1d")];
  if (hits === undefined || misses === undefined) return {};
  const loads = hits + misses + (pick(rates, "fill_buffer_hits") ?? 0);
  /** @param {string} source */
  const served = (source) => {
    if (source === "fill_buffer") return pick(rates, "fill_buffer_hits");
    return pick(rates, CACHE_LEVELS.includes(source) ? "cache_hits" : "l3_miss_loads", source);
  };
  const shares = Object.keys(SOURCES).map((source) => [source, ratio(served(source), loads)]);
  if (rates.l3_miss_loads) return Object.fromEntries(shares);
  return { ...Object.fromEntries(shares), other: ratio(pick(rates, "cache_misses", "l3"), loads) };
}

/** @param {Scope} whole @param {Reading} reading */
function cachesCard(whole, reading) {
  const scope = sourceOf(whole, reading, (part) => known(Object.values(servedShares(part))));
  if (!scope) return undefined;
  const shares = servedShares(scope);
  const rows = Object.entries(SOURCES).map(([source, name]) => {
    const hitRatio = pick(scope.derived, "cache_hit_ratio", source);
    if (shares[source] === undefined && hitRatio === undefined) return undefined;
    // Every share is divided by the loads, which the cache collector rates.
    const isBeyondL3 = pick(scope.rates, "l3_miss_loads", source) !== undefined;
    const mark = errorMark(scope, "cache", isBeyondL3 ? "numa" : "cache");
    return el(
      "tr",
      { id: `served-${source}` },
      el("th", { scope: "row" }, swatch(source), source === "other" ? "Beyond L3" : name),
      el("td.wide", {}, meter(shares[source], source, mark)),
      el("td", {}, hitRatio !== undefined && [percent(hitRatio), errorMark(scope, "cache")]),
    );
  });
  if (!rows.some(Boolean)) return undefined;
  return card(
    "caches",
    ["Where loads find their data", partMark(scope, whole)],
    "A load tries each cache in turn, and each is slower than the last. The hit ratio is the " +
      `share it serves of the loads that reach it. ${windowOf(reading)}`,
    table(["Found in", "Share of loads", "Hit ratio"], rows),
  );
}

/** The bounds of a histogram's buckets in order, "+Inf" last. @param {Histogram} histogram */
function boundsOf({ buckets }) {
  const finite = Object.keys(buckets).filter((bound) => bound !== "+Inf");
  return [...finite.sort((a, b) => Number(a) - Number(b)), "+Inf"];
}

/** @param {Histogram} histogram @param {number} quantile */
function quantileText(histogram, quantile) {
  const { buckets, count } = histogram;
  const bounds = boundsOf(histogram).slice(0, -1);
  const bound = bounds.find((le) => buckets[le] >= quantile * count);
  return bound
    ? `${percent(quantile)} take at most ${bound} cycles`
    : `over ${Math.round(100 - 100 * quantile)}% take more than ${bounds.at(-1)} cycles`;
}

/**
 * One column a bucket, stacked by source.
 * @param {[string, Histogram][]} sources
 * @param {Histogram} all
 */
function latencyColumns(sources, all) {
  const bounds = boundsOf(all);
  /** @param {Histogram} histogram @param {number} i */
  const share = ({ buckets }, i) =>
    (buckets[bounds[i]] - (buckets[bounds[i - 1]] ?? 0)) / all.count;
  const tallest = Math.max(...bounds.map((_, i) => share(all, i)));
  const columns = bounds.map((bound, i) => {
    const pieces = sources.map(([source, histogram]) => {
      const height = (TALLEST_COLUMN_REM * share(histogram, i)) / tallest;
      const style = `height:${height}rem;background:var(--${source})`;
      return el("i", { style, title: `${SOURCES[source]}: ${percent(share(histogram, i))}` });
    });
    const label = el("small", {}, bound === "+Inf" ? "" : bound);
    return el(
      "div",
      {},
      el("b", {}, percent(share(all, i))),
      pieces.reverse(),
      el("span", {}, label),
    );
  });
  const caption = el("figcaption.note", {}, "Share of loads, by the cycles they took");
  return el("figure", {}, el("div.columns", {}, columns), caption);
}

/** @param {Scope} scope @param {Reading} reading */
function latencyCard(scope, reading) {
  /** @type {[string, Histogram][]} */
  const sources = Object.keys(SOURCES)
    .filter((source) => scope.latency[source]?.count > 0)
    .map((source) => [source, scope.latency[source]]);
  if (!sources.length) return undefined;
  const all = addUp(Object.values(scope.latency));
  const rows = sources.map(([source, { count, sum }]) =>
    el(
      "tr",
      { id: `latency-${source}` },
      el("th", { scope: "row" }, swatch(source), SOURCES[source]),
      el("td.wide", {}, meter(ratio(sum, all.sum), source)),
      el("td", {}, (sum / count).toFixed(0)),
    ),
  );
  const whose = scope.kind === "cpu" ? ` on all of node ${scope.node}` : "";
  return card(
    "latency",
    "How long loads take",
    `Of the sampled loads${whose}, ${quantileText(all, 0.5)} and ${quantileText(all, 0.99)}. ` +
      "A few slow loads can cause most of the waiting. " +
      `${scope.latency.l1d ? "" : "Hits in L1 are not timed here. "}${windowOf(reading)}`,
    latencyColumns(sources, all),
    table(["Found in", "Share of the waiting", "Mean cycles"], rows),
  );
}

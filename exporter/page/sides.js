// The one or two profiles that are on show, and the scale on which they are drawn.
"use strict";

/** @type {Record<string, {name: string, divisor(profile: Profile): number}>} */
const MEASURES = {
  total: { name: "Totals", divisor: () => 1 },
  rate: { name: "Per second", divisor: ({ report }) => report.recorded_seconds || 1 },
  share: { name: "Shares", divisor: ({ weight }) => weight || 1 },
};

/** @param {number} weight @param {string} unit */
function amountText(weight, unit) {
  if (unit !== "milliseconds") return `${inUnit("")(weight).trim()} ${unit}`;
  return weight < 999.5 ? `${Math.round(weight)} ms` : `${digits(weight / 1000)} s`;
}

/** The "before" of release 1.1.0 has only a part of a hardware event's weight. @param {Profile} profile */
function shownMeasure({ report }) {
  const measure = profiling.shown?.comparison?.report.measure ?? chosen("measure");
  const usual = report.unit === "milliseconds" || !shownKept() ? "total" : "share";
  return Object.keys(MEASURES).find((key) => key === measure) ?? usual;
}

/** The zoom. Two builds may differ in name, so a profile's only process stands for any. @param {Profile} profile @param {boolean} isCompared */
function zoomIn({ stacks }, isCompared) {
  const path = chosen("zoom")?.split(";").filter(Boolean) ?? [];
  const processes = [...splitAt(stacks, 0).keys()];
  if (isCompared && path.length && processes.length === 1) path[0] = processes[0];
  return path;
}

/** @param {Side["id"]} id @param {string} name @param {Profile} profile @returns {Side} */
function sideOf(id, name, profile) {
  const measure = id === "only" || isAwaitingAfter() ? "total" : shownMeasure(profile);
  const path = zoomIn(profile, id !== "only");
  const all = chosen("frames") === "all" ? profile.stacks : profile.ownStacks;
  const amount = (/** @type {number} */ weight) => amountText(weight, profile.report.unit);
  return {
    id,
    name,
    profile,
    all,
    path,
    zoomed: stacksUnder(all, path),
    stacks: stacksUnder(all, path.slice(0, 1)),
    divisor: MEASURES[measure].divisor(profile),
    amount,
    format: (value) => {
      if (measure === "share") return percent(value);
      return amount(value) + (measure === "rate" ? "/s" : "");
    },
  };
}

/** The browser's "before", if the address asks for it and it is of the chosen event. */
function shownKept() {
  const { kept } = profiling;
  const isAlike = kept?.report.event === (chosen("event") || "time");
  return chosen("compare") && isAlike ? kept : undefined;
}

/** @returns {Side[]} */
function shownSides() {
  const { profile, comparison } = profiling.shown ?? {};
  if (isAwaitingAfter()) return profile ? [sideOf("before", "Before", profile)] : [];
  const before = comparison?.base ?? shownKept();
  if (!before) return profile ? [sideOf("only", "The", profile)] : [];
  const first = sideOf("before", "Before", before);
  return profile ? [first, sideOf("after", "After", profile)] : [first];
}

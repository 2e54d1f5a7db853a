// Top-Down below level 2. The causes overlap, so each has a bar of its own and none is stacked.
"use strict";

/** A finer cause also counts cycles that didn't stall, so it is shown only under a high parent. */
const HIGH_STALLS = 0.1;

/** @param {Scope} scope @param {string} key */
function stallShare({ derived }, key) {
  return pick(derived, STALLS[key].explains ? "stall_detail_ratio" : "stall_ratio", key);
}

/** @param {string} key @param {Scope} scope @param {Reading} reading */
function stallRow(key, scope, reading) {
  const { name, explains, color } = STALLS[key];
  const source = sourceOf(scope, reading, (part) => known([stallShare(part, key)]));
  const share = source && stallShare(source, key);
  if (!source || share === undefined) return undefined;
  if (explains && (stallShare(source, explains) ?? 1) < HIGH_STALLS) return undefined;
  return el(
    explains ? "div.category.part.finer" : "div.category.part",
    { id: `stall-${key}` },
    el("span", {}, name, partMark(source, scope)),
    meter(share, color, errorMark(scope, "stalls")),
  );
}

/** @param {Scope} scope @param {Reading} reading */
function stallsCard(scope, reading) {
  const rows = Object.keys(STALLS).map((key) => stallRow(key, scope, reading));
  if (!rows.some(Boolean)) return undefined;
  return card(
    "stalls",
    "What the CPU waits for",
    "Each is a share of the cycles. A cycle can have several causes, so they don't add up.",
    rows,
  );
}

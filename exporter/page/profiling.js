// Fetches the profile that the address asks for. A reply is costly, so nothing here polls.
"use strict";

const DEFAULT_SECONDS = "60";
const MAX_SECONDS = 300;
const HOTTEST_LINES = 15;
const REMEMBERED_PROFILES = 4;

/** @type {Filter[]} */
const FILTERS = ["process", "thread", "cgroup"];

/** @type {Profiling} */
const profiling = { loads: 0, isLoading: false, suggestions: {}, recent: new Map() };

function isProfileChosen() {
  return chosen("view") === "flame";
}

/** The choices that take a new profile. `seconds` may be "since". */
function chosenQuery() {
  const query = new URLSearchParams({
    event: chosen("event") || "time",
    seconds: chosen("seconds") || DEFAULT_SECONDS,
  });
  for (const filter of FILTERS) if (chosen(filter)) query.set(filter, chosen(filter) ?? "");
  return String(query);
}

/** The longest window that leaves out what ran before "before" was kept. */
async function secondsSinceKept() {
  const keptMs = profiling.before?.recording.keptMs;
  if (keptMs === undefined) return DEFAULT_SECONDS;
  // A window is at least a second long, and starts up to one more early.
  const waitMs = Math.min(keptMs + 2000 - Date.now(), 2000);
  if (waitMs > 0) await new Promise((resolve) => setTimeout(resolve, waitMs));
  const seconds = Math.floor((Date.now() - keptMs) / 1000) - 1;
  return String(Math.min(Math.max(seconds, 1), MAX_SECONDS));
}

/** @param {string} query @param {() => boolean} isWanted @returns {Promise<Profile>} */
async function fetchProfile(query, isWanted) {
  const parameters = new URLSearchParams(query);
  if (parameters.get("seconds") === "since") parameters.set("seconds", await secondsSinceKept());
  const route = `hotspots?${parameters}&by=line`;
  const takenMs = Date.now();
  // Only the folded format has stacks, and only JSON has the notes and the unit.
  const folded = await requestText(`${route}&format=folded`);
  if (!isWanted()) throw new Error("another profile was chosen");
  const report = await request(`${route}&limit=${HOTTEST_LINES}`);
  return profileOf({ query: String(parameters), takenMs, report, folded });
}

/** What a filter could be set to, given the others. These replies need no symbols, so are cheap. @param {Profile} profile @param {Filter} filter */
async function fetchSuggestions({ recording }, filter) {
  const parameters = new URLSearchParams(recording.query);
  parameters.delete(filter);
  /** @type {ProfileReport | undefined} */
  const report = await request(`hotspots?${parameters}&by=${filter}&limit=200`).catch(() => {});
  const names = new Set(report?.hotspots.map((row) => row[filter] ?? ""));
  return [...names].filter((name) => (filter === "cgroup" ? name.startsWith("/") : name));
}

/** @param {string} query @param {Profile} profile */
function remember(query, profile) {
  const others = [...profiling.recent].filter(([key]) => key !== query);
  profiling.recent = new Map(others.slice(1 - REMEMBERED_PROFILES)).set(query, profile);
}

/** Drops the answers to any request under way. @param {string} [query] @param {Profile} [profile] */
function switchProfile(query, profile) {
  Object.assign(profiling, { query, profile, failure: undefined, isLoading: false });
  profiling.loads++;
}

/** @param {() => void} onChange */
async function loadProfile(onChange) {
  const query = chosenQuery();
  const load = ++profiling.loads;
  const isWanted = () => load === profiling.loads;
  /** @param {Partial<Profiling>} news */
  const show = (news) => {
    if (!isWanted()) return;
    Object.assign(profiling, news);
    onChange();
  };
  show({ isLoading: true, failure: undefined });
  profiling.beforeRead ??= readBefore().then((before) => {
    profiling.before = before;
  });
  await profiling.beforeRead;
  const profile = await fetchProfile(query, isWanted).catch((error) =>
    show({ isLoading: false, failure: messageOf(error) }),
  );
  if (!profile || !isWanted()) return;
  remember(query, profile);
  show({ isLoading: false, profile });
  const suggestions = { ...profiling.suggestions };
  for (const filter of FILTERS) {
    if (isWanted()) suggestions[filter] = await fetchSuggestions(profile, filter);
  }
  show({ suggestions });
}

/**
 * Back and Forward show the profile that was there, whose samples the exporter may no longer have.
 * @param {boolean} isRevisit @param {() => void} onChange
 */
function followQuery(isRevisit, onChange) {
  const query = isProfileChosen() ? chosenQuery() : undefined;
  if (query === profiling.query) return;
  switchProfile(query, query && isRevisit ? profiling.recent.get(query) : undefined);
  if (query && !profiling.profile) loadProfile(onChange);
}

/** @param {Profile | undefined} profile @param {() => void} onChange */
async function setBefore(profile, onChange) {
  profiling.before = profile && {
    ...profile,
    recording: { ...profile.recording, keptMs: Date.now() },
  };
  for (const query of profiling.recent.keys()) {
    if (new URLSearchParams(query).get("seconds") === "since") profiling.recent.delete(query);
  }
  profiling.isUnsaved = await writeBefore(profiling.before).then(
    () => false,
    () => true,
  );
  onChange();
}

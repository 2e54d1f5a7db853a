// Fetches the profile that the address asks for. A reply is costly, so nothing here polls.
//
// The address names either the last few `seconds`, or a range. With `base_from` it names a
// comparison, which is always of two ranges, so that a reload or a link gives the same verdict.
"use strict";

const DEFAULT_SECONDS = "60";
/** The most that the API takes as `seconds`, and all that an exporter without a store has. */
const MAX_SECONDS = 300;
const HOTTEST_LINES = 15;
/** The zoom and the search choose among these rows. */
const COMPARED_ROWS = 1000;
const REMEMBERED_PROFILES = 4;
/** Over a longer time, suggestions would cost the exporter more than the profile. */
const MAX_SUGGESTED_SECONDS = 3600;

/** Those that always have a field. @type {Filter[]} */
const USUAL_FILTERS = ["process", "thread", "cgroup"];
/** @type {Filter[]} */
const FILTERS = [...USUAL_FILTERS, "container", "pod"];

/** @type {Profiling} */
const profiling = { loads: 0, isLoading: false, suggestions: {}, recent: new Map() };

function isProfileChosen() {
  return chosen("view") === "flame";
}

function chosenSearch() {
  return chosen("search")?.trim() ?? "";
}

/** Addresses of release 1.1.0 may say "since", for a time that is long over. */
function chosenSeconds() {
  const seconds = chosen("seconds");
  return seconds && seconds !== "since" ? seconds : DEFAULT_SECONDS;
}

/** Whether there is a "before", and nothing to compare with it yet. */
function isAwaitingAfter() {
  return Boolean(chosen("base_from")) && !["from", "until", "seconds"].some(chosen);
}

/** The event, the filters, and whichever of these choices are made. @param {string[]} keys */
function chosenParameters(...keys) {
  const parameters = new URLSearchParams({ event: chosen("event") || "time" });
  for (const key of [...FILTERS, ...keys]) if (chosen(key)) parameters.set(key, chosen(key) ?? "");
  return parameters;
}

/** @param {URLSearchParams} parameters @param {Record<string, string | undefined>} changes */
function changed(parameters, changes) {
  const entries = Object.entries({ ...Object.fromEntries(parameters), ...changes });
  return new URLSearchParams(entries.flatMap(([key, value]) => (value ? [[key, value]] : [])));
}

/** The choices that take a new profile. */
function chosenQuery() {
  if (isAwaitingAfter()) {
    const times = { from: chosen("base_from"), until: chosen("base_until") };
    return String(changed(chosenParameters(), times));
  }
  const base = chosen("base_from") ? ["base_from", "base_until", "measure"] : [];
  const seconds = chosen("from") ? undefined : chosenSeconds();
  const data = hasData(chosen("event")) ? chosen("data") : undefined;
  return String(changed(chosenParameters("from", "until", ...base), { seconds, data }));
}

/** @param {ComparisonReport} report @returns {ProfileReport} */
function baseReportOf(report) {
  return {
    ...report,
    from: report.base_from,
    until: report.base_until,
    recorded_seconds: report.base_recorded_seconds,
    samples: report.base_samples,
  };
}

/** @param {string} query @param {() => boolean} isWanted @returns {Promise<Answer>} */
async function fetchAnswer(query, isWanted) {
  let parameters = new URLSearchParams(query);
  /** @template T @param {(route: string) => Promise<T>} send @param {string} route */
  const sendIfWanted = (send, route) => {
    if (!isWanted()) throw new Error("another profile was chosen");
    return send(route);
  };
  /** @template T @param {(route: string) => Promise<T>} send @param {string} rest */
  const ask = (send, rest) => sendIfWanted(send, `hotspots?${parameters}&${rest}`);
  const seconds = Number(parameters.get("seconds"));
  if (seconds > MAX_SECONDS) {
    const until = secondsOf(parameters.get("until") ?? undefined) || (await fetchClock()).until;
    parameters = changed(parameters, { seconds: undefined, from: String(until - seconds) });
  }
  const isPair = parameters.has("base_from");
  /** @type {ComparisonReport} */
  const report = await ask(request, `by=line&limit=${isPair ? COMPARED_ROWS : HOTTEST_LINES}`);
  // Only the folded format has stacks. It must be of the same seconds, however late it is asked for.
  parameters = changed(parameters, {
    seconds: undefined,
    ...rangeChoices("", report),
    ...rangeChoices("base_", isPair ? baseReportOf(report) : undefined),
  });
  const folded = await ask(requestText, "by=line&format=folded&marks=all");
  const stacks = parseStacks(folded, isPair ? 2 : 1);
  const profile = profileOf(String(parameters), report, stacks[stacks.length - 1]);
  const oneRange = changed(parameters, { ...rangeChoices("base_"), measure: undefined });
  const data = hasData(report.event)
    ? await fetchData(oneRange, (route) => sendIfWanted(request, route))
    : undefined;
  if (!isPair) return { profile, data };

  const base = profileOf(String(parameters), baseReportOf(report), stacks[0]);
  const count = usualCount([base, profile]);
  const charge = count === "program" ? "program" : "innermost";
  const rows = `by=function&inlined=own&charge=${charge}&limit=${COMPARED_ROWS}`;
  const { hotspots: functions } = await ask(request, rows);
  const { oldest } = await fetchClock();
  return { profile, data, comparison: { base, report, functions, count, oldest } };
}

/** What a filter could be set to, given the others. @param {Profile} profile @param {Filter} filter */
async function fetchSuggestions({ query, report }, filter) {
  if (lengthOf(report) > MAX_SUGGESTED_SECONDS) return [];
  const others = { ...rangeChoices("base_"), measure: undefined, [filter]: undefined };
  const route = `hotspots?${changed(new URLSearchParams(query), others)}&by=${filter}&limit=200`;
  /** @type {ProfileReport | undefined} */
  const reply = await request(route).catch(() => {});
  const names = new Set(reply?.hotspots.map((row) => row[filter] ?? ""));
  return [...names].filter((name) => (filter === "cgroup" ? name.startsWith("/") : name));
}

/** @param {string} query @param {Answer} answer */
function remember(query, answer) {
  const others = [...profiling.recent].filter(([key]) => key !== query);
  profiling.recent = new Map(others.slice(1 - REMEMBERED_PROFILES)).set(query, answer);
}

/** Where the address leaves an end of a range to the clock, this writes it in. @param {Answer} answer */
function pinTimes({ profile, comparison }) {
  const isOpen = comparison ? !chosenRange("") : chosen("from") && !chosen("until");
  if (!isOpen) return;
  const choices = { seconds: undefined, ...rangeChoices("", profile.report) };
  history.replaceState(history.state, "", choosingAll(choices));
  profiling.query = chosenQuery();
}

/** @param {() => void} onChange */
function loadProfile(onChange) {
  const query = chosenQuery();
  const load = ++profiling.loads;
  const isWanted = () => load === profiling.loads && chosenQuery() === profiling.query;
  /** @param {Partial<Profiling>} news */
  const show = (news) => {
    if (!isWanted()) return;
    Object.assign(profiling, news);
    onChange();
  };
  /** @param {Profile} profile */
  const suggest = async (profile) => {
    const suggestions = { ...profiling.suggestions };
    for (const filter of USUAL_FILTERS) {
      if (isWanted()) suggestions[filter] = await fetchSuggestions(profile, filter);
    }
    show({ suggestions });
  };
  show({ isLoading: true, failure: undefined, notice: undefined });
  profiling.keptRead ??= readKept().then((kept) => {
    profiling.kept = kept;
  });
  profiling.loaded = profiling.keptRead
    .then(() => fetchAnswer(query, isWanted))
    .then(
      (shown) => {
        if (!isWanted()) return;
        pinTimes(shown);
        remember(chosenQuery(), shown);
        show({ isLoading: false, shown });
        suggest(shown.profile);
      },
      (error) => show({ isLoading: false, failure: messageOf(error) }),
    );
}

/**
 * Back and Forward show the profile that was there, whose samples the exporter may no longer have.
 * @param {boolean} isRevisit @param {() => void} onChange
 */
function followQuery(isRevisit, onChange) {
  const query = isProfileChosen() ? chosenQuery() : undefined;
  if (query === profiling.query) return;
  const shown = query && isRevisit ? profiling.recent.get(query) : undefined;
  Object.assign(profiling, { query, shown, failure: undefined, notice: undefined });
  profiling.isLoading = false;
  profiling.loads++; // Drops the answer to any request under way.
  if (query && !shown) loadProfile(onChange);
}

// Keeps the state up to date. Addresses are relative, to work under a proxy's prefix.
"use strict";

const POLL_MS = 1000;
const REQUEST_TIMEOUT_MS = 30000;

/** @type {State} */
const state = { history: [], answeredMs: performance.now(), newsMs: 0 };

/** @param {string} route */
function send(route) {
  // location.origin drops any user:password@, with which fetch() refuses an address.
  const address = new URL(`api/v1/${route}`, location.origin + location.pathname);
  return fetch(address, {
    cache: "no-store",
    signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS),
  }).catch(() => Promise.reject(new Error("the exporter does not answer")));
}

/** @param {Response} reply @param {{error?: string}} [body] */
function refusal(reply, body) {
  return new Error(body?.error ?? `the answer is not the exporter's (HTTP ${reply.status})`);
}

/** @param {string} route @returns {Promise<any>} */
async function request(route) {
  const reply = await send(route);
  const body = await reply.json().catch(() => undefined);
  if (reply.ok && body) return body;
  throw refusal(reply, body);
}

/** @param {string} route */
async function requestText(route) {
  const reply = await send(route);
  if (reply.ok && reply.headers.get("Content-Type")?.startsWith("text/plain")) return reply.text();
  throw refusal(reply, await reply.json().catch(() => undefined));
}

/** @param {unknown} error */
function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/** @param {Reading} reading @param {boolean} wasInterrupted */
function record(reading, wasInterrupted) {
  const { time, interval } = reading;
  const history = state.history.filter(
    (old) => old.time < time && old.time >= time - HISTORY_SECONDS,
  );
  // A value is drawn back to the moment before it. Across a gap, that must be an empty one.
  const previous = history.at(-1)?.time ?? time;
  const step = Math.max(interval, POLL_MS / 1000);
  if (time - previous > (wasInterrupted ? 1.5 : 3.5) * step) {
    history.push({ time: time - interval, values: new Map() });
  }
  state.history = [...history, momentOf(reading)];
  state.reading = reading;
  state.newsMs = performance.now();
}

/** The status is small, and shows a pause at once. The snapshot is fetched when one is due. */
async function refresh() {
  /** @type {Status} */
  const status = await request("status");
  const isDue = performance.now() - state.newsMs > 1000 * (state.reading?.interval ?? 0) - POLL_MS;
  const hasChanged = JSON.stringify(status) !== JSON.stringify(state.status);
  if (isDue || hasChanged || state.failure) {
    /** @type {Snapshot} */
    const snapshot = await request("metrics");
    if (snapshot.timestamp_seconds !== state.reading?.time) {
      record(readingOf(snapshot), troubleOf(state) !== undefined);
    }
  }
  Object.assign(state, { status, failure: undefined, answeredMs: performance.now() });
}

/**
 * Why the figures are not live. It goes by this clock alone, as the host's may differ.
 * @param {State} now
 */
function troubleOf({ failure, reading, answeredMs, newsMs }) {
  if (failure) return `${sentence(failure)} Trying again.`;
  const patience = 2 * (reading?.interval ?? 5) + 4;
  const [unanswered, silence] = [answeredMs, newsMs].map((ms) => (performance.now() - ms) / 1000);
  if (unanswered > Math.min(patience, 15)) {
    return `The exporter has not answered for ${duration(unanswered)}.`;
  }
  if (!reading || silence <= patience + unanswered) return undefined;
  return `The exporter answers, but has measured nothing new for ${duration(silence)}. See its log.`;
}

/** @param {() => void} onChange */
async function poll(onChange) {
  try {
    await refresh();
  } catch (error) {
    state.failure = messageOf(error);
  }
  setTimeout(poll, POLL_MS, onChange);
  onChange();
}

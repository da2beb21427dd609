// What the page knows of the fleet, kept current by one stream, and the details that a screen asks for.

import { Refusal, describe, follow, get } from "./api.js";

/** The server says something every five seconds. */
const SILENCE_MS = 15_000;
const RETRY_MS = 1000;
/** Details come from members too, which are not watched. */
const LONGEST_AGE_MS = 1500;
const SHORTEST_AGE_MS = 400;

export const store = {
  /** @type {Session | null} */
  session: null,
  /** @type {Fleet | null} */
  fleet: null,
  /** @type {PolicyRow[]} */
  policies: [],
  /** @type {Rollout[]} */
  rollouts: [],
  /** @type {Map<string, Row>} */
  rows: new Map(),
  /** Changes whenever the rows do. */
  revision: 0,
  /** Why the control plane cannot be read. @type {string | null} */
  failure: null,
  /** Why the stream has broken. @type {string | null} */
  lost: null,
};

/** @type {Map<string, Resource<unknown> & {due: number, freshUntil: number, isWanted: boolean}>} */
const details = new Map();
let draw = () => {};
let isDrawDue = false;

export function redraw() {
  if (isDrawDue) return;
  isDrawDue = true;
  requestAnimationFrame(() => {
    isDrawDue = false;
    details.forEach((entry) => (entry.isWanted = false));
    draw();
    details.forEach((entry, path) => entry.isWanted || details.delete(path));
  });
}

/**
 * The latest answer from `path`. It is asked again for as long as a screen uses it.
 * @template T
 * @param {string} path
 * @returns {Resource<T>}
 */
export function detail(path) {
  const entry = details.get(path) ?? { due: 0, freshUntil: 0, isWanted: true };
  entry.isWanted = true;
  details.set(path, entry);
  refresh();
  return /** @type {Resource<T>} */ (entry);
}

function refresh() {
  for (const [path, entry] of details) {
    if (entry.due > Date.now() || entry.freshUntil > Date.now()) continue;
    const began = Date.now();
    entry.due = entry.freshUntil = Infinity;
    get(path)
      .then((data) => Object.assign(entry, { data, error: undefined }))
      .catch((error) => (entry.error = describe(error)))
      .finally(() => {
        // A slow answer is asked for less often.
        entry.freshUntil = Date.now() + Math.max(SHORTEST_AGE_MS, Date.now() - began);
        entry.due = entry.due && began + LONGEST_AGE_MS;
        redraw();
      });
  }
}

/** @type {(news: News) => void} */
function take({ rows, ...parts }) {
  if (parts.session) store.rows.clear();
  Object.assign(store, parts, { lost: null });
  for (const [key, row] of Object.entries(rows ?? {})) {
    if (row) store.rows.set(key, row);
    else store.rows.delete(key);
  }
  if (rows || parts.session) store.revision += 1;
  details.forEach((entry) => (entry.due = 0));
  redraw();
}

async function listen() {
  const hangUp = new AbortController();
  let watchdog = setTimeout(() => hangUp.abort(), SILENCE_MS);
  // A browser has six connections for a host, so a tab that is out of sight gives up its own.
  document.addEventListener("visibilitychange", () => hangUp.abort(), { signal: hangUp.signal });
  let unfinished = "";
  try {
    await follow("/api/live", hangUp.signal, (text) => {
      clearTimeout(watchdog);
      watchdog = setTimeout(() => hangUp.abort(), SILENCE_MS);
      const lines = text.split("\n");
      lines[0] = unfinished + lines[0];
      unfinished = lines.pop() ?? "";
      lines.forEach((line) => take(JSON.parse(line)));
    });
  } finally {
    hangUp.abort();
  }
}

/** @param {() => void} drawer */
export async function start(drawer) {
  draw = drawer;
  setInterval(() => document.hidden || refresh(), SHORTEST_AGE_MS / 2);
  for (;;) {
    redraw();
    while (document.hidden)
      await new Promise((wake) => document.addEventListener("visibilitychange", wake, { once: true }));
    const error = await listen().catch((cause) => cause);
    if (document.hidden) continue;
    store.lost = error instanceof Refusal ? error.message : "The connection to flotilla ui is lost. Trying again.";
    redraw();
    await new Promise((wake) => setTimeout(wake, RETRY_MS));
  }
}

// The pieces that several screens are made of.

import { h, icon } from "./dom.js";

/** A state has a shape and a word, beside its colour. Worst first. */
export const STATES = {
  failed: { word: "Failed", path: "M4 4l8 8M12 4l-8 8" },
  unhealthy: { word: "Unhealthy", path: "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.1" },
  held: { word: "Held", path: "M5.5 3.5v9M10.5 3.5v9" },
  drifted: { word: "Drifted", path: "M3 6h10M3 10h10M10.5 2.5l-5 11" },
  waiting: { word: "Waiting", path: "M8 2a6 6 0 100 12A6 6 0 008 2zM8 5v3l2 1.5" },
  ok: { word: "Healthy", path: "M3 8.5l3.5 3.5L13 4.5" },
  note: { word: "Note", path: "M8 5.5a2.5 2.5 0 100 5 2.5 2.5 0 000-5z" },
};

/** @type {(state: State, word?: string, path?: string) => HTMLElement} */
export function badge(state, word = STATES[state].word, path = STATES[state].path) {
  return h(`span.badge.${state}`, icon(path), word);
}

/** Flotilla's messages put commands between backticks. @type {(text: string) => Child} */
export function prose(text) {
  return text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? h("code", part) : part));
}

/** @type {(state: State) => HTMLElement} */
export function sign(state) {
  return h(`span.sign.${state}`, { role: "img", "aria-label": STATES[state].word }, icon(STATES[state].path));
}

/** @type {(heading: Child, lead?: Child, actions?: Child) => HTMLElement} */
export function header(heading, lead, actions) {
  return h("header.title", h("div", h("h1", heading), lead && h("p.lead", lead)), h("div.actions", actions));
}

/** @type {(heading: string, ...content: Child[]) => HTMLElement} */
export function section(heading, ...content) {
  return h("section", { key: heading, "aria-label": heading }, h("h2", heading), content);
}

/** @type {(state: State, ...content: Child[]) => HTMLElement} */
export function callout(state, ...content) {
  return h(`div.callout.${state}`, { role: state === "failed" ? "alert" : "status" }, sign(state), h("div", content));
}

/** @type {(...content: Child[]) => HTMLElement} */
export function empty(...content) {
  return h("p.empty", content);
}

/** @type {(message: string) => HTMLElement} */
export function fault(message) {
  const isForbidden = /forbidden|may not|with the rights of/i.test(message);
  const advice =
    isForbidden &&
    h(
      "p.muted",
      "Your rights do not reach this. Ask an administrator, or choose a namespace with flotilla ui -n NAME.",
    );
  return callout(isForbidden ? "note" : "failed", h("p", prose(message)), advice);
}

/**
 * What was last read stays in view beside a failure to read it again.
 * @template T
 * @param {Resource<T>} resource
 * @param {(data: T) => Child} show
 * @returns {Child}
 */
export function loaded({ data, error }, show) {
  return [error && fault(error), data ? show(data) : !error && h("p.empty", { role: "status" }, "Loading…")];
}

/** @type {(headings: string[], rows: [string, ...Child[]][]) => HTMLElement} */
export function table(headings, rows) {
  const line = (/** @type {[string, ...Child[]]} */ [key, ...cells]) =>
    h(
      "tr",
      { key },
      cells.map((cell, at) => h("td", { "data-heading": headings[at] }, h("div", cell))),
    );
  const head = h(
    "thead",
    h(
      "tr",
      headings.map((heading) => h("th", { scope: "col" }, heading)),
    ),
  );
  return h("div.card.flush", h("table.list", head, h("tbody", rows.map(line))));
}

/** @type {(cluster: ClusterRow) => HTMLElement} */
export function capacity({ load, capacity }) {
  const bar = (/** @type {[string, string]} */ [resource, name]) => {
    if (!(resource in load)) return null;
    const percent = Math.round(load[resource] * 100);
    const { requested, allocatable } = capacity[resource];
    const fill = h(`span.fill.${percent >= 90 ? "full" : ""}`, { style: `width: ${Math.min(percent, 100)}%` });
    const about = {
      role: "meter",
      "aria-label": name,
      "aria-valuenow": percent,
      title: `${requested} of ${allocatable} requested`,
    };
    return [h("span.muted", name), h("span.bar", about, fill), h("span.figure", `${percent}%`)];
  };
  return h("div.bars", Object.entries({ cpu: "CPU", memory: "Memory", pods: "Pods" }).map(bar));
}

/** @type {(cluster: ClusterRow) => Child} */
export function clusterBadges({ ready, cordoned, draining, paused, leaving }) {
  return [
    ready ? badge("ok", "Ready") : badge("failed", "Not ready"),
    (cordoned || draining) && badge("held", draining ? "Draining" : "Cordoned"),
    paused && badge("held", "Paused"),
    leaving && badge("waiting", "Leaving"),
  ];
}

/** @type {(cell: Cell) => string} */
export function replicas({ ready, wanted, state }) {
  return wanted === undefined ? STATES[state].word : `${ready ?? 0}/${wanted}`;
}

/** @type {(text: string) => HTMLElement} */
export function diff(text) {
  const classes = /** @type {Record<string, string>} */ ({ "+": "added", "-": "removed", "@": "muted" });
  const lines = text.trimEnd().split("\n");
  return h(
    "pre.code",
    { tabindex: 0 },
    lines.map((line) => h(`span.line.${classes[line[0]] ?? ""}`, `${line}\n`)),
  );
}

/** @type {(time: string) => HTMLElement} */
export function ago(time) {
  const seconds = Math.max(0, (Date.now() - Date.parse(time)) / 1000);
  const units = /** @type {[string, number][]} */ ([
    ["d", 86_400],
    ["h", 3600],
    ["min", 60],
  ]);
  const [unit, length] = units.find(([, size]) => seconds >= 2 * size) ?? ["s", 1];
  return h("time", { datetime: time, title: time }, `${Math.floor(seconds / length)} ${unit} ago`);
}

/** @type {(number: number, noun: string) => string} */
export function count(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

/** @type {(name: string, value: string, options: string[][], change: (value: string) => void) => HTMLElement} */
export function choice(name, value, options, change) {
  const onchange = (/** @type {Event} */ event) => change(/** @type {HTMLSelectElement} */ (event.target).value);
  const all = options.some(([key]) => key === value) ? options : [...options, [value]];
  const option = (/** @type {string[]} */ [key, text]) =>
    h("option", { key, value: key, selected: key === value }, text ?? key);
  return h("select", { key: name, "aria-label": name, onchange }, all.map(option));
}

// The log of the container that the address names, as it comes.

import { address, describe, follow } from "../api.js";
import { h } from "../dom.js";
import { fault, section } from "../parts.js";
import { adjust, parameter } from "../routes.js";
import { redraw } from "../store.js";

const MOST_CHARACTERS = 200_000;

/** @type {{path: string, text: string, error?: string, hasEnded: boolean, hangUp: AbortController} | null} */
let open = null;

/** @type {(path: string) => NonNullable<typeof open>} */
function begin(path) {
  /** @type {NonNullable<typeof open>} */
  const stream = { path, text: "", hasEnded: false, hangUp: new AbortController() };
  const take = (/** @type {string} */ text) => {
    stream.text = (stream.text + text).slice(-MOST_CHARACTERS);
    redraw();
  };
  follow(path, stream.hangUp.signal, take)
    .catch((error) => (stream.error = describe(error)))
    .finally(() => {
      stream.hasEnded = true;
      redraw();
    });
  requestAnimationFrame(() => document.querySelector(".log")?.scrollIntoView({ block: "nearest" }));
  return stream;
}

function close() {
  open?.hangUp.abort();
  open = null;
  redraw();
}

export function closeUnseenLog() {
  if (open && !parameter("pod")) close();
}

/** @returns {HTMLElement} */
export function log() {
  const [namespace, cluster, pod, container] = ["namespace", "cluster", "pod", "container"].map(parameter);
  const path = address("/api/log", { namespace, cluster, pod, container });
  if (open?.path !== path) close();
  open ??= begin(path);
  const buttons = [
    open.hasEnded && h("button", { key: "again", onclick: close }, "Read again"),
    h("button", { key: "close", onclick: () => adjust({ cluster: "", pod: "", container: "" }) }, "Close"),
  ];
  const text = open.text || (open.hasEnded ? "The log is empty." : "Waiting for the first line…");
  return section(
    "Log",
    h(
      "div.spread",
      h("p.muted", `${container} of ${pod} on ${cluster}${open.hasEnded ? "" : ", as it comes"}`),
      h("div.actions", buttons),
    ),
    open.error && fault(open.error),
    (open.text || !open.error) && h("div.log", { role: "log", tabindex: 0 }, h("pre", text)),
  );
}

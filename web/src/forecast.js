// A forecast, for a plan and for the preview of a drain.

import { h } from "./dom.js";
import { badge, callout, diff, empty, prose } from "./parts.js";
import { title } from "./routes.js";

/** @type {Record<string, [State, string, string?]>} */
const ACTIONS = {
  create: ["ok", "Create", "M8 3v10M3 8h10"],
  change: ["drifted", "Change", "M2.5 9c2-4 3.5-2 5.5-1s3.5 3 5.5-1"],
  delete: ["failed", "Delete", "M3 8h10"],
  orphan: ["held", "Orphan"],
  leave: ["held", "Leave behind"],
  withhold: ["waiting", "Withhold"],
};

/** @type {(action: string, suffix?: string) => HTMLElement} */
export function actionBadge(action, suffix = "") {
  const [state, word, path] = ACTIONS[action];
  return badge(state, word + suffix, path);
}

/** @type {(forecast: Forecast, withDiffs: boolean) => Child} */
export function showForecast({ controlPlane, objects, unknown, summary }, withDiffs) {
  const totals = Object.keys(ACTIONS).filter((action) => summary[action]);
  const written = controlPlane.filter(({ action }) => action !== "keep");
  return [
    totals.length
      ? h(
          "p.badges",
          totals.map((action) => actionBadge(action, `: ${summary[action]}`)),
          Boolean(summary.move) && badge("note", `Move: ${summary.move}`),
        )
      : empty(summary.differs ? "Nothing changes on any member." : "Nothing would change."),
    written.length > 0 &&
      h(
        "div.card",
        h("h3", "On the control plane"),
        written.map((it) => h("p.badges", actionBadge(it.action), title(it.object))),
      ),
    objects.map((outcome) => showOutcome(outcome, withDiffs)),
    unknown.map(({ object, message }) =>
      callout("note", `Not known in advance: ${object ? `${title(object)}: ` : ""}${message}`),
    ),
  ];
}

/** @type {(outcome: Forecast["objects"][number], withDiffs: boolean) => HTMLElement} */
function showOutcome({ object, policy, placement, moves, copies, notes }, withDiffs) {
  const shift = (/** @type {string} */ name, /** @type {Shift} */ { before, after }) =>
    before !== after && h("p.muted", `${name}: ${before ? `${before} → ` : ""}${after ?? "none"}`);
  const effects = copies.map(({ cluster, action, reason, diff: text }) => {
    const line = [actionBadge(action), ` on ${cluster}`, reason && h("span.muted", `: ${reason}`)];
    return withDiffs && text ? h("details", { key: cluster + action }, h("summary", line), diff(text)) : h("p", line);
  });
  const remarks = notes.map((note) => callout("waiting", prose(note)));
  return h(
    "div.card",
    { key: title(object) },
    h("h3", title(object)),
    shift("Policy", policy),
    shift(moves ? "Moves" : "Placement", placement),
    effects,
    remarks,
  );
}

// What each policy holds, and what no policy does.

import { address } from "../api.js";
import { h } from "../dom.js";
import { badge, count, empty, header, section, table } from "../parts.js";
import { objectLink, title } from "../routes.js";
import { store } from "../store.js";

const MOST_ROWS = 500;

/** @type {(total: number) => Child} */
function remainder(total) {
  return total > MOST_ROWS && empty(`And ${total - MOST_ROWS} more. Run flotilla ui -n NAME to see one namespace's.`);
}

/** @type {(policy: PolicyRow) => [string, ...Child[]]} */
function line({ policy, title: claim, selectors, matched, ready, message }) {
  const held = count(matched, "object");
  return [
    title(policy),
    [h("b", policy.name), h("div.muted", [policy.namespace, policy.kind].filter(Boolean).join(" · "))],
    h("span.badges", selectors.length ? selectors.map((selector) => h("span.tag", selector)) : "Everything"),
    ready === null ? held : h("a", { href: address("/applications", { policy: claim }) }, held),
    ready !== null &&
      matched > 0 && [
        badge(ready === matched ? "ok" : "waiting", `${ready} of ${matched} ready`),
        ready < matched && h("div.muted", message),
      ],
  ];
}

/** @type {(fleet: Fleet) => Child} */
export function policies({ idlePolicies, unselected }) {
  const idle = new Set(idlePolicies.map(({ policy }) => title(policy)));
  const isReady = (/** @type {PolicyRow} */ it) => Number((it.ready ?? it.matched) === it.matched);
  const working = store.policies
    .filter(({ policy }) => !idle.has(title(policy)))
    .sort((a, b) => isReady(a) - isReady(b));
  return [
    header("Policies"),
    idle.size > 0 &&
      section(
        "Match nothing",
        table(
          ["Policy", "Why"],
          idlePolicies.slice(0, MOST_ROWS).map((it) => [title(it.policy), title(it.policy), it.message]),
        ),
        remainder(idle.size),
      ),
    section(
      "At work",
      working.length
        ? table(["Policy", "Selects", "Holds", "State"], working.slice(0, MOST_ROWS).map(line))
        : empty("No policy holds anything. Apply a PropagationPolicy that selects your objects."),
      remainder(working.length),
    ),
    unselected.length > 0 &&
      section(
        "Selected by no policy",
        table(
          ["Object"],
          unselected.slice(0, MOST_ROWS).map((it) => [title(it), objectLink(it)]),
        ),
        remainder(unselected.length),
      ),
  ];
}

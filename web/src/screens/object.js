// One object: its way from a policy to each copy, and what happens there.

import { address } from "../api.js";
import { h } from "../dom.js";
import {
  ago,
  badge,
  callout,
  count,
  diff,
  empty,
  fault,
  header,
  loaded,
  prose,
  replicas,
  section,
  sign,
  table,
} from "../parts.js";
import { clusterLink, objectAddress, objectLink, parameter } from "../routes.js";
import { detail, store } from "../store.js";
import { log } from "./log.js";

/** @type {(a: Subject, b: Subject) => boolean} */
function isSame(a, b) {
  return a.name === b.name && a.namespace === b.namespace && a.kind === b.kind && a.group === b.group;
}

/** @type {(object: Subject) => Row | undefined} */
function rowOf(object) {
  return [...store.rows.values()].find((row) => isSame(row.object, object));
}

/** @type {(row: Row | undefined) => HTMLElement} */
function path(row) {
  const node = (/** @type {State} */ state, /** @type {Child} */ heading, /** @type {Child[]} */ ...lines) =>
    h(
      `div.node.${state}`,
      h("div.top", sign(state), h("b", heading)),
      lines.map((line) => line && h("div.muted", line)),
    );
  const cells = row?.cells ?? [];
  const policy = row?.policy && h("a", { href: address("/applications", { policy: row.policy }) }, row.policy);
  const copy = (/** @type {Cell} */ cell) =>
    h(
      "li",
      { key: cell.cluster },
      node(cell.state, [clusterLink(cell.cluster), ` ${replicas(cell)}`], cell.images?.join(", "), cell.message),
    );
  return h(
    "div.path",
    policy
      ? node("ok", "Policy", policy)
      : node("note", "Policy", cells.length ? "None of its own" : "None selects it"),
    h("span.link"),
    cells.length
      ? [node("ok", "Scheduling", count(cells.length, "cluster")), h("span.link"), h("ul.copies", cells.map(copy))]
      : node(row ? "failed" : "note", "Scheduling", row?.message ?? "It goes to no cluster"),
  );
}

/** @type {(steps: Step[]) => Child} */
function tree(steps) {
  return (
    steps.length > 0 &&
    h(
      "ul.steps",
      steps.map((step) => h("li", h("div.top", sign(step.state), h("span", prose(step.text))), tree(step.steps))),
    )
  );
}

/** @type {(copy: Dossier["copies"][number]) => HTMLElement} */
function manifest({ cluster, overrides, diff: text, manifest }) {
  const summary = overrides.length
    ? `changed by ${overrides.join(", ")}`
    : text
      ? "differs from the template"
      : "the same as the template";
  const whole = h("details", h("summary", "The whole manifest"), h("pre.code", { tabindex: 0 }, manifest));
  return h(
    "details.card",
    { key: cluster, open: overrides.length > 0 },
    h("summary", h("b", cluster), h("span.muted", ` ${summary}`)),
    text && diff(text),
    whole,
  );
}

/** @type {(object: Subject, pods: Pod[]) => HTMLElement} */
function podTable(object, pods) {
  const logs = (/** @type {Pod} */ { cluster, name, containers }) =>
    h(
      "span.badges",
      containers.map((container) =>
        h("a", { href: objectAddress(object, { cluster, pod: name, container }), "data-stay": true }, container),
      ),
    );
  const state = (/** @type {Pod} */ { isReady, phase }) =>
    badge(isReady || phase === "Succeeded" ? "ok" : phase === "Failed" ? "failed" : "waiting", phase);
  return table(
    ["Pod", "Cluster", "State", "Restarts", "Logs"],
    pods.map((pod) => [pod.cluster + pod.name, pod.name, pod.cluster, state(pod), pod.restarts, logs(pod)]),
  );
}

/** @type {(events: Activity["events"]) => HTMLElement} */
function eventTable(events) {
  return table(
    ["When", "Where", "Reason", "Message"],
    events.map((it) => [
      it.time + it.message,
      ago(it.time),
      it.cluster ?? "Control plane",
      badge(it.type === "Warning" ? "unhealthy" : "note", it.reason),
      it.message,
    ]),
  );
}

/** @returns {Child} */
export function object() {
  const [group, kind, namespace, name] = ["group", "kind", "namespace", "name"].map(parameter);
  const subject = { group, kind, namespace, name };
  const row = rowOf(subject);
  const dossier = /** @type {Resource<Dossier>} */ (detail(address("/api/object", subject)));
  const clusters = row?.cells.map((cell) => cell.cluster).join(",");
  const activity = /** @type {Resource<Activity>} */ (detail(address("/api/activity", { ...subject, clusters })));
  const dependency = (/** @type {Subject} */ it) => h("li.top", sign(rowOf(it)?.state ?? "note"), objectLink(it));
  return [
    header([name, " ", row && badge(row.state)], [kind, namespace && ` in ${namespace}`]),
    loaded(dossier, ({ story, dependencies, copies }) => [
      story.next && callout("waiting", h("b", "Next: "), prose(story.next)),
      section("Path", path(row)),
      section("Why", h("div.card", tree(story.steps))),
      dependencies.length > 0 && section("Dependencies", h("ul.card.steps", dependencies.map(dependency))),
      copies.length > 0 && section("Manifests", copies.map(manifest)),
      loaded(activity, ({ pods, events, faults }) => [
        faults.map(fault),
        row?.workload &&
          section("Pods", pods.length ? podTable(subject, pods) : empty("It has no pods. The events may say why.")),
        parameter("pod") && log(),
        section("Events", events.length ? eventTable(events) : empty("There are no recent events.")),
      ]),
    ]),
  ];
}

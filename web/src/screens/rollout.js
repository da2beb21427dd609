// Rollouts: their list, and one as a pipeline.

import { actionButton } from "../action.js";
import { address } from "../api.js";
import { h } from "../dom.js";
import { actionBadge } from "../forecast.js";
import { ago, badge, callout, choice, diff, empty, header, loaded, section, sign, table } from "../parts.js";
import { adjust, clusterLink, parameter, title } from "../routes.js";
import { detail, store } from "../store.js";

/** For a release's phase, and a cluster's state. @type {Record<string, State>} */
const LOOKS = {
  Complete: "ok",
  Healthy: "ok",
  Paused: "held",
  Halted: "failed",
  Failed: "failed",
  RollingBack: "unhealthy",
  RolledBack: "unhealthy",
  Unreachable: "unhealthy",
  Pending: "note",
  Replaced: "note",
};

/** @type {(phase?: string) => HTMLElement} */
function phaseBadge(phase = "Starting") {
  return badge(LOOKS[phase] ?? "waiting", phase.replace("Back", " back"));
}

/** @type {(rollout: Rollout) => Condition | undefined} */
function readiness({ conditions }) {
  return conditions?.find(({ type }) => type === "Ready");
}

/** @type {(all: Rollout[]) => HTMLElement} */
export function rolloutTable(all) {
  const link = (/** @type {Rollout} */ { namespace, name }) =>
    h("a", { href: address("/rollout", { namespace, name }) }, namespace ? `${namespace}/${name}` : name);
  return table(
    ["State", "Rollout", "Release", "Now"],
    all.map((it) => [`${it.namespace}/${it.name}`, phaseBadge(it.phase), link(it), it.release, readiness(it)?.message]),
  );
}

/** @returns {Child} */
export function rollouts() {
  const all = store.rollouts.toSorted((a, b) => Number(a.phase === "Complete") - Number(b.phase === "Complete"));
  return [
    header("Rollouts"),
    all.length
      ? rolloutTable(all)
      : empty(
          "Nothing is staged, so each change reaches all clusters at once. To stage changes, create a RolloutPolicy.",
        ),
  ];
}

/** @type {(rollout: Rollout) => Child} */
function actions(rollout) {
  const { namespace, name, release = 0, stableRelease = 0, stage, phase = "", paused, history = [] } = rollout;
  /** @type {(label: string, effect: string, spec: object, style?: "primary" | "danger") => Child} */
  const button = (label, effect, spec, style) =>
    actionButton({
      label,
      question: `${label} ${name}?`,
      preview: () => h("p", effect),
      path: "/api/rollout",
      request: { namespace, spec: { policy: name, ...spec } },
      style,
    });
  const earlier =
    stableRelease < release ? stableRelease : history.findLast((it) => it.release < release && it.completedAt)?.release;
  const isStopped = ["Halted", "RollingBack", "RolledBack"].includes(phase);
  return [
    readiness(rollout)?.reason === "AwaitingApproval" &&
      button(
        "Approve",
        `The stage ${stage} gets release ${release}.`,
        { action: "Approve", release, stage },
        "primary",
      ),
    isStopped && button("Retry", `Release ${release} starts again.`, { action: "Retry", release }, "primary"),
    paused
      ? button("Resume", "Further clusters may start again.", { action: "Resume" }, "primary")
      : button("Pause", "No further cluster starts until you resume.", { action: "Pause" }),
    Boolean(earlier) &&
      !phase.endsWith("Back") &&
      button(
        "Roll back",
        `Every cluster returns to release ${earlier} at once.`,
        { action: "Rollback", release: earlier },
        "danger",
      ),
  ];
}

/** @type {(rollout: Rollout) => HTMLElement} */
function pipeline({ stages, clusters = [], stage: current, phase = "", passedStages = [] }) {
  const member = (/** @type {ClusterProgress} */ it) =>
    h(
      "li",
      { key: it.name },
      h("div.spread", h("span", clusterLink(it.name), h("span.muted", ` release ${it.release}`)), phaseBadge(it.state)),
      it.message && h("div.muted", it.message),
      it.healthyAt
        ? h("div.muted", "Became healthy ", ago(it.healthyAt))
        : it.startedAt && h("div.muted", "Started ", ago(it.startedAt)),
    );
  const node = (/** @type {Rollout["stages"][number]} */ { name, gates }) => {
    const own = clusters.filter((it) => it.stage === name);
    const isPassed = phase === "Complete" || (passedStages.includes(name) && !phase.endsWith("Back"));
    const state = isPassed ? "ok" : name === current ? (LOOKS[phase] ?? "waiting") : "note";
    const members = own.length ? h("ul", own.map(member)) : h("p.muted", "No cluster has any of the objects.");
    return h(
      `div.node.${state}`,
      { key: name },
      h("div.top", sign(state), h("b", name)),
      gates.length > 0 &&
        h(
          "p.badges",
          gates.map((gate) => h("span.tag", gate)),
        ),
      members,
    );
  };
  return h(
    "div.path.pipeline",
    stages.map((stage, at) => [at > 0 && h("span.link"), node(stage)]),
  );
}

/** @type {(rollout: Rollout) => Child} */
function changes({ namespace, name, history = [], release = 0, stableRelease = 0 }) {
  if (history.length < 2) return empty("There is only one release so far.");
  const to = Number(parameter("to")) || release;
  const from =
    Number(parameter("from")) ||
    (stableRelease < to ? stableRelease : history.findLast((it) => it.release < to)?.release) ||
    to;
  const options = history.map((it) => [String(it.release), `Release ${it.release}`]);
  const differences = /** @type {Resource<Differences>} */ (
    detail(address("/api/releases", { namespace, name, from, to }))
  );
  const one = (/** @type {Differences["objects"][number]} */ it) =>
    h(
      "div.card",
      { key: title(it.object) },
      h("p.badges", actionBadge(it.action), title(it.object)),
      it.diff && diff(it.diff),
    );
  return [
    h(
      "div.filters",
      choice("From", String(from), options, (value) => adjust({ from: value })),
      "→",
      choice("To", String(to), options, (value) => adjust({ to: value })),
    ),
    loaded(differences, ({ objects }) => (objects.length ? objects.map(one) : empty("These releases are the same."))),
  ];
}

/** @type {(rollout: Rollout) => HTMLElement} */
function historyTable({ history = [], release, stableRelease }) {
  const outcome = (/** @type {Release} */ it) =>
    it.release !== release && ["Progressing", "Waiting", "Paused"].includes(it.phase ?? "") ? "Replaced" : it.phase;
  const changed = (/** @type {Release} */ { objects = [], changed = 0 }) =>
    objects.length
      ? objects.join(", ") + (changed > objects.length ? ` and ${changed - objects.length} more` : "")
      : "What was running";
  return table(
    ["Release", "Made", "Outcome", "Approvals", "Changes"],
    history
      .toReversed()
      .map((it) => [
        String(it.release),
        `${it.release}${it.release === stableRelease ? " (stable)" : ""}`,
        ago(it.createdAt),
        phaseBadge(outcome(it)),
        it.approvals?.map(({ stage, by }) => `${stage}: ${by}`).join(", "),
        changed(it),
      ]),
  );
}

/** @returns {Child} */
export function rollout() {
  const [namespace, name] = ["namespace", "name"].map(parameter);
  const rollout = store.rollouts.find((it) => it.namespace === namespace && it.name === name);
  if (!rollout)
    return [
      header(name),
      empty(
        "There is no such rollout policy, or it is not yours to see. ",
        h("a", { href: "/rollouts" }, "See the rollouts"),
      ),
    ];
  const said = readiness(rollout)?.message;
  return [
    header(
      [name, " ", phaseBadge(rollout.phase)],
      namespace ? `RolloutPolicy in ${namespace}` : "ClusterRolloutPolicy",
      actions(rollout),
    ),
    said && callout(LOOKS[rollout.phase ?? ""] ?? "waiting", said),
    section("Stages", pipeline(rollout)),
    section("Changes", changes(rollout)),
    section("History", historyTable(rollout)),
  ];
}

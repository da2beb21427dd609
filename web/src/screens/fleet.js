// The clusters, the rollouts that are under way, and what needs attention.

import { h } from "../dom.js";
import { badge, capacity, clusterBadges, count, empty, header, section, table } from "../parts.js";
import { clusterLink, objectLink, title } from "../routes.js";
import { store } from "../store.js";
import { rolloutTable } from "./rollout.js";

const MOST_CONCERNS = 50;

/** Worst first. @type {Record<string, [State, string]>} */
const TROUBLES = {
  unscheduled: ["failed", "Unscheduled"],
  unapplied: ["failed", "Unapplied"],
  unhealthy: ["unhealthy", "Unhealthy"],
  incomplete: ["unhealthy", "Fields dropped"],
  held: ["held", "Held"],
  drifted: ["drifted", "Drifted"],
  released: ["note", "No policy"],
};

/** @typedef {{key: string, state: State, word: string, subject: () => Child, message: string}} Concern */

/** @type {(fleet: Fleet) => Concern[]} */
function concerns({ clusters, problems, strays, leftBehind }) {
  /** @type {(state: State, word: string, cluster: ClusterRow, message: string | null) => Concern[]} */
  const ofCluster = (state, word, { name }, message) =>
    message ? [{ key: word + name, state, word, subject: () => clusterLink(name), message }] : [];
  /** @type {(state: State, word: string, object: Subject, message: string) => Concern} */
  const ofObject = (state, word, object, message) => ({
    key: word + title(object),
    state,
    word,
    subject: () => objectLink(object),
    message,
  });
  const ofLeftover = (/** @type {string} */ word, /** @type {Leftover} */ it) =>
    ofObject("note", word, it.object, `On ${it.cluster}. To delete it: ${it.command}`);
  return [
    ...clusters.flatMap((cluster) => ofCluster("failed", "Not ready", cluster, cluster.message)),
    ...clusters.flatMap((cluster) => ofCluster("held", "Paused", cluster, cluster.paused)),
    ...Object.entries(TROUBLES).flatMap(([name, [state, word]]) =>
      problems.filter((it) => it.state === name).map((it) => ofObject(state, word, it.object, it.message)),
    ),
    ...strays.map((it) => ofLeftover("From after the backup", it)),
    ...leftBehind.map((it) => ofLeftover("Left behind", it)),
  ];
}

/** @type {(cluster: ClusterRow) => HTMLElement} */
function card(cluster) {
  const { name, region, version, mode, readyNodes, nodes, objects, taints } = cluster;
  return h(
    `article.card.${cluster.ready ? "" : "alarming"}`,
    { key: name },
    h("div.spread", h("h3", clusterLink(name)), h("span.badges", clusterBadges(cluster))),
    h("p.muted", [region, version, mode].filter(Boolean).join(" · ")),
    capacity(cluster),
    h("p.muted", `${readyNodes} of ${count(nodes, "node")} ready · ${count(objects, "object")}`),
    taints.length > 0 &&
      h(
        "p.badges",
        taints.map((taint) => h("code", taint)),
      ),
  );
}

/** @type {(fleet: Fleet) => Child} */
export function fleet(fleet) {
  const all = concerns(fleet);
  const active = store.rollouts.filter(({ phase }) => phase !== "Complete");
  const clusters = fleet.clusters.toSorted((a, b) => Number(a.ready) - Number(b.ready));
  const ready = clusters.filter((cluster) => cluster.ready).length;
  const figure = (/** @type {string | number} */ value, /** @type {string} */ name) =>
    h("div.card", h("strong", value), h("span.muted", name));
  const shown = all.slice(0, MOST_CONCERNS);
  return [
    header("Fleet"),
    h(
      "div.figures",
      figure(`${ready} of ${clusters.length}`, "clusters ready"),
      figure(fleet.objects.toLocaleString("en"), "objects placed"),
      figure(active.length, active.length === 1 ? "rollout under way" : "rollouts under way"),
      figure(all.length, all.length === 1 ? "needs attention" : "need attention"),
    ),
    section(
      "Needs attention",
      all.length
        ? table(
            ["State", "What", "Why"],
            shown.map((it) => [it.key, badge(it.state, it.word), it.subject(), it.message]),
          )
        : empty("Nothing. Every object is where it should be."),
      all.length > shown.length &&
        empty(
          `And ${all.length - shown.length} more. `,
          h("a", { href: "/applications?state=unwell" }, "See them all"),
        ),
    ),
    active.length > 0 && section("Rollouts under way", rolloutTable(active)),
    section(
      "Clusters",
      clusters.length
        ? h("div.cards", clusters.map(card))
        : empty("There is no cluster yet. Add one with ", h("code", "flotilla join"), "."),
    ),
  ];
}

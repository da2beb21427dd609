// One cluster, and its maintenance.

import { actionButton } from "../action.js";
import { address, get } from "../api.js";
import { h } from "../dom.js";
import { showForecast } from "../forecast.js";
import {
  ago,
  badge,
  callout,
  capacity,
  clusterBadges,
  empty,
  fault,
  header,
  loaded,
  replicas,
  section,
  table,
} from "../parts.js";
import { objectLink, parameter, title } from "../routes.js";
import { detail, store } from "../store.js";

const MOST_OBJECTS = 100;

/** @type {(cluster: string) => Promise<Child>} */
async function drainPreview(cluster) {
  const { forecast, staying } = /** @type {DrainPreview} */ (await get(address("/api/drain", { cluster })));
  return [
    h("p", "Each workload runs elsewhere before it leaves. The drain lasts until you uncordon the cluster."),
    staying.map(({ object, message }) => callout("unhealthy", h("b", `${title(object)} stays: `), message)),
    showForecast(forecast, false),
  ];
}

/** @type {(cluster: ClusterRow) => Child} */
function actions({ name, cordoned, draining }) {
  /** @type {(label: string, preview: () => Child | Promise<Child>, style?: "danger") => Child} */
  const button = (label, preview, style) =>
    actionButton({
      label,
      question: `${label} ${name}?`,
      preview,
      path: "/api/cluster",
      request: { cluster: name, action: label },
      style,
    });
  const comeback = [
    " To bring back what a drain has moved, run ",
    h("code", `flotilla uncordon ${name} --rebalance`),
    ".",
  ];
  return [
    cordoned || draining
      ? button("Uncordon", () => h("p", "It takes work again.", comeback))
      : button("Cordon", () => h("p", "Nothing new is placed on it. What runs there stays.")),
    !draining && button("Drain", () => drainPreview(name), "danger"),
  ];
}

/** @type {(cluster: string) => Child} */
function workloads(cluster) {
  const here = [...store.rows].flatMap(([key, row]) =>
    row.cells.filter((cell) => cell.cluster === cluster).map((cell) => ({ key, row, cell })),
  );
  const rank = (/** @type {typeof here[number]} */ { row, cell }) =>
    2 * Number(cell.state === "ok") + Number(!row.workload);
  const shown = here.sort((a, b) => rank(a) - rank(b) || (a.key < b.key ? -1 : 1)).slice(0, MOST_OBJECTS);
  if (!here.length) return empty("Flotilla has placed nothing here.");
  return [
    table(
      ["Object", "State", "Ready", "Images"],
      shown.map(({ key, row, cell }) => [
        key,
        objectLink(row.object),
        badge(cell.state),
        cell.wanted !== undefined && replicas(cell),
        cell.images?.join(", "),
      ]),
    ),
    here.length > shown.length &&
      empty(h("a", { href: address("/applications", { cluster, kind: "*" }) }, `See all ${here.length}`)),
  ];
}

/** @type {(detail: ClusterDetail) => Child} */
function insides({ conditions, nodes, faults }) {
  const truth = (/** @type {Condition} */ { type, status }) =>
    badge(type !== "Ready" ? "note" : status === "True" ? "ok" : "failed", status);
  const state = (/** @type {ClusterDetail["nodes"][number]} */ node) =>
    h(
      "span.badges",
      node.isReady ? badge("ok", "Ready") : badge("failed", "Not ready"),
      node.isCordoned && badge("held", "Cordoned"),
    );
  return [
    faults.map(fault),
    conditions.length > 0 &&
      section(
        "Conditions",
        table(
          ["Condition", "Status", "Since", "Message"],
          conditions.map((it) => [it.type, it.type, truth(it), ago(it.lastTransitionTime), it.message]),
        ),
      ),
    nodes.length > 0 &&
      section(
        "Nodes",
        table(
          ["Node", "State", "Version", "CPU", "Memory"],
          nodes.map((it) => [it.name, it.name, state(it), it.version, it.cpu, it.memory]),
        ),
      ),
  ];
}

/** @type {(fleet: Fleet) => Child} */
export function cluster({ clusters }) {
  const name = parameter("name");
  const cluster = clusters.find((it) => it.name === name);
  if (!cluster)
    return [
      header(name),
      empty("There is no such cluster, or it is not yours to see. ", h("a", { href: "/" }, "See the fleet")),
    ];
  const isConfined = store.session?.isConfined;
  return [
    header(
      [name, " ", clusterBadges(cluster)],
      [cluster.region, cluster.version, `${cluster.mode} member`].filter(Boolean).join(" · "),
      !isConfined && actions(cluster),
    ),
    cluster.message && callout("failed", cluster.message),
    cluster.paused && callout("held", `It is ${cluster.paused}. Run flotilla resume ${name} to end that.`),
    section(
      "Capacity",
      h(
        "div.card",
        capacity(cluster),
        cluster.taints.length > 0 &&
          h(
            "p.badges",
            "Taints:",
            cluster.taints.map((taint) => h("code", taint)),
          ),
      ),
    ),
    section("What runs here", workloads(name)),
    isConfined
      ? callout("note", "Its conditions and nodes need the right to read Clusters. Ask an administrator about them.")
      : loaded(/** @type {Resource<ClusterDetail>} */ (detail(address("/api/cluster", { cluster: name }))), insides),
  ];
}

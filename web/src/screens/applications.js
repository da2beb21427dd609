// Workloads by clusters. Only the rows and columns in view are drawn.

import { h } from "../dom.js";
import { STATES, choice, count, empty, header, replicas, sign } from "../parts.js";
import { adjust, clusterLink, objectAddress, parameter } from "../routes.js";
import { redraw, store } from "../store.js";

/** In pixels, as in the style sheet. */
const ROW = 56;
const COLUMN = 176;
/** Drawn beyond each edge, so that Tab always has a next link. */
const MARGIN = 3;

/** @typedef {{key: string, row: Row, text: string}} Entry */

let index = { revision: -1, entries: /** @type {Entry[]} */ ([]), namespaces: [""], kinds: [""] };
let filtered = { basis: "", entries: index.entries };

function indexed() {
  if (index.revision !== store.revision) {
    const entries = [...store.rows]
      .sort(([a], [b]) => (a < b ? -1 : 1))
      .map(([key, row]) => {
        const words = [row.object.namespace, row.object.name, ...row.cells.flatMap((cell) => cell.images ?? [])];
        return { key, row, text: words.join(" ").toLowerCase() };
      });
    const distinct = (/** @type {"namespace" | "kind"} */ field) =>
      [...new Set(entries.map(({ row }) => row.object[field]))].filter(Boolean).sort();
    index = { revision: store.revision, entries, namespaces: distinct("namespace"), kinds: distinct("kind") };
  }
  return index;
}

/** @returns {Entry[]} */
function chosen() {
  const basis = `${store.revision} ${location.search}`;
  if (filtered.basis !== basis) {
    const [namespace, kind, cluster, state, policy] = ["namespace", "kind", "cluster", "state", "policy"].map(
      parameter,
    );
    const words = parameter("q")
      .toLowerCase()
      .split(/[\s/]+/);
    const isMeant = (/** @type {State} */ it) => it === state || (state === "unwell" && it !== "ok");
    const entries = indexed().entries.filter(({ row, text }) => {
      const cells = cluster ? row.cells.filter((cell) => cell.cluster === cluster) : row.cells;
      // A row is healthy only if all its cells are, and has any other state if one of them does.
      const states = cluster || state !== "ok" ? cells.map((cell) => cell.state) : [];
      if (!cluster) states.push(row.state);
      return (
        (kind ? [row.object.kind, "*"].includes(kind) : row.workload || policy || state) &&
        ["", row.object.namespace].includes(namespace) &&
        ["", row.policy].includes(policy) &&
        (!cluster || cells.length > 0) &&
        (!state || states.some(isMeant)) &&
        words.every((word) => text.includes(word))
      );
    });
    filtered = { basis, entries };
  }
  return filtered.entries;
}

/** @type {(fleet: Fleet) => HTMLElement} */
function filters({ clusters }) {
  const { namespaces, kinds } = indexed();
  const states = Object.entries(STATES)
    .filter(([key]) => key !== "note")
    .map(([key, { word }]) => [key, word]);
  const select = (/** @type {string} */ name, /** @type {string[][]} */ options) => {
    const key = name.toLowerCase();
    return choice(name, parameter(key), options, (value) => adjust({ [key]: value }));
  };
  const oninput = (/** @type {Event} */ event) => adjust({ q: /** @type {HTMLInputElement} */ (event.target).value });
  return h(
    "div.filters",
    h("input", {
      type: "search",
      "aria-label": "Search",
      placeholder: "Search names and images",
      value: parameter("q"),
      oninput,
    }),
    select("Namespace", [["", "All namespaces"], ...namespaces.map((it) => [it])]),
    select("Kind", [["", "Workloads"], ["*", "All kinds"], ...kinds.map((it) => [it])]),
    select("Cluster", [["", "All clusters"], ...clusters.map(({ name }) => [name])]),
    select("State", [["", "Any state"], ["unwell", "Not healthy"], ...states]),
  );
}

/** @type {(row: Row, cluster: string) => HTMLElement} */
function cellOf({ object, cells }, cluster) {
  const cell = cells.find((it) => it.cluster === cluster);
  if (!cell) return h("td", { key: cluster });
  const images = (cell.images ?? []).map((image) => image.slice(image.lastIndexOf("/") + 1)).join(", ");
  const word = cell.state !== "ok" && cell.wanted !== undefined && h("span.word", STATES[cell.state].word);
  const about = {
    href: objectAddress(object),
    tabindex: -1,
    title: [cell.message, ...(cell.images ?? [])].filter(Boolean).join("\n"),
  };
  return h(
    "td",
    { key: cluster },
    h(
      `a.cell.${cell.state}`,
      about,
      h("span.top", sign(cell.state), h("b", replicas(cell)), word),
      h("span.image", images),
    ),
  );
}

/** @type {(total: number, offset: number, extent: number, size: number) => [number, number]} */
function inView(total, offset, extent, size) {
  const length = Math.ceil(extent / size) + 2 * MARGIN;
  const first = Math.max(0, Math.min(Math.floor(offset / size) - MARGIN, total - length));
  return [first, Math.min(total, first + length)];
}

/** @type {(entries: Entry[], clusters: ClusterRow[]) => HTMLElement} */
function matrix(entries, clusters) {
  const { scrollTop, scrollLeft } = document.querySelector(".matrix") ?? { scrollTop: 0, scrollLeft: 0 };
  const [top, bottom] = inView(entries.length, scrollTop, innerHeight, ROW);
  const [left, right] = inView(clusters.length, scrollLeft, innerWidth, COLUMN);
  const columns = clusters.slice(left, right);
  const padded = (/** @type {Child} */ cells) => {
    const gap = (/** @type {string} */ key, /** @type {number} */ width) =>
      h("td.gap", { key, "aria-hidden": "true", style: `min-width: ${width * COLUMN}px` });
    return [gap("<", left), cells, gap(">", clusters.length - right)];
  };
  const gap = (/** @type {string} */ key, /** @type {number} */ height) =>
    h("tr.gap", { key, "aria-hidden": "true", style: `height: ${height * ROW}px` });
  const heading = (/** @type {ClusterRow} */ { name, ready, region }) =>
    h(
      "th",
      { key: name, scope: "col" },
      h("div.name", clusterLink(name), h("span.muted", ready ? region : [sign("failed"), "Not ready"])),
    );
  const line = (/** @type {Entry} */ { key, row }, /** @type {number} */ at) => {
    const { kind, namespace, name } = row.object;
    const label = h(
      "div.name",
      h("a", { href: objectAddress(row.object), title: row.message ?? name }, name),
      h("span.muted", [namespace, kind].filter(Boolean).join(" · ")),
    );
    const nowhere = () =>
      h("td.nowhere", { colspan: columns.length + 2 }, h("span.muted", row.message ?? "It goes to no cluster."));
    const cells = row.cells.length ? padded(columns.map((it) => cellOf(row, it.name))) : nowhere();
    return h(
      "tr",
      { key, "aria-rowindex": top + at + 2 },
      h("th", { scope: "row" }, h("div.top", sign(row.state), label)),
      cells,
    );
  };
  const head = h(
    "thead",
    h("tr", h("th", { scope: "col" }, count(entries.length, "object")), padded(columns.map(heading))),
  );
  const body = h("tbody", gap("^", top), entries.slice(top, bottom).map(line), gap("v", entries.length - bottom));
  return h(
    "div.matrix.card.flush",
    { onscroll: redraw, tabindex: 0 },
    h("table", { "aria-rowcount": entries.length + 1 }, head, body),
  );
}

/** @type {(fleet: Fleet) => Child} */
export function applications(fleet) {
  const entries = chosen();
  const clusters = fleet.clusters.filter(({ name }) => ["", name].includes(parameter("cluster")));
  const policy = parameter("policy");
  const nothing = store.rows.size
    ? empty("Nothing matches. ", h("a", { href: "/applications?kind=*" }, "Show everything"))
    : empty("Nothing is placed yet. Apply an object, and a PropagationPolicy that selects it.");
  return [
    header("Applications", policy && [`What ${policy} holds. `, h("a", { href: "/applications" }, "Show all")]),
    filters(fleet),
    entries.length ? matrix(entries, clusters) : nothing,
  ];
}

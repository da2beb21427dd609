// Every view has an address. Names go in the query, where no name can be taken for a path.

import { address } from "./api.js";
import { h } from "./dom.js";
import { redraw } from "./store.js";

/** @type {(name: string) => string} */
export function parameter(name) {
  return new URLSearchParams(location.search).get(name) ?? "";
}

/**
 * Changes the view's parameters. Typing and choosing add nothing to the history.
 * @param {Record<string, string>} changes
 */
export function adjust(changes) {
  const query = { ...Object.fromEntries(new URLSearchParams(location.search)), ...changes };
  history.replaceState(null, "", address(location.pathname, query));
  redraw();
}

export function followLinks() {
  addEventListener("popstate", redraw);
  addEventListener("click", (event) => {
    const link = event.target instanceof Element ? event.target.closest("a[href^='/']") : null;
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    const target = link.getAttribute("href") ?? "/";
    const isElsewhere = !link.hasAttribute("data-stay");
    history.pushState(null, "", target);
    if (isElsewhere) {
      scrollTo(0, 0);
      document.querySelector("main")?.focus({ preventScroll: true });
    }
    redraw();
  });
}

/** @type {(object: Subject) => string} */
export function title({ kind, namespace, name }) {
  return `${kind} ${namespace ? `${namespace}/` : ""}${name}`;
}

/** @type {(object: Subject, more?: Record<string, string>) => string} */
export function objectAddress({ group, kind, namespace, name }, more) {
  return address("/object", { group, kind, namespace, name, ...more });
}

/** @type {(object: Subject) => HTMLElement} */
export function objectLink(object) {
  return h("a", { href: objectAddress(object) }, title(object));
}

/** @type {(name: string) => HTMLElement} */
export function clusterLink(name) {
  return h("a", { href: address("/cluster", { name }) }, name);
}

// The frame around every screen.

import { takeToken } from "./api.js";
import { h, icon, morph } from "./dom.js";
import { callout, empty, fault, header } from "./parts.js";
import { followLinks } from "./routes.js";
import { applications } from "./screens/applications.js";
import { cluster } from "./screens/cluster.js";
import { fleet } from "./screens/fleet.js";
import { closeUnseenLog } from "./screens/log.js";
import { object } from "./screens/object.js";
import { plan } from "./screens/plan.js";
import { policies } from "./screens/policies.js";
import { rollout, rollouts } from "./screens/rollout.js";
import { redraw, start, store } from "./store.js";

const THEME = "flotilla-theme";

/** Each with the tab that it belongs to. @type {Record<string, [string, (fleet: Fleet) => Child]>} */
const SCREENS = {
  "/": ["/", fleet],
  "/cluster": ["/", cluster],
  "/applications": ["/applications", applications],
  "/object": ["/applications", object],
  "/rollouts": ["/rollouts", rollouts],
  "/rollout": ["/rollouts", rollout],
  "/policies": ["/policies", policies],
  "/plan": ["/plan", plan],
};

const TABS = [
  ["/", "Fleet", "M2.5 2.5h4.5v4.5h-4.5zM9 2.5h4.5v4.5H9zM2.5 9h4.5v4.5h-4.5zM9 9h4.5v4.5H9z"],
  ["/applications", "Applications", "M2 3h12v10H2zM2 6.5h12M6.5 3v10"],
  ["/rollouts", "Rollouts", "M2.5 4l4 4-4 4M9 4l4 4-4 4"],
  ["/policies", "Policies", "M8 2l5 2v4c0 3-2 5-5 6-3-1-5-3-5-6V4z"],
  ["/plan", "Plan", "M4 2h5l3 3v9H4zM6 9h4M8 7v4"],
];

function switchTheme() {
  const isDark =
    (localStorage.getItem(THEME) ?? (matchMedia("(prefers-color-scheme: dark)").matches && "dark")) === "dark";
  localStorage.setItem(THEME, isDark ? "light" : "dark");
  redraw();
}

/** @type {(current: string) => HTMLElement} */
function navigation(current) {
  const { session, lost } = store;
  const tabs = TABS.map(([href, name, path]) =>
    h("a", { href, "aria-current": href === current && "page" }, icon(path), name),
  );
  const facts = session && [
    session.server,
    session.namespace && `Namespace ${session.namespace}`,
    session.readOnly && "Read-only",
  ];
  return h(
    "nav",
    { "aria-label": "Screens" },
    h("a.brand", { href: "/" }, h("img", { src: "/assets/icon.svg", alt: "" }), "Flotilla"),
    h("div.tabs", tabs),
    h(
      "div.session",
      session && h("div", lost ? "Not live" : "Live"),
      facts?.map((fact) => fact && h("div", fact)),
    ),
    h(
      "button.theme",
      { onclick: switchTheme, "aria-label": "Switch between light and dark" },
      icon("M13.5 9.5A6 6 0 016.5 2.5a6 6 0 107 7z"),
    ),
  );
}

function draw() {
  const unknown = () => [header("No such page"), empty("Start from ", h("a", { href: "/" }, "the fleet"), ".")];
  const [tab, screen] = SCREENS[location.pathname] ?? ["", unknown];
  const banners = [
    store.lost && callout("failed", store.lost, store.fleet && " What you see may be out of date."),
    store.failure && fault(store.failure),
    store.fleet?.warnings.map((warning) => callout("unhealthy", warning[0].toUpperCase() + warning.slice(1))),
  ];
  const content = store.fleet
    ? screen(store.fleet)
    : !store.lost && !store.failure && empty("Reading the control plane…");
  const main = h(
    "main",
    { tabindex: -1 },
    h("div.banners", banners),
    h("div.screen", { key: location.pathname }, content),
  );
  morph(/** @type {Element} */ (document.getElementById("app")), h("div", { id: "app" }, navigation(tab), main));
  closeUnseenLog();
  document.documentElement.style.colorScheme = localStorage.getItem(THEME) ?? "";
  document.title = `${document.querySelector("h1")?.firstChild?.textContent ?? "Loading"} · Flotilla`;
}

takeToken();
followLinks();
addEventListener("resize", redraw);
start(draw);

// Times the page with 10,000 workloads on 100 clusters. The browser is handed that data, so no fleet is needed.

import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { kubeconfigFor, launch, serve, visit } from "./harness.js";

const [WORKLOADS, CLUSTERS, COPIES] = [10_000, 100, 5];

function news() {
  const capacity = { cpu: { requested: "1", allocatable: "4" } };
  const clusters = Array.from({ length: CLUSTERS }, (_, at) => ({
    ...{ name: `member${at}`, mode: "Push", version: "v1.34.3", region: "eu", ready: true, taints: [] },
    ...{ nodes: 9, readyNodes: 9, objects: 500, capacity, load: { cpu: 0.25 } },
  }));
  const rows = Array.from({ length: WORKLOADS }, (_, at) => {
    const object = { group: "apps", kind: "Deployment", namespace: `team${at % 200}`, name: `app${at}` };
    const cell = (_, copy) => ({
      cluster: `member${(at + copy) % CLUSTERS}`,
      state: "ok",
      ready: 2,
      wanted: 2,
      images: [`app${at}:1.0`],
    });
    return [
      object.name,
      { object, policy: null, workload: true, state: "ok", cells: Array.from({ length: COPIES }, cell) },
    ];
  });
  const fleet = {
    clusters,
    objects: WORKLOADS,
    problems: [],
    leftBehind: [],
    strays: [],
    idlePolicies: [],
    unselected: [],
    warnings: [],
  };
  return `${JSON.stringify({ session: { server: "bench" }, fleet, policies: [], rollouts: [], rows: Object.fromEntries(rows) })}\n`;
}

/** In the page: answers its stream with the data, and keeps that open. */
function feed(text) {
  const bytes = new TextEncoder().encode(text);
  window.fetch = async () => {
    window.fedAt = performance.now();
    return new Response(new ReadableStream({ start: (stream) => stream.enqueue(bytes) }));
  };
}

/** In the page: the milliseconds that each of many steps takes to be drawn, in order of size. */
async function timeSteps(kind) {
  const [matrix, search] = [".matrix", "input"].map((selector) => document.querySelector(selector));
  const times = [];
  for (let step = 1; step <= 100; step += 1) {
    const began = performance.now();
    if (kind === "scroll") matrix.scrollBy(40, 300);
    else Object.assign(search, { value: `app${step}` }).dispatchEvent(new Event("input"));
    await new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)));
    times.push(performance.now() - began);
  }
  return times.sort((a, b) => a - b).map(Math.round);
}

const root = mkdtempSync(join(tmpdir(), "flotilla-ui-"));
const [browser, server] = await Promise.all([launch(), serve(kubeconfigFor(root, 1))]);
try {
  const { page, go } = await visit(browser, server);
  await page.addInitScript(feed, news());
  for (const [path, selector] of [
    ["/", "article"],
    ["/applications", ".cell"],
  ]) {
    await go(path);
    await page.locator(selector).first().waitFor();
    console.log(
      `${path} is drawn ${Math.round(await page.evaluate(() => performance.now() - window.fedAt))} ms after the data`,
    );
  }
  for (const kind of ["scroll", "filter"]) {
    const times = await page.evaluate(timeSteps, kind);
    console.log(`${kind}: ${times[49]} ms a step at the median, ${times[94]} ms at the 95th percentile`);
  }
} finally {
  await Promise.all([browser.close(), server.stop()]);
  rmSync(root, { recursive: true });
}

// Every screen and action, in Chromium, against the fleet of `flotilla demo --tour`. KUBECTL names kubectl.

import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer, request } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { FLOTILLA, kubeconfigFor, launch, serve, visit } from "./harness.js";

const STOREFRONT = "/object?group=apps&kind=Deployment&namespace=shop&name=storefront";
const ROLLOUT = "/rollout?namespace=shop&name=storefront";
const HOSTILE = "<img src=x onerror=alert(1)>&name=\"'";

const root = mkdtempSync(join(tmpdir(), "flotilla-ui-"));
const [fleet, kubeconfig] = [join(root, "fleet"), join(root, "fleet", "kubeconfig")];
let browser, server;

function kubectl(words, input) {
  const flags = ["--kubeconfig", kubeconfig, "--cache-dir", join(root, "cache")];
  return execFileSync(process.env.KUBECTL ?? "kubectl", [...flags, ...words.split(" ")], { encoding: "utf8", input });
}

/** A test with a page, which fails if a script does. With `flags` or a `user`, it has a server of its own. */
function screen(name, body, { flags, user, ...options } = {}) {
  test(name, async (context) => {
    const own = flags || user ? await serve(user ? as(user) : kubeconfig, ...(flags ?? [])) : server;
    const { page, faults, go } = await visit(browser, own, options);
    context.after(() => Promise.all([page.context().close(), own === server || own.stop()]));
    const within = (label) => page.getByRole("region", { name: label, exact: true });
    const see = (text, scope = page) => scope.getByText(text).first().waitFor();
    await body({ page, go, within, see, own });
    assert.deepEqual(faults, []);
  });
}

/** A kubeconfig for a user who has this one of Kubernetes's roles in `shop`, or no rights. */
function as(role) {
  if (role !== "nobody") kubectl(`-n shop create rolebinding ${role} --clusterrole ${role} --user ${role}`);
  const config = JSON.parse(kubectl("config view --minify --flatten -o json"));
  config.users[0].user.as = role;
  config.contexts[0].context.namespace = "shop";
  writeFileSync(join(root, role), JSON.stringify(config));
  return join(root, role);
}

async function act(page, label, outcome) {
  await page.locator("main").getByRole("button", { name: label, exact: true }).click();
  await page.getByRole("dialog").getByRole("button", { name: label }).click();
  await page.getByRole("dialog").getByText(outcome).waitFor();
  await page.getByRole("dialog").getByRole("button", { name: "Close" }).click();
}

before(async () => {
  const demo = spawnSync(FLOTILLA, ["demo", "--tour", "--dir", fleet], { encoding: "utf8" });
  assert.equal(demo.status, 0, demo.stderr);
  assert.equal(demo.stderr.split("The tour").length, 2, "each step is printed once");
  assert.match(demo.stdout, /flotilla ui/);
  [browser, server] = await Promise.all([launch(), serve(kubeconfig)]);
});

after(async () => {
  await Promise.all([browser?.close(), server?.stop()]);
  execFileSync(FLOTILLA, ["down", "--purge", "--dir", fleet], { stdio: "ignore" });
  rmSync(root, { recursive: true });
});

test("other users and other sites get nothing", async () => {
  const ask = (path, headers = {}) =>
    new Promise((resolve, reject) =>
      request(server.origin + path, { headers }, (answer) => resolve(answer.destroy()))
        .on("error", reject)
        .end(),
    );
  const signed = server.address.slice(server.origin.length);
  const first = await ask(signed);
  assert.match(first.headers["set-cookie"][0], /HttpOnly; SameSite=Strict/);
  assert.match(first.headers["content-security-policy"], /default-src 'none'/);
  const cookie = first.headers["set-cookie"][0].split(";")[0];
  const both = { cookie, "x-flotilla-token": new URL(server.address).searchParams.get("token") };
  for (const [path, headers, status] of [
    ["/", {}, 401],
    ["/?token=0", {}, 401],
    ["/assets/main.js", {}, 401],
    ["/api/live", { cookie }, 401],
    ["/api/live", both, 200],
    ["/api/live", { ...both, origin: "http://example.com" }, 403],
    [signed, { host: "example.com" }, 403],
  ]) {
    assert.equal((await ask(path, headers)).statusCode, status, `${path} ${Object.keys(headers)}`);
  }
  assert.match(spawnSync(FLOTILLA, ["ui", "--listen", "0.0.0.0:0"], { encoding: "utf8" }).stderr, /on loopback only/);
});

test("a log is passed on as it comes", async (context) => {
  // Simulated pods have no logs, so this stands in for the proxy to a member.
  let stream;
  const proxy = createServer((question, answer) => {
    if (!question.url.includes("/clusters/east/proxy/api/v1/namespaces/a/pods/b/log?follow=true"))
      return answer.writeHead(404).end();
    (stream = answer).write("first\n");
  }).listen(0, "127.0.0.1");
  await once(proxy, "listening");
  const own = await serve(kubeconfigFor(root, proxy.address().port));
  const { page } = await visit(browser, own);
  context.after(() => Promise.all([page.context().close(), own.stop(), proxy.close().closeAllConnections()]));
  await page.evaluate(async () => {
    const { follow } = await import("/assets/api.js");
    window.log = "";
    follow("/api/log?cluster=east&namespace=a&pod=b&container=c", undefined, (text) => (window.log += text));
  });
  await page.waitForFunction(() => window.log === "first\n");
  stream.write("second\n");
  await page.waitForFunction(() => window.log === "first\nsecond\n");
});

screen("the fleet has the worst first, and every view has an address", async ({ page, within, see }) => {
  await see("Drifted", within("Needs attention"));
  assert.equal(new URL(page.url()).search, "");
  const states = await within("Needs attention").locator(".badge").allTextContents();
  assert.deepEqual([states[0], states.at(-1)], ["Unscheduled", "Drifted"]);
  await see("shop/storefront", within("Rollouts under way"));
  await see("eu-west", within("Clusters"));
  assert.equal(await page.getByRole("meter").count(), 9);

  await page.getByRole("link", { name: "Deployment shop/recommender" }).press("Enter");
  await see("Next:");
  await page.reload();
  await see("no cluster fits", within("Why"));
  await page.goBack();
  await see("clusters ready");
});

screen("the matrix filters, and follows a change without losing focus or text", async ({ page, go, see }) => {
  await go("/applications");
  const row = (name) => page.getByRole("row").filter({ has: page.getByRole("link", { name, exact: true }) });
  await see("storefront:2.5.0", row("storefront"));
  await see("storefront:2.4.1", row("storefront"));
  await page.getByLabel("State").selectOption("drifted");
  await see("1 object");
  await see("Drifted", row("ledger"));
  await page.getByLabel("State").selectOption("");
  await page.getByLabel("Namespace").selectOption("shop");
  await page.getByLabel("Cluster").selectOption("member2");
  await page.getByLabel("Kind").selectOption("Secret");
  await row("sessions").waitFor();

  await go("/applications");
  await page.getByLabel("Search").pressSequentially("car");
  await see("1 object");
  kubectl("-n shop scale deployment cart --replicas 3");
  await see("3/3", row("cart"));
  await page.keyboard.type("t");
  await page.waitForURL(/q=cart$/);
  await page.keyboard.type("x");
  await see("Nothing matches");
});

screen("an object shows its path, its overrides, its pods and no Secret", async ({ page, go, within, see }) => {
  const bodies = [];
  await page.route(/\/api\/(object|activity)/, async (route) => {
    const response = await route.fetch();
    bodies.push(await response.text());
    await route.fulfill({ response });
  });
  await go(STOREFRONT);
  await see("PropagationPolicy shop/storefront", within("Path"));
  await see("changed by OverridePolicy mirror", within("Manifests"));
  await see("mirror.example.com/storefront", within("Manifests").locator(".added"));
  await see("ScalingReplicaSet", within("Events"));

  // A simulated pod has no log, which the member says.
  await within("Pods").getByRole("link", { name: "app" }).first().click();
  await see("The log cannot be read: cluster member", within("Log"));
  await page.route(/\/api\/log/, (route) => route.fulfill({ body: `first\n${HOSTILE}\n` }));
  await page.getByRole("button", { name: "Read again" }).click();
  await see(HOSTILE, page.getByRole("log"));

  await within("Dependencies").getByRole("link", { name: "Secret shop/sessions" }).click();
  await page.locator("pre", { hasText: "***" }).first().waitFor({ state: "attached" });
  await page.unrouteAll({ behavior: "wait" });
  assert.doesNotMatch(bodies.join(), /only-for-the-tour|b25seS1mb3ItdGhlLXRvdXI/);
});

screen("a hostile name stays text", async ({ page, go, within, see }) => {
  const metadata = { name: HOSTILE, namespace: "payments" };
  kubectl("create -f -", JSON.stringify({ apiVersion: "rbac.authorization.k8s.io/v1", kind: "Role", metadata }));
  await go("/applications?kind=Role");
  await page.getByRole("link", { name: HOSTILE }).click();
  await see(HOSTILE, page.getByRole("heading"));
  await see("member1", within("Path"));
  assert.equal(await page.locator("main img").count(), 0);
});

screen("policies say what they hold, or that they match nothing", async ({ page, within, see }) => {
  await page.getByRole("link", { name: "Policies" }).click();
  await see("there is no CronJob", within("Match nothing"));
  await page
    .getByRole("row", { name: /backends/ })
    .getByRole("link", { name: "2 objects" })
    .click();
  await see("What PropagationPolicy shop/backends holds");
  await page.getByRole("link", { name: "search", exact: true }).waitFor();
});

screen("a plan is made from pasted text or a dropped file, and writes nothing", async ({ page, go, within, see }) => {
  await go("/plan?namespace=shop");
  await page.getByLabel("YAML").fill("kind: [");
  await page.getByRole("button", { name: "Show the plan" }).click();
  await within("Result").getByRole("alert").waitFor();

  const policy = JSON.parse(kubectl("-n shop get propagationpolicy backends -o json"));
  policy.spec.placement.clusterAffinity.clusterNames = ["member1", "member2"];
  const text = JSON.stringify({
    apiVersion: policy.apiVersion,
    kind: policy.kind,
    metadata: { name: "backends" },
    spec: policy.spec,
  });
  const dataTransfer = await page.evaluateHandle(
    (bytes) => {
      const transfer = new DataTransfer();
      transfer.items.add(new File([new Uint8Array(bytes)], "policy.yaml"));
      return transfer;
    },
    [...Buffer.from(`\ufeff${text}\r\n`, "utf16le")],
  );
  await page.getByLabel("YAML").dispatchEvent("drop", { dataTransfer });
  await see("Create: 2", within("Result"));
  await see("Delete: 2", within("Result"));
  assert.doesNotMatch(kubectl("-n shop get propagationpolicy backends -o jsonpath={.spec}"), /member2/);
});

screen(
  "at a phone's width nothing but the matrix scrolls sideways",
  async ({ page, go }) => {
    for (const path of ["/", "/applications", STOREFRONT, "/cluster?name=member1", ROLLOUT, "/policies", "/plan"]) {
      await go(path);
      await page.getByRole("heading", { level: 1 }).waitFor();
      await page.getByText("Loading…").first().waitFor({ state: "detached" });
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 375, path);
    }
  },
  { viewport: { width: 375, height: 700 }, colorScheme: "dark" },
);

screen(
  "--read-only has no action, and refuses one",
  async ({ page, go, see }) => {
    for (const [path, text] of [
      [ROLLOUT, "needs an approval"],
      ["/cluster?name=member1", "node-1"],
    ]) {
      await go(path);
      await see(text);
      assert.equal(await page.locator("main button").count(), 0);
    }
    const refusal = await page.evaluate(async () => {
      const { post } = await import("/assets/api.js");
      return post("/api/cluster", { cluster: "member1", action: "Cordon" }).catch((error) => error.status);
    });
    assert.equal(refusal, 403);
  },
  { flags: ["--read-only"] },
);

screen(
  "a user of one namespace gets a page for it",
  async ({ page, go, within, see }) => {
    await see("Namespace shop");
    await go("/applications");
    await see("storefront:2.5.0");
    assert.equal(await page.getByText("ledger").count(), 0);
    await go(STOREFRONT);
    await see("mirror.example.com/storefront", within("Manifests"));
    await see("Running", within("Pods"));
    await go("/object?group=apps&kind=Deployment&namespace=payments&name=ledger");
    await see("Your rights do not reach this");
    await go(ROLLOUT);
    await see("storefront:2.5.0", within("Changes"));
    await act(page, "Approve", "forbidden");
  },
  { user: "view" },
);

screen("a user without rights is told what to do", ({ see }) => see("Ask an administrator"), { user: "nobody" });

screen("a rollout is paused, resumed, approved, rolled back and retried", async ({ page, go, within, see }) => {
  const phase = (word) => see(word, page.getByRole("heading", { level: 1 }));
  await go("/rollouts");
  await page.getByRole("link", { name: "shop/storefront" }).click();
  await see("needs an approval", within("Stages"));
  await see("storefront:2.5.0", within("Changes").locator(".added"));
  await page.getByRole("button", { name: "Approve" }).click();
  await page.getByRole("button", { name: "Cancel" }).click();
  assert.equal(kubectl("-n shop get rolloutactions -o name"), "");

  for (const [label, outcome] of [
    ["Pause", "Paused"],
    ["Resume", "Waiting"],
    ["Roll back", "Rolled back"],
    ["Retry", "Waiting"],
    ["Approve", "Complete"],
  ]) {
    await act(page, label, "Done");
    await phase(outcome);
  }
  await see("production: ", within("History"));
  assert.match(kubectl("--context member2 -n shop get deployment storefront -o json"), /storefront:2.5.0/);
});

screen("a cluster is cordoned, drained after a preview, and uncordoned", async ({ page, go, within, see }) => {
  await go("/cluster?name=member3");
  await see("Ready", within("Conditions"));
  await see("node-1", within("Nodes"));
  await see("Deployment shop/search", within("What runs here"));
  await act(page, "Cordon", "member3 is cordoned");
  await see("Cordoned", page.getByRole("heading", { level: 1 }));

  await page.getByRole("button", { name: "Drain" }).click();
  await see("Deployment shop/storefront", page.getByRole("dialog"));
  await page.keyboard.press("Escape");
  assert.doesNotMatch(kubectl("get cluster member3 -o jsonpath={.spec.taints}"), /draining/);
  await act(page, "Drain", "member3 is being drained");
  await within("What runs here").getByText("Deployment shop/search").waitFor({ state: "detached" });
  await act(page, "Uncordon", "member3 is uncordoned");
  assert.equal(kubectl("get cluster member3 -o jsonpath={.spec.taints}"), "");
});

screen(
  "a lost connection is said, and mends by itself",
  async ({ page, see, own }) => {
    await see("clusters ready");
    own.child.kill("SIGSTOP");
    await see("The connection to flotilla ui is lost").finally(() => own.child.kill("SIGCONT"));
    await page.getByRole("alert").waitFor({ state: "detached" });

    process.kill(Number(readFileSync(join(fleet, "kube-apiserver.pid"), "utf8").split(/\s/)[0]), "SIGKILL");
    await see("This is out of date");
    execFileSync(FLOTILLA, ["up", "--dir", fleet], { stdio: "ignore" });
    await page.getByText("This is out of date").waitFor({ state: "detached" });
  },
  { flags: [] },
);

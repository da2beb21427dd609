// `flotilla ui` and a browser to look at it with. FLOTILLA names the binary, and CHROMIUM the browser.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

export const FLOTILLA = process.env.FLOTILLA ?? "flotilla";
/** Only a failing test waits this long. */
const PATIENCE_MS = 90_000;

export function launch() {
  const executablePath =
    process.env.CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

/** Writes a kubeconfig for a port of this machine into `folder`, and gives its path. */
export function kubeconfigFor(folder, port) {
  const clusters = [{ name: "a", cluster: { server: `http://127.0.0.1:${port}` } }];
  const config = { clusters, contexts: [{ name: "a", context: { cluster: "a" } }], "current-context": "a" };
  writeFileSync(join(folder, `${port}.kubeconfig`), JSON.stringify(config));
  return join(folder, `${port}.kubeconfig`);
}

/** Starts the server, and gives the address that it prints. */
export async function serve(kubeconfig, ...flags) {
  const child = spawn(FLOTILLA, ["ui", "--no-open", "--kubeconfig", kubeconfig, ...flags], {
    stdio: ["ignore", "pipe", "ignore"],
  });
  const exit = once(child, "exit");
  const failure = exit.then(([code]) => Promise.reject(new Error(`flotilla ui exited with ${code}`)));
  const [address] = await Promise.race([once(createInterface(child.stdout), "line"), failure]);
  return { address, origin: new URL(address).origin, child, stop: () => (child.kill(), exit) };
}

/** A page of its own, signed in. `faults` gathers what its scripts throw, and what its policy has had to block. */
export async function visit(browser, server, options = {}) {
  const page = await (await browser.newContext({ viewport: { width: 1280, height: 800 }, ...options })).newPage();
  const faults = [];
  page.setDefaultTimeout(PATIENCE_MS);
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("dialog", (dialog) => faults.push(`a script has opened a dialog: ${dialog.message()}`));
  page.on(
    "console",
    (message) => /Content Security Policy|Trusted/.test(message.text()) && faults.push(message.text()),
  );
  page.on(
    "request",
    (request) => request.url().startsWith(server.origin) || faults.push(`a request to ${request.url()}`),
  );
  await page.goto(server.address);
  return { page, faults, go: (path) => page.goto(server.origin + path) };
}

// Buttons that change something. Each asks first, and none is there with --read-only.

import { describe, post } from "./api.js";
import { h, morph } from "./dom.js";
import { callout, fault } from "./parts.js";
import { store } from "./store.js";

/**
 * @typedef {object} Action
 * @property {string} label
 * @property {string} question
 * @property {() => Child | Promise<Child>} preview what it will do
 * @property {string} path
 * @property {object} request as things stood when the user asked, so that nothing newer is acted on unseen
 * @property {"primary" | "danger"} [style]
 */

/** @type {(action: Action) => Child} */
export function actionButton(action) {
  const attributes = { key: action.label, type: "button", onclick: () => confirm(action) };
  return !store.session?.readOnly && h(`button.${action.style ?? ""}`, attributes, action.label);
}

/** @param {Action} action */
async function confirm({ label, question, preview, path, request, style }) {
  const dialog = /** @type {HTMLDialogElement} */ (h("dialog", { "aria-label": question }, h("div")));
  const show = (/** @type {Child} */ content, /** @type {"asking" | "busy" | "over"} */ step) => {
    const close = h("button", { key: "close", onclick: () => dialog.close() }, step === "over" ? "Close" : "Cancel");
    const go =
      step !== "over" &&
      h(`button.${style ?? "primary"}`, { key: "go", disabled: step === "busy", onclick: send }, label);
    morph(dialog.children[0], h("div", h("h2", question), h("div.body", content), h("div.actions", close, go)));
  };
  const send = async () => {
    show(h("p", "Waiting for the control plane…"), "busy");
    const answer = /** @type {Promise<string>} */ (post(path, request));
    show(
      await answer.then(
        (message) => callout("ok", message),
        (error) => fault(describe(error)),
      ),
      "over",
    );
    dialog.querySelector("button")?.focus();
  };
  show(h("p", "Working out what this would do…"), "busy");
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  try {
    show(await preview(), "asking");
  } catch (error) {
    show(fault(describe(error)), "over");
  }
}

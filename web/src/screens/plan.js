// What applying some YAML would do. The text is kept in memory only, since it may hold Secrets.

import { address, describe, post } from "../api.js";
import { h } from "../dom.js";
import { showForecast } from "../forecast.js";
import { callout, empty, header, loaded, section } from "../parts.js";
import { adjust, parameter } from "../routes.js";
import { redraw, store } from "../store.js";

/** As the server has it. */
const LIMIT_MIB = 8;

let text = "";
/** @type {(Resource<Forecast> & {basis: string}) | null} */
let result = null;

const basis = () => `${parameter("namespace")}\n${text}`;

/** @param {string} error */
function refuse(error) {
  result = { basis: basis(), error };
  redraw();
}

async function ask() {
  if (new Blob([text]).size > LIMIT_MIB << 20)
    return refuse(`A plan takes ${LIMIT_MIB} MiB at most. Run flotilla plan for more.`);
  const asked = (result = { basis: basis() });
  redraw();
  const answer = post(address("/api/plan", { namespace: parameter("namespace") }), text);
  Object.assign(
    asked,
    await answer.then(
      (data) => ({ data }),
      (error) => ({ error: describe(error) }),
    ),
  );
  redraw();
}

/** A FileReader, unlike `File.text`, goes by a byte order mark. @type {(file: File) => Promise<string>} */
function read(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result));
    reader.onerror = () => reject(reader.error);
    reader.readAsText(file);
  });
}

/** @param {FileList | null | undefined} given */
async function take(given) {
  const files = [...(given ?? [])];
  if (files.reduce((sum, file) => sum + file.size, 0) > LIMIT_MIB << 20)
    return refuse(`The files may have ${LIMIT_MIB} MiB in all. Run flotilla plan for more.`);
  const texts = await Promise.all(files.map(read)).catch(() =>
    refuse("That cannot be read. Choose files, not a folder."),
  );
  if (!texts?.length) return;
  text = texts.join("\n---\n");
  await ask();
}

/** @returns {Child} */
export function plan() {
  const input = (/** @type {Event} */ event) => /** @type {HTMLInputElement} */ (event.target);
  const editor = h("textarea", {
    "aria-label": "YAML",
    placeholder: "Paste objects and policies here, or drop files.",
    spellcheck: "false",
    value: text,
    oninput: (/** @type {Event} */ event) => {
      text = input(event).value;
      redraw();
    },
    ondragover: (/** @type {DragEvent} */ event) => event.preventDefault(),
    ondrop: (/** @type {DragEvent} */ event) => {
      if (event.dataTransfer?.files.length) event.preventDefault();
      take(event.dataTransfer?.files);
    },
  });
  const onchange = (/** @type {Event} */ event) => take(input(event).files).then(() => (input(event).value = ""));
  const oninput = (/** @type {Event} */ event) => adjust({ namespace: input(event).value });
  return [
    header("Plan", "See what applying YAML would do on each cluster. Nothing is written."),
    editor,
    h(
      "div.filters",
      h("button.primary", { onclick: ask, disabled: !text.trim() }, "Show the plan"),
      h("label.button", "Choose files", h("input.unseen", { type: "file", multiple: true, onchange })),
      h(
        "label.muted",
        "Namespace ",
        h("input", { placeholder: store.session?.usualNamespace, value: parameter("namespace"), oninput }),
      ),
    ),
    result
      ? section(
          "Result",
          result.basis !== basis() && callout("note", "The text has changed since this plan was made."),
          loaded(result, (forecast) => showForecast(forecast, true)),
        )
      : empty("The plan lists what would be created, changed, moved and deleted."),
  ];
}

// Building elements, and bringing the page up to date with them. Text is only ever set as text.

const HANDLERS = /** @type {const} */ (["onclick", "oninput", "onchange", "onscroll", "ondrop", "ondragover"]);

/**
 * @param {string} spec a tag and its classes, as in `div.card.wide`
 * @param {Record<string, unknown> | Child} [first] the attributes, or the first child
 * @param {Child[]} children
 * @returns {HTMLElement}
 */
export function h(spec, first, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  if (first?.constructor === Object) {
    Object.entries(first).forEach(([name, value]) => set(element, name, value));
  } else {
    children.unshift(/** @type {Child} */ (first));
  }
  append(element, children);
  return element;
}

/** @type {(element: HTMLElement, name: string, value: unknown) => void} */
function set(element, name, value) {
  if (name.startsWith("on") || name === "value") {
    Object.assign(element, { [name]: value });
  } else if (name === "style") {
    // The content security policy refuses the attribute, and allows this.
    element.style.cssText = String(value);
  } else if (value !== false && value !== null && value !== undefined) {
    element.setAttribute(name === "key" ? "data-key" : name, value === true ? "" : String(value));
  }
}

/** @type {(element: Element, child: Child) => void} */
function append(element, child) {
  if (Array.isArray(child)) {
    child.forEach((each) => append(element, each));
  } else if (child || child === 0) {
    element.append(typeof child === "number" ? String(child) : child);
  }
}

/**
 * Makes `shown` like `wanted`. Elements that stay keep their focus, their scroll position and what was typed in them.
 * @param {Node} shown
 * @param {Node} wanted
 */
export function morph(shown, wanted) {
  if (!(shown instanceof Element && wanted instanceof Element)) {
    if (shown.nodeValue !== wanted.nodeValue) shown.nodeValue = wanted.nodeValue;
    return;
  }
  copyAttributes(shown, wanted);
  const [old, fresh] = [byKey(shown), byKey(wanted)];
  old.forEach((node, key) => fresh.has(key) || node.remove());
  let next = shown.firstChild;
  for (const [key, node] of fresh) {
    const kept = old.get(key);
    if (kept) morph(kept, node);
    if (kept && kept === next) next = kept.nextSibling;
    else shown.insertBefore(kept ?? node, next);
  }
  const isField = shown instanceof HTMLInputElement || shown instanceof HTMLTextAreaElement;
  if (isField && "value" in wanted && shown.value !== wanted.value) shown.value = String(wanted.value);
}

/** @type {(shown: Element, wanted: Element) => void} */
function copyAttributes(shown, wanted) {
  // Whether a `details` is open is up to the user.
  const isOurs = (/** @type {string} */ name) => name !== "open" && name !== "style";
  for (const name of new Set([...shown.getAttributeNames(), ...wanted.getAttributeNames()].filter(isOurs))) {
    const value = wanted.getAttribute(name);
    if (value === null) shown.removeAttribute(name);
    else if (value !== shown.getAttribute(name)) shown.setAttribute(name, value);
  }
  if (shown instanceof HTMLElement && wanted instanceof HTMLElement) {
    if (shown.style.cssText !== wanted.style.cssText) shown.style.cssText = wanted.style.cssText;
    HANDLERS.forEach((name) => Object.assign(shown, { [name]: wanted[name] }));
  }
  if (shown instanceof HTMLOptionElement && shown.selected !== shown.defaultSelected) {
    shown.selected = shown.defaultSelected;
  }
}

/**
 * Children without a key are told apart by their tag, their first class, and their order among those alike.
 * @param {Element} parent
 * @returns {Map<string, ChildNode>}
 */
function byKey(parent) {
  const children = new Map();
  const counts = new Map();
  for (const node of parent.childNodes) {
    const own = node instanceof Element ? (node.getAttribute("data-key") ?? node.classList[0]) : "";
    const kind = `${node.nodeName} ${own}`;
    counts.set(kind, (counts.get(kind) ?? 0) + 1);
    children.set(`${kind} ${counts.get(kind)}`, node);
  }
  return children;
}

/**
 * @param {string} path an outline, in a square of 16
 * @returns {SVGElement}
 */
export function icon(path) {
  const [svg, line] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", "0 0 16 16");
  svg.setAttribute("aria-hidden", "true");
  line.setAttribute("d", path);
  svg.append(line);
  return svg;
}

// Makes and updates elements.
//
// A module draws by making new elements with `h`, and `setChildren` then changes only what differs
// in the page. Text only ever becomes a text node, so nothing that a user wrote is read as markup.

/**
 * A falsy child or attribute is left out, so `condition && h(...)` works.
 * @typedef {Node | string | false | null | undefined} Child
 * @typedef {Record<string, string | number | false | null | undefined>} Attributes
 */

/** @param {string} id */
export function byId(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`the page has no #${id}`);
  return element;
}

/** @param {HTMLElement} element @param {string} name @param {string} value */
function setAttribute(element, name, value) {
  // The page's security policy forbids the style attribute, but not the style object.
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
}

/** @param {Child[]} children */
function toNodes(children) {
  const nodes = [];
  for (const child of children) {
    if (child) nodes.push(typeof child === "string" ? new Text(child) : child);
  }
  return nodes;
}

/**
 * Makes an element, as in hyperscript: `h("a", { href }, "text")`.
 * @param {string} tag @param {Attributes} attributes @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    const isLeftOut = value === false || value === null || value === undefined;
    if (!isLeftOut) setAttribute(element, name, String(value));
  }
  element.append(...toNodes(children));
  return element;
}

/**
 * Makes `current` like `wanted` in place, so that focus, scrolling and selected text survive.
 * @param {Node} current @param {Node} wanted
 */
export function patch(current, wanted) {
  if (current.nodeName !== wanted.nodeName) {
    current.parentNode?.replaceChild(wanted, current);
  } else if (current instanceof HTMLElement && wanted instanceof HTMLElement) {
    patchAttributes(current, wanted);
    setChildren(current, [...wanted.childNodes]);
  } else if (current.nodeValue !== wanted.nodeValue) {
    current.nodeValue = wanted.nodeValue;
  }
}

/** @param {HTMLElement} current @param {HTMLElement} wanted */
function patchAttributes(current, wanted) {
  for (const name of current.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) current.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (current.getAttribute(name) !== value) setAttribute(current, name, value);
  }
}

/**
 * Gives `parent` these children, by patching those that it has.
 * @param {Element} parent @param {Child[]} children
 */
export function setChildren(parent, children) {
  const current = [...parent.childNodes];
  const wanted = toNodes(children);
  for (const [index, child] of wanted.entries()) {
    if (index < current.length) patch(current[index], child);
    else parent.append(child);
  }
  for (const surplus of current.slice(wanted.length)) surplus.remove();
}

/**
 * Shows a message, or hides the element if the message is empty.
 * @param {HTMLElement} element @param {string} message
 */
export function setMessage(element, message) {
  setChildren(element, [message]);
  element.hidden = !message;
}

/**
 * Calls `handler` with the `data-NAME` of whatever is clicked inside `parent`.
 * @param {Element} parent @param {string} name @param {(value: string) => void} handler
 */
export function onClick(parent, name, handler) {
  parent.addEventListener("click", ({ target }) => {
    if (!(target instanceof Element)) return;
    const value = target.closest(`[data-${name}]`)?.getAttribute(`data-${name}`);
    if (typeof value === "string") handler(value);
  });
}

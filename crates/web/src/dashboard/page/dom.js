// Makes and updates elements. Text only ever becomes a text node, so nothing that a user wrote is read as markup.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | false | null | undefined>} Attributes */

/** @param {string} id */
export function byId(id) {
  const found = document.getElementById(id);
  if (!found) throw new Error(`the page has no #${id}`);
  return found;
}

/** @param {HTMLElement} element @param {string} name @param {string} value */
function set(element, name, value) {
  // The page's policy forbids the style attribute, but not the style object.
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
}

/** @param {Child[]} children */
const nodesOf = (children) =>
  children.flatMap((child) => (child ? [typeof child === "string" ? new Text(child) : child] : []));

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value !== null && value !== undefined) set(element, name, String(value));
  }
  element.append(...nodesOf(children));
  return element;
}

/**
 * Makes `old` like `wanted` in place, so that focus, scrolling and selected text survive.
 * @param {Node} old @param {Node} wanted
 */
export function morph(old, wanted) {
  if (old.nodeName !== wanted.nodeName) {
    old.parentNode?.replaceChild(wanted, old);
  } else if (old instanceof HTMLElement && wanted instanceof HTMLElement) {
    for (const name of old.getAttributeNames()) if (!wanted.hasAttribute(name)) old.removeAttribute(name);
    for (const { name, value } of wanted.attributes) if (old.getAttribute(name) !== value) set(old, name, value);
    fill(old, [...wanted.childNodes]);
  } else if (old.nodeValue !== wanted.nodeValue) {
    old.nodeValue = wanted.nodeValue;
  }
}

/** @param {Element} parent @param {Child[]} children */
export function fill(parent, children) {
  const [old, wanted] = [[...parent.childNodes], nodesOf(children)];
  wanted.forEach((child, place) => (old[place] ? morph(old[place], child) : parent.append(child)));
  old.slice(wanted.length).forEach((child) => child.remove());
}

/**
 * Shows a message, or hides the element if there is none.
 * @param {HTMLElement} element @param {string} message
 */
export function say(element, message) {
  fill(element, [message]);
  element.hidden = !message;
}

/**
 * Calls back with `data-NAME` of whatever is clicked inside.
 * @param {Element} parent @param {string} name @param {(value: string) => void} act
 */
export function onClick(parent, name, act) {
  parent.addEventListener("click", ({ target }) => {
    const value = target instanceof Element ? target.closest(`[data-${name}]`)?.getAttribute(`data-${name}`) : null;
    if (typeof value === "string") act(value);
  });
}

/**
 * However often the result is called, `draw` runs once, before the next frame.
 * @param {() => void} draw
 */
export function eachFrame(draw) {
  let isDue = false;
  return () => {
    if (isDue) return;
    isDue = true;
    requestAnimationFrame(() => {
      isDue = false;
      draw();
    });
  };
}

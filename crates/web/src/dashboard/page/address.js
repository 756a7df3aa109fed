// What is being looked at. It lives in the address, so that Back and reloading work.

/** @typedef {{ view: string, job: string, search: string }} Place */

const fragment = () => new URLSearchParams(location.hash.slice(1));

/** @returns {Place} */
function read() {
  const given = fragment();
  return { view: given.get("view") ?? "jobs", job: given.get("job") ?? "", search: given.get("search") ?? "" };
}

export let place = read();

/** @type {(() => void)[]} */
const listeners = [];

/** @param {() => void} listener */
export const onMove = (listener) => listeners.push(listener);

/** @param {Partial<Place>} change */
export function link(change) {
  return `#${new URLSearchParams(Object.entries({ ...place, ...change }).filter(([, value]) => value))}`;
}

function moved() {
  place = read();
  for (const listener of listeners) listener();
}

/** @param {Partial<Place>} change @param {"pushState" | "replaceState"} how */
export function go(change, how = "pushState") {
  history[how](null, "", link(change));
  moved();
}

// The token leaves the address at once, so that it is not copied along with it. It stays with this tab.
function takeToken() {
  const token = fragment().get("token");
  if (!token) return false;
  sessionStorage.setItem("token", token);
  history.replaceState(null, "", link({}));
  return true;
}

takeToken();
addEventListener("hashchange", () => (takeToken() ? location.reload() : moved()));

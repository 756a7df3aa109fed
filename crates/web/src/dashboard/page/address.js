// What the user is looking at: a view, an open job and a search. It is kept in the URL's fragment,
// so that Back and reloading work.

/** @typedef {{ view: string, job: string, search: string }} Address */

function fragment() {
  return new URLSearchParams(location.hash.slice(1));
}

/** @returns {Address} */
function readAddress() {
  const parameters = fragment();
  return {
    view: parameters.get("view") ?? "jobs",
    job: parameters.get("job") ?? "",
    search: parameters.get("search") ?? "",
  };
}

export let address = readAddress();

/** @type {(() => void)[]} */
const listeners = [];

/** @param {() => void} listener */
export function onNavigate(listener) {
  listeners.push(listener);
}

/**
 * The URL of the present address with that change.
 * @param {Partial<Address>} change
 */
export function hrefWith(change) {
  const parameters = Object.entries({ ...address, ...change }).filter(([, value]) => value);
  return `#${new URLSearchParams(parameters)}`;
}

function notifyListeners() {
  address = readAddress();
  for (const listener of listeners) listener();
}

/** @param {Partial<Address>} change */
export function navigate(change) {
  history.pushState(null, "", hrefWith(change));
  notifyListeners();
}

/**
 * Like `navigate`, but it adds no entry for Back to return to.
 * @param {Partial<Address>} change
 */
export function replaceAddress(change) {
  history.replaceState(null, "", hrefWith(change));
  notifyListeners();
}

/**
 * Moves a token from the URL into this tab's storage, so that it is not copied along with the URL.
 * Returns whether there was one.
 */
function storeToken() {
  const token = fragment().get("token");
  if (!token) return false;
  sessionStorage.setItem("token", token);
  history.replaceState(null, "", hrefWith({}));
  return true;
}

storeToken();
addEventListener("hashchange", () => {
  if (storeToken()) location.reload();
  else notifyListeners();
});

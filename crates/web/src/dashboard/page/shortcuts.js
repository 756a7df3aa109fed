// Keyboard shortcuts, and the list of them.

import { byId, fill, h } from "./dom.js";
import { go, place } from "./address.js";
import { moveBy, toggleMine } from "./queue.js";
import { zoom } from "./timeline.js";
import { VIEWS } from "./views.js";

const help = /** @type {HTMLDialogElement} */ (byId("keys"));

/**
 * Does nothing unless the button is there to be pressed.
 * @param {string} id
 */
const press = (id) => byId(id).checkVisibility() && byId(id).click();

function startSearch() {
  if (place.view !== "nodes") go({ view: "jobs" }, "replaceState");
  byId(place.view === "nodes" ? "node-search" : "search").focus();
}

/**
 * Each is given the place of the key among its own.
 * @type {[keys: string[], meaning: string, act: (which: number) => unknown][]}
 */
const SHORTCUTS = [
  [["1", "2", "3", "4"], "Jobs, nodes, fair share, health", (which) => go({ view: VIEWS[which] })],
  [["/"], "Search", startSearch],
  [["j", "k"], "Next and previous job, as ↓ and ↑; Enter opens it", (which) => moveBy(which ? -1 : 1)],
  [["m"], "Only my jobs", toggleMine],
  [["h", "r", "c"], "Hold, release or cancel the open job", (which) => press(["hold", "release", "cancel"][which])],
  [["+", "-"], "Zoom the timeline", (which) => zoom(which ? 1 : -1)],
  [["t"], "Light or dark", () => press("theme")],
  [
    ["Escape"],
    "Close the job, or clear the search",
    () => go(place.job ? { job: "" } : { search: "" }, "replaceState"),
  ],
  [["?"], "This list", () => help.showModal()],
];

const listing = SHORTCUTS.flatMap(([keys, meaning]) => [
  h("dt", {}, ...keys.flatMap((key) => [h("kbd", {}, key), " "])),
  h("dd", {}, meaning),
]);
fill(byId("key-list"), listing);
byId("show-keys").addEventListener("click", () => help.showModal());

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  if (event.target instanceof HTMLInputElement) {
    if (event.key === "Escape" && !event.target.value) event.target.blur();
    return;
  }
  const shortcut = SHORTCUTS.find(([keys]) => keys.includes(event.key));
  if (!shortcut) return;
  event.preventDefault();
  shortcut[2](shortcut[0].indexOf(event.key));
});

// Keyboard shortcuts, and the dialog that lists them.

import { address, navigate, replaceAddress } from "./address.js";
import { byId, h, setChildren } from "./dom.js";
import { moveCursor, toggleOnlyMine } from "./queue.js";
import { zoomBy } from "./timeline.js";
import { VIEWS } from "./views.js";

const helpDialog = /** @type {HTMLDialogElement} */ (byId("keys"));

/**
 * Each is a line of the help, with the action of each of its keys.
 * @type {{ help: string, actions: Record<string, () => void> }[]}
 */
const SHORTCUTS = [
  {
    help: "Jobs, nodes, fair share, health",
    actions: { 1: showView(0), 2: showView(1), 3: showView(2), 4: showView(3) },
  },
  { help: "Search", actions: { "/": focusSearch } },
  {
    help: "Next and previous job, as ↓ and ↑; Enter opens it",
    actions: { j: () => moveCursor(1), k: () => moveCursor(-1) },
  },
  { help: "Only my jobs", actions: { m: toggleOnlyMine } },
  {
    help: "Hold, release or cancel the open job",
    actions: { h: press("hold"), r: press("release"), c: press("cancel") },
  },
  { help: "Zoom the timeline", actions: { "+": () => zoomBy(-1), "-": () => zoomBy(1) } },
  { help: "Light or dark", actions: { t: press("theme") } },
  { help: "Close the job, or clear the search", actions: { Escape: closeJobOrClearSearch } },
  { help: "This list", actions: { "?": showHelp } },
];

/** @param {number} index */
function showView(index) {
  return () => navigate({ view: VIEWS[index] });
}

/**
 * An action that presses a button, if that is visible.
 * @param {string} id
 */
function press(id) {
  return () => {
    const button = byId(id);
    if (button.checkVisibility()) button.click();
  };
}

function focusSearch() {
  if (address.view === "nodes") {
    byId("node-search").focus();
    return;
  }
  replaceAddress({ view: "jobs" });
  byId("search").focus();
}

function closeJobOrClearSearch() {
  replaceAddress(address.job ? { job: "" } : { search: "" });
}

function showHelp() {
  helpDialog.showModal();
}

function helpEntries() {
  const entries = [];
  for (const { help, actions } of SHORTCUTS) {
    const keys = Object.keys(actions).flatMap((key) => [h("kbd", {}, key), " "]);
    entries.push(h("dt", {}, ...keys), h("dd", {}, help));
  }
  return entries;
}

/** @param {KeyboardEvent} event */
function onKeyDown(event) {
  const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
  if (hasModifier || document.querySelector("dialog[open]")) return;
  if (event.target instanceof HTMLInputElement) {
    if (event.key === "Escape" && !event.target.value) event.target.blur();
    return;
  }
  const shortcut = SHORTCUTS.find(({ actions }) => Object.hasOwn(actions, event.key));
  if (!shortcut) return;
  event.preventDefault();
  shortcut.actions[event.key]();
}

setChildren(byId("key-list"), helpEntries());
byId("show-keys").addEventListener("click", showHelp);
addEventListener("keydown", onKeyDown);

// Shows the view that the address names, and polls it if it has no feed of its own.

import { address, hrefWith, onNavigate } from "./address.js";
import { byId, h, setChildren } from "./dom.js";
import { fetchHealthView } from "./health.js";
import { messageOf } from "./server.js";
import { fetchSharesView } from "./shares.js";
import { poll } from "./timers.js";

/** Each is also the id of its element. */
export const VIEWS = ["jobs", "nodes", "shares", "health"];
const POLLED_VIEWS = new Map([
  ["shares", fetchSharesView],
  ["health", fetchHealthView],
]);
const POLL_INTERVAL_MS = 5000;

const refresh = poll(POLL_INTERVAL_MS, async () => {
  const { view } = address;
  const fetchView = POLLED_VIEWS.get(view);
  if (!fetchView) return;
  let content;
  try {
    content = await fetchView();
  } catch (error) {
    content = [h("p", { class: "card empty" }, messageOf(error))];
  }
  setChildren(byId(view), content);
});

function showCurrentView() {
  for (const view of VIEWS) {
    const isCurrent = view === address.view;
    byId(view).hidden = !isCurrent;
    const tab = document.querySelector(`nav [data-view=${view}]`);
    if (!tab) continue;
    tab.setAttribute("href", hrefWith({ view }));
    tab.ariaCurrent = isCurrent ? "page" : null;
  }
  refresh();
}

onNavigate(showCurrentView);
showCurrentView();

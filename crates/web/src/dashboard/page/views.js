// Shows the view that the address names. Those that are only read are fetched while they are in sight.

import { byId, fill, h } from "./dom.js";
import { healthView } from "./health.js";
import { link, onMove, place } from "./address.js";
import { causeOf, repeat } from "./server.js";
import { sharesView } from "./shares.js";

export const VIEWS = ["jobs", "nodes", "shares", "health"];
const FETCHED = new Map([
  ["shares", sharesView],
  ["health", healthView],
]);

const refresh = repeat(5000, async () => {
  const { view } = place;
  const content = FETCHED.get(view)?.().catch((error) => [h("p", { class: "card empty" }, causeOf(error))]);
  if (content) fill(byId(view), await content);
});

function show() {
  for (const view of VIEWS) {
    byId(view).hidden = view !== place.view;
    const tab = document.querySelector(`nav [data-view=${view}]`);
    tab?.setAttribute("href", link({ view }));
    if (tab) tab.ariaCurrent = view === place.view ? "page" : null;
  }
  refresh();
}

onMove(show);
show();

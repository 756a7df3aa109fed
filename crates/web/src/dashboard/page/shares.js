// The Fair share view: the tree of accounts, with each one's share, its use, and the factor that
// follows from those.

import { cluster } from "./cluster-feed.js";
import { h } from "./dom.js";
import { HOUR, formatNumber } from "./format.js";
import { getJson } from "./server.js";
import { faint, meter, numberCell, table } from "./widgets.js";

/** @import { Share } from "./types.js" */

const TITLES = ["Account or user", "Share", "Use", ">Billed hours", "Factor"];
const NOTE =
  "Less use than share gives a higher factor. Both are worked out each PriorityCalcPeriod.";
const CELL_PADDING_PIXELS = 12;
const INDENT_PIXELS = 18;

/** @param {number} fraction @param {string} text @param {string} tone */
function gaugeCell(fraction, text, tone) {
  const number = h("span", { class: "number" }, text);
  return h("td", {}, h("div", { class: "gauge" }, meter(fraction, 1, tone), number));
}

/** @param {number} fraction @param {string} tone */
function percentCell(fraction, tone) {
  return gaugeCell(fraction, `${(100 * fraction).toFixed(1)}%`, tone);
}

/** @param {Share} share */
function nameCell({ account, user, partition, depth }) {
  const padding = CELL_PADDING_PIXELS + INDENT_PIXELS * Math.max(0, depth - 1);
  const attributes = { class: !user && "account", style: `padding-left:${padding}px` };
  return h("td", attributes, user || account, partition && faint(` in ${partition}`));
}

/** @param {number} seconds */
function hoursCell(seconds) {
  const hours = seconds / HOUR;
  const decimals = hours < 100 ? 1 : 0;
  return numberCell(formatNumber(Number(hours.toFixed(decimals))));
}

/** @param {Share} share */
function row(share) {
  const { shares, usage, factor } = share;
  const cells = [
    nameCell(share),
    percentCell(shares, "over"),
    percentCell(usage, usage > shares ? "wait" : "busy"),
    hoursCell(share.billed_seconds),
    factor === null ? h("td") : gaugeCell(factor, factor.toFixed(2), "good"),
  ];
  return h("tr", { class: share.user === cluster.user && "is-own" }, ...cells);
}

export async function fetchSharesView() {
  /** @type {Share[]} */
  const tree = await getJson("shares");
  const belowRoot = tree.filter((share) => share.depth > 0);
  const header = h("header", {}, h("h2", {}, "Fair share"), faint(NOTE));
  const content =
    belowRoot.length > 0
      ? table(TITLES, belowRoot.map(row))
      : h("p", { class: "empty" }, "There are no accounts yet. sacctmgr adds them.");
  return [h("section", { class: "card" }, header, content)];
}

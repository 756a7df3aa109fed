// The tree of accounts: what each is due, what it has used, and the factor that follows.

import { cluster } from "./cluster-feed.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { meter, numberCell, table } from "./widgets.js";
import { get } from "./server.js";

/** @import { Share } from "./types.js" */

/** @param {number} fraction @param {string} text @param {string} tone */
const gauge = (fraction, text, tone) =>
  h("td", {}, h("div", { class: "gauge" }, meter(fraction, 1, tone), h("span", { class: "number" }, text)));

/** @param {number} fraction */
const tenths = (fraction) => `${(100 * fraction).toFixed(1)}%`;

/** @param {Share} share */
function row({ account, user, partition, depth, shares, usage, factor, billed_seconds }) {
  const name = { class: !user && "account", style: `padding-left:${12 + 18 * Math.max(0, depth - 1)}px` };
  return h(
    "tr",
    { class: user === cluster.user && "is-own" },
    h("td", name, user || account, partition && h("span", { class: "faint" }, ` in ${partition}`)),
    gauge(shares, tenths(shares), "over"),
    gauge(usage, tenths(usage), usage > shares ? "wait" : "busy"),
    numberCell(count(Number((billed_seconds / 3600).toFixed(billed_seconds < 360_000 ? 1 : 0)))),
    factor === null ? h("td") : gauge(factor, factor.toFixed(2), "good"),
  );
}

export async function sharesView() {
  /** @type {Share[]} */
  const shares = (await get("shares")).filter((/** @type {Share} */ share) => share.depth > 0);
  const note = "Less use than share gives a higher factor. Both are worked out each PriorityCalcPeriod.";
  return [
    h(
      "section",
      { class: "card" },
      h("header", {}, h("h2", {}, "Fair share"), h("span", { class: "faint" }, note)),
      shares.length
        ? table(["Account or user", "Share", "Use", ">Billed hours", "Factor"], shares.map(row))
        : h("p", { class: "empty" }, "There are no accounts yet. sacctmgr adds them."),
    ),
  ];
}

// How the controller's parts are doing, and which nodes need attention.

import { cluster } from "./cluster-feed.js";
import { h } from "./dom.js";
import { count, counted } from "./format.js";
import { badge, numberCell, table } from "./widgets.js";
import { get } from "./server.js";

/** @param {string} title @param {Node} content */
const card = (title, content) => h("section", { class: "card" }, h("header", {}, h("h2", {}, title)), content);

/** @param {import("./types.js").Check} check */
const row = ({ name, state, tone, detail }) =>
  h("tr", {}, h("td", { class: "name" }, name), h("td", {}, badge(state, tone)), h("td", { class: "faint" }, detail));

/** @param {number} microseconds */
function lapse(microseconds) {
  const power = microseconds < 1e3 ? 0 : microseconds < 1e6 ? 1 : 2;
  return `${count(Number((microseconds / 1000 ** power).toFixed(1)))} ${["µs", "ms", "s"][power]}`;
}

/** @param {import("./types.js").Timing} timing @param {number[]} bounds */
function timingRow({ name, count: all, mean, max, buckets }, bounds) {
  const bars = buckets.map((own, place) => {
    const range = place < bounds.length ? `up to ${lapse(bounds[place])}` : "longer";
    return h("i", {
      title: `${range}: ${count(own)}`,
      style: own > 0 && `height:${15 + (85 * own) / Math.max(...buckets)}%`,
    });
  });
  const numbers = [count(all), all ? lapse(mean) : "", all ? lapse(max) : ""].map(numberCell);
  return h(
    "tr",
    {},
    h("td", { class: "name" }, name),
    h("td", {}, h("div", { class: "histogram" }, ...bars)),
    ...numbers,
  );
}

export async function healthView() {
  /** @type {import("./types.js").Health} */
  const { checks, timings, bounds } = await get("health");
  const out = cluster.nodes.filter((node) => !node.takes_jobs);
  const outRows = out.map(({ name, state, reason }) => row({ name, state, tone: "bad", detail: reason ?? "" }));
  const allWell = h("p", { class: "empty" }, `None of ${counted(cluster.nodes.length, "node")}.`);
  const titles = ["What", `From ${lapse(bounds[0])} to ${lapse(bounds.at(-1) ?? 0)}`, ">Count", ">Mean", ">Longest"];
  return [
    card("Controller", table(["Part", "State", "Detail"], checks.map(row))),
    card("Nodes out of service", out.length ? table(["Node", "State", "Reason"], outRows) : allWell),
    timings.length > 0 &&
      card(
        "Timings",
        table(
          titles,
          timings.map((timing) => timingRow(timing, bounds)),
        ),
      ),
  ];
}

// The Health view: how the controller's parts are doing, which nodes need attention, and how long
// the controller's work takes.

import { cluster } from "./cluster-feed.js";
import { h } from "./dom.js";
import { formatNumber, pluralize } from "./format.js";
import { getJson } from "./server.js";
import { badge, numberCell, table } from "./widgets.js";

/** @import { Check, Health, Timing } from "./types.js" */

/** The height of a histogram's lowest bar that is not empty. */
const MIN_BAR_PERCENT = 15;

/** @param {string} title @param {Node} content */
function card(title, content) {
  return h("section", { class: "card" }, h("header", {}, h("h2", {}, title)), content);
}

/** @param {Check} check */
function checkRow({ name, state, tone, detail }) {
  const cells = [
    h("td", { class: "name" }, name),
    h("td", {}, badge(state, tone)),
    h("td", { class: "faint" }, detail),
  ];
  return h("tr", {}, ...cells);
}

function nodesOutOfService() {
  const rows = [];
  for (const { name, state, reason, takes_jobs } of cluster.nodes) {
    if (!takes_jobs) rows.push(checkRow({ name, state, tone: "bad", detail: reason ?? "" }));
  }
  if (rows.length > 0) return table(["Node", "State", "Reason"], rows);
  return h("p", { class: "empty" }, `None of ${pluralize(cluster.nodes.length, "node")}.`);
}

/** @param {number} microseconds */
function formatLatency(microseconds) {
  const rounded = (/** @type {number} */ amount) => formatNumber(Number(amount.toFixed(1)));
  if (microseconds < 1e3) return `${rounded(microseconds)} µs`;
  if (microseconds < 1e6) return `${rounded(microseconds / 1e3)} ms`;
  return `${rounded(microseconds / 1e6)} s`;
}

/** @param {number[]} buckets @param {number[]} bounds the upper one of each bucket but the last */
function histogram(buckets, bounds) {
  const largest = Math.max(...buckets);
  const bars = buckets.map((count, index) => {
    const range = index < bounds.length ? `up to ${formatLatency(bounds[index])}` : "longer";
    const height = MIN_BAR_PERCENT + ((100 - MIN_BAR_PERCENT) * count) / largest;
    const title = `${range}: ${formatNumber(count)}`;
    return h("i", { title, style: count > 0 && `height:${height}%` });
  });
  return h("div", { class: "histogram" }, ...bars);
}

/** @param {Timing} timing @param {number[]} bounds */
function timingRow({ name, count, mean, max, buckets }, bounds) {
  const cells = [
    h("td", { class: "name" }, name),
    h("td", {}, histogram(buckets, bounds)),
    numberCell(formatNumber(count)),
    numberCell(count > 0 ? formatLatency(mean) : ""),
    numberCell(count > 0 ? formatLatency(max) : ""),
  ];
  return h("tr", {}, ...cells);
}

/** @param {Timing[]} timings @param {number[]} bounds */
function timingsTable(timings, bounds) {
  const range = `From ${formatLatency(bounds[0])} to ${formatLatency(bounds.at(-1) ?? 0)}`;
  const rows = timings.map((timing) => timingRow(timing, bounds));
  return table(["What", range, ">Count", ">Mean", ">Longest"], rows);
}

export async function fetchHealthView() {
  /** @type {Health} */
  const { checks, timings, bounds } = await getJson("health");
  return [
    card("Controller", table(["Part", "State", "Detail"], checks.map(checkRow))),
    card("Nodes out of service", nodesOutOfService()),
    timings.length > 0 && card("Timings", timingsTable(timings, bounds)),
  ];
}

// Small pieces that several views show alike.

import { h } from "./dom.js";

/** @type {Record<string, string>} */
const TONES = {
  RUNNING: "good",
  PENDING: "wait",
  SUSPENDED: "wait",
  CONFIGURING: "busy",
  COMPLETING: "busy",
  COMPLETED: "over",
  CANCELLED: "over",
};
const HUES = [255, 160, 65, 310, 205, 20, 120, 280, 345, 95];
/** @type {Map<string, number>} */
const hues = new Map();

/** @param {string} state */
export const toneOf = (state) => TONES[state] ?? "bad";

/** @param {string} state as Slurm spells it @param {string} tone */
export function badge(state, tone = toneOf(state)) {
  const words = state.charAt(0).toUpperCase() + state.slice(1).toLowerCase().replaceAll("_", " ");
  return h("span", { class: `state ${tone}` }, words);
}

/**
 * Each user keeps one colour, in the queue and on the timeline.
 * @param {string} user
 */
export function hueOf(user) {
  if (!hues.has(user)) hues.set(user, HUES[hues.size % HUES.length]);
  return `--hue:${hues.get(user)}`;
}

/** @param {number} used @param {number} all */
export function meter(used, all, tone = "busy") {
  const percent = all > 0 ? Math.min(100, (100 * used) / all) : 0;
  return h(
    "span",
    { class: `meter ${tone}`, "aria-hidden": "true" },
    h("i", { style: `width:${percent.toFixed(1)}%` }),
  );
}

/** @param {string} name @param {string} amount @param {Node} picture */
export const usage = (name, amount, picture) =>
  h("div", { class: "use" }, h("span", {}, name), h("span", { class: "faint" }, amount), picture);

/**
 * Buttons of which one is pressed.
 * @param {[value: string, text: string][]} options @param {string} chosen
 */
export const choices = (options, chosen) =>
  options.map(([value, text]) => h("button", { "data-choice": value, "aria-pressed": String(value === chosen) }, text));

/**
 * A title that starts with `>` heads a column of numbers.
 * @param {string[]} titles @param {Node[]} rows
 */
export function table(titles, rows) {
  const heads = titles.map((title) => h("th", { class: title.startsWith(">") && "number" }, title.replace(">", "")));
  const body = h("tbody");
  for (const row of rows) body.append(row);
  return h("table", {}, h("thead", {}, h("tr", {}, ...heads)), body);
}

/** @param {string} text */
export const numberCell = (text) => h("td", { class: "number" }, text);

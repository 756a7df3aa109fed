// Small elements that several views use.
//
// A tone is a CSS class that gives a colour: good, wait, busy, over or bad. See theme.css.

import { h } from "./dom.js";

/**
 * By a job's or a step's state. Any other is a failure.
 * @type {Record<string, string>}
 */
const TONES = {
  RUNNING: "good",
  PENDING: "wait",
  SUSPENDED: "wait",
  CONFIGURING: "busy",
  COMPLETING: "busy",
  COMPLETED: "over",
  CANCELLED: "over",
};
/** Beyond this part of a limit, a meter takes the colour of a warning. */
const NEAR_LIMIT = 0.9;

/** In degrees, in the order in which users get them. */
const HUES = [255, 160, 65, 310, 205, 20, 120, 280, 345, 95];
/** @type {Map<string, number>} */
const hueByUser = new Map();

/** @param {string} state */
export function toneOf(state) {
  return TONES[state] ?? "bad";
}

/** @param {string} state as Slurm spells it @param {string} tone */
export function badge(state, tone = toneOf(state)) {
  const text = state.charAt(0).toUpperCase() + state.slice(1).toLowerCase().replaceAll("_", " ");
  return h("span", { class: `state ${tone}` }, text);
}

/** @param {string} text */
export function faint(text) {
  return h("span", { class: "faint" }, text);
}

/**
 * The style that gives a user one colour, in the queue and on the timeline.
 * @param {string} user
 */
export function userColourStyle(user) {
  if (!hueByUser.has(user)) hueByUser.set(user, HUES[hueByUser.size % HUES.length]);
  return `--hue:${hueByUser.get(user)}`;
}

/**
 * A bar that is filled in proportion.
 * @param {number} used @param {number} total
 */
export function meter(used, total, tone = "busy") {
  const percent = total > 0 ? Math.min(100, (100 * used) / total) : 0;
  const filling = h("i", { style: `width:${percent.toFixed(1)}%` });
  return h("span", { class: `meter ${tone}`, "aria-hidden": "true" }, filling);
}

/**
 * A meter that warns when the limit is near.
 * @param {number} used @param {number} limit
 */
export function limitMeter(used, limit, usualTone = "busy") {
  return meter(used, limit, used > NEAR_LIMIT * limit ? "wait" : usualTone);
}

/** @param {string} label @param {string} amount @param {Node} picture */
export function labelledMeter(label, amount, picture) {
  return h("div", { class: "use" }, h("span", {}, label), faint(amount), picture);
}

/**
 * Buttons of which one is pressed. Each has its value in `data-choice`.
 * @param {[value: string, text: string][]} options @param {string} chosen
 */
export function choiceButtons(options, chosen) {
  return options.map(([value, text]) =>
    h("button", { "data-choice": value, "aria-pressed": String(value === chosen) }, text),
  );
}

/**
 * A title that starts with `>` heads a column of numbers.
 * @param {string[]} titles @param {Node[]} rows
 */
export function table(titles, rows) {
  const headers = titles.map((title) =>
    h("th", { class: title.startsWith(">") && "number" }, title.replace(">", "")),
  );
  // There may be too many rows to pass as arguments.
  const body = h("tbody");
  for (const row of rows) body.append(row);
  return h("table", {}, h("thead", {}, h("tr", {}, ...headers)), body);
}

/** @param {string} text */
export function numberCell(text) {
  return h("td", { class: "number" }, text);
}

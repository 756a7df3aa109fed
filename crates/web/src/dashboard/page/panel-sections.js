// What the panel says about one job.

import { h } from "./dom.js";
import { count, moment, percent, size, span } from "./format.js";
import { ENDED, WAITING } from "./job.js";
import { badge, meter, numberCell, table, toneOf, usage } from "./widgets.js";

/** @import { Job } from "./job.js" */
/** @import { Detail, Efficiency, Step } from "./types.js" */

/** @param {string} title @param {import("./dom.js").Child[]} content */
const section = (title, ...content) => h("section", {}, h("h3", {}, title), ...content);

/**
 * A command between backquotes is set as code.
 * @param {string} text
 */
const sentence = (text) =>
  h("p", {}, ...text.split(/`([^`]+)`/).map((part, place) => (place % 2 ? h("code", {}, part) : part)));

/** @param {number} bytes */
const memory = (bytes) => size(bytes / 2 ** 20);

/** @param {Job} job @param {Efficiency} use */
function efficiency(job, { cpu_seconds: cpu, bytes, advice }) {
  const nearLimit = (/** @type {number} */ used, /** @type {number} */ all) =>
    meter(used, all, used > 0.9 * all ? "wait" : "busy");
  return section(
    "Use against request",
    usage("CPU", `${percent(...cpu)} of ${count(job.cpus)}`, meter(...cpu)),
    bytes[1] > 0 && usage("Peak memory", `${memory(bytes[0])} of ${memory(bytes[1])}`, nearLimit(...bytes)),
    job.limit !== null &&
      usage("Time", `${span(job.elapsed)} of ${span(job.limit)}`, nearLimit(job.elapsed, job.limit)),
    advice && h("p", { class: "faint" }, `${advice[0].toUpperCase()}${advice.slice(1)}.`),
  );
}

/** @param {Step} step */
const stepRow = (step) =>
  h(
    "tr",
    {},
    h("td", {}, step.id, step.name !== step.id && h("span", { class: "faint" }, ` ${step.name}`)),
    h("td", {}, badge(step.state)),
    numberCell(span(step.elapsed)),
    numberCell(step.cpu_seconds === null ? "" : span(step.cpu_seconds)),
    numberCell(step.bytes === null ? "" : memory(step.bytes)),
  );

/** @param {Job} job @param {Detail} detail */
export function partsOf(job, { why, use, steps, step_count }) {
  const stepsTitle = step_count > steps.length ? `The last ${steps.length} of ${count(step_count)} steps` : "Steps";
  const title = job.stage === WAITING ? "Why it waits" : job.stage === ENDED ? "How it ended" : "Now";
  return [
    h("section", { id: "why", class: toneOf(job.state) }, h("h3", {}, title), h("div", {}, ...why.map(sentence))),
    use && efficiency(job, use),
    steps.length > 0 && section(stepsTitle, table(["Step", "State", ">Time", ">CPU", ">Memory"], steps.map(stepRow))),
  ];
}

/** @param {Job} job @param {Detail} detail */
export function factsOf(job, { facts }) {
  const isPlanned = job.stage === WAITING;
  const hasTimes = isPlanned || job.places.length > 0;
  const all = [
    ["User", job.user],
    ["Account", job.account],
    ["Partition", job.partition],
    [isPlanned ? "Planned on" : "Nodes", job.nodes],
    ["Submitted", moment(job.submitted)],
    [isPlanned ? "Planned start" : "Started", hasTimes && job.start !== null ? moment(job.start) : ""],
    [job.stage === ENDED ? "Ended" : "Ends by", job.end !== null ? moment(job.end) : ""],
    ["Time limit", job.limit === null ? "none" : span(job.limit)],
    ["Priority", isPlanned ? count(job.priority) : ""],
    ...facts,
  ];
  const pairs = all.flatMap(([name, value]) => (value ? [h("dt", {}, name), h("dd", {}, value)] : []));
  return section("Details", h("dl", {}, ...pairs));
}

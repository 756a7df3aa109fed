// The queue's columns: what each shows, and how it sorts.

import { h } from "./dom.js";
import { count, moment, size, span } from "./format.js";
import { ENDED, RUNNING, WAITING, elapsedOf } from "./job.js";
import { badge, hueOf, meter } from "./widgets.js";

/** @import { Job } from "./job.js" */
/** @typedef {(one: Job, other: Job) => number} Order */
/** @typedef {{ title: string, style: string, order: Order, show: (job: Job, now: number) => Node | string }} Column */

/** @param {(job: Job) => string | number} key @returns {Order} */
const by = (key) => (one, other) => {
  const [left, right] = [key(one), key(other)];
  return left < right ? -1 : left > right ? 1 : 0;
};

/**
 * What runs, newest first; what waits, next in line first; what has ended, latest first.
 * @type {Order}
 */
const inTurn = (one, other) =>
  one.stage - other.stage ||
  (one.stage === RUNNING ? (other.start ?? 0) - (one.start ?? 0) : 0) ||
  (one.stage === WAITING ? other.priority - one.priority : 0) ||
  (one.stage === ENDED ? (other.end ?? 0) - (one.end ?? 0) || other.id - one.id : 0);

/** @param {Job} job @param {number} now */
function timeOf(job, now) {
  const elapsed = elapsedOf(job, now);
  if (job.stage === ENDED)
    return h("span", { class: "faint" }, job.places.length ? `ran ${span(elapsed)}` : "never ran");
  if (job.stage === WAITING) {
    const isPlanned = job.start !== null && job.start > now;
    return isPlanned
      ? `starts ${moment(job.start ?? 0)}`
      : h("span", { class: "faint" }, `waited ${span(now - job.submitted)}`);
  }
  if (job.limit === null) return span(elapsed);
  const progress = meter(elapsed, job.limit, elapsed > 0.9 * job.limit ? "wait" : "good");
  return h("span", {}, span(elapsed), h("span", { class: "faint" }, ` of ${span(job.limit)}`), progress);
}

/** @param {Job} job */
const whereOrWhy = (job) => (job.stage === WAITING || !job.nodes ? job.reason : job.nodes);

/** @type {Column[]} */
export const COLUMNS = [
  { title: "Job", style: "faint", order: by((job) => job.id), show: (job) => job.label },
  { title: "Name", style: "name", order: by((job) => job.name), show: (job) => job.name },
  {
    title: "User",
    style: "",
    order: by((job) => job.user),
    show: (job) => h("span", { class: "owner", style: hueOf(job.user) }, job.user),
  },
  { title: "Partition", style: "spare", order: by((job) => job.partition), show: (job) => job.partition },
  { title: "State", style: "", order: inTurn, show: (job) => badge(job.state) },
  { title: "CPUs", style: "number", order: by((job) => job.cpus), show: (job) => count(job.cpus) },
  {
    title: "Memory",
    style: "number spare",
    order: by((job) => job.megabytes),
    show: (job) => (job.megabytes ? size(job.megabytes) : ""),
  },
  { title: "GPUs", style: "number", order: by((job) => job.gpus), show: (job) => (job.gpus ? count(job.gpus) : "") },
  { title: "Time", style: "time", order: by((job) => job.start ?? Infinity), show: timeOf },
  { title: "Nodes or reason", style: "faint", order: by(whereOrWhy), show: whereOrWhy },
];

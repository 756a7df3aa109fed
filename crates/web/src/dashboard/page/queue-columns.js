// The queue's columns, one row each: what it shows, and how it sorts.

import { h } from "./dom.js";
import { formatDuration, formatMemory, formatNumber, formatTime } from "./format.js";
import { ENDED, RUNNING, WAITING, elapsedAt, hasNodes } from "./job.js";
import { badge, faint, limitMeter, userColourStyle } from "./widgets.js";

/** @import { Job } from "./job.js" */
/** @typedef {(left: Job, right: Job) => number} Comparator */
/** @typedef {(job: Job, now: number) => Node | string} Cell */

/** @param {string} title @param {string} cssClass @param {Comparator} compare @param {Cell} cell */
function column(title, cssClass, compare, cell) {
  return { title, cssClass, compare, cell };
}

// A column with the class `spare` is hidden when there is little room.
export const COLUMNS = [
  column("Job", "faint", by((job) => job.id), (job) => job.label),
  column("Name", "name", by((job) => job.name), (job) => job.name),
  column("User", "", by((job) => job.user), userCell),
  column("Partition", "spare", by((job) => job.partition), (job) => job.partition),
  column("State", "", compareStates, (job) => badge(job.state)),
  column("CPUs", "number", by((job) => job.cpus), (job) => formatNumber(job.cpus)),
  column("Memory", "number spare", by((job) => job.megabytes), memoryCell),
  column("GPUs", "number", by((job) => job.gpus), gpusCell),
  column("Time", "time", by((job) => job.start ?? Infinity), timeCell),
  column("Nodes or reason", "faint", by(nodesOrReason), nodesOrReason),
];

/** @param {(job: Job) => string | number} keyOf @returns {Comparator} */
function by(keyOf) {
  return (left, right) => {
    const leftKey = keyOf(left);
    const rightKey = keyOf(right);
    if (leftKey < rightKey) return -1;
    return leftKey > rightKey ? 1 : 0;
  };
}

/**
 * Running jobs come first, from the newest. Then waiting ones by priority, and then ended ones
 * from the latest.
 * @param {Job} left @param {Job} right
 */
function compareStates(left, right) {
  if (left.stage !== right.stage) return left.stage - right.stage;
  if (left.stage === RUNNING) return (right.start ?? 0) - (left.start ?? 0);
  if (left.stage === WAITING) return right.priority - left.priority;
  return (right.end ?? 0) - (left.end ?? 0) || right.id - left.id;
}

/** @param {Job} job */
function userCell(job) {
  return h("span", { class: "owner", style: userColourStyle(job.user) }, job.user);
}

/** @param {Job} job */
function memoryCell(job) {
  return job.megabytes ? formatMemory(job.megabytes) : "";
}

/** @param {Job} job */
function gpusCell(job) {
  return job.gpus ? formatNumber(job.gpus) : "";
}

/** @param {Job} job @param {number} now */
function timeCell(job, now) {
  if (job.stage === WAITING) {
    if (job.start !== null && job.start > now) return `starts ${formatTime(job.start)}`;
    return faint(`waited ${formatDuration(now - job.submitted)}`);
  }
  const elapsed = elapsedAt(job, now);
  const elapsedText = formatDuration(elapsed);
  if (job.stage === ENDED) return faint(hasNodes(job) ? `ran ${elapsedText}` : "never ran");
  if (job.limit === null) return elapsedText;
  const limitText = faint(` of ${formatDuration(job.limit)}`);
  return h("span", {}, elapsedText, limitText, limitMeter(elapsed, job.limit, "good"));
}

/** @param {Job} job */
function nodesOrReason(job) {
  return job.stage === WAITING || !job.nodes ? job.reason : job.nodes;
}

// The sections of a job's panel: why it waits or how it ended, what it has used, its steps, and
// its details.

import { h } from "./dom.js";
import { formatDuration, formatMemory, formatNumber, formatPercent, formatTime } from "./format.js";
import { ENDED, WAITING, hasNodes } from "./job.js";
import {
  badge, faint, labelledMeter, limitMeter, meter, numberCell, table, toneOf,
} from "./widgets.js";

/** @import { Child } from "./dom.js" */
/** @import { Job } from "./job.js" */
/** @import { Efficiency, JobDetail, Step } from "./types.js" */

const BYTES_PER_MEGABYTE = 2 ** 20;

/** @param {string} title @param {Child[]} content */
function section(title, ...content) {
  return h("section", {}, h("h3", {}, title), ...content);
}

/** @param {number} bytes */
function formatBytes(bytes) {
  return formatMemory(bytes / BYTES_PER_MEGABYTE);
}

/**
 * The sections above the job's output.
 * @param {Job} job @param {JobDetail} detail
 */
export function statusSections(job, detail) {
  return [
    whySection(job, detail.why),
    detail.use && efficiencySection(job, detail.use),
    detail.steps.length > 0 && stepsSection(detail.steps, detail.step_count),
  ];
}

/** @param {Job} job @param {string[]} sentences from `slalom why` */
function whySection(job, sentences) {
  const title = h("h3", {}, whyTitle(job));
  const text = h("div", {}, ...sentences.map(paragraph));
  return h("section", { id: "why", class: toneOf(job.state) }, title, text);
}

/** @param {Job} job */
function whyTitle(job) {
  if (job.stage === WAITING) return "Why it waits";
  return job.stage === ENDED ? "How it ended" : "Now";
}

/**
 * A command between backquotes is set as code.
 * @param {string} text
 */
function paragraph(text) {
  // `split` puts what its group captures at the odd indexes.
  const pieces = text.split(/`([^`]+)`/);
  return h("p", {}, ...pieces.map((piece, index) => (index % 2 ? h("code", {}, piece) : piece)));
}

/** @param {Job} job @param {Efficiency} efficiency */
function efficiencySection(job, efficiency) {
  const content = [];

  const [usedSeconds, allocatedSeconds] = efficiency.cpu_seconds;
  const cpuText = `${formatPercent(usedSeconds, allocatedSeconds)} of ${formatNumber(job.cpus)}`;
  content.push(labelledMeter("CPU", cpuText, meter(usedSeconds, allocatedSeconds)));

  const [peakBytes, allocatedBytes] = efficiency.bytes;
  if (allocatedBytes > 0) {
    const text = `${formatBytes(peakBytes)} of ${formatBytes(allocatedBytes)}`;
    content.push(labelledMeter("Peak memory", text, limitMeter(peakBytes, allocatedBytes)));
  }
  if (job.limit !== null) {
    const text = `${formatDuration(job.elapsed)} of ${formatDuration(job.limit)}`;
    content.push(labelledMeter("Time", text, limitMeter(job.elapsed, job.limit)));
  }
  const { advice } = efficiency;
  if (advice) {
    content.push(h("p", { class: "faint" }, `${advice[0].toUpperCase()}${advice.slice(1)}.`));
  }
  return section("Use against request", ...content);
}

/** @param {Step[]} steps the latest @param {number} total */
function stepsSection(steps, total) {
  const title =
    total > steps.length ? `The last ${steps.length} of ${formatNumber(total)} steps` : "Steps";
  return section(title, table(["Step", "State", ">Time", ">CPU", ">Memory"], steps.map(stepRow)));
}

/** @param {Step} step */
function stepRow(step) {
  const cells = [
    h("td", {}, step.id, step.name !== step.id && faint(` ${step.name}`)),
    h("td", {}, badge(step.state)),
    numberCell(formatDuration(step.elapsed)),
    numberCell(step.cpu_seconds === null ? "" : formatDuration(step.cpu_seconds)),
    numberCell(step.bytes === null ? "" : formatBytes(step.bytes)),
  ];
  return h("tr", {}, ...cells);
}

/**
 * The section below the job's output. A fact with an empty value is left out.
 * @param {Job} job @param {JobDetail} detail
 */
export function factsSection(job, detail) {
  const isWaiting = job.stage === WAITING;
  // A job that ended without running has a start time too, which would mislead.
  const start = isWaiting || hasNodes(job) ? job.start : null;
  const facts = [
    ["User", job.user],
    ["Account", job.account],
    ["Partition", job.partition],
    [isWaiting ? "Planned on" : "Nodes", job.nodes],
    ["Submitted", formatTime(job.submitted)],
    [isWaiting ? "Planned start" : "Started", start === null ? "" : formatTime(start)],
    [job.stage === ENDED ? "Ended" : "Ends by", job.end === null ? "" : formatTime(job.end)],
    ["Time limit", job.limit === null ? "none" : formatDuration(job.limit)],
    ["Priority", isWaiting ? formatNumber(job.priority) : ""],
    ...detail.facts,
  ];
  const list = h("dl");
  for (const [label, value] of facts) {
    if (value) list.append(h("dt", {}, label), h("dd", {}, value));
  }
  return section("Details", list);
}
